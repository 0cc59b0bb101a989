"""The first pass over the rows: what each column holds, and a sample. Both merge."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tdl.errors import DataError
from tdl.io.batches import Batch, Part, weighted_batches
from tdl.schema.complaints import for_labels
from tdl.schema.profile import Profile
from tdl.table.profiling import MOST_COUNTED, Interest, profile_of
from tdl.table.sampling import Reservoir
from tdl.table.totals import Sums, Suspects


@dataclass
class Survey:
    """Totals over some rows, and a sample of them. `whole` says that every weight is whole.

    `holders` maps each column to a source in which it holds only numbers, only dates or only text.
    """

    reservoir: Reservoir[Batch]
    suspects: Suspects
    rows: int = 0
    total: float = 0.0
    squares: float = 0.0
    whole: bool = True
    blank: int = 0
    short: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)
    holders: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def held(self) -> int:
        return self.reservoir.held

    @property
    def sums(self) -> Sums:
        """Those of each column that was read. The one without a profile is the weights."""
        names = self.suspects.names
        found = [self.profiles.get(name) for name in names]
        pairs = [(own.total, own.numbers) if own else (self.total, self.rows) for own in found]
        return Sums(names, *np.array(pairs, float).T)

    def absorb(self, later: "Survey") -> None:
        self.rows += later.rows
        self.total += later.total
        self.squares += later.squares
        self.whole &= later.whole
        self.blank += later.blank
        self.short += later.short
        for name, profile in later.profiles.items():
            self.profiles.setdefault(name, Profile()).absorb(profile, MOST_COUNTED)
        for name, holders in later.holders.items():
            own = self.holders.setdefault(name, {})
            own |= {kind: source for kind, source in holders.items() if kind not in own}
        self.reservoir.absorb(later.reservoir)
        self.suspects.absorb(later.suspects)

    def check_types_agree(self) -> None:
        """Refuse a column that holds one type in one file, and another in the next."""
        for name, holders in self.holders.items():
            if len(set(holders.values())) > 1:
                (kind, source), (other, later), *_ = holders.items()
                raise DataError(
                    f"{later}: column {name!r} holds {other}, but in {source} it holds {kind}",
                    hint=f"mend the file; {for_labels(name)}",
                )


@dataclass(frozen=True)
class Surveyor:
    """The work of surveying one part. Only rows with a key under `cutoff` can be sampled."""

    interests: Mapping[str, Interest]
    weight: str | None
    seed: int
    size: int
    cutoff: float

    def start(self) -> Survey:
        names = list(dict.fromkeys([*self.interests, *filter(None, [self.weight])]))
        return Survey(Reservoir(self.size, Batch.take, self.cutoff), Suspects(names))

    def __call__(self, index: int, part: Part) -> Survey:
        # A row's key depends on its place alone, so the sample is the same wherever this runs.
        # The last number keeps the keys apart from those of data simulated with the same seed.
        random = np.random.default_rng([self.seed % 2**64, index, 0x7D1])
        survey = self.start()
        for batch in weighted_batches(part, list(self.interests), self.weight):
            survey.blank += batch.blank
            survey.short += batch.short
            if not len(batch):
                continue
            keys, weights = random.random(len(batch)), batch.weights
            survey.rows += len(batch)
            survey.total += float(len(batch) if weights is None else weights.sum())
            if weights is not None:
                survey.squares += float(np.square(weights).sum())
                survey.whole &= np.array_equal(weights, np.rint(weights))
                keys /= weights
            for name, interest in self.interests.items():
                known = survey.profiles.setdefault(name, Profile())
                found = profile_of(batch, name, interest, counting=known.labels is not None)
                known.absorb(found, MOST_COUNTED)
            survey.suspects.add(batch)
            survey.reservoir.add(keys, batch)
        survey.reservoir.trim()
        for name, profile in survey.profiles.items():
            if (kind := _only_kind(profile)) and self.interests[name] == Interest():
                survey.holders[name] = {kind: batch.source}
        return survey


def _only_kind(profile: Profile) -> str | None:
    """What all the cells are, unless they are a few codes that could go with any other."""
    present = profile.numbers + profile.unreadable
    if not present or profile.form == "category" or profile.counts["strings"]:
        return None
    if profile.counts["dates"] == present:
        return "dates"
    if not profile.numbers:
        return "text"
    codes = not profile.typed and profile.whole and len(profile.labels or range(9)) <= 5
    return None if profile.unreadable or codes or "padded" in profile.first else "numbers"
