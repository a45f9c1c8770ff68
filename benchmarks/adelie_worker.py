"""Time adelie in its own environment: it pins a NumPy that is too old for CVXPY."""

import json
import logging
import sys

import accuracy
import peers
import problems
from timing import TOLERANCES, time_to_gap

if __name__ == "__main__":
    solver, gap, patience, settings = json.loads(sys.argv[1])
    import adelie  # noqa: F401  (loaded before the clock starts)

    logging.disable()
    task = problems.task(**settings)
    solve, judge = getattr(peers, solver), getattr(accuracy, gap)
    print(
        time_to_gap(
            lambda tol: solve(task, tol), lambda *a: judge(task, *a), TOLERANCES[4:], patience
        )
    )
