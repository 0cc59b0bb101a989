"""A model and a table of new rows in one form: weighted rows, and what they stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng

from tdl.accuracy.scales import Accuracy
from tdl.arrays import Floats
from tdl.errors import InputError
from tdl.events import formulas
from tdl.events.conditioning import Conditioned
from tdl.format.about import About
from tdl.io.table_file import TableFile
from tdl.model import qmc
from tdl.query.view import View
from tdl.schema.columns import Column
from tdl.schema.declared import Category, Date, Datetime, Declared, Real
from tdl.schema.names import find_name
from tdl.table.loading import HELD_CELLS, HELD_ROWS, load_table


@dataclass(frozen=True, eq=False)
class Model:
    """A density, which stands for the rows in its condition, and what errors call it."""

    view: View
    about: About
    name: str

    @property
    def share(self) -> float:
        """Its part of the table that it was fitted to."""
        return self.about.share * self.view.mass()

    def whole(self) -> "Model":
        """Itself, if it has no condition. The rows in one are not known well enough to add up."""
        if self.about.given or self.about.share < 1:
            hint = "use the model that it was made from"
            raise InputError(f"{self.name} has a condition", hint=hint)
        return self


@dataclass(frozen=True, eq=False)
class Part:
    """`values` with their `shares` stand for `rows` rows, which are worth so many `observations`.

    `population` is what their counts are out of. The values of a `modelled` part are drawn from
    a model, which knows its own errors if it has an `accuracy`.
    """

    columns: tuple[Column, ...]
    values: Floats
    shares: Floats
    rows: int
    observations: float
    population: float
    modelled: bool = False
    accuracy: Accuracy | None = None
    notes: tuple[str, ...] = ()

    @property
    def sampled(self) -> bool:
        """Whether the values are not the rows themselves, or not all of them."""
        return self.modelled or len(self.values) < self.rows

    def only(self, columns: Sequence[Column], name: str) -> "Part":
        """With just the columns that have these ones' names, in their order."""
        names = [column.name for column in self.columns]
        if (kept := [find_name(x.name, names, name) for x in columns]) == list(range(len(names))):
            return self
        return replace(
            self,
            columns=tuple(self.columns[position] for position in kept),
            values=self.values[:, kept],
            accuracy=self.accuracy and self.accuracy.marginal(kept, {}),
        )


def most_rows(columns: int) -> int:
    """As many as a fit holds."""
    return min(HELD_ROWS, HELD_CELLS // columns)


def drawn(model: Model, count: int, seed: int = 0) -> Part:
    """Evenly spread rows of a model, which follow it far more closely than random ones."""
    view, about, share = model.view, model.about, model.share
    if view.condition == formulas.ALWAYS:
        values = qmc.qmc_sample(view.mixture, view.shown, count, seed)
    else:
        values = Conditioned(view.mixture, view.condition).sample(count, default_rng(seed))
    observations = about.accuracy.observations if about.accuracy else about.rows or np.inf
    return Part(
        view.columns,
        view.tidied(values),
        np.full(count, 1 / count),
        math.ceil(about.rows * share),
        observations * share,
        about.population * share,
        modelled=True,
        accuracy=about.accuracy and about.accuracy.marginal(view.shown, {}),
    )


def read(rows: Any, columns: Sequence[Column], weights: Any = None) -> Part:
    """A table or a file of new rows. Each column keeps its type, but may have any values."""
    source = TableFile(Path(rows)) if isinstance(rows, str | PathLike) else rows
    from_file = isinstance(source, TableFile)
    table = load_table(
        source if from_file else None,
        frame=None if from_file else rows,
        declared={column.name: _declared(column) for column in columns},
        only=True,
        weights=weights,
        keep_empty=True,
    )
    given = table.rows, table.observations, table.total
    return Part(table.columns, table.values, table.shares, *given, notes=table.notes)


def _declared(column: Column) -> Declared | None:
    """Only inference holds integers that are too large for a float exactly."""
    if column.dated:
        return Date() if column.kind == "date" else Datetime(zone=column.zone or None)
    return None if column.offset else Real() if column.numeric else Category()
