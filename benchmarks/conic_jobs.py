"""penopt's CVXPY route beside the same models written by hand, and the cost of a fresh process."""

import signal
import subprocess
import sys
import time

import cvxpy as cp
import numpy as np
import problems
from timing import best_time, in_child

import penopt as po


def _timed(call):
    began = time.perf_counter()
    call()
    return best_time(call, time.perf_counter() - began)


def _by_hand(options, call):
    def measure():
        signal.setitimer(signal.ITIMER_REAL, 2 * options.patience)
        return _timed(call), True

    return {"by hand": in_child(measure, 2 * options.patience)} if options.peers else {}


def _model(task, form, strength):
    coef, intercept = cp.Variable(task.X.shape[1]), cp.Variable()
    loss = cp.sum_squares(task.y - task.X @ coef - intercept) / (2 * len(task.y))
    if form == "lam":
        return cp.Problem(cp.Minimize(loss + strength * cp.norm1(coef)))
    objective, bounded = (loss, cp.norm1(coef)) if form == "r" else (cp.norm1(coef), loss)
    return cp.Problem(cp.Minimize(objective), [bounded <= strength])


def _forms(options, name, forms):
    task = problems.task(name, 0.1, seed=options.seed)
    fit = po.Problem(task.X, task.y).solve(lam=task.lam, solver="scs")
    for form in forms:
        value = {"lam": task.lam, "r": fit.r, "delta": fit.loss}[form]

        def ours(form=form, value=value):
            answer = po.Problem(task.X, task.y).solve(**{form: value}, solver="scs")
            assert answer.solver.startswith("scs") and np.allclose(answer.coef, fit.coef, atol=1e-8)

        def plain(form=form, value=value):
            _model(task, form, value).solve("SCS", eps=1e-9)

        yield f"{name} ({form})", _timed(ours), _by_hand(options, plain)


def large(options, names):
    for name in names(("tall-1M", "wide-1M", "correlated-1M")):
        yield from _forms(options, name, ("r", "lam", "delta"))


def small(options, names):
    for name in names(("small", "eyedata")):
        yield from _forms(options, name, ("r", "lam", "delta"))


def cross_check(options, names):
    for name in names(("tall-250k", "wide-250k", "correlated-250k")):
        task = problems.task(name, 0.05, seed=options.seed)
        lams = task.lams[4::5]
        radii = po.Problem(task.X, task.y).path(lam=lams).r

        def ours(task=task, lams=lams):
            assert po.Problem(task.X, task.y).cross_check(lam=lams).ok

        def plain(task=task, lams=lams, radii=radii):
            for form, values in (("lam", lams), ("r", radii)):
                strength = cp.Parameter(nonneg=True)
                model = _model(task, form, strength)
                for value in values:
                    strength.value = value
                    model.solve("SCS", eps=1e-9, warm_start=True)

        yield name, _timed(ours), _by_hand(options, plain)


def startup(options, names):
    data = "import numpy as np; X = np.random.default_rng(0).normal(size=(100, 20)); y = X[:, 0]; "

    def fresh(code):
        return _timed(lambda: subprocess.run([sys.executable, "-c", data + code], check=True))

    ours = fresh("import penopt; penopt.Problem(X, y).solve(lam=0.1)")
    theirs = fresh("from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)")
    yield "first lasso", ours, {"scikit-learn": (theirs, True)}
