"""The peers, each as solve(task, tol) with its best settings. Nothing here imports penopt."""

from types import SimpleNamespace

import numpy as np
from accuracy import indicators
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

MANY = 10**6


def _fitted(model, task, y=None):
    model.fit(task.X, task.y if y is None else y)
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


def _centred(task):
    if not task.intercept:
        return task.X, task.y, np.zeros(task.X.shape[1]), 0.0
    X, means, mean = task.X, np.asarray(task.X.mean(axis=0)).ravel(), task.y.mean(axis=0)
    if sparse.issparse(X):
        ones = aslinearoperator(np.ones((X.shape[0], 1)))
        return (
            aslinearoperator(X) - ones @ aslinearoperator(means[None]),
            task.y - mean,
            means,
            mean,
        )
    return X - means, task.y - mean, means, mean


def sklearn_enet(task, tol, gram=False):
    from sklearn.linear_model import ElasticNet

    options = {"fit_intercept": task.intercept, "precompute": gram, "copy_X": task.intercept}
    return _fitted(
        ElasticNet(task.lam, l1_ratio=task.alpha, tol=tol, max_iter=MANY, **options), task
    )


def sklearn_enet_gram(task, tol):
    return sklearn_enet(task, tol, gram=True)


def celer_enet(task, tol):
    import celer

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": task.intercept}
    return _fitted(celer.ElasticNet(task.lam, l1_ratio=task.alpha, **options), task)


def skglm_enet(task, tol):
    import skglm

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": task.intercept}
    if task.alpha == 1:
        return _fitted(skglm.Lasso(task.lam, **options), task)
    return _fitted(skglm.ElasticNet(task.lam, l1_ratio=task.alpha, **options), task)


def _grpnet(task, tol, lams, glm, **options):
    import adelie

    X = adelie.matrix.sparse(task.X) if sparse.issparse(task.X) else np.asfortranarray(task.X)
    return adelie.grpnet(
        X, glm(adelie.glm), lmda_path=np.array(lams), tol=tol, irls_tol=tol,
        newton_tol=min(max(tol, 1e-15), 1e-12), max_iters=MANY * 100, early_exit=False,
        progress_bar=False, **{"intercept": task.intercept} | options,
    )  # fmt: skip


def _adelie(task, tol, lams, family="gaussian", **options):
    state = _grpnet(task, tol, lams, lambda glm: getattr(glm, family)(task.y), **options)
    coef, intercept = np.zeros((len(lams), task.X.shape[1])), np.zeros(len(lams))
    if solved := min(state.betas.shape[0], len(lams)):  # it returns fewer when it gives up
        coef[:solved], intercept[:solved] = (
            state.betas[-solved:].toarray(),
            state.intercepts[-solved:],
        )
    return coef, intercept


def adelie_enet(task, tol):
    return [rows[0] for rows in _adelie(task, tol, [task.lam], alpha=task.alpha)]


def adelie_path(task, tol):
    return _adelie(task, tol, task.lams)


def adelie_group(task, tol):
    groups = {"groups": task.starts, "penalty": np.ones(len(task.starts))}
    return [rows[0] for rows in _adelie(task, tol, [task.lam], **groups)]


def adelie_logistic(task, tol):
    return [rows[0] for rows in _adelie(task, tol, [task.lam], "binomial")]


def lars_path(task, _):
    from sklearn.linear_model import lars_path

    X, y, means, mean = _centred(task)
    knots, _, coef = lars_path(X, y, Gram="auto", method="lasso", max_iter=MANY // 100,
                               alpha_min=0.99 * task.lams[-1])  # fmt: skip
    place = np.interp(-task.lams, -knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    rows = (coef[:, below] + (place - below) * (coef[:, below + 1] - coef[:, below])).T
    return rows, mean - rows @ means


def celer_path(task, tol):
    import celer

    X, y, means, mean = _centred(task)
    options = {"alphas": task.lams, "tol": tol, "max_iter": 1000, "prune": True}
    if sparse.issparse(task.X):
        X, options = task.X, options | {"X_offset": means, "X_scale": np.ones(len(means))}
    coef = celer.celer_path(X, y, "lasso", **options)[1]
    return coef.T, mean - means @ coef


def spgl1(task, tol):
    import spgl1

    X, y, means, mean = _centred(task)
    coef = spgl1.spg_lasso(X, y, task.r, opt_tol=tol, iter_lim=MANY // 10, bp_tol=0, ls_tol=0)[0]
    return coef, mean - means @ coef


def sklearn_ridge_path(task, tol, solver="svd"):
    from sklearn.linear_model import Ridge

    model = Ridge(len(task.y) * task.lams, solver=solver, tol=tol or 0.0)
    model.fit(task.X, np.tile(task.y[:, None], len(task.lams)))
    return model.coef_, model.intercept_


def sklearn_ridge_cg(task, tol):
    return sklearn_ridge_path(task, tol, "sparse_cg")


def sklearn_ridge_cv(task, _):
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(len(task.y) * task.lams)
    return *_fitted(model, task), model.alpha_ / len(task.y)


def sklearn_lasso_cv(task, tol):
    from sklearn.linear_model import LassoCV

    model = LassoCV(alphas=task.lams, cv=5, tol=tol, max_iter=MANY)
    return *_fitted(model, task), model.alpha_


def sklearn_lars_cv(task, _):
    from sklearn.linear_model import LassoLarsCV

    model = LassoLarsCV(cv=5)
    return *_fitted(model, task), model.alpha_


def celer_lasso_cv(task, tol):
    """celer's own LassoCV does not construct under scikit-learn 1.9, so its path does the folds."""
    errors = 0.0
    for test in np.array_split(np.arange(len(task.y)), 5):
        train = np.delete(np.arange(len(task.y)), test)
        X, y = task.X[train], task.y[train]
        X = X if sparse.issparse(X) else np.asfortranarray(X)
        coef, intercept = celer_path(SimpleNamespace(**vars(task) | {"X": X, "y": y}), tol)
        errors += ((task.X[test] @ coef.T + intercept - task.y[test, None]) ** 2).sum(axis=0)
    lam = task.lams[np.argmin(errors)]
    return *celer_enet(SimpleNamespace(**vars(task) | {"lam": lam}), tol), lam


def celer_group(task, tol):
    import celer

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": task.intercept}
    return _fitted(celer.GroupLasso(task.groups, task.lam, **options), task)


def skglm_group(task, tol):
    import skglm

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": task.intercept}
    return _fitted(skglm.GroupLasso(task.groups, task.lam, **options), task)


def celer_logistic(task, tol):
    import celer

    model = celer.LogisticRegression(C=1 / (len(task.y) * task.lam), tol=tol, max_iter=1000)
    return _fitted(model, task)


def skglm_logistic(task, tol):
    import skglm

    options = {"tol": tol, "max_iter": 1000, "fit_intercept": task.intercept}
    return _fitted(skglm.SparseLogisticRegression(task.lam, **options), task)


def sortedl1(task, tol):
    import sortedl1

    options = {"tol": tol, "max_iter": MANY, "fit_intercept": task.intercept}
    return _fitted(sortedl1.Slope(lam=task.weights, alpha=task.lam, **options), task)


def skglm_slope(task, tol):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    X, y, means, mean = _centred(task)
    solver = solvers.FISTA(max_iter=MANY, tol=tol, opt_strategy="fixpoint")
    penalty = penalties.SLOPE(task.lam * task.weights)
    coef = GeneralizedLinearEstimator(datafits.Quadratic(), penalty, solver).fit(X, y).coef_
    return coef, mean - means @ coef


def _matrix(model, task):
    model.fit(task.X, task.y)
    return model.coef_.T, model.intercept_


def sklearn_multitask(task, tol):
    from sklearn.linear_model import MultiTaskLasso

    return _matrix(MultiTaskLasso(task.lam, tol=tol, max_iter=MANY), task)


def skglm_multitask(task, tol):
    import skglm

    return _matrix(skglm.MultiTaskLasso(task.lam, tol=tol, max_iter=1000), task)


def celer_multitask(task, tol):
    """celer's own MultiTaskLasso does not fit under scikit-learn 1.9, so its path is called."""
    from celer.homotopy import mtl_path

    X, y, means, mean = _centred(task)
    options = {"alphas": [task.lam], "tol": tol, "max_iter": 1000, "prune": True}
    coef = mtl_path(np.asfortranarray(X), np.asfortranarray(y), **options)[1][..., 0].T
    return coef, mean - means @ coef


def _adelie_matrix(task, tol, family, y):
    """adelie averages its loss over the responses, where penopt sums it."""
    p, count = task.X.shape[1], y.shape[1]
    state = _grpnet(
        task, tol, [task.lam / count], lambda glm: getattr(glm, family)(y), penalty=np.ones(p)
    )
    if not state.betas.shape[0]:  # it gave up
        return np.zeros((p, count)), np.zeros(count)
    return state.betas[-1].toarray().reshape(p, count), state.intercepts[-1]


def adelie_multitask(task, tol):
    return _adelie_matrix(task, tol, "multigaussian", task.y)


def adelie_multinomial(task, tol):
    return _adelie_matrix(task, tol, "multinomial", indicators(task.y))


def sklearn_multinomial(task, tol):
    from sklearn.linear_model import LogisticRegression

    options = {"l1_ratio": 1, "solver": "saga", "tol": tol, "max_iter": MANY, "random_state": 0}
    return _matrix(LogisticRegression(C=1 / (len(task.y) * task.lam), **options), task)


def sklearn_responses(task, tol, gram=False):
    from sklearn.linear_model import Lasso

    return _matrix(Lasso(task.lam, tol=tol, max_iter=MANY, precompute=gram), task)


def sklearn_responses_gram(task, tol):
    return sklearn_responses(task, tol, gram=True)


def skglm_cox(task, tol):
    """With no ties Breslow's likelihood is Efron's, and quicker."""
    from skglm import datafits, penalties, solvers

    solver = solvers.ProxNewton(max_iter=1000, tol=tol, fit_intercept=False)
    parts = datafits.Cox(use_efron=False), penalties.L1(task.lam)
    return solver.solve(task.X, np.asfortranarray(task.y), *parts)[0], 0.0


def adelie_cox(task, tol):
    def family(glm):
        return glm.cox(np.zeros(len(task.y)), *task.y.T.copy(), tie_method="breslow")

    betas = _grpnet(task, tol, [task.lam], family, intercept=False).betas
    return betas[-1].toarray()[0] if betas.shape[0] else np.zeros(task.X.shape[1]), 0.0
