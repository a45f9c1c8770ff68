"""scikit-learn estimators for any penalty, in the penalized or the constrained form."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, softmax

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.tables import listing
from penopt.base.tolerances import DEFAULT_TOLERANCE
from penopt.base.validation import (
    as_frame,
    feature_names,
    real_matrix,
    require_same_order,
    weight_vector,
)
from penopt.losses import Logistic, Loss, Multinomial, Squared
from penopt.model.schema import Coded, Schema, coded
from penopt.penalties import Penalty
from penopt.problem import Problem
from penopt.results.fit import Fit, labels
from penopt.selection import read_splits

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.class_weight import compute_class_weight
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
_Responses = tuple[Loss, list[Array], Array | None]  # the loss, each problem's y, and the weights


class _Estimator(BaseEstimator):
    """Solves one problem, or one per class. It keeps numbers only, so it pickles no data."""

    penalty: Any
    lam: Any
    r: Any
    fit_intercept: bool
    standardize: bool
    constraints: Any
    solver: str
    tol: float
    criterion: str | None = None  # the defaults serve estimators pickled by version 0.1
    noise_variance: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows, and certify the answer."""
        problems, _ = self._problems(X, y, sample_weight)
        return self._keep([self._solve(problem) for problem in problems])

    def _solve(self, problem: Problem) -> Fit:
        options: dict[str, Any] = {"solver": self.solver, "tol": self.tol}
        given = self.lam is not None or self.r is not None
        if self.criterion is None:
            return problem.solve(lam=self.lam if given else DEFAULT_LAM, r=self.r, **options)
        if given:
            raise InputError("A criterion chooses the strength. Leave lam and r out.")
        if problem.data.n == 1:
            raise InputError("A criterion cannot choose from 1 sample. Give it more rows.")
        choice = problem.select(self.criterion, None, self.noise_variance, **options)
        if choice.caveat:
            warnings.warn(choice.caveat, stacklevel=2)
        return choice.best

    def _problems(self, X: Any, y: Any, weights: Any) -> tuple[list[Problem], Array]:
        require_same_order(X=X, y=y, sample_weight=weights)
        _refuse_misread(X=X, y=y)
        frame, schema = as_frame(X), Schema()
        if frame is not None:
            table = coded(X)
            X, schema = table.matrix, table.schema
        numeric = isinstance(self, RegressorMixin)
        X, y = validate_data(self, X, y, y_numeric=numeric, multi_output=numeric, **_MATRIX)
        self._schema = schema
        if frame is not None:
            self.n_features_in_ = len(frame.columns)
            if all(isinstance(label, str) for label in frame.columns):
                self.feature_names_in_ = np.array(frame.columns, dtype=object)
        X = Coded(real_matrix(X), schema)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = weight_vector(weights, "sample_weight", len(y))
            if not weights.any():
                raise InputError("Every sample weight is zero. At least one must be positive.")
        loss, responses, weights = self._responses(y, weights)
        penalty = None if isinstance(self.penalty, str) and self.penalty == "l1" else self.penalty
        problems = [
            Problem(
                X, response, penalty, loss, intercept=self.fit_intercept,
                standardize=self.standardize, sample_weight=weights, constraints=self.constraints,
            )
            for response in responses
        ]  # fmt: skip
        return problems, y

    def _responses(self, y: Array, weights: Array | None) -> _Responses:
        raise NotImplementedError

    def _listed(self, values: list[Any]) -> Any:
        """Return a regressor's one value, or a classifier's value for each row of ``coef_``."""
        return values[0]

    def _keep(self, fits: list[Fit]) -> Self:
        self.coef_ = np.array(fits[0].coef.T if len(fits) == 1 else [fit.coef for fit in fits])
        self.intercept_ = fits[0].intercept
        lams = [fit.strength if fit.form == "lam" else fit.lam for fit in fits]
        values = lams, [fit.r for fit in fits], [fit.gap for fit in fits]
        self.lam_, self.r_, self.gap_ = map(self._listed, values)
        if isinstance(self, ClassifierMixin):
            self.coef_ = np.atleast_2d(self.coef_)
            self.intercept_ = np.ravel([fit.intercept for fit in fits])
            self.lam_, self.r_, self.gap_ = np.array([self.lam_, self.r_, self.gap_])
        return self

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        _refuse_misread(X=X)
        # An estimator pickled by version 0.1 has only scikit-learn's record of the columns.
        known = vars(self).get("_schema") or Schema(tuple(vars(self).get("feature_names_in_", ())))
        if (given := feature_names(X)) is None or not known.columns:
            if given is not None:
                real_matrix(X)  # scikit-learn would turn dates and categories into numbers
            X = validate_data(self, X, reset=False, **_MATRIX)
        elif odd := sorted(set(given) ^ set(known.columns)):
            raise InputError(
                f"The feature names of X differ from those in fit by {listing(odd)}. Pass the "
                "same columns, in any order."
            )
        return known.read(X, self.coef_.shape[-1]) @ self.coef_.T + self.intercept_

    @property
    def coef_names_(self) -> Array:
        """The name of each coefficient; a factor has one for each level, ``column=level``."""
        return np.array(labels(self._schema.names, self.coef_.shape[-1]), dtype=object)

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
    scoring: Any = None  # also for an estimator pickled by version 0.1
    __metadata_request__fit = {"groups": True}  # as a group splitter asks for them itself

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the strength on held-out rows, and refit on all of them.

        Rows with the same label in ``groups`` stay in the same fold.
        """
        require_same_order(X=X, y=y, groups=groups)
        problems, y = self._problems(X, y, sample_weight)
        cv = self.cv
        if len(y) == 1:
            raise InputError("Cross-validation cannot split 1 sample. Give it more rows.")
        if len(getattr(self, "classes_", ())) > 2:  # they share folds, stratified by every class
            cv, groups = read_splits(cv, problems[0].data.X, y, groups, stratify=True), None
        names = ("over", "lam", "r", "size", "rule", "n_jobs", "solver", "tol")
        options = {name: getattr(self, name) for name in names}
        if self.scoring is not None:
            options["scoring"] = self.scoring
        searches = [problem.cross_validate(cv, groups=groups, **options) for problem in problems]
        self.cv_results_ = {}
        for name in ("grid", "mean", "se"):
            curves = [getattr(search, name) for search in searches]  # their lengths can differ
            self.cv_results_[name] = self._listed(curves)
        return self._keep([search.best for search in searches])


class _Regressor(RegressorMixin, _Estimator):
    loss: Loss | None

    def predict(self, X: Any) -> Array:
        """Return predictions on the scale of y, such as rates for the Poisson loss."""
        eta = self._linear(X)
        return eta if self.loss is None else self.loss.mean(eta)

    def _responses(self, y: Array, weights: Array | None) -> _Responses:
        if getattr(self.loss, "response", "numbers") != "numbers":
            raise InputError(
                f"A regressor predicts y itself, which {self.loss!r} does not. Use "
                "PenalizedClassifier for classes, and a Problem for survival times."
            )
        return Squared() if self.loss is None else self.loss, [y], weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    class_weight: Any = None  # the defaults serve estimators pickled by version 0.1
    multi_class: str = "ovr"
    _is_multinomial = False

    def decision_function(self, X: Any) -> Array:
        """Return the log-odds of the second of two classes, or the linear predictor of each."""
        scores = self._linear(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the most probable label."""
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return one probability per class; those of one against the rest are scaled to sum 1."""
        scores = self._class_scores(X)
        return softmax(scores if self._is_multinomial else log_expit(scores), axis=1)

    def _class_scores(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _responses(self, y: Array, weights: Array | None) -> _Responses:
        check_classification_targets(y)
        if self.multi_class not in ("multinomial", "ovr"):
            raise InputError(
                f'multi_class must be "multinomial" or "ovr", not {self.multi_class!r}.'
            )
        if self.class_weight is not None:
            weights = self._class_weighted(y, np.ones(len(y)) if weights is None else weights)
        classes = np.unique(y if weights is None else y[weights > 0])
        if len(classes) < 2:
            raise InputError(
                f"The rows of positive weight hold only one class, {classes[0]}. A classifier "
                "needs two."
            )
        self.classes_ = classes
        self._is_multinomial = len(classes) > 2 and self.multi_class == "multinomial"
        if self._is_multinomial:  # a row with no weight may take any label
            return Multinomial(), [np.where(np.isin(y, classes), y, classes[0])], weights
        positives = classes[1:] if len(classes) == 2 else classes
        return Logistic(), [y == label for label in positives], weights

    def _class_weighted(self, y: Array, weights: Array) -> Array:
        classes, codes = np.unique(y, return_inverse=True)
        if self.class_weight == "balanced":  # each class gets the same total weight
            return weights / np.where(weights > 0, np.bincount(codes, weights)[codes], 1.0)
        factors = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not (weights := weights * weight_vector(factors, "class_weight")[codes]).any():
            raise InputError("class_weight leaves no row with a positive weight.")
        return weights

    def _listed(self, values: list[Any]) -> Any:
        return values * (len(self.classes_) if self._is_multinomial else 1)


class PenalizedRegressor(_Regressor):
    """Minimize L + λ·Ω, or L subject to Ω ≤ r. By default L = RSS/(2n) and Ω = ‖β‖₁.

    Parameters
    ----------
    penalty : Penalty or "l1"
        By default the lasso, under the name by which ``SelectFromModel`` knows it.
    lam, r : float, optional
        At most one, or a ``criterion``. With none of them, ``lam`` is 0.01.
    criterion, noise_variance : optional
        As in `Problem.select`. A choice with a caveat gives a warning.
    loss : Loss, optional
    fit_intercept, standardize, constraints
        As in `Problem`.
    solver, tol
        As in `Problem.solve`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (K, p) for a y of K > 1 columns
    coef_names_ : ndarray of shape (p,)
    intercept_ : float, or ndarray of shape (K,)
    lam_, r_, gap_ : float
        The λ given or chosen (or the least that matches ``r``), Ω, and the relative gap.
    """

    def __init__(
        self,
        penalty: Penalty | str | None = "l1",
        *,
        lam: float | None = None,
        r: float | None = None,
        criterion: str | None = None,
        noise_variance: float | None = None,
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

    It takes the parameters of `PenalizedRegressor`, less ``loss``, and two more.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A factor on the weights of each class's rows. "balanced" gives each the same total.
    multi_class : {"multinomial", "ovr"}
        For more than two classes: one `Multinomial` problem, or each class against the rest.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, p) for two classes, else (classes, p)
    intercept_, lam_, r_, gap_ : ndarray
        One entry per row of ``coef_``.
    """

    def __init__(
        self,
        penalty: Penalty | str | None = "l1",
        *,
        lam: float | None = None,
        r: float | None = None,
        criterion: str | None = None,
        noise_variance: float | None = None,
        class_weight: Any = None,
        multi_class: str = "multinomial",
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
    cv, over, lam, r, size, rule, scoring, n_jobs
        As in `Problem.cross_validate`; ``lam`` and ``r`` are grids.

    Attributes
    ----------
    cv_results_ : dict
        The "grid" of strengths, with the "mean" validation loss and its standard error "se".
    """

    def __init__(
        self,
        penalty: Penalty | str | None = "l1",
        *,
        cv: Any = 5,
        over: str | None = None,
        lam: Any = None,
        r: Any = None,
        size: int = 100,
        rule: str = "min",
        scoring: Any = None,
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

    Each list of ``cv_results_`` has an entry for each row of ``coef_``, and with
    ``multi_class="ovr"`` each row has its own strength. The parameters are those of
    `PenalizedRegressorCV`, less ``loss``, with ``class_weight`` and ``multi_class``.
    """

    def __init__(
        self,
        penalty: Penalty | str | None = "l1",
        *,
        cv: Any = 5,
        over: str | None = None,
        lam: Any = None,
        r: Any = None,
        size: int = 10,
        rule: str = "min",
        scoring: Any = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        multi_class: str = "multinomial",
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


def _refuse_misread(**arguments: Any) -> None:
    """Raise for what scikit-learn would convert without a word: masks and Dask collections."""
    for name, values in arguments.items():
        if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
            raise InputError(f"{name} has masked entries. Drop those rows, or fill them.")
    if hasattr(type(arguments["X"]), "__dask_graph__"):
        real_matrix(arguments["X"])
