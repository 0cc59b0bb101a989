"""The counts of groups of rows, and the means of numbers within them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events import moments
from tdl.events.boxes import Boxes
from tdl.events.cross_tabs import group_variances
from tdl.events.functions import Functions
from tdl.language.quoting import quote_name
from tdl.model import qmc
from tdl.model.clauses import Ranges, intersected
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.schema.columns import Column


@dataclass(frozen=True, eq=False)
class GroupMeans(Functions):
    """Function f is (x - centres[f]) / scale in box f, and 0 elsewhere. x is present in each box.

    Its expectation is 0 where the group's mean is its centre. `spreads` are the variances.
    """

    boxes: Boxes
    position: int
    centres: Floats
    scale: float
    spreads: Floats

    @staticmethod
    def of(
        boxes: Boxes,
        position: int,
        origin: float,
        scale: float,
        values: Floats,
        shares: Floats,
        rows: float,
    ) -> "GroupMeans":
        """Centred on the means of these `values`, which stand for `rows` observations."""
        every, endless = np.arange(boxes.count), np.full(boxes.count, np.inf)
        present = [Ranges(every, -endless, endless, every < 0)]
        own = intersected(*present, *filter(None, [boxes.clauses.get(position)]))
        boxes = replace(boxes, clauses={**boxes.clauses, position: own})
        scores = np.nan_to_num((values[:, position] - origin) / scale)
        sums = np.array([boxes.totals(values, shares * scores**power) for power in range(3)])
        means, spreads = group_variances(sums, scores.min(keepdims=True), rows)
        return GroupMeans(boxes, position, origin + scale * means, scale, spreads)

    def __len__(self) -> int:
        return self.boxes.count

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return self.boxes.needs(columns)

    def variances(self, values: Floats, shares: Floats, means: Floats) -> Floats:
        return self.spreads

    def evaluate(self, values: Floats) -> Floats:
        offsets = np.nan_to_num(values[:, self.position, None] - self.centres)
        return np.asarray(self.boxes.evaluate(values) * offsets / self.scale)

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        origin = float(np.median(self.centres))
        offsets = np.nan_to_num(values[:, self.position] - origin)
        sums = self.boxes.totals(values, offsets if weights is None else offsets * weights)
        return (sums + (origin - self.centres) * self.boxes.totals(values, weights)) / self.scale

    def expectations(self, components: Components) -> Floats:
        sums = moments.partial_means(components, self.boxes, self.position)[0]
        return (sums - self.centres[:, None] * self.boxes.closed_form(components)) / self.scale

    def integrate(self, mixture: Mixture, points: int = qmc.POINTS) -> tuple[Floats, Floats]:
        return self.expectations(mixture.components) @ mixture.weights, np.zeros(len(self))

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        name = quote_name(columns[self.position].name)
        offset = f"({name} - {self.centres[index]:.6g}) / {self.scale:.6g}"
        return f"{offset} where {self.boxes.describe(index, columns)}"


@dataclass(frozen=True, eq=False)
class Groups(Functions):
    """Batches of counts and of means, each with the places of its functions."""

    batches: Sequence[tuple[Functions, Ints]]

    cost = 1 / 10

    @staticmethod
    def of(
        boxes: Boxes,
        numbers: Ints,
        scales: Mapping[int, tuple[float, float] | None],
        values: Floats,
        shares: Floats,
        rows: float,
    ) -> "Groups":
        """Function f is the mean in box f of the column `numbers[f]`, or for -1 its count."""
        batches: list[tuple[Functions, Ints]] = []
        for position in np.unique(numbers).tolist():
            own = boxes.take(places := np.flatnonzero(numbers == position))
            if scale := scales.get(position):
                batches.append((GroupMeans.of(own, position, *scale, values, shares, rows), places))
            else:
                batches.append((own, places))
        return Groups(batches)

    def __len__(self) -> int:
        return len(self._where)

    @cached_property
    def _where(self) -> list[tuple[Functions, int]]:
        found = {f: (part, n) for part, own in self.batches for n, f in enumerate(own.tolist())}
        return [found[function] for function in range(len(found))]

    def parts(self) -> Sequence[tuple[Functions, Ints]]:
        return self.batches

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return sorted({position for part, _ in self.batches for position in part.needs(columns)})

    def counts(self) -> Bools:
        return self._joined([1.0 * part.counts() for part, _ in self.batches]) > 0

    def variances(self, values: Floats, shares: Floats, means: Floats) -> Floats:
        return self._joined([p.variances(values, shares, means[own]) for p, own in self.batches])

    def evaluate(self, values: Floats) -> Floats:
        return self._joined([part.evaluate(values).T for part, _ in self.batches], len(values)).T

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        part, place = self._where[index]
        return part.describe(place, columns)
