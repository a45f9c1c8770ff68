"""Delimited text. DuckDB sniffs the separator; the csv module splits, as it counts lines."""

import csv
import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.cli.reading.database import connect, literal_path
from penopt.cli.reading.numerals import NotANumber, Numerals, readings
from penopt.cli.reading.table import Request, Selection, Table, alternatives, folded, short

_HEADER_WITHIN = 100  # lines
_BLOCK = 20_000  # cells converted at a time
_TOTALS = frozenset(("total", "totals", "grand total", "subtotal", "sum", "mean", "average"))

Record = tuple[int, list[str]]  # the line on which it starts, and its fields


def read_delimited(path: str, request: Request) -> Table:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        with (
            sys.stdin.buffer if path == "-" else opener(path, "rb") as raw,
            io.TextIOWrapper(raw, request.encoding) as text,  # type: ignore[type-var]
        ):
            return _read(text, request)
    except UnicodeError:
        raise _not_text(request) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from None


def _read(lines: Iterator[str], request: Request) -> Table:
    if skipped := set(request.skip_lines):
        lines = ("\n" if k in skipped else line for k, line in enumerate(lines, 1))
    head = list(islice(lines, _HEADER_WITHIN))
    if any("\0" in line for line in head):
        raise _not_text(request)
    if not any(line.strip() for line in head):
        raise InputError("The file is empty. It needs a header line and rows of data.")
    delimiter, start = _locate_header(head, request)
    records = _records(chain(head[start - 1 :], lines), delimiter, start)
    selection = Selection(next(records)[1], request)
    notes = _title_notes(head[: start - 1], delimiter, len(selection.used))
    numerals = Numerals(request.decimal, delimiter)
    blocks, rows = [np.empty((0, len(selection.used)))], []
    for numbers, cells in _blocks(records, selection):
        blocks.append(_converted(numbers, cells, selection, numerals))
        rows += numbers
    numerals.require_unambiguous()
    return selection.table(np.concatenate(blocks), np.array(rows), "line", notes)


def _records(
    lines: Iterable[str], delimiter: str, line: int = 1, strict: bool = True
) -> Iterator[Record]:
    """Yield the records that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = line
    try:
        for fields in reader:
            if fields and (fields[0].strip() or "".join(fields).strip()):
                yield line, fields
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be split into fields ({error}). Check its quotation marks."
        ) from None


def _locate_header(head: list[str], request: Request) -> tuple[str, int]:
    """Return the separator, and the line of the widest record that names the target."""
    target = folded(request.target)
    named = [k for k, line in enumerate(head) if target.split(" ")[0] in line.casefold()]
    likely = [head[k] for k in named[:10]] or [line for line in head if line.strip()][:10]
    delimiters = [request.delimiter] if request.delimiter else _sniff(likely)

    def merit(candidate: tuple[str, Record]) -> tuple[bool, int]:
        fields = candidate[1][1]
        words = sum(any(map(str.isalpha, field)) and not readings(field) for field in fields[:50])
        found = target in folded(" ".join(fields)) and target in map(folded, fields)
        width = max(k for k, field in enumerate(fields) if field)
        return found, width if found else words

    top = head[: named[-1] + 10] if named else head
    candidates = ((d, record) for d in delimiters for record in _records(top, d, strict=False))
    delimiter, (start, _) = max(candidates, key=merit, default=(",", (0, [])))
    if not start:
        raise InputError("The file holds only separators. It needs a header and rows of data.")
    return delimiter, start


def _sniff(lines: list[str]) -> list[str]:
    """Sniff lines singly: rows of decimal commas would outvote the semicolons of the header."""
    found = []
    with tempfile.TemporaryDirectory() as folder, connect() as database:
        for k, line in enumerate(lines):
            sample = Path(folder, f"{k}.csv")
            sample.write_text(line[:2000], "utf-8", errors="replace")
            query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)"
            found.append(database.execute(query, [literal_path(sample)]).fetchall()[0][0])
    return list(dict.fromkeys(found))


def _title_notes(above: list[str], delimiter: str, width: int) -> list[str]:
    records = list(_records(above, delimiter, strict=False))
    for line, fields in records:
        if sum(bool(field.strip() and readings(field)) for field in fields) >= width:
            raise InputError(
                f"Line {line} looks like data but lies above the header, line {len(above) + 1}. "
                f"Move the header to the top, or leave the line out with --skip-lines {line}."
            )
    if not records:
        return []
    title = short(above[records[0][0] - 1].strip())
    return [f"Took line {len(above) + 1} as the header, and skipped the text above it: {title}."]


def _blocks(
    records: Iterator[Record], selection: Selection
) -> Iterator[tuple[list[int], list[str]]]:
    """Yield line numbers with the used cells of those lines, after checking each line's shape."""
    width, used, unnamed = len(selection.names), itemgetter(*selection.used), selection.unnamed
    shortest = max(set(range(width)) - set(unnamed)) + 1
    unused = sorted(set(range(width)) - set(selection.used))
    labels = [] if selection.request.keep_totals else unused[:3]
    numbers: list[int] = []
    cells: list[str] = []
    for line, fields in records:
        if len(fields) != width:
            if len(fields) < shortest or "".join(fields[width:]).strip():
                raise _ragged(line, fields, width)
            fields += [""] * (width - len(fields))
        for k in unnamed:
            if fields[k].strip():
                raise selection.unnamed_error(k, f"line {line}", fields[k])
        for k in labels:
            if fields[k].strip(" :").lower() in _TOTALS:
                raise selection.totals_error("line", line, f"it is labelled {fields[k]!r}")
        numbers.append(line)
        cells += used(fields)
        if len(cells) >= _BLOCK:
            yield numbers, cells
            numbers, cells = [], []
    yield numbers, cells


def _converted(
    lines: list[int], cells: list[str], selection: Selection, numerals: Numerals
) -> Array:
    width = len(selection.used)

    def place(k: int) -> str:
        return f"Line {lines[k // width]}, column {selection.names[selection.used[k % width]]!r}"

    try:
        return numerals.convert(cells, place).reshape(-1, width)
    except NotANumber as error:
        (k,) = error.args
    j = k % width
    if any(cell.strip() and readings(cell) for cell in cells[j::width]):
        skip = f"--skip-lines {lines[k // width]}"
        advice = alternatives("Correct it", f"leave the line out (units, totals) with {skip}")
    else:
        drop = selection.drop_advice(selection.used[j])
        advice = alternatives("Encode text and dates as numbers", drop)
    raise InputError(f"{place(k)} holds {short(cells[k])}, which is not a number. {advice}")


def _ragged(line: int, fields: list[str], width: int) -> InputError:
    cause = ""
    if len(fields) > width:
        cause = " A comma inside a value needs quotes around it, and row names need a header too."
    return InputError(
        f"Line {line}, which starts with {short(fields[0])}, has {len(fields)} field(s) but the "
        f"header has {width}.{cause} Correct the file, or leave the line out with "
        f"--skip-lines {line}."
    )


def _not_text(request: Request) -> InputError:
    return InputError(
        f"The file is not {request.encoding.removesuffix('-sig')} text. Name its encoding, such "
        "as --encoding cp1252 or --encoding utf-16. Save a workbook as CSV first; a Parquet "
        "file's name must end in .parquet, and a gzipped one's in .gz."
    )
