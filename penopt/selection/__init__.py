"""Choosing the strength: splits of the rows, and cross-validation over λ or r."""

from penopt.selection.result import CrossValidation
from penopt.selection.splits import WalkForward, read_splits

__all__ = ["CrossValidation", "WalkForward", "read_splits"]
