"""What both kinds of file of facts share: their lines, before the queries are parsed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools
from tdl.io.batches import Batch, Doubt
from tdl.io.cells import Cells
from tdl.schema.names import matching_names

# Columns with these names are for people, and say nothing about the facts.
REMARKS = re.compile(r"(?i:notes?|comments?|source)")
TOLERANCES = ("within", "tolerance")


class Line(NamedTuple):
    """One fact and its place. A `value` is a number, or a date as text."""

    source: str
    number: int
    query: str
    value: float | str
    within: float | None = None
    rounding: float = 0.0


class Listing(NamedTuple):
    """A file's facts, and the population if they count all of it."""

    lines: Sequence[Line]
    total: float | None = None


def tolerance_column(names: Sequence[str]) -> str | None:
    """The name of the column of tolerances, if there is one."""
    return next((names[n] for word in TOLERANCES for n in matching_names(word, names)), None)


def figures(batch: Batch, name: str, counts: Bools | bool) -> Cells:
    """A column's cells, where the mark in 12,400 is of thousands if only `counts` are in doubt."""
    cells = batch.cells[name]
    try:
        batch.numbers(name)
    except Doubt:
        if (cells.unreadable & np.logical_not(counts)).any():
            raise
        decimal = "." if any("," in str(text) for text in cells.labels()[1]) else ","
        return replace(cells, notation=replace(cells.notation, decimal=decimal))
    return cells
