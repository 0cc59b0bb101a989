"""Passes over every row of a large table, here or on a cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.errors import DataError
from tdl.io.batches import Batch, Part, Rows, weighted_batches
from tdl.progress import announce
from tdl.schema.columns import Column
from tdl.table.cluster import on_workers
from tdl.table.coding import code_batch, code_column, faults
from tdl.table.table import Counter
from tdl.threads import blocks, cores, in_parallel

Result = TypeVar("Result")

# Enough values off a grid to show what the true grid is, if there is one.
MOST_STRAYS = 1000


def each_part(
    stage: str,
    work: Callable[[int, Part], Result],
    rows: Rows,
    client: Any,
    threads: int | None = None,
) -> Iterator[Result]:
    """`work(index, part)` for every part. Results come in order, so that sums are repeatable."""
    parts = rows.parts
    rows.check_unchanged()
    if client is None:
        results: Iterator[Result] = (
            result
            for block in blocks(len(parts), threads or cores())
            for result in in_parallel(lambda i: work(i, parts[i]), range(block.start, block.stop))
        )
    else:
        results = on_workers(client, work, parts)
    announce(stage)
    for done, result in enumerate(results, start=1):
        announce(stage, done / len(parts))
        yield result
    rows.check_unchanged()


@dataclass(frozen=True)
class Checker:
    """The work of finding the values in one part that lie outside their columns' support.

    A value that breaks what is `declared` of its column is an error. Of the others, some are
    returned.
    """

    columns: tuple[Column, ...]
    declared: Mapping[str, Column]
    weight: str | None

    def __call__(self, index: int, part: Part) -> dict[str, Floats]:
        strays: dict[str, Floats] = {}
        for batch in weighted_batches(part, [c.name for c in self.columns], self.weight):
            add_strays(strays, self.check(batch))
        return strays

    def check(self, batch: Batch) -> dict[str, Floats]:
        strays = {}
        for column in self.columns:
            values = code_column(batch, column)
            if stated := self.declared.get(column.name):
                for fault, rows in faults(values, stated).items():
                    raise DataError(
                        f"{batch.cell(column.name, int(rows.argmax()))} is {fault}",
                        hint=f"mend the cell, or the line that declares it {stated.describe()}",
                    )
            if stated != column and (found := faults(values, column)):
                strays[column.name] = values[np.logical_or.reduce(list(found.values()))]
        return strays


def add_strays(strays: dict[str, Floats], more: dict[str, Floats]) -> None:
    for name, values in more.items():
        strays[name] = np.union1d(strays.get(name, []), values)[:MOST_STRAYS]


@dataclass(frozen=True)
class Scan:
    """The counting pass: each counter's totals over every row, of which there are `count`."""

    rows: Rows
    count: int
    columns: tuple[Column, ...]
    weight: str | None
    client: Any

    def __call__(self, counters: Sequence[Counter]) -> list[Floats]:
        work = _Count(self.columns, self.weight, tuple(counters))
        # The counters use every core themselves, but many parts keep them busy while reading too.
        threads = cores() if len(self.rows.parts) >= 8 * cores() else 1
        found = _added(each_part("counting rows", work, self.rows, self.client, threads))
        if not found or found[0][0] != self.count:
            raise DataError(f"{self.rows.source} changed while it was being read")
        return found[1:]


def reread(
    rows: Rows,
    every: Callable[[], Rows] | None,
    weight: str | None,
    columns: Sequence[Column],
    positions: Collection[int],
) -> tuple[Floats, Floats, Bools]:
    """A `Table.reread`. `every` opens the input with all of its rows, if `rows` may lack some."""
    rows.check_unchanged()
    names = [columns[position].name for position in positions or [0]]
    cells, weights, numbers = [], [], defaultdict[str, list[Ints]](list)
    for batch in (b for part in rows.parts for b in weighted_batches(part, names, weight)):
        cells.append(code_batch(batch, [columns[position] for position in positions]))
        weights.append(np.ones(len(batch)) if batch.weights is None else batch.weights)
        numbers[batch.source].append(batch.rows)
    shares, counted = np.concatenate(weights), {k: np.concatenate(v) for k, v in numbers.items()}
    # Columns that are never written take no memory.
    values = np.zeros((len(shares), len(columns)), order="F")
    values[:, list(positions)] = np.concatenate(cells)
    batches = (b for part in (every() if every else rows).parts for b in part.batches(names[:1]))
    used = [np.isin(batch.rows, counted.get(batch.source, ())) for batch in batches]
    return values, shares / shares.sum(), np.concatenate(used)


@dataclass(frozen=True)
class _Count:
    """Gives the number of rows, and then each counter's totals."""

    columns: tuple[Column, ...]
    weight: str | None
    counters: tuple[Counter, ...]

    def __call__(self, index: int, part: Part) -> list[Floats]:
        batches = weighted_batches(part, [column.name for column in self.columns], self.weight)
        return _added(self._totals(batch) for batch in batches if len(batch))

    def _totals(self, batch: Batch) -> list[Floats]:
        values = code_batch(batch, self.columns)
        totals = [counter.totals(values, batch.weights) for counter in self.counters]
        return [np.array([len(batch)], float), *totals]


def _added(partial_sums: Iterator[list[Floats]]) -> list[Floats]:
    """The sum of each counter's totals. A part without rows gives an empty list."""
    sums: list[Floats] = []
    for totals in filter(None, partial_sums):
        before = sums or [np.zeros(len(total)) for total in totals]
        sums = [so_far + total for so_far, total in zip(before, totals, strict=True)]
    return sums
