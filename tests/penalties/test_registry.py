"""Whatever is registered obeys the laws, survives a fixture, and is reached by the command."""

import json

import numpy as np
import pytest
from samples import P, examples, regression

import penopt as po
from penopt import losses, penalties
from penopt.base.registry import LOSSES, PENALTIES
from penopt.cli import main
from penopt.cli.problems import parameter_options
from penopt.testing import check_penalty

ENTRIES = [pytest.param(e, id=e.command or e.fixture) for e in (*PENALTIES, *LOSSES)]


def build(entry):
    X, y = regression(loss=entry.command)
    if entry.command == "multinomial":
        y = np.digitize(y, [-1, 1])
    elif entry.command == "cox":
        y = np.c_[np.ceil(np.exp(y / 2)), np.arange(len(y)) % 4 > 0]
    part = entry.build(*entry.example(P))
    return po.Problem(X, y, **{"loss" if entry in LOSSES else "penalty": part})


def test_every_export_is_registered():
    exported = {getattr(module, name) for module in (penalties, losses) for name in module.__all__}
    assert exported - {e.build for e in (*PENALTIES, *LOSSES)} == {
        po.Penalty,
        po.Custom,
        po.Loss,
        po.CustomLoss,
    }


@pytest.mark.parametrize("penalty", [e for e in examples(PENALTIES).values() if e.convex], ids=repr)
def test_a_penalty_obeys_the_laws(penalty):
    assert "value" in check_penalty(penalty, P)


@pytest.mark.parametrize(
    "name", [k for k, loss in examples(LOSSES).items() if loss.response == "numbers"]
)
def test_a_loss_has_the_value_and_the_slope_of_its_expression(name):
    import cvxpy as cp

    loss, y = examples(LOSSES)[name], regression(loss=name)[1]
    eta = cp.Variable(len(y), value=np.cos(np.arange(len(y))))
    expression = loss.expr(y, eta, w := 1 / len(y))
    assert loss.value(y, eta.value, w) == pytest.approx(expression.value)
    assert loss.gradient(y, eta.value, w) == pytest.approx(expression.grad[eta].toarray().ravel())


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_fixture_states_the_same_problem(entry, tmp_path):
    written = po.export(build(entry), tmp_path / "f.json", lam=0.05)
    fit = po.load_fixture(tmp_path / "f.json").problem.solve(lam=0.05)
    assert fit.coef == pytest.approx(written.coef, abs=1e-8)


@pytest.mark.parametrize("entry", [each for each in ENTRIES if each.values[0].command])
def test_the_command_states_the_same_problem(entry, tmp_path, capsys):
    problem, file = build(entry), tmp_path / "data.csv"
    targets = ["y", "status"][: problem.data.y.ndim]
    header = ",".join([*(f"x{j}" for j in range(P)), *targets])
    np.savetxt(
        file, np.c_[problem.data.X, problem.data.y], "%.17g", ",", header=header, comments=""
    )
    words = ["--loss" if entry in LOSSES else "--penalty", entry.command]
    for name, value in zip(entry.parameters, entry.example(P), strict=False):
        if name == "groups":
            words += [word for group in value for word in ("--group", *(f"x{j}" for j in group))]
        else:
            flag = {"weights": "penalty-weights", "delta": "huber-delta"}.get(name, name)
            words += [f"--{flag}", *map(str, np.ravel(value))]
    assert not main(["fit", str(file), "--target", *targets, "--lam", "0.05", "--json", *words])
    coef = json.loads(capsys.readouterr().out)["coef"].values()

    assert np.array(list(coef)) == pytest.approx(problem.solve(lam=0.05).coef, abs=1e-8)


def test_each_number_is_one_option_with_its_type_and_default():
    options = {flag: rest for flag, *rest in parameter_options()}
    assert len(options) == len(list(parameter_options()))
    assert options["--order"] == [int, "differences of trend-filter (default 1)"]
    assert options["--q"] == [float, "the power of lq"]
