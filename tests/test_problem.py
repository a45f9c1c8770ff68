"""Inputs of every kind, bad input, isolation between solves, and the plain CVXPY model."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from samples import LOSSES, PENALTIES, lasso_violation, regression
from scipy import sparse

import penopt as po
from penopt.solving.working_set import WorkingSet

X, Y = regression()


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.int16,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
    ],
)
def test_every_container_gives_the_same_fit(convert, standardize):
    whole = np.round(3 * X) * (X > 0.5)
    truth = po.Problem(whole, Y, standardize=standardize).solve(lam=0.1)
    problem = po.Problem(convert(whole), Y[:, None], standardize=standardize)
    for fit in (problem.solve(lam=0.1), problem.solve(r=truth.r, solver="scs")):
        assert np.r_[fit.coef, fit.intercept] == pytest.approx(np.r_[truth.coef, truth.intercept])


@pytest.mark.parametrize(
    ("penalty", "loss"),
    [("ridge", "squared"), ("group", "logistic"), ("fused", "quantile"), ("trend", "huber")],
)
def test_sparse_equals_dense_beyond_the_lasso(penalty, loss):
    data, y = regression(loss=loss)
    data = data * (data > 1)
    model = {
        "penalty": PENALTIES[penalty][0],
        "loss": LOSSES[loss][0],
        "sample_weight": np.arange(41),
    }
    truth = po.Problem(data, y, **model).solve(lam=0.01)
    problem = po.Problem(sparse.csc_array(data), y, **model)
    for solver in ("auto", "scs"):
        assert problem.solve(lam=0.01, solver=solver).predict(data) == pytest.approx(
            truth.predict(data)
        )
    assert problem.cross_check(lam=0.01).ok


def test_sparse_data_is_never_made_dense():
    rng = np.random.default_rng(0)
    data = sparse.random_array((3000, 30_000), density=1e-3, rng=rng, format="csr")
    y = data[:, :300] @ rng.normal(size=300) + 0.1 * rng.normal(size=3000)
    tracemalloc.start()
    problem = po.Problem(data, y)
    lam = 0.03 * problem.lam_max
    fit = problem.solve(lam=lam)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 3000 * 30_000
    assert lasso_violation(data, y, fit, lam) < 1e-9


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shift", [0.0, 1e9])
def test_large_data_is_read_in_place_and_guarded(order, shift):
    data, y = regression(300, 2000)
    data = np.round(data * 1024) / 1024  # so that the shift is exact
    shifted = np.array(data + shift, order=order)
    problem = po.Problem(shifted, y)
    fit = problem.solve(lam=0.1)
    assert fit.coef == pytest.approx(
        po.Problem(data[:, fit.coef != 0], y).solve(lam=0.1).coef @ np.eye(2000)[fit.coef != 0],
        abs=1e-9,
    )
    assert np.array_equal(shifted, data + shift) and shifted.flags.writeable
    shifted[17, 1234] += 1.0
    with pytest.raises(po.InputError, match="Column 1234 of X was modified"):
        problem.solve(lam=0.1)
    assert fit.lam == 0.1


@pytest.mark.parametrize("solver", ["fista", "scs", "clarabel"])
@pytest.mark.parametrize("form", ["lam", "r"])
def test_the_solver_asked_for_gives_the_answer(form, solver):
    fit = po.Problem(*regression(40, 300)).solve(**{form: 0.1}, solver=solver)
    assert fit.solver.startswith(solver)


def test_small_data_is_a_snapshot():
    data, y, weights = X.copy(), Y.copy(), np.ones(7)
    problem = po.Problem(data, y, po.Lasso(weights))
    data[:], y[:], weights[:] = 0, 0, 5
    assert np.array_equal(
        problem.solve(lam=0.1).coef, po.Problem(X, Y, po.Lasso(np.ones(7))).solve(lam=0.1).coef
    )


def test_results_depend_neither_on_earlier_solves_nor_on_threads():
    data, y = regression(30, 100)
    jobs = [
        {form: value, "solver": solver}
        for solver in ("auto", "fista", "scs", "clarabel")
        for form, value in [("lam", 0.1), ("r", 1.0), ("delta", 0.5), ("lam", 0.0)]
    ]
    alone = [po.Problem(data, y).solve(**job).coef for job in jobs]
    shared = po.Problem(data, y)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: shared.solve(**job).coef, jobs[::-1]))
    assert np.array_equal(alone, together[::-1])


def test_a_constant_column_is_free_when_standardizing_without_an_intercept():
    truth = po.Problem(X, Y, standardize=True).solve(lam=0.1)
    fit = po.Problem(np.c_[X, np.ones(41)], Y, standardize=True, intercept=False).solve(lam=0.1)
    assert fit.coef == pytest.approx(np.r_[truth.coef, truth.intercept])


def with_entry(value):
    data = X.astype(type(value))
    data[3, 2] = value
    return data


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: po.Problem(with_entry(np.nan), Y), "NaN at row 3, column 2"),
        (
            lambda: po.Problem(sparse.csr_array(with_entry(np.inf)), Y),
            "infinity at row 3, column 2",
        ),
        (lambda: po.Problem(np.tile(with_entry(np.nan), 2000), Y), "NaN at row 3, column 2"),
        (lambda: po.Problem(X, np.r_[Y[:-1], np.inf]), "y contains infinity at row 40"),
        (lambda: po.Problem(with_entry(1j), Y), "complex"),
        (lambda: po.Problem(with_entry("a"), Y), "not a real number"),
        (lambda: po.Problem(X, Y[:-1]), "40 entries but needs 41"),
        (lambda: po.Problem(X, np.c_[Y, Y].T), "one per row of X"),
        (lambda: po.Problem(X[:0], Y[:0]), "empty"),
        (lambda: po.Problem(Y, Y), "two dimensions"),
        (lambda: po.Problem(X, Y, po.Lasso), "Lasso\\(\\)"),
        (lambda: po.Problem(X, Y, po.Lasso([1, 2])), "2 entries but needs 7"),
        (lambda: po.Problem(X, Y, po.GroupLasso([[0, 7]])), "column 7"),
        (lambda: po.Problem(X, Y, sample_weight=-np.ones(41)), "negative"),
        (lambda: po.Problem(X, Y, sample_weight=np.zeros(41)), "zero"),
        (lambda: po.Lasso([1, -1]), "negative"),
        (lambda: po.ElasticNet(1.5), "between 0 and 1"),
        (lambda: po.Slope([1, 2]), "non-increasing"),
        (lambda: -1 * po.Lasso(), "positive"),
        (lambda: po.Problem(X, Y).solve(), "exactly one"),
        (lambda: po.Problem(X, Y).solve(lam=1, r=1), "exactly one"),
        (lambda: po.Problem(X, Y).solve(lam=-1), "non-negative"),
        (lambda: po.Problem(X, Y).solve(r=-1), "least feasible r is 0"),
        (lambda: po.Problem(X, Y).solve(lam=np.nan), "nan"),
        (lambda: po.Problem(X, Y).solve(lam=1, solver="magic"), "Unknown solver 'magic'"),
        (lambda: po.Problem(X, Y).path(lam=[]), "non-empty"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(po.InputError, match=cause):
        call()


@pytest.mark.parametrize("solver", ["auto", "scs"])
def test_an_unreachable_delta_gives_the_least_loss(solver):
    least = np.linalg.lstsq(np.c_[X, np.ones(41)], Y)[1][0] / 82
    with pytest.raises(po.InfeasibleError, match=f"least reachable loss is {least:.10g}"):
        po.Problem(X, Y).solve(delta=least / 2, solver=solver)


def test_time_limit_raises_with_the_latest_fit():
    with pytest.raises(po.NotConvergedError, match="time_limit") as caught:
        po.Problem(*regression(50, 200)).solve(lam=1e-3, time_limit=1e-9)
    assert caught.value.fit.gap > 1e-10


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
def test_the_plain_model_is_dpp_and_its_dual_is_lam(form):
    problem = po.Problem(X, Y, po.ElasticNet(0.5), standardize=True, sample_weight=np.arange(41))
    fit = problem.solve(lam=0.1)
    model = problem.to_cvxpy(**{form: {"lam": 0.1, "r": fit.r, "delta": fit.loss}[form]})
    model.problem.solve("SCS", eps=1e-10, enforce_dpp=True)
    assert model.coef.value == pytest.approx(fit.coef, abs=1e-6)
    assert model.intercept.value == pytest.approx(fit.intercept, abs=1e-6)
    if form != "lam":
        assert model.constraint.dual_value == pytest.approx({"r": 0.1, "delta": 10}[form], rel=1e-5)


@pytest.mark.parametrize("solver", ["osqp", "highs"])
def test_other_installed_solvers(solver):
    fit = po.Problem(X, Y).solve(r=1.0, solver=solver)
    assert fit.solver.startswith(solver)
    assert lasso_violation(X, Y, fit, fit.lam) < 1e-9


def test_printing_shows_the_objective():
    text = repr(po.Problem(X, Y, po.ElasticNet(0.25), standardize=True, constraints=po.Bounds(0)))
    for part in ("(1/41)·Σᵢ (yᵢ − ηᵢ)²/2", "0.25·‖s∘β‖₁ + 0.75·½‖s∘β‖²", "subject to 0 ≤ β"):
        assert part in text


def test_problems_and_fits_pickle_after_use():
    problem = po.Problem(*regression(20, 700))
    fit = problem.solve(lam=0.1)
    copied, stored = pickle.loads(pickle.dumps((problem, fit)))
    assert np.array_equal(copied.solve(lam=0.1).coef, stored.coef)
    assert (stored.lam, stored.unique) == (0.1, True)


def test_a_native_solve_is_silent_and_does_not_load_cvxpy():
    code = (
        "import sys, penopt as po; po.Problem([[1.], [2.], [4.]], [1., 2., 3.]).solve(r=0.1); "
        "sys.exit('cvxpy' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize("shape", [(41, 7), (30, 100)])
def test_textbook_fista_follows_its_recursion_and_its_bound(shape):
    data, y = regression(*shape)
    problem = po.Problem(data, y)
    best, history = problem.solve(lam=0.05), po.fista(problem, 0.05, 300)
    k = np.arange(1, 301)
    excess = history.objective[1:] - best.loss - 0.05 * best.r
    assert np.all(excess <= 2 * history.lipschitz * (best.coef @ best.coef) / (k + 1) ** 2)

    Z = data - data.mean(axis=0)
    step = len(y) / np.linalg.norm(Z, 2) ** 2
    point = ahead = np.zeros(shape[1])
    t = 1.0
    for row in history.coef[1:20]:
        v = ahead - step * Z.T @ (Z @ ahead - y) / len(y)
        new, following = np.sign(v) * np.maximum(np.abs(v) - 0.05 * step, 0), 0.5 + np.hypot(0.5, t)
        point, ahead, t = new, new + (t - 1) / following * (new - point), following
        assert row == pytest.approx(point, abs=1e-12)


def test_models_too_large_for_a_route_are_refused_with_one_that_works():
    rng = np.random.default_rng(0)
    data = sparse.random_array((2000, 20_000), density=0.005, rng=rng)
    with pytest.raises(po.InputError, match="the limit is 10,000,000.*lasso"):
        po.Problem(data, np.arange(2000), po.TrendFilter(2)).solve(lam=1.0)
    with pytest.raises(po.InputError, match="the limit is 20,000,000.*solver='auto'"):
        po.Problem(np.zeros((1000, 20_001)), np.arange(1000), po.LInf()).solve(lam=1, solver="scs")


@pytest.mark.parametrize("size", [400, 5000])
@pytest.mark.parametrize("intercept", [False, True])
def test_long_trends_meet_their_optimality_conditions(size, intercept):
    y = np.abs(np.linspace(-1, 2, size)) + 0.1 * np.random.default_rng(0).normal(size=size)
    identity = sparse.eye_array(size)
    problem = po.Problem(identity, y, po.TrendFilter(2), intercept=intercept)
    lam = 1e-3 * problem.lam_max
    fit = problem.solve(lam=lam)
    sums = np.cumsum(np.cumsum(y - fit.predict(identity))) / (size * lam)
    bends = np.diff(fit.coef, 2)
    knots = np.abs(bends) > 1e-12
    assert fit.solver == "interior point" and 0 < knots.sum() < 30
    assert np.abs(sums).max() <= 1 + 1e-7 and np.abs(sums[-2:]).max() < 1e-7
    assert sums[:-2][knots] == pytest.approx(np.sign(bends[knots]), abs=1e-7)
    assert problem.solve(r=fit.r).coef == pytest.approx(fit.coef, abs=1e-8)


def test_a_sparse_graph_penalty_matches_its_dense_form():
    rng = np.random.default_rng(0)
    ends = rng.integers(0, 160, (2, 300))
    D = sparse.eye_array(160, format="csr")[ends[0]] - sparse.eye_array(160, format="csr")[ends[1]]
    y, penalty = rng.normal(size=160), po.GeneralizedLasso(D)
    problem = po.Problem(sparse.eye_array(160), y, penalty, intercept=False)
    truth = po.Problem(np.eye(160), y, penalty, intercept=False).solve(lam=1e-3)
    assert problem.solve(lam=1e-3).coef == pytest.approx(truth.coef, abs=1e-9)
    assert problem.cross_check(lam=1e-3).ok


@pytest.mark.parametrize("seed", range(3))
def test_very_wide_data_takes_few_passes(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    data = rng.standard_normal((100, 30_000))
    problem = po.Problem(data, data[:, :20].sum(axis=1) + rng.standard_normal(100))
    passes, widen = [], WorkingSet.widen
    monkeypatch.setattr(WorkingSet, "widen", lambda *given: passes.append(1) or widen(*given))
    problem.solve(lam=0.1 * problem.lam_max)
    assert len(passes) < 20
