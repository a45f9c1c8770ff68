"""The command's arguments and their help."""

import argparse
import codecs
import io
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from penopt import __version__
from penopt.cli.problems import CONVENTIONS, LOSSES, PENALTIES, parameter_options
from penopt.selection.criteria import CRITERIA

_OVERVIEW = """\
Penalized regression with certified answers. With a loss L (by default RSS/(2n))
and a penalty P (by default the lasso), the strength picks one of three forms:

  --lam    minimize L + lam*P            (Tikhonov, penalized)
  --r      minimize L subject to P <= r  (Ivanov, constrained)
  --delta  minimize P subject to L <= delta  (Morozov)"""

_STATUS = """\
exit status: 0 success or agreement, 1 disagreement or a wrong answer,
2 bad input or no solution, 3 inconclusive or not converged"""

_STRENGTHS = {
    "lam": "the weight of the penalty",
    "r": "the bound on the penalty (the budget t)",
    "delta": "the bound on the loss",
}
_MANY = {"nargs": "+", "action": "extend", "default": []}
_SOLVERS = "auto (default), fista, scs, clarabel, or another installed CVXPY solver"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    # argparse takes -1e-3 and -inf for options, but not with a space before them.
    negative = re.compile(r"-(inf(inity)?|[\d.]+e[+-]?\d+)", re.IGNORECASE)
    words = [f" {word}" if negative.fullmatch(word) else word for word in argv]
    parser = _build()
    if not words:
        parser.exit(2, parser.format_help())
    options = parser.parse_args(words)
    if getattr(options, "file", "") is None:  # --target has taken the file that follows it
        if len(getattr(options, "target", ())) < 2:
            parser.error("the following arguments are required: FILE")
        options.file = options.target.pop()
    flags = [word.partition("=")[0] for word in words if word.startswith("--")]
    lists = {"--columns", "--drop", "--factor", "--group", "--skip-lines"}
    if options.command in ("check", "path"):
        lists |= {f"--{name}" for name in _STRENGTHS}
    for flag in flags:
        if flags.count(flag) > 1 and flag not in lists:  # argparse would keep only the last
            parser.error(f"{flag} is given more than once. Give it once.")
    return options


def _build() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    first = "example:\n  penopt check data.csv --target y"
    parser = _Parser("penopt", description=_OVERVIEW, epilog=f"{first}\n\n{_STATUS}", **style)
    parser.add_argument("--version", action="version", version=f"penopt {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, example: str, usage: str = "") -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"penopt {name} {usage or 'FILE --target COLUMN'} [options]",
            prog=f"penopt {name}", epilog=f"example:\n  penopt {name} {example}\n\n{_STATUS}",
            **style,
        )  # fmt: skip
        added.add_argument("--json", action="store_true", help="print the result as strict JSON")
        return added

    data = "data.csv --target y"
    one = "FILE --target COLUMN (--lam X | --r X | --delta X)"
    check = command("check", "solve by three independent routes and compare them", data)
    _add_strengths(check, ("lam", "r"), "by default eight values of lam")
    _add_solving(check, "scs", "the CVXPY solver (default scs)", "difference that agrees", 1e-6)
    check.add_argument("--prove", action="store_true", help="prove it too, in exact arithmetic")

    fit = command(
        "fit", "solve at one strength, given, or chosen by folds or a criterion",
        f"{data} --cv 5 --save model.json", one.replace(")", " | --cv FOLDS | --criterion NAME)"),
    )  # fmt: skip
    fit.add_argument("--save", metavar="MODEL", help="write the fit, for penopt predict")
    predict = command("predict", "apply a saved fit to a file", "model.json new.csv", "MODEL FILE")
    predict.add_argument("model", metavar="MODEL", help="a file from penopt fit --save")
    predict.add_argument("--offset", metavar="COLUMN", help="default: the column used in the fit")
    _add_reading(predict)
    export = command(
        "export", "write a problem and its solution as a JSON fixture",
        f"{data} --lam 0.1 --output case.json", f"{one} --output FIXTURE",
    )  # fmt: skip
    export.add_argument("-o", "--output", required=True, metavar="FIXTURE", help="file to write")
    export.add_argument("--digits", type=int, metavar="N", help="store this many proved digits")
    path = command("path", "solve at many strengths", f"{data} --size 20")
    group = _add_strengths(path, tuple(_STRENGTHS), "by default a grid down from the largest lam")
    group.add_argument("--size", type=int, metavar="N", help="points of that grid (default 100)")
    group.add_argument("--knots", action="store_true", help="the lasso's exact breakpoints")
    _add_strengths(export, tuple(_STRENGTHS))
    add = _add_strengths(fit, tuple(_STRENGTHS)).add_argument
    add("--cv", type=int, metavar="FOLDS", help="choose lam by this many unshuffled folds")
    add("--criterion", type=str.lower, choices=list(CRITERIA), metavar="NAME",
        help=f"choose lam by one of {', '.join(CRITERIA)}")  # fmt: skip
    fit.add_argument("--noise-variance", type=float, metavar="X",
                     help="for aic and bic (default: from least squares)")  # fmt: skip
    for each in (fit, export, path):
        _add_solving(each, "auto", _SOLVERS, "duality gap", 1e-10)
    for each in (check, fit, export, path):
        _add_objective(each)
        _add_columns(each, roles=True)
        _add_reading(each)

    generalized = command(
        "generalized", "search the elastic net's mixing weight too, after Kinlay",
        f"{data} --lam 0.1 --alpha -2 1", "FILE --target COLUMN --lam X",
    )  # fmt: skip
    _add_generalized(generalized)
    _add_columns(generalized, roles=False)
    _add_reading(generalized)

    verify = command(
        "verify", "judge an answer against a fixture", "case.json answer.json",
        "FIXTURE (ANSWER | --coef X [X ...])",
    )  # fmt: skip
    _add_verify(verify)
    return parser


def _add_strengths(parser: Any, names: tuple[str, ...], default: str | None = None) -> Any:
    title = "strength (exactly one)" if default is None else f"strengths ({default})"
    group = parser.add_argument_group(title).add_mutually_exclusive_group(required=not default)
    many = {"nargs": "+", "action": "extend"} if default else {}
    for name in names:
        group.add_argument(f"--{name}", type=float, metavar="X", help=_STRENGTHS[name], **many)
    return group


def _add_solving(parser: Any, solver: str, solvers: str, measure: str, tol: float) -> None:
    add = parser.add_argument_group("solving").add_argument
    add("--solver", default=solver, metavar="NAME", help=solvers)
    add("--tol", type=float, default=tol, metavar="X",
        help=f"the largest relative {measure} (default {tol:g})")  # fmt: skip
    add("--time-limit", type=float, metavar="SECONDS", help="give up after this long")


def _add_objective(parser: Any) -> None:
    add = parser.add_argument_group("objective").add_argument

    def named(option: str, known: Any, default: str) -> None:
        add(option, type=_spelling, choices=list(known), metavar="NAME",
            help=f"{default}: {', '.join(known)}")  # fmt: skip

    def real(option: str, meaning: str, **more: Any) -> None:
        add(option, type=float, metavar="X", help=meaning, **more)

    named("--penalty", PENALTIES, "by default the first of")
    named("--loss", LOSSES, "by default the first of")
    named("--convention", CONVENTIONS, "whose scaling and defaults to use")
    parser.set_defaults(convention="penopt")
    switch = argparse.BooleanOptionalAction
    add("--standardize", action=switch,
        help="penalize standardized columns (default: by --convention)")  # fmt: skip
    add("--intercept", action=switch, help="fit an unpenalized intercept (default: yes)")
    real("--lower", "lower bound: one for all coefficients, or one each", nargs="+")
    real("--upper", "upper bound, likewise; inf is no bound", nargs="+")

    add = parser.add_argument_group("parameters of a penalty or loss").add_argument
    for flag, kind, meaning in parameter_options():
        add(flag, type=kind, metavar={int: "N", str: "NAME"}.get(kind, "X"), help=meaning)
    real("--penalty-weights", "one weight per predictor, group, or rank (slope)", nargs="+")
    add("--group", nargs="+", action="append", metavar="COLUMN",
        help="the columns of one group; repeat for each (default: each factor)")  # fmt: skip
    real("--rho", "share of the ridge term in the thesis's elastic net (default 0.5)")
    for flag, meaning in (
        ("--absolute-t", "lasso2: r is the bound itself, not a share of the least-squares norm"),
        ("--grouped", "glmnet's multinomial: a predictor is in use for all classes or for none"),
        ("--standardize-response", "glmnet's mgaussian: give each response unit variance"),
    ):
        add(flag, action="store_const", const=True, help=meaning)


def _add_columns(parser: Any, roles: bool) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--target", required=True, nargs="+", metavar="COLUMN",
        help="the response, or several; for the cox loss, [start] time status")  # fmt: skip
    if roles:
        add("--weights", metavar="COLUMN", help="the rows' weights")
        add("--offset", metavar="COLUMN", help="a known part of the linear predictor")
        add("--strata", metavar="COLUMN", help="cox: each value has its own baseline hazard")
    add("--columns", metavar="COLUMN", help="the predictors (default: all others)", **_MANY)
    add("--drop", metavar="COLUMN", help="columns to leave out", **_MANY)
    add("--factor", metavar="COLUMN", help="give each value its own indicator", **_MANY)


def _add_reading(parser: Any) -> None:
    formats = "CSV, TSV, .gz, .parquet, .xlsx; - is stdin"
    parser.add_argument("file", metavar="FILE", help=formats).required = False  # see `parse`
    add = parser.add_argument_group("reading the file").add_argument
    add("--sheet", metavar="NAME", help="the worksheet of an .xlsx file (default: the first)")
    add("--drop-missing", action="store_true", help="leave out rows with an empty or NA cell")
    add("--skip-lines", type=_lines, metavar="LINES",
        help="lines to leave out: 7, 10-20, or 30- for all from 30 on", **_MANY)  # fmt: skip
    add("--keep-totals", action="store_true", help="keep a row that looks like totals")
    add("--delimiter", type=_delimiter, metavar="CHAR",
        help="one character, tab or space (default: detected)")  # fmt: skip
    add("--decimal", type=_decimal, metavar="MARK", help="point or comma (default: detected)")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME",
        help="such as cp1252 or utf-16 (default utf-8)")  # fmt: skip


def _add_generalized(parser: Any) -> None:
    add = parser.add_argument_group(
        "objective", "RSS/n + lam * sum(alpha*|b| + (1 - alpha)*b^2/2), over b and alpha"
    ).add_argument
    add("--lam", type=float, nargs="+", required=True, metavar="X",
        help="the weight of the penalty; several with --select cv")  # fmt: skip
    add("--alpha", type=float, nargs="+", default=(-20.0, 20.0), metavar="X",
        help="the two ends of the range to search (default -20 20), or one value")  # fmt: skip
    add("--select", choices=("objective", "cv"), default="objective",
        help="choose alpha by the objective (default) or by cross-validation")  # fmt: skip
    add("--folds", type=int, metavar="N", help="unshuffled folds of --select cv (default 5)")
    add("--intercept", action=argparse.BooleanOptionalAction, default=True,
        help="fit an unpenalized intercept (default: yes)")  # fmt: skip
    add("--standardize", action="store_true", help="penalize standardized columns")
    add("--solver", default="auto", metavar="NAME", help=_SOLVERS)
    add("--cross-check", action="store_true", help="solve again through CVXPY and by FISTA")


def _add_verify(parser: Any) -> None:
    add = parser.add_argument
    add("fixture", metavar="FIXTURE", help="a file from penopt export")
    add("answer", nargs="?", metavar="ANSWER",
        help='a JSON file such as {"coef": [1.5, 0], "intercept": 2}')  # fmt: skip
    add("--coef", type=float, nargs="+", metavar="X", help="the coefficients, instead of a file")
    add("--intercept", type=float, metavar="X", help="the intercept that goes with --coef")
    add("--tol", type=float, default=1e-10, metavar="X",
        help="the largest relative excess of the objective (default 1e-10)")  # fmt: skip


def _spelling(name: str) -> str:
    name = name.lower().replace("_", "-")
    others = {"elasticnet": "elastic-net", "group": "group-lasso", "scikit-learn": "sklearn"}
    return others.get(name, name)


def _lines(text: str) -> range:
    if match := re.fullmatch(r"(\d+)(-(\d*))?", text):
        last = int(match[3] or sys.maxsize - 1) if match[2] else int(match[1])
        if lines := range(int(match[1]), last + 1):
            return lines
    raise argparse.ArgumentTypeError(f"{text!r} is not a line such as 7, or a range such as 10-20")


def _delimiter(text: str) -> str:
    text = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one character other than a quote, or tab or space")
    return text


def _decimal(text: str) -> str:
    if (mark := {"point": ".", "comma": ","}.get(text, text)) not in (".", ","):
        raise argparse.ArgumentTypeError("give point or comma")
    return mark


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
