"""Penalties written as CVXPY expressions, against the plain model under Clarabel and the built-ins.

The gallery's entries and sums of norms are solved by lam and by r. plain.py has the method.
"""

import argparse
import itertools
import runpy
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import plain
import problems
import report
from timing import allowance, timed

import penopt as po

GALLERY = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gallery.py"))
SHAPES = {"small": (100, 20), "tall": (5000, 200), "wide": (200, 2000)}


def fives(b):
    return cp.reshape(b, (b.size // 5, 5), order="C")


EXPRESSIONS = {each.__name__: each for each in GALLERY["PENALTIES"]} | {
    "dantzig_selector": cp.norm1,
    "l1_l2": lambda b: cp.norm1(b) + cp.norm2(b),
    "l1_max": lambda b: cp.norm1(b) + cp.norm_inf(b),
    "l1_block_max": lambda b: cp.norm1(b) + cp.sum(cp.norm_inf(fives(b), axis=1)),
    "l1_trend_ridge": lambda b: cp.norm1(b) + cp.norm1(cp.diff(b, 2)) + cp.sum_squares(b),
}
# An expression, and the built-in that it spells for p columns.
SPELLINGS = {
    "lasso": (cp.norm1, lambda p: po.Lasso()),
    "elastic_net": (
        lambda b: cp.norm1(b) / 2 + cp.sum_squares(b) / 4,
        lambda p: po.ElasticNet(0.5),
    ),
    "group_lasso": (
        lambda b: cp.sum(cp.norm(fives(b), 2, axis=1)),
        lambda p: po.GroupLasso(np.arange(p).reshape(-1, 5).tolist(), np.ones(p // 5)),
    ),
    "fused_lasso": (lambda b: cp.norm1(b) + cp.tv(b), lambda p: po.FusedLasso()),
}


def draw(shape, seed):
    """Return X, a y that two runs of neighbouring columns explain, and λ."""
    rng, (n, p) = problems.generator(shape, seed), SHAPES[shape]
    X = problems.design(rng, n, p, rng.uniform(0, 0.7))
    y = problems.noisy(rng, X @ problems.runs(rng, p))
    return X, y, rng.uniform(0.03, 0.2) * po.Problem(X, y).lam_max


def rows(options, names, row):
    """Yield row(label, name, X, y, form, strength) for each name, shape and form."""
    for shape, name in itertools.product(options.data, names):
        if options.only and name not in options.only:
            continue
        X, y, lam = draw(shape, options.seed)
        label = "{}, {}×{}".format(name, *X.shape)
        yield row(f"{label}, lam", name, X, y, "lam", lam, options.cap)
        found = plain.attempt(
            partial(budget, name, X, y, lam), allowance(options.cap), repeat=False
        )
        if found.failure:
            yield plain.unprepared(f"{label}, r", found, options.cap)
        else:
            yield row(f"{label}, r", name, X, y, "r", found.value, options.cap)


def constraint(name, X, y):
    return GALLERY[name](X, y)["constraints"] if name == "dantzig_selector" else None


def solve(name, X, y, form, strength):
    penalty = po.Custom(EXPRESSIONS.get(name) or SPELLINGS[name][0])
    problem = po.Problem(X, y, penalty, constraints=constraint(name, X, y) or ())
    return problem.solve(**{form: strength})


def budget(name, X, y, lam):
    """A little over Ω at λ, which may be the least Ω and leave Clarabel no interior."""
    return 1.02 * solve(name, X, y, "lam", lam).r


def ours(name, X, y, form, strength):
    return plain.objective(solve(name, X, y, form, strength), form, strength)


def against_clarabel(label, name, X, y, form, strength, cap):
    def theirs():
        rule = constraint(name, X, y)
        return plain.optimum(plain.least_squares(X, y, EXPRESSIONS[name], form, strength, rule))

    if name == "oscar" and X.shape[1] >= 2000:
        theirs = "not attempted, since its p² rows exhaust the memory"  # noqa: F811
    return plain.compare(label, partial(ours, name, X, y, form, strength), theirs, cap)


def against_built_in(label, name, X, y, form, strength, cap):
    (expr, built_in), p = SPELLINGS[name], X.shape[1]

    def theirs():
        fit = po.Problem(X, y, built_in(p)).solve(**{form: strength})
        return plain.objective(fit, form, strength)

    row = plain.compare(label, partial(ours, name, X, y, form, strength), theirs, cap, "built-in")
    if row.miss or row.note:  # here a peer that fails is penopt too
        return row._replace(miss=row.miss or row.note, note="")
    building = timed(lambda: expr(cp.Variable(p)))
    note = f"after setting aside {1e3 * building:.2g} ms for CVXPY to build the expression"
    return row._replace(own=row.own - building, note=note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", nargs="+", choices=[*EXPRESSIONS, *SPELLINGS], metavar="NAME")
    parser.add_argument("--cap", type=float, default=2.5, help="seconds for one call of the peer")
    options = parser.parse_args()
    plain.warm_up()
    jobs = {
        "Against Clarabel (aim 10×, worst 0.7×)": rows(options, EXPRESSIONS, against_clarabel),
        "Against the built-in (worst 0.5×)": rows(options, SPELLINGS, against_built_in),
    }
    report.summarize({title: report.table(title, found) for title, found in jobs.items()})


if __name__ == "__main__":
    main()
