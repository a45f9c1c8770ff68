"""The two-dimensional picture of a penalty's ball and the contours of the loss."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.plots.axes import as_plain_text, axes, legend_beside
from penopt.problem import Problem
from penopt.results.fit import Fit, labels

_MESH = 121
_COSTLY_MESH = 41  # for a user's penalty, whose values may come from CVXPY, or for many rows


def plot_geometry(
    problem: Problem,
    ax: Any = None,
    *,
    lam: float | None = None,
    r: float | None = None,
    delta: float | None = None,
    columns: Any = (0, 1),
) -> Any:
    """Draw the ball Ω ≤ r touching a contour of the loss at the solution of one form.

    Parameters
    ----------
    lam, r, delta : float
        Exactly one, as in `Problem.solve`.
    columns : pair of int or str
        The two coefficients on the axes. The others are held at the solution, and so is the
        intercept of the centred columns.
    """
    fit = problem.solve(lam=lam, r=r, delta=delta)
    radius = fit.r if r in (None, np.inf) else r
    section = _Section(problem, fit, _two_columns(problem, columns))
    ax, (x, y) = axes(ax), section.mesh(radius)
    losses, values = section.losses(x, y), section.penalties(x, y)
    ax.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    ax.axvline(0, color="0.85", linewidth=0.8, zorder=0)
    _draw_ball(ax, x, y, values, radius, thin=problem.penalty.degree == 0)
    least, most = losses.min(), losses.max()
    if least < most:
        step = np.sqrt(max(fit.loss - least, (most - least) / 200)) / 3
        ax.contour(
            x, y, losses, least + (step * np.r_[1, 2, 4:9]) ** 2, colors="0.7", linewidths=0.7
        )
    if least < fit.loss < most:
        ax.contour(x, y, losses, [fit.loss], colors="tab:red", linewidths=1.5)
        ax.plot([], [], color="tab:red", label=f"L = {fit.loss:.4g}")
    ax.plot(*section.solution, "ko", label="solution" if fit.is_global else "local solution")
    if section.unpenalized is not None:
        ax.plot(*section.unpenalized, "k+", markersize=9, label="least loss")
    names = labels(problem.feature_names, len(fit.coef))
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), title=repr(problem.penalty))
    ax.set(xlabel=names[section.index[0]], ylabel=names[section.index[1]])
    as_plain_text(ax.title, ax.xaxis.label, ax.yaxis.label)
    legend_beside(ax)
    return ax


class _Section:
    """L and Ω on the plane through a solution along two coefficients, in the data's units."""

    def __init__(self, problem: Problem, fit: Fit, index: list[int]) -> None:
        self.model, self.index, self.solution = problem.model, index, fit.coef[index]
        fitted = problem.coordinates.from_data(fit.coef, fit.intercept)
        scale = problem.coordinates.scale
        self._coef, self._eta = fitted.coef, self.model.evaluate(fitted).eta
        self._scale = np.ones(2) if scale is None else scale[index]
        self._columns = self.model.design.take(np.array(index)).predict(np.diag(self._scale))
        self.unpenalized = self._least_loss()

    def losses(self, x: Array, y: Array) -> Array:
        return np.array([[self._loss(np.array([a, b])) for a in x] for b in y])

    def penalties(self, x: Array, y: Array) -> Array:
        return np.array([[self._penalty(np.array([a, b])) for a in x] for b in y])

    def mesh(self, radius: float) -> list[Array]:
        """Return coordinates that hold the marked points and, unless it is vast, the ball."""
        least = self.solution if self.unpenalized is None else self.unpenalized
        marked = np.array([[0, 0], self.solution, least])
        spreads = self.model.spreads[self.index] * self._scale
        reach = (np.abs(marked * spreads).max() or self.model.scales.response) / spreads
        directions = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, -1]])
        rays = np.linspace(0, 4, 81)[:, None, None] * reach * directions
        inside = np.array([[self._penalty(point) <= radius for point in ring] for ring in rays])
        bounded = inside & ~inside[-1]
        points = np.vstack([marked, rays[bounded], 0.15 * reach, -0.15 * reach])
        low, high = points.min(axis=0), points.max(axis=0)
        size = _MESH if self.model.penalty.built_in and self.model.n <= 5000 else _COSTLY_MESH
        lines = np.linspace(low - 0.2 * (high - low), high + 0.35 * (high - low), size)
        return [np.union1d(lines[:, k], marked[:2, k]) for k in (0, 1)]  # corners lie on the mesh

    def _loss(self, point: Array) -> float:
        eta = self._eta + (point - self.solution) @ self._columns
        return float(self.model.loss.value(self.model.y, eta, self.model.weights))

    def _penalty(self, point: Array) -> float:
        coef = self._coef.copy()
        coef[self.index] = point * self._scale
        return float(self.model.penalty.value(coef))

    def _least_loss(self) -> Array | None:
        """Return the plane's point of least loss, or None if it is far off or does not exist."""
        from scipy.optimize import minimize

        units = self.model.scales.response / (self.model.spreads[self.index] * self._scale)
        found = minimize(
            lambda move: self._loss(self.solution + move * units) / self.model.scales.loss,
            np.zeros(2), method="Nelder-Mead", bounds=[(-20, 20)] * 2,
            options={"initial_simplex": 0.3 * np.eye(3, 2), "xatol": 1e-5, "fatol": 1e-10},
        )  # fmt: skip
        return self.solution + found.x * units if np.abs(found.x).max() < 19 else None


def _draw_ball(ax: Any, x: Array, y: Array, values: Array, radius: float, thin: bool) -> None:
    colour, level = "tab:blue", radius + 1e-12 * abs(radius)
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


def _two_columns(problem: Problem, columns: Any) -> list[int]:
    p = problem.data.p
    positions = {name: j for j, name in enumerate(labels(problem.feature_names, p))}
    try:
        first, second = (positions[c] if isinstance(c, str) else range(p)[c] for c in columns)
    except (KeyError, IndexError, TypeError, ValueError):
        first = second = 0
    if first == second:
        raise InputError(f"columns must name two of the {p} columns of X, not {columns!r}.")
    return [first, second]
