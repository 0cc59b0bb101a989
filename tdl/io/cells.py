"""One column of one batch of rows, as it was read: numbers, dates, or words that may spell them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tdl.arrays import Bools, Floats, Ints
from tdl.errors import DataError
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask, to_numpy, where
from tdl.io.date_text import Dates, read_dates, seconds_of
from tdl.io.number_text import Amounts, read_numbers
from tdl.schema.dates import DAY_SECONDS, beyond_calendar
from tdl.schema.labels import Level, meaning, spell
from tdl.schema.notation import GAP_MARKS, NUMBER_GAPS, Notation
from tdl.schema.profile import Form

_LONGEST_GAP = 24


@dataclass(frozen=True, eq=False)
class Numbers:
    """Cells that the source holds as numbers, in its own precision. Integers may have `nulls`."""

    raw: NDArray[Any]
    notation: Notation
    nulls: Bools | None = None
    form: Form = "number"
    # Whether `numbers` may have any that are not NaN.
    has_numbers = True

    @cached_property
    def numbers(self) -> Floats:
        """Each cell as a float64, or NaN if it is missing."""
        values = _as_written(self.raw) if self.raw.dtype == np.float32 else self.raw
        values = _without_marked(values.astype(np.float64, copy=False), self.notation)
        return values if self.nulls is None else np.where(self.nulls, np.nan, values)

    @property
    def unreadable(self) -> Bools:
        """Which cells are neither numbers nor missing."""
        return np.zeros(len(self.raw), bool)

    @property
    def gaps(self) -> Bools:
        """Which cells are missing, if the column is a category."""
        return np.isnan(self.numbers)

    @property
    def absent(self) -> Bools:
        """Which cells are missing, if the column holds numbers or dates."""
        return self.gaps

    @property
    def dates(self) -> Dates:
        """The dates that the digits spell, such as 20241231."""
        codes, labels = self.labels()
        return read_dates(from_texts(map(spell, labels)), self.notation).take(codes)

    def less(self, offset: int) -> Floats:
        """`numbers` less an offset, which is taken off before they are rounded."""
        if self.raw.dtype.kind == "f":
            return self.numbers - offset
        wrapped = (self.raw.astype(np.uint64) - np.uint64(offset % 2**64)).view(np.int64)
        rough = self.numbers - offset
        return np.where(np.abs(rough) < 2.0**62, wrapped, rough)

    def labels(self) -> tuple[Ints, list[Level]]:
        """Each cell's index into the distinct labels, and those labels. A gap's label is ""."""
        values = self.numbers if self.raw.dtype.kind == "f" else self.raw
        distinct, codes = np.unique(values, return_inverse=True)
        return np.where(self.gaps, len(distinct), codes), [*map(_level, distinct.tolist()), ""]

    def show(self, row: int) -> str:
        """A cell, for a message."""
        exact = self.raw.dtype.kind != "f" and not np.isnan(self.numbers[row])
        return str(self.raw[row]) if exact else spell(float(self.numbers[row]))

    def take(self, rows: Ints) -> "Numbers":
        nulls = None if self.nulls is None else self.nulls[rows]
        return replace(self, raw=self.raw[rows], nulls=nulls)


@dataclass(frozen=True, eq=False)
class Moments:
    """Cells that the source holds as dates or timestamps. They have the members of `Numbers`."""

    raw: pa.Array
    notation: Notation
    form: Form = "date"
    has_numbers = False

    @cached_property
    def dates(self) -> Dates:
        raw = self.raw.cast(pa.timestamp("s")) if pa.types.is_date(self.raw.type) else self.raw
        seconds = seconds_of(raw)
        # Databases write `infinity` as the last moment that they can hold.
        seconds[beyond_calendar(seconds / DAY_SECONDS)] = np.nan
        if not (zone := raw.type.tz):
            return Dates.naive(seconds)
        local = np.where(np.isnan(seconds), np.nan, seconds_of(pc.local_timestamp(raw)))
        return Dates(local, np.rint(local - seconds), np.zeros(len(seconds), bool), zone)

    @property
    def numbers(self) -> Floats:
        return np.full(len(self.raw), np.nan)

    @property
    def gaps(self) -> Bools:
        return to_mask(pc.is_null(self.raw))

    absent = gaps

    @property
    def unreadable(self) -> Bools:
        return ~self.gaps

    def less(self, offset: int) -> Floats:
        return self.numbers

    def labels(self) -> tuple[Ints, list[Level]]:
        return read_cells(self.raw.cast(pa.large_string()), self.notation).labels()

    def show(self, row: int) -> str:
        return str(self.raw[row : row + 1].cast(pa.string())[0])

    def take(self, rows: Ints) -> "Moments":
        return replace(self, raw=self.raw.take(from_numpy(rows)))


@dataclass(frozen=True, eq=False)
class Words:
    """Cells as indices into `words`, of which the last is empty. The members are `Numbers`'.

    `levels`, if given, are the words in the source's own type, and `order` is every level of a
    source's ordered category.
    """

    codes: Ints
    words: pa.Array
    notation: Notation
    form: Form = "text"
    levels: list[Level] | None = None
    order: tuple[Level, ...] | None = None

    @cached_property
    def amounts(self) -> Amounts:
        """The number that each word spells."""
        if self.levels and all(isinstance(x, bool) or x == "" for x in self.levels):
            truths = np.array([np.nan if x == "" else float(x) for x in self.levels])
            return Amounts(truths, np.zeros(len(truths), bool), {})
        return read_numbers(self.words, self.notation)

    @cached_property
    def numbers(self) -> Floats:
        return _without_marked(self.amounts.values, self.notation)[self.codes]

    @cached_property
    def has_numbers(self) -> bool:
        return not np.isnan(self.amounts.values).all()

    @property
    def lengths(self) -> Ints:
        """The bytes in each word."""
        return to_numpy(pc.binary_length(self.words))

    @cached_property
    def dates(self) -> Dates:
        dates = read_dates(self.words, self.notation)
        if marks := self.notation.missing:
            dates.seconds[self._among(marks)] = np.nan
        return dates.take(self.codes)

    @cached_property
    def unreadable(self) -> Bools:
        return self.unreadable_words[self.codes]

    @cached_property
    def unreadable_words(self) -> Bools:
        """Which words are neither numbers nor marks of a gap."""
        odd = np.isnan(self.amounts.values)
        odd[-1] = False
        if not odd.any():
            return odd
        odd &= ~matches(
            self.words, f"{NUMBER_GAPS}|{GAP_MARKS}", odd & (self.lengths <= _LONGEST_GAP)
        )
        return odd & ~self._among(self.notation.missing) if self.notation.missing else odd

    @property
    def gaps(self) -> Bools:
        return self._among(tuple(self.notation.gap_labels))[self.codes]

    @property
    def absent(self) -> Bools:
        return np.asarray(np.isnan(self.numbers) & ~self.unreadable)

    def less(self, offset: int) -> Floats:
        digits = matches(self.words, r"[+-]?\d{1,38}")
        values = self.amounts.values - offset
        values[digits] = [int(word) - offset for word in where(self.words, digits).to_pylist()]
        return np.where(np.isnan(self.numbers), np.nan, values[self.codes])

    def labels(self) -> tuple[Ints, list[Level]]:
        levels = self.levels or self.words.to_pylist()
        return self.codes, [self.notation.label(x) if isinstance(x, str) else x for x in levels]

    def matching(self, pattern: str, among: Bools) -> Bools:
        """Which cells match a pattern. Only the words that are marked in `among` are tried."""
        found = matches(self.words, pattern, among)
        return found[self.codes] if found.any() else np.zeros(len(self.codes), bool)

    def show(self, row: int) -> str:
        text = self.words[int(self.codes[row])].as_py()
        return repr(text if len(text) <= 60 else text[:57] + "...")

    def take(self, rows: Ints) -> "Words":
        # Unused words go, so that a few rows do not keep a whole batch's text in memory.
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.words)) > 0
        used[-1] = True
        kept = np.flatnonzero(used)
        return replace(
            self,
            codes=(np.cumsum(used, dtype=np.int32) - 1)[codes],
            words=self.words.take(from_numpy(kept)),
            levels=self.levels and [self.levels[index] for index in kept],
        )

    def _among(self, texts: tuple[str, ...]) -> Bools:
        return to_mask(pc.is_in(self.words, value_set=from_texts(texts)))


Cells = Numbers | Moments | Words


def read_cells(
    column: NDArray[Any] | pa.Array, notation: Notation, form: Form | None = None
) -> Cells:
    """The cells of a numeric NumPy array or of any Arrow array.

    `form` says what text in it is, if not what its type and the notation imply.
    """
    if isinstance(column, np.ndarray):
        return Numbers(column, notation)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, types = column.type, pa.types
    if types.is_integer(kind) and column.null_count:
        return Numbers(to_numpy(column, null=0), notation, to_mask(pc.is_null(column)))
    if types.is_integer(kind) or types.is_floating(kind):
        return Numbers(to_numpy(column), notation)
    if types.is_null(kind):
        return Numbers(np.full(len(column), np.nan), notation)
    if types.is_decimal(kind):
        return read_cells(column.cast(pa.string()), replace(notation, decimal="."), "text")
    if types.is_timestamp(kind) or types.is_date(kind):
        try:
            column[:1].cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(f"a column of times is in the unknown zone {kind.tz!r}") from None
        return Moments(column, notation)
    if types.is_duration(kind):
        seconds = seconds_of(column.cast(pa.int64()).cast(pa.timestamp(kind.unit)))
        return Numbers(seconds / DAY_SECONDS, notation, form="duration")
    if types.is_dictionary(kind):
        return _words(column, notation, form or "category")
    if types.is_boolean(kind):
        return _words(column.dictionary_encode(), notation, "category")
    if is_text(kind) or types.is_time(kind):
        form = form or ("string" if notation.typed else "text")
        return _words(column.cast(pa.large_string()).dictionary_encode(), notation, form)
    return Words(np.zeros(len(column), np.int32), from_texts([str(kind), ""]), notation, "nested")


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _words(column: pa.DictionaryArray, notation: Notation, form: Form) -> Words:
    distinct, levels, order = column.dictionary, None, None
    if is_text(distinct.type):
        distinct = distinct.cast(pa.large_string())
    if form == "category" or not is_text(distinct.type):
        levels = [*map(_level, distinct.to_pylist()), ""]
        words = from_texts(map(spell, levels))
        if column.type.ordered:
            order = tuple(notation.label(x) if isinstance(x, str) else x for x in levels[:-1])
    elif len(distinct) > len(column):
        # A row group's dictionary serves many batches, and each would go through all of it.
        return _words(distinct.take(column.indices).dictionary_encode(), notation, form)
    else:
        words = pa.concat_arrays([pc.utf8_trim_whitespace(distinct), from_texts([""])])
    codes = to_numpy(column.indices.cast(pa.int32()), null=len(distinct))
    return Words(codes, words, notation, form, levels, order)


def _level(value: object) -> Level:
    if value is None or value != value:
        return ""
    if isinstance(value, dict) and value.keys() == {"left", "right"}:
        return f"{value['left']} to {value['right']}"  # The intervals that pandas.cut makes.
    return value if isinstance(value, str | int | float) else str(value)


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
