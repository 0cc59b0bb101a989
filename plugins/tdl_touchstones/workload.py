"""What a log of SQL queries asks: the counts of its cells, and the sums and averages in them."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdl.api import (
    Boxes,
    Cells,
    DrawnTouchstone,
    Floats,
    Functions,
    Groups,
    Ints,
    Ranges,
    SpecError,
    Table,
    locate,
    location_and_scale,
    option,
    read_log,
    sample_rows,
)

# Cells are found, and their means are centred, on at most this many rows.
_ROWS = 100_000
# The cuts that are kept of a number in each cell, and the functions that the report may cost.
_CUTS, _MOST_FRESH = 12, 10_000
# The report's relative errors are of cells with at least this many rows.
_LEAST_ROWS = 30
_PLACES_SHOWN = 5
# A cell with a number gets this many times the functions of one that is only counted. Of those
# that the weights are solved on, this share are its mean.
_NUMBERED, _MEANS = 3, 0.6


class _Panel(NamedTuple):
    """A statement's `Cells`, with their `weight`. Each has (cells, cuts) `cuts` and a mean."""

    unions: Boxes
    position: int
    weight: float
    cuts: Floats
    means: Floats


@dataclass(frozen=True, eq=False)
class _Log:
    fitted: list[_Panel]
    held: list[_Panel]
    notes: list[str]
    sample: Table


@dataclass(frozen=True, eq=False)
class Asked(Groups):
    """Batches of counts and of means, which cost no more to count than boxes do."""

    cost = 1 / 20


@dataclass(frozen=True, eq=False)
class HeldOut(Asked):
    """The counts of boxes, and then the means of those that have a number.

    Box i is a part of cell `cell[i]`. Its number is `centres[i] + scales[i] *` its function.
    """

    cell: Ints
    averaged: Ints
    centres: Floats
    scales: Floats

    def figures(self, means: Floats) -> tuple[Floats, Floats]:
        """Each cell's share of the rows and its sum, from each function's mean."""
        shares, sums = means[: len(self.cell)], np.zeros(len(self.cell))
        sums[self.averaged] = (
            self.centres * shares[self.averaged] + self.scales * means[len(sums) :]
        )
        return np.bincount(self.cell, shares) * 1.0, np.bincount(self.cell, sums) * 1.0


_READ: WeakKeyDictionary[Table, dict["Workload", _Log]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Workload(DrawnTouchstone):
    """The cells that a log of SQL queries returns, with their sums and averages."""

    name: ClassVar[str] = "workload"
    loss: ClassVar[str] = "deviance"
    path: Path = option(doc="The file of SQL statements.")
    held_out: float = option(
        0.2, doc="The share of the statements that only the report uses.", least=0, most=0.9
    )

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        return self._drawn(table, count, _MEANS, rng)

    def fresh(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        """Every cell of the statements that are held out, or else of those that are fitted."""
        log = self._log(table)
        panels = log.held or log.fitted
        order = rng.permutation(len(panels))
        sizes = np.cumsum([panels[place].unions.count for place in order])
        panels = [panels[place] for place in order[: max((2 * sizes <= _MOST_FRESH).sum(), 1)]]
        unions = Boxes.joined([panel.unions for panel in panels])
        numbers = np.repeat([p.position for p in panels], [p.unions.count for p in panels])
        averaged = np.flatnonzero(numbers >= 0)
        boxes = unions.take(np.r_[np.arange(unions.count), averaged])
        batches = _grouped(boxes, np.r_[np.full(unions.count, -1), numbers[averaged]], table, log)
        centres, scales = np.zeros((2, boxes.count))
        for batch, places in batches:
            centres[places], scales[places] = (
                getattr(batch, "centres", 0),
                getattr(batch, "scale", 1),
            )
        return HeldOut(
            batches, unions.owner, averaged, centres[unions.count :], scales[unions.count :]
        )

    def notes(self, table: Table) -> Sequence[str]:
        return self._log(table).notes

    def figures(
        self, table: Table, functions: Functions, values: Floats, targets: Floats
    ) -> Mapping[str, float]:
        """The median relative errors of the held-out cells."""
        if not isinstance(functions, HeldOut) or not self._log(table).held:
            return {}
        (shares, sums), (true, totals) = functions.figures(values), functions.figures(targets)
        large = true * table.observations >= _LEAST_ROWS
        summed = large & (totals != 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = {
                "count": (shares / true)[large],
                "sum": (sums / totals)[summed],
                "average": (sums / totals * true / shares)[summed],
            }
        return {
            f"held_out_{k}": float(np.median(np.abs(x - 1))) for k, x in ratios.items() if len(x)
        }

    def _drawn(self, table: Table, count: int, means: float, rng: np.random.Generator) -> Asked:
        """A function is a cell's count, its mean, or the count of its part beyond one cut."""
        log = self._log(table)
        weights = np.array([panel.weight for panel in log.fitted])
        counts, tails, averaged = [], [], []
        for panel, size in zip(
            log.fitted, rng.multinomial(count, weights / weights.sum()), strict=True
        ):
            cells = rng.integers(len(panel.unions), size=size)
            if panel.position < 0:
                counts.append(panel.unions.functions(cells))
                continue
            whole = (rng.random(size) < means) & (panel.unions.starts is None)
            averaged.append((panel.unions.functions(cells[whole]), panel.position))
            tails.append(_tails(panel, cells[~whole], table, rng))
        events = Boxes.joined([*counts, *tails])
        boxes = Boxes.joined([own for own, _ in averaged])
        numbers = np.repeat([p for _, p in averaged], [len(own) for own, _ in averaged]).astype(int)
        batches = [
            (own, len(events) + places) for own, places in _grouped(boxes, numbers, table, log)
        ]
        return Asked([(events, np.arange(len(events)))] * bool(len(events)) + batches)

    def _log(self, table: Table) -> _Log:
        if self not in (known := _READ.setdefault(table, {})):
            known[self] = self._read(table)
        return known[self]

    def _read(self, table: Table) -> _Log:
        rng = np.random.default_rng(0)
        sample = table.take(sample_rows(table, _ROWS, rng))
        positions = range(len(table.columns)) if self.on is None else locate(table, self.on)
        usable, faults, total = {}, defaultdict[str, list[str]](list), 0
        for logged in read_log(
            self.path, table.columns, positions, np.asfortranarray(sample.values)
        ):
            total += logged.times
            if logged.fault:
                faults[logged.fault] += [logged.place] * logged.times
            else:
                share = logged.times / len(logged.cells)
                usable[logged.times, zlib.crc32(logged.text.encode()), logged.text] = [
                    _panel(own, share, sample, rng) for own in logged.cells
                ]
        unused = [_unused(fault, places) for fault, places in faults.items()]
        if not usable:
            raise SpecError(
                f"{self.path.name} has no statement that can be used",
                hint="; ".join(unused[:3]) or None,
            )
        # A statement that is often repeated will come again, so the rarest are held out.
        order = sorted(usable)
        held = min(round(self.held_out * len(order)), len(order) - 1)
        summary = (
            f"{self.path.name} has {total:,} statements; {sum(map(len, faults.values())):,} cannot "
            f"be used, and {held:,} of the {len(order):,} distinct others are held out"
        )
        fitted, fresh = (
            [p for text in own for p in usable[text]] for own in (order[held:], order[:held])
        )
        return _Log(fitted, fresh, [summary, *unused], sample)


def _unused(fault: str, places: list[str]) -> str:
    distinct = list(dict.fromkeys(places))
    shown = ", ".join(distinct[:_PLACES_SHOWN]) + (", ..." if distinct[_PLACES_SHOWN:] else "")
    return f"{len(places):,} not used ({shown}): {fault}"


def _panel(cells: Cells, share: float, sample: Table, rng: np.random.Generator) -> _Panel:
    """A cut is a row's value, the likelier the more that the row pulls on its cell's mean."""
    count, weight = len(cells.unions), share * np.sqrt(len(cells.unions))
    if cells.position < 0:
        return _Panel(cells.unions, -1, weight, np.empty((count, 0)), np.empty(0))
    order = np.argsort(cells.groups, kind="stable")
    groups, values = cells.groups[order], sample.values[cells.rows[order], cells.position]
    sizes = np.bincount(groups)
    means = np.bincount(groups, values) / sizes
    pulls = np.abs(values - means[groups])
    pulls += 0.5 * (np.bincount(groups, pulls) / sizes)[groups] + 1e-100
    running = np.cumsum(pulls / np.bincount(groups, pulls)[groups])
    picks = np.arange(count)[:, None] + rng.uniform(1e-6, 1 - 1e-6, (count, _CUTS))
    return _Panel(
        cells.unions,
        cells.position,
        _NUMBERED * weight,
        values[np.searchsorted(running, picks)],
        means,
    )


def _tails(panel: _Panel, cells: Ints, table: Table, rng: np.random.Generator) -> Boxes:
    """The part of each cell from one of its cuts outwards."""
    unions, cuts = (
        panel.unions.functions(cells),
        panel.cuts[cells, rng.integers(_CUTS, size=len(cells))],
    )
    ends = np.sort([cuts, np.where(cuts < panel.means[cells], -np.inf, np.inf)], axis=0)
    column, every = table.columns[panel.position], np.arange(unions.count)
    beyond = Ranges.covering(column, every, *ends[:, unions.owner])
    return unions.paired(Boxes(unions.count, {panel.position: beyond}))


def _grouped(
    boxes: Boxes, numbers: Ints, table: Table, log: _Log
) -> Sequence[tuple[Functions, Ints]]:
    scales = {p: location_and_scale(table, p) for p in set(numbers.tolist()) - {-1}}
    rows = table.observations * log.sample.rows / table.rows
    return Groups.of(boxes, numbers, scales, log.sample.values, log.sample.shares, rows).batches
