"""Test every method of a penalty against its CVXPY expression."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from penopt.base.errors import InputError, NotConvergedError
from penopt.base.validation import count
from penopt.penalties import Penalty
from penopt.penalties.matrices import MatrixPenalty, check_shape, flattened, on_matrix
from penopt.testing.laws import Fault, Laws
from penopt.testing.oracle import Oracle, Probe

LARGEST_P = 200
# In this order, because the laws of later methods lean on earlier ones having passed.
_METHODS = (
    "value", "l1_l2", "prox", "blocks", "project", "null_space", "conjugate", "dual_norm", "face",
)  # fmt: skip
_SHRINK_ATTEMPTS = 40
_FEW_PROBES, _COSTLY_PROBES = 6, 10  # for laws of values alone, and for those of many solves


def check_penalty(
    penalty: Penalty, p: int, *, responses: int = 1, seed: int = 0
) -> tuple[str, ...]:
    """Test each method that a penalty defines against conic solves of its ``expr``.

    Parameters
    ----------
    penalty : Penalty
        A convex one.
    p : int
        The number of coefficients, at most 200. A small one gives short counterexamples.
    responses : int
        With K > 1 the coefficients are a p × K matrix of at most 200 entries, which
        counterexamples list column by column.
    seed : int
        Chooses the test points.

    Returns
    -------
    tuple of str
        The methods that were tested.

    Raises
    ------
    AssertionError
        With a small counterexample, if a method is off by more than one part in a million,
        gives NaN, raises, or changes its argument.
    NotConvergedError
        If the expression could not be solved accurately enough to judge a method.
    """
    __tracebackhide__ = True
    if not isinstance(penalty, Penalty) or not penalty.convex:
        raise InputError(
            f"check_penalty needs a convex Penalty, such as penopt.Custom(expr, prox), not "
            f"{penalty!r}."
        )
    if (size := count(p, "p") * count(responses, "responses")) > LARGEST_P:
        name = "p" if responses == 1 else "p·responses"
        raise InputError(
            f"{name} must be at most {LARGEST_P}, not {size}. Test a smaller instance."
        )
    check_shape(penalty, p, responses)
    flat = flattened(penalty, p, responses)  # what the solvers see
    expr = penalty.expr if responses == 1 else flat.expr
    if responses > 1 and isinstance(penalty, MatrixPenalty):
        expr = partial(on_matrix, penalty.expr, p)
    try:
        return tuple(
            _check(flat, Oracle(expr, size), np.random.default_rng(count(seed, "seed", 0)))
        )
    except Fault as fault:
        raise AssertionError(f"{penalty!r} fails with p = {p}: {fault}") from None


def _check(penalty: Penalty, oracle: Oracle, rng: np.random.Generator) -> Iterator[str]:
    laws, p = Laws(penalty, oracle), oracle.p
    probes = laws.oracle.probes(rng, rounds=4)
    few = probes[:_FEW_PROBES]
    yield from _check_methods(laws, probes)
    if penalty.degree is not None:
        _enforce(laws, "degree", few)
        yield "degree"
    if penalty.provides("restrict"):
        _enforce(laws, "signs", few)
        index = np.sort(rng.permutation(p)[: (p + 1) // 2])
        padding = np.eye(p)[:, index]
        oracle = Oracle(lambda beta: penalty.expr(padding @ beta), len(index))
        _check_part(f"restrict({index.tolist()})", penalty.restrict(index), oracle, rng)
        yield "restrict"
    if penalty.provides("terms"):
        _enforce(laws, "terms", few)
        for atom, matrix in penalty.terms(p):
            if atom is not penalty:
                oracle = Oracle(atom.expr, p if matrix is None else matrix.shape[0])
                _check_part(f"its term {atom!r}", atom, oracle, rng)
        yield "terms"


def _check_methods(laws: Laws, probes: list[Probe]) -> list[str]:
    methods = [method for method in _METHODS if laws.penalty.provides(method)]
    if "prox" not in methods and "blocks" in methods:
        methods.remove("blocks")
    for method in methods:
        _enforce(
            laws, method, probes[:_COSTLY_PROBES] if method in ("dual_norm", "face") else probes
        )
        if method == "prox":  # a tiny weight shows only at a long step, a huge one at a short step
            v, step = probes[1]
            _enforce(laws, method, [Probe(v, step * factor) for factor in (1e-2, 1, 1e2, 1e4)])
        if method == "null_space":
            _enforce(laws, "whole_null_space", probes[1:2])
    return methods


def _check_part(label: str, part: Penalty, oracle: Oracle, rng: np.random.Generator) -> None:
    laws, probes = Laws(part, oracle), oracle.probes(rng, rounds=1)
    try:
        _enforce(laws, "expr", probes[1:3])
        _check_methods(laws, probes)
    except Fault as fault:
        raise Fault(f"in {label}, {fault}") from None


def _enforce(laws: Laws, name: str, probes: list[Probe]) -> None:
    """Apply a law to each probe. It does not pass unless half of them could be judged."""

    def fault_at(probe: Probe) -> Fault | None:
        try:
            getattr(laws, name)(probe)
        except Fault as fault:
            return fault
        return None

    def afresh(probe: Probe) -> Fault | None:
        laws.oracle.forget()
        return fault_at(probe)

    undecided = 0
    for probe in probes:
        try:
            if fault_at(probe) and (fault := afresh(probe)):
                raise _shrunk(afresh, probe, fault)
        except NotConvergedError:
            undecided += 1
    if 2 * undecided > len(probes):
        raise NotConvergedError(
            f"The expression could not be solved accurately at {undecided} of {len(probes)} test "
            f"points, so {name} was not judged. Rescale it, or try a smaller p."
        )


def _shrunk(fault_at: Callable[[Probe], Fault | None], probe: Probe, fault: Fault) -> Fault:
    """Set entries of a failing probe to zero, then round it, for as long as it still fails."""
    v, step = probe
    pieces = np.array_split(np.arange(len(v)), min(len(v), _SHRINK_ATTEMPTS))
    for piece in [*reversed(pieces), None]:
        simpler = np.round(v) if piece is None else np.where(np.isin(range(len(v)), piece), 0, v)
        with suppress(NotConvergedError):
            if (simpler != v).any() and (found := fault_at(Probe(simpler, step))):
                v, fault = simpler, found
    return fault
