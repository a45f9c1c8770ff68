"""Value objects whose attributes are set once."""

import copy
from typing import Any, Self


class Immutable:
    """Refuses to rebind an attribute, so that nothing cached from it can go stale."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            raise AttributeError(f"{type(self).__name__} is immutable. Build a new one instead.")
        super().__setattr__(name, value)

    def _replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed.__dict__.update(changes)
        return changed
