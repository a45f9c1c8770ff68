"""The outcome of a cross-check."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from penopt.base.display import Displayed
from penopt.base.tables import data_frame, text_table

NOT_EQUIVALENT = "not equivalent"
PROVED = "proved equivalent"


class Row(NamedTuple):
    """The three legs at one strength.

    Attributes
    ----------
    lam, r : float
        The corresponding strengths.
    lam_dual : float
        The λ read from the dual of the Ivanov leg's constraint.
    coef_diff, fitted_diff, objective_diff : float
        The largest relative difference between any two legs.
    verdict : str
        "agree", "disagree", "inconclusive", or "not equivalent" for an r that no λ selects.
        With ``prove=True``, "agree" becomes "proved equivalent", or "inconclusive" with no proof.
    off : tuple of str
        The legs that are off or did not converge: "tikhonov", "ivanov", "fista"; and "plain" if
        the plain model of `Problem.to_cvxpy` objects to the answer.
    note : str
    r_tikhonov, r_fista : float
        Ω at the answers of the two penalized legs.
    proved_digits : int
        The digits to which the common solution of both forms is proved; 0 with no proof.
    """

    lam: float
    r: float
    lam_dual: float
    coef_diff: float
    fitted_diff: float
    objective_diff: float
    verdict: str
    off: tuple[str, ...]
    note: str
    r_tikhonov: float
    r_fista: float
    proved_digits: int = 0


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """A cross-check: one `Row` per strength, in the order given. True if ``ok``."""

    rows: tuple[Row, ...]
    tol: float
    methods: str
    with_proofs: bool = False

    @property
    def verdict(self) -> str:
        """The worst of the rows' verdicts."""
        found = {row.verdict for row in self.rows}
        worst_first = ("disagree", "inconclusive", NOT_EQUIVALENT, PROVED)
        return next((word for word in worst_first if word in found), "agree")

    @property
    def ok(self) -> bool:
        """Whether the legs agree at every strength, and any proofs asked for were found."""
        return self.verdict in ("agree", PROVED)

    @property
    def columns(self) -> tuple[str, ...]:
        """The fields of a `Row` that apply."""
        return Row._fields if self.with_proofs else Row._fields[:-1]

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> Any:
        """Return the rows as a pandas data frame."""
        return data_frame(
            {name: [getattr(row, name) for row in self.rows] for name in self.columns}
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the λ↔r curve with each leg on it, and return the matplotlib axes."""
        from penopt.plots import plot_cross_check

        return plot_cross_check(self, ax)

    def __repr__(self) -> str:
        header = ["lam", "r", "lam from dual", "Δcoef", "Δfitted", "Δobjective", "verdict"]
        rows = [
            [*(f"{x:.8g}" for x in row[:3]), *(f"{x:.0e}" for x in row[3:6]), row.verdict]
            for row in self.rows
        ]
        if self.with_proofs:
            header.insert(-1, "proved digits")
            for cells, row in zip(rows, self.rows, strict=True):
                cells.insert(-1, str(row.proved_digits))
        top, *lines = text_table(header, rows, 0).split("\n")
        lines = [f"{line}  {row.note}".rstrip() for line, row in zip(lines, self.rows, strict=True)]
        share = f"{sum(row.verdict == self.verdict for row in self.rows)} of {len(self.rows)}"
        closing = {
            "agree": f"OK: the legs agree within {self.tol:g} at {share} strengths.",
            PROVED: f"OK: λ and r are proved equivalent, and the legs agree within {self.tol:g}, "
            f"at {share} strengths.",
            "disagree": f"FAILED: the legs disagree at {share} strengths.",
            "inconclusive": f"INCONCLUSIVE at {share} strengths: a leg "
            f"{'or a proof ' * self.with_proofs}stopped short.",
            NOT_EQUIVALENT: f"NOT EQUIVALENT at {share} strengths: no λ selects that r, which "
            "only the constrained form can reach.",
        }[self.verdict]
        return "\n".join([top, *lines, self.methods, closing])
