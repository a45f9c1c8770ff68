"""Small problems on which solvers tend to fail, with certified answers."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.validation import count
from penopt.losses import Logistic, Loss, Poisson
from penopt.penalties import Penalty
from penopt.problem import Problem

LARGEST_P = 200


@dataclass(frozen=True, eq=False, repr=False)
class Case(Displayed):
    """A problem, a strength in each of the three forms, and their common solution.

    Attributes
    ----------
    name : str
    problem : Problem
    lam, r, delta : float
    coef : ndarray
        An optimum. Where there are many, compare with `assert_optimal`, not with this.
    intercept : float
    X, y : ndarray
        The problem's data, read-only.
    """

    name: str
    problem: Problem
    lam: float
    r: float
    delta: float
    coef: Array
    intercept: float

    @property
    def X(self) -> Array:
        return self.problem.data.X

    @property
    def y(self) -> Array:
        return self.problem.data.y

    def __repr__(self) -> str:
        n, p = self.X.shape
        return (
            f"Case({self.name!r}, {n}×{p}, {self.problem.penalty!r}, lam = {self.lam:.6g}, "
            f"r = {self.r:.6g}, {np.count_nonzero(self.coef)} non-zero)"
        )


def hard_cases(
    penalty: Penalty | None = None,
    loss: Loss | None = None,
    *,
    p: int = 12,
    intercept: bool = True,
    seed: int = 0,
) -> list[Case]:
    """Return problems with bad scales, ties, dependent columns and extreme strengths.

    A case with no minimizer is left out. So is one that penopt cannot certify, with a warning.

    Parameters
    ----------
    penalty, loss, intercept
        As for `Problem`: by default RSS/(2n) + λ‖β‖₁ with an intercept.
    p : int
        The number of columns, from 4 to 200. One case has a single column, if the penalty allows.
    seed : int
    """
    if count(p, "p", 4) > LARGEST_P:
        raise InputError(f"p must be at most {LARGEST_P}, not {p}. For large problems use planted.")
    cases = []
    for name, X, y, share in _recipes(np.random.default_rng(count(seed, "seed", 0)), p):
        if isinstance(loss, Logistic | Poisson):
            if name.startswith("y ") or not np.ptp(y):
                continue
            scores = (y - y.mean()) / y.std()
            y = scores > 0 if isinstance(loss, Logistic) else np.round(np.exp(scores))
        try:
            cases.append(_solved(name, Problem(X, y, penalty, loss, intercept=intercept), share))
        except InputError:
            if X.shape[1] == p:  # otherwise the penalty is one of exactly p coefficients
                raise
        except UnboundedError:  # labels that can be separated have no answer to compare with
            continue
        except NotConvergedError:
            warnings.warn(f"The case {name!r} is left out: no answer was certified.", stacklevel=2)
    return cases


def _solved(name: str, problem: Problem, share: float) -> Case:
    top = problem.lam_max
    lam = share * (top if 0 < top < math.inf else problem.model.typical_lam)
    fit = problem.solve(lam=lam)
    return Case(name, problem, lam, fit.r, fit.loss, fit.coef, fit.intercept)


def _recipes(rng: np.random.Generator, p: int) -> Iterator[tuple[str, Array, Array, float]]:
    """Yield a name, X, y, and λ as a share of lam_max."""
    n = 4 * p
    X, noise = rng.normal(size=(n, p)), rng.normal(size=n)
    truth = np.append([3.0, -2.0, 1.5], np.zeros(p - 3))

    def response(design: Array) -> Array:
        return 1 + design @ truth + noise

    def with_last(column: Any) -> Array:
        return np.column_stack([X[:, :-1], column + np.zeros(n)])

    y = response(X)
    yield "plain", X, y, 0.1
    for factor in ("1e-6", "1e6"):
        yield f"X times {factor}", X * float(factor), y, 0.1
    for factor in ("1e-8", "1e8"):
        yield f"y times {factor}", X, y * float(factor), 0.1
    yield "column scales 1e-4 to 1e4", X * np.logspace(-4, 4, p), y, 1e-6
    yield "column means 1e6", X + 1e6, y, 0.1
    yield "y mean 1e6", X, y + 1e6, 0.1
    correlated = math.sqrt(0.9999) * rng.normal(size=(n, 1)) + 0.01 * X
    yield "correlation 0.9999", correlated, 1 + correlated @ truth + 0.01 * noise, 1e-5
    yield "duplicate columns", with_last(X[:, 0]), y, 0.1
    yield "dependent columns", with_last((X[:, 0] - X[:, 1]) / 2), y, 0.1
    yield "constant column", with_last(5.0), y, 0.1
    yield "zero column", with_last(0.0), y, 0.1
    yield from _ties(rng, p)
    yield "wide", X[: p // 2], y[: p // 2], 0.1
    yield "wide, near interpolation", X[: p // 2], y[: p // 2], 1e-4
    yield "no noise", X, y - noise, 1e-4
    yield "lam = 0", X, y, 0.0
    yield "just below lam_max", X, y, 0.999
    yield "at lam_max", X, y, 1.0
    yield "above lam_max", X, y, 10.0
    yield "y constant", X, np.full(n, 3.0), 0.1
    yield "one row", X[:1], y[:1], 0.1
    yield "one column", X[:, :1], y, 0.1


def _ties(rng: np.random.Generator, p: int) -> Iterator[tuple[str, Array, Array, float]]:
    """Yield whole-number data, on which columns tie exactly for entry into the model."""
    signs = hadamard(2 ** math.ceil(math.log2(p + 2))).astype(float)
    orthogonal, spare = signs[:, 1 : p + 1], signs[:, -1]
    effects = np.resize([2.0, -2.0, 2.0, 1.0, -1.0, 0.0], p)
    yield "ties, orthogonal columns", orthogonal, orthogonal @ effects + spare, 0.1
    # All columns tie at lam_max, yet only some of them belong in the solution below it.
    mixing = np.eye(p) + np.triu(rng.integers(-1, 2, (p, p)), 1)
    tied = orthogonal @ np.linalg.solve(mixing.T, np.ones(p)).round()
    yield "ties, correlated columns", orthogonal @ mixing, tied + spare, 0.5
    levels = np.tile(np.eye(p), (3, 1))
    yield "ties, dummy columns", levels, levels @ effects, 0.1
