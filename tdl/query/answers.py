"""Answering a batch of queries from their text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError, placed
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.conditioning import LEAST_MASS
from tdl.events.formulas import Formula
from tdl.events.polynomials import Polynomial
from tdl.language.queries import Linear, Query
from tdl.query.shortcut import Statistics, shortcut_answers, shortcut_statistics
from tdl.query.tails import tail_mean
from tdl.query.view import View
from tdl.schema.columns import Column
from tdl.threads import blocks

if TYPE_CHECKING:
    from tdl.query.intervals import Judge

_BATCH, _JUDGED_CELLS = 50_000, 2_000_000
# The days since 1970 that a date can show, in any time zone.
_DAYS = -719_160, 2_932_894


class Answers(NamedTuple):
    """Each query's value and its error, which is 0 in closed form.

    `dated` has the places of the values that are dates, each with a column that can show it.
    `intervals` has shape (3, queries), for `low`, `high` and `se`. They are NaN if none were asked
    for, or at the places that have one of the `reasons`.
    """

    values: Floats
    errors: Floats
    dated: dict[int, Column]
    intervals: Floats
    reasons: dict[int, str]

    def shown(self, numbers: Floats) -> list[Any]:
        """A number for each query, with dates as dates and NaN as None."""
        shown: list[Any] = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
        for place, column in self.dated.items():
            if shown[place] is not None:
                shown[place] = column.value(float(np.clip(shown[place], *_DAYS)))
        return shown


def answer(
    view: View,
    population: float,
    texts: Sequence[str],
    lines: Sequence[int] = (),
    source: str = "<query>",
    judge: "Judge | None" = None,
) -> Answers:
    """The answers to queries, which `lines` place in `source`; with a `judge`, their intervals.

    `population` is the number of rows that the view's mixture stands for, before its condition.
    """
    values, errors = np.full(len(texts), np.nan), np.zeros(len(texts))
    found = Answers(values, errors, {}, np.full((3, len(texts)), np.nan), {})
    # Known totals bear on an event's interval through its formula.
    plainly = judge is None or not judge.accuracy.known
    size = _BATCH if judge is None else min(_BATCH, _JUDGED_CELLS // len(view.mixture.columns))
    with np.errstate(all="ignore"):
        for part in blocks(len(texts), size):
            if plainly and (shortcut := shortcut_answers(texts[part], view, population)):
                values[part] = shortcut.values
                if judge:
                    found.intervals[:, part] = judge.plain(shortcut)
                    values[part][np.isnan(found.intervals[0, part])] = np.nan
            if len(rest := part.start + np.flatnonzero(np.isnan(values[part]))):
                for batch in shortcut_statistics([texts[i] for i in rest], view):
                    _fill_statistics(
                        found, batch._replace(places=rest[batch.places]), population, judge
                    )
            if left := (part.start + np.flatnonzero(np.isnan(values[part]))).tolist():
                # The parser is slow to load, and plain queries do without it.
                from tdl.language.parser import parse_query

                queries = [
                    parse_query(texts[i], source, lines[i] if lines else i + 1) for i in left
                ]
                values[left], errors[left] = parsed_answers(queries, view, population)
                for place, query in zip(left, queries, strict=True):
                    _annotate(found, place, query, view, judge)
    return found


def _fill_statistics(
    found: Answers, batch: Statistics, population: float, judge: "Judge | None"
) -> None:
    """A subset without mass may be a condition on an exact value, and is left to the parser."""
    if not len(own := np.flatnonzero(batch.subsets.masses[0] > LEAST_MASS)):
        return
    places, levels, subsets = batch.places[own], batch.levels[own], batch.subsets.take(own)
    if batch.kind == "quantile":
        values = subsets.quantiles(batch.form, levels)
    else:
        values = (
            subsets.totals(batch.form) * population
            if batch.kind == "sum"
            else subsets.means(batch.form)
        )
    if judge:
        found.intervals[:, places] = judge.statistics(
            batch.kind, subsets, batch.form, values, levels
        )
    usable = np.isfinite(values[0]) & ~(np.isnan(found.intervals[0, places]) & bool(judge))
    found.values[places[usable]], found.errors[places[usable]] = values[:, usable]
    if batch.form.dated:
        found.dated.update(dict.fromkeys(places.tolist(), batch.form.dated))


def _annotate(found: Answers, place: int, query: Query, view: View, judge: "Judge | None") -> None:
    if isinstance(query.subject, Linear) and (
        column := view.binder.polynomial(query.subject).dated
    ):
        found.dated[place] = column
    if judge:
        with placed(query.span):
            interval = judge.parsed(query, float(found.values[place]), float(found.errors[place]))
        found.intervals[:, place] = interval[:3]
        if interval.reason:
            found.reasons[place] = interval.reason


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


def _summed(view: View, query: Query) -> LinearForm | Polynomial:
    assert isinstance(query.subject, Linear)
    if (form := view.binder.polynomial(query.subject)).dated:
        raise QueryError("dates have no sum", query.subject.span, "ask for their mean")
    return form


def _fill(answers: Floats, queries: Mapping[int, Query], view: View) -> None:
    events = {}
    for place, query in queries.items():
        with placed(query.span):
            if isinstance(query.subject, Linear) and query.kind == "tail_mean":
                assert query.level is not None
                answers[:, place] = tail_mean(view, view.binder.form(query.subject), query.level)
            elif isinstance(query.subject, Linear):
                answers[:, place] = view.statistic(
                    view.binder.polynomial(query.subject), query.level
                )
            else:
                events[place] = view.binder.event(query.subject)
    if events:
        answers[:, list(events)] = view.probabilities(list(events.values()))
