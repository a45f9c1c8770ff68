"""Penalties that are not convex: exact best subsets for L0, and stationary points for others."""

from penopt.analysis.methods import Methods
from penopt.base.errors import InputError
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.nonconvex.exact import SubsetMethods
from penopt.nonconvex.local import BridgeMethods, LocalMethods
from penopt.penalties import L0, MCP, SCAD, Custom, Lq, Penalty
from penopt.penalties.combined import Scaled


def methods_for(penalty: Penalty, data: Data, coordinates: Coordinates) -> Methods:
    """Return the methods of a problem with a non-convex penalty, or say why there are none."""
    model = coordinates.model
    inner, factor = (penalty.inner, penalty.factor) if type(penalty) is Scaled else (penalty, 1.0)
    if type(inner) not in (L0, Lq, MCP, SCAD, Custom):
        raise InputError(
            f"{penalty!r} is not convex. The non-convex penalties that can be solved are L0(), "
            "Lq(q), MCP(), SCAD(), Custom(value=..., prox=..., convex=False), and their multiples."
        )
    if model.constraints:
        raise InputError(f"{penalty!r} cannot have constraints. Drop them, or use Lasso().")
    if model.penalty is not penalty:
        raise InputError(
            f"With {penalty!r} and standardize=True, a constant column would be unpenalized. "
            "Drop that column and use intercept=True."
        )
    if isinstance(inner, Lq):
        return BridgeMethods(data, coordinates, inner, factor)
    if not isinstance(inner, L0):
        if not model.loss.smooth:
            raise InputError(f"{penalty!r} needs a smooth loss, not {model.loss!r}. Try Huber().")
        return LocalMethods(data, coordinates, inner, factor)
    if not model.loss.quadratic:
        raise InputError(
            f"L0() needs the squared loss, not {model.loss!r}. With that loss, Lq(0.5) gives a "
            "sparse local solution and Lasso() a certified one."
        )
    return SubsetMethods(data, coordinates, factor)
