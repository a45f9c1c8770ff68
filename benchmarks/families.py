"""Several responses, classes and survival, against the fastest peer at a relative gap of 1e-9."""

import argparse
import importlib.util
import itertools
import logging
import sys
import tracemalloc
from functools import partial

import cvxpy as cp
import plain
import problems
import report
from native_jobs import race, solving
from timing import allowance

import penopt as po

SHAPES = ("small", "tall-1M", "wide-1M")
MODEST = ("small", "tall-250k", "wide-40k")  # for a semidefinite model, or a thousand responses
TENFOLD = ("tall-10M", "wide-10M")
# For each kind of task: penopt's penalty and loss, and the peers that fit the same model.
KINDS = {
    "multitask": (
        po.L21(),
        None,
        ["sklearn_multitask", "celer_multitask", "adelie_multitask", "skglm_multitask"],
    ),
    "multinomial": (po.Lasso(), po.Multinomial(), ["sklearn_multinomial"]),
    "grouped_multinomial": (po.L21(), po.Multinomial(), ["adelie_multinomial"]),
    "cox": (po.Lasso(), po.Cox(), ["adelie_cox", "skglm_cox"]),
    "responses": (po.Lasso(), None, ["sklearn_responses_gram", "sklearn_responses"]),
}


def chosen(options, names):
    return [name for name in names if name.split("-")[0] in options.data]


def raced(options, kinds, names=SHAPES, shares=(0.1, 0.02)):
    for kind, name, share in itertools.product(kinds, chosen(options, names), shares):
        penalty, loss, rivals = KINDS[kind]
        ours = solving(lambda _, penalty=penalty: penalty, loss)
        row = race(options, ours, kind, rivals, name=name, share=share, kind=kind)
        yield row._replace(label=f"{kind}, {row.label}")


def nuclear(options):
    for name in chosen(options, MODEST):
        task = problems.task(name, 0.1, "nuclear", seed=options.seed)

        def ours(task=task):
            fit = po.Problem(task.X, task.y, po.NuclearNorm()).solve(lam=task.lam)
            return plain.objective(fit, "lam", task.lam)

        def theirs(task=task):
            model = plain.least_squares(task.X, task.y, cp.normNuc, "lam", task.lam)
            return plain.optimum(model, "SCS", eps=1e-9)

        yield plain.compare(task.label, ours, theirs, 5 * options.patience, "SCS")


def peak(kind, name, seed):
    """Return the most memory allocated at once, and the size of y and coef, as multiples of X."""
    task, parts = problems.task(name, 0.1, kind, seed=seed), KINDS.get(kind, [po.NuclearNorm()])[:2]
    tracemalloc.start()
    fit = po.Problem(task.X, task.y, *parts).solve(lam=task.lam)
    answers = (len(task.X) * fit.coef[0].size + fit.coef.size) / task.X.size
    return task.label, tracemalloc.get_traced_memory()[1] / task.X.nbytes, answers


def memory(options):
    print("\n### Peak memory\n\n| Row | Peak ÷ X | Responses and coefficients ÷ X |\n|---|---|---|")
    kinds = "multitask", "multinomial", "cox", "nuclear"
    for name, kind in itertools.product(chosen(options, TENFOLD), kinds):
        call = partial(peak, kind, name, options.seed)
        found = plain.attempt(call, allowance(options.patience), repeat=False)
        cells = "{} | {:.2f} | {:.3f}".format(*found.value) if found.value else None
        print(f"| {kind}, {cells or f'{name} | MISS | {found.failure}'} |", flush=True)


JOBS = {
    "multitask": ("Multi-task lasso (aim 2×)", partial(raced, kinds=["multitask"])),
    "multinomial": (
        "Multinomial (aim 2×)",
        partial(raced, kinds=["multinomial", "grouped_multinomial"]),
    ),
    "cox": ("Cox (aim 2×)", partial(raced, kinds=["cox"])),
    "nuclear": ("Nuclear norm (aim 30×)", nuclear),
    "responses": (
        "1,000 responses (aim 3×)",
        partial(raced, kinds=["responses"], names=MODEST, shares=[0.1]),
    ),
}


def main():
    parser, names = argparse.ArgumentParser(description=__doc__), [*JOBS, "memory"]
    shapes, here = ["small", "tall", "wide"], importlib.util.find_spec("adelie") and sys.executable
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"of {', '.join(names)}; default all"
    )
    parser.add_argument("--data", nargs="+", choices=shapes, default=shapes)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--adelie", metavar="PYTHON", default=here, help="an interpreter that has it"
    )
    parser.add_argument("--patience", type=float, default=2, help="seconds for a peer; SCS gets 5×")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="but for SCS")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    if not options.adelie:
        print("Without --adelie a peer is absent, and the grouped multinomial has none.")
    logging.disable()
    plain.warm_up()
    jobs = [JOBS[job] for job in options.jobs or JOBS if job in JOBS]
    found = {title: report.table(title, rows(options)) for title, rows in jobs}
    if "memory" in (options.jobs or names):
        memory(options)
    report.summarize(found)


if __name__ == "__main__":
    main()
