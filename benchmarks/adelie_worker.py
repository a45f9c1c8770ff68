"""Time adelie in its own environment: it pins a NumPy that is too old for CVXPY."""

import json
import logging
import sys
from functools import partial

import accuracy
import adelie  # noqa: F401  (loaded once, before any clock starts)
import peers
import problems
from timing import TOLERANCES, in_child, time_to_gap

logging.disable()
for request in sys.stdin:
    solver, gap, patience, settings = json.loads(request)
    task = problems.task(**settings)
    solve, judge = partial(getattr(peers, solver), task), partial(getattr(accuracy, gap), task)
    timed = in_child(partial(time_to_gap, solve, judge, TOLERANCES[8:], patience), patience)
    print(json.dumps(timed), flush=True)
