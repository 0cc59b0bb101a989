"""Calendar arithmetic on arrays of days since 1970, in which NaN is NULL."""

from collections.abc import Callable
from datetime import UTC

import numpy as np

from tdl.arrays import Floats
from tdl.schema import dates

# Each unit, as so many of one that `index` counts.
UNITS = {unit: (1, unit) for unit in (*dates.UNITS, "month")} | {
    "week": (7, "day"),
    "quarter": (3, "month"),
    "year": (12, "month"),
}
# Buckets are counted from Monday 3 January 2000, or from that month.
_MONDAY = 10_959.0
# Every zone's offset changes on a quarter of an hour.
_QUARTERS = 96


def index(days: Floats, unit: str) -> Floats:
    """The whole months, days, hours, minutes or seconds since 1970."""
    seconds = np.round(days * dates.DAY_SECONDS, 4)
    if unit == "month":
        return np.floor(dates.to_months(np.floor(seconds / dates.DAY_SECONDS)))
    return np.floor(seconds / dates.UNITS[unit])


def start(count: Floats, unit: str) -> Floats:
    """The inverse of `index`."""
    if unit == "month":
        return dates.from_months(count)
    return count * dates.UNITS[unit] / dates.DAY_SECONDS


def first_bucket(unit: str) -> float:
    """The `index` at which buckets of any number of units begin."""
    return float(index(np.array(_MONDAY), unit))


def add_months(days: Floats, months: Floats) -> Floats:
    """A day that the new month lacks becomes its last."""
    month, day = index(days, "month"), index(days, "day")
    moved = start(month + months, "month") + day - start(month, "month")
    return np.asarray(np.minimum(moved, start(month + months + 1, "month") - 1) + days - day)


def to_wall(days: Floats, zone: str) -> Floats:
    """What the zone's clocks show at these moments."""
    return days + _offsets(days, zone, from_wall=False)


def from_wall(days: Floats, zone: str) -> Floats:
    """The moments at which the zone's clocks show these times."""
    return days - _offsets(days, zone, from_wall=True)


def _offsets(days: Floats, zone: str, from_wall: bool) -> Floats:
    if (own := dates.time_zone(zone)) is UTC:
        return np.zeros(1)
    quarters, which = np.unique(
        np.floor(np.nan_to_num(days) * _QUARTERS + 1e-6), return_inverse=True
    )
    moments = (dates.to_datetime(x / _QUARTERS, "" if from_wall else zone) for x in quarters)
    offsets = (moment.replace(tzinfo=own).utcoffset() for moment in moments)
    return np.array([x.total_seconds() / dates.DAY_SECONDS if x else 0.0 for x in offsets])[which]


def _day_of_year(days: Floats) -> Floats:
    return days + 1 - start(index(days, "month") // 12 * 12, "month")


# Each part of a date, from the `index` of a unit. 1 January 1970 was a Thursday.
PARTS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "year": ("month", lambda months: months // 12 + 1970),
    "quarter": ("month", lambda months: months % 12 // 3 + 1),
    "month": ("month", lambda months: months % 12 + 1),
    "week": ("day", lambda days: (_day_of_year(days + 3 - (days + 3) % 7) - 1) // 7 + 1),
    "day": ("day", lambda days: days + 1 - start(index(days, "month"), "month")),
    "dayofyear": ("day", _day_of_year),
    "dayofweek": ("day", lambda days: (days + 4) % 7),
    "dayofweekiso": ("day", lambda days: (days + 3) % 7 + 1),
    "hour": ("hour", lambda hours: hours % 24),
    "minute": ("minute", lambda minutes: minutes % 60),
}
SPELLINGS = {"doy": "dayofyear", "dow": "dayofweek", "isodow": "dayofweekiso"}
SPELLINGS |= {"dayofmonth": "day", "weekofyear": "week"}


def unit_name(written: str) -> str:
    """The key of `UNITS` or `PARTS` that a word would be, if it is one."""
    word = written.lower().removesuffix("s")
    return SPELLINGS.get(word, word)
