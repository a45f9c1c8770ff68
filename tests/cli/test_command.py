"""The command, as its users call it."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import DIRECTORY, needs_reference
from sklearn import linear_model

import penopt as po
from penopt import conventions
from penopt.analysis.crosscheck import Report
from penopt.cli import main

ROOT = Path(__file__).parents[2]
DATA = "examples/diabetes.csv --target progression"
FRAME = pd.read_csv(ROOT / "examples" / "diabetes.csv")
X, Y = FRAME.drop(columns="progression"), FRAME["progression"]
FEW, SMALL = X[["bmi", "bp", "s5"]], f"{DATA} --columns bmi bp s5"
PENOPT = [sys.executable, "-m", "penopt"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples" / "diabetes.csv", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def call(line, status=0):
        found = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        assert "Traceback" not in err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out + err

    return call


def coef(result):
    return np.array(list(result["coef"].values()))


def test_fit_agrees_with_scikit_learn_in_every_form(run):
    truth = linear_model.Lasso(5, tol=1e-14, max_iter=100_000).fit(X, Y)
    first = run(f"fit {DATA} --lam 5 --json")
    assert list(first["coef"]) == list(X.columns)
    assert first["r"] == pytest.approx(np.abs(truth.coef_).sum())
    for strength in ("--lam 5", f"--r {first['r']} --solver scs", f"--delta {first['loss']}"):
        result = run(f"fit {DATA} {strength} --json")
        assert coef(result) == pytest.approx(truth.coef_, abs=1e-7)
        assert (result["intercept"], result["lam"]) == pytest.approx((truth.intercept_, 5))
    assert re.search(rf"^bmi +{truth.coef_[2]:.6g}"[:-1], run(f"fit {DATA} --lam 5"), re.M)


OPTIONS = {
    "--penalty ridge --no-intercept": po.Problem(FEW, Y, po.Ridge(), intercept=False),
    "--penalty elastic_net --alpha .3 --standardize": po.Problem(
        FEW, Y, po.ElasticNet(0.3), standardize=True
    ),
    "--penalty-weights 0 1 2 --weights age": po.Problem(
        FEW, Y, po.Lasso([0, 1, 2]), sample_weight=X["age"]
    ),
    "--lower -1e-3 2 -inf --upper 5": po.Problem(
        FEW, Y, constraints=po.Bounds([-1e-3, 2, None], 5)
    ),
    "--penalty group-lasso --group bmi s5 --group BP": po.Problem(
        FEW, Y, po.GroupLasso([[0, 2], [1]])
    ),
    "--penalty sparse-group-lasso --group bmi bp --alpha .2": po.Problem(
        FEW, Y, po.SparseGroupLasso([[0, 1]], 0.2)
    ),
    "--penalty slope --penalty-weights 3 2 1": po.Problem(FEW, Y, po.Slope([3, 2, 1])),
    "--penalty linf": po.Problem(FEW, Y, po.LInf()),
    "--penalty lq --q 1.5": po.Problem(FEW, Y, po.Lq(1.5)),
    "--penalty l0": po.Problem(FEW, Y, po.L0()),
    "--penalty trend-filter --order 2": po.Problem(FEW, Y, po.TrendFilter(2)),
    "--penalty fused-lasso --fusion 3": po.Problem(FEW, Y, po.FusedLasso(3)),
    "--loss poisson": po.Problem(FEW, Y, loss=po.Poisson()),
    "--loss huber --huber-delta 30": po.Problem(FEW, Y, loss=po.Huber(30)),
    "--loss quantile --tau .8": po.Problem(FEW, Y, loss=po.Quantile(0.8)),
    "--loss square-root": po.Problem(FEW, Y, loss=po.SquareRoot()),
    "--convention glmnet --alpha .4 --upper 7": conventions.glmnet(FEW, Y, 0.4, upper=7),
    "--convention glmnet --loss poisson --no-standardize": conventions.glmnet(
        FEW, Y, family="poisson", standardize=False
    ),
    "--convention sklearn --penalty ridge": conventions.sklearn_ridge(FEW, Y),
    "--convention sklearn --alpha .7 --lower 0 --no-intercept": conventions.sklearn_elastic_net(
        FEW, Y, 0.7, fit_intercept=False, positive=True
    ),
    "--convention lasso2": conventions.lasso2(FEW, Y),
    "--convention lasso2 --absolute-t": conventions.lasso2(FEW, Y, absolute_t=True),
    "--convention kinlay --alpha .2": conventions.kinlay(FEW, Y, 0.2),
    "--convention thesis": conventions.thesis_lasso(FEW, Y),
    "--convention thesis --penalty ridge": conventions.thesis_ridge(FEW, Y),
    "--convention thesis --rho .2": conventions.thesis_elastic_net(FEW, Y, 0.2),
}


@pytest.mark.parametrize("options", OPTIONS)
def test_options_build_the_problem_that_they_name(run, options):
    result, fit = run(f"fit {SMALL} --lam 0.5 {options} --json"), OPTIONS[options].solve(lam=0.5)
    assert coef(result) == pytest.approx(fit.coef, rel=1e-7, abs=1e-10)
    assert (result["r"], result["loss"]) == pytest.approx((fit.r, fit.loss))


def test_logistic_regression_in_scikit_learns_convention(run):
    truth = linear_model.LogisticRegression(C=0.1, tol=1e-12, solver="newton-cholesky")
    result = run(
        "fit examples/diabetes.csv --target sex --columns bmi bp s5 --loss logistic "
        "--convention sklearn --lam 10 --json"
    )
    assert coef(result) == pytest.approx(truth.fit(FEW, X["sex"]).coef_[0], rel=1e-6)


def test_infinity_is_a_string_and_nan_is_null(run):
    assert run(f"fit {SMALL} --penalty ridge --r 0 --json")["lam"] == "Infinity"
    assert run(f"fit {SMALL} --penalty lq --q 0.5 --lam 1 --json")["gap"] is None


def test_path_keeps_the_order_given(run):
    result = run(f"path {DATA} --lam 5 1000 --lam 0 --json")
    assert result["lam"] == [5, 1000, 0] and not coef(result)[:, 1].any()
    assert coef(result)[:, 2] == pytest.approx(linear_model.LinearRegression().fit(X, Y).coef_)
    assert len(run(f"path {DATA} --size 7 --json")["r"]) == 7
    knots = linear_model.lars_path((X - X.mean()).values, (Y - Y.mean()).values, method="lasso")[0]
    assert run(f"path {DATA} --knots --json")["lam"] == pytest.approx(knots, abs=1e-8)


def test_check_agrees(run):
    result = run(f"check {DATA} --lam 1 10 --json")
    assert result["ok"] is True
    assert [row["lam_dual"] for row in result["rows"]] == pytest.approx([1, 10], rel=1e-6)


def test_check_fails_on_a_wrong_prox(run, monkeypatch):
    family = next(base for base in po.Lasso.__mro__ if "prox" in vars(base))
    prox = family.prox
    monkeypatch.setattr(family, "prox", lambda self, v, step: prox(self, v, 1.01 * step))
    assert run(f"check {SMALL} --lam 10 --json", 1)["verdict"] == "disagree"


def test_check_fails_where_the_forms_are_not_equivalent(run):
    assert "no λ selects" in run(f"check {DATA} --penalty l0 --r 4", 1)
    assert run(f"fit {DATA} --penalty l0 --r 4 --json")["lam"] is None


def test_no_verdict_is_status_3(run, monkeypatch):
    assert run(f"path {DATA} --time-limit 1e-9 --json", 3)["error"] == "NotConvergedError"
    row = po.Problem(FEW, Y).cross_check(lam=1).rows[0]._replace(verdict="inconclusive")
    monkeypatch.setattr(po.Problem, "cross_check", lambda *_, **__: Report((row,), 1e-6, ""))
    assert "INCONCLUSIVE" in run(f"check {SMALL}", 3)


def test_generalized_reports_its_own_objective(run):
    result = run(f"generalized {SMALL} --lam 0.1 --alpha -2 1 --cross-check --json")
    beta, alpha = coef(result), result["alpha"]
    penalty = alpha * np.abs(beta).sum() + (1 - alpha) * beta @ beta / 2
    mse = np.mean((Y - result["intercept"] - FEW @ beta) ** 2)
    assert result["objective"] == pytest.approx(mse + 0.1 * penalty)
    assert alpha in (-2, 1) and result["is_global"] and result["cross_check"]["ok"]
    assert run(f"generalized {SMALL} --lam 10 --json", 2)["error"] == "UnboundedError"


def test_generalized_standardizes(run):
    result = run(f"generalized {SMALL} --lam 4 --alpha 1 --standardize --json")
    peer = linear_model.Lasso(2, tol=1e-14).fit(FEW / FEW.std(ddof=0), Y)
    assert coef(result) == pytest.approx(peer.coef_ / FEW.std(ddof=0).to_numpy())


def test_export_then_verify(run):
    run(f"export {DATA} --lam 5 --output case.json")
    answer = run(f"fit {DATA} --lam 5 --json")
    answer["coef"] = dict(reversed(answer["coef"].items()))
    Path("answer.json").write_text(json.dumps(answer))
    assert run("verify case.json answer.json --json")["ok"] is True
    halved = run(f"fit {DATA} --lam 2.5 --json")
    numbers = f"--coef {' '.join(map(str, coef(halved)))}"
    assert "Likely cause" in run(f"verify case.json {numbers} --intercept {halved['intercept']}", 1)
    assert "has an intercept" in run(f"verify case.json {numbers}", 2)
    assert "needs 10" in run("verify case.json --coef 1 --intercept 0", 2)
    assert "once" in run("verify case.json", 2)
    assert '"coef"' in run("verify case.json case.json", 2)
    Path("answer.json").write_text('{"coef": {"height": 1}, "intercept": 0}')
    assert "'height'" in run("verify case.json answer.json", 2)


def test_every_result_names_the_target(run):
    for line in ("fit", "path", "check", "export -o case.json", "generalized --alpha 0 1"):
        line = line.replace(" ", f" {SMALL} ", 1) if " " in line else f"{line} {SMALL}"
        assert run(f"{line} --lam 1").startswith("Target 'progression'")
        assert run(f"{line} --lam 1 --json")["target"] == "progression"


def test_cv_chooses_the_strength_and_predict_applies_it_by_name(run):
    result = run(f"fit {SMALL} --cv 5 --save model.json --json")
    peer = linear_model.LassoCV(alphas=result["cv"]["grid"], tol=1e-12, max_iter=10**5).fit(FEW, Y)
    assert result["strength"] == peer.alpha_
    FRAME.iloc[:4, ::-1].assign(note="new").to_csv("new.csv", sep=";", decimal=",")
    expected = pytest.approx(peer.predict(FEW[:4]))
    assert run("predict model.json new.csv --json")["prediction"] == expected
    assert [
        float(s.split(",")[1]) for s in run("predict model.json new.csv").split()[1:]
    ] == expected
    assert po.load_model("model.json").predict(X[:4]) == expected
    FEW.drop(columns="bp").to_csv("new.csv")
    assert "'bp'" in run("predict model.json new.csv", 2)


def test_a_criterion_chooses_the_strength(run):
    result = run(f"fit {DATA} --criterion BIC --json")
    assert result["strength"] == pytest.approx(linear_model.LassoLarsIC("bic").fit(X, Y).alpha_)
    assert len(result["selection"]["grid"]) == len(result["selection"]["score"])
    assert "no interior optimum" in run(f"fit {SMALL} --criterion aic --noise-variance 1e9")


def test_text_labels_and_factors_go_from_fit_to_predict(run):
    table = FEW.assign(band=pd.cut(X.age, 3, labels=list("cab")), ill=np.where(Y > 140, "y", "n"))
    table.to_csv("train.csv", index=False)
    line = "fit train.csv --target ill --loss logistic"
    assert "'y' counts as 1" in run(f"{line} --convention sklearn --lam 10 --save model.json")
    dummies = pd.get_dummies(table.drop(columns="ill"))
    peer = linear_model.LogisticRegression(C=0.1, tol=1e-12, solver="newton-cholesky")
    peer.fit(dummies, table.ill)
    result = run("predict model.json train.csv --json")
    assert result["prediction"] == pytest.approx(peer.predict_proba(dummies)[:, 1])
    assert result["label"] == list(peer.predict(dummies))
    table.assign(band="z").to_csv("new.csv", index=False)
    assert "'band' holds 'z'" in run("predict model.json new.csv", 2)

    groups = [[0], [1], [2], [3, 4, 5]]
    truth = po.Problem(dummies, Y > 140, po.GroupLasso(groups), po.Logistic()).solve(lam=0.002)
    for named in ("", "--group bmi --group bp --group s5 --group band"):
        assert run(f"{line} --penalty group {named} --lam 0.002 --json")["r"] == pytest.approx(
            truth.r
        )


def advised_tables(run, line):
    advice = re.findall(r"--skip-lines[ \d-]+", run(line, 2))
    return [run(f"{line} {option} --json") for option in advice]


def test_the_advice_on_a_second_table_selects_either(run):
    first, second = (",a,y\n" + "".join(f"{k},{k},{c * k}\n" for k in range(150)) for c in (2, 5))
    Path("two.csv").write_text(f"Monthly\n{first}\nAnnual\n{second}\nCopyright\n")
    fits = advised_tables(run, "fit two.csv --target y --lam 0")
    assert [fit["coef"]["a"] for fit in fits] == pytest.approx([2, 5])
    assert run("fit two.csv --target y --lam 0 --skip-lines 12- --json")["n"] == 9


@needs_reference
def test_the_monthly_and_annual_factors_are_kept_apart(run):
    path = shlex.quote(f"{DIRECTORY}/files/F-F_Research_Data_Factors.CSV")
    fits = advised_tables(run, f"fit {path} --target HML --lam 0.1")
    assert [(fit["n"], list(fit["coef"])) for fit in fits] == [
        (n, ["Mkt-RF", "SMB", "RF"]) for n in (1182, 98)
    ]


@needs_reference
def test_hitters_gives_scikit_learns_predictions(run):
    shutil.copy(f"{DIRECTORY}/files/Hitters.csv", ".")
    everyone = pd.get_dummies(pd.read_csv("Hitters.csv"), dtype=float)
    salary = everyone.pop("Salary").dropna()
    peer = linear_model.Lasso(10, tol=1e-13, max_iter=10**6).fit(everyone.loc[salary.index], salary)
    run("fit Hitters.csv --target Salary --drop-missing --lam 10 --save model.json")
    found = run("predict model.json Hitters.csv --json")["prediction"]
    assert found == pytest.approx(peer.predict(everyone), abs=1e-6)


MISTAKES = {
    "": "COMMAND",
    f"fit {DATA}": "--lam --r --delta",
    f"fit {DATA} --lam 1 --r 1": "not allowed",
    f"fit {DATA} --lam -1": "non-negative",
    f"fit {DATA} --lam nan": "lam",
    f"fit {DATA} --lam 0,1": "0,1",
    f"fit {DATA} --delta 1": "1429.8",
    f"fit {DATA} --lam 1 --solver magic": "magic",
    f"fit {DATA} --lam 1 --penalty laso": "lasso",
    f"fit {DATA} --lam 1 --alpha 0.5": "--alpha has no effect with --penalty lasso",
    f"fit {DATA} --lam 1 --tau 0.5": "--tau has no effect with --loss squared",
    f"fit {DATA} --lam 1 --penalty lq": "needs --q",
    f"fit {DATA} --lam 1 --loss logistic": "labels 0 and 1",
    f"fit {DATA} --lam 1 --lower 1 2": "needs 10",
    f"fit {DATA} --lam 1 --convention lasso2 --no-intercept": "--no-intercept has no effect",
    f"fit {DATA} --lam 1 --convention glmnet --loss huber": "no --loss huber",
    f"fit {DATA} --lam 1 --convention sklearn --alpha 5": "own alpha is --lam",
    f"fit {DATA} --lam 1 --encoding hex": "not a text encoding",
    "fit absent.csv --target y --lam 1": "absent.csv: No such file",
    "fit absent.parquet --target y --lam 1": "absent.parquet: No such file",
    "fit examples --target y --lam 1": "examples: ",
    f"fit {DATA} --target age --lam 1": "--target is given more than once",
    f"fit {DATA} --lam 1 --criterion bic": "not allowed",
    f"fit {DATA} --lam 1 --noise-variance 1": "needs --criterion",
    f"fit {DATA} --criterion gcv --noise-variance 1": "use --noise-variance",
    f"fit {DATA} --criterion gcv --penalty l0": "Use penopt fit --cv",
    f"fit {DATA} --lam 1 --cv 5": "not allowed",
    f"fit {DATA} --lam 1 --skip-lines 9-3": "a range such as",
    f"fit {DATA} --lam 1 --save examples/diabetes.csv": "would be lost",
    f"fit {DATA} --lam 1 --save absent/model.json": "a folder that exists",
    f"fit {DATA} --lam 1 --penalty l0 --lower 0": "use --penalty lasso",
    f"path {DATA} --knots --lower 0": "Use penopt path.",
    f"generalized {DATA} --lam 1": "--select cv leaves out",
    "predict examples/diabetes.csv examples/diabetes.csv": "not JSON",
    f"path {DATA} --size 0": "at least 1",
    f"path {DATA} --knots --penalty ridge": "lasso",
    f"generalized {DATA} --lam 1 2": "--select cv",
    f"export {DATA} --lam 1 -o examples/diabetes.csv": "would be lost",
    "verify examples/diabetes.csv --coef 1": "not JSON",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_status_2_with_its_cause(run, line):
    assert MISTAKES[line] in run(line, 2)


def test_a_fault_is_not_taken_for_a_disagreement(monkeypatch, capsys):
    monkeypatch.setattr(po.Problem, "cross_check", lambda *_, **__: 1 / 0)
    assert main(f"check {DATA}".split()) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_help_and_version(run):
    assert run("--version") == f"penopt {po.__version__}\n"
    manual = (ROOT / "docs" / "command.md").read_text("utf-8")
    for command in ("check", "fit", "predict", "path", "generalized", "export", "verify"):
        text = run(f"{command} --help")
        assert f"example:\n  penopt {command}" in text
        assert [
            flag for flag in re.findall(r"^  (--[\w-]+)", text, re.M) if flag not in manual
        ] == []


def test_a_native_fit_from_a_pipe_to_an_ascii_terminal_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PENOPT[1:], "fit", "-", "--target=y", "--lam=0"],
        input="größe,y\n1,3\n2,5\n4,9\n".encode(), capture_output=True, check=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )  # fmt: skip
    assert re.search(rb"gr\\xf6\\xdfe +2\s", done.stdout)
    assert not re.findall(rb"\| +(cvxpy|pandas|sklearn|matplotlib)\s", done.stderr)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX pipes and signals")
def test_a_closed_pipe_and_ctrl_c_are_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    line = [*PENOPT, *f"fit {DATA} --lam 1000".split()]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")

    os.mkfifo("slow.csv")
    line = [*PENOPT, "check", "slow.csv", "--target", "y"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process, open("slow.csv", "w"):  # opens once the command is reading  # fmt: skip
        time.sleep(0.3)  # Python can lose a signal that comes just before the read blocks
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b"penopt: interrupted\n"
    assert process.returncode == 130


@pytest.mark.parametrize("page", ["command.md", "conventions.md", "fixtures.md", "predict.md"])
def test_the_shell_examples_of_the_docs_run(run, page):
    blocks = re.findall(
        r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S
    )
    assert blocks
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        parts = re.fullmatch(r"penopt ([^>#]*)(?:> (\S+) *)?(?:# .*?(?:status (\d))?)?", line)
        output = run(parts[1], int(parts[3] or 0))
        assert output
        if parts[2]:
            Path(parts[2]).write_text(json.dumps(output))
