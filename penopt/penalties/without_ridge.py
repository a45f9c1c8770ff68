"""A penalty less its ridge terms, which have no slope where the penalty vanishes."""

import numpy as np

from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed, Scaled, Sum
from penopt.penalties.elastic_net import L1L2


def without_ridge(penalty: Penalty) -> Penalty | None:
    """Return the rest of a built-in penalty: itself if it has no ridge term, None if only such."""
    if isinstance(penalty, Scaled):
        rest = without_ridge(penalty.inner)
        return penalty if rest is penalty.inner else rest and penalty.factor * rest
    if isinstance(penalty, Sum):
        parts = [part for part in map(without_ridge, penalty.parts) if part is not None]
        if parts == list(penalty.parts):
            return penalty
        return sum(parts[1:], parts[0]) if parts else None
    if (weights := penalty.l1_l2()) is not None and np.any(weights[1]):
        return L1L2(weights[0], 0.0) if np.any(weights[0]) else None
    if isinstance(penalty, Composed) and without_ridge(penalty.outer) is None:
        return None
    return None if (penalty.degree or 1) > 1 else penalty
