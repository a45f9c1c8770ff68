"""Time penopt beside its peers in one run, and print the ratios as Markdown tables."""

import argparse
import importlib.metadata
import logging
import os
import platform
import warnings

import conic_jobs
import native_jobs
import problems
import report

# Each job's title, its rows, and the ratios aimed at: geometric mean and worst row.
JOBS = {
    "single": ("Lasso and elastic net, one λ", native_jobs.single, 4, 1.5),
    "path": ("Lasso path, 100 values", native_jobs.path, 3, 1),
    "constrained": ("Constrained lasso, native", native_jobs.constrained, 10, 3),
    "ridge": ("Ridge path and cross-validation", native_jobs.ridge, 2, 1),
    "cv": ("Lasso cross-validation", native_jobs.validation, 3, 1),
    "group": ("Group lasso", native_jobs.group, 3, 1),
    "logistic": ("L1 logistic", native_jobs.logistic, 2, 1),
    "slope": ("SLOPE", native_jobs.slope, 2, 1),
    "cvxpy": ("Through CVXPY, a million entries", conic_jobs.large, 30, 8),
    "cross-check": ("Cross-check over 20 values", conic_jobs.cross_check, 30, 10),
    "cvxpy-small": ("Through CVXPY, small", conic_jobs.small, 1, 0.7),
    "startup": ("A fresh process to its first answer", conic_jobs.startup, 2, 2),
}
PACKAGES = ("numpy", "scipy", "cvxpy", "scs", "scikit-learn", "celer", "skglm", "spgl1", "sortedl1")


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

    def names(defaults):
        return [n for n in defaults if problems.available(n) and n in (options.data or defaults)]

    found = {}
    for job in options.jobs or JOBS:
        title, rows, mean, worst = JOBS[job]
        found[f"{title} (aim {mean}×, worst {worst}×)"] = report.table(title, rows(options, names))
    report.summarize(found)


if __name__ == "__main__":
    main()
