"""Reads specs, with the names that tdl and the installed plugins offer."""

from os import PathLike
from pathlib import Path
from typing import Any

from tdl.errors import SpecError
from tdl.fitting.terms import TERMS
from tdl.language.catalog import Catalog
from tdl.language.checker import Vocabulary, check_call, check_spec
from tdl.language.diagnostics import SpecErrors
from tdl.language.files import read_text
from tdl.language.limits import MOST_CHARACTERS
from tdl.language.spec import Spec
from tdl.plugin.loading import registry
from tdl.schema.declared import TYPES
from tdl.table.sources import SOURCES


def parse(text: str, *, source: str = "<spec>", folder: str | PathLike[str] | None = None) -> Spec:
    """Parse and check a spec, without touching its data.

    Paths are relative to `folder`, by default the current one, and `source` names the text in
    errors. One `SpecError` reports everything that is wrong; its `errors` holds each part.
    """
    vocabulary = Vocabulary(
        sources=Catalog("data source", SOURCES),
        types=Catalog("column type", TYPES),
        touchstones=registry().catalog("touchstone"),
        families=registry().catalog("family"),
        terms=Catalog("term", TERMS),
    )
    return check_spec(text, source, Path(folder or "").absolute(), vocabulary)


def read_spec(path: str | PathLike[str]) -> Spec:
    """Parse and check a spec file. Its paths are relative to its own folder."""
    try:
        text = read_text(path, MOST_CHARACTERS, SpecError)
    except SpecError as error:
        raise SpecErrors([error]) from None
    return parse(text, source=str(path), folder=Path(path).parent)


def parse_backend(text: str) -> Any:
    """The backend that a text such as `cvxpy(solver=OSQP)` describes."""
    call = check_call(text, "<backend>", Path.cwd(), registry().catalog("backend"))
    return registry().create("backend", call)
