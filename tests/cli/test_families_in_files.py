"""Matrices, classes, survival and offsets through the command, saved models and fixtures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import penopt as po
from penopt import conventions
from penopt.cli import main

RNG = np.random.default_rng(2)
X = pd.DataFrame(RNG.normal(size=(40, 3)) * [1, 2, 3], columns=["a", "b", "c"])
T = X.assign(
    u=X.a + RNG.normal(size=40), v=X.a - X.b + RNG.normal(size=40), known=RNG.normal(size=40) / 2,
    kind=np.array(["low", "mid", "top"])[np.digitize(X.a + RNG.normal(size=40), [-0.5, 0.5])],
    time=np.ceil(3 * RNG.exponential(np.exp(X.a))), status=1 * (RNG.random(40) < 0.8),
    grade=np.arange(40) % 3 * 5,
)  # fmt: skip
UV, TIMES = T[["u", "v"]], T[["time", "status"]]
GLMNET = "--convention glmnet --target"
CASES = {
    "--target u v --penalty l21": lambda: po.Problem(X, UV, po.L21()),
    "--target u v --penalty nuclear --offset known": lambda: po.Problem(
        X, UV, po.NuclearNorm(), offset=T.known
    ),
    "--target kind --loss multinomial": lambda: po.Problem(X, T.kind, loss=po.Multinomial()),
    "--target grade --loss multinomial": lambda: po.Problem(X, T.grade, loss=po.Multinomial()),
    "--target time --loss gamma --offset known": lambda: po.Problem(
        X, T.time, loss=po.Gamma(), offset=T.known
    ),
    "--target time status --loss cox --strata kind": lambda: po.Problem(
        X, TIMES, loss=po.Cox(strata=T.kind)
    ),
    "--target time status --loss cox --ties breslow": lambda: po.Problem(
        X, TIMES, loss=po.Cox("breslow")
    ),
    f"{GLMNET} u v --alpha 0.5": lambda: conventions.glmnet(X, UV, 0.5, "mgaussian"),
    f"{GLMNET} kind --loss multinomial --grouped": lambda: conventions.glmnet(
        X, T.kind, family="multinomial", grouped=True
    ),
    f"{GLMNET} time status --loss cox --offset known": lambda: conventions.glmnet(
        X, TIMES, family="cox", offset=T.known
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    T.to_csv("t.csv", index=False)

    def call(line, status=0):
        code, (out, err) = main(line.split()), capsys.readouterr()
        assert code == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out

    return call


def coef_of(fields):
    return np.array(list(fields["coef"].values()))


@pytest.mark.parametrize("options", CASES)
def test_every_command_states_the_same_problem(options, run):
    fit, data = CASES[options]().solve(lam=0.05), f"t.csv --columns a b c {options} --lam 0.05"
    assert coef_of(answer := run(f"fit {data} --json")) == pytest.approx(fit.coef, abs=1e-9)
    assert f"{fit.coef.max():.8g}" in run(f"fit {data} --save m.json")
    assert coef_of(run(f"path {data} 0.1 --json"))[:, 0] == pytest.approx(fit.coef, abs=1e-9)
    assert "2 fits" in run(f"path {data} 0.1")
    assert run(f"check {data} --json")["ok"]

    mean, found = (
        fit.predict_mean(X, T.known * ("--offset" in options)),
        run("predict m.json t.csv --json"),
    )
    assert np.array(found["prediction"]) == pytest.approx(mean)
    header, first, *_ = (line.split(",") for line in run("predict m.json t.csv").splitlines())
    assert list(map(float, first[1 : 1 + mean[0].size])) == pytest.approx(np.ravel(mean[0]))
    if fit.classes:
        assert found["label"] == [fit.classes[k] for k in mean.argmax(axis=1)]
        assert header == ["line", *map(str, fit.classes), "label"]
    elif mean.ndim == 2:
        assert header == ["line", "u", "v"]

    run(f"export {data} --output f.json")
    assert po.load_fixture("f.json").problem.solve(lam=0.05).classes == fit.classes
    Path("right.json").write_text(json.dumps(answer))
    Path("wrong.json").write_text(json.dumps(answer | {"coef": (0.9 * fit.coef).tolist()}))
    run("verify f.json right.json")
    assert "Likely cause" in run("verify f.json wrong.json", 1)


def test_further_conventions(run):
    found = run(f"fit t.csv --columns a b c {GLMNET} u v --standardize-response --lam 0.1 --json")
    scaled = conventions.glmnet(X, UV / UV.std(ddof=0), family="mgaussian").solve(lam=0.1)
    assert coef_of(found) == pytest.approx(scaled.coef * UV.std(ddof=0).to_numpy())
    found = run(
        "fit --columns a b c --convention ncvreg --gamma 4 --lam 0.2 --json --target u t.csv"
    )
    assert coef_of(found) == pytest.approx(conventions.ncvreg(X, T.u, gamma=4).solve(lam=0.2).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target u --strata kind", "--strata has no effect"),
        (f"{GLMNET} u --ties breslow", "--ties has no effect"),
        (f"{GLMNET} u --strata kind", "no effect"),
        ("--target u --offset known --convention sklearn", "--offset has no effect"),
        ("--target kind --loss multinomial --offset known", "--offset has no effect"),
        ("--target time status --loss cox --intercept", "--intercept has no effect"),
        ("--target time --loss cox", "time and status"),
        ("--target grade status --loss multinomial", "one label for each row"),
        ("--target u kind", "not a number"),
        ("--target u --offset u", "named twice"),
    ],
)
def test_what_cannot_apply_is_refused(options, message, run):
    assert message in run(f"fit t.csv --columns a b c --lam 1 {options}", 2)


def test_generalized_regression_takes_one_response(run):
    assert "one response" in run("generalized t.csv --columns a b --target u v --lam 1", 2)


def test_a_saved_offset_is_never_guessed_or_dropped(run):
    fit = po.Problem(X, T.u, offset=np.log(T.time)).solve(lam=0.1)  # the Series is named "time"
    fit.save("m.json")
    assert "Name its column with --offset" in run("predict m.json t.csv", 2)
    found = run("predict m.json t.csv --offset known --json")["prediction"]
    assert found == pytest.approx(list(X @ fit.coef + fit.intercept + T.known))
    with pytest.raises(po.InputError, match="offset"):
        po.load_model("m.json").predict(X)


@pytest.mark.parametrize(
    ("problem", "versions"),
    [
        (po.Problem(X, T.u), (1, 1)),
        (po.Problem(X, T.u, offset=T.known), (2, 3)),
        (po.Problem(X, UV), (2, 3)),
        (po.Problem(X, T.u, po.Lasso().around([1, 2, 3]), standardize=True), (1, 3)),
        (
            po.Problem(
                X, UV, (po.L21().around(X[:3].to_numpy()[:, :2]) + po.Ridge()).around([1, 0, 1])
            ),
            (2, 3),
        ),
        (po.Problem(X, TIMES, loss=po.Cox(strata=T.grade), sample_weight=T.grade), (1, 3)),
    ],
    ids=["plain", "offset", "matrix", "prior", "nested priors", "cox"],
)
def test_a_file_gets_the_first_version_that_holds_it(problem, versions, run):
    (fit := problem.solve(lam=0.1)).save("m.json")
    po.export(problem, "f.json", lam=0.1)
    model, fixture = (json.loads(Path(name).read_text()) for name in ("m.json", "f.json"))
    assert (model["version"], fixture["version"]) == versions
    assert np.array_equal(po.load_model("m.json").predict_mean(X, 1), fit.predict_mean(X, 1))
    assert po.load_fixture("f.json").problem.solve(lam=0.1).coef == pytest.approx(fit.coef)
    if versions[1] == 3:
        Path("f.json").write_text(json.dumps(fixture | {"version": 1}))
        with pytest.raises(po.InputError, match="needs version 3"):
            po.load_fixture("f.json")


@pytest.mark.parametrize(
    "change",
    [
        {"classes": ["low", "mid"]},
        {"classes": None},
        {"intercept": 0},
        {"coef": [1, 2, 3]},
        {"offset": 3},
        {"link": "log"},
    ],
)
def test_a_damaged_matrix_model_is_refused(change, run):
    po.Problem(X, T.kind, loss=po.Multinomial()).solve(lam=0.1).save("m.json")
    Path("m.json").write_text(json.dumps(json.loads(Path("m.json").read_text()) | change))
    assert "damaged" in run("predict m.json t.csv", 2)
