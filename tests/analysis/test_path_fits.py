"""Each row of a path is a Fit."""

import math
import pickle

import numpy as np
import pytest
from samples import regression

import penopt as po

X, y = regression()
PROBLEMS = {
    "lasso": po.Problem(X, y, standardize=True),
    "ridge": po.Problem(X, y, po.Ridge()),
    "duplicates": po.Problem(np.c_[X, X[:, 0]], y),
    "left out": po.Problem(X, y, po.Lasso([1, np.inf, 1, 1, 1, 1, 1])),
    "quantile": po.Problem(X, y, loss=po.Quantile(0.3)),
    "logistic": po.Problem(X, y > y.mean(), po.TrendFilter(), po.Logistic()),
    "subsets": po.Problem(X, y, po.L0()),
    "bridge": po.Problem(X, y, po.Lq(0.5)),
}


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_row_is_the_fit_that_solve_returns(name, form):
    problem = PROBLEMS[name]
    losses = [1.05 * problem.solve(lam=0.02).loss, 100]
    strengths = {"lam": [0.02, 50, 0, 0.1], "r": [2, 0, 100], "delta": losses}[form]
    path = problem.path(**{form: strengths})
    for k, (fit, strength) in enumerate(zip(path, strengths, strict=True)):
        truth = problem.solve(**{form: strength})
        assert np.array_equal(fit.coef, path.coef[k]) and fit.intercept == path.intercept[k]
        for fact in ("lam", "r", "loss", "objective", "lower_bound"):
            expected = pytest.approx(getattr(truth, fact), rel=1e-7, abs=1e-9, nan_ok=True)
            assert getattr(fit, fact) == expected, fact
        for fact in ("guarantee", "unique", "is_global", "form", "strength", "slack"):
            assert getattr(fit, fact) == getattr(truth, fact), fact
        assert fit.lower_bound <= fit.objective and "Fit at" in repr(fit)


def test_values_follow_from_the_data():
    first, last = path = po.Problem(X, y).path(lam=[50, 0.1])
    assert first.lam == pytest.approx(np.abs((y - y.mean()) @ X).max() / len(y))
    residual = y - last.predict(X)
    assert last.objective == pytest.approx((residual**2).mean() / 2 + 0.1 * abs(last.coef).sum())
    assert path.scale is None
    assert PROBLEMS["duplicates"].path(lam=[0.1])[0].unique is False
    left_out = po.Problem(X, y, PROBLEMS["left out"].penalty, standardize=True,
                          constraints=PROBLEMS["left out"].constraints)  # fmt: skip
    assert left_out.path(size=2).scale == pytest.approx(X.std(axis=0))


def test_indices_are_those_of_a_list():
    path = PROBLEMS["lasso"].path(size=3)
    assert [path[k].strength for k in (-3, np.int64(1), -1)] == path.lam.tolist()
    for index in (3, -4):
        with pytest.raises(IndexError, match="has 3 fits"):
            path[index]
    with pytest.raises(TypeError):
        path[0.5]
    path[-1].coef[:] = 0
    assert path.coef[-1].any()


def test_a_pickled_path_holds_no_data_and_claims_no_more_than_it_knows():
    tall = po.Problem(*regression(n=2000))
    stored = pickle.dumps(tall.path(lam=[50, 0.1]))
    assert len(stored) < tall.data.y.nbytes
    above, inside = pickle.loads(stored)
    assert math.isnan(above.lam) and inside.lam == 0.1 and inside.unique is None
