"""What the model itself can tell of a query that bears on its error."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events.boxes import Boxes
from tdl.model import qmc
from tdl.model.clauses import Clauses, Ranges
from tdl.model.mixture import Mixture
from tdl.threads import blocks

# A column that is named never has a reach of 1, which is for those that are not.
_NAMED = 1 - 1e-9
# The points from which a whole column's mean and spread are estimated.
COLUMN_POINTS = 2**13


@dataclass(frozen=True, eq=False)
class Cases:
    """A batch of events, each within a condition.

    Attributes:
        share: Shape (cases,). The event's probability given its condition.
        base: Shape (cases,). The condition's probability.
        reach: Shape (cases, columns). The probability of the clause on each column by itself.
        parts: Shape (cases,). The `parts` that each is made of. Their errors may all have one
            sign, so a case is judged as if the table had the rows of just one part.
    """

    share: Floats
    base: Floats
    reach: Floats
    parts: Floats | float = 1.0

    def take(self, places: Ints) -> "Cases":
        parts = self.parts[places] if isinstance(self.parts, np.ndarray) else self.parts
        return Cases(self.share[places], self.base[places], self.reach[places], parts)

    def rows(self, observations: float) -> Floats:
        """The rows behind each answer: those of the event or of its complement, the fewer."""
        fewer = np.minimum(self.share, 1 - self.share)
        return np.asarray(observations * self.base * fewer / self.parts)

    @cached_property
    def named(self) -> Ints:
        """How many columns each case names."""
        return np.asarray((self.reach < 1).sum(axis=1))

    @property
    def blame(self) -> Floats:
        """Shape (cases, columns), adding to 1 or to 0. A clause that excludes more has more."""
        weights = np.sqrt(1 - self.reach) + 0.02 * (self.reach < 1)
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9))

    def features(self, observations: float, rows: Floats) -> dict[str, Floats]:
        """What an error's log is regressed on, for answers that rest on `rows`.

        Each is scaled so that its slope is seldom over 1.
        """
        size, least = np.log1p(rows), 1 / observations
        joint, independent = self.share * self.base + least, self.reach.prod(axis=1) + least
        excluded = np.where(self.reach < 1, np.clip(1 - self.reach, least, 1 / (1 + least)), 0)
        every, odds = (1 - excluded).prod(axis=1), (excluded / (1 - excluded)).sum(axis=1)
        third = np.sort(excluded, axis=1)[:, -3:-2].sum(axis=1)
        return {
            "rows": 0.6 * size,
            "few rows": np.minimum(size, 2.5),
            "columns": 2 * np.log1p(np.sqrt(excluded).sum(axis=1)),
            "third column": 0.4 * np.log(third + 0.02),
            "no column": 2.0 * (self.named == 0),
            # Were the columns independent, the share of the count's variance that no single
            # column accounts for. Models fit single columns best.
            "interaction": 0.5 * np.log(1.01 - odds * every / np.maximum(1 - every, 1e-12)),
            "dependence": np.log1p(2 * np.abs(np.log(joint / independent))),
            "condition": -0.4 * np.log(self.base + least),
            "variance": 0.5 * np.log(self.share * (1 - self.share) + least),
        }


@dataclass(frozen=True, eq=False)
class GroupCases:
    """Means of the columns at `positions` within `groups`.

    `spread` is each group's standard deviation, and `shift` the distance from its mean to the
    whole column's. Both are in the whole column's standard deviations.
    """

    groups: Cases
    positions: Ints
    spread: Floats
    shift: Floats

    def rows(self, observations: float) -> Floats:
        return np.asarray(observations * self.groups.share / self.groups.parts)


def angle(share: Floats) -> Floats:
    """2 arcsin sqrt(p), in which a binomial share of n rows has variance 1 / n at any p."""
    return np.asarray(2 * np.arcsin(np.sqrt(np.clip(share, 0, 1))))


def reach(mixture: Mixture, boxes: Boxes, owner: Ints, count: int) -> Floats:
    """`Cases.reach` of `count` events, where box i is of event `owner[i]`: its narrowest."""
    found, shares = np.ones((count, len(mixture.columns))), mixture.shares()
    for position, clauses in boxes.clauses.items():
        masses = clause_masses(mixture, shares, position, clauses)
        np.minimum.at(found[:, position], owner[clauses.box], np.clip(masses, 0, _NAMED))
    return found


def parts(mixture: Mixture, boxes: Boxes, owner: Ints, count: int) -> Floats:
    """For the same events: the most separate ranges that each has of any one number.

    Every March of ten years is ten parts, where a check has one range. Ranges count by their
    masses, as in Kish's effective size, and two are only the complement of one.
    """
    found = np.ones(count)
    if np.bincount(owner).max(initial=0) < 3:
        return found
    for position, own in boxes.clauses.items():
        if not isinstance(own, Ranges):
            continue
        runs, events = _runs(own, owner[own.box])
        if (numbers := np.bincount(events, minlength=count)).max(initial=0) < 3:
            continue
        masses = clause_masses(mixture, mixture.shares(), position, runs)
        total, squares = (np.bincount(events, masses**power, count) for power in (1, 2))
        found = np.maximum(found, np.minimum(total**2 / np.maximum(squares, 1e-300), numbers - 1))
    return found


def _runs(ranges: Ranges, owner: Ints) -> tuple[Ranges, Ints]:
    """Each owner's ranges, joined where they meet, and the owner of each of those."""
    real = ranges.low <= ranges.high
    with np.errstate(over="ignore"):
        edges = np.r_[np.nextafter(ranges.low[real], -np.inf), ranges.high[real]]
    steps, owner = np.repeat([1, -1], real.sum()), np.tile(owner[real], 2)
    order = np.lexsort((-steps, edges, owner))
    closed = np.cumsum(steps[order]) == 0
    first, last = order[np.roll(closed, 1)], order[closed]
    every = np.arange(len(last))
    return Ranges(every, edges[first], edges[last], every < 0), owner[last]


def clause_masses(
    mixture: Mixture, shares: list[Floats], position: int, clauses: Clauses
) -> Floats:
    """The probability of each of one column's clauses. `shares` are `mixture.shares()`."""
    components, every = mixture.components, np.arange(len(clauses.box))
    masses = np.zeros(len(every))
    for part in blocks(len(every), max(400_000 // max(components.states), 16)):
        own = {position: clauses.take(part, every[: part.stop - part.start])}
        owner, latent = components.pieces(part.stop - part.start, own)
        if len(latent) == 1 and len(next(iter(latent.values())).box) == len(owner):
            ((held, asked),) = latent.items()
            each = components.terms(latent)[held].values @ shares[components.homes[held]]
            each = np.broadcast_to(each, len(asked.box))
            masses[part] = np.bincount(owner, each, part.stop - part.start)
        else:
            terms = components.terms(latent)
            masses[part] = components.products(owner, len(every[part]), terms) @ mixture.weights
    return masses


def column_moments(mixture: Mixture, position: int) -> tuple[float, float]:
    """About a numeric column's mean and standard deviation, which is made positive."""
    cells = qmc.qmc_sample(mixture, [position], COLUMN_POINTS, 4)[:, position]
    if not len(cells := cells[~np.isnan(cells)]):
        return 0.0, 1.0
    return float(cells.mean()), float(cells.std()) or mixture.columns[position].step or 1.0


def group_spreads(
    mixture: Mixture, count: int, clauses: Mapping[int, Clauses], position: int, points: int
) -> Floats:
    """A column's standard deviation in each of some boxes with mass, from `points` rows in each."""
    components = mixture.components
    owner, latent = components.pieces(count, clauses)
    each = components.products(np.arange(len(owner)), len(owner), components.terms(latent))
    each *= mixture.weights
    each /= np.bincount(owner, each.sum(axis=1), count)[owner, None]
    picks = (np.arange(count * points) + 0.5) / points
    box, named = np.divmod(np.searchsorted(np.cumsum(each)[:-1], picks), len(components))
    rows = components.rows(named, qmc.uniforms(len(picks), 0), [position], latent, box)
    return np.asarray(np.nan_to_num(rows[:, position].reshape(count, points).std(axis=1)))
