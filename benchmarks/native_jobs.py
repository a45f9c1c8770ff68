"""The native solvers beside their peers. Each job yields (row, our time, the peers' times)."""

import itertools
import json
import subprocess
from functools import cache, partial
from pathlib import Path

import accuracy
import peers
import problems
from timing import EXACT, TOLERANCES, in_child, time_to_gap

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

    ours(task, None)
    (own, exact), times = measure(ours, EXACT, 0), {}
    assert exact, f"penopt missed the gap on {settings}"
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
    details = [f"{settings['share']:g}", settings.get("order", "F")]
    details += ["α = ½"] * (settings.get("alpha", 1) != 1) + ["no intercept"] * (not task.intercept)
    return f"{settings['name']} ({', '.join(details)})", own, times


def _warm_up(solve, settings, prepare):
    """Import and compile in this process, so that every forked one inherits the result."""
    key = (solve, settings["name"] == "sparse", settings.get("alpha"), settings.get("order"))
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


def _solve(penalty, loss=None):
    def ours(task, _):
        problem = po.Problem(task.X, task.y, penalty(task), loss, intercept=task.intercept)
        fit = problem.solve(r=task.r) if hasattr(task, "r") else problem.solve(lam=task.lam)
        return fit.coef, fit.intercept

    return ours


def _path(penalty):
    def ours(task, _):
        path = po.Problem(task.X, task.y, penalty).path(lam=task.lams)
        return path.coef, path.intercept

    return ours


def _validate(penalty, cv):
    def ours(task, _):
        best = po.Problem(task.X, task.y, penalty).cross_validate(cv=cv, lam=task.lams).best
        return best.coef, best.intercept, best.strength

    return ours


def single(options, names):
    ours = _solve(lambda task: po.ElasticNet(task.alpha))
    variants = [(1.0, True, "C"), (1.0, False, "F"), (0.5, True, "F")]
    for name, (alpha, intercept, order), share in itertools.product(names(ALL), variants, SHARES):
        rivals = ["skglm_enet", "celer_enet", "adelie_enet", "sklearn_enet"]
        rivals += ["sklearn_enet_gram"] * (name in ("small", "tall"))
        gap = "lasso" if alpha == 1 else "elastic_net"
        yield race(options, ours, gap, rivals, name=name, share=share, alpha=alpha,
                   intercept=intercept, order=order)  # fmt: skip


def path(options, names):
    for name in names((*DENSE, "large")):
        rivals, share = ["lars_path", "celer_path", "adelie_path"], 0.1 if name == "large" else 0.01
        yield race(options, _path(po.Lasso()), "lasso_path", rivals, name=name, share=share)


def constrained(options, names):
    def prepare(task):
        task.r = po.Problem(task.X, task.y).solve(lam=task.lam).r

    ours = _solve(lambda _: po.Lasso())
    for name, share in itertools.product(names(DENSE), SHARES):
        yield race(options, ours, "constrained_lasso", ["spgl1"], prepare, name=name, share=share)


def ridge(options, names):
    for name in names(DENSE):
        settings = {"name": name, "share": 1e-5, "kind": "ridge"}
        for label, ours, gap, rival in [
            ("path", _path(po.Ridge()), "ridge_path", "sklearn_ridge_path"),
            ("leave-one-out", _validate(po.Ridge(), "loo"), "ridge", "sklearn_ridge_cv"),
        ]:
            yield f"{name} ({label})", *race(options, ours, gap, [rival], **settings)[1:]


def validation(options, names):
    rivals = ["sklearn_lars_cv", "celer_lasso_cv", "sklearn_lasso_cv"]
    for name in names(DENSE):
        yield race(options, _validate(po.Lasso(), 5), "lasso", rivals, name=name, share=0.01)


def group(options, names):
    ours = _solve(lambda task: po.GroupLasso(task.groups, [1.0] * len(task.groups)))
    rivals = ["celer_group", "adelie_group", "skglm_group"]
    for name, share in itertools.product(names(DENSE), SHARES):
        yield race(options, ours, "group_lasso", rivals, name=name, share=share, kind="group")


def logistic(options, names):
    ours = _solve(lambda _: po.Lasso(), po.Logistic())
    rivals = ["skglm_logistic", "celer_logistic", "adelie_logistic"]
    for name, share in itertools.product(names(DENSE), SHARES):  # celer fits no intercept here
        yield race(options, ours, "logistic", rivals, name=name, share=share, kind="logistic",
                   intercept=False)  # fmt: skip


def slope(options, names):
    ours, rivals = _solve(lambda task: po.Slope(task.weights)), ["sortedl1", "skglm_slope"]
    for name, share in itertools.product(names(DENSE), SHARES):
        yield race(options, ours, "slope", rivals, name=name, share=share, kind="slope")
