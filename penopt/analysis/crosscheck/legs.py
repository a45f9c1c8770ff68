"""The three legs. None takes a start, a working set or a multiplier from another, and none uses
the exact finish, which would make any three answers agree."""

import math

import numpy as np

from penopt.base.errors import NotConvergedError
from penopt.base.run import Run
from penopt.conic import scaled
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.native import fista, interior
from penopt.native.splitting import Splitting
from penopt.solving.rounds import Rounds

_ACCURACY = 1e-11


class _NoAnswer(Exception):
    pass


class Leg:
    """One solver on one form. It continues from its own previous answer only."""

    def __init__(self, model: Model, solver: str, run: Run) -> None:
        self.model, self.solver, self.run = model, solver, run.afresh()
        self._rounds = Rounds(model, self.run)
        # Screening needs a gradient and the multipliers of linear constraints. A conic answer
        # comes without multipliers, and for a non-smooth loss without a gradient.
        unaided = model.loss.smooth and not model.constrains_combinations
        self._rounds.columns.applies &= solver == "native" or unaided
        self._previous = model.start()

    def solve(self, form: Form) -> Solution | None:
        try:
            with np.errstate(all="ignore"):
                solution = self._rounds.solve(self._inner, form, self._previous)
        except (_NoAnswer, FloatingPointError, np.linalg.LinAlgError, NotConvergedError):
            return None
        if solution.converged:
            self._previous = solution.changed(lam=solution.lam if solution.lam < math.inf else 0.0)
        return solution

    def _inner(self, model: Model, form: Form, start: Solution) -> Solution:
        if self.solver != "native":
            solution = scaled.solve(model, form, self.solver, _ACCURACY, self.run)
            if solution is None:
                raise _NoAnswer
            return solution
        if form.value > 0 and interior.applies(model):
            return interior.solve(model, form.value, self.run, finish=False)
        if not model.direct:
            return Splitting(model, form.value, self.run).solve(start, _ACCURACY, finish=False)
        limit = 100_000 if model.penalty.provides("prox") else 2500
        accuracy = _ACCURACY / 100 if model.penalty.provides("prox") else _ACCURACY
        return fista.solve(model, form, start, self.run, accuracy, limit)


def native_method(model: Model) -> str:
    """Say how the native leg works on this model."""
    method = "FISTA" if model.direct else "splitting (augmented Lagrangian)"
    if interior.applies(model):
        method = "an interior-point method"
    atoms = [model.penalty] if model.direct else [p.atom for p in model.pieces if p.penalized]
    if any(not atom.provides("prox") for atom in atoms):
        method += ", with a prox computed from the penalty's expression"
    return method
