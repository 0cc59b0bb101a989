"""The counts of groups of rows, and the means of numbers within them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import moments
from tdl.events.boxes import Boxes
from tdl.events.cross_tabs import group_variances, standard_units
from tdl.events.functions import Functions
from tdl.events.sums import Sums
from tdl.language.quoting import quote_name
from tdl.model import qmc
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
        origin, positions = float(np.median(self.centres)), np.full(len(self), self.position)
        own = Sums(self.boxes.clauses, positions, {self.position: origin})
        counts, sums = own.totals(values, weights).reshape(2, -1)
        return np.asarray((sums + (origin - self.centres) * counts) / self.scale)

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
        scaled = {
            p: standard_units(values[:, p], *own)
            for p in np.unique(numbers).tolist()
            if (own := scales.get(p))
        }
        averaged, width = np.where(np.isin(numbers, list(scaled)), numbers, -1), values.shape[1]
        boxes, scores = boxes.present(averaged), np.zeros(values.shape)
        for position, (origin, scale) in scaled.items():
            scores[:, position] = np.nan_to_num((values[:, position] - origin) / scale)
        # A power of each column's scores is summed as a further column of the rows.
        further = np.where(averaged < 0, -1, width + averaged)
        sums = Sums(boxes.clauses, further, {width + position: 0.0 for position in scaled})
        first, second = (sums.totals(np.hstack([values, scores**n]), shares) for n in (1, 2))
        powers = np.r_[first, second[len(numbers) :]].reshape(3, -1)
        batches: list[tuple[Functions, Ints]] = []
        by_count, by_sum = np.ones((2, len(numbers)))
        for position in np.unique(numbers).tolist():
            part = boxes.take(places := np.flatnonzero(numbers == position))
            if position not in scaled:
                batches.append((part, places))
                continue
            (origin, scale), least = scaled[position], scores[:, position].min(keepdims=True)
            means, spreads = group_variances(powers[:, places], least, rows)
            centres, by_count[places], by_sum[places] = origin + scale * means, -means, 1 / scale
            batches.append((GroupMeans(part, position, centres, scale, spreads), places))
        origins = {position: origin for position, (origin, _) in scaled.items()}
        return _InOnePass(batches, Sums(boxes.clauses, averaged, origins), by_count, by_sum)

    def __len__(self) -> int:
        return sum(len(places) for _, places in self.batches)

    def parts(self) -> Sequence[tuple[Functions, Ints]]:
        return self.batches


@dataclass(frozen=True, eq=False)
class _InOnePass(Groups):
    """Sorting the rows costs more than counting them, so the parts share a pass.

    Function f is its box's count times `by_count[f]`, plus its sum times `by_sum[f]`.
    """

    sums: Sums
    by_count: Floats
    by_sum: Floats

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        counts, sums = self.sums.totals(values, weights).reshape(2, -1)
        return np.asarray(counts * self.by_count + sums * self.by_sum)
