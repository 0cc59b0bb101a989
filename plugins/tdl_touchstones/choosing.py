"""Random rows, cells and sets of columns, from which the drawn classes make their functions."""

import numpy as np

from tdl.api import Bools, Floats, Ints, SpecError, Table


def rows(table: Table, count: int, rng: np.random.Generator, among: Bools | None = None) -> Ints:
    """Independent rows, each as likely as its weight."""
    pool = np.arange(len(table.values)) if among is None else np.flatnonzero(among)
    if table.weights is None:
        return np.asarray(pool[rng.integers(len(pool), size=count)])
    return np.asarray(rng.choice(pool, count, p=table.weights[pool] / table.weights[pool].sum()))


def cells(table: Table, position: int, count: int, rng: np.random.Generator) -> Floats:
    """Independent cells of one column that are not missing."""
    column = table.values[:, position]
    if not (present := ~np.isnan(column)).any():
        return np.zeros(count)
    return np.asarray(column[rows(table, count, rng, present)])


def sizes(wanted: range, columns: int, option: str) -> range:
    """The sizes of column sets that the table allows."""
    if wanted.start > columns:
        raise SpecError(f"`{option}` starts at {wanted.start}, but only {columns} columns are used")
    return range(wanted.start, min(wanted.stop, columns + 1))


def column_sets(columns: int, allowed: range, count: int, rng: np.random.Generator) -> Ints:
    """Shape (count, largest size): distinct columns in each row, padded with -1."""
    chosen = np.empty((count, allowed[-1]), int)
    for place in range(allowed[-1]):
        pick = rng.integers(columns - place, size=count)
        for taken in np.sort(chosen[:, :place], axis=1).T:
            pick += pick >= taken
        chosen[:, place] = pick
    size = rng.integers(allowed.start, allowed.stop, size=(count, 1))
    return np.where(np.arange(allowed[-1]) < size, chosen, -1)
