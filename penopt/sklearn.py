"""scikit-learn estimators for any penalty, in the penalized or the constrained form."""

from typing import Any, Self

import numpy as np
from scipy.special import log_expit, softmax

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.run import DEFAULT_TOLERANCE
from penopt.base.validation import feature_names, real_matrix, weight_vector
from penopt.losses import Logistic, Loss, Squared
from penopt.penalties import Penalty
from penopt.problem import Problem
from penopt.results.fit import Fit, in_order
from penopt.selection import read_splits

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "penopt.sklearn needs scikit-learn 1.6 or later. Install it: pip install scikit-learn"
    ) from error

__all__ = [
    "PenalizedClassifier",
    "PenalizedClassifierCV",
    "PenalizedRegressor",
    "PenalizedRegressorCV",
]

DEFAULT_LAM = 0.01
_MATRIX = {"accept_sparse": ["csc", "csr"], "dtype": np.float64}


class _Estimator(BaseEstimator):
    """Solves one problem per response. It keeps numbers only, so no training data is pickled."""

    penalty: Penalty | None
    lam: Any
    r: Any
    fit_intercept: bool
    standardize: bool
    constraints: Any
    solver: str
    tol: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows, and certify the answer."""
        problems, _ = self._problems(X, y, sample_weight)
        lam = DEFAULT_LAM if self.lam is None and self.r is None else self.lam
        options: dict[str, Any] = {"solver": self.solver, "tol": self.tol}
        return self._keep([problem.solve(lam=lam, r=self.r, **options) for problem in problems])

    def _problems(self, X: Any, y: Any, weights: Any) -> tuple[list[Problem], Array]:
        _refuse_misread(X)
        X, y = validate_data(self, X, y, y_numeric=isinstance(self, RegressorMixin), **_MATRIX)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = weight_vector(weights, "sample_weight", len(y))
            if not weights.any():
                raise InputError("Every sample weight is zero. At least one must be positive.")
        loss, responses = self._responses(y, weights)
        problems = [
            Problem(
                X, response, self.penalty, loss, intercept=self.fit_intercept,
                standardize=self.standardize, sample_weight=weights, constraints=self.constraints,
            )
            for response in responses
        ]  # fmt: skip
        return problems, y

    def _responses(self, y: Array, weights: Array | None) -> tuple[Loss, list[Array]]:
        raise NotImplementedError

    def _stacked(self, values: list[Any]) -> Any:
        """Join what each response gave, in scikit-learn's shapes."""
        return values[0] if isinstance(self, RegressorMixin) else np.array(values)

    def _keep(self, fits: list[Fit]) -> Self:
        self.coef_ = self._stacked([np.array(fit.coef) for fit in fits])
        self.intercept_ = self._stacked([fit.intercept for fit in fits])
        self.lam_ = self._stacked([fit.strength if fit.form == "lam" else fit.lam for fit in fits])
        self.r_ = self._stacked([fit.r for fit in fits])
        self.gap_ = self._stacked([fit.gap for fit in fits])
        return self

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        names, given = tuple(getattr(self, "feature_names_in_", ())), feature_names(X)
        if given is not None and set(given) == set(names):
            X = in_order(X, names)
        _refuse_misread(X)
        return validate_data(self, X, reset=False, **_MATRIX) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _CrossValidated(_Estimator):
    cv: Any
    over: str | None
    size: int
    rule: str
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the strength on held-out rows, and refit on all of them.

        Rows with the same label in ``groups`` stay in the same fold.
        """
        problems, y = self._problems(X, y, sample_weight)
        cv = self.cv
        if len(y) == 1:
            raise InputError("Cross-validation cannot split 1 sample. Give it more rows.")
        if len(problems) > 1:  # all classes share folds, which are stratified by every class
            cv, groups = read_splits(cv, problems[0].data.X, y, groups, stratify=True), None
        names = ("over", "lam", "r", "size", "rule", "n_jobs", "solver", "tol")
        options = {name: getattr(self, name) for name in names}
        searches = [problem.cross_validate(cv, groups=groups, **options) for problem in problems]
        self.cv_results_ = {}
        for name in ("grid", "mean", "se"):
            curves = [getattr(search, name) for search in searches]  # their lengths can differ
            self.cv_results_[name] = curves[0] if isinstance(self, RegressorMixin) else curves
        return self._keep([search.best for search in searches])


class _Regressor(RegressorMixin, _Estimator):
    loss: Loss | None

    def predict(self, X: Any) -> Array:
        """Return predictions on the scale of y, such as rates for the Poisson loss."""
        eta = self._linear(X)
        return eta if self.loss is None else self.loss.mean(eta)

    def _responses(self, y: Array, weights: Array | None) -> tuple[Loss, list[Array]]:
        return Squared() if self.loss is None else self.loss, [y]


class _Classifier(ClassifierMixin, _Estimator):
    def decision_function(self, X: Any) -> Array:
        """Return the log-odds of the second of two classes, or of each class against the rest."""
        scores = self._linear(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the most probable label."""
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return one probability per class; those of one against the rest are scaled to sum 1."""
        return softmax(log_expit(self._class_scores(X)), axis=1)

    def _class_scores(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _responses(self, y: Array, weights: Array | None) -> tuple[Loss, list[Array]]:
        check_classification_targets(y)
        classes = np.unique(y if weights is None else y[weights > 0])
        if len(classes) < 2:
            raise InputError(
                f"The rows of positive weight hold only one class, {classes[0]}. A classifier "
                "needs two."
            )
        self.classes_ = classes
        return Logistic(), [y == label for label in (classes[1:] if len(classes) == 2 else classes)]


class PenalizedRegressor(_Regressor):
    """Minimize L + λ·Ω, or L subject to Ω ≤ r. By default L = RSS/(2n) and Ω = ‖β‖₁.

    Parameters
    ----------
    penalty : Penalty, optional
    lam, r : float, optional
        At most one. With neither, ``lam`` is 0.01.
    loss : Loss, optional
    fit_intercept, standardize, constraints
        As in `Problem`.
    solver, tol
        As in `Problem.solve`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    lam_, r_, gap_ : float
        The λ given (or the least that matches ``r``), Ω at the solution, and the relative gap.
    """

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        lam: float | None = None,
        r: float | None = None,
        loss: Loss | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        constraints: Any = (),
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
    ) -> None:
        _store(**locals())


class PenalizedClassifier(_Classifier):
    """Logistic regression: minimize the mean log-loss + λ·Ω, or the log-loss subject to Ω ≤ r.

    With more than two classes, each is fitted against the rest. The parameters are those of
    `PenalizedRegressor`, less ``loss``.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, p) for two classes, else (classes, p)
    intercept_, lam_, r_, gap_ : ndarray
        One entry per row of ``coef_``.
    """

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        lam: float | None = None,
        r: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        constraints: Any = (),
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
    ) -> None:
        _store(**locals())


class PenalizedRegressorCV(_CrossValidated, _Regressor):
    """A `PenalizedRegressor` whose λ or r has the least loss on held-out rows.

    Parameters
    ----------
    cv, over, lam, r, size, rule, n_jobs
        As in `Problem.cross_validate`; ``lam`` and ``r`` are grids.

    Attributes
    ----------
    cv_results_ : dict
        The "grid" of strengths, with the "mean" validation loss and its standard error "se".
    """

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        cv: Any = 5,
        over: str | None = None,
        lam: Any = None,
        r: Any = None,
        size: int = 100,
        rule: str = "min",
        n_jobs: int | None = None,
        loss: Loss | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        constraints: Any = (),
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
    ) -> None:
        _store(**locals())


class PenalizedClassifierCV(_CrossValidated, _Classifier):
    """A `PenalizedClassifier` whose λ or r has the least log-loss on held-out rows.

    Each row of ``coef_`` gets its own strength, and its own entry in each list of
    ``cv_results_``. The parameters are those of `PenalizedRegressorCV`, less ``loss``; the default
    grid is shorter, since each class has a path of its own.
    """

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        cv: Any = 5,
        over: str | None = None,
        lam: Any = None,
        r: Any = None,
        size: int = 10,
        rule: str = "min",
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        constraints: Any = (),
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
    ) -> None:
        _store(**locals())


def _store(self: BaseEstimator, **parameters: Any) -> None:
    """Keep a constructor's arguments untouched, as ``clone`` and ``get_params`` require."""
    vars(self).update(parameters)


def _refuse_misread(X: Any) -> None:
    """Raise for what scikit-learn would convert without a word: dates, categories, Dask arrays."""
    if feature_names(X) is not None or hasattr(X, "__dask_graph__"):
        real_matrix(X)
