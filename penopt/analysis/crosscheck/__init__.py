"""The cross-check: three independent solves of each problem, compared."""

from penopt.analysis.crosscheck.compare import cross_check
from penopt.analysis.crosscheck.report import Report

__all__ = ["Report", "cross_check"]
