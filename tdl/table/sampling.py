"""A bounded sample of a stream of rows, by priority sampling (Duffield, Lund & Thorup, 2007).

A row's key is a uniform number over its weight, and the rows with the smallest keys are kept.
If `cutoff` is the smallest key that was not, a kept row stands for max(weight, 1 / cutoff), which
makes every weighted sum unbiased. Heavy rows are certain to stay. Samples of parts merge.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from tdl.arrays import Floats, Ints

Piece = TypeVar("Piece")


@dataclass
class Reservoir(Generic[Piece]):
    """At most `size` rows, in pieces from which `take` picks rows. Their order is kept."""

    size: int
    take: Callable[[Piece, Ints], Piece]
    cutoff: float = math.inf
    pieces: list[tuple[Floats, Piece]] = field(default_factory=list)

    @property
    def held(self) -> int:
        return sum(len(keys) for keys, _ in self.pieces)

    def add(self, keys: Floats, piece: Piece) -> None:
        """Offer some rows, each with its key."""
        self.pieces.append(self._under_cutoff(keys, piece))
        # Some slack, so that trimming is rare.
        if self.held > 1.5 * self.size:
            self.trim()

    def absorb(self, later: "Reservoir[Piece]") -> None:
        """Offer the sample of the rows that follow."""
        if later.cutoff < self.cutoff:
            self._lower(later.cutoff)
        for keys, piece in later.pieces:
            self.add(keys, piece)

    def trim(self) -> None:
        """Drop the slack."""
        if self.held > self.size:
            every = np.concatenate([keys for keys, _ in self.pieces])
            self._lower(float(np.partition(every, self.size)[self.size]))

    def sample(self) -> list[Piece]:
        """The pieces that hold any of the kept rows."""
        self.trim()
        return [piece for keys, piece in self.pieces if len(keys)]

    def adjusted(self, weights: Floats) -> Floats:
        """The weights that kept rows stand for."""
        return np.maximum(weights, 1 / self.cutoff)

    def _lower(self, cutoff: float) -> None:
        self.cutoff = cutoff
        self.pieces = [self._under_cutoff(keys, piece) for keys, piece in self.pieces]

    def _under_cutoff(self, keys: Floats, piece: Piece) -> tuple[Floats, Piece]:
        rows = np.flatnonzero(keys < self.cutoff)
        return (keys, piece) if len(rows) == len(keys) else (keys[rows], self.take(piece, rows))
