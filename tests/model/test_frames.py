"""pandas and Polars frames give the result of their numbers, or an error that names the column."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import penopt as po
from penopt.base.display import Displayed
from penopt.base.validation import labels_of

COLUMNS = {"a": [1.5, -2.0, 0.25, 4.0, 3.0], "b": [3, 1, 4, 1, 5], "c": [True, False] * 2 + [True]}
X, Y = np.array(list(COLUMNS.values())).T, [2.0, -1.0, 4.0, 3.0, 9.0]
TRUTH = po.Problem(X, Y).solve(lam=0.01)
DECIMALS = COLUMNS | {"a": [decimal.Decimal(str(value)) for value in COLUMNS["a"]]}
FRAMES = {
    "pandas": pd.DataFrame(COLUMNS),
    "nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "objects": pd.DataFrame(DECIMALS).astype(object),
    "polars": pl.DataFrame(COLUMNS),
    "polars decimals": pl.DataFrame(DECIMALS),
    "pyarrow": pa.table(COLUMNS),
    "pyarrow batch": pa.record_batch(COLUMNS),
    "pyarrow decimals": pa.table(DECIMALS),
}
DAYS = [datetime.date(2020, 1, day) for day in range(1, 6)]


@pytest.mark.parametrize("name", FRAMES)
def test_frames_fit_and_predict_by_name(name):
    frame = FRAMES[name]
    fit = po.Problem(frame, Y).solve(lam=0.01)
    assert fit.to_frame()["coef"].to_dict() == pytest.approx(
        dict(zip("abc", TRUTH.coef, strict=True), intercept=TRUTH.intercept)
    )
    wider = {"note": list("vwxyz")} | dict(reversed(COLUMNS.items()))
    for new in (frame, pd.DataFrame(wider), pl.DataFrame(wider), pa.table(wider), X):
        assert fit.predict(new) == pytest.approx(TRUTH.predict(X))
    with pytest.raises(po.InputError, match="lacks.*'b'"):
        fit.predict(FRAMES["polars"].drop("b"))


@pytest.mark.parametrize(
    "y",
    [pd.Series(Y), pd.Series(Y, dtype="Int64"), pd.DataFrame({"y": Y}), pl.Series(Y),
     pl.DataFrame({"y": Y}), pd.Series(Y, index=["columns", *"abcd"])],
    ids=lambda y: type(y).__name__,
)  # fmt: skip
def test_a_series_or_one_column_is_a_response(y):
    assert po.Problem(X, y).solve(lam=0.01).coef == pytest.approx(TRUTH.coef)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(list("vwxyz")), pd.Series(list("vwxyz"), dtype=object),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(DAYS), pd.Series([1, None, 3, 4, 5], dtype="Int64"),
        pd.Series([True, None, True, False, True], dtype="boolean"),
        pl.Series(list("12345")), pl.Series(list("vwxyz"), dtype=pl.Categorical), pl.Series(DAYS),
        pl.Series(DAYS) - DAYS[0], pl.Series([1, None, 3, 4, 5]),
        pl.Series([True, None, True, False, True]),
    ],
    ids=lambda column: str(column.dtype),
)  # fmt: skip
def test_a_column_that_is_not_all_numbers_is_named(column):
    library = pd if isinstance(column, pd.Series) else pl
    frame = library.DataFrame(COLUMNS | {"b": column})
    with pytest.raises(po.InputError, match="'b'"):
        po.Problem(frame, Y)
    with pytest.raises(po.InputError, match="'b'"):
        po.Problem(FRAMES["pandas"], Y).solve(lam=0.01).predict(frame)
    with pytest.raises(po.InputError, match="^y "):
        po.Problem(X, column)


def test_integer_labels_are_matched_by_name():
    frame = pd.DataFrame(X, columns=[2, 0, 1])
    fit = po.Problem(frame, Y).solve(lam=0.01)
    assert fit.predict(frame[[0, 1, 2]]) == pytest.approx(X @ TRUTH.coef + TRUTH.intercept)


def test_one_index_in_two_orders_is_refused():
    frame, y = FRAMES["pandas"], pd.Series(Y)
    with pytest.raises(po.InputError, match=r"y.loc\[X.index\]"):
        po.Problem(frame, y.sort_values())
    with pytest.raises(po.InputError, match=r"sample_weight.loc\[y.index\]"):
        po.Problem(X, y, sample_weight=(y**2).sort_values())
    shuffled = frame.iloc[[3, 0, 4, 1, 2]]
    for pair in ((shuffled, y.loc[shuffled.index]), (frame, y.set_axis(list("vwxyz")))):
        assert po.Problem(*pair).solve(lam=0.01).coef == pytest.approx(TRUTH.coef)


def test_labels_of():
    assert labels_of(pd.Series([1, 2], index=["b", 7])) == ("b", "7")
    assert {labels_of(frame) for frame in FRAMES.values()} == {("a", "b", "c")}
    assert {labels_of(values) for values in (X, Y, 1.0, None, pl.Series(Y))} == {None}


def test_a_large_frame_of_floats_is_read_in_place():
    frame = pd.DataFrame(np.ones((100_001, 5)))
    assert np.shares_memory(po.Problem(frame, np.ones(len(frame))).data.X, frame.to_numpy())


def test_a_lazy_frame_is_refused():
    with pytest.raises(po.InputError, match="collect"):
        po.Problem(FRAMES["polars"].lazy(), Y)


def test_notebook_displays_escape_all_text():
    class Plain(Displayed):
        def __repr__(self):
            return "a <script> & b"

    assert "a &lt;script&gt; &amp; b" in Plain()._repr_html_()
    frame = FRAMES["pandas"].rename(columns={"a": "<img src=x>"})
    page = po.Problem(frame, Y).solve(lam=0.01)._repr_html_()
    assert "<img" not in page
    assert "&lt;img src=x&gt;</td>" in page
