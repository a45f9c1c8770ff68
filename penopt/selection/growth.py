"""Where a default grid needs more values of λ, given the scores along it."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.selection.result import Curve

MOST_ROUNDS = 12
_GROWTH = 100.0  # the factor by which one round moves an end
_FLAT = 1e-4  # an end is flat if its last decade changes the score by less than this share
# Where rows can be fitted exactly the score falls for ever, so a share of its range ends the
# search. A likelihood falls like λ, and a squared residual like λ².
_EXACT_LIKELIHOOD, _EXACT_RESIDUALS = 1e-6, 1e-14
_WEAK_COLUMN = 0.1  # a useful column enters by this share of lam_max, if all are of one size
# A grid that the spectrum stretched past this ratio gets values between the best's neighbours,
# unless its steps are fine already.
_USUAL_SPAN, _FINE_STEP = 1e6, 2.0


class Growth:
    """Proposes values of λ for a problem, beside a descending geometric grid of two or more."""

    def __init__(self, whole: Any, lams: Array, options: dict[str, Any]) -> None:
        self._whole, self._top, self._options = whole, lams[0], options
        self._exact = _EXACT_RESIDUALS if whole.loss.of_residuals else _EXACT_LIKELIHOOD
        coarsest = max(_USUAL_SPAN ** (1 / (len(lams) - 1)), _FINE_STEP)
        self._step = min(lams[0] / lams[1], coarsest)

    def further(self, lams: Array, curve: Curve, rule: str) -> Array:
        """Return the values to score next, or none. ``curve`` is in the order of ``lams``."""
        ratios = self._step ** np.arange(1, max(self._steps_in(_GROWTH), 1) + 1)
        falling = curve.is_best[-1] and not self._is_flat(lams, curve.error, -1)
        if falling or self._hides_columns(lams[-1]):
            return lams[-1] / ratios
        rising = curve.chosen[rule] == 0 and not self._is_flat(lams, curve.error, 0)
        if rising and not math.isclose(*self._losses([lams[0], 2 * lams[0]])):  # not the null fit
            return lams[0] * ratios[::-1]
        best = curve.chosen["min"]
        gaps = pairwise(lams[max(best - 1, 0) : best + 2])
        return np.concatenate(
            [np.geomspace(a, b, self._steps_in(a / b) + 1)[1:-1] for a, b in gaps]
        )

    def _is_flat(self, lams: Array, error: Array, end: int) -> bool:
        decades = np.abs(np.log10(lams / lams[end]))
        last = error[decades <= min(decades[decades > 0], key=lambda far: abs(far - 1))]
        spread = np.ptp(error[np.isfinite(error)])
        return bool(np.ptp(last) <= max(_FLAT * abs(error[end]), self._exact * spread))

    def _hides_columns(self, lam: float) -> bool:
        """Tell whether λ can still keep a useful column out, so that a flat end is a plateau."""
        degree = self._whole.penalty.degree
        if degree == 0:  # λ is a column's price, and even noise lowers the loss by L/n
            return lam > max(self._losses([lam])[0] / self._whole.data.n, self._exact * self._top)
        sizes = self._whole.model.spreads
        return lam > _WEAK_COLUMN * self._top * (sizes.min() / sizes.max()) ** (degree or 1)

    def _losses(self, lams: list[float]) -> Array:
        return self._whole.path(lam=lams, **self._options).loss

    def _steps_in(self, ratio: float) -> int:
        return round(math.log(ratio, self._step))
