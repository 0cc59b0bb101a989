"""Inferring the step and the bounds of a column of dates or times."""

from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.schema.columns import Column
from tdl.schema.dates import DAY_SECONDS, MEAN_MONTH, UNITS, from_months, to_months
from tdl.schema.support import Tally, coarse_step, infer_atoms, is_spiky

# So many dates on one day of the month are not there by chance.
_LEAST_MONTHS = 4


def tick_of(seconds: Floats) -> int:
    """The day, hour, minute or second that divides all these seconds, or 0 if none does."""
    whole = np.rint(seconds)
    if np.abs(seconds - whole).max(initial=0) > 1e-4:
        return 0
    ticks = whole.astype(np.int64)
    return next(tick for tick in UNITS.values() if not (ticks % tick).any())


def on_calendar(column: Column, tally: Tally) -> Column:
    """A dated column with the coarsest grid that its days give evidence for, or else with atoms."""
    days, counts = tally.values, tally.counts
    if column.kind == "date" and (monthly := _monthly(column, days)):
        return monthly
    tick = tick_of(days * DAY_SECONDS)
    if not tick:
        return replace(column, atoms=infer_atoms(tally))
    merged = Tally.of(np.rint(days * (DAY_SECONDS / tick)), counts)
    ticks, multiple = merged.values, 1.0
    if len(ticks) > 1:
        multiple = coarse_step(ticks, merged.counts, 1.0) or 1.0
        if column.kind == "datetime" and is_spiky(ticks, merged.counts, multiple):
            return replace(column, atoms=infer_atoms(tally), decimals=0)
    step, origin = (x * tick / DAY_SECONDS for x in (multiple, float(ticks[0] % multiple)))
    return replace(column, step=step, origin=origin)


def _monthly(column: Column, days: Floats) -> Column | None:
    """The column in steps of months, if every date has the same day of the month, or the last."""
    months = np.floor(to_months(days + 1))
    shifts = days - from_months(months)
    if len(days) < _LEAST_MONTHS or np.ptp(shifts):
        return None
    each = int(np.gcd.reduce(np.diff(months).astype(np.int64)))
    each = each if each % 3 == 0 else 1
    return replace(column, step=each * MEAN_MONTH, origin=float(days[0]), months=each)
