"""Text and categories become indicators, whose coding is kept for new data."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import linear_model

import penopt as po
from penopt import conventions
from penopt.sklearn import PenalizedRegressor

RNG = np.random.default_rng(0)
COLUMNS = {"kind": RNG.choice(["oak", "ash", "elm"], 60).tolist(), "age": RNG.normal(size=60)}
TABLE = pd.DataFrame(COLUMNS)
DUMMIES = pd.get_dummies(TABLE, prefix_sep="=")[["kind=ash", "kind=elm", "kind=oak", "age"]]
Y = DUMMIES.to_numpy(float) @ [3, 0, -1, 2] + RNG.normal(size=60)
FRAMES = {
    "pandas": TABLE,
    "objects": TABLE.astype({"kind": object}),
    "category": TABLE.astype({"kind": pd.CategoricalDtype(["oak", "yew", "ash", "elm"])}),
    "polars": pl.DataFrame(COLUMNS),
    "polars category": pl.DataFrame(COLUMNS).cast({"kind": pl.Categorical}),
    "pyarrow": pa.table(COLUMNS),
    "pyarrow dictionary": pa.table(
        COLUMNS | {"kind": pa.array(COLUMNS["kind"]).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_factor_equals_its_indicators(name):
    peer = linear_model.Ridge(60 * 0.1).fit(DUMMIES, Y)
    problem = po.Problem(FRAMES[name], Y, po.Ridge())
    fit, model = (
        problem.solve(lam=0.1),
        PenalizedRegressor(po.Ridge(), lam=0.1).fit(FRAMES[name], Y),
    )
    assert list(fit.feature_names) == list(model.coef_names_) == list(DUMMIES.columns)
    assert list(model.feature_names_in_) == ["kind", "age"]
    assert fit.coef == pytest.approx(peer.coef_)
    for predictor in (fit, model, problem.path(lam=[0.1])):
        assert np.ravel(predictor.predict(FRAMES[name])) == pytest.approx(peer.predict(DUMMIES))
        one_row = predictor.predict(TABLE.iloc[:1, ::-1])
        assert np.ravel(one_row) == pytest.approx(peer.predict(DUMMIES[:1]))
        with pytest.raises(po.InputError, match="'kind' holds 'yew'.*'ash', 'elm', 'oak'"):
            predictor.predict(TABLE.assign(kind="yew"))


def test_conventions_and_generalized_regression_take_factors():
    expected = pytest.approx(linear_model.Ridge(6).fit(DUMMIES, Y).predict(DUMMIES))
    assert conventions.sklearn_ridge(TABLE, Y).solve(lam=6).predict(TABLE) == expected
    assert po.generalized_regression(TABLE, Y, 0.2, 0).predict(TABLE) == expected
    labels = pd.Series(np.where(Y > 0, "yes", "no"))
    assert conventions.glmnet(TABLE, labels, family="binomial").solve(lam=1).classes[1] == "yes"
    with pytest.raises(po.InputError, match="different orders"):
        conventions.sklearn_logistic(TABLE, (labels == "yes").sort_values())


def test_groups_and_indices():
    schema = po.Problem(TABLE, Y).data.schema
    assert schema.groups == [[0, 1, 2], [3]]
    assert [schema.indices(name) for name in ("kind", "kind=elm", "age")] == [[0, 1, 2], [1], [3]]
    with pytest.raises(po.InputError, match="no column named 'size'"):
        schema.indices("size")


def test_levels_keep_a_declared_order_and_numbers_sort_as_numbers():
    frame = pd.DataFrame({
        "a": pd.Categorical(["low", "high"] * 30, ["low", "high"], ordered=True),
        "b": pd.Categorical([10, 2] * 30),
    })  # fmt: skip
    assert po.Problem(frame, Y).feature_names == ("a=low", "a=high", "b=2", "b=10")


@pytest.mark.parametrize("standardize", [False, True])
def test_a_level_that_a_fold_has_not_seen_is_all_zeros(standardize):
    table, split = TABLE.assign(kind=["yew", *COLUMNS["kind"][1:]]), (range(10, 60), range(10))
    search = po.Problem(table, Y, po.Ridge(), standardize=standardize).cross_validate(
        [split], lam=[1]
    )
    design = DUMMIES.to_numpy(float, copy=True)
    design[0, :3] = 0
    design /= design[10:].std(axis=0) if standardize else 1
    errors = Y[:10] - linear_model.Ridge(50).fit(design[10:], Y[10:]).predict(design[:10])
    assert search.mean == pytest.approx([np.mean(errors**2) / 2])


def test_one_error_names_every_column_that_is_no_factor():
    table = TABLE.assign(
        who=[f"tree {k}" for k in range(60)], girth=["?", *"12" * 29, "3"],
        plot=[f"p{k % 40}" for k in range(60)], soil=[None, *"ab" * 29, "a"],
    )  # fmt: skip
    message = r"(?s)'who'.*'girth'.*'\?' at row 0.*'plot'.*40 different.*'soil'.*no value at row 0"
    with pytest.raises(po.InputError, match=message):
        po.Problem(table, Y)
    with pytest.raises(po.InputError, match="'Oak', 'oak', which look alike"):
        po.Problem(TABLE.assign(kind=["Oak", *COLUMNS["kind"][1:]]), Y)
    with pytest.raises(po.InputError, match="named 'kind=oak'"):
        po.Problem(TABLE.assign(**{"kind=oak": 1.0}), Y)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_two_text_labels_are_a_logistic_target(container):
    labels = np.where(Y > 0, "yes", "no").tolist()
    fit = po.Problem(TABLE, container(labels), po.Ridge(), po.Logistic()).solve(lam=0.1)
    peer = linear_model.LogisticRegression(C=1 / 6, tol=1e-12, solver="newton-cholesky")
    expected = peer.fit(DUMMIES, labels).predict_proba(DUMMIES)[:, 1]
    assert fit.predict_mean(TABLE) == pytest.approx(expected)
    assert fit.classes == ("no", "yes") and "'yes' counts as 1" in str(fit)


def test_other_text_targets_are_refused():
    for labels, message in ((COLUMNS["kind"], "has 3"), ([None, *"ab" * 29, "a"], "row 0")):
        with pytest.raises(po.InputError, match=message):
            po.Problem(TABLE, labels, loss=po.Logistic())
