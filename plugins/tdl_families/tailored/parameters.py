"""A tree's parameters as flat vectors, for runs of steps in which its shape stays the same."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tdl.api import Conditional, Floats, Ints, in_parallel
from tdl_families.tailored import links as link
from tdl_families.tailored import sweeps
from tdl_families.tailored.frame import FARTHEST, NARROWEST, WIDEST
from tdl_families.tailored.gaussian import F
from tdl_families.tailored.lanes import LANES, TILE
from tdl_families.tailored.layouts import Layout
from tdl_families.tailored.leaves import Clauses, Leaves, clause_lines, push_lines
from tdl_families.tailored.losses import Loss
from tdl_families.tailored.tree import Tree

# A step's work is split the same way on any machine, so that its sums round alike.
STRANDS = 2
LEAST_MASS = 1e-10
_SMALL = 600
_NO_LOSS = Loss._make([*np.empty((5, 0)), 0.0])
_PRESENT = np.array([[1, 0]], F)
_NO_WEIGHTS, _NO_TRIPLES = np.empty(0, F), np.empty((0, 3), np.int64)


def padded(count: int, unit: int = TILE) -> int:
    return -(-count // unit) * unit


def _aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no whole tile straddles two."""
    spare = np.zeros(math.prod(shape) + TILE, F)
    return spare[-spare.ctypes.data // spare.itemsize % TILE :][: len(spare) - TILE].reshape(shape)


class Parameters:
    """`centres` and `widths` are all the Gaussians', column after column.

    `masses` holds the root's weights, and then each table's entries, fallbacks and background, at
    its three `parts`. Those that share a number in `group` add to 1.
    """

    def __init__(self, tree: Tree) -> None:
        self.shape, frame = tree, tree.frame
        sizes = {position: own.shape[1] for position, own in tree.gaussians.items()}
        ends = np.cumsum([0, *sizes.values()])
        self.spans = {p: slice(a, b) for p, a, b in zip(sizes, ends, ends[1:], strict=False)}
        self.centres, self.widths = np.hstack([np.empty((2, 0)), *tree.gaussians.values()])
        limits = [np.clip(frame.warps[position].limits, -FARTHEST, FARTHEST) for position in sizes]
        self._limits = np.repeat(np.reshape(limits, (-1, 2)), list(sizes.values()), axis=0).T
        masses, groups, self.parts = [tree.weights], [np.zeros(len(tree.weights), int)], {}
        at, group = len(tree.weights), 1
        for key, table in tree.tables.items():
            own = (table.mass, table.fallback, table.background)
            ends = at + np.cumsum([0, *map(len, own)])
            self.parts[key] = tuple(map(slice, ends, ends[1:]))
            masses += own
            states = np.arange(len(table))
            groups += [
                group + table.state,
                group + states,
                np.full(len(own[2]), group + len(table)),
            ]
            at, group = ends[-1], group + len(table) + 1
        self.masses, self.group = np.concatenate(masses), np.concatenate(groups)
        self._lay_out()
        self.strands = [Strand(self) for _ in range(STRANDS)]

    def _lay_out(self) -> None:
        """Give each mass its `slot` in `natural`, where a column's entries are dense lines."""
        tree, start = self.shape, 3 * len(self.centres)
        self.slots, size = start + np.arange(len(self.masses)), start + len(self.masses)
        nodes, states = range(len(tree.states)), np.array(tree.states)
        leaves = np.full((6, 2 * len(tree.frame.columns)), -1)
        outcome, starts = np.zeros(size, np.uint32), [np.zeros(1, int)]
        for position in tree.frame.latent:
            leaves[:2, position] = tree.owners[position], states[tree.owners[position]]
            if position in self.spans:
                leaves[2, position] = self.spans[position].start
            if table := tree.tables.get(position):
                entries, fallback, background = self.parts[position]
                self.slots[entries] = size + table.outcome * len(table) + table.state
                leaves[3:, position] = size, start + fallback.start, start + background.start
                size += len(table) * len(table.background)
        # Each number has a second column, of one line of `Strand.values` and a background of 0.
        for position in self.spans:
            node, count = leaves[:2, position]
            leaves[:, len(tree.frame.columns) + position] = (
                node,
                count,
                -1,
                size,
                size,
                size + count,
            )
            size += count + 1
        for node in nodes[1:]:
            entries = self.parts[-node][0]
            outcome[self.slots[entries]] = tree.tables[-node].outcome
            starts.append(start + entries.start + tree.tables[-node].starts)
        others = [[0, *(start + self.parts[-n][part].start for n in nodes[1:])] for part in (1, 2)]
        self.links = link.Links(
            np.array(tree.structure.parents),
            states,
            np.cumsum([0, *map(len, starts)]),
            np.concatenate(starts).astype(np.uint32),
            outcome,
            *np.array(others),
        )
        self.leaves = Leaves._make([*leaves, len(self.centres)])
        self.natural = np.zeros(size + TILE, F)

    def normalised(self, masses: Floats) -> Floats:
        return np.asarray(masses / np.bincount(self.group, masses)[self.group])

    def settle(self, narrowest: float = NARROWEST) -> None:
        """Keep every parameter where the sweeps are accurate, and hand them to the sweeps."""
        np.clip(self.centres, *self._limits, out=self.centres)
        np.clip(self.widths, narrowest, WIDEST, out=self.widths)
        count = len(self.centres)
        self.natural[:count], self.natural[count : 2 * count] = self.centres, 1 / self.widths
        self.natural[self.slots] = np.maximum(self.masses, LEAST_MASS)

    def gathered(self, jobs: Sequence[Callable[["Strand"], object]]) -> tuple[Floats, Floats]:
        """Run each strand's job. Gives the (3, Gaussians) gradient, and that by the log masses."""

        def run(number: int) -> tuple[Floats, Floats]:
            gradient, count = self.strands[number].gradient, 3 * len(self.centres)
            jobs[number](self.strands[number])
            found = gradient[:count].reshape(3, -1).astype(float), gradient[self.slots]
            gradient[:count] = gradient[self.slots] = 0
            return found

        # Handing a small job to another thread takes longer than doing it.
        each = in_parallel if len(self.natural) > _SMALL else map
        by_gaussian, by_mass = (sum(x) for x in zip(*each(run, range(len(jobs))), strict=True))
        return np.asarray(by_gaussian), by_mass * np.maximum(self.masses, LEAST_MASS)

    def joint(self, tree: Tree) -> Floats:
        """The share of the rows that draw on each of the masses, which are this `tree`'s."""
        joint = self.masses.copy()
        for key, (entries, fallback, background) in self.parts.items():
            shares = tree.shares[tree.owners[key]]
            joint[entries] *= shares[tree.tables[key].state]
            joint[fallback] *= shares
            joint[background] *= joint[fallback].sum()
        return joint

    def tree(self) -> Tree:
        """A copy of the parameters as they now are."""
        old, masses = self.shape, self.masses.copy()
        tables = {}
        for key, (entries, fallback, background) in self.parts.items():
            places = old.tables[key].state, old.tables[key].outcome
            tables[key] = Conditional(
                *places, masses[entries], masses[fallback], masses[background]
            )
        gaussians = {p: np.array([self.centres[s], self.widths[s]]) for p, s in self.spans.items()}
        return replace(old, weights=masses[: len(old.weights)], tables=tables, gaussians=gaussians)


class Strand:
    """One thread's gradient and working space, and the sweeps as methods on them."""

    def __init__(self, parameters: Parameters) -> None:
        self.links, self.leaves = parameters.links, parameters.leaves
        self.natural, self.gradient = parameters.natural, np.zeros_like(parameters.natural)
        count = 3 * self.leaves.gaussians
        self.by_gaussians = self.gradient[:count].reshape(3, -1)
        self.by_weights = self.gradient[count : count + self.links.states[0]]
        sizes = np.array([padded(count) for count in self.links.states])
        first, sent = np.cumsum([0, *sizes]), np.cumsum([0, 0, *sizes[self.links.parent[1:]]])
        lanes, width = LANES if len(sizes) > 1 else 1, first[-1] + TILE
        real = [np.arange(size) < own for size, own in zip(sizes, self.links.states, strict=True)]
        inside, outside, joint = _aligned(3, lanes, width)
        self.space = sweeps.Space(
            first=first,
            sent=sent,
            real=np.concatenate(real).astype(F),
            inside=inside,
            outside=outside,
            joint=joint,
            messages=_aligned(lanes, sent[-1] + TILE),
            totals=np.zeros((lanes, len(sizes)), F),
            active=np.zeros((lanes, width // TILE), np.int64),
            counts=np.zeros((lanes, len(sizes)), np.int64),
            turned=_aligned(3, sizes.max() * LANES),
        )

    def sweep(
        self,
        layout: Layout,
        batch: Ints,
        *,
        loss: Loss = _NO_LOSS,
        weights: Floats = _NO_WEIGHTS,
        triples: Ints = _NO_TRIPLES,
        gains: Floats = _NO_LOSS.targets,
    ) -> Floats:
        """`sweeps.sweep`."""
        given = self.links, self.leaves, *layout, batch, self.natural, self.space, loss
        return sweeps.sweep(*given, weights.astype(F), triples, gains, self.gradient)

    def factors(self, clauses: Clauses, numbers: Ints, states: int) -> Floats:
        """The (numbers, states) factors of these clauses, which belong to one node."""
        lines = np.empty((len(numbers), padded(states)), F)
        clause_lines(self.leaves, clauses, numbers, self.natural, lines)
        return lines[:, :states]

    def push_factors(self, clauses: Clauses, numbers: Ints, slopes: Floats) -> None:
        """The adjoint of `factors`."""
        given = self.leaves, clauses, numbers, self.natural, np.arange(0, slopes.shape[1], TILE)
        push_lines(*given, _tiled(slopes), self.gradient)

    def up(self, node: int, child: Floats) -> Floats:
        """The parent's expectations of (lines, the node's states) values."""
        states, lines = self.links.states[self.links.parent[node]], _tiled(child)
        parent = np.empty((len(lines), padded(states)), F)
        link.up(self.links, node, self.natural, lines, 0, parent, 0, self.space.turned)
        return parent[: len(child), :states]

    def down(self, node: int, child: Floats, by_parent: Floats) -> Floats:
        """The adjoint of `up`: add the link's gradient, and give the slopes by `child`."""
        lines = _tiled(child)
        by_child = np.empty_like(lines)
        given = self.links, node, self.natural, lines, 0, _tiled(by_parent), 0
        link.down(*given, by_child, self.gradient, self.space.turned)
        return by_child[: len(child), : child.shape[1]]

    def _table(self, vector: Floats, position: int, outcomes: int) -> tuple[Floats, Floats, Floats]:
        leaves, states = self.leaves, self.leaves.states[position]
        lines = vector[leaves.lines[position] :][: outcomes * states].reshape(outcomes, states)
        fallback, background = leaves.fallback[position], leaves.background[position]
        return lines, vector[fallback:][:states], vector[background:][:outcomes]

    def by_lines(self, position: int, outcomes: int) -> Floats:
        """The (outcomes, states) gradient by a column's table, also where it has no entry."""
        return self._table(self.gradient, position, outcomes)[0]

    def values(self, position: int) -> tuple[Floats, Floats]:
        """A positive number for each state of a numeric column, to be set; and the slopes by it."""
        column = len(self.leaves.node) // 2 + position
        return self._table(self.natural, column, 1)[0][0], self.by_lines(column, 1)[0]

    def expect(self, position: int, values: Floats) -> Floats:
        """Each state's expectations of (lines, outcomes) values of a column's table."""
        lines, fallback, background = self._table(self.natural, position, values.shape[1])
        return np.asarray(values @ lines + np.outer(values @ background, fallback))

    def present(self, position: int) -> Floats:
        """Each state's chance that a numeric cell is present."""
        if self.leaves.lines[position] < 0:
            return np.ones(self.leaves.states[position], F)
        return np.asarray(self.expect(position, _PRESENT)[0])

    def push_present(self, position: int, slopes: Floats) -> None:
        """The adjoint of `present`."""
        if self.leaves.lines[position] >= 0:
            self.push(position, _PRESENT, slopes[None])

    def push(self, position: int, values: Floats, slopes: Floats) -> None:
        """The adjoint of `expect`."""
        _, fallback, background = self._table(self.natural, position, values.shape[1])
        lines, by_fallback, by_background = self._table(self.gradient, position, values.shape[1])
        lines += values.T @ slopes
        by_fallback += values @ background @ slopes
        by_background += slopes @ fallback @ values


def _tiled(matrix: Floats) -> Floats:
    """A copy that is padded with zeros to whole tiles."""
    tiled = np.zeros((padded(len(matrix), LANES), padded(matrix.shape[1])), F)
    tiled[: len(matrix), : matrix.shape[1]] = matrix
    return tiled
