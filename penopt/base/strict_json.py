"""JSON that every parser accepts: infinities are the strings "Infinity" and "-Infinity"."""

import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from penopt.base.errors import InputError

INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}


def dumps(document: dict[str, Any]) -> str:
    """Write one top-level field a line, with floats that round-trip and null for NaN."""
    fields = (
        f"  {json.dumps(key)}: {json.dumps(_plain(value), allow_nan=False)}"
        for key, value in document.items()
    )
    return "{\n" + ",\n".join(fields) + "\n}"


def load(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the field {name!r} is repeated")
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
