"""A quadratic plus λ·Ω: FISTA finds the face, and Newton's method solves on it."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.immutable import cached
from penopt.base.run import Run
from penopt.expressions import programs
from penopt.linalg.systems import conjugate_gradients
from penopt.model.model import Model
from penopt.model.pieces import pooled
from penopt.model.proximal import prox_of
from penopt.model.records import Form
from penopt.native import face_newton, fista, proximal_point
from penopt.native.active_set import ActiveSet
from penopt.native.quadratic import Quadratic

ROUGH = 1e-3
_FISTA_LIMIT = 30_000
# Beyond this many columns a factorization costs more than the FISTA steps that spare it.
_LARGEST_COLD_ACTIVE_SET = 170
_LARGEST_FACTORED_RIDGE = 2000  # columns
_GRADIENT_ROUNDS, _LEAST_REDUCTION, _ROUGH_REDUCTION = 4, 1e-5, 0.03


class Subproblem:
    """Minimizes q(x) + λ·Ω(x). ``exact`` tells whether the last answer is right to rounding."""

    def __init__(
        self, model: Model, quadratic: Quadratic, run: Run, least_lam: float = 0.0
    ) -> None:
        self.model, self.quadratic, self.run = model, quadratic, run
        self.exact, self._least_lam = False, least_lam

    def minimize(self, lam: float, x: Array, enough: float = 0.0) -> Array:
        """Return the minimizer. An iterative solve may stop at the relative residual ``enough``."""
        penalty, quadratic, form = self.model.penalty, self.quadratic, Form("lam", lam)
        weights = penalty.l1_l2() if lam > 0 else (0.0, 0.0)
        self.exact = not enough
        large = len(x) > _LARGEST_FACTORED_RIDGE and quadratic.gram is None
        if large and weights is not None and not np.any(weights[0]) and np.all(weights[1]):
            x = self._by_conjugate_gradients(lam * weights[1], x, enough)
            if enough:
                return x
        if weights is not None and (quadratic.gram is not None or (enough >= ROUGH and lam > 0)):
            return self._by_active_set(form, x, lam, weights, enough)[0]
        if lam > 0 and not penalty.provides("face"):
            if penalty.provides("prox") and not self.run.distrusts_prox:
                return self._advance(form, x, enough, _FISTA_LIMIT)[0]
            x = self._advance(form, x, max(enough, 10 * programs.ACCURACY), 3000)[0]
            if len(x) > 300 and not enough:  # the gap sums the residuals of all columns
                x = self._advance(form, x, 3000 * programs.ACCURACY / len(x), 41)[0]
            return x
        if enough >= ROUGH:
            return self._approach(form, x)[0]
        burst, spent = min(4 + len(x) // 16, 41), 0
        wide = weights is None and quadratic.suits_kernel
        while spent < (200 if enough else _FISTA_LIMIT):
            x, converged = self._advance(form, x, enough, burst)
            if converged:
                break
            if weights is not None and self._merits_active_set(x, weights[1]):
                quadratic.hold()
                return self._by_active_set(form, x, lam, weights, enough)[0]
            if wide and spent > 30 + quadratic.rows // 5:  # FISTA is slow to find this face
                x, wide = self._by_long_steps(form, x, enough), False
            else:
                x = face_newton.descend(quadratic, penalty, lam, x, self.run, 3 * burst, enough, 12)
            spent, burst = spent + burst, min(burst + burst // 2, 2000)
        return self._without_rounding(x) if weights is None and penalty.provides("restrict") else x

    def minimize_in_ball(
        self, radius: float, x: Array, lam: float, rough: bool
    ) -> tuple[Array, float]:
        """Minimize q + least_lam·Ω subject to Ω ≤ radius, for a lasso; return x and its λ."""
        weights = self.model.penalty.l1_l2()
        assert weights is not None
        used, form = self.model.penalty.value(x), Form("r", radius)
        x, lam = x * (radius / used) if used > radius else x, max(lam, self._least_lam)
        return self._by_active_set(form, x, lam, weights, ROUGH * rough)

    def _by_active_set(
        self, form: Form, x: Array, lam: float, weights: tuple[Values, Values], enough: float
    ) -> tuple[Array, float]:
        """Solve for the elastic-net family. FISTA goes first if many columns are to enter."""
        quadratic, (l1, l2), rough = self.quadratic, weights, enough >= ROUGH
        if quadratic.gram is None or self._merits_warm_up(form, x, lam, l1):
            accuracy = 1e-2 if rough else 1e-3 if len(x) <= 1000 else 1e-4
            near = self._approach(form, x, accuracy, 61 if rough else max(len(x) // 8, 61))
            # Far more coefficients than rows show that λ is too small for FISTA to feel.
            lost = np.count_nonzero(near[0]) > 1.2 * quadratic.rank and not np.count_nonzero(l2)
            if rough and not (lost and self.model.suits_gram):
                return near
            x, lam = (x, lam) if lost else near
        quadratic.hold()
        radius = form.value if form.kind == "r" else None
        # One round is enough for a Newton model that the next one will replace.
        self.exact = not enough or self.model.loss.quadratic
        solver = ActiveSet(quadratic, l1, l2, self.run, radius, self._least_lam)
        return solver.minimize(x, lam, once=not self.exact)

    def _by_conjugate_gradients(self, ridge: Values, x: Array, enough: float) -> Array:
        """Solve with a ridge term alone, in rounds whose products need only a few digits."""
        quadratic = self.quadratic

        def product(v: Array) -> Array:
            self.run.check_time()
            return quadratic.estimate(v) + ridge * v

        # Half of Jacobi's scaling: all of it would scatter the eigenvalues that the ridge gathers.
        scaling = np.sqrt((quadratic.diagonal + ridge) * ridge)
        for _ in range(_GRADIENT_ROUNDS):
            residual = -quadratic.gradient(x) - ridge * x
            allowed = quadratic.rounding(x) + (enough * quadratic.size) * quadratic.root
            if (excess := np.max(np.abs(residual) / allowed)) <= 1 and not enough:
                break
            reduction = float(np.clip(0.3 / excess, _LEAST_REDUCTION, _ROUGH_REDUCTION))
            x = x + conjugate_gradients(product, residual, lambda v: v / scaling, reduction, 2000)
            if enough:
                break
        return x

    def _merits_warm_up(self, form: Form, x: Array, lam: float, l1: Values) -> bool:
        if len(x) <= _LARGEST_COLD_ACTIVE_SET or not (form.value > 0 and np.count_nonzero(l1)):
            return False
        entering = (np.abs(self.quadratic.gradient(x)) > lam * l1) & (x == 0)
        return bool(len(x) > 1000 or np.count_nonzero(entering) > 20 + len(x) // 100)

    def _by_long_steps(self, form: Form, x: Array, enough: float) -> Array:
        """Follow the proximal point method until one of its points lies on the solution's face."""
        parts = (self.quadratic, self.model.penalty, form.value)
        for point in proximal_point.iterate(*parts, x, self._steps, self.run):
            finished = face_newton.descend(*parts, point, self.run, 50, enough, 2)
            x, converged = self._advance(form, finished, enough, 1)
            if converged:
                break
        return x

    def _merits_active_set(self, x: Array, l2: Values) -> bool:
        support = int(np.count_nonzero(x))
        # As the support nears the rank, iterations slow down without limit.
        crowded = support > 0.7 * self.quadratic.rank and not np.all(l2)
        return self.model.suits_gram and (crowded or self.quadratic.merits_factoring(support))

    def _without_rounding(self, x: Array) -> Array:
        """Zero the blocks that are only rounding, as the one that enters at a knot is."""
        solid = np.abs(x) * self.quadratic.root > 16 * EPS * self.quadratic.size
        if np.count_nonzero(solid) == np.count_nonzero(x):
            return x
        labels = self.model.penalty.blocks(len(x))
        return x * (solid if labels is None else np.bincount(labels, solid)[labels] > 0)

    def _approach(
        self, form: Form, x: Array, accuracy: float = 1e-2, limit: int = 61
    ) -> tuple[Array, float]:
        """Run FISTA to an accuracy relative to the gradient, whose size λ sets."""
        root, self.exact = self.quadratic.root, False
        tolerance = (accuracy * np.abs(self.quadratic.gradient(x) / root).max()) * root
        return self._fista(form, x, lambda _: tolerance, limit)[:2]

    def _advance(self, form: Form, x: Array, accuracy: float, limit: int) -> tuple[Array, bool]:
        """Run FISTA to an accuracy relative to the loss's own scale, or to rounding."""
        quadratic = self.quadratic
        allowed, spacing = (accuracy * quadratic.size) * quadratic.root, 8 * EPS / self._steps

        def tolerance(point: Array) -> Array:
            return 2 * quadratic.rounding(point) + spacing * np.abs(point) + allowed

        x, _, converged = self._fista(form, x, tolerance, limit)
        return x, converged

    def _fista(
        self, form: Form, x: Array, tolerance: Callable[[Array], Array], limit: int
    ) -> tuple[Array, float, bool]:
        model, quadratic, steps = self.model, self.quadratic, self._steps
        prox = prox_of(model, model.penalty, len(x), self.run)
        shrink = fista.Shrinker(model, prox, form, steps, self._least_lam)
        iterates = fista.iterate(quadratic.gradient, shrink, x, steps, hessian=quadratic.estimate)
        state, converged = fista.drive(iterates, tolerance, limit, self.run)
        return state.point, shrink.multiplier(), converged

    @cached
    def _steps(self) -> Values:
        return pooled(1 / self.quadratic.diagonal, self.model.penalty)
