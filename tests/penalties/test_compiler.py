"""A compiled expression gets what a built-in gets, and means what it means to CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from samples import GROUPS, LOSSES, RANKED, D, P, by_hand, regression

import penopt as po

X, Y = regression()
SQUARED = LOSSES["squared"][1]
PRIOR = np.linspace(0.2, 0.8, P)
PAIRS = np.triu_indices(P, 1)


def image(b):
    return cp.reshape(b[:6], (2, 3), order="C")


SPARSE = {
    "abs": lambda b: RANKED @ cp.abs(b),
    "pos and neg": lambda b: cp.sum(cp.pos(b) + 3 * cp.neg(b)),
    "maximum": lambda b: cp.sum(cp.maximum(cp.abs(b), 2 * cp.abs(b) - 0.2)),
    "berhu": lambda b: cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.2)),
    "oscar": lambda b: cp.norm1(b) + cp.sum(cp.maximum(*(cp.abs(b[k]) for k in PAIRS))) / 9,
    "dotsort": lambda b: cp.dotsort(cp.abs(b), RANKED),
    "tree": lambda b: cp.norm2(b) + cp.norm2(b[3:]) + cp.norm2(b[5:]),
    "axis": lambda b: 2 * cp.sum(cp.norm(image(b), 2, axis=1)) + cp.abs(b[6]),
    "norm_inf": lambda b: cp.norm_inf(b[:3]) + 3 * cp.norm_inf(b[3:]),
    "exclusive": lambda b: sum(cp.square(cp.norm1(b[g])) for g in ([0, 3, 4], [1, 5], [2, 6])),
}
EXPRESSIONS = SPARSE | {
    "square": lambda b: cp.sum(cp.square(b - PRIOR)) + cp.sum_squares(D @ b) / 2,
    "quad_form": lambda b: cp.quad_form(b, D.T @ D),
    "huber": lambda b: cp.sum(cp.huber(b, 0.2)),
    "affine": lambda b: cp.norm2(D @ b - 1) + cp.norm1(b),
    "max": lambda b: cp.max(b) - cp.min(b),
    "sum_largest": lambda b: cp.sum_largest(cp.abs(b), 2),
    "tv": cp.tv,
    "image tv": lambda b: cp.tv(image(b)),
    "squared sum of norms": lambda b: cp.square(cp.norm2(b[:3]) + cp.norm2(b[3:])),
    "kl_div": lambda b: cp.sum(cp.kl_div(b, PRIOR)),
    "entr": lambda b: -cp.sum(cp.entr(b)),
}


def assert_solves_three_forms(problem, lam, value, coef, scales=1.0):
    first = problem.solve(lam=lam)
    assert first.objective == pytest.approx(value, rel=1e-8)
    assert first.coef * scales == pytest.approx(coef, abs=1e-4)  # the root of the above
    for fit in (first, problem.solve(r=first.r), problem.solve(delta=first.loss)):
        assert fit.coef * scales == pytest.approx(first.coef * scales, abs=1e-8)
        assert fit.guarantee == "global" and fit.gap <= 1e-10
    return first


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_three_forms_match_the_plain_model(name):
    problem = po.Problem(X, Y, po.Custom(EXPRESSIONS[name]))
    value, coef = by_hand(X, Y, EXPRESSIONS[name], SQUARED, 0.2)
    fit = assert_solves_three_forms(problem, 0.2, value, coef)
    assert "is recognized as" in str(problem)
    if name in SPARSE:
        assert 0 < np.count_nonzero(fit.coef) < P
        assert np.array_equal(fit.coef == 0, np.abs(coef) < 1e-6)


@pytest.mark.parametrize("name", sorted(SPARSE.keys() - {"exclusive"}))
def test_lam_max_is_where_the_plain_model_reaches_zero(name):
    problem = po.Problem(X, Y, po.Custom(SPARSE[name]))
    above, below = (by_hand(X, Y, SPARSE[name], SQUARED, s * problem.lam_max) for s in (1.01, 0.99))
    assert np.abs(above[1]).max() < 1e-6 and np.abs(below[1]).max() > 1e-4


@pytest.mark.parametrize("name", ["pos and neg", "berhu", "oscar", "axis", "norm_inf"])
def test_the_fit_at_lam_max_is_exactly_zero(name):
    problem = po.Problem(X, Y, po.Custom(SPARSE[name]))
    assert not problem.solve(lam=problem.lam_max).coef.any()


@pytest.mark.parametrize("name", ["berhu", "tree", "exclusive", "image tv", "kl_div"])
def test_the_cross_check_agrees(name):
    assert po.Problem(X, Y, po.Custom(EXPRESSIONS[name])).cross_check(lam=0.2).verdict == "agree"


@pytest.mark.parametrize("name", ["berhu", "oscar", "tree", "exclusive", "affine", "image tv"])
def test_columns_of_very_unequal_scales(name):
    scales, expr = 10.0 ** np.array([3, -3, 0, 2, -2, 1, -1]), EXPRESSIONS[name]
    value, coef = by_hand(X, Y, lambda b: expr(b / scales), SQUARED, 0.2)
    problem = po.Problem(X * scales, Y, po.Custom(expr))
    assert_solves_three_forms(problem, 0.2, value, coef, scales)


@pytest.mark.parametrize(
    ("expr", "built_in"),
    [
        (lambda b: cp.sum(cp.pos(b) + cp.neg(b)), po.Lasso()),
        (lambda b: cp.sum_squares(b) / 2, po.Ridge()),
        (lambda b: 0.3 * cp.norm1(b) + 0.35 * cp.sum_squares(b), po.ElasticNet(0.3)),
        (lambda b: sum(cp.norm2(b[g]) for g in GROUPS), po.GroupLasso(GROUPS, np.ones(3))),
        (SPARSE["dotsort"], po.Slope(RANKED)),
        (cp.norm_inf, po.LInf()),
        (cp.tv, po.TrendFilter(1)),
        (lambda b: cp.norm1(b - PRIOR), po.Lasso().around(PRIOR)),
    ],
)
def test_a_spelling_of_a_built_in_has_its_fit_and_route(expr, built_in):
    fit, truth = (po.Problem(X, Y, own).solve(lam=0.2) for own in (po.Custom(expr), built_in))
    assert fit.coef == pytest.approx(truth.coef, abs=1e-12)
    assert (fit.solver, fit.unique) == (truth.solver, True)


@pytest.mark.parametrize(
    ("name", "words"),
    [("berhu", "piecewise quadratic"), ("oscar", "sorted"), ("kl_div", "Kullback")],
)
def test_printing_says_what_was_recognized(name, words):
    assert words in str(po.Problem(X, Y, po.Custom(EXPRESSIONS[name]))).split("recognized as")[1]


def test_an_unrecognized_expression_is_named_and_still_solved():
    def expr(b):
        return cp.quad_over_lin(b[1:], b[0] + 3) + cp.norm1(b)

    problem = po.Problem(X, Y, po.Custom(expr))
    assert "no native form for quad_over_lin" in str(problem)
    assert_solves_three_forms(problem, 0.2, *by_hand(X, Y, expr, SQUARED, 0.2))


def test_latent_groups_select_a_union_of_groups():
    groups = [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    parts = [cp.Variable(3) for _ in groups]
    total = sum(np.eye(P)[:, group] @ part for group, part in zip(groups, parts, strict=True))
    size = sum(map(cp.norm2, parts))
    truth = by_hand(X, Y, lambda b: size, SQUARED, 0.6, lambda b: [b == total])
    used = [g for g, part in zip(groups, parts, strict=True) if np.abs(part.value).max() > 1e-6]
    problem = po.Problem(X, Y, po.Custom(lambda b: (size, [b == total])))
    assert "9 unknowns" in str(problem)
    fit = assert_solves_three_forms(problem, 0.6, *truth)
    assert set(np.flatnonzero(fit.coef)) == set().union(*used) < set(range(P))
    pull = X.T @ (Y - Y.mean()) / len(Y)
    assert problem.lam_max == pytest.approx(max(np.linalg.norm(pull[g]) for g in groups), rel=1e-9)


def test_a_bound_on_norm_inf_is_a_linear_constraint():
    def rules(b):
        return [cp.norm_inf(D @ b - 1) <= 0.5]

    problem = po.Problem(X, Y, constraints=rules)
    fit = assert_solves_three_forms(problem, 0.2, *by_hand(X, Y, cp.norm1, SQUARED, 0.2, rules))
    truth = po.Problem(X, Y, constraints=po.LinearConstraint(D, 0.5, 1.5)).solve(lam=0.2)
    assert fit.coef == pytest.approx(truth.coef, abs=1e-12) and fit.solver == truth.solver


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("penalty", "expr"), [(po.Lasso(), cp.norm1), (po.Custom(SPARSE["tree"]), SPARSE["tree"])]
)
def test_around_shrinks_to_a_prior_in_the_units_of_the_data(penalty, expr, standardize):
    scales = X.std(axis=0) if standardize else np.ones(P)
    truth = by_hand(X, Y, lambda b: expr(cp.multiply(scales, b - PRIOR)), SQUARED, 0.2)
    problem = po.Problem(X, Y, penalty.around(PRIOR), standardize=standardize)
    fit = assert_solves_three_forms(problem, 0.2, *truth)
    shifted = po.Problem(X, Y - X @ PRIOR, penalty, standardize=standardize)
    assert fit.solver == shifted.solve(lam=0.2).solver
    assert problem.lam_max == pytest.approx(shifted.lam_max, rel=1e-9)
    assert problem.solve(r=0).coef == pytest.approx(PRIOR, abs=1e-14)


@pytest.mark.parametrize("factor", [1.0, 1.5])
def test_only_a_prox_that_disagrees_is_reported(factor):
    penalty = po.Custom(cp.norm1, lambda v, step: v - np.clip(v, -factor * step, factor * step))
    fit = po.Problem(X, Y, penalty).solve(lam=0.2)
    assert fit.objective == pytest.approx(by_hand(X, Y, cp.norm1, SQUARED, 0.2)[0], rel=1e-8)
    assert ("check_penalty" in str(fit)) == (factor != 1)
