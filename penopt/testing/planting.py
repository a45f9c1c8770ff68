"""Problems built around a minimizer, so that the answer is known without any solver."""

import numbers
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.validation import count, number, positive
from penopt.penalties import Lasso, Penalty
from penopt.problem import Problem
from penopt.testing.cases import Case
from penopt.testing.oracle import natural_step

LARGEST_ENTRIES = 50_000_000
_CONIC_NOISE = 1e-9  # what a prox from an expression leaves in place of 0
_STEP_SHARES = 0.3 ** np.arange(1, 9)  # ever shorter steps, until the support survives the prox


def planted(
    penalty: Penalty | None = None,
    n: int = 100,
    p: int = 20,
    *,
    support: Any = None,
    condition: float = 10.0,
    lam: float = 0.1,
    noise: float = 1.0,
    intercept: bool = True,
    seed: int = 0,
) -> Case:
    """Build X and y for which known coefficients minimize RSS/(2n) + λ·Ω.

    One prox gives coefficients β with a subgradient u of Ω there. X is drawn with u in its row
    space, and the residual e is chosen so that Xᵀe/n = λu, which is the optimality condition.

    Parameters
    ----------
    penalty : Penalty
        Any convex one; the lasso by default. Without a prox of its own, that of its expression
        is used, and the answer is good to about 1e-10 and has no exact zeros.
    n, p : int
        The shape of X, tall or wide.
    support : int or list of int, optional
        How many coefficients are non-zero, or which. By default the penalty decides.
    condition : float
        The ratio of the largest to the least non-zero singular value of X, after centring if
        there is an intercept. Rounding the data moves the minimizer by about condition²·1e-16.
    lam : float
    noise : float
        The standard deviation of the part of y that no column can explain. Wide data has none.
    intercept : bool
    seed : int

    Returns
    -------
    Case
        Its ``coef`` is the only minimizer if X has full column rank. With wide X, keep the
        support well below n for that.
    """
    penalty = Lasso() if penalty is None else penalty
    if not isinstance(penalty, Penalty) or not penalty.convex:
        raise InputError(
            f"planted needs a convex Penalty, such as penopt.Lasso(), not {penalty!r}."
        )
    n, p, lam = count(n, "n", 2), count(p, "p"), positive(lam, "lam")
    if n * p > LARGEST_ENTRIES:
        raise InputError(f"n·p must be at most {LARGEST_ENTRIES:,}, not {n * p:,}.")
    condition, noise = number(condition, "condition", 1.0, 1e8), number(noise, "noise", 0.0, 1e50)
    penalty.check_size(p)
    rng, rank = np.random.default_rng(count(seed, "seed", 0)), min(n - bool(intercept), p)
    chosen = _read_support(max(1, rank // 4) if support is None else support, p, rng)
    coef, subgradient = _subgradient_pair(penalty, chosen, support is not None, rng)

    centred = np.ones((n, int(bool(intercept))))
    rows = np.linalg.qr(np.hstack([centred, rng.normal(size=(n, rank))]))[0]
    left = rows[:, -rank:]
    right = np.linalg.qr(np.column_stack([subgradient, rng.normal(size=(p, rank - 1))]))[0]
    right = right @ np.linalg.qr(rng.normal(size=(rank, rank)))[0]
    singular = np.geomspace(1, 1 / condition, rank)
    singular *= np.sqrt(n * p / (singular @ singular))  # entries of X have unit mean square
    X = (left * singular) @ right.T
    unexplained = noise * rng.normal(size=n)
    residual = left @ (n * lam * (subgradient @ right) / singular)
    residual += unexplained - rows @ (unexplained @ rows)
    offset = 0.0
    if intercept:
        X, offset = X + rng.normal(size=p), float(rng.normal())
    problem = Problem(X, offset + X @ coef + residual, penalty, intercept=intercept)
    loss = float(residual @ residual) / (2 * n)
    return Case("planted", problem, lam, float(penalty.value(coef)), loss, coef, offset)


def _read_support(support: Any, p: int, rng: np.random.Generator) -> Array:
    if isinstance(support, numbers.Number):
        if (size := count(support, "support", 0)) <= p:
            return rng.permutation(p) < size
    elif (index := np.asarray(support)).ndim == 1 and index.dtype != bool:
        chosen = np.isin(np.arange(p), index)
        if chosen.sum() == len(index):
            return chosen
    raise InputError(
        f"support must be a count of at most {p}, or a list of distinct column indices from 0 to "
        f"{p - 1}, not {support!r}."
    )


def _subgradient_pair(
    penalty: Penalty, chosen: Array, binding: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return β = prox(v) and the subgradient (v − β)/step, with v such that β has the support."""
    signs, sizes = rng.choice([-1.0, 1.0], len(chosen)), rng.uniform(2, 3, len(chosen))
    natural = natural_step(penalty.value, np.where(chosen | ~chosen.any(), sizes, 0.0))
    noise = 0.0 if penalty.provides("prox") else _CONIC_NOISE

    def shrunk(v: Array, step: float) -> tuple[Array, Array]:
        coef = np.asarray(penalty.prox(v.copy(), step), dtype=float)
        return coef, np.abs(coef) > noise

    for step in natural * _STEP_SHARES:
        # Small entries off the support keep the subgradient from being zero there.
        v = np.where(chosen, signs * sizes, rng.uniform(-1, 1, len(chosen)) * step / natural)
        coef, active = shrunk(v, step)
        if (dropped := chosen & ~active).any():  # perhaps Ω admits only one sign
            v[dropped] *= -1
            coef, active = shrunk(v, step)
        while (leaking := active & ~chosen & (v != 0)).any():
            v[leaking] = 0.0
            coef, active = shrunk(v, step)
        if not binding or np.array_equal(active, chosen):
            return coef, (v - coef) / step
    raise InputError(
        f"The prox of {penalty!r} gave no coefficients with exactly this support. Leave support "
        "out, and the penalty decides."
    )
