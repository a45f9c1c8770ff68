"""What the plots share."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array

AXIS = {"lam": "λ (penalty weight)", "r": "r (bound on the penalty)"}


def axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def drawable(strengths: Array) -> Array:
    """Return the positions of the finite strengths, in rising order."""
    return np.argsort(strengths, kind="stable")[: np.count_nonzero(np.isfinite(strengths))]


def strength_axis(ax: Any, kind: str, values: Array) -> None:
    """Label the horizontal axis. For λ it is logarithmic, with a linear stretch to reach 0."""
    ax.set_xlabel(AXIS[kind])
    if kind == "lam" and values.any():
        if values.all():
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(values[values > 0].min())))
            ax.autoscale_view()


def legend_beside(ax: Any, *entries: Any) -> Any:
    return ax.legend(*entries, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def as_plain_text(*texts: Any) -> None:
    for text in texts:
        text.set(parse_math=False, usetex=False)
