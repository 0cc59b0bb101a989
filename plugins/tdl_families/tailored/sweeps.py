"""The masses of boxes under a tree, and their gradients, in two compiled sweeps of float32.

The upward sweep multiplies each node's factors and its children's messages, and the downward one
is its adjoint. A row is a box too, and the gradient of its log mass holds EM's statistics.

The halves of a split state are neighbours, so the states that suit a row or a narrow box lie in a
few tiles. Both sweeps pass over the tiles whose shares have become negligible.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tdl.api import Floats, Ints, compiled, compiled_in_place, inlined
from tdl_families.tailored import links as link
from tdl_families.tailored.gaussian import F
from tdl_families.tailored.lanes import (
    TILE,
    any_over,
    if_over,
    magnitude,
    store,
    summed,
    tile_at,
    tile_of,
)
from tdl_families.tailored.leaves import Clauses, Leaves, add, factor_of, factor_parts, push
from tdl_families.tailored.links import Links
from tdl_families.tailored.losses import Loss, slope_of

# A state is left out under this share of a node's product so far, or of the posterior.
_NEGLIGIBLE, _UNLIKELY = F(1e-10), F(1e-6)
# The most that losing a split is taken to cost one row, in nats.
_WORST = 12.0


class Items(NamedTuple):
    """Box b has the clauses numbered clauses[starts[b] : starts[b + 1]]."""

    starts: Ints
    clauses: Ints


class Space(NamedTuple):
    """One thread's working arrays. All but `first`, `sent`, `real` and `turned` have a line a lane.

    Node n's states start at column `first[n]`, and its message to its parent's at `sent[n]`. `real`
    is 1 at a state and 0 in the padding. The first states of the node's `counts[lane, n]` tiles
    that are still in play are listed in `active`, from `first[n]` / TILE.
    """

    first: Ints
    sent: Ints
    real: Floats
    inside: Floats
    outside: Floats
    joint: Floats
    messages: Floats
    totals: Floats
    active: Ints
    counts: Ints
    turned: Floats


@inlined
def _tiles(space: Space, w: int, node: int) -> Any:
    start = space.first[node] // TILE
    return space.active[w, start : start + space.counts[w, node]]


@inlined
def _rescale(space: Space, w: int, node: int) -> None:
    """Scale a node's product to a sum of 1, or start it at 1 if its total is still 0."""
    at, count = space.first[node], 0
    inside, active = space.inside[w, at:], space.active[w, at // TILE :]
    if space.totals[w, node] == 0:
        for k in range(0, space.first[node + 1] - at, TILE):
            store(inside, k, tile_at(space.real, at + k))
            active[count] = k
            count += 1
    else:
        inverse = F(1) / space.totals[w, node]
        for t in range(space.counts[w, node]):
            k = active[count] = active[t]
            share = tile_at(inside, k) * inverse
            store(inside, k, if_over(share, _NEGLIGIBLE, share, F(0)))
            count += any_over(share, _NEGLIGIBLE)
    space.counts[w, node] = count


@inlined
def _multiply(space: Space, w: int, node: int, factors: Floats) -> Any:
    """Take these factors into a node's product, and give its new total."""
    _rescale(space, w, node)
    inside, tiles, total = space.inside[w, space.first[node] :], _tiles(space, w, node), tile_of(0)
    for t in range(len(tiles)):
        share = tile_at(inside, tiles[t]) * tile_at(factors, tiles[t])
        store(inside, tiles[t], share)
        total += share
    space.totals[w, node] = summed(total) + F(1e-30)
    return space.totals[w, node]


@inlined
def _take_in(
    leaves: Leaves, clauses: Clauses, clause: int, natural: Floats, space: Space, w: int
) -> Any:
    """As `_multiply`, by a clause's factors, which are found only where they are needed."""
    node = leaves.node[clauses.column[clause]]
    _rescale(space, w, node)
    inside, tiles, total = space.inside[w, space.first[node] :], _tiles(space, w, node), tile_of(0)
    own = factor_of(leaves, clauses, clause, natural)
    for t in range(len(tiles)):
        k = tiles[t]
        share = tile_at(inside, k) * factor_parts(own, natural, k)[0]
        store(inside, k, share)
        total += share
    space.totals[w, node] = summed(total) + F(1e-30)
    return space.totals[w, node]


@compiled_in_place
def _upward(
    links: Links,
    leaves: Leaves,
    clauses: Clauses,
    items: Items,
    boxes: Ints,
    natural: Floats,
    space: Space,
    logs: Floats,
) -> None:
    """Each box's log mass. A node's `totals` entry stays 0 if the box asks nothing under it."""
    totals = space.totals
    totals[:] = 0
    for w in range(len(boxes)):
        log, mass = 0.0, 1.0
        for c in range(items.starts[boxes[w]], items.starts[boxes[w] + 1]):
            mass *= _take_in(leaves, clauses, items.clauses[c], natural, space, w)
            if not 1e-200 < mass < 1e200:
                log, mass = log + math.log(mass), 1.0
        logs[w] = log + math.log(mass)
    for node in range(len(links.parent) - 1, 0, -1):
        asked, at, sent = False, space.first[node], space.sent[node]
        for w in range(len(boxes)):
            if totals[w, node]:
                asked = True
                _rescale(space, w, node)
        if asked:
            link.up(links, node, natural, space.inside, at, space.messages, sent, space.turned)
            for w in range(len(boxes)):
                if totals[w, node]:
                    message = space.messages[w, sent:]
                    logs[w] += math.log(_multiply(space, w, links.parent[node], message))
    weights = natural[3 * leaves.gaussians :]
    for w in range(len(boxes)):
        if totals[w, 0]:
            _rescale(space, w, 0)
            inside, tiles, total = space.inside[w], _tiles(space, w, 0), tile_of(0)
            for t in range(len(tiles)):
                total += tile_at(inside, tiles[t]) * tile_at(weights, tiles[t])
            totals[w, 0] = summed(total) + F(1e-30)
            logs[w] += math.log(totals[w, 0])


@inlined
def _join(space: Space, w: int, node: int, weight: Any) -> None:
    """Find a node's posterior times the box's weight, and list the tiles that hold it."""
    at, count, least = space.first[node], 0, abs(weight) * _UNLIKELY
    inside, outside, joint = space.inside[w, at:], space.outside[w, at:], space.joint[w, at:]
    active = space.active[w, at // TILE :]
    for k in range(0, space.first[node + 1] - at, TILE):
        share, active[count] = tile_at(inside, k) * tile_at(outside, k), k
        store(joint, k, if_over(magnitude(share), least, share, F(0)))
        count += any_over(magnitude(share), least)
    space.counts[w, node] = count


@compiled_in_place
def _downward(
    links: Links,
    leaves: Leaves,
    clauses: Clauses,
    items: Items,
    boxes: Ints,
    natural: Floats,
    space: Space,
    weights: Floats,
    gradient: Floats,
) -> None:
    """Add the gradient of the weighted sum of the log masses."""
    first, totals, root = space.first, space.totals, 3 * leaves.gaussians
    for w in range(len(boxes)):
        if totals[w, 0]:
            inside, outside, scale = space.inside[w], space.outside[w], weights[w] / totals[w, 0]
            for k in range(0, first[1], TILE):
                add(gradient, root + k, scale * tile_at(inside, k))
                store(outside, k, scale * tile_at(natural, root + k))
            _join(space, w, 0, weights[w])
    for node in range(1, len(links.parent)):
        parent, sent, asked = links.parent[node], space.sent[node], False
        for w in range(len(totals)):
            ratios, joint = space.messages[w, sent:], space.joint[w, first[parent] :]
            scale = F(1) if totals[w, node] else F(0)
            asked |= totals[w, node] > 0
            for k in range(0, first[parent + 1] - first[parent], TILE):
                message = tile_at(ratios, k)
                message = if_over(message, F(1e-30), message, F(1e-30))
                store(ratios, k, scale * tile_at(joint, k) / message)
        if asked:
            given = links, node, natural, space.inside, first[node], space.messages, sent
            link.down(*given, space.outside, gradient, space.turned)
            for w in range(len(boxes)):
                if totals[w, node]:
                    _join(space, w, node, weights[w])
    for w in range(len(boxes)):
        for c in range(items.starts[boxes[w]], items.starts[boxes[w] + 1]):
            clause = items.clauses[c]
            node = leaves.node[clauses.column[clause]]
            tiles, joint = _tiles(space, w, node), space.joint[w, first[node] :]
            push(factor_of(leaves, clauses, clause, natural), natural, tiles, joint, True, gradient)


@compiled_in_place
def _add_gains(space: Space, weights: Floats, triples: Ints, gains: Floats) -> None:
    """What each row loses if two states give way to a third (Petrov and others, 2006)."""
    for w in range(len(weights)):
        inside, outside, inverse = space.inside[w], space.outside[w], F(1) / weights[w]
        for t in range(len(triples)):
            a, b, merged = triples[t, 0], triples[t, 1], triples[t, 2]
            held = (inside[a] * outside[a] + inside[b] * outside[b]) * inverse
            change = inside[merged] * (outside[a] + outside[b]) * inverse - held
            if abs(change) > 1e-3:
                change = math.log(max(1 + change, math.exp(-_WORST)))
            gains[t] -= weights[w] * change


@compiled
def sweep(
    links: Links,
    leaves: Leaves,
    clauses: Clauses,
    items: Items,
    batch: Ints,
    natural: Floats,
    space: Space,
    loss: Loss,
    weights: Floats,
    triples: Ints,
    gains: Floats,
    gradient: Floats,
) -> Floats:
    """The log mass of each box of the batch.

    It adds the gradient of the `loss` of the masses if that has targets, and otherwise of the sum
    of the logs with any `weights`. `gains` gathers what `_add_gains` finds.
    """
    logs, lanes = np.empty(len(batch)), len(space.inside)
    own = np.empty(lanes, F)
    for start in range(0, len(batch), lanes):
        boxes = batch[start : start + lanes]
        _upward(links, leaves, clauses, items, boxes, natural, space, logs[start:])
        if len(loss.targets) or len(weights):
            for w in range(len(boxes)):
                if len(loss.targets):
                    mass = math.exp(logs[start + w])
                    own[w] = slope_of(loss, boxes[w], mass) * mass
                else:
                    own[w] = weights[start + w]
            _downward(links, leaves, clauses, items, boxes, natural, space, own, gradient)
            if len(triples):
                _add_gains(space, own[: len(boxes)], triples, gains)
    return logs
