"""What a pass over the rows has seen of one column."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from tdl.schema.labels import Level

# What the source says that a column holds. It does not say what `text` is, as a CSV file does not,
# while a `string` is typed as text. Either may turn out to spell numbers or dates.
Form = Literal["number", "duration", "text", "string", "category", "date", "nested"]

# Something that one cell is enough to show:
#   unreadable, infinite  it is not a number, or not a finite one
#   padded                digits that start with a zero
#   marked                a publisher's mark for a gap, such as ***
#   undated               neither a date nor a gap, among dates
#   zoned, naive          a time with a zone, and one without
#   fraction              a huge number that is not written as an integer
Finding = Literal[
    "unreadable", "infinite", "padded", "marked", "undated", "zoned", "naive", "fraction"
]
MOST_WORDS = 4


@dataclass
class Profile:
    """What one column's cells look like. Counts are of rows, whatever their weights.

    `counts` has these keys:
      numbers     cells that are numbers, of which `strings` are typed as text, and `classes` are
                  written as 50- or (1) with no positive number near
      unreadable  cells that are neither numbers nor gaps; of these, some look `dressed` as numbers,
                  `measured` with a unit, `datelike`, or like `clocks`
      dates       cells that are dates
      labelled    cells that are no gaps to a category, and `na` those that are gaps as NA

    `labels` counts each label, unless they were too many or not wanted, and `order` is a source's
    own order of them. `words` has the first few different unreadable cells. `first` has the place
    and text of the first cell with each finding, and `units` of the first with each unit.

    `low`, `high` and `total` are of the numbers. `earliest` and `latest` are the extreme times, in
    seconds, which are all multiples of `tick` if that is above zero. `zones` names their zones.
    """

    form: Form = "number"
    typed: bool = True
    counts: Counter[str] = field(default_factory=Counter)
    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    whole: bool = True
    earliest: float = math.inf
    latest: float = -math.inf
    tick: int = 86_400
    zones: set[str] = field(default_factory=set)
    labels: Counter[Level] | None = field(default_factory=Counter)
    order: tuple[Level, ...] | None = None
    words: set[str] = field(default_factory=set)
    first: dict[Finding, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    @property
    def numbers(self) -> int:
        return self.counts["numbers"]

    @property
    def unreadable(self) -> int:
        return self.counts["unreadable"]

    def mostly(self, *keys: str) -> bool:
        """Whether the cells of these kinds are at least half of those that are present."""
        count = sum(self.counts[key] for key in keys)
        return count > 0 and 2 * count >= self.numbers + self.unreadable

    def absorb(self, later: "Profile", most_labels: int) -> None:
        """Add what was seen of the rows that follow."""
        if later.counts["labelled"] or later.form == "nested":
            self.form = later.form if self.form == "number" else self.form
            self.typed &= later.typed
        self.counts.update(later.counts)
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.total += later.total
        self.whole &= later.whole
        self.earliest = min(self.earliest, later.earliest)
        self.latest = max(self.latest, later.latest)
        self.tick = min(self.tick, later.tick)
        self.zones |= later.zones
        self.first, self.units = later.first | self.first, self.units | (later.units | self.units)
        if len(self.words) < MOST_WORDS:
            self.words |= later.words
        if later.order:
            self.order = tuple(dict.fromkeys((*(self.order or ()), *later.order)))
        if self.labels is not None and later.labels is not None:
            self.labels.update(later.labels)
        if later.labels is None or len(self.labels or ()) > most_labels:
            self.labels = None
