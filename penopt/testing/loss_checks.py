"""Test the methods of a loss against its CVXPY expression and against finite differences."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.errors import InputError
from penopt.base.validation import count, finite_vector
from penopt.losses import Loss
from penopt.testing.laws import TOLERANCE, Fault
from penopt.testing.oracle import written

_ROWS = 3  # few, for short counterexamples
_SIZES = (0.03, 0.3, 1.0, 3.0, 10.0) * 8  # of the predictions, one for each probe
_DIFFERENCE = 1e-5  # the step of a finite difference, relative to that size
_UNIT = 2.5  # any but 1 shows an expr that ignores its unit
_LINE = np.linspace(-1, 1, 25)  # the points at which to look for a dip in the curvature


def check_loss(loss: Loss, y: Any = None, *, seed: int = 0) -> tuple[str, ...]:
    """Test that a loss is the convex L(η) = Σ wᵢ·ℓ(yᵢ, ηᵢ) that its ``expr`` states.

    Parameters
    ----------
    loss : Loss
        A sum over rows, so not `Multinomial` or `Cox`. A `CustomLoss` is tested as compiled.
    y : array_like, optional
        Responses to draw from. By default the first that ``check_response`` accepts of real
        numbers, counts, positive numbers, labels 0 and 1, and labels ±1.
    seed : int
        Chooses the test points.

    Returns
    -------
    tuple of str
        The methods and properties that were tested.

    Raises
    ------
    AssertionError
        With a counterexample of three rows, if a method is off by more than one part in a
        million, is not finite, raises, or changes an argument.
    """
    __tracebackhide__ = True
    if not isinstance(loss, Loss):
        raise InputError(f"check_loss needs a Loss, such as penopt.Huber(), not {loss!r}.")
    if loss.response != "numbers":
        raise InputError(
            f"check_loss tests a sum over predictions, but {loss!r} couples them. Use "
            "Problem.cross_check."
        )
    loss.check_methods()
    rng = np.random.default_rng(count(seed, "seed", 0))
    y = _responses(loss, rng) if y is None else finite_vector(y, "y")
    loss.check_response(y)
    smooth = loss.bind(y, None, 1)[0].smooth
    laws = ["value", "gradient", *["curvature", "weights"] * smooth, "least_value"]
    laws += ["of_residuals"] * loss.of_residuals
    for law in laws:  # in this order, because each leans on those before it
        for k, size in enumerate(_SIZES):
            rows, shares = rng.choice(y, _ROWS), rng.dirichlet(np.full(_ROWS, 4.0))
            eta = size * rng.normal(size=_ROWS) + rows * (loss.of_residuals and k % 4 < 2)
            w = loss.total_weight * (shares if k % 2 else 1 / _ROWS)  # equal weights come as one
            try:
                getattr(_Laws(*loss.bind(rows, None, 1), eta, w, size), law)()
            except Fault as fault:
                where = f"y = {written(rows)}, eta = {written(eta)}, w = {written(w)}"
                raise AssertionError(f"{loss!r} fails at {where}: {fault}") from None
    return tuple(laws)


def _responses(loss: Loss, rng: np.random.Generator) -> Array:
    real = rng.normal(size=len(_SIZES))
    for y in (real, np.round(np.abs(2 * real)), np.exp(real), 1.0 * (real > 0), np.sign(real)):
        with suppress(ValueError):
            loss.check_response(y)
            loss.bind(y, None, 1)[0].escape_directions(y)  # raises if L has no lower bound
            return y
    raise InputError(f"{loss!r} accepts none of the usual responses. Give check_loss a y.")


class _Laws:
    """The laws of a loss at one point. Each raises a `Fault` if it is broken there."""

    def __init__(self, loss: Loss, y: Array, eta: Array, w: Values, size: float) -> None:
        self.loss, self.y, self.eta, self.w, self.size = loss, y, eta, w, size

    def value(self) -> None:
        import cvxpy as cp

        for unit in (1.0, _UNIT):
            eta = cp.Variable(_ROWS, value=self.eta / unit)
            expression = _guarded("expr", self.loss.expr, self.y.copy(), eta, self.w, unit)
            if not (isinstance(expression, cp.Expression) and expression.size == 1):
                raise Fault("expr must return a scalar CVXPY expression.")
            if not expression.is_convex():
                raise Fault("CVXPY cannot prove that expr is convex.")
            source = "expr" if unit == 1 else f"expr of eta/{unit:g} with unit = {unit:g}"
            _require("value", self._call("value"), source, expression.value, _ROWS * EPS)

    def gradient(self) -> None:
        self._require_derivative("gradient", "value")

    def curvature(self) -> None:
        self._require_derivative("curvature", "gradient")
        if self.loss.pieces(self.w) is not None:  # its conjugate is known, so it may dip
            return
        line = np.array([self._call("curvature", self.eta + t * self.size) for t in _LINE])
        peaks = np.minimum(np.maximum.accumulate(line), np.maximum.accumulate(line[::-1])[::-1])
        if np.any(line < peaks - TOLERANCE * line.max()):
            raise Fault(f"curvature dips between two peaks within {self.size:g} of eta.")

    def weights(self) -> None:
        rows = sum(self._call("value", w=row) for row in np.diag(self.w * np.ones(_ROWS)))
        _require("value", self._call("value"), "summing over the rows' weights", rows)
        doubled = self._call("value", w=2 * self.w)
        _require("value at twice the weights", doubled, "doubling", 2 * self._call("value"))

    def least_value(self) -> None:
        least = _guarded("least_value", self.loss.least_value, self.y.copy(), self.w)
        if not least <= (value := self._call("value")) + TOLERANCE * abs(value):
            raise Fault(f"least_value is {written(least)}, but value is only {written(value)}.")
        _require(
            "excess",
            self._call("excess"),
            "value − least_value",
            value - least,
            abs(least) * TOLERANCE,
        )

    def of_residuals(self) -> None:
        moved = _Laws(self.loss, self.y + 1, self.eta + 1, self.w, self.size)._call("value")
        _require("value", self._call("value"), "shifting y and eta, as of_residuals allows,", moved)

    def _require_derivative(self, name: str, of: str) -> None:
        """The derivative lies between the one-sided differences, even next to a kink."""
        step, here, claimed = _DIFFERENCE * self.size, self._call(of), self._call(name)
        ahead, behind = (
            np.array([self._call(of, self.eta + move) - here for move in h * np.eye(_ROWS)]) / h
            for h in (step, -step)
        )
        ahead, behind = (each.diagonal() if each.ndim == 2 else each for each in (ahead, behind))
        rounding = 64 * EPS * (np.abs(here) + np.abs(claimed * self.eta) + self.w) / step
        slack = np.abs(ahead - behind) / 2 + rounding
        _require(name, claimed, f"differencing {of}", (ahead + behind) / 2, slack)

    def _call(self, name: str, eta: Array | None = None, w: Values = None) -> Array:
        given = self.y, self.eta if eta is None else eta, self.w if w is None else w
        copies = [each.copy() if np.ndim(each) else each for each in given]
        answer = np.asarray(_guarded(name, getattr(self.loss, name), *copies), dtype=float)
        shape = (_ROWS,) if name in ("gradient", "curvature") else ()
        if not all(map(np.array_equal, given, copies)):
            raise Fault(f"{name} changed an argument. Work on a copy.")
        if answer.shape != shape and (answer.ndim or name != "curvature"):
            raise Fault(f"{name} has shape {answer.shape}, not {shape}.")
        if not np.isfinite(answer).all():
            raise Fault(f"{name} is not finite: {written(answer)}.")
        return answer + np.zeros(shape)


def _guarded(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return method(*arguments)
    except Exception as error:
        raise Fault(f"{name} raised {type(error).__name__}: {error}") from None


def _require(
    what: str, claimed: Values, source: str, expected: Values, slack: Values = 0.0
) -> None:
    if not np.all(np.abs(claimed - expected) <= TOLERANCE * np.abs(expected) + slack):
        raise Fault(f"{what} is {written(claimed)}, but {source} gives {written(expected)}.")
