"""A shortcut for large batches of the commonest query: P or count of clauses joined by `and`.

The parser would take most of such a batch's time. Whatever these patterns do not match in full,
or cannot bind, is left to the parser, which is the only source of errors.
"""

import re
from collections.abc import Sequence

import numpy as np

from tdl.arrays import Bools, Ints
from tdl.asking.binding import Binder, range_ends
from tdl.data.columns import Column
from tdl.mixture.boxes import Boxes
from tdl.mixture.clauses import Choices, Clauses, Ranges

_NAME = r"(?!(?:and|or|not|in|is|between|true|false) )[^\W\d][\w.]*+|`[^`\n]++`"
_NUMBER = r"-?[0-9]{1,20}+(?:\.[0-9]++)?+(?:e[-+]?[0-9]{1,2}+)?+"
_TEXT = r'"[^"\n]*+"'
_LABELS = rf"= *+{_TEXT}|in *+\({_TEXT}(?:, *+{_TEXT})*+\)"
_CLAUSE = rf"({_NAME}) *+(?:([<>]=?+|=) *+({_NUMBER})|(?<= )between ({_NUMBER}) and ({_NUMBER})|({_LABELS}))"
_UNGROUPED = re.sub(r"(?<!\\)\((?!\?)", "(?:", _CLAUSE)
_is_plain = re.compile(rf"(?:P|count)\({_UNGROUPED}(?: and {_UNGROUPED}){{0,63}}+\)").fullmatch
_clauses = re.compile(rf"(P\(|count\(|) *+(?:and )?+{_CLAUSE}").findall
_labels = re.compile(r'"([^"]*)"').findall


def plain_boxes(texts: Sequence[str], binder: Binder) -> tuple[Ints, Boxes, Bools]:
    """The places of the plain queries, a box for each, and whether each was bound."""
    places = np.array([place for place, text in enumerate(texts) if _is_plain(text)], int)
    bound = np.ones(len(places), bool)
    if not len(places):
        return places, Boxes(0, {}), bound
    found = np.array(_clauses("".join([texts[place] for place in places])), object)
    box = np.cumsum(found[:, 0] != "") - 1
    known = {name: binder.positions.get(name.strip("`"), -1) for name in set(found[:, 1])}
    position = np.array([known[name] for name in found[:, 1]])
    bound[box[position < 0]] = False
    clauses: dict[int, Clauses] = {}
    for own in set(known.values()) - {-1}:
        column, mine = binder.columns[own], position == own
        build = _ranges if column.numeric else _choices
        clauses[own], unbound = build(column, box[mine], found[mine, 2:])
        bound[box[mine][unbound]] = False
    return places, Boxes(len(places), clauses), bound


def _ranges(column: Column, box: Ints, fields: np.ndarray) -> tuple[Clauses, Bools]:
    operators, numbers, starts, ends, labels = fields.T
    low, high = np.full(len(box), -np.inf), np.full(len(box), np.inf)
    for operator in set(operators) - {""}:
        own = operators == operator
        low[own], high[own] = range_ends(column, operator, numbers[own].astype(float))
    between = starts != ""
    low[between] = range_ends(column, ">=", starts[between].astype(float))[0]
    high[between] = range_ends(column, "<=", ends[between].astype(float))[1]
    boxes, first = np.unique(box, return_index=True)
    low, high = np.maximum.reduceat(low, first), np.minimum.reduceat(high, first)
    return Ranges(boxes, low, high, np.zeros(len(boxes), bool)), labels != ""


def _choices(column: Column, box: Ints, fields: np.ndarray) -> tuple[Clauses, Bools]:
    lines = {text: line for line, text in enumerate(set(fields[:, -1]))}
    masks = np.zeros((len(lines), len(column.levels)), bool)
    for text, line in lines.items():
        codes = [column.code(label) for label in _labels(text)]
        if None not in codes:
            masks[line, np.array(codes, int)] = True
    chosen = masks[[lines[text] for text in fields[:, -1]]]
    boxes, first = np.unique(box, return_index=True)
    merged = np.logical_and.reduceat(chosen, first, axis=0)
    return Choices(boxes, merged, np.zeros(len(boxes), bool)), ~chosen.any(axis=1)
