"""λ ↔ r, paths and knots, against closed forms and published paths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import dataset, expected, needs_reference, relative_error, table
from samples import lasso_violation, regression
from scipy import sparse

import penopt as po


def test_tied_columns_enter_together():
    problem = po.Problem(np.eye(2), [1, 1], intercept=False)
    assert problem.solve(lam=0.1).coef == pytest.approx([0.8, 0.8], abs=1e-14)
    assert float(problem.lam_for(1.6)) == pytest.approx(0.1)
    assert problem.knots().lam == pytest.approx([0.5, 0.0])


def test_intervals_at_both_ends():
    X, y = regression()
    lasso, ridge = po.Problem(X, y), po.Problem(X, y, po.Ridge())
    top = np.abs((X - X.mean(axis=0)).T @ y).max() / len(y)
    ols = np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][:-1]
    assert tuple(lasso.lam_for(0)) == pytest.approx((top, np.inf))
    assert tuple(ridge.lam_for(0)) == (np.inf, np.inf)
    assert tuple(lasso.r_for(0)) == pytest.approx((np.abs(ols).sum(), np.inf))
    assert ridge.r_max == pytest.approx(ols @ ols / 2)
    assert float(lasso.lam_for(2 * lasso.r_max)) == float(lasso.r_for(2 * top)) == 0
    assert lasso.solve(lam=2 * top).lam == pytest.approx(top)
    with pytest.raises(po.InputError, match="not a single number"):
        float(lasso.lam_for(0))


@pytest.mark.parametrize("shape", [(41, 7), (20, 60), (300, 90), (90, 700)])
def test_ridge_path_is_the_closed_form(shape):
    X, y = regression(*shape)
    Z, lams = X - X.mean(axis=0), [0.1, 10.0, 1e-3]
    truth = [np.linalg.solve(Z.T @ Z + len(y) * lam * np.eye(shape[1]), Z.T @ y) for lam in lams]
    problem = po.Problem(X, y, po.Ridge())
    path = problem.path(lam=lams)
    assert relative_error(path.coef, truth) < 1e-9
    assert problem.path(r=path.r).lam == pytest.approx(lams, rel=1e-8)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(3, 30),
    p=st.integers(1, 90),
    alpha=st.sampled_from([1.0, 0.5]),
    share=st.floats(1e-3, 0.99),
    integers=st.booleans(),
)
def test_optimality_and_round_trip(seed, n, p, alpha, share, integers):
    X, y = regression(n, p, seed)
    if integers:  # ties and duplicate columns abound
        X, y = np.sign(X - 1), np.round(y)
    problem = po.Problem(X, y, po.ElasticNet(alpha))
    lam = share * problem.lam_max
    if lam > 1e-9:
        fit = problem.solve(lam=lam)
        assert lasso_violation(X, y, fit, lam, alpha, 1 - alpha) < 1e-9
        assert float(problem.lam_for(fit.r)) == pytest.approx(lam, rel=1e-7)
        assert problem.solve(delta=fit.loss).r == pytest.approx(fit.r, rel=1e-7)


@pytest.mark.parametrize("shape", [(41, 7), (30, 300), (200, 100)])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_every_row_of_a_path_is_optimal(shape, alpha):
    X, y = regression(*shape)
    problem = po.Problem(X, y, po.ElasticNet(alpha))
    path = problem.path()
    assert (len(path), path.lam[0], path.r[0]) == (100, problem.lam_max, 0)
    for lam, coef, intercept in zip(path.lam, path.coef, path.intercept, strict=True):
        fit = type("Fit", (), {"coef": coef, "intercept": intercept})
        assert lasso_violation(X, y, fit, lam, alpha, 1 - alpha) < 1e-9
    order = [50, 3, 99, 3]
    assert problem.path(lam=path.lam[order]).coef == pytest.approx(path.coef[order], abs=1e-10)


@pytest.mark.parametrize("duplicates", [0, 3])
@pytest.mark.parametrize("shape", [(41, 7), (12, 40)])
def test_the_path_is_linear_between_knots(shape, duplicates):
    X, y = regression(*shape)
    problem = po.Problem(np.c_[X, X[:, :duplicates]], y)
    knots = problem.knots()
    assert knots.lam == pytest.approx(po.Problem(X, y).knots().lam, rel=1e-9)
    between = problem.path(lam=(knots.lam[1:] + knots.lam[:-1]) / 2)
    assert between.r == pytest.approx((knots.r[1:] + knots.r[:-1]) / 2, rel=1e-9)


@pytest.mark.parametrize("case", expected("sklearn_lars_path")["cases"], ids=lambda c: c["data"])
def test_knots_match_lars(case):
    X, y = dataset(case)
    problem = po.Problem(X / X.std(axis=0, ddof=1) if case["standardize"] else X, y)
    truth = np.array(case["coef"])
    assert problem.knots().lam == pytest.approx(case["lam"], rel=1e-9, abs=1e-12)
    for path in (problem.knots(), problem.path(lam=case["lam"]), problem.path(r=case["l1_norm"])):
        assert relative_error(path.coef, truth) < 1e-9
        assert np.array_equal(path.coef == 0, truth == 0)


@pytest.mark.parametrize("solver", ["fista", "scs"])
@pytest.mark.parametrize("case", expected("lasso2_l1ce")["cases"])
def test_bounds_and_multipliers_match_lasso2(case, solver):
    X, y = dataset(case)
    weights = X.std(axis=0, ddof=1) if case["standardize"] else None
    fit = po.Problem(X, y, po.Lasso(weights)).solve(r=case["bound"], solver=solver)
    assert relative_error(fit.coef, case["coef"]) < 1e-9
    assert np.array_equal(fit.coef == 0, np.equal(case["coef"], 0))
    assert fit.lam == pytest.approx(case["lam"], rel=1e-8, abs=1e-11)


@needs_reference
def test_published_lasso_tables():
    published = expected("published")
    X, y = dataset({"data": "prostate_1996.csv", "target": "lpsa"})
    problem = po.Problem((X - X.mean(axis=0)) / X.std(axis=0, ddof=1), y)
    quoted = published["tibshirani_1996_table_1"]["quoted"]["lasso"]
    column = [quoted["lcavol"], quoted["lweight"], 0, 0, quoted["svi"], 0, 0, 0]
    assert problem.solve(r=0.44 * problem.r_max).coef.round(2).tolist() == column
    saved = published["osborne_presnell_turlach"]["saved_test_output"]
    path = problem.path(r=problem.r_max * np.array(saved["relative_bound"]))
    assert len(y) * path.lam == pytest.approx(saved["lagrangian"], rel=1e-6)

    X, y = dataset({"data": "prostate.csv", "target": "lpsa"})
    train = table("prostate.csv")["train"].to_numpy() == 1
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    problem = po.Problem(Z[train], y[train], standardize=True)
    printed = published["esl_table_3_3"]["columns"]["lasso"]["printed"]["coef"]
    assert problem.solve(r=0.3748 * problem.r_max).coef == pytest.approx(printed, abs=5e-4)

    efron = published["efron_2004_diabetes"]["quoted"]
    problem = po.Problem(*dataset({"data": "diabetes.csv", "target": "y"}))
    assert problem.r_max == pytest.approx(efron["t_at_least_squares"], abs=0.01)
    active = np.flatnonzero(problem.solve(r=1000).coef) + 1
    assert sorted(efron["active_at_t_1000_one_based"]) == active.tolist()


@pytest.mark.parametrize("identity", [np.eye, sparse.eye_array])
@pytest.mark.parametrize("case", expected("nile_trend")["cases"])
def test_nile_trends(case, identity):
    y, order = table("nile.csv")["flow"].to_numpy(float), case["difference_order"]
    D = np.diff(np.eye(100), order, axis=0)
    penalty = po.TrendFilter(order) if case["penalty"] == "l1" else 2 * po.GeneralizedRidge(D)
    lam = case["lam"] / (100 if case["penalty"] == "l1" else 200)
    problem = po.Problem(identity(100), y, penalty, intercept=False)
    for solver in ("auto", "scs"):
        for form in ({"lam": lam}, {"r": case["radius"]}):
            fit = problem.solve(**form, solver=solver)
            assert relative_error(fit.coef, case["fitted"]) < 1e-10
            assert fit.lam == pytest.approx(lam, rel=1e-8)
    if case["penalty"] == "l1":
        assert (
            np.flatnonzero(np.abs(D @ fit.coef) > 1e-9).tolist() == case["nonzero_difference_index"]
        )
        general = po.Problem(identity(100), y, po.GeneralizedLasso(D), intercept=False)
        assert [problem.lam_max, general.lam_max] == pytest.approx(
            [case["lam_max"] / 100] * 2, rel=1e-8
        )


@pytest.mark.parametrize("order", [1, 2])
def test_a_free_direction_that_repeats_the_intercept(order):
    X = np.tile(np.eye(6), (3, 1))
    problem = po.Problem(X, X @ [2.0, -2, 2, 1, -1, 0], po.TrendFilter(order))
    for fit in (problem.solve(r=0), problem.solve(lam=0.1 * problem.lam_max)):
        assert fit.unique is False
        assert np.abs(fit.coef).max() < 10


def test_lam_is_zero_where_the_constraints_alone_decide():
    x, y = regression(p=1, loss="logistic")
    zero_sum = po.LinearConstraint([1, 1], 0, 0)
    problem = po.Problem(np.c_[x, x], y, loss=po.Logistic(), constraints=zero_sum)
    assert problem.solve(lam=0.01).lam == problem.lam_max == 0
