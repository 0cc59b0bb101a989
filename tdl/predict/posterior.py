"""The hidden states of many rows at once, by one pass up the tree and one down, all in logs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.model import cell_logs
from tdl.model.categorical import Categorical
from tdl.model.clauses import Clauses, Ranges, intersected
from tdl.model.components import Components
from tdl.model.level_sets import spans
from tdl.model.mixture import Mixture
from tdl.model.pieces import Pieces, Spans
from tdl.model.rules import Lookup, Order, Sum
from tdl.threads import blocks

# What stands for the log of 0. A cell that no state can give then says nothing of the states.
IMPOSSIBLE = -1e7
_ENTRIES = 1_500_000
_UNLIKELY = np.log(2e-4)

# The clauses of one box, which every row is known to lie in.
Within: TypeAlias = Mapping[int, Clauses]


def row_blocks(mixture: Mixture, rows: int) -> list[slice]:
    """Runs of rows whose posteriors fit in the cache, or at least in memory."""
    components = mixture.components
    keys = sum(len(rule.combinations) for rule in components.rules if isinstance(rule, Lookup))
    return blocks(rows, max(_ENTRIES // (sum(components.states) + keys) // 4, 1))


def log_sums(logs: Floats) -> Floats:
    """The log of the sum of the exponentials, along the last axis."""
    top = logs.max(axis=-1)
    return np.asarray(top + np.log(np.exp(logs - top[..., None]).sum(axis=-1)))


def floored_log(masses: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.maximum(np.log(masses), IMPOSSIBLE))


def split_rules(components: Components) -> list[Order | Sum]:
    """The rules under which several boxes of latent cells can make one row."""
    return [rule for rule in components.rules if not isinstance(rule, Lookup)]


def matching_keys(rule: Lookup, values: Floats, within: Within) -> Bools:
    """Shape (rows, keys): the combinations in the box that agree with each row's present cells."""
    chosen = np.ones((len(values), len(rule.combinations)), bool)
    for position, own in zip(rule.positions, rule.combinations.T, strict=True):
        cells = values[:, position, None]
        chosen &= (cells == own) | np.isnan(cells)
        if position in within:
            chosen &= within[position].holds(own)
    return chosen


def factor_logs(components: Components, position: int, values: Floats, within: Within) -> Floats:
    """Shape (rows, states): the log density of a plain column's cells, or a lookup's log mass.

    A missing cell has the mass of the column's clause, and so has one that breaks it.
    """
    factor = components.factors[position]
    if isinstance(rule := components.rule(position), Lookup):
        assert isinstance(factor, Categorical)
        return floored_log(factor.expect(1.0 * matching_keys(rule, values, within)))
    cells = values[:, position]
    logs = np.maximum(cell_logs.of_cells(factor, cells, False, False), IMPOSSIBLE)
    if clause := within.get(position):
        broken = ~(clause.holds(cells)[0] | np.isnan(cells))
        logs[broken | np.isnan(cells)] = floored_log(factor.probabilities(clause))
        logs[broken] += IMPOSSIBLE
    return logs


class Posterior:
    """Rows, as pieces: the boxes of latent cells that could have made them.

    Attributes:
        owner: Each piece's row. A row that breaks an order or a sum has none.
        clauses: What each piece asks of the latent cells of those rules.
        logs: Each row's log density, but for a constant that depends on which cells it has.
    """

    def __init__(
        self,
        mixture: Mixture,
        values: Floats,
        within: Within,
        plain: Sequence[Floats] = (),
        present: int | None = None,
    ) -> None:
        """`plain` is that of the same rows, if they differ only in columns of `split_rules`.

        `present` is such a column, which the rows lack but are known to have some value in.
        """
        self.mixture, self.values, self.within = mixture, values, within
        components = mixture.components
        ruled = [position for rule in split_rules(components) for position in rule.positions]
        self.plain = plain or [
            sum(
                (
                    factor_logs(components, p, values, within)
                    for p in node.positions
                    if p not in ruled
                ),
                np.zeros((len(values), states)),
            )
            for node, states in zip(components.nodes, components.states, strict=True)
        ]
        around = {p: cell_logs.around(mixture.columns[p], values[:, p], False) for p in ruled}
        if present is not None:
            endless = np.full(len(values), np.inf)
            around[present] = Ranges(np.arange(len(values)), *Spans.present(-endless, endless))
        for position in around.keys() & within.keys():
            every = within[position].take(np.zeros(len(values), int), np.arange(len(values)))
            around[position] = intersected(around[position], every)
        self.pieces = _pieces(mixture, len(values), around)
        self.owner, self.clauses = self.pieces
        self._inner = [own[self.owner] for own in self.plain]
        for position, own in self.clauses.items():
            self._inner[components.homes[position]][own.box] += _clause_logs(
                components, position, own
            )
        self._inner[0] += (
            floored_log(mixture.weights)
            + _massless(mixture, self.pieces, around, len(values))[:, None]
        )
        self._messages = self._upward()
        self.logs = _log_sums_by(self.owner, log_sums(self._inner[0]), len(values))

    @cached_property
    def states(self) -> list[Floats]:
        """For each node, shape (pieces, states): the log chance of the two, given the row."""
        joints: list[Floats] = [self._inner[0] - self.logs[self.owner, None]]
        for number, node in enumerate(self.mixture.components.nodes[1:], start=1):
            above, link = joints[node.parent] - self._messages[number], node.table
            scaled = np.exp(above - (top := above.max(axis=1, keepdims=True)))
            masses = scaled @ link.sparse + np.outer(scaled @ link.fallback, link.background)
            joints.append(top + np.log(np.maximum(masses, 1e-300)) + self._inner[number])
        return joints

    def by_row(self, node: int) -> Floats:
        """Shape (rows, states): the log chances of a node's states. Every row must have a piece."""
        if len(self.owner) == len(self.values):
            return self.states[node]
        first = np.flatnonzero(np.diff(self.owner, prepend=-1))
        return np.asarray(np.logaddexp.reduceat(self.states[node], first, axis=0))

    def _upward(self) -> dict[int, Floats]:
        messages, nodes = {}, self.mixture.components.nodes
        for number in range(len(nodes) - 1, 0, -1):
            top = self._inner[number].max(axis=1, keepdims=True)
            masses = nodes[number].table.expect(np.exp(self._inner[number] - top))
            messages[number] = top + np.log(np.maximum(masses, 1e-300))
            self._inner[nodes[number].parent] += messages[number]
        return messages


def _clause_logs(components: Components, position: int, clauses: Clauses) -> Floats:
    with np.errstate(divide="ignore"):
        logs = cell_logs.of_clauses(components.factors[position], clauses, False)
    return np.maximum(logs, IMPOSSIBLE)


def _massless(mixture: Mixture, pieces: Pieces, around: dict[int, Clauses], rows: int) -> Floats:
    """For each piece, IMPOSSIBLE if it has only a density where another has mass, and else 0."""
    found, least = np.zeros(len(pieces.owner)), np.zeros(rows)
    for counts, clauses in ((found, pieces.clauses), (least, around)):
        for position, own in clauses.items():
            counts[own.box] += cell_logs.massless(mixture.columns[position], own)
    np.minimum.at(least, pieces.owner, found)
    return np.asarray(IMPOSSIBLE * (found > least[pieces.owner]))


def _pieces(mixture: Mixture, rows: int, around: dict[int, Clauses]) -> Pieces:
    """Several rules' pieces multiply, so those that are unlikely on their own are left out."""
    if len(rules := split_rules(components := mixture.components)) < 2:
        return components.pieces(rows, around)
    joined, logs, shares = Pieces(np.arange(rows), {}), np.zeros(rows), mixture.shares()
    for rule in rules:
        asked = {position: around[position] for position in rule.positions}
        own = components.pieces(rows, asked)
        each = _massless(mixture, own, asked, rows)
        for position, clauses in own.clauses.items():
            states = floored_log(shares[components.homes[position]])
            each[clauses.box] += log_sums(_clause_logs(components, position, clauses) + states)
        old, new = spans(*(np.searchsorted(own.owner, joined.owner, s) for s in ("left", "right")))
        logs, owner = logs[old] + each[new], joined.owner[old]
        kept = np.flatnonzero(logs > _log_sums_by(owner, logs, rows)[owner] + _UNLIKELY)
        first, second = joined.reordered(old[kept]), own.reordered(new[kept])
        joined, logs = Pieces(first.owner, {**first.clauses, **second.clauses}), logs[kept]
    return joined


def consistent(mixture: Mixture, values: Floats, within: Within) -> Floats:
    """The rows without the cells of any order or sum that they break."""
    values = values.copy()
    for rule in split_rules(mixture.components):
        own = {place: within[p] for place, p in enumerate(rule.positions) if p in within}
        logs = Posterior(mixture.marginal(rule.positions), values[:, rule.positions], own).logs
        values[np.flatnonzero(logs < IMPOSSIBLE / 2)[:, None], rule.positions] = np.nan
    return values


def _log_sums_by(owner: Ints, logs: Floats, count: int) -> Floats:
    sums = np.full(count, 2 * IMPOSSIBLE)
    if len(first := np.flatnonzero(np.diff(owner, prepend=-1))):
        sums[owner[first]] = np.logaddexp.reduceat(logs, first)
    return sums
