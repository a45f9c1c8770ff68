"""Equations of a face that follow from the others, and what that means for uniqueness.

Each equation is a rational combination of symbols: a row's θ, a multiplier, λ times a square root.
A dependence among those combinations holds at every point, whatever the loss.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from flint import arb, fmpq_mat

from penopt.analysis.proofs.conditions import Condition, crossed_kinks, rough_products
from penopt.analysis.proofs.equations import Equations, State
from penopt.analysis.proofs.face import Face
from penopt.analysis.proofs.numbers import (
    ONE,
    ZERO,
    Number,
    approximately,
    exact,
    middle,
    rational_root,
    rationals,
)
from penopt.analysis.proofs.statement import Kink

Vector = dict[Any, Number]  # from symbols to rationals


def hold_redundant_kinks(face: Face) -> bool:
    """Fill ``face.held``. If an active kink cannot be 0 with the others, free it and say False."""
    surds, linear, constants = _Surds(face), [], []
    for kink in face.active:
        row: Vector = {}
        constant: Vector = defaultdict(lambda: ZERO, {ONE: -kink.centre})
        for j, radicand, a in surds.terms(kink):
            if j in face.pins:
                constant[radicand] += a * face.point[j]
            else:
                row[j, radicand] = a
        linear.append(row)
        constants.append(constant)
    for k, relation in _relations(linear).items():
        rest: Vector = defaultdict(lambda: ZERO)
        for i, factor in relation:
            for radicand, value in constants[i].items():
                rest[radicand] += factor * value
        if any(rest.values()):
            side = 1 if sum(arb(root).sqrt() * value for root, value in rest.items()) > 0 else -1
            if face.active[k].slope(side) is not None:
                face.active[k].side = side
                return False
        else:
            face.held[face.active[k]] = ZERO
    return True


def flat_directions(face: Face, lam: Number | None) -> dict[int, list[tuple[int, Number]]]:
    """Return directions along which the objective is constant, by the column that each implies.

    ``lam`` is None unless it is given. L and Ω then stay constant one by one.
    """
    problem, surds = face.problem, _Surds(face)
    order = sorted(face.free, key=lambda j: (j < problem.p, -abs(face.point[j])))
    vectors: dict[int, Vector] = {j: defaultdict(lambda: ZERO) for j in order}
    if problem.is_smooth:
        for j, column in zip(order, rationals(problem.columns(order)).T, strict=True):
            vectors[j].update(enumerate(column))
    squares = [row for row, _ in face.squares]
    for kink in face.kinks + face.chain + squares:
        for j, radicand, a in surds.terms(kink):
            if j not in vectors:
                continue
            if not kink.side:
                vectors[j][kink, radicand] += a
            elif kink.penalized and lam is None:
                vectors[j]["lam", radicand] += a * kink.slope(kink.side)
            else:
                vectors[j]["one", radicand] += (
                    a * kink.slope(kink.side) * (lam if kink.penalized else 1)
                )
    for j in (j for g in face.live for j in face.groups[g][0] if j in vectors):
        vectors[j]["group", j] = ONE
    found = _relations(list(vectors.values()))
    return {order[k]: [(order[i], a) for i, a in relation] for k, relation in found.items()}


def centre_multipliers(system: Equations, state: State) -> None:
    """Choose the held slopes so that all multipliers are far inside their limits, by an LP."""
    from scipy import sparse
    from scipy.optimize import linprog

    face, lam, products = system.face, state.lam, rough_products(system, state)
    kinks = face.active + [kink for holders in face.holders.values() for kink in holders]
    factors = [lam if kink.penalized else ONE for kink in kinks]
    unit = (
        max(abs(approximately(f * (k.right or ZERO))) for k, f in zip(kinks, factors, strict=True))
        or 1.0
    )
    now = [
        state.multipliers.get(k, ZERO) + face.held.get(k, ZERO) * f
        for k, f in zip(kinks, factors, strict=True)
    ]
    # The variables are the changes of the multipliers, and their least relative margin.
    balance, limits = sparse.lil_array((len(state.x), len(kinks) + 1)), []
    for i, (kink, factor) in enumerate(zip(kinks, factors, strict=True)):
        for j, a in kink.terms:
            balance[j, i] = 0 if j in face.blocked else approximately(a)
        for side in (1, -1):
            if (slope := kink.slope(side)) is not None:
                room, size = side * (slope * factor - now[i]), abs(slope * factor)
                limits.append((i, side, approximately(size) / unit, approximately(room) / unit))
    wanted = np.zeros(len(state.x))
    for j in face.pins.keys() - face.blocked:
        wanted[j] = -approximately(products[j] + state.gradient[j]) / unit
    inside = sparse.lil_array((len(limits), len(kinks) + 1))
    for row, (i, side, size, _) in enumerate(limits):
        inside[row, i], inside[row, -1] = side, size or 1.0
    bounds = [(None, None)] * len(kinks) + [(None, 1)]
    cost = np.append(np.zeros(len(kinks)), -1.0)
    found = linprog(cost, inside, [room for *_, room in limits], balance, wanted, bounds).x
    for i, kink in enumerate(kinks if found is not None else []):
        if kink in face.held and factors[i] > 0:
            slope = middle((now[i] + exact(found[i] * unit)) / factors[i])
            slope = slope if kink.left is None else max(slope, kink.left)
            face.held[kink] = slope if kink.right is None else min(slope, kink.right)


def is_unique(system: Equations, state: State, ties: list[Condition], lam: Number) -> bool | None:
    """Decide whether the solution can move. This changes the face.

    Every solution keeps active the kinks whose multipliers are strictly inside their limits. So
    with no tie and no implied column, a regular Jacobian leaves one solution. Otherwise the others
    lie along the flat directions of the face without its ties, on the right side of each kink.
    """
    face = system.face
    if not (ties or face.implied):
        return True
    if any(tie.is_block for tie in ties):
        return None
    # Symbols that are not independent can hide a direction, but never invent one.
    rows = face.kinks + face.chain + [row for row, _ in face.squares]
    is_complete = not (
        ties and (face.live or any(isinstance(a, arb) for k in rows for _, a in k.terms))
    )
    on_kink = {k for k in face.kinks if not k.side}
    if len({j for tie in ties for j in tie.columns}) < sum(bool(tie.columns) for tie in ties):
        return None
    for tie in ties:
        tie.move()
    face.lay_out()
    directions = []
    for terms in flat_directions(face, lam).values():
        directions.append([ZERO] * len(state.x))
        for j, a in terms:
            directions[-1][j] = a
    if not directions:
        return True if is_complete else None
    walls = {k for _, k in crossed_kinks(face, state.x)} | {k for k in on_kink if k.side}
    normals = []
    for wall in walls:
        row = Kink(
            wall.stated if wall.penalized and len(wall.terms) == 1 else wall.terms, None, None
        )
        normals.append([wall.side * row.at(direction) for direction in directions])
    if any(isinstance(a, arb) for normal in normals for a in normal):
        return None
    if _only_origin(normals, len(directions)):
        return True if is_complete and not walls & set(face.chain) else None
    return False


def _only_origin(normals: list[list[Number]], size: int) -> bool:
    """Tell whether Bt ≥ 0 forces t = 0: B has full rank, and Bᵀy = 0 for a y ≥ 1 (Stiemke).

    The search for y − 1 is the first phase of the simplex method, with Bland's rule.
    """
    if not normals or fmpq_mat(normals).rank() < size:
        return False
    table = np.array([[*row, -sum(row)] for row in zip(*normals, strict=True)], dtype=object)
    table[table[:, -1] < 0] *= -1
    cost, basis = table.sum(axis=0), [len(normals) + i for i in range(size)]
    while (entering := np.flatnonzero(cost[:-1] > 0)).size:
        j = entering[0]
        i = min(
            np.flatnonzero(table[:, j] > 0), key=lambda i: (table[i, -1] / table[i, j], basis[i])
        )
        pivot, basis[i] = table[i] / table[i, j], j
        table, cost = table - np.outer(table[:, j], pivot), cost - pivot * cost[j]
        table[i] = pivot
    return bool(cost[-1] == 0)


def _relations(vectors: list[Vector]) -> dict[int, list[tuple[int, Number]]]:
    """For each vector that depends on earlier ones, return a combination with it that is 0."""
    symbols = list(dict.fromkeys(symbol for vector in vectors for symbol in vector))
    entries = [vector.get(symbol, ZERO) for symbol in symbols for vector in vectors]
    reduced, rank = fmpq_mat(len(symbols), len(vectors), entries).rref()
    pivots: list[int] = []
    relations = {}
    for k in range(len(vectors)):
        if len(pivots) < rank and reduced[len(pivots), k]:
            pivots.append(k)
        else:
            relations[k] = [(k, ONE), *((i, -reduced[row, k]) for row, i in enumerate(pivots))]
    return relations


class _Surds:
    """Writes the coefficients of kinks as rational multiples of a few square roots."""

    def __init__(self, face: Face) -> None:
        self._parts, radicands = {}, [ONE]
        for j in (j for j in face.problem.seen if j not in face.pins or face.point[j]):
            variance = face.problem.variances[j]
            for radicand in (*radicands, variance):
                if (ratio := rational_root(variance / radicand)) is not None:
                    break
            radicands += [radicand] * (radicand not in radicands)
            self._parts[j] = radicand, ratio

    def terms(self, kink: Kink) -> list[tuple[int, Number, Number]]:
        if not kink.penalized:
            return [(j, ONE, a) for j, a in kink.terms]
        parts = self._parts
        return [(j, parts[j][0], a * parts[j][1]) for j, a in kink.stated if j in parts]
