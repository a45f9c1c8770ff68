"""Values and proximal points of a function known only as a CVXPY expression."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError, NotConvergedError
from penopt.expressions import cvx

ACCURACY = 1e-13
# An answer whose conic residuals exceed this is not used.
WORST_ACCURACY = 1e-10
_ITERATIONS = 10_000
_LIMIT_MARGIN = 1e-4  # covers the loosest tolerance at which Clarabel reports a solution


class InexactConicSolve(NotConvergedError):
    """The conic solve behind a value or a prox did not reach its accuracy."""


def split_model(model: Any) -> tuple[Expression, list[Any]]:
    """Read what ``expr`` returned: an expression, or an expression and its constraints."""
    if isinstance(model, tuple) and len(model) == 2:
        return model[0], list(model[1]) if isinstance(model[1], list | tuple) else [model[1]]
    return model, []


def combined_models(weighted: list[tuple[float, Expression]]) -> Expression:
    """Add CVXPY models, each an expression or a pair (expression, constraints)."""
    models = [(factor, *split_model(model)) for factor, model in weighted]
    parts = [factor * expression for factor, expression, _ in models]
    constraints = [constraint for _, _, own in models for constraint in own]
    total = sum(parts[1:], parts[0])
    return (total, constraints) if constraints else total


def require_convex(build: Callable[[Any], Any], size: int, what: str) -> None:
    """Raise an InputError that quotes the smallest part which CVXPY cannot prove convex."""
    import cvxpy as cp

    with cvx.quietly():
        try:
            expression, constraints = split_model(build(cp.Variable(size, name="beta")))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The {what} failed on a CVXPY variable of {size} coefficients: "
                f"{type(error).__name__}: {error} Build it from CVXPY atoms, not NumPy functions."
            ) from error
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        raise InputError(
            f"The {what} must be a scalar CVXPY expression, not {expression!r}. "
            "Wrap a vector in cvxpy.sum."
        )
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise InputError(f"The {what} lists {constraint!r}, which is no CVXPY constraint.")
    broken = [part for part in constraints if not part.is_dcp()]
    if broken or not expression.is_convex():
        part = broken[0] if broken else expression
        while inner := [arg for arg in part.args if not arg.is_dcp()]:
            part = inner[0]
        raise InputError(
            f"The {what} is not convex under CVXPY's DCP rules; the offending part is {part}. "
            "If it is convex, rewrite it with one atom, such as norm2(x) for sqrt(sum_squares(x)) "
            "or square(x) for x * x. For non-convex sparsity use L0() or Lq(q)."
        )
    if any(isinstance(part, cp.FiniteSet) for part in constraints):
        raise InputError(
            f"The {what} holds a FiniteSet, which is discrete and so not convex. Use bounds "
            "instead, or solve once for each value."
        )
    for part in (expression, *constraints):
        if part.parameters() or any(
            variable.attributes["boolean"] or variable.attributes["integer"]
            for variable in part.variables()
        ):
            raise InputError(
                f"The {what} holds a Parameter or an integer variable. Use plain numbers and "
                "continuous variables; the strength is given to solve()."
            )


class ConeProgram:
    """f(z) = min cᵀx + ½xᵀPx over x with b − Ax in a cone and x[position] = z.

    CVXPY compiles the expression once. SCS then keeps its factorization and its last solution
    from one prox to the next, so an instance serves one run in one thread.
    """

    def __init__(self, build: Callable[[Any], Any], size: int, typical: float = 0.0) -> None:
        import cvxpy as cp
        from scipy import sparse

        self._typical = typical  # the size of the arguments to come, if known
        with cvx.quietly():
            variable, marker = cp.Variable(size), cp.Parameter(size, value=np.zeros(size))
            spare = cp.Variable()  # SCS needs at least one constraint
            expression, constraints = split_model(build(variable))
            objective = cp.Minimize(expression + marker @ variable)
            problem = cp.Problem(objective, [*constraints, spare == 0])
            data = problem.get_problem_data(cp.SCS)[0]
            self._linear = data["c"].copy()
            # A linear term with distinct entries shows where the variable sits in x.
            marker.value = np.arange(1.0, size + 1) * (1 + np.abs(self._linear).max())
            marked = problem.get_problem_data(cp.SCS)[0]["c"] - self._linear
        self._position = np.argsort(marked)[len(marked) - size :]
        width, dims = len(marked), data["dims"]
        self._matrix, self._right = sparse.csc_array(data["A"]), data["b"]
        self._quadratic = sparse.csc_array(data.get("P", (width, width)))
        self._select = sparse.eye_array(width, format="csr")[self._position]
        self._cone = {"z": dims.zero, "l": dims.nonneg, "q": dims.soc, "s": dims.psd}
        self._cone |= {"ep": dims.exp, "p": dims.p3d}
        self._step, self._metric = math.nan, np.zeros(size)
        self._solver: Any = None

    def prox(self, point: Array, steps: Values) -> Array:
        """Minimize f(z) + ½Σ(zⱼ − pointⱼ)² / stepsⱼ."""
        step = float(np.max(steps))
        metric = step / steps + np.zeros(len(point)) if step else np.ones(len(point))
        linear = step * self._linear
        linear[self._position] -= metric * point
        units = self._units(point)
        same = np.abs(metric - self._metric).max() <= 1e-15 * metric.max()
        if same and (step == self._step or not self._quadratic.nnz):
            self._solver.update(b=self._right / units[0], c=linear / units[0])
            if (solution := _solved(self._solver, linear / units[0])) is not None:
                return units[0] * solution[self._position]
        quadratic = step * self._quadratic + self._select.T @ (self._select * metric[:, None])
        data = {"A": self._matrix, "b": self._right, "c": linear, "P": quadratic.tocsc()}
        self._solver, solution = _solve_afresh(data, self._cone, units)
        self._step, self._metric = step, metric
        return solution[self._position]

    def value(self, point: Array) -> float:
        """Return f(point) for a linear objective."""
        from scipy import sparse

        data = {
            "A": sparse.vstack([self._select, self._matrix], format="csc"),
            "b": np.concatenate([point, self._right]),
            "c": self._linear,
        }
        cone = self._cone | {"z": self._cone["z"] + len(point)}
        return float(self._linear @ _solve_afresh(data, cone, self._units(point))[1])

    def _units(self, point: Array) -> list[float]:
        """List sizes to try for the variables. Cones ignore a unit that all of them share."""
        own = max(float(np.abs(point).max()), 1e-2 * self._typical)
        constants = float(np.abs(self._right).max())
        return list(dict.fromkeys([max(own, constants) or 1.0, own or 1.0, constants or 1.0]))


def _solve_afresh(
    data: dict[str, Any], cone: dict[str, Any], units: list[float]
) -> tuple[Any, Array]:
    import scs

    plain = {"acceleration_lookback": 0, "adaptive_scale": False, "scale": 1.0}
    for extra, unit in itertools.product(({}, plain), units):
        scaled = data | {"b": data["b"] / unit, "c": data["c"] / (unit if "P" in data else 1.0)}
        with cvx.quietly():
            solver = scs.SCS(
                scaled, cone, eps_abs=ACCURACY, eps_rel=ACCURACY, eps_infeas=ACCURACY,
                max_iters=_ITERATIONS, verbose=False, linear_solver="qdldl", **extra,
            )  # fmt: skip
        if (solution := _solved(solver, scaled["c"])) is not None:
            return solver, unit * solution
    raise InexactConicSolve(
        "SCS could not evaluate a CVXPY expression or its prox accurately. Rescale the data, "
        "or give the penalty a prox and a dual_norm or conjugate."
    )


def _solved(solver: Any, linear: Array) -> Array | None:
    with cvx.quietly():
        result = solver.solve()
    info = result["info"]
    cvx.reraise_interrupt(result)
    # SCS also scales its tolerance by x, whose free entries can drift.
    size = max(1.0, np.abs(linear).max(), np.abs(result["y"]).max())
    accurate = max(info["res_pri"], info["res_dual"]) <= WORST_ACCURACY * size
    return result["x"] if info["status"].startswith("solved") and accurate else None


def evaluate(build: Callable[[Any], Any], point: Array) -> float:
    """Return the value of an expression at a point, minimized over any variables of its own."""
    import cvxpy as cp

    with cvx.quietly(), np.errstate(all="ignore"):
        variable = cp.Variable(len(point))
        expression, constraints = split_model(build(variable))
        if all(used.id == variable.id for part in (expression, *constraints)
               for used in part.variables()):  # fmt: skip
            variable.value = point
            value = float(np.asarray(expression.value).item())
            slack = WORST_ACCURACY * (float(np.abs(point).max()) or 1.0)
            rules = [*constraints, *expression.domain]
            outside = any(np.max(part.violation()) > slack for part in rules)
            if not outside and not value < math.inf:  # just across the edge of the domain
                variable.value = point * (np.abs(point) > slack)
                value = float(np.asarray(expression.value).item())
            return math.inf if outside or math.isnan(value) else value

    def epigraph(beta: Any) -> Any:  # keeps the constant term, which compiled objectives drop
        height = cp.Variable()
        expression, constraints = split_model(build(beta))
        return height, [expression <= height, *constraints]

    try:
        return ConeProgram(epigraph, len(point)).value(point)
    except InexactConicSolve:  # SCS is slow at the apex of a cone
        with cvx.quietly():
            variable = cp.Variable(len(point))
            expression, constraints = split_model(build(variable))
            problem = cp.Problem(cp.Minimize(expression), [variable == point, *constraints])
            if cvx.run_solver(problem, "CLARABEL", ACCURACY) == "failed" or problem.value is None:
                raise
        return float(problem.value)


def inner_variables(build: Callable[[Any], Any], size: int) -> set[int]:
    """Return the ids of the variables that a function uses beside its argument."""
    import cvxpy as cp

    with cvx.quietly():
        variable = cp.Variable(size)
        expression, constraints = split_model(build(variable))
    parts = [*constraints, expression] if isinstance(expression, cp.Expression) else constraints
    return {used.id for part in parts for used in part.variables()} - {variable.id}


def lower_limit(build: Callable[[Any], Any], size: int, what: str) -> float:
    """Return a number that a convex expression does not fall below."""
    import cvxpy as cp

    with cvx.quietly():
        expression = build(cp.Variable(size))
        if expression.is_nonneg():
            return 0.0
        problem = cp.Problem(cp.Minimize(expression))
        if not cvx.run_solver(problem, "CLARABEL", 1e-9).startswith("optimal"):
            raise InputError(f"{what} must be bounded below, and Clarabel found no least value.")
    return float(problem.value - _LIMIT_MARGIN * (1 + abs(problem.value)))
