"""The columns of a file, and the role that the command's options give to each."""

import difflib
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.tables import listing
from penopt.cli.reading.numerals import Numerals
from penopt.model.schema import Schema

# What pandas and R's data collections call the row names that they have saved.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__", "rownames", "row.names")
ROLES = ("weights", "offset", "strata")  # the options that name one further column


@dataclass(frozen=True)
class Request:
    """The command's options for reading, under their own names."""

    target: Sequence[str] = ()
    weights: str | None = None
    offset: str | None = None
    strata: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    factor: Sequence[str] = ()
    drop_missing: bool = False
    skip_lines: Sequence[range] = ()
    keep_totals: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    loss: str | None = None
    schema: Schema | None = None  # of a saved model, whose columns are ``columns``

    def skips(self, line: int) -> bool:
        return any(line in lines for lines in self.skip_lines)


@dataclass(frozen=True)
class Sheet:
    """A file's table, before any column is interpreted."""

    header: Sequence[str]
    cells: Callable[[int], Any]  # a column's text or floats, or else its type
    rows: Array  # the number of each row, in the file's own ``unit``
    unit: str
    notes: list[str]
    numerals: Numerals | None  # None if the format has types, so that text is never a number
    row_names: Sequence[int] = ()
    factors: Sequence[int] = ()


class Selection:
    """The positions of the predictors, of the targets, and of the columns in each of `ROLES`."""

    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.request = request
        header = [tidy(name) for name in sheet.header]
        self.names = names = [name or f"column{k}" for k, name in enumerate(header, 1)]
        self.targets = [find_column(names, name, "--target") for name in request.target]
        self.roles = {
            role: find_column(names, name, f"--{role}")
            for role in ROLES
            if (name := getattr(request, role)) is not None
        }
        self.special = [*self.roles.values(), *self.targets]
        dropped = {k for name in request.drop for k in _matches(names, name, "--drop")}
        role = "The model" if request.schema else "--columns"
        self.predictors = [find_column(names, name, role) for name in request.columns]
        self.factors = {find_column(names, name, "--factor") for name in request.factor}
        if repeated := _repeated([*self.special, *dropped, *self.predictors]):
            raise InputError(
                f"Column {names[repeated[0]]!r} is named twice among --target, --weights, "
                "--offset, --strata, --columns and --drop. Give it one role."
            )
        self.row_names: list[int] = []
        self.unnamed: list[int] = []
        if not request.columns:
            for k in sorted(set(range(len(names))) - dropped - set(self.special)):
                index = k in sheet.row_names or header[k] in _INDEX_NAMES or not (k or header[k])
                if k in self.factors or (header[k] and not index):
                    self.predictors.append(k)
                else:
                    (self.row_names if index else self.unnamed).append(k)
        if unused := self.factors - set(self.predictors):
            raise InputError(f"--factor names {names[min(unused)]!r}, which is not a predictor.")
        if twins := _repeated(names[k] for k in self.predictors):
            find_column(names, twins[0], "a predictor")

    def drop_advice(self, column: int) -> str:
        """Return the option that leaves a column out, or "" if it is needed."""
        if column in self.special or self.request.schema:
            return ""
        if self.request.columns:
            return "take the column out of --columns"
        return f"leave the column out with --drop {shlex.quote(self.names[column])}"

    def factor_advice(self, column: int) -> str:
        option = f"--factor {shlex.quote(self.names[column])}"
        return self.drop_advice(column) and f"give each value an indicator with {option}"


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
