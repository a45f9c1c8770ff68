"""The methods that only larger problems reach, against optimality conditions written out here."""

import signal

import clarabel
import cvxpy as cp
import numpy as np
import pytest
from samples import by_hand, lasso_violation
from scipy import sparse
from scipy.special import expit

import penopt as po
from penopt.native.quadratic import Quadratic
from penopt.solving.rounds import Rounds
from penopt.solving.working_set import WorkingSet


def data(n, p, signals=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 1.0
    y = X[:, :signals] @ rng.normal(size=signals)
    return X, y - y.mean() + 0.3 * y.std() * rng.normal(size=n)


def pull(X, y, fit, mean=lambda eta: eta):
    """Return minus the gradient of the loss, having checked the intercept."""
    residual = y - mean(X @ fit.coef + fit.intercept)
    assert abs(residual.mean()) < 1e-11 * np.abs(y).max()
    return X.T @ residual / len(y)


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_single_precision_products_cost_no_digits_at_any_scale(scale):
    X, y = data(900, 2000, signals=500)
    problem = po.Problem(scale * X, scale * y, po.ElasticNet(0.5))
    lam = 0.03 * problem.lam_max
    fit = problem.solve(lam=lam)
    assert fit.solver == "newton" and np.count_nonzero(fit.coef) > 700
    assert lasso_violation(scale * X, scale * y, fit, lam, 0.5, 0.5) < 1e-10


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("shape", [(60, 1000), (500, 2000)])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_a_group_lasso_with_more_coefficients_in_use_than_rows(shape, convert, loss):
    X, y = data(*shape)
    X *= np.abs(X) > 1.5
    y, mean = (y, lambda eta: eta) if loss == "squared" else (1.0 * (y > 0), expit)
    penalty = po.GroupLasso(np.arange(shape[1]).reshape(-1, 10).tolist(), np.ones(shape[1] // 10))
    problem = po.Problem(convert(X), y, penalty, po.Logistic() if loss == "logistic" else None)
    lam = 0.01 * problem.lam_max
    fit = problem.solve(lam=lam)
    assert fit.solver == "newton" and np.count_nonzero(fit.coef) > shape[0]
    pulls, coef = pull(X, y, fit, mean).reshape(-1, 10) / lam, fit.coef.reshape(-1, 10)
    norms = np.linalg.norm(coef, axis=1)
    assert pulls[norms > 0] == pytest.approx(coef[norms > 0] / norms[norms > 0, None], abs=1e-8)
    assert np.linalg.norm(pulls, axis=1).max() < 1 + 1e-9


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_max_norm_on_wide_data(loss, monkeypatch):
    steps, estimate = [], Quadratic.estimate
    monkeypatch.setattr(Quadratic, "estimate", lambda *given: steps.append(1) or estimate(*given))
    X, y = data(60, 1500)
    y, mean = (y, lambda eta: eta) if loss == "squared" else (1.0 * (y > 0), expit)
    problem = po.Problem(X, y, po.LInf(), po.Logistic() if loss == "logistic" else None)
    lam = 0.003 * problem.lam_max
    fit = problem.solve(lam=lam)
    pulls = pull(X, y, fit, mean) / lam
    assert fit.solver == "newton" and np.count_nonzero(np.abs(fit.coef) < fit.r) < 60
    assert len(steps) < 1000  # FISTA alone takes thousands
    assert np.abs(pulls).sum() == pytest.approx(1, rel=1e-8)
    assert pulls @ fit.coef == pytest.approx(np.abs(fit.coef).max(), rel=1e-8)


def test_an_expression_on_many_columns_is_certified_with_room_to_spare():
    X, y = data(200, 4000, signals=20)
    lam = 0.1 * po.Problem(X, y).lam_max
    fit = po.Problem(X, y, po.Custom(cp.norm1)).solve(lam=lam)
    assert fit.solver == "newton" and fit.gap < 3e-12
    assert fit.coef == pytest.approx(po.Problem(X, y).solve(lam=lam).coef, abs=1e-9)


def test_slope_with_nearly_as_many_clusters_as_rows():
    X, y = data(50, 2000)
    weights = np.linspace(2, 1, 2000)
    problem = po.Problem(X, y, po.Slope(weights))
    lam = 0.005 * problem.lam_max
    fit = problem.solve(lam=lam)
    pulls = pull(X, y, fit) / lam
    assert fit.solver == "newton"
    assert (np.cumsum(np.sort(np.abs(pulls))[::-1]) / np.cumsum(weights)).max() < 1 + 1e-9
    assert pulls @ fit.coef == pytest.approx(np.sort(np.abs(fit.coef))[::-1] @ weights, rel=1e-9)


@pytest.mark.parametrize("shape", [(150, 3000), (900, 2000)])
def test_a_constrained_lasso_that_nearly_interpolates(shape):
    X, y = data(*shape)
    problem = po.Problem(X, y)
    lam = 0.002 * problem.lam_max
    fit = problem.solve(r=problem.solve(lam=lam).r)
    assert np.count_nonzero(fit.coef) > 0.85 * shape[0]
    assert fit.lam == pytest.approx(lam, rel=1e-8) and lasso_violation(X, y, fit, lam) < 1e-8


@pytest.mark.parametrize("form", ["lam", "r"])
def test_the_rounds_end_soon_near_interpolation(form, monkeypatch):
    X, y = data(70, 3000)
    problem = po.Problem(X, y)
    strength = 1e-7 * problem.lam_max if form == "lam" else 2 * problem.r_max
    rounds, widen = [], WorkingSet.widen
    monkeypatch.setattr(WorkingSet, "widen", lambda *given: rounds.append(1) or widen(*given))
    fit = problem.solve(**{form: strength})
    assert len(rounds) < 50
    assert fit.predict(X) == pytest.approx(y, abs=1e-4)


@pytest.mark.parametrize("shape", [(6000, 300), (80, 700)])
def test_every_point_of_a_screened_path_is_optimal(shape, monkeypatch):
    X, y = data(*shape, signals=5)
    X[:, 1:] += 2 * X[:, :-1]
    weights = np.r_[0.0, np.linspace(0.5, 2, shape[1] - 1)]
    problem = po.Problem(X, y, po.Lasso(weights))
    lams = problem.lam_max * np.geomspace(1.1, 0.02, 60)
    monkeypatch.delattr(Rounds, "solve")  # so that no λ is solved by itself
    path = problem.path(lam=lams)
    for lam, coef, intercept in zip(path.lam, path.coef, path.intercept, strict=True):
        pulls = X.T @ (y - X @ coef - intercept) / len(y) / lam
        assert np.all(np.abs(pulls) <= weights + 1e-9)
        assert pulls[coef != 0] == pytest.approx((weights * np.sign(coef))[coef != 0], abs=1e-9)


@pytest.mark.parametrize("shape", [(1500, 4000), (4000, 1500)])
@pytest.mark.parametrize("signal", [1.0, 0.0])
def test_a_ridge_path_on_data_too_large_to_decompose(shape, signal, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.005, rng=rng, format="csr")
    y, weights = 3 + signal * rng.normal(size=shape[0]), rng.uniform(0.5, 2, shape[1])
    shares = rng.uniform(size=shape[0])
    monkeypatch.delattr(Rounds, "solve")  # so that no λ is solved by itself
    problem = po.Problem(X, y, po.Ridge(weights), sample_weight=shares)
    path = problem.path(lam=np.geomspace(1, 1e-4, 12))
    for lam, coef, intercept in zip(path.lam, path.coef, path.intercept, strict=True):
        residual = shares / shares.sum() * (y - X @ coef - intercept)
        assert np.r_[X.T @ residual - lam * weights * coef, residual.sum()] == pytest.approx(
            0, abs=1e-13
        )


A = np.random.default_rng(1).normal(size=(3, 300))
LAST = np.eye(300)[-1] + np.eye(300)[-2]
LINEAR = {
    "sum to zero": ([po.LinearConstraint(np.ones(300), 0, 0)], lambda b: [cp.sum(b) == 0]),
    "simplex": (
        [po.Bounds(0), po.LinearConstraint(np.ones(300), 1, 1)],
        lambda b: [b >= 0, cp.sum(b) == 1],
    ),
    "sparse bands": (
        [po.LinearConstraint(sparse.csr_array(A), 1, 2), po.Bounds(-0.5, 0.5)],
        lambda b: [A @ b >= 1, A @ b <= 2, cp.abs(b) <= 0.5],
    ),
    "on columns without signal": ([po.LinearConstraint(LAST, 3)], lambda b: [LAST @ b >= 3]),
}


@pytest.mark.parametrize("solver", ["auto", "scs"])
@pytest.mark.parametrize("name", LINEAR)
def test_linear_constraints_are_met_on_a_working_set(name, solver, monkeypatch):
    X, y = data(40, 300, signals=5)
    constraints, rules = LINEAR[name]
    sizes, widen = [], WorkingSet.widen
    monkeypatch.setattr(WorkingSet, "widen", lambda s, n: sizes.append(len(n.coef)) or widen(s, n))
    problem = po.Problem(X, y, constraints=constraints)
    fit = problem.solve(lam=0.2, solver=solver)
    assert 0 < max(sizes) < 250
    best, coef = by_hand(X, y, cp.norm1, lambda y, eta: cp.sum_squares(y - eta) / 80, 0.2, rules)
    assert fit.loss + 0.2 * fit.r == pytest.approx(best, rel=1e-8)
    assert fit.coef == pytest.approx(coef, abs=1e-5)
    assert problem.solve(r=fit.r, solver=solver).coef == pytest.approx(fit.coef, abs=1e-7)


def test_ctrl_c_ends_a_clarabel_solve_at_its_next_iteration(monkeypatch):
    real, iterations = clarabel.DefaultSolver, []

    class Interrupted:
        def __init__(self, *problem):
            self.solver = real(*problem)
            self.set_termination_callback = self.solver.set_termination_callback

        def solve(self):
            signal.raise_signal(signal.SIGINT)
            iterations.append(self.solver.solve().iterations)

    monkeypatch.setattr(clarabel, "DefaultSolver", Interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        po.Problem(*data(40, 30)).solve(lam=0.1, solver="clarabel")
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert iterations in ([0], [1])


def test_a_column_left_out_by_mistake_fails_the_certificate(monkeypatch):
    X, y = data(80, 400)
    violators = Rounds._violators

    def overlooking(*given):
        entering = violators(*given)
        return entering[entering != best]

    problem = po.Problem(X, y)
    lam = 0.3 * problem.lam_max
    best = np.abs(problem.solve(lam=lam).coef).argmax()
    monkeypatch.setattr(Rounds, "_violators", overlooking)
    fit = problem.solve(lam=lam)
    assert fit.solver == "barrier" and lasso_violation(X, y, fit, lam) < 1e-10


def test_a_budget_whose_working_set_outgrows_the_gram_matrix():
    X = sparse.random_array((3000, 20_000), density=2e-3, rng=0, format="csc")
    y = X[:, :900].sum(axis=1) + 0.05 * np.random.default_rng(0).normal(size=3000)
    problem = po.Problem(X, y)
    truth = problem.solve(lam=0.02 * problem.lam_max)
    fit = problem.solve(r=truth.r, time_limit=20)
    assert fit.coef == pytest.approx(truth.coef, abs=1e-9) and fit.lam == pytest.approx(truth.lam)


def test_wide_sparse_ridge_logistic_is_stationary():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 3000), density=0.01, rng=rng, format="csr")
    y = 1.0 * (X @ rng.normal(size=3000) > rng.logistic(size=400))
    fit = po.Problem(X, y, po.Ridge(), po.Logistic()).solve(lam=1e-4)
    residual = (y - expit(X @ fit.coef + fit.intercept)) / len(y)
    assert fit.solver == "newton"
    assert residual @ X == pytest.approx(1e-4 * fit.coef, abs=1e-14)


@pytest.mark.parametrize("seed", [0, 6])
def test_isotropic_variation_on_wide_data_meets_a_delta_near_the_null_fit(seed):
    rng, shape = np.random.default_rng(seed), (5, 160)
    X, truth = rng.normal(size=(100, 800)), np.repeat([0.0, 1.0, 0.0, -1.0], [90, 10, 690, 10])
    X = X + np.roll(X, 1, axis=1) + np.roll(X, 2, axis=1)
    problem = po.Problem(X, X @ truth + 3 * rng.normal(size=100), po.TotalVariation(shape))
    fit = problem.solve(lam=8.0)
    assert problem.solve(delta=fit.loss).r == pytest.approx(fit.r, rel=1e-8)
