"""A cross-tab as it is published: a line for each cell, or a grid with totals at its edges."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError, suggest
from tdl.events import formulas
from tdl.events.binding import Binder
from tdl.io.batches import Batch, Rows
from tdl.io.conventions import settling
from tdl.known.reading.labels import events, is_label, is_total
from tdl.known.reading.lines import REMARKS, Line, Listing, figures, tolerance_column
from tdl.language.parser import parse_event
from tdl.schema.columns import Column, spell
from tdl.schema.labels import tidy
from tdl.schema.names import matching_names
from tdl.table.table import Table

MOST_CELLS = 5000
_FIGURES = {"count": "count", "share": "share", "percent": "share"}
_WITHHELD = re.compile(r"(?i:[.*:xc\-\u2013\u2026]+|[\[(]\w[\])]|< ?\d+|suppressed)")
# No figure is taken to be rounded by more than this part of the whole.
_COARSEST = 0.005


class _Cell(NamedTuple):
    """`value` is NaN if it is withheld."""

    line: int
    labels: tuple[str, ...]
    value: float
    percent: bool
    within: float


@dataclass(frozen=True)
class _Layout:
    """The file's columns of labels and of figures. A grid's `kind` is not stated."""

    keys: Sequence[str]
    figures: Sequence[str]
    kind: str | None = None
    within: str | None = None


def is_one(rows: Rows, columns: Sequence[Column]) -> bool:
    """Whether the file has a column of counts or shares, or one of the table's."""
    names = [column.name for column in columns]
    return bool(_long(rows)) or any(matching_names(_stub(own), names) for own in rows.names)


def levels(rows: Rows) -> dict[str, list[str]]:
    """The labels of each column, if the file has a line for each cell."""
    if matching_names("query", rows.names) or not (layout := _long(rows)):
        return {}
    cells = _cells(rows, layout)
    return {
        name: [own for cell in cells if (own := cell.labels[place]) and not is_total(own)]
        for place, name in enumerate(layout.keys)
    }


def read(rows: Rows, source: str, table: Table, population: float | None) -> Listing:
    """A fact for each cell. Totals are facts too where cells are withheld, and else repeat them."""
    layout = _long(rows) or _grid(rows, table.columns)
    columns = [_column(_stub(name), rows, table.columns) for name in layout.keys]
    if layout.kind is None:
        columns.append(_across(layout, rows, [c for c in table.columns if c not in columns]))
    cells = _cells(rows, layout)
    texts = [
        events(column, (c.labels[n] for c in cells if not is_total(c.labels[n], column)))
        for n, column in enumerate(columns)
    ]
    tests = [list(map(dict.get, texts, cell.labels)) for cell in cells]
    values = np.array([cell.value for cell in cells])
    inner = np.array([all(own) for own in tests], bool)
    _refuse_repeats(cells, tests, rows.source)
    given, whole = _scale(cells, inner, layout, population)
    withheld = bool(np.isnan(values[inner]).any())
    total = next((c.value for c, own in zip(cells, tests, strict=True) if not any(own)), np.nan)
    if np.isnan(total) and not withheld and _covers(texts, cells, source, table):
        total = float(values[inner].sum())
    unit, stated = whole or 1.0, values[~np.isnan(values)]
    rounding = min(_rounding(stated), _COARSEST * (whole or stated.sum())) / unit
    lines = []
    for cell, own, inside in zip(cells, tests, inner, strict=True):
        event = " and ".join(test for n, test in enumerate(own) if test and n not in given)
        if event and not np.isnan(cell.value) and (inside or (withheld and not given)):
            condition = " and ".join(filter(None, (own[n] for n in given)))
            query = f"{'P' if whole else 'count'}({event}{' | ' * bool(given)}{condition})"
            value, within = cell.value / unit, cell.within / unit
            lines.append(Line(source, cell.line, query, value, within, rounding))
    return Listing(lines, None if whole or not total > 0 else total)


def _stub(name: str) -> str:
    r"""The corner of a grid may name both of its columns, as `region \ sex` does."""
    return tidy(name.partition("\\")[0])


def _long(rows: Rows) -> _Layout | None:
    for word, kind in _FIGURES.items():
        if found := matching_names(word, rows.names):
            within = tolerance_column(rows.names)
            keys = [n for n in rows.names if n.casefold() not in _FIGURES and n != within]
            keys = [name for name in keys if not REMARKS.fullmatch(name)]
            return _Layout(keys, [rows.names[found[0]]], kind, within) if keys else None
    return None


def _grid(rows: Rows, columns: Sequence[Column]) -> _Layout:
    own = [column.name for column in columns]
    names = [name for name in rows.names if not REMARKS.fullmatch(name)]
    keys = [name for name in names if matching_names(_stub(name), own)]
    return _Layout(keys, [name for name in names if name not in keys])


def _column(name: str, rows: Rows, columns: Sequence[Column]) -> Column:
    names = [column.name for column in columns]
    if not (found := matching_names(name, names)):
        message = f"{rows.source} has a column {name!r}, which the model does not have"
        raise DataError(message, hint=suggest(name, names))
    return columns[found[0]]


def _across(layout: _Layout, rows: Rows, others: Sequence[Column]) -> Column:
    """The column whose labels head a grid."""
    if named := tidy(layout.keys[-1].partition("\\")[2]):
        return _column(named, rows, others)
    heads = [name for name in layout.figures if not is_total(name)]
    found = [column for column in others if all(is_label(head, column) for head in heads)]
    if heads and len(found) == 1:
        return found[0]
    listed = ", ".join(map(repr, layout.figures[:4]))
    message = f"{rows.source} has no column `count` or `share`, and its headings ({listed}) are"
    message += f" labels of {'several columns' if heads and found else 'no other column'}"
    hint = f"rename the column of figures, or head a grid with: {layout.keys[-1]} \\ COLUMN"
    raise DataError(message, hint=hint)


def _cells(rows: Rows, layout: _Layout) -> list[_Cell]:
    names = [*layout.keys, *layout.figures, *filter(None, [layout.within])]

    def every(rows: Rows) -> list[_Cell]:
        cells: list[_Cell] = []
        for batch in (batch for part in rows.parts for batch in part.batches(names)):
            if len(cells) + len(batch) * len(layout.figures) > 2 * MOST_CELLS:
                raise DataError(f"{rows.source} has more than {MOST_CELLS:,} cells, the limit")
            cells += _batch_cells(batch, layout)
        return cells

    return settling(rows, names, every)


def _batch_cells(batch: Batch, layout: _Layout) -> Iterator[_Cell]:
    keys = [_texts(batch, name) for name in layout.keys]
    stated = {name: _figures(batch, name, layout.kind != "share") for name in layout.figures}
    texts = {name: _texts(batch, name) for name in layout.figures}
    within = np.nan_to_num(_figures(batch, layout.within, False)) if layout.within else None
    for row, line in enumerate(batch.rows.tolist()):
        # An outer label of a grid is written once, on the first of its lines.
        for own in keys[:-1] if row and layout.kind is None else ():
            own[row] = own[row] or own[row - 1]
        # A line of a grid with no figure is a heading or a footnote.
        if layout.kind is None and not any(own[row] for own in texts.values()):
            continue
        for name, values in stated.items():
            labels = (*(own[row] for own in keys), *([] if layout.kind else [name]))
            percent = "%" in texts[name][row] or name.casefold() == "percent"
            tolerance = 0.0 if within is None else float(within[row])
            if all(labels) or not np.isnan(values[row]):
                yield _Cell(line, labels, float(values[row]), percent, tolerance)


def _texts(batch: Batch, name: str) -> list[str]:
    codes, labels = batch.cells[name].labels()
    return [tidy(spell(labels[code])) for code in codes.tolist()]


def _figures(batch: Batch, name: str, counts: bool) -> Floats:
    """NaN where a figure is withheld."""
    cells = figures(batch, name, counts)
    numbers = cells.numbers
    texts = _texts(batch, name)
    for row in np.flatnonzero(cells.unreadable | (numbers < 0) | np.isinf(numbers)).tolist():
        if not _WITHHELD.fullmatch(texts[row]):
            raise DataError(f"{batch.cell(name, row)} is not a count or a share")
    return numbers


def _refuse_repeats(cells: list[_Cell], tests: list[list[str | None]], source: str) -> None:
    first: dict[tuple[str | None, ...], int] = {}
    for cell, own in zip(cells, tests, strict=True):
        if all(own) and (line := first.setdefault(tuple(own), cell.line)) != cell.line:
            message = f"{source}, row {cell.line}: {', '.join(cell.labels)} is also on row {line}"
            raise DataError(message, hint="give each cross-tab a file of its own")


def _scale(
    cells: list[_Cell], inner: np.ndarray, layout: _Layout, population: float | None
) -> tuple[tuple[int, ...], float | None]:
    """The places of the labels that shares are conditional on, and what they add up to: 1 or 100.

    For counts, that is None.
    """
    if layout.kind == "count":
        return (), None
    own = [cell for cell, inside in zip(cells, inner, strict=True) if inside]
    values, places = np.nan_to_num([cell.value for cell in own]), range(len(layout.keys))
    last = len(layout.keys) - (layout.kind is not None)
    percent = any(cell.percent for cell in own) or values.max(initial=0) > 1
    whole, marked = 100.0 if percent else 1.0, any(cell.percent for cell in own)
    marked |= layout.kind == "share" or bool((values % 1).any() and values.max() <= 1)
    for given in [(), tuple(range(last)), (last,), *((place,) for place in places)]:
        keys = [repr([cell.labels[n] for n in given]) for cell in own]
        groups = np.unique(keys, return_inverse=True)[1]
        slack = np.bincount(groups) * min(_rounding(values), _COARSEST * whole) + 1e-9
        if (np.abs(np.bincount(groups, values) - whole) <= slack).all():
            # Whole numbers that add up to 100 are counts, unless the population says otherwise.
            if marked or (values % 1).any() or (population or 0) > 1.1 * values.sum():
                return given, whole
            break
    if layout.kind and values.max(initial=0) > 1 and not any(cell.percent for cell in own):
        hint = "write a share from 0 to 1, or with a % sign"
        raise DataError(f"the share on row {own[int(values.argmax())].line} is over 1", hint=hint)
    return (), whole if marked else None


def _rounding(values: Floats) -> float:
    """Half of the coarsest round unit that divides every figure."""
    for unit in (1000, 100, 10, 5, *10.0 ** -np.arange(9)):
        if np.allclose(values / unit, np.rint(values / unit), 0, 1e-6):
            return float(unit / 2)
    return 0.0


def _covers(texts: Sequence[dict[str, str]], cells: list[_Cell], source: str, table: Table) -> bool:
    """Whether each column's labels take in all of the values that the table has."""
    binder = Binder(table.columns)
    for place, own in enumerate(texts):
        lines = {cell.labels[place]: cell.line for cell in reversed(cells)}
        parsed = (parse_event(text, source, lines[label]) for label, text in own.items())
        event = formulas.merged(*map(binder.event, parsed))
        gaps = np.isnan(table.values[:, formulas.positions(event)]).any(axis=1)
        if not (formulas.holds(event, table.values) | gaps).all():
            return False
    return True
