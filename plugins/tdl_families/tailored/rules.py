"""Finding the rules that every row keeps, where chance would not have made them hold."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdl.api import Bools, Column, Floats, Lookup, Order, Rule, Sum, Table

# A rule needs so many rows that would break it if its columns were independent.
EVIDENCE = 15
# A lookup of a number has at most so many keys. Since a value that it lacks gets no mass, at most
# this share of the rows may have a value that occurs once (Good, 1953).
_MOST_KEYS, _UNSEEN = 4096, 0.01
_KEY_BYTES, _MOST_ORDERED = 2.0, 4
# Each inequality that a query meets can treble its boxes, and double the latent rows of a row.
_MOST_PAIRS = 6
_FEW_VALUES = 2.5
# Candidates are first tried on this many rows, and on wider tables sums are not sought.
_FEW_ROWS, _MOST_ADDENDS = 400, 150


class _Candidate(NamedTuple):
    """`kind` is the place of the rule's class in (Sum, Lookup, Order), the order of preference."""

    kind: int
    evidence: float
    rule: Rule


@dataclass(frozen=True, eq=False)
class _Breaches:
    """Counts the rows that each rule would change, or has no key for."""

    rules: Sequence[Rule]

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        return np.array([np.count_nonzero(~_kept(rule, values)) for rule in self.rules], float)


def _kept(rule: Rule, values: Floats) -> Bools:
    own = values[:, rule.positions]
    if isinstance(rule, Lookup):
        keys = np.searchsorted(rule.combinations[:, 0], own[:, 0])
        made = rule.combinations[np.minimum(keys, len(rule.combinations) - 1)]
        return np.asarray(((made == own) | (np.isnan(made) & np.isnan(own))).all(axis=1))
    if isinstance(rule, Sum):
        return _adds(own[:, 0], own[:, 1], own[:, 2])
    low, high = np.array([(column.low, column.high) for column in rule.columns]).T
    wrong = [own[:, a] > own[:, b] for a, b in rule.pairs]
    return np.asarray(~np.any([*wrong, *((own < low) | (own > high)).T], axis=0))


def _adds(a: Floats, b: Floats, total: Floats) -> Bools:
    close = np.abs(a + b - total) <= 1e-13 * (np.abs(a) + np.abs(b))
    return np.asarray(close | (np.isnan(a + b) & np.isnan(total)))


def find_rules(table: Table, ignored: Collection[str], room: float) -> tuple[Rule, ...]:
    """Rules on disjoint columns, less those `ignored`. Lookups take about `room` bytes at most."""
    some = table.values[np.linspace(0, len(table.values) - 1, _FEW_ROWS).astype(int)]
    found = [*_sums(table, some), *_lookups(table, ignored), *_orders(table, some)]
    # A sum's two terms may be written in either order.
    ignored = {*ignored, *(re.sub(r"(.*) \+ (.*) = ", r"\2 + \1 = ", text) for text in ignored)}
    found = [own for own in found if ignored.isdisjoint(own.rule.texts())]
    breaches = table.means([_Breaches([own.rule for own in found])])[0] if found else np.empty(0)
    rules: list[Rule] = []
    held = (own for own, broken in zip(found, breaches, strict=True) if not broken)
    for _, _, rule in sorted(held, key=lambda own: (own.kind, -own.evidence)):
        others = [own for own in rules if set(own.positions) & set(rule.positions)]
        cost = _KEY_BYTES * rule.combinations.size if isinstance(rule, Lookup) else 0
        joined = _joined([rule, *others], table) if others else rule
        more = [*(own for own in rules if own not in others), joined]
        pairs = sum(len(own.pairs) for own in more if isinstance(own, Order))
        if joined and cost <= room and pairs <= _MOST_PAIRS:
            rules, room = [own for own in more if own], room - cost
    return tuple(rules)


def enumerated(table: Table, rules: Sequence[Rule]) -> Iterator[Lookup]:
    """A lookup of its own values for each number that has very few. A table suits those best."""
    ruled = {position for rule in rules for position in rule.positions}
    for position, column in enumerate(table.columns):
        if position not in ruled and 0 < column.high - column.low < _FEW_VALUES * column.step:
            first, last = np.rint(column.steps(np.array([column.low, column.high])))
            values = np.r_[column.grid(np.arange(first, last + 1)), [np.nan][: column.gaps]]
            yield Lookup((position,), (column,), values[:, None])


def _varying(table: Table) -> list[int]:
    return [
        p for p, column in enumerate(table.columns) if column.numeric and column.low < column.high
    ]


def _sums(table: Table, some: Floats) -> Iterator[_Candidate]:
    """The staircase cuts the first addend: the one with steps, or else the narrower."""
    plain = (p for p in _varying(table) if not (table.columns[p].dated or table.columns[p].offset))
    numeric, values = list(plain), table.values
    if len(numeric) > _MOST_ADDENDS:
        return
    totals = some[:: _FEW_ROWS // 20, numeric]
    for first, second in itertools.combinations(range(len(numeric)), 2):
        for third in np.flatnonzero(
            _adds(totals[:, [first]], totals[:, [second]], totals).all(axis=0)
        ):
            own = [numeric[first], numeric[second]]
            a, b = values[:, own].T
            if numeric[third] in own or not _adds(a, b, total := values[:, numeric[third]]).all():
                continue
            evidence = np.count_nonzero(
                (np.abs(a) > 0) & (np.abs(b) > 0) & ~_adds(a, b[::-1], total)
            )
            own.sort(key=lambda p: (not table.columns[p].step, np.nanstd(values[:, p])))
            columns = [table.columns[position] for position in (*own, numeric[third])]
            if evidence >= EVIDENCE and (column := _sum_column(*columns)):
                rule = Sum((*own, numeric[third]), (columns[0], columns[1], column), np.empty(0))
                yield _Candidate(0, float(evidence), rule)


def _sum_column(a: Column, b: Column, total: Column) -> Column | None:
    """The total, if it can take every value that the sum can, with the sum's bounds."""
    if (total.step or (a.step and b.step)) and not (a.step == b.step == total.step):
        return None
    low, high = a.low + b.low, a.high + b.high
    atoms = np.unique(np.add.outer(a.atoms, b.atoms)).tolist()
    return replace(total, low=low, high=high, atoms=tuple(atoms), gaps=a.gaps or b.gaps)


def _lookups(table: Table, ignored: Collection[str]) -> Iterator[_Candidate]:
    """For each column, a lookup of all the others that it fixes."""
    values, repeats = table.values, table.repeats
    coded: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
    for position, column in enumerate(table.columns):
        if column.pooled or len(np.unique(values[: 3 * _MOST_KEYS, position])) > 2.5 * _MOST_KEYS:
            continue
        _, rows, cells = np.unique(values[:, position], return_index=True, return_inverse=True)
        if len(rows) > 1 and (len(rows) <= _MOST_KEYS or not column.numeric):
            coded[position] = rows, cells.astype(np.int32), np.bincount(cells, repeats)
    codes = np.array([index for _, index, _ in coded.values()]).T
    some = np.linspace(0, len(values) - 1, _FEW_ROWS).astype(int)
    for source, (first, index, counts) in coded.items():
        if (
            table.columns[source].numeric
            and np.count_nonzero(counts < 1.5) > _UNSEEN * counts.sum()
        ):
            continue
        fixed, total = [source], 0.0
        for other in itertools.compress(
            coded, (codes[first[index[some]]] == codes[some]).all(axis=0)
        ):
            theirs, masses = coded[other][1:]
            if other == source or not (theirs[first][index] == theirs).all():
                continue
            # Were the columns independent, a repeat of a key would differ from its first row.
            evidence = float((counts - 1) @ (1 - masses[theirs[first]] / masses.sum()))
            pair = _lookup(table, [source, other], first)
            if evidence >= EVIDENCE and pair.texts()[0] not in ignored:
                fixed, total = [*fixed, other], total + evidence
        if total:
            yield _Candidate(1, total, _lookup(table, fixed, first))


def _lookup(table: Table, positions: list[int], rows: np.ndarray) -> Lookup:
    columns = tuple(table.columns[position] for position in positions)
    return Lookup(tuple(positions), columns, table.values[rows][:, positions])


def _alike(column: Column) -> Column:
    """What two columns must share if their cells are to change places."""
    return replace(column, name="", low=-math.inf, high=math.inf, gaps=False)


def _orders(table: Table, some: Floats) -> Iterator[_Candidate]:
    numeric, values = _varying(table), table.values
    for low in numeric:
        broken = np.count_nonzero(some[:, [low]] > some[:, numeric], axis=0)
        for high in itertools.compress(numeric, broken == 0):
            if low == high or _alike(table.columns[low]) != _alike(table.columns[high]):
                continue
            a, b = values[~np.isnan(values[:, [low, high]]).any(axis=1)][:, [low, high]].T
            if (a <= b).all() and (a < b).any():
                evidence = np.searchsorted(np.sort(b), a).sum() / len(b) * table.repeats.mean()
                if evidence >= EVIDENCE and (rule := _order(table, {(low, high)})):
                    yield _Candidate(2, evidence, rule)


def _order(table: Table, pairs: set[tuple[int, int]]) -> Order | None:
    """The rule of these (lower, higher) positions and of all that follows from them.

    Taking the columns from the lowest up, each against all that are above it, sorts any cells.
    """
    positions = sorted({position for pair in pairs for position in pair})
    for middle, low, high in itertools.product(positions, repeat=3):
        if (low, middle) in pairs and (middle, high) in pairs:
            pairs = pairs | {(low, high)}
    if len(positions) > _MOST_ORDERED or any(low == high for low, high in pairs):
        return None
    positions.sort(key=lambda position: sum(high == position for _, high in pairs))
    places = sorted((positions.index(low), positions.index(high)) for low, high in pairs)
    columns = [table.columns[position] for position in positions]
    # A cell that moves must lie within the bounds of its new column.
    for low, high in places:
        columns[high] = replace(columns[high], low=max(columns[high].low, columns[low].low))
    for low, high in reversed(places):
        columns[low] = replace(columns[low], high=min(columns[high].high, columns[low].high))
    return Order(tuple(positions), tuple(columns), tuple(places))


def _joined(rules: Sequence[Rule], table: Table) -> Order | None:
    """One rule for several orders that share columns."""
    orders = [rule for rule in rules if isinstance(rule, Order)]
    pairs = {(own.positions[low], own.positions[high]) for own in orders for low, high in own.pairs}
    rule = _order(table, pairs) if len(orders) == len(rules) else None
    return rule if rule and _kept(rule, table.values).all() else None
