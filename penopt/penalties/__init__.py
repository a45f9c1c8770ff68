"""Penalties Ω(β): immutable, with no strength of their own."""

from penopt.penalties.base import Penalty
from penopt.penalties.custom import Custom
from penopt.penalties.elastic_net import ElasticNet, Lasso, Ridge
from penopt.penalties.folded import MCP, SCAD
from penopt.penalties.generalized import GeneralizedLasso, GeneralizedRidge
from penopt.penalties.group import GroupLasso, SparseGroupLasso
from penopt.penalties.l0 import L0
from penopt.penalties.lq import Lq
from penopt.penalties.matrices import L21, NuclearNorm
from penopt.penalties.slope import LInf, Slope
from penopt.penalties.total_variation import TotalVariation
from penopt.penalties.trend import FusedLasso, TrendFilter

__all__ = [
    "Custom",
    "ElasticNet",
    "FusedLasso",
    "GeneralizedLasso",
    "GeneralizedRidge",
    "GroupLasso",
    "L0",
    "L21",
    "LInf",
    "Lasso",
    "Lq",
    "MCP",
    "NuclearNorm",
    "Penalty",
    "Ridge",
    "SCAD",
    "Slope",
    "SparseGroupLasso",
    "TotalVariation",
    "TrendFilter",
]
