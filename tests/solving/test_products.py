"""Operators too large to be made matrices, against the matrices and against plain CVXPY."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pylops
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, spsolve

import penopt as po

SIDE, TOL = 36, 1e-6
N, SHAPE = SIDE**2, (SIDE, SIDE)
LAM = 0.01 / N


def scene(side):
    """Return a blur that is not symmetric, and a blurred and noisy disc."""
    line = sparse.diags_array([0.2, 0.6, 0.1], offsets=[-1, 0, 1], shape=(side, side))
    blur, (down, across) = sparse.kron(line, line, "csr"), np.mgrid[:side, :side] / side
    image = 0.6 * ((down - 0.4) ** 2 + (across - 0.5) ** 2 < 0.08).ravel()
    return blur, blur @ image + 0.02 * np.random.default_rng(0).normal(size=side**2)


A, B = scene(SIDE)
X = aslinearoperator(A)
STEP = sparse.csr_array(np.diff(np.eye(SIDE), axis=0, append=np.eye(SIDE)[-1:]))
DOWN, ACROSS = sparse.kron(STEP, sparse.eye_array(SIDE)), sparse.kron(sparse.eye_array(SIDE), STEP)
D = sparse.vstack([DOWN, ACROSS], "csr")
PENALTIES = {
    "ridge": (po.Ridge(), lambda x: cp.sum_squares(x) / 2),
    "lasso": (po.Lasso(), cp.norm1),
    "isotropic": (
        po.TotalVariation(SHAPE),
        lambda x: cp.sum(cp.norm(cp.vstack([DOWN @ x, ACROSS @ x]), axis=0)),
    ),
    "anisotropic": (po.TotalVariation(SHAPE, isotropic=False), lambda x: cp.norm1(D @ x)),
}


@pytest.mark.parametrize("bounded", [False, True], ids=["free", "bounded"])
@pytest.mark.parametrize("name", PENALTIES)
def test_three_forms_match_cvxpy_and_no_gap_is_below_the_true_one(name, bounded):
    (penalty, expression), x = PENALTIES[name], cp.Variable(N)
    squares, size = cp.sum_squares(A @ x - B) / 2, expression(x)
    plain = cp.Problem(cp.Minimize(squares + N * LAM * size), [x >= 0, x <= 0.55] * bounded)
    plain.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    x.value = best = np.clip(x.value, 0, 0.55) if bounded else x.value
    loss, r = squares.value / N, size.value
    limits = [po.Bounds(0, 0.55)] * bounded
    problem = po.Problem(X, B, penalty, intercept=False, constraints=limits)
    for form, value, optimum in ("lam", LAM, loss + LAM * r), ("r", r, loss), ("delta", loss, r):
        for tol in (1e-3, TOL):
            fit = problem.solve(**{form: value}, tol=tol)
            x.value = fit.coef
            assert (fit.loss, fit.r) == pytest.approx((squares.value / N, size.value), rel=1e-12)
            assert fit.guarantee == "global" and fit.gap <= tol
            assert fit.lower_bound <= optimum
            assert fit.objective - optimum <= fit.gap * fit.objective
            assert fit.r <= r * (1 + tol) or form != "r"
            assert fit.loss <= loss * (1 + tol) or form != "delta"
        assert fit.coef == pytest.approx(best, abs=TOL**0.5)
        if bounded:
            assert fit.coef.min() >= 0 and fit.coef.max() <= 0.55
            assert (best.min(), best.max()) == pytest.approx((0, 0.55), abs=1e-9)  # both bind


@pytest.mark.parametrize(
    ("operator", "L"),
    [
        (X, None),
        (pylops.MatrixMult(A), None),
        (A, aslinearoperator(D)),
        (pylops.MatrixMult(A), pylops.Gradient(SHAPE, kind="forward")),
    ],
    ids=["scipy", "pylops", "scipy L", "pylops L"],
)
def test_tikhonov_solves_the_normal_equations(operator, L):
    matrix = sparse.eye_array(N) if L is None else D
    x = spsolve((A.T @ A + 0.05 * matrix.T @ matrix).tocsc(), A.T @ B)
    forms = {"lam": 0.05, "r": np.sum((matrix @ x) ** 2), "delta": np.sum((A @ x - B) ** 2)}
    for form, value in forms.items():
        fit = po.conventions.tikhonov(operator, B, L).solve(**{form: value})
        assert fit.coef == pytest.approx(x, abs=1e-8)
        assert fit.lam == pytest.approx(0.05, rel=1e-7)
        assert fit.guarantee == ("global" if L is None else "local")


@pytest.mark.parametrize("penalty", [po.Ridge(), po.Lasso()], ids=repr)
def test_correspondence_path_and_validation_match_the_matrix(penalty):
    problem, matrix = (po.Problem(own, B, penalty) for own in (X, A))
    lams = LAM * np.array([10, 3, 1])
    expected = matrix.path(lam=lams)
    assert problem.path(lam=lams).coef == pytest.approx(expected.coef, abs=1e-7)
    assert float(problem.r_for(lams[1])) == pytest.approx(expected.r[1])
    assert float(problem.lam_for(expected.r[1])) == pytest.approx(lams[1])
    assert problem.lam_max == pytest.approx(matrix.lam_max, rel=1e-12)
    scores = [own.cross_validate(2, lam=lams[:2]).mean for own in (problem, matrix)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize(
    ("name", "loss", "y"),
    [
        ("ridge", po.Squared(), B + 3),
        ("lasso", po.Squared(), B + 3),
        ("isotropic", po.Squared(), B + 3),
        ("ridge", po.Logistic(), B > 0.02),
        ("lasso", po.Huber(0.02), B),
    ],
)
def test_weights_intercept_and_other_losses_match_the_matrix(name, loss, y):
    weights = np.random.default_rng(1).uniform(0.5, 2, N)
    problem, matrix = (
        po.Problem(own, y, PENALTIES[name][0], loss, sample_weight=weights) for own in (X, A)
    )
    fit, expected = problem.solve(lam=LAM, tol=TOL), matrix.solve(lam=LAM, tol=1e-8)
    assert fit.lower_bound <= expected.objective
    assert fit.objective == pytest.approx(expected.objective, rel=TOL)
    assert fit.predict(X) == pytest.approx(A @ expected.coef + expected.intercept, abs=TOL**0.5)


@pytest.mark.parametrize(("name", "degree"), [("ridge", 2), ("lasso", 1), ("isotropic", 1)])
def test_units_do_not_matter(name, degree):
    penalty = PENALTIES[name][0]
    fit = po.Problem(X, B, penalty, intercept=False).solve(lam=LAM, tol=TOL)
    scaled = po.Problem(X * 1e-6, B * 1e6, penalty, intercept=False)
    other = scaled.solve(lam=LAM * 1e12 ** (1 - degree), tol=TOL)
    assert other.objective / 1e12 == pytest.approx(fit.objective, rel=TOL)


def test_an_intercept_costs_total_variation_few_more_products():
    def products(intercept):
        operator = pylops.MatrixMult(A)
        po.Problem(operator, B, po.TotalVariation(SHAPE), intercept=intercept).solve(
            lam=LAM, tol=1e-4
        )
        return operator.matvec_count

    assert 0 < products(True) < 3 * products(False)


def test_a_response_of_zeros_does_not_break_lanczos():
    with pytest.raises(po.NotConvergedError) as caught:  # the budget is slack, which needs lam = 0
        po.Problem(X, np.zeros(N), po.Ridge()).solve(r=1)
    assert not caught.value.fit.coef.any()


def test_a_solved_problem_survives_pickling():
    problem = po.Problem(X, B, po.Lasso())
    coef = problem.solve(lam=LAM).coef
    assert pickle.loads(pickle.dumps(problem)).solve(lam=LAM).coef == pytest.approx(coef)


@pytest.mark.parametrize("name", ["ridge", "lasso", "isotropic"])
def test_memory_is_a_fixed_number_of_vectors(name):
    def vectors(side):
        blur, b = scene(side)
        penalty = po.TotalVariation((side, side)) if name == "isotropic" else PENALTIES[name][0]
        tracemalloc.start()
        try:
            problem = po.Problem(aslinearoperator(blur), b, penalty, intercept=False)
            problem.solve(delta=0.02**2 / 2, tol=1e-3)
            return tracemalloc.get_traced_memory()[1] / b.nbytes
        finally:
            tracemalloc.stop()

    small, large = vectors(SIDE), vectors(2 * SIDE)
    assert large < min(1.2 * small, 120)


@pytest.mark.parametrize("name", ["ridge", "isotropic"])
def test_lam_is_found_under_active_bounds(name):
    limits = po.Bounds(0, 0.55)
    problem = po.Problem(X, B, PENALTIES[name][0], intercept=False, constraints=limits)
    fit = problem.solve(lam=LAM, tol=TOL)
    assert fit.coef.max() == 0.55
    assert problem.solve(r=fit.r, tol=TOL).lam == pytest.approx(LAM, rel=1e-3)


def test_a_slack_delta_gives_the_best_flat_image():
    fit = po.Problem(X, B, PENALTIES["isotropic"][0], intercept=False).solve(delta=1, tol=TOL)
    flat = A @ np.ones(N)
    assert fit.coef == pytest.approx(np.full(N, flat @ B / (flat @ flat)), rel=1e-12)


def test_lam_max_says_that_it_needs_the_entries_of_d():
    problem = po.Problem(X, B, po.GeneralizedRidge(aslinearoperator(D)), intercept=False)
    with pytest.raises(po.InputError, match="null space of D"):
        problem.path()


def test_the_latest_image_survives_a_time_limit():
    problem = po.Problem(X, B, PENALTIES["isotropic"][0], intercept=False)
    with pytest.raises(po.NotConvergedError, match="time_limit") as caught:
        problem.solve(lam=LAM, tol=1e-13, time_limit=1)
    assert np.linalg.norm(A @ caught.value.fit.coef - B) < np.linalg.norm(B) / 5


@pytest.mark.parametrize("name", ["isotropic", "anisotropic"])
def test_the_bound_of_a_rough_image_lies_below_the_optimum(name):
    penalty, plain = PENALTIES[name]
    x, lam = cp.Variable(N), 10 * LAM
    model = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - B) / 2 + N * lam * plain(x)))
    optimum = model.solve("CLARABEL") / N
    for tol in (1e-2, 1e-3, 1e-4):
        fit = po.Problem(X, B, penalty, intercept=False).solve(lam=lam, tol=tol)
        assert fit.lower_bound <= optimum <= fit.objective
