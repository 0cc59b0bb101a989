"""Pooling a category's rarest labels into its last level."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.schema.columns import Column
from tdl.schema.labels import Level, spell

MOST_LEVELS = 10_000


@dataclass(frozen=True)
class Labels:
    """How common some labels are, and about how many more the rows hold."""

    counts: Counter[Level]
    unseen: int = 0

    def __len__(self) -> int:
        return len(self.counts) + self.unseen


def unseen_labels(counts: Ints, fraction: float) -> int:
    """The number of labels that a sample of this fraction of the rows has missed; at least 1.

    With f1 and f2 labels seen once and twice, Chao & Lin's (2012) estimate for sampling without
    replacement is f1^2 / (2 f2 + f1 fraction / (1 - fraction)).
    """
    once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
    return max(1, round(once**2 / (2 * twice + once * fraction / (1 - fraction))) if once else 0)


def commonest(counts: Floats, most: int) -> Ints:
    """The positions of the `most` largest counts, in rising order. Ties go to the earlier."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def with_pool(column: Column, named: Sequence[Level], pooled: int) -> Column:
    """The column with these named levels, and then one that stands for `pooled` other labels."""
    taken, pool = set(map(spell, named)), "(other)"
    while pool in taken:
        pool = f"({pool})"
    return replace(column, levels=(*named, pool), pooled=pooled, ordered=False)


def keeping(column: Column, kept: Ints) -> tuple[Column, Floats]:
    """The column with only the `kept` levels named, and the new code of each old level."""
    codes = np.arange(len(column.levels), dtype=float)
    dropped = len(column.named_levels) - len(kept)
    # A pool of one label would only lose its name.
    if not dropped or dropped + column.pooled < 2:
        return column, codes
    codes[:] = len(kept)
    codes[kept] = np.arange(len(kept))
    named = [column.levels[code] for code in kept]
    return with_pool(column, named, column.pooled + dropped), codes
