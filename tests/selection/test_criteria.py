"""Choosing λ by a criterion, against other packages, exact arithmetic and refitting."""

import pickle

import numpy as np
import pytest
from reference import dataset, expected, needs_reference, relative_error
from samples import PENALTIES, WEIGHTS, D, regression

import penopt as po
from penopt import conventions

ILL_POSED = expected("tikhonov_illposed")["cases"]
MULTIPLE_OF_QR = 400
OPTIMUM = 1e-6  # relative; a smooth optimum is located to about the root of its score's rounding


def ill_posed(case):
    A, b = dataset(case)
    order = case["difference_order"]
    return conventions.tikhonov(A, b, np.diff(np.eye(len(b)), order, axis=0) if order else None)


@needs_reference
@pytest.mark.parametrize("case", ILL_POSED, ids=lambda c: f"{c['data']}-{c['difference_order']}")
class TestIllPosed:
    def test_scores_and_degrees_of_freedom(self, case):
        problem, rows = ill_posed(case), [row for row in case["fixed"] if row["lam_rel"] >= 1e-14]
        lams = [row["lam"] for row in rows]
        gcv, curvature = (problem.select(name, lams).score for name in ("gcv", "lcurve"))
        for k, (row, fit) in enumerate(zip(rows, problem.path(lam=lams), strict=True)):
            allowed = MULTIPLE_OF_QR * row["float64_rel_error"]
            assert fit.df == pytest.approx(row["df"], rel=allowed, abs=0)
            # A residual is known to the rounding of b, which is 1/noise_level times as large.
            allowed += MULTIPLE_OF_QR * np.finfo(float).eps / case["noise_level"]
            assert gcv[k] == pytest.approx(row["gcv"], rel=allowed, abs=0)
            assert curvature[k] == pytest.approx(row["curvature"], rel=allowed, abs=allowed)

    def test_gcv(self, case):
        found, truth = ill_posed(case).select("gcv"), case["gcv_min"]
        assert found.interior == truth["interior"]
        assert ("no interior optimum" in repr(found)) != truth["interior"]
        if truth["interior"]:
            self.check(found, truth)

    def test_the_corner(self, case):
        found, truth = ill_posed(case).select("lcurve"), case["lcurve"]
        assert ("no real corner" in repr(found)) == (truth["curvature"] < 0.2)
        self.check(found, truth)

    def test_the_discrepancy_principle(self, case):
        fit = ill_posed(case).solve(delta=case["noise_norm"] ** 2)
        assert fit.lam == pytest.approx(case["discrepancy"]["lam"] or np.inf, rel=1e-8)

    def check(self, found, truth):
        allowed = OPTIMUM + MULTIPLE_OF_QR * truth["float64_rel_error"]
        assert found.best.lam == pytest.approx(truth["lam"], rel=allowed, abs=0)
        assert relative_error(found.best.coef, truth["x"]) <= allowed


@needs_reference
@pytest.mark.parametrize("case", expected("sklearn_lars_ic")["cases"])
def test_lasso_lars_ic(case):
    X, y = dataset(case)
    variance = case["noise_variance"] if case["noise_variance_given"] else None
    found = po.Problem(X, y, standardize=case["standardize"]).select(
        case["criterion"], None, variance
    )
    assert relative_error(found.grid, case["lam"]) < 1e-12
    assert relative_error(found.score, case["values"]) < 1e-13
    assert found.best.lam == pytest.approx(case["best_lam"], rel=1e-11)
    scale = X.std(axis=0) if case["standardize"] else 1.0
    assert relative_error(found.best.coef * scale, case["coef"]) < 1e-11


@needs_reference
@pytest.mark.parametrize("case", expected("mass_ridge_gcv")["cases"])
def test_mass_ridge(case):
    X, y = dataset(case)
    problem, lams = (
        po.Problem(X, y, po.Ridge(), standardize=True),
        np.divide(case["lambda"], len(y)),
    )
    assert relative_error([fit.df for fit in problem.path(lam=lams)], case["df"]) < 1e-11
    best = problem.select("gcv").best
    assert best.lam * len(y) == pytest.approx(case["gcv_lambda_counting_intercept"], rel=OPTIMUM)
    # lm.ridge does not count the intercept, which is the same as centring and having none.
    centred = po.Problem(X - X.mean(0), y - y.mean(), po.Ridge(), intercept=False, standardize=True)
    assert relative_error(centred.select("gcv", lams).score, case["gcv"]) < 1e-11
    assert centred.select("gcv").best.lam * len(y) == pytest.approx(case["gcv_lambda"], rel=OPTIMUM)


def left_out(X, y, weights, lam, **parts):
    """Refit without each row, and return the mean loss of the predictions for those rows."""
    eta = np.empty(len(y))
    for i in range(len(y)):
        rest = weights * (np.arange(len(y)) != i)
        eta[i] = po.Problem(X, y, sample_weight=rest, **parts).solve(lam=lam).predict(X[[i]])[0]
    return parts.get("loss", po.Squared()).value(y, eta, weights / weights.sum())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("penalty", "p"),
    [(po.Ridge(), 7), (po.Ridge(), 400), (po.Ridge(WEIGHTS), 7), (po.GeneralizedRidge(D), 7)],
)
def test_alo_is_exact_for_ridge(penalty, p, weighted):
    (X, y), weights = regression(12, p), 1.0 + weighted * (np.arange(12) % 3)
    found = po.Problem(X, y, penalty, sample_weight=weights if weighted else None).select(
        "alo", 0.3
    )
    assert found.score[0] == pytest.approx(left_out(X, y, weights, 0.3, penalty=penalty), rel=1e-11)


@pytest.mark.parametrize(("name", "loss"), [("squared", po.Squared()), ("logistic", po.Logistic())])
def test_alo_is_near_leave_one_out_for_the_lasso(name, loss):
    X, y = regression(120, loss=name)
    found = po.Problem(X, y, loss=loss).select("alo", 0.02)
    assert found.score[0] == pytest.approx(left_out(X, y, np.ones(120), 0.02, loss=loss), rel=0.01)


@pytest.mark.parametrize("criterion", ["aic", "gcv", "alo", "lcurve"])
def test_ridge_scores_the_same_by_its_spectrum_and_by_its_faces(criterion):
    X, y = regression()
    free, boxed = (po.Problem(X, y, po.Ridge(), constraints=c) for c in ((), po.Bounds(-99, 99)))
    lams = [3.0, 0.3, 0.03]
    np.testing.assert_allclose(
        boxed.select(criterion, lams).score, free.select(criterion, lams).score
    )


def test_bic_is_the_deviance_and_the_columns_in_use():
    X, y = regression(loss="logistic")
    found = po.Problem(X, y, loss=po.Logistic()).select("bic")
    mean = found.best.predict_mean(X)
    deviance = -2 * np.log(np.where(y, mean, 1 - mean)).sum()
    assert found.best_score == pytest.approx(
        deviance + np.log(41) * np.count_nonzero(found.best.coef)
    )


@pytest.mark.parametrize("penalty", ["lasso", "group", "bridge", "fused"])
def test_no_value_on_a_fine_grid_beats_the_choice(penalty):
    X, y = regression()
    problem = po.Problem(X, y, PENALTIES[penalty][0])
    scores = [82 * fit.loss / (40 - fit.df) ** 2 for fit in problem.path(size=150)]
    assert problem.select("gcv").best_score <= min(scores) * (1 + 1e-4)


def test_a_given_grid_is_kept_and_bounds_the_choice():
    problem = po.Problem(*regression(), po.Ridge())
    lam = problem.select("gcv").best.lam
    around, above = (problem.select("gcv", lam * np.array(k)) for k in ([0.3, 9, 2], [9, 2]))
    assert around.grid.tolist() == [0.3 * lam, 9 * lam, 2 * lam]
    assert around.interior and around.best.lam == pytest.approx(lam, rel=OPTIMUM)
    assert not above.interior and above.best.lam == 2 * lam
    assert repr(pickle.loads(pickle.dumps(above))) == repr(above)


def test_noise_chooses_the_null_fit_and_says_so():
    rng = np.random.default_rng(0)
    found = po.Problem(rng.normal(size=(200, 3)), rng.normal(size=200)).select("bic")
    assert not found.best.coef.any() and "largest" in found.caveat


@pytest.mark.parametrize(
    ("shape", "loss", "arguments", "message"),
    [
        ((41, 7), None, ("cp",), "must be one of"),
        ((41, 7), None, ("gcv", None, 1.0), "Only AIC and BIC"),
        ((41, 7), None, ("aic", None, -1.0), "noise_variance"),
        ((41, 7), po.Huber(), ("aic",), "likelihood"),
        ((8, 20), None, ("bic",), "Give noise_variance"),
        ((8, 20), None, ("alo", 0.0), "no value"),
    ],
)
def test_refusals(shape, loss, arguments, message):
    with pytest.raises(po.InputError, match=message):
        po.Problem(*regression(*shape), loss=loss).select(*arguments)


def test_a_row_of_its_own_level_is_reported():
    X, y = regression()
    alone = np.arange(len(y)) == 3
    assert "fit a row exactly" in po.Problem(np.c_[X, alone], y + 9 * alone).select("alo").caveat


def test_alo_goes_on_to_a_small_column_behind_large_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30))
    y = X[:, 0] + 0.1 * rng.normal(size=60)
    X[:, 0] *= 1e-4
    assert po.Problem(X, y).select("alo").best.coef[0] == pytest.approx(1e4, rel=0.1)
