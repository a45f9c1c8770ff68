"""The sizes of coefficients, Ω and λ that a model's data calls for."""

import math

import numpy as np

from penopt.base.arrays import Array
from penopt.model.model import Model, once_per_model
from penopt.model.records import Form, Solution

NEGLIGIBLE_LAM = 1e-11  # of the typical one; near it the loss stops falling, to rounding
_FIRST_SHARE = 0.15


@once_per_model
def typical_coef(model: Model) -> Array:
    return _sized(model, -model.steps * model.evaluate(model.start()).gradient)


@once_per_model
def typical_penalty(model: Model) -> float:
    """Return a positive number of the size by which Ω varies, on the columns cheapest to use."""
    return _least_variation(model, 1.0) or 1.0


@once_per_model
def kink_size(model: Model) -> float:
    """Return the typical Ω without its smooth part, which dwarfs a kink at 0 where y is large.

    Small errors in the coefficients show in Ω at this rate. With no kink it is the typical Ω.
    """
    near, nearer = (_least_variation(model, share) / share for share in (1e-10, 1e-11))
    linear = abs(nearer - near) < 0.1 * near
    return min(nearer, typical_penalty(model)) if linear else typical_penalty(model)


def typical_lam(model: Model) -> float:
    return model.scales.loss / typical_penalty(model)


@once_per_model
def strong_lam(model: Model) -> float:
    """Return a λ near lam_max. On wide data it is far above the typical one, and quicker."""
    penalty, levels = model.penalty, [typical_lam(model)]
    descent = -model.evaluate(model.start()).gradient
    if penalty.built_in and penalty.provides("dual_norm"):
        levels.append(float(penalty.dual_norm(descent)))
    elif penalty.plain:  # each direction b gives lam_max ≥ descentᵀb / Ω(b)
        urgency = np.abs(descent) / model.spreads
        for least in np.sort(urgency)[-(8 ** np.arange(int(math.log(model.p, 8)) + 1))]:
            coef = _sized(model, model.steps * descent * (urgency >= least))
            levels.append(float(descent @ coef) / (float(penalty.value(coef)) or math.inf))
    return max(level for level in levels if level < math.inf)


def starting_lam(model: Model, form: Form, start: Solution) -> float:
    """Return the form's own λ; under a limit, that of the start if it has a usable one."""
    if form.kind == "lam":
        return form.value
    return start.lam if 0 < start.lam < np.inf else first_lam(model, form)


def first_lam(model: Model, form: Form) -> float:
    """Start below lam_max. On raw columns that is far off, but λ·r is under the null loss too."""
    lam = _FIRST_SHARE * strong_lam(model)
    if form.kind == "r" and form.value > 0 and model.penalty.vanishes_at_zero:
        return min(
            lam, max(2 * _FIRST_SHARE * model.scales.loss / form.value, NEGLIGIBLE_LAM * lam)
        )
    return lam


def variation(model: Model, coef: Array) -> float:
    """Return the range of Ω over 0 and two points of this size."""
    rough = np.abs(coef) * np.cos(np.arange(model.p))
    values = np.array([model.penalty.value(b) for b in (coef, rough, 0 * rough)])
    values = values[np.isfinite(values)]
    return float(np.ptp(values)) if values.size else 0.0


def _sized(model: Model, direction: Array) -> Array:
    size = math.sqrt(np.sum(model.design.shares * model.design.predict(direction) ** 2))
    if size > 0:
        return direction * (model.scales.response / size)
    return model.scales.response / model.spreads * np.cos(np.arange(model.p))


def _least_variation(model: Model, share: float) -> float:
    sizes = [variation(model, share * typical_coef(model))]
    if model.spreads.max() > 10 * model.spreads.min():
        sizes.append(variation(model, share * _sized(model, typical_coef(model) / model.steps)))
    return min((size for size in sizes if size), default=0.0)
