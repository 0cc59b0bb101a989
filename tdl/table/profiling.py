"""Looking at one column of one batch of rows."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import HUGE, Bools, Floats
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask, to_numpy, where
from tdl.io.batches import Batch
from tdl.io.cells import Cells, Moments, Numbers, Words
from tdl.io.date_text import DATE_LIKE, TIME_OF_DAY, read_dates
from tdl.schema.date_support import tick_of
from tdl.schema.labels import Level, spell
from tdl.schema.notation import DRESSED_NUMBER, GAP_MARKS, MEASUREMENT
from tdl.schema.pooling import MOST_LEVELS, Labels, commonest, unseen_labels
from tdl.schema.profile import MOST_WORDS, Finding, Profile

# Beyond this many, a column's labels are counted in the sample alone.
MOST_COUNTED = 2 * MOST_LEVELS
# A column of numbers with more different cells than this is no category.
_FEW_NUMBERS = 400
# The words that are tried, to see whether a batch is worth reading as dates.
_PROBES = 32


@dataclass(frozen=True)
class Interest:
    """What a column is declared to hold, and the levels that are then never gaps."""

    categorical: bool = False
    dated: bool = False
    numeric: bool = False
    levels: frozenset[str] = frozenset()


def profile_of(batch: Batch, name: str, interest: Interest, counting: bool) -> Profile:
    """With `counting`, labels are counted if the column may be a category."""
    cells = batch.cells[name]
    profile = Profile(cells.form, cells.notation.typed, labels=None)
    _add_numbers(profile, batch, name)
    if isinstance(cells, Words):
        _add_words(profile, batch, name, cells, interest)
    elif isinstance(cells, Moments):
        profile.counts["unreadable"] = _find(profile, "unreadable", batch, name, cells.unreadable)
    free = not interest.categorical and not interest.numeric
    if interest.dated or (free and _may_be_dated(cells, profile)):
        _add_dates(profile, batch, name, interest.dated)
    wanted = interest.categorical or cells.form == "category"
    wanted |= not profile.numbers and not profile.unreadable
    if isinstance(cells, Words):
        textual = profile.unreadable or cells.form == "string" or "padded" in profile.first
        wanted |= len(cells.words) <= _FEW_NUMBERS or bool(textual and not profile.counts["dates"])
        counting &= len(cells.words) <= MOST_COUNTED
    if wanted and counting:
        profile.labels = count_labels(cells, interest.levels)
        profile.counts["labelled"] = profile.labels.total()
    elif isinstance(cells, Numbers) or profile.numbers == len(batch):
        profile.counts["labelled"] = profile.numbers
    else:
        profile.counts["labelled"] = len(batch) - int(np.count_nonzero(cells.gaps))
    return profile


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


def sampled_labels(columns: Sequence[Cells], weights: Floats | None, fraction: float) -> Labels:
    """The labels of a column's batches, which are this fraction of its rows.

    Only the commonest are spelled out, since the column may be one of identifiers.
    """
    words = list(map(_as_words, columns))
    coded = pa.concat_arrays([cells.words for cells in words]).dictionary_encode()
    starts = np.cumsum([0, *(len(cells.words) for cells in words)])
    codes = to_numpy(coded.indices)[
        np.concatenate([c.codes + n for c, n in zip(words, starts, strict=False)])
    ]
    present = ~np.concatenate([cells.gaps for cells in words])
    codes, weights = codes[present], None if weights is None else weights[present]
    rows, masses = np.bincount(codes), np.bincount(codes, weights).astype(float)
    kept = commonest(masses, min(MOST_COUNTED, int(np.count_nonzero(rows))))
    # Texts stand in for the labels of any type, which the first of their cells still has.
    first = np.zeros(len(rows), np.intp)
    first[codes[::-1]] = np.flatnonzero(present)[::-1]
    totals = np.zeros(len(present))
    totals[first[kept]] = masses[kept]
    counts: Counter[Level] = Counter()
    for cells, own in zip(
        columns, np.split(totals, np.cumsum([len(c.codes) for c in words])), strict=False
    ):
        chosen = np.flatnonzero(own)
        counts.update(count_labels(cells.take(chosen), weights=own[chosen]))
    unseen = unseen_labels(rows, fraction) if fraction < 1 else 0
    return Labels(counts, int(np.count_nonzero(rows)) - len(kept) + unseen)


def _as_words(cells: Cells) -> Words:
    if isinstance(cells, Words):
        return cells
    codes, labels = cells.labels()
    return Words(codes, from_texts([*map(spell, labels), ""]), cells.notation)


def _find(profile: Profile, finding: Finding, batch: Batch, name: str, rows: Bools) -> int:
    """Note the first of these cells, and count them."""
    if count := int(np.count_nonzero(rows)):
        profile.first[finding] = batch.cell(name, int(rows.argmax()))
    return count


def _add_numbers(profile: Profile, batch: Batch, name: str) -> None:
    cells = batch.cells[name]
    if not cells.has_numbers:
        return
    values = cells.numbers
    if (gaps := np.isnan(values)).any():
        values = values[~gaps]
    if not len(values):
        return
    profile.counts["numbers"] = len(values)
    profile.low, profile.high = float(values.min()), float(values.max())
    integers = isinstance(cells, Numbers) and cells.raw.dtype.kind != "f"
    profile.whole = integers or all(np.array_equal(v, np.rint(v)) for v in (values[:16], values))
    with np.errstate(all="ignore"):
        profile.total = float(values.sum())
    if math.isinf(profile.low) or math.isinf(profile.high):
        _find(profile, "infinite", batch, name, np.isinf(cells.numbers))
    if max(-profile.low, profile.high) >= HUGE:
        if isinstance(cells, Words):
            inexact = ~gaps & ~cells.matching(r"[+-]?\d+", ~np.isnan(cells.amounts.values))
        else:
            inexact = ~gaps & (not integers)
        _find(profile, "fraction", batch, name, inexact)


def _add_words(profile: Profile, batch: Batch, name: str, cells: Words, interest: Interest) -> None:
    counts, odd, amounts = profile.counts, cells.unreadable_words, cells.amounts
    profile.order = cells.order
    counts["strings"] = profile.numbers if cells.form == "string" else 0
    for unit, word in amounts.units.items():
        if (rows := cells.codes == word).any():
            profile.units[unit] = batch.cell(name, int(rows.argmax()))
    if "%" in profile.units:
        small = (np.abs(amounts.values) < 1) & (amounts.values != 0)
        if (bare := cells.matching("[^%]*", small)).any():
            profile.units["a fraction or %"] = batch.cell(name, int(bare.argmax()))
    if profile.numbers and profile.whole:
        zero = to_mask(pc.starts_with(cells.words, "0")) & (cells.lengths > 1)
        zero &= ~np.isnan(amounts.values)
        padded = cells.matching(r"0\d+", zero) & ~np.isnan(cells.numbers)
        _find(profile, "padded", batch, name, padded)
    if profile.numbers and profile.whole and profile.high <= 0:
        counts["classes"] = int(
            np.count_nonzero(cells.matching(r"\d+-|\(\d+\)", amounts.values <= 0))
        )
    if (absent := np.isnan(amounts.values) & ~odd)[:-1].any():
        _find(profile, "marked", batch, name, cells.matching(GAP_MARKS, absent))
        counts["na"] = int(np.count_nonzero(cells.matching("(?-i:NA)", absent)))
    if not odd.any():
        return
    counts["unreadable"] = _find(profile, "unreadable", batch, name, cells.unreadable)
    profile.words = set(where(cells.words, odd)[:MOST_WORDS].to_pylist())
    doubtful = np.count_nonzero(amounts.doubtful[cells.codes])
    if (
        not interest.categorical
        and cells.form != "category"
        and not interest.dated
        and (2 * (profile.numbers + doubtful) >= profile.numbers + profile.unreadable)
    ):
        batch.numbers(name)
    numeral = matches(cells.words, r"[-+(<>~$€£¥ .]*\d.*", odd)
    patterns = {"dressed": DRESSED_NUMBER, "measured": MEASUREMENT, "clocks": TIME_OF_DAY}
    if numeral.any() and not _probe_dates(cells).all():
        # Versions and addresses, such as 1.2.3, are labels.
        numeral &= ~matches(cells.words, r"\d+(?:\.\d+){2,}", numeral)
        for key, pattern in patterns.items():
            counts[key] = int(np.count_nonzero(cells.matching(pattern, numeral)))


def _some_words(cells: Words) -> pa.Array:
    odd = np.flatnonzero(cells.unreadable_words)
    return cells.words.take(from_numpy(odd[:: 1 + len(odd) // _PROBES]))


def _probe_dates(cells: Words) -> Bools:
    words = _some_words(cells)
    return matches(
        words, DATE_LIKE, matches(words, r".*(?:\d[-/. ]|[-/. ]\d|\d{4}|[a-z]{3}\d\d).*")
    )


def _may_be_dated(cells: Cells, profile: Profile) -> bool:
    if isinstance(cells, Moments):
        return True
    form = cells.notation.dates
    if form and re.fullmatch(r"(%[YymdHMS]){2,}", form) and profile.whole and profile.numbers:
        # Numbers are dates only if the format has no separator, and they fit it.
        some = cells.take(np.flatnonzero(~cells.absent)[:_PROBES])
        return profile.low >= 1e4 and not np.isnan(some.dates.seconds).any()
    if (
        not isinstance(cells, Words)
        or 2 * profile.unreadable < profile.numbers
        or not profile.unreadable
    ):
        return False
    by_format = form and not np.isnan(read_dates(_some_words(cells), cells.notation).seconds).all()
    return bool(by_format or _probe_dates(cells).any())


def _add_dates(profile: Profile, batch: Batch, name: str, declared: bool) -> None:
    cells = batch.cells[name]
    dates, present = cells.dates, ~cells.absent
    dated = ~np.isnan(dates.seconds)
    if declared or 2 * np.count_nonzero(dated | dates.doubtful) >= np.count_nonzero(present):
        batch.dates(name)
    profile.counts["dates"] = int(np.count_nonzero(dated))
    if _find(profile, "undated", batch, name, present & ~dated) and isinstance(cells, Words):
        # Seasons such as 2011-12 are labels, though some look like months.
        like = cells.matching(DATE_LIKE, cells.unreadable_words)
        seasons = cells.matching(r"\d{4}[-/]\d\d", cells.unreadable_words)
        profile.counts["datelike"] = int(np.count_nonzero(like & ~dated & ~seasons))
    if not dated.any():
        return
    zoned = dated & ~np.isnan(dates.offsets)
    _find(profile, "naive", batch, name, dated & ~zoned)
    if _find(profile, "zoned", batch, name, zoned):
        offsets = dates.offsets[zoned]
        profile.zones = {dates.zone or _zone_name(x) for x in (offsets.min(), offsets.max())}
    seconds = (dates.seconds - np.nan_to_num(dates.offsets))[dated]
    profile.earliest, profile.latest = float(seconds.min()), float(seconds.max())
    profile.tick = tick_of(seconds)


def _zone_name(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return (
        f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
        if 0 < abs(offset) < 86_400
        else "UTC"
    )
