"""A progress bar for long work, shown only on a terminal or in a notebook."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE = 2.0  # seconds


def with_progress(items: Iterable[Item], total: int | None, label: str) -> Iterator[Item]:
    """Yield the items; a bar appears once the loop has proved slow."""
    began, remaining = time.monotonic(), iter(items)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    for done, item in enumerate(remaining, 1):
        yield item
        if watched and done != total and time.monotonic() - began > _PATIENCE:
            from tqdm import tqdm

            yield from tqdm(remaining, label, total, leave=False, initial=done)
