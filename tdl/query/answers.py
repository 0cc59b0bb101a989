"""Answering a batch of queries from their text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.formulas import Formula
from tdl.language.queries import Linear, Query
from tdl.query.shortcut import shortcut_answers
from tdl.query.view import View
from tdl.threads import blocks

_BATCH = 50_000


def answer(
    view: View,
    population: float,
    texts: Sequence[str],
    lines: Sequence[int] = (),
    source: str = "<query>",
) -> tuple[Floats, Floats]:
    """Each query's value and error, which is 0 in closed form. `lines` place them in `source`."""
    values, errors = np.zeros((2, len(texts)))
    with np.errstate(all="ignore"):
        for part in blocks(len(texts), _BATCH):
            values[part] = shortcut_answers(texts[part], view, population)
            if left := (part.start + np.flatnonzero(np.isnan(values[part]))).tolist():
                # The parser is slow to load, and plain queries do without it.
                from tdl.language.parser import parse_query

                queries = [
                    parse_query(texts[i], source, lines[i] if lines else i + 1) for i in left
                ]
                values[left], errors[left] = parsed_answers(queries, view, population)
    return values, errors


def parsed_answers(queries: Sequence[Query], view: View, population: float) -> Floats:
    """Shape (2, queries): values and errors. Queries with one condition share its work."""
    groups: defaultdict[Formula, dict[int, Query]] = defaultdict(dict)
    for place, query in enumerate(queries):
        with _placed(query):
            condition = view.binder.event(query.condition) if query.condition else formulas.ALWAYS
        groups[condition][place] = query
    answers = np.empty((2, len(queries)))
    for condition, group in groups.items():
        with _placed(next(iter(group.values()))):
            _fill(answers, group, view.given(condition))
    answers[:, [query.kind == "count" for query in queries]] *= population
    if not (finite := np.isfinite(answers).all(axis=0)).all():
        raise QueryError("the answer is too large for a number", queries[int(finite.argmin())].span)
    return answers


def _fill(answers: Floats, queries: Mapping[int, Query], view: View) -> None:
    events = {}
    for place, query in queries.items():
        with _placed(query):
            if isinstance(query.subject, Linear):
                answers[:, place] = view.statistic(view.binder.form(query.subject), query.level)
            else:
                events[place] = view.binder.event(query.subject)
    if events:
        answers[:, list(events)] = view.probabilities(list(events.values()))


@contextmanager
def _placed(query: Query) -> Iterator[None]:
    """Points at the query, if a failure has no place of its own."""
    try:
        yield
    except QueryError as error:
        raise QueryError(error.message, error.span or query.span, error.hint) from None
