"""Curves against a strength or a mixing weight."""

from typing import Any

import numpy as np

from penopt.analysis.crosscheck.report import NOT_EQUIVALENT, Report
from penopt.base.errors import InputError
from penopt.plots.axes import AXIS, as_plain_text, axes, drawable, legend_beside, strength_axis
from penopt.results.fit import labels
from penopt.results.path import Path
from penopt.selection import CrossValidation

_MOST_NAMED = 10  # the colours of matplotlib's cycle


def plot_path(path: Path, ax: Any = None, *, against: str = "lam") -> Any:
    """Draw each coefficient against "lam" or "r". The legend names the ten largest."""
    if against not in AXIS:
        raise InputError(f'against must be "lam" or "r", not {against!r}.')
    ax, strengths = axes(ax), getattr(path, against)
    order = drawable(strengths)
    x, coef = strengths[order], path.coef[order]
    names, sizes = labels(path.feature_names, coef.shape[1]), np.abs(coef).max(axis=0, initial=0.0)
    used = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    named, marker = np.sort(used[:_MOST_NAMED]), "." if len(x) <= 35 else None
    ax.axhline(0, color="black", linewidth=0.6)
    if len(used) > _MOST_NAMED:
        ax.plot(x, coef[:, used[_MOST_NAMED:]], color="0.75", linewidth=0.7)
    if len(named):
        lines = ax.plot(x, coef[:, named], marker=marker)
        texts = legend_beside(ax, lines, ["name"] * len(lines)).get_texts()
        for text, j in zip(texts, named, strict=True):  # a legend skips labels that start with _
            text.set_text(names[j])
        as_plain_text(*texts)
    strength_axis(ax, against, x)
    ax.set_ylabel("coefficient")
    return ax


def plot_cross_check(report: Report, ax: Any = None) -> Any:
    """Draw r against λ, with the point that each leg of a cross-check found."""
    ax = axes(ax)
    lam, r, dual, tikhonov, fista = np.array(
        [(row.lam, row.r, row.lam_dual, row.r_tikhonov, row.r_fista) for row in report.rows]
    ).T
    order = drawable(lam)
    ax.plot(lam[order], r[order], color="0.6", linewidth=1, label="certified pairs")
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
    """Draw the validation loss with a band of one standard error, and both rules' choices."""
    ax, order = axes(ax), drawable(result.grid)
    order = order[np.isfinite(result.mean[order])]
    x, mean, se = result.grid[order], result.mean[order], result.se[order]
    (line,) = ax.plot(x, mean, marker="." if len(x) <= 35 else None, label="mean ± standard error")
    ax.fill_between(x, mean - se, mean + se, color=line.get_color(), alpha=0.2, linewidth=0)
    symbol = "λ" if result.over == "lam" else "r"
    for strength, name, style in (
        (result.strength_min, "least loss", "--"),
        (result.strength_1se, "one-standard-error rule", ":"),
    ):
        label = f"{name}: {symbol} = {strength:.4g}"
        ax.axvline(strength, color="black", linewidth=1, linestyle=style, label=label)
    strength_axis(ax, result.over, x)
    ax.set_ylabel("validation loss")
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
