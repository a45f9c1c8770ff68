"""Small problems on which solvers tend to fail, with certified answers."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.validation import count
from penopt.constraints import Bounds
from penopt.losses import Logistic, Loss, Poisson
from penopt.model.typical import typical_lam
from penopt.penalties import Penalty
from penopt.problem import Problem

LARGEST_P = 200
EXTRAS = ("weights", "bounds", "ill-posed", "lopsided", "large")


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
    keywords : dict
        What a solver needs beside X and y: ``sample_weight``, or ``bounds`` as (lower, upper).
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
    keywords: dict[str, Any] = field(default_factory=dict)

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
    extra: str | Iterable[str] = (),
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
    extra : str or list of str
        Further kinds of case: "weights", "bounds", "ill-posed", "lopsided" and "large", or "all".
    """
    if count(p, "p", 4) > LARGEST_P:
        raise InputError(f"p must be at most {LARGEST_P}, not {p}. For large problems use planted.")
    kinds = EXTRAS if extra == "all" else [extra] if isinstance(extra, str) else list(extra)
    if unknown := [kind for kind in kinds if kind not in EXTRAS]:
        raise InputError(f"extra takes 'all' or some of {', '.join(EXTRAS)}, not {unknown[0]!r}.")
    cases, rng = [], np.random.default_rng(count(seed, "seed", 0))
    recipes: list[tuple[Any, ...]] = [(*recipe, {}) for recipe in _recipes(rng, p)]
    recipes += [each[1:] for each in _extra_recipes(rng, p) if each[0] in kinds] if kinds else []
    for name, X, y, share, keywords in recipes:
        if isinstance(loss, Logistic | Poisson):
            if name.startswith("y ") or not np.ptp(y):
                continue
            scores = (y - y.mean()) / y.std()
            y = scores > 0 if isinstance(loss, Logistic) else np.round(np.exp(scores))
        try:
            problem = Problem(
                X,
                y,
                penalty,
                loss,
                intercept=intercept,
                sample_weight=keywords.get("sample_weight"),
                constraints=Bounds(*keywords["bounds"]) if "bounds" in keywords else (),
            )
            cases.append(_solved(name, problem, share, keywords))
        except InputError:
            if X.shape[1] == p:  # otherwise the penalty is one of exactly p coefficients
                raise
        except UnboundedError:  # labels that can be separated have no answer to compare with
            continue
        except NotConvergedError:
            warnings.warn(f"The case {name!r} is left out: no answer was certified.", stacklevel=2)
    return cases


def _solved(name: str, problem: Problem, share: float, keywords: dict[str, Any]) -> Case:
    top = problem.lam_max
    lam = share * (top if 0 < top < math.inf else typical_lam(problem.model))
    fit = problem.solve(lam=lam)
    return Case(name, problem, lam, fit.r, fit.loss, fit.coef, fit.intercept, keywords)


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


def _extra_recipes(rng: np.random.Generator, p: int) -> Iterator[tuple[Any, ...]]:
    """Yield a kind, what `_recipes` yields, and the solver's keywords."""
    n = 4 * p
    X, noise, ones = rng.normal(size=(n, p)), rng.normal(size=n), np.ones(p)
    truth = np.append([3.0, -2.0, 1.5], np.zeros(p - 3))
    y = 1 + X @ truth + noise
    for name, weights in (
        ("weights 1e-3 to 1e3", np.logspace(-3, 3, n)),
        ("weights, some zero", np.arange(n) % 3.0),
    ):
        yield "weights", name, X, y, 0.1, {"sample_weight": weights}
    for name, lower, upper in (("non-negative", 0, np.inf), ("box", -1, 1), ("box off 0", 0.5, 2)):
        yield "bounds", name, X, y, 0.1, {"bounds": (lower * ones, upper * ones)}
    rows, centres = np.linspace(0, 1, n)[:, None], np.linspace(0, 1, p)
    twins = np.column_stack([X[:, :-1], X[:, 0] + 1e-10 * X[:, -1]])
    for name, design in (
        ("Gaussian blur", np.exp(-8 * (rows - centres) ** 2)),
        ("monomials", rows ** np.arange(1, p + 1)),
    ):
        yield "ill-posed", name, design, design @ truth + 1e-4 * noise, 1e-6, {}
    yield "ill-posed", "columns 1e-10 apart", twins, y + X[:, -1], 1e-4, {}
    yield "lopsided", "y outlier of 1e8", X, y + 1e8 * (np.arange(n) == 0), 1e-8, {}
    yield "lopsided", "y dominated by one column", X, y + 1e8 * X[:, -1], 1e-9, {}
    yield "lopsided", "y nearly exact", X, y - noise * (1 - 1e-9), 1e-10, {}
    for name, shape in (("tall", (100 * p, p)), ("very wide", (n, 40 * p))):
        design = rng.normal(size=shape)
        yield "large", name, design, design[:, :p] @ truth + rng.normal(size=shape[0]), 0.1, {}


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
