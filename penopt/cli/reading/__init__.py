"""Tables of numbers from files as people save them. Nothing is left out without a word."""

from penopt.cli.reading.columns import Request
from penopt.cli.reading.formats import read_sheet
from penopt.cli.reading.table import Table, build_table

__all__ = ["Request", "Table", "read_table"]


def read_table(path: str, request: Request) -> Table:
    """Read delimited text, which may be gzipped, Parquet, xlsx, or "-" for standard input."""
    return build_table(read_sheet(path, request), request)
