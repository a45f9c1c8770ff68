"""Each convention reproduces its source from the source's own arguments."""

import numpy as np
import pandas as pd
import pytest
from reference import dataset, expected, needs_reference, relative_error, table
from scipy import sparse
from sklearn import linear_model

import penopt as po
from penopt import conventions

GLMNET = [
    pytest.param(case, id=f"{family}-{k}-{case['variant']}")
    for family in ("gaussian", "binomial", "poisson")
    for k, case in enumerate(expected(f"glmnet_{family}")["cases"])
]

rng = np.random.default_rng(5)
N = 40
X = rng.normal(size=(N, 5)) * [1, 2, 0.5, 1, 3] + 0.3
Y = X @ [1.5, -1, 0, 0, 0.2] + rng.normal(size=N) + 2
W = rng.uniform(0.5, 3, N)


def assert_matches(fit, coef, intercept, tol=1e-7):
    assert relative_error(fit.coef, coef) < tol
    assert fit.intercept == pytest.approx(intercept, rel=tol, abs=tol)
    assert np.array_equal(fit.coef == 0, np.asarray(coef) == 0)


@needs_reference
@pytest.mark.parametrize("case", GLMNET)
def test_glmnet_from_its_own_arguments(case):
    X, y = dataset(case)
    problem = conventions.glmnet(
        X, y, case["alpha"], case["family"], case["standardize"], case["fit_intercept"],
        1 + np.arange(len(y)) % 3 if case["weighted"] else None,
        case["penalty_factor"], case["lower"], case["upper"],
    )  # fmt: skip
    coef, intercept = np.array(case["coef"], float), case["intercept"]
    for strength in ({"lam": case["lambda"]}, {"r": case["penalty_value"]}):
        fit = problem.solve(**strength)
        assert_matches(fit, coef, intercept)
        assert fit.r == pytest.approx(case["penalty_value"], rel=1e-7)
        assert fit.loss == pytest.approx(case["loss"], rel=1e-7)
        assert problem.certify(coef, intercept, **strength).ok
        if coef.any():
            assert not problem.certify(0.99 * coef, intercept, **strength).ok
        if case["penalty_value"] > 0:
            assert fit.lam == pytest.approx(case["lambda"], rel=1e-7)


def further_cases(*files):
    return [
        pytest.param(case, id=f"{name}-{k}")
        for name in files
        for k, case in enumerate(expected(name)["cases"])
    ]


def glmnet_of(case):
    frame, strata, offset = table(case["data"]), case.get("strata"), case.get("offset")
    others = [*np.ravel(case["target"]), *case.get("exclude", ()), strata, "train"]
    return conventions.glmnet(
        frame.drop(columns=others, errors="ignore"), frame[case["target"]], case.get("alpha", 1),
        case["family"].removesuffix("_log"), case.get("standardize", False),
        case.get("fit_intercept", True), 1 + frame.index % 3 if case["weighted"] else None,
        case.get("penalty_factor"), offset=offset and frame.eval(offset),
        strata=strata and frame[strata],
        **{name: case[name] for name in case.keys() & {"grouped", "ties", "standardize_response"}},
    )  # fmt: skip


@needs_reference
@pytest.mark.parametrize(
    "case",
    further_cases(
        *(f"glmnet_{name}" for name in ("mgaussian", "multinomial", "cox", "offset", "gamma"))
    ),
)
def test_glmnets_further_families(case):
    problem, coef = glmnet_of(case), np.array(case["coef"], float)
    assert problem.lam_max == pytest.approx(case["lambda_max"] or np.inf, rel=1e-6)
    for strength in ({"lam": case["lambda"]}, {"r": case["penalty_value"]}):
        fit = problem.solve(**strength)
        stated = case["lambda"], case["penalty_value"], case["loss"]
        assert (fit.lam, fit.r, fit.loss) == pytest.approx(stated, rel=1e-6)
        assert fit.unique is case.get("unique", True)
        if fit.unique:
            assert_matches(fit, coef, case.get("intercept", 0.0), 1e-6)
        else:  # only the constant in each row is free
            assert np.ptp(fit.coef - coef, axis=1).max() < 1e-6 * np.abs(coef).max()
        if "prob" in case:
            rows = table(case["data"]).iloc[case["prob_rows"]]
            assert fit.predict_mean(rows) == pytest.approx(np.array(case["prob"]), abs=1e-6)


@needs_reference
@pytest.mark.parametrize("case", further_cases("survival_coxph"))
def test_coxph_is_the_fit_with_no_penalty(case):
    problem = glmnet_of(case)
    total = problem.data.weights.sum() if case["weighted"] else problem.data.n
    for fit in (problem.solve(lam=0), problem.solve(r=2 * np.abs(case["coef"]).sum())):
        assert_matches(fit, case["coef"], 0.0, 1e-6)
        assert -total * fit.loss == pytest.approx(case["loglik"], rel=1e-9)
    assert -total * problem.solve(r=0).loss == pytest.approx(case["loglik_null"], rel=1e-9)


def test_glmnet_takes_a_gaussian_offset_off_y_before_scaling_it():
    fit = conventions.glmnet(X, Y, 0.5, offset=3 * W).solve(lam=0.2)
    shifted = conventions.glmnet(X, Y - 3 * W, 0.5).solve(lam=0.2)
    assert_matches(fit, shifted.coef, shifted.intercept)


@pytest.mark.parametrize(
    "option", [{"grouped": True}, {"ties": "efron"}, {"strata": W}, {"standardize_response": True}]
)
def test_glmnet_refuses_the_options_of_another_family(option):
    with pytest.raises(po.InputError, match="no effect on gaussian"):
        conventions.glmnet(X, Y, **option)
    with pytest.raises(po.InputError, match="mgaussian takes several"):
        conventions.glmnet(X, np.c_[Y, W])


@needs_reference
@pytest.mark.parametrize("case", expected("lasso2_l1ce")["cases"])
def test_lasso2_bounds_and_multipliers(case):
    for absolute, bound in ((True, case["bound"]), (False, case["relative_bound"])):
        if bound is None:
            continue
        problem = conventions.lasso2(
            *dataset(case), standardize=case["standardize"], absolute_t=absolute
        )
        fit = problem.solve(r=bound)
        assert_matches(fit, case["coef"], case["intercept"])
        assert fit.lam == pytest.approx(case["lagrangian"], rel=1e-7, abs=1e-9 * problem.lam_max)
        assert problem.solve(lam=max(case["lagrangian"], 0)).r == pytest.approx(bound, rel=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
def test_glmnet_ridge_hides_the_scale_of_y_and_of_the_factors(intercept):
    shares, factors = W / W.sum(), np.array([0, 1, 2, 3, 4.0])
    Z, y = (X - shares @ X, Y - shares @ Y) if intercept else (X, Y)
    variances = shares @ (X - shares @ X) ** 2
    ridge = 0.7 * factors / 2 * variances / np.sqrt(shares @ y**2)
    truth = np.linalg.solve((Z.T * shares) @ Z + np.diag(ridge), (Z.T * shares) @ y)
    problem = conventions.glmnet(X, Y, 0, intercept=intercept, weights=W, penalty_factor=factors)
    assert relative_error(problem.solve(lam=0.7).coef, truth) < 1e-10


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_glmnet_leaves_out_constant_and_infinitely_penalized_columns(container):
    padded = container(np.column_stack([X, np.ones(N), Y]))
    problem = conventions.glmnet(padded, Y, intercept=False, penalty_factor=[1] * 6 + [np.inf])
    truth = conventions.glmnet(X, Y, intercept=False).solve(lam=0.1)
    assert_matches(problem.solve(lam=0.1), [*truth.coef, 0, 0], 0)


def test_lasso2_relative_bound_is_a_share_of_the_least_squares_norm():
    spread = X.std(axis=0, ddof=1)
    full = np.abs(spread * linear_model.LinearRegression().fit(X, Y).coef_).sum()
    fit = conventions.lasso2(X, Y).solve(r=0.4)
    assert np.abs(spread * fit.coef).sum() == pytest.approx(0.4 * full, rel=1e-10)
    assert fit.lam == pytest.approx(np.abs((Y - fit.predict(X)) @ X / spread).max(), rel=1e-9)


@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("build", "peer", "options"),
    [
        (conventions.sklearn_lasso, linear_model.Lasso, {}),
        (conventions.sklearn_lasso, linear_model.Lasso, {"positive": True}),
        (conventions.sklearn_elastic_net, linear_model.ElasticNet, {}),
        (conventions.sklearn_elastic_net, linear_model.ElasticNet, {"l1_ratio": 0.8}),
        (conventions.sklearn_ridge, linear_model.Ridge, {}),
    ],
)
def test_scikit_learn_regressors(build, peer, options, intercept, weights):
    options = options | {"fit_intercept": intercept}
    theirs = peer(alpha=0.3, tol=1e-14, max_iter=100_000, **options).fit(X, Y, weights)
    fit = build(X, Y, sample_weight=weights, **options).solve(lam=0.3)
    assert_matches(fit, theirs.coef_, theirs.intercept_)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
def test_scikit_learn_logistic_regression(l1_ratio, weights):
    labels = np.where(np.median(Y) < Y, "yes", "no")
    theirs = linear_model.LogisticRegression(
        C=0.5, l1_ratio=l1_ratio, solver="saga", tol=1e-13, max_iter=50_000, random_state=0
    )
    if theirs.get_params().get("penalty") == "l2":  # before scikit-learn 1.8 it hides l1_ratio
        theirs.set_params(penalty="elasticnet")
    theirs.fit(X, labels, weights)
    problem = conventions.sklearn_logistic(X, labels, l1_ratio, sample_weight=weights)
    assert_matches(problem.solve(lam=1 / 0.5), theirs.coef_[0], theirs.intercept_[0])


@pytest.mark.parametrize(
    ("problem", "lam", "per_rss", "l1", "l2"),
    [
        (conventions.kinlay(X, Y, 0.3), 0.8, 1 / N, 0.3, 0.35),
        (conventions.thesis_ridge(X, Y), 9.0, 1, 0, 1),
        (conventions.thesis_lasso(X, Y), 9.0, 0.5, 1, 0),
        (conventions.thesis_elastic_net(X, Y, 0.3), 9.0, 0.5, 0.7, 0.3),
    ],
    ids=["kinlay", "ridge", "lasso", "elastic net"],
)
def test_the_texts_objectives(problem, lam, per_rss, l1, l2):
    """Each minimizes per_rss·RSS + λ(l1·Σ|β| + l2·Σβ²)."""
    fit = problem.solve(lam=lam)
    residual, coef = Y - fit.predict(X), fit.coef
    pull = 2 * per_rss * residual @ X - 2 * lam * l2 * coef
    assert np.allclose(pull[coef != 0], lam * l1 * np.sign(coef[coef != 0]), atol=1e-9)
    assert np.all(np.abs(pull[coef == 0]) <= lam * l1)
    assert fit.loss == pytest.approx(per_rss * residual @ residual)
    radius = l1 * np.abs(coef).sum() + l2 * coef @ coef
    assert float(problem.lam_for(radius)) == pytest.approx(lam, rel=1e-8)


def test_the_thesis_elastic_net_at_rho_one_is_its_ridge_at_twice_lam():
    ridge = conventions.thesis_ridge(X, Y).solve(lam=6)
    net = conventions.thesis_elastic_net(X, Y, 1).solve(lam=3)
    assert_matches(net, ridge.coef, ridge.intercept)


@pytest.mark.parametrize("name", conventions.__all__)
def test_column_names_carry_over(name):
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert getattr(conventions, name)(frame, Y > 2).feature_names == tuple("abcde")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conventions.glmnet(X, Y, family="probit"), "gaussian, binomial, poisson"),
        (lambda: conventions.glmnet(X, Y, alpha=2), "between 0 and 1"),
        (lambda: conventions.glmnet(X, Y, family="binomial"), "two classes"),
        (lambda: conventions.glmnet(X, Y, penalty_factor=[1, 2]), "needs 5"),
        (lambda: conventions.glmnet(X, Y, penalty_factor=np.zeros(5)), "is zero"),
        (lambda: conventions.glmnet(X, Y, lower=0.1), "lower ≤ 0"),
        (lambda: conventions.glmnet(X, np.full(N, 0.1), alpha=0.5), "constant"),
        (lambda: conventions.lasso2(X, np.ones(N)), "absolute_t"),
        (lambda: conventions.kinlay(X, Y, 20), "generalized_regression"),
        (lambda: conventions.sklearn_ridge(X, Y, sample_weight=0 * W), "is zero"),
        (lambda: conventions.thesis_elastic_net(X, Y, -1), "rho"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(po.InputError, match=message):
        call()
