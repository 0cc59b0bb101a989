"""What a pass over the rows has seen of one column."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from tdl.schema.columns import Level

Form = Literal["number", "text", "category", "date", "nested"]


@dataclass
class Profile:
    """What one column's cells look like. Counts are of rows, whatever their weights.

    `numbers` cells are numbers and `unreadable` ones are neither that nor missing; of those,
    `dressed` look like numbers in another notation, `measured` like numbers with a unit, and
    `dates` like dates. `labelled` cells are no gaps to a category, and `labels` counts each of
    them, unless they were too many or not wanted.
    """

    form: Form = "number"
    typed: bool = True
    numbers: int = 0
    unreadable: int = 0
    dressed: int = 0
    measured: int = 0
    dates: int = 0
    labelled: int = 0
    low: float = math.inf
    high: float = -math.inf
    whole: bool = True
    labels: Counter[Level] | None = field(default_factory=Counter)
    first_unreadable: str | None = None
    first_infinite: str | None = None

    def absorb(self, later: "Profile", most_labels: int) -> None:
        self.form = later.form if self.form == "number" else self.form
        self.typed &= later.typed
        self.numbers += later.numbers
        self.unreadable += later.unreadable
        self.dressed += later.dressed
        self.measured += later.measured
        self.dates += later.dates
        self.labelled += later.labelled
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.whole &= later.whole
        self.first_unreadable = self.first_unreadable or later.first_unreadable
        self.first_infinite = self.first_infinite or later.first_infinite
        if self.labels is not None and later.labels is not None:
            self.labels.update(later.labels)
        if later.labels is None or len(self.labels or ()) > most_labels:
            self.labels = None
