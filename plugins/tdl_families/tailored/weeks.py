"""A weekly pattern in a column of dates, which is too fine for a warp to find by its errors."""

import numpy as np

from tdl.api import Column, Floats

_LEAST_DAYS, _MOST_DAYS = 21, 8000
# Chi-squared on 6 degrees of freedom passes this by chance once in 10,000 times.
_EVIDENCE = 27.9
# With this many rows a day, each day's own count is kept. With fewer, weeks are smoothed.
_ROWS_A_DAY = 20


def daily_masses(
    column: Column, steps: Floats, masses: Floats, rows: float
) -> tuple[Floats, Floats] | None:
    """The middle of every day in steps, and its mass, if the days of the week clearly differ.

    `masses` belong to the distinct `steps`, and add to 1.
    """
    if not column.period or column.period % 7:
        return None
    days = np.floor(column.grid(steps) + 1e-9)
    first, count = days[0], int(days[-1] - days[0]) + 1
    if not _LEAST_DAYS <= count <= _MOST_DAYS:
        return None
    daily, weekday = (
        np.bincount((days - first).astype(int), masses).astype(float),
        np.arange(count) % 7,
    )
    level = _smoothed(daily, 7)
    seen, expected = np.bincount(weekday, daily), np.bincount(weekday, level)
    if rows * ((seen - expected) ** 2 / np.maximum(expected, 1e-300)).sum() < _EVIDENCE:
        return None
    if rows < _ROWS_A_DAY * count:
        weeks = int(_ROWS_A_DAY * count / rows / 2) + 1
        daily = _smoothed(daily, 7 * min(weeks, count // 7)) * (seen / expected)[weekday]
    starts = np.rint(column.steps(first + np.arange(count)))
    return starts + (column.period // 7 - 1) / 2, daily / daily.sum()


def _smoothed(daily: Floats, days: int) -> Floats:
    """The mean over the nearest whole weeks."""
    means = np.convolve(daily, np.full(days, 1 / days), "valid")
    return np.pad(means, (days // 2, (days - 1) // 2), "edge")
