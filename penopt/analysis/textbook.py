"""FISTA exactly as Beck and Teboulle state it, with its history, for teaching and for study."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.run import Run
from penopt.base.validation import count, number, positive
from penopt.model.model import Model
from penopt.model.proximal import prox_of
from penopt.model.records import Solution
from penopt.native.fista import iterate


@dataclass(frozen=True, eq=False)
class FistaHistory:
    """The iterates of textbook FISTA. Row 0 is the start, β = 0. Nothing here is certified.

    Attributes
    ----------
    coef : ndarray
        One row per iterate, in the data's units.
    intercept, objective : ndarray
        The best intercept for each row, and L + λ·Ω there.
    lipschitz : float
        The inverse of the step.
    """

    coef: Array
    intercept: Array
    objective: Array
    lipschitz: float


def fista(
    problem: Any, lam: float, iterations: int = 200, step: float | None = None
) -> FistaHistory:
    """Run plain FISTA on min L + λ·Ω: a fixed step, no restart, no working set and no finish.

    After k iterations the objective is within 2·lipschitz·‖s∘β*‖² / (k + 1)² of its minimum,
    where s is 1, or the standard deviations if the problem is standardized.

    Parameters
    ----------
    problem : Problem
        With the squared loss, no constraints, and a penalty that has a prox.
    lam : float
    iterations : int
    step : float, optional
        By default 1 over the largest eigenvalue of the loss's Hessian.
    """
    lam, iterations = number(lam, "lam"), count(iterations, "iterations")
    problem.data.require_unchanged()
    model = problem.model
    single = model.design.responses == 1
    if not (single and model.penalty.convex and model.direct and model.loss.quadratic):
        raise InputError(
            "Textbook FISTA needs one response, the squared loss, no constraints and a convex "
            "penalty with a prox. Use problem.solve(solver='fista') for other problems."
        )
    lipschitz = _largest_curvature(model) if step is None else 1 / positive(step, "step")
    prox, start = prox_of(model, model.penalty, model.p, Run()), np.zeros(model.p)
    states = iterate(
        lambda coef: model.evaluate(Solution(coef)).gradient,
        lambda v, size: prox(v, size * lam),
        start, 1.0, lipschitz, adaptive=False,
    )  # fmt: skip
    points = np.array([start, *(state.point for state in itertools.islice(states, iterations))])
    losses = model.loss.value(model.y, model.design.predict(points), model.weights)
    objective = losses + lam * np.array([model.penalty.value(point) for point in points])
    coef, intercept = problem.coordinates.to_data(Solution(points))
    return FistaHistory(coef, intercept + np.zeros(len(coef)), objective, lipschitz)


def _largest_curvature(model: Model) -> float:
    from scipy.sparse.linalg import LinearOperator, eigsh

    design = model.design
    if model.suits_gram:
        return float(np.linalg.eigvalsh(model.gram)[-1]) or 1.0
    hessian = LinearOperator(
        (model.p, model.p),
        lambda x: design.correlate(model.weights * design.predict(x)),
        dtype=float,
    )
    return float(eigsh(hessian, 1, v0=np.cos(np.arange(model.p)), return_eigenvectors=False)[0])
