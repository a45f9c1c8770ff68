"""Deblurring by products alone: against PyProximal and LSQR, and at ten times the pixels.

Usage: python benchmarks/images.py [--seed 0] [--side 256]

A peer is stopped as soon as its objective is within GAP of penopt's, which is above the optimum.
So it needs no stopping rule and no certificate, and the time of watching it is not counted.
"""

import argparse
import contextlib
import math
import time
import tracemalloc

import numpy as np
import pylops
import pyproximal
from pyproximal.optimization.primal import ADMML2
from pyproximal.optimization.primaldual import AdaptivePrimalDual, PrimalDual
from report import Row, table
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, lsqr
from timing import timed

import penopt as po

GAP, NOISE = 1e-6, 0.02
WEIGHT = 0.005  # of the total variation, beside ½‖Ax − b‖²
PATIENCE = 3  # times penopt's seconds
WATCH = 10  # steps between two looks at a peer's objective
ENDLESS = 10**6
# The best of a coarse grid at 48×48. STRETCH scales the gradient, which balances the dual steps.
STRETCH, PRIMAL_STEP, ADMM_STEP, INNER_STEPS = 0.35, 1.0, 10.0, 2


class Stop(Exception):
    """Ends a peer's iterations from its callback."""


def scene(side, seed):
    """Return a Gaussian blur, and a blurred and noisy image of shapes on a ramp."""
    down, across = np.mgrid[:side, :side] / side
    disc = (down - 0.4) ** 2 + (across - 0.5) ** 2 < 0.08
    bar = (np.abs(down - 0.7) < 0.15) & (np.abs(across - 0.3) < 0.2)
    truth = 0.2 + 0.6 * disc + 0.3 * bar + 0.2 * across

    def blur(x):
        return gaussian_filter(x.reshape(side, side), 2, mode="constant").ravel()

    A = LinearOperator((side**2, side**2), blur, blur, dtype=float)
    return A, blur(truth) + NOISE * np.random.default_rng(seed).normal(size=side**2)


def by_variation(A, b):
    penalty = po.TotalVariation((math.isqrt(len(b)),) * 2)
    return po.Problem(A, b, penalty, intercept=False).solve(lam=WEIGHT / len(b), tol=GAP)


def by_discrepancy(A, b):
    return po.conventions.tikhonov(A, b).solve(delta=len(b) * NOISE**2)


def peers(A, b, gradient):
    """Return PyProximal's solvers as functions of a callback.

    LinearizedADMM is left out, since it takes the same steps as PrimalDual.
    """
    blur, start = pylops.aslinearoperator(A), np.zeros(len(b))
    stacked = pylops.VStack([blur, STRETCH * gradient])
    terms = pyproximal.VStack(
        [pyproximal.L2(b=b), pyproximal.L21(2, WEIGHT / STRETCH)], nn=[len(b), 2 * len(b)]
    )
    # The blur acts on low frequencies and the gradient on high ones, so their norms do not add.
    dual_step = 0.95 / (PRIMAL_STEP * max(1, 8 * STRETCH**2))
    split = pyproximal.Box(), terms, stacked, start, PRIMAL_STEP, dual_step
    whole = pyproximal.L21(2, WEIGHT), blur, b, gradient, start, ADMM_STEP
    return {
        "PrimalDual": lambda watch: PrimalDual(*split, niter=ENDLESS, callback=watch),
        "AdaptivePrimalDual": lambda watch: AdaptivePrimalDual(
            *split, niter=ENDLESS, callback=watch
        ),
        "ADMML2": lambda watch: ADMML2(
            *whole, niter=ENDLESS, callback=watch, iter_lim=INNER_STEPS, atol=0, btol=0
        ),
    }


def race(solve, excess, cap):
    """Return a peer's seconds until ``excess`` is within GAP or time is up, and its least value."""
    steps, spent, least, resumed = 0, 0.0, math.inf, time.perf_counter()

    def watch(x):
        nonlocal steps, spent, least, resumed
        steps, spent = steps + 1, spent + time.perf_counter() - resumed
        if steps % WATCH == 0 or spent >= cap:
            least = min(least, float(excess(x)))
            if least <= GAP or spent >= cap:
                raise Stop
        resumed = time.perf_counter()

    with contextlib.suppress(Stop):
        solve(watch)
    return spent, least


def variation_rows(side, seed):
    A, b = scene(side, seed)
    gradient = pylops.Gradient((side, side), kind="forward")

    def objective(x):
        lengths = np.hypot(*gradient.matvec(x).reshape(2, -1))
        return np.sum((A @ x - b) ** 2) / 2 + WEIGHT * lengths.sum()

    began = time.perf_counter()
    fit = by_variation(A, b)
    own, target = time.perf_counter() - began, objective(fit.coef)
    for name, solve in peers(A, b, gradient).items():
        seconds, least = race(solve, lambda x: objective(x) / target - 1, PATIENCE * own)
        note = f"suboptimality {least:.1e}"
        yield Row(f"{side}×{side}", own, name, seconds, bound=least > GAP, note=note)


def ridge_rows(side, seed):
    A, b = scene(side, seed)
    fit = by_discrepancy(A, b)

    def peer(tol):
        return lsqr(A, b, damp=math.sqrt(fit.lam), atol=tol, btol=tol)[0]

    def excess(x):
        return (np.sum((A @ x - b) ** 2) + fit.lam * x @ x) / (fit.loss + fit.lam * fit.r) - 1

    tol = next(tol for tol in 10.0 ** -np.arange(3, 16) if excess(peer(tol)) <= 1e-10)
    own, theirs = timed(lambda: by_discrepancy(A, b)), timed(lambda: peer(tol))
    note = f"both to 1e-10; lsqr is given λ = {fit.lam:.4g}, and atol = btol = {tol:.0e}"
    yield Row(f"{side}×{side}", own, "lsqr", theirs, note=note)


def cost(solve, side, seed):
    """Return the seconds of a solve, and from a second one the most bytes that it held."""
    A, b = scene(side, seed)
    began = time.perf_counter()
    solve(A, b)
    seconds = time.perf_counter() - began
    tracemalloc.start()
    solve(A, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=256)
    options = parser.parse_args()
    side, seed = options.side, options.seed
    least = 36  # a smaller operator is made a matrix
    for solve in (by_variation, by_discrepancy):  # so that no import is timed
        solve(*scene(least, seed))
    table(f"Total variation, to a relative {GAP:.0e}", variation_rows(side, seed))
    table("Ridge by the discrepancy principle", ridge_rows(side, seed))

    print("\n### Ten times the pixels\n\n| Problem | Image | Seconds | Peak, MB | Vectors |")
    print("|---" * 5 + "|")
    jobs = ("Ridge", by_discrepancy, side), ("Total variation", by_variation, max(side // 4, least))
    for name, solve, base in jobs:
        for own in (base, round(base * math.sqrt(10))):
            seconds, peak = cost(solve, own, seed)
            cells = f"{seconds:.3f} | {peak / 1e6:.1f} | {peak / (8 * own**2):.0f}"
            print(f"| {name} | {own}×{own} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
