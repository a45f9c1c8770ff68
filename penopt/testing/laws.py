"""The law that ties each method of a penalty to its expression.

A law takes a probe, and raises a `Fault` if the method breaks it there.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.errors import NotConvergedError
from penopt.expressions.programs import evaluate
from penopt.penalties import Penalty
from penopt.testing.oracle import Oracle, Probe, natural_step, written

# Conic answers are good to 1e-10 or better, and an error of 1e-4 has to show.
TOLERANCE = 1e-6
_NOISE = 1e-9  # what a conic solve may leave in place of 0
_MARGIN = 3e-5  # how far to either side of a dual norm, or of a conjugate's domain, to look
_INWARD = 1e-8  # brings a subgradient that rounding put outside the conjugate's domain back in
_DIFFERENCE = 1e-4  # the step of a finite difference of the prox, and the error allowed in it
_LEAST_ROOM = 1e-3  # nearer than this to the least Ω, a projection magnifies the rounding of r


class Fault(Exception):
    """A method disagrees with the expression."""


class Laws:
    """Compares one penalty's methods with an oracle."""

    def __init__(self, penalty: Penalty, oracle: Oracle) -> None:
        self.penalty, self.oracle, self.p = penalty, oracle, oracle.p

    def expr(self, probe: Probe) -> None:
        """For a penalty derived from another, whose expression the oracle holds."""
        self._require_value("expr", evaluate(self.penalty.expr, probe.v), probe)

    def value(self, probe: Probe) -> None:
        self._require_value("value", self._call("value", probe.v, shape=()), probe)
        inside = self.oracle.prox(*probe)
        if (claimed := self._call("value", inside, shape=())) < math.inf:  # else on the edge
            self._require_value("value", claimed, probe, inside)

    def l1_l2(self, probe: Probe) -> None:
        if (weights := self.penalty.l1_l2()) is not None:
            claimed = np.sum(weights[0] * np.abs(probe.v) + weights[1] * probe.v**2 / 2)
            self._require_value("the penalty that l1_l2 describes", claimed, probe)

    def degree(self, probe: Probe) -> None:
        claimed = 2.0 ** (self.penalty.degree or 0) * self.oracle.value(probe.v / 2)
        self._require_value("2^degree·Ω(beta/2)", claimed, probe)

    def terms(self, probe: Probe) -> None:
        claimed = sum(
            evaluate(atom.expr, probe.v if matrix is None else matrix @ probe.v)
            for atom, matrix in self.penalty.terms(self.p)
        )
        self._require_value("the sum of the terms", claimed, probe)

    def signs(self, probe: Probe) -> None:
        claimed = self.oracle.value(np.abs(probe.v))
        self._require_value("restrict needs Ω(beta) = Ω(|beta|), which", claimed, probe)

    def prox(self, probe: Probe) -> None:
        self._require_point("prox", probe, self.oracle.prox(*probe))

    def blocks(self, probe: Probe) -> None:
        if (labels := self.penalty.blocks(self.p)) is not None:
            rank = np.unique(labels, return_inverse=True)[1]
            self.prox(Probe(probe.v, probe.step * (0.5 + rank % 4 / 2)))

    def project(self, probe: Probe) -> None:
        """The prox z of v is the projection of v at r = Ω(z), and its own at any larger r."""
        nearest, farther = self.oracle.prox(*probe), self.oracle.prox(probe.v, 2 * probe.step)
        r = self.oracle.value(nearest)
        room = r - self.oracle.value(farther)
        if room > _LEAST_ROOM * self._value_scale(probe):
            self._require_point("project", (probe.v, r), nearest)
        self._require_point("project", (nearest, r + self._value_scale(probe)), nearest)

    def conjugate(self, probe: Probe) -> None:
        """Ω*(u) ≥ uᵀβ − Ω(β) for all u and β, with equality where u is a subgradient at β."""
        z = self.oracle.prox(*probe)
        u = _cleaned(probe.v - z, probe.v) / probe.step
        expected = u @ z - self.oracle.value(z)
        slack = TOLERANCE * (abs(u @ z) + abs(expected)) + _NOISE * self._value_scale(probe)
        claims = [self._call("conjugate", u * (1 - inward), shape=()) for inward in (0, _INWARD)]
        if not min(abs(claim - expected) for claim in claims) <= slack:
            raise Fault(_mismatch(_shown("conjugate", u), claims[1], expected))
        for beyond in (u * (1 + _MARGIN), probe.v / probe.step):
            claimed = self._call("conjugate", beyond, shape=())
            for beta in (z, 1e4 * z) if claimed < math.inf else ():
                with suppress(NotConvergedError):
                    least = beyond @ beta - self.oracle.value(beta)
                    if claimed < least - slack - TOLERANCE * abs(beyond @ beta):
                        raise Fault(
                            f"{_shown('conjugate', beyond)} is {written(claimed)}, but uᵀβ − Ω(β) "
                            f"reaches {written(least)} at β = {written(beta)}."
                        )

    def dual_norm(self, probe: Probe) -> None:
        """The dual norm of u is the least step at which the prox of u vanishes."""
        basis = self.penalty.null_space(self.p)
        u = _cleaned(probe.v - basis @ (basis.T @ probe.v), probe.v)
        claimed, call = self._call("dual_norm", u, shape=()), _shown("dual_norm", u)
        if claimed < 0 or (claimed != 0 and not u.any()):
            raise Fault(f"{call} is {written(claimed)}, which no dual norm can be there.")
        if not u.any():
            return

        def shrunk(step: float) -> Array:
            return _cleaned(self.oracle.prox(u, step), 10 * u) if step else u

        def ratio(beta: Array) -> float:
            value = self.oracle.value(beta)
            return u @ beta / value if value > 0 else 0.0

        if claimed == math.inf:
            rays = [u, *np.diag(u)]
            if not shrunk(1e3 * natural_step(self.oracle.value, u)).any() and all(
                ratio(1e-8 * ray) <= 1.01 * ratio(1e-4 * ray) for ray in rays
            ):
                raise Fault(f"{call} is infinite, but uᵀβ / Ω(β) is bounded.")
        elif (beta := shrunk(claimed * (1 + _MARGIN))).any():
            raise Fault(
                f"{call} is {written(claimed)}, which is too small: uᵀβ / Ω(β) is larger at "
                f"β = {written(beta)}. If Ω is constant along that β, define null_space."
            )
        elif not shrunk(below := claimed * (1 - _MARGIN)).any():
            # A prox can also leave 0 too slowly to be seen, so look along the ray that it takes.
            ray = shrunk(0.99 * claimed)
            if not any(ratio(size * ray) > below for size in (1.0, 1e-12)):
                raise Fault(
                    f"{call} is {written(claimed)}, which is too large: the expression keeps "
                    f"uᵀβ / Ω(β) below {written(below)}."
                )

    def null_space(self, probe: Probe) -> None:
        basis = np.asarray(self.penalty.null_space(self.p))
        shaped = basis.ndim == 2 and len(basis) == self.p
        if not shaped or not np.allclose(basis.T @ basis, np.eye(basis.shape[1]), 0, _NOISE):
            raise Fault(f"null_space({self.p}) must have {self.p} rows and orthonormal columns.")
        direction = basis @ np.cos(np.arange(basis.shape[1]))
        if direction.any() and not self._is_constant(direction, probe):
            raise Fault(
                f"null_space({self.p}) holds {written(direction)}, but Ω changes along it from "
                f"β = {written(self.oracle.prox(*probe))}."
            )

    def whole_null_space(self, probe: Probe) -> None:
        """Subgradients span every direction along which Ω varies; look at what they leave."""
        points = np.random.default_rng(0).normal(size=(2 * self.p + 8, self.p))
        step = 2 * natural_step(self.oracle.value, points[0])
        moves: list[Array] = []
        for v in points:  # there are spares, for those at which the conic solve is inexact
            with suppress(NotConvergedError):
                moves.append(v - self.oracle.prox(v, step))
            if len(moves) > self.p:
                break
        else:
            raise NotConvergedError("Too few subgradients were found.")
        _, sizes, right = np.linalg.svd(np.vstack([moves, self.penalty.null_space(self.p).T]))
        for direction in right[sizes < _NOISE * sizes[0]] if sizes[0] else right:
            if self._is_constant(direction, probe):
                raise Fault(
                    f"Ω is constant along {written(_cleaned(direction, direction))}, which "
                    f"null_space({self.p}) lacks."
                )

    def face(self, probe: Probe) -> None:
        """The face at z = prox(v) predicts the subgradient along it, and how z moves with v."""
        size, step = np.abs(probe.v).max() or 1.0, probe.step
        v = probe.v + 0.01 * size * np.cos(np.arange(1.0, self.p + 1) ** 2)  # away from kinks
        z = self.oracle.prox(v, step)
        # Only exact zeros and ties select a face. The penalty's own prox has been checked.
        exact = np.round(z / size, 9) * size
        if self.penalty.provides("prox"):
            exact = self._call("prox", v, step, shape=(self.p,))
        face = self.penalty.face(exact.copy())
        jacobian = face.prox_jacobian(step)
        mismatch = jacobian.apply(lambda values: values, 1.0, v - z - step * face.gradient)
        if not np.abs(mismatch).max() <= TOLERANCE * size:
            raise Fault(
                f"{_shown('face', exact)} has the gradient {written(face.gradient)}, which differs "
                f"along the face from the expression's subgradient {written((v - z) / step)}."
            )
        direction, h = np.sin(np.arange(1.0, self.p + 1) ** 2), _DIFFERENCE * size
        ahead, behind = ((self.oracle.prox(v + d * direction, step) - z) / d for d in (h, -h))
        claimed = jacobian.apply(lambda values: values, 1.0, direction)
        allowed = _DIFFERENCE + np.abs(ahead - behind).max()
        if not np.abs(claimed - (ahead + behind) / 2).max() <= allowed:
            raise Fault(
                f"{_shown('face', exact)} has the wrong curvature or pins the wrong coordinates. "
                f"By it {_shown('prox', v, step)} moves by {written(claimed)} as v moves by "
                f"{written(direction)}, but by the expression it moves by {written(ahead)}."
            )

    def _call(self, method: str, point: Array, *rest: Values, shape: tuple[int, ...]) -> Any:
        """Call a method on a copy, and require an answer of the right shape without NaN."""
        argument = point.copy()
        try:
            with np.errstate(all="ignore"):
                answer = np.asarray(getattr(self.penalty, method)(argument, *rest), dtype=float)
        except Exception as error:
            complaint = f"raised {type(error).__name__}: {error}"
        else:
            if not np.array_equal(argument, point):
                complaint = f"changed its argument to {written(argument)}. Work on a copy."
            elif answer.shape != shape:
                complaint = f"has shape {answer.shape}, not {shape}."
            elif np.isnan(answer).any():
                complaint = f"gives NaN: {written(answer)}."
            else:
                return answer if shape else float(answer)
        raise Fault(f"{_shown(method, point, *rest)} {complaint}")

    def _require_value(
        self, what: str, claimed: float, probe: Probe, beta: Array | None = None
    ) -> None:
        beta = probe.v if beta is None else beta
        expected = self.oracle.value(beta)
        noise = _NOISE * self._value_scale(probe)
        if not math.isclose(claimed, expected, rel_tol=TOLERANCE / 10, abs_tol=noise):
            raise Fault(_mismatch(f"{what} at beta = {written(beta)}", claimed, expected))

    def _require_point(self, method: str, arguments: tuple[Any, ...], expected: Array) -> None:
        claimed = self._call(method, *arguments, shape=(self.p,))
        size = max(np.abs(arguments[0]).max(), np.abs(expected).max())
        errors = np.abs(claimed - expected)
        if not errors.max() <= TOLERANCE * size + _NOISE:
            message = _mismatch(_shown(method, *arguments), claimed, _cleaned(expected, size))
            raise Fault(f"{message} Entry {errors.argmax()} is off by {errors.max():.2g}.")

    def _is_constant(self, direction: Array, probe: Probe) -> bool:
        beta, size = self.oracle.prox(*probe), np.abs(probe.v).max() or 1.0
        values = [self.oracle.value(beta + t * size * direction) for t in (0, 100, -100)]
        slack = TOLERANCE * self._value_scale(probe) + _NOISE * abs(values[0])
        return max(values) - min(values) <= slack

    def _value_scale(self, probe: Probe) -> float:
        """The size by which Ω varies around a probe, given how its step was chosen."""
        return float((probe.v @ probe.v or 1.0) / probe.step)


def _cleaned(vector: Array, beside: Values) -> Array:
    """Set to zero what is only the noise of a conic solve."""
    return np.where(np.abs(vector) > _NOISE * np.abs(beside).max(), vector, 0.0)


def _shown(method: str, *arguments: Values) -> str:
    return f"{method}({', '.join(map(written, arguments))})"


def _mismatch(call: str, claimed: Values, expected: Values) -> str:
    return f"{call} is {written(claimed)}, but the expression gives {written(expected)}."
