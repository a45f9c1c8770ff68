"""assert_optimal names each mistake, check_solver scores any solver, and planted is exact."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from sklearn import linear_model

import penopt as po
from penopt.testing import assert_optimal, check_solver, hard_cases, planted

RNG = np.random.default_rng(0)
N, LAM = 40, 0.03
X = RNG.normal(size=(N, 5)) * [1, 3, 0.5, 2, 1] + 1
Y = 5 + X @ [2, -1, 0, 0.5, 0] + RNG.normal(size=N)
SD, WEIGHTS = X.std(axis=0), RNG.uniform(0.2, 3, N)
PROBLEM = po.Problem(X, Y, po.ElasticNet(0.8))


def peer(design=X, lam=LAM, mix=0.8, intercept=True, scale=1.0, tol=1e-13):
    model = linear_model.ElasticNet(lam, l1_ratio=mix, fit_intercept=intercept, tol=tol)
    model.set_params(max_iter=100_000).fit(design, Y)
    return model.coef_ / scale, model.intercept_


def cause(problem, answer, **strength):
    with pytest.raises(AssertionError) as failure:
        assert_optimal(problem, *answer, **(strength or {"lam": LAM}))
    return str(failure.value).splitlines()[1]


def penalized_intercept():
    coef = peer(np.column_stack([X, np.ones(N)]), intercept=False)[0]
    return coef[:-1], coef[-1]


def unpenalized():
    model = linear_model.LinearRegression().fit(X, Y)
    return model.coef_, model.intercept_


def test_a_right_answer_passes_in_every_form():
    certificate = assert_optimal(PROBLEM, *peer(), lam=LAM)
    assert assert_optimal(PROBLEM, *peer(), r=certificate.r).ok
    assert assert_optimal(PROBLEM, *peer(), delta=certificate.loss).ok


def test_any_optimum_passes_where_there_are_many():
    coef, intercept = peer(mix=1.0)
    problem = po.Problem(np.column_stack([X, X[:, 0]]), Y)
    for share in (0.0, 0.3, 1.0):
        split = np.array([share * coef[0], *coef[1:], (1 - share) * coef[0]])
        assert assert_optimal(problem, split, intercept, lam=LAM).ok
    assert "not converged" in cause(problem, ([2 * coef[0], *coef[1:], -coef[0]], intercept))


MISTAKES = [
    ("factor of n = 40. The answer is optimal at n·lam", lambda: peer(lam=LAM * N)),
    ("factor of n = 40. The answer is optimal at lam/n", lambda: peer(lam=LAM / N)),
    ("factor of 2. The answer is optimal at 2·lam", lambda: peer(lam=LAM * 2)),
    ("factor of 2. The answer is optimal at lam/2", lambda: peer(lam=LAM / 2, tol=1e-5)),
    ("factor of 2n = 80. The answer is optimal at 2n·lam", lambda: peer(lam=LAM * 2 * N)),
    ("factor of 2n = 80. The answer is optimal at lam/(2n)", lambda: peer(lam=LAM / 2 / N)),
    ("penalty was ignored", unpenalized),
    ("intercept is penalized", penalized_intercept),
    ("intercept is missing. ", lambda: peer(intercept=False)),
    ("intercept is missing, while", lambda: (peer()[0], 0.0)),
    ("intercept is wrong", lambda: (peer()[0], Y.mean())),
    ("standardize=True", lambda: peer(X / SD, scale=SD)),
    ("left on that scale", lambda: peer((X - X.mean(axis=0)) / SD)),
    ("n − 1", lambda: peer(X / X.std(axis=0, ddof=1), scale=X.std(axis=0, ddof=1))),
    ("mixing weight is reversed", lambda: peer(mix=0.2)),
    ("lacks its ½", lambda: peer(lam=1.2 * LAM, mix=0.8 / 1.2)),
    ("not converged", lambda: peer(tol=0.1)),
    ("not converged", lambda: (0.99 * peer()[0], peer()[1])),
    ("Every coefficient is zero", lambda: peer(lam=1e3)),
]


@pytest.mark.parametrize(("expected", "mistake"), MISTAKES, ids=[text for text, _ in MISTAKES])
def test_each_mistake_is_named(expected, mistake):
    assert expected in cause(PROBLEM, mistake())


@pytest.mark.parametrize(
    ("expected", "options"),
    [
        ("not standardized", {"standardize": True}),
        ("weights were ignored", {"sample_weight": WEIGHTS}),
        ("an intercept was fitted", {"intercept": False}),
    ],
)
def test_an_ignored_option_is_named(expected, options):
    assert expected in cause(po.Problem(X, Y, po.ElasticNet(0.8), **options), peer())


def test_mistakes_in_other_forms_and_penalties():
    ridge = po.Problem(X, Y, po.Ridge())
    fit = ridge.solve(r=0.5)  # a solver that bounds ‖β‖², not ½‖β‖²
    assert "r/2" in cause(ridge, (fit.coef, fit.intercept), r=1.0)
    groups, ones = [[0, 1], [2, 3, 4]], np.column_stack([X, np.ones(N)])
    coef = po.Problem(ones, Y, po.GroupLasso([*groups, [5]]), intercept=False).solve(lam=LAM).coef
    assert "is penalized" in cause(po.Problem(X, Y, po.GroupLasso(groups)), (coef[:5], coef[5]))


@pytest.mark.parametrize("share", [1e-7, 0.3, 0.9, 0.99])
def test_coefficients_that_are_merely_shrunk_have_no_other_cause(cases, share):
    shrunk = [case for case in cases if case.coef.any() and case.name != "just below lam_max"]

    def solver(X, y, lam):
        coef = share * next(answers).coef
        return coef, y.mean() - X.mean(axis=0) @ coef

    answers = iter(shrunk)
    card = check_solver(solver, cases=shrunk, verbose=False)
    assert len(card.failures) > 15
    assert [score for score in card.failures if "not converged" not in score.note] == []


def test_a_fitted_logistic_regression_is_judged_and_an_early_stop_is_not_blamed_on_lam():
    def saga(X, y, lam):
        model = linear_model.LogisticRegression(C=1 / (lam * len(y)), solver="saga", tol=1e-10)
        return model.set_params(max_iter=3000, random_state=0).fit(X, y)

    found = {case.name: case for case in hard_cases(po.Ridge(), po.Logistic(), p=4)}
    assert check_solver(saga, cases=[found["plain"]], verbose=False).ok
    case = hard_cases(po.Lasso(), po.Logistic(), p=4)[0]
    start = np.log(case.y.mean() / (1 - case.y.mean()))
    assert "not converged" in cause(case.problem, (1e-9 * case.coef, start), lam=case.lam)


def test_the_message_gives_the_gap_and_the_worst_coordinate_first():
    coef, intercept = peer()
    with pytest.raises(AssertionError, match=r"(?s)relative gap \d.*error\nx3 "):
        assert_optimal(PROBLEM, coef + [0, 0, 0.01, 0.1, 0], intercept, lam=LAM)


def test_garbage_fails_the_assertion_and_a_bad_call_is_an_input_error():
    for coef in (np.full(5, np.nan), np.zeros(4), None, np.full(5, 1e99)):
        with pytest.raises(AssertionError):
            assert_optimal(PROBLEM, coef, lam=LAM)
    with pytest.raises(po.InputError):
        assert_optimal(PROBLEM, np.zeros(5))


@pytest.fixture(scope="module")
def cases():
    return hard_cases()


def test_hard_cases_meet_the_lasso_conditions(cases):
    for case in cases:
        centred = case.X - case.X.mean(axis=0)
        response = case.y - case.y.mean()
        slopes = centred.T @ (response - centred @ case.coef) / len(response)
        slack = 1e-9 * centred.std(axis=0) * response.std() + 1e-15 * case.lam
        assert np.all(np.abs(slopes) <= case.lam + slack), case
        assert np.all((np.abs(slopes - case.lam * np.sign(case.coef)) <= slack)[case.coef != 0])


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
def test_a_right_solver_scores_full_marks(cases, form, capsys):
    card = check_solver(lambda X, y, at: po.Problem(X, y).solve(**{form: at}), form=form)
    assert card.ok, card
    assert f"{len(cases)} of {len(cases)} cases passed" in capsys.readouterr().out


def test_cases_for_another_penalty_and_loss():
    found = hard_cases(po.GroupLasso([[0, 1], [2, 3]]), po.Logistic(), p=4)
    assert len(found) > 15
    assert all(set(case.y) == {0, 1} and case.X.shape[1] == 4 for case in found)


def test_least_angle_regression_fails_on_ties_and_coordinate_descent_does_not(cases):
    ties = [case for case in cases if case.name.startswith("ties")]
    lars = check_solver(lambda X, y, lam: linear_model.LassoLars(lam).fit(X, y), cases=ties)
    descent = check_solver(
        lambda X, y, lam: linear_model.Lasso(lam, tol=1e-12, max_iter=10**5).fit(X, y), cases=ties
    )
    assert descent.ok
    assert "wrong" in set(lars.to_frame()["verdict"])


def test_what_penopt_cannot_certify_is_neither_fatal_nor_a_pass(cases, monkeypatch):
    def give_up(*args, **options):
        raise po.NotConvergedError("no")

    monkeypatch.setattr(po.Problem, "certify", give_up)
    card = check_solver(lambda X, y, lam: cases[0], cases=cases[:1], verbose=False)
    assert not card.ok
    assert card.scores[0].verdict == "undecided"
    monkeypatch.setattr(po.Problem, "solve", give_up)
    with pytest.warns(UserWarning, match="left out"):
        assert hard_cases(p=4) == []


def complaining(X, y, lam):
    warnings.warn("did not converge", stacklevel=1)
    return np.ones(X.shape[1])


@pytest.mark.parametrize(
    ("solver", "verdict", "note"),
    [
        (lambda X, y, lam: 1 / 0, "raised", "ZeroDivisionError"),
        (lambda X, y, lam: None, "invalid", "None"),
        (lambda X, y, lam: ("<b>", 0), "invalid", "not a real number"),
        (lambda X, y, lam: X[0] * np.nan, "invalid", "NaN"),
        (lambda X, y, lam: X, "invalid", "shape"),
        (lambda X, y, lam: X.fill(0), "invalid", "changed X"),
        (lambda X, y, lam: X.resize(3, refcheck=False), "invalid", "changed X"),
        (lambda X, y, lam: X[0] * 1e99, "wrong", "not converged"),
        (complaining, "warned", "not converged"),
        (lambda X, y, lam: po.Problem(X, y).solve(lam=lam / 2), "wrong", "factor of 2"),
    ],
)
def test_a_broken_solver_is_scored(cases, solver, verdict, note, capsys):
    card = check_solver(solver, cases=cases[:1], verbose=False)
    assert not card
    assert card.scores[0].verdict == verdict
    assert note in card.scores[0].note
    assert "<b>" not in card._repr_html_()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40)])
def test_a_planted_lasso_has_its_support_conditioning_and_minimizer(shape, intercept):
    case = planted(po.Lasso(), *shape, support=[1, 5, 7], condition=50, intercept=intercept)
    assert list(np.flatnonzero(case.coef)) == [1, 5, 7]
    singular = np.linalg.svdvals(case.X - intercept * case.X.mean(axis=0))
    assert singular[0] / singular[singular > 1e-9][-1] == pytest.approx(50)
    model = linear_model.Lasso(case.lam, fit_intercept=intercept, tol=1e-14, max_iter=10**6)
    assert model.fit(case.X, case.y).coef_ == pytest.approx(case.coef, abs=1e-9)
    assert model.intercept_ == pytest.approx(case.intercept, abs=1e-9)


@pytest.mark.parametrize("shape", [(40, 12), (9, 12)])
@pytest.mark.parametrize(
    ("penalty", "support"),
    [
        (po.Ridge(), 3),
        (1e4 * po.ElasticNet(0.5), 0),
        (po.GroupLasso(np.arange(12).reshape(4, 3)), [3, 4, 5]),
        (po.Slope(np.linspace(2, 1, 12)), 2),
        (po.Lq(1.5), 4),
        (po.TrendFilter(1), None),
        (po.FusedLasso(0.1), [4, 5]),
        (po.Custom(lambda b: (cp.sum(b), [b >= 0]), lambda v, t: np.maximum(v - t, 0)), 3),
    ],
    ids=repr,
)
def test_planted_answers_are_found_again_in_every_form(penalty, support, shape):
    case = planted(penalty, *shape, support=support)
    for form in ("lam", "r") if support == 0 else ("lam", "r", "delta"):
        fit = case.problem.solve(**{form: getattr(case, form)})
        assert fit.coef == pytest.approx(case.coef, abs=1e-7)
    if isinstance(support, int):
        assert np.count_nonzero(case.coef) == support


@pytest.mark.parametrize(
    "options",
    [{"support": 21}, {"support": [0, 0]}, {"support": [-1]}, {"condition": 0.5}, {"lam": 0},
     {"penalty": po.Lq(0.5)}, {"penalty": po.TrendFilter(1), "support": 2}, {"n": 10**9}],
)  # fmt: skip
def test_what_cannot_be_planted_is_refused(options):
    with pytest.raises(po.InputError):
        planted(**options)
