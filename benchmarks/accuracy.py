"""Relative duality gaps, computed here so that no solver grades itself."""

import numpy as np
from scipy.special import expit, xlogy

GAP = 1e-9


def _residual(task, coef, intercept):
    """Return the residual, and its centred version, which is the feasible dual direction."""
    residual = task.y - task.X @ coef - intercept
    return residual, residual - task.intercept * residual.mean()


def _scaled_gap(task, coef, intercept, lam, value, dual_norm):
    residual, dual = _residual(task, coef, intercept)
    n = len(dual)
    dual = dual * min(1.0, n * lam / dual_norm(task.X.T @ dual))
    primal = residual @ residual / (2 * n) + lam * value
    return 1 - (dual @ task.y - dual @ dual / 2) / (n * primal)


def _largest(vector):
    return np.abs(vector).max()


def lasso(task, coef, intercept, lam=None):
    return _scaled_gap(task, coef, intercept, lam or task.lam, np.abs(coef).sum(), _largest)


def elastic_net(task, coef, intercept):
    """For α = ½. The ridge term makes every dual point feasible."""
    residual, dual = _residual(task, coef, intercept)
    n, half = len(dual), task.lam / 2
    primal = residual @ residual / (2 * n) + half * (np.abs(coef).sum() + coef @ coef / 2)
    excess = np.maximum(np.abs(task.X.T @ dual) / n - half, 0.0)
    return 1 - ((dual @ task.y - dual @ dual / 2) / n - excess @ excess / (2 * half)) / primal


def lasso_path(task, coef, intercept):
    return max(lasso(task, *row) for row in zip(coef, intercept, task.lams, strict=True))


def ridge(task, coef, intercept, lam):
    residual, dual = _residual(task, coef, intercept)
    n, pull = len(dual), task.X.T @ dual / len(dual)
    primal = residual @ residual / (2 * n) + lam * (coef @ coef) / 2
    return 1 - ((dual @ task.y - dual @ dual / 2) / n - pull @ pull / (2 * lam)) / primal


def ridge_path(task, coef, intercept):
    return max(ridge(task, *row) for row in zip(coef, intercept, task.lams, strict=True))


def constrained_lasso(task, coef, intercept):
    residual, dual = _residual(task, coef, intercept)
    bound = dual @ task.y - dual @ dual / 2 - task.r * _largest(task.X.T @ dual)
    return max(1 - bound / (residual @ residual / 2), np.abs(coef).sum() / task.r - 1)


def group_lasso(task, coef, intercept):
    def norms(vector):
        return np.sqrt(np.add.reduceat(vector**2, task.starts))

    return _scaled_gap(task, coef, intercept, task.lam, norms(coef).sum(), lambda u: norms(u).max())


def slope(task, coef, intercept):
    def dual_norm(u):
        return (np.cumsum(np.sort(np.abs(u))[::-1]) / np.cumsum(task.weights)).max()

    value = np.sort(np.abs(coef))[::-1] @ task.weights
    return _scaled_gap(task, coef, intercept, task.lam, value, dual_norm)


def logistic(task, coef, intercept):
    eta = task.X @ coef + intercept
    primal = np.mean(np.logaddexp(0, eta) - task.y * eta) + task.lam * np.abs(coef).sum()
    for _ in range(5 * task.intercept):  # the dual point needs the best intercept
        mean = expit(eta)
        eta = eta + (task.y - mean).sum() / (mean @ (1 - mean))
    dual = task.y - expit(eta)
    share = np.abs(dual) * min(1.0, len(eta) * task.lam / _largest(task.X.T @ dual))
    return 1 + np.mean(xlogy(share, share) + xlogy(1 - share, 1 - share)) / primal
