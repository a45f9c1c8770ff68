"""penopt's CVXPY route beside the same models written by hand, and the cost of a fresh process."""

import signal
import subprocess
import sys

import cvxpy as cp
import numpy as np
import problems
from plain import model
from report import against
from timing import in_child, timed

import penopt as po


def _by_hand(options, call):
    def measure():
        signal.setitimer(signal.ITIMER_REAL, 2 * options.patience)
        return timed(call), True

    return {"by hand": in_child(measure, 2 * options.patience)} if options.peers else {}


def _squared(task, eta):
    return cp.sum_squares(task.y - eta) / (2 * len(task.y))


def _logistic(task, eta):
    return cp.sum(cp.logistic(eta) - cp.multiply(task.y, eta)) / len(task.y)


def _groups(coef):
    return cp.sum(cp.norm(cp.reshape(coef, (coef.size // 5, 5), order="C"), 2, axis=1))


# For each method: the task's settings, penopt's penalty and loss, and those written by hand.
METHODS = {
    "lasso": ({}, lambda _: (po.Lasso(),), cp.norm1, _squared),
    "elastic net": (
        {"alpha": 0.5},
        lambda _: (po.ElasticNet(0.5),),
        lambda coef: cp.norm1(coef) / 2 + cp.sum_squares(coef) / 4,
        _squared,
    ),
    "ridge": ({}, lambda _: (po.Ridge(),), lambda coef: cp.sum_squares(coef) / 2, _squared),
    "group lasso": (
        {"kind": "group"},
        lambda task: (po.GroupLasso(task.groups, [1.0] * len(task.groups)),),
        _groups,
        _squared,
    ),
    "logistic": ({"kind": "logistic"}, lambda _: (po.Lasso(), po.Logistic()), cp.norm1, _logistic),
}
FORMS = ("r", "lam", "delta")


def _model(task, form, strength, method="lasso"):
    coef, intercept = cp.Variable(task.X.shape[1]), cp.Variable()
    penalty, loss = METHODS[method][2](coef), METHODS[method][3](task, task.X @ coef + intercept)
    return model(form, strength, loss, penalty)


def _forms(options, name, forms, method="lasso"):
    settings, parts = METHODS[method][:2]
    task = problems.task(name, 0.1, seed=options.seed, **settings)
    fit = po.Problem(task.X, task.y, *parts(task)).solve(lam=task.lam, solver="scs")
    for form in forms:
        value = {"lam": task.lam, "r": fit.r, "delta": fit.loss}[form]

        def ours(form=form, value=value):
            answer = po.Problem(task.X, task.y, *parts(task)).solve(**{form: value}, solver="scs")
            assert answer.solver.startswith("scs") and np.allclose(answer.coef, fit.coef, atol=1e-8)

        def plain(form=form, value=value):
            _model(task, form, value, method).solve("SCS", eps=1e-9)

        yield against(f"{task.label}, {method}, {form}", timed(ours), _by_hand(options, plain))


def large(options, names):
    """Time the lasso in every form, and the other methods in one form on each data set."""
    for place, name in enumerate(names(("tall-1M", "wide-1M", "correlated-1M"))):
        for turn, method in enumerate(METHODS):
            forms = FORMS if method == "lasso" else [FORMS[(place + turn) % 3]]
            yield from _forms(options, name, forms, method)


def small(options, names):
    for name in names(("small", "eyedata")):
        yield from _forms(options, name, FORMS)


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
                problem = _model(task, form, strength)
                for value in values:
                    strength.value = value
                    problem.solve("SCS", eps=1e-9, warm_start=True)

        yield against(task.label, timed(ours), _by_hand(options, plain))


def startup(options, names):
    data = "import numpy as np; X = np.random.default_rng(0).normal(size=(100, 20)); y = X[:, 0]; "

    def fresh(code):
        return timed(lambda: subprocess.run([sys.executable, "-c", data + code], check=True))

    ours = fresh("import penopt; penopt.Problem(X, y).solve(lam=0.1)")
    theirs = fresh("from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)")
    yield against("first lasso", ours, {"scikit-learn": (theirs, True)})
