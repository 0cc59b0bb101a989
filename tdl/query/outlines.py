"""The shape of a query, such as `P(@ or @ | @)`, as disjoint boxes of its clauses."""

import itertools
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tdl.arrays import Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.binding import Binder
from tdl.events.expansion import Cell, expand
from tdl.language.queries import Linear
from tdl.schema.columns import Column

CLAUSE = "@"
_MOST_CLAUSES = 64
_MOST_BOXES = 256
_is_outline = re.compile(r"(?:[@()| ]|P|count|and|or|not)*+").fullmatch
_conjunctions = re.compile(r"(P|count)\(@(?: and @)*+(?: \| (@(?: and @)*+))?\)").fullmatch

_Term = list[tuple[int, int]]


class Outline(NamedTuple):
    """Box `box[i]` needs a piece of the clause in `slot[i]`.

    Piece 0 is the clause itself, and 1 and 2 are its complements. `side` is 0 for each box of
    the event with its condition, and 1 for each box of the condition.
    """

    counts: bool
    conditional: bool
    side: Ints
    box: Ints
    slot: Ints
    piece: Ints


@lru_cache(maxsize=4096)
def outline(text: str) -> Outline | None:
    """None unless the text is a P or count of a few clauses."""
    size = text.count(CLAUSE)
    if not 0 < size <= _MOST_CLAUSES or not _is_outline(text):
        return None
    if match := _conjunctions(text):
        joint = [(slot, 0) for slot in range(size)]
        given = match[2] if match[1] == "P" else None
        condition = [[joint[-given.count(CLAUSE) :]]] if given else []
        return _arrays(match[1] == "count", [[joint], *condition])
    return _parsed(text, size)


def _parsed(text: str, size: int) -> Outline | None:
    """The grammar reads the outline, with a column of booleans standing in for each clause."""
    from tdl.language.parser import parse_query

    binder = Binder([Column(f"c{n}", "category", levels=(False, True)) for n in range(size)])
    try:
        query = parse_query(text.replace(CLAUSE, " c{} = true ").format(*range(size)))
    except QueryError:
        return None
    assert not isinstance(query.subject, Linear)
    conditions = [binder.event(query.condition)] if query.condition else []
    sides = []
    for formula in (formulas.every(binder.event(query.subject), *conditions), *conditions):
        if (union := expand(formula, binder.columns, _MOST_BOXES)) is None:
            return None
        ways = (
            [
                [(slot, 0)] if _is_true(cell) else [(slot, 1), (slot, 2)]
                for slot, cell in box.items()
            ]
            for box in union
        )
        terms = (list(term) for way in ways for term in itertools.product(*way))
        sides.append(list(itertools.islice(terms, _MOST_BOXES + 1)))
    return _arrays(query.kind == "count", sides) if max(map(len, sides)) <= _MOST_BOXES else None


def _is_true(cell: Cell) -> bool:
    return (1 in cell.codes) != cell.negated


def _arrays(counts: bool, sides: list[list[_Term]]) -> Outline:
    terms = itertools.chain.from_iterable(sides)
    box, slot, piece = np.array([(n, *need) for n, term in enumerate(terms) for need in term]).T
    side = np.repeat(np.arange(len(sides)), list(map(len, sides)))
    return Outline(counts, len(sides) > 1, side, box, slot, piece)
