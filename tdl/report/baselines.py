"""Simple summaries that are given as many bytes as the model."""

import warnings
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from tdl.arrays import Floats
from tdl.fitting.drawing import Counted
from tdl.model import normal
from tdl.model.categorical import Categorical
from tdl.model.components import Components, Factor
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import Warp
from tdl.plugin.contracts import sample_rows
from tdl.report.measuring import measure
from tdl.schema.columns import Column
from tdl.table.scales import location_and_scale
from tdl.table.table import Table

BYTES_PER_NUMBER = 4
_MOST_BINS = 1000
_MOST_SAMPLED = 50_000
_GAUSSIAN_ROWS, _GAUSSIAN_COMPONENTS, _GAUSSIAN_POINTS = 20_000, 200, 2**17


@dataclass(frozen=True, eq=False)
class Baseline:
    """A `summary` is a mixture, some rows, or None for the whole table."""

    name: str
    detail: str
    summary: Mixture | Table | None

    def error(self, counted: Counted) -> float:
        """The mean absolute error against the table."""
        if isinstance(self.summary, Mixture):
            return measure(self.summary, counted).mean
        if self.summary is None:
            return 0.0
        return float(np.abs(self.summary.means([counted.functions])[0] - counted.targets).mean())


def fair_sample(table: Table, size: int, rng: np.random.Generator) -> Table:
    """As many random rows as `size` bytes hold, when each column is packed as tightly as it goes.

    A cell is an index into its column's distinct values, at two bytes each; or a place on its
    grid; or a float32.
    """
    rows = rng.permutation(len(table.values))[:_MOST_SAMPLED]
    counts, total = np.arange(1, len(rows) + 1), np.zeros(len(rows))
    for column, cells in zip(table.columns, table.values[rows].T, strict=True):
        values, first = np.unique(cells, return_index=True)
        distinct = np.cumsum(np.bincount(first, minlength=len(rows)))
        bits = 8.0 * BYTES_PER_NUMBER
        if column.step and not np.isnan(values[0]):
            bits = min(bits, np.log2((np.nanmax(values) - values[0]) / column.step + 2))
        total += np.minimum(counts * np.log2(distinct) / 8 + 2 * distinct, counts * bits / 8)
    return table.take(np.sort(rows[: max(int((total <= size).sum()), 1)]))


def cheap_baselines(table: Table, size: int, rows: Table) -> list[Baseline]:
    """The `fair_sample` of `size` bytes, and independent histograms at four bytes a number."""
    per_column = max(1, size // (BYTES_PER_NUMBER * len(table.columns)))
    if rows.rows == table.rows:
        sample = Baseline("row sample", f"all {table.rows:,} rows fit in that size", None)
    else:
        sample = Baseline("row sample", f"{rows.rows:,} random rows", rows)
    bins = min(per_column, _MOST_BINS)
    factors = tuple(_histogram(table, place, bins) for place in range(len(table.columns)))
    independent = Mixture(Components(factors), np.ones(1))
    return [sample, Baseline("histograms", f"independent, up to {bins:,} bins each", independent)]


def _histogram(table: Table, position: int, bins: int) -> Factor:
    """One column by itself: its categories' shares, or its quantiles."""
    column, cells, shares = table.columns[position], table.values[:, position], table.shares
    if not column.numeric:
        masses = np.bincount(column.states(cells), shares, column.state_count)
        return Categorical(column, masses[:, None].astype(float))
    gaps = np.isnan(cells)
    missing = np.array([min(shares[gaps].sum(), 1.0)]) if column.gaps else None
    levels = (np.arange(bins + 1) + 0.5) / (bins + 1)
    edges = np.zeros(len(levels))
    if not gaps.all():
        edges = np.quantile(cells[~gaps], levels, weights=shares[~gaps], method="inverted_cdf")
    bounded = Column(column.name, low=edges[0], high=edges[-1], gaps=column.gaps)
    return Numeric(bounded, Warp(normal.quantile(levels), edges), np.zeros(1), np.ones(1), missing)


def gaussian_baselines(table: Table, size: int, rng: np.random.Generator) -> list[Baseline]:
    """scikit-learn's diagonal and full mixtures of `size` bytes, if it is installed.

    They see categories as codes, and every code or step is spread over its cell to break ties.
    Missing cells are filled from their column, and come back independently.
    """
    if find_spec("sklearn") is None or len(table.values) < 2:
        return []
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    width = len(table.columns)
    origin, scales = np.array([location_and_scale(table, p) for p in range(width)]).T
    points = (_untied(table, rng) - origin) / scales
    gaps = table.shares @ np.isnan(table.values)
    baselines = []
    for kind, numbers in (("diag", 2 * width + 1), ("full", (width + 1) * (width + 2) // 2)):
        count = min(size // (BYTES_PER_NUMBER * numbers), _GAUSSIAN_COMPONENTS, len(points) // 2)
        if not count:
            continue
        model = GaussianMixture(count, covariance_type=kind, max_iter=50, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(points)
        for name in ("means_", "covariances_"):
            setattr(model, name, getattr(model, name).astype(np.float32).astype(float))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            values = _tied(model.sample(_GAUSSIAN_POINTS)[0] * scales + origin, table)
        values[rng.random(values.shape) < gaps] = np.nan
        sample = replace(table, values=values, weights=None).take(np.arange(len(values)))
        name = "diagonal Gaussians" if kind == "diag" else "full Gaussians"
        baselines.append(Baseline(name, f"scikit-learn, {count:,} components", sample))
    return baselines


def _untied(table: Table, rng: np.random.Generator) -> Floats:
    rows = sample_rows(table, _GAUSSIAN_ROWS, rng)
    if table.weights is not None:
        rows = rng.choice(len(table.values), _GAUSSIAN_ROWS, p=table.shares)
    values = table.values[rows]
    for column, cells in zip(table.columns, values.T, strict=True):
        gaps = np.isnan(cells)
        cells[gaps] = 0.0 if gaps.all() else rng.choice(cells[~gaps], gaps.sum())
        cells += (column.step if column.numeric else 1.0) * (rng.random(len(cells)) - 0.5)
    return values


def _tied(values: Floats, table: Table) -> Floats:
    for column, cells in zip(table.columns, values.T, strict=True):
        if not column.numeric:
            cells[:] = np.clip(np.rint(cells), 0, len(column.levels) - 1)
            continue
        if column.step:
            cells[:] = column.grid(np.rint(column.steps(cells)))
        np.clip(cells, column.low, column.high, out=cells)
    return values
