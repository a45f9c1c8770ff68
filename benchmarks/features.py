"""Time the features that have no peer, small and large, and measure memory and growth."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import cvxpy as cp
import numpy as np
import problems
from scipy import sparse

import penopt as po
from penopt.sklearn import PenalizedRegressor
from penopt.testing import check_penalty

SIZES = {"100×20": "small", "5,000×200": "tall-1M", "200×5,000": "wide-1M"}


def seconds(call):
    began = time.perf_counter()
    try:
        call()
    except po.PenoptError as error:
        return type(error).__name__
    return f"{time.perf_counter() - began:.3g}"


def features(task):
    """Return each feature as a call, at a tenth of the lasso's lam_max unless the loss differs."""
    X, y, lam, p = task.X, task.y, task.lam, task.X.shape[1]
    fit, scale = po.Problem(X, y).solve(lam=lam), y.std()
    counts = np.random.default_rng(0).poisson(np.exp(y / scale / 2))

    def solve(penalty=None, loss=None, y=y, lam=lam, **options):
        return lambda: po.Problem(X, y, penalty, loss, **options).solve(lam=lam, time_limit=20)

    def soft(v, step):
        return np.sign(v) * np.maximum(np.abs(v) - step, 0)

    def command():
        with tempfile.TemporaryDirectory() as directory:
            file, header = Path(directory, "data.csv"), ",".join(f"x{j}" for j in range(p + 1))
            np.savetxt(file, np.c_[y, X], "%.8g", ",", header=header, comments="")
            arguments = ["fit", file, "--target", "x0", "--lam", str(lam)]
            subprocess.run(
                [sys.executable, "-m", "penopt", *arguments], check=True, capture_output=True
            )

    return {
        "Lasso": solve(),
        "Lasso with bounds": solve(constraints=po.Bounds(0)),
        "Lasso with a sum constraint": solve(constraints=po.LinearConstraint(np.ones(p), 1, 1)),
        "Lasso at λ = 0": solve(lam=0),
        "Fused lasso": solve(po.FusedLasso()),
        "Total variation": solve(po.TrendFilter(1)),
        "Trend filter of order 2": solve(po.TrendFilter(2)),
        "Group lasso plus ridge": solve(po.GroupLasso(task.groups) + po.Ridge()),
        "Overlapping groups": solve(po.GroupLasso([*task.groups, [4, 5]])),
        "Max norm": solve(po.LInf()),
        "Custom, with a prox": solve(po.Custom(cp.norm1, soft)),
        "Custom, expression only": solve(po.Custom(cp.norm1)),
        "Poisson": solve(loss=po.Poisson(), y=counts, lam=lam / scale),
        "Huber": solve(loss=po.Huber(scale / 3)),
        "Quantile": solve(loss=po.Quantile(0.5), lam=lam / scale),
        "Square root": solve(loss=po.SquareRoot(), lam=3 * lam / scale),
        "Square root, default path": lambda: po.Problem(X, y, loss=po.SquareRoot()).path(),
        "`certify`": lambda: po.Problem(X, y).certify(fit.coef, fit.intercept, lam=lam),
        "`fit.unique`": lambda: po.Problem(X, y).solve(lam=lam).unique,
        "`cross_check()`": lambda: po.Problem(X, y).cross_check(time_limit=20),
        "`PenalizedRegressor.fit`": lambda: PenalizedRegressor(lam=lam).fit(X, y),
        "Write a CSV and `penopt fit` it": command,
    }


def trend(order, size):
    grid = np.linspace(0, 1, size)
    y = np.sin(8 * grid) + np.abs(grid - 0.4) + np.random.default_rng(0).normal(0, 0.3, size)
    problem = po.Problem(sparse.eye_array(size), y, po.TrendFilter(order), intercept=False)
    return problem.solve(lam=1e-3 * problem.lam_max)


def growth(label, X, y, share=0.1, penalty=None):
    lam = share * po.Problem(X, y, penalty).lam_max
    spent, peaks = seconds(lambda: po.Problem(X, y, penalty).solve(lam=lam)), []
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    for standardize in (False, True):
        lam = share * po.Problem(X, y, penalty, standardize=standardize).lam_max
        tracemalloc.start()
        po.Problem(X, y, penalty, standardize=standardize).solve(lam=lam)
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / size:.2f}")
        tracemalloc.stop()
    print(f"| {label}, {X.shape[0]:,}×{X.shape[1]:,} | {spent} | {' | '.join(peaks)} |", flush=True)


def main():
    calls = {size: features(problems.task(name, 0.1)) for size, name in SIZES.items()}
    print(f"| Seconds | {' | '.join(SIZES)} |\n|---|---|---|---|")
    for name, first in calls["100×20"].items():
        first()  # imports
        print(
            f"| {name} | {' | '.join(seconds(calls[size][name]) for size in SIZES)} |", flush=True
        )
    print("\n| Feature | Seconds |\n|---|---|")
    for order in (1, 2):
        for size in (10_000, 100_000):
            spent = seconds(lambda order=order, size=size: trend(order, size))
            print(f"| `TrendFilter({order})`, {size:,} points | {spent} |")
    for p in (6, 50):
        spent = seconds(lambda p=p: check_penalty(po.Lasso(), p))
        print(f"| `check_penalty(Lasso(), {p})` | {spent} |")
    print("\n| Problem | Seconds | Peak memory ÷ X | Standardized |\n|---|---|---|---|")
    rng = np.random.default_rng(0)
    for n, p in [(20_000, 500), (200_000, 500), (200, 10_000), (200, 100_000)]:
        X = rng.standard_normal((n, p))
        growth("Lasso", X, X[:, :20].sum(axis=1) + rng.standard_normal(n))
    for p in (100_000, 1_000_000):
        X = sparse.random_array((10_000, p), density=1e-3, rng=rng, format="csc")
        growth("Sparse lasso", X, X[:, :200].sum(axis=1) + 0.1 * rng.standard_normal(10_000))
    task = problems.task("large", 0.01)
    growth("Lasso at 0.01", task.X, task.y, 0.01)
    growth("Group lasso at 0.01", task.X, task.y, 0.01, po.GroupLasso(task.groups))


if __name__ == "__main__":
    main()
