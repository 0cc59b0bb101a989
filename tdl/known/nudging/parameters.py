"""The parameters that bear on some columns: how they move, and what that does to a box's mass.

Each is scaled by its Fisher information, so that half the squared length of a short step is about
the divergence of the moved mixture from the old one.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.model import tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses
from tdl.model.components import Factor
from tdl.model.conditional import POWER, Codes, Conditional
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric

# The codes to a unit once moved, with which rounding shifts a probability by about 1e-8.
_FINEST, _FINENESS = 2**24, 2**19
_DIFFERENCE = 1e-6


@dataclass(frozen=True, eq=False)
class Parameters:
    """The root's weights, and then the parameters of each factor that `columns` depend on."""

    mixture: Mixture
    columns: Collection[int]

    @cached_property
    def positions(self) -> list[int]:
        """The factors' positions."""
        components = self.mixture.components
        rules = filter(None, map(components.rule, self.columns))
        joined = {*self.columns, *(position for rule in rules for position in rule.positions)}
        return sorted(joined.intersection(components.homes))

    @cached_property
    def scales(self) -> list[Floats]:
        """For the weights and for each factor, the step in each parameter that has length 1."""
        components, shares = self.mixture.components, self.mixture.shares()
        masses = [self.mixture.weights]
        masses += [
            _information(self._factors[p], shares[components.homes[p]]) for p in self.positions
        ]
        return [1 / np.sqrt(own + 1e-12) for own in masses]

    def __len__(self) -> int:
        return sum(map(len, self.scales))

    def by_weights(self, expectations: Floats) -> Floats:
        """Slopes of shape (functions, parameters) that see only the root's weights."""
        weights, slopes = self.mixture.weights, np.zeros((len(expectations), len(self)))
        centred = expectations - (expectations @ weights)[:, None]
        slopes[:, : len(weights)] = centred * weights * self.scales[0]
        return slopes

    def slopes(self, boxes: Boxes) -> Floats:
        """Shape (boxes, parameters)."""
        components, weights = self.mixture.components, self.mixture.weights
        owner, clauses = components.pieces(boxes.count, boxes.clauses)
        terms, ends = components.terms(clauses), np.cumsum(list(map(len, self.scales)))
        slopes = self.by_weights(components.products(owner, boxes.count, terms))
        for number, position in enumerate(self.positions):
            if (own := clauses.get(position)) is None:
                continue
            others = {p: term for p, term in terms.items() if p != position}
            home = components.homes[position]
            outside = tree.outside(components.nodes, others, weights, len(owner), home)[own.box]
            each = _slopes(self._factors[position], own, outside) * self.scales[number + 1]
            summed = Boxes(len(each), {}).owned(owner[own.box], boxes.count).united(each)
            slopes[:, ends[number] : ends[number + 1]] = summed
        return slopes

    def moved(self, step: Floats) -> Mixture:
        """The mixture after a step."""
        scales = np.concatenate(self.scales)
        ends = np.cumsum(list(map(len, self.scales)))[:-1]
        first, *steps = np.split(step * scales, ends)
        weights, factors = self.mixture.weights * _growth(first), list(self._factors)
        for position, own in zip(self.positions, steps, strict=True):
            factors[position] = _moved(factors[position], own)
        components = replace(self.mixture.components, factors=tuple(factors))
        return replace(self.mixture, components=components, weights=weights / weights.sum())

    def saved(self) -> Mixture:
        """On grids so fine that the file keeps what was moved."""
        old, quantizer = self.mixture.components, self.mixture.quantizer
        factors, nodes = list(self._factors), list(old.nodes)
        for position in self.positions:
            factor, home = factors[position], old.homes[position]
            if isinstance(factor, Categorical):
                factors[position] = Categorical.of(factor.column, coded(_table(factor)))
                continue
            if factor.missing is not None:
                table = coded(entries(np.array([1 - factor.missing, factor.missing])))
                factor = replace(factor, missing=table.dense[1], table=table)
            if quantizer:
                nodes[home] = replace(nodes[home], fineness=old.nodes[home].fineness * _FINENESS)
                grid = quantizer.finer(nodes[home].fineness)
                widths = grid.widths(grid.width_codes(factor.widths))
                centres = grid.centres(grid.centre_codes(factor.centres, widths), widths)
                factor = replace(factor, centres=centres, widths=widths)
            factors[position] = factor
        components = replace(old, factors=tuple(factors), nodes=tuple(nodes))
        quantizer = quantizer and replace(quantizer, weight=_FINEST)
        return Mixture(components, self.mixture.weights, quantizer).compact()

    @cached_property
    def _factors(self) -> list[Factor]:
        """The mixture's, with a sparse table for each category that moves."""
        return [
            Categorical.of(own.column, _table(own))
            if p in self.positions and isinstance(own, Categorical) and own.table is None
            else own
            for p, own in enumerate(self.mixture.components.factors)
        ]


def coded(table: Conditional) -> Conditional:
    """The table with the finest codes."""
    parts = table.mass, table.fallback, table.background
    codes = Codes(*(np.rint(own ** (1 / POWER) * _FINEST).astype(np.int64) for own in parts))
    return Conditional.decoded(table.state, table.outcome, codes)


def _table(factor: Categorical) -> Conditional:
    return factor.table or entries(factor.expect(np.eye(len(factor.masses))))


def entries(masses: Floats) -> Conditional:
    """The table of these (outcomes, states) masses."""
    (state, outcome), (outcomes, states) = np.nonzero(masses.T), masses.shape
    own = masses[outcome, state]
    return Conditional.normalised(state, outcome, own, np.zeros(states), np.ones(outcomes))


def _information(factor: Factor, shares: Floats) -> Floats:
    """For a number: of each state's centre, log width and log odds of a gap.

    For a category: of the logs of its table's entries, fallbacks and background.
    """
    if isinstance(factor, Numeric):
        gaps = [] if factor.missing is None else [shares * factor.missing * (1 - factor.missing)]
        return np.concatenate([shares, 2 * shares, *gaps])
    table = _table(factor)
    fallen = shares * table.fallback
    return np.hstack([shares[table.state] * table.mass, fallen, fallen.sum() * table.background])


def _growth(steps: Floats) -> Floats:
    """The factors on some masses. They rise in a straight line, as their slopes promise."""
    return np.where(steps > 0, 1 + steps, np.exp(np.clip(steps, -2, 0)))


def _moved(factor: Factor, step: Floats) -> Factor:
    if isinstance(factor, Numeric):
        # No parameter goes far, since its slope would not hold.
        shift, stretch, *odds = np.clip(step, -2, 2).reshape(-1, len(factor))
        centres, widths = factor.centres + shift * factor.widths, factor.widths * np.exp(stretch)
        if (gap := factor.missing) is not None:
            gap = gap / (gap + (1 - gap) * np.exp(-odds[0]))
        return replace(factor, centres=centres, widths=widths, missing=gap, table=None)
    table = _table(factor)
    steps = np.split(_growth(step), np.cumsum([len(table.mass), len(table)]))
    masses = map(np.multiply, (table.mass, table.fallback, table.background), steps)
    return Categorical.of(
        factor.column, Conditional.normalised(table.state, table.outcome, *masses)
    )


def _slopes(factor: Factor, clauses: Clauses, outside: Floats) -> Floats:
    """Shape (clauses, the factor's parameters), where `outside` is all else that each box asks."""
    masses = factor.probabilities(clauses)
    if isinstance(factor, Numeric):
        # A state's mass depends on its own parameters alone, so all can be differenced at once.
        units = np.repeat(np.eye(2 if factor.missing is None else 3), len(factor), axis=1)
        moved = (_moved(factor, _DIFFERENCE * unit).probabilities(clauses) for unit in units)
        return np.hstack([outside * (own - masses) / _DIFFERENCE for own in moved])
    assert isinstance(clauses, Choices)
    table = _table(factor)
    held = 1.0 * clauses.states[:, : len(table.background)]
    behind = (held @ table.background)[:, None]
    return np.hstack(
        [
            outside[:, table.state]
            * table.mass
            * (held[:, table.outcome] - masses[:, table.state]),
            outside * table.fallback * (behind - masses),
            (outside @ table.fallback)[:, None] * table.background * (held - behind),
        ]
    )
