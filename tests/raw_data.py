"""Data that is hard on float64 in the ways that real tables are."""

import numpy as np


def survey(seed, n=45):
    """Salary, a proportion, a calendar year, tenure, a flag and an interest rate, all unscaled."""
    rng = np.random.default_rng(seed)
    X = np.c_[
        rng.lognormal(10.5, 0.7, n).round(2), rng.random(n), rng.integers(1985, 2026, n),
        rng.integers(0, 40, n), rng.random(n) < 0.4, 0.04 + 0.01 * rng.normal(size=n),
    ]  # fmt: skip
    return X, (X - X.mean(0)) / X.std(0) @ rng.normal(size=6) + rng.normal(size=n)


def timestamps(seed, n=36):
    """When each job began and ended, and its size. The response follows the duration."""
    rng = np.random.default_rng(seed)
    began = 1.6e12 + rng.integers(0, 3 * 10**10, n)
    duration, size = rng.integers(1, 2000, n), rng.normal(size=n)
    return np.c_[began, began + duration, size], duration / 500 + size + rng.normal(size=n) / 2


def near_twins(seed, digits=9, n=30):
    """Two columns that agree to some digits. Their difference explains much of the response."""
    shared, apart, third, noise = np.random.default_rng(seed).normal(size=(4, n))
    return np.c_[shared, shared + 10.0**-digits * apart, third], apart + third + noise / 5


def dominated(seed, n=40):
    """One coefficient is 1e8 times the others."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, X @ [1e8, 1.5, 0.0, -0.7] + rng.normal(size=n)


def plain(seed, n=50):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, X @ [1.8, -1.2, 0.0, 0.6, 0.0] + rng.normal(size=n)
