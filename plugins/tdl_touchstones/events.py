"""The user's own events: Example 3 of Shawe-Taylor & Dolia."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tdl.api import (
    Binder,
    Events,
    Floats,
    Functions,
    SpecError,
    Table,
    Touchstone,
    check_each,
    option,
    parse_event,
    read_lines,
)


@dataclass(frozen=True)
class EventFile(Touchstone):
    """The events in a file, one a line, all of them used."""

    name: ClassVar[str] = "events"
    path: Path = option(doc="The file of events.")

    def every(self, table: Table) -> Events:
        binder, lines = Binder(table.columns, self.positions(table)), read_lines(self.path)
        if not lines:
            raise SpecError(f"{self.path.name} holds no events")
        events = check_each(
            lambda line: binder.event(parse_event(line[1], self.path.name, line[0])), lines
        )
        return Events(events, table.columns, [text.strip() for _, text in lines])

    def deviation(
        self, table: Table, functions: Functions, targets: Floats, risk: float
    ) -> float | None:
        """Hoeffding's term alone: written events do not depend on which labels the rows show."""
        if any(table.columns[position].pooled for position in self.positions(table)):
            return None
        return math.sqrt(math.log(2 / risk) / (2 * table.rows))
