"""The response as solvers see it: less its offset, and less a level that the intercept takes."""

from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values, pick, weighted_squares
from penopt.designs.design import Design
from penopt.linalg.twofold import two_sum
from penopt.losses import Loss


class Response(NamedTuple):
    """The solvers' ``y`` and ``loss``, and the ``level`` that their intercept lacks.

    ``offset`` is the user's, response by response, and ``held`` what the loss adds to each
    prediction. The rounding of these known predictions is ε times ``size``.
    """

    y: Array
    loss: Loss
    level: Values = 0.0
    offset: Array | None = None
    held: Array | None = None
    size: float = 0.0


def centred_response(
    design: Design,
    y: Array,
    loss: Loss,
    intercept: bool,
    offset: Array | None,
    prior: Array | None,
) -> Response:
    """The predictions of a ``prior``, in the design's units, join the offset."""
    known: Values = None
    level: Values = 0.0
    size, offset = 0.0, None if offset is None else offset.ravel(order="F")
    if prior is not None:
        known = design.predict(prior)
        level = -design.mean_predictions(prior) if intercept else 0.0
        size = float(design.term_sizes(prior, design.spreads + design.offsets))
    if loss.of_residuals:
        rest: Values = None if known is None else -known
        if offset is not None:
            y, lost = two_sum(y, -offset)
            rest = lost if rest is None else rest + lost
        if intercept:
            y, centre = _centred(design, y, rest, loss)
            return Response(y, loss, level + centre, offset, size=size)
        return Response(y if rest is None else y + rest, loss, level, offset, size=size)
    if offset is not None:
        table = offset.reshape(design.responses, -1)
        means = (table * design.base.shares).sum(axis=1) * intercept
        known = (table - means[:, None]).ravel() + (0.0 if known is None else known)
        level = level - design.as_level(means)
    if known is None:
        return Response(y, loss)
    size += float(np.sqrt(weighted_squares(known, design.shares)))
    return Response(y, loss.with_offset(known), level, offset, known, size)


def _centred(design: Design, y: Array, rest: Array | None, loss: Loss) -> tuple[Array, Values]:
    """Taking off the most central entry first is exact for a huge mean and for a constant y."""
    rows, shares = design.base.n, design.base.shares
    centred, levels = np.empty(len(y)), np.empty(design.responses)
    for k in range(design.responses):
        own = y[part := slice(k * rows, (k + 1) * rows)]
        central = own[np.abs(own - loss.best_constant(own, shares)).argmin()]
        own = own - central if rest is None else own - central + pick(rest, part)
        more = loss.best_constant(own, shares)
        centred[part], levels[k] = own - more, central + more
    return centred, design.as_level(levels)
