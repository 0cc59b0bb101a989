"""Finding equal rows."""

import numpy as np

from tdl.api import Floats, Ints


def labels(values: Floats) -> Ints:
    """Numbers from 0 that equal rows share."""
    label: Ints = np.zeros(len(values), np.int64)
    count = 1
    for cells in values.T:
        code = _ranks(np.ascontiguousarray(cells))
        if count * (size := int(code.max()) + 1) >= 2**62:
            label, count = _ranks(label), len(values)
        label, count = label * size + code, count * size
    return _ranks(label)


def representatives(label: Ints) -> Ints:
    """One row for each label."""
    rows = np.empty(label.max() + 1, np.int64)
    rows[label] = np.arange(len(label))
    return rows


def _ranks(cells: Floats | Ints) -> Ints:
    """Each cell's place among the distinct ones. Small whole numbers need no sorting."""
    if (
        cells.min() >= 0
        and cells.max() < len(cells)
        and ((codes := cells.astype(int)) == cells).all()
    ):
        return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
    return np.unique(cells, return_inverse=True)[1]
