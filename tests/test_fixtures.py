"""Fixture files: their documented meaning, their round trip, and their refusal when damaged."""

import copy
import json
import math
import os
import tracemalloc
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import penopt as po

VERSION_1 = Path(__file__).parent / "data" / "fixture_v1.json"

rng = np.random.default_rng(8)
X = rng.normal(size=(25, 4)) * [1, 3, 0.5, 1] * (rng.random((25, 4)) < 0.7)
Y = X @ [1, -0.5, 0, 0.3] + 0.5 * rng.normal(size=25) + 1
W = rng.uniform(0.5, 2, 25)
D = rng.normal(size=(3, 4))

PENALTIES = [
    po.Lasso(), po.Lasso([0, 1, 2, 3]), po.Lasso(np.zeros(4)), 3 * po.Ridge(),
    po.ElasticNet(0.3, [1, 2, 0, 1]), po.GroupLasso([[2, 0], [1]]),
    po.GroupLasso([[0, 1], [1, 2, 3]], [1, 2]), po.SparseGroupLasso([[0, 1], [2, 3]], 0.4),
    2 * po.Slope([4, 3, 2, 1]), po.LInf(), po.Lq(1.5), 0.5 * po.Lq(2), po.TrendFilter(2),
    po.FusedLasso(0.5), po.GeneralizedLasso(D), 2 * po.GeneralizedRidge(sparse.csr_array(D)),
    0.7 * (po.LInf() + 2 * po.Ridge() + po.TrendFilter()), po.Lq(0.5), po.L0(), 2 * po.L0(),
]  # fmt: skip


def matrix(part):
    if part["layout"] == "dense":
        return np.reshape(part["values"], part["shape"])
    values = np.zeros(part["shape"])
    values[part["rows"], part["columns"]] = part["values"]
    return values


def evaluate(file):
    """Compute L and Ω from docs/fixtures.md alone, as a reader in another language would."""
    data, objective, solution = file["data"], file["objective"], file["solution"]
    X, y, coef = matrix(data["X"]), np.array(data["y"]), np.array(solution["coef"])
    w = np.array(data["weights"] or np.ones(len(y)))
    w, eta, loss = w / w.sum(), solution["intercept"] + X @ coef, objective["loss"]
    e, delta, tau = y - eta, loss.get("delta", 0), loss.get("tau", 0)
    losses = {
        "squared": w @ e**2 / 2,
        "logistic": w @ (np.logaddexp(0, eta) - y * eta),
        "poisson": w @ (np.exp(eta) - y * eta),
        "huber": w @ np.where(abs(e) <= delta, e**2 / 2, delta * (abs(e) - delta / 2)),
        "quantile": w @ np.maximum(tau * e, (tau - 1) * e),
        "square_root": math.sqrt(w @ e**2),
    }
    b = coef * np.sqrt(w @ (X - w @ X) ** 2) if objective["standardize"] else coef
    terms = {
        "l1": lambda t: t["weights"] @ abs(b),
        "half_squares": lambda t: t["weights"] @ b**2 / 2,
        "group_l2": lambda t: np.dot(t["weights"], [np.linalg.norm(b[g]) for g in t["groups"]]),
        "sorted_l1": lambda t: t["weights"] @ np.sort(abs(b))[::-1],
        "max": lambda t: abs(b).max(),
        "power": lambda t: (abs(b) ** t["q"]).sum(),
        "count": lambda t: np.count_nonzero(b),
        "differences_l1": lambda t: abs(np.diff(b, t["order"])).sum(),
        "matrix_l1": lambda t: abs(matrix(t["D"]) @ b).sum(),
        "matrix_half_squares": lambda t: ((matrix(t["D"]) @ b) ** 2).sum() / 2,
    }
    penalty = sum(term["factor"] * terms[term["type"]](term) for term in objective["penalty"])
    return loss["factor"] * losses[loss["type"]], penalty


def round_trip(problem, folder, **strength):
    path, fit = folder / "case.json", problem.solve(**strength)
    po.export(problem, path, **strength)
    file = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert evaluate(file) == pytest.approx((fit.loss, fit.r), rel=1e-9, abs=1e-12)
    fixture = po.load_fixture(path)
    assert np.array_equal(fixture.coef, fit.coef) and fixture.intercept == fit.intercept
    assert {fixture.form: fixture.strength} == strength
    assert fixture.is_global == fit.is_global
    assert fixture.problem.solve(**strength).coef == pytest.approx(fit.coef, abs=1e-7)
    return fixture, file


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_every_penalty(penalty, tmp_path):
    round_trip(po.Problem(X, Y, penalty, standardize=True, sample_weight=W), tmp_path, lam=0.05)


@pytest.mark.parametrize(
    "loss",
    [2 * po.Squared(), po.Logistic(), po.Poisson(), 3 * po.Huber(0.3), po.Quantile(0.3),
     2 * po.SquareRoot()],
    ids=repr,
)  # fmt: skip
def test_every_loss(loss, tmp_path):
    round_trip(po.Problem(X, Y if loss.of_residuals else Y > 1, loss=loss), tmp_path, lam=0.03)


@pytest.mark.parametrize("strength", [{"r": 1.0}, {"delta": 0.8}, {"lam": math.inf}, {"lam": 0.0}])
def test_every_form(strength, tmp_path):
    round_trip(po.Problem(X, Y, po.Ridge(), intercept=False), tmp_path, **strength)


def test_constraints_bind_after_loading(tmp_path):
    constraints = [
        po.Bounds(upper=[0.8, None, None, None]),
        po.LinearConstraint(sparse.csr_array([[1.0, 1, 1, 1]]), 1, 1),
        lambda b: [b[2] - b[3] >= 0.2],
    ]
    fixture, file = round_trip(po.Problem(X, Y, constraints=constraints), tmp_path, lam=0.05)
    assert file["objective"]["constraints"][-1]["upper"] == [0.8, *["Infinity"] * 3]
    free = po.Problem(X, Y).solve(lam=0.05)
    assert fixture.verify(free.coef, free.intercept).infeasibility > 0.01


def test_floats_names_and_sparsity_survive(tmp_path):
    awkward = X.copy()
    awkward[:4, 0] = 5e-324, 0.1 + 0.2, 1 / 3, -0.0
    frame = pd.DataFrame(awkward, columns=["größe", "</script>", "=1+1", "a b"])
    loaded = round_trip(po.Problem(frame, Y), tmp_path, lam=0.1)[0].problem
    assert loaded.data.X.tobytes() == awkward.tobytes() and loaded.data.y.tobytes() == Y.tobytes()
    assert loaded.feature_names == tuple(frame.columns)
    fixture, file = round_trip(po.Problem(sparse.csr_array(X), Y), tmp_path, lam=0.1)
    assert len(file["data"]["X"]["values"]) == np.count_nonzero(X)
    assert np.array_equal(fixture.problem.data.X.toarray(), X)


def test_the_version_1_file_still_loads():
    """Never regenerate this file. X is 2·I, so its answer is a clipped, shrunken threshold."""
    fixture = po.load_fixture(VERSION_1)
    assert (fixture.form, fixture.strength) == ("lam", 1.0)
    assert fixture.problem.feature_names == ("a", "b", "c", "d")
    truth = np.array([2, -1, 0, 1 / 3])
    assert fixture.coef == pytest.approx(truth, abs=1e-12)
    assert fixture.verify(truth).ok and fixture.diagnose(truth) == ""
    assert not fixture.verify(0.99 * truth).ok and "NOT optimal" in fixture.diagnose(0.99 * truth)


def test_any_of_many_optima_passes(tmp_path):
    po.export(po.Problem(X[:, [0, 0]], Y), tmp_path / "twins.json", lam=0.1)
    fixture = po.load_fixture(tmp_path / "twins.json")
    assert fixture.unique is False
    assert fixture.verify(fixture.coef.sum() * np.array([0.3, 0.7]), fixture.intercept).ok


class Doubled(po.Lasso):
    def expr(self, beta):
        return 2 * cp.norm1(beta)


class OwnLoss(po.Squared):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": po.Custom(lambda b: cp.norm1(b))},
        {"penalty": po.Ridge() + 2 * po.Custom(lambda b: cp.norm1(b))},
        {"penalty": Doubled()},
        {"loss": OwnLoss()},
        {"constraints": lambda b: [cp.norm2(b) <= 1]},
    ],
)
def test_code_cannot_be_exported(options, tmp_path):
    with pytest.raises(po.InputError, match="Python code"):
        po.export(po.Problem(X, Y, **options), tmp_path / "case.json", lam=0.1)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "case.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        po.export(po.Problem(X, Y), path, lam=0.1)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    for unusable in (tmp_path, tmp_path / "absent" / "case.json"):
        with pytest.raises(po.InputError, match="regular file"):
            po.export(po.Problem(X, Y), unusable, lam=0.1)


def edited(folder, file, keys, *value):
    """Write the file with one field replaced or, given no value, removed."""
    part = file = copy.deepcopy(file)
    for key in keys[:-1]:
        part = part[key]
    if value:
        part[keys[-1]] = value[0]
    else:
        del part[keys[-1]]
    (folder / "edited.json").write_text(json.dumps(file))
    return folder / "edited.json"


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["version"], 3, "version 3.*Upgrade"),
        (["format"], "other", "not a penopt fixture"),
        (["data", "y", 1], -4.001, "damaged.*solution.loss"),
        (["data", "y", 1], "4", "data.y holds '4'"),
        (["data", "X", "shape"], [2_000_000_000, 4], "data.X has shape"),
        (["strength", "value"], 1.01, "NOT optimal"),
        (["solution", "coef", 2], 0.01, "damaged"),
        (["objective", "penalty", 0, "type"], "print(1)", "not one of l1"),
        (["objective", "offset"], 1, "objective.offset is unknown"),
        (["objective", "loss", "factor"], 1e308, "damaged"),
        (["strength", "value"], 1e308, "damaged"),
        (["solution", "lam"], -1, "solution.lam must be"),
        (["solution", "lam"], 2, "solution.lam is above"),
        (["solution", "lam"], 0.5, "solution.lam or strength.value"),
        (["solution", "intercept"], math.nan, "solution.intercept holds NaN"),
        (["solution", "global"], False, "solution.global"),
        (["certificate", "gap"], 0.5, "certificate.gap"),
        (["certificate", "tolerance"], -1, "certificate.tolerance"),
        (["data", "names", 1], "a", "distinct"),
    ],
)
def test_damage_is_named(keys, value, message, tmp_path):
    with pytest.raises(po.InputError, match=message):
        po.load_fixture(edited(tmp_path, json.loads(VERSION_1.read_text()), keys, value))


@pytest.mark.parametrize(
    ("penalty", "keys", "message"),
    [
        (
            po.GeneralizedLasso(sparse.eye_array(4)),
            ["penalty", 0, "D", "shape", 0],
            "only 4 values",
        ),
        (po.GroupLasso([[0, 1], [2, 3]]), ["penalty", 0, "groups", 0, 0], "from 0 to 3"),
        (po.TrendFilter(), ["penalty", 0, "order"], "needs more than"),
    ],
)
def test_a_huge_size_is_refused_in_little_memory(penalty, keys, message, tmp_path):
    file = round_trip(po.Problem(X, Y, penalty), tmp_path, lam=0.05)[1]
    path = edited(tmp_path, file, ["objective", *keys], 10**7)
    tracemalloc.start()
    with pytest.raises(po.InputError, match=message):
        po.load_fixture(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize(
    "parts", [{"penalty": po.L0()}, {"penalty": po.Lq(1.5), "constraints": [po.Bounds(0.1)]}]
)
def test_a_strength_too_large_to_solve_is_no_excuse(parts, tmp_path):
    file = round_trip(po.Problem(X, Y, **parts), tmp_path, lam=0.05)[1]
    with pytest.raises(po.InputError, match="NOT optimal"):
        po.load_fixture(edited(tmp_path, file, ["strength", "value"], 1e20))


def test_an_operator_of_mostly_empty_rows_is_written_so_that_it_loads(tmp_path):
    tall = sparse.coo_array(([1.0, 2.0], ([5, 150_000], [0, 1])), shape=(150_001, 4))
    round_trip(po.Problem(X, Y, po.GeneralizedRidge(tall)), tmp_path, lam=0.05)


def fields(node, keys=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:1])
    for key, child in children:
        yield (*keys, key)
        if isinstance(child, dict | list):
            yield from fields(child, (*keys, key))


def test_no_missing_or_mistyped_field_gets_through(tmp_path):
    file = json.loads(VERSION_1.read_text())
    for keys in fields(file):
        for value in ((), ({"x": 1},), ([[None]],), (-(10**400),)):
            with pytest.raises(po.InputError):
                po.load_fixture(edited(tmp_path, file, keys, *value))


@pytest.mark.parametrize(
    "content",
    [b"", VERSION_1.read_bytes()[:300], b"\x80\x04N.", b"[" * 100_000, b'{"a": 1, "a": 2}'],
    ids=["empty", "cut", "pickle", "deep", "repeated"],
)
def test_what_is_not_json_is_refused(content, tmp_path):
    (tmp_path / "case.json").write_bytes(content)
    with pytest.raises(po.InputError, match="damaged, or is not JSON"):
        po.load_fixture(tmp_path / "case.json")
