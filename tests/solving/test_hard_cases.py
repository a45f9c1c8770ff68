"""Badly scaled, degenerate and boundary problems, against answers computed in 80 digits.

Without the reference directory, the data comes from `hard_cases` and the answers from proofs.
"""

import math
from functools import cache

import numpy as np
import pytest
from reference import expected, needs_reference, relative_error

import penopt as po
from penopt.testing import hard_cases

REFERENCE = [
    pytest.param((case, answer), id=f"{case['name']}-{answer['penalty']}")
    for case in expected("hard_cases")["cases"]
    for answer in case["answers"]
]
CASES = REFERENCE or [
    pytest.param((case, penalty), id=f"{case.name}-{penalty}")
    for case in hard_cases()
    for penalty in ("lasso", "ridge", "enet", "group")
]


@pytest.fixture
def known(request):
    return request.param if REFERENCE else proved(*request.param)


@cache
def proved(hard, penalty):
    """Return a case and its answer in the shape of the reference's."""
    case, answer = {"name": hard.name, "X": hard.X, "y": hard.y}, {"penalty": penalty}
    problem, X = build(case, answer)
    slopes = (X - X.mean(axis=0)).T @ (hard.y - hard.y.mean()) / len(X)
    groups = np.sqrt(np.add.reduceat(slopes**2, range(0, len(slopes), 3)))
    top = np.abs(slopes).max()
    lam_max = {"lasso": top, "enet": 2 * top, "group": groups.max(), "ridge": math.inf}[penalty]
    scale = (X.var(axis=0).max() if penalty == "ridge" else lam_max) or 1.0
    lam = scale * (hard.lam / top if top else 0.1)
    if hard.name == "at lam_max":  # rounding must not leave λ just short of it
        lam *= 1 + 1e-12
    proof = problem.solve(lam=lam).prove()
    r, least, most = proof.r.hi, lam, lam
    if lam == 0:
        r *= 2
    elif r == 0:
        least, most = lam_max if top else 0.0, None
    answer |= {"lam": lam, "r": r, "coef": proof.lower, "unique": proof.unique}
    if (hard.name, penalty) == ("dependent columns", "lasso"):
        answer["unique"] = False  # only the rounding of the last column makes it unique
    answer["chance zeros"] = (hard.name, penalty) == ("ties, orthogonal columns", "ridge")
    return case, answer | {"lam_lo": least, "lam_hi": most, "lam_scale": scale}


def build(case, answer):
    X = np.array(case["X"])
    p = X.shape[1]
    groups = [list(range(start, min(start + 3, p))) for start in range(0, p, 3)]
    penalty = {
        "lasso": po.Lasso(),
        "ridge": po.Ridge(),
        "enet": po.ElasticNet(0.5),
        "group": po.GroupLasso(groups, np.ones(len(groups))),
    }[answer["penalty"]]
    return po.Problem(X, case["y"], penalty), X


def limit(value):
    return math.inf if value is None else value


@pytest.mark.parametrize("solver", ["auto", "fista", "scs", "clarabel"])
@pytest.mark.parametrize("known", CASES, indirect=True)
def test_both_forms_match(known, solver):
    case, answer = known
    problem, X = build(case, answer)
    truth = np.array(answer["coef"])
    for form in ("lam", "r"):
        fit = problem.solve(**{form: limit(answer[form])}, solver=solver)
        if answer["unique"]:
            # At r ~ 1e-8, one rounding of λ moves the coefficients by 1e-8 of their size.
            assert relative_error(fit.coef, truth) < 1e-7
            assert answer.get("chance zeros") or np.array_equal(fit.coef == 0, truth == 0)
        else:
            centred = X - X.mean(axis=0)
            assert relative_error(centred @ fit.coef, centred @ truth) < 1e-8
            assert fit.r <= problem.penalty.value(truth) * (1 + 1e-8)
        floor = 1e-12 * answer["lam_scale"]
        assert fit.lam == pytest.approx(limit(answer["lam_lo"]), rel=1e-7, abs=floor)
        assert fit.gap <= 1e-10


@pytest.mark.parametrize("known", CASES, indirect=True)
def test_multipliers_uniqueness_and_certificate(known):
    case, answer = known
    problem, X = build(case, answer)
    interval = problem.lam_for(answer["r"])
    ends = (limit(answer["lam_lo"]), limit(answer["lam_hi"]))
    assert tuple(interval) == pytest.approx(ends, rel=1e-7, abs=1e-12 * answer["lam_scale"])
    if case["name"] not in ("n=1", "constant y"):  # r is slack there, and the loss is flat
        assert problem.solve(r=answer["r"]).unique == answer["unique"]
    coef = np.array(answer["coef"])
    intercept = np.mean(case["y"]) - X.mean(axis=0) @ coef
    assert problem.certify(coef, intercept, r=answer["r"]).ok
    assert problem.certify(coef, intercept, lam=limit(answer["lam"])).ok


@pytest.mark.parametrize("known", CASES, indirect=True)
def test_cross_check_raises_no_false_alarm(known):
    case, answer = known
    assert build(case, answer)[0].cross_check(r=answer["r"]).verdict == "agree"


@needs_reference
@pytest.mark.parametrize("known", REFERENCE)
def test_every_reference_answer_lies_in_its_proved_box(known):
    case, answer = known
    problem, X = build(case, answer)
    truth = np.array(answer["coef"])
    # A null fit is stated by r = 0: its lam is lam_max rounded, and may be just short of it.
    form = (
        {"r": 0} if answer["r"] == 0 and case["name"].startswith("r=0") else {"lam": answer["lam"]}
    )
    proof = problem.solve(**form).prove()
    assert proof.unique == answer["unique"]
    assert np.all(proof.upper - proof.lower <= 2 * np.spacing(np.abs(proof.lower)))
    if answer["unique"]:
        assert np.all((proof.lower <= truth) & (truth <= proof.upper))
    else:
        centred = X - X.mean(axis=0)
        assert relative_error(centred @ proof.lower, centred @ truth) < 1e-13
