"""Pictures of a density: one column, two columns, or a grid."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.format.about import About
from tdl.plotting.cells import Cells, cells_of
from tdl.plotting.pairs import draw_pair
from tdl.plotting.singles import draw_single
from tdl.plotting.style import FORMATS, Picture, label, new_axes, rendered
from tdl.plotting.tails import draw_tails
from tdl.query.view import View
from tdl.table.sampling import Reservoir

__all__ = ["FORMATS", "figure", "rendered", "thinned"]

MOST_PAIRED, MOST_PANELS = 4, 24
MOST_ROWS = 200_000


def figure(
    view: View,
    about: About,
    columns: Sequence[str],
    values: Floats | None,
    tail: str | None = None,
    log: bool = False,
) -> Picture:
    """The named columns, or all. `values` are encoded rows of the columns that `view` shows.

    Without them, single columns are drawn over the histograms that the model file holds. With
    `log`, each positive number gets a log axis. A `tail` plot takes linear expressions too.
    """
    rows = None if values is None else _rows_within(view, values)
    picture = Picture(layout="constrained", dpi=110)
    remarks = [f"given {' and '.join(about.given)}"] * bool(about.given)
    if tail:
        picture.set_size_inches(6.4, 4.4)
        draw_tails(new_axes(picture), view, columns, tail, rows, about.rows, log)
    else:
        remarks += _draw(picture, view, about, columns, rows, log)
    if remarks:
        picture.suptitle(label("; ".join(remarks), 80), fontsize=11)
    return picture


def _draw(
    picture: Picture,
    view: View,
    about: About,
    columns: Sequence[str],
    rows: Floats | None,
    log: bool,
) -> list[str]:
    """Gives any remarks on what it left out."""
    positions = [view.binder.position(name) for name in columns] or list(view.shown)
    if len(set(positions)) < len(positions):
        raise QueryError("a plot takes each column only once")
    cells = cells_of(view, positions[:MOST_PANELS], log)
    if log and not any(own.log for own in cells):
        hint = "a log axis needs a number that is almost never negative"
        raise QueryError("no column of this plot can have a log axis", hint=hint)
    if len(cells) == 1:
        picture.set_size_inches(6.4, 4)
        draw_single(new_axes(picture), view, cells[0], about, rows, legend=True)
    elif len(columns) == 2:
        picture.set_size_inches(6.4, 4.8)
        draw_pair(new_axes(picture), view, cells[0], cells[1], rows, legend=True)
    elif len(cells) <= MOST_PAIRED:
        _corner(picture, view, cells, about, rows)
    else:
        _panels(picture, view, cells, about, rows)
    return [f"the first {len(cells)} of {len(positions):,} columns"] * (len(cells) < len(positions))


def thinned(batches: Iterable[Floats]) -> Floats:
    """A uniform sample of the batches' rows that is large enough for a picture."""
    rng = np.random.default_rng(0)
    reservoir: Reservoir[Floats] = Reservoir(MOST_ROWS, lambda values, rows: values[rows])
    for batch in batches:
        reservoir.add(rng.random(len(batch)), batch)
    return np.concatenate(reservoir.sample() or [batch])


def _rows_within(view: View, values: Floats) -> Floats | None:
    """The rows that meet the view's condition, with a place for every column of its mixture."""
    rows = np.full((len(values), len(view.mixture.columns)), np.nan)
    rows[:, view.shown] = values
    # Rows that lack a column of the condition are taken to meet it already.
    if set(formulas.positions(view.condition)) <= set(view.shown):
        rows = rows[formulas.holds(view.condition, rows)]
    return rows if len(rows) else None


def _corner(
    picture: Picture, view: View, cells: Sequence[Cells], about: About, rows: Floats | None
) -> None:
    """Each column on the diagonal, and each pair under it."""
    size = len(cells)
    picture.set_size_inches(1.4 + 2.9 * size, 1 + 2.4 * size)
    for row, own in enumerate(cells):
        for place, other in enumerate(cells[:row]):
            draw_pair(new_axes(picture, size, size, row * size + place), view, other, own, rows)
        axes = new_axes(picture, size, size, row * size + row)
        draw_single(axes, view, own, about, rows, legend=not row)


def _panels(
    picture: Picture, view: View, cells: Sequence[Cells], about: About, rows: Floats | None
) -> None:
    across = 3 if len(cells) in (5, 6, 9) else 4
    down = math.ceil(len(cells) / across)
    picture.set_size_inches(3.4 * across, 2.7 * down)
    for place, own in enumerate(cells):
        axes = new_axes(picture, down, across, place)
        draw_single(axes, view, own, about, rows, legend=not place)
