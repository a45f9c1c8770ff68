"""The cross-check: three independent solves of each problem, compared."""

from penopt.crosscheck.compare import cross_check
from penopt.crosscheck.report import Report

__all__ = ["Report", "cross_check"]
