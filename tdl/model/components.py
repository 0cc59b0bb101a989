"""Product components, and a mixture of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model.categorical import Categorical
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer
from tdl.model.warp import Warp
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

Factor: TypeAlias = Numeric | Categorical


@dataclass(frozen=True, eq=False)
class Components:
    """Normalised distributions, each a product over the columns of one factor apiece."""

    factors: tuple[Factor, ...]

    @staticmethod
    def gaussians(columns: Sequence[Column], centres: Floats, widths: Floats) -> "Components":
        """Diagonal Gaussians in the columns' own units, from (components, columns) arrays.

        The columns become plain reals: their steps, bounds and gaps are not kept.
        """
        centres, widths = (np.array(x.T, float) for x in np.broadcast_arrays(centres, widths))
        parts = zip(
            columns, np.ascontiguousarray(centres), np.ascontiguousarray(widths), strict=True
        )
        same = Warp.linear(0.0, 1.0)
        return Components(tuple(Numeric(Column(c.name), same, mu, sd) for c, mu, sd in parts))

    def __len__(self) -> int:
        return len(self.factors[0])

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(factor.column for factor in self.factors)

    def take(self, components: Ints | slice) -> "Components":
        return Components(tuple(factor.take(components) for factor in self.factors))

    def numeric(self, position: int) -> Numeric:
        factor = self.factors[position]
        assert isinstance(factor, Numeric)
        return factor

    def gaussian_approximation(self, positions: Sequence[int]) -> "Components":
        """These components, with Gaussians in place of the numeric factors at `positions`."""
        factors = list(self.factors)
        for position in positions:
            factor = self.numeric(position)
            means, variances = factor.gaussian_moments
            column = Column(factor.column.name, gaps=factor.column.gaps)
            factors[position] = Numeric(
                column, Warp.linear(0.0, 1.0), means, np.sqrt(variances), factor.missing
            )
        return Components(tuple(factors))

    def log_densities(
        self, values: Floats, *, score_gaps: bool = False, exact: bool = False
    ) -> Floats:
        """Shape (rows, components). A missing cell is integrated out, or scored as missing."""
        logs = np.zeros((len(values), len(self)))

        def fill(rows: slice) -> None:
            for factor, cells in zip(self.factors, values[rows].T, strict=True):
                distinct, line = np.unique(cells, return_inverse=True)
                table = factor.log_densities(distinct[~np.isnan(distinct)], exact)
                if len(table) < len(distinct):
                    gap = factor.missing if score_gaps else None
                    with np.errstate(divide="ignore"):
                        table = np.vstack(
                            [table, np.zeros(len(self)) if gap is None else np.log(gap)]
                        )
                logs[rows] += table[line]

        in_parallel(fill, blocks(len(values), max(16, 400_000 // len(self))))
        return logs

    def rows(self, components: Ints, uniforms: Floats, needed: Sequence[int]) -> Floats:
        """A row from each named component by (needed, rows) uniforms; other columns are missing."""
        values = np.full((len(self.factors), len(components)), np.nan)
        for position, shares in zip(needed, uniforms, strict=True):
            values[position] = self.factors[position].cells(components, shares)
        return values.T


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with weights that add to 1. With a `quantizer`, every parameter lies on its grid.

    `clouds` keeps what `qmc.replicates` has drawn.
    """

    components: Components
    weights: Floats
    quantizer: Quantizer | None = None
    clouds: dict[int, tuple[set[int], list[Floats]]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.components.columns

    def compact(self) -> "Mixture":
        """The same distribution as it is saved: quantized, and with no idle components."""
        weights = (
            self.weights if self.quantizer is None else self.quantizer.round_weights(self.weights)
        )
        kept = np.flatnonzero(weights > 0)
        if self.quantizer is not None:
            kept = kept[np.argsort(weights[kept], kind="stable")]
        weights = weights[kept] / weights[kept].sum()
        return replace(self, components=self.components.take(kept), weights=weights)

    def marginal(self, positions: Sequence[int]) -> "Mixture":
        factors = tuple(self.components.factors[position] for position in positions)
        return replace(self, components=Components(factors))
