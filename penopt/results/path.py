"""Solutions at many strengths."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, pick
from penopt.base.display import Displayed
from penopt.base.tables import data_frame, text_table
from penopt.certify.certificate import Certificate
from penopt.losses import Loss
from penopt.model.records import Form
from penopt.model.schema import Schema
from penopt.results.fit import Fit, labels, response_labels


class Batch(NamedTuple):
    """Solutions that were certified together: their rows in the path, multipliers and proof."""

    rows: Array
    lam: Values
    route: str
    proof: Certificate


class Inquirer(Protocol):
    """Finds what takes further solves; see `penopt.analysis.path_fits`."""

    prover: Any

    def analyst(self, form: Form, lam: float) -> Callable[[Fit], Any]: ...

    def is_least(self, lam: float, proof: Certificate) -> bool: ...

    def deferred(
        self, form: Form, r: float
    ) -> tuple[Callable[[], float], Callable[[], bool | None]]: ...


@dataclass
class Record:
    """What a path keeps in order to make a `Fit` of one of its rows."""

    forms: Form
    batches: list[Batch]
    family: Loss
    inquirer: Inquirer | None = None

    def facts(self, row: int) -> dict[str, Any]:
        """Return the arguments of `Fit` that do not depend on the data's columns."""
        batch = next(batch for batch in self.batches if row in batch.rows)
        form = Form(self.forms.kind, float(self.forms.value[row]))
        multiplier, proof = _entry(batch, int((batch.rows == row).argmax()))
        lam: Any = multiplier
        unique = prover = analyst = None
        if self.inquirer is not None:
            least, unique = self.inquirer.deferred(form, proof.r)
            prover = self.inquirer.prover(form, multiplier)
            analyst = self.inquirer.analyst(form, multiplier)
            lam = multiplier if self.inquirer.is_least(multiplier, proof) else least
        names = ("r", "loss", "objective", "lower_bound", "guarantee", "gap", "kkt")
        return {name: getattr(proof, name) for name in names} | {
            "lam": lam, "unique": unique, "form": form.kind, "strength": form.value,
            "solver": batch.route, "family": self.family, "prover": prover, "analyst": analyst,
            "is_global": proof.guarantee != "stationary",
        }  # fmt: skip

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the problem, which holds the data, and each λ that only it could confirm."""
        if (inquirer := self.inquirer) is None:
            return vars(self)
        batches = []
        for batch in self.batches:
            entries = (_entry(batch, k) for k in range(len(batch.rows)))
            known = [lam if inquirer.is_least(lam, proof) else math.nan for lam, proof in entries]
            batches.append(batch._replace(lam=np.array(known)))
        return vars(replace(self, batches=batches, inquirer=None))


def predictions(X: Matrix, coef: Array, intercept: Array) -> Array:
    """Return intercept + X·coef for each of a stack of vectors, or of matrices."""
    products = X @ np.moveaxis(coef, 0, 1).reshape(X.shape[1], -1)
    return np.moveaxis(products.reshape(-1, *intercept.shape) + intercept, 1, 0)


def _entry(batch: Batch, k: Any) -> tuple[float, Certificate]:
    return float(pick(batch.lam, k)), Certificate(*(pick(v, k) for v in vars(batch.proof).values()))


@dataclass(frozen=True, repr=False, eq=False)
class Path(Displayed):
    """Certified solutions at several strengths, in the order given.

    ``path[k]`` is the `Fit` at one strength, and iterating gives each in turn. Its ``unique``,
    and its ``lam`` where a range of λ may share the solution, take one more solve when first read.
    A path that has been pickled cannot solve, so there they are None and NaN.

    Attributes
    ----------
    lam, r : ndarray
        The strengths asked for, and their counterparts: Ω at each solution, or a multiplier.
    coef : ndarray
        The coefficients, or their matrix, at each strength.
    intercept, loss, gap : ndarray
    scale : ndarray or None
        The columns' standard deviations, if the problem is standardized.
    feature_names : tuple of str or None
    """

    lam: Array
    r: Array
    coef: Array
    intercept: Array
    loss: Array
    gap: Array
    scale: Array | None
    _schema: Schema
    _record: Record

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.names

    def __len__(self) -> int:
        return len(self.lam)

    def __getitem__(self, index: int) -> Fit:
        if not -len(self) <= (row := operator.index(index)) < len(self):
            raise IndexError(f"The path has {len(self)} fits, so none has the index {row}.")
        facts = self._record.facts(row % len(self))
        return Fit(self.coef[row].copy(), self.intercept[row], schema=self._schema, **facts)

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the linear predictors at each strength, as `Fit.predict` does."""
        matrix = self._schema.read(X, self.coef.shape[1])
        known = self._schema.read_offset(offset, matrix.shape[0], self.coef.shape[2:])
        return predictions(matrix, self.coef, self.intercept) + known

    def to_frame(self) -> Any:
        """Return a pandas data frame of the coefficients, indexed by λ and r."""
        names = labels(self.feature_names, self.coef.shape[1])
        frame = data_frame({"lam": self.lam, "r": self.r}).set_index(["lam", "r"])
        table = np.concatenate([self.intercept[:, None], self.coef], axis=1)
        columns: Any = ["intercept", *names]
        if table.ndim == 3:
            pairs = itertools.product(columns, response_labels(self._schema, table.shape[2]))
            columns = data_frame({}, list(pairs)).index.map(tuple)
        return type(frame)(table.reshape(len(self), -1), index=frame.index, columns=columns)

    def plot(self, ax: Any = None, against: str = "lam") -> Any:
        """Draw each coefficient against "lam" or "r", and return the matplotlib axes."""
        from penopt.plots import plot_path

        return plot_path(self, ax, against=against)

    def __repr__(self) -> str:
        shown = np.unique(np.linspace(0, len(self) - 1, 20).round().astype(int))
        rows = [
            [f"{self.lam[k]:.6g}", f"{self.r[k]:.6g}", f"{self.loss[k]:.6g}",
             str(np.count_nonzero(self.coef[k])), f"{self.gap[k]:.0e}"]
            for k in shown
        ]  # fmt: skip
        title = f"Path of {len(self)} fits" + (f", {len(shown)} shown" * (len(shown) < len(self)))
        return f"{title}\n{text_table(['lam', 'r', 'loss', 'non-zero', 'gap'], rows, 0)}"
