"""The probabilities of events under each of a basis's variables, as a sparse matrix."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdl.convex.problem import Matrix
from tdl.events import formulas
from tdl.events.events import Events
from tdl.events.formulas import Formula
from tdl.plugin.contracts import Basis
from tdl.threads import blocks, in_parallel

NEGLIGIBLE = 1e-9
# With fewer events than this on the same columns, finding the components that are alike costs
# more than it saves.
_SHARED = 4


def event_matrix(events: Sequence[Formula], basis: Basis) -> Matrix:
    """Shape (events, variables). A component that sits on a row is in few of the events."""
    from scipy import sparse

    groups: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for place, event in enumerate(events):
        groups[tuple(formulas.positions(event))].append(place)

    def rows(positions: tuple[int, ...]) -> Any:
        own = [events[place] for place in groups[positions]]
        few, label = basis.distinct(positions) if len(own) >= _SHARED else (basis, None)
        parts = blocks(len(own), 500_000 // len(few.start))
        matrix = sparse.vstack(in_parallel(lambda part: _sparse(own[part], few), parts))
        return matrix if label is None else sparse.csc_array(matrix)[:, label].tocsr()

    stacked = sparse.vstack([sparse.csr_array((0, len(basis.start))), *in_parallel(rows, groups)])
    order = np.argsort([place for places in groups.values() for place in places])
    return sparse.csr_array(stacked)[order]


def _sparse(events: Sequence[Formula], basis: Basis) -> Any:
    from scipy import sparse

    matrix = basis.per_variable(Events(events, basis.components.columns).expectations)
    flat, variables = np.flatnonzero(matrix > NEGLIGIBLE), matrix.shape[1]
    starts = np.searchsorted(flat, np.arange(len(matrix) + 1) * variables)
    return sparse.csr_array((matrix.ravel()[flat], flat % variables, starts), matrix.shape)
