"""Expectation-maximisation on batches of rows (Cappé & Moulines, 2009)."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tdl.api import Floats, Ints, Lookup, Table
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.layouts import row_layout
from tdl_families.tailored.parameters import STRANDS, Parameters, Strand
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Tree

_MANY_LABELS = 100


class Batch(NamedTuple):
    """Rows, with weights that add to about their number. `seen` is their share of all the rows."""

    rows: Ints
    weights: Floats
    seen: float


class Rows:
    """A table's rows, laid out for the sweeps. `count` is the observations that they stand for."""

    def __init__(
        self, frame: Frame, table: Table, settings: Settings, rng: np.random.Generator
    ) -> None:
        values = frame.encoded(table.values)
        self.layout = row_layout(frame, values)
        # Labels' and gaps' own shares. A sample's serve only where no cross-tab holds them in full.
        keys = {r.positions[0] for r in frame.rules if isinstance(r, Lookup) and r.derived}
        self.margins: dict[int, Floats] = {}
        for p, column in frame.latent.items():
            if p in keys or frame.outcomes(p) > (_MANY_LABELS if table.scan else 0):
                cells = np.isnan(values[:, p]) if column.numeric else column.states(values[:, p])
                self.margins[p] = np.bincount(cells, table.shares, frame.outcomes(p)).astype(float)
        self.settings, self.rng, self.shares = settings, rng, table.shares
        self.count = table.observations * len(table.values) / table.rows
        # A row with a rare cell is drawn more often, and weighs less when it is.
        rarity = np.zeros(len(self.shares))
        for position, column in frame.latent.items():
            own = values[:, position]
            if column.numeric:
                # Bins of half a score make the tails rare.
                scores = np.clip(frame.warps[position].to_scores(own, "right"), -4, 4)
                own = np.where(np.isnan(own), 17, np.rint(2 * scores) + 8)
            cells = own.astype(int) if column.numeric else column.states(own)
            masses = np.bincount(cells, self.shares)
            rarity += 1 / (masses[cells] * np.count_nonzero(masses))
        chances = self.shares * (1 + rarity / len(frame.latent))
        self._chances = chances / chances.sum()

    def __len__(self) -> int:
        return len(self.shares)

    def parted(self, share: float) -> tuple["Rows", "Rows"]:
        """All but a random `share` of the rows, and that share."""
        held = self.rng.permutation(len(self)) < share * len(self)
        parts = copy(self), copy(self)
        for part, own in zip(parts, (~held, held), strict=True):
            part.shares, part._chances = (x * own / (x @ own) for x in (self.shares, self._chances))
            part.count = self.count * own.mean()
        return parts

    @cached_property
    def probe(self) -> Batch:
        """One batch on which to compare trees."""
        return self.batch(4000)

    def batch(self, size: float, whole: bool = True) -> Batch:
        """About `size` rows by Poisson sampling, or all of them if that is not many more."""
        count = np.count_nonzero(self.shares)
        if whole and 1.5 * size >= count:
            rows = np.flatnonzero(self.shares)
            return Batch(rows, self.shares[rows] * count, 1.0)
        chances = np.minimum(self._chances * size, 1)
        rows = np.flatnonzero(self.rng.random(len(self)) < chances)
        weights = self.shares[rows] / (chances if whole else self._chances)[rows]
        return Batch(rows, weights * len(rows) / weights.sum(), size / count)

    def jobs(self, batch: Batch, **options: Any) -> list[Callable[[Strand], object]]:
        """One job for each strand, which adds the gradient of its rows' log likelihood."""
        parts = zip(*(np.array_split(x, STRANDS) for x in batch[:2]), strict=True)
        return [
            partial(Strand.sweep, layout=self.layout, batch=rows, weights=weights, **options)
            for rows, weights in parts
        ]

    def log_likelihood(self, tree: Tree, batch: Batch) -> float:
        """The mean over a batch, up to a constant that depends on the rows alone."""
        parameters = Parameters(tree)
        parameters.settle()
        logs = parameters.strands[0].sweep(self.layout, batch.rows)
        return float(np.average(logs, weights=batch.weights))


class Statistics:
    """Running estimates of EM's sufficient statistics, as shares of the rows.

    `joint` belongs to the masses. Each Gaussian has its share `seen`, and those rows' `means` and
    `variances`. An estimate moves towards a batch's only as far as the batch has rows for it, so
    that a rare label does not fade between the batches that hold it.
    """

    def __init__(self, parameters: Parameters, rows: Rows) -> None:
        self._parameters, self._rows, tree = parameters, rows, parameters.tree()
        self.joint = parameters.joint(tree)
        self.means, self.variances = parameters.centres.copy(), parameters.widths**2
        self.seen = np.empty(len(self.means))
        for position, span in parameters.spans.items():
            present = tree.tables[position].dense[0] if position in tree.tables else 1
            self.seen[span] = tree.shares[tree.owners[position]] * present
        self._prior = np.zeros(len(self.joint))
        for key, (_, fallback, background) in parameters.parts.items():
            table, settings = tree.tables[key], rows.settings
            prior = min(settings.fallback_rows, settings.table_fallback_rows / len(table))
            self._prior[fallback] = prior
            overall = table.forward(tree.shares[tree.owners[key]])
            self._prior[background] = prior * (len(table) * overall + 1 / len(overall))
        self._prior[: len(tree.weights)] = 1e-3
        sizes = [span.stop - span.start for span in parameters.spans.values()]
        self._column = np.repeat(np.arange(len(sizes)), sizes)

    def update(self, batch: Batch, patience: float) -> None:
        """Take in a batch. An estimate that expects `patience` of its rows moves halfway."""
        parameters, size = self._parameters, len(batch.rows)
        (first, second, seen), joint = parameters.gathered(self._rows.jobs(batch))

        def rate(shares: Floats) -> Floats:
            return np.asarray((size * shares + batch.seen * patience) / (size * shares + patience))

        self.joint += rate(self.joint) * (np.maximum(joint, 0) / size - self.joint)
        step, seen = rate(self.seen), np.maximum(seen, 1e-9)
        self.seen += step * (seen / size - self.seen)
        step *= seen / size / np.maximum(self.seen, 1e-30)
        shift = first / seen
        variances = parameters.widths**2 * np.maximum(1 + second / seen - shift**2, 1e-3)
        offsets = parameters.centres + parameters.widths * shift - self.means
        self.means += step * offsets
        self.variances += step * (variances + (1 - step) * offsets**2 - self.variances)

    def smoothed(self) -> tuple[Floats, Floats, Floats]:
        """`joint`, `seen` and `variances`, with the priors' imaginary rows added."""
        count, column = self._rows.count, self._column
        seen, prior = np.maximum(self.seen, 1e-30), self._rows.settings.width_rows / count
        typical = np.bincount(column, seen * self.variances) / np.bincount(column, seen)
        variances = (seen * self.variances + prior * typical[column]) / (seen + prior)
        return self.joint + self._prior / count, seen + prior, variances


def improved(tree: Tree, rows: Rows, sizes: Floats, patience: Floats) -> Tree:
    """After a step of EM on a batch of each of these `sizes`."""
    parameters = Parameters(tree)
    statistics = Statistics(parameters, rows)
    for size, own in zip(sizes, patience, strict=True):
        parameters.settle(rows.settings.narrowest)
        statistics.update(rows.batch(size), own)
        joint, _, variances = statistics.smoothed()
        parameters.masses = parameters.normalised(joint)
        parameters.centres, parameters.widths = statistics.means.copy(), np.sqrt(variances)
    parameters.settle(rows.settings.narrowest)
    return parameters.tree()
