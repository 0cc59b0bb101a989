"""How the descent weighs the cells of cross-tabs, and the means within them.

A model that is too small for its table cannot meet them all. It must still meet the *margins*:
each column's mean, its gaps and the counts of its labels. Next come the means by label.
"""

from dataclasses import replace

import numpy as np

from tdl.api import Bools, CrossTabs, Floats, Goal, Ranges
from tdl_families.tailored import losses
from tdl_families.tailored.settings import Settings

# The most that far rows are taken to multiply a column's variance by.
_MOST_STRAY = 1000.0


class CrossTabLoss:
    """The goal's loss on the functions that are `followed`, reweighted.

    Margins are met by the method of multipliers (Hestenes, 1969): each step moves their targets
    against their residuals. The moves leak, so that margins which conflict cannot run away.
    """

    def __init__(self, goal: Goal, tabs: CrossTabs, settings: Settings, followed: Bools) -> None:
        bins, counts, own = np.zeros(len(tabs.owners), bool), tabs.counts(), tabs.first == 0
        for position, cells in tabs.cells.items():
            if isinstance(cells, Ranges):
                bins[np.flatnonzero(tabs.owners == position)[: len(cells.box)]] = ~cells.missing
        margins, binned = own & ~bins[tabs.second], ~counts & bins[tabs.first]
        # Means are far fewer than counts, and together weigh about as much.
        of_means = np.clip(counts.sum() / max((~counts).sum(), 1), 1, settings.mean_emphasis)
        # A column's few labels together weigh as much as another's many, within limits.
        labels = np.bincount(tabs.owners[1:])[tabs.owners[tabs.first]]
        by_label = np.clip(
            settings.labels_emphasis / np.maximum(labels, 1), *settings.label_emphasis
        )
        weights = np.where(counts, 1.0, of_means) * np.select(
            [margins, own, ~counts & ~binned],
            [settings.margin_emphasis, settings.bin_emphasis, by_label],
            1.0,
        )
        weights[margins] = np.maximum(
            weights[margins], settings.margin_share * counts.sum() / max(margins.sum(), 1)
        )
        # A few far rows make a mean's sampling error as large as their whole part in it.
        assert goal.variances is not None
        weights[margins & ~counts] *= np.clip(goal.variances[margins & ~counts], 1, _MOST_STRAY)
        self._goal = replace(goal, scale=goal.scale * weights * followed)
        self._loss, self._settings = losses.loss_of(self._goal, 1.0), settings
        self._loss.ceiling[margins] = np.inf
        self._counts, self._every = counts, np.arange(len(tabs))
        self._margins, self._binned = np.flatnonzero(margins), np.flatnonzero(binned)
        self._moves = np.zeros(len(self._margins))

    def aim(self, targets: Floats) -> None:
        """Take these targets in place of the goal's."""
        self._loss.targets[:] = np.where(self._counts, np.maximum(targets, 0), targets)
        self._loss.targets[self._margins] -= self._moves

    def value(self, values: Floats) -> float:
        """Past its reach a mean's loss grows linearly, and in a bin only logarithmically."""
        goal, reach = self._goal, self._loss.ceiling / 2
        near = np.clip(values, goal.targets - reach, goal.targets + reach)
        beyond, reach = np.abs(values - near), np.nan_to_num(reach, posinf=0) + 1e-300
        binned = self._binned
        beyond[binned] = reach[binned] * np.log1p(beyond[binned] / reach[binned])
        return float(goal.losses(near).sum() + goal.scale @ (2 * reach * beyond))

    def slopes(self, values: Floats) -> Floats:
        """The slopes of `value` at the moved targets, which then move on."""
        loss, binned, settings = self._loss, self._binned, self._settings
        slopes, reach = losses.slopes(loss, self._every, values), loss.ceiling[binned] / 2
        slopes[binned] *= reach / np.maximum(np.abs(values[binned] - loss.targets[binned]), reach)
        residuals = values[self._margins] - loss.targets[self._margins] - self._moves
        step = settings.margin_rate * (residuals - self._moves / settings.margin_gain)
        self._moves += step
        loss.targets[self._margins] -= step
        return slopes
