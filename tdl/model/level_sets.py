"""Many sets of one category's levels, held as runs so that their size is not that of the column."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class LevelSets:
    """`count` subsets of range(`levels`).

    Run r puts the levels first[r] <= code < stop[r] into the set owner[r]. Runs are sorted by
    owner and then by level; none is empty, and none overlaps another of its set.

    >>> LevelSets.of(2, 5, np.array([0, 0, 1]), np.array([1, 3, 4])).dense().astype(int)
    array([[0, 1, 0, 1, 0],
           [0, 0, 0, 0, 1]])
    """

    count: int
    levels: int
    owner: Ints
    first: Ints
    stop: Ints

    @staticmethod
    def of(count: int, levels: int, owner: Ints, codes: Ints) -> "LevelSets":
        """The sets in which set owner[i] holds codes[i]. Pairs may repeat, in any order."""
        places = np.unique(np.asarray(owner, np.int64) * (levels + 1) + codes)
        first = places[np.diff(places, prepend=-2) > 1]
        last = places[np.diff(places, append=count * (levels + 1) + 1) > 1]
        return LevelSets._between(count, levels, first, last + 1)

    @staticmethod
    def from_dense(chosen: Bools) -> "LevelSets":
        """The sets that a (sets, levels) matrix marks."""
        ends = np.flatnonzero(np.diff(chosen.astype(bool), axis=1, prepend=False, append=False))
        return LevelSets._between(len(chosen), chosen.shape[1], ends[::2], ends[1::2])

    @staticmethod
    def _between(count: int, levels: int, first: Ints, stop: Ints) -> "LevelSets":
        """From runs on one line, along which each set has levels + 1 places."""
        owner, first = np.divmod(first, levels + 1)
        return LevelSets(count, levels, owner, first, stop - owner * (levels + 1))

    @property
    def _ends(self) -> Ints:
        """Every run's two ends on that line, in rising order."""
        start = self.owner * (self.levels + 1)
        return np.column_stack([start + self.first, start + self.stop]).ravel()

    def sizes(self) -> Floats:
        """The number of levels in each set."""
        return np.bincount(self.owner, self.stop - self.first, self.count).astype(float)

    def alike(self) -> bool:
        """Whether all the sets have the same runs."""
        if len(self.owner) % self.count:
            return False
        runs = np.array([self.first, self.stop, self.owner]).reshape(3, self.count, -1)
        runs[2] -= np.arange(self.count)[:, None]
        return bool((runs == runs[:, :1]).all())

    def members(self) -> tuple[Ints, Ints]:
        """(set, code) for every level of every set."""
        run, codes = spans(self.first, self.stop)
        return self.owner[run], codes

    def dense(self) -> Bools:
        """Shape (sets, levels)."""
        flips = np.zeros(self.count * (self.levels + 1), bool)
        flips[self._ends] = True
        inside = np.logical_xor.accumulate(flips).reshape(self.count, self.levels + 1)
        return np.asarray(inside[:, :-1])

    def contain(self, codes: Ints) -> Bools:
        """Shape (sets, codes). No set holds the codes -1 and `levels`."""
        places = np.arange(self.count)[:, None] * (self.levels + 1) + codes
        return np.asarray(np.searchsorted(self._ends, places, "right") % 2 == 1)

    def sums(self, masses: Floats) -> Floats:
        """Shape (sets, k): each set's total of (levels, k) masses."""
        parts = masses[self.first]
        if len(long := np.flatnonzero(self.stop - self.first > 1)):
            running = np.cumsum(masses, axis=0)
            parts[long] += running[self.stop[long] - 1] - running[self.first[long]]
        sums = np.zeros((self.count, masses.shape[1]))
        heads = np.flatnonzero(np.diff(self.owner, prepend=-1))
        sums[self.owner[heads]] = np.add.reduceat(parts, heads, axis=0)
        return sums

    def take(self, sets: slice | Ints) -> "LevelSets":
        """These sets, which may repeat."""
        chosen = np.arange(self.count)[sets]
        owner, run = spans(*np.searchsorted(self.owner, [chosen, chosen + 1]))
        return LevelSets(len(chosen), self.levels, owner, self.first[run], self.stop[run])

    def flipped(self, which: Bools) -> "LevelSets":
        """With the sets marked in `which` replaced by their complements."""
        whole = np.flatnonzero(which)[:, None] * (self.levels + 1) + np.array([0, self.levels])
        ends = np.setxor1d(self._ends, whole.ravel(), assume_unique=True)
        return LevelSets._between(self.count, self.levels, ends[::2], ends[1::2])

    @staticmethod
    def common(parts: list["LevelSets"], group: Ints, count: int) -> "LevelSets":
        """`count` intersections: `group` names the one that each set of the parts enters."""
        levels, before = parts[0].levels, np.cumsum([0, *(part.count for part in parts)])
        owner = group[np.concatenate([p.owner + n for p, n in zip(parts, before, strict=False)])]
        stop = owner * (levels + 1) + np.concatenate([part.stop for part in parts])
        first = owner * (levels + 1) + np.concatenate([part.first for part in parts])
        ends = np.concatenate([stop, first])
        order = np.argsort(ends, kind="stable")
        ends, depth = ends[order], np.cumsum(np.where(order < len(stop), -1, 1))
        full = np.flatnonzero(depth == np.bincount(group, minlength=count)[ends // (levels + 1)])
        return LevelSets._between(count, levels, ends[full], ends[full + 1])


def spans(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """(i, n) for every n in every range(first[i], stop[i])."""
    lengths = stop - first
    which = np.repeat(np.arange(len(first)), lengths)
    return which, np.arange(len(which)) + (stop - np.cumsum(lengths))[which]
