"""From a file's cells to numbers, factors and row names, with one error for all that is unclear."""

from dataclasses import dataclass, replace

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.tables import listing, short
from penopt.base.validation import LARGEST_VALUE
from penopt.cli.reading.columns import Request, Selection, Sheet, tidy
from penopt.cli.reading.numerals import MISSING, NotANumber, readings
from penopt.model.schema import (
    Coded,
    Schema,
    binary_response,
    has_few_levels,
    lookalikes,
    words_among_numbers,
)

_SUMS = ("total", "totals", "grand total", "subtotal")
_TOTALS = (*_SUMS, "sum", "mean", "average")
_MOST_FAULTS = 50
_WHOLE = 2**53  # float64 holds every whole number up to this
_MOST_CELLS = 20  # named in one message


@dataclass(frozen=True)
class Table(Coded):
    """The predictors, which a `Problem` takes as its X, and all else that was read."""

    y: Array | None
    roles: dict[str, Array]  # the weights, offset and strata, where given
    rows: Array  # the line of each row that was kept
    notes: list[str]  # what was left out or looks odd


def build_table(sheet: Sheet, request: Request) -> Table:
    selection = Selection(sheet, request)
    if not len(sheet.rows):
        raise InputError("The file has a header but no rows of data.")
    reader = _Reader(sheet, selection)
    values, rows = reader.complete_rows()
    names, notes = selection.names, sheet.notes
    if not (predictors := [k for k in selection.predictors if k in values]):
        raise InputError(f"No predictor is left. The columns are {listing(names)}.")
    numeric = [column for column in values.values() if column.dtype == float]
    if not request.keep_totals and numeric and _ends_with_sums(np.array(numeric).T):
        raise reader.totals_error(rows[-1], "it holds the sums of the rows above")
    first = values[predictors[0]]
    if len(rows) > 9 and not request.columns and first.dtype == float and all(np.diff(first) == 1):
        notes.append(
            f"The predictor {names[predictors[0]]!r} counts up by one from row to row. If it "
            f"only labels the rows, {selection.drop_advice(predictors[0])}."
        )
    y, roles = None, {role: values[k] for role, k in selection.roles.items()}
    if (weights := roles.get("weights")) is not None and weights.min() < 0:
        raise InputError(
            f"{sheet.unit.capitalize()} {rows[weights.argmin()]} has the weight {weights.min():g}. "
            "Weights must not be negative."
        )
    if (schema := request.schema) is None:
        levels = {
            names[k]: tuple(sorted(set(values[k]), key=lambda v: (len(v) * v.isdigit(), v)))
            for k in predictors
            if values[k].dtype == object
        }
        notes += [f"Took {name!r} as a factor: {listing(each)}." for name, each in levels.items()]
        schema = Schema(tuple(names[k] for k in predictors), levels)
    if targets := tuple(names[k] for k in selection.targets):
        columns = [values[k] for k in selection.targets]
        y, classes = np.column_stack(columns) if len(columns) > 1 else columns[0], None
        if request.loss != "multinomial":
            y, classes = binary_response(y)
        elif y.dtype == float and np.array_equal(y, y.clip(-_WHOLE, _WHOLE).round()):
            y = y.astype(int)
        several = targets if len(targets) > 1 and request.loss != "cox" else None
        schema = replace(schema, target=", ".join(targets), classes=classes, responses=several)
    named = dict(zip(schema.columns or (), map(values.get, predictors), strict=True))
    return Table(schema.encode(named), schema, y, roles, rows, notes)


class _Reader:
    """Reads a column as floats, with NaN for a gap, or as labels, with "" for a gap."""

    def __init__(self, sheet: Sheet, selection: Selection) -> None:
        self.sheet, self.selection, self.request = sheet, selection, selection.request
        known = self.request.schema.levels if self.request.schema else {}
        # The levels of a saved model, by their spelling in a file.
        self.levels = {
            k: {tidy(level): level for level in known[name]}
            for k, name in zip(selection.predictors, self.request.columns, strict=False)
            if name in known
        }

    def complete_rows(self) -> tuple[dict[int, Array], Array]:
        """Return the used columns by position, and the numbers of their rows."""
        sheet, selection = self.sheet, self.selection
        used = [*selection.predictors, *selection.special]
        for k in sorted(set(range(len(sheet.header))) - set(used))[:3]:
            self._refuse_totals(sheet.cells(k), factor=False)
        for k in selection.row_names:
            sheet.notes.append(f"Skipped {selection.names[k]!r}, which holds row names.")
        values, faults = {}, []
        for k in [*selection.unnamed, *used]:
            try:
                if (column := self._column(k)) is not None:
                    values[k] = column
            except InputError as error:
                faults.append(str(error))
        faults += sheet.numerals.doubts() if sheet.numerals else []
        gaps = np.zeros(len(sheet.rows), dtype=bool)
        for k, column in values.items():
            missing = column == "" if column.dtype == object else np.isnan(column)
            gaps |= missing
            if missing.all():
                faults.append(
                    f"Column {selection.names[k]!r} has no values. {self._or(k, 'Fill it')}"
                )
            elif missing.any() and not self.request.drop_missing:
                faults.append(
                    f"{self._place(k, missing.argmax())} is empty or marked as missing (NA, NaN). "
                    f"Rows with such a gap: {missing.sum()} of {len(gaps)}. "
                    + self._or(k, "Fill the gaps", "leave such rows out with --drop-missing")
                )
        if faults:
            more = [f"And {len(faults) - _MOST_FAULTS} more."] * (len(faults) > _MOST_FAULTS)
            raise InputError("\n".join(faults[:_MOST_FAULTS] + more))
        if gaps.all():
            raise InputError("Every row has a missing value. Leave columns out with --drop.")
        if gaps.any():
            sheet.notes.append(
                f"Left out {gaps.sum()} of {len(gaps)} rows for missing values: "
                f"{sheet.unit} {listing(sheet.rows[gaps].tolist())}."
            )
        return {k: column[~gaps] for k, column in values.items()}, sheet.rows[~gaps]

    def totals_error(self, row: int, sign: str) -> InputError:
        return InputError(
            f"{self.sheet.unit.capitalize()} {row} looks like a row of totals: {sign}. Leave it "
            f"out with --skip-lines {row}, or pass --keep-totals if it is data."
        )

    def _column(self, k: int) -> Array | None:
        cells, name = self.sheet.cells(k), self.selection.names[k]
        if not isinstance(cells, np.ndarray):
            advice = self._or(k, "Convert it to numbers")
            raise InputError(f"Column {name!r} has type {cells}. {advice}")
        if k in self.selection.unnamed:
            for i in np.flatnonzero(self._labels(k, cells) != ""):
                advice = self._or(k, "Name it in the header")
                raise InputError(f"{self._holds(k, cells, i)}, but has no name. {advice}")
            return None
        if (
            k in self.selection.factors
            or k in self.levels
            or k == self.selection.roles.get("strata")
        ):
            return self._labels(k, cells)
        try:
            if cells.dtype != float and not self.sheet.numerals:
                raise NotANumber
            if self.sheet.numerals:
                cells = self.sheet.numerals.convert(cells.tolist(), lambda i: self._place(k, i))
        except NotANumber:
            return self._text(k, cells)
        for i in np.flatnonzero(np.abs(cells) > LARGEST_VALUE):
            raise InputError(
                f"{self._place(k, i)} holds {cells[i]:g}. Values must be finite and at most "
                f"{LARGEST_VALUE:g} in size. Correct it, or pass --skip-lines {self.sheet.rows[i]}."
            )
        return cells

    def _text(self, k: int, cells: Array) -> Array | None:
        """Decide whether text is a factor, row names, or numbers with faults among them."""
        selection, name, labels = self.selection, self.selection.names[k], self._labels(k, cells)
        given = labels[labels != ""].tolist()
        distinct, declared = len(set(given)), k in self.sheet.factors
        numbers = given and not declared and words_among_numbers(given) is not None
        classes = self.request.loss == "multinomial" or (
            self.request.loss == "logistic" and distinct == 2
        )
        if not given or (classes and selection.targets == [k] and not numbers):
            return labels
        if numbers or k in selection.special or self.request.schema:
            raise self._not_numbers(k, labels)
        self._refuse_totals(cells, factor=distinct < len(given))
        if distinct == len(given) and not self.request.columns:
            self.sheet.notes.append(f"Skipped {name!r} as row names: its labels all differ.")
            return None
        if distinct == len(given) or not (declared or has_few_levels(given)):
            fault = f"{distinct} different labels in {len(given)} rows, too many for a factor"
            remedy = "Encode it as numbers"
        elif not declared and (alike := lookalikes(given)):
            fault, remedy = f"{listing(alike)}, which look alike", "Spell each level in one way"
        else:
            return labels
        advice = self._or(k, remedy, selection.factor_advice(k))
        raise InputError(f"Column {name!r} holds {fault}. {advice}")

    def _not_numbers(self, k: int, labels: Array) -> InputError:
        rows, unit = self.sheet.rows, self.sheet.unit
        words = [i for i, label in enumerate(labels) if not readings(label)]
        remedies = ["Correct it"]
        if not words:
            fault = f"Column {self.selection.names[k]!r} has a text type but holds numbers"
        else:
            fault = f"{self._holds(k, labels, words[0])}, which is not a number"
        if others := [f"{short(labels[i])} ({unit} {rows[i]})" for i in words[1:5]]:
            fault += f"; nor are {', '.join(others)}" + f", {len(words)} in all" * (len(words) > 5)
        if 0 < len(words) <= min(_MOST_CELLS, len(rows) / 2):
            remedies.append(f"pass --skip-lines {' '.join(map(str, rows[words]))}")
        elif k in self.selection.targets:
            remedies = [
                "A target of text needs --loss logistic and exactly two labels",
                "--loss multinomial",
            ]
        if has_few_levels(labels.tolist()):
            remedies.append(self.selection.factor_advice(k))
        return InputError(f"{fault}. {self._or(k, *remedies)}")

    def _labels(self, k: int, cells: Array) -> Array:
        known, spelled = self.levels.get(k, {}), {}
        texts = [str(cell) for cell in cells.tolist()]
        for text in set(texts):
            label = text.removesuffix(".0") if cells.dtype == float else tidy(text)
            spelled[text] = known.get(label, "" if label.lower() in MISSING else label)
        return np.array([spelled[text] for text in texts], dtype=object)

    def _refuse_totals(self, cells: Array, factor: bool) -> None:
        if self.request.keep_totals or not isinstance(cells, np.ndarray) or cells.dtype == float:
            return
        words = np.strings.lower(np.strings.strip(cells, " :"))
        for word in _TOTALS:
            found = np.flatnonzero(words == word)
            # "Average" in many rows of a factor is one of its levels.
            if len(found) == 1 or (len(found) and (word in _SUMS or not factor)):
                sign = f"it is labelled {cells[found[0]]!r}"
                raise self.totals_error(self.sheet.rows[found[0]], sign)

    def _place(self, k: int, i: int | np.integer) -> str:
        row = f"{self.sheet.unit.capitalize()} {self.sheet.rows[i]}"
        return f"{row}, column {self.selection.names[k]!r}"

    def _holds(self, k: int, cells: Array, i: int | np.integer) -> str:
        return f"{self._place(k, i)} holds {short(str(cells[i]))}"

    def _or(self, k: int, *remedies: str) -> str:
        return ", or ".join(filter(None, (*remedies, self.selection.drop_advice(k)))) + "."


def _ends_with_sums(values: Array) -> bool:
    """Tell whether most of the last row sums the rows above, to a spreadsheet's rounding."""
    sums = values[:-1].sum(axis=0)
    equal = np.abs(values[-1] - sums) < 1e-3 * np.abs(sums)
    several = np.count_nonzero(values[:-1], axis=0) > 2
    return bool(2 * np.count_nonzero(equal & several) > values.shape[1])
