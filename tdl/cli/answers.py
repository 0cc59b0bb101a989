"""Answers as `tdl ask` writes them."""

import math
from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tdl.density import Answer


def in_full(value: float | date | None) -> str:
    """For a program to read. A missing end of an interval is `nan`."""
    if isinstance(value, date):
        return value.isoformat()
    # The last two digits of a float64 are rounding noise.
    return "nan" if value is None else f"{value + 0.0:.15g}"


def as_record(answer: "Answer") -> dict[str, Any]:
    """For JSON, with dates in ISO 8601."""
    return {k: v.isoformat() if isinstance(v, date) else v for k, v in asdict(answer).items()}


def for_people(answer: "Answer") -> str:
    """The value and its interval, to two digits of the interval's half-width."""
    value, low, high = answer.value, answer.low, answer.high
    if low is None or high is None:
        shown = value.isoformat() if isinstance(value, date) else f"{value + 0.0:.6g}"
        return f"{shown}  (no interval: {answer.reason})"
    if isinstance(value, date) or isinstance(low, date) or isinstance(high, date):
        texts = list(map(in_full, (value, low, high)))
    elif low == high:
        return f"{in_full(value)}  (the same in the table)"
    else:
        places = 1 - math.floor(math.log10(min(high - low, 1e300) / 2 or 1e-300))
        # The ends are rounded outwards, so that the interval that is shown holds the true one.
        unit = 10.0 ** -min(places, 300)
        ends = unit * math.floor(low / unit), unit * math.ceil(min(high, 1e300) / unit)
        texts = [_rounded(number, places) for number in (value, *ends)]
    return "{}  (95%: {} to {})".format(*texts)


def _rounded(number: float, places: int) -> str:
    number = round(number, places) + 0.0
    return f"{number:,.{max(places, 0)}f}" if abs(places) < 10 else f"{number:.12g}"
