"""check_penalty passes every correct penalty, and refutes every planted fault."""

import re

import cvxpy as cp
import numpy as np
import pytest

import penopt as po
from penopt.penalties.base import Term
from penopt.testing import check_penalty

P = 6
W = np.array([1.0, 2.0, 0.5, 0.0, 3.0, 1.0])
GROUPS = [[0, 1], [2, 3, 4], [5]]
D = np.random.default_rng(0).normal(size=(4, P))
PRIOR = np.array([1.0, -2.0, 0.0, 0.5, 3.0, 0.0])


def l1(beta):
    return cp.norm1(beta)


def soft(v, t):
    return np.sign(v) * np.maximum(np.abs(v) - t, 0)


BUILT_IN = [
    po.Lasso(), po.Lasso(W), po.Ridge(), po.Ridge(W), po.ElasticNet(0.3), po.ElasticNet(0.7, W),
    po.GroupLasso(GROUPS), po.GroupLasso([[0, 1], [3, 4]], [2.0, 0.0]),
    po.GroupLasso([[0, 1, 2], [2, 3], [3, 4, 5]]), po.SparseGroupLasso(GROUPS, 0.4),
    po.Slope([3, 2, 2, 1, 0.5, 0]), po.LInf(), po.Lq(1), po.Lq(1.5), po.Lq(2), po.Lq(3),
    po.GeneralizedLasso(D), po.GeneralizedRidge(D), po.TrendFilter(1), po.TrendFilter(2),
    po.FusedLasso(0.5), 1e6 * po.Lasso(), 1e6 * po.LInf(),
    1e-6 * po.LInf(), 3 * po.TrendFilter(1),
    2 * po.Lq(1.5), po.Lasso(W) + po.Ridge(), po.GroupLasso(GROUPS) + po.Ridge(),
    2 * (po.LInf() + po.TrendFilter(2)),
]  # fmt: skip


@pytest.mark.parametrize("penalty", BUILT_IN, ids=repr)
def test_built_in_penalties_pass(penalty):
    checked = check_penalty(penalty, P)
    methods = ("value", "prox", "conjugate", "dual_norm", "null_space", "face", "restrict", "terms")
    assert {method for method in methods if penalty.provides(method)} <= set(checked)


def huber_by_infimal_convolution(beta):
    inner = cp.Variable(beta.size)
    return cp.norm1(inner) + cp.sum_squares(beta - inner) / 2


def huber_prox(v, step):
    return v - step * np.clip(v / (1 + step), -1, 1)


class TowardPrior(po.Penalty):
    def expr(self, beta):
        return cp.norm1(beta - PRIOR) + 7

    def value(self, beta):
        return np.abs(beta - PRIOR).sum() + 7

    def prox(self, v, step):
        return PRIOR + soft(v - PRIOR, step)

    def conjugate(self, u):
        return u @ PRIOR - 7 if np.abs(u).max() <= 1 else np.inf


class Length(po.Penalty):
    def expr(self, beta):
        return cp.norm2(beta)

    def project(self, v, r):
        return v * min(1.0, r / (np.linalg.norm(v) or 1.0))

    def dual_norm(self, u):
        return np.linalg.norm(u)

    def conjugate(self, u):
        return 0.0 if np.linalg.norm(u) <= 1 else np.inf


NON_NEGATIVE = po.Custom(lambda b: (cp.sum(b), [b >= 0]), lambda v, t: np.maximum(v - t, 0))
CORRECT = {
    "inner variables": po.Custom(huber_by_infimal_convolution, huber_prox),
    "least value 7 at a prior": TowardPrior(),
    "own projection": Length(),
    "restricted domain": NON_NEGATIVE,
    "flat near zero": po.Custom(
        lambda b: cp.sum(cp.pos(cp.abs(b) - 1)), lambda v, t: v - np.clip(soft(v, 1), -t, t)
    ),
    "scaled and summed": 2 * TowardPrior() + po.Ridge(),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_user_penalties_raise_no_false_alarm(name):
    assert check_penalty(CORRECT[name], P)


def in_place(v, step):
    v[:] = soft(v, step)
    return v


WRONG_PROXES = {
    "ignores its step": (lambda v, t: soft(v, 1.0), "expression gives"),
    "drops signs": (lambda v, t: np.abs(soft(v, t)), "expression gives"),
    "thresholds hard": (lambda v, t: v * (np.abs(v) > t), "expression gives"),
    "result 0.01% off": (lambda v, t: 1.0001 * soft(v, t), "expression gives"),
    "step 0.01% off": (lambda v, t: soft(v, 1.0001 * t), "expression gives"),
    "NaN at zero": (lambda v, t: v / np.abs(v) * np.maximum(np.abs(v) - t, 0), "NaN"),
    "changes its argument": (in_place, "changed its argument"),
    "wrong shape": (lambda v, t: soft(v, t)[:, None], "shape"),
    "raises": (lambda v, t: v[99], "IndexError"),
}


@pytest.mark.parametrize("factor", [1.0, 1e5])
@pytest.mark.parametrize("name", WRONG_PROXES)
def test_wrong_proxes_are_caught(name, factor):
    prox, complaint = WRONG_PROXES[name]
    with pytest.raises(AssertionError, match=f"prox.*{complaint}"):
        check_penalty(factor * po.Custom(l1, prox), P)


def test_the_counterexample_is_small_and_true():
    wrong = W[[0, 1, 2, 3, 5, 4]]
    penalty = po.Custom(lambda b: W @ cp.abs(b), lambda v, t: soft(v, t * wrong))
    with pytest.raises(AssertionError) as failure:
        check_penalty(penalty, P)
    point, step = re.search(r"prox\(\[(.*?)\], (.*?)\)", str(failure.value)).groups()
    v, step = np.array(point.split(","), dtype=float), float(step)
    assert np.count_nonzero(v) == 1
    assert not np.allclose(penalty.prox(v, step), soft(v, step * W))


def imitation(model, **faults):
    """A user's penalty with the expression of a correct one, and the given methods."""
    methods = {name: staticmethod(method) for name, method in faults.items()}
    return type("Imitation", (po.Penalty,), {"expr": staticmethod(model.expr), **methods})()


def ball(radius):
    return lambda u: 0.0 if np.abs(u).max() <= radius else np.inf


LASSO, RIDGE, TREND = po.Lasso(), po.Ridge(), po.TrendFilter(2)
WRONG_METHODS = [
    ("value", imitation(LASSO, value=lambda b: 1.0001 * np.abs(b).sum())),
    ("project", imitation(Length(), project=lambda v, r: v * r / (np.linalg.norm(v) or 1))),
    ("project", imitation(LASSO, project=lambda v, r: v * min(1, r / (np.abs(v).sum() or 1)))),
    ("conjugate", imitation(RIDGE, conjugate=lambda u: 1.0001 * u @ u / 2)),
    ("conjugate", imitation(LASSO, conjugate=lambda u: 0.0)),
    ("conjugate", imitation(LASSO, conjugate=ball(1.0001))),
    ("conjugate", imitation(LASSO, conjugate=ball(0.9999))),
    ("conjugate", imitation(TowardPrior(), conjugate=ball(1))),
    ("dual_norm", imitation(LASSO, dual_norm=lambda u: 1.0001 * np.abs(u).max())),
    ("dual_norm", imitation(LASSO, dual_norm=lambda u: 0.9999 * np.abs(u).max())),
    ("dual_norm", imitation(LASSO, dual_norm=lambda u: np.inf if u.any() else 0.0)),
    ("dual_norm", imitation(RIDGE, dual_norm=np.linalg.norm)),
    ("null_space", imitation(LASSO, null_space=lambda p: np.eye(p, 1))),
    ("null_space", imitation(TREND, null_space=po.TrendFilter(1).null_space)),
    ("null_space", imitation(TREND, null_space=lambda p: 2 * TREND.null_space(p))),
    ("gradient", imitation(LASSO, prox=soft, face=(1.0001 * LASSO).face)),
    ("curvature", imitation(RIDGE, face=lambda b: po.Face(b, np.full(P, 2.0)))),
    ("restrict", imitation(po.Lasso(W), restrict=lambda index: po.Lasso(W[: len(index)] + 1))),
    ("restrict", imitation(TREND, restrict=lambda index: TREND)),
    ("terms", imitation(po.ElasticNet(0.5), terms=lambda p: [Term(LASSO), Term(RIDGE)])),
    ("prox", imitation(LASSO, prox=lambda v, t: soft(v, np.max(t)), blocks=np.arange)),
    ("prox", imitation(po.Lasso([1e4, 1e-4] * 3), prox=po.Lasso([1e4, 0] * 3).prox)),
    ("l1_l2", imitation(RIDGE, l1_l2=lambda: (0.0, 2.0))),
    ("its term Custom", po.Custom(l1, lambda v, t: soft(v, 2 * t)) + po.LInf()),
]


@pytest.mark.parametrize(("method", "penalty"), WRONG_METHODS, ids=[m for m, _ in WRONG_METHODS])
def test_other_wrong_methods_are_caught(method, penalty):
    with pytest.raises(AssertionError, match=method):
        check_penalty(penalty, P)


def test_methods_that_agree_with_each_other_but_not_with_the_expression_fail():
    twice = 2 * LASSO
    with pytest.raises(AssertionError):
        check_penalty(imitation(LASSO, value=twice.value, prox=twice.prox), P)


@pytest.mark.parametrize(
    ("penalty", "p"),
    [(po.Lq(0.5), P), (cp.norm1, P), (LASSO, 0), (LASSO, 10_000), (po.Lasso(W), 3),
     (po.Custom(lambda b: -cp.norm1(b)), P)],
)  # fmt: skip
def test_what_cannot_be_checked_is_refused(penalty, p):
    with pytest.raises(po.InputError):
        check_penalty(penalty, p)
