"""Time to a given accuracy, with slow contenders stopped."""

import io
import math
import multiprocessing
import signal
import sys
import time
import warnings

from accuracy import GAP

EXACT = (None,)  # the tolerances of a solver that has none
TOLERANCES = tuple(10.0**-k for k in range(3, 27))
NEAR_GAP = 1e-6  # a peer that stalls within this counts with the time that it took
STALLED = "stalled"


def allowance(cap):
    """Return penopt's seconds for one call: over a peer's, so that a miss has a ratio below 1."""
    return max(10.0, 2 * cap)


def best_time(call, first):
    """Return the least time of several calls; ``first`` is that of one already made."""
    times = [first]
    while (sum(times) < 0.25 and len(times) < 300) or (sum(times) < 1.5 and len(times) < 3):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def timed(call):
    began = time.perf_counter()
    call()
    return best_time(call, time.perf_counter() - began)


def time_to_gap(solve, gap, tolerances, patience):
    """Time solve(tol) at the loosest tolerance that reaches the gap, and say whether one did.

    If none does, the time is that of the quickest call about as accurate as the best one, and the
    word is STALLED within NEAR_GAP. A call that outlasts ``patience`` seconds ends the process.
    """
    warnings.simplefilter("ignore")
    tried, place = {}, min(4, len(tolerances) - 1)
    while 0 <= place < len(tolerances) and place not in tried:
        signal.setitimer(signal.ITIMER_REAL, patience)
        began = time.perf_counter()
        answer = solve(tolerances[place])
        spent = time.perf_counter() - began
        signal.setitimer(signal.ITIMER_REAL, 0)
        reached = gap(*answer)
        reached = math.inf if math.isnan(reached) else reached
        tried[place] = reached, spent
        if reached <= GAP:
            place -= 1
        elif min(tried.values())[0] <= GAP:
            break
        else:
            stride = max(1, int(math.log10(min(reached, 1) / GAP)) - 1)
            place = min(place + stride, len(tolerances) - 1)
    best = min(tried.values())[0]
    place = min(
        k for k, (reached, _) in tried.items() if reached <= (GAP if best <= GAP else 2 * best)
    )
    verdict = STALLED if GAP < best <= NEAR_GAP else bool(best <= GAP)
    return best_time(lambda: solve(tolerances[place]), tried[place][1]), verdict


def in_child(measure, patience):
    """Return (seconds, reached) from a forked process; one that was stopped took ``patience``."""

    def work():
        sys.stdout = io.StringIO()  # some peers print
        results.put(measure())

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=work)
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError(f"a measurement failed with status {child.exitcode}")
    return (patience, None) if results.empty() else results.get()
