"""penopt beside a plain CVXPY model, each in a process that can be stopped.

Both times include building the model. A peer that is stopped counts at its cap, and one that gives
up counts with the time that it took; either ratio is a lower bound, with no objective to compare.
penopt misses if it raises, outlasts its allowance or differs from the peer's objective.
"""

import resource
import signal
import time
import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from report import Row
from timing import allowance, best_time, in_child

import penopt as po

AGREEMENT = {"rtol": 1e-5, "atol": 1e-7}  # what Clarabel's default accuracy supports
PEER_MEMORY = 2 * 2**30  # bytes


class Outcome(NamedTuple):
    seconds: float | None  # None if the process died or ran out of memory
    value: Any = None
    failure: str = ""


def model(form, strength, loss, penalty, rules=()):
    if form == "lam":
        return cp.Problem(cp.Minimize(loss + strength * penalty), list(rules))
    objective, bounded = (loss, penalty) if form == "r" else (penalty, loss)
    return cp.Problem(cp.Minimize(objective), [bounded <= strength, *rules])


def least_squares(X, y, expr, form, strength, constraint=None):
    """Return the model that a user would write for the squared loss, with an intercept."""
    coef, intercept = (
        cp.Variable((X.shape[1], *y.shape[1:])),
        cp.Variable((1,) * (y.ndim - 1) + y.shape[1:]),
    )
    penalty = expr(coef)
    penalty, rules = penalty if isinstance(penalty, tuple) else (penalty, [])
    loss = cp.sum_squares(X @ coef + intercept - y) / (2 * len(y))
    return model(form, strength, loss, penalty, rules + ([constraint(coef)] if constraint else []))


def optimum(problem, solver="CLARABEL", **settings):
    problem.solve(solver, **settings)
    if problem.status != cp.OPTIMAL:
        raise cp.SolverError(problem.status)
    return problem.value


def objective(fit, form, strength):
    """Return the optimal value of a form, from a fit or a path."""
    return {"lam": fit.loss + strength * fit.r, "r": fit.loss, "delta": fit.r}[form]


def warm_up():
    """Import in this process what every forked one would otherwise import on the clock."""
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).standard_normal((30, 6))
    problem = po.Problem(X[:, 1:], X[:, 0], po.Custom(lambda b: cp.norm1(b) + cp.tv(b)))
    problem.cross_check(lam=0.05)
    optimum(problem.to_cvxpy(lam=0.05).problem)


def attempt(call, seconds, memory=None, repeat=True):
    """Return the `Outcome` of a call that returns a few numbers, stopped after ``seconds``."""

    def measure():
        if memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        signal.setitimer(signal.ITIMER_REAL, seconds)
        began = time.perf_counter()
        try:
            value = call()
        except MemoryError:
            return Outcome(None, failure="out of memory"), True
        except Exception as error:
            failure = " ".join(f"{type(error).__name__}: {error}".split())[:120]
            return Outcome(time.perf_counter() - began, failure=failure), True
        first = time.perf_counter() - began
        signal.setitimer(signal.ITIMER_REAL, 0)
        return Outcome(best_time(call, first) if repeat else first, value), True

    try:
        outcome, finished = in_child(measure, seconds)
    except RuntimeError as error:  # a compiled solver aborts when it is refused memory
        return Outcome(None, failure=str(error))
    return outcome if finished else Outcome(seconds, failure=f"stopped at {seconds:g} s")


def compare(label, ours, theirs, cap, peer="Clarabel"):
    """Return the row of two calls that return objectives. ``theirs`` may say why there is none."""
    own = attempt(ours, allowance(cap))
    skipped = isinstance(theirs, str)
    other = Outcome(None, failure=theirs) if skipped else attempt(theirs, cap, PEER_MEMORY)
    miss = own.failure
    if not (miss or other.failure or np.allclose(own.value, other.value, **AGREEMENT)):
        pairs = zip(np.ravel(own.value), np.ravel(other.value), strict=True)
        worst = max(pairs, key=lambda pair: abs(pair[0] - pair[1]) / (abs(pair[1]) + 1e-2))
        miss = "the objective is {:.9g}, and the peer's {:.9g}".format(*worst)
    seconds, bound = allowance(cap) if miss else own.seconds, bool(other.failure and other.seconds)
    return Row(
        label, seconds, peer, other.seconds, bound, miss, other.failure and f"peer: {other.failure}"
    )


def unprepared(label, outcome, cap):
    """Return the miss of a row whose strength penopt could not find."""
    return Row(label, allowance(cap), miss=f"finding the strength: {outcome.failure}")
