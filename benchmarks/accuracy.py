"""Relative duality gaps, computed here so that no solver grades itself."""

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

GAP = 1e-9


def _residual(task, coef, intercept):
    """Return the residual, and its centred version, which is the feasible dual direction."""
    residual = task.y - task.X @ coef - intercept
    return residual, residual - task.intercept * residual.mean(axis=0)


def _scaled_gap(task, coef, intercept, lam, value, dual_norm):
    residual, dual = _residual(task, coef, intercept)
    n = len(dual)
    dual = dual * min(1.0, n * lam / dual_norm(task.X.T @ dual))
    primal = np.vdot(residual, residual) / (2 * n) + lam * value
    return 1 - np.vdot(dual, task.y - dual / 2) / (n * primal)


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


def row_norms(matrix):
    return np.linalg.norm(matrix, axis=1)


def multitask(task, coef, intercept):
    value = row_norms(coef).sum()
    return _scaled_gap(task, coef, intercept, task.lam, value, lambda u: row_norms(u).max())


responses = lasso


def _feasible_share(task, residual, sizes):
    return min(1.0, len(residual) * task.lam / sizes(task.X.T @ residual).max())


def indicators(labels):
    return np.eye(labels.max() + 1)[labels]


def multinomial(task, coef, intercept, sizes=np.abs):
    observed, eta = indicators(task.y), task.X @ coef + intercept
    loss = np.mean(logsumexp(eta, axis=1) - (observed * eta).sum(axis=1))
    for _ in range(5):  # the dual point needs the best intercepts
        mean = softmax(eta, axis=1)
        curvature = np.diag(mean.sum(axis=0)) - mean.T @ mean + 1  # the 1 fixes their sum
        eta = eta + np.linalg.solve(curvature, (observed - mean).sum(axis=0))
    residual = observed - softmax(eta, axis=1)
    shares = observed - _feasible_share(task, residual, sizes) * residual
    return 1 + xlogy(shares, shares).sum() / len(eta) / (loss + task.lam * sizes(coef).sum())


def grouped_multinomial(task, coef, intercept):
    return multinomial(task, coef, intercept, row_norms)


def partial_likelihood(y, eta):
    """Return Cox's loss and the martingale residuals, for times without ties."""
    order = np.argsort(y[:, 0])
    status, eta, residual = y[order, 1], eta[order] - eta.max(), np.empty(len(y))
    at_risk = np.cumsum(np.exp(eta)[::-1])[::-1]
    residual[order] = status - np.exp(eta) * np.cumsum(status / at_risk)
    return status @ (np.log(at_risk) - eta) / len(y), residual


def cox(task, coef, _):
    """The conjugate has no closed form, but L ≥ 0 lies above any share s ≤ 1 of its tangent."""
    eta = task.X @ coef
    loss, residual = partial_likelihood(task.y, eta)
    bound = _feasible_share(task, residual, np.abs) * (loss + residual @ eta / len(eta))
    return 1 - bound / (loss + task.lam * np.abs(coef).sum())
