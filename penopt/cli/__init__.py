"""The ``penopt`` command."""

import contextlib
import os
import sys
import traceback
from collections.abc import Sequence

from penopt.base import strict_json
from penopt.base.display import printable
from penopt.base.errors import NotConvergedError, PenoptError
from penopt.cli import commands
from penopt.cli.advice import in_command_syntax
from penopt.cli.arguments import parse
from penopt.cli.commands import Outcome, Status

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on ``argv``, by default the process's arguments, and return its status."""
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
        return int(status)
    except KeyboardInterrupt:
        print("penopt: interrupted", file=sys.stderr)
        return int(Status.INTERRUPTED)
    except OSError as error:
        # Python flushes once more on exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return int(Status.CLOSED_PIPE)
        print(f"penopt: error: Cannot write the result: {error.strerror}.", file=sys.stderr)
        return int(Status.BAD_INPUT)
    except Exception:  # Python's own status for this, 1, would read as a disagreement
        traceback.print_exc()
        print("penopt: this is a fault in penopt, not in your input.", file=sys.stderr)
        return int(Status.FAULT)


def _run(argv: Sequence[str]) -> int:
    try:
        options = parse(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what a solver prints is not the result
            outcome = getattr(commands, options.command)(options)
    except (PenoptError, OSError, MemoryError) as error:
        outcome = _failure(error)
        print(f"penopt: error: {outcome.fields['message']}", file=sys.stderr)
    if options.json:
        print(strict_json.dumps(outcome.fields))
    elif outcome.text:
        try:
            print(outcome.text)
        except UnicodeEncodeError:  # λ on a terminal that lacks it
            print(printable(outcome.text))
    return outcome.status


def _failure(error: Exception) -> Outcome:
    kind, message = type(error).__name__, in_command_syntax(str(error))
    if isinstance(error, OSError):
        kind, message = "InputError", f"{error.filename or 'File'}: {error.strerror or error}."
    elif isinstance(error, MemoryError):
        kind, message = "MemoryError", "Out of memory. Use fewer rows or columns."
    status = Status.INCONCLUSIVE if isinstance(error, NotConvergedError) else Status.BAD_INPUT
    return Outcome("", {"error": kind, "message": message}, status)
