"""Solve a model, or a question about it, as a conic program."""

import math
from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, side_by_side
from penopt.base.box import Box
from penopt.base.errors import NotConvergedError
from penopt.base.run import Run
from penopt.base.tolerances import TIE
from penopt.certify.judge import certify, program_bound
from penopt.conic import programs as by_clarabel
from penopt.constraints import Bounds
from penopt.linalg.maps import LinearMap
from penopt.linalg.twofold import Twofold
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.program import ZERO, Program, Saddle, Smooth, block_of
from penopt.model.records import Form, Solution
from penopt.model.tangent import row_blur
from penopt.native import barrier

QUICK = 5e7  # a cost up to which a solve takes a few tenths of a second at most
_COARSE = 1e4  # of the response; the rounding of a term this large can show in the gap
_REACHED = 1e-11  # the accuracy at which the native method counts as having converged


def cost(model: Model) -> float:
    """Return the work of one step of the barrier method on a model; infinite if it cannot."""
    least = max(model.n, model.p) * model.p**2
    if model.by_products or model.p > barrier.MOST_VARIABLES or least > barrier.LARGEST_COST:
        return math.inf
    return barrier.cost(Lowered.of(model).at(1.0))


def fits(model: Model, limit: float = barrier.LARGEST_COST) -> bool:
    return (model.n + model.p) * model.p**2 <= limit and cost(model) <= limit


def solve_model(model: Model, lam: float, run: Run) -> Solution:
    """Solve the Tikhonov problem by the barrier method. The solution brings its own bound."""
    program = Lowered.of(model).at(lam)
    solution = solution_of(model, lam, program, saddle := barrier.solve(program, run))
    if saddle.accuracy <= _REACHED and _rounding_matters(model, solution, run):
        better = rounded(model, _on_the_lattice(model, program, saddle.x, run), lam)
        better.bound, form = solution.bound, Form("lam", lam)
        if certify(model, form, better, run).objective < solution.certificate.objective:
            return better
    return solution


def _rounding_matters(model: Model, solution: Solution, run: Run) -> bool:
    sizes = np.abs(solution.coef) * model.magnitudes
    if not sizes.max() > _COARSE * model.scales.response:
        return False
    return certify(model, Form("lam", solution.lam), solution, run).gap > run.tol


def _on_the_lattice(model: Model, program: Program, x: Twofold, run: Run) -> Twofold:
    """Round the coefficients that cancel one at a time, and let the others make up for each."""
    scale = np.ones(model.p) if model.origin.scale is None else model.origin.scale
    sizes = np.abs(x.high[: model.p]) * model.magnitudes
    for j in np.argsort(-sizes)[
        : min(np.count_nonzero(sizes > _COARSE * model.scales.response), 4)
    ]:
        coef, found = x[j : j + 1] / scale[j], []
        for neighbour in (coef.high, np.nextafter(coef.high, np.copysign(np.inf, coef.low))):
            pin = block_of(np.eye(1, model.p, j), ZERO)._replace(
                centre=Twofold(neighbour) * scale[j]
            )
            pinned = replace(program, blocks=(*program.blocks, pin), start=x)
            if (saddle := barrier.solve(pinned, run)).accuracy <= _REACHED:
                found.append((value(program, saddle.x), pinned, saddle.x))
        if found:
            _, program, x = min(found, key=lambda entry: entry[0])
    return x


def solution_of(model: Model, lam: float, program: Program, saddle: Saddle) -> Solution:
    """Round the answer to a program that begins with the model's loss, and attach its bound."""
    solution = rounded(model, saddle.x, lam)
    solution.bound = program_bound(model, solution, program, saddle)
    return solution


def rounded(model: Model, x: Twofold, lam: float) -> Solution:
    lowered, coef = Lowered.of(model), x.high[: model.p]
    for atom, matrix in model.constraints:
        if matrix is None and isinstance(atom, Bounds):
            for limit in (atom.lower, atom.upper):  # a weak multiplier leaves the root of the gap
                coef = np.where(np.abs(coef - limit) <= 1e-13 * np.abs(coef), limit, coef)
            coef = atom.prox(coef)
    stored = lowered.columns.rounded(x[: lowered.outer], coef)
    level = model.origin.from_data(*stored).intercept if model.free_intercept else 0.0
    solution = Solution(coef, level, lam, route="barrier", stable=True, stored=stored)
    if model.penalty.has_inner_variables(model.p):
        solution.penalty = value(lowered.penalty, x)
    return solution


def value(program: Program, x: Twofold) -> float:
    """Return the objective at a point that meets the constraints."""
    total = program.constant + program.linear @ x.high
    for block in program.blocks:
        function, z = block.function, block.image(x).high
        if isinstance(function, Box):
            total += function.dual_terms(z, function.gradient(z)).sum()
        elif isinstance(function, Smooth):
            total += function.factor * function.value(z)
    return float(total)


def solve(program: Program, run: Run, question: str) -> Saddle:
    """Return a saddle point by the barrier method, or by Clarabel where that is slow or fails."""
    work = barrier.cost(program)
    methods = [barrier.solve, by_clarabel.solve] if work <= QUICK else [by_clarabel.solve]
    methods += [barrier.solve] * (QUICK < work <= barrier.LARGEST_COST)
    for method in methods:
        try:
            saddle = method(program, run)
        except np.linalg.LinAlgError:
            continue
        if saddle is not None and (method is not barrier.solve or saddle.accuracy <= _REACHED):
            return saddle
    raise NotConvergedError(
        f"{question} could not be established: no solver answered the conic program behind it. "
        "The fits themselves do not depend on it."
    )


def lifted(model: Model, solution: Solution, run: Run) -> tuple[Twofold, Array]:
    """Return a solution's x, with inner variables at their best, and its errors."""
    lowered = Lowered.of(model)
    outer, whole = lowered.outer, lowered.at(1.0)
    point, count = lowered.point(solution), len(whole.linear) - outer
    # Solvers are accurate beside the predictions. Zeros are exact.
    sizes = np.abs(point.high)
    errors = TIE * np.minimum(whole.units[:outer], sizes[: model.p].max()) * (sizes > 0)
    errors[model.p :] = TIE * model.scales.response
    x = Twofold.joined([point, Twofold(np.zeros(count))])
    blocks, moved = [], np.zeros(count)
    for block in whole.blocks:
        matrix = block.map.matrix
        if matrix.shape[1] > outer and (inner := matrix[:, outer:]).shape[1]:
            inner = side_by_side(
                [inner, np.zeros((matrix.shape[0], outer + count - matrix.shape[1]))]
            )
            # Inner variables that followed a row's noise would hide the kink that it lies on.
            centre = -block.image(x)
            real = np.abs(centre.high) > row_blur(block, x, np.append(errors, np.zeros(count)))
            centre = Twofold(centre.high * real, centre.low * real)
            blocks.append(block._replace(map=LinearMap(inner), centre=centre, is_data=False))
            touched = np.abs(centre.high).max(initial=0.0)
            moved = np.maximum(moved, touched * (abs(inner).sum(axis=0) > 0))
    if not moved.any():  # every cone is at its apex
        return x, np.append(errors, moved)
    units = np.where(moved > 0, moved, moved.max())
    inner_program = replace(
        whole, blocks=tuple(blocks), linear=whole.linear[outer:], constant=0.0, units=units,
        outer=0, start=Twofold(0 * units), scale=float(abs(whole.linear[outer:]) @ units) or 1.0,
    )  # fmt: skip
    saddle = solve(inner_program, run, "The penalty's inner variables")
    blur = TIE * np.abs(saddle.x.high) + 100 * saddle.accuracy * units * (
        saddle.accuracy > _REACHED
    )
    return Twofold.joined([point, saddle.x]), np.append(errors, blur)
