"""Deciding what kind of column each one is, or why it is left out of the model."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from tdl.arrays import HUGE
from tdl.errors import DataError
from tdl.schema.columns import Column
from tdl.schema.complaints import check_dates, check_numbers
from tdl.schema.date_support import on_calendar
from tdl.schema.dates import DAY_SECONDS
from tdl.schema.declared import Category, Date, Datetime, Declared, Integer, Real
from tdl.schema.labels import Level, meaning, spell
from tdl.schema.pooling import MOST_LEVELS, Labels, commonest, with_pool
from tdl.schema.profile import Profile
from tdl.schema.support import (
    Tally,
    grid_origin,
    infer_atoms,
    infer_decimals,
    infer_support,
    walled,
)

# Many different labels of this mean length are sentences.
MANY_LABELS, LONG_LABEL = 200, 80
# So few labels that repeat are codes, such as 0, 1, 2, 3+, even if most are numbers.
MOST_CODES = 20
# Shorter runs of 1, 2, 3, ... are as likely to be data as row numbers.
LEAST_ROW_NUMBERS = 20

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|uuid)|id[\W_].*|index|idx|obs|row[\W_]?(names?|id|no|num|number)?"
    r"|unnamed.*)|.*[a-z](Id|ID)"
)


class LeftOut(Enum):
    """Why a column is not modelled."""

    EMPTY = "it has no values"
    NESTED = "its cells are not single numbers or labels"
    INDEX = "it is the index of a pandas frame"
    IDENTIFIER = "it identifies the rows"
    RARE_LABELS = "its labels hardly repeat, like identifiers or free text"
    CLOCKS = "it holds times of day without dates"
    UNREAD_DATES = "its dates need their format in dates="


@dataclass(frozen=True)
class Evidence:
    """What is known of one column.

    `rows` counts the table's rows, `sampled` the sample's, and `repeated` the rows that the table
    stands for if its weights are frequencies. `tally` gives the sample's values as a column would
    hold them, and `strays` are those of other rows that an earlier guess could not hold.
    """

    name: str
    profile: Profile
    sampled: int
    rows: int
    repeated: float
    tally: Callable[[Column], Tally]
    count_labels: Callable[[], Labels]
    strays: tuple[float, ...] = ()

    @cached_property
    def labels(self) -> Labels:
        """Counted only when they are needed, since most columns hold numbers."""
        return self.count_labels()


def decide(
    evidence: Evidence, declared: Declared | None, named: bool, plain: bool
) -> Column | LeftOut:
    """The column, or the reason to leave it out. A column that the spec has `named` must stay.

    With `plain`, no step, atom or bound is inferred.
    """
    profile = evidence.profile
    if profile.form == "nested":
        return LeftOut.NESTED
    if not named and _PANDAS_INDEX.fullmatch(evidence.name):
        return LeftOut.INDEX
    if isinstance(declared, Category):
        return _category(evidence, declared)
    if isinstance(declared, Date | Datetime):
        return _dates(evidence, declared, plain)
    if declared is not None:
        return _numbers(evidence, declared, named, plain)
    if profile.order and len(profile.order) <= MOST_LEVELS:
        return _category(evidence, Category(profile.order, ordered=True))
    if profile.mostly("dates"):
        return _dates(evidence, None, plain)
    if profile.form != "category" and profile.mostly("dates", "datelike"):
        return LeftOut.UNREAD_DATES
    if _holds_labels(evidence):
        if not named and _are_names(evidence):
            return LeftOut.CLOCKS if profile.mostly("clocks") else LeftOut.RARE_LABELS
        return _category(evidence, Category(ordered=_is_huge(profile) and not profile.unreadable))
    return _numbers(evidence, None, named, plain)


def declared_column(name: str, declared: Real | Integer | Date | Datetime) -> Column:
    """A column with only what its declaration states. A grid starts at the least value, or zero."""
    if isinstance(declared, Date | Datetime):
        return declared.column(name)
    low = -math.inf if declared.min is None else float(declared.min)
    high = math.inf if declared.max is None else float(declared.max)
    if isinstance(declared, Integer):
        return Column(name, "integer", low, high, step=1.0)
    if declared.step is None:
        return Column(name, "real", low, high, atoms=(low,) if low == high else ())
    origin = low if math.isfinite(low) else 0.0
    return Column(name, step=float(declared.step), origin=origin).with_bounds(low, high)


def _numbers(
    evidence: Evidence, declared: Real | Integer | None, named: bool, plain: bool
) -> Column | LeftOut:
    name, profile = evidence.name, evidence.profile
    if profile.unreadable and not named and _IDENTIFIER_NAME.fullmatch(name):
        return LeftOut.IDENTIFIER
    check_numbers(name, profile)
    if not profile.numbers:
        return LeftOut.EMPTY
    close = _is_huge(profile) and profile.high - profile.low < min(
        abs(profile.low), abs(profile.high)
    )
    offset = int(profile.low) if close and not isinstance(declared, Real) else 0
    tally = evidence.tally(Column(name, offset=offset))
    if not named and _numbers_rows(evidence, len(tally.values)):
        return LeftOut.IDENTIFIER
    tally = tally.including(
        np.array([*evidence.strays, *([] if offset else [profile.low, profile.high])])
    )
    if isinstance(declared, Integer):
        low, high = (x if x is None else x - offset for x in (declared.min, declared.max))
        column = declared_column(name, Integer(low, high))
    elif declared is not None:
        column = _declared_real(name, declared, tally, plain)
    else:
        column = Column(name) if plain else infer_support(name, tally)
        column = column if column.step else replace(column, decimals=infer_decimals(tally.values))
    return replace(column, gaps=profile.numbers < evidence.rows, offset=offset)


def _declared_real(name: str, declared: Real, tally: Tally, plain: bool) -> Column:
    """Its grid moves to where the rows are, and without one it has their atoms."""
    column = declared_column(name, declared)
    if column.step:
        origin = grid_origin(tally.values, column.step, column.origin)
        bounds = declared_column(name, replace(declared, step=None))
        moved = replace(column, origin=column.origin if origin is None else origin)
        return moved.with_bounds(bounds.low, bounds.high)
    lumpy = declared.atoms and not plain and not column.atoms
    return replace(column, atoms=infer_atoms(tally)) if lumpy else column


def _dates(evidence: Evidence, declared: Date | Datetime | None, plain: bool) -> Column | LeftOut:
    name, profile = evidence.name, evidence.profile
    check_dates(name, profile, declared)
    if not profile.counts["dates"]:
        return LeftOut.EMPTY
    zone = "" if not profile.zones else min(profile.zones) if len(profile.zones) == 1 else "UTC"
    if isinstance(declared, Datetime):
        declared = replace(declared, zone=declared.zone or zone or None)
    implied = Datetime(zone=zone or None) if zone or profile.tick < DAY_SECONDS else Date()
    try:
        stated = (declared or implied).column(name)
    except ValueError as error:
        raise DataError(f"column {name!r}: {error}") from None
    column = replace(stated.plain(), gaps=profile.counts["dates"] < evidence.rows)
    extremes = [] if declared else [profile.earliest / DAY_SECONDS, profile.latest / DAY_SECONDS]
    tally = evidence.tally(column).including(np.array([*evidence.strays, *extremes]))
    if not plain and len(tally.values):
        column = on_calendar(column, tally)
    if declared:
        return column.with_bounds(stated.low, stated.high)
    return column if plain else walled(column, tally)


def _is_huge(profile: Profile) -> bool:
    """Whether the column holds integers that floats would merge."""
    large = profile.numbers > 0 and HUGE <= max(-profile.low, profile.high) < 1e38
    return large and "fraction" not in profile.first


def _holds_labels(evidence: Evidence) -> bool:
    profile, counts = evidence.profile, evidence.profile.counts
    if (
        profile.form == "category"
        or "padded" in profile.first
        or 0 < counts["classes"] == profile.numbers
    ):
        return True
    if not profile.numbers and not profile.unreadable:
        return len(profile.labels or ()) > 1  # Such as *, ** and ***.
    if not profile.mostly("numbers", "dressed", "measured"):
        return not _are_numbers_among_a_word(evidence)
    if profile.unreadable:
        return _are_codes(profile)
    if _is_huge(profile):
        return 2 * len(evidence.labels) <= counts["labelled"]
    return counts["strings"] == profile.numbers and not profile.units and _are_typed_codes(evidence)


def _are_numbers_among_a_word(evidence: Evidence) -> bool:
    """Whether many different numbers are mixed with a word or two, such as "not measured"."""
    words = evidence.profile.words
    if len(words) > 2 or evidence.profile.numbers <= 10 or re.search(r"\d", "".join(words)):
        return False
    return len(evidence.labels) - len(words) > 10


def _are_codes(profile: Profile) -> bool:
    """Whether numbers and a few other cells are labels, such as 0, 1, 2, 3+ or <40, >40."""
    labels = profile.labels
    if not labels or len(labels) > MOST_CODES or labels.total() < 2 * len(labels):
        return False
    # A word on its own, such as "unknown" or "#REF!", is more likely to be a gap than a code.
    odd = [str(label) for label in labels if isinstance(meaning(label), str)]
    ranges = any(label[0] in "<>≤≥" for label in odd)
    dressed = profile.counts["dressed"] == profile.unreadable and not ranges
    if dressed or any(labels[x] < 2 or x[0] == "#" for x in odd):
        return False
    return len(odd) > 2 or any(re.search(r"\d", label) for label in odd)


def _are_typed_codes(evidence: Evidence) -> bool:
    """Whether cells that are typed as text, and all spell numbers, are labels all the same.

    Digits are, unless they neither repeat nor have one length. Other numbers are if they are few
    and repeat, or if two of them differ only in their spelling, as versions 1.1 and 1.10 do.
    """
    texts = list(map(spell, evidence.labels.counts))
    repeat = not _are_names(evidence)
    if all(map(str.isdigit, texts)):
        return repeat or len(set(map(len, texts))) == 1
    few = len(texts) <= MOST_CODES and evidence.profile.counts["labelled"] >= 2 * len(texts)
    return few or (repeat and len(set(map(meaning, texts))) < len(texts))


def _are_names(evidence: Evidence) -> bool:
    """Whether labels repeat too rarely to be categories, or are sentences."""
    if not (labels := evidence.labels):
        return False
    rows = evidence.profile.counts["labelled"] * evidence.repeated / evidence.rows
    letters = sum(len(spell(label)) for label in labels.counts)
    if len(labels) > MANY_LABELS and letters > LONG_LABEL * len(labels.counts):
        return True
    if len(labels) > 10:
        return 2 * len(labels) > rows
    return len(labels) == rows > 1 and bool(_IDENTIFIER_NAME.fullmatch(evidence.name))


def _numbers_rows(evidence: Evidence, distinct: int) -> bool:
    """Whether a number column is a row number or a key."""
    profile = evidence.profile
    if not profile.whole or distinct < evidence.sampled or evidence.rows < 2:
        return False
    counts_rows = profile.low in (0, 1) and profile.high - profile.low + 1 == evidence.rows
    named_so = bool(_IDENTIFIER_NAME.fullmatch(evidence.name))
    return named_so or (counts_rows and evidence.rows >= LEAST_ROW_NUMBERS)


def _category(evidence: Evidence, declared: Category) -> Column | LeftOut:
    """With the declared levels, or else with the commonest labels named and the rest pooled."""
    profile = evidence.profile
    gaps = profile.counts["labelled"] < evidence.rows
    column = Column(evidence.name, "category", gaps=gaps, ordered=declared.ordered)
    if declared.levels is not None:
        return replace(column, levels=declared.levels)
    if not (labels := evidence.labels):
        return LeftOut.EMPTY
    found = _sorted_levels(labels.counts, profile.typed or profile.form == "string")
    column = replace(column, levels=found)
    if len(found) <= MOST_LEVELS and not labels.unseen:
        return column
    codes = np.fromiter(map(column.code, labels.counts), int)
    counts = np.bincount(codes, list(labels.counts.values())).astype(float)
    named = [found[code] for code in commonest(counts, MOST_LEVELS)]
    return with_pool(column, named, len(found) - len(named) + labels.unseen)


def _sorted_levels(labels: Iterable[Level], typed: bool) -> tuple[Level, ...]:
    """The levels in an order that the rows do not affect. A file's numbers become numbers."""
    levels = list(labels)
    if not typed:
        meant = [meaning(level) for level in levels]
        truths = {isinstance(level, bool) for level in meant}
        # Versions 1.1 and 1.10 must stay apart, while 2 and 2.0 or TRUE and True are the same.
        merged = len({x for x in meant if isinstance(x, float)}) < sum(
            isinstance(x, float) for x in meant
        )
        if len(truths) == 1 and not merged and not any(isinstance(x, str) for x in meant):
            levels = meant
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = [int(level) for level in levels]
    ordered = sorted(levels, key=lambda level: (isinstance(level, str), level))
    return tuple({spell(level): level for level in ordered}.values())
