"""Quasi-random rows within each of many unions of boxes, for what has no closed form."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.model import qmc
from tdl.model.mixture import Mixture
from tdl.threads import blocks

# The rows of all the unions together, and the fewest of any one.
POINTS, _LEAST_POINTS = 2**18, 2**9
_BATCH_ROWS, _BATCH_CELLS = 2**15, 2**23


class Filter(NamedTuple):
    """A test of rows that is no union of boxes.

    A `plain` one is a single inequality, and a `cyclic` one comes round again and again.
    """

    positions: tuple[int, ...]
    holds: Callable[[Floats], Bools]
    plain: bool = False
    cyclic: bool = False

    @staticmethod
    def of(event: formulas.Formula) -> "Filter":
        plain = len(list(formulas.tests(event))) == 1
        return Filter(tuple(formulas.positions(event)), lambda x: formulas.holds(event, x), plain)


class Draw(NamedTuple):
    """Rows of shape (unions, points, columns) for the unions at `places`, and those that count."""

    places: Ints
    rows: Floats
    kept: Bools

    def each(self, function: Callable[[Floats], Floats]) -> Floats:
        """Shape (unions, points): a function of rows, which is NaN at those that do not count."""
        values = function(self.rows.reshape(-1, self.rows.shape[2])).reshape(self.kept.shape)
        return np.where(self.kept, values, np.nan)


def draws(
    mixture: Mixture, unions: Boxes, filters: Sequence[Filter], needed: Sequence[int], points: int
) -> Iterator[Draw]:
    """About `points` rows in all, equally many in each union that has any mass."""
    components, width = mixture.components, len(mixture.columns)
    each = max(points // max(len(unions), 1), _LEAST_POINTS)
    each = max(min(each, _BATCH_CELLS // width) // qmc.REPLICATES, 1) * qmc.REPLICATES
    needed = [*needed, *(position for own in filters for position in own.positions)]
    for part in blocks(len(unions), min(_BATCH_ROWS, _BATCH_CELLS // width) // each):
        boxes = unions.functions(np.arange(part.start, part.stop))
        owner, latent = components.pieces(boxes.count, boxes.clauses)
        masses = components.products(np.arange(len(owner)), len(owner), components.terms(latent))
        masses, owner = masses * mixture.weights, boxes.owner[owner]
        totals = np.bincount(owner, masses.sum(axis=1), len(boxes))
        if not len(own := np.flatnonzero(totals > 1e-200)):
            continue
        running = np.cumsum(masses / np.where(totals > 1e-200, totals, np.inf)[owner, None])
        picks = (np.arange(len(own) * each) + 0.5) / each
        piece, named = np.divmod(np.searchsorted(running[:-1], picks), len(components))
        rows = components.rows(named, qmc.uniforms(len(picks), 0), needed, latent, piece)
        kept = np.ones(len(rows), bool)
        for test in filters:
            kept &= test.holds(rows)
        yield Draw(part.start + own, rows.reshape(-1, each, width), kept.reshape(-1, each))


def estimated(statistic: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Shape (2, unions): a statistic of the last axis, and its error from interleaved parts."""
    parts = [statistic(values[:, start :: qmc.REPLICATES]) for start in range(qmc.REPLICATES)]
    whole = statistic(values)
    errors = qmc.pooled([np.where(np.isnan(part), whole, part) for part in parts])[1]
    return np.array([whole, np.maximum(errors, np.spacing(np.abs(whole)))])


def mean(values: Floats) -> Floats:
    """Along the last axis, of the values that are not NaN."""
    return np.asarray(np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1))


def deviation(values: Floats) -> Floats:
    """As `mean`, for the standard deviation."""
    return np.asarray(np.sqrt(mean((values - mean(values)[..., None]) ** 2)))


def quantile(values: Floats, levels: Floats) -> Floats:
    """As `mean`. A level past the farthest value is taken to lie twice as far out."""
    counts = (~np.isnan(values)).sum(axis=-1)
    ranks = np.maximum(np.ceil(levels * counts * (1 - 1e-12)).astype(int) - 1, 0)
    found = np.sort(values)[np.arange(len(values)), ranks]
    beyond = np.minimum(levels, 1 - levels) * counts < 0.01
    return np.asarray(np.where(beyond, 2 * found - mean(values), found))
