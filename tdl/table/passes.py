"""Passes over every row of a large table, here or on a cluster."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError
from tdl.io.batches import Batch, Part, weighted_batches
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
    parts: Sequence[Part],
    client: Any,
    threads: int | None = None,
) -> Iterator[Result]:
    """`work(index, part)` for every part. Results come in order, so that sums are repeatable."""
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


@dataclass(frozen=True)
class Checker:
    """The work of finding the values in one part that lie outside their columns' support.

    Such a value is an error in a `declared` column. Of the others, some are returned.
    """

    columns: tuple[Column, ...]
    declared: Collection[str]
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
            for fault, rows in faults(values, column).items():
                if column.name in self.declared:
                    raise DataError(
                        f"{batch.cell(column.name, int(rows.argmax()))} is {fault}",
                        hint=f"mend the cell, or the line that declares it {column.describe()}",
                    )
                strays[column.name] = values[rows]
        return strays


def add_strays(strays: dict[str, Floats], more: dict[str, Floats]) -> None:
    for name, values in more.items():
        strays[name] = np.union1d(strays.get(name, []), values)[:MOST_STRAYS]


@dataclass(frozen=True)
class Scan:
    """The counting pass: each counter's totals over every row."""

    parts: Sequence[Part]
    columns: tuple[Column, ...]
    weight: str | None
    client: Any

    def __call__(self, counters: Sequence[Counter]) -> list[Floats]:
        work = _Count(self.columns, self.weight, tuple(counters))
        # One part at a time, because the counters use every core themselves.
        return _added(each_part("counting rows", work, self.parts, self.client, threads=1))


@dataclass(frozen=True)
class _Count:
    columns: tuple[Column, ...]
    weight: str | None
    counters: tuple[Counter, ...]

    def __call__(self, index: int, part: Part) -> list[Floats]:
        batches = weighted_batches(part, [column.name for column in self.columns], self.weight)
        return _added(self._totals(batch) for batch in batches if len(batch))

    def _totals(self, batch: Batch) -> list[Floats]:
        values = code_batch(batch, self.columns)
        return [counter.totals(values, batch.weights) for counter in self.counters]


def _added(partial_sums: Iterator[list[Floats]]) -> list[Floats]:
    """The sum of each counter's totals. A part without rows gives an empty list."""
    sums: list[Floats] = []
    for totals in filter(None, partial_sums):
        before = sums or [np.zeros(len(total)) for total in totals]
        sums = [so_far + total for so_far, total in zip(before, totals, strict=True)]
    return sums
