"""Inferring the step, atoms and bounds of a number column from the values that repeat.

The rules read only counts and the ratios of differences, so a change of units or a shift moves
the result along with the values. The one exception is the bound at zero.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tdl.arrays import HUGE, Floats
from tdl.schema.columns import STEP_TOLERANCE, Column

MOST_ATOMS = 32
# A finer grid than this is only the precision to which the values were written.
MOST_GRID_POINTS = 1e8
# The odds against chance that a step must have, if it is not a power of ten.
STEP_ODDS = 1000
# The rows that make a value heavy.
HEAVY = 5
# Fewer values may all be positive by chance.
LEAST_AMOUNTS = 10
# The most grid points for each value, if no value repeats.
_SPARSEST = 10
# Rounding is judged by the largest value, unless that is over so many times the middle one.
_MOST_RATIO = 1e9


@dataclass(frozen=True)
class Tally:
    """Distinct values in rising order, and how many rows hold each."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, values: Floats, repeats: Floats | None = None) -> "Tally":
        present = ~np.isnan(values)
        if repeats is None:
            distinct, counts = np.unique(values[present], return_counts=True)
            return cls(distinct, counts.astype(np.float64))
        distinct, index = np.unique(values[present], return_inverse=True)
        return cls(distinct, np.bincount(index, repeats[present]).astype(np.float64))

    def including(self, values: Floats) -> "Tally":
        """With one row for each of these values that is not yet among them."""
        place = np.searchsorted(self.values, values := np.unique(values))
        new = np.append(self.values, np.nan)[place] != values
        return Tally(
            np.insert(self.values, place[new], values[new]), np.insert(self.counts, place[new], 1)
        )


def infer_support(name: str, tally: Tally) -> Column:
    """The column that these values suggest."""
    values = tally.values
    if len(values) == 1:
        value = float(values[0])
        if value.is_integer() and tally.counts[0] > 1 and abs(value) < HUGE:
            return Column(name, "integer", value, value, step=1.0)
        return Column(name, "real", value, value, atoms=(value,))
    column = walled(_stepped(name, tally) or Column(name, atoms=infer_atoms(tally)), tally)
    if column.low == -math.inf and _are_amounts(tally):
        return column.with_bounds(0.0, column.high)
    return column


def walled(column: Column, tally: Tally) -> Column:
    """The column with a bound at each end where its values stop short, and do not thin out."""
    if column.step:
        tally = Tally.of(column.snap(tally.values), tally.counts)
        low, high = (_ends_steps(tally.counts[::way]) for way in (1, -1))
        low |= tally.values[0] == 0 and not column.dated
    else:
        low, high = tally.values[0] in column.atoms, tally.values[-1] in column.atoms
    first, last = float(tally.values[0]), float(tally.values[-1])
    return replace(column, low=first if low else -math.inf, high=last if high else math.inf)


def infer_decimals(values: Floats, least: int = HEAVY) -> int | None:
    """The decimals that all of at least so many values are written with, if far fewer than fit."""
    largest = float(np.abs(values).max(initial=0))
    for places in range(13) if len(values) >= least else ():
        if largest >= 10.0 ** (12 - places) and (places or largest >= HUGE):
            break
        if all(np.array_equal(np.round(some, places), some) for some in (values[:64], values)):
            return places
    return None


def infer_atoms(tally: Tally) -> tuple[float, ...]:
    """The values that clearly repeat: in rows that are all repeated, no value stands out."""
    counts = tally.counts
    if len(counts) <= 1:
        return tuple(tally.values.tolist())
    typical = 1 if len(counts) <= MOST_ATOMS else np.median(counts)
    common = (counts >= 3 * typical) & (counts >= 0.01 * counts.sum())
    clear = np.flatnonzero(common | (counts >= 20 * typical))
    heaviest = clear[np.argsort(-counts[clear], kind="stable")[:MOST_ATOMS]]
    return tuple(tally.values[np.sort(heaviest)].tolist())


def grid_origin(values: Floats, step: float, preferred: float = 0.0) -> float | None:
    """The simplest anchor of a grid with this step that holds the values, if there is one."""
    first, places = float(values[0]), -math.floor(math.log10(step))
    anchors = [preferred, 0.0, *(round(first, places + extra) for extra in range(4)), first]
    enough = min(STEP_TOLERANCE, 2 * _misfit(values, step, first) + _noise(values) / step)
    return next((anchor for anchor in anchors if _misfit(values, step, anchor) <= enough), None)


def _misfit(values: Floats, step: float, origin: float) -> float:
    """The greatest distance of a value from the grid, in steps."""
    position = (values - origin) / step
    return float(np.abs(position - np.rint(position)).max())


def _noise(values: Floats) -> float:
    """How far rounding alone can move a value: 0.1 + 0.2 is not quite 0.3.

    A few vast values, such as a code for a gap, do not make noise of all the others.
    """
    sizes = np.abs(values[values != 0]) if values.any() else np.zeros(1)
    middle = float(np.quantile(sizes, 0.5, method="lower"))
    return 4 * float(np.spacing(min(sizes.max(), _MOST_RATIO * middle, 1e300)))


def _stepped(name: str, tally: Tally) -> Column | None:
    """The column on the coarsest grid that the values give evidence for, if there is one."""
    noise = _noise(tally.values)
    if noise <= 1e-290 or np.abs(tally.values).max() > 1e285:
        return None
    starts = np.flatnonzero(np.diff(tally.values, prepend=-np.inf) > noise)
    values, counts = tally.values[starts], np.add.reduceat(tally.counts, starts)
    if len(values) < 2:
        return None
    unit = _decimal_step(values, noise)
    if np.count_nonzero(counts > 1) < 0.01 * len(values):
        # Values that never repeat, as years may not, must be round and fill much of their grid.
        if not unit or len(values) < HEAVY or np.ptp(values) > _SPARSEST * len(values) * unit:
            return None
        if _misfit(values, unit, 0.0) > STEP_TOLERANCE:
            return None
    step = coarse_step(values, counts, unit) or unit
    if not step or is_spiky(values, counts, step):
        return None
    if (origin := grid_origin(tally.values, step)) is None:
        return None
    whole = step.is_integer() and origin.is_integer()
    return Column(name, "integer" if whole else "real", step=step, origin=origin)


def _decimal_step(values: Floats, noise: float) -> float | None:
    """The largest power of ten that divides every difference: exactly, or failing that nearly."""
    finest = max(noise, (values[-1] - values[0]) / MOST_GRID_POINTS)
    coarsest = math.floor(math.log10(np.diff(values).min() * (1 + 2 * STEP_TOLERANCE)))
    steps = [
        float(f"1e{power}") for power in range(coarsest, math.ceil(math.log10(finest)) - 1, -1)
    ]
    near = [
        step
        for step in steps
        if all(_misfit(some, step, values[0]) <= STEP_TOLERANCE for some in (values[:64], values))
    ]
    exact = [step for step in near if _misfit(values, step, values[0]) * step <= noise]
    return next(iter(exact + near), None)


def coarse_step(values: Floats, counts: Floats, unit: float | None) -> float | None:
    """A step such as 5, 0.25 or 1/12, if chance is unlikely to have put every value on it."""
    gaps, span = np.diff(values), float(values[-1] - values[0])
    if span > gaps.min() * MOST_GRID_POINTS:
        return None
    # Each candidate comes with the log odds against the values fitting it by chance.
    candidates = []
    multiple = int(np.gcd.reduce(np.rint(gaps / unit).astype(np.int64))) if unit else 0
    rough = span / float(np.rint(gaps / gaps.min()).sum())
    if not unit or (unit < 1 and rough > 1.5 * multiple * unit):
        # Decimals cannot spell thirds or twelfths. Two of the values go to finding such a step.
        odds = (len(values) - 2) * -math.log(2 * STEP_TOLERANCE)
        simple = float(Fraction(rough).limit_denominator(1000))
        candidates += [(step, odds) for step in (simple, rough) if abs(step / rough - 1) < 1e-4]
    if unit:
        odds = (len(values) - 1) * math.log(multiple) if len(values) > 2 else 0.0
        candidates.append((float(f"{multiple * unit:.12g}"), odds))
    for step, odds in candidates:
        filled = round(span / step) + 1 == len(values) and counts.min() >= HEAVY
        convincing = filled or odds >= math.log(STEP_ODDS)
        if convincing and _misfit(values, step, values[0]) <= STEP_TOLERANCE:
            return step
    return None


def is_spiky(values: Floats, counts: Floats, step: float) -> bool:
    """Whether a few lone values on a nearly empty grid do the repeating, as atoms would."""
    points = (values[-1] - values[0]) / step
    adjacent = np.diff(values) < 1.5 * step
    beside = np.append(counts[1:] * adjacent, 0) + np.append(0, counts[:-1] * adjacent)
    spikes = np.sort(counts[counts >= HEAVY * (1 + beside)])
    share = spikes[-MOST_ATOMS:].sum() / counts.sum()
    # With many more spikes than atoms can hold, it is the grid that must give them their mass.
    held = spikes[:-MOST_ATOMS].sum() <= 0.05 * counts.sum()
    return bool(held and points > 10 * len(values) and share >= 0.05 and share * points > 3000)


def _ends_steps(counts: Floats) -> bool:
    """Whether the first value of a stepped column is a wall, and not the end of a thin tail."""
    if len(counts) == 1:
        return True
    if len(counts) == 2:
        return bool(counts.sum() >= 4)
    cliff = counts[0] >= max(HEAVY, counts[1] / 2)
    return bool(cliff or counts[0] >= max(2 * HEAVY, 0.01 * counts.sum()))


def _are_amounts(tally: Tally) -> bool:
    """Whether no value is negative, though zero is within three deviations of the least."""
    values, counts = tally.values, tally.counts
    if values[0] < 0 or counts.sum() < LEAST_AMOUNTS:
        return False
    scaled = values / values[-1]
    variance = np.average((scaled - np.average(scaled, weights=counts)) ** 2, weights=counts)
    return bool(scaled[0] <= 3 * math.sqrt(variance))
