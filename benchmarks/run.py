"""Time penopt beside its peers in one run, and print the ratios as Markdown tables."""

import argparse
import importlib.metadata
import logging
import os
import platform
import statistics
import warnings

import conic_jobs
import native_jobs
import problems

# Each job's title, its rows, and the ratios aimed at: geometric mean and worst row.
JOBS = {
    "single": ("Lasso and elastic net, one λ", native_jobs.single, 3, 1),
    "path": ("Lasso path, 100 values", native_jobs.path, 2, 1),
    "constrained": ("Constrained lasso, native", native_jobs.constrained, 10, 3),
    "ridge": ("Ridge path and cross-validation", native_jobs.ridge, 2, 1),
    "cv": ("Lasso cross-validation", native_jobs.validation, 3, 1),
    "group": ("Group lasso", native_jobs.group, 2, 1),
    "logistic": ("L1 logistic", native_jobs.logistic, 2, 1),
    "slope": ("SLOPE", native_jobs.slope, 2, 1),
    "cvxpy": ("Through CVXPY, a million entries", conic_jobs.large, 30, 8),
    "cross-check": ("Cross-check over 20 values", conic_jobs.cross_check, 30, 10),
    "cvxpy-small": ("Through CVXPY, small", conic_jobs.small, 1, 0.7),
    "startup": ("A fresh process to its first answer", conic_jobs.startup, 2, 2),
}
PACKAGES = ("numpy", "scipy", "cvxpy", "scs", "scikit-learn", "celer", "skglm", "spgl1", "sortedl1")


def run_job(options, title, rows):
    """Print a job's rows, and return the ratios of the fastest peer's time to ours."""

    def names(defaults):
        return [n for n in defaults if problems.available(n) and n in (options.data or defaults)]

    print(f"\n### {title}\n\n| Row | penopt, ms | Fastest peer | Its ms | Ratio | Missed the gap |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for row, own, times in rows(options, names):
        # With no peer at the gap, the quickest to stall or be stopped bounds the ratio from below.
        finished = {name: seconds for name, (seconds, reached) in times.items() if reached}
        counted = finished or {name: seconds for name, (seconds, _) in times.items()}
        missed = ", ".join(name for name, (_, reached) in times.items() if reached is False)
        cells = " | | "
        if counted:
            fastest, sign = min(counted, key=counted.get), "" if finished else "≥ "
            ratios.append(counted[fastest] / own)
            cells = f"{fastest} | {sign}{1e3 * counted[fastest]:.5g} | {sign}{ratios[-1]:.2f}"
        print(f"| {row} | {1e3 * own:.4g} | {cells} | {missed} |", flush=True)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; default all")
    parser.add_argument("--data", nargs="+", help="only these data sets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--adelie", metavar="PYTHON", help="an interpreter that has adelie")
    parser.add_argument("--patience", type=float, default=30, help="seconds for one call of a peer")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    print(f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores")
    summary = ["\n| Job | Geometric mean | Target | Worst row | Target |\n|---|---|---|---|---|"]
    for job in options.jobs or JOBS:
        title, rows, mean, worst = JOBS[job]
        if ratios := run_job(options, title, rows):
            found = statistics.geometric_mean(ratios)
            summary.append(f"| {title} | {found:.1f}× | {mean}× | {min(ratios):.2f}× | {worst}× |")
    print("\n".join(summary))


if __name__ == "__main__":
    main()
