"""Kernel widths by leave-one-out likelihood."""

import math
from collections.abc import Callable

import numpy as np

from tdl.api import Components, Floats, Numeric, Table, announce, location_and_scale, sample_rows
from tdl_families.gaussian_kernel import log_kernel
from tdl_families.row_kernels import RowKernels

_MOST_CENTRES, _MOST_PAIRS = 5000, 3_000_000
_BLURS = (0.3, 0.1, 0.03, 0.01, 0.001)
# Nats per row that are lost at most: one far outlier must not set every kernel's width.
_WORST = 100.0


def scott(table: Table, standardize: bool, dimensions: int) -> float:
    """Scott's rule, for a density in that many dimensions."""
    scales = [1.0 if standardize else location_and_scale(table, p)[1] for p in _varying(table)]
    return math.exp(np.log(scales or [1.0]).mean()) * float(
        table.repeats.sum() ** (-1 / (dimensions + 4))
    )


def choose(
    kernels: RowKernels, standardize: bool, bandwidth: float | None, rng: np.random.Generator
) -> tuple[float, float]:
    """The bandwidth, unless it is given, and the blur of categories and gaps."""
    table = kernels.table
    blurred = any(column.gaps or not column.numeric for column in table.columns)
    if bandwidth is not None and not blurred:
        return bandwidth, 0.0
    announce("choosing a bandwidth")
    sample, dimensions = kernels.take(sample_rows(table, _MOST_CENTRES, rng)), len(_varying(table))
    rule = scott(sample.table, standardize, dimensions)
    score = _Score(sample, rng)
    blur = max(_BLURS, key=lambda blur: score(bandwidth or rule, blur)) if blurred else 0.0
    if bandwidth is not None or not dimensions:
        return bandwidth or 1.0, blur
    # A slight pull to Scott's rule settles a score that is flat.
    octaves = _peak(lambda octaves: score(rule * 2**octaves, blur) - 1e-5 * octaves**2)
    return scott(table, standardize, dimensions) * 2**octaves, blur


def _varying(table: Table) -> list[int]:
    return [p for p, c in enumerate(table.columns) if c.numeric and c.low < c.high]


def _peak(score: Callable[[float], float]) -> float:
    """Climb by whole octaves, and then by the vertices of two parabolas."""
    seen: dict[float, float] = {}

    def at(octaves: float) -> float:
        return seen[octaves] if octaves in seen else seen.setdefault(octaves, score(octaves))

    best = 0.0
    while abs(best) < 12 and (better := max(best, best - 1, best + 1, key=at)) != best:
        best = better
    for step in (1.0, 0.25):
        left, middle, right = at(best - step), at(best), at(best + step)
        if (bend := left - 2 * middle + right) < 0:
            best += step * float(np.clip((left - right) / (2 * bend), -1, 1))
    return best


class _Score:
    """The mean leave-one-out log density of some rows."""

    def __init__(self, kernels: RowKernels, rng: np.random.Generator) -> None:
        table, count = kernels.table, len(kernels.table.values)
        factors = kernels.units
        # Gaussian columns enter through distances, found once; the others are scored each time.
        plain = {
            p: f
            for p, f in enumerate(factors)
            if isinstance(f, Numeric) and f.gaussian and f.missing is None
        }
        self._others = [p for p in range(len(factors)) if p not in plain]
        pairs = _MOST_PAIRS // (1 + len(self._others) // 2)
        rows = sample_rows(table, max(pairs // count, 200), rng)
        points = np.array([f.centres for f in plain.values()]).reshape(-1, count).T
        self._distances, self._dimensions = log_kernel(points[rows], points), len(plain)
        with np.errstate(divide="ignore"):
            self._weights = np.log(kernels.remaining(rows) * table.shares)
        self._kernels, self._values, self._shares = kernels, table.values[rows], table.shares[rows]

    def __call__(self, bandwidth: float, blur: float) -> float:
        logs: Floats = self._distances / bandwidth**2 + self._weights
        height = -self._dimensions * math.log(bandwidth)
        if self._others:
            factors = self._kernels.components(bandwidth, blur).factors
            others = Components(tuple(factors[p] for p in self._others))
            logs += others.log_densities(self._values[:, self._others], score_gaps=True)
        peak = logs.max(axis=1)
        if not (reached := np.isfinite(peak)).any():
            return 0.0
        logs -= np.where(reached, peak, 0)[:, None]
        sums = np.exp(np.maximum(logs, -50).astype(np.float32)).sum(axis=1)
        each = (peak + np.log(sums))[reached]
        each = np.maximum(each, np.median(each) - _WORST)
        return height + float(np.average(each, weights=self._shares[reached]))
