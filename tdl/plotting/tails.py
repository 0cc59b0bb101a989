"""The chance of passing each value, on a log scale, over the rows' own shares."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from tdl.arrays import Floats
from tdl.errors import QueryError
from tdl.events.binding import LinearForm
from tdl.language.parser import parse_query
from tdl.language.queries import Linear
from tdl.plotting.style import ATOM, INK, MODEL, add_legend, label, log_axis, name_axis
from tdl.query.view import View
from tdl.schema.columns import Column

_COLOURS = (MODEL, ATOM, "#2e8b57", "#8456b5", "#b08a00", INK)
_POINTS, _DOTS = 80, 400


def draw_tails(
    axes: Axes,
    view: View,
    texts: Sequence[str],
    side: str,
    rows: Floats | None,
    fitted: int,
    log: bool,
) -> None:
    """From the median out to a chance of a twentieth of one of the `fitted` rows."""
    if side not in ("upper", "lower"):
        raise QueryError(f'a tail is "upper" or "lower", not {side!r}')
    if not 0 < len(texts) <= len(_COLOURS):
        raise QueryError(f"a tail plot takes from 1 to {len(_COLOURS)} columns or expressions")
    forms, lowest = [_form(view, text) for text in texts], np.inf
    for text, form, colour in zip(texts, forms, _COLOURS, strict=False):
        # What is integrated numerically cannot be followed as far.
        least = max(0.05 / (fitted or 1000), 1e-8 if len(form.positions) == 1 else 1e-4)
        values, chances = _curve(view, form, side == "upper", least, log)
        name = label(text) if texts[1:] else "model"
        axes.plot(values, chances, color=colour, lw=1.7, label=name)
        if rows is not None:
            name, colour = ("", colour) if texts[1:] else ("rows", INK)
            axes.plot(*_dots(form, rows, side == "upper"), ".", color=colour, ms=3, label=name)
        lowest = min(lowest, least)
    axes.set_yscale("log")
    axes.set_ylim(lowest, 0.7)
    axes.set_ylabel(f"chance of {'more' if side == 'upper' else 'less'}", color=INK, fontsize=9)
    name_axis(axes.xaxis, forms[0].dated or Column(""))
    axes.set_xlabel("" if texts[1:] else label(texts[0], 60))
    if log:
        log_axis(axes.xaxis)
    if texts[1:] or rows is not None:
        add_legend(axes)


def _form(view: View, text: str) -> LinearForm:
    if (position := view.binder.find(text)) is not None:
        column = view.mixture.columns[position]
        if not column.numeric:
            raise QueryError(f"{column.name!r} is a category, and has no tail")
        return LinearForm(
            (position,), (1.0,), float(column.offset), column if column.dated else None
        )
    subject = parse_query(f"mean({text})").subject
    assert isinstance(subject, Linear)
    return view.binder.form(subject)


def _curve(view: View, form: LinearForm, upper: bool, least: float, log: bool) -> Floats:
    view = view.given(form.present(view.mixture.columns))
    ends = [view.statistic(form, level)[0] for level in (0.5, 1 - least if upper else least)]
    if log and min(ends) <= 0:
        raise QueryError("a log axis needs a tail that is positive from the median on")
    # Closer near the median, where a heavy tail falls fastest.
    values = ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, _POINTS) ** 3
    values = np.geomspace(ends[0], ends[1], _POINTS) if log else values
    events = [view.binder.compare(form, ">=" if upper else "<=", x) for x in values.tolist()]
    return np.array([values, view.probabilities(events)[0]])


def _dots(form: LinearForm, rows: Floats, upper: bool) -> tuple[Floats, Floats]:
    """Every one of the outermost rows, and fewer toward the median."""
    values = np.sort(form.evaluate(rows))
    values = values[~np.isnan(values)][:: -1 if upper else 1]
    ranks = np.unique(np.geomspace(1, max(len(values) // 2, 1), _DOTS).astype(int))[: len(values)]
    return values[ranks - 1], ranks / max(len(values), 1)
