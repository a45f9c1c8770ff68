"""Follow a first-order method until the certificate accepts an iterate."""

import itertools
import math

from penopt.base.progress import with_progress
from penopt.base.run import OutOfTime, Run
from penopt.certify.judge import certify
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.typical import first_lam
from penopt.native.hybrid_gradient import HybridGradient
from penopt.penalties.total_variation import grid_of

_LARGEST_FACTORED_IMAGE = 20_000  # pixels
_MOST_LOOKS = 4000


def applies(model: Model) -> bool:
    large = model.by_products or model.p > _LARGEST_FACTORED_IMAGE
    return large and all(piece.atom.built_in for piece in model.pieces)


def is_quickest(model: Model) -> bool:
    suited = not model.direct and (model.by_products or grid_of(model.penalty) is not None)
    return suited and applies(model)


def solve(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    """Certificates cost several steps, so they are sparse until the gap nears ``tol``."""
    lam = form.value if form.kind == "lam" else start.lam
    lam = lam if 0 < lam < math.inf else first_lam(model, form)
    iterates, due = HybridGradient(model, form, lam, run).solutions(start), 0
    solution, looks = start, itertools.islice(iterates, _MOST_LOOKS)
    try:
        for count, solution in enumerate(with_progress(looks, None, "solve")):
            if count >= due:
                if proof := certify(model, form, solution, run, rough=True):
                    break
                due = count + 1 + (count // 10 if proof.gap < 5 * run.tol else count // 4)
    except OutOfTime:
        raise OutOfTime(solution) from None
    return solution
