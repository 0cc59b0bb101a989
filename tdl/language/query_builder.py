"""Builds events and queries as the parser reduces. Each method is a rule of grammar.lark."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from lark import Transformer, v_args

from tdl.errors import Span
from tdl.language.queries import (
    Among,
    And,
    Comparison,
    Event,
    IsMissing,
    Linear,
    Name,
    Not,
    Operator,
    Or,
    Query,
    Value,
)
from tdl.language.quoting import BOOLEANS, quote_name, unquote
from tdl.language.syntax import Number, Text
from tdl.language.tokens import Lexeme, Mistake, cover, number_of

Side = Linear | Lexeme


@v_args(inline=True)
class QueryBuilder(Transformer[Lexeme, Any]):
    """Parameters that start with an underscore are keywords and punctuation."""

    def name(self, token: Lexeme) -> Name:
        return Name(self.text(token).text, token.span)

    def text(self, token: Lexeme) -> Text:
        bare = token.type not in ("STRING", "BACKTICKED")
        return Text(str(token) if bare else unquote(token), bare, token.span)

    def number(self, sign: Lexeme | None, token: Lexeme) -> Number:
        value = -number_of(token) if sign == "-" else number_of(token)
        return Number(value, f"{sign or ''}{token}", cover((sign or token).span, token.span))

    def constant(self, token: Lexeme) -> Linear:
        return Linear((), float(number_of(token)), token.span)

    def variable(self, name: Name) -> Linear:
        return Linear(((1.0, name),), 0.0, name.span)

    def group(self, opening: Lexeme, inner: Linear, closing: Lexeme) -> Linear:
        return replace(inner, span=cover(opening.span, closing.span))

    def signed(self, *parts: Any) -> Linear:
        *signs, operand = parts
        factor = (-1.0) ** signs.count("-")
        return _combine([(factor, operand)], cover(signs[0].span, operand.span))

    def product(self, *parts: Any) -> Linear:
        span = cover(parts[0].span, parts[-1].span)
        factor, variable = 1.0, Linear((), 1.0, span)
        for operator, operand in zip(("*", *parts[1::2]), parts[::2], strict=True):
            if operand.terms and (variable.terms or operator == "/"):
                raise Mistake("a column can be multiplied or divided only by a number", span)
            if operand.terms:
                variable = operand
            elif operator == "*":
                factor *= operand.constant
            elif operand.constant:
                factor /= operand.constant
            else:
                raise Mistake("this divides by zero", span)
        return _combine([(factor, variable)], span)

    def linear(self, *parts: Any) -> Linear:
        signs = (-1.0 if sign == "-" else 1.0 for sign in ("+", *parts[1::2]))
        return _combine(zip(signs, parts[::2], strict=True), cover(parts[0].span, parts[-1].span))

    def comparison(self, *parts: Any) -> Event:
        links = tuple(map(_compare, parts[::2], parts[1::2], parts[2::2]))
        return links[0] if len(links) == 1 else And(links)

    def between(
        self, side: Side, negated: Lexeme | None, _between: str, low: Side, _and: str, high: Side
    ) -> Event:
        # Like `not in`, `not between` is a comparison, so a missing value fails it.
        if negated:
            return Or((_compare(side, "<", low), _compare(side, ">", high)))
        return And((_compare(side, ">=", low), _compare(side, "<=", high)))

    def labels(self, *labels: Number | Text) -> tuple[Value, ...]:
        return tuple(map(_label, labels))

    def among(
        self,
        side: Side,
        negated: Lexeme | None,
        _in: str,
        _opening: str,
        labels: tuple[Value, ...],
        closing: Lexeme,
    ) -> Among:
        return Among(_column(side, "'in'"), labels, bool(negated), cover(side.span, closing.span))

    def missing(self, side: Side, _is: str, negated: Lexeme | None, _missing: str) -> Event:
        event = IsMissing(_column(side, "'is missing'"))
        return Not(event) if negated else event

    def complement(self, event: Event) -> Event:
        # Cancelling pairs keeps the tree's depth within the limit on brackets.
        return event.event if isinstance(event, Not) else Not(event)

    def conjunction(self, *events: Event) -> And:
        return And(_flatten(events, And))

    def event(self, *events: Event) -> Or:
        return Or(_flatten(events, Or))

    def query(
        self,
        kind: Lexeme,
        _opening: str,
        subject: Event | Linear,
        condition: Event | None,
        closing: Lexeme,
    ) -> Query:
        if isinstance(subject, Linear) and not subject.terms:
            raise Mistake(f"{kind} needs a column", subject.span)
        text = kind.document[kind.offset : closing.offset + 1]
        span = cover(kind.span, closing.span)
        return Query(cast(Any, str(kind)), subject, None, condition, text, span)

    def quantile(
        self,
        kind: Lexeme,
        opening: str,
        subject: Linear,
        _comma: str,
        level: Number,
        condition: Event | None,
        closing: Lexeme,
    ) -> Query:
        if not 0 < level.value < 1:
            hint = f"for {level.text}%, write {level.value / 100:g}"
            raise Mistake(
                "a quantile's level must be above 0 and below 1",
                level.span,
                hint if 1 < level.value < 100 else None,
            )
        return replace(self.query(kind, opening, subject, condition, closing), level=level.value)


def _combine(parts: Iterable[tuple[float, Linear]], span: Span) -> Linear:
    """The sum of factor * form over `parts`."""
    terms: list[tuple[float, Name]] = []
    constant = 0.0
    for factor, form in parts:
        terms.extend((factor * coefficient, name) for coefficient, name in form.terms)
        constant += factor * form.constant
    if not math.isfinite(abs(constant) + sum(abs(coefficient) for coefficient, _ in terms)):
        raise Mistake("this comes to a number that is too large", span, "the largest is 1.79e308")
    return Linear(tuple(terms), constant, span)


def _flatten(events: Iterable[Event], join: type[And] | type[Or]) -> tuple[Event, ...]:
    """Lifts nested joins of one kind, so that a top-level term is one however it is grouped."""
    return tuple(
        part for event in events for part in (event.events if isinstance(event, join) else [event])
    )


def _compare(left: Side, operator: str, right: Side) -> Event:
    span = cover(left.span, right.span)
    operator = "=" if operator == "==" else str(operator)
    if operator in ("=", "!="):
        for side, other in ((left, right), (right, left)):
            if (label := _literal(other)) is not None and (column := _lone(side)):
                return Among(column, (label,), operator == "!=", span)
    if isinstance(left, Lexeme):
        raise _misplaced(left)
    if isinstance(right, Lexeme):
        raise _misplaced(right)
    if not (left.terms or right.terms):
        raise Mistake("this comparison names no column", span)
    return Comparison(left, cast(Operator, operator), right, span)


def _misplaced(string: Lexeme) -> Mistake:
    return Mistake(
        "text in quotes is a category, which is compared with one column by '=', '!=' or 'in'",
        string.span,
        "write a number without quotes, and a column's name bare or in `backticks`",
    )


def _label(label: Number | Text) -> Value:
    if isinstance(label, Number):
        return float(label.value)
    return BOOLEANS.get(label.text, label.text) if label.bare else label.text


def _literal(side: Side) -> str | bool | None:
    """The string or boolean that a side of a comparison spells, if it does."""
    if isinstance(side, Lexeme):
        return unquote(side)
    name = _lone(side)
    is_bare = name is not None and name.span.length == len(name.text)
    return BOOLEANS.get(name.text) if name and is_bare else None


def _lone(side: Side) -> Name | None:
    """The column, if a side is just one."""
    if isinstance(side, Linear) and len(side.terms) == 1 and not side.constant:
        coefficient, name = side.terms[0]
        return name if coefficient == 1 else None
    return None


def _column(side: Side, test: str) -> Name:
    if name := _lone(side):
        return name
    hint = f"write {quote_name(unquote(side))}" if isinstance(side, Lexeme) else None
    raise Mistake(f"{test} needs one column on its left", side.span, hint)
