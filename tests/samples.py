"""Small problems, and each penalty and loss written again in plain CVXPY."""

import cvxpy as cp
import numpy as np

import penopt as po
from penopt.base import registry

P = 7
GROUPS = [[0, 1, 2], [3, 4], [5, 6]]
OVERLAPPING = [*GROUPS, [2, 3]]
WEIGHTS = np.array([0.0, 1.0, 2.0, 0.5, 1.0, 3.0, 1.0])
RANKED = np.linspace(2.0, 1.0, P)
D = np.random.default_rng(1).normal(size=(5, P))


def _groups(b, groups):
    return sum(len(group) ** 0.5 * cp.norm2(b[group]) for group in groups)


def _sorted_l1(b):
    steps = RANKED - np.append(RANKED[1:], 0.0)
    return sum(step * cp.sum_largest(cp.abs(b), k + 1) for k, step in enumerate(steps))


PENALTIES = {
    "lasso": (po.Lasso(), cp.norm1),
    "weighted lasso": (po.Lasso(WEIGHTS), lambda b: WEIGHTS @ cp.abs(b)),
    "ridge": (po.Ridge(), lambda b: cp.sum_squares(b) / 2),
    "elastic net": (po.ElasticNet(0.3), lambda b: 0.3 * cp.norm1(b) + 0.35 * cp.sum_squares(b)),
    "group": (po.GroupLasso(GROUPS), lambda b: _groups(b, GROUPS)),
    "overlapping": (po.GroupLasso(OVERLAPPING), lambda b: _groups(b, OVERLAPPING)),
    "sparse group": (
        po.SparseGroupLasso(GROUPS, 0.4),
        lambda b: 0.4 * cp.norm1(b) + 0.6 * _groups(b, GROUPS),
    ),
    "slope": (po.Slope(RANKED), _sorted_l1),
    "max": (po.LInf(), lambda b: cp.max(cp.abs(b))),
    "bridge": (po.Lq(1.5), lambda b: cp.sum(cp.abs(b) ** 1.5)),
    "generalized lasso": (po.GeneralizedLasso(D), lambda b: cp.norm1(D @ b)),
    "total variation": (po.TrendFilter(1), cp.tv),
    "trend": (po.TrendFilter(2), lambda b: cp.norm1(cp.diff(b, 2))),
    "fused": (po.FusedLasso(2.0), lambda b: cp.norm1(b) + 2 * cp.tv(b)),
    "generalized ridge": (po.GeneralizedRidge(D), lambda b: cp.sum_squares(D @ b) / 2),
    "scaled sum": (
        2 * po.Slope(RANKED) + po.Ridge(),
        lambda b: 2 * _sorted_l1(b) + cp.sum_squares(b) / 2,
    ),
    "sum of norms": (
        po.Slope(RANKED) + 2 * po.LInf(),
        lambda b: _sorted_l1(b) + 2 * cp.max(cp.abs(b)),
    ),
    "custom": (
        po.Custom(lambda b: cp.norm1(b) + cp.norm2(b)),
        lambda b: cp.norm1(b) + cp.norm2(b),
    ),
    "not compiled": (
        po.Custom(lambda b: cp.norm2(cp.pos(b)) + cp.norm1(b)),
        lambda b: cp.norm2(cp.pos(b)) + cp.norm1(b),
    ),
}

LOSSES = {
    "squared": (po.Squared(), lambda y, eta: cp.mean(cp.square(y - eta)) / 2),
    "logistic": (po.Logistic(), lambda y, eta: cp.mean(cp.logistic(eta) - cp.multiply(y, eta))),
    "poisson": (po.Poisson(), lambda y, eta: cp.mean(cp.exp(eta) - cp.multiply(y, eta))),
    "gamma": (po.Gamma(), lambda y, eta: cp.mean(cp.multiply(y, cp.exp(-eta)) + eta)),
    "huber": (po.Huber(0.7), lambda y, eta: cp.mean(cp.huber(y - eta, 0.7)) / 2),
    "quantile": (
        po.Quantile(0.3),
        lambda y, eta: cp.mean(0.3 * cp.pos(y - eta) + 0.7 * cp.neg(y - eta)),
    ),
    "square root": (po.SquareRoot(), lambda y, eta: cp.norm2(y - eta) / len(y) ** 0.5),
}


def examples(known, p=P):
    """Return an instance of each entry of a registry, by name."""
    return {e.command or e.fixture: e.build(*e.example(p)) for e in known}


def _unlisted(known, listed):
    kinds = {type(function) for function, _ in listed.values()}
    return {name: each for name, each in examples(known).items() if type(each) not in kinds}


# An addition is tested at once against its own expression, until it has a model of its own above.
for _name, _penalty in _unlisted(registry.PENALTIES, PENALTIES).items():
    if _penalty.convex:
        PENALTIES[_name] = _penalty, _penalty.expr
for _name, _loss in _unlisted(registry.LOSSES, LOSSES).items():
    if _loss.response == "numbers":
        LOSSES[_name] = _loss, lambda y, eta, loss=_loss: loss.expr(y, eta, 1 / len(y))


def regression(n=41, p=P, seed=0, loss="squared"):
    """Return correlated, uncentred columns and a response in the domain of the loss."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1.0
    eta = X[:, :3] @ [1.0, 1.0, -1.5][:p]
    if loss == "poisson":
        return X, rng.poisson(np.exp(eta / 3)).astype(float)
    y = eta + 1.5 * rng.normal(size=n)
    if loss == "gamma":
        return X, np.exp(y / 2)
    return X, 1.0 * (y > np.median(y)) if loss == "logistic" else y


def by_hand(X, y, penalty, loss, lam, constraints=lambda b: []):
    """Solve the Tikhonov problem with Clarabel; return the objective and the coefficients."""
    b, intercept = cp.Variable(X.shape[1]), cp.Variable()
    objective = cp.Minimize(loss(y, X @ b + intercept) + lam * penalty(b))
    problem = cp.Problem(objective, constraints(b))
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.value, b.value


def lasso_violation(X, y, fit, lam, l1=1.0, l2=0.0):
    """Return the largest violation of the elastic net's optimality conditions, relative to λ."""
    pull = X.T @ (y - X @ fit.coef - fit.intercept) / len(y) / lam - l2 * fit.coef
    on, off = np.abs(pull - l1 * np.sign(fit.coef)), np.maximum(np.abs(pull) - l1, 0.0)
    return np.where(fit.coef != 0, on, off).max()
