"""A SELECT of aggregates from one table, with every name bound and every clause checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from tdl.arrays import HUGE
from tdl.errors import QueryError
from tdl.sql import operations as ops
from tdl.sql.expressions import TRUE, Expression, make
from tdl.sql.scope import Scope
from tdl.sql.statements import DIALECT, Node, Refusal
from tdl.sql.translation import Translator, check_parts, unsupported

_CLAUSES = {"expressions", "from_", "where", "group", "having", "order", "limit", "offset"}


class Ordering(NamedTuple):
    by: Expression
    falling: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class Select:
    """The `items`, `having` and `order` read columns only through the `keys` and aggregates."""

    names: tuple[str, ...]
    items: tuple[Expression, ...]
    where: Expression
    keys: tuple[Expression, ...]
    having: Expression
    order: tuple[Ordering, ...]
    rows: slice

    @property
    def aggregates(self) -> list[Expression]:
        """Each distinct one."""
        outer = (*self.items, self.having, *(own.by for own in self.order))
        return list(dict.fromkeys(own for each in outer for own in aggregates_in(each)))


def aggregates_in(expression: Expression) -> Iterator[Expression]:
    return (own for own in expression.walk() if own.op == "aggregate")


def read_select(tree: Node, scope: Scope) -> Select:
    """Any table's name stands for the scope's columns."""
    _check_shape(tree)
    aliases: dict[str, Expression] = {}
    read, items = Translator(scope, aliases), []
    for node in tree.expressions:
        items.append(_shown(read(node.unalias())))
        if isinstance(node, exp.Alias):
            aliases.setdefault(node.alias.casefold(), items[-1])
    names = tuple(
        node.alias_or_name
        if isinstance(node, exp.Alias | exp.Column)
        else node.sql(DIALECT, comments=False)
        for node in tree.expressions
    )
    where, keys = _condition(tree.args.get("where"), read), _keys(tree, items, read)
    for own in (where, *keys):
        if found := next(aggregates_in(own), None):
            raise Refusal(
                "WHERE and GROUP BY cannot hold an aggregate", found.node or own.node, "use HAVING"
            )
    grouped = {scope.columns[key.value].name.casefold() for key in keys if key.op == "column"}
    outer = Translator(scope, {k: v for k, v in aliases.items() if k not in grouped}, first=True)
    order = [
        Ordering(
            _item(own.this, items, Translator(scope, aliases, first=True)),
            bool(own.args.get("desc")),
            bool(own.args.get("nulls_first")),
        )
        for own in _ordered(tree)
    ]
    order = [own._replace(by=_sortable(own.by, scope)) for own in (*order, *map(Ordering, keys))]
    having = _condition(tree.args.get("having"), outer)
    select = Select(names, tuple(items), where, keys, having, tuple(order), _rows(tree, read))
    if not keys and not select.aggregates:
        hint = "ask for an aggregate such as COUNT(*), or draw rows with tdl sample"
        raise Refusal("a model has no rows to list", tree.expressions[0], hint)
    for own in (*items, having, *(own.by for own in order)):
        _check_grouped(own, keys, scope)
    return select


def _check_shape(tree: Node) -> None:
    if not isinstance(tree, exp.Select):
        raise Refusal(unsupported(tree).message, tree.args.get("expression") or tree)
    check_parts(tree, {*_CLAUSES, "distinct"})
    if not tree.expressions:
        raise QueryError("the select list is empty")
    if source := tree.args.get("from_"):
        if not isinstance(source.this, exp.Table):
            raise unsupported(source.this)
        check_parts(source.this, {"this", "db", "catalog", "alias"})
        if alias := source.this.args.get("alias"):
            check_parts(alias, {"this"})


def _shown(own: Expression) -> Expression:
    if own.kind == "interval":
        raise Refusal(ops.LONE_INTERVAL, own.node)
    return own


def _condition(clause: Node | None, read: Translator) -> Expression:
    if clause is None:
        return TRUE
    try:
        return ops.truth(read(clause.this))
    except QueryError as error:
        raise Refusal(error.message, clause) from None


def _item(node: Node, items: Sequence[Expression], read: Translator) -> Expression:
    """An expression, or an item of the select list by its number."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return _shown(read(node))
    if not 1 <= int(node.this) <= len(items):
        raise Refusal(f"the select list has no item {node.this}", node)
    return items[int(node.this) - 1]


def _keys(tree: Node, items: Sequence[Expression], read: Translator) -> tuple[Expression, ...]:
    group, plain = tree.args.get("group"), [x for x in items if not any(aggregates_in(x))]
    if distinct := tree.args.get("distinct"):
        if group or distinct.args.get("on") or len(plain) < len(items):
            raise Refusal("DISTINCT is supported only in place of GROUP BY", tree.expressions[0])
        return tuple(dict.fromkeys(plain))
    if group is None:
        return ()
    check_parts(group, {"expressions", "all"})
    if group.args.get("all"):
        return tuple(dict.fromkeys(own for own in plain if own.positions))
    return tuple(dict.fromkeys(_item(node, items, read) for node in group.expressions))


def _ordered(tree: Node) -> list[Node]:
    """With ORDER BY ALL spelled out."""
    if not (order := tree.args.get("order")):
        return []
    check_parts(order, {"expressions"})
    for own in order.expressions:
        check_parts(own, {"this", "desc", "nulls_first"})
    first = order.expressions[0]
    if isinstance(first.this, exp.Column | exp.Var) and first.this.sql().upper() == "ALL":
        numbers = (exp.Literal.number(n + 1) for n in range(len(tree.expressions)))
        return [exp.Ordered(**{**first.args, "this": number}) for number in numbers]
    return list(order.expressions)


def _sortable(own: Expression, scope: Scope) -> Expression:
    return make("rank", "number", own, value=labels) if (labels := scope.ranked(own)) else own


def _rows(tree: Node, read: Translator) -> slice:
    counts: list[int | None] = []
    for clause in (tree.args.get("offset"), tree.args.get("limit")):
        if clause is None:
            counts.append(None)
            continue
        check_parts(clause, {"expression", "count", "direction", "limit_options"})
        if options := clause.args.get("limit_options"):
            check_parts(options, {"rows"})
        count = read(
            clause.args.get("expression") or clause.args.get("count") or exp.Literal.number(1)
        )
        if count.op != "constant" or count.kind != "number" or count.null or count.value < 0:
            raise Refusal("LIMIT and OFFSET take a number that is not negative", clause)
        counts.append(round(min(count.value, HUGE)))
    offset, limit = counts
    return slice(offset, None if limit is None else (offset or 0) + limit)


def _check_grouped(own: Expression, keys: Sequence[Expression], scope: Scope) -> None:
    if own.op == "aggregate" or own in keys:
        return
    if own.op == "column":
        name = scope.columns[own.value].name
        raise Refusal(f"{name!r} must be in GROUP BY, or within an aggregate", own.node)
    for inner in own.args:
        _check_grouped(inner, keys, scope)
