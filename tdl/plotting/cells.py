"""How a column is cut up for a picture, and the mass that a density gives each piece."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import formulas
from tdl.events.conditioning import Conditioned
from tdl.events.formulas import Formula, InRange, InSet
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.query.view import View
from tdl.schema.columns import Column, spell

_BINS = 240
_SAMPLED = 8000
MOST_BARS = 20
# A grid point of a long grid with this share of the mass is drawn like an atom.
_SPIKE = 0.15


@dataclass(frozen=True, eq=False)
class Cells:
    """A number's bins between `edges`, or else some `codes` of a category's levels.

    `atoms` are the values between the edges that have mass of their own. With `log`, the bins are
    about even in their logs.
    """

    position: int
    column: Column
    edges: Floats
    codes: Ints
    atoms: tuple[float, ...] = ()
    log: bool = False

    def __len__(self) -> int:
        return len(self.edges) - 1 if self.column.numeric else len(self.codes)

    @property
    def centres(self) -> Floats:
        low, high = self.edges[:-1], self.edges[1:]
        return np.asarray(np.sqrt(low * high) if self.log else (low + high) / 2)

    def widths(self, edges: Floats) -> Floats:
        """Of bins along this column's axis, which on a log axis are in powers of ten."""
        return np.diff(np.log10(edges) if self.log else edges)

    @property
    def discrete(self) -> bool:
        """Whether each cell is one value, and they are few enough to name."""
        few = len(self) == 1 or (bool(self.column.step) and len(self) <= MOST_BARS // 2)
        return not self.column.numeric or few

    @property
    def names(self) -> list[str]:
        if self.column.numeric:
            return [value_name(self.column, centre, 10) for centre in self.centres]
        return [spell(self.column.levels[code]) for code in self.codes]

    def coarser(self, most: int) -> "Cells":
        """With neighbouring bins joined, until there are at most `most`."""
        if not self.column.numeric or len(self) <= most:
            return self
        each = math.ceil(len(self) / most)
        if self.log:
            return replace(self, edges=np.r_[self.edges[:-1:each], self.edges[-1]])
        width = (self.edges[1] - self.edges[0]) * each
        edges = self.edges[0] + width * np.arange(math.ceil(len(self) / each) + 1)
        return replace(self, edges=edges)

    def index(self, values: Floats) -> Ints:
        """The cell that holds each row, or -1."""
        cells = values[:, self.position]
        if self.column.numeric:
            found = np.searchsorted(self.edges, cells, "right") - 1
            found[cells == self.edges[-1]] -= 1
            return np.where(found < len(self), found, -1)
        places = np.full(len(self.column.levels) + 1, -1)
        places[self.codes] = np.arange(len(self.codes))
        return np.asarray(places[np.nan_to_num(cells, nan=-1).astype(int)])

    def clauses(self) -> Clauses:
        box, never = np.arange(len(self)), np.zeros(len(self), bool)
        if not self.column.numeric:
            return Choices.listing(self.column, box, box, self.codes, never)
        tops = np.r_[np.nextafter(self.edges[1:-1], -np.inf), self.edges[-1]]
        return Ranges(box, self.edges[:-1], tops, never)

    def events(self) -> list[Formula]:
        if isinstance(clauses := self.clauses(), Ranges):
            ends = zip(clauses.low.tolist(), clauses.high.tolist(), strict=True)
            return [InRange(self.position, low, high) for low, high in ends]
        return [InSet(self.position, frozenset([code])) for code in self.codes.tolist()]


def value_name(column: Column, value: float, digits: int) -> str:
    """A value as a picture writes it."""
    if not column.dated and not column.offset:
        return f"{value + 0.0:.{digits}g}"
    if column.step:
        value = float(column.grid(np.rint(column.steps(np.array(value)))))
    return column.format(value)


def cells_of(view: View, positions: Sequence[int], log: bool = False) -> list[Cells]:
    """Cells that span nearly all of each column's mass, but not its far outliers."""
    sample = Conditioned(view.mixture, view.condition).sample(_SAMPLED, np.random.default_rng(0))
    found = []
    for position in positions:
        column, values = view.mixture.columns[position], sample[:, position]
        values = values[~np.isnan(values)]
        if column.numeric:
            cells = _bins(position, column, values if len(values) else np.zeros(1))
            found.append(_log_bins(cells, values) if log else cells)
            continue
        codes = np.arange(len(column.levels))
        if len(codes) > MOST_BARS:
            counts = np.bincount(values.astype(int), minlength=len(codes))
            # The sample is too small to put the commonest levels in their order.
            codes = np.argsort(-counts, kind="stable")[: 2 * MOST_BARS]
            masses = view.probabilities([InSet(position, frozenset([x])) for x in codes.tolist()])
            codes = codes[np.argsort(-masses[0], kind="stable")[:MOST_BARS]]
        found.append(Cells(position, column, np.empty(0), codes))
    return found


def _bins(position: int, column: Column, values: Floats) -> Cells:
    distinct, counts = np.unique(values, return_counts=True)
    heavy = distinct[counts >= _SPIKE * len(values)]
    atoms = heavy if column.step else np.intersect1d(column.atoms, distinct)
    rest = values[~np.isin(values, atoms)]
    low, high = _span(rest if len(rest) >= 20 else values)
    low, high = min([low, *heavy]), max([high, *heavy])
    if column.step:
        first, last = np.rint(column.steps(np.array([low, high])))
        # The edges are padded only where the grid is too fine to show point by point.
        pad = (last - first) // 25
        ends = np.clip(
            [first - pad, last + pad], *column.steps(np.array([column.low, column.high]))
        )
        first, last = np.ceil(ends[0]), np.floor(ends[1])
        each = math.ceil((last - first + 1) / _BINS)
        steps = first - 0.5 + each * np.arange(math.ceil((last - first + 1) / each) + 1)
        edges = column.cut(steps - 0.5)
        atoms = atoms[: len(atoms) * (last - first >= 2 * MOST_BARS)]
    elif high - low > 1e-12 * abs(high):
        pad = (high - low) / 25
        edges = np.linspace(max(low - pad, column.low), min(high + pad, column.high), _BINS + 1)
    else:
        edges, atoms = low + np.array([-0.5, 0.5]) * max(1.0, 1e-9 * abs(low)), atoms[:0]
    shown = atoms[(atoms >= edges[0]) & (atoms <= edges[-1])]
    return Cells(position, column, edges, np.empty(0, int), tuple(shown.tolist()))


def _log_bins(cells: Cells, values: Floats) -> Cells:
    """The same cells, unless the column is positive but for any zeros, and has many values."""
    column, positive = cells.column, values[values > 0]
    if cells.discrete or column.dated or column.offset or len(positive) < 20:
        return cells
    low, high = np.quantile(positive, [0.0005, 0.9995])
    if np.mean(values < 0) > 0.005 or not low < high:
        return cells
    pad = (high / low) ** (1 / 25)
    edges = np.geomspace(max(low / pad, column.low), min(high * pad, column.high), _BINS + 1)
    if column.step:
        steps = np.unique(np.rint(column.steps(edges)))
        edges = column.cut(np.r_[steps[0] - 1, steps])
        edges = edges[edges > 0]
    atoms = tuple(atom for atom in cells.atoms if edges[0] <= atom <= edges[-1])
    return replace(cells, edges=edges, atoms=atoms, log=True)


def _span(values: Floats) -> tuple[float, float]:
    """The range of all but the last few values, once those far from the bulk are set aside."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    if (reach := 1.5 * (high - low)) > 0:
        values = values[(values >= low - reach) & (values <= high + reach)]
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    return float(low), float(high)


def joint_masses(view: View, first: Cells, second: Cells) -> Floats:
    """Shape (first's cells, second's cells): exact, or under a condition counted on a sample."""
    masses = np.zeros((len(first), len(second)))
    if view.condition == formulas.ALWAYS:
        return view.mixture.cross_tab(
            first.position, first.clauses(), second.position, second.clauses()
        )
    from scipy.ndimage import gaussian_filter

    within = Conditioned(view.mixture, view.condition)
    sample = np.concatenate(within.replicates([first.position, second.position]))
    across, up = first.index(sample), second.index(sample)
    inside = (across >= 0) & (up >= 0)
    np.add.at(masses, (across[inside], up[inside]), 1 / len(sample))
    return np.asarray(gaussian_filter(masses, [0.8 * (not c.discrete) for c in (first, second)]))
