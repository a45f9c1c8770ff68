"""Follow a first-order method until the certificate accepts an iterate."""

import itertools

from penopt.base.progress import with_progress
from penopt.base.run import OutOfTime, Run
from penopt.base.tolerances import KKT_FACTOR
from penopt.certify.judge import against, certify
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.typical import starting_lam
from penopt.native.hybrid_gradient import HybridGradient
from penopt.penalties.total_variation import grid_of

_LARGEST_FACTORED_IMAGE = 20_000  # pixels
_MOST_LOOKS = 4000
_SETTLED = 0.4  # of tol: the gain in a fifth more steps, where the error falls with their square


def applies(model: Model) -> bool:
    large = model.by_products or model.p > _LARGEST_FACTORED_IMAGE
    return large and all(piece.atom.built_in for piece in model.pieces)


def is_quickest(model: Model) -> bool:
    suited = not model.direct and (model.by_products or grid_of(model.penalty) is not None)
    return suited and applies(model)


def solve(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    """Certificates cost several steps, so they are asked for ever less often."""
    lam = starting_lam(model, form, start)
    method, due, before = HybridGradient(model, form, lam, run), 0, None
    solution, looks = start, itertools.islice(method.solutions(start), _MOST_LOOKS)
    try:
        for count, solution in enumerate(with_progress(looks, None, "solve")):
            if count < due:
                continue
            proof = certify(model, form, solution, run, rough=True)
            if not proof and before is not None and _has_settled(form, before, solution, run.tol):
                certify(model, form, witness := method.witness(solution, count), run, rough=True)
                assert witness.bound is not None and solution.bound is not None
                bound = witness.bound._replace(kkt=solution.bound.kkt)
                proof = against(model, form, solution, bound, run)
            if proof:
                break
            due, before = count + 1 + count // 5, solution
    except OutOfTime:
        raise OutOfTime(solution) from None
    return solution


def _has_settled(form: Form, before: Solution, now: Solution, tol: float) -> bool:
    """Tell whether the point has stopped gaining, so that only its bound is likely to be short."""
    old, new = before.certificate, now.certificate
    penalty = now.lam * new.r
    size = {"lam": new.loss + penalty, "r": new.loss, "delta": penalty}[form.kind]
    gain = old.loss - new.loss + now.lam * (old.r - new.r)
    near = new.kkt <= KKT_FACTOR * tol and new.infeasibility <= tol
    return near and abs(gain) <= _SETTLED * tol * abs(size)
