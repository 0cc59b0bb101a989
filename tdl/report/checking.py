"""Checking a spec against its data without solving it, and gathering all that is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from tdl.errors import InputError, Span, SpecError
from tdl.fitting.compiling import check_size
from tdl.fitting.drawing import draw, stream
from tdl.fitting.fact_bands import FactBands
from tdl.fitting.fit import saved_size
from tdl.fitting.known import read_known
from tdl.fitting.plan import Plan, make_plan, placed, table_of
from tdl.io.files import open_files
from tdl.io.table_file import TableFile
from tdl.language.diagnostics import SpecErrors, spec_errors
from tdl.language.files import read_text
from tdl.language.limits import MOST_CHARACTERS
from tdl.language.spec import Spec
from tdl.parsing import parse, read_spec
from tdl.plugin.contracts import Task
from tdl.report.summary import describe_plan
from tdl.schema.names import find_name
from tdl.solving import reading
from tdl.table.table import Table

_MOST_REPAIRS = 5


def check_file(path: Path, data: Path | None = None) -> dict[str, Any]:
    """The outline of a spec's problem. Raises `SpecErrors` with every error that can be found."""
    errors: list[SpecError] = []
    spec: Spec | None
    try:
        spec = read_spec(path)
    except SpecErrors as found:
        errors += found.errors
        spec = _sound_part(path, found)
    outline: dict[str, Any] = {}
    if spec is not None:
        with _gathered(errors):
            outline = _outline(reading(spec, data) if data else spec, errors)
    if errors:
        raise SpecErrors(errors)
    return outline


@contextmanager
def _gathered(errors: list[SpecError], span: Span | None = None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors += [SpecError(e.message, e.span or span, e.hint) for e in spec_errors(error)]


def _sound_part(path: Path, found: SpecErrors) -> Spec | None:
    """The spec without its faulty lines, so that the rest can be checked against the data."""
    if not all(error.span for error in found.errors):
        return None
    lines = read_text(path, MOST_CHARACTERS, SpecError).split("\n")
    for _ in range(_MOST_REPAIRS):
        faulty = {error.span.line for error in found.errors if error.span}
        lines = ["" if number in faulty else line for number, line in enumerate(lines, start=1)]
        try:
            spec = parse("\n".join(lines), source=str(path), folder=path.parent)
        except SpecErrors as more:
            found = more
        else:
            return spec if spec.data else None
    return None


def _outline(spec: Spec, errors: list[SpecError]) -> dict[str, Any]:
    candidates = spec.candidates()
    spec = _with_real_columns(candidates[0][1], errors)
    table = table_of(spec)
    plan = make_plan(_with_sound_facts(spec, table, errors), table)
    touchstones = {}
    for name, touchstone in plan.touchstones.items():
        with _gathered(errors, plan.span(name)):
            functions = draw(touchstone, name, table, plan.family, spec.seed)["train"]
            touchstones[name] = {
                "class": touchstone.name,
                "fitted": name in plan.fitted,
                "functions": len(functions),
            }
    functions_fitted = sum(cast(int, t["functions"]) for t in touchstones.values() if t["fitted"])
    return {
        **describe_plan(plan),
        "touchstones": touchstones,
        "functions": functions_fitted,
        "facts": len(plan.known),
        "candidates": len(candidates),
        "weights": _count_weights(plan, functions_fitted),
    }


def _with_real_columns(spec: Spec, errors: list[SpecError]) -> Spec:
    """The spec without the columns that its table lacks."""
    if spec.data is None or spec.data.name != TableFile.name or not spec.columns:
        return spec
    wanted = dict.fromkeys(name.text for line in spec.columns for name in line.names)
    with placed(spec.data.span):
        rows = open_files(TableFile(**spec.data.options), list(wanted))
    lines = []
    for line in spec.columns:
        real = []
        for name in line.names:
            with _gathered(errors):
                find_name(name.text, rows.names, rows.source, name.span)
                real.append(name)
        lines += [replace(line, names=tuple(real))] * bool(real)
    return replace(spec, columns=tuple(lines))


def _with_sound_facts(spec: Spec, table: Table, errors: list[SpecError]) -> Spec:
    facts, files = [], []
    for fact in spec.facts:
        with _gathered(errors, fact.span):
            read_known(replace(spec, facts=(fact,), fact_files=()), table)
            facts.append(fact)
    for file in spec.fact_files:
        with _gathered(errors, file.span):
            read_known(replace(spec, facts=(), fact_files=(file,)), table)
            files.append(file)
    return replace(spec, facts=tuple(facts), fact_files=tuple(files))


def _count_weights(plan: Plan, functions: int) -> int | None:
    """The solver's variables; None for a family whose components move, as that is the fit."""
    task = Task(
        plan.table,
        stream(plan.spec.seed, "model"),
        terms=plan.terms,
        facts=bool(plan.known),
        constrained=bool(plan.known or plan.fitted),
        measure=partial(saved_size, plan),
    )
    with placed(plan.spec.model.span if plan.spec.model else None):
        if plan.family.counts(plan.table)[1]:
            plan.family.check(task)
            return None
        basis = plan.family.build(task)
    check_size(functions, len(basis.components))
    if plan.known:
        # Building the bands refuses a fact whose condition the rows never meet.
        FactBands(plan.known, basis)
    return len(basis.start)
