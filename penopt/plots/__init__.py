"""Pictures of results. Each function draws on matplotlib axes, new by default, and returns them."""

from penopt.plots.criteria import plot_picard, plot_selection
from penopt.plots.curves import plot_cross_check, plot_cross_validation, plot_path, plot_profile
from penopt.plots.geometry import plot_geometry

__all__ = [
    "plot_cross_check",
    "plot_cross_validation",
    "plot_geometry",
    "plot_path",
    "plot_picard",
    "plot_profile",
    "plot_selection",
]
