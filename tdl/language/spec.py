"""A checked spec: plain data whose names exist and whose options have their declared types."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from tdl.errors import Span
from tdl.language.queries import Name, Query


@dataclass(frozen=True)
class Tune:
    """`tune(a, b, ...)`: the values to choose among."""

    label: str
    values: tuple[Any, ...]


Chooser = Callable[[Any], Any]


def grid(tunes: Iterable[Tune]) -> list[dict[str, Any]]:
    """Every way to take one value of each tune, by label. No tune gives one empty choice."""
    values = {tune.label: tune.values for tune in tunes}
    return [dict(zip(values, choice, strict=True)) for choice in product(*values.values())]


def chooser(choice: Mapping[str, Any]) -> Chooser:
    """Gives the chosen value for a tune, and leaves any other value as it is."""
    return lambda value: choice[value.label] if isinstance(value, Tune) else value


@dataclass(frozen=True)
class Call:
    """`name(value, option=value)`, with every given option by name, converted to its type."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    span: Span | None = None

    def settle(self, choose: Chooser) -> "Call":
        """This call with each option's value put through `choose`."""
        return replace(self, options={name: choose(value) for name, value in self.options.items()})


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
    """`known query = value within epsilon`; epsilon is 0 when none is written.

    A value in quotes is the `date`, which becomes a number once its column is known.
    """

    query: Query
    value: float
    epsilon: float | Tune
    span: Span
    date: str | None = None


@dataclass(frozen=True)
class FactFile:
    """`known "file"`, or `known table("file", ...)` with the `options` that say how to read it."""

    path: Path
    span: Span
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Caps:
    """`weights between least and most`, which are multiples of each row's starting weight."""

    least: float
    most: float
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
    weights: Caps | None = None

    @property
    def tunes(self) -> tuple[Tune, ...]:
        """Every `tune(...)`: the model's, then the objective's, then the epsilons."""
        seen: list[Any] = []
        self._settle(seen.append)
        return tuple(value for value in seen if isinstance(value, Tune))

    def candidates(self) -> list[tuple[dict[str, Any], "Spec"]]:
        """Each point of the grid of tunes: its values by label, and the spec that has them."""
        return [(choice, self._settle(chooser(choice))) for choice in grid(self.tunes)]

    def _settle(self, choose: Chooser) -> "Spec":
        """This spec with every value that may be tuned put through `choose`."""
        return replace(
            self,
            model=self.model and self.model.settle(choose),
            objective=tuple(
                Term(choose(term.coefficient), term.call.settle(choose)) for term in self.objective
            ),
            constraints=tuple(
                replace(each, epsilon=choose(each.epsilon)) for each in self.constraints
            ),
            facts=tuple(replace(each, epsilon=choose(each.epsilon)) for each in self.facts),
        )
