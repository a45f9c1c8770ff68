"""Referee a penalty, a loss or a solver, from pytest or any other runner."""

from penopt.fixtures import export, load_fixture
from penopt.testing.cases import Case, hard_cases
from penopt.testing.loss_checks import check_loss
from penopt.testing.optimality import assert_optimal
from penopt.testing.penalty_checks import check_penalty
from penopt.testing.planting import planted
from penopt.testing.scorecard import Score, Scorecard, check_solver

__all__ = [
    "Case",
    "Score",
    "Scorecard",
    "assert_optimal",
    "check_loss",
    "check_penalty",
    "check_solver",
    "export",
    "hard_cases",
    "load_fixture",
    "planted",
]
