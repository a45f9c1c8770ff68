"""Large data is standardized inside each product, and a solve holds little beside X."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import penopt as po


def peak_share(X, y, **options):
    lam = 0.1 * po.Problem(X, y, **options).lam_max
    tracemalloc.start()
    try:
        po.Problem(X, y, **options).solve(lam=lam)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return peak / (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


@pytest.mark.parametrize("standardize", [False, True])
def test_dense_data_is_not_copied(standardize):
    X = np.random.default_rng(0).normal(size=(2000, 1000)) + 3
    assert peak_share(X, X[:, :5].sum(axis=1), standardize=standardize) < 0.3


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_data_is_copied_once(standardize):
    X = sparse.random_array((4000, 20_000), density=0.01, rng=0, format="csc")
    assert peak_share(X, X[:, :5].sum(axis=1), standardize=standardize) < 1.5


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["C", "F", "sparse", "huge mean", "constant"])
@pytest.mark.parametrize(
    ("shape", "penalty"),
    [
        ((150, 1500), po.Lasso()),
        ((150, 1500), po.Ridge()),
        ((150, 1500), po.LInf()),
        ((4000, 50), po.Ridge()),
        ((4000, 50), po.TrendFilter(2)),
    ],
)
def test_standardizing_large_data_equals_scaling_it_by_hand(shape, penalty, kind, intercept):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + 1) * 10 ** rng.uniform(-2, 2, shape[1])
    X *= rng.random(shape) < (0.8 if kind == "sparse" else 1)
    X[:, 7] += 1e7 * (kind == "huge mean" and intercept)
    weights = rng.uniform(0.5, 2, shape[0])
    deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    y = (X / deviations)[:, :5].sum(axis=1) + rng.normal(size=shape[0])
    if kind == "constant" and intercept and isinstance(penalty, po.ElasticNet):
        X[:, 9], deviations[9] = 4.0, 1.0
    given = {"F": np.asfortranarray, "sparse": sparse.csr_array}.get(kind, np.asarray)(X)
    options = {"intercept": intercept, "sample_weight": weights}
    fit = po.Problem(given, y, penalty, standardize=True, **options).solve(lam=0.1)
    scaled = po.Problem(X / deviations, y, penalty, **options).solve(lam=0.1)
    assert fit.coef * deviations == pytest.approx(scaled.coef, abs=1e-8)
    assert fit.intercept == pytest.approx(scaled.intercept, rel=1e-6, abs=1e-8)
