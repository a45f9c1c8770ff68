"""The problems that a solver is apt to solve in place of the one that was meant."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from penopt.base.arrays import Array, Values, side_by_side, times
from penopt.base.errors import InputError
from penopt.designs.standardizing import standardized
from penopt.losses import Cox
from penopt.model.records import Form
from penopt.penalties import L21, ElasticNet, Lasso, Penalty, Ridge
from penopt.penalties.around import Around
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2
from penopt.problem import Problem
from penopt.results.fit import Fit


class Neighbour(NamedTuple):
    """A cause, and the problem and answer that are optimal together if it is the true one."""

    cause: str
    problem: Problem
    form: Form
    coef: Array
    intercept: Values

    def optimum(self) -> Fit:
        strength: dict[str, Any] = {self.form.kind: self.form.value}
        return self.problem.solve(**strength)


def neighbours(meant: Neighbour) -> Iterator[Neighbour]:
    for family in (_strengths, _intercepts, _scalings, _objectives, _omissions, _matrices):
        with suppress(InputError):  # this mistake cannot be made on this problem
            yield from family(meant)


def _strengths(meant: Neighbour) -> Iterator[Neighbour]:
    (kind, value), n = meant.form, _rows(meant.problem)
    totals = {} if kind == "r" else {"n": float(n)}
    weights = meant.problem.data.weights
    if totals and weights is not None and n == len(weights):
        totals["Σw"] = float(weights.sum())
    factors = {"2": 2.0}
    for name, total in totals.items():
        factors |= {name: total, f"2{name}": 2 * total, f"{name}/2": total / 2}
    if meant.problem.data.responses > 1 and totals:
        factors["K"] = meant.problem.data.responses
    if isinstance(meant.problem.loss, Cox) and totals:
        factors["n/events"] = 1 / np.average(meant.problem.data.y[:, -1], weights=weights)
    for name, factor in factors.items():
        size = name if name == "2" else f"{name} = {factor:g}"
        divisor = name if name in ("2", "K", *totals) else f"({name})"
        formulas = {f"{name}·{kind}": value * factor, f"{kind}/{divisor}": value / factor}
        for formula, other in formulas.items():
            cause = (
                f"{kind} is off by a factor of {size}. The answer is optimal at {formula} = "
                f"{other:.8g}, so the solver scales its loss or its penalty differently."
            )
            yield meant._replace(cause=cause, form=Form(kind, other))
    if kind == "lam":
        cause = "the penalty was ignored. The answer is optimal at lam = 0."
        yield meant._replace(cause=cause, form=Form(kind, 0.0))


def _intercepts(meant: Neighbour) -> Iterator[Neighbour]:
    problem, data = meant.problem, meant.problem.data
    if isinstance(problem.loss, Cox):  # which no intercept changes
        return
    flipped = _changed(problem, intercept=not problem.intercept)
    if not problem.intercept:
        cause = "an intercept was fitted, or the data was centred, but the problem has none."
        if np.any(meant.intercept):
            yield meant._replace(cause=cause, problem=flipped)
        yield _with_best_intercept(meant._replace(cause=cause, problem=flipped))
        return
    cause = "the intercept is missing. The answer is optimal for intercept=False."
    yield meant._replace(cause=cause, problem=flipped)
    state = "wrong" if np.any(meant.intercept) else "missing"
    cause = (
        f"the intercept is {state}, while the coefficients are optimal. After a solve on centred "
        "data, map the intercept back."
    )
    yield _with_best_intercept(meant._replace(cause=cause))
    if problem.constraints:
        return
    scale = _scale(problem) if problem.standardize else np.ones(data.p)
    X = side_by_side([times(data.X, 1 / scale), np.ones((data.n, 1))])
    for penalty in _covering_one_more(problem.penalty, data.p):
        with suppress(InputError):
            yield Neighbour(
                "the intercept is penalized. The answer is optimal if a column of ones is "
                "penalized like the others.",
                _changed(problem, X=X, penalty=penalty, intercept=False, standardize=False),
                meant.form, np.r_[(meant.coef.T * scale).T, [meant.intercept]], 0.0,
            )  # fmt: skip


def _scalings(meant: Neighbour) -> Iterator[Neighbour]:
    problem, n = meant.problem, _rows(meant.problem)
    cause = (
        f"the columns were {'not ' * problem.standardize}standardized. The answer is optimal for "
        f"standardize={not problem.standardize}."
    )
    flipped = _changed(problem, standardize=not problem.standardize)
    yield meant._replace(cause=cause, problem=flipped)
    deviations = _scale(problem)
    cause = "the columns were standardized, and the coefficients were left on that scale."
    scaled = problem if problem.standardize else flipped
    yield _with_best_intercept(
        Neighbour(cause, scaled, meant.form, (meant.coef.T / deviations).T, 0)
    )
    if problem.constraints or n == 1:
        return
    for how, factor in (("with the divisor n − 1", n / (n - 1)), ("to unit length", n)):
        scale = deviations * np.sqrt(factor)
        yield meant._replace(
            cause=f"the columns were standardized {how}.",
            problem=_changed(problem, X=times(problem.data.X, 1 / scale), standardize=False),
            coef=(meant.coef.T * scale).T,
        )


def _objectives(meant: Neighbour) -> Iterator[Neighbour]:
    problem = meant.problem
    if (weights := problem.penalty.l1_l2()) is not None:
        l1, l2 = weights
        cause = (
            "the mixing weight is reversed. The answer is optimal with the weights of the L1 and "
            "ridge terms exchanged: penopt's alpha multiplies the L1 term."
        )
        yield meant._replace(cause=cause, problem=_changed(problem, penalty=L1L2(l2, l1)))
        if np.any(l1) and np.any(l2):
            cause = "the ridge term lacks its ½. The answer is optimal with that term doubled."
            yield meant._replace(cause=cause, problem=_changed(problem, penalty=L1L2(l1, 2 * l2)))
    if problem.data.weights is not None and _rows(problem) == problem.data.n:
        cause = "the sample weights were ignored. The answer is optimal without them."
        yield meant._replace(cause=cause, problem=_changed(problem, sample_weight=None))


def _omissions(meant: Neighbour) -> Iterator[Neighbour]:
    problem, loss = meant.problem, meant.problem.loss
    changes: dict[str, dict[str, Any]] = {}
    if problem.data.offset is not None:
        changes["the offset was ignored. The answer is optimal without it."] = {"offset": None}
    if isinstance(problem.penalty, Around):
        cause = "the prior was ignored. The answer is optimal for a penalty centred at 0."
        changes[cause] = {"penalty": problem.penalty.inner}
    if isinstance(loss, Cox):
        ties = "breslow" if loss.ties == "efron" else "efron"
        cause = f"the other rule for ties was used. The answer is optimal for ties={ties!r}."
        changes[cause] = {"loss": loss.factor * Cox(ties, loss.strata)}
        if loss.strata is not None:
            cause = "the strata were ignored. The answer is optimal without them."
            changes[cause] = {"loss": loss.factor * Cox(loss.ties)}
    for cause, change in changes.items():
        yield meant._replace(cause=cause, problem=_changed(problem, **change))


def _matrices(meant: Neighbour) -> Iterator[Neighbour]:
    problem, penalty = meant.problem, meant.problem.penalty
    if problem.data.responses == 1:
        return
    if problem.data.responses == problem.data.p:  # any other transpose has the wrong shape
        cause = "coef is transposed. It needs a row for each column of X."
        yield meant._replace(cause=cause, coef=meant.coef.T)
    if isinstance(penalty, L21 | ElasticNet):
        kind, unit = (ElasticNet, "entries") if isinstance(penalty, L21) else (L21, "rows")
        other = kind(penalty.alpha, penalty.weights)
        cause = f"the penalty acts on the {unit} of coef. The answer is optimal for {other!r}."
        yield meant._replace(cause=cause, problem=_changed(problem, penalty=other))


def _covering_one_more(penalty: Penalty, p: int) -> Iterator[Penalty]:
    """Yield the ways in which a penalty might be extended to an intercept in last place."""
    yield penalty
    if isinstance(penalty, ElasticNet):
        if penalty.weights is not None:
            yield ElasticNet(penalty.alpha, np.append(penalty.weights, 1.0))
        return
    last = np.eye(1, p + 1, p)[0]
    for extra in (Lasso(last), Ridge(last)):
        yield Composed(penalty, sparse.eye_array(p, p + 1, format="csr")) + extra


def _with_best_intercept(neighbour: Neighbour) -> Neighbour:
    """Choose the intercept, if there is one, that gives the optimum's mean prediction."""
    fit, data = neighbour.optimum(), neighbour.problem.data
    offset = np.average(data.X @ (fit.coef - neighbour.coef), axis=0, weights=data.weights)
    return neighbour._replace(intercept=fit.intercept + offset * neighbour.problem.intercept)


def column_deviations(problem: Problem) -> Array:
    data = problem.data
    shares = 1 / data.n if data.weights is None else data.weights / data.weights.sum()
    return standardized(data.X, shares, centred=True)[1]


def _scale(problem: Problem) -> Array:
    deviations = column_deviations(problem)
    return np.where(deviations > 0, deviations, 1.0)


def _rows(problem: Problem) -> int:
    """The number of observations, which a compressed problem no longer holds."""
    return getattr(problem, "rows", problem.data.n)


def _changed(problem: Problem, **changes: Any) -> Problem:
    names = ("penalty", "loss", "intercept", "standardize", "constraints")
    settings = {name: getattr(problem, name) for name in names}
    own = problem.data
    data = {"X": own.X, "y": own.y, "sample_weight": own.weights, "offset": own.offset}
    return Problem(**(settings | data | changes))
