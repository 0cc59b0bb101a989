"""The default family's options and defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from tdl.api import Basis, ByteSize, Family, Table, Task, option
from tdl_families.tailored.settings import USUAL_SIZE, Settings

# So many components are tried if those that growth chose are too few to meet the facts.
FLEXIBLE = 64
# The share of the bytes that the names of labels may take.
_LABEL_SHARE = 0.2


@dataclass(frozen=True)
class TailoredMixture(Family):
    """A tree of mixtures that moves to lower the spec's own objective, within a budget of bytes."""

    name: ClassVar[str] = "tailored_mixture"
    broad: ClassVar[bool] = True
    moves: ClassVar[bool] = True
    components: int | None = option(
        None, doc="Fit one flat mixture of this many, in place of a tree.", least=1, most=2000
    )
    size: ByteSize | None = option(None, doc="The most that the saved file may take.", least=1)
    min_rows: int = option(
        5, doc="The fewest rows that a state may describe. At 1 it may follow single rows.", least=1
    )
    rules: bool = option(True, doc="Whether to find and keep rules that every row keeps.")
    ignore: tuple[str, ...] = option((), doc='Rules not to keep, as reported: "start <= end".')

    def __post_init__(self) -> None:
        for text in self.ignore:
            if not re.fullmatch(r"\S.* (fixes|<=|\+ \S.* =) \S.*", text):
                forms = '"a fixes b", "a <= b" or "a + b = c"'
                raise ValueError(f"{text!r} is not a rule; write it as reported: {forms}")

    def prepare(self, table: Table) -> Table:
        return table.pooled(round(_LABEL_SHARE * (self.size or USUAL_SIZE)))

    def default_touchstones(self, table: Table) -> Mapping[str, tuple[str, float]]:
        # Deviance serves small counts better than `abs` does, and large ones as well.
        counts = {"boxes": ("deviance", 3.0), "groups": ("deviance", 1.0)}
        return {**super().default_touchstones(table), **counts}

    def counts(self, table: Table) -> tuple[int, int]:
        if self.size or self.components or table.rows > 5000:
            return 2000, 60_000
        return 1000, 10_000

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        if not losses:
            return {"nll": 1.0}
        return {"nll": 0.00003 if self.size or self.components else 0.001}

    def build(self, task: Task) -> Basis:
        # Imported here because it loads numba, which most commands never need.
        from tdl_families.tailored.fitting import fit, settings_for

        settings, ignored = settings_for(task, self.size, self.min_rows), self._ignored
        basis = fit(task, settings, self.components, self.size, ignored)
        if task.facts and not (self.components or self.size) and len(basis.start) < FLEXIBLE:
            return replace(basis, sharper=partial(fit, task, settings, FLEXIBLE, None, ignored))
        return basis

    def check(self, task: Task) -> None:
        from tdl_families.tailored.budget import Budget, too_small
        from tdl_families.tailored.fitting import frame_of, rules_of

        if self.size:
            budget = Budget(task, Settings(), self.size, firm=True)
            if (
                least := budget.fixed(frame_of(budget, rules_of(budget, self._ignored)))
            ) > self.size:
                raise too_small(self.size, least, 1)

    @property
    def _ignored(self) -> tuple[str, ...] | None:
        return self.ignore if self.rules else None
