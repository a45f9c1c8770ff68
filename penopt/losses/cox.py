"""Cox's proportional hazards model."""

from typing import Any

import numpy as np

from penopt.base.arrays import TINY, Array, Expression, Matrix, Values
from penopt.base.coupling import Coupling, bent
from penopt.base.errors import InputError
from penopt.base.registry import LOSSES
from penopt.base.tolerances import NEARLY_EXACT
from penopt.base.validation import label_codes, require_length
from penopt.expressions.models import log_sums
from penopt.linalg.systems import conjugate_gradients
from penopt.losses.base import Loss
from penopt.losses.risk_sets import RiskSets

_TIES = ("efron", "breslow")
_DAMPING = 1e-10  # of the curvature; it takes up the rounding of θ along what the loss ignores
_SOLVED = 1e-3  # the residual at which a quadratic form is known to within the factor 2 below


@LOSSES.add("cox", "cox", ties="efron or breslow, for tied times in the cox loss")
class Cox(Loss):
    """Minus the log partial likelihood, over the sum of the weights. It has no intercept.

    y has the columns time and status, or start, stop and status. Status 1 marks an event and 0 a
    censored row. A row is at risk at the times t with start < t ≤ stop.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        The rule for events at the same time.
    strata : array_like, optional
        A label for each row. Each stratum has a baseline hazard of its own.
    """

    response = "survival"

    def __init__(self, ties: str = "efron", strata: Any = None) -> None:
        if not (isinstance(ties, str) and ties.lower() in _TIES):
            raise InputError(f'ties must be "efron" or "breslow", not {ties!r}.')
        self.ties = ties.lower()
        self.row_order = getattr(strata, "index", None) if hasattr(strata, "iloc") else None
        self.strata = None if strata is None else label_codes(strata, "strata")[0]

    def on_rows(self, rows: Array) -> Loss:
        return (
            self if self.strata is None else self._replace(strata=self.strata[rows], row_order=None)
        )

    def bind(self, y: Array, weights: Array | None, responses: int) -> tuple[Loss, Array]:
        if not y[:, -1].any():
            raise InputError("Cox() needs an event, but every row that has weight is censored.")
        start = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf)
        strata = np.zeros(len(y), dtype=int) if self.strata is None else self.strata
        sets = RiskSets(start, y[:, -2], y[:, -1] == 1, strata)
        weights = np.ones(len(y)) if weights is None else weights
        return _PartialLikelihood(sets, weights, self.ties == "efron", self.factor), y[:, -1]

    def check_response(self, y: Array) -> None:
        if y.ndim != 2 or y.shape[1] > 3:
            raise InputError(
                "Cox() needs a y with the columns time and status, or start, stop and status, "
                f"but y has shape {y.shape}."
            )
        require_length(self.strata, "strata", len(y), "row of X")
        faults = {
            "status, the last column of y, must be 0 (censored) or 1 (event)": y[:, -1]
            * (1 - y[:, -1])
            != 0,
            "times must not be negative": y[:, :-1].min(axis=1) < 0,
            "each start must come before its stop": (y[:, 0] >= y[:, 1]) & (y.shape[1] == 3),
        }
        for rule, rows in faults.items():
            if rows.any():
                shown = ", ".join(f"{value:g}" for value in y[rows.argmax()])
                raise InputError(f"For Cox(), {rule}, but row {rows.argmax()} is {shown}.")

    def mean(self, eta: Array) -> Array:
        """Return the relative risk."""
        return np.exp(eta)

    def formula(self, mean: str) -> str:
        strata = "" if self.strata is None else f" within {self.strata.max() + 1} strata"
        return f"{mean} statusᵢ·(log Σⱼ at risk exp(ηⱼ) − ηᵢ), {self.ties.title()}'s ties{strata}"

    def __repr__(self) -> str:
        strata = "" if self.strata is None else f", {self.strata.max() + 1} strata"
        return f"{self.factor:g} * " * (self.factor != 1) + f"Cox({self.ties!r}{strata})"


class _PartialLikelihood(Loss):
    """Σₑ cₑ·log(survivors + keptₑ·deaths) − Σ events' wᵢηᵢ, with sums of weight·exp(η).

    Efron's rule has a term e for each event, and Breslow's one for each time. The weights are
    those given here, so the methods ignore theirs.
    """

    strictly_convex = coupled = True

    def __init__(self, sets: RiskSets, weights: Array, efron: bool, factor: float) -> None:
        self.sets, self.factor, self.references = sets, factor, sets.references
        self._weights, self._unit = weights, factor / weights.sum()
        self._died, tied = sets.deaths(weights), np.bincount(sets.own)
        counts = tied if efron else np.ones(sets.count, dtype=int)
        self.times, self._starts = np.arange(sets.count).repeat(counts), counts.cumsum() - counts
        self.kept = 1 - (np.arange(len(self.times)) - self._starts[self.times]) / tied[self.times]
        self._shares = (self._unit * self._died / counts)[self.times]
        self._counted = np.bincount(sets.events, self._unit * weights[sets.events], sets.size)
        self._least = self._shares @ np.log(self.kept * self._died[self.times])

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return self._least + self.excess(y, eta, w)

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        """Each time's survivors over its deaths, and the spread of η among tied deaths."""
        sets, risks = self.sets, self._risks(eta)
        deaths = sets.deaths(risks)
        with np.errstate(all="ignore"):
            odds = (sets.survivors(risks) / deaths)[self.times] / self.kept
            mean = (deaths / self._died)[sets.own] / (risks / self._weights)[sets.events]
            total = self._shares @ np.log1p(odds) + self._counted[sets.events] @ np.log(mean)
        return float(total) if np.isfinite(total) else np.inf

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return self.curvature(y, eta, w) - self._counted

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        risks = self._risks(eta)
        return risks * self.by_row(self._shares / (self.by_term(risks) + TINY))

    def coupling(self, y: Array, eta: Array, w: Values) -> Coupling:
        risks = self._risks(eta)
        return _Averages(self, risks, np.sqrt(self._shares) / (self.by_term(risks) + TINY))

    def fenchel_gap(self, y: Array, eta: Array, theta: Array, w: Values) -> float:
        """If θ is the gradient plus Hv, and v varies by at most 1, the gap is under vᵀHv."""
        apart = theta - self.gradient(y, eta, w)
        if not apart.any():
            return 0.0
        curvature, coupling = self.curvature(y, eta, w) + TINY, self.coupling(y, eta, w)
        root, size = np.sqrt(curvature), np.abs(apart / np.sqrt(curvature)).max()

        def product(v: Array) -> Array:
            return bent((1 + _DAMPING) * curvature, coupling, v / root) / root

        right = apart / (root * size)
        v = conjugate_gradients(product, right, lambda v: v, _SOLVED**2, 2000)
        solved = np.linalg.norm(product(v) - right) <= _SOLVED * np.linalg.norm(right)
        return 2 * size**2 * abs(v @ right) if solved and size * np.ptp(v / root) <= 1 else np.inf

    def by_term(self, values: Array) -> Array:
        """Return each term's sum over its risk set."""
        survivors, deaths = self.sets.survivors(values), self.sets.deaths(values)
        if len(self.times) == self.sets.count:
            return np.add(deaths, survivors, out=deaths)
        return survivors[self.times] + (self.kept * deaths[self.times].T).T

    def by_row(self, values: Array) -> Array:
        """The adjoint of `by_term`."""
        sets, whole, own = self.sets, values, values
        if len(self.times) > sets.count:
            whole, own = (
                np.add.reduceat(v, self._starts) for v in (values, (self.kept * values.T).T)
            )
        totals = sets.survived(whole)
        totals[sets.events] += own[sets.own]
        return totals

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        """Sum within the nodes of a tree of times, then over each term's nodes: n·log n cones."""
        from scipy import sparse

        nodes, above = self._tree(self.kept)
        within = log_sums(nodes @ sparse.diags_array(self._weights), unit * eta)
        return self._shares @ log_sums(above, within) - (unit * self._counted) @ eta

    def least_value(self, y: Array, w: Values) -> float:
        return float(self._least)

    def nearly_exact(self, y: Array, w: Values) -> float:
        return NEARLY_EXACT * float(self._shares.sum())

    def escape_directions(self, y: Array) -> Array:
        sets = self.sets
        return np.ones(
            sets.nodes.nnz + np.diff(sets.ancestors.indptr)[sets.own].sum() + 2 * len(sets.own)
        )

    def escape_map(self, y: Array) -> Any:
        """With a level for each node: it is above its rows, and below the events under it."""
        from scipy import sparse

        sets = self.sets
        nodes, above = self._tree(np.ones(len(self.times)))
        picks = sparse.eye_array(sets.size + nodes.shape[0], format="csr")
        (node, row), (event, over) = nodes.nonzero(), above[self._starts[sets.own]].nonzero()
        high, low = np.r_[sets.size + node, sets.events[event]], np.r_[row, sets.size + over]
        return picks[high] - picks[low]

    def _tree(self, kept: Array) -> tuple[Matrix, Matrix]:
        """Return the rows of each node, and the nodes of each term. A time's deaths are a node."""
        from scipy import sparse

        sets = self.sets
        own = sparse.csr_array((kept, (np.arange(len(kept)), self.times)))
        return (
            sparse.vstack([sets.nodes, sets.dying], format="csr"),
            sparse.hstack([sets.ancestors[self.times], own], format="csr"),
        )

    def _risks(self, eta: Array) -> Array:
        return self._weights * np.exp(eta - eta.max())


class _Averages(Coupling):
    """Row e of A is √cₑ times the probabilities of the rows in that term's risk set."""

    def __init__(self, loss: _PartialLikelihood, risks: Array, factors: Array) -> None:
        self._loss, self._risks, self._factors = loss, risks, factors

    def times(self, v: Array) -> Array:
        return self._factors * self._loss.by_term(np.multiply(v, self._risks, order="F").T).T

    def transposed_times(self, u: Array) -> Array:
        return self._risks * self._loss.by_row((self._factors * u).T).T
