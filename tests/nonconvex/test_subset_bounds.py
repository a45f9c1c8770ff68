"""L0's lower bound and gap, against every subset in exact arithmetic on the raw data."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import penopt as po

N, P = 20, 5
exact = np.vectorize(Fraction, otypes=[object])


def draw(kind, size, seed):
    rng = np.random.default_rng(seed)
    X, z, noise = rng.normal(size=(N, P)), rng.normal(size=N), rng.normal(size=N)
    y = X[:, 2] + 0.3 * noise
    if kind == "pair":
        X[:, 1], y = X[:, 0] + size * z, y + 3 * z
    elif kind == "triple":
        X[:, 1], y = X[:, 0] + X[:, 3] + size * z, y + 3 * z
    elif kind == "rivals":  # three pairs span one plane, up to the rounding of the third column
        X[:, 1], X[:, 3], y = X[:, 0] + size * z, z, y + 5 * (z + X[:, 0])
    elif kind == "dominant":
        y = y + X[:, 0] / size
    elif kind == "means":
        X, y = (X + 1 / size) * 10.0 ** np.arange(-4, 6, 2), y + 1 / size
    elif kind == "powers":
        X = (1 / size + X[:, :1]) ** np.arange(1, P + 1)
    return X, y


def least_losses(X, y, weights):
    """Return the least loss with at most k columns, by exact Gram-Schmidt."""
    w = exact(weights) / Fraction(weights.sum())

    def without(vectors, pivot):
        square = (w * pivot) @ pivot
        return vectors - np.outer(pivot, (w * pivot) @ vectors) / square if square else vectors

    left = {(): without(exact(np.c_[X, y]), exact(np.ones(N)))}
    for k in range(1, P + 1):
        for chosen in itertools.combinations(range(P), k):
            left[chosen] = without(left[chosen[:-1]], left[chosen[:-1]][:, chosen[-1]])
    losses = {chosen: w @ rest[:, -1] ** 2 / 2 for chosen, rest in left.items()}
    for chosen in left:  # what is left of a dependent column is the rounding of the data
        block = np.c_[np.ones(N), X[:, list(chosen)]]
        if po.least_squares(block, y).rank <= len(chosen):
            del losses[chosen]
    return [min(loss for chosen, loss in losses.items() if len(chosen) <= k) for k in range(P + 1)]


def check(kind, size, seed):
    """Return how many of the fits were refused. Each other one must keep its promise."""
    X, y = draw(kind, size, seed)
    weights = 1.0 + np.arange(N) % 3 * (seed % 2)
    options = {"sample_weight": weights, "standardize": True} if seed % 2 else {}
    problem, least, refused = po.Problem(X, y, po.L0(), **options), least_losses(X, y, weights), 0
    forms = [("r", k) for k in range(P + 1)] + [("lam", 0.0), ("lam", 0.01), ("lam", 1.0)]
    for form, strength in [*forms, ("delta", 1.001 * float(least[3]))]:
        try:
            fit = problem.solve(**{form: strength})
        except po.NotConvergedError:
            refused += 1
            continue
        errors = exact(y) - exact(X) @ exact(fit.coef) - Fraction(fit.intercept)
        loss, used = exact(weights) @ errors**2 / Fraction(2 * weights.sum()), int(fit.r)
        if form == "r":
            own, best = loss, least[strength]
        elif form == "lam":
            price = Fraction(strength)
            own, best = loss + price * used, min(v + price * k for k, v in enumerate(least))
        else:
            own, best = used, next(k for k, value in enumerate(least) if value <= strength)
            assert loss <= strength
        assert fit.lower_bound <= best, (form, strength)
        assert own - best <= Fraction(fit.gap) * max(own, 1e-18 * (y**2).mean()), (form, strength)
        assert fit.gap <= 1e-6
        assert fit.loss == pytest.approx(float(loss), rel=1e-12)
    return refused


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        *itertools.product(["pair", "triple", "rivals", "dominant", "means"], [1e-2, 1e-6, 1e-9]),
        ("rivals", 1e-8),
        ("powers", 0.1),
        ("powers", 0.03),
    ],
)
def test_every_form_is_solved_within_its_gap(kind, size, seed):
    assert not check(kind, size, seed)


@pytest.mark.parametrize(
    ("kind", "size"), [("pair", 1e-11), ("triple", 1e-12), ("rivals", 1e-11), ("powers", 1e-3)]
)
def test_columns_closer_than_the_search_can_tell_allow_only_smaller_subsets(kind, size):
    assert 0 < check(kind, size, 0) < 9
    problem = po.Problem(*draw(kind, size, 0), po.L0())
    assert problem.solve(r=1).gap < 1e-6
    for question in (lambda: problem.solve(r=P), lambda: problem.lam_max, lambda: problem.r_max):
        with pytest.raises(po.NotConvergedError, match="nearly, but not exactly, dependent"):
            question()


def test_certify_sees_a_missing_column_beside_a_dominant_one():
    X, y = draw("dominant", 1e-8, 0)
    problem = po.Problem(X, y, po.L0())
    one, two = problem.solve(r=1), problem.solve(r=2)
    assert problem.certify(two.coef, two.intercept, r=2)
    verdict = problem.certify(one.coef, one.intercept, r=2)
    assert not verdict and verdict.gap == pytest.approx(1 - two.loss / one.loss)
