"""The counts of groups of rows, and the means of numbers within them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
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

    cost = 1 / 10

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
        sums = moments.partial_sums(components, self.boxes, self.position)[0]
        return (sums - self.centres[:, None] * self.boxes.closed_form(components)) / self.scale

    def integrate(self, mixture: Mixture, points: int = qmc.POINTS) -> tuple[Floats, Floats]:
        components = mixture.components
        sums, error = moments.partial_means(components, self.boxes, self.position)
        masses = self.boxes.closed_form(components) @ mixture.weights
        offsets = sums @ mixture.weights - self.centres * masses
        return offsets / self.scale, error * masses / self.scale

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        name = quote_name(columns[self.position].name)
        offset = f"({name} - {self.centres[index]:.6g}) / {self.scale:.6g}"
        return f"{offset} where {self.boxes.describe(index, columns)}"


@dataclass(frozen=True, eq=False)
class Groups(Functions):
    """Batches of counts and of means, each with the places of its functions.

    Example:
        >>> rows, shares, whole = np.array([[1.0], [5.0]]), np.full(2, 0.5), Boxes(2, {})
        >>> groups = Groups.of(whole, np.array([-1, 0]), {0: (0.0, 1.0)}, rows, shares, 2)
        >>> groups.evaluate(rows).tolist()
        [[1.0, -2.0], [1.0, 2.0]]
    """

    batches: Sequence[tuple[Functions, Ints]]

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
        return sum(len(places) for _, places in self.batches)

    def parts(self) -> Sequence[tuple[Functions, Ints]]:
        return self.batches
