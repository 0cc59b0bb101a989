"""The kernel density estimate: both papers' baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from tdl.api import Basis, Family, Table, Task, option
from tdl_families.bandwidth import choose
from tdl_families.row_kernels import MOST_LEVELS, RowKernels, sampling_notes

BANDWIDTH = "The kernels' width; `auto` is by leave-one-out likelihood."
STANDARDIZE = "Whether widths are in standard deviations, not the table's units."


@dataclass(frozen=True)
class Kde(Family):
    """A kernel on every row, each with its row's weight."""

    name: ClassVar[str] = "kde"
    normed: ClassVar[bool] = True
    most_levels: ClassVar[int] = MOST_LEVELS
    bandwidth: float | Literal["auto"] = option("auto", doc=BANDWIDTH, least=1e-100, most=1e100)
    standardize: bool = option(True, doc=STANDARDIZE)

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        return {}

    def build(self, task: Task) -> Basis:
        given = None if self.bandwidth == "auto" else self.bandwidth
        kernels = RowKernels.on(task.table, self.standardize, spikes=given is None)
        bandwidth, blur = choose(kernels, self.standardize, given, task.rng)
        notes = sampling_notes(len(task.table.values), task.table)
        return kernels.basis(bandwidth, blur, 1.0, notes)
