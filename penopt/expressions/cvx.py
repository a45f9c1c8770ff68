"""Calling CVXPY and its solvers safely: one thread at a time, quietly, and in full precision."""

import contextlib
import math
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from penopt.base.errors import InputError

# CVXPY numbers its objects with an unlocked counter.
LOCK = threading.RLock()
_quiet_thread: int | None = None  # the thread that is inside `quietly`


class _MutedInThisThread:
    """Stands in for stdout: SCS prints diagnostics even with verbose=False."""

    def __init__(self) -> None:
        self._stream, self._muted = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _InQuietThread(type):
    """Makes a warning category that takes in every other, but only inside `quietly`."""

    def __subclasscheck__(cls, category: type) -> bool:
        return _quiet_thread == threading.get_ident()


class _Chatter(Warning, metaclass=_InQuietThread):
    """Filters are shared by all threads, so it is the category that must tell them apart."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hold the lock and hide this thread's solver chatter; the certificate judges the answer."""
    global _quiet_thread
    with LOCK:
        if _quiet_thread is not None:  # it is this thread, which holds the lock
            yield
            return
        stream: Any = _MutedInThisThread()
        filters: Any = warnings.filters
        try:
            _quiet_thread = threading.get_ident()
            warnings.simplefilter("ignore", _Chatter)
            with contextlib.redirect_stdout(stream):
                yield
        finally:
            _quiet_thread = None
            with contextlib.suppress(ValueError):  # another thread may have reset the filters
                filters.remove(("ignore", None, _Chatter, None, 0))


def solver_name(solver: str, others: tuple[str, ...] = ()) -> str:
    """Return CVXPY's name for an installed solver; ``others`` are the caller's own choices."""
    name = solver.upper() if isinstance(solver, str) else None
    if name in ("SCS", "CLARABEL"):
        return name
    import cvxpy as cp

    if name is None or name not in cp.installed_solvers():
        known = ", ".join([*others, *(each.lower() for each in cp.installed_solvers())])
        raise InputError(f"Unknown solver {solver!r}. Choose one of: {known}.")
    return name


def reraise_interrupt(result: dict[str, Any]) -> None:
    """SCS catches Ctrl-C itself and only reports it."""
    import scs

    if result["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt


def settings_for(solver: str, accuracy: float, seconds: float) -> dict[str, Any]:
    known: dict[str, tuple[dict[str, Any], str]] = {
        "SCS": ({"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": 20_000}, "time_limit_secs"),
        "CLARABEL": (dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy),
                     "time_limit"),
        "OSQP": ({"eps_abs": accuracy, "eps_rel": accuracy, "max_iter": 50_000}, "time_limit"),
        "HIGHS": ({}, "time_limit"),
    }  # fmt: skip
    settings, clock = known.get(solver, ({}, ""))
    if clock and seconds < math.inf:
        settings[clock] = max(seconds, 1e-3)
    return settings


def run_solver(problem: Any, solver: str, accuracy: float, seconds: float = math.inf) -> str:
    """Solve a CVXPY problem and return its status, which is "failed" after a solver error."""
    import cvxpy as cp

    settings = settings_for(solver, accuracy, seconds)
    with quietly():
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
            if solver == "SCS" and data["A"].nnz + getattr(data.get("P"), "nnz", 0) < 200_000:
                settings["linear_solver"] = "qdldl"  # quicker to set up than the default, MKL
            if solver == "CLARABEL":
                raw = solve_by_clarabel(*_for_clarabel(data), settings)
            else:
                raw = chain.solve_via_data(problem, data, solver_opts=settings)
            if solver == "SCS":
                reraise_interrupt(raw)
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError as error:
            if "cannot solve this problem" in str(error):
                raise InputError(
                    f"The solver {solver.lower()} cannot express this model. Use 'scs', "
                    "'clarabel' or 'auto'."
                ) from None
            return "failed"
    return problem.status


def _for_clarabel(data: dict[str, Any]) -> tuple[Any, Any, Any, Any, list[Any]]:
    import clarabel
    from scipy import sparse

    dims, size = data["dims"], len(data["c"])
    cones = [clarabel.ZeroConeT(dims.zero), clarabel.NonnegativeConeT(dims.nonneg)]
    cones += [*map(clarabel.SecondOrderConeT, dims.soc), *map(clarabel.PSDTriangleConeT, dims.psd)]
    cones += [clarabel.ExponentialConeT()] * dims.exp + [*map(clarabel.PowerConeT, dims.p3d)]
    cones += [clarabel.GenPowerConeT(powers, 1) for powers in dims.pnd]
    P = sparse.triu(data.get("P", sparse.csc_array((size, size))), format="csc")
    return P, data["c"], data["A"], data["b"], cones


def solve_by_clarabel(
    P: Any, c: Any, A: Any, b: Any, cones: list[Any], options: dict[str, Any]
) -> Any:
    """Call Clarabel directly: Ctrl-C needs its callback, which CVXPY gives no way to set."""
    import clarabel

    settings = clarabel.DefaultSettings()
    for name, value in (options | {"verbose": False}).items():
        setattr(settings, name, value)
    solver = clarabel.DefaultSolver(P, c, A, b, cones, settings)
    with _deferred_interrupt() as interrupted:
        solver.set_termination_callback(lambda _: interrupted.is_set())
        return solver.solve()


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into an event, and raise it on the way out. A program's own handler stays."""
    interrupted = threading.Event()
    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
