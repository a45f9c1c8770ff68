"""A start for the square-root loss, from the squared loss's far faster solvers.

L + λΩ and ½L² + λσΩ share their solution where σ is the value of L at it. On one face of a
lasso, L² is linear in σ².
"""

import contextlib
import math
from typing import TYPE_CHECKING

from penopt.base.errors import NotConvergedError
from penopt.losses import Squared, SquareRoot
from penopt.model.model import Model
from penopt.model.records import Solution

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

_LEAST_LEVEL = 1e-6  # of the null model's loss; below it the fit is taken to interpolate


def squared_model(model: Model) -> Model | None:
    """Return the model with ½L² in place of a square-root loss L, if that one is easy."""
    if type(model.loss) is not SquareRoot or not model.penalty.built_in:
        return None
    squared = model.replaced(loss=model.loss.total_weight * Squared())
    # With one plain term, the gradient is its multiplier.
    return squared if squared.direct and len(model.pieces) == 1 and not model.mapped else None


def warm_start(model: Model, squared: "Solver", lam: float, start: Solution) -> Solution:
    """Search for σ by secants, and return the last solution with its multipliers rescaled."""
    least = _LEAST_LEVEL * model.scales.loss
    level, before = max(float(model.evaluate(start).loss), least), (math.inf, 0.0)
    solution = Solution(start.coef)
    with contextlib.suppress(NotConvergedError):
        for _ in range(30):
            solution = squared.penalized(lam * level, solution)
            reached = math.sqrt(2 * solution.certificate.loss)
            if abs(reached - level) <= 1e-13 * level or reached < level == least:
                break
            slope = (reached**2 - before[1] ** 2) / (level - before[0]) / (level + before[0])
            slope, before = slope * (0 < slope < 1), (level, reached)
            root = math.sqrt(max(reached**2 - slope * level**2, 0.0) / (1 - slope))
            if (level := min(max(root, level / 30, least), 30 * level)) == before[0]:
                break
        point, factor = squared.model.evaluate(solution), lam / solution.lam
        return Solution(solution.coef, 0.0, lam, [-factor * point.gradient], factor * point.theta)
    return start
