"""GROUP BY as blocks of groups. Within a block, each key is a constant or cuts one column."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tdl.sql import operations as ops
from tdl.sql.expressions import TRUE, Expression, Values, constant, evaluate
from tdl.sql.lowering import Condition, Lowering
from tdl.sql.selects import Select
from tdl.sql.statements import Refusal
from tdl.sql.tabulation import MOST_CELLS, Tabulation, distinct

_MOST_BLOCKS = 500


class Block(NamedTuple):
    """The groups within a condition. A key is tabulated, or is an array of its one value."""

    condition: Condition
    keys: tuple[Tabulation | Values, ...]


def blocks_of(select: Select, lowering: Lowering) -> Iterator[Block]:
    """There is one block, unless a key reads several columns or names pooled labels."""
    where = lowering.condition(select.where)
    parts = [_parts(key, lowering) for key in select.keys]
    if math.prod(map(len, parts)) > _MOST_BLOCKS:
        message = f"keys that read several columns may make at most {_MOST_BLOCKS} groups"
        raise Refusal(message, select.keys[0].node)
    for chosen in itertools.product(*parts):
        extra = [condition for condition, _ in chosen if condition is not TRUE]
        own = lowering.condition(ops.joined("and", select.where, *extra)) if extra else where
        yield Block(own, tuple(key for _, key in chosen))


def _parts(key: Expression, lowering: Lowering) -> list[tuple[Expression, Tabulation | Values]]:
    """Disjoint conditions that hold every row, each with what the key is there."""
    if (table := lowering.tabulated(key)) is None:
        values = _values(key, lowering)
        results = (constant(x if x == x else None, key.kind, key.zone) for x in values.tolist())
        return [(ops.same(key, own), values[n : n + 1]) for n, own in enumerate(results)]
    if key.op != "column" or not (labels := lowering.pooled[key.value]):
        return [(TRUE, table)]
    named = [constant(label, "text") for label in labels]
    others = ops.joined("or", ops.absent(key), ops.negation(ops.among(key, named)))
    return [(others, table), *((ops.equal(key, own), evaluate(own, {})) for own in named)]


def _values(key: Expression, lowering: Lowering) -> Values:
    """Every value that a key can have, and perhaps others."""
    if key.op == "constant":
        return evaluate(key, {})
    if key.kind == "boolean":
        return np.array([0, 1, np.nan])
    if table := lowering.tabulated(key):
        return table.values
    if key.op == "case":
        results = (*key.args[1::2], key.args[-1])
        return distinct(np.concatenate([_values(own, lowering) for own in results]))[0]
    if len(key.positions) > 1:
        hint = "group by each column, or by a CASE"
        raise Refusal("a key of several columns must be a condition or a CASE", key.node, hint)
    column = lowering.columns[key.positions[0]]
    bucket = "date_trunc('day', x)" if column.dated else "floor(x / 10) * 10"
    message = f"this key changes more than {MOST_CELLS:,} times along {column.name!r}"
    hint = f"group by buckets, such as {bucket}, or fit the key as a column of its own"
    raise Refusal(message, key.node, hint)
