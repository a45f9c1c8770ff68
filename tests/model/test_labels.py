"""Weights, bounds, constraints and groups go by label where X has names."""

import pickle

import numpy as np
import pandas as pd
import pytest
from samples import LOSSES, by_hand, regression

import penopt as po
from penopt import conventions
from penopt.sklearn import PenalizedRegressor, PenalizedRegressorCV

RAW, y = regression(p=4)
NAMES, SHUFFLED = list("abcd"), list("cadb")
X = pd.DataFrame(RAW, columns=NAMES)
W = pd.Series([0.5, 1.0, 4.0, 9.0], NAMES)
CAP = pd.Series([0.1, 5.0, 5.0, 0.0], NAMES)
D = pd.DataFrame([[1.0, -1, 0, 0], [0, 2, 1, 0], [0, 0, 0, 3]], list("uvw"), NAMES)
LIMIT = pd.Series([-0.5, 0.2, 9.0], D.index)
BAND = X.assign(band=np.resize(["hi", "lo", "mid"], len(y)))
DUMMIES = pd.get_dummies(BAND, dtype=float).to_numpy()


def shuffled(values):
    if isinstance(values, pd.DataFrame):
        return values[SHUFFLED]
    return values[SHUFFLED] if len(values) == len(NAMES) else values[::-1]


# Each builds a problem's arguments, after passing its pandas objects through a function.
CASES = {
    "lasso": lambda f: {"penalty": po.Lasso(f(W))},
    "one column": lambda f: {"penalty": po.Ridge(pd.DataFrame(f(W)))},
    "multiple": lambda f: {"penalty": 3 * po.ElasticNet(0.4, f(W)) / 2},
    "sum": lambda f: {"penalty": 2 * (po.Lasso(f(W)) + po.Ridge(W.to_numpy() ** 2))},
    "two orders": lambda f: {"penalty": sum([po.Lasso(1 / W), po.Lasso(f(W))])},
    "with groups": lambda f: {"penalty": po.GroupLasso([[0, 1], [2, 3]]) + po.Lasso(f(W))},
    "D": lambda f: {"penalty": po.GeneralizedLasso(f(D)) + 2 * po.GeneralizedRidge(f(D))},
    "upper": lambda f: {"constraints": po.Bounds(upper=f(CAP))},
    "both": lambda f: {"constraints": po.Bounds(CAP - 0.5, f(CAP))},
    "one labelled": lambda f: {"constraints": po.Bounds(CAP.to_numpy() - 0.5, f(CAP))},
    "row": lambda f: {"constraints": po.LinearConstraint(f(W), 1, 1)},
    "rows": lambda f: {"constraints": po.LinearConstraint([CAP, f(W)], upper=[0, -1])},
    "A": lambda f: {"constraints": po.LinearConstraint(f(D), LIMIT - 10, f(LIMIT))},
}


@pytest.mark.parametrize("case", CASES)
def test_labels_in_another_order_give_the_fit_by_position(case, tmp_path):
    labelled, plain = CASES[case](shuffled), CASES[case](np.asarray)
    problem, truth = po.Problem(X, y, **labelled), po.Problem(RAW, y, **plain)
    expected = pytest.approx(truth.solve(lam=0.05).coef, abs=1e-9)
    assert problem.solve(lam=0.05).coef == expected
    assert (
        PenalizedRegressor(lam=0.05, **pickle.loads(pickle.dumps(labelled))).fit(X, y).coef_
        == expected
    )
    po.export(problem, tmp_path / "f.json", lam=0.05)
    assert po.load_fixture(tmp_path / "f.json").problem.solve(lam=0.05).coef == expected
    scores = pytest.approx(truth.cross_validate(2, lam=[0.05]).mean)
    assert problem.cross_validate(2, lam=[0.05]).mean == scores
    assert (
        PenalizedRegressorCV(cv=2, lam=[0.05], **labelled).fit(X, y).cv_results_["mean"] == scores
    )


def test_a_cap_holds_for_the_column_that_it_names():
    import cvxpy as cp

    fit = po.Problem(X, y, po.Lasso(W[SHUFFLED]), constraints=po.Bounds(None, CAP[::-1])).solve(
        lam=0.01
    )
    weights, cap = W.to_numpy(), CAP.to_numpy()
    coef = by_hand(
        RAW, y, lambda b: weights @ cp.abs(b), LOSSES["squared"][1], 0.01, lambda b: [b <= cap]
    )[1]
    assert fit.coef[0] == 0.1
    assert fit.coef == pytest.approx(coef, abs=1e-6)


def test_compress_and_glmnet_go_by_label():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(X.assign(y=y), npartitions=2)
    tall = po.compress(frame[NAMES], frame.y, po.Lasso(W[SHUFFLED]))
    truth = po.Problem(RAW, y, po.Lasso(W.to_numpy()))
    assert tall.solve(lam=0.05).coef == pytest.approx(truth.solve(lam=0.05).coef)
    named = conventions.glmnet(X, y, 0.5, penalty_factor=W[SHUFFLED], upper=CAP[::-1])
    truth = conventions.glmnet(RAW, y, 0.5, penalty_factor=W.to_numpy(), upper=CAP.to_numpy())
    assert named.solve(lam=0.05).coef == pytest.approx(truth.solve(lam=0.05).coef)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: {"penalty": po.Lasso(W.rename({"a": "z"}))},
            "lack 'a' and include the unknown 'z'",
        ),
        (lambda: {"penalty": 2 * po.Ridge(W[list("abcdd")])}, "repeat 'd'"),
        (lambda: {"penalty": po.GeneralizedLasso(D.add_prefix("x"))}, "labels of D lack"),
        (lambda: {"constraints": po.Bounds(upper=CAP[:1])}, "labels of upper lack 'b'"),
        (lambda: {"constraints": po.Bounds(CAP.to_numpy() + 1, CAP)}, "lower exceeds upper"),
        (lambda: {"constraints": po.LinearConstraint(D, upper=W[:3])}, "one label per row of A"),
        (lambda: {"penalty": po.GroupLasso([["a", "z"]])}, "no column named 'z'"),
        (lambda: {"penalty": po.GroupLasso(["ab", "cd"])}, "each name in a list"),
    ],
)
def test_a_mismatch_is_refused(build, message):
    with pytest.raises(po.PenoptError, match=message):
        po.Problem(X, y, **build())


def test_default_labels_count_only_beside_the_same_numbers():
    def weights(X, given):
        return po.Problem(X, y, po.Lasso(given)).penalty.weights.tolist()

    default = W.reset_index(drop=True)
    assert weights(X, default) == weights(pd.DataFrame(RAW), W) == weights(RAW, W) == W.tolist()
    assert weights(pd.DataFrame(RAW), default[::-1]) == W.tolist()
    assert weights(pd.DataFrame(RAW, columns=[3, 2, 1, 0]), default) == W.tolist()[::-1]


def test_the_label_of_a_factor_serves_all_its_levels():
    given = pd.concat([pd.Series({"band": 7.0}), W])
    assert po.Problem(BAND, y, po.Lasso(given)).penalty.weights.tolist() == [*W, 7, 7, 7]


@pytest.mark.parametrize(
    ("named", "indexed"),
    [
        (po.GroupLasso(), po.GroupLasso([[0], [1], [2], [3], [4, 5, 6]])),
        (2 * po.GroupLasso([["band", "a"], [1, "c"]]), 2 * po.GroupLasso([[4, 5, 6, 0], [1, 2]])),
        (po.SparseGroupLasso(alpha=0.2), po.SparseGroupLasso([[0], [1], [2], [3], [4, 5, 6]], 0.2)),
        (
            po.GroupLasso(weights=pd.concat([pd.Series({"band": 0.1}), W])),
            po.GroupLasso([[0], [1], [2], [3], [4, 5, 6]], [*W, 0.1]),
        ),
    ],
    ids=repr,
)
def test_groups_take_names_and_keep_factors_together(named, indexed):
    problem, truth = po.Problem(BAND, y, named), po.Problem(DUMMIES, y, indexed)
    expected = pytest.approx(truth.solve(lam=0.02).coef, abs=1e-9)
    assert problem.solve(lam=0.02).coef == expected
    assert PenalizedRegressor(named, lam=0.02).fit(BAND, y).coef_ == expected
    grid = {"cv": 2, "lam": [0.02]}
    assert problem.cross_validate(**grid).mean == pytest.approx(truth.cross_validate(**grid).mean)


def test_named_groups_need_names():
    for use in (
        lambda: po.Problem(RAW, y, po.GroupLasso()),
        lambda: po.GroupLasso([["a"]]).prox(y, 1),
    ):
        with pytest.raises(po.InputError, match="needs the column names"):
            use()
