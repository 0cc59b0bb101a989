"""Builds events and queries as the parser reduces. Each method is a rule of grammar.lark."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from lark import Transformer, v_args

from tdl.arrays import HUGE
from tdl.errors import Span
from tdl.language.queries import (
    NOT_LINEAR,
    Among,
    And,
    Comparison,
    Event,
    IsMissing,
    Linear,
    Name,
    Not,
    Numeral,
    Operator,
    Or,
    Query,
    Value,
    exact,
)
from tdl.language.quoting import BOOLEANS, quote_name, unquote
from tdl.language.syntax import Number, Text
from tdl.language.tokens import Lexeme, Mistake, cover, number_of

_MOST_PRODUCTS = 1000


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
        number_of(token)
        return Linear((), Numeral(str(token)), token.span)

    def quoted(self, token: Lexeme) -> Linear:
        return Linear((), 0.0, token.span, ((1.0, Name(unquote(token), token.span)),))

    def variable(self, name: Name) -> Linear:
        return Linear(((1.0, name),), 0.0, name.span)

    def group(self, opening: Lexeme, inner: Linear, closing: Lexeme) -> Linear:
        return replace(inner, span=cover(opening.span, closing.span))

    def signed(self, *parts: Any) -> Linear:
        *signs, operand = parts
        factor = (-1.0) ** signs.count("-")
        span = cover(signs[0].span, operand.span)
        if len(signs) == 1 and _is_numeral(operand) and operand.constant.text[0] not in "+-":
            return Linear((), Numeral(signs[0] + operand.constant.text), span)
        return _combine([(factor, operand)], span)

    def product(self, *parts: Any) -> Linear:
        span = cover(parts[0].span, parts[-1].span)
        factor, variable = 1.0, Linear((), 1.0, span)
        for operator, operand in zip(("*", *parts[1::2]), parts[::2], strict=True):
            if _varies(operand) and operator == "/":
                raise Mistake(NOT_LINEAR, span)
            if _varies(operand):
                variable = _multiplied(variable, operand, span) if _varies(variable) else operand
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
        self,
        side: Linear,
        negated: Lexeme | None,
        _between: str,
        low: Linear,
        _and: str,
        high: Linear,
    ) -> Event:
        # Like `not in`, `not between` is a comparison, so a missing value fails it.
        if negated:
            return Or((_compare(side, "<", low), _compare(side, ">", high)))
        return And((_compare(side, ">=", low), _compare(side, "<=", high)))

    def labels(self, *labels: Number | Text) -> tuple[Value, ...]:
        return tuple(map(_label, labels))

    def among(
        self,
        side: Linear,
        negated: Lexeme | None,
        _in: str,
        _opening: str,
        labels: tuple[Value, ...],
        closing: Lexeme,
    ) -> Among:
        return Among(_column(side, "'in'"), labels, bool(negated), cover(side.span, closing.span))

    def missing(self, side: Linear, _is: str, negated: Lexeme | None, _missing: str) -> Event:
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
        if isinstance(subject, Linear) and not (subject.terms or subject.products):
            hint = "a name with spaces or signs goes in backticks, as `unit price`"
            raise Mistake(f"{kind} needs a column", subject.span, hint if subject.quoted else None)
        if kind == "count" and condition and not isinstance(subject, Linear):
            subject, condition = self.conjunction(subject, condition), None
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
                f"a {kind}'s level must be above 0 and below 1",
                level.span,
                hint if 1 < level.value < 100 else None,
            )
        return replace(self.query(kind, opening, subject, condition, closing), level=level.value)


def _combine(parts: Iterable[tuple[float, Linear]], span: Span) -> Linear:
    """The sum of factor * form over `parts`."""
    parts = list(parts)
    terms = tuple((factor * c, name) for factor, form in parts for c, name in form.terms)
    quoted = tuple((factor * c, text) for factor, form in parts for c, text in form.quoted)
    constant = sum((factor * form.constant for factor, form in parts), 0.0)
    products = tuple((factor * c, names) for factor, form in parts for c, names in form.products)
    if not math.isfinite(abs(constant) + sum(abs(c) for c, _ in (*terms, *quoted, *products))):
        raise Mistake("this comes to a number that is too large", span, "the largest is 1.79e308")
    if any(HUGE <= abs(form.constant) < 1e30 for _, form in parts) and abs(constant) < 1e30:
        total = sum(exact(factor) * exact(form.constant) for factor, form in parts)
        constant = Numeral(str(total)) if total.denominator == 1 else float(total)
    return Linear(terms, constant, span, quoted, products)


def _varies(form: Linear) -> bool:
    return bool(form.terms or form.quoted or form.products)


def _multiplied(first: Linear, second: Linear, span: Span) -> Linear:
    """The product of two expressions of columns, multiplied out."""
    if first.quoted or second.quoted:
        raise Mistake(NOT_LINEAR, span)
    left, right = ([*((c, (n,)) for c, n in x.terms), *x.products] for x in (first, second))
    if (len(left) + 1) * (len(right) + 1) > _MOST_PRODUCTS:
        raise Mistake(f"this multiplies out to more than {_MOST_PRODUCTS:,} terms", span)
    products = tuple((a * b, own + other) for a, own in left for b, other in right)
    parts = [(first.constant, replace(second, constant=0.0)), (second.constant, first)]
    return _combine([(1.0, Linear((), 0.0, span, (), products)), *(p for p in parts if p[0])], span)


def _is_numeral(linear: Linear) -> bool:
    return isinstance(linear.constant, Numeral) and not _varies(linear)


def _flatten(events: Iterable[Event], join: type[And] | type[Or]) -> tuple[Event, ...]:
    """Lifts nested joins of one kind, so that a top-level term is one however it is grouped."""
    return tuple(
        part for event in events for part in (event.events if isinstance(event, join) else [event])
    )


def _compare(left: Linear, operator: str, right: Linear) -> Event:
    span = cover(left.span, right.span)
    for side in (left, right):
        if side.products:
            raise Mistake(NOT_LINEAR, side.span)
    operator = {"==": "=", "<>": "!="}.get(operator, str(operator))
    if operator in ("=", "!="):
        for side, other in ((left, right), (right, left)):
            if (label := _literal(other)) is not None and (column := side.lone_name):
                return Among(column, (label,), operator == "!=", span)
    if not (left.terms or right.terms):
        raise Mistake("this comparison names no column", span)
    return Comparison(left, cast(Operator, operator), right, span)


def _label(label: Number | Text) -> Value:
    if isinstance(label, Number):
        return Numeral(label.text)
    return BOOLEANS.get(label.text, label.text) if label.bare else label.text


def _literal(side: Linear) -> str | bool | None:
    """The string or boolean that a side of a comparison spells, if it does."""
    if text := side.lone_text:
        return text.text
    name = side.lone_name
    is_bare = name is not None and name.span.length == len(name.text)
    return BOOLEANS.get(name.text) if name and is_bare else None


def _column(side: Linear, test: str) -> Name:
    if name := side.lone_name:
        return name
    hint = f"write {quote_name(text.text)}" if (text := side.lone_text) else None
    raise Mistake(f"{test} needs one column on its left", side.span, hint)
