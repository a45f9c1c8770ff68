"""Curves against a strength or a mixing weight."""

from typing import Any

import numpy as np

from penopt.analysis.crosscheck.report import NOT_EQUIVALENT, Report
from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.tables import listing
from penopt.plots.axes import AXIS, as_plain_text, axes, drawable, legend_beside, strength_axis
from penopt.results.fit import labels, response_labels
from penopt.results.path import Path
from penopt.selection import CrossValidation

_MOST_NAMED = 10  # the colours of matplotlib's cycle
_MOST_MARKED = 35  # points on a line
_ROUNDING = 1e-12


def plot_path(path: Path, ax: Any = None, *, against: str = "lam", response: Any = None) -> Any:
    """Draw each coefficient against "lam" or "r". The legend names the ten largest.

    A standardized path is drawn in standardized units, and best subsets as separate points.
    Of a matrix, the L2 norm of each row is drawn, or the column named ``response``,
    such as a class or "y0".
    """
    if against not in AXIS:
        raise InputError(f'against must be "lam" or "r", not {against!r}.')
    coef, meaning = _drawn(path, response)
    ax, strengths, scale = axes(ax), getattr(path, against), path.scale
    order = drawable(strengths)
    x, coef = strengths[order], coef[order] * (1.0 if scale is None else scale)
    names, sizes = labels(path.feature_names, coef.shape[1]), np.abs(coef).max(axis=0, initial=0.0)
    used = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    named, style = np.sort(used[:_MOST_NAMED]), "o" if _counts_columns(path) else _joined(x)
    ax.axhline(0, color="black", linewidth=0.6)
    if len(used) > _MOST_NAMED:
        ax.plot(x, coef[:, used[_MOST_NAMED:]], style, color="0.75", linewidth=0.7, markersize=3)
    if len(named):
        lines = ax.plot(x, coef[:, named], style, markersize=5)
        texts = legend_beside(ax, lines, ["name"] * len(lines)).get_texts()
        for text, j in zip(texts, named, strict=True):  # a legend skips labels that start with _
            text.set_text(names[j])
        as_plain_text(*texts)
    strength_axis(ax, against, x)
    as_plain_text(ax.set_ylabel(meaning.format("standardized " * (scale is not None), response)))
    return ax


def plot_cross_check(report: Report, ax: Any = None) -> Any:
    """Draw r against λ, with the point that each leg of a cross-check found."""
    ax = axes(ax)
    lam, r, dual, tikhonov, fista = np.array(
        [(row.lam, row.r, row.lam_dual, row.r_tikhonov, row.r_fista) for row in report.rows]
    ).T
    order = drawable(lam)
    # Best subsets have no FISTA leg. Their r jumps, so a line would pass through false pairs.
    joining = "-" if np.isfinite(fista).any() else "."
    ax.plot(lam[order], r[order], joining, color="0.6", linewidth=1, label="certified pairs")
    for x, y, label, marker, size in (
        (lam, tikhonov, "Tikhonov: r at its solution", "o", 11),
        (dual, r, "Ivanov: λ from its multiplier", "x", 7),
        (lam, fista, "FISTA: r at its solution", "+", 15),
    ):
        if np.isfinite(x + y).any():
            ax.plot(x, y, marker, markersize=size, fillstyle="none", label=label)
    verdicts = np.array([row.verdict for row in report.rows])
    for verdict, colour in (("disagree", "tab:red"), ("inconclusive", "tab:purple")):
        if (marked := verdicts == verdict).any():
            style = {"markersize": 20, "fillstyle": "none", "color": colour, "label": verdict}
            ax.plot(lam[marked], r[marked], "s", **style)
    for k, skipped in enumerate(r[verdicts == NOT_EQUIVALENT]):
        label = "_nolegend_" if k else "no λ selects this r"
        ax.axhline(skipped, color="tab:red", linestyle=":", label=label)
    strength_axis(ax, "lam", lam[order])
    ax.set(ylabel=AXIS["r"], title=f"Cross-check: {report.verdict}")
    ax.legend(frameon=False, labelspacing=0.9)
    return ax


def plot_cross_validation(result: CrossValidation, ax: Any = None) -> Any:
    """Draw the validation score with a band of one standard error, and both rules' choices."""
    ax, order = axes(ax), drawable(result.grid)
    order = order[np.isfinite(result.mean[order])]
    x, mean, se = result.grid[order], result.mean[order], result.se[order]
    (line,) = ax.plot(x, mean, _joined(x), label="mean ± standard error")
    ax.fill_between(x, mean - se, mean + se, color=line.get_color(), alpha=0.2, linewidth=0)
    symbol = "λ" if result.over == "lam" else "r"
    for strength, name, style in (
        (result.strength_min, "best mean", "--"),
        (result.strength_1se, "one-standard-error rule", ":"),
    ):
        label = f"{name}: {symbol} = {strength:.4g}"
        ax.axvline(strength, color="black", linewidth=1, linestyle=style, label=label)
    strength_axis(ax, result.over, x)
    ax.set_ylabel(f"validation {result.scoring}")
    ax.legend()
    return ax


def plot_profile(result: Any, ax: Any = None) -> Any:
    """Draw V(α), the least objective at each mixing weight, of a generalized regression."""
    ax, profile = axes(ax), result.profile()
    ax.plot(profile.alpha, profile.objective, label="V(α)")
    low, high = max(np.min(profile.alpha), 0.0), min(np.max(profile.alpha), 1.0)
    if low < high:
        ax.axvspan(low, high, color="0.9", label="elastic net, 0 ≤ α ≤ 1")
    ax.plot(result.alpha, result.objective, "o", label=f"chosen: α = {result.alpha:.4g}")
    ax.set(xlabel="α (mixing weight)", ylabel="least objective")
    ax.legend()
    return ax


def _drawn(path: Path, response: Any) -> tuple[Array, str]:
    """Return a value for each strength and column of X, and the template of their label."""
    if response is None and path.coef.ndim == 2:
        return path.coef, "{}coefficient"
    if response is None:
        return np.linalg.norm(path.coef, axis=2), "L2 norm of {}coefficients"
    names = response_labels(path._schema, path.coef[0, 0].size)
    if path.coef.ndim == 2 or str(response) not in names:
        known = "has one response" if path.coef.ndim == 2 else f"has {listing(names)}"
        raise InputError(f"There is no response {response!r} to choose. The path {known}.")
    return path.coef[:, :, names.index(str(response))], "{}coefficient for {}"


def _joined(x: Array) -> str:
    return ".-" if len(x) <= _MOST_MARKED else "-"


def _counts_columns(path: Path) -> bool:
    """Tell whether Ω is a multiple of the number of non-zeros, so that solutions jump."""
    if path.coef.ndim > 2:
        return False
    counts = np.count_nonzero(path.coef, axis=1)
    prices = path.r[counts > 0] / counts[counts > 0]
    varied = len(np.unique(path.coef[counts > 0], axis=0)) > 1
    return bool(np.allclose(prices, prices[0] if varied else 1.0, rtol=_ROUNDING, atol=0))
