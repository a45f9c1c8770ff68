"""The exact solver for a quadratic plus an L1 and a ridge term: Newton on signed supports."""

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.run import Run
from penopt.linalg.systems import ShrinkingSystem
from penopt.native.quadratic import Quadratic

# A coefficient this small beside the others is tried at zero, which is exact at a knot.
_NEGLIGIBLE = 1e-11


class ActiveSet:
    """Minimizes q(x) + λ·Σ(l1ⱼ|xⱼ| + ½·l2ⱼxⱼ²).

    With a ``radius``, λ is the least value from ``least_lam`` up that gives Σ l1ⱼ|xⱼ| ≤ radius.
    Each round lets the violators of the optimality conditions in, solves on the signed support,
    and drops coefficients that change sign. It drops them all at once while that lowers the
    objective, and otherwise only as far as a descent path allows, which cannot cycle.
    """

    def __init__(
        self,
        quadratic: Quadratic,
        l1: Values,
        l2: Values,
        run: Run,
        radius: float | None = None,
        least_lam: float = 0.0,
    ) -> None:
        assert quadratic.gram is not None
        self.quadratic, self.gram, self.run, self.radius = quadratic, quadratic.gram, run, radius
        self.least_lam = least_lam
        zeros = np.zeros(len(self.gram))
        self.l1, self.l2 = l1 + zeros, l2 + zeros
        self.ridged = bool(np.count_nonzero(l2))

    def minimize(self, x: Array, lam: float, once: bool = False) -> tuple[Array, float]:
        """Return the minimizer and its λ, starting from x, which must be within the radius.

        With ``once`` it stops after one round, at a point of lower objective.
        """
        quadratic, l1 = self.quadratic, self.l1
        capacity = len(x) if self.ridged and lam > 0 else quadratic.rank
        if lam > 0 and np.count_nonzero(x) > capacity:
            # Dependent columns would have to leave one factorization at a time.
            sizes, x = np.where(l1 > 0, np.abs(x) * quadratic.root, np.inf), x.copy()
            x[sizes.argsort()[: len(x) - int(0.95 * capacity)]] = 0.0
        gradient, value = quadratic.gradient(x), None
        settled = cleaned = careful = False
        stalls = 0
        for _ in range(1 if once else 100 + 10 * len(x)):
            signs = np.sign(x)
            excess = np.abs(gradient) - lam * l1
            entering = ((excess > 0) & (signs == 0)).nonzero()[0]
            if entering.size:
                entering = entering[excess[entering] > quadratic.rounding(x)[entering]]
            if settled and not entering.size:
                negligible = self._negligible(x)
                if cleaned or not negligible.size:
                    break
                x[negligible] = signs[negligible] = 0.0
                gradient, value, cleaned = quadratic.gradient(x), np.inf, True
            support = np.count_nonzero(signs)
            room = 1 if stalls else max(min(capacity - support, 30 + support), 1)
            if entering.size > room:
                urgency = excess[entering] / quadratic.root[entering]
                entering = entering[urgency.argpartition(-room)[-room:]]
            if entering.size:
                signs[entering] = -np.sign(gradient[entering])
            new, new_lam, dropped = self._descend(x, gradient, signs, lam, careful)
            if once and not dropped:
                return new, new_lam
            new_gradient, new_value = quadratic.gradient(new), None
            if dropped:  # otherwise the step minimized over a face that holds x
                value = self._objective(x, gradient, lam) if value is None else value
                new_value = self._objective(new, new_gradient, new_lam)
                if not (new_value < value or careful):
                    careful = True  # what failed once is likely to fail again
                    new, new_lam, _ = self._descend(x, gradient, signs, lam, careful=True)
                    new_gradient = quadratic.gradient(new)
                    new_value = self._objective(new, new_gradient, new_lam)
                # Near the solution the objective falls by less than its own rounding.
                stalls = 0 if new_value < value else stalls + settled
                if stalls > 8:
                    break
            x, gradient, value, lam, settled = new, new_gradient, new_value, new_lam, True
        return x, lam

    def _negligible(self, x: Array) -> Array:
        sizes = np.abs(x) * self.quadratic.root
        largest = max(sizes[sizes.argmax()], 1e-3 * self.quadratic.size)
        return ((sizes < _NEGLIGIBLE * largest) * x * self.l1).nonzero()[0]

    def _descend(
        self, x: Array, gradient: Array, signs: Array, lam: float, careful: bool
    ) -> tuple[Array, float, bool]:
        """Minimize on the signed support, or on a part that keeps its signs; say if on a part."""
        active, result, dropped = signs.nonzero()[0], np.zeros(len(x)), False
        hessian = self.gram.take(active, 0).take(active, 1)
        point, slopes = x[active], (self.l1 * signs)[active]
        downhill = -lam * slopes - gradient[active]
        if self.ridged:
            ridge = lam * self.l2[active]
            hessian.flat[:: len(active) + 1] += ridge
            downhill -= ridge * point
        while active.size:
            system = ShrinkingSystem(hessian, len(x) if self.ridged else self.quadratic.rank)
            while True:
                self.run.check_time()
                move = plain = system.solve(downhill)
                new_lam = lam
                if self.radius is not None and np.count_nonzero(slopes):
                    drift = system.solve(slopes)  # on a face the solution is affine in λ
                    rise = (slopes.dot(point + move) - self.radius) / slopes.dot(drift)
                    new_lam = max(lam + rise, self.least_lam)
                    move = move - (new_lam - lam) * drift
                target = point + move
                wrong = (target * slopes < 0).nonzero()[0]
                if not wrong.size:
                    if system.is_spoilt(plain, downhill):
                        break
                    result[active] = target
                    return result, new_lam, dropped
                change = np.zeros(len(point))
                if careful:
                    crossings = -point[wrong] / move[wrong]
                    length = crossings[crossings.argmin()]
                    if self.radius is None and length > 0 and wrong.size > 1:
                        length = _longer_step(hessian, downhill, point, move, wrong, crossings)
                    wrong, change = wrong[crossings <= length], length * move
                change[wrong], slopes[wrong], dropped = -point[wrong], 0.0, True
                point, downhill = point + change, downhill - hessian.dot(change)
                if not system.hold(wrong):
                    break
            kept = system.free_rows()
            active, hessian = active[kept], hessian.take(kept, 0).take(kept, 1)
            point, slopes, downhill = point[kept], slopes[kept], downhill[kept]
        return result, lam, dropped

    def _objective(self, x: Array, gradient: Array, lam: float) -> float:
        value = 0.5 * x.dot(gradient - self.quadratic.linear)
        lam = lam if self.radius is None else self.least_lam
        value += lam * self.l1.dot(np.abs(x))
        return value + 0.5 * lam * self.l2.dot(x * x) if self.ridged else value


def _longer_step(
    hessian: Array, downhill: Array, point: Array, move: Array, wrong: Array, crossings: Array
) -> float:
    """Return a step past the first sign change, with crossers held at 0, while that is better."""
    order = crossings.argsort()
    best, lowest, count = crossings[order[0]], np.inf, 1
    while count <= len(order):
        length, crossed = crossings[order[count - 1]], wrong[order[:count]]
        change = length * move
        change[crossed] = -point[crossed]
        value = change.dot(0.5 * hessian.dot(change) - downhill)
        if not value < lowest:
            break
        best, lowest, count = length, value, 2 * count
    return best
