"""Losses L(η) of the predictions."""

from penopt.losses.base import Loss
from penopt.losses.likelihood import Logistic, Poisson
from penopt.losses.robust import Huber, Quantile
from penopt.losses.squared import Squared, SquareRoot

__all__ = ["Huber", "Logistic", "Loss", "Poisson", "Quantile", "SquareRoot", "Squared"]
