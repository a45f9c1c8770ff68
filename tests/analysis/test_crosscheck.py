"""The cross-check and the certificate can fail, and say why."""

import numpy as np
import pytest
from samples import regression

import penopt as po
from penopt.analysis.crosscheck import legs
from penopt.base.run import OutOfTime
from penopt.conic import scaled
from penopt.model import coordinates


class OffByATenthOfAPercent(po.Lasso):
    def prox(self, v, step):
        return super().prox(v, 1.001 * step)


@pytest.mark.parametrize("shape", [(41, 7), (30, 200), (400, 80)])
@pytest.mark.parametrize("penalty", [po.Lasso(), po.Ridge(), po.ElasticNet(0.5)], ids=repr)
def test_default_grid_agrees_and_the_dual_returns_lam(penalty, shape):
    report = po.Problem(*regression(*shape), penalty).cross_check()
    frame = report.to_frame()
    assert report.ok
    assert frame["lam_dual"].to_numpy() == pytest.approx(frame["lam"], rel=1e-5)
    assert str(report).count("agree") == len(frame) + 1


@pytest.mark.parametrize("share", [0.5, 1e-2, 1e-5])
def test_a_prox_slightly_off_is_named(share):
    X, y = regression()
    report = po.Problem(X, y, OffByATenthOfAPercent()).cross_check(
        lam=share * po.Problem(X, y).lam_max
    )
    assert (report.verdict, report.rows[0].off) == ("disagree", ("fista",))


def test_a_fault_in_the_built_in_prox_is_named_and_never_certified(monkeypatch):
    X, y = regression(30, 100)
    truth, right = po.Problem(X, y).solve(lam=0.2), po.Lasso.prox
    monkeypatch.setattr(po.Lasso, "prox", lambda self, v, step: right(self, v, 1.001 * step))
    problem = po.Problem(X, y)
    assert problem.cross_check(lam=0.2).rows[0].off == ("fista",)
    assert problem.solve(lam=0.2, solver="fista").coef == pytest.approx(truth.coef, abs=1e-10)


def test_a_misscaled_dual_is_named(monkeypatch):
    right = scaled._penalty_bound

    def doubled(*arguments):
        bound, factor = right(*arguments)
        return bound, 2 * factor

    monkeypatch.setattr(scaled, "_penalty_bound", doubled)
    report = po.Problem(*regression()).cross_check(lam=0.1)
    assert (report.verdict, report.rows[0].off) == ("disagree", ("ivanov",))


def test_a_leg_that_stops_short_is_inconclusive(monkeypatch):
    right = legs.fista.solve
    monkeypatch.setattr(legs.fista, "solve", lambda *arguments: right(*arguments[:-1], 3))
    report = po.Problem(*regression()).cross_check(lam=0.1)
    assert (report.ok, report.verdict, report.rows[0].off) == (False, "inconclusive", ("fista",))


def test_duplicate_columns_agree_on_fitted_values():
    X, y = regression()
    assert po.Problem(np.c_[X, X[:, :2]], y).cross_check(r=[0.0, 0.5, 2.0, 100.0]).ok


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
def test_certify_measures_the_true_excess(form):
    X, y = regression()
    problem = po.Problem(X, y)
    fit = problem.solve(lam=0.1)
    strength = {form: {"lam": 0.1, "r": fit.r, "delta": fit.loss}[form]}
    assert problem.certify(fit.coef, fit.intercept, **strength)
    for coef, intercept in [(0.9999 * fit.coef, fit.intercept), (1.0001 * fit.coef, fit.intercept),
                            (fit.coef, fit.intercept + 1e-3)]:  # fmt: skip
        assert not problem.certify(coef, intercept, **strength)
    coef = 0.9 * fit.coef
    objective = np.mean((y - X @ coef - fit.intercept) ** 2) / 2 + 0.1 * np.abs(coef).sum()
    excess = 1 - (fit.loss + 0.1 * fit.r) / objective
    assert problem.certify(coef, fit.intercept, lam=0.1).gap == pytest.approx(excess, rel=1e-6)


def test_certify_accepts_any_of_many_optima():
    X, y = regression()
    fit = po.Problem(X, y).solve(lam=0.1)
    doubled = po.Problem(np.c_[X, X], y)
    assert doubled.certify(np.r_[0.3 * fit.coef, 0.7 * fit.coef], fit.intercept, lam=0.1)
    assert not doubled.certify(np.r_[-0.3 * fit.coef, 1.3 * fit.coef], fit.intercept, lam=0.1)


def centred_off(right):
    return lambda design, y, *rest: right(design, y + 0.01, *rest)


def with_the_sample_deviation(right):
    def standardized(X, *rest):
        design, deviations = right(X, *rest)
        factors = np.full(len(deviations), (41 / 40) ** 0.5)
        return design.divided(factors), deviations * factors

    return standardized


def with_other_bounds(limit):
    return lambda right: lambda _, *rest: right((po.Bounds(-limit, limit),), *rest)


@pytest.mark.parametrize(
    ("name", "fault", "finding"),
    [
        ("Model", centred_off, "has the loss"),
        ("standardized", with_the_sample_deviation, "has the penalty"),
        ("constraint_terms", with_other_bounds(0.45), "reaches the objective"),
        ("constraint_terms", with_other_bounds(0.55), "breaks a constraint"),
    ],
)
def test_a_fault_that_all_legs_share_is_found_by_the_plain_model(monkeypatch, name, fault, finding):
    def checked():
        problem = po.Problem(*regression(), constraints=po.Bounds(-0.5, 0.5), standardize=True)
        return problem.cross_check(lam=0.1)

    assert checked().ok
    monkeypatch.setattr(coordinates, name, fault(getattr(coordinates, name)))
    report = checked()
    assert (report.verdict, report.rows[0].off) == ("disagree", ("plain",))
    assert finding in str(report)


def test_a_dual_that_differs_from_lam_is_explained_by_the_interval():
    problem = po.Problem(*regression(), loss=po.Quantile(0.5))
    valid = problem.lam_for(problem.solve(lam=0.05).r)
    report = problem.cross_check(lam=valid.lo + 0.01 * (valid.hi - valid.lo))
    assert report.ok and f"every λ in {valid}" in repr(report)


def test_rows_that_finished_before_the_time_limit_are_reported(monkeypatch):
    right = legs.Leg.solve

    def slow(leg, form):
        if form == ("lam", 0.1):
            raise OutOfTime
        return right(leg, form)

    monkeypatch.setattr(legs.Leg, "solve", slow)
    report = po.Problem(*regression()).cross_check(lam=[0.1, 0.5], time_limit=60)
    assert [row.verdict for row in report.rows] == ["inconclusive", "agree"]
    assert "time_limit" in str(report) and not report.ok
