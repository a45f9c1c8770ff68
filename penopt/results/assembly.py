"""From solutions in the solvers' coordinates to results in the data's units."""

import numpy as np

from penopt.base.arrays import Array
from penopt.model.coordinates import Coordinates
from penopt.model.records import Form, Solution
from penopt.model.schema import Schema
from penopt.results.path import Batch, Path, Record


def assemble(
    coordinates: Coordinates,
    forms: Form,
    solutions: list[Solution],
    schema: Schema,
    order: Array | None = None,
) -> Path:
    """Gather solutions, which are in the order of the strengths unless ``order`` is given."""
    kind, asked = forms
    order = np.arange(len(asked)) if order is None else order
    coef = np.empty((len(asked), coordinates.model.p))
    design, (lam, r, loss, gap) = coordinates.model.design, np.empty((4, len(asked)))
    intercept = np.empty((len(asked), *[design.levels] * (design.responses > 1)))
    done, rounded, batches = 0, [], []
    for solution in solutions:
        rows, proof = order[done : (done := done + np.size(solution.lam))], solution.certificate
        coef[rows], intercept[rows], lam[rows] = solution.coef, solution.intercept, solution.lam
        r[rows], loss[rows], gap[rows] = proof.r, proof.loss, proof.gap
        batches.append(Batch(rows, solution.lam, solution.route, proof))
        if solution.stored is not None:
            rounded.append((rows, solution.stored))
    coef, intercept = coordinates.to_data(Solution(coef, intercept))
    intercept = intercept + np.zeros((len(asked), *coef.shape[2:]))
    for row, stored in rounded:
        coef[row], intercept[row] = coordinates.widened(stored.coef), stored.intercept
    lam, r = asked if kind == "lam" else lam, asked if kind == "r" else r
    scale = coordinates.deviations
    record = Record(Form(kind, asked.copy()), batches, coordinates.whole.loss)
    scale = None if scale is None else scale.copy()
    return Path(lam, r, coef, intercept, loss, gap, scale, schema, record)
