"""Numbers as people write them: with grouped digits, a currency, a percent sign or brackets."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Bools, Floats
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask, to_numpy, where
from tdl.schema.notation import NUMBER, USUAL_GAPS, Notation

_SPACE = "[ \xa0\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
_LETTERED = rf"(?:us|ca?|au?|nz|hk|s|r|mx)\$|kr|zł|kč|(?-i:{_CODES})"
_CURRENCY = rf"(?:\p{{Sc}}|{_LETTERED})"
# A quick test that most labels fail, and every number passes.
_MAY_BE_NUMBER = rf"[^a-z]*(?:(?:e|inf|infinity|{_LETTERED})[^a-z]*)?"
_USUAL_GAPS = from_texts(["", *USUAL_GAPS])


class Amounts(NamedTuple):
    """Each word's number, or NaN. `units` has the first word with each currency or percent sign.

    A `doubtful` word is a number once the decimal mark is known.
    """

    values: Floats
    doubtful: Bools
    units: dict[str, int]


def read_numbers(words: pa.Array, notation: Notation) -> Amounts:
    """The numbers that some words spell. The last word is the empty one."""
    doubtful = np.zeros(len(words), bool)
    plain = words
    if notation.decimal == ",":
        plain = pc.replace_substring(pc.replace_substring(words, ".", "!"), ",", ".")
    values, filled = np.full(len(words), np.nan), ~to_mask(pc.is_in(words, value_set=_USUAL_GAPS))
    with suppress(pa.ArrowInvalid):
        # Most number columns need no pattern. A cast that fails is slow, so a few words go first.
        spelled = plain[:-1] if filled[:-1].all() else where(plain, filled)
        if len(spelled) > 32:
            spelled[:32].cast(pa.float64())
        values[filled] = to_numpy(spelled.cast(pa.float64()))
        return Amounts(values, doubtful, {})
    possible = matches(words, _MAY_BE_NUMBER)
    possible[-1] = False
    if not possible.any():
        return Amounts(values, doubtful, {})
    rest, plain = np.flatnonzero(possible), _in_ascii(where(plain, possible))
    readable = matches(plain, NUMBER)
    values[rest[readable]] = to_numpy(where(plain, readable).cast(pa.float64()))
    rest = rest[~readable]
    dressed = _read_dressed(_in_ascii(words.take(from_numpy(rest))), notation)
    values[rest], doubtful[rest] = dressed.values, dressed.doubtful
    return Amounts(values, doubtful, {unit: int(rest[n]) for unit, n in dressed.units.items()})


def _read_dressed(words: pa.Array, notation: Notation) -> Amounts:
    """The numbers in words that are not plain ones."""
    counted = to_mask(pc.match_substring_regex(words, r"\d"))
    # The accounting format of spreadsheets writes zero as $ -.
    values = np.where(matches(words, rf"[$€£¥]{_SPACE}*-|-{_SPACE}*[$€£¥]", ~counted), 0, np.nan)
    doubtful = np.zeros(len(words), bool)
    if not counted.any():
        return Amounts(values, doubtful, {})
    fits = matches(words, _dressed(notation.decimal or ".", notation.thousands), counted)
    if notation.decimal is None:
        by_comma = matches(words, _dressed(",", notation.thousands), counted)
        # Points that may group digits, as in €1.234. No percentage is so large.
        grouped = by_comma & matches(words, r"[^%]*\.[^%]*")
        doubtful = (fits | by_comma) & (matches(words, ".*,.*") | grouped | ~fits)
        fits &= ~doubtful
    words = where(words, fits)
    digits = pc.replace_substring_regex(words, rf"[^0-9{notation.decimal or '.'}]+", "")
    sizes = to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    values[fits] = np.where(to_mask(pc.match_substring_regex(words, "[(-]")), -sizes, sizes)
    return Amounts(values, doubtful, _units(words, np.flatnonzero(fits)))


def decimal_mark(words: pa.Array, thousands: str | None) -> str | None:
    """The mark that more of these words need in order to be numbers, if any needs one."""
    words = _in_ascii(words)
    point, comma = (matches(words, _dressed(mark, thousands)) for mark in ".,")
    if matches(words, r"\d?|[1-9](?:,[1-9])+").all() and matches(words, r"\d").any():
        return None  # 1, 2 and "1,2" may be a survey's choices.
    # Dollars and pounds are written with a decimal point.
    comma &= ~(point & matches(words, r"[-+( ]*(?:us)?[$£].*"))
    points, commas = np.count_nonzero(point & ~comma), np.count_nonzero(comma & ~point)
    return None if points == commas == 0 else "." if points >= commas else ","


def _in_ascii(words: pa.Array) -> pa.Array:
    """With hyphens for minus signs, and with full-width numbers in ordinary digits."""
    if to_mask(pc.string_is_ascii(words)).all():
        return words
    wide = pc.match_substring_regex(words, r"^[\x{ff01}-\x{ff19}]+$")
    words = pc.if_else(wide, pc.utf8_normalize(words, "NFKC"), words)
    return pc.replace_substring(words, "\N{MINUS SIGN}", "-")


def _dressed(decimal: str, thousands: str | None) -> str:
    """The pattern of a number with this decimal mark, and with any sign, unit and grouping."""
    marks = [_SPACE, "['\N{RIGHT SINGLE QUOTATION MARK}]", "," if decimal == "." else r"\."]
    marks += [re.escape(thousands)] if thousands and not thousands.isspace() else []
    wholes = [r"\d+", *(rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+" for mark in marks)]
    if decimal == ".":
        wholes.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # Lakhs and crores.
    point, gap = re.escape(decimal), f"{_SPACE}*"
    size = rf"(?:(?:{'|'.join(wholes)})(?:{point}\d+)?|{point}\d+)"
    amount = rf"(?:(?:{_CURRENCY}{gap})?{size}|{size}{gap}(?:{_CURRENCY}|%))"
    return (
        rf"[+-]?{gap}{amount}|{amount}-|\({gap}{amount}{gap}\)"
        rf"|{_CURRENCY}{gap}(?:[+-]{size}|\({size}\))|(?:\({size}\)|{size}-){gap}(?:{_CURRENCY}|%)"
    )


def _units(words: pa.Array, places: np.ndarray) -> dict[str, int]:
    units: dict[str, int] = {}
    left = to_mask(pc.match_substring_regex(words, r"[\p{Sc}\pL%]"))
    while left.any():
        first = int(left.argmax())
        unit = pc.extract_regex(words[first], r"(?P<unit>[\p{Sc}\pL%]+)")["unit"].as_py()
        units[unit.upper()] = int(places[first])
        left &= ~matches(words, rf"[^\p{{Sc}}\pL%]*{re.escape(unit)}[^\p{{Sc}}\pL%]*")
    return units
