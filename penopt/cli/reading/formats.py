"""From a file to its header and cells, through the library for its format."""

import csv
import gzip
import importlib
import io
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from penopt.base.errors import InputError
from penopt.base.tables import listing
from penopt.cli.reading.columns import Request, Sheet
from penopt.cli.reading.delimited import TEXT, read_delimited

_UNSUPPORTED = {
    ".xls": "old Excel", ".xlsb": "binary Excel", ".ods": "OpenDocument", ".numbers": "Numbers",
    ".json": "JSON", ".jsonl": "JSON", ".xml": "XML", ".html": "HTML", ".pdf": "PDF",
    ".zip": "zip", ".bz2": "bzip2", ".xz": "xz", ".zst": "Zstandard", ".tar": "tar",
    ".feather": "Feather", ".arrow": "Arrow", ".h5": "HDF5", ".pkl": "pickle", ".npy": "NumPy",
    ".npz": "NumPy", ".mat": "MATLAB", ".rds": "R", ".rda": "R", ".rdata": "R", ".dta": "Stata",
    ".sav": "SPSS", ".sas7bdat": "SAS", ".arff": "ARFF", ".sqlite": "SQLite",
}  # fmt: skip
_SUPPORTED = "delimited text such as CSV, and files that end in .gz, .parquet or .xlsx"


def read_sheet(path: str, request: Request) -> Sheet:
    suffix = Path(path).suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(
            f"The {_UNSUPPORTED[suffix]} format ({suffix}) is not supported. penopt reads "
            f"{_SUPPORTED}. Save the table as one of these."
        )
    read = {".parquet": _parquet, ".pq": _parquet, ".xlsx": _workbook, ".xlsm": _workbook}
    if request.sheet is not None and read.get(suffix) is not _workbook:
        raise InputError("--sheet has no effect on a file that is not .xlsx.")
    # Libraries get an open file, since they could take a name for a pattern or a URL.
    with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
        if suffix in read:
            return read[suffix](file, request)
        try:
            raw: Any = gzip.open(file) if suffix == ".gz" else file  # noqa: SIM115
            return read_delimited(io.TextIOWrapper(raw, request.encoding), request)
        except UnicodeError:
            raise InputError(
                f"The file is not {request.encoding.removesuffix('-sig')} text. Name its encoding, "
                f"such as --encoding cp1252 or --encoding utf-16. penopt reads {_SUPPORTED}."
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is not a whole gzip file: {error}") from None


def _parquet(file: Any, request: Request) -> Sheet:
    parquet, arrow = _library("pyarrow.parquet", "parquet"), _library("pyarrow", "parquet")
    try:
        table = parquet.ParquetFile(file).read()
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet: {error}") from None
    kept = np.array([not request.skips(k + 1) for k in range(len(table))], dtype=bool)
    kinds = arrow.types
    numeric = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean)
    textual = (kinds.is_string, kinds.is_large_string, kinds.is_string_view, kinds.is_dictionary)

    def cells(k: int) -> Any:
        column = table.column(k)
        if any(test(column.type) for test in numeric):
            return column.cast("float64", safe=False).to_numpy()[kept]
        if any(test(column.type) for test in textual):
            return np.array(["" if v is None else str(v) for v in column.to_pylist()], TEXT)[kept]
        return column.type

    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return Sheet(
        table.column_names, cells, np.flatnonzero(kept) + 1, "row", [], None,
        row_names=[k for k, name in enumerate(table.column_names) if name in index],
        factors=[k for k, kind in enumerate(table.schema.types) if kinds.is_dictionary(kind)],
    )  # fmt: skip


def _workbook(file: Any, request: Request) -> Sheet:
    """Read a worksheet as delimited text, so that titles and totals are found in the same way."""
    openpyxl = _library("openpyxl", "xlsx")
    try:
        sheets = {each.title: each for each in openpyxl.load_workbook(file, data_only=True)}
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"The file cannot be read as an xlsx workbook: {error}") from None
    name = next(iter(sheets), "") if request.sheet is None else request.sheet
    choice = f"The workbook has the sheets {listing(list(sheets))}; choose one with --sheet."
    if name not in sheets:
        raise InputError(f"There is no sheet {name!r}. {choice}")

    def written(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", request.decimal or ".")
        return "" if cell is None else " ".join(str(cell).split())

    text = io.StringIO(newline=None)
    csv.writer(text).writerows(map(written, row) for row in sheets[name].values)
    text.seek(0)
    sheet = read_delimited(text, replace(request, delimiter=","))
    if len(sheets) > 1 and request.sheet is None:
        sheet.notes.append(f"Read the sheet {name!r}. {choice}")
    return sheet


def _library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f'This format needs {package}: pip install "penopt[{extra}]"') from None
