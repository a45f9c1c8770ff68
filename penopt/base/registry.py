"""The built-in penalties and losses, for the command, the fixtures and the tests of their laws.

A constructor's parameters are both the command's options and the fields of a fixture, and an
instance keeps each under its own name. They are numbers, or ``weights``, ``groups`` or ``D``.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

Constructor = TypeVar("Constructor", bound=Callable[..., Any])


class Entry(NamedTuple):
    build: Callable[..., Any]
    command: str | None
    fixture: str | None
    example: Callable[[int], tuple[Any, ...]]
    meanings: Mapping[str, str]

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.build).parameters


class Registry(list[Entry]):
    """Filled as the modules of a package are imported."""

    def add(
        self,
        command: str | None = None,
        fixture: str | None = None,
        example: Callable[[int], tuple[Any, ...]] = lambda p: (),
        **meanings: str,
    ) -> Callable[[Constructor], Constructor]:
        """Return a decorator that enters a class, or a function that builds from other entries.

        Parameters
        ----------
        command : str, optional
            Its name after ``--penalty`` or ``--loss``.
        fixture : str, optional
            Its ``type`` in a fixture. A penalty that is a sum of other entries needs none.
        example : callable
            From a number of columns to the arguments with which the tests build it.
        meanings : str
            The command's help for each numeric parameter that it introduces.
        """

        def enter(build: Constructor) -> Constructor:
            self.append(Entry(build, command, fixture, example, meanings))
            return build

        return enter

    def commands(self, first: str) -> dict[str, Entry]:
        named = {entry.command: entry for entry in self if entry.command}
        return {first: named[first]} | named

    def fixtures(self) -> dict[str, Entry]:
        return {entry.fixture: entry for entry in self if entry.fixture}

    def stored_as(self, instance: Any) -> Entry | None:
        """Return the fixture entry of an instance's own class; a subclass may redefine anything."""
        return next((e for e in self if e.fixture and e.build is type(instance)), None)


PENALTIES, LOSSES = Registry(), Registry()
