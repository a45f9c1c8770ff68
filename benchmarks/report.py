"""Rows of ratios as Markdown tables, and their summaries. No row is dropped."""

import math
import statistics
from typing import NamedTuple

from timing import STALLED


class Row(NamedTuple):
    """penopt's seconds and a peer's. After a miss, ``own`` is the time that penopt was allowed."""

    label: str
    own: float
    peer: str = ""
    theirs: float | None = None
    bound: bool = False  # the peer needs longer than ``theirs``
    miss: str = ""
    note: str = ""

    @property
    def ratio(self):
        return None if self.theirs is None else self.theirs / self.own

    @property
    def rank(self):
        """The order from worst to best: misses, then ratios, then rows that have none."""
        return not self.miss, self.ratio or math.inf

    @property
    def verdict(self):
        ratio = f"{'≥ ' * (self.bound and not self.miss)}{self.ratio:.2f}×" if self.ratio else ""
        return f"MISS {ratio}".strip() if self.miss else ratio or "no ratio"

    def __str__(self):
        theirs = f"{'≥ ' * self.bound}{1e3 * self.theirs:.5g}" if self.theirs else ""
        notes = "; ".join(filter(None, (self.miss, self.note))).replace("|", "/")
        cells = self.label, f"{1e3 * self.own:.5g}", self.peer, theirs, self.verdict, notes
        return f"| {' | '.join(cells)} |"


def against(label, own, times, miss=""):
    """Return the row of the fastest peer, given each one's (seconds, reached).

    With no peer at the gap or stalled near it, the quickest to give up bounds the ratio from below.
    """
    finished = {name: seconds for name, (seconds, reached) in times.items() if reached}
    counted = finished or {name: seconds for name, (seconds, _) in times.items()}
    words = {False: "missed the gap", STALLED: "stalled within 1e-6"}
    notes = [f"{name} {words[reached]}" for name, (_, reached) in times.items() if reached in words]
    fastest = min(counted, key=counted.get, default="")
    bound = bool(counted) and not finished
    return Row(label, own, fastest, counted.get(fastest), bound, miss, ", ".join(notes))


def table(title, rows):
    """Print the rows as they come, and return them."""
    print(f"\n### {title}\n\n| Row | penopt, ms | Peer | Its ms | Ratio | Notes |")
    print("|---" * 6 + "|", flush=True)
    seen = []
    for row in rows:
        print(row, flush=True)
        seen.append(row)
    return seen


def summarize(jobs):
    """Print a line for each job, given a mapping from its title to its rows."""
    print(
        "\n| Job | Geometric mean | Median | Worst row | Rows | Misses | Lower bounds | No ratio |"
    )
    print("|---" * 8 + "|")
    for title, rows in jobs.items():
        if not rows:
            continue
        ratios, worst = [row.ratio for row in rows if row.ratio], min(rows, key=lambda r: r.rank)
        averages = statistics.geometric_mean, statistics.median
        cells = [f"{average(ratios):.2f}×" if ratios else "" for average in averages]
        cells += [f"{worst.verdict}: {worst.label}", len(rows), sum(bool(r.miss) for r in rows)]
        cells += [sum(row.bound for row in rows), len(rows) - len(ratios)]
        print(f"| {title} | {' | '.join(map(str, cells))} |", flush=True)
