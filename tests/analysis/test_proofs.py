"""Proofs against closed forms, against a search of all faces in fractions, and at work."""

import itertools
import json
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal, localcontext
from fractions import Fraction

import flint
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import hadamard

import penopt as po
from penopt.analysis import proofs
from penopt.cli import main
from penopt.model.records import Form
from penopt.testing import assert_optimal, check_solver, hard_cases

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 4))
Y = 1 + X @ [2, -1, 0, 0.3] + RNG.normal(size=20)
# XᵀX/n = I and Xᵀy/n = SLOPES, so that each solution is the prox of SLOPES.
ORTHOGONAL, SLOPES = hadamard(8)[:, 1:5] * 1.0, np.array([3.0, 4.0, -1.0, 0.5])
RESPONSE = 2 + ORTHOGONAL @ SLOPES + hadamard(8)[:, 7]
GROUPS = [[0, 1], [2, 3]]
fractions = np.frompyfunc(Fraction, 1, 1)


def assert_encloses(proof, truth):
    for low, high, text, value in zip(proof.lower, proof.upper, proof.decimal, truth, strict=True):
        assert Fraction(low) <= Fraction(value) <= Fraction(high)
        assert high - low <= 2 * np.spacing(max(-low, high))
        assert abs(Fraction(text) - Fraction(value)) * 10 ** (proof.digits - 1) <= abs(
            Fraction(value)
        )


def solve_fractions(matrix, right):
    table = np.column_stack([matrix, right])
    for k in range(len(table)):
        pivot = table[k] / table[k, k]
        table = table - np.outer(table[:, k], pivot)
        table[k] = pivot
    return table[:, -1]


def every_face(lam, alpha, weights=None):
    """Return the best minimizer of L + λ·Σ(α|β| + ½(1 − α)β²) over all sign patterns."""
    w = fractions(np.ones(len(Y)) if weights is None else weights)
    w, lam, alpha, best = w / w.sum(), Fraction(lam), Fraction(alpha), []
    Z, y = fractions(X) - w @ fractions(X), fractions(Y) - w @ fractions(Y)
    gram, slopes = (Z.T * w) @ Z + lam * (1 - alpha) * np.eye(4, dtype=int), (Z.T * w) @ y
    for signs in map(np.array, itertools.product((-1, 0, 1), repeat=4)):
        on, coef = signs != 0, fractions(np.zeros(4))
        coef[on] = solve_fractions(gram[on][:, on], (slopes - lam * alpha * signs)[on])
        best.append((coef @ gram @ coef / 2 - slopes @ coef + lam * alpha * abs(coef).sum(), coef))
    return min(best, key=lambda each: each[0])[1]


@pytest.mark.parametrize("alpha", [1, 0.3, 0])
@pytest.mark.parametrize("weights", [None, np.arange(20) % 3 * 0.7], ids=["plain", "weighted"])
def test_the_box_holds_the_best_of_all_faces(alpha, weights):
    truth = every_face(0.25, alpha, weights)
    r = (Fraction(alpha) * abs(truth) + (1 - Fraction(alpha)) * truth**2 / 2).sum()
    for design in (X, sparse.csr_array(X)):
        fit = po.Problem(design, Y, po.ElasticNet(alpha), sample_weight=weights).solve(lam=0.25)
        proof = fit.prove(60)
        assert_encloses(proof, truth)
        assert proof.unique and proof.lam == (0.25, 0.25) and r in proof.r


@pytest.mark.parametrize(
    ("penalty", "constraints", "truth", "r"),
    [
        (po.Lasso(), (), [2, 3, 0, 0], 5),  # a knot: the third column ties
        (po.Lasso([1, 0, 0.5, 1]), (), [2, 4, -0.5, 0], 2.25),
        (po.Lasso(), po.Bounds(0.25, 2.5), [2, 2.5, 0.25, 0.25], 5),
        (po.Ridge(), (), [1.5, 2, -0.5, 0.25], 3.28125),
        (po.Ridge(), po.LinearConstraint([1, -1, 0, 0], 0, 0), [1.75, 1.75, -0.5, 0.25], 3.21875),
        (po.TrendFilter(1), (), [3, 3, 0.25, 0.25], 2.75),
        (po.FusedLasso(), (), [2, 2, 0, 0], 6),
        (po.GeneralizedLasso(np.eye(4)[[0, 0, 3]]), (), [1, 4, -1, 0], 2),
        (po.Slope([2.5, 1, 0.5, 0.5]), (), [1.75, 1.75, -0.5, 0], 6.375),
        (po.LInf(), (), [3, 3, -1, 0.5], 3),
        (po.GroupLasso(GROUPS, [1, 2]), (), [Fraction(12, 5), Fraction(16, 5), 0, 0], 4),
    ],
    ids=repr,
)
def test_orthogonal_columns_give_the_prox(penalty, constraints, truth, r):
    problem = po.Problem(ORTHOGONAL, RESPONSE, penalty, constraints=constraints)
    for form in ({"lam": 1}, {"r": r}):
        proof = problem.solve(**form).prove(40)
        assert_encloses(proof, truth)
        assert 1 in proof.lam and r in proof.r and 2 in proof.intercept
        assert proof.unique is not False


def test_the_discrepancy_form_has_an_irrational_multiplier():
    proof = po.Problem(ORTHOGONAL, RESPONSE).solve(delta=4.125).prove(50)
    with localcontext(prec=70):
        lam = Decimal(3).sqrt()  # 2·L = 1 + 1.25 + 2λ²
        assert_encloses(proof, [3 - lam, 4 - lam, 0, 0])
    assert lam in proof.lam and proof.loss == (4.125, 4.125)


def test_standardizing_takes_exact_square_roots():
    x, y = np.array([[0.0], [1], [2]]), [0, 3, 6]
    with localcontext(prec=70):
        truth = 3 - 1 / (Decimal(2) / 3).sqrt()
    assert_encloses(po.Problem(x, y, standardize=True).solve(lam=1).prove(50), [truth])


@pytest.mark.parametrize(("loss", "ratio"), [(po.Logistic(), "5/3"), (po.Poisson(), "5/8")])
def test_likelihoods_match_their_closed_forms(loss, ratio):
    problem = po.Problem(np.ones((4, 1)), [1, 1, 1, 0], loss=loss, intercept=False)
    if isinstance(loss, po.Poisson):  # β < 0, so the mean is ȳ + λ
        problem = po.Problem(np.ones((4, 1)), [1, 0, 1, 0], loss=loss, intercept=False)
    with localcontext(prec=70):
        truth = (Decimal(ratio[0]) / Decimal(ratio[2])).ln()
    assert_encloses(problem.solve(lam=0.125).prove(50), [truth])


def test_the_quantile_loss_gives_an_order_statistic():
    problem = po.Problem(np.ones((4, 1)), [0.1, 0.7, 1.3, 9], loss=po.Quantile(), intercept=False)
    proof, tied = problem.solve(lam=0.125).prove(), problem.solve(lam=0.25).prove()
    assert_encloses(proof, [0.7])
    assert proof.unique and tied.unique is False and 0.1 <= tied.lower[0] <= 0.7
    between = problem.solve(r=0.5).prove()
    assert_encloses(between, [0.5])
    assert 0.25 in between.lam


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
@pytest.mark.parametrize("standardize", [False, True])
def test_duplicate_columns_are_proved_not_unique(form, standardize):
    single = po.Problem(X, Y, standardize=standardize)
    fit = single.solve(lam=0.25)
    strength = {form: {"lam": 0.25, "r": fit.r, "delta": fit.loss}[form]}
    one = single.solve(**strength).prove(30)
    problem = po.Problem(np.column_stack([X, X[:, 0]]), Y, standardize=standardize)
    two = problem.solve(**strength).prove(30)
    assert one.unique and two.unique is False and two.decimal[1:4] == one.decimal[1:]
    total = Fraction(two.decimal[0]) + Fraction(two.decimal[4])
    assert abs(total - Fraction(one.decimal[0])) < 1e-28


def test_lam_max_is_decided_to_the_last_bit():
    problem = po.Problem(np.column_stack([ORTHOGONAL, ORTHOGONAL[:, 1]]), RESPONSE)
    at = problem.solve(lam=4).prove()
    assert at.unique and at.decimal == ("0",) * 5  # the twins tie, but neither can move
    below = problem.solve(lam=math.nextafter(4, 0)).prove()
    assert below.unique is False and 2.0**-51 in below.r


def test_the_ends_of_the_correspondence():
    problem = po.Problem(X, Y)
    slack = problem.solve(r=100).prove()
    assert_encloses(slack, every_face(0, 1))
    assert slack.lam == (0, 0) and slack.unique
    for form in ({"r": 0}, {"delta": 100}, {"lam": math.inf}):
        null = problem.solve(**form).prove()
        assert null.decimal == ("0",) * 4 and null.r == (0, 0) and null.unique
    assert po.Problem(X[:3], Y[:3]).solve(lam=0).prove().unique is False


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("mistake", [lambda b: -b or 1.0, lambda b: 0.0], ids=["sign", "dropped"])
def test_a_wrong_face_is_never_proved_as_it_stands(column, mistake):
    problem = po.Problem(X, Y)
    fit = problem.solve(lam=0.25)
    guess = fit.coef.copy()
    guess[column] = mistake(guess[column])
    proof = proofs.prove(problem.coordinates.statement, Form("lam", 0.25), guess, 0.0, 0.25)
    assert_encloses(proof, every_face(0.25, 1))


@pytest.mark.parametrize(
    "penalty",
    [po.Slope([4, 3, 2, 1]), po.FusedLasso(), po.TrendFilter(2), po.SparseGroupLasso(GROUPS)],
    ids=repr,
)
@pytest.mark.parametrize("loss", [po.Squared(), po.Quantile(0.3)], ids=repr)
def test_a_start_from_another_strength_reaches_the_certified_fit(penalty, loss):
    problem = po.Problem(X, Y, penalty, loss)
    fit, other = problem.solve(lam=0.1), problem.solve(lam=0.2)
    statement = problem.coordinates.statement
    proof = proofs.prove(statement, Form("lam", 0.1), other.coef, other.intercept, 0.1)
    assert proof.lower == pytest.approx(fit.coef, abs=1e-7)
    assert proof.decimal == fit.prove().decimal


@pytest.mark.parametrize("alpha", [-1.5, 0.5, 1.5])
def test_generalized_regression(alpha):
    proof = po.generalized_regression(X, Y, 0.5, alpha).prove(40)
    assert_encloses(proof, every_face(0.25, alpha))
    assert proof.guarantee == ("local" if alpha < 0 else "global")


def test_a_bound_just_out_of_reach_is_not_proved():
    problem = po.Problem(ORTHOGONAL, RESPONSE)  # the least loss is 0.5
    form = Form("delta", math.nextafter(0.5, 0))
    with pytest.raises(po.NotProvedError, match="not proved"):
        proofs.prove(problem.coordinates.statement, form, SLOPES, 2.0, 1e-9)


@pytest.mark.parametrize(
    "parts",
    [
        {"loss": po.Huber()},
        {"penalty": po.L0()},
        {"penalty": po.Lq(1.5)},
        {"penalty": po.GroupLasso([[0, 1], [1, 2]])},
        {"penalty": type("Mine", (po.Lasso,), {})()},
        {"constraints": lambda beta: [beta >= 0]},
    ],
)
def test_what_is_not_covered_is_refused(parts):
    with pytest.raises(po.InputError, match="do not cover"):
        po.Problem(X, Y, **parts).solve(lam=0.1).prove()


def test_limits_are_refused_at_once():
    fit = po.Problem(RNG.normal(size=(5, 1001)), Y[:5], po.Ridge()).solve(lam=1)
    began = time.process_time()
    with pytest.raises(po.InputError, match="limited to 1,000 unknowns"):
        fit.prove()
    assert time.process_time() - began < 0.5
    for digits in (0, 1001, 2.5):
        with pytest.raises(po.InputError, match="digits"):
            fit.prove(digits)


def test_a_pickled_fit_holds_no_data():
    stored = pickle.dumps(po.Problem(X, Y).solve(lam=0.25))
    assert X[0, 0].tobytes() not in stored and Y[0].tobytes() not in stored
    with pytest.raises(po.InputError, match="training data"):
        pickle.loads(stored).prove()


def test_threads_leave_the_precision_alone():
    fit, before, truth = po.Problem(X, Y).solve(lam=0.25), flint.ctx.prec, every_face(0.25, 1)
    with ThreadPoolExecutor(4) as pool:
        for proof in pool.map(fit.prove, [1, 300, 20, 1000] * 4):
            assert_encloses(proof, truth)
    assert flint.ctx.prec == before


def test_cross_check_and_command(tmp_path, capsys):
    report = po.Problem(X, Y).cross_check(r=[1, 2], prove=True)
    assert report.ok and report.verdict == "proved equivalent" and "proved digits" in repr(report)
    assert list(report.to_frame()["proved_digits"]) == [16, 16]
    file = tmp_path / "data.csv"
    np.savetxt(file, np.column_stack([X, Y]), delimiter=",", header="a,b,c,d,y", comments="")
    assert main(["check", str(file), "--target", "y", "--lam", "0.25", "--prove", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["verdict"] == "proved equivalent" and printed["rows"][0]["proved_digits"] == 16


def test_agreement_without_a_proof_is_inconclusive(monkeypatch):
    def fail(*_):
        raise po.NotProvedError("the reason")

    monkeypatch.setattr(proofs, "prove", fail)
    report = po.Problem(X, Y).cross_check(lam=0.25, prove=True)
    assert report.verdict == "inconclusive" and "the reason" in report.rows[0].note


@pytest.mark.parametrize("digits", [1, 50])
def test_fixtures_store_proved_digits(tmp_path, digits):
    path = tmp_path / "case.json"
    written = po.export(po.Problem(X, Y), path, lam=0.25, digits=digits)
    assert po.load_fixture(path).decimal == written.decimal
    for text, value in zip(written.decimal, every_face(0.25, 1), strict=True):
        assert abs(Fraction(text) - value) * 10 ** (digits - 1) <= abs(value)


@pytest.mark.parametrize("damage", ["9." + "0" * 49 + "e+0", "2.0e+0", 2.0])
def test_damaged_digits_are_noticed(tmp_path, damage):
    po.export(po.Problem(X, Y), path := tmp_path / "case.json", lam=0.25, digits=50)
    document = json.loads(path.read_text())
    document["proof"]["coef"][0] = damage
    path.write_text(json.dumps(document))
    with pytest.raises(po.InputError, match="damaged.*proof"):
        po.load_fixture(path)


def test_right_digits_are_counted():
    problem, coef = po.Problem(ORTHOGONAL, RESPONSE), [2, 3 + 1.5e-11, 0, 0]
    assert_optimal(problem, coef, 2, lam=1, digits=11)
    with pytest.raises(AssertionError, match="11 right digits of 12"):
        assert_optimal(problem, coef, 2, lam=1, digits=12)

    def rounded(X, y, lam):
        fit = po.Problem(X, y).solve(lam=lam)
        return fit.coef * (1 + 5e-9), fit.intercept

    cases = [case for case in hard_cases(p=4) if case.name in ("plain", "duplicate columns")]
    card = check_solver(rounded, cases=cases, prove=True, verbose=False)
    assert [score.digits for score in card.scores] == [8, None] and "digits" in repr(card)


def test_extra_cases_reach_the_solver_and_match_their_proofs():
    def solver(X, y, lam, sample_weight=None, bounds=(None, None)):
        limits = po.Bounds(*bounds)
        return po.Problem(X, y, sample_weight=sample_weight, constraints=limits).solve(lam=lam)

    cases = hard_cases(extra="all")[26:]
    card = check_solver(solver, cases=cases, prove=True, verbose=False)
    assert len(cases) == 13 and card.ok
    assert min(score.digits for score in card.scores) >= 6, card
    with pytest.raises(po.InputError, match="extra takes"):
        hard_cases(extra=["heavy"])


def test_a_zero_that_no_kink_holds_is_written_with_its_bound(tmp_path):
    problem = po.Problem(
        [[-1.0], [1], [-2], [2], [1], [-1]], [0, 1, 0, 1, 0, 1], loss=po.Logistic()
    )
    proof = problem.solve(lam=0.05).prove()  # by symmetry the intercept is 0
    assert 0 in proof.intercept and proof.intercept_decimal.startswith("0e-")
    assert Decimal(proof.intercept_decimal).adjusted() < -200
    po.export(problem, tmp_path / "case.json", lam=0.05, digits=20)
    assert float(po.load_fixture(tmp_path / "case.json").intercept_decimal) == 0


def test_the_command_exports_digits_and_names_the_missing_extra(tmp_path, capsys, monkeypatch):
    file, output = tmp_path / "data.csv", tmp_path / "case.json"
    np.savetxt(file, np.column_stack([X, Y]), delimiter=",", header="a,b,c,d,y", comments="")
    words = ["export", str(file), "--target", "y", "--r", "1", "--digits", "30", "-o", str(output)]
    assert main(words) == 0
    assert abs(sum(abs(Fraction(text)) for text in po.load_fixture(output).decimal) - 1) < 1e-29
    monkeypatch.setattr(proofs, "find_spec", lambda name: None)
    assert main(words) == 2 and "penopt[proof]" in capsys.readouterr().err


def test_an_offset_moves_the_exact_solution():
    proof = po.Problem(ORTHOGONAL, RESPONSE, offset=2 * ORTHOGONAL[:, 0]).solve(lam=0.25).prove()
    assert list(map(float, proof.decimal)) == [0.75, 3.75, -0.75, 0.25]


@pytest.mark.parametrize("loss", [po.Gamma(), po.Poisson(), po.Quantile(0.3)], ids=repr)
def test_a_proof_with_an_offset_encloses_the_fit(loss):
    options = {"loss": loss, "offset": np.cos(Y), "sample_weight": np.arange(20) % 3}
    fit = po.Problem(X, np.exp(Y / 2), **options).solve(lam=0.05)
    assert fit.prove().correct_digits(fit.coef) >= 9


@pytest.mark.parametrize(
    "problem",
    [
        po.Problem(X, np.c_[Y, Y**2]),
        po.Problem(X, Y > 1, loss=po.Multinomial()),
        po.Problem(X, np.c_[np.abs(Y), Y > 0], loss=po.Cox()),
        po.Problem(X, Y, po.Lasso().around(SLOPES)),
    ],
    ids=["responses", "classes", "cox", "prior"],
)
def test_further_families_are_refused(problem):
    with pytest.raises(po.InputError, match="Proofs do not cover"):
        problem.solve(lam=0.1).prove()
