"""The distributions that a mixture weighs: one for each state of the root of a tree."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import cell_logs, tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Clauses
from tdl.model.numeric import Numeric
from tdl.model.pieces import Pieces
from tdl.model.rules import Lookup, Rule, Sum
from tdl.model.tree import Node, Term
from tdl.model.warp import Warp
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

Factor: TypeAlias = Numeric | Categorical
# A dimension's number, to one number in 0..1 for each row.
Uniforms: TypeAlias = Callable[[int], Floats]


def no_factor(column: Column) -> Factor:
    """What stands among the factors for a column that a rule derives."""
    return Categorical(column, np.empty((0, 0)))


@dataclass(frozen=True, eq=False)
class Components:
    """Normalised distributions over the same columns.

    With `factors` alone, each component is a product over the columns. With `nodes`, the
    components are the states of a tree's root, and a factor has a distribution for each state of
    its own node. `rules` then map the factors' latent cells to the row's.

    Example:
        >>> from tdl.model.clauses import Ranges
        >>> normal = Components.gaussians([Column("x")], np.array([[0.0], [9.0]]), np.ones(1))
        >>> under = Ranges(np.array([0]), np.array([-np.inf]), np.zeros(1), np.array([False]))
        >>> normal.masses(1, {0: under}).round(3).tolist()
        [[0.5, 0.0]]
    """

    factors: tuple[Factor, ...]
    nodes: tuple[Node, ...] = ()
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if not self.nodes:
            derived = {position for rule in self.rules for position in rule.derived}
            own = tuple(p for p in range(len(self.factors)) if p not in derived)
            object.__setattr__(self, "nodes", (Node(own),))

    @staticmethod
    def gaussians(columns: Sequence[Column], centres: Floats, widths: Floats) -> "Components":
        """Diagonal Gaussians in the columns' own units, from (components, columns) arrays.

        The columns become plain reals: their steps, bounds and gaps are not kept.
        """
        centres, widths = (np.array(x.T, float) for x in np.broadcast_arrays(centres, widths))
        parts = zip(
            columns, np.ascontiguousarray(centres), np.ascontiguousarray(widths), strict=True
        )
        same = Warp.linear(0.0, 1.0)
        return Components(tuple(Numeric(c.plain(), same, mu, sd) for c, mu, sd in parts))

    def __len__(self) -> int:
        if len(self.nodes) > 1:
            return len(self.nodes[1].table)
        return len(self.factors[self.nodes[0].positions[0]])

    @property
    def flat(self) -> bool:
        """Whether each component is a plain product of the factors."""
        return len(self.nodes) == 1 and not self.rules

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns of a row. A factor's own is the latent one, where a rule maps it."""
        ruled = {p: c for r in self.rules for p, c in zip(r.positions, r.columns, strict=True)}
        return tuple(ruled.get(p, factor.column) for p, factor in enumerate(self.factors))

    @cached_property
    def homes(self) -> dict[int, int]:
        """The node of each position that has a factor."""
        return {p: number for number, node in enumerate(self.nodes) for p in node.positions}

    @cached_property
    def states(self) -> list[int]:
        """How many states each node has."""
        return [len(self), *(len(node.table.background) for node in self.nodes[1:])]

    def rule(self, position: int) -> Rule | None:
        """The rule that a column is in."""
        return self._rules.get(position)

    @cached_property
    def _rules(self) -> dict[int, Rule]:
        return {position: rule for rule in self.rules for position in rule.positions}

    def numeric(self, position: int) -> Numeric:
        """The factor of a numeric column that no rule derives."""
        factor = self.factors[position]
        assert isinstance(factor, Numeric)
        return factor

    def gaussian(self, positions: Iterable[int]) -> bool:
        """Whether these numeric columns are independent Gaussians under each component."""
        return self.flat and all(self.numeric(position).gaussian for position in positions)

    def take(self, components: Ints | slice) -> "Components":
        """Just these components."""
        factors = tuple(
            factor.take(components) if self.homes.get(position) == 0 else factor
            for position, factor in enumerate(self.factors)
        )
        nodes = tuple(
            replace(node, link=node.table.take(components)) if node.parent == 0 else node
            for node in self.nodes
        )
        return Components(factors, nodes, self.rules)

    def local(self, positions: Collection[int]) -> tuple["Components", int] | None:
        """Where these columns share a node and are in no rule: flat components, and that node.

        The components are the node's states. Every other column has one value in them.
        """
        if self.flat:
            return self, 0
        if any(map(self.rule, positions)) or len(own := {self.homes[p] for p in positions}) != 1:
            return None
        states = self.states[number := own.pop()]
        factors = tuple(
            self.factors[p] if p in positions else _constant(column, states)
            for p, column in enumerate(self.columns)
        )
        return Components(factors), number

    def pieces(self, count: int, clauses: Mapping[int, Clauses], cover: bool = False) -> Pieces:
        """The boxes of latent cells that make up each of `count` boxes of rows.

        With `cover`, a `Sum`'s staircase holds all of its box, and a little more.
        """
        pieces = Pieces(np.arange(count), clauses)
        for rule in self.rules:
            if isinstance(rule, Sum):
                pieces = rule.pulled_back(pieces, cover)
            else:
                pieces = rule.pulled_back(pieces)
        return pieces

    def coarser(self, positions: Collection[int]) -> "Components | None":
        """The same with a rougher staircase, if boxes on these columns need one."""
        rules = [
            rule.coarser()
            if isinstance(rule, Sum) and rule.positions[2] in positions and not rule.exact
            else rule
            for rule in self.rules
        ]
        return None if rules == list(self.rules) else replace(self, rules=tuple(rules))

    def terms(self, clauses: Mapping[int, Clauses]) -> dict[int, Term]:
        """The masses of clauses on latent cells, under the states of each one's node."""
        return {p: self._term(p, own) for p, own in clauses.items()}

    def _term(self, position: int, clauses: Clauses) -> Term:
        """A panel of groups repeats its clauses, and each is worked out once.

        A column's last single clause is remembered, as a mean or an interval asks for it again.
        """
        factor, box = self.factors[position], clauses.box
        if len(box) > 1 and len((found := clauses.distinct())[0]) < len(box):
            clauses = clauses.take(found[0], np.arange(len(found[0])))
        if len(clauses.box) != 1:
            values = factor.probabilities(clauses)
            return Term(box, values if len(values) == len(box) else values[found[1]])
        key, values = self._last.get(position, (None, np.empty(0)))
        if key != (asked := clauses.key()):
            self._last[position] = asked, (values := factor.probabilities(clauses))
        return Term(box, values)

    @cached_property
    def _last(self) -> dict[int, tuple[object, Floats]]:
        return {}

    def products(self, owner: Ints, count: int, terms: Mapping[int, Term]) -> Floats:
        """Shape (count, components): expected products of `terms`, summed by their `owner`."""
        at_root = list(tree.upward(self.nodes, terms)[0].values())
        matrix = tree.product(at_root, np.arange(len(owner)), len(self))
        return _by_owner(np.add, matrix, owner, count)

    def masses(self, count: int, clauses: Mapping[int, Clauses]) -> Floats:
        """Shape (count, components): the masses of boxes, whose clauses are keyed by position."""
        owner, latent = self.pieces(count, clauses)
        return self.products(owner, count, self.terms(latent))

    def log_densities(
        self,
        values: Floats,
        *,
        score_gaps: bool = False,
        exact: bool = False,
        within: Mapping[int, Clauses] | None = None,
    ) -> Floats:
        """Shape (rows, components). A missing cell is integrated out, or scored as missing.

        The columns of the one box `within` are integrated over that box.
        """
        logs = np.empty((len(values), len(self)))

        def fill(rows: slice) -> None:
            with np.errstate(divide="ignore"):
                logs[rows] = self._log_densities(values[rows], score_gaps, exact, within or {})

        in_parallel(fill, blocks(len(values), int(np.clip(4e5 // max(self.states), 16, 4096))))
        return logs

    def _log_densities(
        self, values: Floats, score_gaps: bool, exact: bool, within: Mapping[int, Clauses]
    ) -> Floats:
        """The columns of rules are scored as boxes around their cells."""
        ruled = [position for rule in self.rules for position in rule.positions]
        around = {p: cell_logs.around(self.columns[p], values[:, p], score_gaps) for p in ruled}
        every = np.arange(len(values))
        allowed = self._massless(len(values), around)
        around |= {p: own.take(np.zeros_like(every), every) for p, own in within.items()}
        owner, clauses = self.pieces(len(values), around)

        def logs_of(number: int) -> Floats:
            logs = np.zeros((len(owner), self.states[number]))
            for position in self.nodes[number].positions:
                factor, own = self.factors[position], clauses.get(position)
                if position not in around:
                    logs += cell_logs.of_cells(factor, values[owner, position], score_gaps, exact)
                elif own is not None and position in ruled:
                    logs[own.box] += cell_logs.of_clauses(factor, own, exact)
                elif own is not None:
                    logs[own.box] += np.log(factor.probabilities(own))
            return logs

        logs = tree.upward_logs(self.nodes, logs_of)
        # Beside a piece that has mass where another has a density, the other counts for nothing.
        found = self._massless(len(owner), {p: clauses[p] for p in ruled if p in clauses})
        np.minimum.at(allowed, owner, found)
        logs[found > allowed[owner]] = -np.inf
        logs = _by_owner(np.logaddexp, logs, owner, len(values))
        for position in ruled:
            if step := self.columns[position].step:
                logs[~np.isnan(values[:, position])] -= np.log(step)
        return logs

    def _massless(self, count: int, clauses: Mapping[int, Clauses]) -> Ints:
        """How many of each box's clauses hold one real value that is no atom."""
        found = np.zeros(count, int)
        for position, own in clauses.items():
            found[own.box] += cell_logs.massless(self.columns[position], own)
        return found

    def rounded(self, values: Floats) -> Floats:
        """(rows, columns) values to their columns' decimals, still keeping the rules."""
        rounded = values
        for position, (column, cells) in enumerate(zip(self.columns, values.T, strict=True)):
            free = not isinstance(self.rule(position), Lookup)
            if free and (own := column.rounded(cells)) is not cells:
                rounded = values.copy(order="K") if rounded is values else rounded
                rounded[:, position] = own
        for rule in self.rules:
            if rounded is not values and not isinstance(rule, Lookup):
                changed = np.flatnonzero((rounded != values)[:, rule.positions].any(axis=1))
                rule.apply(own := rounded[changed])
                rounded[changed] = own
        return rounded

    def rows(
        self,
        components: Ints,
        uniforms: Uniforms,
        needed: Iterable[int],
        clauses: Mapping[int, Clauses] | None = None,
        boxes: Ints | None = None,
    ) -> Floats:
        """A row from each named component, with at least the columns `needed`; others are NaN.

        With `clauses` on latent cells, row i is drawn given that it is in the box `boxes[i]`.
        """
        wanted = set(needed)
        rules = [rule for rule in self.rules if wanted.intersection(rule.positions)]
        wanted = wanted.union(*(rule.positions for rule in rules)).intersection(self.homes)
        terms = tree.upward(self.nodes, self.terms(clauses)) if clauses and self.nodes[1:] else ()
        states = tree.draw_states(
            self.nodes,
            components,
            {self.homes[position] for position in wanted},
            lambda node: uniforms(len(self.factors) + node - 1),
            terms,
            boxes if terms else None,
        )
        values = np.full((len(self.factors), len(components)), np.nan)
        for position in sorted(wanted):
            factor, named = self.factors[position], states[self.homes[position]]
            shares, own = uniforms(position), (clauses or {}).get(position)
            if own is None or boxes is None or not len(own.box):
                values[position] = factor.cells(named, shares)
                continue
            which = np.searchsorted(own.box[:-1], boxes)
            bound, cells = own.box[which] == boxes, values[position]
            cells[bound] = factor.cells_within(named[bound], shares[bound], own, which[bound])
            cells[~bound] = factor.cells(named[~bound], shares[~bound])
        for rule in rules:
            rule.apply(values.T)
        return values.T


def _by_owner(join: np.ufunc, matrix: Floats, owner: Ints, count: int) -> Floats:
    if len(owner) == count and (owner[1:] > owner[:-1]).all():
        return matrix
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    joined = np.full((count, matrix.shape[1]), join.identity, float)
    if len(first):
        joined[owner[first]] = join.reduceat(matrix, first, axis=0)
    return joined


def _constant(column: Column, states: int) -> Factor:
    if column.numeric:
        return Numeric.constant(column, 0.0, states)
    return Categorical(column, np.eye(column.state_count, 1), np.zeros(states, int))
