"""A user's rows with their gaps filled, or explained: as a frame, or as CSV a batch at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.errors import QueryError
from tdl.events.expansion import as_boxes, expand
from tdl.io.batches import Batch
from tdl.io.frames import named_columns, open_lazy
from tdl.io.writing import decode
from tdl.predict.filling import Filled, fill
from tdl.predict.oddness import Examiner
from tdl.predict.posterior import Within
from tdl.query.view import View
from tdl.schema.columns import Column, spell
from tdl.schema.names import matching_names
from tdl.schema.notation import Notation


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows come encoded, with the columns that the view shows."""

    view: View

    @cached_property
    def _within(self) -> Within:
        union = expand(self.view.condition, columns := self.view.mixture.columns)
        if union is None or len(union) != 1:
            raise QueryError(
                "to fill or explain rows, a condition must be ranges and labels joined by `and`",
                hint="use the model without this condition",
            )
        return as_boxes([union], columns).clauses

    @cached_property
    def columns(self) -> list[Column]:
        return [self.view.mixture.columns[position] for position in self.view.shown]

    def predicted(self, names: str | Iterable[str] | None) -> list[int]:
        """The places of the named columns."""
        listed = [names] if isinstance(names, str) else [] if names is None else names
        return sorted({self.view.shown.index(self.view.binder.position(name)) for name in listed})

    def read(self, predicted: Sequence[int]) -> list[Column]:
        """The columns that rows must have."""
        if len(predicted) == len(self.columns):
            raise QueryError("every column is to be predicted, so there is none to predict from")
        return [column for place, column in enumerate(self.columns) if place not in predicted]

    def fill(self, read: Floats, predicted: Sequence[int]) -> Filled:
        """`read` lacks the columns that are `predicted`."""
        values = np.full((len(read), len(self.columns)), np.nan)
        values[:, np.setdiff1d(np.arange(len(self.columns)), predicted)] = read
        return self._filled(values, np.isnan(values))

    def explain(self, values: Floats) -> tuple[Floats, list[Column], Floats]:
        """The cells and columns of the explanation, and each row's expected cell, as it is held."""
        wide, shown = self._widened(values, np.nan), np.array(self.view.shown)
        percentile, position = self._examiner.oddness(wide)
        named = position[:, None] == shown
        expected = self._filled(np.where(named, np.nan, values), named).values
        names = Column("column", "category", levels=tuple(c.name for c in self.columns))
        place = np.where(position < 0, np.nan, named.argmax(axis=1))
        cells = np.column_stack([self.view.log_density(wide), percentile, place])
        return cells, [Column("logpdf"), Column("percentile"), names], expected

    @cached_property
    def _examiner(self) -> Examiner:
        return Examiner(self.view, self._within)

    def _filled(self, values: Floats, wanted: Bools) -> Filled:
        values, wanted = self._widened(values, np.nan), self._widened(wanted, False)
        found = fill(self.view.mixture, values, wanted, self._within)
        return Filled(*(own[:, self.view.shown] for own in found))

    def _widened(self, matrix: np.ndarray, hidden: float) -> np.ndarray:
        wide = np.full((len(matrix), len(self.view.mixture.columns)), hidden)
        wide[:, self.view.shown] = matrix
        return wide


def intervals(filled: Filled, columns: Sequence[Column]) -> tuple[Floats, list[Column]]:
    """NAME_low and NAME_high for each number, and NAME_probability for each category."""
    cells, named = [], []
    for low, high, column in zip(filled.low.T, filled.high.T, columns, strict=True):
        cells += [low, high] if column.numeric else [low]
        ends = [replace(column, name=f"{column.name}_{end}") for end in ("low", "high")]
        named += ends if column.numeric else [Column(f"{column.name}_probability")]
    return np.column_stack(cells), named


def in_memory(rows: Any) -> Any:
    """A polars LazyFrame or an Arrow dataset as a table, and anything else as it is."""
    if open_lazy(rows, Notation()) is None:
        return rows
    return rows.collect() if hasattr(rows, "collect") else rows.to_table()


def as_frame(rows: Any, values: Floats, columns: Sequence[Column]) -> Any:
    """A copy of the rows as a pandas frame. `values` are the same rows, encoded."""
    import pandas as pd

    if (named := named_columns(rows)) is None:
        return decode(values, columns)
    if isinstance(rows, pd.DataFrame):
        return rows.copy()
    own = (c.to_pandas() if hasattr(c, "to_pandas") else pd.Series(c) for c in named[1])
    return pd.DataFrame(dict(zip(named[0], own, strict=True)))


def filled_frame(
    frame: Any, filled: Floats, columns: Sequence[Column], predicted: Sequence[int]
) -> Any:
    """The frame with these cells in its gaps, and the `predicted` columns replaced or added."""
    import pandas as pd

    decoded, names = decode(filled, columns).set_axis(frame.index), list(map(str, frame.columns))
    for place, column in enumerate(columns):
        name = next((frame.columns[n] for n in matching_names(column.name, names)), column.name)
        new, gaps = decoded[column.name], ~np.isnan(filled[:, place])
        if place in predicted:
            frame[name] = new
        elif gaps.any():
            old = frame[name]
            mixed = pd.Series(np.where(gaps, new.astype(object), old.astype(object)), frame.index)
            frame[name] = _typed(mixed, old)
    return frame


def _typed(mixed: Any, old: Any) -> Any:
    """With the old column's type, if that loses nothing."""
    try:
        if str(old.dtype) == "category":
            added = [x for x in mixed.dropna().unique() if x not in old.cat.categories]
            return mixed.astype(old.cat.add_categories(added).dtype)
        return mixed.astype(old.dtype)
    except (TypeError, ValueError):
        return mixed.infer_objects()


def filled_text(
    batch: Batch, names: Sequence[str], filled: Floats, columns: Sequence[Column]
) -> tuple[Floats, list[Column]]:
    """A batch with its gaps filled, all as labels, so that its cells stay as they were read."""
    cells, labelled = [], []
    own = {next((names[n] for n in matching_names(c.name, names)), c.name): c for c in columns}
    for name in dict.fromkeys([*names, *own]):
        codes, labels = (
            batch.cells[name].labels() if name in names else (np.zeros(len(batch)), [""])
        )
        codes, texts = codes.astype(float), list(map(spell, labels))
        if column := own.get(name):
            new = filled[:, columns.index(column)]
            values, line = np.unique(new[~np.isnan(new)], return_inverse=True)
            codes[~np.isnan(new)] = len(texts) + line
            texts += [text_of(column, value) for value in values.tolist()]
        cells.append(codes)
        labelled.append(Column(name, "category", levels=tuple(texts)))
    return np.column_stack(cells), labelled


def expected_cells(expected: Floats, columns: Sequence[Column], text: bool) -> list[Any]:
    """For each row, the one cell that it has; as `text`, or as a value."""
    found: list[Any] = ["" if text else None] * len(expected)
    for row, place in zip(*np.nonzero(~np.isnan(expected)), strict=True):
        column, held = columns[place], float(expected[row, place])
        value = column.value(held) if column.numeric else column.levels[int(held)]
        found[row] = text_of(column, held) if text else value
    return found


def text_of(column: Column, held: float) -> str:
    return column.format(held) if column.numeric else spell(column.levels[int(held)])
