"""The two-dimensional picture of a penalty's ball and the contours of the loss."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.plots.axes import as_plain_text, axes, legend_beside
from penopt.plots.section import Section
from penopt.results.fit import labels

_RADII = np.array([1, 2, 4, 5, 6, 7, 8]) / 3  # of the grey contours; the red one has radius 1
_LEAST_HEIGHT = 0.02  # spreads the contours where the solution is the point of least loss
_ROUNDING = 1e-12


def plot_geometry(
    problem: Any,
    ax: Any = None,
    *,
    lam: float | None = None,
    r: float | None = None,
    delta: float | None = None,
    columns: Any = (0, 1),
) -> Any:
    """Draw the ball Ω ≤ r touching a contour of the loss at the solution of one form.

    Both axes have the same scale, and the units in which Ω sees the coefficients.

    Parameters
    ----------
    problem : Problem
    lam, r, delta : float
        Exactly one, as in `Problem.solve`.
    columns : pair of int or str
        The two coefficients on the axes. The others are held at the solution, and so is the
        intercept of the centred columns.
    """
    if problem.data.responses > 1:
        raise InputError("plot_geometry draws a vector of coefficients, so it takes one response.")
    fit = problem.solve(lam=lam, r=r, delta=delta)
    radius = fit.r if r in (None, np.inf) else r
    names = labels(fit.feature_names, len(fit.coef))
    index, counting = _two_columns(names, columns), problem.penalty.degree == 0
    section = Section(problem, fit, index)
    ax, (x, y) = axes(ax), section.mesh(radius, square=not counting)
    points = np.stack(np.meshgrid(x, y), axis=-1)
    ax.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    ax.axvline(0, color="0.85", linewidth=0.8, zorder=0)
    _draw_ball(ax, x, y, np.apply_along_axis(section.penalty, -1, points), radius, thin=counting)
    _draw_contours(ax, x, y, np.apply_along_axis(section.loss, -1, points), fit.loss)
    ax.plot(*section.solution, "ko", label="solution" if fit.is_global else "local solution")
    if section.unpenalized is not None:
        ax.plot(*section.unpenalized, "k+", markersize=9, label="least loss")
    across, up = (names[j] + " (standardized)" * problem.standardize for j in index)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), aspect="auto" if counting else "equal")
    ax.set(xlabel=across, ylabel=up, title=repr(problem.penalty))
    as_plain_text(ax.title, ax.xaxis.label, ax.yaxis.label)
    legend_beside(ax)
    return ax


def _draw_contours(ax: Any, x: Array, y: Array, losses: Array, at_solution: float) -> None:
    least, most = losses.min(), losses.max()
    if least < most:
        height = (
            max(at_solution - least, _LEAST_HEIGHT * (np.median(losses) - least)) or most - least
        )
        ax.contour(x, y, losses, least + height * _RADII**2, colors="0.7", linewidths=0.7)
    if least < at_solution < most:
        ax.contour(x, y, losses, [at_solution], colors="tab:red", linewidths=1.5)
        ax.plot([], [], color="tab:red", label=f"L = {at_solution:.4g}")


def _draw_ball(ax: Any, x: Array, y: Array, values: Array, radius: float, thin: bool) -> None:
    colour, level = "tab:blue", radius + _ROUNDING * abs(radius)
    if thin:  # the ball of L0 is the plane, or parts of the axes
        inside = values <= level
        if inside.all():
            ax.axvspan(x[0], x[-1], color=colour, alpha=0.25)
        for draw, line in ((ax.axhline, inside[y == 0]), (ax.axvline, inside[:, x == 0])):
            if line.all():
                draw(0, color=colour, linewidth=4, alpha=0.5)
    else:
        values = np.where(np.isfinite(values), values, 2 * abs(level) + 1)
        if values.min() < level:
            ax.contourf(x, y, values, [-np.inf, level], colors=[colour], alpha=0.25)
        if values.min() < level < values.max():
            ax.contour(x, y, values, [level], colors=[colour], linestyles="solid")
    ax.fill([], [], color=colour, alpha=0.4, label=f"Ω ≤ {radius:.4g}")


def _two_columns(names: list[str], columns: Any) -> list[int]:
    p, positions = len(names), {name: j for j, name in enumerate(names)}
    try:
        first, second = (positions[c] if isinstance(c, str) else range(p)[c] for c in columns)
    except (KeyError, IndexError, TypeError, ValueError):
        first = second = 0
    if first == second:
        raise InputError(f"columns must name two of the {p} columns of X, not {columns!r}.")
    return [first, second]
