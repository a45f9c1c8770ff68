"""Draw penalty × loss × constraint × form × shape at random, and find where penopt does worst.

The peer is the model of ``to_cvxpy`` under Clarabel; plain.py has the method. It solves

- for `solve`, the same form; for `fit.lam`, the Ivanov form, whose dual is λ;
- for `path`, ten strengths through one Parameter; for `cross_check`, three in both forms;
- for `lam_max`, the Tikhonov form once at that λ, which is less than any search would take. Its
  objective shows that the λ is large enough, but not that it is the least.
"""

import argparse
import itertools
import math
import time
from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import plain
import problems
import report
from expressions import EXPRESSIONS, SPELLINGS
from scipy import sparse
from timing import allowance

import penopt as po


def differences(p):
    return sparse.eye_array(p) - 0.9 * sparse.eye_array(p, k=1)


# Each takes the number of columns. The first serve a vector of coefficients or a matrix.
ANY = {name: built_in for name, (_, built_in) in SPELLINGS.items()} | {
    "ridge": lambda p: po.Ridge(),
    "max_norm": lambda p: po.LInf(),
    "lq": lambda p: po.Lq(1.5),
    "trend_1": lambda p: po.TrendFilter(1),
    "trend_2": lambda p: po.TrendFilter(2),
    "generalized_lasso": lambda p: po.GeneralizedLasso(differences(p)),
    "generalized_ridge": lambda p: po.GeneralizedRidge(differences(p)),
}
COMPILED = "berhu", "exclusive_lasso", "latent_groups", "tree_norm", "graph_tv", "l1_l2"
VECTOR = ANY | {name: lambda p, name=name: po.Custom(EXPRESSIONS[name]) for name in COMPILED} | {
    "slope": lambda p: po.Slope(np.linspace(2, 1, p)),
    "sparse_group": lambda p: po.SparseGroupLasso(np.arange(p).reshape(-1, 5).tolist(), 0.5),
    "overlapping": lambda p: po.GroupLasso([list(range(j, j + 10)) for j in range(0, p - 5, 5)]),
    "image_tv": lambda p: po.TotalVariation((5, p // 5)),
}  # fmt: skip
MATRIX = ANY | {"l21": lambda p: po.L21(), "nuclear": lambda p: po.NuclearNorm()}
# Each loss, and the kind of response that it takes.
LOSSES = {
    "squared": (po.Squared(), "real"),
    "huber": (po.Huber(), "real"),
    "quantile": (po.Quantile(0.3), "real"),
    "square_root": (po.SquareRoot(), "real"),
    "logistic": (po.Logistic(), "binary"),
    "hinge": (po.CustomLoss(lambda y, eta: cp.pos(1 - cp.multiply(2 * y - 1, eta))), "binary"),
    "poisson": (po.Poisson(), "counts"),
    "gamma": (po.Gamma(), "amounts"),
    "cox": (po.Cox(), "cox"),
    "multinomial": (po.Multinomial(), "multinomial"),
    "multitask": (po.Squared(), "multitask"),
}
CONSTRAINTS = {
    "free": lambda p: (),
    "positive": lambda p: po.Bounds(0),
    "box": lambda p: po.Bounds(-0.1, 0.2),
    "sum": lambda p: po.LinearConstraint(np.ones(p), 1, 1),
    "simplex": lambda p: [po.Bounds(0), po.LinearConstraint(np.ones(p), 1, 1)],
    "rows": lambda p: po.LinearConstraint(np.cos(np.outer([1, 2, 3], np.arange(p))), upper=0.05),
    "ball": lambda p: lambda b: cp.sum_squares(b) <= 0.25,
}
SHAPES = {"small": (100, 20), "square": (250, 200), "tall": (2500, 60), "wide": (100, 800)}
CALLS = {"solve": 1, "path": 10, "lam_max": 1, "fit.lam": 1, "cross_check": 3}  # their strengths


def draw(options, number):
    """Return one case, which depends on the seed, its number and the shapes allowed."""
    rng = np.random.default_rng([options.seed, number])

    def pick(names, first=0):
        """Give the first name, the usual one, a share ``first`` of the draws beyond its own."""
        return list(names)[0 if rng.random() < first else rng.integers(len(names))]

    loss, constraint, call = pick(LOSSES, 0.2), pick(CONSTRAINTS, 0.4), pick(CALLS, 0.4)
    kind = LOSSES[loss][1]
    penalties = MATRIX if kind in ("multinomial", "multitask") else VECTOR
    penalty, form = pick(penalties), pick(("lam", "r", "delta"))
    form = {"lam_max": "lam", "fit.lam": "r", "cross_check": "lam"}.get(call, form)
    n, p = problems.varied(rng, SHAPES[pick(options.data)], 0.5)
    X = problems.design(rng, n, p, rng.uniform(0, 0.9))
    y = problems.response(rng, X, partial(problems.runs, rng, p), kind)
    parts = X, y, penalties[penalty](p), LOSSES[loss][0]
    return SimpleNamespace(
        label=f"{number}: {call}, {penalty}, {loss}, {constraint}, {form}, {n}×{p}",
        problem=partial(po.Problem, *parts, constraints=CONSTRAINTS[constraint](p)),
        lasso=partial(po.Problem, X, y, loss=parts[3]), call=call, form=form,
        shares=np.geomspace(rng.uniform(0.05, 0.4), 0.8, CALLS[call])[::-1],
    )  # fmt: skip


def strengths(case):
    """Return matching lists of lam, r and delta. For `lam_max` they are those of the null fit."""
    problem = case.problem()
    top = problem.lam_max
    ends = 0 < top < math.inf
    lams = case.shares * (top if ends else case.lasso().lam_max)
    null = ends and case.call == "lam_max"
    path = problem.path(lam=[2 * top] if null else lams)
    return SimpleNamespace(lam=np.array([top]) if null else lams, r=path.r, loss=path.loss)


def values(known, form):
    return getattr(known, "loss" if form == "delta" else form)


def ours(case, known):
    problem, form, given = case.problem(), case.form, values(known, case.form)
    if case.call == "path":
        return plain.objective(problem.path(**{form: given}), form, given)
    if case.call == "lam_max":
        assert problem.lam_max >= 0
        return plain.objective(known, form, given)
    if case.call == "cross_check":
        checked = problem.cross_check(lam=given)
        assert checked.ok, f"the verdict is {checked.verdict}"
        return np.r_[plain.objective(known, form, given), known.loss]
    fit = problem.solve(**{form: given[0]})
    assert case.call != "fit.lam" or fit.lam >= 0
    return plain.objective(fit, form, given)


def theirs(case, known, problem):
    objectives = []
    for form in ("lam", "r") if case.call == "cross_check" else (case.form,):
        given = values(known, form)
        model = problem.to_cvxpy(**{form: given[0]})
        for model.parameter.value in given:
            objectives.append(plain.optimum(model.problem, ignore_dpp=len(given) == 1))
    return objectives


def rows(options):
    deadline = time.perf_counter() + options.seconds
    for number in options.only or itertools.count():
        if not options.only and time.perf_counter() > deadline:
            return
        case = draw(options, number)
        known = plain.attempt(partial(strengths, case), allowance(options.cap), repeat=False)
        if known.failure:
            yield plain.unprepared(case.label, known, options.cap)
        else:  # the peer is not charged for building penopt's Problem
            peer = partial(theirs, case, known.value, case.problem())
            yield plain.compare(case.label, partial(ours, case, known.value), peer, options.cap)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=200, help="no draw starts after this")
    parser.add_argument("--data", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--cap", type=float, default=3, help="seconds for one call of the peer")
    parser.add_argument(
        "--only",
        type=int,
        nargs="+",
        metavar="K",
        help="replay these draws; give the same --seed and --data",
    )
    options = parser.parse_args()
    plain.warm_up()
    found = report.table("Draws", rows(options))
    report.table("Worst first", sorted(found, key=lambda row: row.rank))
    jobs = {call: [row for row in found if f": {call}," in row.label] for call in CALLS}
    report.summarize(jobs | {"All (aim 20×, worst 1×)": found})


if __name__ == "__main__":
    main()
