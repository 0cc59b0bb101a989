"""Compiled products with a link's sparse table, for `LANES` lines of values at a time.

A matrix of values has a line for each item and is padded to whole tiles. Its lines are transposed
into lanes, so that each entry of the table costs one vector operation.
"""

from typing import NamedTuple

from tdl.api import Floats, Ints, compiled_in_place, inlined
from tdl_families.tailored.lanes import LANES, TILE, lanes_at, lanes_of, store, summed, transpose


class Links(NamedTuple):
    """Node n's link has the entries starts[rows[n] + k] to starts[rows[n] + k + 1] for state k.

    An entry's mass is at its own place in the vector of parameters, and its `outcome` at the same
    place here. `fallback` and `background` are where each link's other masses start.
    """

    parent: Ints
    states: Ints
    rows: Ints
    starts: Ints
    outcome: Ints
    fallback: Ints
    background: Ints


@inlined
def _to_lanes(matrix: Floats, line: int, first: int, count: int, tile: Floats) -> None:
    width = matrix.shape[1]
    for k in range(0, count, TILE):
        for w in range(0, LANES, TILE):
            transpose(matrix, (line + w) * width + first + k, width, tile, k * LANES + w, LANES)


@inlined
def _from_lanes(tile: Floats, matrix: Floats, line: int, first: int, count: int) -> None:
    width = matrix.shape[1]
    for k in range(0, count, TILE):
        for w in range(0, LANES, TILE):
            transpose(tile, k * LANES + w, LANES, matrix, (line + w) * width + first + k, width)
    for w in range(LANES):
        for k in range(count, -(-count // TILE) * TILE):
            matrix[line + w, first + k] = 0


@compiled_in_place
def up(
    links: Links,
    node: int,
    natural: Floats,
    child: Floats,
    child_at: int,
    parent: Floats,
    parent_at: int,
    tiles: Floats,
) -> None:
    """parent[i, k] = sum over j of P(j | k) child[i, j], from the given columns of each on."""
    outcomes, states = links.states[node], links.states[links.parent[node]]
    starts, below, above = links.starts[links.rows[node] :], tiles[0], tiles[1]
    fallback, background = natural[links.fallback[node] :], natural[links.background[node] :]
    for line in range(0, len(child), LANES):
        _to_lanes(child, line, child_at, outcomes, below)
        overall = lanes_of(0)
        for j in range(outcomes):
            overall += background[j] * lanes_at(below, j * LANES)
        for k in range(states):
            total = fallback[k] * overall
            for e in range(starts[k], starts[k + 1]):
                total += natural[e] * lanes_at(below, links.outcome[e] * LANES)
            store(above, k * LANES, total)
        _from_lanes(above, parent, line, parent_at, states)


@compiled_in_place
def down(
    links: Links,
    node: int,
    natural: Floats,
    child: Floats,
    child_at: int,
    by_parent: Floats,
    parent_at: int,
    by_child: Floats,
    gradient: Floats,
    tiles: Floats,
) -> None:
    """The adjoint of `up`: from slopes `by_parent`, set `by_child` and add to the `gradient`."""
    outcomes, states = links.states[node], links.states[links.parent[node]]
    starts, below, above, back = links.starts[links.rows[node] :], tiles[0], tiles[1], tiles[2]
    fallback, background = natural[links.fallback[node] :], natural[links.background[node] :]
    by_fallback, by_background = (
        gradient[links.fallback[node] :],
        gradient[links.background[node] :],
    )
    for line in range(0, len(child), LANES):
        _to_lanes(child, line, child_at, outcomes, below)
        _to_lanes(by_parent, line, parent_at, states, above)
        overall = fallen = lanes_of(0)
        for k in range(states):
            fallen += fallback[k] * lanes_at(above, k * LANES)
        for j in range(outcomes):
            value = lanes_at(below, j * LANES)
            overall += background[j] * value
            by_background[j] += summed(fallen * value)
            store(back, j * LANES, background[j] * fallen)
        for k in range(states):
            slope = lanes_at(above, k * LANES)
            by_fallback[k] += summed(slope * overall)
            for e in range(starts[k], starts[k + 1]):
                at = links.outcome[e] * LANES
                gradient[e] += summed(slope * lanes_at(below, at))
                store(back, at, lanes_at(back, at) + natural[e] * slope)
        _from_lanes(back, by_child, line, child_at, outcomes)
