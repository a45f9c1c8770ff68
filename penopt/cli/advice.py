"""Restate the library's advice, which is in Python, in the command's syntax."""

import re

from penopt.cli.problems import LOSSES, PENALTIES

_KEYWORDS = "absolute_t|alpha|cv|intercept|rule|select|solver|standardize|time_limit"
# What follows a quotation mark or a word is the user's own text, such as a column's name.
_SETTING = re.compile(rf"(?<![\w'-])({_KEYWORDS})(?:=|(?<=_limit) = )['\"]?([\w.+-]*\w)['\"]?")
_CALL = re.compile(r"(?<![\w'-])([A-Z]\w+)\(([\w.]*)\)")
_PHRASES = {
    "solve()": "penopt fit",
    "path()": "penopt path",
    "cross_validate()": "penopt fit --cv",
    "noise_variance": "--noise-variance",
    "sample_weight": "value of --weights",
    "pass time_limit, and take the best fit found from the NotConvergedError; or ": "",
    "raise tol; the error's .fit is that answer": "raise --tol",
    "a Problem with ElasticNet": "--convention penopt",
    "pass Bounds to a Problem": "use --convention penopt",
    "use generalized_regression": "use penopt generalized",
    "for example y == positive_label": "as 0 and 1 or as two words",
    "standardize_response=False": "no --standardize-response",
    "or 'fista'": "or --solver fista",
}


def in_command_syntax(message: str) -> str:
    for python, command in _PHRASES.items():
        message = re.sub(rf"(?<![\w']){re.escape(python)}", command, message)
    return _CALL.sub(_choice, _SETTING.sub(_option, message))


def _option(match: re.Match[str]) -> str:
    name, value = match[1].replace("_", "-"), match[2]
    return {"True": f"--{name}", "False": f"--no-{name}"}.get(value, f"--{name} {value}")


def _choice(match: re.Match[str]) -> str:
    for option, known in (("--penalty", PENALTIES), ("--loss", LOSSES)):
        for name in known:
            if known[name].build.__name__ == match[1]:
                return f"{option} {name}" + f" --q {match[2]}" * (name == "lq")
    return match[0]
