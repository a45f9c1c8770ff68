"""The front door: a penalized regression problem, and everything that can be asked of it."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from penopt.analysis import crosscheck
from penopt.analysis.methods import Methods, Options
from penopt.analysis.path_fits import Inquiry
from penopt.base.display import Displayed
from penopt.base.errors import InputError
from penopt.base.immutable import Immutable
from penopt.base.tolerances import DEFAULT_TOLERANCE
from penopt.base.validation import count, flag, positive, require_same_order
from penopt.certify.certificate import Certificate
from penopt.conic import plain
from penopt.constraints import held_at_zero, read_constraints
from penopt.designs.products import needs_matrix
from penopt.losses import Logistic, Loss, Squared
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.model.describe import describe
from penopt.model.records import Form
from penopt.model.statement import Statement
from penopt.penalties import Lasso, Penalty
from penopt.penalties.base import placed
from penopt.penalties.matrices import check_shape
from penopt.results.fit import Fit
from penopt.results.interval import Interval
from penopt.results.path import Path
from penopt.solving import path

if TYPE_CHECKING:
    from penopt.selection import CrossValidation, Selection


class Problem(Immutable, Displayed):
    """A loss L(β, b₀) = Σ wᵢ·ℓ(yᵢ, b₀ + xᵢᵀβ) / Σ wᵢ and a penalty Ω(β), with no strength yet.

    ======== ========= ===========================
    Tikhonov ``lam``   min L + λ·Ω
    Ivanov   ``r``     min L subject to Ω ≤ r
    Morozov  ``delta`` min Ω subject to L ≤ δ
    ======== ========= ===========================

    Parameters
    ----------
    X : array_like, sparse matrix, data frame or linear operator of shape (n, p)
        Never modified. A dense X of over 500,000 entries is read in place, and changing it
        afterwards makes later calls raise an `InputError`.
    y : array_like of shape (n,) or (n, K)
        With K > 1 responses, ``coef`` has shape (p, K) and L is summed over them. `Multinomial`
        and `Cox` say what they take.
    penalty : Penalty
        The lasso by default. With `L0` solutions are exact best subsets, and with `Lq` below
        q = 1 they are local.
    loss : Loss
        The squared loss by default, so that L = RSS/(2n).
    intercept : bool
        Whether to fit b₀, which is never penalized.
    standardize : bool
        Apply Ω to s∘β, with s the columns' weighted standard deviations (divisor n).
        Coefficients and constraints stay in the data's own units.
    sample_weight : array_like of shape (n,), optional
    constraints : sequence
        Of `Bounds`, `LinearConstraint`, or functions from the CVXPY variable to constraints.
    offset : array_like of shape (n,) or (n, K), optional
        A known part of the predictions, such as the logarithm of an exposure.

    Attributes
    ----------
    penalty, constraints
        As given, but by position: labels and names have been matched with the columns of X, and
        an infinite weight has become a weight of 1 and a bound that holds the coefficient at 0.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        penalty: Penalty | None = None,
        loss: Loss | None = None,
        *,
        intercept: bool = True,
        standardize: bool = False,
        sample_weight: Any = None,
        constraints: Any = (),
        offset: Any = None,
    ) -> None:
        penalty = _instance(Lasso() if penalty is None else penalty, Penalty, "Lasso()")
        self.loss = _instance(Squared() if loss is None else loss, Loss, "Squared()")
        self.intercept = flag(intercept, "intercept") and self.loss.response != "survival"
        self.standardize = flag(standardize, "standardize")
        require_same_order(X=X, y=y, strata=self.loss.row_order)
        binary = isinstance(self.loss, Logistic)
        self.data = Data(X, y, sample_weight, binary, self.loss.response, offset)
        self.loss.check_methods()
        self.loss.check_response(self.data.y)
        self.penalty, held = placed(penalty, self.data.schema)
        check_shape(self.penalty, self.data.p, self.data.responses)
        left_out = (held_at_zero(held, self.data.p),) if held else ()
        self.constraints = read_constraints(constraints, self.data.schema) + left_out
        parts = (self.loss, self.penalty, self.constraints, self.intercept, self.standardize)
        self.coordinates = Coordinates(Statement(self.data, *parts))
        self.model = self.coordinates.model
        self._methods = _methods_for(self.coordinates)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names of X, if it was a data frame."""
        return self.data.names

    def solve(
        self,
        *,
        lam: float | None = None,
        r: float | None = None,
        delta: float | None = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
        time_limit: float | None = None,
    ) -> Fit:
        """Return a certified solution of one form.

        Parameters
        ----------
        lam, r, delta : float
            Exactly one: the penalty's weight, its bound (the budget t), or the bound on the loss.
        solver : str
            "auto" for the fastest route, "fista", or an installed CVXPY solver such as "scs" or
            "clarabel". If it falls short others take over; ``fit.solver`` names the route.
        tol : float
            The largest relative duality gap accepted.
        time_limit : float, optional
            In seconds.

        Raises
        ------
        InfeasibleError, UnboundedError
            If the problem has no solution.
        NotConvergedError
            If no answer could be certified. Its ``fit`` is the best one found.
        """
        return self._methods.solve(Form.read(lam, r, delta), Options(solver, tol, time_limit))

    def path(
        self,
        *,
        lam: Any = None,
        r: Any = None,
        delta: Any = None,
        size: int = 100,
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
        time_limit: float | None = None,
    ) -> Path:
        """Return certified solutions at a list of ``lam``, ``r`` or ``delta``, in that order.

        With none of them, ``size`` values of λ run down from ``lam_max``; with `L0`, r runs
        over the subset sizes. The other parameters are those of `solve`.
        """
        forms, options = path.read_strengths(lam, r, delta), Options(solver, tol, time_limit)
        found = self._methods.path(forms, count(size, "size"), options)
        found._record.inquirer = Inquiry(self._methods, options)
        return found

    def knots(self) -> Path:
        """Return the lasso path at its knots, between which λ, r and β are linear in each other."""
        return self.path(lam=self._methods.knots())

    @property
    def lam_max(self) -> float:
        """The least λ whose solution has the least possible Ω; infinite for ridge."""
        return self._methods.lam_max()

    @property
    def r_max(self) -> float:
        """The least Ω among the unpenalized solutions; infinite if there are none."""
        return self._methods.r_max()

    def lam_for(self, r: float) -> Interval:
        """Return every λ that is a Lagrange multiplier of the bound Ω ≤ r."""
        return self._methods.lam_for(Form.read(r=r).value)

    def r_for(self, lam: float) -> Interval:
        """Return every r for which λ is a Lagrange multiplier of the bound Ω ≤ r."""
        return self._methods.r_for(Form.read(lam=lam).value)

    def cross_check(
        self,
        *,
        lam: Any = None,
        r: Any = None,
        solver: str = "scs",
        tol: float = 1e-6,
        time_limit: float | None = None,
        prove: bool = False,
    ) -> crosscheck.Report:
        """Solve three independent ways and compare: Tikhonov and Ivanov by CVXPY, and FISTA.

        Parameters
        ----------
        lam, r : float or list of float, optional
            By default eight values of λ below ``lam_max``.
        solver : str
            The CVXPY solver. Where it falls short, a second one is tried.
        tol : float
            The largest relative difference that counts as agreement.
        time_limit : float, optional
            In seconds. Strengths that are not reached in time are reported as inconclusive.
        prove : bool
            Also prove, as `Fit.prove` does, that each λ and its r give the same fit.
        """
        forms, tol = path.read_strengths(lam, r), positive(tol, "tol")
        options = Options(solver, tol, time_limit)
        each = forms.each() if forms else None
        return self._methods.cross_check(each, options, flag(prove, "prove"))

    def cross_validate(
        self,
        cv: Any = 5,
        *,
        over: str | None = None,
        lam: Any = None,
        r: Any = None,
        size: int = 100,
        rule: str = "min",
        scoring: Any = None,
        groups: Any = None,
        n_jobs: int | None = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
        time_limit: float | None = None,
    ) -> "CrossValidation":
        """Choose λ or r by a score on held-out rows. The result's ``best`` is a `Fit`.

        Centring and scaling are learnt from each fold's training rows alone.

        Parameters
        ----------
        cv : int, "loo", splitter or iterable
            A number of unshuffled folds (stratified for the logistic loss), leave-one-out, a
            splitter such as `WalkForward` or scikit-learn's, or pairs of row indices.
        over : {"lam", "r"}, optional
            The strength that all folds share: "lam" unless a grid ``r`` is given.
        lam, r : list of float, optional
            The grid. By default that of ``path(size=size)``, or the values of Ω along it, which
            grows while the best value is at one of its ends.
        rule : {"min", "1se"}
            The best mean score, or the most regularized fit within a standard error of it.
        scoring : {"auc", "misclassification", "mae"} or callable, optional
            By default the loss less its saturated value. A function is called as
            ``scoring(y, prediction)``, with ``sample_weight=`` if the problem has weights, and
            may be an error or a score such as R². Predictions are on the scale of y.
        groups : array_like of shape (n,), optional
            Rows with the same label stay in the same fold.
        n_jobs : int, optional
            The number of joblib workers. ``joblib.parallel_config`` applies too.
        solver, tol, time_limit
            As in `solve`. The time limit holds for each fold.
        """
        from penopt.selection.search import cross_validate

        names = ("penalty", "intercept", "standardize", "constraints")
        options = Options(solver, tol, time_limit)
        return cross_validate(
            self, partial(Problem, **{name: getattr(self, name) for name in names}),
            partial(self._methods.grid, options=options), path.read_strengths(lam, r),
            cv=cv, over=over, size=size, rule=rule, scoring=scoring, groups=groups, n_jobs=n_jobs,
            options=options._asdict(),
        )  # fmt: skip

    def select(
        self,
        criterion: str,
        lam: Any = None,
        noise_variance: float | None = None,
        *,
        solver: str = "auto",
        tol: float = DEFAULT_TOLERANCE,
        time_limit: float | None = None,
    ) -> "Selection":
        """Choose λ by a criterion, without refitting on folds. The result's ``best`` is a `Fit`.

        Parameters
        ----------
        criterion : {"aic", "bic", "gcv", "alo", "lcurve"}
            With D the deviance (RSS for the squared loss), the least D/σ² + 2·df,
            D/σ² + log(n)·df, D/(n − df − 1)² (without the 1 if there is no intercept) or
            approximate leave-one-out loss; or the greatest curvature of the L-curve.
        lam : list of float, optional
            The grid, between whose points the optimum is refined. By default it covers the whole
            path, and for the lasso's AIC and BIC it is the knots.
        noise_variance : float, optional
            σ², for AIC and BIC. By default that of the least-squares residuals, and 1 for the
            logistic and Poisson losses.
        solver, tol, time_limit
            As in `solve`.
        """
        from penopt.selection.optimum import select

        options = Options(solver, tol, time_limit)
        return select(self._methods, criterion, path.read_strengths(lam), noise_variance, options)

    def certify(
        self,
        coef: Any,
        intercept: Any = 0.0,
        *,
        lam: float | None = None,
        r: float | None = None,
        delta: float | None = None,
        tol: float = DEFAULT_TOLERANCE,
    ) -> Certificate:
        """Judge anyone's answer to one form. Any optimum passes where there are many.

        ``ok`` needs a relative gap and an infeasibility of at most ``tol``, and a KKT residual
        of at most √tol / 10.
        """
        form, tol = Form.read(lam, r, delta), positive(tol, "tol")
        coef, intercept = self.data.read_answer(coef, intercept)
        own = self.coordinates
        if own.owners is not None:  # the answer comes without inner variables
            own = own.literal
        elif np.count_nonzero(own.narrowed(coef)) < np.count_nonzero(coef):  # a column is left out
            own = Coordinates(own.whole, eliminate=False)
        methods = self._methods if own is self.coordinates else _methods_for(own)
        return methods.certify(form, own.narrowed(coef), intercept, tol)

    def to_cvxpy(
        self, *, lam: float | None = None, r: float | None = None, delta: float | None = None
    ) -> plain.CvxpyModel:
        """Return the plain CVXPY model of one form, in the data's own units."""
        form = Form.read(lam, r, delta)
        self.data.require_unchanged()
        if self.model.by_products:
            raise needs_matrix()
        return plain.build(self.coordinates.whole, form)

    def __repr__(self) -> str:
        return describe(self.coordinates)


def _methods_for(coordinates: Coordinates) -> Methods:
    data, penalty = coordinates.statement.data, coordinates.statement.penalty
    if penalty.convex:
        return Methods(data, coordinates)
    from penopt import nonconvex

    return nonconvex.methods_for(penalty, data, coordinates)


def _instance(value: Any, kind: type, example: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(
            f"{kind.__name__.lower()} must be a {kind.__name__} object, such as "
            f"penopt.{example}, not {value!r}."
        )
    return value
