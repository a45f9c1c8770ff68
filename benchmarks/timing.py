"""Time to a given accuracy, with slow contenders stopped."""

import math
import multiprocessing
import signal
import time
import warnings

from accuracy import GAP

EXACT = (None,)  # the tolerances of a solver that has none
TOLERANCES = tuple(10.0**-k for k in range(3, 27))


def best_time(call, first):
    """Return the least time of several calls; ``first`` is that of one already made."""
    times = [first]
    while sum(times) < 0.4 and len(times) < 300 or sum(times) < 3 and len(times) < 3:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def time_to_gap(solve, gap, tolerances, patience):
    """Time solve(tol) at the loosest tolerance that reaches the gap; infinity if none does.

    A call that outlasts ``patience`` seconds ends the process.
    """
    warnings.simplefilter("ignore")
    passed, failed, place = None, -1, min(4, len(tolerances) - 1)
    while failed < place < len(tolerances):
        signal.setitimer(signal.ITIMER_REAL, patience)
        began = time.perf_counter()
        answer = solve(tolerances[place])
        spent = time.perf_counter() - began
        signal.setitimer(signal.ITIMER_REAL, 0)
        reached = gap(*answer)
        if reached <= GAP:
            passed, place = (tolerances[place], spent), place - 1
        elif passed:
            break
        else:
            failed, place = place, place + max(1, int(math.log10(min(reached, 1) / GAP)) - 1)
    return best_time(lambda: solve(passed[0]), passed[1]) if passed else math.inf


def in_child(measure):
    """Run a measurement in a forked process. Return NaN if it was stopped as too slow."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(measure()))
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError(f"a measurement failed with status {child.exitcode}")
    return math.nan if results.empty() else results.get()
