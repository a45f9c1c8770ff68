"""The plots show the numbers of their results, on the axes given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import penopt as po
from penopt import plots

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(40, 2)) @ [[1, 0.5], [0, 1]], columns=["_hidden", "$a^$ b"])
y = X @ [2.0, 0.7] + rng.normal(size=40)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # "$a^$" fails here if it is read as a formula


def line(ax, start):
    return next(each for each in ax.lines if each.get_label().startswith(start)).get_xydata()


@pytest.mark.parametrize("against", ["lam", "r"])
def test_path(ax, against):
    path = po.Problem(X, y).path(lam=[0.1, 0.0, 1.0])
    assert path.plot(ax, against=against) is ax
    order = np.argsort(getattr(path, against))
    assert ax.lines[-1].get_xdata() == pytest.approx(getattr(path, against)[order])
    assert ax.lines[-1].get_ydata() == pytest.approx(path.coef[order, 1])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(X)


def test_cross_check(ax):
    report = po.Problem(X, y).cross_check(lam=[0.1, 0.5])
    assert report.plot(ax) is ax
    for leg in ("Tikhonov", "Ivanov", "FISTA"):
        assert line(ax, leg) == pytest.approx(np.array([row[:2] for row in report.rows]), rel=1e-5)


def test_cross_check_marks_an_r_without_lam(ax):
    po.Problem(X, y, po.L0()).cross_check(r=[1, 1.5]).plot(ax)
    assert line(ax, "no λ")[0, 1] == 1.5


def test_cross_validation(ax):
    result = po.Problem(X, y).cross_validate(size=6)
    assert result.plot(ax) is ax
    assert line(ax, "mean")[::-1, 1] == pytest.approx(result.mean)
    assert line(ax, "one-standard")[0, 0] == result.strength_1se


def test_profile(ax):
    result = po.generalized_regression(X, y, lam=0.1, alpha=(-1, 2))
    assert plots.plot_profile(result, ax) is ax
    assert line(ax, "V")[:, 1].min() == pytest.approx(line(ax, "chosen")[0, 1])


@pytest.mark.parametrize("penalty", [po.Lasso(), po.Ridge(), po.Lq(0.5)], ids=repr)
def test_the_ball_and_the_contour_meet_at_the_solution(ax, penalty):
    problem = po.Problem(X * [1, 10], y, penalty, standardize=True)
    assert plots.plot_geometry(problem, ax, r=1.0) is ax
    fit, centred = problem.solve(r=1.0), ((X - X.mean()) * [1, 10]).to_numpy()
    centred = centred / centred.std(axis=0)
    ball, contour = (ax.collections[k].get_paths()[0].vertices for k in (1, -1))
    assert penalty.value(ball) == pytest.approx(1.0, rel=0.05)
    losses = np.mean((contour @ centred.T - (y - y.mean()).to_numpy()) ** 2, axis=1) / 2
    assert losses == pytest.approx(fit.loss, rel=1e-3)
    assert line(ax, "least")[0] == pytest.approx(np.linalg.lstsq(centred, y)[0], rel=1e-3)


@pytest.mark.parametrize("standardize", [False, True])
def test_ridges_ball_is_a_circle_on_the_page(ax, standardize):
    plots.plot_geometry(po.Problem(X * [1, 10], y, po.Ridge(), standardize=standardize), ax, r=1.0)
    ax.figure.draw_without_rendering()
    ball = ax.transData.transform(ax.collections[1].get_paths()[0].vertices)
    radii = np.linalg.norm(ball - ax.transData.transform([0, 0]), axis=1)
    assert radii == pytest.approx(radii.mean(), rel=0.01)
    assert np.ptp(ball, axis=0) == pytest.approx(2 * radii.mean(), rel=0.01)


def test_a_standardized_path_is_drawn_in_standardized_units(ax):
    raw = X * [1, 1000]
    path = po.Problem(raw, y, standardize=True).path(lam=[0.1, 0.5])
    same = po.Problem(X / X.std(ddof=0), y).path(lam=[0.1, 0.5])
    assert path.plot(ax).lines[-1].get_ydata() == pytest.approx(same.coef[:, 1])
    assert ax.get_ylabel() == "standardized coefficient"


@pytest.mark.parametrize("penalty", [po.L0(), 0.3 * po.L0(), po.Lasso()], ids=repr)
def test_only_solutions_that_move_continuously_are_joined(ax, penalty):
    problem, style = po.Problem(X, y, penalty), "-" if penalty.convex else "None"
    assert problem.path().plot(ax).lines[-1].get_linestyle() == style
    problem.cross_check(lam=[0.01, 100]).plot(ax)
    (pairs,) = (each for each in ax.lines if each.get_label() == "certified pairs")
    assert pairs.get_linestyle() == style


def test_bad_arguments(ax):
    problem = po.Problem(X, y)
    with pytest.raises(po.InputError, match="against"):
        problem.path(size=2).plot(ax, against="delta")
    for columns in ((0, 0), (0, 2), ("_hidden", "other"), 1):
        with pytest.raises(po.InputError, match="columns"):
            plots.plot_geometry(problem, ax, r=1, columns=columns)


@pytest.mark.parametrize("criterion", ["bic", "lcurve"])
def test_selection(ax, criterion):
    choice = po.Problem(X, y, po.Ridge()).select(criterion)
    assert choice.plot(ax) is ax
    best = choice.best
    point = (best.loss, best.r) if criterion == "lcurve" else (best.lam, choice.score.min())
    assert line(ax, "chosen")[0] == pytest.approx(point)
    assert ax.get_title().split() == (choice.caveat or "").split()


def test_picard(ax):
    left, singular, _ = np.linalg.svd(X, full_matrices=False)
    assert plots.plot_picard(po.conventions.tikhonov(X, y), ax, lam=4) is ax
    assert line(ax, "singular")[:, 1] == pytest.approx(singular)
    assert line(ax, "|uᵀy|")[:, 1] == pytest.approx(np.abs(y @ left))
    with pytest.raises(po.InputError, match="Picard"):
        plots.plot_picard(po.Problem(X, y), ax)


def test_a_path_of_matrices_shows_row_norms_or_one_response(ax):
    problem = po.Problem(X, pd.DataFrame({"u": y, "$v^$": y**2}), po.L21())
    path = problem.path(lam=[0.01, 0.1])
    assert path.plot(ax).lines[-1].get_ydata() == pytest.approx(np.hypot(*path.coef[:, 1].T))
    drawn = plots.plot_path(path, ax, response="$v^$").lines[-1]
    assert drawn.get_ydata() == pytest.approx(path.coef[:, 1, 1])
    with pytest.raises(po.InputError, match="no response 'w'"):
        plots.plot_path(path, ax, response="w")
    with pytest.raises(po.InputError, match="one response"):
        plots.plot_geometry(problem, ax, lam=0.1)


@pytest.mark.parametrize(
    "parts",
    [
        {"y": y, "offset": 2 * X.iloc[:, 0]},
        {"y": np.c_[np.exp(np.sin(9 * y) - y / 4), y < 2], "loss": po.Cox()},
    ],
)
def test_the_least_loss_is_the_unpenalized_fit(ax, parts):
    plots.plot_geometry(problem := po.Problem(X, **parts), ax, r=0.3)
    assert line(ax, "least loss")[0] == pytest.approx(problem.solve(lam=0).coef, abs=1e-4)
