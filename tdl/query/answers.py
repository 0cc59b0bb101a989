"""Answering a batch of queries from their text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError, placed
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.formulas import Formula
from tdl.language.queries import Linear, Query
from tdl.query.shortcut import shortcut_answers
from tdl.query.view import View
from tdl.schema.columns import Column
from tdl.threads import blocks

_BATCH = 50_000


class Answers(NamedTuple):
    """Each query's value and its error, which is 0 in closed form.

    `dated` has the places of the values that are dates, each with a column that can show it.
    """

    values: Floats
    errors: Floats
    dated: dict[int, Column]

    def shown(self) -> list[float | date]:
        """The values, with dates as dates."""
        values: list[float | date] = self.values.tolist()
        for place, column in self.dated.items():
            values[place] = column.value(float(self.values[place]))
        return values


def answer(
    view: View,
    population: float,
    texts: Sequence[str],
    lines: Sequence[int] = (),
    source: str = "<query>",
) -> Answers:
    """The answers to queries, which `lines` place in `source`.

    `population` is the number of rows that the view's mixture stands for, before its condition.
    """
    values, errors = np.zeros((2, len(texts)))
    dated = {}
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
                for place, query in zip(left, queries, strict=True):
                    subject = query.subject
                    if isinstance(subject, Linear) and (column := view.binder.form(subject).dated):
                        dated[place] = column
    return Answers(values, errors, dated)


def parsed_answers(queries: Sequence[Query], view: View, population: float) -> Floats:
    """Shape (2, queries): values and errors. Queries with one condition share its work."""
    groups: defaultdict[Formula, dict[int, Query]] = defaultdict(dict)
    answers = np.empty((2, len(queries)))
    for place, query in enumerate(queries):
        with placed(query.span):
            condition = view.binder.event(query.condition) if query.condition else formulas.ALWAYS
            if query.kind == "sum":
                answers[:, place] = view.total(_summed(view, query), condition)
            else:
                groups[condition][place] = query
    for condition, group in groups.items():
        with placed(next(iter(group.values())).span):
            _fill(answers, group, view.given(condition))
    if totals := [place for place, query in enumerate(queries) if query.kind in ("count", "sum")]:
        mass, error = view.mass_and_error
        answers[1, totals] += np.abs(answers[0, totals]) * error / mass
        answers[:, totals] *= population * mass
    if not (finite := np.isfinite(answers).all(axis=0)).all():
        raise QueryError("the answer is too large for a number", queries[int(finite.argmin())].span)
    return answers


def _summed(view: View, query: Query) -> LinearForm:
    assert isinstance(query.subject, Linear)
    if (form := view.binder.form(query.subject)).dated:
        raise QueryError("dates have no sum", query.subject.span, "ask for their mean")
    return form


def _fill(answers: Floats, queries: Mapping[int, Query], view: View) -> None:
    events = {}
    for place, query in queries.items():
        with placed(query.span):
            if isinstance(query.subject, Linear):
                answers[:, place] = view.statistic(view.binder.form(query.subject), query.level)
            else:
                events[place] = view.binder.event(query.subject)
    if events:
        answers[:, list(events)] = view.probabilities(list(events.values()))
