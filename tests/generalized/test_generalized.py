"""Generalized regression against exhaustive search, closed forms and its own laws."""

import itertools
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import penopt as po
from penopt.generalized import alpha_max, generalized_regression, inner, signs


def draw(seed, n=20, p=5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p)) + 0.7 * random.normal(size=(n, 1)) + 1
    return X, X @ (random.normal(size=p) * (random.random(p) < 0.6)) + random.normal(size=n)


def objective(X, y, lam, alpha, coef, intercept=0.0):
    penalty = np.sum(0.5 * (1 - alpha) * coef**2 + alpha * np.abs(coef))
    return np.mean((y - intercept - X @ coef) ** 2) + lam * penalty


def centred(X, y):
    return X - X.mean(axis=0), y - y.mean()


def star(X, lam):
    return 1 + 2 * np.linalg.eigvalsh(X.T @ X / len(X))[0] / lam


def over_all_faces(X, y, lam, alpha):
    """The least objective at the stationary points of all 3ᵖ signed supports."""
    n, p = X.shape
    hessian, best = X.T @ X / n + lam * (1 - alpha) / 2 * np.eye(p), np.inf
    for pattern in map(np.array, itertools.product((-1, 0, 1), repeat=p)):
        used, coef = pattern != 0, np.zeros(p)
        right = (X.T @ y / n - lam * alpha / 2 * pattern)[used]
        coef[used] = np.linalg.lstsq(hessian[np.ix_(used, used)], right)[0]
        best = min(best, objective(X, y, lam, alpha, coef))
    return best


@pytest.mark.parametrize("seed", range(8))
def test_objective_equals_exhaustive_search_on_every_side(seed):
    X, y = draw(seed, p=4)
    intercept, lam = bool(seed % 2), 10.0 ** (seed % 3 - 1.5)
    data = centred(X, y) if intercept else (X, y)
    near, far = 1 + (star(data[0], lam) - 1) * np.array([0.3, 0.999])
    values = {a: over_all_faces(*data, lam, a) for a in (-20, -0.5, 0, 0.4, 1, near, far)}
    for low, high in itertools.combinations_with_replacement(values, 2):
        fit = generalized_regression(X, y, lam, (low, high), intercept=intercept)
        truth = min(value for alpha, value in values.items() if low <= alpha <= high)
        assert fit.objective == pytest.approx(truth, rel=1e-10)
        assert objective(X, y, lam, fit.alpha, fit.coef, fit.intercept) == pytest.approx(
            truth, 1e-10
        )
        assert fit.is_global and fit.alpha in (low, high)
        assert fit.lower_bound <= min(fit.objective, truth + 1e-11 * abs(truth))


@pytest.mark.parametrize("kind", ["wide", "duplicate", "constant", "one row"])
def test_dependent_columns_are_bounded_up_to_one_and_no_further(kind):
    X, y = draw(1, n={"wide": 4, "one row": 1}.get(kind, 20))
    X[:, 0] = {"duplicate": X[:, 1], "constant": 3.3}.get(kind, X[:, 0])
    for alpha in (-3, 0.5, 1):
        fit = generalized_regression(X, y, 0.3, alpha)
        assert fit.objective == pytest.approx(over_all_faces(*centred(X, y), 0.3, alpha), 1e-10)
        assert fit.is_global
    assert alpha_max(X, 0.3) == 1
    with pytest.raises(po.UnboundedError, match="alpha <= 1, because the columns"):
        generalized_regression(X, y, 0.3, (0, 1 + 1e-12))


def test_unbounded_ranges_are_refused_with_the_admissible_range():
    X, y = draw(2)
    limit = star(centred(X, y)[0], 0.5)
    assert alpha_max(X, 0.5) == pytest.approx(limit, rel=1e-12)
    for alphas in [(0, limit * (1 + 1e-9)), (-20, 20), (0, np.inf), (-np.inf, 0)]:
        with pytest.raises(po.UnboundedError, match=f"admissible range.*{limit:.10g}.*lower lam"):
            generalized_regression(X, y, 0.5, alphas)


def test_the_limit_itself_has_a_minimum_only_if_the_l1_term_holds_the_flat_direction():
    # XᵀX/n = diag(4, 1), so at λ = 1, α* = 3 and the objective is
    # 3β₀² − 8b₀β₀ + 3|β₀| − 2b₁β₁ + 3|β₁| + constant, bounded exactly if |b₁| ≤ 1.5.
    X = np.array([[2.0, 1], [2, -1], [-2, 1], [-2, -1]])
    limit = alpha_max(X, 1)
    assert limit == pytest.approx(3, rel=1e-15)
    fit = generalized_regression(X, X @ [3, 1.499], 1, limit)
    assert fit.coef == pytest.approx([3.5, 0], abs=1e-12)
    assert fit.lower_bound == -np.inf and not fit.is_global  # the next float has no minimum
    with pytest.raises(po.UnboundedError, match="the limit itself"):
        generalized_regression(X, X @ [3, 1.501], 1, limit)


def test_the_limit_is_accurate_for_columns_in_very_different_units():
    X = np.linalg.qr(draw(3)[0])[0] * np.sqrt(20) * [1e8, 1, 1e-4, 1e5, 10]
    assert alpha_max(X, 1e-8, intercept=False) == pytest.approx(3, rel=1e-12)


@pytest.mark.parametrize("alphas", [(-20, 20), (2, 3), (-np.inf, np.inf)])
def test_without_a_penalty_it_is_least_squares(alphas):
    X, y = draw(4, n=4, p=7)
    fit = generalized_regression(X, y, 0, alphas, intercept=False)
    assert fit.coef == pytest.approx(np.linalg.pinv(X) @ y, rel=1e-10)
    assert fit.is_global and alphas[0] <= fit.alpha <= alphas[1]


def test_orthogonal_columns_give_the_closed_form_at_any_size():
    random = np.random.default_rng(5)
    X, y = np.linalg.qr(random.normal(size=(150, 100)))[0] * np.sqrt(150), random.normal(size=150)
    ols = X.T @ y / 150
    for alpha in (-4, 0.5, 6):
        fit = generalized_regression(X, y, 0.03, alpha, intercept=False)
        size = np.maximum(np.abs(ols) - 0.015 * alpha, 0) / (1 + 0.015 * (1 - alpha))
        assert fit.coef == pytest.approx(np.sign(ols) * size, abs=1e-12) and fit.is_global


def sign_problem(seed, p):
    random = np.random.default_rng(seed)
    root = random.normal(size=(p, p))
    return root @ root.T, random.normal(size=p) * 10.0 ** (seed % 3)


def sign_value(Q, h, s):
    return np.vecdot(s @ Q + 2 * h, s)


@pytest.mark.parametrize("room, exact_up_to", [(2e8, 0), (4913, 0), (4913, 30), (0, 0)])
def test_sign_search_brackets_the_maximum_however_little_room_it_has(
    room, exact_up_to, monkeypatch
):
    for name, value in [("_ENUMERATED", 0), ("_TREE_WORK", room), ("ALWAYS_EXACT", exact_up_to)]:
        monkeypatch.setattr(signs, name, value)
    monkeypatch.setattr(signs, "_relax", lambda C, random: np.ones((len(C), 1)))  # a poor start
    patterns, slacks = np.array(list(itertools.product((-1.0, 1.0), repeat=16))), []
    for seed in range(20):
        Q, h = sign_problem(seed, 16)
        best, truth = signs.maximize(Q, h), sign_value(Q, h, patterns).max()
        assert sign_value(Q, h, best.signs) + best.slack >= truth * (1 - 1e-12)
        slacks.append(best.slack / truth)
    assert (max(slacks) < 1e-11) == (room == 2e8 or exact_up_to == 30)


@pytest.mark.parametrize("n", [10, 40])
def test_branch_and_bound_agrees_with_enumeration_at_24_columns(n, monkeypatch):
    X, y = draw(6, n, 24)
    fit = generalized_regression(X, 0.1 * y, 0.2, (-20, 0))
    monkeypatch.setattr(signs, "_ENUMERATED", 24)
    enumerated = generalized_regression(X, 0.1 * y, 0.2, (-20, 0))
    assert fit.is_global and fit.objective == pytest.approx(enumerated.objective, rel=1e-12)


def test_a_large_problem_is_not_called_global_unless_the_bound_proves_it():
    X, y = draw(7, 100, 600)
    fit = generalized_regression(X, y, 0.5, (-5, 1))
    assert not fit.is_global and "Not proved" in repr(fit)
    assert 0 < fit.objective - fit.lower_bound < 0.05 * abs(fit.objective)


@pytest.mark.parametrize("share", [0.9, 1.001, 1.1])
def test_a_value_reached_elsewhere_shortens_the_search_but_keeps_its_bound_valid(
    share, monkeypatch
):
    Q, h = sign_problem(0, 20)
    truth = sign_value(Q, h, signs.maximize(Q, h).signs)
    monkeypatch.setattr(signs, "_ENUMERATED", 0)
    best = signs.maximize(Q, h, needed=share * truth)
    bound = sign_value(Q, h, best.signs) + best.slack
    assert truth * (1 - 1e-12) <= bound <= truth * (max(share, 1) + 1e-12)


def test_kinlays_experiment_gives_his_figures_within_sampling_error():
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples/kinlay_experiment.py"))
    uniform, correlated = script["DESIGNS"].values()
    errors, alphas, _ = script["experiment"](uniform, 100)
    spread = errors.std(axis=0) * np.sqrt(2 / 100)  # his means also come from 100 draws
    assert np.all(np.abs(errors.mean(axis=0) - [14.69, 14.66, 14.51, 14.51, 13.23]) < 2 * spread)
    assert errors.mean(axis=0).argmin() == 4 and np.all(alphas[:, 4] == 20)
    assert script["experiment"](correlated, 10)[2] == 10


def test_nearly_equal_columns_are_solved_above_one():
    a, e, y = np.random.default_rng(0).normal(size=(3, 7))
    X = np.column_stack([a, a + 1e-5 * e])
    alpha = (1 + alpha_max(X, 1e-7, intercept=False)) / 2
    fit = generalized_regression(X, y, 1e-7, alpha, intercept=False)
    assert fit.is_global and fit.objective == pytest.approx(over_all_faces(X, y, 1e-7, alpha), 1e-9)


@pytest.mark.parametrize("solver", ["scs", "clarabel", "fista"])
@pytest.mark.parametrize("alpha", [-2, 0.5, 2])
def test_every_solver_gives_the_same_answer(solver, alpha):
    X, y = draw(9)
    fit = generalized_regression(X, y, 0.2, alpha, solver=solver)
    assert solver in fit.solver
    assert fit.coef == pytest.approx(generalized_regression(X, y, 0.2, alpha).coef, abs=1e-9)


def test_cross_check_covers_both_ends_and_can_fail():
    fit = generalized_regression(*draw(9), 0.2, (-2, 2))
    report = fit.cross_check()
    assert report.ok and [row.note for row in report.rows] == ["alpha = -2", "alpha = 2"]
    spoiled = replace(fit, coef=fit.coef * 1.01).cross_check()
    assert not spoiled.ok and any("fit" in row.off for row in spoiled.rows)


def test_a_wrong_inner_problem_is_caught_on_the_original_data(monkeypatch):
    honest = inner.ElasticNet
    monkeypatch.setattr(inner, "ElasticNet", lambda alpha: honest(alpha - 0.01))
    with pytest.raises(po.NotConvergedError, match="KKT"):
        generalized_regression(*draw(9), 0.2, 0.5)


def test_profile_is_concave_with_the_derivative_that_the_envelope_theorem_gives():
    X, y = draw(10, p=4)
    fit = generalized_regression(X, y, 0.2, (-3, 2))
    profile = fit.profile()
    chords = np.diff(profile.objective) / np.diff(profile.alpha)
    slopes = 0.2 * np.sum(np.abs(profile.coef) - profile.coef**2 / 2, axis=1)
    assert np.all(slopes[:-1] >= chords - 1e-10) and np.all(chords >= slopes[1:] - 1e-10)
    assert profile.objective.min() == pytest.approx(fit.objective, rel=1e-12)
    given = fit.profile([1.5, fit.alpha_max + 1]).to_frame()
    assert list(given.objective) == pytest.approx(
        [over_all_faces(*centred(X, y), 0.2, 1.5), -np.inf]
    )


def test_radius_gives_the_same_fit_in_the_ivanov_form():
    X, y = draw(11)
    fit = generalized_regression(X, y, 0.4, 0.3)
    bounded = po.Problem(X, y, po.ElasticNet(0.3)).solve(r=fit.r)
    assert bounded.coef == pytest.approx(fit.coef, abs=1e-8)
    assert 2 * bounded.lam == pytest.approx(0.4, rel=1e-7)


def test_validation_scores_admissible_candidates_and_can_choose_an_interior_alpha():
    X, y = draw(12, 30, 4)
    fit = generalized_regression(X, y, [0.1, 1.0], (-3, np.inf), select="cv", cv=3, size=4)
    table, folds = fit.validation.to_frame(), np.split(np.arange(30), 3)
    for row in table.iloc[::3].itertuples():
        errors = []
        for test in folds:
            part = generalized_regression(np.delete(X, test, 0), np.delete(y, test), *row[1:3])
            errors.append(np.mean((y[test] - part.predict(X[test])) ** 2))
        assert (row.mse, row.se) == pytest.approx((np.mean(errors), np.std(errors) / np.sqrt(2)))
    best = table.loc[table.mse.idxmin()]
    assert (fit.lam, fit.alpha) == (best.lam, best.alpha) and set(table.lam) == {0.1, 1.0}
    assert fit.alpha_range[0] < fit.alpha < fit.alpha_range[1] < fit.alpha_max
    assert fit.coef == pytest.approx(generalized_regression(X, y, fit.lam, fit.alpha).coef)


def test_validation_stops_at_one_if_a_fold_is_singular():
    X, y = draw(13, 8, 5)
    assert generalized_regression(X, y, 0.01, select="cv", cv=2, size=3).alpha_range == (-20, 1)
    with pytest.raises(po.UnboundedError, match="on a training fold"):
        generalized_regression(X, y, 0.01, (1.5, 2), select="cv", cv=2)


@pytest.mark.parametrize("alpha", [-2, 0.5, 1.5])
def test_sparse_shifted_and_named_data_give_the_same_fit(alpha):
    X, y = draw(14, 40)
    X = np.round(X * 8) / 8 * (X > 1)
    fit = generalized_regression(X, y, 0.2, alpha)
    frame = pd.DataFrame(X, columns=list("abcde"))
    for other in (sparse.csr_array(X), X + 2.0**30, frame):
        same = pickle.loads(pickle.dumps(generalized_regression(other, y, 0.2, alpha)))
        assert same.coef == pytest.approx(fit.coef, abs=1e-10)
    assert same.predict(frame[list("edcba")]) == pytest.approx(fit.intercept + X @ fit.coef)
    assert list(same.to_frame().index) == ["intercept", *"abcde"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [-2, 0.5, 1.5])
def test_standardizing_penalizes_the_scaled_coefficients(alpha, intercept):
    X, y = draw(16, p=4)
    scaled, raw = X / X.std(axis=0), X * [1e6, 1, 1e-5, 30]
    data = centred(scaled, y) if intercept else (scaled, y)
    truth, options = (
        over_all_faces(*data, 0.2, alpha),
        {"intercept": intercept, "standardize": True},
    )
    padded = np.column_stack([raw, np.full(20, 7.0 * intercept)])
    for matrix in (raw, padded, sparse.csr_array(padded)):
        fit = generalized_regression(matrix, y, 0.2, alpha, **options)
        coef = fit.coef[:4] * raw.std(axis=0)
        assert objective(scaled, y, 0.2, alpha, coef, fit.intercept) == pytest.approx(truth, 1e-10)
        assert fit.objective == pytest.approx(truth, 1e-10) and not fit.coef[4:].any()
        assert fit.is_global and fit.cross_check().ok
        assert fit.profile(alpha).coef[0] == pytest.approx(fit.coef)
    assert alpha_max(raw, 0.2, **options) == pytest.approx(star(data[0], 0.2))


def test_each_fold_learns_its_own_scale():
    X, y = draw(17, 30, 3)
    X[:20, 2] = 0  # constant on the training rows
    train, test = np.arange(20), np.arange(20, 30)
    fit = generalized_regression(X, y, 0.2, -1, standardize=True, select="cv", cv=[(train, test)])
    scaled = X[:, :2] / X[train, :2].std(axis=0)
    part = generalized_regression(scaled[train], y[train], 0.2, -1)
    assert fit.validation.mse == pytest.approx(np.mean((y[test] - part.predict(scaled[test])) ** 2))


def test_a_minimum_that_fits_worse_than_the_intercept_says_so():
    X, y = draw(18, 100)
    returns = generalized_regression(0.05 * X, 0.01 * y, 1, (-20, 1))
    assert returns.is_global and returns.null_mse == pytest.approx(np.var(0.01 * y))
    assert returns.worse_than_null and "worse than the intercept alone" in repr(returns)
    for lam in (0.1, 1e3):
        assert "worse" not in repr(generalized_regression(X, y, lam, 1))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"lam": -1}, "lam must not be negative"),
        ({"lam": np.nan}, "lam contains NaN"),
        ({"lam": [1, 2]}, "select='cv'"),
        ({"alpha": (1, 0)}, "low <= high"),
        ({"alpha": (0, np.nan)}, "low <= high"),
        ({"alpha": (0, 0.5, 1)}, "one number or a range"),
        ({"X": np.ones((20, 2)), "standardize": True}, "constant column"),
        ({"select": "aic"}, "'objective' or 'cv'"),
        ({"solver": "simplex", "alpha": -1}, "Unknown solver"),
        ({"X": np.ones((20, 5001)), "alpha": -1}, "at most 5,000 columns"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    X, y = draw(15)
    with pytest.raises(po.InputError, match=cause):
        generalized_regression(**{"X": X, "y": y, "lam": 0.1, "alpha": (0, 1)} | arguments)
