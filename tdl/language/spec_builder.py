"""Builds statements as the parser reduces. Each method is a rule of grammar.lark."""

from typing import Any

from lark import v_args

from tdl.language import syntax
from tdl.language.queries import Name, Query
from tdl.language.query_builder import QueryBuilder
from tdl.language.syntax import Argument, Form, Number, Statement, Text, Written
from tdl.language.tokens import Lexeme, cover


@v_args(inline=True)
class SpecBuilder(QueryBuilder):
    def names(self, *children: Any) -> tuple[Any, ...]:
        return children

    terms = term = arguments = names

    def values(self, *values: Written) -> tuple[Written, ...]:
        return tuple(map(_as_value, values))

    def list(self, opening: Lexeme, values: tuple[Written, ...], closing: Lexeme) -> syntax.Items:
        return syntax.Items(values, cover(opening.span, closing.span))

    def size(self, number: Number, unit: Lexeme) -> syntax.Size:
        return syntax.Size(number, self.name(unit), cover(number.span, unit.span))

    def interval(self, first: Number, last: Number) -> syntax.Interval:
        return syntax.Interval(first, last, cover(first.span, last.span))

    def argument(self, option: Lexeme | None, value: Written) -> Argument:
        return Argument(self.name(option) if option else None, _as_value(value))

    def call(
        self,
        name: Lexeme,
        _opening: str | None,
        arguments: tuple[Argument, ...] | None,
        closing: Lexeme | None,
    ) -> Form:
        span = cover(name.span, (closing or name).span)
        return Form(self.name(name), arguments or (), closing is None, span)

    def data(self, keyword: Lexeme, source: Lexeme | Form) -> Statement:
        if isinstance(source, Lexeme):
            return syntax.DataStatement(self.name(keyword), self.text(source))
        is_file = "." in source.name.text and source.bare
        path = Text(source.name.text, True, source.span)
        return syntax.DataStatement(self.name(keyword), path if is_file else source)

    def column(
        self, keyword: Lexeme, names: tuple[Name, ...], _colon: str | None, form: Form | None
    ) -> Statement:
        return syntax.ColumnStatement(self.name(keyword), names, form)

    def touchstone(self, keyword: Lexeme, name: Name, _equals: str, form: Form) -> Statement:
        return syntax.TouchstoneStatement(self.name(keyword), name, form)

    def model(self, keyword: Lexeme, form: Form) -> Statement:
        return syntax.ModelStatement(self.name(keyword), form)

    def minimize(self, keyword: Lexeme, terms: tuple[Any, ...]) -> Statement:
        return syntax.MinimizeStatement(self.name(keyword), terms)

    def within(
        self, keyword: Lexeme, _to: str, name: Name, _within: str, epsilon: Written
    ) -> Statement:
        return syntax.WithinStatement(self.name(keyword), name, epsilon)

    def fact(
        self,
        keyword: Lexeme,
        query: Query,
        _equals: str,
        value: Number | Lexeme,
        _within: str | None,
        epsilon: Written | None,
    ) -> Statement:
        written = value if isinstance(value, Number) else self.text(value)
        return syntax.FactStatement(self.name(keyword), query, written, epsilon)

    def fact_file(self, keyword: Lexeme, path: Lexeme) -> Statement:
        return syntax.FactFileStatement(self.name(keyword), self.text(path))

    def fact_table(
        self,
        keyword: Lexeme,
        name: Lexeme,
        opening: str,
        arguments: tuple[Argument, ...],
        closing: Lexeme,
    ) -> Statement:
        form = self.call(name, opening, arguments, closing)
        return syntax.FactFileStatement(self.name(keyword), form)

    def caps(
        self, keyword: Lexeme, _between: str, least: Number, _and: str, most: Number
    ) -> Statement:
        return syntax.CapsStatement(self.name(keyword), least, most)

    def setting(self, keyword: Lexeme, value: Number) -> Statement:
        return syntax.SettingStatement(self.name(keyword), value)


def _as_value(value: Written) -> Written:
    """Where a value stands, a name without parentheses is a bare word."""
    if isinstance(value, Form) and value.bare:
        return Text(value.name.text, True, value.span)
    return value
