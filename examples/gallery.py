"""Ten penalties and constraints, each a few lines of CVXPY, fitted and cross-checked."""

import cvxpy as cp
import numpy as np
from scipy import sparse

import penopt as po


def berhu(b):
    """The lasso near 0 and ridge beyond 0.5."""
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.5))


def oscar(b):
    """The lasso plus the larger size in each pair, which ties coefficients together."""
    return cp.norm1(b) + cp.dotsort(cp.abs(b), np.arange(b.size) / b.size)


def exclusive_lasso(b):
    """The members of each group of five compete with each other."""
    return cp.sum_squares(cp.norm1(cp.reshape(b, (b.size // 5, 5), order="C"), axis=1))


def k_support(b):
    """The square of the k-support norm for k = 3: the least Σ b²/t over 0 ≤ t ≤ 1, Σt ≤ 3."""
    t, ratios = cp.Variable(b.size), cp.Variable(b.size)
    cones = cp.SOC(ratios + t, cp.vstack([2 * b, ratios - t]))
    return cp.sum(ratios), [cones, t <= 1, cp.sum(t) <= 3]


def latent_groups(b):
    """The support is a union of windows of four columns, which overlap by two."""
    windows = np.arange(0, b.size - 2, 2)[:, None] + np.arange(4)
    parts = cp.Variable(windows.shape)
    total = sparse.eye_array(b.size, format="csc")[:, windows.ravel()] @ cp.vec(parts, order="C")
    return cp.sum(cp.norm(parts, 2, axis=1)), [b == total]


def tree_norm(b):
    """Blocks of 10, their halves and single columns: a child enters only after its parent."""
    levels = (cp.reshape(b, (b.size // size, size), order="C") for size in (10, 5))
    return cp.norm1(b) + sum(cp.sum(cp.norm(level, 2, axis=1)) for level in levels)


def graph_tv(b):
    """Total variation on a ring, in which each node is also tied to the seventh after it."""
    nodes = np.arange(b.size)
    return sum(cp.norm1(b - b[(nodes + step) % b.size]) for step in (1, 7))


def isotropic_tv(b):
    """The coefficients are an image."""
    height = max(k for k in range(1, int(b.size**0.5) + 1) if b.size % k == 0)
    return cp.tv(cp.reshape(b, (height, b.size // height), order="C"))


def kl_to_prior(b):
    """Positive coefficients, near 0.1."""
    return cp.sum(cp.kl_div(b, 0.1))


def dantzig_selector(X, y):
    """The least L1 norm at which no column is correlated much with the residuals."""
    X, y = X - X.mean(axis=0), y - y.mean()
    gram, products = X.T @ X / len(y), X.T @ y / len(y)
    return {"constraints": lambda b: cp.norm_inf(gram @ b - products) <= 0.1 * max(abs(products))}


PENALTIES = (
    berhu, oscar, exclusive_lasso, k_support, latent_groups, tree_norm, graph_tv, isotropic_tv,
    kl_to_prior,
)  # fmt: skip


def main():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 20))
    y = X[:, :6] @ [1.0, 1.0, 1.0, 0.5, 0.5, 2.0] + rng.normal(size=100)
    problems = {each.__name__: (po.Problem(X, y, po.Custom(each)), 0.1) for each in PENALTIES}
    selector = po.Problem(X, y, **dantzig_selector(X, y))
    problems["dantzig_selector"] = selector, 2 * selector.lam_max  # there the L1 norm is least
    for name, (problem, lam) in problems.items():
        fit, report = problem.solve(lam=lam), problem.cross_check(lam=lam)
        used = np.count_nonzero(fit.coef)
        print(f"{name:17} r = {fit.r:7.4f}, {used:2} non-zero, gap {fit.gap:.0e}: {report.verdict}")
        assert report.ok


if __name__ == "__main__":
    main()
