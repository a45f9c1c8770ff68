"""A fit can be printed anywhere, and saved and loaded."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest

import penopt as po

TABLE = pd.DataFrame({"a": [1.0, 2, 3, 4, 5, 6], "kind": list("uvvuuv")})
Y = np.array([1, 0, 1, 0, 1, 1])


def test_a_slack_budget_is_reported():
    problem = po.Problem(TABLE[["a"]], 5 + 2 * TABLE.a)
    slack, binding = problem.solve(r=3), problem.solve(r=1)
    assert slack.to_frame()["coef"].to_dict() == pytest.approx({"intercept": 5, "a": 2})
    for show in (str, lambda fit: str(fit.to_frame())):
        assert "slack: the fit uses 2 of 3" in show(slack) and "slack" not in show(binding)


@pytest.mark.parametrize("penalty", [po.ElasticNet(0.5), po.LInf(), po.TrendFilter(1), po.L0()])
def test_results_print_on_a_cp1252_stream(penalty):
    problem = po.Problem(TABLE, Y, penalty, standardize=True)
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    print(problem, problem.solve(r=1), problem.cross_check(r=1), file=stream, flush=True)
    assert b"minimize L subject to Omega <= r" in stream.buffer.getvalue()


def test_a_name_that_standard_output_lacks_is_escaped(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(po.Problem(TABLE.rename(columns={"a": "年"}), Y).solve(lam=0.001), flush=True)
    assert rb"\u5e74" in stream.buffer.getvalue()


@pytest.mark.parametrize(
    ("loss", "mean"),
    [(po.Huber(1), lambda eta: eta), (po.Poisson(), np.exp),
     (2 * po.Logistic(), lambda eta: 1 / (1 + np.exp(-eta)))],
)  # fmt: skip
@pytest.mark.parametrize("X", [TABLE, TABLE[["a"]].to_numpy()], ids=["frame", "array"])
def test_a_saved_fit_is_the_same_fit(tmp_path, X, loss, mean):
    fit = po.Problem(X, Y, po.Ridge(), loss).solve(r=0.01)
    fit.save(tmp_path / "model.json")
    loaded = po.load_model(tmp_path / "model.json")
    assert repr(loaded) == repr(fit) and np.array_equal(loaded.coef, fit.coef)
    assert loaded.predict_mean(X) == pytest.approx(mean(fit.predict(X)))


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"format": "x"}, {"coef": [1, 2]}, {"coef": [1, None, 3]}, {"link": "os"},
     {"intercept": "1"}, {"levels": {"b": ["u"]}}, {"levels": {"kind": "uv"}}, {"columns": "a"},
     {"levels": {"kind": ["u", "u"]}}, {"classes": ["one"]}, {"gap": []}, {"guarantee": "?"}],
    ids=str,
)  # fmt: skip
def test_a_damaged_model_is_refused(tmp_path, change):
    po.Problem(TABLE, Y).solve(lam=0.01).save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(po.InputError, match="model.json"):
        po.load_model(path)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    (path := tmp_path / "model.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        po.Problem(TABLE, Y).solve(lam=0.01).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
