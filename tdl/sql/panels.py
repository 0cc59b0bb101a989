"""Answering a SELECT from a model: its groups, their aggregates, and then HAVING and ORDER BY."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError, TdlWarning
from tdl.query.subsets import Subsets
from tdl.query.view import View
from tdl.sql.aggregates import MOST_SAMPLED, Aggregator
from tdl.sql.expressions import Expression, Values, evaluate, is_null
from tdl.sql.grouping import Block, blocks_of
from tdl.sql.lowering import Lowering
from tdl.sql.results import Field, Rows
from tdl.sql.scope import Scope
from tdl.sql.selects import Select, aggregates_in, read_select
from tdl.sql.statements import Statement, split
from tdl.sql.tabulation import MOST_CELLS, Tabulation, distinct

if TYPE_CHECKING:
    from tdl.query.intervals import Judge

# The digits of an aggregate that are not rounding noise, which must not decide a tie.
_DIGITS = 12
# The share of the rows that may be in groups too small to list, before a note says so.
_UNLISTED = 0.01
_ROWS_IF_UNKNOWN = 10**6


def only_statement(text: str, source: str) -> Statement:
    """The text's statement, if it has just one."""
    if not isinstance(text, str):
        raise QueryError('SQL must be text, such as "SELECT count(*) FROM t"')
    if not (statements := split(text, source)):
        raise QueryError("there is no SQL statement", hint="try SELECT count(*) FROM t")
    if statements[1:]:
        raise QueryError("one statement is answered at a time", statements[1].span())
    return statements[0]


@dataclass(frozen=True, eq=False)
class Panels:
    """Answers SQL from a view whose mixture stands for `population`, of a table with `rows`."""

    view: View
    population: float
    rows: float

    def answer(self, statement: Statement, interval: bool, judge: "Judge | None") -> Rows:
        """With `interval`, each aggregate gets two more fields, which need a `judge`."""
        lowering = Lowering(self._scope)
        with statement.placing(), np.errstate(all="ignore"):
            select = read_select(statement.parse(), self._scope)
            keys, aggregates = self._groups(select, lowering, judge)
            known = keys | {own: found[0] for own, found in aggregates.items()}
            order, fields = _listed(select, known), []
            for name, item in zip(select.names, select.items, strict=True):
                measured = any(aggregates_in(item))
                fields.append(Field(name, item, _column(item, known)[order], measured))
                if interval and measured and item.kind not in ("text", "boolean"):
                    low, high = _ends(item, known, aggregates)[:, order]
                    fields += [
                        Field(f"{name}_low", item, low, True),
                        Field(f"{name}_high", item, high, True),
                    ]
        for note in lowering.notes:
            warnings.warn(note, TdlWarning, stacklevel=3)
        return Rows(fields)

    @cached_property
    def _row(self) -> float:
        """One row's share of the mixture. A row whose weight is over 1 counts as so many."""
        return 1 / max(self.population, self.rows or _ROWS_IF_UNKNOWN)

    @cached_property
    def _scope(self) -> Scope:
        return Scope.of(self.view, min(max(self._row / 1000, 1e-12), 1e-6))

    def _groups(
        self, select: Select, lowering: Lowering, judge: "Judge | None"
    ) -> tuple[dict[Expression, Values], dict[Expression, Floats]]:
        """Each key's values, and each aggregate's with their ends."""
        wanted, keys, found, masses = select.aggregates, [], [], np.zeros(2)
        for block in blocks_of(select, lowering):
            groups, values, unlisted = self._inhabited(block)
            aggregator = Aggregator(groups, lowering, self.population, self._row, judge)
            keys.append(values)
            found.append([aggregator(own) if len(groups) else np.empty((3, 0)) for own in wanted])
            masses += groups.masses[0].sum(), unlisted
        if masses[1] > max(_UNLISTED * masses.sum(), 2 * self._row):
            share = masses[1] / masses.sum()
            lowering.note(f"{share:.0%} of the rows are spread over groups too small to list")
        return (
            {key: np.concatenate(parts) for key, *parts in zip(select.keys, *keys, strict=True)},
            {own: _tidy(np.hstack(parts)) for own, *parts in zip(wanted, *found, strict=True)},
        )

    def _inhabited(self, block: Block) -> tuple[Subsets, list[Values], float]:
        """The groups with half a row or more, their keys' values, and the other groups' mass.

        Empty groups are dropped after each key, before the next can multiply them.
        """
        groups, unlisted = self.view.subsets.within(*block.condition), 0.0
        values: list[Values] = []
        for key in block.keys:
            own = key.values if isinstance(key, Tabulation) else key
            most = MOST_SAMPLED if groups.tests else MOST_CELLS
            if len(groups) * len(own) > most:
                raise QueryError(
                    f"there would be more than {most:,} groups",
                    hint="use fewer keys, or wider buckets",
                )
            values = [*(x.repeat(len(own)) for x in values), np.tile(own, len(groups))]
            if isinstance(key, Tabulation):
                groups = groups.split(key.unions)
            held = groups.masses[0] >= self._row / 2
            unlisted += groups.masses[0, ~held].sum()
            groups, values = groups.take(np.flatnonzero(held)), [x[held] for x in values]
        return groups, values, unlisted


def _tidy(values: Floats) -> Floats:
    scale = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0, 22)
    return np.where(np.abs(values) > 1e-9, np.rint(values * scale) / scale, values)


def _column(own: Expression, known: Mapping[Expression, Values]) -> Values:
    return np.broadcast_to(evaluate(own, known), len(next(iter(known.values()))))


def _listed(select: Select, known: Mapping[Expression, Values]) -> Ints:
    """The groups that are shown, in order."""
    kept, ranks = np.flatnonzero(_column(select.having, known) == 1), []
    for by, falling, nulls_first in reversed(select.order):
        values = _column(by, known)[kept]
        ranks += [distinct(values)[1] * (-1 if falling else 1), is_null(values) != nulls_first]
    return (kept[np.lexsort(ranks)] if ranks else kept)[select.rows]


def _ends(
    item: Expression, known: Mapping[Expression, Values], aggregates: Mapping[Expression, Floats]
) -> Floats:
    """Each aggregate is moved to its ends in turn. The changes add up, as they may be related."""
    value = _column(item, known)
    ends = np.array([value, value])
    for own in set(aggregates_in(item)):
        changes = np.array(
            [_column(item, {**known, own: end}) - value for end in aggregates[own][1:]]
        )
        ends += np.minimum(changes.min(axis=0), 0), np.maximum(changes.max(axis=0), 0)
    return _tidy(ends)
