"""Tables of numbers from files as people save them. Nothing is left out without a word."""

from penopt.base.errors import InputError
from penopt.cli.reading.columns import Request
from penopt.cli.reading.formats import read_sheet
from penopt.cli.reading.table import Table, build_table

__all__ = ["Request", "Table", "read_table"]


def read_table(path: str, request: Request) -> Table:
    """Read delimited text, which may be gzipped, Parquet, xlsx, or "-" for standard input."""
    sheet = read_sheet(path, request)
    try:
        return build_table(sheet, request)
    except InputError as error:  # the cause may lie in what was skipped, such as another sheet
        raise InputError("\n".join([str(error), *sheet.notes])) from None
