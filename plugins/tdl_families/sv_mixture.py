"""Support vector density estimation: equations 12 and 13 of Shawe-Taylor & Dolia."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from tdl.api import Basis, Family, Table, Task, option, sample_rows
from tdl_families.bandwidth import choose, scott
from tdl_families.kde import BANDWIDTH, STANDARDIZE
from tdl_families.row_kernels import MOST_LEVELS, RowKernels, sampling_notes

MOST_CENTRES = 100_000
# The automatic width shrinks as centres are added, so more would cost much time for no accuracy.
MOST_AUTOMATIC = 20_000
# For problems in which most weights are active.
MOST_DENSE = 5000
# Reweighting must be free to meet any total, so it smooths the rows by only this share of Scott's
# rule, and their categories just enough that no row is impossible.
_NARROW, _BLUR = 0.4, 1e-10


@dataclass(frozen=True)
class SvMixture(Family):
    """A kernel on every row, with weights that the solver chooses."""

    name: ClassVar[str] = "sv_mixture"
    broad: ClassVar[bool] = True
    normed: ClassVar[bool] = True
    most_levels: ClassVar[int] = MOST_LEVELS
    bandwidth: float | Literal["auto"] = option("auto", doc=BANDWIDTH, least=1e-100, most=1e100)
    nu: float | None = option(None, doc="Caps each weight at 1 / (nu rows).", above=0, most=1)
    standardize: bool = option(True, doc=STANDARDIZE)

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        return {"norm": 0.1 if losses else 1.0}

    def build(self, task: Task) -> Basis:
        kernels = RowKernels.on(task.table, self.standardize, spikes=self.bandwidth == "auto")
        if set(task.terms) == {"divergence"} and (task.facts or task.table.domain):
            return self._reweighting(task, kernels)
        most = MOST_AUTOMATIC if self.bandwidth == "auto" else MOST_CENTRES
        return self._sparse(task, kernels, MOST_DENSE if "nll" in task.terms else most)

    def _sparse(self, task: Task, kernels: RowKernels, most: int) -> Basis:
        """On at most `most` rows."""
        own = kernels.take(sample_rows(task.table, most, task.rng))
        given = None if self.bandwidth == "auto" else self.bandwidth
        basis = self._basis(task, own, *choose(own, self.standardize, given, task.rng))
        if len(basis.start) <= MOST_DENSE:
            return basis
        return replace(basis, smaller=partial(self._sparse, task, kernels, MOST_DENSE))

    def _reweighting(self, task: Task, kernels: RowKernels) -> Basis:
        given = None if self.bandwidth == "auto" else self.bandwidth
        basis = self._basis(task, kernels, given or self._slight(task), _BLUR)
        if given or task.sharp:
            return basis
        return replace(
            basis, sharper=partial(self._reweighting, replace(task, sharp=True), kernels)
        )

    def _basis(self, task: Task, kernels: RowKernels, bandwidth: float, blur: float) -> Basis:
        notes = sampling_notes(len(kernels.table.values), task.table)
        if self.nu is None and "nll" not in task.terms:
            kernels = kernels.merged()
        return kernels.basis(bandwidth, blur, self.nu and 1 / self.nu, notes)

    def _slight(self, task: Task) -> float:
        """A bandwidth that leaves the rows almost as they are, so that totals can be met."""
        table = task.table
        rule = scott(table, self.standardize, 1)
        reals = sum(column.numeric and not column.step for column in table.columns)
        if table.domain and reals:
            # Just wide enough to close the gaps between evenly spread rows.
            filling = np.clip(40 * len(table.values) ** (-1 / reals), 0.15, 1)
            return float(rule * filling / (1 + 2 * task.sharp))
        return rule * (1e-4 if task.sharp or table.domain else _NARROW)
