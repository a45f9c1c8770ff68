"""Several responses, classes, survival and Gamma, against models that are written out here."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp

import penopt as po

RNG = np.random.default_rng(3)
N, P, K = 48, 5, 3
X = RNG.normal(size=(N, P)) + 0.5
SIGNAL = (X[:, :2] - 0.5) @ RNG.normal(size=(2, K))
Y = SIGNAL + RNG.normal(size=(N, K))
LABELS = (SIGNAL + RNG.gumbel(size=(N, K))).argmax(axis=1)
STOP = np.ceil(4 * RNG.exponential(np.exp(-SIGNAL[:, 0] / 2)))
SPELLS = np.c_[np.floor(STOP * RNG.random(N)), STOP, RNG.random(N) < 0.7]
STRATA, WEIGHTS = RNG.integers(0, 2, N), RNG.integers(0, 4, N) / 2
OFFSET = RNG.normal(size=N) / 2
UNITS = np.array([1e-5, 1e4, 1.0, 1e-2, 1e6])
RAW = (X + np.array([0, 0, 1e4, 0, 50])) * UNITS


def partial_likelihood(eta, y, ties, strata, w):
    """Minus the log partial likelihood over Σw, with each risk set listed."""
    start, total = y[:, 0] if y.shape[1] == 3 else -1, 0.0
    stop, event, risk = y[:, -2], (y[:, -1] == 1) & (w > 0), w * np.exp(eta)
    for stratum, time in set(zip(strata[event], stop[event], strict=True)):
        died = event & (strata == stratum) & (stop == time)
        at_risk = risk[(strata == stratum) & (start < time) & (time <= stop)].sum()
        gone = np.arange(died.sum()) / died.sum() * (ties == "efron")
        total += w[died].mean() * np.log(at_risk - gone * risk[died].sum()).sum()
    return (total - w[event] @ eta[event]) / w.sum()


def slopes(function, point):
    """Differentiate by a complex step, which has no cancellation."""
    steps = 1e-30j * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([function(point + step).imag * 1e30 for step in steps], point.shape)


def assert_lasso_optimal(loss, fit, lam):
    gradient, used = slopes(loss, fit.coef), fit.coef != 0
    assert fit.loss == pytest.approx(loss(fit.coef), rel=1e-12)
    assert used.any() and np.all(np.abs(gradient[~used]) <= lam)
    assert gradient[used] == pytest.approx(-lam * np.sign(fit.coef[used]), rel=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("y", [SPELLS, SPELLS[:, 1:]], ids=["start and stop", "time"])
@pytest.mark.parametrize("is_plain", [True, False])
def test_cox_minimizes_the_listed_partial_likelihood(ties, y, is_plain):
    strata, w, offset = (
        (0 * STRATA, np.ones(N), 0 * OFFSET) if is_plain else (STRATA, WEIGHTS, OFFSET)
    )
    problem = po.Problem(X, y, loss=po.Cox(ties, strata), sample_weight=w, offset=offset)

    def loss(coef):
        return partial_likelihood(X @ coef + offset, y, ties, strata, w)

    assert problem.lam_max == pytest.approx(np.abs(slopes(loss, np.zeros(P))).max(), rel=1e-9)
    assert_lasso_optimal(loss, fit := problem.solve(lam=0.03), 0.03)
    assert_lasso_optimal(loss, problem.solve(r=fit.r), 0.03)
    assert slopes(loss, problem.solve(lam=0).coef) == pytest.approx(0, abs=1e-9)


def test_the_multinomial_lasso_is_stationary():
    offset = np.outer(OFFSET, [1, 0, -2])
    fit = po.Problem(X, LABELS, loss=po.Multinomial(), offset=offset).solve(lam=0.02)

    def loss(coef):
        eta = X @ coef + fit.intercept + offset
        return np.mean(np.log(np.exp(eta).sum(axis=1)) - eta[np.arange(N), LABELS])

    assert_lasso_optimal(loss, fit, 0.02)
    eta, shares = fit.predict(X, offset), fit.predict_mean(X, offset)
    assert shares == pytest.approx(np.exp(eta - logsumexp(eta, axis=1, keepdims=True)))
    assert shares.sum(axis=0) == pytest.approx(np.bincount(LABELS))
    assert fit.intercept.sum() == pytest.approx(0, abs=1e-12)


FAMILIES = {
    "responses": (po.Squared(), Y, lambda eta: cp.sum(cp.square(Y - eta), axis=1) / 2),
    "classes": (
        po.Multinomial(),
        LABELS,
        lambda eta: (
            cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(K)[LABELS], eta), axis=1)
        ),
    ),
    "gamma": (
        po.Gamma(),
        np.exp(Y),
        lambda eta: cp.sum(cp.multiply(np.exp(Y), cp.exp(-eta)) + eta, axis=1),
    ),
}
PENALTIES = {
    "entries": (po.ElasticNet(0.5), lambda B: cp.sum(cp.abs(B)) / 2 + cp.sum_squares(B) / 4),
    "rows": (po.L21(), lambda B: cp.sum(cp.norm(B, 2, axis=1))),
    "rank": (po.NuclearNorm(), cp.normNuc),
    "prior": (po.L21().around(X[0]), lambda B: cp.sum(cp.norm(B - X[0][:, None], 2, axis=1))),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", PENALTIES)
def test_three_forms_match_a_plain_model(family, name):
    (loss, y, rows), (penalty, omega) = FAMILIES[family], PENALTIES[name]
    B, levels, offset = cp.Variable((P, K)), cp.Variable((1, K)), np.outer(OFFSET, [1, 0, -1])
    mean = WEIGHTS / WEIGHTS.sum() @ rows(X @ B + np.ones((N, 1)) @ levels + offset)
    model = cp.Problem(cp.Minimize(mean + 0.08 * omega(B)))
    model.solve("CLARABEL", canon_backend="SCIPY")
    problem = po.Problem(X, y, penalty, loss, sample_weight=WEIGHTS, offset=offset)
    fit = problem.solve(lam=0.08)
    assert fit.objective == pytest.approx(model.value, rel=1e-7)
    B.value, levels.value = fit.coef, fit.intercept[None]
    assert (fit.loss, fit.r) == pytest.approx((mean.value, omega(B).value), rel=1e-10)
    for other in (problem.solve(r=fit.r), problem.solve(delta=fit.loss)):
        assert other.coef == pytest.approx(fit.coef, abs=1e-7)
        assert other.lam == pytest.approx(0.08, rel=1e-6)


CASES = {
    "rows": (pd.DataFrame(Y, columns=list("uvw")), po.L21(), None),
    "rank": (pd.DataFrame(Y), po.NuclearNorm(), None),
    "classes": (pd.Series(np.array(list("abc"))[LABELS], dtype="category"), None, po.Multinomial()),
    "cox": (
        pd.DataFrame(SPELLS).astype({2: bool}),
        None,
        po.Cox(strata=pd.Series(STRATA).map(str)),
    ),
    "gamma": (pd.Series(1e6 * np.exp(Y[:, 0])), None, po.Gamma()),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_units_and_containers_leave_a_standardized_fit_alone(name, container):
    problems = [po.Problem(each, *CASES[name], standardize=True) for each in (X, container(RAW))]
    tidy, fit = (problem.solve(lam=0.04) for problem in problems)
    assert np.abs(fit.coef.T * UNITS - tidy.coef.T).max() < 1e-7
    assert np.array_equal(fit.coef == 0, tidy.coef == 0)
    scores = [problem.cross_validate(3, lam=[0.1, 0.04]).mean for problem in problems]
    assert scores[1] == pytest.approx(scores[0], rel=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_raw_columns_have_a_path_and_the_same_unpenalized_fit(name):
    problem = po.Problem(RAW, *CASES[name])
    assert np.all(np.diff(problem.path(size=6).loss) < 0)
    tidy = po.Problem(X, *CASES[name]).solve(lam=0)
    assert problem.solve(lam=0).loss == pytest.approx(tidy.loss, rel=1e-9)


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (np.digitize(X[:, 0], [0, 1]), po.Multinomial()),
        (np.where(X[:, 0] > 1, 2, LABELS % 2), po.Multinomial()),
        (np.c_[np.exp(X[:, 0]), np.ones(N)], po.Cox()),
        (np.c_[STOP + 1e3 * (X[:, 0] > 1), SPELLS[:, 2]], po.Cox("breslow")),
    ],
)
def test_a_likelihood_with_no_maximum_is_unbounded(y, loss):
    problem = po.Problem(np.c_[X, X[:, 0] > 1], y, loss=loss)
    with pytest.raises(po.UnboundedError):
        problem.solve(lam=0)
    assert problem.r_max == np.inf and problem.solve(lam=0.01).gap <= 1e-10


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        (np.c_[STOP, 0 * STOP], po.Cox(), "needs an event"),
        (np.c_[STOP - 2, SPELLS[:, 2]], po.Cox(), "must not be negative"),
        (SPELLS[:, [2, 1]], po.Cox(), "status"),
        (SPELLS[:, [1, 0, 2]], po.Cox(), "before its stop"),
        (STOP - 1, po.Gamma(), "positive y"),
        (Y[:, 0], po.Multinomial(), "label of a class"),
    ],
)
def test_a_response_outside_the_domain_is_named(y, loss, message):
    with pytest.raises(po.InputError, match=message):
        po.Problem(X, y, loss=loss)


def test_a_class_that_a_fold_lacks_is_named():
    labels = np.array(["rare", *np.array(list("abc"))[LABELS[1:]]])
    with pytest.raises(po.InputError, match="'rare' does not occur"):
        po.Problem(X, labels, loss=po.Multinomial()).cross_validate(3, lam=[0.1])
