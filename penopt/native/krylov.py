"""Ridge, plain or in general form, by products alone and in a fixed number of vectors."""

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.run import Run
from penopt.linalg.operators import lanczos
from penopt.linalg.roots import Trial, bracket
from penopt.linalg.systems import conjugate_gradients
from penopt.model.model import Model
from penopt.model.principal_axes import ridge_weights_by_piece
from penopt.model.records import Form, Solution
from penopt.model.typical import typical_lam

_STEP_LIMIT = 50_000
_FIRST_LOOK, _LOOK_AGAIN = 8, 1.25  # Lanczos steps, and the factor until λ is found again
_REDUCTION = 1e-3  # of the tolerance: the residual at which the gap is far below it
_GENERAL_REDUCTION = 1e-5  # with a D, the bound is of first order in the residual


def applies(model: Model) -> bool:
    return model.by_products and ridge_weights_by_piece(model) is not None


def solve(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    """Solve by conjugate gradients. For plain ridge, a first pass finds the λ of a limit."""
    lam = form.value if form.kind == "lam" else _lam_for(model, form, run)
    terms = list(zip(model.pieces, ridge_weights_by_piece(model) or (), strict=True))

    def product(x: Array) -> Array:
        run.check_time()
        ridge = sum(piece.adjoint(l2 * piece.image(x)) for piece, l2 in terms)
        return model.design.normal(model.weights, x) + lam * ridge

    residual = model.correlations - product(start.coef)
    # Beside a ridge term's slope, which is all that remains of the gradient at the solution.
    wanted = (
        (_REDUCTION if model.direct else _GENERAL_REDUCTION)
        * run.tol
        * np.linalg.norm(model.correlations)
    )
    reduction = max(wanted, EPS * np.linalg.norm(model.correlations)) / (
        np.linalg.norm(residual) or 1.0
    )
    coef = start.coef + conjugate_gradients(product, residual, lambda x: x, reduction, _STEP_LIMIT)
    multipliers = [lam * l2 * piece.image(coef) for piece, l2 in terms]
    return Solution(
        coef, 0.0, lam, None if model.direct else multipliers, route="krylov", stable=True
    )


def _lam_for(model: Model, form: Form, run: Run) -> float:
    """With K = AAᵀ, the residuals are λ(K + λ)⁻¹y. Lanczos' matrix gives their size."""
    design, root, steps = model.design, np.sqrt(model.weights), []
    response, lam, look = root * model.y, typical_lam(model), float(_FIRST_LOOK)
    if not response.any():  # every λ gives the same fit, and Lanczos has no start
        return 0.0

    def kernel(v: Array) -> Array:
        run.check_time()
        return root * design.predict(design.correlate(root * v) / model.ridge_weights)

    for step in lanczos(kernel, response):
        steps.append(step)
        if len(steps) >= look:
            before, lam = lam, _on_quadrature(np.array(steps), response @ response, form, lam)
            if abs(lam - before) <= 0.1 * run.tol * lam and lam or len(steps) > _STEP_LIMIT:
                return lam
            look *= _LOOK_AGAIN
    return _on_quadrature(np.array(steps), response @ response, form, lam)


def _on_quadrature(steps: Array, squares: float, form: Form, guess: float) -> float:
    from scipy.linalg import solve_banded

    band = np.array([np.roll(steps[:, 1], 1), steps[:, 0], steps[:, 1]])

    def trial(lam: float) -> Trial:
        v = solve_banded((1, 1), band + [[0], [lam], [0]], np.eye(1, len(steps))[0])
        if form.kind == "delta":
            return lam, 1 - squares * lam**2 * (v @ v) / (2 * form.value), None
        return lam, squares * (v[0] - lam * (v @ v)) / (2 * form.value) - 1, None

    least = trial(EPS * steps[:, 0].max())
    if least[1] <= 0:
        return 0.0
    return min(bracket(trial, least, guess, 4 * EPS), key=lambda end: abs(end[1]))[0]
