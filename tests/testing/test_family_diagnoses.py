"""The referee names the mistakes that matrices, survival times and offsets invite."""

import cvxpy as cp
import numpy as np
import pytest

import penopt as po
from penopt.penalties.nuclear import Nuclear
from penopt.testing import assert_optimal, check_loss, check_penalty

RNG = np.random.default_rng(4)
X = RNG.normal(size=(40, 3)) * [1, 2, 3] + 1
Y = X @ RNG.normal(size=(3, 3)) / 2 + RNG.normal(size=(40, 3))
TIMES = np.c_[np.ceil(2 * RNG.exponential(np.exp(X[:, 0] - 1))), RNG.random(40) < 0.6]
CLASSES = {"y": (Y - Y.mean(axis=0)).argmax(axis=1), "loss": po.Multinomial()}
COX = {"y": TIMES, "loss": po.Cox()}


@pytest.mark.parametrize(
    ("meant", "mistake", "cause"),
    [
        ({"y": Y[:, 0], "offset": np.cos(Y[:, 1])}, {"offset": None}, "offset was ignored"),
        ({"y": Y, "offset": np.cos(Y)}, {"standardize": True}, "were standardized"),
        ({"y": Y, "penalty": po.Lasso().around([1, 1, 1])}, {"penalty": None}, "prior was ignored"),
        ({"y": Y, "penalty": po.L21()}, {"penalty": None}, "acts on the entries"),
        ({"y": Y}, {"loss": po.Squared() / 3}, "factor of K = 3"),
        (CLASSES, {"penalty": po.L21()}, "acts on the rows"),
        (CLASSES, {"intercept": False}, "intercept is missing"),
        (COX, {"loss": po.Cox("breslow")}, "ties='breslow'"),
        (COX, {"loss": po.Cox() / TIMES[:, 1].mean()}, "n/events"),
        (COX | {"loss": po.Cox(strata=np.arange(40) % 2)}, COX, "strata were ignored"),
    ],
)
def test_the_mistake_is_named(meant, mistake, cause):
    problem = po.Problem(X, **meant)
    right, wrong = problem.solve(lam=0.05), po.Problem(X, **meant | mistake).solve(lam=0.05)
    assert assert_optimal(problem, right.coef, right.intercept, lam=0.05)
    with pytest.raises(AssertionError, match=f"Likely cause: .*{cause}"):
        assert_optimal(problem, wrong.coef, wrong.intercept, lam=0.05)


@pytest.mark.parametrize("responses", [2, 3])
def test_a_transposed_answer_is_named(responses):
    fit = (problem := po.Problem(X, Y[:, :responses])).solve(lam=0.05)
    with pytest.raises(AssertionError, match="transpose"):
        assert_optimal(problem, fit.coef.T, fit.intercept, lam=0.05)


@pytest.mark.parametrize("penalty", [po.L21(), po.L21(0.5, [0, 1, 2]), po.NuclearNorm()], ids=repr)
def test_a_matrix_penalty_obeys_the_laws(penalty):
    assert {"value", "prox"} <= set(check_penalty(penalty, 3, responses=2))


def test_a_wrong_matrix_prox_is_caught(monkeypatch):
    def by_entry(v, step):
        return np.sign(v) * np.maximum(np.abs(v) - step, 0)

    monkeypatch.setattr(Nuclear, "prox", staticmethod(by_entry))
    for penalty in (po.NuclearNorm(), po.Custom(lambda B: cp.sum(cp.norm(B, 2, axis=1)), by_entry)):
        with pytest.raises(AssertionError, match="prox"):
            check_penalty(penalty, 3, responses=2)


@pytest.mark.parametrize(
    ("rows", "is_smooth"),
    [
        (lambda y, eta: cp.pos(1 - cp.multiply(y, eta)), False),
        (lambda y, eta: cp.square(cp.pos(cp.abs(y - eta) - 0.3)), True),
        (lambda y, eta: cp.exp(eta) - cp.multiply(y, eta), True),
    ],
)
def test_a_custom_loss_is_checked_as_compiled(rows, is_smooth):
    assert ("curvature" in check_loss(po.CustomLoss(rows))) == is_smooth


@pytest.mark.parametrize("loss", [po.Cox(), po.Multinomial()], ids=repr)
def test_a_coupled_loss_is_refused(loss):
    with pytest.raises(po.InputError, match="couples"):
        check_loss(loss)
