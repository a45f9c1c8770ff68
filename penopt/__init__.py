"""Penalized regression in Tikhonov, Ivanov and Morozov form, with certified answers."""

import importlib
from typing import TYPE_CHECKING, Any

from penopt.analysis.crosscheck import Report
from penopt.analysis.proofs import NotProvedError, Proof
from penopt.analysis.textbook import fista
from penopt.base.errors import (
    InfeasibleError,
    InputError,
    NotConvergedError,
    PenoptError,
    UnboundedError,
)
from penopt.base.face import Face
from penopt.certify.certificate import Certificate
from penopt.constraints import Bounds, LinearConstraint
from penopt.linalg.leastsquares import least_squares
from penopt.losses import (
    Cox,
    CustomLoss,
    Gamma,
    Huber,
    Logistic,
    Loss,
    Multinomial,
    Poisson,
    Quantile,
    Squared,
    SquareRoot,
)
from penopt.penalties import (
    L21,
    MCP,
    SCAD,
    Custom,
    ElasticNet,
    FusedLasso,
    GeneralizedLasso,
    GeneralizedRidge,
    GroupLasso,
    Lasso,
    LInf,
    Lq,
    NuclearNorm,
    Penalty,
    Ridge,
    Slope,
    SparseGroupLasso,
    TotalVariation,
    TrendFilter,
)
from penopt.problem import Problem
from penopt.results.fit import Fit
from penopt.results.interval import Interval
from penopt.results.path import Path

if TYPE_CHECKING:
    from penopt.analysis.diagnostics import collinearity, ridge_spectrum
    from penopt.distributed.compression import compress
    from penopt.fixtures import export, load_fixture
    from penopt.generalized import generalized_regression
    from penopt.penalties.l0 import L0
    from penopt.results.saved import load_model
    from penopt.selection import CrossValidation, Selection, WalkForward

__version__ = "0.1.0"

__all__ = [
    "generalized_regression",
    "collinearity",
    "ridge_spectrum",
    "WalkForward",
    "CrossValidation",
    "Selection",
    "L0",
    "compress",
    "export",
    "load_fixture",
    "load_model",
    "Bounds",
    "Certificate",
    "Cox",
    "Custom",
    "CustomLoss",
    "ElasticNet",
    "Face",
    "Fit",
    "FusedLasso",
    "Gamma",
    "GeneralizedLasso",
    "GeneralizedRidge",
    "GroupLasso",
    "Huber",
    "InfeasibleError",
    "InputError",
    "Interval",
    "L21",
    "LInf",
    "Lasso",
    "LinearConstraint",
    "Logistic",
    "Loss",
    "Lq",
    "MCP",
    "Multinomial",
    "NotConvergedError",
    "NotProvedError",
    "NuclearNorm",
    "Path",
    "Penalty",
    "PenoptError",
    "Poisson",
    "Problem",
    "Proof",
    "Quantile",
    "Report",
    "Ridge",
    "SCAD",
    "Slope",
    "SparseGroupLasso",
    "SquareRoot",
    "Squared",
    "TotalVariation",
    "TrendFilter",
    "UnboundedError",
    "fista",
    "least_squares",
]

# Loaded on first use, to keep a fresh process quick.
_LAZY = {
    "generalized_regression": "generalized",
    "collinearity": "analysis.diagnostics",
    "ridge_spectrum": "analysis.diagnostics",
    "WalkForward": "selection",
    "CrossValidation": "selection",
    "Selection": "selection",
    "L0": "penalties.l0",
    "compress": "distributed.compression",
    "export": "fixtures",
    "load_fixture": "fixtures",
    "load_model": "results.saved",
}
_LAZY_MODULES = ("conventions", "plots", "sklearn", "testing")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"penopt.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"penopt.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'penopt' has no attribute {name!r}")
