"""From a model and a form to a certified solution."""

from penopt.solving.solver import Solver

__all__ = ["Solver"]
