"""The kernel density estimate: both papers' baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from tdl.api import Basis, Family, Table, Task, option
from tdl_families.bandwidth import choose
from tdl_families.row_kernels import RowBasis, RowKernels

BANDWIDTH = "The kernels' width; `auto` is by leave-one-out likelihood."
STANDARDIZE = "Whether widths are in standard deviations, not the table's units."


@dataclass(frozen=True)
class Kde(Family):
    """A kernel on every row, each with its row's weight."""

    name: ClassVar[str] = "kde"
    normed: ClassVar[bool] = True
    bandwidth: float | Literal["auto"] = option("auto", doc=BANDWIDTH, least=1e-100, most=1e100)
    standardize: bool = option(True, doc=STANDARDIZE)

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        return {}

    def build(self, task: Task) -> Basis:
        table = task.table
        given = None if self.bandwidth == "auto" else self.bandwidth
        bandwidth, blur = choose(table, self.standardize, given, task.rng)
        return row_basis(table, self.standardize, bandwidth, blur, cap=1.0)


def row_basis(
    table: Table, standardize: bool, bandwidth: float, blur: float, cap: float | None
) -> Basis:
    """`cap` limits each weight to that multiple of its row's share."""
    kernels = RowKernels(table, standardize)
    return RowBasis(
        kernels.components(bandwidth, blur),
        table.shares,
        cap=None if cap is None else cap * table.shares,
        norm=kernels.norm(bandwidth),
        holds_rows=True,
        settings={"bandwidth": bandwidth, **({"category blur": blur} if blur > 1e-6 else {})},
        kernels=kernels,
    )
