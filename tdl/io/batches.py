"""The shape in which every source hands over its rows: parts, each read in batches."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import DataError
from tdl.io.cells import Cells, Words
from tdl.io.date_text import Dates
from tdl.printing import counted
from tdl.schema.complaints import for_labels

BATCH_ROWS = 100_000
BATCH_CELLS = 2_000_000
PART_ROWS = 1_000_000

Convention = Literal["decimal", "day_first"]


class Doubt(DataError):
    """A cell that has two readings. It is the user's error only if no other cell settles it."""

    column: str
    convention: Convention


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of some columns. `rows` are their numbers in the source, counted from 1.

    `blank` counts the rows without data that were passed over to reach these, and `short` those
    of these that left off their last cells.
    """

    source: str
    rows: Ints
    cells: dict[str, Cells]
    weights: Floats | None = None
    blank: int = 0
    short: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def cell(self, name: str, row: int) -> str:
        """A cell's place and content, as the start of a message."""
        return f"{self.source}, row {self.rows[row]}, column {name!r}: {self.cells[name].show(row)}"

    def numbers(self, name: str) -> Floats:
        """A column's numbers, with NaN for any other cell. Raises `Doubt` if a mark is unclear."""
        cells = self.cells[name]
        if isinstance(cells, Words) and cells.amounts.doubtful.any():
            doubtful = cells.amounts.doubtful[cells.codes] & cells.unreadable
            if doubtful.any():
                raise self.doubt(name, int(doubtful.argmax()), "decimal")
        return cells.numbers

    def dates(self, name: str) -> Dates:
        """A column's dates. Raises `Doubt` if day and month cannot be told apart."""
        if (dates := self.cells[name].dates).doubtful.any():
            raise self.doubt(name, int(dates.doubtful.argmax()), "day_first")
        return dates

    def doubt(self, name: str, row: int, convention: Convention) -> Doubt:
        """The error for a cell that has two readings."""
        text = self.cells[name].show(row)
        if convention == "decimal":
            mark = "," if "," in text else "."
            problem = "could have a decimal mark or a thousands mark"
            options = f'decimal="{mark}" or thousands="{mark}"'
            if re.fullmatch(r"'\d,\d'", text):
                problem, options = "could be a number or a list", 'decimal=","'
        else:
            mark = next(mark for mark in "/.-" if mark in text)
            year = "%Y" if re.search(r"\d{4}", text) else "%y"
            problem = "could have the day or the month first"
            options = f'dates="%d{mark}%m{mark}{year}" or dates="%m{mark}%d{mark}{year}"'
        hint = f"set {options} in table(...); {for_labels(name)}"
        error = Doubt(f"{self.cell(name, row)} {problem}", hint=hint)
        error.column, error.convention = name, convention
        return error

    def take(self, rows: Ints) -> "Batch":
        return replace(
            self,
            rows=self.rows[rows],
            cells={name: cells.take(rows) for name, cells in self.cells.items()},
            weights=None if self.weights is None else self.weights[rows],
        )


class Part(Protocol):
    """A run of rows that can be read by itself, any number of times, in any process."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every column's name."""

    @property
    def length(self) -> int | None:
        """The number of rows, if that is known without reading them."""

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The named columns of every row, in order."""


@dataclass(frozen=True, eq=False)
class Amended:
    """A part without the rows `dropped` from each source, and with more known of some notations.

    `conventions` maps a column's name to the fields of its `Notation` that have been settled.
    """

    part: Part
    conventions: Mapping[str, Mapping[str, Any]]
    dropped: Mapping[str, Ints]

    @property
    def names(self) -> tuple[str, ...]:
        return self.part.names

    @property
    def length(self) -> int | None:
        return self.part.length

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for batch in self.part.batches(names):
            cells = dict(batch.cells)
            for name in self.conventions.keys() & cells.keys():
                own = cells[name].notation
                unknown = {
                    k: v for k, v in self.conventions[name].items() if getattr(own, k) is None
                }
                if unknown:
                    cells[name] = replace(cells[name], notation=replace(own, **unknown))
            kept = np.flatnonzero(~np.isin(batch.rows, self.dropped.get(batch.source, ())))
            amended = replace(batch, cells=cells)
            yield amended if len(kept) == len(batch) else amended.take(kept)


@dataclass(frozen=True)
class Rows:
    """An opened source, with notes on how it was understood.

    `stamps` holds the size and the time of change that each of its files had.
    """

    source: str
    parts: Sequence[Part]
    notes: tuple[str, ...] = ()
    stamps: Mapping[Path, tuple[int, int]] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names

    def amended(
        self,
        conventions: Mapping[str, Mapping[str, Any]] | None = None,
        dropped: Mapping[str, Ints] | None = None,
    ) -> "Rows":
        """With every part `Amended`."""
        parts = [Amended(part, conventions or {}, dropped or {}) for part in self.parts]
        return replace(self, parts=parts)

    def check_unchanged(self) -> None:
        """Refuse to go on if a file is not as it was when it was opened."""
        for path, before in self.stamps.items():
            if not path.exists() or stamp(path) != before:
                hint = "fit a copy, or wait until it has been written"
                raise DataError(f"{path} changed while it was being read", hint=hint)

    def notes_after(self, blank: int, short: int) -> tuple[str, ...]:
        """The notes, once reading has passed over `blank` rows and filled out `short` ones."""
        notes = list(self.notes)
        if blank:
            notes.append(f"{self.source}: passed over {counted(blank, 'row')} without data")
        if short:
            rows = counted(short, "row")
            notes.append(f"{self.source}: the last cells that {rows} left off are read as gaps")
        return tuple(notes)


def stamp(path: Path) -> tuple[int, int]:
    """What changes when a file does."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def batch_rows(columns: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, columns)))


def weighted_batches(part: Part, names: Sequence[str], weight: str | None) -> Iterator[Batch]:
    """A part's batches with their weights, and without the rows of weight zero."""
    if weight is None:
        yield from part.batches(names)
        return
    for batch in part.batches(list(dict.fromkeys([*names, weight]))):
        weights = batch.numbers(weight)
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
            raise DataError(
                f"{batch.cell(weight, bad[0])} is not a weight",
                hint="every row needs a weight that is a number, and none may be negative",
            )
        weighted = replace(batch, weights=weights)
        yield weighted if weights.all() else weighted.take(np.flatnonzero(weights))
