"""One kernel on each row, for columns of every type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tdl.api import (
    LIKELIHOOD_ENTRIES,
    Basis,
    Categorical,
    Column,
    Components,
    Factor,
    Floats,
    Ints,
    Numeric,
    Quadratic,
    Table,
    Warp,
    location_and_scale,
    sample_rows,
    spiking_steps,
)
from tdl_families.gaussian_kernel import flushed_exp, log_kernel_among
from tdl_families.row_labels import labels, representatives

# Each level has a kernel with a mass for every level, so the cost is their square.
MOST_LEVELS = 1000
# A step under this share of the column's scale is rounding, not structure.
_FINE_STEP = 1 / 30
# Kernels this many widths apart do not overlap in float64.
_APART = 40.0
# A knot farther than so many deviations cannot place the rows precisely, so one is added there.
_REMOTE = 1e4


@dataclass(frozen=True, eq=False)
class RowKernels:
    """Kernels of any width on the rows of `table`.

    `units` are their factors before a width is chosen, and `fine` the rows' continuous values.
    """

    table: Table
    units: tuple[Factor, ...]
    fine: Floats

    @staticmethod
    def on(table: Table, standardize: bool, spikes: bool = True) -> "RowKernels":
        """With `spikes`, a row on a grid value that stands out keeps its mass on that value."""
        units: list[Factor] = []
        fine = []
        for position, column in enumerate(table.columns):
            cells = table.values[:, position]
            if not column.numeric:
                codes = column.states(cells)
                shares = np.bincount(codes, table.shares, column.state_count)
                shares += 1e-9 * (shares == 0)
                units.append(Categorical(column, shares[:, None] / shares.sum(), codes))
                continue
            centre, scale = location_and_scale(table, position)
            held = spiking_steps(table, position) if spikes else np.empty(0)
            units.append(_unit_kernels(column, cells, centre, scale if standardize else 1.0, held))
            if column.step < _FINE_STEP * scale:
                lumps = [*column.atoms, *column.grid(held)]
                fine.append(np.where(np.isin(cells, lumps), np.nan, cells))
        return RowKernels(table, tuple(units), np.array(fine).reshape(-1, len(table.values)).T)

    def take(self, rows: Ints) -> "RowKernels":
        units = tuple(unit.take(rows) for unit in self.units)
        return RowKernels(self.table.take(rows), units, self.fine[rows])

    def merged(self) -> "RowKernels":
        """Equal rows as one, which changes a problem's size and not its answer."""
        label = labels(self.table.values)
        first = representatives(label)
        if len(first) == len(label):
            return self
        kernels = self.take(first)
        return replace(
            kernels,
            table=kernels.table.reweighted(np.bincount(label, self.table.shares).astype(float)),
        )

    def basis(
        self, bandwidth: float, blur: float, cap: float | None, notes: tuple[str, ...]
    ) -> Basis:
        """`cap` limits each weight to that multiple of its row's share."""
        shares = self.table.shares
        return RowBasis(
            self.components(bandwidth, blur),
            shares,
            cap=None if cap is None else cap * shares,
            norm=self.norm(bandwidth),
            holds_rows=True,
            settings={"bandwidth": bandwidth, **({"category blur": blur} if blur > 1e-6 else {})},
            notes=notes,
            kernels=self,
        )

    def components(self, bandwidth: float, blur: float) -> Components:
        """A share `blur` of each kernel's category, or of its gap, is drawn from all the rows."""
        factors: list[Factor] = []
        for unit in self.units:
            if isinstance(unit, Categorical):
                factors.append(
                    replace(unit, masses=blur * unit.masses + (1 - blur) * np.eye(len(unit.masses)))
                )
                continue
            # Past this width, a kernel between two mirrors is flat.
            widest = 1.5 * float(np.diff(unit.warp.limits)[0])
            widths = np.fmin(unit.widths, min(bandwidth, widest))
            if unit.missing is not None:
                widths = np.where(unit.missing > 0, unit.widths, widths)
            gaps = unit.missing
            gaps = None if gaps is None else (1 - blur) * gaps + blur * (self.table.shares @ gaps)
            factors.append(replace(unit, widths=widths, missing=gaps))
        return Components(tuple(factors))

    def ties(self) -> Ints:
        """A label that rows share when they tie on continuous values, and so leave together."""
        loose = np.isnan(self.fine).all(axis=1)
        alone = np.where(loose, np.arange(len(self.fine)), -1)
        return labels(np.column_stack([self.fine, alone]))

    def remaining(self, rows: Ints) -> Floats:
        """Shape (rows, kernels): the part of each kernel that is left when a row is left out.

        A row that is one of several repeats, and ties with no other, leaves the rest behind.
        """
        ties, loose = self.ties(), np.isnan(self.fine[rows]).all(axis=1)
        remaining: Floats = (ties[rows, None] != ties).astype(float)
        remaining[np.arange(len(rows)), rows] = loose * (1 - 1 / self.table.repeats[rows])
        return remaining

    def norm(self, bandwidth: float) -> Quadratic:
        """The Gaussian kernel between rows, times exp(-1) for each category that differs."""
        codes = [unit.index for unit in self.units if isinstance(unit, Categorical)]

        @cache
        def between() -> Callable[[Ints, Ints | slice], Floats]:
            places = [_places(unit, bandwidth) for unit in self.units if isinstance(unit, Numeric)]
            return log_kernel_among(np.array(places).reshape(-1, len(self.table.values)).T)

        def block(rows: Ints | None, columns: Ints) -> Floats:
            part = slice(None) if rows is None else rows
            # Built with the few columns first, since NumPy is quickest along a long last axis.
            exponent = between()(columns, part)
            for own in codes:
                assert own is not None
                exponent -= own[columns, None] != own[part]
            return flushed_exp(exponent).T

        return Quadratic(block)


@dataclass(frozen=True, eq=False)
class RowBasis(Basis):
    """Components on the rows of `kernels`, whose likelihood leaves each row's own out."""

    kernels: RowKernels | None = None

    def distinct(self, positions: Sequence[int]) -> tuple[Basis, Ints | None]:
        assert self.kernels is not None
        label = labels(self.kernels.table.values[:, list(positions)])
        chosen = representatives(label)
        return Basis(self.components.take(chosen), self.start[chosen]), label

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        assert self.kernels is not None
        table = self.kernels.table
        rows = sample_rows(table, LIKELIHOOD_ENTRIES // len(self.components), rng)
        logs = self.components.log_densities(table.values[rows], score_gaps=True)
        remaining = self.kernels.remaining(rows)
        remaining /= np.maximum(remaining @ table.shares, 1e-12)[:, None]
        with np.errstate(divide="ignore"):
            logs += np.log(remaining, out=remaining)
        return logs, table.shares[rows]


def sampling_notes(used: int, table: Table) -> tuple[str, ...]:
    return (f"the kernels sit on {used:,} of the {table.rows:,} rows",) * (used < table.rows)


def _places(unit: Numeric, bandwidth: float) -> Floats:
    """Positions in widths, with missing cells together, apart from every value."""
    places = unit.centres / bandwidth
    places = places - np.median(places)
    return (
        places
        if unit.missing is None
        else np.where(unit.missing > 0, places.max() + _APART, places)
    )


def _unit_kernels(
    column: Column, cells: Floats, centre: float, scale: float, spikes: Floats
) -> Numeric:
    """The kernels, with a width of NaN wherever it is the bandwidth.

    A bound is a mirror. An atom is a short flat stretch, which its rows' narrow kernels fill.
    """
    low, high, atom = column.low, column.high, np.isin(cells, column.atoms)
    if column.step:
        centre, low, high = column.steps(np.array([centre, low, high]))
        low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
        cells, scale = column.steps(cells), scale / column.step
    gaps = np.isnan(cells)
    mirrored = (bool(np.isfinite(low)), bool(np.isfinite(high)))
    # The fewer rows that could leak into an atom's stretch, the longer it may be.
    stretch = 0.002 / max((1 - atom.sum() / max((~gaps).sum(), 1)) ** 2, 0.001)
    knots = sorted({*column.atoms, *(end for end in (low, high) if np.isfinite(end))})
    warp = Warp.linear(centre, scale)
    if knots:
        nearer = (centre - _REMOTE * scale, centre + _REMOTE * scale)
        first, last = min(knots[0], centre), max(knots[-1], centre)
        knots = sorted({*knots, *(x for x in nearer if first < x < last)})
        knots = (
            [knots[0] - scale] * (not mirrored[0]) + knots + [knots[-1] + scale] * (not mirrored[1])
        )
        values = np.sort([*knots, *column.atoms])
        scores = (values - centre) / scale + stretch * np.r_[0, np.cumsum(np.diff(values) == 0)]
        warp = Warp(scores, values, mirrored)
    filled = np.where(gaps, centre, cells)
    centres = (warp.to_scores(filled, "left") + warp.to_scores(filled, "right")) / 2
    if low == high:
        centres = np.full(len(cells), warp.scores.mean())
    spread = min(
        float(centres[~gaps].std()) if (~gaps).any() else 1.0, float(np.diff(warp.limits)[0])
    )
    widths = np.select(
        [atom, np.isin(cells, spikes), gaps], [stretch / 8, 0.15 / scale, spread or 1e-3], np.nan
    )
    return Numeric(column, warp, centres, widths, gaps.astype(float) if column.gaps else None)
