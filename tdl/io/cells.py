"""One column of one batch of rows, as it was read: numbers, or words that may spell numbers."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tdl.arrays import Bools, Floats, Ints
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask, to_numpy
from tdl.schema.labels import Level, meaning, spell
from tdl.schema.notation import NUMBER, NUMBER_GAPS, Notation
from tdl.schema.profile import Form

# What the source says that a column holds. Text may still turn out to spell numbers or dates.


@dataclass(frozen=True, eq=False)
class Numbers:
    """Cells that the source holds as numbers, in its own precision."""

    raw: NDArray[Any]
    notation: Notation
    form: Form = "number"

    @cached_property
    def numbers(self) -> Floats:
        """Each cell as a float64, or NaN if it is missing."""
        values = _as_written(self.raw) if self.raw.dtype == np.float32 else self.raw
        return _without_marked(values.astype(np.float64, copy=False), self.notation)

    @property
    def unreadable(self) -> Bools:
        """Which cells are neither numbers nor missing."""
        return np.zeros(len(self.raw), bool)

    def labels(self) -> tuple[Ints, list[Level]]:
        """Each cell's index into the distinct labels, and those labels. A gap's label is ""."""
        values = self.numbers if self.raw.dtype.kind == "f" else self.raw
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, ["" if value != value else value for value in distinct.tolist()]

    @property
    def gaps(self) -> Bools:
        """Which cells are missing, if the column is a category."""
        return np.isnan(self.numbers)

    def show(self, row: int) -> str:
        return spell(float(self.numbers[row]))

    def take(self, rows: Ints) -> "Numbers":
        return replace(self, raw=self.raw[rows])


@dataclass(frozen=True, eq=False)
class Words:
    """Cells as indices into `words`. `levels`, if given, are the words in the source's own type."""

    codes: Ints
    words: pa.Array
    notation: Notation
    form: Form = "text"
    levels: list[Level] | None = None

    @cached_property
    def numbers(self) -> Floats:
        """Each cell as a float64, or NaN if it is missing or unreadable."""
        return _without_marked(self._reading[0], self.notation)[self.codes]

    @cached_property
    def unreadable(self) -> Bools:
        """Which cells are neither numbers nor missing."""
        return self._reading[1][self.codes]

    def labels(self) -> tuple[Ints, list[Level]]:
        """Each cell's index into the distinct labels, and those labels. A gap's label is ""."""
        levels = self.levels or self.words.to_pylist()
        return self.codes, [self.notation.label(x) if isinstance(x, str) else x for x in levels]

    @property
    def gaps(self) -> Bools:
        """Which cells are missing, if the column is a category."""
        marks = from_texts(self.notation.gap_labels)
        return to_mask(pc.is_in(self.words, value_set=marks))[self.codes]

    def matching(self, pattern: str) -> Bools:
        return matches(self.words, pattern)[self.codes]

    def show(self, row: int) -> str:
        text = self.words[int(self.codes[row])].as_py()
        return repr(text if len(text) <= 60 else text[:57] + "...")

    def take(self, rows: Ints) -> "Words":
        # Unused words go, so that a few rows do not keep a whole batch's text in memory.
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.words)) > 0
        kept = np.flatnonzero(used)
        return replace(
            self,
            codes=(np.cumsum(used, dtype=np.int32) - 1)[codes],
            words=self.words.take(from_numpy(kept)),
            levels=self.levels and [self.levels[index] for index in kept],
        )

    @cached_property
    def _reading(self) -> tuple[Floats, Bools]:
        """The number that each word spells, and whether it is unreadable."""
        if self.levels and all(isinstance(x, bool) or x == "" for x in self.levels):
            truths = np.array([np.nan if x == "" else float(x) for x in self.levels])
            return truths, np.zeros(len(truths), bool)
        plain = _in_plain_notation(self.words, self.notation)
        try:
            # Most number columns need no pattern: their only other word is the last, the gap.
            # A cast that fails is slow, so a few words go first.
            plain[: min(32, len(plain) - 1)].cast(pa.float64())
            values = np.append(to_numpy(plain[:-1].cast(pa.float64())), np.nan)
            if plain[-1].as_py() == "":
                return values, np.zeros(len(values), bool)
        except pa.ArrowInvalid:
            values = np.full(len(plain), np.nan)
        readable = matches(plain, NUMBER)
        spelled = plain.take(from_numpy(np.flatnonzero(readable)))
        values[readable] = to_numpy(spelled.cast(pa.float64()))
        gaps = matches(self.words, NUMBER_GAPS)
        if marks := self.notation.missing:
            gaps |= to_mask(pc.is_in(self.words, value_set=from_texts(marks)))
        return values, ~readable & ~gaps


Cells = Numbers | Words


def read_cells(column: NDArray[Any] | pa.Array, notation: Notation, form: Form = "text") -> Cells:
    """The cells of a numeric NumPy array or of any Arrow array."""
    if isinstance(column, np.ndarray):
        return Numbers(column, notation)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, types = column.type, pa.types
    if types.is_integer(kind) or types.is_floating(kind):
        return Numbers(to_numpy(column), notation)
    if types.is_null(kind):
        return Numbers(np.full(len(column), np.nan), notation)
    if types.is_decimal(kind):
        return Numbers(to_numpy(column.cast(pa.string()).cast(pa.float64())), notation)
    if types.is_dictionary(kind):
        return _words(column, notation, form)
    if types.is_boolean(kind):
        return _words(column.dictionary_encode(), notation, "category")
    if types.is_temporal(kind):
        return _words(column.dictionary_encode(), notation, "date")
    if is_text(kind):
        return _words(column.cast(pa.large_string()).dictionary_encode(), notation, "text")
    return Words(np.zeros(len(column), np.int32), from_texts([str(kind)]), notation, "nested")


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _words(column: pa.DictionaryArray, notation: Notation, form: Form) -> Words:
    if len(column.dictionary) > len(column):
        # A row group's dictionary serves many batches, and each would go through all of it.
        column = column.dictionary_decode().dictionary_encode()
    distinct, levels = column.dictionary, None
    if form == "category" or not (form == "date" or is_text(distinct.type)):
        levels = [*map(_level, distinct.to_pylist()), ""]
        words = from_texts(map(spell, levels))
    else:
        trimmed = pc.utf8_trim_whitespace(distinct.cast(pa.large_string()))
        words = pa.concat_arrays([trimmed, from_texts([""])])
    codes = to_numpy(column.indices.cast(pa.int32()), null=len(distinct))
    return Words(codes, words, notation, form, levels)


def _level(value: object) -> Level:
    if value is None or value != value:
        return ""
    if isinstance(value, dict) and value.keys() == {"left", "right"}:
        return f"{value['left']} to {value['right']}"  # The intervals that pandas.cut makes.
    return value if isinstance(value, str | int | float) else str(value)


def _in_plain_notation(words: pa.Array, notation: Notation) -> pa.Array:
    """The words with a decimal point and no thousands mark. Any other use of a mark is spoilt."""
    words = pc.replace_substring(words, "\N{MINUS SIGN}", "-")
    if mark := notation.thousands:
        mark = r"[ \xa0\x{202f}]" if mark.isspace() else re.escape(mark)
        grouped = rf"^[+-]?\d{{1,3}}(?:{mark}\d{{3}})+(?:{re.escape(notation.decimal)}\d*)?$"
        ungrouped = pc.replace_substring_regex(words, mark, "")
        words = pc.if_else(pc.match_substring_regex(words, grouped), ungrouped, words)
    if notation.decimal == ",":
        words = pc.replace_substring(pc.replace_substring(words, ".", "!"), ",", ".")
    return words


def _without_marked(values: Floats, notation: Notation) -> Floats:
    marks = [meaning(mark) for mark in notation.missing or ()]
    numbers = [mark for mark in marks if not isinstance(mark, str | bool)]
    return np.where(np.isin(values, numbers), np.nan, values) if numbers else values


_POWERS = 10.0 ** np.arange(23)


def _as_written(single: Floats) -> Floats:
    """float32 values as the decimals that they were rounded from: 0.1, not 0.10000000149."""
    values = single.astype(np.float64)
    with np.errstate(all="ignore"):
        places = 6 - np.floor(np.log10(np.abs(values)))
        scale = _POWERS.take(places.astype(np.intp), mode="clip")
        short = np.rint(values * scale) / scale
        return np.where(short.astype(np.float32) == single, short, values)
