"""Choosing which labels of a table keep their names, when there is no room for all."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.schema.columns import Column
from tdl.schema.pooling import commonest

# A category of so few levels loses names only after the larger ones have lost all of theirs.
_SMALL = 50


def named_within(
    columns: Sequence[Column], shares: Mapping[int, Floats], size: int | None, most: int
) -> dict[int, Ints]:
    """For each category in `shares`, the levels that stay named.

    They are at most `most` to a column, and all their names compress to about `size` bytes.
    """
    kept = {position: commonest(own, most) for position, own in shares.items()}
    if size is None or not kept:
        return kept
    merit = np.concatenate([shares[p][own] + (len(own) <= _SMALL) for p, own in kept.items()])
    order = np.argsort(np.argsort(-merit, kind="stable"))
    ranks = np.split(order, np.cumsum([len(own) for own in kept.values()])[:-1])

    def best(count: int) -> dict[int, Ints]:
        return {p: own[rank < count] for (p, own), rank in zip(kept.items(), ranks, strict=True)}

    def compressed(count: int) -> int:
        names = [[columns[p].levels[code] for code in own] for p, own in best(count).items()]
        return len(zlib.compress(json.dumps(names, separators=(",", ":")).encode()))

    if compressed(len(merit)) <= size:
        return kept
    return best(bisect_right(range(len(merit)), size, key=compressed) - 1)


def recoded(values: Floats, codes: Mapping[int, Floats]) -> Floats:
    """The rows with each level of the columns in `codes` replaced by its new code."""
    values = values.copy()
    for position, new in codes.items():
        cells = values[:, position]
        present = cells >= 0
        cells[present] = new[cells[present].astype(np.intp)]
    return values
