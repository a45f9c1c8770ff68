"""Choosing the strength: by cross-validation over λ or r, or by a criterion."""

from penopt.selection.choice import Selection
from penopt.selection.result import CrossValidation
from penopt.selection.splits import WalkForward, read_splits

__all__ = ["CrossValidation", "Selection", "WalkForward", "read_splits"]
