"""Many values of λ at once, for the lasso and ridge: one matrix product certifies a batch."""

from dataclasses import replace

import numpy as np

from penopt.arrays import Array, Values
from penopt.certificate import Certificate, certify_by_scaling
from penopt.model import Model
from penopt.native import homotopy, ridge
from penopt.records import Form, Point, Solution
from penopt.solving import routes
from penopt.solving.solver import Solver

_LARGEST_BATCH = 600_000  # numbers in each array of a batch, unless X itself is far larger
_SMALLEST_SCREENED = 250


def applies(solver: Solver) -> bool:
    lasso = routes.is_lasso_ball(solver.working_set.sample(), Form("r", 1.0))
    return solver.route == "newton" and (lasso or ridge.applies(solver.model))


def advance(solver: Solver, lams: Array, previous: Solution) -> Solution | None:
    """Return certified solutions at the first few of the decreasing ``lams``, as a stack.

    ``previous`` is the solution at a larger λ. None means that not even the first was proved.
    """
    model = solver.model
    lams = lams[: max(8, max(_LARGEST_BATCH, model.design.entries // 4) // (model.n + model.p))]
    with np.errstate(all="ignore"):
        if ridge.applies(model):
            stack = Solution(ridge.Spectrum.of(model).coef(lams), lam=lams, route="svd")
            return _proved(solver, model, stack)
        try:
            return _walk(solver, lams, previous)
        except np.linalg.LinAlgError:
            return None


def last_of(stack: Solution) -> Solution:
    assert stack.point is not None
    point = Point(*(values[-1] for values in stack.point[:4]))
    return Solution(stack.coef[-1], lam=float(stack.lam[-1]), point=point)


def _walk(solver: Solver, lams: Array, previous: Solution) -> Solution | None:
    model, columns = solver.model, solver.working_set
    weights = model.penalty.l1_l2()
    assert weights is not None
    l1, pull = weights[0] + np.zeros(model.p), -model.evaluate(previous).gradient
    screened = columns.applies and model.p > _SMALLEST_SCREENED
    if screened:
        # Take in the columns nearest to entering, and go as far as those should last.
        room = 60 + int(np.count_nonzero(previous.coef)) // 2
        columns.prune(previous, room)
        levels = np.nan_to_num(np.abs(pull) / l1, nan=np.inf)
        levels[previous.coef != 0] = np.inf
        levels[columns.index] = -1.0
        room = min(room + int(np.count_nonzero(levels > 1e300)), model.p - 1)
        ranked = np.argpartition(-levels, room)
        columns.include(np.sort(ranked[:room]))
        lams = lams[: max(8, np.count_nonzero(lams >= 0.9 * levels[ranked[room]]))]
    for _ in range(4):
        part, index = (columns.part, columns.index) if screened else (model, slice(None))
        assert part is not None
        if not part.suits_gram:
            return None
        start = previous.coef[index]
        coef = homotopy.walk(
            part.gram, pull[index], l1[index], start, previous.lam, lams, solver.run
        )
        if not len(coef):
            return None
        # At a knot the entering coefficient is only rounding.
        coef *= np.abs(coef) > 1e-12 * model.scales.response / part.spreads
        stack = Solution(coef, lam=lams[: len(coef)], route="homotopy")
        if not screened:
            return _proved(solver, model, stack)
        # A column at zero that pulls less than λ adds nothing to the gap or to the KKT residual,
        # so the certificate of the columns in play is that of all columns.
        wide = columns.widen(stack)
        point = model.evaluate(wide)
        stack.point = point._replace(gradient=point.gradient[:, index])
        excess = np.abs(point.gradient)
        excess[:, index] = 0.0
        outside = excess > stack.lam[:, None] * l1
        missing = np.flatnonzero(outside.any(axis=0))
        proved = _proved(solver, part, stack, ~outside.any(axis=1))
        columns.include(missing[np.argsort(-excess[-1, missing] / l1[missing])[:room]])
        if proved is not None:
            rows = slice(len(proved.lam))
            point = Point(*(values[rows] for values in point[:4]))
            return replace(proved, coef=wide.coef[rows], point=point)
        if not missing.size:
            break
    return None


def _proved(
    solver: Solver, model: Model, stack: Solution, usable: Values = True
) -> Solution | None:
    """Keep the rows of a stack up to the first that the certificate rejects."""
    proof = certify_by_scaling(model, Form("lam", stack.lam), stack, solver.run)
    kept = slice(int(np.append(proof.ok & usable, False).argmin()))
    if not kept.stop:
        return None
    proof = Certificate(
        True, proof.gap[kept], proof.kkt[kept], 0.0, proof.loss[kept], proof.r[kept]
    )
    point = Point(*(values[kept] for values in model.evaluate(stack)[:4]))
    return replace(
        stack, coef=stack.coef[kept], lam=stack.lam[kept], point=point, certificate=proof
    )
