"""The benchmark's data sets, generated from a seed or read from the reference directory."""

import os
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace

import accuracy
import numpy as np
from scipy import signal, sparse, special

SHAPES = {
    "small": (100, 20),
    "tall": (20_000, 500),
    "wide": (200, 10_000),
    "correlated": (1000, 2000),
    "large": (2000, 20_000),
    "sparse": (10_000, 100_000),
    # About a million entries each, for the models written by hand in CVXPY.
    "tall-1M": (5000, 200),
    "wide-1M": (200, 5000),
    "correlated-1M": (700, 1400),
    # A quarter of that, where the model by hand is solved forty times.
    "tall-250k": (2500, 100),
    "wide-250k": (100, 2500),
    "correlated-250k": (350, 700),
    "wide-40k": (100, 400),
    # Ten million, for memory.
    "tall-10M": (50_000, 200),
    "wide-10M": (200, 50_000),
}
REAL = ("eyedata", "riboflavin")
# The kinds of task that have a y of their own, and its number of responses or classes.
FAMILIES = {
    "multitask": 10,
    "nuclear": 10,
    "responses": 1000,
    "multinomial": 5,
    "grouped_multinomial": 5,
    "cox": 1,
}


def available(name):
    return name not in REAL or "PENOPT_REFERENCE_DIR" in os.environ


def generator(name, seed):
    return np.random.default_rng([seed or 0, *name.encode()])


def varied(rng, shape, by=0.2):
    """Move each size by up to a share, to a multiple of ten so that groups divide it."""
    return tuple(10 * round(size * rng.uniform(1 - by, 1 + by) / 10) for size in shape)


def design(rng, n, p, correlation, order="F"):
    """Return normal columns, of which i and j have a correlation of ``correlation``^|i − j|."""
    X = rng.standard_normal((n, p))
    X[:, 1:] *= np.sqrt(1 - correlation**2)
    return np.asarray(signal.lfilter([1.0], [1.0, -correlation], X, axis=1), order=order)


def scattered(rng, n, p):
    """Return the columns that carry signal: 2% of them, but from 5 to 200."""
    return rng.choice(p, int(np.clip(p // 50, 5, min(200, n // 10))), replace=False)


def runs(rng, p, *responses):
    """Return coefficients that are constant on two runs of columns, and zero elsewhere."""
    truth, length = np.zeros((p, *responses)), min(p // 4, 10)
    for start, sign in zip(rng.choice(p - length, 2, replace=False), (1, -1), strict=True):
        truth[start : start + length] = sign * rng.normal(1, 0.5, responses)
    return truth


def noisy(rng, clean):
    return clean + clean.std() / 3 * rng.standard_normal(clean.shape)


def response(rng, X, coefficients, kind):
    """Return a y of one kind, given a function from the number of responses to coefficients."""
    count = FAMILIES.get(kind, 1)
    eta = X @ (coefficients(count) if count > 1 else coefficients())
    eta /= eta.std()
    if kind.endswith("multinomial"):  # the first rows see to it that no class is empty
        labels = (2 * eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
        return np.r_[np.arange(count), labels[count:]]
    makers = {
        "cox": lambda: np.c_[rng.exponential(np.exp(-eta)), rng.random(len(eta)) < 0.7],
        "binary": lambda: 1.0 * (2 * eta > rng.logistic(size=len(eta))),
        "counts": lambda: rng.poisson(np.exp(eta / 2)),
        "amounts": lambda: rng.gamma(3, np.exp(eta / 2) / 3),
    }
    return makers[kind]() if kind in makers else noisy(rng, eta)


def load(name, seed=None, order="F"):
    """Return X and y. A seed draws the shape and the correlation too; None keeps those named."""
    if name in REAL:
        path = Path(os.environ["PENOPT_REFERENCE_DIR"], "data", f"{name}.csv.gz")
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        table = (table - table.mean(axis=0)) / table.std(axis=0)
        return np.array(table[:, :-1], order=order), table[:, -1].copy()
    rng, correlated = generator(name, seed), name.startswith("correlated")
    (n, p), correlation = SHAPES[name], 0.95 * correlated
    if seed is not None:
        n, p = varied(rng, (n, p))
        correlation = rng.uniform(0.9, 0.97) if correlated else rng.uniform(0, 0.7)
    if name == "sparse":
        X = sparse.random_array((n, p), density=1e-3, rng=rng, data_sampler=rng.standard_normal)
        X = sparse.csc_matrix(X)
    else:
        X = design(rng, n, p, correlation, order)
    return X, noisy(rng, X @ _truth(rng, n, p))


def _truth(rng, n, p, *responses):
    truth, used = np.zeros((p, *responses)), scattered(rng, n, p)
    truth[used] = rng.standard_normal((len(used), *responses))
    return truth


def _family(rng, X, kind):
    """Return a y for one of FAMILIES, and its lam_max."""
    y = response(rng, X, partial(_truth, rng, *X.shape), kind)
    if kind == "cox":
        residual = accuracy.partial_likelihood(y, np.zeros(len(y)))[1]
    else:
        residual = accuracy.indicators(y) if y.ndim == 1 else y
        residual = residual - residual.mean(axis=0)
    pull = X.T @ residual / len(y)
    if kind in ("multitask", "grouped_multinomial"):
        return y, accuracy.row_norms(pull).max()
    return y, np.linalg.norm(pull, 2) if kind == "nuclear" else np.abs(pull).max()


def task(name, share, kind="lasso", intercept=True, order="F", alpha=1.0, seed=None):
    """Return one row's data, with λ at a share of lam_max and a path down to that λ.

    A seed moves the share by a factor of up to 1.5.
    """
    X, y = _cached(name, seed, order)
    (n, p), rng = X.shape, generator(f"{name} {kind} {share}", seed)
    share *= 1 if seed is None else 1.5 ** rng.uniform(-1, 1)
    details = [f"{n}×{p}", f"{share:.2g}", order]
    details += ["α = ½"] * (alpha != 1) + ["no intercept"] * (not intercept)
    common = {"X": X, "intercept": intercept, "alpha": alpha}
    common["label"] = f"{name} ({', '.join(details)})"
    if kind in FAMILIES:
        y, top = _family(rng, X, kind)
        return SimpleNamespace(**common, y=y, lam=share * top)
    if kind == "logistic":
        y = 1.0 * (y > np.median(y))
    centre = y.mean() if intercept else 0.5 * (kind == "logistic")
    pull = np.abs(X.T @ (y - centre)) / n
    starts = np.arange(0, p, 5)
    weights = special.ndtri(1 - 0.1 * np.arange(1, p + 1) / (2 * p))  # Benjamini-Hochberg
    top = {
        "group": np.sqrt(np.add.reduceat(pull**2, starts)).max(),
        "slope": (np.cumsum(np.sort(pull)[::-1]) / np.cumsum(weights)).max(),
        "ridge": 100.0,
    }.get(kind, pull.max() / alpha)
    return SimpleNamespace(
        **common, y=y, lam=share * top,
        lams=top * np.geomspace(1, share, 100), weights=weights, starts=starts,
        groups=[list(range(start, min(start + 5, p))) for start in starts.tolist()],
    )  # fmt: skip


_cached = lru_cache(maxsize=2)(load)
