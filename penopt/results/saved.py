"""A fit as a JSON file, which the library and the command share. Nothing in it is executed."""

import math
import os
from typing import Any

from penopt.base import strict_json
from penopt.base.errors import InputError
from penopt.base.validation import finite_columns, finite_vector, flag, number, require_length
from penopt.losses import Cox, Gamma, Logistic, Multinomial, Poisson, Squared
from penopt.model.schema import Schema
from penopt.results.fit import CAVEATS, Fit

FORMAT, VERSION = "penopt-model", 2
_PLAIN_VERSION = 1  # a vector of coefficients with no offset is still written for its readers
_LINKS = {"identity": Squared(), "logit": Logistic(), "log": Poisson(), "softmax": Multinomial()}
_MEANS: dict[Any, str] = {Gamma.mean: "log", Cox.mean: "log"}
_MEANS |= {type(loss).mean: link for link, loss in _LINKS.items()}
_MEASURES = ("strength", "lam", "r", "loss", "objective", "lower_bound", "gap", "kkt")


def save_model(fit: Fit, path: str | os.PathLike[str], offset_column: str | None = None) -> None:
    """An offset's own name need not be a column: in pandas, log(exposure) is named "exposure"."""
    if (link := _MEANS.get(type(fit._family).mean)) is None:
        raise InputError(f"The mean of {fit._family!r} is code, which JSON cannot hold. Pickle it.")
    schema = ("target", "classes", "columns", "levels")
    facts = ("coef", "intercept", "form", *_MEASURES, "guarantee", "is_global", "unique", "solver")
    document = {"format": FORMAT, "version": _PLAIN_VERSION, "link": link}
    if (has_offset := fit._schema.offset is not None) or fit.coef.ndim == 2:
        offset = offset_column or has_offset
        document |= {"version": VERSION, "responses": fit._schema.responses, "offset": offset}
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
    if file.get("version") not in (_PLAIN_VERSION, VERSION):
        raise InputError(
            f"{path} has version {file.get('version')} of the model format, and this penopt reads "
            f"up to version {VERSION}. Upgrade penopt."
        )
    try:
        return _read(file)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing or unknown." if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {cause} Save the model again.") from None


def _read(file: dict[str, Any]) -> Fit:
    if file["version"] == _PLAIN_VERSION:
        file = {"responses": None, "offset": False} | file
    columns, responses = (file[key] and _texts(file[key], key) for key in ("columns", "responses"))
    is_softmax, kinds = file["link"] == "softmax", str | int | float
    classes = file["classes"] and _texts(file["classes"], "classes", kinds if is_softmax else str)
    levels = {name: _texts(each, "levels") for name, each in dict(file["levels"]).items()}
    coef = finite_columns(file["coef"], "coef", len(file["coef"]))
    width = coef[0].size
    if levels.keys() - set(columns or ()) or (responses and len(responses) != width):
        raise InputError("its levels or responses do not fit its columns.")
    if (classes or is_softmax) and len(classes or ()) != (width if is_softmax else 2):
        raise InputError("its classes do not fit its columns.")
    if file["guarantee"] not in CAVEATS:
        raise KeyError(file["guarantee"])
    if not isinstance(offset := file["offset"], str):  # "" stands for an offset with no column
        offset = "" if flag(offset, "offset") else None
    schema = Schema(columns, levels, file["target"], classes, responses, offset)
    require_length(coef, "coef", len(schema.names or coef), "column")
    intercept = file["intercept"] if width > 1 else [file["intercept"]]
    return Fit(
        coef, finite_vector(intercept, "intercept", width, "response").reshape(coef.shape[1:]),
        schema=schema, family=_LINKS[file["link"]], is_global=flag(file["is_global"], "is_global"),
        unique=file["unique"], form=file["form"], guarantee=file["guarantee"],
        solver=file["solver"], **{name: _measure(file[name], name) for name in _MEASURES},
    )  # fmt: skip


def _texts(values: Any, name: str, kind: Any = str) -> tuple[Any, ...]:
    if not (values and isinstance(values, list) and all(isinstance(v, kind) for v in values)):
        raise InputError(f"{name} must be a list of strings.")
    return tuple(values)


def _measure(value: Any, name: str) -> float:
    if value is None:
        return math.nan
    return number(strict_json.INFINITIES.get(value, value), name, -math.inf)
