"""What a fit must remember of its training data in order to read new data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schema:
    """The names of the columns, if X was a data frame."""

    names: tuple[str, ...] | None = None
