"""Every component's distribution over one column of numbers: a warped Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import normal
from tdl.model.clauses import Clauses, Ranges
from tdl.model.conditional import Conditional
from tdl.model.warp import Warp, unfold
from tdl.schema.columns import Column
from tdl.threads import blocks

# Widths from its centre beyond which a component has no mass that a float64 sum can hold.
REACH = 8.5
_NODES = 128


@dataclass(frozen=True, eq=False)
class Numeric:
    """A cell is missing with probability `missing`, and else is warp(Normal(centre, width)).

    On a stepped column the warp gives a position in steps, which is rounded to the grid; mass
    that falls past a bound of such a column rests on that bound. `centres`, `widths` and `missing`
    have shape (components,). `table` is what `missing` was made from and is saved as, with a
    present cell as its first outcome.

    Example:
        >>> factor = Numeric(Column("x"), Warp.linear(10, 2), np.array([0.0, 1.0]), np.ones(2))
        >>> factor.masses(np.array([-np.inf]), np.array([10.0])).round(3).tolist()
        [[0.5, 0.159]]
    """

    column: Column
    warp: Warp
    centres: Floats
    widths: Floats
    missing: Floats | None = None
    table: Conditional | None = None

    @staticmethod
    def constant(column: Column, value: float, components: int) -> "Numeric":
        """A column that has one value under every component."""
        column = replace(column.plain(), low=value, high=value, atoms=(value,))
        flat = Warp(np.array([0.0, 1.0]), np.array([value, value]))
        return Numeric(column, flat, np.zeros(components), np.ones(components))

    def __len__(self) -> int:
        return len(self.centres)

    def take(self, components: Ints | slice) -> "Numeric":
        """Just these components."""
        missing = None if self.missing is None else self.missing[components]
        centres, widths = self.centres[components], self.widths[components]
        table = self.table and self.table.take(components)
        return replace(self, centres=centres, widths=widths, missing=missing, table=table)

    @property
    def gaussian(self) -> bool:
        """Whether the values, where present, are exactly Gaussian."""
        return self.warp.straight and not self.column.step

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The unfolded scores that hold all the mass."""
        spread = REACH * self.widths
        return float((self.centres - spread).min()), float((self.centres + spread).max())

    @cached_property
    def span(self) -> tuple[float, float]:
        """The folded scores that hold all the mass."""
        low, high = self.warp.limits
        start, end = self.reach
        return max(low, min(start, 2 * high - end)), min(high, max(end, 2 * low - start))

    @cached_property
    def images(self) -> list[tuple[float, float]]:
        """Each (sign, shift) that carries folded scores to unfolded ones with any mass."""
        return self.warp.images(*self.reach) if any(self.warp.mirrored) else [(1.0, 0.0)]

    def values(self, scores: Floats) -> Floats:
        """The column's value at each latent score."""
        column, values = self.column, self.warp.to_values(scores)
        if column.step:
            values = column.grid(np.rint(values))
        bounded = column.low > -np.inf or column.high < np.inf
        return np.asarray(np.clip(values, column.low, column.high) if bounded else values)

    def probabilities(self, clauses: Clauses) -> Floats:
        """Shape (clauses, components)."""
        assert isinstance(clauses, Ranges)
        masses = self.masses(clauses.low, clauses.high)
        if self.missing is not None:
            masses[clauses.missing] += self.missing
        return masses

    def masses(self, low: Floats, high: Floats) -> Floats:
        """P(low <= x <= high), shape (ranges, components)."""
        return self.score_masses(*score_intervals(self.column, self.warp, low, high))

    def score_masses(self, start: Floats, end: Floats) -> Floats:
        """P(the cell is present and its folded score is from start to end), in the same shape."""
        return self._present(self._folded(normal.mass, np.add, start, end))

    def densities(self, cells: Floats) -> Floats:
        """Shape (cells, components), for cells that are present."""
        return self._present(self._at(cells, normal.mass, normal.density, logs=False))

    def log_densities(self, cells: Floats, exact: bool = False) -> Floats:
        """The log of `densities`, finite wherever the column can have a value.

        Unless `exact`, which is slower, a component far under the cell's best may be overstated.
        """
        if exact or self.gaussian:
            logs = self._at(cells, normal.log_mass, normal.log_density, logs=True)
        else:
            direct = self._at(cells, normal.mass, normal.density, logs=False)
            far = direct.max(axis=1) < 1e-30
            logs = np.log(np.maximum(direct, 1e-300, out=direct), out=direct)
            logs[far] = self._at(cells[far], normal.log_mass, normal.log_density, logs=True)
        if self.missing is not None:
            with np.errstate(divide="ignore"):
                logs += np.log1p(-self.missing)
        return logs

    def cells(self, components: Ints, uniforms: Floats) -> Floats:
        """One cell from each named component."""
        shares = uniforms
        if self.missing is not None:
            gap = self.missing[components]
            shares = (uniforms - gap) / np.where(gap < 1, 1 - gap, 1)
        values = self.values(normal.scores(shares, components, self.centres, self.widths))
        return values if self.missing is None else np.where(shares < 0, np.nan, values)

    def cells_within(
        self, components: Ints, uniforms: Floats, clauses: Clauses, which: Ints
    ) -> Floats:
        """One cell from each named component, given the clause that `which` names for it."""
        assert isinstance(clauses, Ranges)
        centres, widths = self.centres[components], self.widths[components]
        gap = np.zeros(1) if self.missing is None else self.missing[components]
        start, end = score_intervals(self.column, self.warp, clauses.low, clauses.high)
        pieces = []
        for image in self.images:
            first, last = ((x[which] - centres) / widths for x in unfold(start, end, *image))
            # An interval above the centre is mirrored below it, where small masses are precise.
            side = np.where(first > 0, -1, 1)
            under, over = normal.cdf(side * first), normal.cdf(side * last)
            pieces.append((side, np.minimum(under, over), np.abs(over - under)))
        # The ways to meet the clause are laid end to end: a missing cell, then each image.
        absent = gap * clauses.missing[which]
        left = uniforms * (absent + (1 - gap) * sum(piece for *_, piece in pieces)) - absent
        left /= np.where(gap < 1, 1 - gap, 1)
        sides, shares = np.full((2, len(components)), np.nan)
        for side, under, piece in pieces:
            here = (left >= 0) & (piece > 0)
            sides[here], shares[here] = side[here], (under + np.minimum(left, piece))[here]
            left -= piece
        values = self.values(centres + widths * sides * normal.quantile(shares))
        low, high = clauses.low, clauses.high
        if (column := self.column).step:
            low, high = np.ceil(column.steps(low)), np.floor(column.steps(high))
            low, high = column.grid(low), column.grid(high)
        return np.asarray(np.clip(values, low[which], high[which]))

    @cached_property
    def gaussian_moments(self) -> tuple[Floats, Floats]:
        """The mean and variance of a Gaussian that stands in for each component's values.

        They are exact for a Gaussian column. Elsewhere they leave out the far tails, which
        matter little to a probability but would rule a true variance.
        """
        if self.gaussian:
            slope = self.warp.slopes(self.warp.values[:1])
            return self.warp.to_values(self.centres), (self.widths / slope) ** 2
        means, variances = np.empty((2, len(self)))
        nodes = normal.quantile((np.arange(_NODES) + 0.5) / _NODES)
        nodes /= nodes.std()
        for part in blocks(len(self), 512):
            values = self.values(self.centres[part, None] + self.widths[part, None] * nodes)
            means[part], variances[part] = values.mean(axis=1), values.var(axis=1)
        return means, variances

    def gaussian_approximation(self) -> "Numeric":
        """The plain Gaussians that have `gaussian_moments`."""
        means, variances = self.gaussian_moments
        column = Column(self.column.name, gaps=self.column.gaps)
        return Numeric(column, Warp.linear(0.0, 1.0), means, np.sqrt(variances), self.missing)

    def _present(self, matrix: Floats) -> Floats:
        if self.missing is not None:
            matrix *= 1 - self.missing
        return matrix

    def _folded(
        self, measure: Callable[..., Floats], add: np.ufunc, start: Floats, end: Floats
    ) -> Floats:
        images = (unfold(start, end, sign, shift) for sign, shift in self.images)
        return reduce(add, (measure(*image, self.centres, self.widths) for image in images))

    def _at(
        self, cells: Floats, mass: Callable[..., Floats], density: Callable[..., Floats], logs: bool
    ) -> Floats:
        """The density of each cell given that it is present, or its log."""
        start, end, scale = cell_scores(self.column, self.warp, cells)
        add = np.logaddexp if logs else np.add
        parts = []
        if (wide := start < end).any():
            parts.append((wide, self._folded(mass, add, start[wide], end[wide])))
        if not wide.all():
            images = (sign * start[~wide] + shift for sign, shift in self.images)
            parts.append(
                (~wide, reduce(add, (density(z, self.centres, self.widths) for z in images)))
            )
        if len(parts) == 1:
            matrix = parts[0][1]
        else:
            matrix = np.empty((len(cells), len(self)))
            for rows, part in parts:
                matrix[rows] = part
        with np.errstate(divide="ignore"):
            if logs:
                matrix += np.log(scale)[:, None]
            else:
                matrix *= scale[:, None]
        return matrix


def score_intervals(column: Column, warp: Warp, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The folded scores whose values lie from low to high; an empty range has start == end."""
    least, most = column.low, column.high
    if column.step:
        steps = column.steps(np.concatenate([[least], low, [most], high])).reshape(2, -1)
        first, last = np.ceil(steps[0]) - 0.5, np.floor(steps[1]) + 0.5
        least, low, most, high = first[0], first[1:], last[0], last[1:]
        empty = (low >= high) | (low >= most) | (high <= least)
    else:
        empty = (low > high) | (low > most) | (high < least)
        if (points := low == high).any():
            empty |= points & ~np.isin(low, warp.atoms)
    # A real range runs up to the next float, so that no mass falls between it and its complement.
    past = high if column.step else np.nextafter(high, np.inf)
    start, end = warp.to_scores(np.array([low, past]), "left")
    start[low <= least], end[high >= most] = warp.limits
    empty |= start >= end
    start[empty] = end[empty] = 0
    return start, end


def cell_scores(column: Column, warp: Warp, cells: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cell's scores and a scale: its density is scale * their mass.

    A cell without mass of its own has start == end, and scale multiplies the score's density.
    The scale is 0 for a value that the column cannot take.
    """
    start, end = score_intervals(column, warp, cells, cells)
    if column.step:
        return start, end, np.where(start < end, 1 / column.step, 0.0)
    atom = np.isin(cells, warp.atoms)
    possible = (cells >= column.low) & (cells <= column.high) & np.isfinite(cells)
    cells = np.where(possible, cells, warp.values[0])
    point = np.nan_to_num(warp.to_scores(cells, "right"))
    scale = np.where(atom, 1.0, warp.slopes(cells)) * possible
    return np.where(atom, start, point), np.where(atom, end, point), scale
