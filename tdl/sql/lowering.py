"""From expressions to the events and forms of tdl's own queries.

A condition becomes two events, where it is true and where it is false. In the rest it is NULL.
What has no such form is kept as a function of rows, and integrated numerically.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from tdl.arrays import Floats
from tdl.errors import Span, suggest
from tdl.events import formulas
from tdl.events.binding import LinearForm, range_ends
from tdl.events.formulas import ALWAYS, NEVER, Formula, InSet, complement, every, some
from tdl.events.polynomials import Computed, Polynomial
from tdl.language.queries import Among, Comparison, Linear, Name
from tdl.query.draws import Filter
from tdl.schema.columns import spell
from tdl.sql.expressions import Expression, constant, evaluate, is_null, make
from tdl.sql.polynomials import combined, is_arithmetic, polynomial_of
from tdl.sql.scope import Scope
from tdl.sql.tabulation import Tabulation

_MOST_BRANCHES = 64
_NOWHERE = Span("", 1, 1, 0, "")
Truth = tuple[Formula, Formula]


class Condition(NamedTuple):
    """Rows that are in an event and pass some filters."""

    event: Formula
    filters: tuple[Filter, ...] = ()


class Branch(NamedTuple):
    """Where the event holds, an expression is this polynomial."""

    event: Formula
    polynomial: Polynomial


class _Opaque(Exception):
    """An expression that is known only by its values."""


def _has_arms(own: Expression) -> bool:
    return own.op == "case" or (own.kind == "boolean" and own.op != "constant")


def _pieced(pairs: list[tuple[Formula, Truth]]) -> Truth:
    """From disjoint events, each with the truth within it."""
    true, false = (some(*(every(e, found[side]) for e, found in pairs)) for side in (0, 1))
    return true, false


class Lowering:
    """Lowers one statement. It gathers `notes`, and each column's `pooled` labels that it names."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.columns = scope, scope.columns
        self.notes: dict[str, None] = {}
        self.pooled: defaultdict[int, dict[str, None]] = defaultdict(dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def condition(self, own: Expression) -> Condition:
        """The rows at which a condition is true."""
        events, filters = [], []
        for term in own.args if own.op == "and" else [own]:
            try:
                events.append(self._truth(term)[0])
            except _Opaque:
                filters.append(self._filter(term))
        return Condition(every(*events), tuple(filters))

    def branches(self, own: Expression) -> list[Branch] | None:
        """A number in disjoint pieces, outside which it is NULL; or None if it has no such form."""
        try:
            return self._branches(own)
        except _Opaque:
            return None

    def computed(self, own: Expression) -> Computed:
        def compute(rows: Floats) -> Floats:
            return np.broadcast_to(evaluate(own, self.scope.known(own, rows)), len(rows))

        if own.cyclic:
            self._note_cycle(own)
        return Computed(own.positions, compute)

    def tabulated(self, own: Expression) -> Tabulation | None:
        if (found := self.scope.tabulated(own)) and (column := found.column).pooled:
            pool, count = column.levels[-1], column.pooled
            self.note(f"{count:,} rare labels of {column.name!r} are known only as {pool!r}")
        if found and found.repeats:
            self._note_cycle(own)
        return found

    def _note_cycle(self, own: Expression) -> None:
        names = ", ".join(repr(self.columns[position].name) for position in own.positions)
        self.note(
            f"the model may miss a pattern that repeats along {names}; "
            "fit the repeating part, such as a month or an hour, as a column of its own"
        )

    def _filter(self, own: Expression) -> Filter:
        compute = self.computed(own).compute
        return Filter(own.positions, lambda rows: compute(rows) == 1, cyclic=own.cyclic)

    def _truth(self, own: Expression) -> Truth:
        if own.op == "constant":
            return (NEVER, NEVER) if own.null else (ALWAYS, NEVER) if own.value else (NEVER, ALWAYS)
        if own.op == "not":
            return self._truth(own.args[0])[::-1]
        if own.op in ("and", "or"):
            true, false = zip(*map(self._truth, own.args), strict=True)
            if own.op == "and":
                return every(*true), formulas.merged(*false)
            return formulas.merged(*true), every(*false)
        if found := self._of_columns(own):
            return found
        if own.op in ("<", "=", "in") and (found := self._compared(own, polynomial=True)):
            return found
        # A label that is named may be pooled, which only its own test can tell.
        pooled = any(self.columns[position].pooled for position in own.positions)
        if not (pooled and "case" in (own.op, *(x.op for x in own.args))) and (
            table := self.tabulated(own)
        ):
            return table.formula(table.values == 1), table.formula(table.values == 0)
        return self._by_cases(own)

    def _of_columns(self, own: Expression) -> Truth | None:
        """Tests of bare columns that need no arithmetic."""
        if not own.args or any(inner.op != "column" for inner in own.args):
            return None
        position, column = own.args[0].value, self.columns[own.args[0].value]
        if own.op == "null":
            present = (
                formulas.InRange(position) if column.numeric else InSet(position, frozenset(), True)
            )
            return (formulas.Gap(position), present) if column.gaps else (NEVER, ALWAYS)
        if own.op == "in" and not column.numeric:
            return self._labels(position, own.value)
        if own.op == "=" and own.args[0].kind == "text" and own.positions[1:]:
            names = [self.columns[inner.value].name for inner in own.args]
            if all(self.columns[p].code(name) is None for p in own.positions for name in names):
                left, right = (Linear(((1.0, Name(x, _NOWHERE)),), 0.0, _NOWHERE) for x in names)
                same, bound = Comparison(left, "=", right, _NOWHERE), self.scope.binder.event
                return bound(same), bound(replace(same, operator="!="))
        return None

    def _labels(self, position: int, values: tuple[str | float, ...]) -> Truth:
        column, labels, exact = self.columns[position], [], isinstance(values[0], str)
        for label in map(spell, values):
            if column.code(label, exact=exact) is None and not column.pooled:
                hint = suggest(label, map(spell, column.levels)) or ""
                hint = f"; {hint}" if hint.startswith("did") else ""
                self.note(f"{column.name!r} has no label {label!r}, so no rows match it{hint}")
                continue
            if column.code(label) is None:
                self.pooled[position][label] = None
                self.note(f"{label!r} gets an equal share of the pooled labels of {column.name!r}")
            labels.append(label)
        among = Among(Name(column.name, _NOWHERE), tuple(labels), False, _NOWHERE)
        test = cast(InSet, self.scope.binder.event(among))
        return test, replace(test, negated=True)

    def _compared(self, own: Expression, polynomial: bool) -> Truth | None:
        """A comparison of numbers that are linear: as a whole `polynomial`, or else in pieces."""
        if own.args[0].kind == "text":
            return None
        difference = own.args[0] if own.op == "in" else Expression("-", "number", own.args)
        if polynomial and polynomial_of(difference, self.columns) is None:
            return None
        branches = self._branches(difference)
        if any(branch.polynomial.degree > 1 for branch in branches):
            return None
        return _pieced([(event, self._linear(own, line)) for event, line in branches])

    def _linear(self, own: Expression, line: Polynomial) -> Truth:
        compare, offset = self.scope.binder.compare, line.monomials.get((), 0)
        slopes = tuple(float(line.monomials[position,]) for position in line.positions)
        form = LinearForm(line.positions, slopes, 0.0)
        if own.op == "<":
            return compare(form, "<", -offset), compare(form, ">=", -offset)
        values = [float(value - offset) for value in own.value or [0]]
        if len(slopes) == 1 and slopes[0]:
            position, column = line.positions[0], self.columns[line.positions[0]]
            lows, highs = range_ends(column, "=", np.array(values) / slopes[0])
            ends = zip(lows.tolist(), highs.tolist(), strict=True)
            true = formulas.merged(*(formulas.InRange(position, *pair) for pair in ends))
            if (
                not column.step
                and not set(lows.tolist()) <= set(column.atoms)
                and not self.scope.tabulated(self.scope.column(column.name))
            ):
                self.note(f"{column.name!r} is continuous in the model, so no rows equal one value")
        else:
            true = some(*(compare(form, "=", value) for value in values))
        return true, every(line.present(self.columns), complement(true))

    def _by_cases(self, own: Expression) -> Truth:
        """A CASE, or a test of one, is taken an arm at a time."""
        if own.op == "case":
            arms = list(self._arms(own))
        elif inner := next(filter(_has_arms, own.args), None):
            arms = []
            for event, result in self._arms(inner):
                args = (result if x is inner else x for x in own.args)
                arms.append((event, make(own.op, own.kind, *args, value=own.value)))
        elif own.op == "null":
            present = some(*(branch.event for branch in self._branches(own.args[0])))
            return complement(present), present
        elif own.op in ("<", "=", "in") and (found := self._compared(own, polynomial=False)):
            return found
        else:
            raise _Opaque
        return _pieced([(event, self._truth(result)) for event, result in arms])

    def _arms(self, own: Expression) -> Iterator[tuple[Formula, Expression]]:
        """Disjoint events that hold every row, each with what a CASE or a condition is there."""
        if own.op != "case":
            true, false = self._truth(own)
            events = true, false, complement(some(true, false))
            yield from zip(events, (constant(x, "boolean") for x in (1, 0, None)), strict=True)
            return
        if len(own.args) > 2 * _MOST_BRANCHES:
            raise _Opaque
        left: Formula = ALWAYS
        for condition, result in zip(own.args[::2], own.args[1::2], strict=False):
            yield every(left, true := self._truth(condition)[0]), result
            left = every(left, complement(true))
        yield left, own.args[-1]

    def _branches(self, own: Expression) -> list[Branch]:
        if own.null:
            return []
        if whole := polynomial_of(own, self.columns):
            return [Branch(whole.present(self.columns), whole)]
        if own.op == "case" or (own.kind == "boolean" and own.op != "column"):
            found = [
                Branch(every(event, inner), polynomial)
                for event, result in self._arms(own)
                for inner, polynomial in self._branches(result)
            ]
        elif (
            own.kind != "text"
            and (table := self.tabulated(own))
            and len(table.values) <= _MOST_BRANCHES
        ):
            values = table.values[~is_null(table.values)].tolist()
            found = [Branch(table.formula(table.values == x), Polynomial.number(x)) for x in values]
        elif is_arithmetic(own):
            found = self._arithmetic(own)
        else:
            raise _Opaque
        if len(found := [branch for branch in found if branch.event != NEVER]) > _MOST_BRANCHES:
            raise _Opaque
        return found

    def _arithmetic(self, own: Expression) -> list[Branch]:
        found, (lefts, rights) = [], map(self._branches, own.args)
        for first, left in lefts:
            for second, right in rights:
                if (result := combined(own.op, left, right)) is None:
                    raise _Opaque
                found.append(Branch(every(first, second), result))
        return found
