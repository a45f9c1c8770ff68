"""Kinlay's generalized regression: the elastic net with its mixing weight α set free."""

from penopt.generalized.holdout import Validation
from penopt.generalized.regression import alpha_max, generalized_regression
from penopt.generalized.results import GeneralizedFit, Profile

__all__ = ["GeneralizedFit", "Profile", "Validation", "alpha_max", "generalized_regression"]
