"""Dates and times as numbers: days since 1970-01-01, in UTC if they have a time zone."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from tdl.arrays import Bools, Floats

DAY_SECONDS = 86_400
UNITS = {"day": DAY_SECONDS, "hour": 3600, "minute": 60, "second": 1}
MEAN_MONTH = 365.2425 / 12
# The start of the year 1, and the last second of 9999.
_FIRST_DAY, _LAST_DAY = -719_162.0, 2_932_896.99998

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)


def time_zone(name: str) -> tzinfo:
    """The zone called such as `UTC`, `+05:30` or `Europe/Paris`. Raises ValueError if none is."""
    if name == "UTC":
        return UTC
    if re.fullmatch(r"[+-]\d\d:\d\d", name) and (zone := datetime.strptime(name, "%z").tzinfo):
        return zone
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone, such as UTC or Europe/Paris") from None


def from_iso(text: str, zone: str) -> float:
    """The days of an ISO 8601 date or time, which is in `zone` unless it names its own.

    Raises ValueError with the cause.
    """
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        example = '"2024-12-31" or "2024-12-31T09:30"'
        raise ValueError(f"{text!r} is not a date in ISO 8601, such as {example}") from None
    if not zone:
        if moment.tzinfo:
            raise ValueError(f"{text!r} has a time zone, but the column has none")
        return (moment - _EPOCH) / _DAY
    moment = moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))
    return (moment - _EPOCH.replace(tzinfo=UTC)) / _DAY


def beyond_calendar(days: Floats) -> Bools:
    """Which days are more than one from the years 1 to 9999, and so are outside in every zone."""
    return (days < _FIRST_DAY - 1) | (days > _LAST_DAY + 1)


def showable(days: Floats, zone: str) -> Floats:
    """The days, kept within the years that have four digits in this zone."""
    margin = 1 if zone else 0
    return np.clip(days, _FIRST_DAY + margin, _LAST_DAY - margin)


def to_datetime(days: float, zone: str, places: int = 0) -> datetime:
    """The moment, with its seconds rounded to some decimal places."""
    seconds = round(float(showable(np.array(days), zone)) * DAY_SECONDS, places)
    moment = _EPOCH + timedelta(seconds=seconds)
    return moment.replace(tzinfo=UTC).astimezone(time_zone(zone)) if zone else moment


def from_months(months: Floats) -> Floats:
    """The day at each number of months since 1970. Within a month, it rises evenly."""
    with np.errstate(invalid="ignore"):
        whole = np.floor(months)
        start = _month_start(whole)
        days = start + (months - whole) * (_month_start(whole + 1) - start)
    return np.where(np.abs(months) < 1e9, days, months * MEAN_MONTH)


def to_months(days: Floats) -> Floats:
    """The inverse of `from_months`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        whole = np.rint(days / MEAN_MONTH)
        whole = whole - (days < _month_start(whole))
        start = _month_start(whole)
        months = whole + (days - start) / (_month_start(whole + 1) - start)
    return np.where(np.abs(days) < 1e9, months, days / MEAN_MONTH)


def _month_start(months: Floats) -> Floats:
    whole = np.clip(np.nan_to_num(months), -2e9, 2e9).astype(np.int64)
    return np.asarray(whole.astype("datetime64[M]").astype("datetime64[D]").astype(float))
