"""Each missing cell's distribution given the rest of its row, as a value and an interval."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.model import qmc
from tdl.model.categorical import Categorical
from tdl.model.clauses import Clauses, Ranges
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric, score_intervals
from tdl.model.partial_means import partial_means_of
from tdl.model.rules import Lookup, Order, Sum
from tdl.predict.posterior import (
    IMPOSSIBLE,
    Posterior,
    Within,
    consistent,
    factor_logs,
    matching_keys,
    row_blocks,
)
from tdl.schema.columns import Column
from tdl.threads import in_parallel

_LEVELS = np.array([0.025, 0.975])
# A column of an order or a sum has no closed form, and is averaged over this many draws.
_DRAWS = 256
# An interval's ends are found between scores that lie this many widths from each state's centre.
_OFFSETS, _MOST_SCORES = np.linspace(-5, 5, 81), 1500


class Filled(NamedTuple):
    """Each has shape (rows, columns), with NaN where nothing was filled.

    A number has its mean, on its grid, and the ends of a 95% interval. A category has its likeliest
    label, and that label's probability as both `low` and `high`.
    """

    values: Floats
    low: Floats
    high: Floats


def fill(mixture: Mixture, values: Floats, wanted: Bools, within: Within) -> Filled:
    """The `wanted` cells, which are missing, each given its row and given that it has a value."""
    found, rows = np.full((3, *values.shape), np.nan), np.flatnonzero(wanted.any(axis=1))
    components, numbers = mixture.components, dict[int, _Numbers]()
    for position in np.flatnonzero(wanted.any(axis=0)).tolist():
        if mixture.columns[position].numeric and not components.rule(position):
            numbers[position] = _Numbers(components.numeric(position), within.get(position))

    def block(part: slice) -> None:
        own, asked = rows[part], wanted[rows[part]]
        posterior = Posterior(mixture, consistent(mixture, values[own], within), within)
        for position in np.flatnonzero(asked.any(axis=0)).tolist():
            some = np.flatnonzero(asked[:, position])
            with np.errstate(invalid="ignore", divide="ignore"):
                found[:, own[some], position] = _cells(posterior, position, some, numbers)

    in_parallel(block, row_blocks(mixture, len(rows)))
    for position, column in enumerate(mixture.columns):
        if column.numeric:
            found[:, :, position] = _tidy(column, found[:, :, position])
    return Filled(*found)


def _cells(
    posterior: Posterior, position: int, rows: Ints, numbers: dict[int, "_Numbers"]
) -> Floats:
    """Shape (3, rows)."""
    components, column = posterior.mixture.components, posterior.mixture.columns[position]
    values, within = posterior.values[rows], posterior.within
    if isinstance(rule := components.rule(position), Order | Sum):
        plain, found = [own[rows] for own in posterior.plain], np.full((3, len(rows)), np.nan)
        given = Posterior(posterior.mixture, values, within, plain, position)
        if len(possible := np.flatnonzero(given.logs > posterior.logs[rows] + IMPOSSIBLE / 2)):
            found[:, possible] = _of_draws(_draws(given, rule, possible)[:, :, position])
        return found
    latent = rule.positions[0] if rule else position
    logs = posterior.by_row(components.homes[latent])[rows]
    logs -= factor_logs(components, latent, values, within)
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    if position in numbers:
        return numbers[position].predicted(weights)
    factor = components.factors[latent]
    assert isinstance(factor, Categorical)
    masses = factor.masses if factor.index is None else factor.masses[:, factor.index]
    if isinstance(rule, Lookup):
        chosen = matching_keys(rule, values, within)
        # Cells that no combination has say nothing of the key, as they said nothing of the states.
        chosen[~chosen.any(axis=1)] = matching_keys(rule, np.nan * values[:1], within)
        shares = weights @ masses.T * chosen
        return _of_values(column, rule.combinations[:, rule.positions.index(position)], shares)
    levels = np.arange(len(column.levels))
    allowed = within[position].holds(1.0 * levels) if position in within else 1
    return _of_values(column, 1.0 * levels, weights @ masses[levels].T * allowed)


def _of_values(column: Column, values: Floats, masses: Floats) -> Floats:
    """From the (rows, values) masses of a list of values, which may repeat or be missing."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values, first = np.unique(values[order], return_index=True)
    if not len(values):
        return np.full((3, len(masses)), np.nan)
    shares = np.add.reduceat(masses[:, order], first, axis=1)
    shares /= shares.sum(axis=1, keepdims=True)
    if column.numeric:
        ends = (shares.cumsum(axis=1)[:, :-1] < _LEVELS[:, None, None]).sum(axis=2)
        return np.where(np.isnan(shares[:, 0]), np.nan, [shares @ values, *values[ends]])
    # A pool of rare labels is not a label.
    best = (shares * (values < max(len(column.named_levels), 1))).argmax(axis=1)
    chance = shares[np.arange(len(best)), best]
    return np.where(chance > 0, [values[best], chance, chance], np.nan)


class _Numbers:
    """A numeric factor's means, and its distribution function at some scores, under each state.

    Both are of just the part that lies in any `clause`.
    """

    def __init__(self, factor: Numeric, clause: Clauses | None) -> None:
        self._factor, self._means = factor, partial_means_of(factor).whole[0]
        self._span, self._ends = np.array(factor.span), np.array([-np.inf, np.inf])
        if isinstance(clause, Ranges):
            scores = score_intervals(factor.column, factor.warp, clause.low, clause.high)
            self._means = partial_means_of(factor).means(*scores)[0]
            self._span = np.clip(np.ravel(scores), *factor.span)
            self._ends = np.ravel(factor.column.values_within(clause.low, clause.high))

    def predicted(self, weights: Floats) -> Floats:
        scores, under = self._table
        running = weights @ under.T
        ends, rows = [], np.arange(len(weights))
        for target in _LEVELS[:, None] * running[:, -1]:
            after = np.clip((running < target[:, None]).sum(axis=1), 1, len(scores) - 1)
            low, high = running[rows, after - 1], running[rows, after]
            part = np.clip((target - low) / (high - low), 0, 1)
            ends.append(scores[after - 1] + part * (scores[after] - scores[after - 1]))
        found = [weights @ self._means / running[:, -1], *self._factor.values(np.nan_to_num(ends))]
        return np.where(running[:, -1] > 0, np.clip(found, *self._ends), np.nan)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        factor, (start, end) = self._factor, self._span
        near = factor.warp.folded(factor.centres[:, None] + factor.widths[:, None] * _OFFSETS)
        near = np.clip(np.quantile(near, np.linspace(0, 1, _MOST_SCORES)), start, end)
        scores = np.unique(np.r_[near, np.linspace(start, end, 200)])
        return scores, factor.score_masses(np.full(len(scores), start), scores)


def _draws(posterior: Posterior, rule: Order | Sum, rows: Ints) -> Floats:
    """Shape (rows, draws, columns), with the rule's columns given each row.

    Given a piece, the states of different nodes are drawn as if independent. That changes nothing
    unless two of the rule's cells are missing.
    """
    components, size = posterior.mixture.components, len(rows) * _DRAWS
    uniforms = qmc.uniforms(_DRAWS, 0)
    chances = np.exp(posterior.states[0]).sum(axis=1)
    starts = np.r_[0, np.cumsum(chances)][np.searchsorted(posterior.owner, rows)]
    picks = (starts[:, None] + qmc.picks(_DRAWS, qmc.REPLICATES // 2)).ravel()
    piece = np.minimum(np.searchsorted(np.cumsum(chances), picks), len(chances) - 1)
    used, line = np.unique(piece, return_inverse=True)
    cells = np.empty((size, max(rule.positions) + 1), order="F")
    for place, position in enumerate(p for p in rule.positions if p not in rule.derived):
        factor, home = components.numeric(position), components.homes[position]
        joint = posterior.states[home][used]
        running = np.exp(joint - joint.max(axis=1, keepdims=True)).cumsum(axis=1)
        running = running / running[:, -1:] + np.arange(len(used))[:, None]
        shares = np.tile(uniforms(len(rule.positions) + home), len(rows)) * (1 - 1e-9)
        states = np.searchsorted(running.ravel(), line + shares, "right") % len(factor)
        spans = posterior.pieces.ranges(position).at(used)
        ranges = Ranges(np.arange(len(used)), *spans)
        drawn = factor.cells_within(states, np.tile(uniforms(place), len(rows)), ranges, line)
        first, last = factor.column.values_within(spans.low, spans.high)
        cells[:, position] = np.where((first == last)[line], first[line], drawn)
    rule.apply(cells)
    return cells.reshape(len(rows), _DRAWS, -1)


def _of_draws(draws: Floats) -> Floats:
    ordered, counts = np.sort(draws, axis=1), np.count_nonzero(~np.isnan(draws), axis=1)
    ends = ordered[np.arange(len(draws)), (_LEVELS[:, None] * counts).astype(int)]
    return np.array([np.nansum(draws, axis=1) / counts, *ends])


def _tidy(column: Column, values: Floats) -> Floats:
    return column.grid(np.rint(column.steps(values))) if column.step else column.rounded(values)
