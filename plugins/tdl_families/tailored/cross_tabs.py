"""The exact gradient of a loss on every cell of every two-way table at once.

Each line of a column is carried up the tree as its expectation under each state. Two columns are
independent given the state of the node where their paths meet, so their whole table is one
product of matrices there.
"""

from dataclasses import dataclass, field

import numpy as np

from tdl.api import CrossTabs, Floats, Goal, Ints, Lookup
from tdl_families.tailored.cross_tab_loss import CrossTabLoss
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.gaussian import F
from tdl_families.tailored.gradients import Gradient
from tdl_families.tailored.layouts import Run, clause_run, joined, weighted_run
from tdl_families.tailored.means import Means
from tdl_families.tailored.parameters import Parameters, Strand
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.sorting import Sorting
from tdl_families.tailored.tree import Tree

# A group's mass is taken to be at least this share of the table's.
_LEAST_SIZE = 1e-4
# The means of each of a node's numbers, and its chances of being present.
_Leaves = list[tuple[Floats, Floats]]


@dataclass
class _Node:
    """A node's lines are `start` to `stop`: its clauses, its numbers' lines, its children's."""

    start: int
    clauses: Ints
    numbers: list[int]
    own: int = 0
    stop: int = 0
    children: list[int] = field(default_factory=list)


class CrossTabGradient(Gradient):
    """Tables within one lookup are left out, since its key's own shares settle them."""

    def __init__(
        self, tree: Tree, goal: Goal, tabs: CrossTabs, settings: Settings, rng: np.random.Generator
    ) -> None:
        super().__init__(np.ones(1, int), 1, rng)
        frame, self._tabs, self._goal = tree.frame, tabs, goal
        latent = np.arange(len(frame.columns))
        for rule in frame.rules:
            if isinstance(rule, Lookup):
                latent[list(rule.positions)] = rule.positions[0]
        self._means = {
            p: Means(frame, p, *own) for p, own in tabs.numbers.items() if p in frame.warps
        }
        runs: list[Run] = []
        order, self._nodes = [0], list[_Node]()
        for number, positions in enumerate(tree.structure.positions):
            own = [p for p in tabs.cells if latent[p] in positions]
            before, start = sum(len(run.constant) for run in runs), len(order)
            numbers = [p for p in own if p in self._means]
            for position in own:
                runs += _runs(frame, tabs, position)
                lines = np.flatnonzero(tabs.owners == position).tolist()
                order += lines[:-2] if position in numbers else lines
            clauses = before + np.arange(len(order) - start)
            for position in numbers:
                order += np.flatnonzero(tabs.owners == position)[-2:].tolist()
            self._nodes.append(_Node(start, clauses, numbers, len(order), len(order)))
            if number:
                self._nodes[tree.structure.parents[number]].children.append(number)
        for node in reversed(self._nodes):
            node.stop = max([node.stop, *(self._nodes[child].stop for child in node.children)])
        self._clauses, self._size = joined(runs), len(order)
        place = np.argsort(order)
        self._at = self._flat(place[tabs.first], place[tabs.second])
        self._centred = np.flatnonzero(~tabs.counts())
        self._beside = self._flat(
            place[tabs.first[self._centred]], place[tabs.second[self._centred] + 1]
        )
        first, second = tabs.owners[tabs.first], tabs.owners[tabs.second]
        followed = (first < 0) | (latent[first] != latent[second])
        self._loss = CrossTabLoss(goal, tabs, settings, followed)
        self._gaps: Floats | None = None
        self._centres = tabs.centres[self._centred].astype(F)
        self._sizes = tabs.sizes[self._centred].astype(F)

    def _flat(self, first: Ints, second: Ints) -> Ints:
        return np.asarray(np.minimum(first, second) * self._size + np.maximum(first, second))

    def refresh(self, parameters: Parameters) -> None:
        """Move the targets by what sorting changes, which the products of lines leave out.

        They never move so far that two columns' means cross, since sorting would then grow.
        """
        if sorting := Sorting.of(parameters.tree()):
            (_, before, after), gaps = sorting, sorting.gaps()
            self._gaps = gaps[0] if self._gaps is None else self._gaps
            share = np.clip(np.min(self._gaps / np.maximum(gaps[1] - gaps[0], 1e-100)), 0, 1)
            moved = (after < before).any(axis=1)
            change = self._tabs.totals(after[moved], None) - self._tabs.totals(before[moved], None)
            self._loss.aim(self._goal.targets - share * change / len(before))

    def value(self, parameters: Parameters, strand: Strand) -> float:
        return self._loss.value(self._values(self._moments(parameters, strand)[0])[0])

    def _moments(
        self, parameters: Parameters, strand: Strand
    ) -> tuple[Floats, list[Floats], list[Floats], list[_Leaves]]:
        """The mean of each product of lines; then each node's shares, lines and leaves."""
        nodes, shares = self._nodes, [own.astype(F) for own in parameters.tree().shares]
        lines = [
            np.empty((n.stop - n.start, len(s)), F) for n, s in zip(nodes, shares, strict=True)
        ]
        kept = [self._leaves(parameters, strand, *pair) for pair in zip(nodes, lines, strict=True)]
        moments = np.zeros((self._size, self._size), F)
        for number in range(len(nodes) - 1, -1, -1):
            node, own = nodes[number], lines[number]
            for child in node.children:
                span = slice(nodes[child].start - node.start, nodes[child].stop - node.start)
                own[span] = strand.up(child, lines[child])
            for first, last, after in self._blocks(node):
                weighted = own[first - node.start : last - node.start] * shares[number]
                moments[first:last, after : node.stop] = weighted @ own[after - node.start :].T
        moments[0, 1:] = lines[0] @ shares[0]
        return moments, shares, lines, kept

    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        nodes, tree = self._nodes, parameters.shape
        moments, shares, lines, kept = self._moments(parameters, strand)
        slopes = self._slopes(moments)
        by_lines = {0: np.outer(slopes[0, 1:], shares[0])}
        by_shares = [np.zeros(len(own), F) for own in shares]
        by_shares[0] += slopes[0, 1:] @ lines[0]
        for number, node in enumerate(nodes):
            own, back = lines[number], by_lines.pop(number)
            for first, last, after in self._blocks(node):
                block, mine = (
                    slopes[first:last, after : node.stop],
                    slice(first - node.start, last - node.start),
                )
                pulled = block @ own[after - node.start :]
                by_shares[number] += np.einsum("lk,lk->k", pulled, own[mine])
                back[mine] += pulled * shares[number]
                back[after - node.start :] += block.T @ (own[mine] * shares[number])
            for child in node.children:
                span = slice(nodes[child].start - node.start, nodes[child].stop - node.start)
                by_lines[child] = strand.down(child, lines[child], back[span])
            self._push(parameters, strand, node, back, kept[number])
        for number in range(len(nodes) - 1, 0, -1):
            parent = tree.structure.parents[number]
            by_shares[parent] += strand.up(number, by_shares[number][None])[0]
            strand.down(number, by_shares[number][None], shares[parent][None])
        strand.by_weights += by_shares[0]

    def _blocks(self, node: _Node) -> list[tuple[int, int, int]]:
        """Lines first to last meet, at this node, those from `after` to the node's last."""
        spans = [(self._nodes[child].start, self._nodes[child].stop) for child in node.children]
        return [(node.start, node.own, node.start), *((a, b, b) for a, b in spans[:-1])]

    def _values(self, moments: Floats) -> tuple[Floats, Floats]:
        """The functions' values, and the groups' masses.

        A mean's function is scaled as if its group had the table's mass. Otherwise the cheapest
        way to mend a group's mean would be to take its rows away.
        """
        values, masses = moments.take(self._at), moments.take(self._beside)
        values[self._centred] -= self._centres * masses
        masses += _LEAST_SIZE * self._sizes
        values[self._centred] *= self._sizes / masses
        return values, masses

    def _slopes(self, moments: Floats) -> Floats:
        """The loss's slope by each product of two lines."""
        values, masses = self._values(moments)
        found = self._loss.slopes(values)
        slopes, by_mean = np.zeros(moments.size, F), found[self._centred] / masses
        found[self._centred] = by_mean * self._sizes
        slopes[self._at] = found
        slopes[self._beside] = -by_mean * (self._centres * self._sizes + values[self._centred])
        return slopes.reshape(moments.shape)

    def _leaves(
        self, parameters: Parameters, strand: Strand, node: _Node, lines: Floats
    ) -> _Leaves:
        """Fill in a node's own lines, and give what `_push` needs of them."""
        count, states = len(node.clauses), lines.shape[1]
        lines[:count], numbers = strand.factors(self._clauses, node.clauses, states), []
        for place, position in enumerate(node.numbers):
            span, present = parameters.spans[position], strand.present(position)
            means = self._means[position].at(parameters.centres[span], parameters.widths[span])
            lines[count + 2 * place], lines[count + 2 * place + 1] = means[0] * present, present
            numbers.append((means, present))
        return numbers

    def _push(
        self,
        parameters: Parameters,
        strand: Strand,
        node: _Node,
        slopes: Floats,
        numbers: _Leaves,
    ) -> None:
        count = len(node.clauses)
        strand.push_factors(self._clauses, node.clauses, slopes[:count])
        for place, (position, (means, present)) in enumerate(
            zip(node.numbers, numbers, strict=True)
        ):
            by_value, by_present = slopes[count + 2 * place], slopes[count + 2 * place + 1]
            strand.by_gaussians[:2, parameters.spans[position]] += means[1:] * (by_value * present)
            strand.push_present(position, by_present + by_value * means[0])


def _runs(frame: Frame, tabs: CrossTabs, position: int) -> list[Run]:
    """A column's cells. In a lookup they are weights on the keys, as are a number's two lines."""
    rule = next((r for r in frame.rules if isinstance(r, Lookup) and position in r.positions), None)
    if rule is None:
        return [clause_run(frame, position, tabs.cells[position])]
    cells = rule.combinations[:, rule.positions.index(position)]
    lines = [tabs.cells[position].holds(cells)]
    if position in tabs.numbers:
        origin, scale = tabs.numbers[position]
        lines.append(np.array([np.nan_to_num((cells - origin) / scale), ~np.isnan(cells)]))
    return [weighted_run(rule.positions[0], own) for own in lines]
