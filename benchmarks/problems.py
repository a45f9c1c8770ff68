"""The benchmark's data sets, generated from a seed or read from the reference directory."""

import os
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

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
}
REAL = ("eyedata", "riboflavin")


def available(name):
    return name not in REAL or "PENOPT_REFERENCE_DIR" in os.environ


def load(name, seed=0, order="F"):
    """Return X and y. 2% of the columns (5 to 200) carry signal, three times the noise in size."""
    if name in REAL:
        path = Path(os.environ["PENOPT_REFERENCE_DIR"], "data", f"{name}.csv.gz")
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        table = (table - table.mean(axis=0)) / table.std(axis=0)
        return np.array(table[:, :-1], order=order), table[:, -1].copy()
    rng, (n, p) = np.random.default_rng(seed), SHAPES[name]
    if name == "sparse":
        X = sparse.random_array((n, p), density=1e-3, rng=rng, data_sampler=rng.standard_normal)
        X = sparse.csc_matrix(X)
    else:
        X = rng.standard_normal((n, p))
        if name.startswith("correlated"):  # columns i and j have correlation 0.95^|i − j|
            X[:, 1:] *= np.sqrt(1 - 0.95**2)
            X = signal.lfilter([1.0], [1.0, -0.95], X, axis=1)
        X = np.array(X, order=order)
    truth, used = np.zeros(p), int(np.clip(p // 50, 5, min(200, n // 10)))
    truth[rng.choice(p, used, replace=False)] = rng.standard_normal(used)
    clean = X @ truth
    return X, clean + clean.std() / 3 * rng.standard_normal(n)


def task(name, share, kind="lasso", intercept=True, order="F", alpha=1.0, seed=0):
    """Return one row's data, with λ at a share of lam_max and a path down to that λ."""
    X, y = _cached(name, seed, order)
    n, p = X.shape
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
        X=X, y=y, intercept=intercept, alpha=alpha, lam=share * top,
        lams=top * np.geomspace(1, share, 100), weights=weights, starts=starts,
        groups=[list(range(start, min(start + 5, p))) for start in starts.tolist()],
    )  # fmt: skip


_cached = lru_cache(maxsize=2)(load)
