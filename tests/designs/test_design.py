"""Every product of a design is that of the centred and scaled matrix, however it is stored."""

import numpy as np
import pytest
from scipy import sparse

from penopt.base.arrays import dense
from penopt.designs import design as module
from penopt.designs.standardizing import standardized


@pytest.mark.parametrize("largest_explicit", [0, 10**6], ids=["in place", "copied"])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("matrix", [np.array, sparse.csc_array])
def test_standardized_products(matrix, centred, largest_explicit, monkeypatch):
    monkeypatch.setattr(module, "LARGEST_EXPLICIT", largest_explicit)
    rng = np.random.default_rng(0)
    X = (2 + rng.normal(size=(9, 4))) * [1, 10, 100, 0.1] * (rng.random((9, 4)) < [1, 1, 0.7, 0.7])
    given, rows, coef, index = matrix(X), rng.random(9), rng.random(4), np.array([3, 1])
    design, deviations = standardized(given, 1 / 9, centred)
    means = X.mean(axis=0) / X.std(axis=0) * centred
    Z, part = X / X.std(axis=0) - means, design.take(index)
    explicit, implicit = design.explicit()
    for found, expected in [
        (deviations, X.std(axis=0)),
        (design.predict(coef), Z @ coef),
        (design.correlate(rows), rows @ Z),
        (design.gram(rows), (Z.T * rows) @ Z),
        (design.gram(2.0), 2 * Z.T @ Z),
        (design.kernel(coef), (Z * coef) @ Z.T),
        (design.combined(np.eye(4, 2)).predict(coef[:2]), Z[:, :2] @ coef[:2]),
        (dense(explicit) - implicit, Z),
        (design.means + 0 * means, means),
        (design.spreads, np.sqrt((Z**2).mean(axis=0))),
        (part.predict(coef[:2]), Z[:, index] @ coef[:2]),
        (part.means + 0 * index, means[index]),
    ]:
        assert found == pytest.approx(expected, abs=1e-12)
    assert np.array_equal(dense(given), X)
