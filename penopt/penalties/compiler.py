"""Compile a penalty's CVXPY expression into native terms, and check the result by its values."""

from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Expression, Matrix
from penopt.base.errors import InputError
from penopt.expressions import cvx
from penopt.expressions.affine import Affine, Symbols, Unrecognized
from penopt.expressions.limits import Limits, read_limits, sign_limits
from penopt.expressions.programs import split_model
from penopt.expressions.samples import assigned, require_same, sample_scales
from penopt.expressions.summands import Summands
from penopt.penalties.assembly import Assembly
from penopt.penalties.base import Penalty


class Compiled(NamedTuple):
    """Ω(β) is the least ``penalty`` over the unknowns x within the ``limits`` that add up to β.

    Unknown k adds to the coefficient ownersₖ, or to none if that is −1. With no owners, x is β.
    """

    penalty: Penalty
    limits: list[Limits]
    owners: Array | None = None


def compile_penalty(penalty: Penalty, p: int) -> Compiled:
    """Raise `Unrecognized` if a part has no native form, or if the values disagree."""
    import cvxpy as cp

    with cvx.quietly(), np.errstate(all="ignore"):
        beta = cp.Variable(p)
        expression, rules = split_model(penalty.expr(beta))
        found = {each.id: each for part in (expression, *rules) for each in part.variables()}
        if found.pop(beta.id, None) is None:
            raise Unrecognized("an expression that ignores its argument")
        variables = [beta, *found.values()]
        symbols = Symbols(variables)
        summands = Summands(symbols)
        summands.add(expression, np.ones(1))
        edges = [rule for rule in expression.domain if rule.variables()]
        limits = [read_limits(rule, symbols) for rule in (*rules, *edges)]
        limits += [own for each in found.values() if (own := sign_limits(each, symbols))]
        owners, lifting = None, None
        if found:
            owners, lifting, limits = _lifted(limits, p, symbols.size)

        def matrix_of(entries: Affine) -> Matrix:
            matrix = symbols.matrix(entries)
            return matrix if lifting is None else matrix @ lifting

        size = p if owners is None else len(owners)
        try:
            native = Assembly(matrix_of, size).penalty(summands)
        except InputError as error:  # such as negative weights, from rounding
            raise Unrecognized(f"weights that no built-in penalty takes ({error})") from None
        _check(native, size, lifting, expression, summands, signed=not edges)
    return Compiled(native, Limits.stacked(limits), owners)


def _lifted(limits: list[Limits], p: int, size: int) -> tuple[Array, Matrix | None, list[Limits]]:
    """Where equalities say that β is a sum of inner variables, as for latent groups, put those in.

    Return each unknown's owner, the map from the unknowns to all variables, and the other limits.
    """
    from scipy import sparse

    homogeneous = [not (np.any(own.lower) or np.any(own.upper)) for own in limits]
    ties = [own for own, is_tie in zip(limits, homogeneous, strict=True) if is_tie]
    if ties:
        matrix = sparse.vstack([own.matrix for own in ties], format="csc")
        outer, inner = matrix[:, :p], matrix[:, p:]
        counts = np.diff(inner.indptr)
        picks = matrix.shape[0] == p and np.all(np.diff(outer.indptr) == 1) and counts.max() == 1
        if picks and len(set(outer.indices)) == p:
            rows, owners, factors = (
                np.argsort(outer.indices),
                np.full(size - p, -1),
                np.ones(size - p),
            )
            owners[counts == 1] = rows[inner.indices]
            factors[counts == 1] = -outer.data[rows[inner.indices]] / inner.data
            lifting = sparse.vstack([summing(owners, p), sparse.diags_array(factors)], format="csr")
            others = (own for own, is_tie in zip(limits, homogeneous, strict=True) if not is_tie)
            return owners, lifting, [own._replace(matrix=own.matrix @ lifting) for own in others]
    return np.r_[np.arange(p), np.full(size - p, -1)], None, limits


def summing(owners: Array, p: int) -> Matrix:
    """Return the matrix that adds unknowns up to the coefficients."""
    from scipy import sparse

    used = np.flatnonzero(owners >= 0)
    return sparse.csr_array((np.ones(len(used)), (owners[used], used)), shape=(p, len(owners)))


def _check(
    native: Penalty,
    size: int,
    lifting: Matrix | None,
    expression: Expression,
    summands: Summands,
    signed: bool,
) -> None:
    draws, variables = np.random.default_rng(0), summands.symbols.variables
    for scale in sample_scales([rows.pieces for rows in summands.rows]):
        x = scale * draws.normal(size=size)
        x = x if signed else np.abs(x)
        with assigned(variables, x if lifting is None else lifting @ x):
            stated = np.asarray(expression.value).item()
        require_same(native.value(x), stated, abs(native.value(np.abs(x) / 2)) + abs(stated))
