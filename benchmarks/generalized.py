"""One generalized fit of Kinlay's size, against SciPy's differential evolution.

Usage: python benchmarks/generalized.py
"""

import statistics
import time
import timeit

import numpy as np
from scipy.optimize import differential_evolution

import penopt as po

LAM, ALPHAS = 1.0, (-20, 20)
COEF_BOUNDS = (-10, 10)  # the search needs a box; this one holds the solution


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.uniform(-100, 100, (20, 8))
    y = X @ [3, 1.5, 0, 0, 2, 0, 0, 0] + 3 * rng.normal(size=20)

    def objective(point):
        alpha, coef = point[0], point[1:]
        residual = y - X @ coef
        penalty = 0.5 * (1 - alpha) * (coef @ coef) + alpha * np.abs(coef).sum()
        return residual @ residual / len(y) + LAM * penalty

    def solve():
        return po.generalized_regression(X, y, LAM, ALPHAS, intercept=False)

    fit = solve()
    ours = statistics.median(timeit.repeat(solve, number=1, repeat=200))
    began = time.perf_counter()
    search = differential_evolution(objective, [ALPHAS] + [COEF_BOUNDS] * 8, rng=0)
    theirs = time.perf_counter() - began

    reached = objective(np.append(fit.alpha, fit.coef))
    print(f"{'':24}{'seconds':>10}{'objective':>18}{'alpha':>10}")
    print(f"{'generalized_regression':24}{ours:10.5f}{reached:18.10f}{fit.alpha:10.4f}")
    print(f"{'differential_evolution':24}{theirs:10.5f}{search.fun:18.10f}{search.x[0]:10.4f}")
    print(
        f"Speed ratio {theirs / ours:.0f} (median of 200 fits against one search at SciPy's "
        f"defaults). Objective no worse: {reached <= search.fun}. Proved global: {fit.is_global}."
    )


if __name__ == "__main__":
    main()
