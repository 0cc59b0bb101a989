"""Hyperkernel density estimation, after Ganti, Vasiloglou & Gray."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from tdl.api import (
    Basis,
    Family,
    Floats,
    SpecError,
    Table,
    Task,
    location_and_scale,
    option,
    sample_rows,
)
from tdl_families.bandwidth import choose
from tdl_families.kde import STANDARDIZE
from tdl_families.midpoints import Midpoints, midpoint_basis
from tdl_families.row_kernels import RowKernels, sampling_notes
from tdl_families.row_labels import labels, representatives

MOST_ROWS = 6000
MOST_CANDIDATES = 1000
# Rows times midpoints, when only the likelihood reads them and when each pair is integrated.
_SCORED_PAIRS, _INTEGRATED_PAIRS = 5_000_000, 300_000


@dataclass(frozen=True)
class Hyperkernel(Family):
    """A kernel estimate whose smoothing kernel is learnt, and varies from place to place."""

    name: ClassVar[str] = "hyperkernel"
    plain: ClassVar[bool] = True
    normed: ClassVar[bool] = True
    sigma: float | Literal["auto"] = option(
        "auto", doc="The kernel's width over sqrt 2; `auto` is from KDE's.", least=1e-50, most=1e50
    )
    sigma_h: float | Literal["auto"] = option(
        "auto", doc="How slowly the kernel varies; `auto` is 3 KDE widths.", least=0, most=1e50
    )
    standardize: bool = option(True, doc=STANDARDIZE)

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        # The paper's lambda of 0.001.
        return {"nll": 1.0, "norm": 0.001 / (2 * min(table.rows, MOST_ROWS))}

    def build(self, task: Task) -> Basis:
        table = _plain(task.table.take(sample_rows(task.table, MOST_ROWS, task.rng)))
        varying = np.flatnonzero(np.ptp(table.values, axis=0) > 0)
        if not len(varying):
            raise SpecError("hyperkernel needs at least two different rows")
        moving = replace(
            table, columns=tuple(table.columns[p] for p in varying), values=table.values[:, varying]
        )
        origin, scales = np.array([location_and_scale(moving, p) for p in range(len(varying))]).T
        scales = scales if self.standardize else np.ones(len(varying))
        sigma = self.sigma
        if sigma == "auto":
            sigma = choose(
                RowKernels.on(moving, self.standardize), self.standardize, None, task.rng
            )[0] / np.sqrt(2)
        sigma_h = 3 * np.sqrt(2) * sigma if self.sigma_h == "auto" else self.sigma_h
        points = (moving.values - origin) / scales
        integrated = bool(task.goals) or task.constrained
        pairs = _INTEGRATED_PAIRS if integrated else _SCORED_PAIRS
        centres, whole = _candidates(
            points, np.hypot(sigma, sigma_h), pairs // len(points), task.rng
        )
        notes = sampling_notes(len(points), task.table)
        if not whole:
            notes += (f"the gap is relative to {len(centres):,} candidates for the midpoints",)
        model = Midpoints(
            table, varying, origin, scales, centres, float(sigma), float(sigma_h), exact=integrated
        )
        return midpoint_basis(model, notes)


def _plain(table: Table) -> Table:
    for column in table.columns:
        bounded = column.low < column.high and np.isfinite([column.low, column.high]).any()
        for fault, found in (
            ("is a category", not column.numeric),
            ("has missing cells", column.gaps),
            ("is bounded", bounded),
        ):
            if found:
                hint = "name only complete, unbounded number columns, or choose another model"
                raise SpecError(
                    f"hyperkernel cannot model {column.name!r}, which {fault}", hint=hint
                )
    return replace(table, columns=tuple(column.plain() for column in table.columns))


def _candidates(
    points: Floats, width: float, most: int, rng: np.random.Generator
) -> tuple[Floats, bool]:
    """Every distinct midpoint, or else rows and midpoints spaced well under a width."""
    rows = np.unique(points, axis=0)
    if len(rows) * (len(rows) + 1) // 2 <= most:
        first, second = np.triu_indices(len(rows))
        return np.unique((rows[first] + rows[second]) / 2, axis=0), True
    first, second = rng.integers(len(rows), size=(2, max(len(rows), 2000)))
    pool = np.vstack([rows, (rows[first] + rows[second]) / 2])
    most = min(most, MOST_CANDIDATES)
    # Thinning by a grid keeps the sparse outskirts, where the kernel has most to learn.
    for spacing in (width / 9, width / 6, width / 4, width / 3, width / 2):
        kept = representatives(labels(np.floor(pool / spacing)))
        if len(kept) <= most:
            return pool[kept], False
    return pool[rng.choice(kept, most, replace=False)], False
