"""pandas and Polars frames give the result of their numbers, or an error that names the column."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import penopt as po
from penopt.base.display import Displayed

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
}
DAYS = [datetime.date(2020, 1, day) for day in range(1, 6)]


@pytest.mark.parametrize("name", FRAMES)
def test_frames_fit_and_predict_by_name(name):
    frame = FRAMES[name]
    fit = po.Problem(frame, Y).solve(lam=0.01)
    assert fit.to_frame()["coef"].to_dict() == pytest.approx(
        dict(zip("abc", TRUTH.coef, strict=True))
    )
    wider = {"note": list("vwxyz")} | dict(reversed(COLUMNS.items()))
    for new in (frame[["c", "a", "b"]], pd.DataFrame(wider), pl.DataFrame(wider), X):
        assert fit.predict(new) == pytest.approx(TRUTH.predict(X))
    with pytest.raises(po.InputError, match="lacks.*'b'"):
        fit.predict(frame[["a", "c"]])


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
        pd.Series([1, 2, 1, 2, 3], dtype="category"), pd.Series(pd.to_datetime(DAYS)),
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
    if str(column.dtype) != "category":  # categories of numbers are fine as labels
        with pytest.raises(po.InputError, match="^y "):
            po.Problem(X, column)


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
