"""The exact solver for a quadratic plus an L1 and a ridge term: Newton on signed supports."""

import numpy as np

from penopt.arrays import Array, Values
from penopt.linalg import ShrinkingSystem
from penopt.native.quadratic import Quadratic
from penopt.run import Run

# A coefficient this small beside the others is tried at zero, which is exact at a knot.
_NEGLIGIBLE = 1e-11


class ActiveSet:
    """Minimizes q(x) + λ·Σ(l1ⱼ|xⱼ| + ½·l2ⱼxⱼ²), or q(x) subject to Σ l1ⱼ|xⱼ| ≤ radius.

    Each round lets the violators of the optimality conditions in, solves on the signed support,
    and drops coefficients that change sign. It drops them all at once while that lowers the
    objective, and otherwise only as far as a descent path allows, which cannot cycle.
    """

    def __init__(
        self, quadratic: Quadratic, l1: Values, l2: Values, run: Run, radius: float | None = None
    ) -> None:
        assert quadratic.gram is not None
        self.quadratic, self.gram, self.run, self.radius = quadratic, quadratic.gram, run, radius
        zeros = np.zeros(len(self.gram))
        self.l1, self.l2 = l1 + zeros, l2 + zeros
        self.ridged = bool(self.l2.any())

    def minimize(self, x: Array, lam: float) -> tuple[Array, float]:
        """Return the minimizer and its λ, starting from x, which must be within the radius."""
        quadratic, l1 = self.quadratic, self.l1
        capacity = len(x) if self.ridged and lam > 0 else quadratic.rank + 1
        gradient = quadratic.gradient(x)
        value = self._objective(x, gradient, lam)
        settled = cleaned = False
        stalls = 0
        for _ in range(100 + 10 * len(x)):
            excess = np.abs(gradient) - lam * l1 - quadratic.rounding(x)
            used = x != 0
            entering = ((excess > 0) & ~used).nonzero()[0]
            if settled and not entering.size:
                sizes = np.abs(x) * quadratic.root
                largest = max(sizes.max(), 1e-3 * quadratic.size)
                negligible = used & (sizes < _NEGLIGIBLE * largest) & (l1 > 0)
                if cleaned or not negligible.any():
                    break
                x, used, cleaned = np.where(negligible, 0.0, x), used & ~negligible, True
                gradient, value = quadratic.gradient(x), np.inf
            support = np.count_nonzero(used)
            room = 1 if stalls else max(min(capacity - support, 30 + support), 1)
            if entering.size > room:
                urgency = excess[entering] / quadratic.root[entering]
                entering = entering[np.argpartition(urgency, -room)[-room:]]
            signs = np.sign(x)
            signs[entering] = -np.sign(gradient[entering])
            for careful in (False, True):
                new, new_lam = self._descend(x, gradient, signs, lam, careful)
                new_gradient = quadratic.gradient(new)
                new_value = self._objective(new, new_gradient, new_lam)
                if new_value < value:
                    break
            # Near the solution the objective falls by less than its own rounding.
            stalls = 0 if new_value < value else stalls + settled
            if stalls > 8:
                break
            x, gradient, value, lam, settled = new, new_gradient, new_value, new_lam, True
        return x, lam

    def _descend(
        self, x: Array, gradient: Array, signs: Array, lam: float, careful: bool
    ) -> tuple[Array, float]:
        """Return the minimizer on the signed support, or on a part of it that keeps its signs."""
        active = signs.nonzero()[0]
        result = np.zeros(len(x))
        hessian = self.gram.take(active, axis=0).take(active, axis=1)
        point, pull, slope = x[active], (self.l1 * signs)[active], gradient[active]
        if self.ridged:
            ridge = lam * self.l2[active]
            hessian.flat[:: len(active) + 1] += ridge
            slope = slope + ridge * point
        system = ShrinkingSystem(hessian, len(x) if self.ridged else self.quadratic.rank)
        while system.kept.size:
            self.run.check_time()
            move = system.solve(-lam * pull - slope)
            new_lam = lam
            if self.radius is not None and pull[system.kept].any():
                drift = system.solve(pull)  # on a face the solution is affine in λ
                new_lam = max(lam + (pull @ (point + move) - self.radius) / (pull @ drift), 0.0)
                move -= (new_lam - lam) * drift
            target = point + move
            wrong = (target * pull < 0).nonzero()[0]
            if not wrong.size:
                if system.refresh():
                    continue
                result[active] = target
                return result, new_lam
            change = np.zeros(len(point))
            if careful:
                reach = np.full(len(point), np.inf)
                reach[wrong] = -point[wrong] / move[wrong]
                length = reach.min()
                if self.radius is None and length > 0:
                    length = _longer_step(hessian, slope + lam * pull, point, move, reach)
                wrong, change = (reach <= length).nonzero()[0], length * move
            change[wrong] = -point[wrong]
            point, slope = point + change, slope + hessian @ change
            system.drop(wrong)
        return result, lam

    def _objective(self, x: Array, gradient: Array, lam: float) -> float:
        value = 0.5 * (x @ (gradient - self.quadratic.linear))
        if self.radius is not None:
            return value
        value += lam * (self.l1 @ np.abs(x))
        return value + 0.5 * lam * (self.l2 @ (x * x)) if self.ridged else value


def _longer_step(hessian: Array, slope: Array, point: Array, move: Array, reach: Array) -> float:
    """Return a step past the first sign change, with crossers held at 0, while that is better."""
    ordered = np.sort(reach[reach < np.inf])
    best, lowest, place = ordered[0], np.inf, 0
    while place < len(ordered):
        change = np.where(reach <= ordered[place], -point, ordered[place] * move)
        value = change @ (slope + 0.5 * (hessian @ change))
        if not value < lowest:
            break
        best, lowest, place = ordered[place], value, 2 * place + 1
    return best
