"""How odd each row is, and which of its cells is most likely to be wrong.

A wrong cell is taken to be another row's, or else almost anything. The *evidence* against a cell is
the log of its density as such, over its density given the rest of its row. That has no units, so
columns of every kind can be compared.
"""

from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events.conditioning import Conditioned
from tdl.model.rules import Lookup, Order, Sum
from tdl.predict.posterior import (
    IMPOSSIBLE,
    Posterior,
    Within,
    consistent,
    factor_logs,
    floored_log,
    log_sums,
    row_blocks,
    split_rules,
)
from tdl.query.view import View
from tdl.threads import in_parallel

# The sampled rows that others are ranked among, and the rows times states that they may cost.
_FEWEST_ROWS, _MOST_ROWS, _WORK = 500, 4000, 10_000_000
# Rows are ranked among sampled ones with about as many cells: one of this many shares of them.
_CLASSES = 8


class Oddness(NamedTuple):
    """The percent of the model's own rows that are odder, and the position of the likeliest fault.

    A row with no cell has NaN and -1.
    """

    percentile: Floats
    position: Ints


class Examiner:
    """It keeps the sampled rows that it ranks others among. The view's condition is `within`."""

    def __init__(self, view: View, within: Within) -> None:
        mixture, shown, self._within = view.mixture, view.shown, within
        self._mixture, self._shares, self._shown = mixture, mixture.shares(), shown
        passes = 1 + sum(len(rule.positions) for rule in split_rules(mixture.components))
        count = min(
            max(_WORK // (passes * sum(mixture.components.states)), _FEWEST_ROWS), _MOST_ROWS
        )
        sample = Conditioned(mixture, view.condition).sample(count, np.random.default_rng(0))
        self._sample = np.full(sample.shape, np.nan)
        self._sample[:, shown] = sample[:, shown]
        self._references: dict[int, Floats] = {}

    def oddness(self, values: Floats) -> Oddness:
        evidence, position = self._examined(values)
        cells = np.count_nonzero(~np.isnan(values), axis=1)
        each = -(-len(self._shown) // _CLASSES)
        sizes = len(self._shown) - (len(self._shown) - cells) // each * each
        percentile = np.full(len(values), np.nan)
        for size in np.unique(sizes[cells > 0]).tolist():
            own, reference = (sizes == size) & (cells > 0), self._reference(size)
            ends = (np.searchsorted(reference, evidence[own], side) for side in ("left", "right"))
            odder = len(reference) - sum(ends) / 2 + 0.5
            # Past the oddest sampled row, a chance falls at least as fast as the odds rise.
            beyond = np.exp(np.minimum(reference[-1] - evidence[own], 0))
            percentile[own] = 100 * odder * beyond / (len(reference) + 1)
        return Oddness(percentile, np.where(cells > 0, position, -1))

    def _reference(self, cells: int) -> Floats:
        """The evidence against sampled rows that have at most so many cells, in rising order."""
        if cells not in self._references:
            keys = np.random.default_rng(cells).random(self._sample.shape) + np.isnan(self._sample)
            rows = np.where(keys.argsort(axis=1).argsort(axis=1) < cells, self._sample, np.nan)
            self._references[cells] = np.sort(self._examined(rows)[0])
        return self._references[cells]

    def _examined(self, values: Floats) -> tuple[Floats, Ints]:
        """The log odds that one cell of a row is wrong or that all are, and the likeliest cell."""
        evidence, position = np.empty(len(values)), np.empty(len(values), np.intp)

        def block(rows: slice) -> None:
            each, whole = self._evidence(values[rows])
            cells = np.maximum(np.count_nonzero(~np.isnan(values[rows]), axis=1), 1)
            evidence[rows] = np.round(np.logaddexp(log_sums(each) - np.log(cells), whole), 9)
            position[rows] = each.argmax(axis=1)

        in_parallel(block, row_blocks(self._mixture, len(values)))
        return evidence, position

    def _evidence(self, values: Floats) -> tuple[Floats, Floats]:
        """Against each cell, and against all of a row's at once."""
        mixture, components, within = self._mixture, self._mixture.components, self._within
        posterior = Posterior(mixture, consistent(mixture, values, within), within)
        states = [posterior.by_row(number) for number in range(len(components.nodes))]
        given, wrong = np.zeros((2, *values.shape))
        for position in self._shown:
            wrong[:, position] = self._if_wrong(values, position)
            if isinstance(rule := components.rule(position), Order | Sum):
                given[:, position] = _given_in_rule(posterior, rule, values, position)
                continue
            latent = rule.positions[0] if rule else position
            apart = states[components.homes[latent]]
            apart = apart - factor_logs(components, latent, values, within)
            if (rule and rule.derived) or position in within:
                apart += factor_logs(components, latent, _without(values, position), within)
            given[:, position] = -log_sums(apart)
        each = np.where(np.isnan(values), 2 * IMPOSSIBLE, wrong - given)
        counted = ~np.isnan(posterior.values)
        for rule in (own for own in split_rules(components) if isinstance(own, Sum)):
            counted[:, rule.positions[2]] &= ~counted[:, rule.positions[:2]].all(axis=1)
        return each, np.where(counted, wrong, 0).sum(axis=1) - posterior.logs

    def _if_wrong(self, values: Floats, position: int) -> Floats:
        """The log density of each cell if it is wrong, in the units that `Posterior` has for it."""
        components, cells = self._mixture.components, values[:, position]
        column, rule = components.columns[position], components.rule(position)
        anything = self._anything(cells, position)
        per_step = np.log(column.step or 1.0) if rule else 0.0
        if isinstance(rule, Sum) and position in rule.derived:
            return anything + per_step
        alone = np.full(values.shape, np.nan)
        alone[:, position] = cells
        latent = rule.positions[0] if rule and isinstance(rule, Lookup) else position
        shares = floored_log(self._shares[components.homes[latent]])
        usual = log_sums(factor_logs(components, latent, alone, {}) + shares)
        if isinstance(rule, Lookup) and column.numeric and not column.step:
            return np.maximum(usual, np.log(0.5 / len(rule.combinations)))
        usual += 0.0 if isinstance(rule, Lookup) else per_step
        anything = np.where(np.isin(cells, column.atoms), usual, anything + per_step)
        return np.asarray(np.logaddexp(usual, anything) - np.log(2))

    def _anything(self, cells: Floats, position: int) -> Floats:
        """The log of an even share of the labels, or of a Cauchy density as wide as the column."""
        column, sample = self._mixture.columns[position], self._sample[:, position]
        if not column.numeric:
            return np.full(len(cells), -np.log(len(column.named_levels) + column.pooled))
        sample = np.r_[sample[~np.isnan(sample)], [0.0] * bool(np.isnan(sample).all())]
        scale = max(float(sample.std()), column.step) or 1.0
        distances = np.minimum(np.abs(np.nan_to_num(cells) - np.median(sample)) / scale, 1e100)
        return np.asarray(-np.log(np.pi * scale) - np.log1p(distances**2))


def _without(values: Floats, position: int) -> Floats:
    return np.where(np.arange(values.shape[1]) == position, np.nan, values)


def _given_in_rule(
    posterior: Posterior, rule: Order | Sum, values: Floats, position: int
) -> Floats:
    """The log density of a cell of an order or a sum given the rest, by scoring the rest alone."""
    present = ~np.isnan(values[:, rule.positions])
    broken = np.asarray((present & np.isnan(posterior.values[:, rule.positions])).any(axis=1))
    # A sum that holds vouches for its three cells.
    certain = present.all(axis=1) & ~broken & isinstance(rule, Sum)
    rows = np.flatnonzero(~np.isnan(values[:, position]) & ~certain)
    rest = posterior.values[rows]
    rest[:, rule.positions] = _without(values[rows], position)[:, rule.positions]
    plain = [own[rows] for own in posterior.plain]
    others = Posterior(posterior.mixture, rest, posterior.within, plain).logs
    logs = np.where(certain, -IMPOSSIBLE, 0.0)
    logs[rows] = posterior.logs[rows] + IMPOSSIBLE * broken[rows] - others
    return logs
