"""Parquet files."""

import numpy as np

from penopt.base.errors import InputError
from penopt.cli.reading.database import connect, literal_path
from penopt.cli.reading.table import Request, Selection, Table, alternatives


def read_parquet(path: str, request: Request) -> Table:
    open(path, "rb").close()  # for the system's own words on a missing file or a folder
    with connect() as database:
        file = [literal_path(path)]
        # The schema has the true names: a query renames those that differ only in letter case.
        schema = database.execute("SELECT name, num_children FROM parquet_schema(?)", file)
        selection = Selection(_top_level(schema.fetchall()), request)
        result = database.execute("FROM read_parquet(?, hive_partitioning = false)", file)
        types = [str(column[1]) for column in result.description]
        columns = list(result.fetchnumpy().values())
    rows = np.arange(1, len(columns[0]) + 1)
    if len(rows):
        for k in selection.unnamed:
            raise selection.unnamed_error(k, "row 1", str(columns[k][0]))
    for k in selection.used:
        if columns[k].dtype.kind not in "fiub":
            advice = alternatives("Encode text and dates as numbers", selection.drop_advice(k))
            raise InputError(f"Column {selection.names[k]!r} has type {types[k]}. {advice}")
    values = np.array([np.ma.filled(columns[k].astype(float), np.nan) for k in selection.used]).T
    kept = ~np.isin(rows, request.skip_lines)
    return selection.table(values[kept], rows[kept], "row", [])


def _top_level(schema: list[tuple[str, int | None]]) -> list[str]:
    """Return the columns' names from the schema tree, which is listed depth first."""
    names, nested = [], 0
    for name, children in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names
