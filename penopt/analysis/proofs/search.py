"""From the fit's face to one whose root meets every optimality condition."""

from collections import Counter
from typing import NamedTuple

from flint import arb, fmpq

from penopt.analysis.proofs import dependence
from penopt.analysis.proofs.conditions import Condition, crossed_kinks, tight_multipliers
from penopt.analysis.proofs.equations import Equations, GroupVanished, State
from penopt.analysis.proofs.face import Face
from penopt.analysis.proofs.numbers import Number, approximately, middle
from penopt.analysis.proofs.proof import NotProvedError

_MOST_FACES = 500
_FIRST_NUDGE, _LAST_NUDGE = fmpq(1, 2**30), 2**20  # of λ, on a face that does not determine it


class Undecided(NotProvedError):
    """More precision may help."""


class Root(NamedTuple):
    """A proved minimizer of L + λ·Ω, and its conditions that hold with equality."""

    system: Equations
    state: State
    ties: list[Condition]


def optimal_root(face: Face, kind: str, target: Number) -> Root:
    """Change the face, one kink at a time, until its root is proved optimal."""
    visits: Counter[tuple] = Counter()
    nudge = _FIRST_NUDGE
    for _ in range(_MOST_FACES):
        face.lay_out()
        visits[key := (face.key(), face.lam)] += 1
        if visits[key] > 2 or nudge > _LAST_NUDGE:
            break
        try:
            system, state = _solved(face, kind, target)
        except GroupVanished as vanished:
            face.live.remove(vanished.args[0])
            continue
        if system is None:
            continue
        if state is None:
            if not ((far := system.descent()) and _stop_at_first_kink(face, far)):
                raise Undecided("the equations of the fit's face have no isolated root")
            continue
        if _stop_at_first_kink(face, state.x):
            continue
        if system.kind != "lam":
            if not state.lam > 0:
                raise Undecided(f"the bound {kind} has no positive multiplier on the fit's face")
            face.lam = middle(state.lam)
        face.point = list(map(middle, state.x))
        tight = _tight(system, state)
        if face.held and tight:
            dependence.centre_multipliers(system, state)
            system, state = _again(system, rational=False)
            tight = _tight(system, state)
        excess = _excess(system, state, kind, target)
        margins = [each.margin for each in tight] + [-abs(excess)]
        if (
            not (any(m < 0 for m in margins) or all(m == 0 for m in margins))
            and system.suits_rationals
        ):
            system, state = _again(system, rational=True)
            tight, excess = _tight(system, state), _excess(system, state, kind, target)
        if unsettled := [each for each in tight if not each.margin == 0]:  # noqa: SIM201
            min(
                unsettled, key=lambda each: (not each.margin < 0, approximately(each.margin))
            ).move()
        elif excess == 0:
            return Root(system, state, [each for each in tight if not each.is_primal])
        else:
            face.lam = middle(arb(face.lam * (1 + nudge) ** (1 if excess > 0 else -1)))
            nudge *= 4
    raise Undecided(
        "no face near the fit's meets the optimality conditions, or a tie between irrational "
        "numbers leaves one of them undecided"
    )


def _solved(face: Face, kind: str, target: Number) -> tuple[Equations | None, State | None]:
    """Solve the face, dropping dependent equations if need be. No system means a new face."""
    if state := (system := Equations(face, kind, target)).root():
        return system, state
    if not dependence.hold_redundant_kinks(face):
        return None, None
    face.implied = set(dependence.flat_directions(face, target if kind == "lam" else None))
    if face.held or face.implied:
        state = (system := Equations(face, kind, target)).root()
    if not state and kind != "lam":  # at a vertex, a range of λ shares the solution
        state = (system := Equations(face, "lam", face.lam)).root()
    return system, state


def _again(system: Equations, rational: bool) -> tuple[Equations, State]:
    system = Equations(system.face, system.kind, system.target, rational)
    if (state := system.root()) is None or not state.lam >= 0:
        raise Undecided("the equations of the fit's face have no isolated root")
    return system, state


def _excess(system: Equations, state: State, kind: str, target: Number) -> Number:
    """Return how far the bound is from being met, with the sign of the change in λ to meet it."""
    if system.kind == kind:
        return 0
    return state.omega - target if kind == "r" else target - state.loss


def _tight(system: Equations, state: State) -> list[Condition]:
    crossed = crossed_kinks(system.face, state.x)
    signs = [Condition(margin, kink.activate, is_primal=True) for margin, kink in crossed]
    return signs + tight_multipliers(system, state)


def _stop_at_first_kink(face: Face, x: list[Number]) -> bool:
    """If the way from the face's point to x crosses kinks, go to the first and activate it."""
    shares = []
    for margin, kink in crossed_kinks(face, x):
        if margin < 0:
            before = max(middle(kink.side * kink.at(face.point)), fmpq(0))
            shares.append((before / (before - middle(margin)), kink))
    if shares:
        share, kink = min(shares, key=lambda each: each[0])
        kink.activate()
        face.point = [
            old if new == old else middle(arb(old + share * (new - old)))
            for old, new in zip(face.point, x, strict=True)
        ]
    return bool(shares)
