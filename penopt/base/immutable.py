"""Value objects whose attributes are set once."""

import copy
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

Value = TypeVar("Value")


class Immutable:
    """Refuses to rebind an attribute, so that nothing cached from it can go stale."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            raise AttributeError(f"{type(self).__name__} is immutable. Build a new one instead.")
        object.__setattr__(self, name, value)

    def _replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed.__dict__.update(changes)
        return changed


class cached(Generic[Value]):
    """Like functools.cached_property, whose lock in Python 3.11 makes threads wait in turn."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
