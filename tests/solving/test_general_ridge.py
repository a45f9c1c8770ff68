"""General-form ridge by one decomposition, against stacked least squares."""

import numpy as np
import pytest
from reference import relative_error
from samples import regression
from scipy import sparse

import penopt as po


@pytest.mark.parametrize(("n", "p"), [(60, 12), (20, 40), (20, 400)])
@pytest.mark.parametrize("order", [1, 2])
def test_every_lam_and_r_takes_the_decomposition(n, p, order):
    (X, y), D = regression(n, p), np.diff(np.eye(p), order, axis=0)
    weights = 1.0 + np.arange(n) % 3
    problem = po.Problem(X, y, 3 * po.GeneralizedRidge(sparse.csr_array(D)), sample_weight=weights)
    root = np.sqrt(weights / weights.sum())
    for fit in problem.path(lam=[1e-4, 0.1, 100.0]):
        penalized = np.c_[np.sqrt(3 * fit.strength) * D, np.zeros(len(D))]
        stack = np.r_[root[:, None] * np.c_[X, np.ones(n)], penalized]
        truth = np.linalg.lstsq(stack, np.r_[root * y, np.zeros(len(D))])[0]
        for found in (fit, problem.solve(r=fit.r)):
            assert found.solver == "svd"
            assert relative_error(np.append(found.coef, found.intercept), truth) < 1e-9
