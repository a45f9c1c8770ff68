"""An MCP path of 100 values against skglm's, at equal stationarity.

Usage: python benchmarks/nonconvex.py [--seed N] [--cpu] [--data small tall wide]
"""

import argparse
import statistics
import time
import warnings

import numpy as np
from skglm.datafits import Quadratic
from skglm.penalties import MCPenalty
from skglm.solvers import AndersonCD

import penopt as po

GAMMA = 3.0
STATIONARITY = 1e-9  # the largest violation along the path, as a share of lam_max
# Rows, columns, and the least λ as a share of lam_max. The seed moves each size by up to a fifth.
SHAPES = {"small": (100, 20, 1e-3), "tall": (10_000, 300, 1e-3), "wide": (200, 5000, 0.05)}


def draw(name, seed):
    """Return standardized columns with a correlation of 0.2, a centred y, and the grid of λ."""
    rng, (*sizes, depth) = np.random.default_rng(seed), SHAPES[name]
    n, p = (round(size * rng.uniform(0.8, 1.2)) for size in sizes)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    used = int(np.clip(p // 10, 5, n // 10))
    clean = X[:, rng.choice(p, used, replace=False)] @ rng.standard_normal(used)
    y = clean + clean.std() / 3 * rng.standard_normal(n)
    y -= y.mean()
    return X, y, np.abs(X.T @ y).max() / n * np.geomspace(1, depth, 100)


def measure(X, y, lams, coef):
    """Return the worst violation of stationarity over lam_max, and the objectives."""
    lam, size, residuals = lams[:, None], np.abs(coef), y - coef @ X.T
    descent, slopes = residuals @ X / len(y), np.maximum(lam - size / GAMMA, 0)
    violation = np.where(coef != 0, np.abs(descent - np.sign(coef) * slopes), np.abs(descent) - lam)
    penalty = GAMMA / 2 * (lam**2 - slopes**2).sum(axis=1)
    return violation.max() / lams[0], (residuals**2).mean(axis=1) / 2 + penalty


def ours(X, y, lams):
    return po.Problem(X, y, po.MCP(GAMMA), intercept=False).path(lam=lams).coef


def theirs(X, y, lams, tol):
    from skglm.utils.jit_compilation import compiled_clone

    solver = AndersonCD(max_iter=1000, tol=tol * lams[0], fit_intercept=False)
    parts = compiled_clone(Quadratic()), compiled_clone(MCPenalty(lams[0], GAMMA))
    return solver.path(X, y, *parts, lams)[1].T


def row(name, seed, clock):
    """Print one row, and return the ratio of skglm's time to ours."""
    data = draw(name, seed)
    for tol in STATIONARITY * 10.0 ** -np.arange(4):  # the loosest that is enough; it compiles too
        their_kkt, their_objectives = measure(*data, theirs(*data, tol))
        if their_kkt <= STATIONARITY:
            break
    kkt, objectives = measure(*data, ours(*data))
    times = {ours: [], theirs: []}
    while len(times[ours]) < 3 or sum(times[theirs]) < 1:
        for solve, arguments in ((ours, data), (theirs, (*data, tol))):
            began = clock()
            solve(*arguments)
            times[solve].append(clock() - began)
    own, other = min(times[ours]), min(times[theirs])
    n, p = data[0].shape
    print(
        f"| {name}, {n} × {p} | {1e3 * own:.4g} | {1e3 * other:.4g} | {other / own:.2f} | "
        f"{kkt:.0e} | {their_kkt:.0e} | {np.mean(objectives / their_objectives):.4f} |",
        flush=True,
    )
    return other / own


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if options.cpu else time.perf_counter
    print("| Data | penopt, ms | skglm, ms | Ratio | Our KKT | Its KKT | Our objective over its |")
    print("|---|---|---|---|---|---|---|")
    ratios = [row(name, options.seed, clock) for name in options.data]
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}×, worst {min(ratios):.2f}×.")


if __name__ == "__main__":
    main()
