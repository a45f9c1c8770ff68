"""What the fits of a path learn only when asked, by solving again at their strength."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from penopt.analysis import correspondence
from penopt.analysis.methods import Methods, Options
from penopt.base.tolerances import TIE
from penopt.certify.certificate import Certificate
from penopt.model.records import Form, Solution
from penopt.results.fit import Fit


class Inquiry:
    """Answers for the fits of one path. A path keeps no multipliers, to stay small and quick."""

    def __init__(self, methods: Methods, options: Options) -> None:
        self._methods, self._options, self.prover = methods, options, methods.prover

    def analyst(self, form: Form, lam: float) -> Callable[[Fit], Any]:
        return self._methods.analyst(form, lam, self._options)

    def is_least(self, lam: float, proof: Certificate) -> bool:
        """Tell, without a solve, that no smaller λ shares a solution."""
        model = self._methods.model
        solution = Solution(model.start().coef, lam=lam, certificate=proof)
        return correspondence.is_plainly_least(model, solution)

    def deferred(
        self, form: Form, r: float
    ) -> tuple[Callable[[], float], Callable[[], bool | None]]:
        """Return functions that give the least λ of a solution with Ω = r, and its uniqueness."""

        @cache
        def again() -> Fit:
            return self._methods.solve(form, self._options)

        def least_lam() -> float:
            # Which λ suit a solution depends on its L and Ω alone. Only a tie lets those differ.
            loss = self._methods.model.loss
            tied = not (loss.strictly_convex and self._methods.model.penalty.convex)
            if tied and not math.isclose(again().r, r, rel_tol=TIE) and again().unique is False:
                return self._methods.lam_for(r, self._options).lo
            return again().lam

        return least_lam, lambda: again().unique
