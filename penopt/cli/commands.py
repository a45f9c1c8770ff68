"""What each subcommand does. Each takes the parsed options and returns an `Outcome`."""

import csv
import dataclasses
import enum
import io
import os
import sys
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

import penopt as po
from penopt.base import strict_json
from penopt.base.errors import InputError
from penopt.base.tables import listing, text_table
from penopt.cli.advice import in_command_syntax
from penopt.cli.problems import build_problem
from penopt.cli.reading import Request, Table, read_table
from penopt.model.schema import Schema
from penopt.results.fit import labels, remarks, response_labels
from penopt.results.saved import save_model

_WIDEST_PATH = 12  # coefficients in the text table of a path


class Status(enum.IntEnum):
    OK = 0
    DISAGREE = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    FAULT = 70
    INTERRUPTED = 130  # 128 + SIGINT, as shells report it
    CLOSED_PIPE = 141  # 128 + SIGPIPE


class Outcome(NamedTuple):
    text: str
    fields: dict[str, Any]  # for --json
    status: Status = Status.OK


def check(options: Namespace) -> Outcome:
    problem = _problem(options)
    arguments = _pick(options, "lam", "r", "solver", "tol", "time_limit", "prove")
    report = problem.cross_check(**arguments)
    text, fields, status = _reported(report)
    heading, named = _heading(problem.data.schema, problem.data.responses == 1)
    return Outcome(f"{heading}\n{problem!r}\n\n{text}", named | fields, status)


def fit(options: Namespace) -> Outcome:
    _require_writable(options.save, options.file, "--save")
    problem = _problem(options)
    heading, fields = _heading(problem.data.schema, problem.data.responses == 1)
    text = [heading, repr(problem), ""]
    solving = _pick(options, "solver", "tol", "time_limit")
    if options.criterion is not None:
        choice = problem.select(options.criterion, None, options.noise_variance, **solving)
        found = choice.best
        fields["selection"] = _pick(choice, "criterion", "grid", "score", "interior", "caveat")
        text += [repr(choice), ""]
    elif options.noise_variance is not None:
        raise InputError("--noise-variance needs --criterion aic or --criterion bic.")
    elif options.cv is None:
        found = problem.solve(**_solve_arguments(options))
    else:
        search = problem.cross_validate(options.cv, **solving)
        found, fields["cv"] = search.best, _pick(search, "grid", "mean", "se")
        text += [repr(search), ""]
    fields |= _solution(found, problem) | _pick(found, "solver", "slack")
    quality = f"Relative gap {found.gap:.1e}, KKT residual {found.kkt:.1e}, by {found.solver}"
    text += [_strengths(found), quality, *remarks(found)]
    if not found.is_global:
        text.append("This is a local solution; a better one may exist.")
    if found.unique is False:
        text.append("Other coefficients are optimal too.")
    text += ["", _coefficients(fields, problem.data.schema)]
    if options.save is not None:
        save_model(found, options.save, options.offset)
        text.append(f"\nWrote {options.save}.")
    return Outcome("\n".join(text), fields)


def predict(options: Namespace) -> Outcome:
    model = po.load_model(options.model)
    schema = model._schema
    if not schema.columns:
        raise InputError("The model's columns have no names to match. Fit it to a data frame.")
    if schema.offset is None and options.offset is not None:
        raise InputError("The model was fitted without an offset. Leave --offset out.")
    if (offset := options.offset or schema.offset) == "":
        raise InputError("The model was fitted with an offset. Name its column with --offset.")
    table = _table(options, columns=schema.columns, schema=schema, offset=offset)
    mean = model.predict_mean(table.matrix, table.roles.get("offset"))
    fields = {"line": table.rows, "prediction": mean}
    header = [
        "line",
        *(["prediction"] if mean.ndim == 1 else response_labels(schema, mean.shape[1])),
    ]
    if model.classes:
        best = mean.argmax(axis=1) if mean.ndim == 2 else (mean > 0.5).astype(int)
        fields["label"] = np.array(model.classes)[best]
        header.append("label")
        whose = "each class" if mean.ndim == 2 else repr(model.classes[1])
        _note(f"The prediction is the probability of {whose}.")
    columns = [column for each in fields.values() for column in np.atleast_2d(each.T).tolist()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *zip(*columns, strict=True)])
    lists = {name: values.tolist() for name, values in fields.items()}
    return Outcome(text.getvalue().rstrip("\n"), _heading(schema)[1] | lists)


def path(options: Namespace) -> Outcome:
    problem = _problem(options)
    if options.knots:
        if (options.solver, options.tol, options.time_limit) != ("auto", 1e-10, None):
            raise InputError("--knots is exact, and takes no --solver, --tol or --time-limit.")
        found = problem.knots()
    else:
        size = {} if options.size is None else {"size": options.size}
        found = problem.path(**_solve_arguments(options), **size)
    names = labels(problem.feature_names, problem.data.p)
    heading, fields = _heading(problem.data.schema, problem.data.responses == 1)
    fields |= _pick(found, "lam", "r", "loss", "gap", "intercept")
    columns = _pick(found, "lam", "r", "loss") | {
        "non-zero": list(map(np.count_nonzero, found.coef))
    }
    header, values = list(columns), list(columns.values())
    closing = f"{len(found)} fits, largest relative gap {found.gap.max():.1e}."
    if len(names) <= _WIDEST_PATH and found.coef.ndim == 2:
        header, values = [*header, "intercept", *names], [*values, found.intercept, *found.coef.T]
    else:
        closing += " --json gives the coefficients."
    rows = [[f"{value:.6g}" for value in row] for row in np.column_stack(values)]
    return Outcome(
        f"{heading}\n{problem!r}\n\n{text_table(header, rows, 0)}\n{closing}",
        fields | {"coef": dict(zip(names, found.coef.swapaxes(0, 1), strict=True))},
    )


def generalized(options: Namespace) -> Outcome:
    if options.select != "cv" and (len(options.lam) > 1 or options.folds is not None):
        raise InputError("--folds, or more than one --lam, needs --select cv.")
    table = _table(options)
    found = po.generalized_regression(
        table, table.y, options.lam, options.alpha,
        cv=5 if options.folds is None else options.folds,
        **_pick(options, "intercept", "select", "solver", "standardize"),
    )  # fmt: skip
    names = "intercept", "alpha", "lam", "r", "objective", "lower_bound", "is_global", "alpha_range"
    heading, fields = _heading(table.schema)
    fields["coef"] = dict(zip(table.schema.names or (), found.coef, strict=True))
    fields |= _pick(found, *names)
    # Only a sentence can be advice; the other lines hold the user's names.
    lines = [in_command_syntax(s) if s.endswith(".") else s for s in repr(found).splitlines()]
    shown = "\n".join([heading, *lines])
    if not options.cross_check:
        return Outcome(shown, fields)
    text, report, status = _reported(found.cross_check())
    return Outcome(f"{shown}\n\n{text}", fields | {"cross_check": report}, status)


def export(options: Namespace) -> Outcome:
    _require_writable(options.output, options.file, "--output")
    problem = _problem(options)
    fixture = po.export(problem, options.output, digits=options.digits, **_solve_arguments(options))
    heading, fields = _heading(problem.data.schema, problem.data.responses == 1)
    return Outcome(
        f"{heading}\nWrote {options.output}: {_strengths(fixture)}",
        fields | {"output": options.output} | _solution(fixture, problem),
    )


def verify(options: Namespace) -> Outcome:
    fixture = po.load_fixture(options.fixture)
    coef, intercept = _answer(options, fixture.problem)
    verdict = fixture.verify(coef, intercept, tol=options.tol)
    fields = _pick(verdict, "ok", "gap", "kkt", "infeasibility", "loss", "r")
    if verdict:
        return Outcome(f"The answer is {verdict}.", fields | {"diagnosis": None})
    diagnosis = fixture.diagnose(coef, intercept, tol=options.tol)
    return Outcome(diagnosis, fields | {"diagnosis": diagnosis}, Status.DISAGREE)


def _reported(report: po.Report) -> Outcome:
    rows = [_pick(row, *report.columns) for row in report.rows]
    fields = _pick(report, "ok", "verdict", "tol", "methods") | {"rows": rows}
    failed = Status.INCONCLUSIVE if report.verdict == "inconclusive" else Status.DISAGREE
    return Outcome(repr(report), fields, Status.OK if report.ok else failed)


def _answer(options: Namespace, problem: po.Problem) -> tuple[Any, Any]:
    """Return the coefficients, in the columns' order, and the intercept."""
    if (options.answer is None) == (options.coef is None):
        raise InputError("Give the answer once: as a JSON file, or with --coef and --intercept.")
    if options.answer is None and problem.data.responses > 1:
        raise InputError("--coef takes a vector. Give a matrix in a JSON file, as a list of rows.")
    answer = {"coef": options.coef} if options.answer is None else strict_json.load(options.answer)
    if isinstance(answer, list):
        answer = {"coef": answer}
    if not isinstance(answer, dict) or "coef" not in answer:
        raise InputError('The answer needs a field "coef", as in {"coef": [1, 0], "intercept": 2}.')
    if options.intercept is not None and "intercept" in answer:
        raise InputError("The answer's file has an intercept already. Leave --intercept out.")
    coef, intercept = answer["coef"], answer.get("intercept", options.intercept)
    if intercept is None and problem.intercept:
        raise InputError('The problem has an intercept. Give it as "intercept" or --intercept.')
    if isinstance(coef, dict):
        names = labels(problem.feature_names, problem.data.p)
        if odd := sorted(coef.keys() ^ set(names)):
            raise InputError(
                f"The answer and the fixture differ in the names {listing(odd)}. Name every "
                "column of the fixture and no other, or give a list."
            )
        coef = [coef[name] for name in names]
    return coef, 0.0 if intercept is None else intercept


def _require_writable(output: str | None, data: str, option: str) -> None:
    if output is None:
        return
    if strict_json.writable(output).exists() and data != "-" and os.path.samefile(output, data):
        raise InputError(f"{option} names the data file, which would be lost. Name another file.")


def _table(options: Namespace, **more: Any) -> Table:
    names = {field.name for field in dataclasses.fields(Request)} & vars(options).keys()
    table = read_table(options.file, Request(**_pick(options, *names) | more))
    for note in table.notes:
        _note(note)
    return table


def _note(text: str) -> None:
    print(f"penopt: note: {text}", file=sys.stderr)


def _heading(schema: Schema, is_binary: bool = True) -> tuple[str, dict[str, Any]]:
    """Return what names the target, as text and as JSON fields."""
    fields = _pick(schema, "target", "classes")
    if schema.responses:
        return f"Targets {listing(schema.responses)}", fields | _pick(schema, "responses")
    coding = f", with {schema.classes[1]!r} as 1" if is_binary and schema.classes else ""
    return f"Target {schema.target!r}{coding}", fields


def _problem(options: Namespace) -> po.Problem:
    return build_problem(_table(options), options)


def _pick(source: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _solve_arguments(options: Namespace) -> dict[str, Any]:
    return _pick(options, "lam", "r", "delta", "solver", "tol", "time_limit")


def _solution(found: Any, problem: po.Problem) -> dict[str, Any]:
    coef = dict(zip(labels(problem.feature_names, problem.data.p), found.coef, strict=True))
    names = "intercept", "lam", "r", "loss", "form", "strength", "gap", "kkt", "unique", "is_global"
    return {"coef": coef} | _pick(found, *names) | {"n": problem.data.n}


def _strengths(found: Any) -> str:
    lam = "no lam selects this fit" if np.isnan(found.lam) else f"lam = {found.lam:.8g}"
    reached = f"{lam}, r = {found.r:.8g}, loss = {found.loss:.8g}"
    if found.form == "lam" and found.lam < found.strength:
        reached += f" (the least lam with the same fit as {found.strength:.8g})"
    return reached


def _coefficients(fields: dict[str, Any], schema: Schema) -> str:
    coef, width = fields["coef"], np.size(fields["intercept"])
    shown = [item for item in coef.items() if item[1].any() or len(coef) <= 50]
    rows = [
        [name, *(f"{value:.8g}" for value in np.ravel(values))]
        for name, values in [("intercept", fields["intercept"]), *shown]
    ]
    header = ["feature", *(response_labels(schema, width) if width > 1 else ["coef"])]
    hidden = len(coef) - len(shown)
    return text_table(header, rows) + f"\nThe other {hidden} are 0." * bool(hidden)
