"""The verdict: an objective less a dual value, plus the rounding of both, against the tolerance.

One bound D on the Tikhonov problem serves all three forms: D − λr bounds the Ivanov problem and
(D − δ)/λ the Morozov problem.
"""

import math
from dataclasses import dataclass

import numpy as np

from penopt.base.arrays import TINY, Values
from penopt.base.tolerances import FEW_ROUNDINGS, KKT_FACTOR, NEARLY_EXACT, WORST_GAP
from penopt.model.model import Model
from penopt.model.records import Bound, Form, Measured
from penopt.model.typical import kink_size


@dataclass(frozen=True)
class Certificate:
    """How far an answer is from optimal. The first three measures are free of units.

    Attributes
    ----------
    ok : bool
        Whether the answer is feasible and optimal within the tolerance. Also ``bool(self)``.
    gap : float
        An upper bound on (objective − optimum) / objective, with the loss measured from its
        infimum; NaN if none can be had.
    kkt : float
        The largest violation of the optimality conditions, relative to the largest gradient
        that the answer's residuals could give the coefficient's column.
    infeasibility : float
        The largest relative violation of a constraint, the bound r or δ included.
    loss, r : float
        L and Ω at the answer.
    objective, lower_bound : float
        What the form minimizes, at the answer, and a bound below its optimum.
    guarantee : str
        As in `Fit`.
    """

    ok: Values
    gap: Values
    kkt: Values
    infeasibility: Values
    loss: Values
    r: Values
    objective: Values = math.nan
    lower_bound: Values = math.nan
    guarantee: str = "global"

    def __bool__(self) -> bool:
        return bool(self.ok)

    def __str__(self) -> str:
        return f"{'optimal' if self.ok else 'NOT optimal'}: {self.measures}"

    @property
    def measures(self) -> str:
        return (
            f"relative gap {self.gap:.1e}, KKT residual {self.kkt:.1e}, "
            f"infeasibility {self.infeasibility:.1e}"
        )


def verdict(model: Model, form: Form, point: Measured, bound: Bound, tol: float) -> Certificate:
    """Judge a point, or a stack of Tikhonov solutions, against a bound."""
    lam, kkt, violation = bound.lam, bound.kkt, point.violation
    if stacked := isinstance(lam, np.ndarray):
        spent, rounding = lam * point.penalty, point.loss_rounding + lam * point.penalty_rounding
    else:  # 0·∞ counts as 0
        spent = lam * point.penalty if lam else 0.0
        rounding = point.loss_rounding + (lam * point.penalty_rounding if lam else 0.0)
    # Only an infeasible point can lie below the bound.
    gap = abs(point.excess + spent - bound.value) + rounding
    # The gap that one rounding of each coefficient can cause, where that has been worked out.
    resolution = 0.0
    if point.resolution is not None:
        resolution = (
            4 * (rounding + bound.rounding) + point.resolution[0] + lam * point.resolution[1]
        )
    if form.kind == "lam":
        objective, size = point.loss + spent, point.excess + abs(spent)
    elif form.kind == "r":
        objective, size, unspent = point.loss, point.excess, form.value - point.penalty
        gap += lam * abs(unspent) if lam else 0.0
        miss = _miss(form.value, point.penalty, point.penalty_resolution)
        if unspent < 0:
            violation = max(violation, miss)
        elif lam:  # a tiny r hardly moves the loss, so the gap would not notice an unspent budget
            kkt = max(kkt, miss)
    else:
        objective, size = point.penalty, abs(spent)
        gap += abs(form.value - point.loss) + FEW_ROUNDINGS * abs(model.least_loss)
        resolution += 4 * FEW_ROUNDINGS * abs(model.least_loss)
        if point.loss > form.value:
            room = max(form.value - model.least_loss, model.nearly_exact_loss, TINY)
            violation = max(violation, max(point.loss - form.value - resolution, 0.0) / room)
    if form.kind == "delta":
        relative, absolute = gap / max(size, TINY), gap / lam if lam else math.inf
    else:
        least = model.nearly_exact_loss
        if point.resolution is not None and point.excess <= least:  # Ω may be all rounding too
            least += 8 * (lam * point.penalty_resolution + bound.rounding) / WORST_GAP
        relative = gap / np.maximum(size, least)
        absolute = gap + FEW_ROUNDINGS * abs(model.least_loss)
    small = (relative <= tol) | ((relative <= WORST_GAP) & (gap <= resolution))
    ok = small & (kkt <= KKT_FACTOR * tol) & (violation <= tol)
    if not stacked:
        ok, relative = bool(ok), float(relative) if relative < math.inf else math.nan
    return Certificate(
        ok, relative, kkt, violation, point.loss, point.penalty, objective, objective - absolute,
        bound.guarantee,
    )  # fmt: skip


def least_penalty_verdict(
    model: Model, point: Measured, least: float, kkt: float, tol: float
) -> Certificate:
    """Judge a Morozov solution at an end of the frontier, where Ω is at least ``least``.

    No finite multiplier of the bound on the loss exists there, so `verdict` does not apply.
    """
    gap = abs(point.penalty - least) + point.penalty_rounding
    resolution = 4 * point.penalty_resolution
    size = max(abs(point.penalty), resolution / WORST_GAP, NEARLY_EXACT * kink_size(model))
    relative = gap / size
    ok = (relative <= tol or gap <= resolution) and point.violation <= tol
    value = point.penalty
    return Certificate(
        bool(ok), relative, kkt, point.violation, point.loss, value, value, value - gap
    )


def _miss(limit: float, value: float, resolution: float) -> float:
    """Return the relative distance of a value from its limit, beyond rounding."""
    if not abs(value - limit) < math.inf:
        return 0.0 if value == limit else math.inf
    return max(abs(value - limit) - resolution, 0.0) / max(abs(value), abs(limit), TINY)
