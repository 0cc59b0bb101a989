"""A mixture's answers to the checks, beside the table's."""

from dataclasses import dataclass

import numpy as np

from tdl.accuracy.cases import Cases, GroupCases, column_moments, group_spreads, reach
from tdl.accuracy.checks import FILTERS, SHARES, Answered
from tdl.arrays import Floats, Ints
from tdl.events import moments
from tdl.events.boxes import Boxes
from tdl.events.conditioning import LEAST_MASS
from tdl.model import qmc
from tdl.model.mixture import Mixture
from tdl.model.rules import Order
from tdl.table.table import Table

# A mixture with more states than this answers only a part of the checks, down to `_LEAST_PART`.
_STATES, _LEAST_PART = 2000, 0.3
# The mean of a sorted column costs many boxes, so only one such check in so many is used.
_THINNING = 5
_GROUP_POINTS = 96
_DIRECTIONS, _THRESHOLDS, _SAMPLE = 100, 4, 2**15


@dataclass(frozen=True, eq=False)
class Comparison:
    """The checks that both the mixture and the table can answer.

    Attributes:
        table: Every check, with the table's answers.
        events, shares: The places of the events that were compared, and the mixture's cases.
        groups, means: The same for groups.
        values, units: The mixture's mean in each group, and its column's standard deviation.
        oblique, oblique_shares: Cases of halfspaces, and the table's share in each.
    """

    table: Answered
    events: Ints
    shares: Cases
    groups: Ints
    means: GroupCases
    values: Floats
    units: Floats
    oblique: Cases
    oblique_shares: Floats

    def count_errors(self, shares: Floats, observations: float) -> tuple[Floats, Floats]:
        """The table's rows in each plain event, and the relative error of these `shares`."""
        plain = self.events < FILTERS
        true = observations * self.table.share[self.events[plain]]
        return true, np.abs(observations * shares[plain] - true) / np.maximum(true, 1)

    def mean_errors(self, values: Floats) -> Floats:
        """The error of each of these means, in its column's standard deviations."""
        return np.asarray(np.abs(values - self.table.mean[self.groups]) / self.units)


def compare(
    mixture: Mixture, table: Table, answered: Answered, rng: np.random.Generator
) -> Comparison:
    """Ask the mixture what the table has `answered`."""
    checks, part = answered.checks, np.clip(_STATES / len(mixture.weights), _LEAST_PART, 1)
    given = np.arange(int(part * SHARES))
    events = np.r_[np.arange(int(part * FILTERS)), FILTERS + given]
    joint = _cases(mixture, checks.events.take(events))
    base = np.ones(len(events))
    base[-len(given) :] = _masses(mixture, checks.conditions.take(given))
    usable = np.flatnonzero((base > LEAST_MASS) & (answered.base[events] > 0))
    shares = Cases(np.minimum(joint.share / np.maximum(base, LEAST_MASS), 1), base, joint.reach)

    groups = np.flatnonzero(answered.size[: int(part * len(answered.size))] > 0)
    costly = [p for r in mixture.components.rules if isinstance(r, Order) for p in r.positions]
    groups = groups[~np.isin(checks.averaged[groups], costly) | (groups % _THINNING == 0)]
    sizes = _cases(mixture, checks.groups.take(groups))
    kept = np.flatnonzero(sizes.share > LEAST_MASS)
    groups, sizes = groups[kept], sizes.take(kept)
    positions, (values, spreads, centres, units) = checks.averaged[groups], np.empty((4, len(kept)))
    for position in np.unique(positions).tolist():
        boxes = checks.groups.take(groups[own := positions == position])
        sums = moments.partial_sums(mixture.components, boxes, position)[0] @ mixture.weights
        values[own] = sums / sizes.share[own]
        spreads[own] = group_spreads(mixture, boxes.count, boxes.clauses, position, _GROUP_POINTS)
        centres[own], units[own] = column_moments(mixture, position)
    means = GroupCases(sizes, positions, spreads / units, np.abs(values - centres) / units)
    oblique = _halfspaces(mixture, table, np.unique(checks.averaged).tolist(), rng)
    return Comparison(
        answered, events[usable], shares.take(usable), groups, means, values, units, *oblique
    )


def _masses(mixture: Mixture, boxes: Boxes) -> Floats:
    runs = boxes.runs(mixture.components)
    each = (boxes.between(run).masses(mixture.components) @ mixture.weights for run in runs)
    return np.asarray(np.minimum(np.concatenate([[], *each]), 1))


def _cases(mixture: Mixture, boxes: Boxes) -> Cases:
    own = reach(mixture, boxes, np.arange(boxes.count), boxes.count)
    return Cases(_masses(mixture, boxes), np.ones(boxes.count), own)


def _halfspaces(
    mixture: Mixture, table: Table, numbers: list[int], rng: np.random.Generator
) -> tuple[Cases, Floats]:
    """Sums of two or three columns; half are differences of those that move together most.

    Both shares come from samples, whose noise can only make the errors look larger.
    """
    found: list[Floats] = [np.empty((2, 0))]
    if len(numbers) > 1:
        held = table.take(rng.permutation(len(table.values))[:_SAMPLE])
        sample = qmc.qmc_sample(mixture, numbers, min(_SAMPLE, 2048 + 16 * table.rows))
        real, sample = (np.ascontiguousarray(x[:, numbers].T) for x in (held.values, sample))
        centred = np.ma.masked_invalid(real[:, :4096])
        centred = (centred - centred.mean(axis=1, keepdims=True)).filled(0)
        norms = np.maximum(np.linalg.norm(centred, axis=1), 1e-100)
        alike = centred @ centred.T / np.outer(norms, norms) * (1 - np.eye(len(numbers)))
        for number in range(_DIRECTIONS):
            own = rng.permutation(len(numbers))[: rng.integers(2, 4)]
            direction = rng.normal(size=len(own)) / norms[own]
            if number % 2:
                own = np.array([own[0], np.abs(alike[own[0]]).argmax()])
                direction = np.array([1, -np.sign(alike[*own])]) / norms[own] ** rng.integers(2)
            sums, model = direction @ real[own], direction @ sample[own]
            edges = rng.choice(sums, _THRESHOLDS)[:, None]
            shares = np.array([(model <= edges).mean(axis=1), (sums <= edges) @ held.shares])
            found.append(shares[:, ~np.isnan(edges[:, 0])])
    share, true = np.hstack(found)
    return Cases(share, np.ones(len(share)), np.ones((len(share), len(mixture.columns)))), true
