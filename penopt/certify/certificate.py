"""The one judge of every answer: feasibility, duality gap and KKT residual, from the data.

With θ ∈ ∂L(η), multipliers uₖ for the terms hₖ(Dₖb), and Zᵀθ + ΣDₖᵀuₖ = 0, the gap of the
Tikhonov problem is the sum of the Fenchel-Young gaps hₖ(Dₖb) + hₖ*(uₖ) − uₖᵀDₖb. The same dual
bound D gives D − λr for the Ivanov form and (D − δ)/λ for the Morozov form.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Values, column
from penopt.base.run import DEFAULT_TOLERANCE, Run
from penopt.model.model import Model, Piece
from penopt.model.records import Form, Point, Solution
from penopt.penalties.elastic_net import L1L2

# However badly the data is scaled, rounding excuses no more than this share of anything.
_LARGEST_ROUNDING = 1e-6


@dataclass(frozen=True)
class Certificate:
    """How far an answer is from optimal. All three measures are free of units.

    Attributes
    ----------
    ok : bool
        Whether the answer is feasible and optimal within the tolerance. Also ``bool(self)``.
    gap : float
        An upper bound on (objective − optimum) / objective; NaN if none can be had.
    kkt : float
        The largest violation of the optimality conditions, relative to the largest gradient
        that the coefficient's column could have at the null model.
    infeasibility : float
        The largest relative violation of a constraint, the bound r or δ included.
    loss, r : float
        L and Ω at the answer.
    """

    ok: Any
    gap: Values
    kkt: Values
    infeasibility: Values
    loss: Values
    r: Values

    def __bool__(self) -> bool:
        return bool(self.ok)

    def __str__(self) -> str:
        return (
            f"{'optimal' if self.ok else 'NOT optimal'}: relative gap {self.gap:.1e}, "
            f"KKT residual {self.kkt:.1e}, infeasibility {self.infeasibility:.1e}"
        )


def certify(model: Model, form: Form, solution: Solution, run: Run) -> Certificate:
    """Judge a solution by its own multipliers, and record the verdict on it."""
    penalty, certificate = model.penalty, None
    dual = penalty.provides("dual_norm") or penalty.provides("conjugate")
    if model.direct and dual and solution.lam > 0:
        certificate = certify_by_scaling(model, form, solution, run)
    if not certificate:
        second = _verdict(model, form, solution, run, *measure_by_prox(model, solution, run))
        if certificate is None or second or not math.isnan(second.gap):
            certificate = second
    solution.certificate = certificate
    return certificate


def certify_on_columns(
    model: Model, part: Model, index: Array, form: Form, solution: Solution, run: Run
) -> Certificate:
    """Judge a solution, or a stack, of the L1L2 family by the model's ``part`` on some columns.

    A column at zero that pulls no more than λ·l1 adds nothing to the gap or to the KKT residual.
    The verdict is positive only if all other columns are of that kind.
    """
    point, weights = model.evaluate(solution), model.penalty.l1_l2()
    assert weights is not None
    idle = np.abs(point.gradient) <= column(solution.lam) * weights[0]
    idle &= solution.coef == 0
    idle[..., index] = True
    point = Point(point.eta, point.loss, point.theta, point.gradient[..., index])
    narrow = Solution(solution.coef[..., index], solution.intercept, solution.lam, point=point)
    proof = certify_by_scaling(part, form, narrow, run)
    if np.count_nonzero(idle) == idle.size:
        return proof
    return replace(proof, ok=proof.ok & idle.all(axis=-1))


def certify_by_scaling(model: Model, form: Form, solution: Solution, run: Run) -> Certificate:
    """Shrink the gradient into the domain of Ω*. The L1L2 family may pass a stack of solutions."""
    penalty, coef, lam = model.penalty, solution.coef, solution.lam
    point, steps = model.evaluate(solution), model.probing_steps
    multiplier, stray = -point.gradient, None
    if model.null_space.shape[1]:
        stray = multiplier @ model.null_space @ model.null_space.T
        multiplier = multiplier - stray
    shrink = penalty.domain_gauge(multiplier / column(lam))
    value = penalty.value(coef)
    gap = (1 - 1 / shrink) * (point.loss - model.least_loss) + lam * value
    gap = gap - np.vecdot(multiplier, coef) / shrink
    if penalty.provides("conjugate"):
        gap = gap + lam * penalty.conjugate(multiplier / column(lam * shrink))
    gap = np.abs(gap) + _leftover(model, solution, stray, 0.0, penalty.built_in)

    prox = _reference_prox(model, penalty, model.p, run, trusted=False)
    residual = (coef - prox(coef - steps * point.gradient, steps * column(lam))) / steps
    return _verdict(model, form, solution, run, gap, _kkt(model, solution, residual), 0.0, value)


def measure_by_prox(model: Model, solution: Solution, run: Run) -> tuple[float, float, float]:
    """Return the Tikhonov gap, the KKT residual and the constraints' violation.

    One prox per term turns its multiplier u into an exact subgradient u′ at a nearby z, where
    h*(u′) = u′ᵀz − h(z). So no conjugate is needed.
    """
    coef, gap, violation = solution.coef, 0.0, 0.0
    point = model.evaluate(solution)
    if not model.loss.smooth:
        root, step = np.sqrt(model.weights), 1 / model.scales.stiffness
        atom, image = model.loss_atom, root * point.eta
        size = root * (np.abs(coef) @ model.spreads + abs(solution.intercept) + np.abs(model.y))
        piece = Piece(atom, None, step, False)
        gap, subgradient = _fenchel(model, piece, atom.prox, 1.0, image, point.theta / root, size)
        solution = replace(solution, theta=root * subgradient, point=None)
        point = model.evaluate(solution)

    pieces, multipliers = model.pieces, solution.multipliers
    if model.direct:
        pieces = [Piece(model.penalty, None, model.probing_steps, True)]
        multipliers = [-point.gradient]
    elif multipliers is None:
        multipliers = [0 * piece.image(coef) for piece in pieces]
    residual, rounding, exact = point.gradient, np.zeros(model.p), True
    for piece, multiplier in zip(pieces, multipliers, strict=True):
        strength = solution.lam if piece.penalized else 1.0
        if strength == 0:
            continue
        sizes = piece._replace(matrix=None if piece.matrix is None else abs(piece.matrix))
        image, size = piece.image(coef), sizes.image(np.abs(coef))
        prox = _reference_prox(model, piece.atom, len(image), run, trusted=True)
        own, subgradient = _fenchel(model, piece, prox, strength, image, multiplier, size)
        gap, residual = gap + own, residual + piece.pull_back(subgradient)
        rounding += 16 * EPS * sizes.pull_back(np.abs(subgradient) + size / piece.step)
        exact = exact and piece.atom.built_in
        if not piece.penalized:
            reach = size + 1e-3 * sizes.image(model.scales.response / model.spreads)
            outside = np.abs(image - prox(image, piece.step)) / np.where(reach > 0, reach, 1.0)
            violation = max(violation, float(outside.max()))
    rounding = np.minimum(rounding, model.largest_rounding(solution) * model.spreads)
    gap += _leftover(model, solution, residual, rounding, exact and model.penalty.built_in)
    excess = np.maximum(np.abs(residual) - rounding, 0.0) if not model.direct else residual
    return gap, _kkt(model, solution, excess), violation


def relative_gap(
    model: Model, form: Form, lam: Values, gap: Values, L: Values, R: Values
) -> Values:
    """Scale a gap in units of the loss by the objective of the form."""
    excess = L - model.least_loss
    objective = {"lam": excess + lam * abs(R), "r": excess, "delta": lam * abs(R)}[form.kind]
    # Where rounding puts the default tolerance out of reach, the gap is measured against that.
    floor = model.loss_rounding / DEFAULT_TOLERANCE * (10 if form.kind == "delta" else 1)
    return gap / np.maximum(objective, floor)


def bound_violation(model: Model, form: Form, coef: Array, loss: Values, value: Values) -> float:
    """Return by how much, relatively, Ω exceeds r or L exceeds δ, beyond rounding."""
    if form.kind == "r" and value > form.value:
        excess = value - form.value - model.penalty_rounding(coef)
        return max(excess, 0.0) / max(abs(value), abs(form.value)) if value < math.inf else value
    if form.kind == "delta" and loss > form.value:
        size = max(abs(form.value), 10 * model.loss_rounding / DEFAULT_TOLERANCE)
        return (loss - form.value) / size
    return 0.0


def _verdict(
    model: Model,
    form: Form,
    solution: Solution,
    run: Run,
    gap: Values,
    kkt: Values,
    violation: float,
    value: Values = None,
) -> Certificate:
    loss, lam = model.evaluate(solution).loss, solution.lam
    if value is None:
        value = model.penalty.value(solution.coef)
    if form.kind != "lam":
        violation = max(violation, bound_violation(model, form, solution.coef, loss, value))
        if form.kind == "delta":
            gap = gap + max(form.value - loss, 0.0)
        elif lam > 0 and value < form.value:
            # A tiny r hardly moves the loss, so the gap alone would not notice an unspent budget.
            unspent = max(form.value - value - model.penalty_rounding(solution.coef), 0.0)
            gap = gap + lam * unspent
            kkt = max(kkt, unspent / max(abs(form.value), abs(value)))
    gap = relative_gap(model, form, lam, gap, loss, value if np.ndim(lam) or lam else 0.0)
    ok = (gap <= run.tol) & (kkt <= 100 * run.tol) & (violation <= run.tol)
    if np.ndim(gap):
        return Certificate(ok, gap, kkt, violation, loss, value)
    gap = float(gap) if gap < math.inf else math.nan
    return Certificate(bool(ok), gap, float(kkt), violation, float(loss), float(value))


def _fenchel(
    model: Model, piece: Piece, prox: Any, strength: float, image: Array, u: Array, size: Array
) -> tuple[float, Array]:
    """Return the Fenchel-Young gap of strength·h at the image, and the subgradient behind it."""
    nearby = prox(image + piece.step * u, piece.step * strength)
    shift = image - nearby
    subgradient, base = u + shift / piece.step, piece.atom.value(nearby)
    gap = abs(strength * (piece.atom.value(image) - base) - subgradient @ shift)
    if piece.atom.built_in and gap <= _LARGEST_ROUNDING * model.scales.loss:
        shift[np.abs(shift) <= 16 * EPS * size] = 0.0  # the image itself is only known so well
        gap = abs(strength * (piece.atom.value(nearby + shift) - base) - subgradient @ shift)
    return gap, subgradient


def _leftover(
    model: Model, solution: Solution, residual: Array | None, rounding: Values, exact: bool
) -> Values:
    """Charge the gap for what remains of Zᵀθ + ΣDᵀu, and of Σθ, beyond rounding.

    The remainder is priced over a box of the solution's own size, within which the gap then
    holds. Only terms known through conic solves may leave more than a few dozen roundings.
    """
    if residual is None and not model.free_intercept:
        return 0.0
    unit_rounding = model.gradient_rounding(solution)
    charge = allowed = 0.0
    if residual is not None:
        noise = column(unit_rounding) * model.spreads + rounding
        radii = np.abs(solution.coef) + model.scales.response / model.spreads
        charge = np.vecdot(np.maximum(np.abs(residual) - noise, 0.0), radii)
        allowed = np.vecdot(noise, radii)
    if model.free_intercept:
        excess = abs(model.evaluate(solution).theta.sum()) - unit_rounding
        charge += max(excess, 0.0) * model.scales.response
        allowed += unit_rounding * model.scales.response
    return np.where(charge > 30 * allowed, np.inf, charge)[()] if exact else charge


def _kkt(model: Model, solution: Solution, residual: Array) -> Values:
    theta = model.evaluate(solution).theta
    worst = np.abs(residual / model.spreads).max(axis=-1)
    if model.intercept:
        worst = np.maximum(worst, np.abs(theta.sum(axis=-1)))
    return worst / np.maximum(model.scales.gradient, model.gradient_size(theta))


def _reference_prox(model: Model, atom: Any, size: int, run: Run, trusted: bool) -> Any:
    """Return a prox that, where possible, does not share a fault with the solver's."""
    weights = atom.l1_l2() if hasattr(atom, "l1_l2") else None
    if weights is not None:
        return lambda v, step: L1L2.prox(
            atom if isinstance(atom, L1L2) else L1L2(*weights), v, step
        )
    return model.prox(atom, size, run, trusted)
