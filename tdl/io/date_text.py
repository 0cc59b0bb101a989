"""Dates and times as people write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Bools, Floats, Ints
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask, to_numpy, where
from tdl.schema.dates import DAY_SECONDS
from tdl.schema.notation import Notation

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_NTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>(?:1[5-9]|2[01])\d\d)"
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<one>\d\d?)(?:[-/]|\. ?)(?P<other>\d\d?)(?:[-/]|\. ?)(?P<year>\d{4})",
    r"(?P<one>\d\d?)[/.](?P<other>\d\d?)[/.](?P<year>\d\d)",
    rf"{_NTH}[-/ ]?(?P<month>{_MONTH}),?[-/ ]?(?P<year>\d{{4}}|\d\d)",
    rf"(?P<month>{_MONTH})[-/ ]{_NTH},?[-/ ](?P<year>\d{{4}}|\d\d)",
    rf"{_YEAR}[-/ ](?P<month>{_MONTH})(?:[-/ ](?P<day>\d\d?))?",
    rf"(?P<month>{_MONTH}),?[-/ ]?{_YEAR}",
    rf"{_YEAR}[-/m](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_YEAR}[- ]?w(?P<week>\d\d)",
)
_DIGITS = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|utc|gmt)?"
    r"(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?(?: utc)?)?"
)
# The day number that spreadsheets give to 1970-01-01.
_EXCEL_1970 = 25_569
_BEFORE_CLOCK = r"(?:t|,? +|,? at )"


def _unnamed(pattern: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", pattern)


TIME_OF_DAY = _unnamed(_CLOCK)
# Also those that need a format: 24-03-15, Mar-18, or a zone's abbreviation.
DATE_LIKE = (
    rf"{_WEEKDAY}(?:{_unnamed('|'.join(_DAYS))}|\d\d?-\d\d?-\d\d"
    rf"|{_MONTH}[- ]?\d\d|\d\d?[- ]{_MONTH})(?:{_BEFORE_CLOCK}\d\d?:\d\d.*)?"
)


@dataclass(frozen=True)
class Dates:
    """Each cell's `seconds` since 1970 on its own clock, or NaN if it is no date.

    `offsets` are the seconds by which that clock is ahead of UTC, or NaN if it has no zone, and
    `zone` is the zone's name if the source has one. A `doubtful` cell is a date once it is known
    whether the day or the month comes first.
    """

    seconds: Floats
    offsets: Floats
    doubtful: Bools
    zone: str = ""

    @staticmethod
    def naive(seconds: Floats) -> "Dates":
        """Dates without a zone or a doubt."""
        return Dates(seconds, np.full(len(seconds), np.nan), np.zeros(len(seconds), bool))

    def take(self, rows: Ints) -> "Dates":
        return Dates(self.seconds[rows], self.offsets[rows], self.doubtful[rows], self.zone)

    def in_utc(self, zone: str) -> Floats:
        """The seconds in UTC. Cells without a zone of their own are in this one."""
        seconds = self.seconds - self.offsets
        if (local := np.isnan(self.offsets) & ~np.isnan(self.seconds)).any():
            whole = np.floor(self.seconds[local])
            clock = from_numpy(whole.astype(np.int64)).cast(pa.timestamp("s"))
            moments = pc.assume_timezone(clock, zone, ambiguous="earliest", nonexistent="latest")
            seconds[local] = seconds_of(moments) + (self.seconds[local] - whole)
        return seconds


def seconds_of(moments: pa.Array) -> Floats:
    """Arrow's timestamps as seconds since 1970, or NaN."""
    ticks = to_numpy(moments.cast(pa.int64()), null=0)
    each = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[moments.type.unit]
    whole, part = np.divmod(ticks, each)
    return np.where(to_mask(pc.is_null(moments)), np.nan, whole + part / each)


def read_dates(words: pa.Array, notation: Notation) -> Dates:
    """The dates that some words spell, in the notation's format or in any usual one."""
    dates = Dates.naive(np.full(len(words), np.nan))
    left = to_mask(pc.match_substring_regex(words, r"\d"))
    if notation.dates:
        dates.seconds[left], dates.offsets[left] = _by_format(where(words, left), notation.dates)
        left &= np.isnan(dates.seconds)
    if found := _in_iso(where(words, left)):
        dates.seconds[left], dates.offsets[left] = found
        return dates
    left &= matches(words, rf"{DATE_LIKE}|\d{{8}}")
    if left.any() and not _are_seasons(where(words, left)):
        days, clocks = _split(pc.utf8_lower(where(words, left)))
        day_first, month_first = _days(days).T
        if notation.day_first is None:
            dates.doubtful[left] = np.abs(day_first - month_first) > 0
            chosen = np.where(dates.doubtful[left], np.nan, np.fmax(day_first, month_first))
        else:
            chosen = day_first if notation.day_first else month_first
        seconds, dates.offsets[left] = _clocks(clocks)
        dates.seconds[left] = chosen * DAY_SECONDS + seconds
    return dates


def day_comes_first(words: pa.Array) -> bool | None:
    """Whether more of these words are dates only with the day first, if any has just one way."""
    days = _split(pc.utf8_lower(where(words, matches(words, DATE_LIKE))))[0]
    day_first, month_first = ~np.isnan(_days(days).T)
    by_day, by_month = (day_first & ~month_first).sum(), (month_first & ~day_first).sum()
    return bool(by_day >= by_month) if by_day or by_month else None


def _by_format(words: pa.Array, form: str) -> tuple[Floats, Floats]:
    if form == "excel":
        serials, numbers = np.full(len(words), np.nan), matches(words, r"\d{1,6}(?:\.\d+)?")
        serials[numbers] = to_numpy(where(words, numbers).cast(pa.float64()))
        return np.rint((serials - _EXCEL_1970) * DAY_SECONDS), np.full(len(words), np.nan)
    import pandas as pd

    zoned = "%z" in form.lower()
    texts = pd.Series(words.to_pylist(), dtype=object)
    moments = pd.to_datetime(texts, format=form, errors="coerce", utc=zoned)
    return seconds_of(pa.array(moments)), np.full(len(words), 0.0 if zoned else np.nan)


def _in_iso(words: pa.Array) -> tuple[Floats, Floats] | None:
    """The quick way, for words that are all in ISO 8601, and in UTC or in no zone."""
    in_utc = len(words) and to_mask(pc.ends_with(words, "Z")).all()
    kind = pa.timestamp("us", "UTC" if in_utc else None)
    try:
        words[:32].cast(kind)
        return seconds_of(words.cast(kind)), np.full(len(words), 0.0 if in_utc else np.nan)
    except pa.ArrowInvalid:
        return None


def _are_seasons(words: pa.Array) -> bool:
    """Whether the words are such as 2009-10 and 2010-11, which are not October and November."""
    if len(words) < 2 or not matches(words, r"\d{4}[-/]\d\d").all():
        return False
    return all((int(word[:4]) + 1) % 100 == int(word[5:]) for word in words.to_pylist())


def _split(words: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each word's day, and its time, which may be empty."""
    parted = pc.replace_substring_regex(
        words, rf"{_BEFORE_CLOCK}(\d\d?:)|$", r"|\1", max_replacements=1
    )
    halves = pc.split_pattern(parted, "|", max_splits=1).flatten()
    places = np.arange(len(words)) * 2
    return halves.take(from_numpy(places)), halves.take(from_numpy(places + 1))


def _days(texts: pa.Array) -> Floats:
    """Shape (texts, 2): the days since 1970 if the day comes first, and if the month does."""
    coded = texts.dictionary_encode()
    days = np.array([_day(text) for text in coded.dictionary.to_pylist()]).reshape(-1, 2)
    return np.asarray(days[to_numpy(coded.indices)])


@lru_cache(maxsize=50_000)
def _day(text: str) -> tuple[float, float]:
    found = (re.fullmatch(_WEEKDAY + pattern, text) for pattern in (*_DAYS, _DIGITS))
    if not (match := next(filter(None, found), None)):
        return np.nan, np.nan
    fields = {name: _number(part) for name, part in match.groupdict().items() if part}
    year = fields["year"]
    if len(match["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if "one" in fields:
        one, other = fields["one"], fields["other"]
        return _since_1970(year, other, one), _since_1970(year, one, other)
    if "week" in fields:
        with suppress(ValueError):
            monday = date.fromisocalendar(year, fields["week"], 1)
            year, fields = monday.year, {"month": monday.month, "day": monday.day}
    month = fields.get("month", 3 * fields.get("quarter", 0) - 2)
    days = _since_1970(year, month, fields.get("day", 1))
    return days, days


def _number(part: str) -> int:
    return int(part) if part.isdigit() else _MONTHS.index(part[:3]) // 3 + 1


def _since_1970(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def _clocks(texts: pa.Array) -> tuple[Floats, Floats]:
    """The seconds since midnight, and the offsets from UTC."""
    coded = texts.dictionary_encode()
    parts = pc.extract_regex(coded.dictionary, f"^(?:{_CLOCK})?$")

    def field(name: str) -> pa.Array:
        return pc.struct_field(parts, name)

    def number(name: str) -> Floats:
        zero = from_texts(["0"])[0]
        digits = pc.replace_substring(field(name), ",", ".").cast(pa.large_string())
        filled = pc.if_else(from_numpy(matches(digits, "")), zero, digits)
        return to_numpy(filled.cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    twelve = matches(field("half"), ".")
    valid = (hour <= np.where(twelve, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(twelve, hour % 12 + 12 * matches(field("half"), "p"), hour)
    seconds = np.where(valid, 3600 * hour + 60 * minute + second, np.nan)
    hours = number("hours")
    offsets = 3600 * hours + np.copysign(60 * number("minutes"), hours)
    zoned = matches(field("zone"), ".+") | matches(field("hours"), ".+")
    which = to_numpy(coded.indices)
    return seconds[which], np.where(zoned, offsets, np.nan)[which]
