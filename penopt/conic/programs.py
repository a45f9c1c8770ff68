"""A conic program handed to Clarabel, for the sizes and cones that the native method leaves out."""

import numpy as np

from penopt.base.arrays import side_by_side, times
from penopt.base.box import Box
from penopt.base.run import Run
from penopt.expressions import cvx
from penopt.linalg.twofold import Twofold
from penopt.model.program import Cones, Program, Saddle, Smooth

_ASKED = 1e-12
_ACCURACY = {"Solved": 1e-9, "AlmostSolved": 1e-7}  # what its answers are taken to have


def solve(program: Program, run: Run) -> Saddle | None:
    """Return Clarabel's answer, or None if it has none or the program has a smooth term.

    A row of a `Box` becomes z = bend + rise − fall, at the cost of bend²/(2·compliance) +
    right·rise − left·fall, with each part present only where that cost is finite.
    """
    import clarabel
    from scipy import sparse

    if any(isinstance(block.function, Smooth) for block in program.blocks):
        return None
    size, units, scale = len(program.linear), program.units, program.scale
    rows, centres, norms, cones, parts, costs, bends, signed = [], [], [], [], [], [], [], []
    for block in program.blocks:
        matrix, function = sparse.csc_array(block.map.matrix), block.function
        height, width = matrix.shape
        matrix = times(side_by_side([matrix, sparse.csc_array((height, size - width))]), units)
        norm = abs(matrix).max(axis=1).toarray().ravel()
        if isinstance(function, Cones):  # a cone takes only one factor for all its rows
            labels = np.arange(len(function.shapes)).repeat(function.lengths)
            norm = np.sqrt(np.bincount(labels, norm**2) / function.lengths)[labels]
            cones += [_cone(function.kind, shape) for shape in function.shapes]
            parts.append(sparse.csc_array((height, 0)))
        norms.append(norm := np.where(norm > 0, norm, 1.0))
        rows.append(times(matrix, -1 / norm[:, None]))
        centres.append(block.image(program.start).high / norm)
        if isinstance(function, Box):
            cones.append(clarabel.ZeroConeT(height))
            with np.errstate(divide="ignore"):
                curvature = norm**2 / (function.compliance * scale)
            prices = np.r_[0 * norm, function.right * norm, -function.left * norm] / scale
            used = np.isfinite(prices + np.r_[curvature, 0 * norm, 0 * norm])
            identity = sparse.eye_array(height, format="csc")
            parts.append(side_by_side([identity, identity, -identity])[:, used])
            costs.append(prices[used])
            bends.append(np.r_[curvature, 0 * norm, 0 * norm][used])
            signed.append((np.arange(3 * height) >= height)[used])
    positive = np.flatnonzero(np.concatenate([np.zeros(size, dtype=bool), *signed]))
    matrix = side_by_side([sparse.vstack(rows), sparse.block_diag(parts)])
    answer = cvx.solve_by_clarabel(
        sparse.diags_array(np.concatenate([np.zeros(size), *bends]), format="csc"),
        np.concatenate([program.linear * units / scale, *costs]),
        sparse.vstack([matrix, -sparse.eye_array(matrix.shape[1], format="csr")[positive]], "csc"),
        np.concatenate([*centres, np.zeros(len(positive))]),
        [*cones, clarabel.NonnegativeConeT(len(positive))],
        cvx.settings_for("CLARABEL", _ASKED, run.seconds_left)
        | dict.fromkeys(("reduced_tol_gap_abs", "reduced_tol_gap_rel", "reduced_tol_feas"), 1e-8),
    )
    run.check_time()
    if (accuracy := _ACCURACY.get(str(answer.status))) is None:
        return None
    x, duals = (
        np.array(answer.x[:size]),
        np.split(-np.array(answer.z), np.cumsum([*map(len, norms)])),
    )
    return Saddle(
        program.start + units * x,
        [Twofold(scale * own / norm) for own, norm in zip(duals, norms, strict=False)],
        accuracy,
        [np.abs(own) <= 10 * accuracy for own in duals[:-1]],
    )


def _cone(kind: str, shape: float) -> object:
    import clarabel

    if kind == "exponential":
        return clarabel.ExponentialConeT()
    if kind == "power":
        return clarabel.PowerConeT(shape)
    return (clarabel.SecondOrderConeT if kind == "second order" else clarabel.PSDTriangleConeT)(
        shape
    )
