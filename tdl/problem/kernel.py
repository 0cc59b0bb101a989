"""Products with a Q that is too large to hold."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.problem.algebra import flushed
from tdl.problem.problem import Quadratic
from tdl.progress import announce
from tdl.threads import blocks

CACHE_ENTRIES = 75_000_000
BLOCK_ENTRIES = 2_000_000


class Kernel:
    """Q, with the columns of the weights that still move kept in a cache of bounded size."""

    def __init__(self, quadratic: Quadratic, size: int) -> None:
        self._quadratic = quadratic
        self._columns: dict[int, Floats] = {}
        self._weights: Floats = np.zeros(size)
        self._product: Floats = np.zeros(size)

    def square(self, columns: Ints) -> Floats:
        """Q[columns, columns]."""
        return flushed(self._quadratic.block(columns, columns))

    def nearest(self, columns: Ints, others: Ints) -> Ints:
        """For each of `columns`, the position among `others` of the most similar one."""
        parts = blocks(len(columns), BLOCK_ENTRIES // len(others))
        return np.concatenate(
            [self._quadratic.block(columns[part], others).argmax(axis=1) for part in parts]
        )

    def times(self, weights: Floats) -> Floats:
        """Q @ weights, at a cost that follows the number of weights changed since the last call."""
        size = len(weights)
        change = weights - self._weights
        moved = np.flatnonzero(change)
        product = self._product.copy()
        kept = {index: self._columns[index] for index in moved.tolist() if index in self._columns}
        for index, column in kept.items():
            product += change[index] * column
        self._columns = {index: column for index, column in kept.items() if weights[index]}
        missing = np.array([index for index in moved.tolist() if index not in kept], dtype=int)
        for part in blocks(len(missing), BLOCK_ENTRIES // size):
            if len(missing) * size > CACHE_ENTRIES:
                announce("computing the kernel", part.start / len(missing))
            block = self._quadratic.block(None, missing[part])
            product += block @ change[missing[part]]
            room = CACHE_ENTRIES // size - len(self._columns)
            for position, index in enumerate(missing[part][:room].tolist()):
                self._columns[index] = block[:, position].astype(float)
        self._weights, self._product = weights, product
        return product
