"""Events that no row can be in, because of a column's own values or a rule that all rows keep."""

import numpy as np

from tdl.arrays import Bools
from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.events.events import halfspace
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Every, Formula, Some
from tdl.model.clauses import Ranges
from tdl.model.components import Components
from tdl.model.pieces import Pieces
from tdl.model.rules import Order, Sum


def possible_boxes(components: Components, boxes: Boxes) -> Bools:
    """Whether a row could be in each box."""
    whole = Pieces(np.arange(boxes.count), boxes.clauses)
    pieces, possible = whole, np.ones(boxes.count, bool)
    for rule in components.rules:
        if isinstance(rule, Sum):
            # Its staircase is too rough to rule a box out, but the ranges' ends can.
            a, b, c = map(whole.ranges, rule.positions)
            possible &= c.missing | ~((c.low > a.high + b.high) | (c.high < a.low + b.low))
        else:
            pieces = rule.pulled_back(pieces)
    inhabited = Boxes(len(pieces.owner), pieces.clauses).inhabited()[0]
    possible &= np.isin(whole.owner, pieces.owner[inhabited])
    for position, own in boxes.clauses.items():
        if isinstance(own, Ranges):
            column = components.columns[position]
            low, high = column.values_within(
                np.maximum(own.low, column.low), np.minimum(own.high, column.high)
            )
            possible[own.box[(low > high) & ~(own.missing & column.gaps)]] = False
    return possible


def is_forbidden(components: Components, event: Formula) -> bool:
    """Whether the event is sure to hold no row."""
    if (union := expand(event, components.columns)) is not None:
        return not possible_boxes(components, as_boxes([union], components.columns)).any()
    if isinstance(event, Every):
        boxed = formulas.every(*filter(formulas.is_boxed, event.formulas))
        parts = [*event.formulas, *[boxed] * (boxed != event)]
        return any(is_forbidden(components, part) for part in parts)
    if isinstance(event, Some):
        return all(is_forbidden(components, part) for part in event.formulas)
    if (below := halfspace(event, components.columns)) is None or below.threshold >= 0:
        return False
    unit = abs(below.coefficients[0])
    form = {p: c / unit for p, c in zip(below.positions, below.coefficients, strict=True)}
    return form in _never_negative(components)


def _never_negative(components: Components) -> list[dict[int, int]]:
    """The linear forms, as coefficients by position, that the rules keep at or over 0."""
    forms = []
    for rule in components.rules:
        if isinstance(rule, Order):
            forms += [
                {rule.positions[low]: -1, rule.positions[high]: 1} for low, high in rule.pairs
            ]
        elif isinstance(rule, Sum):
            forms += [dict(zip(rule.positions, (s, s, -s), strict=True)) for s in (1, -1)]
    return forms
