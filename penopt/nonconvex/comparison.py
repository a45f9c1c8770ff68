"""The cross-check for best subsets: both forms by branch and bound, and plain enumeration."""

import itertools
import math

import numpy as np

from penopt.analysis.crosscheck.report import NOT_EQUIVALENT, Report, Row
from penopt.analysis.methods import Methods, Options
from penopt.base.arrays import dense
from penopt.base.tolerances import TIE
from penopt.model.model import Model
from penopt.model.records import Form
from penopt.nonconvex.subsets import DEPENDENT
from penopt.results.fit import Fit

_MOST_ENUMERATED = 2000
_LARGEST_ENUMERATED = 200_000  # entries of X
_LEAST_SCALE = 1e-2  # of the null fit's scales; the plain sums here are no more exact


def compare(methods: Methods, forms: list[Form], tol: float, options: Options) -> Report:
    """Compare the forms at each strength, and explain each r that no λ selects."""
    rows = tuple(_row(methods, form, tol, options) for form in forms)
    how = (
        "Both forms by branch and bound, in separate searches; checked by enumeration where a "
        f"size has at most {_MOST_ENUMERATED} subsets and X at most {_LARGEST_ENUMERATED} entries."
    )
    return Report(rows, tol, how)


def _row(methods: Methods, form: Form, tol: float, options: Options) -> Row:
    model, nan = methods.model, math.nan
    r = form.value if form.kind == "r" else methods.solve(form, options).r
    ivanov, valid = methods.solve(Form("r", r), options), methods.lam_for(r, options)
    if valid.empty and form.kind == "r":
        note = _why_no_lam(methods, r, ivanov, options)
        return Row(nan, r, nan, nan, nan, nan, NOT_EQUIVALENT, (), note, nan, nan)
    lam = form.value
    if form.kind == "r":
        lam = (valid.lo + valid.hi) / 2 if valid.hi < math.inf else 2 * valid.lo
    tikhonov = methods.solve(Form("lam", lam), options)
    first, second = (methods.coordinates.from_data(f.coef, f.intercept) for f in (tikhonov, ivanov))
    least_size, sizes = (
        _LEAST_SCALE * model.scales.response,
        np.abs(second.coef * model.spreads).max(),
    )
    coef = np.abs((first.coef - second.coef) * model.spreads).max() / max(sizes, least_size)
    fitted = np.abs(model.evaluate(first).eta - model.evaluate(second).eta).max()
    values = [fit.loss + (lam * fit.r if fit.r else 0.0) for fit in (tikhonov, ivanov)]
    scale = max(values[1], _LEAST_SCALE * model.scales.loss)
    excess = (values[0] - values[1]) / scale
    off = ["tikhonov"] if excess > tol else ["ivanov"] if excess < -tol else []
    if abs(_enumerated(model, int(np.count_nonzero(ivanov.coef))) - ivanov.loss) > tol * scale:
        off = sorted({*off, "ivanov"})
    dual = nan if valid.empty else min(max(lam, valid.lo), valid.hi)
    if not off and not (dual == lam or abs(dual - lam) <= tol * max(lam, 1e-6 * scale)):
        off = ["tikhonov"]
    note = "; ".join(f"the {name.capitalize()} leg is off" for name in off)
    if not off:
        note = "several subsets tie" if coef > tol else f"λ from {valid.lo:.6g} to {valid.hi:.6g}"
    return Row(
        lam, r, dual, float(coef), float(fitted / model.scales.response), abs(excess),
        "disagree" if off else "agree", tuple(off), note, tikhonov.r, nan,
    )  # fmt: skip


def _why_no_lam(methods: Methods, r: float, ivanov: Fit, options: Options) -> str:
    if ivanov.r < r * (1 - TIE):
        return f"no λ: the penalty moves in steps, and the best subset has r = {ivanov.r:g}"
    below = methods.solve(Form("lam", math.inf), options)
    lam = below.loss / r
    while (above := methods.solve(Form("lam", lam), options)).r < r:
        below, lam = above, lam / 2
    while True:  # at the slope between two solutions, any corner between them wins
        lam = (below.loss - above.loss) / (above.r - below.r)
        middle = methods.solve(Form("lam", lam), options)
        if not below.r < middle.r < above.r:
            break
        below, above = (middle, above) if middle.r < r else (below, middle)
    return (
        f"no λ selects this size: the penalty is not convex, and at λ = {lam:.6g} the penalized "
        f"solution jumps from r = {below.r:g} to r = {above.r:g}"
    )


def _enumerated(model: Model, size: int) -> float:
    """Return the least loss over all subsets of a size, or NaN if there are too many."""
    if math.comb(model.p, size) > _MOST_ENUMERATED or model.n * model.p > _LARGEST_ENUMERATED:
        return math.nan
    root = np.sqrt(model.weights / 2) + np.zeros(model.n)
    matrix, means = model.design.explicit()
    A, y = root[:, None] * (dense(matrix) - means) / model.spreads, root * model.y
    blocks = (A[:, list(chosen)] for chosen in itertools.combinations(range(model.p), size))
    return min(
        np.sum((y - B @ np.linalg.lstsq(B, y, rcond=DEPENDENT / 10)[0]) ** 2) for B in blocks
    )
