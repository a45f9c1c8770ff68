"""Pictures for choosing λ without refitting: a criterion, the L-curve and the Picard plot."""

import textwrap
from typing import Any

import numpy as np

from penopt.base.errors import InputError
from penopt.base.validation import positive
from penopt.model.principal_axes import ridge_roots
from penopt.plots.axes import axes, drawable, strength_axis
from penopt.selection.choice import Selection
from penopt.selection.criteria import CRITERIA
from penopt.selection.traces import RidgeTrace

_LOGARITHMIC = 30.0  # the ratio of scores from which a linear axis would hide the optimum
_NARROW = 4.0  # a ratio of losses within which the labels of a logarithmic axis collide
_TITLE_WIDTH = 45  # characters


def plot_selection(result: Selection, ax: Any = None) -> Any:
    """Draw a criterion against λ, or the L-curve, and mark the choice."""
    ax, order, best = axes(ax), drawable(result.grid), result.best
    order = order[np.isfinite(result.score[order])]
    if result.criterion == "lcurve":
        ax.loglog(losses := result.loss[order], result.r[order])
        if losses.max(initial=0.0) < _NARROW * losses.min(initial=np.inf):
            ax.set_xscale("linear")
        ax.set(xlabel="loss", ylabel="r (the penalty)")
        point = result.best_loss, best.r
    else:
        scores, point = result.score[order], (best.strength, result.best_score)
        ax.plot(result.grid[order], scores)
        strength_axis(ax, "lam", result.grid[order])
        ax.set_ylabel(CRITERIA[result.criterion])
        if scores.size and 0 < _LOGARITHMIC * scores.min() < scores.max():
            ax.set_yscale("log")
    ax.plot(*point, "o", color="black", label=f"chosen: λ = {best.strength:.4g}")
    ax.set_title(textwrap.fill(result.caveat or "", _TITLE_WIDTH), fontsize="medium")
    ax.legend()
    return ax


def plot_picard(problem: Any, ax: Any = None, *, lam: float | None = None) -> Any:
    """Draw a ridge problem's singular values σ, the response's parts |uᵀy|, and their ratios.

    The values are the generalized ones for `GeneralizedRidge`, in the scale where ``lam`` halves
    the component with σ² = λ. Where |uᵀy| stops falling with σ, the response is only noise.
    """
    if problem.data.responses > 1 or not ridge_roots(problem.model):
        raise InputError(
            "A Picard plot needs Ridge() or GeneralizedRidge(D) with the squared loss, one "
            "response and no constraints."
        )
    trace = RidgeTrace(problem.model)
    order = np.argsort(-trace.squares)[: np.count_nonzero(trace.resolved)]
    values, parts = np.sqrt(trace.squares[order]), np.abs(trace.parts[order]) / np.sqrt(2)
    ax, ranks = axes(ax), np.arange(1, len(order) + 1)
    ax.semilogy(ranks, values, ".-", label="singular value σ")
    ax.semilogy(ranks, parts, "x", label="|uᵀy|")
    ax.semilogy(ranks, parts / values, "o", fillstyle="none", label="|uᵀy| / σ")
    if lam is not None:
        ax.axhline(positive(lam, "lam") ** 0.5, color="black", linestyle=":", label="√λ")
    ax.set_xlabel("component")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend()
    return ax
