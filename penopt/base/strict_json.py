"""JSON that every parser accepts: infinities are the strings "Infinity" and "-Infinity"."""

import json
import math
import os
import uuid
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


def save(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    """Replace the file in one step, so that a failure leaves an earlier one as it was."""
    target = writable(path)
    draft = target.with_name(f".penopt-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii", newline="\n") as file:
            file.write(dumps(document) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that `save` would replace, so that a bad name shows before long work."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"Cannot write {path}. Name a regular file in a folder that exists.")
    return target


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
