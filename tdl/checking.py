"""From a spec file to the outline of its problem, or to all that is wrong with it."""

from pathlib import Path
from typing import Any

from tdl.errors import SpecError
from tdl.fitting.check import Outline, check
from tdl.language.diagnostics import ErrorList, SpecErrors
from tdl.language.files import read_text
from tdl.language.limits import MOST_CHARACTERS
from tdl.language.spec import Spec
from tdl.parsing import parse, read_spec
from tdl.report.summary import describe_plan
from tdl.solving import reading

_MOST_REPAIRS = 5


def check_file(path: Path, data: Path | None = None) -> dict[str, Any]:
    """What `tdl check --json` prints. `data` is a table to use in place of the spec's."""
    errors = ErrorList()
    try:
        spec = read_spec(path)
    except SpecErrors as found:
        if (sound := _sound_part(path, found)) is None:
            raise
        errors.add(found)
        spec = sound
    return _describe(check(reading(spec, data) if data else spec, errors))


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


def _describe(outline: Outline) -> dict[str, Any]:
    plan, functions = outline.plan, outline.functions
    return {
        **describe_plan(plan),
        "touchstones": {
            name: {"class": own.name, "fitted": name in plan.fitted, "functions": functions[name]}
            for name, own in plan.touchstones.items()
        },
        "functions": sum(functions[name] for name in plan.fitted),
        "facts": len(plan.known),
        "candidates": outline.candidates,
        "weights": outline.weights,
    }
