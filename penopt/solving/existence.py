"""Whether a solution exists at all: feasible constraints, and a loss that cannot run off."""

import numpy as np

from penopt.base.arrays import EPS, TINY, Array, dense, largest, side_by_side, times
from penopt.base.errors import InfeasibleError, InputError, UnboundedError
from penopt.base.run import Run
from penopt.base.tolerances import TIE
from penopt.conic import scaled
from penopt.constraints import Bounds
from penopt.model.model import Model, once_per_model
from penopt.model.proximal import prox_of
from penopt.model.records import Solution
from penopt.model.rounding import penalty_rounding
from penopt.model.typical import typical_coef
from penopt.penalties.base import coordinate_basis

_FEW_ROWS = 20


@once_per_model
def admits_zero(model: Model) -> bool:
    return all(
        atom.admits_zero()
        if atom.built_in
        else atom.violation(np.zeros(model.p if A is None else A.shape[0])) == 0
        for atom, A in model.constraints
    )


def require_feasible(model: Model, run: Run) -> None:
    plainly = model.only_bounds or admits_zero(model) or _is_plainly_feasible(model)
    if not (plainly or model.derived(scaled.is_feasible, run=run)):
        raise InfeasibleError(
            "No coefficients satisfy all the constraints at once. Drop or widen one of them."
        )


@once_per_model
def _is_plainly_feasible(model: Model) -> bool:
    """Look for a feasible point by a few least-squares steps on the rows that are violated."""
    rows = [(atom, matrix) for atom, matrix in model.constraints if matrix is not None]
    if not all(atom.built_in for atom, _ in model.constraints):
        return False
    if sum(matrix.shape[0] for _, matrix in rows) > _FEW_ROWS:
        return False
    A, x = np.vstack([dense(matrix) for _, matrix in rows]), np.zeros(model.p)
    box = model.constraints[-1].atom if len(rows) < len(model.constraints) else Bounds()
    for _ in range(_FEW_ROWS // 4):
        x, free = box.prox(x), (box.prox(x) == x)
        misses = np.concatenate([atom.prox(matrix @ x) - matrix @ x for atom, matrix in rows])
        if np.all(np.abs(misses) <= 16 * EPS * (np.abs(A) @ np.abs(x))):
            return True
        x[free] += np.linalg.lstsq(A[:, free], misses)[0]
    return False


@once_per_model
def admits_null_space(model: Model) -> bool:
    """Tell whether linear constraints allow some point that a plain penalty ignores."""
    if not (model.penalty.plain and all(piece.atom.built_in for piece in model.pieces)):
        return False
    try:
        basis = model.null_space
    except InputError:  # too large to find
        return False
    if not 0 < basis.shape[1] <= _FEW_ROWS:
        return False
    from scipy.optimize import LinearConstraint, milp

    rules = [
        LinearConstraint(basis if A is None else A @ basis, atom.lower, atom.upper)
        for atom, A in model.constraints
    ]
    x = milp(np.zeros(basis.shape[1]), constraints=rules, bounds=(-np.inf, np.inf)).x
    return x is not None and all(
        np.all(np.maximum(*(-own for own in rule.residual(x))) <= TIE * np.abs(rule.A) @ np.abs(x))
        for rule in rules
    )


def feasible_support(model: Model, run: Run) -> Array:
    """Return a few columns on which linear constraints can be met: those of a vertex."""
    from scipy import sparse
    from scipy.optimize import LinearConstraint, milp

    units = np.tile(model.scales.response / model.spreads, 2)
    limits, rules = np.full(2 * model.p, np.inf), []  # on the positive and the negative parts
    for atom, matrix in model.constraints:
        if matrix is None:
            limits = np.concatenate([atom.upper, -atom.lower]) / units
        else:
            rows = times(side_by_side([sparse.csc_array(matrix), -matrix]), units)
            factors = 1 / np.maximum(abs(rows).max(axis=1).toarray().ravel(), TINY)
            rows = times(rows, factors[:, None])
            rules.append(LinearConstraint(rows, atom.lower * factors, atom.upper * factors))
    result = milp(units / units.max(), constraints=rules, bounds=(0, limits), options=_clock(run))
    run.check_time()
    if result.x is None:
        return np.arange(model.p)
    return np.flatnonzero(result.x.reshape(2, -1).any(axis=0))


def require_minimizer(model: Model, solution: Solution, run: Run) -> None:
    """Raise an UnboundedError if the loss falls forever along a direction that Ω ignores.

    A solver then drifts until some row's curvature vanishes, so only such answers are examined.
    """
    signs = model.loss.escape_directions(model.y)
    if signs is None:
        return
    eta = model.evaluate(solution).eta
    if model.loss.coupled:
        curvature = np.exp(-np.ptp(eta))
    else:
        curvature = np.min(model.loss.curvature(model.y, eta, 1.0))
    if solution.certificate and curvature > 1e-7:
        return
    require_no_escape(model, solution, run)


def require_no_escape(model: Model, solution: Solution, run: Run) -> None:
    signs = model.loss.escape_directions(model.y)
    penalized = solution.lam > 0
    if signs is not None and model.derived(_escapes, penalized, run=run):
        where = "the intercept and the unpenalized coefficients" if penalized else "the columns"
        remedy = "Penalize those coefficients" if penalized else "Use lam > 0 or a finite r"
        raise UnboundedError(
            f"No minimizer exists: {where} separate the data, so the loss keeps falling as the "
            f"coefficients grow. {remedy}, and make sure that y takes more than one value."
        )


def _ignored_directions(model: Model) -> Array:
    if model.penalty.built_in or model.penalty.provides("null_space"):
        return model.null_space
    value, base = model.penalty.value, typical_coef(model)
    level, ignored = value(base) + penalty_rounding(model, base), np.zeros(model.p, dtype=bool)
    for j in range(model.p):
        far = 1e3 * np.abs(base).max() * np.eye(1, model.p, j)[0]
        ignored[j] = max(value(base + far), value(base - far)) <= level
    return coordinate_basis(ignored)


def _escapes(model: Model, penalized: bool, run: Run) -> bool:
    """Maximize Σ signᵢ·ηᵢ over directions with 0 ≤ signᵢ·ηᵢ ≤ 1, and ηᵢ = 0 where the sign is 0."""
    from scipy import sparse
    from scipy.optimize import LinearConstraint, milp

    signs, free = model.loss.escape_directions(model.y), None
    assert signs is not None
    if penalized:
        free = _ignored_directions(model)
    basis = (
        sparse.diags_array(1 / model.spreads)
        if free is None
        else times(free, 1 / model.spreads.max())
    )
    if basis.shape[1] == 0:
        alike = model.intercept and not model.loss.coupled
        return alike and largest(model.design.totals(signs)) == model.design.base.n
    ones = model.design.indicators() * model.intercept
    eta = side_by_side([model.design.explicit()[0] @ basis, ones])
    if (differences := model.loss.escape_map(model.y)) is not None:
        levels, differences = differences[:, model.n :], differences[:, : model.n]
        eta = side_by_side([sparse.csc_array(differences @ eta), levels])
    rules = [LinearConstraint(eta, np.minimum(signs, 0), np.maximum(signs, 0))]
    for atom, matrix in model.constraints:
        if atom.built_in:
            rows = sparse.csr_array(basis if matrix is None else matrix @ basis)
            rows = side_by_side(
                [rows, sparse.csc_array((rows.shape[0], eta.shape[1] - basis.shape[1]))]
            )
            lower = np.where(np.isfinite(atom.lower), 0.0, -np.inf)
            rules.append(
                LinearConstraint(rows, lower, np.where(np.isfinite(atom.upper), 0, np.inf))
            )
    result = milp(-(signs @ eta), constraints=rules, bounds=(-np.inf, np.inf), options=_clock(run))
    run.check_time()
    if result.x is None or -result.fun < 0.5:  # any such direction scales up to a sum of 1
        return False
    far = 1e6 * (basis @ result.x[: basis.shape[1]])
    for atom, matrix in model.constraints:
        if not atom.built_in:
            image = far if matrix is None else matrix @ far
            outside = image - prox_of(model, atom, len(image), run)(image, 1.0)
            if np.abs(outside).max() > 1e-4 * np.abs(image).max():
                return False
    return True


def _clock(run: Run) -> dict[str, float]:
    return {"time_limit": max(min(run.seconds_left, 1e9), 1e-3)}
