"""The distributions that a mixture weighs: one for each state of the root of a tree."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.numeric import Numeric
from tdl.model.rules import Lookup, Pieces, Rule, Sum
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
            object.__setattr__(self, "nodes", (Node(tuple(range(len(self.factors)))),))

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
        return next((rule for rule in self.rules if position in rule.positions), None)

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

    def pieces(self, count: int, clauses: Mapping[int, Clauses]) -> Pieces:
        """The boxes of latent cells that make up each of `count` boxes of rows."""
        pieces = Pieces(np.arange(count), clauses)
        for rule in self.rules:
            pieces = rule.pulled_back(pieces)
        return pieces

    def coarser(self, positions: Collection[int]) -> "Components | None":
        """The same with a rougher staircase, if boxes on these columns need one."""
        rules = [
            rule.coarser() if isinstance(rule, Sum) and rule.positions[2] in positions else rule
            for rule in self.rules
        ]
        return None if rules == list(self.rules) else replace(self, rules=tuple(rules))

    def terms(self, clauses: Mapping[int, Clauses]) -> dict[int, Term]:
        """The masses of clauses on latent cells, under the states of each one's node."""
        return {p: Term(c.box, self.factors[p].probabilities(c)) for p, c in clauses.items()}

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
        around = {p: _around(self.columns[p], values[:, p], score_gaps) for p in ruled}
        every = np.arange(len(values))
        around |= {p: own.take(np.zeros_like(every), every) for p, own in within.items()}
        owner, clauses = self.pieces(len(values), around)

        def logs_of(node: Node) -> Floats:
            logs = np.zeros((len(owner), self.states[self.nodes.index(node)]))
            for position in node.positions:
                factor = self.factors[position]
                if position not in around:
                    logs += _cell_logs(factor, values[owner, position], score_gaps, exact)
                elif position in clauses:
                    logs[clauses[position].box] += _clause_logs(factor, clauses[position])
            return logs

        logs = _by_owner(np.logaddexp, tree.upward_logs(self.nodes, logs_of), owner, len(values))
        for position in ruled:
            column, cells = self.columns[position], values[:, position]
            logs[~np.isnan(cells)] -= np.log(column.step or 1.0)
        return logs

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

    def projections(
        self, positions: Sequence[int], directions: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The Gaussians that approximate `directions @ x[positions]` where all are present.

        Returns (directions, components) means and variances, and each component's chance that
        all are present. An `Order` is left out.
        """
        slopes = dict(zip(positions, directions.T, strict=True))
        for rule in self.rules:
            if isinstance(rule, Sum) and rule.positions[2] in slopes:
                shared = slopes.pop(rule.positions[2])
                slopes |= {p: slopes.get(p, 0.0) + shared for p in rule.positions[:2]}
        means, variances = ([np.zeros((len(directions), k)) for k in self.states] for _ in "mv")
        present = [np.ones(count) for count in self.states]

        def add(node: int, mean: Floats, variance: Floats, chance: Floats) -> None:
            means[node] += mean
            variances[node] += variance
            present[node] *= chance

        for rule in self.rules:
            if isinstance(rule, Lookup) and (own := [p for p in rule.positions if p in slopes]):
                cells = rule.combinations[:, [rule.positions.index(p) for p in own]]
                sums = np.array([slopes.pop(p) for p in own]).T @ np.nan_to_num(cells).T
                key, whole = self.factors[rule.positions[0]], ~np.isnan(cells).any(axis=1)
                assert isinstance(key, Categorical)
                add(
                    self.homes[rule.positions[0]],
                    *_mixed(key.expect, sums, 0 * sums, np.asarray(whole, float)),
                )
        for number in range(len(self.nodes) - 1, -1, -1):
            node = self.nodes[number]
            if own := [p for p in node.positions if p in slopes]:
                factors, lines = [self.numeric(p) for p in own], np.array([slopes[p] for p in own])
                mean, variance = np.array([f.gaussian_moments for f in factors]).swapaxes(0, 1)
                chance = np.prod([1 - f.missing for f in factors if f.missing is not None], axis=0)
                add(number, lines.T @ mean, lines.T**2 @ variance, np.asarray(chance))
            if number:
                moments = means[number], variances[number], present[number]
                add(node.parent, *_mixed(node.table.expect, *moments))
        return means[0], variances[0], present[0]


def _mixed(
    expect: Callable[[Floats], Floats], means: Floats, variances: Floats, present: Floats
) -> tuple[Floats, Floats, Floats]:
    """A parent's moments from its outcomes', by the law of total variance."""
    chance, centre = expect(present[None])[0], means.mean(axis=1, keepdims=True)
    scale, offsets = 1 / np.maximum(chance, 1e-300), means - centre
    mean = expect(offsets * present) * scale
    square = expect((variances + offsets**2) * present) * scale
    return centre + mean, np.maximum(square - mean**2, 0), chance


def _by_owner(join: np.ufunc, matrix: Floats, owner: Ints, count: int) -> Floats:
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    if len(first) == len(owner) == count:
        return matrix
    joined = np.full((count, matrix.shape[1]), join.identity, float)
    if len(first):
        joined[owner[first]] = join.reduceat(matrix, first, axis=0)
    return joined


def _cell_logs(factor: Factor, cells: Floats, score_gaps: bool, exact: bool) -> Floats:
    distinct, line = np.unique(cells, return_inverse=True)
    table = factor.log_densities(distinct[~np.isnan(distinct)], exact)
    if len(table) < len(distinct):
        gap = factor.missing if score_gaps else None
        table = np.vstack([table, np.zeros(len(factor)) if gap is None else np.log(gap)])
    return np.asarray(table[line])


def _around(column: Column, cells: Floats, score_gaps: bool) -> Clauses:
    """For each cell, the clause that holds it alone."""
    box = np.flatnonzero(~np.isnan(cells) | (score_gaps and column.gaps))
    cells, gaps = cells[box], np.isnan(cells[box])
    if not column.numeric:
        known = np.flatnonzero(cells >= 0)
        return Choices.listing(column, box, known, cells[known].astype(int), gaps)
    low, high = np.where(gaps, [[np.inf], [-np.inf]], cells)
    return replace(Ranges.covering(column, box, low, high), missing=gaps)


def _clause_logs(factor: Factor, clauses: Clauses) -> Floats:
    """The log of each clause's mass, or of its density where it is one real value."""
    logs = np.log(factor.probabilities(clauses))
    if isinstance(clauses, Ranges):
        step = factor.column.step
        single = (clauses.high - clauses.low <= 1.5 * step) & ~clauses.missing
        if step:
            single &= clauses.high - clauses.low > 0.5 * step
        cells = clauses.low[single] / 2 + clauses.high[single] / 2
        logs[single] = factor.log_densities(cells, exact=True) + np.log(step or 1.0)
    return np.asarray(logs)
