"""Badly scaled, degenerate and boundary problems, against answers computed in 80 digits."""

import math

import numpy as np
import pytest
from reference import expected, relative_error

import penopt as po

CASES = [
    pytest.param(case, answer, id=f"{case['name']}-{answer['penalty']}")
    for case in expected("hard_cases")["cases"]
    for answer in case["answers"]
]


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
@pytest.mark.parametrize(("case", "answer"), CASES)
def test_both_forms_match(case, answer, solver):
    problem, X = build(case, answer)
    truth = np.array(answer["coef"])
    for form in ("lam", "r"):
        fit = problem.solve(**{form: limit(answer[form])}, solver=solver)
        if answer["unique"]:
            # At r ~ 1e-8, one rounding of λ moves the coefficients by 1e-8 of their size.
            assert relative_error(fit.coef, truth) < 1e-7
            assert np.array_equal(fit.coef == 0, truth == 0)
        else:
            centred = X - X.mean(axis=0)
            assert relative_error(centred @ fit.coef, centred @ truth) < 1e-8
            assert fit.r <= problem.penalty.value(truth) * (1 + 1e-8)
        floor = 1e-12 * answer["lam_scale"]
        assert fit.lam == pytest.approx(limit(answer["lam_lo"]), rel=1e-7, abs=floor)
        assert fit.gap <= 1e-10


@pytest.mark.parametrize(("case", "answer"), CASES)
def test_multipliers_uniqueness_and_certificate(case, answer):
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


@pytest.mark.parametrize(("case", "answer"), CASES)
def test_cross_check_raises_no_false_alarm(case, answer):
    assert build(case, answer)[0].cross_check(r=answer["r"]).verdict == "agree"
