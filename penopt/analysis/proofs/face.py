"""The face being tried: which kinks are active, which groups are live, and SLOPE's order.

Nothing here is trusted. A wrong face fails its conditions.
"""

from itertools import accumulate

from flint import fmpq

from penopt.analysis.proofs.numbers import ONE, ZERO, Number, exact, middle
from penopt.analysis.proofs.proof import NotProvedError
from penopt.analysis.proofs.statement import ExactProblem, Kink

_MOST_WORK, _SMALL_SYSTEM = 10**10, 250  # ten solves of the largest size, or 640 small ones
_ACTIVE = fmpq(1, 10**11)  # a kink's argument counts as 0 at this share of its terms


class Face:
    """A face with a point on it. At λ = 0 it leaves Ω out, and at λ = ∞ it holds Ω at 0.

    Attributes
    ----------
    pins : dict
        The columns that the face holds at a known value.
    holders : dict
        For each of those, its active kinks of that column alone.
    active : list
        The other active kinks, which need a multiplier each.
    held, implied
        Active kinks whose equation follows from the others, with the slope chosen for each; and
        columns whose equation does, which stay at ``point``.
    """

    def __init__(self, problem: ExactProblem, guess: list[float], lam: float) -> None:
        self.problem, self.point = problem, [exact(value) for value in guess]
        self.is_penalized = 0 < lam < float("inf")
        self.lam = exact(lam) if self.is_penalized else ZERO
        self.kinks = [k for k in problem.kinks if self.is_penalized or not k.penalized]
        if lam == float("inf"):
            rows = [k.stated for k in problem.kinks if k.penalized]
            rows += [row.stated for row, _ in problem.squares]
            members = problem.seen if problem.ranked else [j for g, _ in problem.groups for j in g]
            rows += [[(j, ONE)] for j in members]
            self.kinks += map(problem.penalized, rows)
        self.squares, self.groups, self.ranked = (
            (problem.squares, problem.groups, problem.ranked) if self.is_penalized else ([], [], [])
        )
        self.live = {g for g, (js, _) in enumerate(self.groups) if any(guess[j] for j in js)}
        support = [j for j in problem.seen if guess[j]] if self.ranked else []
        support.sort(key=lambda j: -abs(self.point[j] * middle(problem.scales[j])))
        self.rank([(j, 1 if guess[j] > 0 else -1) for j in support], [0] * len(support))
        for kink in self.kinks + self.chain:
            if (z := kink.at(self.point)) == 0:
                kink.side = 0
                continue
            side, size = 1 if z > 0 else -1, sum(abs(a * self.point[j]) for j, a in kink.terms)
            kink.side = side if abs(z) > _ACTIVE * size and kink.slope(side) is not None else 0
        self.held: dict[Kink, Number] = {}
        self.implied: set[int] = set()
        self._work = 0

    def charge(self, unknowns: int) -> None:
        """Count one linear solve, so that a hopeless search ends soon."""
        self._work += max(unknowns, _SMALL_SYSTEM) ** 3
        if self._work > _MOST_WORK:
            raise NotProvedError("no face near the fit's meets the optimality conditions")

    def rank(self, order: list[tuple[int, int]], sides: list[int]) -> None:
        """Order signed columns by magnitude m. SLOPE is then Σ (w₁ + … + wₖ)(mₖ − mₖ₊₁)."""
        self.order, self.chain = order, []
        for k, (side, total) in enumerate(zip(sides, accumulate(self.ranked), strict=False)):
            terms = [(j, sign * a) for (j, sign), a in zip(order[k:], (ONE, -ONE), strict=False)]
            self.chain.append(self.problem.penalized(terms, None, total))
            self.chain[-1].side = side

    def lay_out(self) -> None:
        """Sort the columns and the active kinks, after a change of face."""
        sides = [kink.side for kink in self.chain]
        while sides and not sides[-1]:  # the least cluster has reached 0
            sides.pop()
        self.rank(self.order[: len(sides)], sides)
        ordered, single = dict(self.order), [k for k in self.kinks if len(k.terms) == 1]
        self.unranked = [j for j in self.problem.seen if j not in ordered] if self.ranked else []
        self.pins = {
            k.terms[0][0]: k.centre / k.terms[0][1] if k.centre else ZERO
            for k in single
            if not k.side
        }
        used = {j for j, value in enumerate(self.point) if self.pins.get(j, value)}
        self.live = {g for g in self.live if used.intersection(self.groups[g][0])}
        dead = [j for g, (js, _) in enumerate(self.groups) if g not in self.live for j in js]
        self.blocked = {*dead, *self.unranked}
        self.pins |= dict.fromkeys(self.blocked, ZERO)
        self.holders: dict[int, list[Kink]] = {j: [] for j in self.pins}
        for j, value in self.pins.items():
            self.point[j] = value
        for kink in single:
            if (j := kink.terms[0][0]) not in self.pins:
                continue
            if kink.at(self.point) == 0:
                kink.side = 0
                self.holders[j].append(kink)
            elif not kink.side:
                raise NotProvedError(f"the face holds coefficient {j} at two values")
        self.active = [k for k in self.kinks + self.chain if not k.side and len(k.terms) != 1]
        size = self.problem.p + self.problem.intercept
        self.free = [j for j in range(size) if j not in self.pins]
        self.held, self.implied = {}, set()

    def release(self, j: int, direction: int) -> None:
        for kink in self.holders[j]:
            kink.side = direction if kink.terms[0][1] > 0 else -direction

    def key(self) -> tuple:
        sides = tuple(kink.side for kink in self.kinks + self.chain)
        return sides, frozenset(self.live), tuple(self.order)
