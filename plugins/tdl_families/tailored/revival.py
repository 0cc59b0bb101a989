"""Giving entries back to the pairs of a state and an outcome that only a background explains.

EM cannot raise a mass that is 0. So without this, a rare label whose entries were dropped while
the tree was small would stay independent of every other column.
"""

import numpy as np
from scipy import sparse

from tdl.api import Conditional, Floats
from tdl_families.tailored.lanes import LANES
from tdl_families.tailored.likelihood import Batch, Rows
from tdl_families.tailored.parameters import Parameters, Strand
from tdl_families.tailored.tree import Tree, table_of

# A row counts towards a link's new entries if the background explains this share of it.
_EXPLAINED = 0.05


def revived(tree: Tree, rows: Rows, size: float) -> Tree:
    """With the entries that would take most rows from the backgrounds, in a batch of `size`."""
    parameters, batch = Parameters(tree), rows.batch(size)
    parameters.settle(rows.settings.narrowest)
    flows = _flows(tree, parameters.strands[0], rows, batch)

    def edit(key: int, table: Conditional) -> Conditional:
        if key not in flows:
            return table
        shares, flow = tree.shares[tree.owners[key]], flows[key]
        state, outcome = np.nonzero(flow > rows.settings.least_flow / rows.count)
        flow = flow[state, outcome]
        lift = np.log(flow / (shares[state] * table.forward(shares)[outcome]))
        most = int(rows.settings.revived_share * (len(table.mass) + len(table.background)))
        best = np.argsort(-flow * lift)[: min(most, np.count_nonzero(lift > 0))]
        state, outcome = state[best], outcome[best]
        mass = flow[best] / shares[state]
        # The batch may hold more of a state's rows than its fallback is worth.
        taken = np.bincount(state, mass, len(table))
        fallback = np.maximum(table.fallback - taken, table.fallback / 4)
        added = sparse.csr_array((mass, (state, outcome)), table.sparse.shape)
        own = table_of(table.sparse + added, fallback, table.background)
        return Conditional.normalised(own.state, own.outcome, own.mass, fallback, own.background)

    return tree.edited(edit)


def _flows(tree: Tree, strand: Strand, rows: Rows, batch: Batch) -> dict[int, Floats]:
    """The (states, outcomes) shares of the rows that pass through each table's background."""
    space, weights = strand.space, batch.weights / len(batch.rows)
    links = {key: table for key, table in tree.tables.items() if key < 0}
    found: dict[int, list[tuple[Floats, Floats]]] = {key: [] for key in links}
    for start in range(0, len(weights), step := LANES if links else len(weights)):
        own = batch.weights[start : start + step]
        strand.sweep(rows.layout, batch.rows[start : start + step], weights=own)
        for key, table in links.items():
            above = space.messages[: len(own), space.sent[-key] :][:, : len(table)]
            below = space.inside[: len(own), space.first[-key] :][:, : len(table.background)]
            kept = (above @ table.fallback) * (below @ table.background) > _EXPLAINED * own
            found[key].append((above[kept], below[kept]))
    flows = {}
    for key, table in tree.tables.items():
        if key < 0:
            above, below = map(np.concatenate, zip(*found[key], strict=True))
            slopes: Floats = above.T @ below
        else:
            slopes = strand.by_lines(key, len(table.background)).T
        flows[key] = slopes * np.outer(table.fallback / len(weights), table.background)
    return flows
