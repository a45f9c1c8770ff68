"""From the command's options to a Problem.

A penalty, loss or convention takes the options that its parameters are named after.
So an option that would have no effect is refused, not ignored.
"""

import inspect
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import penopt as po
from penopt import conventions
from penopt.base import registry
from penopt.base.errors import InputError
from penopt.base.validation import number
from penopt.cli.reading import Table
from penopt.cli.reading.columns import find_column

PENALTIES = registry.PENALTIES.commands(first="lasso")
LOSSES = registry.LOSSES.commands(first="squared")

# Parameters whose option has another name: --weights weighs the rows, and --delta bounds the loss.
_RENAMED = {"weights": "penalty_weights", "groups": "group", "delta": "huber_delta"}
_DEFAULTS = {"alpha": 0.5}  # where a constructor has none
_MIXTURES = ("lasso", "ridge", "elastic-net")
_FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}
_FAMILIES |= {name: name for name in ("gamma", "multinomial", "cox")}


def _parameters(entry: registry.Entry) -> dict[str, inspect.Parameter]:
    """Return a constructor's parameters under the names of their options."""
    return {
        _RENAMED.get(name, name): each.replace(default=_DEFAULTS.get(name, each.empty))
        if each.default is each.empty
        else each
        for name, each in entry.parameters.items()
    }


def parameter_options() -> Iterator[tuple[str, type, str]]:
    """Yield the flag, the type and the help of each number or word that a penalty or loss takes."""
    for entry in (*PENALTIES.values(), *LOSSES.values()):
        for option, each in _parameters(entry).items():
            if meaning := entry.meanings.get(each.name):
                shown = f"{each.default:g}" if isinstance(each.default, float) else each.default
                default = "" if each.default is each.empty else f" (default {shown})"
                yield _flag(option), each.annotation, meaning + default


_OF_PENALTIES, _OF_LOSSES = (
    {option for entry in known.values() for option in _parameters(entry)}
    for known in (PENALTIES, LOSSES)
)
# The options that shape a problem. Each is None unless given.
_OPTIONS = (
    "penalty", "loss", "rho", "standardize", "intercept", "weights", "lower", "upper", "absolute_t",
    "offset", "grouped", "standardize_response", *_OF_PENALTIES, *_OF_LOSSES,
)  # fmt: skip


def build_problem(table: Table, options: Namespace) -> po.Problem:
    given = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
    given |= table.roles
    if options.loss == "cox" and options.intercept:
        raise InputError("--intercept has no effect with --loss cox, which has none.")
    if options.loss == "multinomial" and options.offset is not None:
        raise InputError("--offset has no effect with --loss multinomial: all classes share it.")
    if "group" in given:
        given["group"] = [_members(table, group) for group in given["group"]]
    for name in {"lower", "upper"} & given.keys():
        given[name] = given[name][0] if len(given[name]) == 1 else given[name]
    if (build := CONVENTIONS[options.convention]) is not _penopt:  # which passes the rest on
        _, *named = inspect.signature(build).parameters.items()
        _require_match(dict(named), f"--convention {options.convention}", given)
    problem = build(table, **given)
    # The arrays that the problem was given have no names.
    problem.data.schema = replace(problem.data.schema, responses=table.schema.responses)
    return problem


def _members(table: Table, group: list[str]) -> list[str]:
    known = list(dict.fromkeys((*(table.schema.columns or ()), *(table.schema.names or ()))))
    return [known[find_column(known, name, "--group")] for name in group]


def _built(entry: registry.Entry, label: str, given: dict[str, Any]) -> Any:
    _require_match(parameters := _parameters(entry), label, given)
    return entry.build(*(given.get(option, each.default) for option, each in parameters.items()))


def _require_match(named: dict[str, inspect.Parameter], label: str, given: dict[str, Any]) -> None:
    if unused := sorted(given.keys() - named.keys()):
        flag = _flag(unused[0] if given[unused[0]] is not False else f"no_{unused[0]}")
        takes = ", ".join(map(_flag, named)) or "no options"
        raise InputError(f"{flag} has no effect with {label}, which takes {takes}.")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"{label} needs {_flag(name)}.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _penopt(
    table: Table, penalty: str = "lasso", loss: str = "squared", standardize: bool = False,
    intercept: bool = True, weights: Any = None, lower: Any = None, upper: Any = None,
    offset: Any = None, **parameters: Any,
) -> po.Problem:  # fmt: skip
    of_loss = {name: parameters.pop(name) for name in parameters.keys() & _OF_LOSSES}
    return po.Problem(
        table, table.y, _built(PENALTIES[penalty], f"--penalty {penalty}", parameters),
        _built(LOSSES[loss], f"--loss {loss}", of_loss),
        intercept=intercept, standardize=standardize, sample_weight=weights, offset=offset,
        constraints=() if lower is None and upper is None else po.Bounds(lower, upper),
    )  # fmt: skip


def _glmnet(
    table: Table, penalty: str | None = None, alpha: float | None = None, loss: str = "squared",
    standardize: bool = True, intercept: bool = True, weights: Any = None,
    penalty_weights: Any = None, lower: Any = None, upper: Any = None, offset: Any = None,
    grouped: bool = False, ties: str | None = None, strata: Any = None,
    standardize_response: bool = False,
) -> po.Problem:  # fmt: skip
    _require_among("--loss", loss, _FAMILIES)
    if ties is not None and loss != "cox":
        raise InputError(f"--ties has no effect with --loss {loss}.")
    family = "mgaussian" if loss == "squared" and table.schema.responses else _FAMILIES[loss]
    return conventions.glmnet(
        table, table.y, _mixture(penalty, alpha)[1], family, standardize, intercept, weights,
        penalty_weights, lower, upper, offset, grouped, "breslow" if ties is None else ties, strata,
        standardize_response,
    )  # fmt: skip


def _ncvreg(
    table: Table, penalty: str = "mcp", gamma: float | None = None, alpha: float = 1.0,
    penalty_weights: Any = None,
) -> po.Problem:  # fmt: skip
    _require_among("--penalty", penalty, names := {"mcp": "MCP", "scad": "SCAD", "lasso": "lasso"})
    if penalty == "lasso" and gamma is not None:
        raise InputError("--gamma has no effect with --penalty lasso.")
    return conventions.ncvreg(table, table.y, names[penalty], gamma, alpha, penalty_weights)


def _sklearn(
    table: Table, penalty: str | None = None, alpha: float | None = None, loss: str = "squared",
    intercept: bool = True, weights: Any = None, lower: Any = None,
) -> po.Problem:  # fmt: skip
    _require_among("--loss", loss, ("squared", "logistic"))
    if lower is not None and (lower != 0 or loss == "logistic"):
        raise InputError("scikit-learn's one bound is --lower 0, for the squared loss.")
    if alpha is not None:
        number(alpha, "--alpha (l1_ratio; scikit-learn's own alpha is --lam)", 0.0, 1.0)
    penalty, l1_ratio = _mixture(penalty, alpha, "ridge" if loss == "logistic" else "lasso")
    shared = {"fit_intercept": intercept, "sample_weight": weights}
    if loss == "logistic":
        return conventions.sklearn_logistic(table, table.y, l1_ratio, **shared)
    shared["positive"] = lower is not None
    if penalty == "ridge":
        return conventions.sklearn_ridge(table, table.y, **shared)
    return conventions.sklearn_elastic_net(table, table.y, l1_ratio, **shared)


def _lasso2(
    table: Table, penalty: str = "lasso", standardize: bool = True, absolute_t: bool = False
) -> po.Problem:
    _require_among("--penalty", penalty, ("lasso",))
    return conventions.lasso2(table, table.y, standardize=standardize, absolute_t=absolute_t)


def _kinlay(
    table: Table, penalty: str | None = None, alpha: float | None = None, intercept: bool = True
) -> po.Problem:
    return conventions.kinlay(table, table.y, _mixture(penalty, alpha)[1], intercept=intercept)


def _thesis(
    table: Table, penalty: str | None = None, rho: float | None = None,
    standardize: bool = False, intercept: bool = True,
) -> po.Problem:  # fmt: skip
    penalty, share = _mixture(penalty, rho, option="--rho")
    shared = {"intercept": intercept, "standardize": standardize}
    if penalty == "elastic-net":
        return conventions.thesis_elastic_net(table, table.y, share, **shared)
    build = conventions.thesis_ridge if penalty == "ridge" else conventions.thesis_lasso
    return build(table, table.y, **shared)


def _mixture(
    penalty: str | None, share: float | None, default: str = "lasso", option: str = "--alpha"
) -> tuple[str, float]:
    """Return the penalty's name and its mixing weight. A weight alone means the elastic net."""
    penalty = penalty or (default if share is None else "elastic-net")
    _require_among("--penalty", penalty, _MIXTURES)
    if share is None:
        return penalty, {"lasso": 1.0, "ridge": 0.0}.get(penalty, 0.5)
    if penalty != "elastic-net":
        raise InputError(f"{option} has no effect with --penalty {penalty}. Use elastic-net.")
    return penalty, share


def _require_among(option: str, value: str, allowed: Any) -> None:
    if value not in allowed:
        raise InputError(f"This convention has no {option} {value}. It has {', '.join(allowed)}.")


CONVENTIONS: dict[str, Callable[..., po.Problem]] = {
    "penopt": _penopt,
    "glmnet": _glmnet,
    "ncvreg": _ncvreg,
    "sklearn": _sklearn,
    "lasso2": _lasso2,
    "kinlay": _kinlay,
    "thesis": _thesis,
}
