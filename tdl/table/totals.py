"""Finding the rows that add up other rows, which would count those twice.

A set of rows is suspected for its label or its place, and is taken for totals if some column's
sums agree more closely than chance would make them.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.io.batches import Batch
from tdl.io.cells import Words
from tdl.schema.support import infer_decimals

_TOTAL = r"(?:grand |sub-? ?)?(?:totals?|totale|totaal|sum|summe|gesamt|insgesamt)"
_LABEL = rf"{_TOTAL}\b.*|.* {_TOTAL}:?|all(?: [a-z]+)?|overall|zwischensumme"
# Such a row goes if the totals beside it do.
_AVERAGE = r"average:?|avg\.?|mean:?"
_LONGEST_LABEL = 50
_MOST_LABELLED = 20_000
# The odds against chance that unlabelled totals need: at an end of a file, and anywhere else.
_AT_AN_END, _ANYWHERE = 30, 10_000
_LEAST_PARTS = 4


class Suspect(NamedTuple):
    """A row's place, its numbers in every column, and any cell that calls it a total."""

    source: str
    row: int
    numbers: Floats
    label: str = ""


class Sums(NamedTuple):
    """The sum and the count of each column's numbers, over every row."""

    names: Sequence[str]
    sums: Floats
    counts: Floats


@dataclass
class Suspects:
    """The rows that may be totals: those `labelled` so, and the first and last of each source."""

    names: Sequence[str]
    labelled: list[Suspect] = field(default_factory=list)
    first: dict[str, Suspect] = field(default_factory=dict)
    last: dict[str, Suspect] = field(default_factory=dict)

    def add(self, batch: Batch) -> None:
        """Take in the next rows."""
        labels: dict[int, str] = {}
        for name in self.names if len(self.labelled) <= _MOST_LABELLED else ():
            if isinstance(cells := batch.cells[name], Words) and cells.unreadable_words.any():
                short = cells.unreadable_words & (cells.lengths <= _LONGEST_LABEL)
                rows = np.flatnonzero(cells.matching(f"{_LABEL}|{_AVERAGE}", short))
                labels |= dict.fromkeys(rows[: _MOST_LABELLED + 1].tolist(), name)
        first, last, *labelled = _suspects(batch, self.names, np.array([0, -1, *labels]))
        named = zip(labelled, labels.items(), strict=True)
        labelled = [own._replace(label=batch.cell(name, row)) for own, (row, name) in named]
        labelled.sort(key=lambda suspect: suspect.row)
        self.absorb(Suspects(self.names, labelled, {batch.source: first}, {batch.source: last}))

    def absorb(self, later: "Suspects") -> None:
        """Take in the suspects among the rows that follow."""
        self.labelled = [*self.labelled, *later.labelled][: _MOST_LABELLED + 1]
        self.first, self.last = later.first | self.first, self.last | later.last


def _suspects(batch: Batch, names: Sequence[str], rows: Ints) -> list[Suspect]:
    numbers = np.full((len(rows), len(names)), np.nan)
    for position, name in enumerate(names):
        if (cells := batch.cells[name]).has_numbers:
            numbers[:, position] = cells.numbers[rows]
    places = batch.rows[rows].tolist()
    return [Suspect(batch.source, row, own) for row, own in zip(places, numbers, strict=True)]


def find_totals(
    suspects: Suspects, sums: Sums, sample: Sequence[Batch], whole: bool
) -> list[Suspect]:
    """The rows that are totals, if any. With `whole`, the sample is every row."""
    with np.errstate(all="ignore"):
        if _are_labelled_totals(suspects.labelled, sums):
            return suspects.labelled
        if not whole and not any(
            _near_half(ends, sums) for ends in (suspects.last, suspects.first)
        ):
            return []
        rows = _Rows(sums, sample)
        for ends in (suspects.last, suspects.first):
            if rows.odds(list(ends.values()), sums) >= _AT_AN_END:
                return list(ends.values())
        return next(rows.inner_totals(sums), []) if whole else []


def by_source(totals: Sequence[Suspect]) -> dict[str, Ints]:
    """The rows' numbers in each source."""
    rows = defaultdict(list)
    for total in totals:
        rows[total.source].append(total.row)
    return {source: np.array(own) for source, own in rows.items()}


def totals_note(totals: Sequence[Suspect]) -> str:
    """What was left out."""
    first = totals[0].label or f"{totals[0].source}, row {totals[0].row}"
    which = f"the first of {len(totals):,} is {first}" if totals[1:] else first
    return f"left out what adds up other rows ({which}); keep_totals=true keeps it"


def doubtful_total_notes(labelled: Sequence[Suspect]) -> list[str]:
    """A warning of a row that is called a total, though its numbers do not show that."""
    if len(labelled) != 1 or "total" not in (label := labelled[0].label).lower()[-9:]:
        return []
    return [f"{label} is kept; if it adds up other rows, remove it"]


def _near_half(ends: dict[str, Suspect], sums: Sums) -> bool:
    own = np.nansum([suspect.numbers for suspect in ends.values()], axis=0)
    return bool((np.abs(2 * own - sums.sums) < 0.01 * own).any())


def _are_labelled_totals(labelled: Sequence[Suspect], sums: Sums) -> bool:
    """Whether the labelled rows are larger than the rest, and add up to it once or more."""
    if not 0 < len(labelled) <= _MOST_LABELLED:
        return False
    every = np.array([suspect.numbers for suspect in labelled])
    numbers = every[[not re.search(f"'(?:{_AVERAGE})'$", s.label.lower()) for s in labelled]]
    own, count = np.nansum(numbers, axis=0), np.count_nonzero(~np.isnan(numbers), axis=0)
    times, others = own / (sums.sums - np.nansum(every, axis=0)), sums.counts - count
    agrees = (np.abs(times - np.rint(times)) <= 0.01) & (times > 0.5) & (times < 7.5)
    # The total of a list may include what the list leaves out.
    agrees |= (len(numbers) == 1) & (times > 1) & (times < np.inf) & (others >= _LEAST_PARTS)
    return bool((agrees & (times * others >= 1.5 * count)).any())


class _Rows:
    """The sampled numbers of each column, with zero for any other cell."""

    def __init__(self, sums: Sums, sample: Sequence[Batch]) -> None:
        self._names, self._sample = sums.names, sample
        self._columns: dict[int, Floats] = {}
        for position in np.flatnonzero(sums.counts).tolist():
            name = sums.names[position]
            values = np.concatenate([batch.cells[name].numbers for batch in sample])
            if np.count_nonzero(np.abs(values) > 0) > 2:
                self._columns[position] = np.where(np.isfinite(values), values, 0.0)

    def odds(self, suspects: Sequence[Suspect], sums: Sums, times: int = 1) -> float:
        """The odds against these rows adding up to `times` the others by chance."""
        own = np.nansum([suspect.numbers for suspect in suspects], axis=0)
        rest, odds = (sums.sums - own) * times, 1.0
        for position, values in self._columns.items():
            total, error = abs(own[position]), abs(own[position] - rest[position])
            if not error < 0.01 * total or len(values) < 3 * len(suspects):
                continue
            if len(suspects) == 1 and _is_no_sum(values / own[position]):
                continue
            unit = _unit(values)
            if error <= unit * math.sqrt(len(values)) / 2:
                # Two numbers, or those of both signs, add up to another far more often by chance.
                easy = np.count_nonzero(values) < _LEAST_PARTS or values.min() < 0
                odds *= max(1.0, total / (2 * error + unit) / (100 if easy else 1))
        return odds

    def inner_totals(self, sums: Sums) -> Iterator[list[Suspect]]:
        """Subtotals below or above their groups, or one total that is at neither end."""
        for values in (own for own in self._columns.values() if own.min() >= 0):
            for way in (1, -1):
                if found := _subtotals(values[::way]):
                    rows, times = found
                    suspects = self._suspects(np.sort(np.arange(len(values))[::way][rows]))
                    if self.odds(suspects, sums, times) >= _AT_AN_END:
                        yield suspects
            if abs(2 * values.max() / values.sum() - 1) < 0.01:
                suspects = self._suspects(np.array([values.argmax()]))
                if self.odds(suspects, sums) >= _ANYWHERE:
                    yield suspects

    def _suspects(self, rows: Ints) -> list[Suspect]:
        starts = np.cumsum([0, *map(len, self._sample)])
        return [
            suspect
            for batch, start, stop in zip(self._sample, starts, starts[1:], strict=False)
            for suspect in _suspects(
                batch, self._names, rows[(start <= rows) & (rows < stop)] - start
            )
        ]


def _is_no_sum(shares: Floats) -> bool:
    """Whether a value that equals the rest is only matched by a twin, or ends 1, 1, 2, 4, 8."""
    doubling = all((np.abs(shares - share) < 0.005).any() for share in (1 / 2, 1 / 4, 1 / 8))
    return doubling or (shares.min() >= 0 and int(np.count_nonzero(shares > 0.95)) > 1)


def _unit(values: Floats) -> float:
    """The finest digit that the values are written to."""
    decimals = infer_decimals(values, least=1)
    return max(0.0 if decimals is None else 10.0**-decimals, 1e-12 * float(np.abs(values).max()))


def _subtotals(values: Floats) -> tuple[list[int], int] | None:
    """The rows that each add up the two or more since the last such row, if they reach the end.

    A last row may add up all the groups. Also gives how many times the rows hold the others.
    """
    # Nearly every column fails at its last row.
    sums, wanted, slack = np.cumsum(values[-2::-1]), values[-1] * np.r_[1, 2], 1e-9 * values[-1]
    met = np.searchsorted(sums, wanted - slack) < np.searchsorted(sums, wanted + slack, "right")
    if not met.any() or values[-1] < 2 * values[values > 0].min():
        return None
    rows: list[int] = []
    start, reach = 0, 64
    while start + 2 < len(values):
        ahead = values[start : start + reach]
        before = np.cumsum(ahead)[1:-1]
        if len(hits := np.flatnonzero(np.abs(ahead[2:] - before) < 1e-9 * before)):
            rows.append(start + 2 + int(hits[0]))
            start = rows[-1] + 1
            if len(rows) == 64 and _repeat(values[rows]):
                return None
        elif start + reach < len(values):
            reach *= 8
        else:
            return None
    if _repeat(values[rows]):
        return None
    if start == len(values) - 1 and math.isclose(values[-1], values[rows].sum()):
        return [*rows, start], 2
    return (rows, 1) if start == len(values) else None


def _repeat(totals: Floats) -> bool:
    """A pattern such as 1, 2, 3, 1, 2, 3 is a design, and its threes are no sums."""
    return len(np.unique(totals)) < max(2, len(totals) / 2)
