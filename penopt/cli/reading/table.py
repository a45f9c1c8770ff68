"""What all file formats share: the choice of columns, and the checks on the rows read."""

import difflib
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.validation import LARGEST_VALUE

# What pandas calls the row names that it has saved.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")


@dataclass(frozen=True)
class Request:
    """The command's options for reading, under their own names."""

    target: str
    weights: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    drop_missing: bool = False
    skip_lines: Sequence[int] = ()
    keep_totals: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


@dataclass(frozen=True)
class Table:
    """The predictors with their names, which is all that `Problem` asks of a data frame."""

    X: Array
    names: list[str]
    y: Array
    weights: Array | None
    notes: list[str]  # what was left out or looks odd

    @property
    def columns(self) -> list[str]:
        return self.names

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.X, dtype=dtype, copy=copy)


class Selection:
    """The columns to read, in the order: predictors, weights if any, target."""

    def __init__(self, header: Sequence[str], request: Request) -> None:
        self.request = request
        self.names = [tidy(name) or f"column{k}" for k, name in enumerate(header, 1)]
        target = find_column(self.names, request.target, "--target")
        special = [target]
        if request.weights is not None:
            special.insert(0, find_column(self.names, request.weights, "--weights"))
        dropped = {k for name in request.drop for k in _matches(self.names, name, "--drop")}
        chosen = [find_column(self.names, name, "--columns") for name in request.columns]
        if repeated := _repeated([*special, *chosen, *dropped]):
            raise InputError(
                f"Column {self.names[repeated[0]]!r} is named twice among --target, --weights, "
                "--columns and --drop. Give it one role."
            )
        # Unless they are asked for, columns without a name must be empty.
        self.unnamed: list[int] = []
        if not chosen:
            for k, name in enumerate(header):
                if k not in dropped and k not in special:
                    named = tidy(name) and tidy(name) not in _INDEX_NAMES
                    (chosen if named else self.unnamed).append(k)
        if not chosen:
            raise InputError(f"No predictor is left. The columns are {listing(self.names)}.")
        self.used = chosen + special
        if twins := _repeated(self.names[k] for k in chosen):
            find_column(self.names, twins[0], "a predictor")

    def drop_advice(self, column: int) -> str:
        """Return the option that leaves a column out, or "" for the target and the weights."""
        if column in self.used[self._predictors :]:
            return ""
        if self.request.columns:
            return "take the column out of --columns"
        return f"leave the column out with --drop {shlex.quote(self.names[column])}"

    def unnamed_error(self, column: int, place: str, cell: str) -> InputError:
        return InputError(
            f"Column {column + 1} has no name of its own but holds {short(cell)} ({place}). "
            f"If these are row names, {self.drop_advice(column)}. Otherwise name it in the header."
        )

    def totals_error(self, unit: str, row: int, sign: str) -> InputError:
        return InputError(
            f"{unit.capitalize()} {row} looks like a row of totals: {sign}. Leave it out with "
            f"--skip-lines {row}, or pass --keep-totals if it is data."
        )

    def table(self, values: Array, rows: Array, unit: str, notes: list[str]) -> Table:
        """Check the used columns' values. ``rows`` numbers them, in lines or rows (``unit``)."""
        if not len(values):
            raise InputError("The file has a header but no rows of data.")
        if not (np.abs(values) <= LARGEST_VALUE).all():
            values, rows = self._complete(values, rows, unit, notes)
        if not self.request.keep_totals and _ends_with_sums(values):
            raise self.totals_error(unit, rows[-1], "it holds the sums of the rows above")
        first = self.used[0]
        if len(values) > 9 and not self.request.columns and np.all(np.diff(values[:, 0]) == 1):
            notes.append(
                f"The predictor {self.names[first]!r} counts up by one from row to row. If it "
                f"only labels the rows, {self.drop_advice(first)}."
            )
        p = self._predictors
        names = [self.names[k] for k in self.used[:p]]
        weights = None if self.request.weights is None else values[:, p]
        if weights is not None and weights.min() < 0:
            raise InputError(
                f"{unit.capitalize()} {rows[weights.argmin()]} has the weight {weights.min():g}. "
                "Weights must not be negative."
            )
        return Table(np.ascontiguousarray(values[:, :p]), names, values[:, -1], weights, notes)

    @property
    def _predictors(self) -> int:
        return len(self.used) - 1 - (self.request.weights is not None)

    def _complete(
        self, values: Array, rows: Array, unit: str, notes: list[str]
    ) -> tuple[Array, Array]:
        def place(marked: Array) -> tuple[str, int]:
            i, j = np.unravel_index(marked.argmax(), marked.shape)
            return f"{unit.capitalize()} {rows[i]}, column {self.names[self.used[j]]!r}", int(j)

        if (huge := np.abs(values) > LARGEST_VALUE).any():
            raise InputError(
                f"{place(huge)[0]} holds {values[huge][0]:g}. Values must be finite and at most "
                f"{LARGEST_VALUE:g} in size. Correct it, or leave the row out with --skip-lines."
            )
        missing = np.isnan(values)
        if (empty := missing.all(axis=0)).any():
            column = self.used[empty.argmax()]
            advice = alternatives("Fill it", self.drop_advice(column))
            raise InputError(f"Column {self.names[column]!r} has no values. {advice}")
        gaps = missing.any(axis=1)
        if not self.request.drop_missing:
            where, j = place(missing)
            advice = alternatives(
                "Fill the gaps", "leave such rows out with --drop-missing",
                self.drop_advice(self.used[j]),
            )  # fmt: skip
            raise InputError(
                f"{where} is empty or marked as missing (NA, NaN). Rows with such a gap: "
                f"{gaps.sum()} of {len(values)}. {advice}"
            )
        if gaps.all():
            raise InputError("Every row has a missing value. Leave columns out with --drop.")
        notes.append(
            f"Left out {gaps.sum()} of {len(values)} rows for missing values: "
            f"{unit} {listing(rows[gaps].tolist())}."
        )
        return values[~gaps], rows[~gaps]


def tidy(name: str) -> str:
    """Return a name with its accents composed and its spacing made regular."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def folded(name: str) -> str:
    return tidy(name).casefold()


def find_column(names: list[str], wanted: str, role: str) -> int:
    """Return the position of the one column so named, in any letter case if none is exact."""
    found = _matches(names, wanted, role)
    if len(found) > 1:
        raise InputError(
            f"Columns {listing([k + 1 for k in found])} are all named {wanted!r}, so as {role} "
            "the name is ambiguous. Rename them in the header, or leave them out with --drop."
        )
    return found[0]


def short(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}…")


def listing(items: Sequence[Any], most: int = 20) -> str:
    shown = ", ".join(short(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown + (f" and {len(items) - most} more" if len(items) > most else "")


def alternatives(*remedies: str) -> str:
    return ", or ".join(filter(None, remedies)) + "."


def _matches(names: list[str], wanted: str, role: str) -> list[int]:
    exact, loose = tidy(wanted), folded(wanted)
    found = [k for k, name in enumerate(names) if name == exact]
    found = found or [k for k, name in enumerate(names) if name.casefold() == loose]
    if not found:
        close = difflib.get_close_matches(wanted, names, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        if len(names) == 1:
            hint = " If the file has more, name its separator with --delimiter."
        raise InputError(
            f"{role} names {wanted!r}, but the header has no such column. "
            f"It has {listing(names)}.{hint}"
        )
    return found


def _repeated(items: Iterable[Any]) -> list[Any]:
    return [item for item, times in Counter(items).items() if times > 1]


def _ends_with_sums(values: Array) -> bool:
    """Tell whether most of the last row sums the rows above, to a spreadsheet's rounding."""
    sums = values[:-1].sum(axis=0)
    equal = np.abs(values[-1] - sums) < 1e-3 * np.abs(sums)
    several = np.count_nonzero(values[:-1], axis=0) > 2
    return bool(2 * np.count_nonzero(equal & several) > values.shape[1])
