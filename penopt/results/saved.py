"""A fit as a JSON file, which the library and the command share. Nothing in it is executed."""

import math
import os
from typing import Any

from penopt.base import strict_json
from penopt.base.errors import InputError
from penopt.base.validation import finite_vector, flag, number
from penopt.losses import Logistic, Poisson, Squared
from penopt.model.schema import Schema
from penopt.results.fit import CAVEATS, Fit

FORMAT, VERSION = "penopt-model", 1
_LINKS = {"identity": Squared(), "logit": Logistic(), "log": Poisson()}
_MEASURES = ("strength", "lam", "r", "loss", "objective", "lower_bound", "gap", "kkt")


def save_model(fit: Fit, path: str | os.PathLike[str]) -> None:
    links = {type(loss).mean: link for link, loss in _LINKS.items()}
    if (link := links.get(type(fit._family).mean)) is None:
        raise InputError(f"The mean of {fit._family!r} is code, which JSON cannot hold. Pickle it.")
    schema = ("target", "classes", "columns", "levels")
    facts = ("coef", "intercept", "form", *_MEASURES, "guarantee", "is_global", "unique", "solver")
    document = {"format": FORMAT, "version": VERSION, "link": link}
    document |= {name: getattr(fit._schema, name) for name in schema}
    strict_json.save(path, document | {name: getattr(fit, name) for name in facts})


def load_model(path: str | os.PathLike[str]) -> Fit:
    """Read a file from `Fit.save` or ``penopt fit --save``.

    Returns
    -------
    Fit
        Its gap and other figures are those recorded: the file holds no data to check them on.

    Raises
    ------
    InputError
        If the file is damaged, is no model, or comes from a newer version of the format.
    """
    file = strict_json.load(path)
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise InputError(f"{path} is not a penopt model. Write one with penopt fit --save.")
    if file.get("version") != VERSION:
        raise InputError(
            f"{path} has version {file.get('version')} of the model format, and this penopt reads "
            f"version {VERSION}. Upgrade penopt."
        )
    try:
        return _read(file)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing or unknown." if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {cause} Save the model again.") from None


def _read(file: dict[str, Any]) -> Fit:
    columns, classes = (file[key] and _texts(file[key], key) for key in ("columns", "classes"))
    levels = {name: _texts(each, "levels") for name, each in dict(file["levels"]).items()}
    if levels.keys() - set(columns or ()) or (classes and len(classes) != 2):
        raise InputError("its levels or classes do not fit its columns.")
    if file["guarantee"] not in CAVEATS:
        raise KeyError(file["guarantee"])
    schema = Schema(columns, levels, file["target"], classes)
    return Fit(
        finite_vector(file["coef"], "coef", len(schema.names) if schema.names else None, "column"),
        finite_vector([file["intercept"]], "intercept", 1, "model")[0],
        schema=schema, family=_LINKS[file["link"]], is_global=flag(file["is_global"], "is_global"),
        unique=file["unique"], form=file["form"], guarantee=file["guarantee"],
        solver=file["solver"], **{name: _measure(file[name], name) for name in _MEASURES},
    )  # fmt: skip


def _texts(values: Any, name: str) -> tuple[str, ...]:
    if not (values and isinstance(values, list) and all(isinstance(v, str) for v in values)):
        raise InputError(f"{name} must be a list of strings.")
    return tuple(values)


def _measure(value: Any, name: str) -> float:
    if value is None:
        return math.nan
    return number(strict_json.INFINITIES.get(value, value), name, -math.inf)
