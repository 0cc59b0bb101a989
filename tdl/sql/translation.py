"""From sqlglot's tree to expressions. What is not listed here is refused by name."""

import math
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial, reduce
from typing import Any

from sqlglot import exp

from tdl.errors import QueryError
from tdl.schema.columns import spell
from tdl.sql import calendar
from tdl.sql import operations as ops
from tdl.sql.expressions import FALSE, NULL, TRUE, Expression, constant, make
from tdl.sql.scope import Scope
from tdl.sql.statements import DIALECT, Node, Refusal

_HINTS = {
    "Min": "a model keeps no extremes; ask for a quantile such as quantile_cont(x, 0.001)",
    "Max": "a model keeps no extremes; ask for a quantile such as quantile_cont(x, 0.999)",
    "Distinct": "GROUP BY the column to list its values",
    "Star": "a model has no rows to list; tdl sample draws some",
    "CurrentTimestamp": "use CURRENT_DATE, or write the time in its place",
    "Placeholder": "write the value in its place",
}
_NAMES = {
    "Subquery": "a subquery",
    "Select": "a subquery",
    "Window": "a window function",
    "Distinct": "DISTINCT in an aggregate",
    "Order": "ORDER BY in an aggregate",
    "Star": "*",
    "Placeholder": "a parameter",
    "query": "a subquery",
    "unit": "a bucket's origin or offset",
    "joins": "JOIN",
    "with_": "WITH",
    "sample": "TABLESAMPLE",
}
# Settings of sqlglot's nodes that are read below, or that only say how another dialect differs.
_READ = {"this", "expression", "expressions", "big_int", "safe", "ignore_nulls", "table"}
_READ |= {"is_string", "low", "high", "negate", "ifs", "default", "true", "false", "decimals", "to"}
_READ |= {"unit", "quantile", "min_value", "max_value", "num_buckets", "format", "start", "length"}
_READ |= {"db", "date_part_boundary", "input_type_preserved", "zero_based", "is_nvl"}
# Those of them that mean something else in these nodes.
_UNREAD = {"cast": {"format", "default"}, "date": {"expressions"}, "datebin": {"unit"}}
_AGGREGATES = {
    "sum": "sum",
    "avg": "avg",
    "mean": "avg",
    "stddev": "stddev",
    "stddevsamp": "stddev",
    "stddevpop": "stddev_pop",
    "variance": "stddev",
    "variancepop": "stddev_pop",
    "median": "quantile_cont",
    "percentilecont": "quantile_cont",
    "percentiledisc": "quantile_disc",
    "quantile": "quantile_disc",
    "approxquantile": "quantile_disc",
    "count": "count",
    "countif": "sum",
}


def unsupported(node: Node, key: str = "") -> Refusal:
    """The refusal of a node, or of its part `key`."""
    kind = key or type(node).__name__
    if isinstance(node, exp.Func) and not key:
        name = node.name.upper() if isinstance(node, exp.Anonymous) else node.sql_name()
    else:
        name = _NAMES.get(kind, kind.strip("_").upper())
    own = node.args[key] if key else node
    own = own[0] if isinstance(own, list) else own
    place = own if hasattr(own, "walk") else node
    return Refusal(f"{name} is not supported", place, _HINTS.get(kind))


def check_parts(node: Node, known: set[str]) -> None:
    """Refuses any part that would otherwise be passed over in silence."""
    for key, own in node.args.items():
        if key not in known and own:
            raise unsupported(node, key)


@dataclass(frozen=True)
class Translator:
    """`aliases` are the select list's names, which hide the columns if they come `first`."""

    scope: Scope
    aliases: Mapping[str, Expression] = field(default_factory=dict)
    first: bool = False

    def __call__(self, node: Node) -> Expression:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else type(node).__name__.lower()
        try:
            if name in _AGGREGATES or name in ("filter", "withingroup"):
                found = self._aggregate(node)
            elif name in _RULES:
                check_parts(node, _READ - _UNREAD.get(name, set()))
                found = _RULES[name](self, node)
            else:
                raise unsupported(node)
        except QueryError as error:
            raise Refusal(error.message, node, error.hint) from None
        return found if found.node else replace(found, node=node)

    def sides(self, node: Node) -> tuple[Expression, Expression]:
        return self(node.this), self(node.expression)

    def each(self, node: Node) -> list[Expression]:
        return [self(own) for own in (node.this, *node.expressions)]

    def optional(self, node: Node | None) -> Expression | None:
        return None if node is None else self(node)

    def fixed(self, node: Node | None, kind: str) -> Any:
        """The value of an argument that must be a constant of this kind."""
        own = self.optional(node) or NULL
        if own.op != "constant" or own.null or own.kind != kind:
            raise QueryError(f"a constant {kind} is needed here")
        return own.value

    def column(self, node: Node) -> Expression:
        if not isinstance(node.this, exp.Identifier):
            raise unsupported(node.this)
        alias = None if node.table else self.aliases.get(node.name.casefold())
        if alias and (self.first or self.scope.binder.find(node.name) is None):
            return alias
        try:
            return self.scope.column(node.name)
        except QueryError as error:
            if node.this.quoted and not (error.hint or "").startswith("did"):
                error.hint = "in SQL, text goes in 'single quotes'"
            raise

    def less(self, left: Expression, right: Expression) -> Expression:
        """An ordered category is compared by its levels' ranks."""
        for own in (left, right):
            if (labels := self.scope.ranked(own)) and "constant" in (left.op, right.op):
                left, right = ops.alike(left, right)
                if unknown := {x.value for x in (left, right) if x.op == "constant"} - {
                    *labels,
                    None,
                }:
                    raise QueryError(f"{unknown.pop()!r} is none of the column's ordered labels")
                return ops.less(*(make("rank", "number", x, value=labels) for x in (left, right)))
        return ops.less(left, right)

    def _aggregate(self, node: Node) -> Expression:
        inner, kept, level, falling = replace(self, first=False), TRUE, None, False
        if isinstance(node, exp.Filter):
            kept, node = ops.truth(inner(node.expression.this)), node.this
        subjects = node.expressions if isinstance(node, exp.Anonymous) else [node.this]
        if isinstance(node, exp.WithinGroup):
            order, node = node.expression.expressions, node.this
            subjects, falling, level = (
                [own.this for own in order],
                order[0].args.get("desc"),
                node.this,
            )
        key = node.name.lower() if isinstance(node, exp.Anonymous) else type(node).__name__.lower()
        if (name := _AGGREGATES.get(key)) is None or (level and not key.startswith("percentile")):
            raise unsupported(node)
        if len(subjects) != 1 or (node.expressions and not isinstance(node, exp.Anonymous)):
            raise QueryError("an aggregate takes one expression")
        check_parts(node, _READ)
        whole = key == "count" and (subjects[0] is None or isinstance(subjects[0], exp.Star))
        subject = TRUE if whole else inner(subjects[0])
        if any(own.op == "aggregate" for x in (subject, kept) for own in x.walk()):
            raise QueryError("an aggregate cannot hold another")
        share = None
        if name.startswith("quantile"):
            level = level or node.args.get("quantile") or node.args.get("expression")
            share = 0.5 if key == "median" else self.fixed(level, "number")
            if not 0 < share < 1:
                raise QueryError("a quantile's level must be above 0 and below 1")
        found = _aggregated(name, subject, kept, share, bool(falling))
        return ops.calculated("power", found, constant(2)) if key.startswith("variance") else found


def _aggregated(
    name: str, subject: Expression, kept: Expression, level: float | None, falling: bool
) -> Expression:
    """A count holds the condition that its rows meet, and any other a value that may be NULL."""
    if name == "count":
        present = () if subject is TRUE else (ops.negation(ops.absent(subject)),)
        counted = ops.joined("and", kept, *present)
        return Expression("aggregate", "number", (counted,), (name, None))
    if not subject.dated or name not in ("avg", "quantile_cont", "quantile_disc"):
        subject = ops.number(subject)
    kind = (
        "number" if not subject.dated else subject.kind if name == "quantile_disc" else "datetime"
    )
    sign, zone = constant(-1), subject.zone
    subject = make("*", "number", sign, subject) if falling else subject
    subject = subject if kept == TRUE else ops.case(kept, subject, NULL)
    found = Expression("aggregate", kind, (subject,), (name, level), zone)
    return make("*", kind, sign, found, zone=zone) if falling else found


def _literal(_: Translator, node: Node) -> Expression:
    if node.is_string:
        # Labels are held composed.
        return constant(unicodedata.normalize("NFC", node.this), "text")
    try:
        if math.isfinite(value := float(node.this)):
            return constant(int(node.this) if node.this.isdigit() else value)
    except ValueError:
        pass
    raise QueryError(f"{node.this[:40]} is not a number that can be held")


def _negated(node: Node, own: Expression) -> Expression:
    return ops.negation(own) if node.args.get("negate") else own


def _between(read: Translator, node: Node) -> Expression:
    own, low, high = (read(node.args[key]) for key in ("this", "low", "high"))
    inside = ops.joined("and", *map(ops.negation, (read.less(own, low), read.less(high, own))))
    return _negated(node, inside)


def _is(read: Translator, node: Node) -> Expression:
    own, other = read.sides(node)
    return _negated(node, ops.same(own if other.null else ops.truth(own), other))


def _like(read: Translator, node: Node) -> Expression:
    escape = ""
    if isinstance(node, exp.Escape):
        escape, node = read.fixed(node.expression, "text"), node.this
    if not isinstance(node, exp.Like | exp.ILike) or len(escape) > 1:
        raise QueryError("ESCAPE takes one character, after LIKE")
    own, pattern = read(node.this), read.fixed(node.expression, "text")
    columns = [read.scope.columns[position] for position in own.positions]
    if own.kind != "text" and any(column.numeric for column in columns):
        raise QueryError(f"LIKE needs labels, not {ops.described(own)}")
    pool = next((spell(column.levels[-1]) for column in columns if column.pooled), None)
    return _negated(node, ops.like(own, pattern, escape, isinstance(node, exp.ILike), pool))


def _case(read: Translator, node: Node) -> Expression:
    subject, parts = read.optional(node.this), []
    for arm in node.args["ifs"]:
        condition = read(arm.this)
        parts += [ops.equal(subject, condition) if subject else condition, read(arm.args["true"])]
    return ops.case(*parts, read.optional(node.args.get("default")) or NULL)


def _extreme(read: Translator, node: Node) -> Expression:
    """LEAST and GREATEST pass over NULLs."""

    def better(a: Expression, b: Expression) -> Expression:
        wins = ops.less(a, b) if isinstance(node, exp.Least) else ops.less(b, a)
        return ops.case(ops.joined("or", wins, ops.absent(b)), a, b)

    if len(parts := read.each(node)) > 5:
        raise QueryError("LEAST and GREATEST take at most 5 values")
    return reduce(better, parts)


def _width_bucket(read: Translator, node: Node) -> Expression:
    own = read(node.this)
    keys = "min_value", "max_value", "num_buckets"
    low, high, count = (read.fixed(node.args.get(key), "number") for key in keys)
    if not (low < high and count >= 1):
        raise QueryError("WIDTH_BUCKET needs a low end, a higher end and a number of buckets")
    scaled = ops.calculated("*", ops.calculated("-", own, constant(low)), constant(count))
    inner = ops.calculated("floor", ops.calculated("/", scaled, constant(high - low)))
    under, over = ops.less(own, constant(low)), ops.negation(ops.less(own, constant(high)))
    return ops.case(
        under, constant(0), over, constant(count + 1), ops.added(inner, constant(1), "+")
    )


def _cast(read: Translator, node: Node) -> Expression:
    own, kind, types = read(node.this), node.to.this, exp.DataType
    if kind == types.Type.DATE:
        return ops.day_of(own)
    if kind.name.startswith(("TIMESTAMP", "DATETIME")):
        return ops.time_of(own)
    if kind == types.Type.BOOLEAN:
        return ops.truth(own)
    if kind in types.TEXT_TYPES:
        return ops.text(own)
    if kind in types.INTEGER_TYPES:
        return ops.number(own) if own.kind == "boolean" else ops.calculated("rint", own)
    if kind == types.Type.DECIMAL:
        sizes = [int(size.name) if size.name.isdigit() else 0 for size in node.to.expressions]
        return ops.rounded("round", own, constant([*sizes[1:], 0 if sizes else 3][0]))
    if kind in types.REAL_TYPES:
        return ops.number(own)
    raise QueryError(f"CAST to {node.to.sql(DIALECT)} is not supported")


def _unit(node: Node | None, known: Mapping[str, Any]) -> str:
    # An interval's unit with a precision, as in `day (3)`, is parsed as a call.
    written = "" if node is None else node.sql_name() if isinstance(node, exp.Func) else node.name
    if (name := calendar.unit_name(written)) not in known:
        raise QueryError(f"the unit {written!r} is not supported", hint=f"use {', '.join(known)}")
    return name


def _interval(read: Translator, node: Node) -> Expression:
    each, unit = calendar.UNITS[_unit(node.args.get("unit"), calendar.UNITS)]
    count = ops.number(read.optional(node.this) or NULL)
    if count.op != "constant" or count.null or count.value % 1:
        raise QueryError("an interval needs a whole, constant number of units")
    return constant((count.value * each, unit), "interval")


def _time_bucket(read: Translator, node: Node) -> Expression:
    if (size := read.fixed(node.this, "interval"))[0] < 1:
        raise QueryError("a bucket must be at least one unit long")
    return ops.bucket(read(node.expression), *size)


def _truncated(read: Translator, node: Node) -> Expression:
    return ops.bucket(read(node.this), *calendar.UNITS[_unit(node.args["unit"], calendar.UNITS)])


def _date_diff(read: Translator, node: Node) -> Expression:
    """The boundaries that lie between two dates. Weeks alone are counted whole."""
    each, unit = calendar.UNITS[_unit(node.args.get("unit"), calendar.UNITS)]
    ends = [ops.counted(own, unit) for own in ops.alike(*map(ops.moment, read.sides(node)))]
    if unit == "month" and each > 1:
        ends = [ops.calculated("floor", ops.calculated("/", x, constant(each))) for x in ends]
    apart = ops.calculated("-", *ends)
    return ops.calculated("trunc", ops.calculated("/", apart, constant(7))) if each == 7 else apart


def _date_part(read: Translator, node: Node) -> Expression:
    parts = node.expressions if isinstance(node, exp.Anonymous) else [node.this, node.expression]
    if len(parts) != 2:
        raise QueryError("DATE_PART takes a unit and a date")
    return ops.part(read(parts[1]), _unit(parts[0], calendar.PARTS))


def _substring(read: Translator, node: Node) -> Expression:
    left = isinstance(node, exp.Left)
    start = 1 if left else read.fixed(node.args.get("start"), "number")
    length = node.args.get("expression" if left else "length")
    count = None if length is None else read.fixed(length, "number")
    if start < 1 or (count or 0) < 0:
        raise QueryError("a substring must start at 1 or later, and have no negative length")
    ends = int(start) - 1, None if count is None else int(start) - 1 + int(count)
    return make("slice", "text", ops.text(read(node.this)), value=ends)


def _named_part(name: str, read: Translator, node: Node) -> Expression:
    return ops.part(read(node.this), calendar.unit_name(name))


def _rounding(op: str, read: Translator, node: Node) -> Expression:
    places = node.args.get("decimals")
    return ops.rounded(op, read(node.this), places and constant(read.fixed(places, "number")))


_RULES: dict[str, Callable[[Translator, Node], Expression]] = {
    "column": Translator.column,
    "literal": _literal,
    "null": lambda read, node: NULL,
    "boolean": lambda read, node: TRUE if node.this else FALSE,
    "paren": lambda read, node: read(node.this),
    "and": lambda read, node: ops.joined("and", *map(read, node.flatten())),
    "or": lambda read, node: ops.joined("or", *map(read, node.flatten())),
    "not": lambda read, node: ops.negation(read(node.this)),
    "eq": lambda read, node: ops.equal(*read.sides(node)),
    "neq": lambda read, node: ops.negation(ops.equal(*read.sides(node))),
    "lt": lambda read, node: read.less(*read.sides(node)),
    "gt": lambda read, node: read.less(*read.sides(node)[::-1]),
    "gte": lambda read, node: ops.negation(read.less(*read.sides(node))),
    "lte": lambda read, node: ops.negation(read.less(*read.sides(node)[::-1])),
    "nullsafeeq": lambda read, node: ops.same(*read.sides(node)),
    "nullsafeneq": lambda read, node: ops.negation(ops.same(*read.sides(node))),
    "in": lambda read, node: _negated(
        node, ops.among(read(node.this), [*map(read, node.expressions)])
    ),
    "between": _between,
    "is": _is,
    **dict.fromkeys(("like", "ilike", "escape"), _like),
    "add": lambda read, node: ops.added(*read.sides(node), "+"),
    "sub": lambda read, node: ops.added(*read.sides(node), "-"),
    "neg": lambda read, node: ops.calculated("-", constant(0), read(node.this)),
    "mul": lambda read, node: ops.calculated("*", *read.sides(node)),
    "div": lambda read, node: ops.calculated("/", *read.sides(node)),
    "intdiv": lambda read, node: ops.calculated("trunc", ops.calculated("/", *read.sides(node))),
    "mod": lambda read, node: ops.calculated("%", *read.sides(node)),
    "pow": lambda read, node: ops.calculated("power", *read.sides(node)),
    "sqrt": lambda read, node: ops.calculated("power", read(node.this), constant(0.5)),
    "ln": lambda read, node: ops.calculated("ln", read(node.this)),
    "exp": lambda read, node: ops.calculated("exp", read(node.this)),
    "abs": lambda read, node: ops.absolute(read(node.this)),
    **{op: partial(_rounding, op) for op in ("floor", "ceil", "round", "trunc")},
    "widthbucket": _width_bucket,
    **dict.fromkeys(("least", "greatest"), _extreme),
    "case": _case,
    "if": lambda read, node: ops.case(
        read(node.this), read(node.args["true"]), read.optional(node.args.get("false")) or NULL
    ),
    "coalesce": lambda read, node: ops.coalesced(*read.each(node)),
    "nullif": lambda read, node: ops.case(ops.equal(*read.sides(node)), NULL, read(node.this)),
    "cast": _cast,
    "lower": lambda read, node: make("lower", "text", ops.text(read(node.this))),
    "upper": lambda read, node: make("upper", "text", ops.text(read(node.this))),
    "dpipe": lambda read, node: make("||", "text", *map(ops.text, read.sides(node))),
    **dict.fromkeys(("left", "substring"), _substring),
    "interval": _interval,
    "currentdate": lambda read, node: ops.moment(constant(date.today().isoformat(), "text")),
    "date": lambda read, node: ops.day_of(read.optional(node.this) or NULL),
    **dict.fromkeys(("datetrunc", "timestamptrunc"), _truncated),
    "datebin": _time_bucket,
    "datediff": _date_diff,
    **dict.fromkeys(("extract", "date_part"), _date_part),
    **{name: partial(_named_part, name) for name in (*calendar.PARTS, *calendar.SPELLINGS)},
    "timetostr": lambda read, node: ops.formatted(
        read(node.this), read.fixed(node.args["format"], "text")
    ),
}
