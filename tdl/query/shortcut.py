"""A shortcut for the commonest queries: those of one-column clauses, however joined.

The parser would take most of a large batch's time. Here one pattern cuts out every clause, and
each distinct outline that is left is parsed once. Whatever does not match in full, or cannot be
bound or answered, is left to the parser, which is the only source of errors.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.binding import FLIPPED, Binder, LinearForm, range_ends
from tdl.events.boxes import Boxes
from tdl.events.conditioning import LEAST_MASS
from tdl.language.quoting import BOOLEANS, RESERVED
from tdl.model.clauses import Choices, Clauses, Ranges, intersected
from tdl.model.level_sets import LevelSets
from tdl.query.outlines import CLAUSE, Outline, outline
from tdl.query.subsets import Subsets
from tdl.query.view import View
from tdl.schema.columns import Column

_LONGEST = 10_000
_WORD = r"[^\W\d][\w.]*+"
_NUMBER = r"-?+[0-9]{1,40}+(?:\.[0-9]{1,40}+)?+(?:[eE][-+]?+[0-9]{1,2}+)?+"
_QUOTED = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_LABEL = rf"{_WORD}|{_QUOTED}|{_NUMBER}"
_LIST = rf"\( *+(?:{_LABEL})(?: *+, *+(?:{_LABEL}))*+ *+\)"
# The groups are: a leading number and its operator, the name, the operator (none for `between`),
# a number, any other right-hand side, and the end of a `between`.
_CLAUSES = re.compile(
    rf"(?=[-\w`])(?<![\w.])(?:({_NUMBER}) *+([<>]=?+) *+|)({_WORD}|`[^`\n]++`) *+"
    rf"(?:([<>=]=?+|!=|(?:not )?+in(?= *+\()|is (?:not )?+(?=missing))|between ) *+"
    rf"(?:({_NUMBER})|({_LABEL}|{_LIST}))(?(4)| ++and ++({_NUMBER}|{_QUOTED}))"
)
_labels = re.compile(_LABEL).findall
_statistic = re.compile(
    rf"(sum|mean|quantile)\( *+({_WORD}|`[^`\n]++`) *+(?:, *+({_NUMBER}) *+)?+([|)].*+)"
).fullmatch


class Shortcut(NamedTuple):
    """Each query's exact value, or NaN where it is left to the parser, and what it came from.

    `joint` is the probability of its event and its condition, `given` that of its condition, and
    `counts` says whether it is a count. Box i is of query `owner[i] // 2`: of its joint event if
    `owner[i]` is even, and else of its condition.
    """

    values: Floats
    joint: Floats
    given: Floats
    counts: Bools
    boxes: Boxes
    owner: Ints


class Statistics(NamedTuple):
    """The queries at `places`, which each ask one `kind` of statistic of a form in a subset."""

    places: Ints
    kind: str
    form: LinearForm
    levels: Floats
    subsets: Subsets


class _Read(NamedTuple):
    """As in a `Shortcut`, and which queries were `known` in full and are `conditional` shares."""

    boxes: Boxes
    owner: Ints
    known: Bools
    counts: Bools
    conditional: Bools


def shortcut_answers(texts: Sequence[str], view: View, population: float) -> Shortcut | None:
    """Each P and count. None if every query is left to the parser."""
    read = _read(texts, view.binder)
    if read is None or (masses := view.box_probabilities(read.boxes)) is None:
        return None
    sums: Floats = np.bincount(read.owner, masses, 2 * len(texts)).astype(float)
    joint, given = sums.reshape(-1, 2).T
    # A condition without mass may be one on an exact value, or else is an error.
    given = np.where(read.conditional, np.where(given > LEAST_MASS, given, np.nan), 1)
    values = np.minimum(joint / given, 1) * np.where(read.counts, population * view.mass(), 1)
    values[~read.known] = np.nan
    return Shortcut(values, joint, given, read.counts, read.boxes, read.owner)


def shortcut_statistics(texts: Sequence[str], view: View) -> Iterator[Statistics]:
    """Each sum, mean and quantile of one column, in batches. Its subset is read as a count."""
    found = {place: match for place, text in enumerate(texts) if (match := _statistic(text))}
    counts = [f"count({match[2]} is not missing {match[4]}" for match in found.values()]
    if not found or view.subsets.tests or (read := _read(counts, view.binder)) is None:
        return
    order, places = np.argsort(read.owner, kind="stable"), np.array(list(found))
    unions = read.boxes.take(order).owned(read.owner[order] // 2, len(found))
    levels = np.array([match[3] or "nan" for match in found.values()], float)
    asked, which = _numbered(match.group(1, 2) for match in found.values())
    for (kind, name), own in zip(asked, _members(which, len(asked)), strict=True):
        valid = (
            (levels[own] > 0) & (levels[own] < 1) if kind == "quantile" else np.isnan(levels[own])
        )
        if len(own := own[read.known[own] & valid]):
            column = view.mixture.columns[position := view.binder.position(name.strip("`"))]
            if column.numeric and not (column.dated and kind == "sum"):
                form = LinearForm(
                    (position,), (1.0,), column.offset, column if column.dated else None
                )
                groups = unions.functions(own)
                groups = groups if column.gaps else _without_presence(groups, position)
                subsets = Subsets(view.mixture, groups, view.condition)
                yield Statistics(places[own], kind, form, levels[own], subsets)


def _without_presence(boxes: Boxes, position: int) -> Boxes:
    """Less the clauses that only ask a number to be present, which would bear on an interval."""
    clauses = dict(boxes.clauses)
    if isinstance(own := clauses.get(position), Ranges):
        kept = np.flatnonzero((own.low > -np.inf) | (own.high < np.inf))
        clauses[position] = own.take(kept, own.box[kept])
    return Boxes(boxes.count, {p: own for p, own in clauses.items() if len(own.box)}, boxes.starts)


def _read(texts: Sequence[str], binder: Binder) -> _Read | None:
    usable = ["" if len(t) > _LONGEST or "\n" in t or CLAUSE in t else t for t in texts]
    pieces = _CLAUSES.split("\n".join(usable))
    stride = _CLAUSES.groups + 1
    shapes, shape = _numbered(CLAUSE.join(pieces[::stride]).split("\n"))
    outlines = {n: found for n, text in enumerate(shapes) if (found := outline(text))}
    if not outlines:
        return None
    sizes = np.array([text.count(CLAUSE) for text in shapes])[shape]
    owner, box, clause, piece = _needs(outlines, shape, np.cumsum(sizes) - sizes)
    fields = np.array(pieces[:-1], object).reshape(-1, stride)[:, 1:]
    clauses, bound = _clauses(fields, binder, box, clause, piece)
    numbers, boxes = Boxes(len(owner), clauses).inhabited()
    flags = np.zeros((3, len(shapes)), bool)
    for number, found in outlines.items():
        flags[:, number] = True, found.counts, found.conditional
    known, counts, conditional = flags[:, shape]
    known[np.repeat(np.arange(len(texts)), sizes)[~bound]] = False
    return _Read(boxes, owner[numbers], known, counts, conditional)


def _numbered(items: Iterable[Any]) -> tuple[list[Any], Ints]:
    """The distinct items, and each item's place among them."""
    items = list(items)
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), int, len(items))


def _members(labels: Ints, count: int) -> list[Ints]:
    """For each label under `count`, the places that have it."""
    if count == 1:
        return [np.arange(len(labels))]
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def _needs(outlines: dict[int, Outline], shape: Ints, first: Ints) -> list[Ints]:
    """Each box's 2 * query + side, and then (box, clause, piece) for all that the boxes need."""
    parts, boxes, members = [], 0, _members(shape, int(shape.max()) + 1)
    for number, own in outlines.items():
        queries = members[number][:, None]
        starts = boxes + len(own.side) * np.arange(len(queries))[:, None]
        pieces = np.tile(own.piece, len(queries))
        parts.append((2 * queries + own.side, starts + own.box, first[queries] + own.slot, pieces))
        boxes += len(own.side) * len(queries)
    return [np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True)]


def _clauses(
    fields: np.ndarray, binder: Binder, box: Ints, clause: Ints, piece: Ints
) -> tuple[dict[int, Clauses], Bools]:
    """The boxes' clauses by column, and whether each clause of the text could be bound."""
    names, name = _numbered(fields[:, 2].tolist())
    positions, slot = _numbered(
        None if text in RESERVED or text in BOOLEANS else binder.find(text.strip("`"))
        for text in names
    )
    slot, bound = slot[name], np.zeros(len(fields), bool)
    written, needed = _members(slot, len(positions)), _members(slot[clause], len(positions))
    clauses = {}
    for position, own, needs in zip(positions, written, needed, strict=True):
        if position is not None and len(needs):
            column = binder.columns[position]
            whole, bound[own] = (_ranges if column.numeric else _choices)(column, fields[own])
            lines, parts = np.searchsorted(own, clause[needs]), []
            complements = whole.complements() if piece[needs].any() else ()
            for number, part in enumerate([whole, *complements]):
                chosen = piece[needs] == number
                parts.append(part.take(lines[chosen], box[needs[chosen]]))
            clauses[position] = intersected(*parts)
    # A fixed order of columns rounds a query's product alike in any batch.
    return dict(sorted(clauses.items())), bound


def _ranges(column: Column, fields: np.ndarray) -> tuple[Clauses, Bools]:
    leads, lead_operators, _, operators, numbers, others, ends = fields.T
    low, high = np.full(len(fields), -np.inf), np.full(len(fields), np.inf)
    bound, missing = np.zeros((2, len(fields)), bool)

    def narrow(own: Ints, operator: str, texts: np.ndarray) -> None:
        values = _values(column, texts[own])
        bound[own] &= ~np.isnan(values)
        start, end = range_ends(column, operator, np.where(bound[own], values, 0))
        low[own], high[own] = np.maximum(low[own], start), np.minimum(high[own], end)

    written = others if column.dated else numbers
    kinds, kind = _numbered(zip(lead_operators, operators, written.astype(bool), strict=True))
    for (lead, operator, value), own in zip(kinds, _members(kind, len(kinds)), strict=True):
        if operator in ("is ", "is not ") and not lead:
            bound[own] = others[own] == "missing"
            if operator == "is ":
                low[own], high[own], missing[own] = np.inf, -np.inf, True
        elif value and operator is None and not lead:
            bound[own] = True
            narrow(own, ">=", written)
            narrow(own, "<=", ends)
        elif value and operator in ("<", "<=", ">", ">=", "=", "=="):
            bound[own] = True
            narrow(own, operator, written)
            if lead:
                narrow(own, FLIPPED[lead], leads)
    return Ranges(np.arange(len(fields)), low, high, missing), bound


def _values(column: Column, texts: np.ndarray) -> Floats:
    """Each literal as the column holds it, or NaN if it is not one of the column's type."""
    if not column.dated and not column.offset:
        with suppress(ValueError):
            return texts.astype(float)
    distinct, which = _numbered(texts.tolist())
    values = np.full(len(distinct), np.nan)
    for place, text in enumerate(distinct):
        if (text[0] in "\"'") == column.dated:
            with suppress(ValueError):
                values[place] = column.parse(text[1:-1] if column.dated else text)
    return values[which]


def _choices(column: Column, fields: np.ndarray) -> tuple[Clauses, Bools]:
    kinds, kind = _numbered(zip(*fields.T[[0, 3, 4, 5]], strict=True))
    bound, negated, missing = np.zeros((3, len(kinds)), bool)
    members: list[tuple[int, int]] = []
    for line, (lead, operator, number, other) in enumerate(kinds):
        text = number or other
        if lead or operator is None:
            continue
        if operator.startswith("is"):
            bound[line] = text == "missing"
            (negated if "not" in operator else missing)[line] = True
        elif operator.endswith("in") if text[0] == "(" else operator in ("=", "==", "!="):
            codes = [_code(column, label) for label in _labels(text)]
            bound[line], negated[line] = None not in codes, operator in ("!=", "not in")
            members += [(line, code) for code in codes if code is not None]
    sets = LevelSets.of(len(kinds), len(column.levels), *np.array(members, int).reshape(-1, 2).T)
    choices = Choices(np.arange(len(fields)), sets.flipped(negated).take(kind), missing[kind])
    return choices, bound[kind]


def _code(column: Column, label: str) -> int | None:
    if label[0] in "\"'":
        return column.code(label[1:-1])
    return None if label in RESERVED else column.code(label)
