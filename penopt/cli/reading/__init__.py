"""Tables of numbers from files as people save them. Nothing is left out without a word."""

from penopt.cli.reading.delimited import read_delimited
from penopt.cli.reading.parquet import read_parquet
from penopt.cli.reading.table import Request, Table

__all__ = ["Request", "Table", "read_table"]


def read_table(path: str, request: Request) -> Table:
    """Read a Parquet file, a delimited text file that may be gzipped, or "-" for standard input."""
    read = read_parquet if path.lower().endswith((".parquet", ".pq")) else read_delimited
    return read(path, request)
