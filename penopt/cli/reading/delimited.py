"""Find the table in delimited text. The csv module splits it, and counts the lines."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from penopt.base.errors import InputError
from penopt.base.tables import short
from penopt.cli.reading.columns import Request, Sheet, folded
from penopt.cli.reading.numerals import Numerals, readings

TEXT = np.dtypes.StringDType()
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # lines that are not blank
_BLOCK = 200_000  # cells held as Python strings at a time
_LONGEST_FIELD = 2**31 - 1  # under a wrong separator a whole line is one field

Record = tuple[int, list[str]]  # the line on which it starts, and its fields


def read_delimited(lines: Iterator[str], request: Request) -> Sheet:
    csv.field_size_limit(_LONGEST_FIELD)
    if request.skip_lines:
        lines = ("\n" if request.skips(k) else line for k, line in enumerate(lines, 1))
    head, filled = [], 0
    while filled < _HEADER_WITHIN and (line := next(lines, "")):
        head.append(line)
        filled += bool(line.strip())
    if any("\0" in line for line in head):
        raise UnicodeError
    if not filled:
        raise InputError("The file is empty. It needs a header line and rows of data.")
    delimiter, start = _locate_header(head, request)
    records = _records(chain(head[start - 1 :], lines), delimiter, start)
    header = next(records)[1]
    notes = _title_notes(head[: start - 1], delimiter, header)
    numbers, blocks, rows = [], [], []
    for number, fields in _rows(records, start, header):
        numbers.append(number)
        rows.append(fields)
        if len(rows) * len(header) >= _BLOCK:
            blocks.append(np.array(rows, TEXT))
            rows = []
    blocks.append(np.array(rows, TEXT).reshape(-1, len(header)))
    return Sheet(
        header, lambda k: np.concatenate([block[:, k] for block in blocks]), np.array(numbers),
        "line", notes, Numerals(request.decimal, delimiter),
    )  # fmt: skip


def _records(
    lines: Iterable[str], delimiter: str, line: int = 1, strict: bool = True
) -> Iterator[Record]:
    """Yield the records that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = line
    try:
        for fields in reader:
            if any(map(str.strip, fields)):
                yield line, fields
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be split into fields ({error}). Check its quotation marks."
        ) from None


def _locate_header(head: list[str], request: Request) -> tuple[str, int]:
    """Return the separator, and the line of the widest record that names a column asked for."""
    wanted = folded((request.target or request.columns)[0])
    named = [k for k, line in enumerate(head) if wanted.split(" ")[0] in folded(line)]

    def merit(candidate: tuple[str, Record]) -> tuple[bool, int]:
        fields = candidate[1][1]
        if wanted in folded(" ".join(fields)) and wanted in map(folded, fields):
            return True, max(k for k, field in enumerate(fields) if field)
        return False, sum(any(map(str.isalpha, f)) and not readings(f) for f in fields[:50])

    top = head[: named[-1] + 10] if named else head
    used = [d for d in _SEPARATORS if any(d in line for line in top)]
    delimiters = request.delimiter or used or ","
    candidates = ((d, record) for d in delimiters for record in _records(top, d, strict=False))
    delimiter, (start, fields) = max(candidates, key=merit, default=(",", (0, [])))
    if not start:
        raise InputError("The file holds only separators. It needs a header and rows of data.")
    # A header of one name shows no separator, and its rows may hold decimal commas.
    return request.delimiter or (delimiter if len(fields) > 1 else ";"), start


def _title_notes(above: list[str], delimiter: str, header: list[str]) -> list[str]:
    records = list(_records(above, delimiter, strict=False))
    for line, fields in records:
        numbers = sum(bool(field.strip() and readings(field)) for field in fields)
        if numbers > 1 and len(fields) >= sum(map(bool, header)):
            raise InputError(
                f"Line {line} looks like data but lies above the header, line {len(above) + 1}. "
                f"Move the header to the top, or pass --skip-lines {_span(1, len(above))}."
            )
    if not records:
        return []
    title = short(above[records[0][0] - 1].strip())
    return [f"Took line {len(above) + 1} as the header, and skipped the text above it: {title}."]


def _rows(records: Iterator[Record], start: int, header: list[str]) -> Iterator[Record]:
    """Yield the rows at the header's width, and then object to any second table or ragged row."""
    width, names = len(header), [folded(name) for name in header]
    named = [k for k, name in enumerate(names) if name] or [0]
    tables, ragged, line, previous = [[start, start]], [], start, header

    def is_header(line: int, fields: list[str]) -> bool:
        if fields[named[-1]].strip().casefold() == names[named[-1]]:
            return 2 * sum(folded(fields[k]) == names[k] for k in named) > len(named)
        # Other names head a table if they stand apart from a row of numbers.
        apart = line > tables[-1][1] + 1 and len(named) > 1
        return apart and _words(fields, named) and not _words(previous, named)

    for line, fields in records:
        if len(fields) <= named[-1] or "".join(fields[width:]).strip():
            ragged.append((line, fields[0], len(fields)))
        elif is_header(line, fields):
            tables.append([line, line])
        else:
            if any(fields[1:]) or width == 1:  # a spreadsheet pads a title with separators
                tables[-1][1], previous = line, fields
            yield line, fields[:width] + [""] * (width - len(fields))
    if len(tables) > 1:
        choices = [
            f"for the table in lines {top}-{end} pass --skip-lines "
            + f"{_span(1, top - 1) * (top > start)} {_span(end + 1, line)}".strip()
            for top, end in tables
        ]
        raise InputError(
            f"Line {tables[1][0]} is a header too, so a second table starts there. Choose "
            f"one:\n  " + "\n  ".join(choices)
        )
    if ragged:
        line, first, count = ragged[0]
        cause = " A comma inside a value needs quotes around it, and row names need a header too."
        raise InputError(
            f"Line {line}, which starts with {short(first)}, has {count} field(s) but the header "
            f"has {width}.{cause * (count > width)} Lines that do not fit: {len(ragged)}. Correct "
            f"the file, or pass --skip-lines {' '.join(str(each[0]) for each in ragged[:10])}."
        )


def _words(fields: list[str], named: list[int]) -> bool:
    return not any(readings(fields[k]) for k in named)


def _span(first: int, last: int) -> str:
    return f"{first}-{last}" if first < last else str(first) * (first == last)
