"""DuckDB, confined to local files."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from penopt.base.errors import InputError


@contextmanager
def connect() -> Iterator[Any]:
    """Open an in-memory database that can neither fetch nor load an extension."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise InputError(f"The file cannot be read: {str(error).splitlines()[0]}") from None


def literal_path(path: str | os.PathLike[str]) -> str:
    """Spell a path so that DuckDB takes it for neither a URL nor a pattern."""
    return glob.escape(os.path.abspath(path))
