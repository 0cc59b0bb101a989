"""The default family: a few components that move to suit the objective."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from tdl.api import Basis, ByteSize, Family, Table, Task, check_budget, option, tailor

# So many components are tried if those that validation chose are too few to meet the facts.
FLEXIBLE = 64


@dataclass(frozen=True)
class TailoredMixture(Family):
    """Components that move to lower the spec's own objective, within a budget of bytes."""

    name: ClassVar[str] = "tailored_mixture"
    broad: ClassVar[bool] = True
    moves: ClassVar[bool] = True
    components: int | None = option(
        None, doc="How many; without this or `size`, validation chooses.", least=1, most=2000
    )
    size: ByteSize | None = option(None, doc="The most that the saved file may take.", least=1)

    def counts(self, table: Table) -> tuple[int, int]:
        if self.size or self.components or table.rows > 5000:
            return 8000, 52_000
        return 2000, 8000

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        if not losses:
            return {"nll": 1.0}
        return {"nll": 0.0003 if self.size or self.components else 0.002}

    def check(self, task: Task) -> None:
        if self.size:
            check_budget(task, self.size)

    def build(self, task: Task) -> Basis:
        basis = tailor(task, self.components, self.size)
        if task.facts and not (self.components or self.size) and len(basis.start) < FLEXIBLE:
            return replace(basis, sharper=partial(tailor, task, FLEXIBLE, None))
        return basis
