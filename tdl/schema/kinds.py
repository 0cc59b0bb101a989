"""Deciding what kind of column each one is, or why it is left out of the model."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.errors import DataError
from tdl.schema.columns import Column
from tdl.schema.declared import Category, Declared, Integer, Real
from tdl.schema.labels import Level, meaning, spell
from tdl.schema.pooling import MOST_LEVELS, Labels, commonest, with_pool
from tdl.schema.profile import Profile
from tdl.schema.support import Tally, grid_origin, infer_atoms, infer_support

# Many different labels of this mean length are sentences.
MANY_LABELS, LONG_LABEL = 200, 80
# So few labels that repeat are codes, such as 0, 1, 2, 3+, even if most are numbers.
MOST_CODES = 20
# Shorter runs of 1, 2, 3, ... are as likely to be data as row numbers.
LEAST_ROW_NUMBERS = 20

EMPTY = "it has no values"
IDENTIFIER = "it identifies the rows"
RARE_LABELS = "its labels hardly repeat, like identifiers or free text"

_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|uuid)|id[\W_].*|index|idx|obs|row[\W_]?(names?|id|no|num|number)?"
    r"|unnamed.*|__index_level_\d+__)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Evidence:
    """What is known of one column. `tally` is of the sample's numbers, and `distinct` counts them.

    `rows` counts the table's rows, `sampled` the sample's, and `repeated` the rows that the table
    stands for if its weights are frequencies.
    """

    name: str
    profile: Profile
    tally: Tally
    distinct: int
    sampled: int
    rows: int
    repeated: float
    count_labels: Callable[[], Labels]

    @cached_property
    def labels(self) -> Labels:
        """Counted only when they are needed, since most columns hold numbers."""
        return self.count_labels()


def decide(evidence: Evidence, declared: Declared | None, named: bool, plain: bool) -> Column | str:
    """The column, or the reason to leave it out. A column that the spec has `named` must stay."""
    name, profile = evidence.name, evidence.profile
    if profile.form == "nested":
        return "its cells are not single numbers or labels"
    if isinstance(declared, Category):
        return _category(evidence, declared.levels)
    if declared is None and (profile.form == "date" or _mostly(profile.dates, profile)):
        return "it holds dates or times"
    if declared is None and _holds_labels(profile):
        if not named and _are_names(evidence):
            return RARE_LABELS
        return _category(evidence, None)
    if profile.first_unreadable:
        if not named and _IDENTIFIER_NAME.fullmatch(name):
            return IDENTIFIER
        raise not_a_number(profile.first_unreadable, name)
    if profile.first_infinite:
        hint = 'mend the cell, or make it a gap with table("...", missing="inf")'
        raise DataError(f"{profile.first_infinite} is infinite", hint=hint)
    if not profile.numbers:
        return EMPTY
    if declared is not None:
        column = declared_numbers(name, declared, evidence.tally)
        lumpy = isinstance(declared, Real) and declared.atoms and not plain
        if lumpy and not column.step and not column.atoms:
            column = replace(column, atoms=infer_atoms(evidence.tally))
    elif not named and _numbers_rows(evidence):
        return IDENTIFIER
    else:
        column = Column(name) if plain else infer_support(name, evidence.tally)
    return replace(column, gaps=profile.numbers < evidence.rows)


def declared_numbers(name: str, declared: Real | Integer, tally: Tally | None = None) -> Column:
    """A declared number column. Its grid starts at its least value, at zero, or on the rows."""
    low = -math.inf if declared.min is None else float(declared.min)
    high = math.inf if declared.max is None else float(declared.max)
    if isinstance(declared, Integer):
        return Column(name, "integer", low, high, step=1.0)
    if declared.step is None:
        return Column(name, "real", low, high, atoms=(low,) if low == high else ())
    step, origin = float(declared.step), low if math.isfinite(low) else 0.0
    if tally is not None and (fitting := grid_origin(tally.values, step, origin)) is not None:
        origin = fitting
    return Column(name, "real", step=step, origin=origin).with_bounds(low, high)


def not_a_number(cell: str, name: str) -> DataError:
    """The error for a cell, given as `Batch.cell` writes it, that should be a number."""
    text = cell.rpartition(": ")[2].strip("'\"").replace("\\xa0", " ").replace("\\u202f", " ")
    if re.fullmatch(r"[+-]?[\d.]*,\d+", text) and not re.fullmatch(r"[+-]?\d+,\d{3}", text):
        option = 'decimal=","' + (', thousands="."' if "." in text else "")
    elif mark := re.fullmatch(r"[+-]?\d{1,3}([,.' ])\d{3}(\1\d{3})*([.,]\d+)?", text):
        ambiguous = not mark[2] and not mark[3] and mark[1] in ",."
        option = f'thousands="{mark[1]}"' + (f' or decimal="{mark[1]}"' if ambiguous else "")
    elif re.fullmatch(r"[+-]?\d*\.\d+", text):
        option = 'decimal="."'
    else:
        option = f'missing="{text}" (for a gap) or skip= (for a title)'
    hint = f"mend the cell, or set {option} in table(...); labels need `column {name}: category`"
    return DataError(f"{cell} is not a number", hint=hint)


def category_notes(column: Column, profile: Profile) -> list[str]:
    """What a user might not expect of a category that was inferred."""
    notes = []
    if _mostly(profile.numbers + profile.measured, profile) and profile.form == "text":
        cause = f"of {profile.first_unreadable}" if profile.unreadable else "it is held as text"
        notes.append(f"{column.name!r} mostly spells numbers, but is a category because {cause}")
    seen: dict[str, Level] = {}
    for level in column.levels:
        key = unicodedata.normalize("NFKC", spell(level)).casefold().rstrip(".")
        if len(key) > 1 and seen.setdefault(key, level) != level:
            return [*notes, f"{column.name!r} has both {seen[key]!r} and {level!r} as categories"]
    return notes


def totals_note(name: str, profile: Profile) -> list[str]:
    """A warning of a row that may sum up the others."""
    return [
        f"one row has {label!r} in {name!r}; if it sums up the others, remove it"
        for label, count in (profile.labels or {}).items()
        if count == 1 and re.fullmatch(r"(grand )?totals?:?|sum", spell(label), re.IGNORECASE)
    ]


def _mostly(count: int, profile: Profile) -> bool:
    return count > 0 and 2 * count >= profile.numbers + profile.unreadable


def _holds_labels(profile: Profile) -> bool:
    if profile.form != "text":
        return profile.form == "category"
    if not _mostly(profile.numbers + profile.dressed + profile.measured, profile):
        return profile.unreadable > 0
    labels = profile.labels
    if not labels or len(labels) > MOST_CODES or labels.total() < 2 * len(labels):
        return False
    if not profile.unreadable:
        return profile.typed
    # A word on its own, such as "unknown" or "#REF!", is more likely to be a gap than a code.
    odd = [str(label) for label in labels if isinstance(meaning(label), str)]
    if profile.dressed == profile.unreadable or any(labels[x] < 2 or x[0] == "#" for x in odd):
        return False
    return len(odd) > 2 or any(re.search(r"\d", label) for label in odd)


def _are_names(evidence: Evidence) -> bool:
    """Whether labels repeat too rarely to be categories."""
    if not (labels := evidence.labels):
        return False
    rows = evidence.profile.labelled * evidence.repeated / evidence.rows
    letters = sum(len(spell(label)) for label in labels.counts)
    if len(labels) > MANY_LABELS and letters > LONG_LABEL * len(labels.counts):
        return True
    if len(labels) > 10:
        return 2 * len(labels) > rows
    return len(labels) == rows > 1 and bool(_IDENTIFIER_NAME.fullmatch(evidence.name))


def _numbers_rows(evidence: Evidence) -> bool:
    """Whether a number column is a row number or a key."""
    profile = evidence.profile
    if not profile.whole or evidence.distinct < evidence.sampled or evidence.rows < 2:
        return False
    counts_rows = profile.low in (0, 1) and profile.high - profile.low + 1 == evidence.rows
    named_so = bool(_IDENTIFIER_NAME.fullmatch(evidence.name))
    return named_so or (counts_rows and evidence.rows >= LEAST_ROW_NUMBERS)


def _category(evidence: Evidence, levels: tuple[Level, ...] | None) -> Column | str:
    """With the declared levels, or else with the commonest labels named and the rest pooled."""
    column = Column(evidence.name, "category", gaps=evidence.profile.labelled < evidence.rows)
    if levels is not None:
        return replace(column, levels=levels)
    if not (labels := evidence.labels):
        return EMPTY
    found = _sorted_levels(labels.counts, evidence.profile.typed)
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
