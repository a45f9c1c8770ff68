"""Approximate leave-one-out against five-fold validation, and against true leave-one-out.

Usage: python benchmarks/criteria.py [--accuracy]
"""

import sys
import time

import numpy as np

import penopt as po

ROWS, COLUMNS, USED = 500, 1000, 20


def problems():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    eta = X[:, :USED] @ rng.normal(size=USED)
    y = eta + 2 * rng.normal(size=ROWS)
    labels = rng.random(ROWS) < 1 / (1 + np.exp(-eta))
    return {
        "lasso": lambda: po.Problem(X, y),
        "L1 logistic": lambda: po.Problem(X, labels, loss=po.Logistic()),
    }


def timed(choose, build, repeats=3):
    """Return the least CPU time of several choices, each on a fresh problem, and the λ chosen."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        chosen = choose(build()).best.strength
        times.append(time.process_time() - began)
    return min(times), chosen


def main() -> None:
    print(f"{'':14}{'ALO, s':>10}{'5 folds, s':>12}{'ratio':>8}{'ALO lam':>10}{'5 folds lam':>13}")
    for name, build in problems().items():
        ours, lam = timed(lambda problem: problem.select("alo"), build)
        folds, other = timed(lambda problem: problem.cross_validate(5), build)
        print(f"{name:14}{ours:10.3f}{folds:12.3f}{folds / ours:8.1f}{lam:10.4f}{other:13.4f}")
        if "--accuracy" in sys.argv:
            lams = lam * np.array([2.0, 1.0, 0.5])
            ratios = (
                build().select("alo", lams).score / build().cross_validate("loo", lam=lams).mean
            )
            errors = ", ".join(f"{ratio - 1:+.2%}" for ratio in ratios)
            print(f"  against leave-one-out at 2, 1 and 1/2 times that lam: {errors}")


if __name__ == "__main__":
    main()
