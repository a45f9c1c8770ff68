"""A problem's parts, with every label and name resolved to a position."""

from typing import Any, NamedTuple

from penopt.losses import Loss
from penopt.model.data import Data
from penopt.penalties.base import Penalty


class Statement(NamedTuple):
    """A problem as the user stated it."""

    data: Data
    loss: Loss
    penalty: Penalty
    constraints: tuple[Any, ...]
    intercept: bool
    standardize: bool
