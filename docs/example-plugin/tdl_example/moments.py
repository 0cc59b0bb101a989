from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import DrawnTouchstone, Floats, Functions, Table, location_and_scale, option


@dataclass(frozen=True, eq=False)
class Monomials(Functions):
    positions: list[int]
    centres: Floats
    scales: Floats
    factors: np.ndarray  # (degree, functions): a column's place, or the last for the constant 1

    def __len__(self) -> int:
        return self.factors.shape[1]

    def evaluate(self, values: Floats) -> Floats:
        scores = np.nan_to_num((values[:, self.positions] - self.centres) / self.scales)
        scores = np.column_stack([scores, np.ones(len(values))])
        return np.prod([scores[:, places] for places in self.factors], axis=0)


@dataclass(frozen=True)
class Moments(DrawnTouchstone):
    """Products of standardised columns: means, covariances, skews and so on."""

    name: ClassVar[str] = "moments"
    degree: int = option(2, doc="The most factors in a product.", least=1, most=6)

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Monomials:
        positions = self.positions(table, numeric=True)
        centres, scales = np.array([location_and_scale(table, p) for p in positions]).T
        factors = rng.integers(len(positions) + 1, size=(self.degree, count))
        return Monomials(positions, centres, scales, factors)
