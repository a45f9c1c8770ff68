"""Numbers as people write them: a decimal point or comma, and thousands marks."""

import math
import re
from collections.abc import Callable

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
# Among labels "none" is a level, and only among numbers a gap.
_WORDS = dict.fromkeys((*MISSING, "none"), math.nan) | {
    "true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf, "+inf": math.inf,
    "infinity": math.inf, "-infinity": -math.inf,
}  # fmt: skip
_OTHER = {".": ",", ",": "."}
_NAME = {".": "point", ",": "comma"}
_SPELLING = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}([{other} '’\xa0\u202f])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}


def readings(cell: str) -> dict[str, float]:
    """Return a cell's value under each decimal mark with which it is a number."""
    text = cell.strip().lower().replace("−", "-")
    if text in _WORDS:
        return dict.fromkeys(_OTHER, _WORDS[text])
    return {
        mark: float((text.replace(match[1], "") if match[1] else text).replace(mark, "."))
        for mark, spelling in _SPELLING.items()
        if (match := spelling.fullmatch(text))
    }


class NotANumber(Exception):
    """A cell is text."""


class Numerals:
    """Converts the cells of one file, which must all use the same decimal mark.

    1,234 has two readings. It is taken as a decimal where another cell, such as 0,5, shows the
    comma to be the decimal mark, and as thousands only where ``--decimal`` says so.
    """

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        self._given = self._mark = decimal
        self._presumed = "." if delimiter in ", " else None
        self._evidence = f"--decimal is {decimal!r}"
        self._doubtful: dict[str, tuple[str, dict[str, float]]] = {}

    def convert(self, cells: list[str], place: Callable[[int], str]) -> Array:
        """Return the cells' values, NaN where missing. ``place`` describes a position."""
        values = np.empty(len(cells))
        done, step = 0, 64
        while done < len(cells):
            part = slice(done, min(done + step, len(cells)))
            try:
                values[part] = self._plain(cells[part])
                step *= 4
            except ValueError:
                part = slice(done, min(done + 64, len(cells)))
                values[part] = [self._value(cells[k], k, place) for k in range(done, part.stop)]
                step = 64
            done = part.stop
        return values

    def doubts(self) -> list[str]:
        """After the last cell, describe those whose reading nothing has settled."""
        return [
            f"{where}, which can mean {values[mark]:.15g} or {values[_OTHER[mark]]:.15g}. Pass "
            f"--decimal {_NAME[mark]} for the first or --decimal {_NAME[_OTHER[mark]]} for the "
            "second."
            for mark, (where, values) in self._doubtful.items()
            if mark != (self._mark or self._presumed)
        ]

    def _plain(self, cells: list[str]) -> Array:
        """Convert in bulk, unless a cell needs a closer look."""
        text = "".join(cells)
        # float() would take 2020_01 for 202001.
        if "_" in text or any(mark in text for mark in _OTHER if mark != self._mark):
            raise ValueError
        if self._mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        return np.array(cells, dtype=float)

    def _value(self, cell: str, position: int, place: Callable[[int], str]) -> float:
        values = readings(cell)
        if not values:
            raise NotANumber
        if len(values) == 1:
            (mark,) = values
            if self._mark is None:
                self._mark = mark
                self._evidence = f"{place(position).replace('Line', 'line', 1)} holds {cell!r}"
            if mark != self._mark:
                raise InputError(
                    f"{place(position)} holds {cell!r}, which needs a decimal {_NAME[mark]}, but "
                    f"{self._evidence}. Write all numbers with the one mark that --decimal names."
                )
            return values[mark]
        if self._given or ("." not in cell and "," not in cell):
            return values[self._given or "."]
        mark = "." if "." in cell else ","
        if mark not in self._doubtful:
            self._doubtful[mark] = f"{place(position)} holds {cell!r}", values
        return values[mark]
