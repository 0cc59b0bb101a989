"""A model's tree and rules, as its file holds them. A plain mixture of products has neither."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.format.header import Entry
from tdl.format.packing import MOST_NUMBERS, Unpacker, require
from tdl.model.components import Components
from tdl.model.conditional import Conditional
from tdl.model.rules import Lookup, Order, Rule, Sum
from tdl.model.tree import Node
from tdl.schema.columns import Column


@dataclass(frozen=True, eq=False)
class Shape:
    """All but a model's parameters. `entries` are the latent columns, and the nodes lack links.

    The columns at `sparse` have a sparse table, and the links at `floats` have no codes.
    """

    entries: Sequence[Entry]
    nodes: Sequence[Node]
    states: Sequence[int]
    homes: Mapping[int, int]
    rules: tuple[Rule, ...]
    sparse: frozenset[int]
    floats: frozenset[int]

    def outcomes(self, position: int) -> int:
        """The rows of a column's table: its levels, or else one for a present cell; then a gap."""
        column = self.entries[position].column
        return (1 if column.numeric else len(column.levels)) + column.gaps


def sparse_tables(components: Components) -> dict[int, Conditional]:
    """The factors' tables that are saved as such, by position: those that have codes."""
    own = ((position, factor.table) for position, factor in enumerate(components.factors))
    return {p: table for p, table in own if table is not None and table.codes is not None}


def describe(components: Components) -> tuple[dict[str, Any], list[list[np.ndarray]]]:
    """The header's keys, and two groups: the lookups' whole-number columns, and their others."""
    children, homes = components.nodes[1:], components.homes
    sparse = sparse_tables(components)
    dense = [
        p
        for p, factor in enumerate(components.factors)
        if p in homes and p not in sparse and (factor.column.gaps or not factor.column.numeric)
    ]
    fineness = [node.fineness for node in components.nodes]
    keys = {
        "parents": [node.parent for node in children],
        "states": components.states[1:],
        "homes": [homes.get(p, 0) for p in range(len(components.factors))] if children else None,
        "fineness": fineness if max(fineness) > 1 else None,
        "sparse": bool(sparse),
        "dense": dense if sparse else None,
        "floats": [n for n, node in enumerate(children) if node.table.codes is None],
        "rules": [_described(rule) for rule in components.rules],
    }
    cells = [
        _coded(column, own)
        for rule in components.rules
        if isinstance(rule, Lookup)
        for column, own in zip(rule.columns, rule.combinations.T, strict=True)
    ]
    groups = [[own for own in cells if own.dtype.kind == kind] for kind in "if"]
    return {key: value for key, value in keys.items() if value}, groups


def _described(rule: Rule) -> dict[str, Any]:
    if isinstance(rule, Lookup):
        return {"lookup": rule.positions, "keys": len(rule.combinations)}
    if isinstance(rule, Order):
        return {"order": rule.positions, "pairs": rule.pairs}
    return {"sum": rule.positions}


def _whole(column: Column) -> bool:
    return bool(column.step) or not column.numeric


def _coded(column: Column, cells: Floats) -> np.ndarray:
    """Differences of levels or of steps, after a line that marks any gaps."""
    if not _whole(column):
        return cells
    gaps = np.isnan(cells)
    whole = np.rint(np.nan_to_num(column.steps(cells) if column.numeric else cells))
    lines = [gaps, np.diff(whole, prepend=0)]
    return np.array(lines if column.gaps else lines[1:], np.int64)


def _decoded(column: Column, saved: np.ndarray) -> Floats:
    if not _whole(column):
        return saved
    cells = np.cumsum(saved[-1]).astype(float)
    cells = column.grid(cells) if column.numeric else cells
    return np.where(saved[0], np.nan, cells) if column.gaps else cells


def read(described: Mapping[str, Any], entries: Sequence[Entry], source: Unpacker) -> Shape:
    """The inverse of `describe`, which refuses what that could not have written."""
    rules, entries = _rules(described.get("rules", ()), entries, source), list(entries)
    derived = {position for rule in rules for position in rule.derived}
    for rule in rules:
        if isinstance(rule, Lookup):
            entries[rule.positions[0]] = Entry(rule.key, None, 0)
    parents = [-1, *map(int, described.get("parents", ()))]
    states = [int(described["components"]), *map(int, described.get("states", ()))]
    fineness = list(map(int, described.get("fineness", [1] * len(parents))))
    listed = zip(described.get("homes", [0] * len(entries)), entries, strict=True)
    homes = {p: int(node) for p, (node, _) in enumerate(listed) if p not in derived}
    ordered = all(0 <= parent < number for number, parent in enumerate(parents) if number)
    require(ordered and set(homes.values()) <= set(range(len(parents))), "its tree is wrong")
    require(len(states) == len(parents) and min(*states, *fineness) > 0, "its tree is wrong")
    require(
        all(bool(entries[p].warp) == entries[p].column.numeric for p in homes), "a warp is lacking"
    )
    nodes = [
        Node(tuple(p for p in homes if homes[p] == number), parent, None, fine)
        for number, (parent, fine) in enumerate(zip(parents, fineness, strict=True))
    ]
    tabled = {p for p in homes if entries[p].column.gaps or not entries[p].column.numeric}
    sparse = tabled - set(described.get("dense", ())) if described.get("sparse") else set()
    floats = frozenset(described.get("floats", ()))
    shape = Shape(entries, nodes, states, homes, rules, frozenset(sparse), floats)
    cells = sum(shape.outcomes(p) * states[homes[p]] for p in sparse)
    require(cells <= MOST_NUMBERS, "its size is out of range")
    return shape


def _rules(
    described: Sequence[Mapping[str, Any]], entries: Sequence[Entry], source: Unpacker
) -> tuple[Rule, ...]:
    kinds = [
        next(k for k in ("lookup", "order", "sum") if k in own or k == "sum") for own in described
    ]
    places = [tuple(map(int, own[kind])) for own, kind in zip(described, kinds, strict=True)]
    used = [position for own in places for position in own]
    distinct = len(set(used).intersection(range(len(entries)))) == len(used)
    require(distinct and all(places), "its rules' columns are wrong")
    looked_up = [
        (entries[position].column, int(own["keys"]))
        for own, kind, positions in zip(described, kinds, places, strict=True)
        if kind == "lookup"
        for position in positions
    ]
    require(all(keys > 0 for _, keys in looked_up), "a lookup is empty")
    whole = iter(source.group([(1 + c.gaps, n) for c, n in looked_up if _whole(c)], whole=True))
    floats = iter(source.group([(n,) for c, n in looked_up if not _whole(c)], whole=False))
    rules: list[Rule] = []
    for own, kind, positions in zip(described, kinds, places, strict=True):
        columns = tuple(entries[position].column for position in positions)
        if kind == "lookup":
            cells = [_decoded(c, next(whole if _whole(c) else floats)) for c in columns]
            rules.append(Lookup(positions, columns, np.column_stack(cells)))
        elif kind == "order":
            pairs = tuple((int(low), int(high)) for low, high in own["pairs"])
            rules.append(Order(positions, columns, pairs))
        else:
            warp = entries[positions[0]].warp
            require(len(positions) == 3 and warp is not None, "a sum's columns are wrong")
            assert warp is not None
            rules.append(Sum.of(positions, columns, warp))
        require(not (fault := rules[-1].fault()), f"a rule is wrong: {fault}")
    return tuple(rules)
