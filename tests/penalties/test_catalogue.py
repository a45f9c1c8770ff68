"""Every penalty with every loss: the three legs, the three forms, and an independent model."""

import itertools

import numpy as np
import pytest
from samples import LOSSES, PENALTIES, by_hand, regression

import penopt as po

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
LAM = 0.02


def build(penalty, loss, **shape):
    X, y = regression(loss=loss, **shape)
    return po.Problem(X, y, PENALTIES[penalty][0], LOSSES[loss][0]), X, y


@pytest.mark.parametrize(("penalty", "loss"), list(itertools.product(PENALTIES, LOSSES)))
def test_pair_agrees_across_legs_forms_and_a_plain_model(penalty, loss):
    problem, X, y = build(penalty, loss)
    fit = problem.solve(lam=LAM)
    assert fit.gap <= 1e-10
    objective, coef = by_hand(X, y, PENALTIES[penalty][1], LOSSES[loss][1], LAM)
    assert fit.loss + LAM * fit.r == pytest.approx(objective, abs=1e-8)
    assert fit.coef == pytest.approx(coef, abs=2e-3)
    assert problem.cross_check(lam=LAM).verdict == "agree"
    for form in ({"r": fit.r}, {"delta": fit.loss}):
        assert problem.solve(**form).coef == pytest.approx(fit.coef, abs=1e-7)


DIAGONAL = list(zip(PENALTIES, itertools.cycle(LOSSES)))


@pytest.mark.parametrize("solver", ["fista", "scs", "clarabel"])
@pytest.mark.parametrize(("penalty", "loss"), DIAGONAL)
def test_every_route_reaches_the_same_point_in_every_form(penalty, loss, solver):
    problem = build(penalty, loss, seed=3)[0]
    fit = problem.solve(lam=LAM)
    for form in ({"lam": LAM}, {"r": fit.r}, {"delta": fit.loss}):
        assert problem.solve(**form, solver=solver).coef == pytest.approx(fit.coef, abs=1e-7)


@pytest.mark.parametrize(("penalty", "loss"), [*DIAGONAL, *((p, "squared") for p in PENALTIES)])
def test_lam_max_is_where_the_penalty_vanishes(penalty, loss):
    problem, X, y = build(penalty, loss)
    top = problem.lam_max
    if penalty in ("ridge", "bridge", "generalized ridge"):
        assert top == np.inf
    else:
        assert problem.solve(lam=top * (1 + 1e-6)).r < 1e-10
        assert problem.solve(lam=top * (1 - 1e-5)).r > 1e-9
    for fit in (problem.solve(r=0), problem.solve(lam=np.inf)):
        assert problem.penalty.value(fit.coef) < 1e-10
        assert problem.loss.value(y, fit.predict(X), 1 / len(y)) == pytest.approx(fit.loss)
    assert tuple(problem.lam_for(0)) == (top, np.inf)


@pytest.mark.parametrize("penalty", [name for name in PENALTIES if name != "custom"])
def test_wide_data_at_lam_0_gives_the_interpolant_of_least_penalty(penalty):
    import cvxpy as cp

    problem, X, y = build(penalty, "squared", n=6)
    b, intercept = cp.Variable(X.shape[1]), cp.Variable()
    least = cp.Problem(cp.Minimize(PENALTIES[penalty][1](b)), [X @ b + intercept == y])
    fit = problem.solve(lam=0)
    assert fit.predict(X) == pytest.approx(y, abs=1e-10)
    assert fit.r == problem.r_max == pytest.approx(least.solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_integer_weights_repeat_rows(loss):
    X, y = regression(loss=loss)
    counts = np.arange(len(y)) % 3
    arguments = {"penalty": po.ElasticNet(0.5), "loss": LOSSES[loss][0], "standardize": True}
    weighted = po.Problem(X, y, sample_weight=counts, **arguments).solve(lam=LAM)
    repeated = po.Problem(X.repeat(counts, 0), y.repeat(counts), **arguments).solve(lam=LAM)
    assert weighted.coef == pytest.approx(repeated.coef, abs=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_factors_on_loss_and_penalty_rescale_the_strengths(loss):
    X, y = regression(loss=loss)
    fit = po.Problem(X, y, po.Lasso(), LOSSES[loss][0]).solve(lam=LAM)
    scaled = po.Problem(X, y, 4 * po.Lasso(), 10 * LOSSES[loss][0]).solve(lam=2.5 * LAM)
    assert scaled.coef == pytest.approx(fit.coef, abs=1e-9)
    assert (scaled.r, scaled.loss) == pytest.approx((4 * fit.r, 10 * fit.loss))


@pytest.mark.parametrize("penalty", ["group", "overlapping", "sparse group", "fused", "slope"])
def test_zeros_are_exact(penalty):
    problem = build(penalty, "squared")[0]
    coef = problem.solve(lam=0.6 * problem.lam_max).coef
    assert (coef == 0).any()
    assert not ((coef != 0) & (np.abs(coef) < 1e-9)).any()
