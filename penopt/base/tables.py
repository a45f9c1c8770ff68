"""Tables for results: aligned text, and pandas frames on request."""

from collections.abc import Mapping, Sequence
from typing import Any


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Align the first ``left`` columns to the left and the others to the right."""
    lines = [header, *rows]
    widths = [max(len(line[k]) for line in lines) for k in range(len(header))]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if k < left else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def short(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}…")


def listing(items: Sequence[Any], most: int = 20) -> str:
    shown = ", ".join(short(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown + (f" and {len(items) - most} more" if len(items) > most else "")


def data_frame(columns: Mapping[str, Any], index: Sequence[Any] | None = None) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame() needs pandas. Install it: pip install pandas") from error
    return pandas.DataFrame(dict(columns), index=index)
