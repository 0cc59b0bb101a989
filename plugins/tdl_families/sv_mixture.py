"""Support vector density estimation: equations 12 and 13 of Shawe-Taylor & Dolia."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from tdl.api import Basis, Family, Table, Task, location_and_scale, option, sample_rows
from tdl_families.bandwidth import choose
from tdl_families.kde import BANDWIDTH, STANDARDIZE, row_basis
from tdl_families.row_kernels import labels

MOST_CENTRES = 100_000
MOST_CENTRES_WITH_NLL = 6000


@dataclass(frozen=True)
class SvMixture(Family):
    """A kernel on every row, with weights that the solver chooses."""

    name: ClassVar[str] = "sv_mixture"
    broad: ClassVar[bool] = True
    normed: ClassVar[bool] = True
    bandwidth: float | Literal["auto"] = option("auto", doc=BANDWIDTH, least=1e-100, most=1e100)
    nu: float | None = option(None, doc="Caps each weight at 1 / (nu rows).", above=0, most=1)
    standardize: bool = option(True, doc=STANDARDIZE)

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        return {"norm": 0.1 if losses else 1.0}

    def build(self, task: Task) -> Basis:
        table = task.table
        faithful = set(task.terms) == {"divergence"} and (task.facts or table.domain)
        most = MOST_CENTRES_WITH_NLL if "nll" in task.terms else MOST_CENTRES
        if not faithful:
            table = table.take(sample_rows(table, most, task.rng))
        used = len(table.values)
        given = None if self.bandwidth == "auto" else self.bandwidth
        if faithful:
            bandwidth, blur = given or self._narrow(table), 1e-10
        else:
            bandwidth, blur = choose(table, self.standardize, given, task.rng)
        if self.nu is None and "nll" not in task.terms:
            table = _merged(table)
        basis = row_basis(table, self.standardize, bandwidth, blur, self.nu and 1 / self.nu)
        if used < task.table.rows:
            basis = replace(
                basis, notes=(f"the centres are {used:,} of the {task.table.rows:,} rows",)
            )
        return basis

    def _narrow(self, table: Table) -> float:
        """A width that fills the space between rows, but leaves their shape as it is."""
        scales = [
            1.0 if self.standardize else location_and_scale(table, p)[1]
            for p, c in enumerate(table.columns)
            if c.numeric
        ]
        return float(0.3 * min(scales, default=1.0) * len(table.values) ** -0.2)


def _merged(table: Table) -> Table:
    """Equal rows as one, which changes the problem's size and not its answer."""
    label = labels(table.values)
    first = np.unique(label, return_index=True)[1]
    if len(first) == len(label):
        return table
    return table.take(first).reweighted(np.bincount(label, table.shares))
