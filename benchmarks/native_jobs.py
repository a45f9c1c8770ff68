"""The native solvers beside their peers. Each job yields the rows of its table."""

import itertools
import json
import subprocess
from functools import cache, partial
from pathlib import Path

import accuracy
import peers
import problems
from report import against
from timing import EXACT, TOLERANCES, allowance, in_child, time_to_gap

import penopt as po

DENSE = ("small", "eyedata", "riboflavin", "tall", "wide", "correlated")
ALL = (*DENSE, "large", "sparse")
SHARES = (0.1, 0.01)
_WITHOUT_TOLERANCE = ("lars_path", "sklearn_lars_cv", "sklearn_ridge_path", "sklearn_ridge_cv")
_warmed = set()


def race(options, ours, gap, rivals, prepare=None, **settings):
    """Time one row. A peer is stopped once a single call of it is clearly not the fastest."""
    settings["seed"] = options.seed
    task = problems.task(**settings)
    if prepare:
        prepare(task)

    def measure(solve, tolerances, patience):
        judge = getattr(accuracy, gap)
        return time_to_gap(
            lambda tol: solve(task, tol), lambda *a: judge(task, *a), tolerances, patience
        )

    task.time_limit, times = allowance(options.patience), {}
    try:
        ours(task, None)
        own, reached = measure(ours, EXACT, 0)
        miss = "" if reached is True else "penopt missed the gap"
    except po.PenoptError as error:
        miss = type(error).__name__
    for name in rivals if options.peers else ():
        finished = [seconds for seconds, reached in times.values() if reached]
        patience = min([options.patience, *(0.2 + 1.3 * seconds for seconds in finished)])
        if name.startswith("adelie"):
            if options.adelie:
                times[name] = _adelie(options.adelie, [name, gap, patience, settings])
            continue
        solve, ladder = (
            getattr(peers, name),
            EXACT if name in _WITHOUT_TOLERANCE else TOLERANCES[:13],
        )
        _warm_up(solve, settings, prepare)
        times[name] = in_child(partial(measure, solve, ladder, patience), patience)
    return against(task.label, task.time_limit if miss else own, times, miss)


def _warm_up(solve, settings, prepare):
    """Import and compile in this process, so that every forked one inherits the result."""
    key = (solve, settings["name"] == "sparse", *map(settings.get, ("alpha", "order", "intercept")))
    if key not in _warmed:
        _warmed.add(key)
        small = problems.task(**settings | {"name": "small"})
        if settings["name"] == "sparse":
            small.X = problems.sparse.csc_matrix(small.X)
        if prepare:
            prepare(small)
        solve(small, 1e-4)


@cache
def _worker(python):
    script = Path(__file__).with_name("adelie_worker.py")
    return subprocess.Popen(
        [python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _adelie(python, request):
    print(json.dumps(request), file=_worker(python).stdin, flush=True)
    return json.loads(_worker(python).stdout.readline())


def solving(penalty, loss=None):
    def ours(task, _):
        problem = po.Problem(task.X, task.y, penalty(task), loss, intercept=task.intercept)
        form = {"r": task.r} if hasattr(task, "r") else {"lam": task.lam}
        fit = problem.solve(**form, time_limit=task.time_limit)
        return fit.coef, fit.intercept

    return ours


def _path(penalty):
    def ours(task, _):
        path = po.Problem(task.X, task.y, penalty, intercept=task.intercept).path(lam=task.lams)
        return path.coef, path.intercept

    return ours


def _validate(penalty, cv):
    def ours(task, _):
        best = po.Problem(task.X, task.y, penalty).cross_validate(cv=cv, lam=task.lams).best
        return best.coef, best.intercept, best.strength

    return ours


def single(options, names):
    ours = solving(lambda task: po.ElasticNet(task.alpha))
    variants = [(1.0, True, "C"), (1.0, False, "F"), (0.5, True, "F")]
    for name, (alpha, intercept, order), share in itertools.product(names(ALL), variants, SHARES):
        rivals = ["skglm_enet", "celer_enet", "adelie_enet", "sklearn_enet"]
        rivals += ["sklearn_enet_gram"] * (name in ("small", "tall"))
        gap = "lasso" if alpha == 1 else "elastic_net"
        yield race(options, ours, gap, rivals, name=name, share=share, alpha=alpha,
                   intercept=intercept, order=order)  # fmt: skip


def _settings(names, intercept=True):
    """Yield each data set at both strengths, then in C order and with the intercept switched."""
    for name in names(ALL):
        for share in SHARES:
            yield {"name": name, "share": share, "intercept": intercept}
        yield {"name": name, "share": SHARES[0], "intercept": not intercept, "order": "C"}


def path(options, names):
    for settings in _settings(names):
        rivals = ["lars_path"] * (settings["name"] != "sparse") + ["celer_path", "adelie_path"]
        yield race(options, _path(po.Lasso()), "lasso_path", rivals, **settings)


def constrained(options, names):
    def prepare(task):
        task.r = po.Problem(task.X, task.y, intercept=task.intercept).solve(lam=task.lam).r

    ours = solving(lambda _: po.Lasso())
    for settings in _settings(names):
        yield race(options, ours, "constrained_lasso", ["spgl1"], prepare, **settings)


def ridge(options, names):
    for name in names(ALL):
        settings = {"name": name, "share": 1e-5, "kind": "ridge"}
        rival = "sklearn_ridge_cg" if name == "sparse" else "sklearn_ridge_path"
        timed = race(options, _path(po.Ridge()), "ridge_path", [rival], **settings)
        yield timed._replace(label=f"{timed.label}, path")
        if name != "sparse":  # there both sides would decompose a 10,000×10,000 matrix
            ours = _validate(po.Ridge(), "loo")
            timed = race(options, ours, "ridge", ["sklearn_ridge_cv"], **settings)
            yield timed._replace(label=f"{timed.label}, leave-one-out")


def validation(options, names):
    for name in names(ALL):
        rivals = ["sklearn_lars_cv"] * (name != "sparse") + ["celer_lasso_cv", "sklearn_lasso_cv"]
        share = 0.01 if name in DENSE else 0.1
        yield race(options, _validate(po.Lasso(), 5), "lasso", rivals, name=name, share=share)


def group(options, names):
    ours = solving(lambda task: po.GroupLasso(task.groups, [1.0] * len(task.groups)))
    for settings in _settings(names):
        rivals = ["celer_group", "adelie_group", "skglm_group"]
        yield race(options, ours, "group_lasso", rivals, kind="group", **settings)


def logistic(options, names):
    ours = solving(lambda _: po.Lasso(), po.Logistic())
    for settings in _settings(names, intercept=False):
        rivals = ["skglm_logistic", "adelie_logistic"]
        rivals += ["celer_logistic"] * (not settings["intercept"])  # it fits none
        yield race(options, ours, "logistic", rivals, kind="logistic", **settings)


def slope(options, names):
    ours = solving(lambda task: po.Slope(task.weights))
    for settings in _settings(names):
        centrable = settings["name"] != "sparse" or not settings["intercept"]
        rivals = ["sortedl1"] + ["skglm_slope"] * centrable  # its FISTA fits no intercept
        yield race(options, ours, "slope", rivals, kind="slope", **settings)
