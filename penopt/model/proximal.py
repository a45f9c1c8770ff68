"""The prox that a solver or a certificate may use for a term."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.errors import InputError
from penopt.base.run import Run
from penopt.expressions.programs import ConeProgram
from penopt.model.model import Model
from penopt.model.typical import typical_coef
from penopt.penalties.base import Penalty


def prox_of(model: Model, atom: Any, size: int, run: Run, trusted: bool = False) -> Any:
    """Return an atom's prox(v, step); from its expression if it has none, or none to trust."""
    if atom.built_in and (not isinstance(atom, Penalty) or atom.provides("prox")):
        return atom.prox
    trusted = trusted or run.distrusts_prox
    if isinstance(atom, Penalty) and atom.provides("prox") and not trusted:
        return _checked(atom.prox)
    if atom not in run.cone_programs:
        build = atom.expr if isinstance(atom, Penalty) else lambda b: (0, atom.expr(b))
        typical = float(np.abs(typical_coef(model)).max())
        run.cone_programs[atom] = ConeProgram(build, size, typical)
    return run.cone_programs[atom].prox


def _checked(prox: Any) -> Any:
    """Shield the solvers from a user's prox that edits its argument or misshapes its result."""

    def call(v: Array, step: Values) -> Array:
        result = np.asarray(prox(v.copy(), step), dtype=float)
        if result.shape != v.shape:
            raise InputError(
                f"The prox returned shape {result.shape} for an argument of shape {v.shape}. "
                "Test it with penopt.testing.check_penalty."
            )
        if not np.isfinite(result).all():
            raise FloatingPointError("the prox returned NaN or infinity")
        return result

    return call
