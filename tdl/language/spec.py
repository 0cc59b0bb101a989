"""A checked spec: plain data whose names exist and whose options have their declared types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdl.errors import Span
from tdl.language.queries import Name, Query


@dataclass(frozen=True)
class Tune:
    """`tune(a, b, ...)`: the values to choose among."""

    label: str
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Call:
    """`name(value, option=value)`, with every given option by name, converted to its type."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    span: Span | None = None


@dataclass(frozen=True)
class ColumnLine:
    names: tuple[Name, ...]
    type: Call | None


@dataclass(frozen=True)
class Term:
    """`coefficient * call`. A loss names its touchstone in the option `touchstone`."""

    coefficient: float | Tune
    call: Call


@dataclass(frozen=True)
class Within:
    """`subject to touchstone within epsilon`."""

    touchstone: str
    epsilon: float | Tune
    span: Span


@dataclass(frozen=True)
class Fact:
    """`known query = value within epsilon`; epsilon is 0 when none is written."""

    query: Query
    value: float
    epsilon: float | Tune
    span: Span


@dataclass(frozen=True)
class FactFile:
    """`known "file"`."""

    path: Path
    span: Span


@dataclass(frozen=True)
class Spec:
    """Every statement of a spec. Paths are already resolved against the spec's folder."""

    source: str = "<spec>"
    data: Call | None = None
    columns: tuple[ColumnLine, ...] = ()
    touchstones: Mapping[str, Call] = field(default_factory=dict)
    model: Call | None = None
    objective: tuple[Term, ...] = ()
    constraints: tuple[Within, ...] = ()
    facts: tuple[Fact, ...] = ()
    fact_files: tuple[FactFile, ...] = ()
    population: float | None = None
    seed: int = 0
