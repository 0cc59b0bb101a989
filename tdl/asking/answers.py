"""Answering a batch of queries from their text."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.asking.plain import plain_boxes
from tdl.asking.view import View
from tdl.errors import QueryError
from tdl.language.parser import parse_query
from tdl.language.queries import Linear, Query
from tdl.mixture import formulas

_SMALL_BATCH = 8


def answer(
    view: View,
    population: float,
    texts: Sequence[str],
    lines: Sequence[int] = (),
    source: str = "<query>",
) -> tuple[Floats, Floats]:
    """Each query's value and error, which is 0 for a closed form. `lines` place them in `source`."""
    values, errors = np.full(len(texts), np.nan), np.zeros(len(texts))
    if len(texts) > _SMALL_BATCH and view.condition == formulas.ALWAYS:
        places, boxes, bound = plain_boxes(texts, view.binder)
        scale = [population if texts[place][0] == "c" else 1.0 for place in places]
        values[places] = np.where(bound, boxes.integrate(view.mixture)[0] * scale, np.nan)
    parsed = {
        int(place): parse_query(texts[place], source, lines[place] if lines else place + 1)
        for place in np.flatnonzero(np.isnan(values))
    }
    binder, together = view.binder, {}
    for place, query in parsed.items():
        if query.condition is None and not isinstance(query.subject, Linear):
            together[place] = binder.event(query.subject)
        else:
            values[place], errors[place] = _alone(view, query)
    if together:
        values[list(together)], errors[list(together)] = view.probabilities(list(together.values()))
    counts = [place for place, query in parsed.items() if query.kind == "count"]
    values[counts] *= population
    errors[counts] *= population
    return values, errors


def _alone(view: View, query: Query) -> tuple[float, float]:
    try:
        view = view.given(query.condition)
        if isinstance(query.subject, Linear):
            return view.statistic(view.binder.form(query.subject), query.level)
        values, errors = view.probabilities([view.binder.event(query.subject)])
    except QueryError as error:
        raise QueryError(error.message, error.span or query.span, error.hint) from None
    return float(values[0]), float(errors[0])
