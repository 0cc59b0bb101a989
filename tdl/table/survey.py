"""The first pass over the rows: what each column holds, and a uniform sample. Both merge."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tdl.arrays import Floats
from tdl.io.batches import Batch, Part, weighted_batches
from tdl.io.cells import Words
from tdl.schema.columns import Level
from tdl.schema.notation import DATE, DRESSED_NUMBER, MEASUREMENT
from tdl.schema.profile import Profile


@dataclass(frozen=True)
class Interest:
    """How many labels of a column to collect, whether numbers count, and which are never gaps."""

    most_labels: int
    categorical: bool = False
    levels: frozenset[Level] = frozenset()


@dataclass
class Survey:
    """Totals over some rows, and those of the rows whose random keys are the `size` smallest."""

    interests: Mapping[str, Interest]
    size: int
    cutoff: float
    rows: int = 0
    total: float = 0.0
    blank: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)
    pieces: list[tuple[Floats, Batch]] = field(default_factory=list)

    @property
    def held(self) -> int:
        return sum(len(keys) for keys, _ in self.pieces)

    def absorb(self, later: "Survey") -> None:
        self.rows += later.rows
        self.total += later.total
        self.blank += later.blank
        for name, profile in later.profiles.items():
            most = self.interests[name].most_labels
            self.profiles.setdefault(name, Profile()).absorb(profile, most)
        self.pieces += later.pieces
        # Some slack, so that trimming is rare.
        if self.held > 1.5 * self.size:
            self.trim()

    def trim(self) -> None:
        if self.held > self.size:
            every = np.concatenate([keys for keys, _ in self.pieces])
            self.cutoff = float(np.partition(every, self.size)[self.size])
            self.pieces = [_below(keys, batch, self.cutoff) for keys, batch in self.pieces]


@dataclass(frozen=True)
class Surveyor:
    """The work of surveying one part. Only rows with a key under `cutoff` can be sampled."""

    interests: Mapping[str, Interest]
    weight: str | None
    seed: int
    size: int
    cutoff: float

    def start(self) -> Survey:
        return Survey(self.interests, self.size, self.cutoff)

    def __call__(self, index: int, part: Part) -> Survey:
        # A row's key depends on its place alone, so the sample is the same wherever this runs.
        random = np.random.default_rng([self.seed % 2**64, index])
        survey = self.start()
        for batch in weighted_batches(part, list(self.interests), self.weight):
            found = self.start()
            found.rows, found.blank = len(batch), batch.blank
            if len(batch):
                found.total = float(len(batch) if batch.weights is None else batch.weights.sum())
                found.profiles = {n: _profile(batch, n, i) for n, i in self.interests.items()}
                found.pieces = [_below(random.random(len(batch)), batch, survey.cutoff)]
            survey.absorb(found)
        survey.trim()
        return survey


def _below(keys: Floats, batch: Batch, cutoff: float) -> tuple[Floats, Batch]:
    rows = np.flatnonzero(keys < cutoff)
    return (keys, batch) if len(rows) == len(keys) else (keys[rows], batch.take(rows))


def _profile(batch: Batch, name: str, interest: Interest) -> Profile:
    cells = batch.cells[name]
    values = cells.numbers
    profile = Profile(cells.form, cells.notation.typed, labels=None)
    if (gaps := np.isnan(values)).any():
        values = values[~gaps]
    if len(values):
        profile.numbers = len(values)
        profile.low, profile.high = float(values.min()), float(values.max())
        profile.whole = all(np.array_equal(v, np.rint(v)) for v in (values[:16], values))
        if math.isinf(profile.low) or math.isinf(profile.high):
            profile.first_infinite = batch.cell(name, int(np.isinf(cells.numbers).argmax()))
    if isinstance(cells, Words) and (unreadable := cells.unreadable).any():
        profile.unreadable = int(np.count_nonzero(unreadable))
        profile.first_unreadable = batch.cell(name, int(unreadable.argmax()))
        dates = unreadable & cells.matching(DATE)
        profile.measured = int(np.count_nonzero(cells.matching(MEASUREMENT)))
        profile.dates = int(np.count_nonzero(dates))
        profile.dressed = int(
            np.count_nonzero(unreadable & ~dates & cells.matching(DRESSED_NUMBER))
        )
    # Several spellings may share a label, hence the margin.
    few = isinstance(cells, Words) and len(cells.words) <= 2 * interest.most_labels
    empty = not profile.numbers and not profile.unreadable
    if few or empty or interest.categorical or cells.form == "category":
        codes, labels = cells.labels()
        profile.labels = Counter()
        for label, count in zip(labels, np.bincount(codes).tolist(), strict=False):
            if count and (label in interest.levels or not cells.notation.is_gap(label)):
                profile.labels[label] += count
    return profile
