"""Sparse tables of conditional probabilities, as groups of arrays."""

from collections.abc import Collection, Sequence

import numpy as np

from tdl.arrays import Ints
from tdl.format.packing import Unpacker, require
from tdl.model.conditional import Codes, Conditional

# A coded table of this many outcomes or fewer lists a code for each, with 0 for no entry.
FEW_OUTCOMES = 8


def groups(tables: Sequence[Conditional]) -> list[list[np.ndarray]]:
    """Each state's number of entries, their outcomes, three kinds of code, and any floats."""
    sizes, firsts, gaps, masses, fallbacks, backgrounds, floats = (
        list[np.ndarray]() for _ in range(7)
    )
    for table in tables:
        codes, outcomes = table.codes, len(table.background)
        if codes is not None and outcomes <= FEW_OUTCOMES:
            masses.append(np.zeros((outcomes, len(table)), np.int64))
            masses[-1][table.outcome, table.state] = codes.mass
        else:
            first = np.diff(table.state, prepend=-1) > 0
            sizes.append(np.diff(table.starts))
            firsts.append(np.diff(table.outcome[first], prepend=0))
            gaps.append(_folded(np.diff(table.outcome, prepend=0)[~first] - 1))
            if codes is not None:
                masses.append(codes.mass)
        if codes is None:
            floats += [table.mass, table.fallback, table.background]
        else:
            fallbacks.append(codes.fallback)
            backgrounds.append(codes.background)
    coded = [list(map(_folded, own)) for own in (masses, fallbacks, backgrounds)]
    return [sizes, firsts, gaps, *coded, floats]


def _folded(natural: Ints) -> Ints:
    """0, 1, 2, 3... as 0, -1, 1, -2..., which the file saves as the numbers that they were."""
    natural = natural.astype(np.int64)
    return np.asarray((natural >> 1) ^ -(natural & 1))


def _natural(source: Unpacker, shapes: Sequence[tuple[int, ...]]) -> list[Ints]:
    return [(own << 1) ^ (own >> 63) for own in source.group(shapes, whole=True)]


def read(
    source: Unpacker, shapes: Sequence[tuple[int, int]], floats: Collection[int]
) -> list[Conditional]:
    """Tables of these (states, outcomes), of which those numbered in `floats` have no codes."""
    listed = [n for n, shape in enumerate(shapes) if n in floats or shape[1] > FEW_OUTCOMES]
    coded = [n for n in range(len(shapes)) if n not in floats]
    sizes = source.group([shapes[n][:1] for n in listed], whole=True)
    counted = zip(listed, sizes, strict=True)
    require(
        all(((own >= 0) & (own <= shapes[n][1])).all() for n, own in counted), "a table is wrong"
    )
    firsts = source.group([(int(np.count_nonzero(own)),) for own in sizes], whole=True)
    gaps = _natural(source, [(int(np.maximum(own - 1, 0).sum()),) for own in sizes])
    places = dict(zip(listed, map(_places, sizes, firsts, gaps), strict=True))
    masses = _natural(
        source, [places[n][0].shape if n in places else shapes[n][::-1] for n in coded]
    )
    fallbacks = _natural(source, [shapes[n][:1] for n in coded])
    backgrounds = _natural(source, [shapes[n][1:] for n in coded])
    for n, (_, outcome) in places.items():
        require(((outcome >= 0) & (outcome < shapes[n][1])).all(), "an outcome is out of range")
    tables = {}
    for n, mass, fallback, background in zip(coded, masses, fallbacks, backgrounds, strict=True):
        if n not in places:
            state, outcome = np.nonzero(mass.T)
            places[n], mass = (state, outcome), mass[outcome, state]
        tables[n] = Conditional.decoded(*places[n], Codes(mass, fallback, background))
    others = [n for n in listed if n in floats]
    wanted = [size for n in others for size in (places[n][0].shape, shapes[n][:1], shapes[n][1:])]
    arrays = iter(source.group(wanted, whole=False))
    for n in others:
        table = tables[n] = Conditional(*places[n], next(arrays), next(arrays), next(arrays))
        totals = np.bincount(table.state, table.mass, len(table)) + table.fallback
        least = np.r_[table.mass, table.fallback, table.background].min()
        whole = np.abs(np.r_[totals, table.background.sum()] - 1).max() < 1e-6
        require(least >= 0 and whole, "its shares do not add to 1")
    return [tables[n] for n in range(len(shapes))]


def _places(sizes: Ints, firsts: Ints, gaps: Ints) -> tuple[Ints, Ints]:
    """Each entry's state and outcome."""
    state = np.repeat(np.arange(len(sizes)), sizes)
    first, rises = np.diff(state, prepend=-1) > 0, np.zeros(len(state), np.int64)
    require((gaps >= 0).all(), "an outcome is out of range")
    rises[~first] = gaps + 1
    running = np.cumsum(rises)
    return state, running + (np.cumsum(firsts) - running[first])[np.cumsum(first) - 1]
