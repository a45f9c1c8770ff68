"""The gauge that bounds total variation's dual norm, against that norm as a conic program."""

import cvxpy as cp
import numpy as np
import pytest

import penopt as po


@pytest.mark.parametrize("isotropic", [True, False])
def test_the_gauge_is_above_the_dual_norm_and_meets_it_at_the_best_multiplier(isotropic):
    penalty, rng = po.TotalVariation((4, 5), isotropic), np.random.default_rng(0)
    D, u = penalty.operator(20).toarray(), 10 * rng.normal(size=20)
    u -= u.mean()
    flow = cp.Variable((2, 20))
    size = cp.max(cp.norm(flow, axis=0) if isotropic else cp.abs(flow))
    norm = cp.Problem(cp.Minimize(size), [cp.vec(flow, "C") @ D == u]).solve("CLARABEL")
    assert penalty.gauge_near(u, flow.value.ravel()) == pytest.approx(norm, rel=1e-7)
    for wrong in (np.zeros(40), 0.5 * flow.value.ravel(), rng.normal(size=40)):
        assert penalty.gauge_near(u, wrong) >= norm
