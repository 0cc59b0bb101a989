"""Products with a Q that is too large to hold."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.algebra import flushed
from tdl.convex.problem import Quadratic
from tdl.progress import announce
from tdl.threads import blocks, in_parallel

CACHE_ENTRIES = 60_000_000
# Blocks of this size stay in the processor's cache while they are computed.
BLOCK_ENTRIES = 100_000


class Kernel:
    """Q, with the columns of the weights that still move kept in a cache of bounded size."""

    def __init__(self, quadratic: Quadratic, size: int) -> None:
        self._quadratic = quadratic
        # Row `_slots[j]` of the cache is column j of Q. A column that is not there has -1.
        self._cache = np.empty((min(size, CACHE_ENTRIES // size), size))
        self._slots = np.full(size, -1)
        self._weights: Floats = np.zeros(size)
        self._product: Floats = np.zeros(size)

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Q[rows, columns], as a new array."""
        return self._filled(np.empty((len(rows), len(columns))), rows, columns, upper=False)

    def upper(self, columns: Ints, precision: type) -> Floats:
        """A new array whose upper triangle is that of Q[columns, columns]."""
        return self._filled(np.zeros((len(columns),) * 2, precision), columns, columns, upper=True)

    def _filled(self, block: Floats, rows: Ints, columns: Ints, upper: bool) -> Floats:
        slots = self._slots[rows]
        for position, slot in enumerate(slots.tolist()):
            if slot >= 0:
                first = position * upper
                block[position, first:] = self._cache[slot].take(columns[first:], mode="clip")
        missing = np.flatnonzero(slots < 0)

        def fill(part: slice) -> None:
            own, first = missing[part], missing[part.start] * upper
            block[own, first:] = self._quadratic.block(columns[first:], rows[own]).T

        in_parallel(fill, blocks(len(missing), BLOCK_ENTRIES // len(columns)))
        return block

    def square(self, columns: Ints) -> Floats:
        """Q[columns, columns], without negligible entries."""
        return flushed(self.block(columns, columns))

    def nearest(self, columns: Ints, others: Ints) -> tuple[Ints, Floats]:
        """For each of `columns`, the position among `others` of the most similar one, and their
        entry of Q as a share of a usual diagonal one."""
        positions, entries = [], []
        for part in blocks(len(columns), 40 * BLOCK_ENTRIES // len(others)):
            block = self.block(others, columns[part])
            positions.append(block.argmax(axis=0))
            entries.append(block.max(axis=0))
        usual = self.block(others[:8], others[:8]).diagonal().mean()
        return np.concatenate(positions), np.concatenate(entries) / (usual or 1.0)

    def times(self, weights: Floats) -> Floats:
        """Q @ weights, at a cost that follows the number of weights changed since the last call."""
        change, slots = weights - self._weights, self._slots
        moved = np.flatnonzero(change)
        if not len(moved):
            return self._product
        held, missing = moved[slots[moved] >= 0], moved[slots[moved] < 0]
        amounts = np.zeros(slots[held].max(initial=-1) + 1)
        amounts[slots[held]] = change[held]
        product = self._product + amounts @ self._cache[: len(amounts)]

        slots[(weights == 0) | (change == 0)] = -1
        vacant = np.ones(len(self._cache), dtype=bool)
        vacant[slots[slots >= 0]] = False
        places = np.flatnonzero(vacant)[: len(missing)]

        def compute(part: slice) -> Floats:
            block = self._quadratic.block(None, missing[part]).T
            self._cache[places[part]] = block[: len(places[part])]
            return np.asarray(change[missing[part]] @ block)

        parts = blocks(len(missing), max(4, BLOCK_ENTRIES // len(weights)))
        for batch in blocks(len(parts), 64):
            if len(missing) > len(self._cache):
                announce("computing the kernel", batch.start / len(parts))
            product += sum(in_parallel(compute, parts[batch]))
        slots[missing[: len(places)]] = places
        self._weights, self._product = weights, product
        return product
