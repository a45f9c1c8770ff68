"""Problems in the scaling of other libraries and texts.

Each function returns a `Problem` whose ``lam`` and ``r`` are that source's own numbers, and
takes the source's own arguments. Below, RSS is the weighted residual sum of squares.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, dense
from penopt.base.errors import InputError
from penopt.base.labels import by_coefficient
from penopt.base.validation import (
    finite_vector,
    flag,
    number,
    penalty_weights,
    require_length,
    require_same_order,
    row_labels,
    weight_vector,
)
from penopt.constraints import Bounds, held_at_zero
from penopt.losses import Cox, CustomLoss, Gamma, Logistic, Loss, Multinomial, Poisson, Squared
from penopt.model.data import Data
from penopt.model.schema import binary_response, coded
from penopt.penalties import (
    L21,
    MCP,
    SCAD,
    Custom,
    ElasticNet,
    GeneralizedRidge,
    Lasso,
    Penalty,
    Ridge,
)
from penopt.problem import Problem

__all__ = [
    "glmnet",
    "kinlay",
    "lasso2",
    "ncvreg",
    "sklearn_elastic_net",
    "sklearn_lasso",
    "sklearn_logistic",
    "sklearn_ridge",
    "thesis_elastic_net",
    "thesis_lasso",
    "thesis_ridge",
    "tikhonov",
]

_FAMILIES: dict[str, Loss] = {
    "gaussian": Squared(), "binomial": Logistic(), "poisson": Poisson(), "gamma": Gamma(),
    "mgaussian": Squared(), "multinomial": Multinomial(), "cox": Cox(),
}  # fmt: skip


def glmnet(
    X: Any,
    y: Any,
    alpha: float = 1,
    family: str = "gaussian",
    standardize: bool = True,
    intercept: bool = True,
    weights: Any = None,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    offset: Any = None,
    grouped: bool = False,
    ties: str = "breslow",
    strata: Any = None,
    standardize_response: bool = False,
) -> Problem:
    """Return glmnet's problem, L + λ·Σ fⱼ(α|sⱼβⱼ| + (1 − α)(sⱼβⱼ)²/(2·s_y)).

    L is RSS/(2Σw) or the mean negative log-likelihood. glmnet scales a gaussian y to unit
    variance, which leaves s_y, its standard deviation, under the ridge term. Without an
    intercept s_y is the root mean square of y, and for the other families it is 1.

    Parameters
    ----------
    X, y
        As for `Problem`. A binomial y has any two labels; the later in sort order counts as 1.
    alpha : float
        The mixing weight: 1 is the lasso.
    family : {"gaussian", "binomial", "poisson", "gamma", "mgaussian", "multinomial", "cox"}
        "gamma" has the log link. With "mgaussian", |βⱼ| is the L2 norm of row j of ``coef``.
    standardize : bool
        Whether sⱼ is the column's standard deviation (divisor n) or 1.
    intercept : bool
    weights : array_like, optional
        One per row.
    penalty_factor : array_like, optional
        One per column. They are rescaled to sum to p, which gives f. As in glmnet, a column
        that is constant or has an infinite factor is left out: its coefficient is 0.
    lower, upper : float or array_like, optional
        glmnet's ``lower.limits`` (at most 0) and ``upper.limits`` (at least 0).
    offset : array_like, optional
        As for `Problem`. s_y and tₖ are those of y less the offset.
    grouped : bool
        For "multinomial": whether |βⱼ| is the L2 norm of row j, and not its L1 norm.
    ties, strata
        For "cox", as in `Cox`. The default rule is glmnet's.
    standardize_response : bool
        For "mgaussian": divide the residuals and the coefficients of response k by its standard
        deviation tₖ, in L and in the penalty. ``coef`` stays in the data's units.
    """
    if not isinstance(family, str) or family not in _FAMILIES:
        raise InputError(f"family must be one of {', '.join(_FAMILIES)}, not {family!r}.")
    for name, is_given, owner in (
        ("grouped", flag(grouped, "grouped") and family != "mgaussian", "multinomial"),
        ("ties", ties != "breslow", "cox"),
        ("strata", strata is not None, "cox"),
        ("standardize_response", flag(standardize_response, "standardize_response"), "mgaussian"),
    ):
        if is_given and family != owner:
            raise InputError(f"{name} is for the family {owner}, and has no effect on {family}.")
    alpha = number(alpha, "alpha", 0.0, 1.0)
    require_same_order(X=X, y=y, sample_weight=weights, offset=offset, strata=strata)
    loss = Cox(ties, strata) if family == "cox" else _FAMILIES[family]
    y = _two_classes(X, y, weights) if family == "binomial" else y
    data = Data(X, y, weights, family == "binomial", loss.response, offset)
    if data.y.ndim == 2 and family not in ("mgaussian", "cox"):
        raise InputError(f"glmnet's family {family} takes one response. mgaussian takes several.")
    factors, excluded = _penalty_factors(penalty_factor, data)
    if not intercept or factors is not None:  # otherwise a constant column gets 0 anyway
        excluded = excluded | np.ravel(dense(data.X.max(axis=0)) == dense(data.X.min(axis=0)))

    penalty: Penalty = Lasso(factors) if alpha == 1 else ElasticNet(alpha, factors)
    if family == "gaussian" and alpha < 1:
        scale = _response_scale(data, intercept, "Use alpha=1, or a Problem with ElasticNet")
        penalty = (1 - alpha) / float(scale) * Ridge(factors)
        if alpha > 0:
            penalty = alpha * Lasso(factors) + penalty
    elif grouped or family == "mgaussian":
        penalty = L21(alpha, factors)
    if standardize_response:
        scales = np.atleast_1d(_response_scale(data, True, "Use standardize_response=False"))
        loss = CustomLoss(partial(_scaled_squares, scales))
        penalty = Custom(partial(_on_scaled_responses, penalty, scales))

    constraints = [] if lower is None and upper is None else [Bounds(lower, upper)]
    if constraints and not constraints[0].admits_zero():
        raise InputError(
            "glmnet needs lower ≤ 0 ≤ upper. For other limits pass Bounds to a Problem."
        )
    if excluded.any():
        constraints.append(held_at_zero(excluded, data.p))
    return Problem(
        X, y, penalty, loss, intercept=intercept, standardize=standardize,
        sample_weight=weights, constraints=constraints, offset=offset,
    )  # fmt: skip


def ncvreg(
    X: Any,
    y: Any,
    penalty: str = "MCP",
    gamma: float | None = None,
    alpha: float = 1,
    penalty_factor: Any = None,
) -> Problem:
    """Return ncvreg's gaussian problem, RSS/(2n) + Σ ρ(|sⱼβⱼ|; λαfⱼ) + λ(1 − α)fⱼ(sⱼβⱼ)²/2.

    sⱼ is the column's standard deviation (divisor n).

    Parameters
    ----------
    X, y
        As for `Problem`.
    penalty : {"MCP", "SCAD", "lasso"}
        Chooses ρ; see `MCP` and `SCAD`.
    gamma : float, optional
        3 for MCP and 3.7 for SCAD by default.
    alpha : float
        In (0, 1]. The ridge term gets the rest.
    penalty_factor : array_like, optional
        One finite fⱼ per column. They are not rescaled.
    """
    if not isinstance(penalty, str) or penalty not in ("MCP", "SCAD", "lasso"):
        raise InputError(f"penalty must be one of MCP, SCAD, lasso, not {penalty!r}.")
    if (alpha := number(alpha, "alpha", 0.0, 1.0)) == 0:
        raise InputError("ncvreg needs alpha above 0. For ridge, use a Problem with Ridge().")
    schema = (data := Data(X, y, None)).schema
    factors, name = np.ones(data.p), "penalty_factor"
    if penalty_factor is not None:
        factors = weight_vector(penalty_factor, name)
        factors = by_coefficient(factors, row_labels(penalty_factor), schema, name)
        require_length(factors, name, data.p)
    if penalty == "lasso":
        return Problem(X, y, ElasticNet(alpha, factors), standardize=True)
    kind, shape = MCP if penalty == "MCP" else SCAD, {} if gamma is None else {"gamma": gamma}
    term = kind(weights=alpha * factors, **shape) + Ridge((1 - alpha) * factors)
    return Problem(X, y, term, standardize=True)


def sklearn_lasso(
    X: Any, y: Any, *, fit_intercept: bool = True, sample_weight: Any = None, positive: bool = False
) -> Problem:
    """Return the problem of scikit-learn's ``Lasso``, RSS/(2Σw) + λ‖β‖₁; λ is its ``alpha``."""
    return _sklearn(X, y, Lasso(), Squared(), fit_intercept, sample_weight, positive)


def sklearn_elastic_net(
    X: Any,
    y: Any,
    l1_ratio: float = 0.5,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    positive: bool = False,
) -> Problem:
    """Return the problem of scikit-learn's ``ElasticNet``; λ is its ``alpha``.

    The objective is RSS/(2Σw) + λ(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2).
    """
    penalty = ElasticNet(number(l1_ratio, "l1_ratio", 0.0, 1.0))
    return _sklearn(X, y, penalty, Squared(), fit_intercept, sample_weight, positive)


def sklearn_ridge(
    X: Any, y: Any, *, fit_intercept: bool = True, sample_weight: Any = None, positive: bool = False
) -> Problem:
    """Return the problem of scikit-learn's ``Ridge``, RSS + λ‖β‖²; λ is its ``alpha``."""
    loss = 2 * _total_weight(X, sample_weight) * Squared()
    return _sklearn(X, y, 2 * Ridge(), loss, fit_intercept, sample_weight, positive)


def sklearn_logistic(
    X: Any, y: Any, l1_ratio: float = 0.0, *, fit_intercept: bool = True, sample_weight: Any = None
) -> Problem:
    """Return the problem of scikit-learn's binary ``LogisticRegression``; λ is 1/C.

    The objective is Σ wᵢ·logloss + λ(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2). y has any two
    labels; the later in sort order counts as 1. The liblinear solver also penalizes the
    intercept, and so solves another problem.
    """
    penalty = ElasticNet(number(l1_ratio, "l1_ratio", 0.0, 1.0))
    loss = _total_weight(X, sample_weight) * Logistic()
    return _sklearn(
        X, _two_classes(X, y, sample_weight), penalty, loss, fit_intercept, sample_weight, False
    )


def lasso2(X: Any, y: Any, *, standardize: bool = True, absolute_t: bool = False) -> Problem:
    """Return the problem of lasso2's ``l1ce``: minimize RSS/2 subject to Σ|sⱼβⱼ| ≤ t.

    ``r`` is its ``bound`` and ``lam`` its ``Lagrangian``.

    Parameters
    ----------
    X, y
        As for `Problem`.
    standardize : bool
        Whether sⱼ is the column's standard deviation, with divisor n − 1, or 1.
    absolute_t : bool
        Whether r is t itself. By default r = t/t₀, where t₀ is the least Σ|sⱼβⱼ| of a
        least-squares fit. The loss is then divided by t₀ too, so that λ keeps its meaning.
    """
    n = _total_weight(X, None)
    if standardize and n < 2:
        raise InputError("A standard deviation with divisor n − 1 needs at least two rows.")
    penalty = math.sqrt(n / (n - 1)) * Lasso() if standardize else Lasso()
    absolute = Problem(X, y, penalty, n * Squared(), standardize=standardize)
    if absolute_t:
        return absolute
    full = absolute.r_max
    if full == 0:
        raise InputError(
            "Every least-squares coefficient is 0, so a relative bound has no meaning. "
            "Pass absolute_t=True."
        )
    return Problem(X, y, penalty / full, absolute.loss / full, standardize=standardize)


def kinlay(X: Any, y: Any, alpha: float = 1.0, *, intercept: bool = True) -> Problem:
    """Return Kinlay's problem at one α in [0, 1], RSS/n + λ·Σ(α|βⱼ| + (1 − α)βⱼ²/2).

    `generalized_regression` has the same scaling, and takes α outside [0, 1] as well.
    """
    alpha = number(alpha, "alpha (for other values use generalized_regression)", 0.0, 1.0)
    return Problem(X, y, ElasticNet(alpha), 2 * Squared(), intercept=intercept)


def thesis_ridge(X: Any, y: Any, *, intercept: bool = True, standardize: bool = False) -> Problem:
    """Return the thesis's ridge, RSS + λ·Σβⱼ², whose constraint is Σβⱼ² ≤ r."""
    loss = 2 * _total_weight(X, None) * Squared()
    return Problem(X, y, 2 * Ridge(), loss, intercept=intercept, standardize=standardize)


def thesis_lasso(X: Any, y: Any, *, intercept: bool = True, standardize: bool = False) -> Problem:
    """Return the thesis's lasso, RSS/2 + λ·Σ|βⱼ|, whose constraint is Σ|βⱼ| ≤ r."""
    return thesis_elastic_net(X, y, 0.0, intercept=intercept, standardize=standardize)


def thesis_elastic_net(
    X: Any, y: Any, rho: float = 0.5, *, intercept: bool = True, standardize: bool = False
) -> Problem:
    """Return the thesis's elastic net, RSS/2 + λ·Σ(ρβⱼ² + (1 − ρ)|βⱼ|).

    ρ weights the ridge term. At ρ = 1 this is `thesis_ridge` at 2λ.
    """
    rho = number(rho, "rho", 0.0, 1.0)
    penalty = (1 + rho) * ElasticNet((1 - rho) / (1 + rho))
    loss = _total_weight(X, None) * Squared()
    return Problem(X, y, penalty, loss, intercept=intercept, standardize=standardize)


def tikhonov(A: Any, b: Any, L: Any = None) -> Problem:
    """Return Tikhonov's problem, ‖Ax − b‖² + λ‖Lx‖², with no intercept.

    So r bounds ‖Lx‖² and delta bounds ‖Ax − b‖². Hansen's λ is the square root of this one.

    Parameters
    ----------
    A : array_like, sparse matrix or linear operator of shape (n, p)
    b : array_like of shape (n,)
    L : array_like, sparse matrix or linear operator, optional
        The identity by default.
    """
    penalty = 2 * (Ridge() if L is None else GeneralizedRidge(L))
    return Problem(A, b, penalty, 2 * _total_weight(A, None) * Squared(), intercept=False)


def _sklearn(
    X: Any, y: Any, penalty: Penalty, loss: Loss, intercept: bool, weights: Any, positive: bool
) -> Problem:
    limits = [Bounds(lower=0.0)] if positive else []
    return Problem(
        X, y, penalty, loss, intercept=intercept, sample_weight=weights, constraints=limits
    )


def _total_weight(X: Any, weights: Any) -> float:
    """Return the factor that turns a mean over rows into a sum."""
    if weights is None:
        return coded(X).matrix.shape[0]
    return float(weight_vector(weights, "sample_weight").sum()) or 1.0  # Problem refuses zeros


def _two_classes(X: Any, y: Any, weights: Any) -> Any:
    """Recode two numbers as 0 and 1. Text is left to `Data`, which records the labels."""
    require_same_order(X=X, y=y, sample_weight=weights)
    if binary_response(y)[1]:
        return y
    labels = finite_vector(y, "y")
    classes = np.unique(labels)
    if len(classes) != 2:
        raise InputError(f"y must hold exactly two classes, but it holds {len(classes)}.")
    return (labels == classes[1]).astype(float)


def _penalty_factors(given: Any, data: Data) -> tuple[Array | None, Array]:
    """Return the factors as glmnet rescales them, and the columns that they exclude."""
    if given is None:
        return None, np.zeros(data.p, dtype=bool)
    name = "penalty_factor"
    raw = by_coefficient(penalty_weights(given, name), row_labels(given), data.schema, name)
    require_length(raw, name, data.p)
    factors = np.where(raw == np.inf, 1.0, raw)
    if not factors.any():
        raise InputError("Every penalty_factor is zero. At least one must be positive.")
    return factors * (data.p / factors.sum()), raw == np.inf


def _response_scale(data: Data, centred: bool, remedy: str) -> Values:
    y = data.y if data.offset is None else data.y - data.offset
    if centred:
        y = y - y[0 if data.weights is None else data.weights.argmax()]  # a constant becomes 0
        y = y - np.average(y, axis=0, weights=data.weights)
    scale = np.sqrt(np.average(y**2, axis=0, weights=data.weights))
    if not scale.all():
        raise InputError(f"y is constant, and glmnet divides by the spread of y. {remedy}.")
    return scale


def _scaled_squares(scales: Array, y: Array, eta: Expression) -> Expression:
    """y and the predictions go response by response."""
    return ((y - eta) / scales.repeat(len(y) // len(scales))) ** 2 / 2


def _on_scaled_responses(penalty: Penalty, scales: Array, coef: Expression) -> Expression:
    return penalty.expr(coef / np.resize(scales, coef.shape))
