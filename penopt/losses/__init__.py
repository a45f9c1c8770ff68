"""Losses L(η) of the predictions."""

from penopt.losses.base import Loss
from penopt.losses.cox import Cox
from penopt.losses.custom import CustomLoss
from penopt.losses.likelihood import Gamma, Logistic, Poisson
from penopt.losses.multinomial import Multinomial
from penopt.losses.robust import Huber, Quantile
from penopt.losses.squared import Squared, SquareRoot

__all__ = [
    "Cox",
    "CustomLoss",
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "Poisson",
    "Quantile",
    "SquareRoot",
    "Squared",
]
