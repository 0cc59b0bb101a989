"""The first pass over the rows: what each column holds, and a sample. Both merge."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tdl.arrays import Floats
from tdl.io.batches import Batch, Part, weighted_batches
from tdl.io.cells import Cells, Words
from tdl.schema.labels import Level, spell
from tdl.schema.notation import DATE, DRESSED_NUMBER, MEASUREMENT
from tdl.schema.pooling import MOST_LEVELS
from tdl.schema.profile import Profile
from tdl.table.sampling import Reservoir

# Beyond this many, a column's labels are counted in the sample alone.
MOST_COUNTED = 2 * MOST_LEVELS
# A column of numbers with more different cells than this is no category.
_FEW_NUMBERS = 400


@dataclass(frozen=True)
class Interest:
    """Whether a column is declared a category, and the levels that are then never gaps."""

    categorical: bool = False
    levels: frozenset[str] = frozenset()


@dataclass
class Survey:
    """Totals over some rows, and a sample of them. `whole` says that every weight is whole."""

    reservoir: Reservoir[Batch]
    rows: int = 0
    total: float = 0.0
    squares: float = 0.0
    whole: bool = True
    blank: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)

    @property
    def held(self) -> int:
        return self.reservoir.held

    def absorb(self, later: "Survey") -> None:
        self.rows += later.rows
        self.total += later.total
        self.squares += later.squares
        self.whole &= later.whole
        self.blank += later.blank
        for name, profile in later.profiles.items():
            self.profiles.setdefault(name, Profile()).absorb(profile, MOST_COUNTED)
        self.reservoir.absorb(later.reservoir)


@dataclass(frozen=True)
class Surveyor:
    """The work of surveying one part. Only rows with a key under `cutoff` can be sampled."""

    interests: Mapping[str, Interest]
    weight: str | None
    seed: int
    size: int
    cutoff: float

    def start(self) -> Survey:
        return Survey(Reservoir(self.size, Batch.take, self.cutoff))

    def __call__(self, index: int, part: Part) -> Survey:
        # A row's key depends on its place alone, so the sample is the same wherever this runs.
        random = np.random.default_rng([self.seed % 2**64, index])
        survey = self.start()
        for batch in weighted_batches(part, list(self.interests), self.weight):
            survey.blank += batch.blank
            if not len(batch):
                continue
            weights = np.ones(len(batch)) if batch.weights is None else batch.weights
            survey.rows += len(batch)
            survey.total += float(weights.sum())
            survey.squares += float(np.square(weights).sum())
            survey.whole &= np.array_equal(weights, np.rint(weights))
            for name, interest in self.interests.items():
                known = survey.profiles.setdefault(name, Profile())
                found = _profile(batch, name, interest, counting=known.labels is not None)
                known.absorb(found, MOST_COUNTED)
            survey.reservoir.add(random.random(len(batch)) / weights, batch)
        survey.reservoir.trim()
        return survey


def count_labels(
    cells: Cells, kept: frozenset[str] = frozenset(), weights: Floats | None = None
) -> Counter[Level]:
    """The rows, or their weight, with each label. Gaps are left out, unless they are `kept`."""
    codes, labels = cells.labels()
    gaps = cells.notation.gap_labels - kept
    counts: Counter[Level] = Counter()
    for label, count in zip(labels, np.bincount(codes, weights).tolist(), strict=False):
        if count and spell(label) not in gaps:
            counts[label] += count
    return counts


def _profile(batch: Batch, name: str, interest: Interest, counting: bool) -> Profile:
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
    empty = not profile.numbers and not profile.unreadable
    wanted = empty or interest.categorical or cells.form == "category"
    if isinstance(cells, Words):
        wanted |= profile.unreadable > profile.dates or len(cells.words) <= _FEW_NUMBERS
        counting &= len(cells.words) <= MOST_COUNTED
    if wanted and counting:
        profile.labels = count_labels(cells, interest.levels)
        profile.labelled = profile.labels.total()
    else:
        profile.labelled = len(batch) - int(np.count_nonzero(cells.gaps))
    return profile
