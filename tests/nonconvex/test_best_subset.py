"""L0 against enumeration of all subsets, and against R's leaps."""

import itertools
import math
import pickle

import numpy as np
import pytest
from reference import dataset, expected, needs_reference, table
from scipy import sparse

import penopt as po
from penopt.nonconvex import search, tree

KINDS = ["plain", "correlated", "duplicates", "dummies", "wide", "scales", "exact", "orthogonal"]


def draw(kind, seed, p=9):
    rng = np.random.default_rng(seed)
    n = 7 if kind == "wide" else 25
    X = rng.normal(size=(n, p))
    if kind == "correlated":
        X = X * 1e-4 + rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    elif kind == "duplicates":
        X[:, 3], X[:, 4], X[:, 5], X[:, 6] = -2 * X[:, 0], X[:, 1] + X[:, 2], 0.0, 7.0
    elif kind == "dummies":
        X[:, :4] = np.eye(4)[np.arange(n) % 4]
    elif kind == "orthogonal":
        X = np.linalg.qr(X - X.mean(axis=0))[0] + 0.02 * X
    y = X @ (rng.normal(size=p) * (rng.random(p) < 0.5)) + (kind != "exact") * rng.normal(size=n)
    if kind == "scales":
        X, y = (X + 1e3) * 10.0 ** rng.uniform(-8, 8, p), y * 1e-7
    return X, y


def enumerated(X, y):
    """The least loss with at most k columns, for every k."""
    X, y = X - X.mean(axis=0), y - y.mean()
    X = X / np.where(X.any(axis=0), np.linalg.norm(X, axis=0), 1)

    def loss(chosen):
        block = X[:, list(chosen)]
        return np.mean((y - block @ np.linalg.lstsq(block, y, rcond=1e-11)[0]) ** 2) / 2

    columns = range(X.shape[1])
    return np.array(
        [min(map(loss, itertools.combinations(columns, k))) for k in range(len(columns) + 1)]
    )


def loss_of(fit, X, y):
    return np.mean((y - fit.predict(X)) ** 2) / 2


@pytest.mark.parametrize("seeded, seed", [(True, 0), (False, 1)], ids=["seeded", "tree alone"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_matches_enumeration(kind, seeded, seed, monkeypatch):
    if not seeded:  # good starting subsets would hide a faulty tree
        monkeypatch.setattr(search.Search, "_seed", lambda *_: None)
        monkeypatch.setattr(tree, "_WAITING", 200)
        monkeypatch.setattr(tree, "_BATCH", 150)
    X, y = draw(kind, seed)
    truth, problem = enumerated(X, y), po.Problem(X, y, po.L0())
    sizes, close = np.arange(len(truth)), {"rel": 1e-8, "abs": 1e-12 * truth[0]}
    assert problem.path(r=sizes).loss == pytest.approx(truth, **close)
    for k in sizes:
        fit = problem.solve(r=k)
        assert np.count_nonzero(fit.coef) == fit.r <= k
        assert loss_of(fit, X, y) == pytest.approx(truth[k], **close)
        assert fit.is_global
    for share in (0.3, 0.03, 1e-3, 1e-5):
        lam, delta = share * truth[0], truth[-1] + share * (truth[0] - truth[-1])
        fit = problem.solve(lam=lam)
        assert fit.loss + lam * fit.r == pytest.approx((truth + lam * sizes).min(), **close)
        fit, least = problem.solve(delta=delta), np.argmax(truth <= delta)
        assert (fit.r, fit.loss) == (least, pytest.approx(truth[least], **close))
    assert problem.r_max == np.argmax(truth <= truth[-1] + 1e-12 * truth[0])
    assert problem.lam_max == pytest.approx(((truth[0] - truth[1:]) / sizes[1:]).max())


@pytest.mark.parametrize("case", expected("leaps_best_subset")["cases"], ids=lambda c: c["k"])
def test_leaps(case):
    X, y = dataset(case)
    if case["rows"] != "all":
        train = table(case["data"])["train"].to_numpy() == 1
        X, y = X[train], y[train]
    problem, scale = po.Problem(X, y, po.L0()), 2 * len(y)
    fit, interval = problem.solve(r=case["k"]), problem.lam_for(case["k"])
    assert np.flatnonzero(fit.coef).tolist() == case["support_index"]
    assert fit.coef[case["support_index"]] == pytest.approx(case["coef_on_support"], rel=1e-9)
    assert (fit.intercept, scale * fit.loss) == pytest.approx((case["intercept"], case["rss"]))
    assert fit.unique
    if case["l0_penalty_interval"] is None:
        assert interval.empty and math.isnan(fit.lam)
    else:
        assert scale * np.array(interval) == pytest.approx(case["l0_penalty_interval"], rel=1e-9)
        assert fit.lam == pytest.approx(interval.lo)


@needs_reference
def test_64_columns_match_all_triples_and_improve_with_size():
    X, y = dataset({"data": "diabetes64.csv.gz", "target": "y"})
    path = po.Problem(X, y, po.L0()).path(r=[3, 6])
    A, b = X - X.mean(axis=0), y - y.mean()
    triples = np.array(list(itertools.combinations(range(64), 3)))
    grams, products = (A.T @ A)[triples[:, :, None], triples[:, None]], (b @ A)[triples]
    gains = np.vecdot(np.linalg.solve(grams, products[..., None])[..., 0], products)
    assert path.loss[0] == pytest.approx((b @ b - gains.max()) / (2 * len(y)))
    assert path.loss[1] < path.loss[0]


@pytest.fixture
def hidden_pair():
    """Two columns that are nearly useless alone and fit y together, so no λ selects one."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 5))
    X[:, 1] = X[:, 0] + 0.05 * rng.normal(size=40)
    return X, 20 * (X[:, 1] - X[:, 0]) + 0.1 * rng.normal(size=40)


def test_a_size_that_no_lam_selects_is_explained(hidden_pair):
    problem, truth = po.Problem(*hidden_pair, po.L0()), enumerated(*hidden_pair)
    jump = (truth[0] - truth[2]) / 2
    assert problem.lam_for(1).empty and problem.lam_for(2.5).empty
    assert problem.lam_for(0) == (pytest.approx(jump), math.inf)
    assert problem.lam_for(9) == (0, 0)
    assert problem.r_for(jump) == (0, 2) and problem.r_for(0.9 * jump) == (2, 2)
    assert problem.r_for(0) == (5, math.inf)
    report = problem.cross_check(r=[1, 2])
    assert [row.verdict for row in report.rows] == ["not equivalent", "agree"]
    assert not report.ok
    assert f"at λ = {jump:.6g} the penalized solution jumps from r = 0 to r = 2" in repr(report)
    assert problem.cross_check(lam=[0, jump / 2, jump, 2 * jump, math.inf]).ok
    assert np.isnan(problem.path().lam[:3]).tolist() == [False, True, False]


def test_cross_check_catches_a_search_that_misses(monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 6))
    X[:, 1] = X[:, 0] + 0.01 * rng.normal(size=40)
    y = 100 * (X[:, 1] - X[:, 0]) + X[:, 2:] @ [0.9, 0.7, 0.5, 0.4]
    monkeypatch.setattr(tree.Tree, "search", lambda self: None)
    monkeypatch.setattr(search.Incumbents, "exchange", lambda *_: ())
    assert po.Problem(X, y, po.L0()).cross_check().verdict == "disagree"


def test_factors_weights_and_storage():
    X, y = draw("plain", 3)
    counts = np.arange(25) % 3
    truth = enumerated(X.repeat(counts, axis=0), y.repeat(counts))
    problem = po.Problem(
        sparse.csr_array(X), y, 0.1 * po.L0(), 2 * po.Squared(), sample_weight=counts,
        standardize=True,
    )  # fmt: skip
    assert problem.solve(r=0.3).loss == pytest.approx(2 * truth[3])
    fit = pickle.loads(pickle.dumps(problem.solve(lam=1.0)))
    assert fit.loss + fit.r == pytest.approx((2 * truth + 0.1 * np.arange(10)).min())
    assert 1.0 in problem.lam_for(fit.r)
    through_origin = po.Problem(X, y + 5, po.L0(), intercept=False).solve(r=9)
    assert through_origin.coef == pytest.approx(np.linalg.lstsq(X, y + 5)[0])


def test_certify(hidden_pair):
    problem = po.Problem(*hidden_pair, po.L0())
    one, two, three = (problem.solve(r=k) for k in (1, 2, 3))
    for form in ({"r": 2}, {"lam": 0.01}, {"delta": 0.05}):
        verdicts = [problem.certify(f.coef, f.intercept, **form).ok for f in (one, two, three)]
        assert verdicts == [False, True, False]
    assert not problem.certify(two.coef * 1.001, two.intercept, r=2)


def test_ties_are_not_unique():
    X, y = draw("plain", 0)
    assert po.Problem(X, y, po.L0()).solve(r=3).unique is True
    assert po.Problem(np.hstack([X, -X]), y, po.L0()).solve(r=3).unique is False
    assert po.Problem(np.eye(4), [3, 2, 2, 1], po.L0(), intercept=False).solve(r=2).unique is False


def test_30_orthogonal_columns_of_equal_worth():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 30)))[0]
    fit = po.Problem(X, X.sum(axis=1), po.L0(), intercept=False).solve(r=15)
    assert fit.loss == pytest.approx(15 / 80)


@pytest.mark.parametrize("shape", [(300, 120, 12), (30, 700, 2)])
def test_planted_subsets_among_many_columns(shape):
    n, p, k = shape
    X = np.random.default_rng(0).normal(size=(n, p))
    fit = po.Problem(X, X[:, -k:].sum(axis=1) + 0.01 * np.cos(np.arange(n)), po.L0()).solve(r=k)
    assert np.flatnonzero(fit.coef).tolist() == list(range(p - k, p))


def test_the_bound_holds_wherever_the_clock_stops(monkeypatch):
    X, y = draw("correlated", 2, p=10)
    optimum, bounds = enumerated(X, y)[5], []
    monkeypatch.setattr(search.Search, "_seed", lambda *_: None)
    monkeypatch.setattr(tree, "_WAITING", 50)
    for ticks in range(0, 200, 3):
        clock = iter(range(ticks))

        def tick(self, work, clock=clock):
            if next(clock, None) is None:
                raise search.OutOfTime

        monkeypatch.setattr(search.Search, "_tick", tick)
        try:
            po.Problem(X, y, po.L0()).solve(r=5, time_limit=60)
        except po.NotConvergedError as error:
            assert error.lower_bound <= optimum * (1 + 1e-9) <= error.fit.loss * (1 + 2e-9)
            assert not error.fit.is_global
            bounds.append(error.lower_bound)
    assert bounds[-1] > bounds[0] > 0


def test_a_hopeless_search_is_refused_or_timed(monkeypatch):
    rng = np.random.default_rng(0)
    problem = po.Problem(rng.normal(size=(150, 100)), rng.normal(size=150), po.L0())
    with pytest.raises(po.NotConvergedError, match="none is below") as caught:
        problem.solve(r=25, time_limit=0.1)
    assert 0 < caught.value.fit.gap < 1 and caught.value.fit.r <= 25
    monkeypatch.setattr(search, "_ATTEMPT", 1e6)
    with pytest.raises(po.InputError, match="r ≤ 6.*time_limit"):
        problem.solve(r=25)


def test_refusals_name_a_remedy(hidden_pair):
    problem = po.Problem(*hidden_pair, po.L0())
    for form in ({"r": -1}, {"delta": 1e-9}):
        with pytest.raises(po.InfeasibleError):
            problem.solve(**form)
    for message, call in {
        "squared loss": lambda: po.Problem(*hidden_pair, po.L0(), po.Huber(1.0)),
        "constraints": lambda: po.Problem(*hidden_pair, po.L0(), constraints=[po.Bounds(0)]),
        'solver="auto"': lambda: problem.solve(r=1, solver="scs"),
        "no CVXPY model": lambda: problem.to_cvxpy(r=1),
        "knots": problem.knots,
    }.items():
        with pytest.raises(po.InputError, match=message):
            call()


def test_wide_data_is_interpolated_without_a_search():
    X, y = draw("wide", 0, p=200)
    fit = po.Problem(X, y, po.L0()).solve(lam=0)
    assert fit.predict(X) == pytest.approx(y) and fit.r <= 6 and fit.unique is False


def test_constant_data():
    fit = po.Problem(np.ones((5, 2)), np.arange(5.0), po.L0()).solve(r=1)
    assert (fit.r, fit.intercept) == (0, 2)
    assert not po.Problem(np.eye(5), np.ones(5), po.L0()).path().coef.any()
