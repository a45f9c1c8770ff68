"""The inequalities that make a root of the face's equations optimal."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq

from penopt.analysis.proofs.equations import Equations, State
from penopt.analysis.proofs.face import Face
from penopt.analysis.proofs.numbers import ZERO, Number, between, ends, middle, positive_part
from penopt.analysis.proofs.statement import Kink
from penopt.base.arrays import EPS, dense

_UNDERFLOW = 2.0**-1000  # more than one operation loses, even where subnormals are flushed
_FIRST_STEP = fmpq(1, 2**40)  # takes a group off its kink, so that Newton's method can start


class Condition(NamedTuple):
    """A margin that must not be negative, and the change of face if it is."""

    margin: Number
    move: Callable[[], Any]
    columns: Any = ()  # whose gradients it depends on
    is_block: bool = False  # of a group or of SLOPE
    is_primal: bool = False


def crossed_kinks(face: Face, x: list[Number]) -> list[tuple[Number, Kink]]:
    """Return the inactive kinks that are not strictly on their side, with their margins."""
    margins = ((k.side * k.at(x), k) for k in face.kinks + face.chain if k.side)
    return [(margin, kink) for margin, kink in margins if not margin > 0]


def tight_multipliers(system: Equations, state: State) -> list[Condition]:
    """Return the conditions on the subgradient that do not hold strictly."""
    face, products = system.face, rough_products(system, state)
    tight = list(_conditions(face, state, products))
    doubtful = sorted({j for condition in tight for j in condition.columns})
    if not (doubtful and face.problem.is_smooth):
        return tight
    products.update(zip(doubtful, system.correlate(state.theta, doubtful), strict=True))
    return list(_conditions(face, state, products))


def rough_products(system: Equations, state: State) -> dict[int, Number]:
    """Enclose Xᵀθ on the pinned columns, in float64.

    In any order of summation a dot product is off by at most n·ε·Σ|xᵢθᵢ|. The factor 2 covers
    the rounding of the bound itself.
    """
    problem, pins = system.problem, system.face.pins
    if not (problem.is_smooth and pins):
        return dict.fromkeys(pins, ZERO)
    balls, X = list(map(arb, state.theta)), problem.X
    theta, radii = np.array(list(map(float, balls))), np.array([float(b.rad()) for b in balls])
    with np.errstate(all="ignore"):
        largest = np.maximum(dense(X.max(axis=0)), -dense(X.min(axis=0))).ravel()
        spread = ((problem.n + 2) * EPS * np.abs(theta) + radii + _UNDERFLOW).sum()
        errors = 2 * ((largest + _UNDERFLOW) * spread + _UNDERFLOW * (problem.n + spread / EPS))
        products = X.T @ theta
    if not np.isfinite(errors + products).all():
        return dict(zip(pins, system.correlate(state.theta, list(pins)), strict=True))
    centres, bounds = products.tolist(), errors.tolist()
    return {j: arb(centres[j], bounds[j]) for j in pins}


def _conditions(face: Face, state: State, products: dict[int, Number]) -> Iterator[Condition]:
    lam, scales = state.lam, face.problem.scales
    excess, directions = dict.fromkeys(face.blocked, ZERO), {}
    for j, holders in face.holders.items():
        gradient = products[j] + state.gradient[j]
        for direction in (1, -1):
            margin = _derivative(gradient, holders, direction, lam)
            if margin is None or margin > 0:
                continue
            if j in face.blocked:  # the group's or SLOPE's subgradient must take up the rest
                excess[j], directions[j] = excess[j] + positive_part(-margin) / scales[j], direction
            else:
                yield Condition(margin, partial(face.release, j, direction), [j])

    def revive(g: int) -> None:
        face.live.add(g)
        for j in directions.keys() & face.groups[g][0]:
            face.release(j, directions[j])
            face.point[j] = directions[j] * _FIRST_STEP * middle(excess[j] / scales[j])

    for g, (members, w) in enumerate(face.groups):
        if g not in face.live:
            margin = lam * w * lam * w - sum(excess[j] * excess[j] for j in members)
            if not margin > 0:
                yield Condition(margin, partial(revive, g), members, True)

    def enter(columns: list[int]) -> None:
        added = [(j, directions.get(j, 1)) for j in columns]
        for j, direction in added:
            face.release(j, direction)
        face.rank(face.order + added, [k.side for k in face.chain] + [0] * (len(added) - 1) + [1])

    sizes = {j: excess[j] for j in face.unranked}
    for margin, top, k in _majorization(sizes, face.ranked[len(face.order) :], lam):
        yield Condition(margin, partial(enter, top[:k]), top[:k], True)
    multipliers = state.multipliers | {
        kink: slope * lam if kink.penalized else slope for kink, slope in face.held.items()
    }
    yield from _cluster_conditions(face, multipliers, lam)
    for kink in (k for k in face.active if k not in face.chain):
        for side in (1, -1):
            if (slope := kink.slope(side)) is None:
                continue
            if kink in face.held:
                margin = side * (slope - face.held[kink])
            else:
                margin = side * ((slope * lam if kink.penalized else slope) - multipliers[kink])
            if not margin > 0:
                yield Condition(margin, partial(setattr, kink, "side", side))


def _derivative(gradient: Number, holders: list[Kink], direction: int, lam: Number) -> Number:
    """Return the one-sided derivative along a pinned column; None if it cannot move that way."""
    for kink in holders:
        a = kink.terms[0][1]
        if (slope := kink.slope(direction if a > 0 else -direction)) is None:
            return None
        gradient = gradient + (a * slope * lam if kink.penalized else a * slope)
    return gradient if direction > 0 else -gradient


def _cluster_conditions(face: Face, u: dict[Kink, Number], lam: Number) -> Iterator[Condition]:
    """SLOPE's subgradient on a cluster is an average of permutations of its weights."""

    def split(top: list[int], k: int) -> None:
        order, sides, start = list(face.order), [kink.side for kink in face.chain], min(top)
        order[start : start + len(top)], sides[start + k - 1] = [face.order[i] for i in top], 1
        face.rank(order, sides)

    totals, start = [ZERO, *(lam * k.right if k.side else u[k] for k in face.chain)], 0
    for end in (i for i, kink in enumerate(face.chain) if kink.side):
        shares = {i: totals[i + 1] - totals[i] for i in range(start, end + 1)}
        for margin, top, k in _majorization(shares, face.ranked[start:end], lam):
            yield Condition(margin, partial(split, top, k), (), True)
        start = end + 1


def _majorization(
    values: dict[int, Number], weights: list[Number], lam: Number
) -> Iterator[tuple[Number, list[int], int]]:
    """Yield each k at which the k largest values may reach λ times the first k weights."""
    highest = {key: ends(value)[1] for key, value in values.items()}
    top = sorted(values, key=lambda key: -highest[key])
    sums = [accumulate(each[key] for key in top) for each in (values, highest)]
    for k, (low, high, limit) in enumerate(zip(*sums, accumulate(weights), strict=False), 1):
        if not (margin := lam * limit - between(low, high)) > 0:
            yield margin, top, k
