"""The masses of boxes under a tree, and their gradients, in two compiled sweeps of float32.

The upward sweep multiplies each node's factors and its children's messages, and the downward one
is its adjoint. A row is a box too, and the gradient of its log mass holds EM's statistics.

`natural` and `gradient` are flat and laid out alike. For Gaussian g of G, `natural` has the centre
at g and 1 / width at G + g; `gradient` has the slopes by centre / width and by log width there,
and the mass of the rows that it has seen at 2G + g.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tdl.api import Floats, Ints, compiled, compiled_in_place, inlined
from tdl_families.tailored import links as link
from tdl_families.tailored.gaussian import F, bell, mills
from tdl_families.tailored.links import Links

_TINY, _NEGLIGIBLE = F(1e-18), F(1e-14)
# The most that losing a split is taken to cost one row, in nats.
_WORST = 12.0
WORK_LINES = 5


class Leaves(NamedTuple):
    """For each column: its node and that node's states, and where its parameters start, or -1.

    A table's entries are spread over dense `lines`, one for each outcome. `gaussians` is G.
    """

    node: Ints
    states: Ints
    centres: Ints
    lines: Ints
    fallback: Ints
    background: Ints
    gaussians: int


class Clauses(NamedTuple):
    """Clauses in latent scores. Each `*_starts` array says where a clause's run in the next begins.

    A clause's factor is P(present) * (constant + sum of sign * Phi(edge)) + the weighted sum of
    its outcomes' masses. An edge whose sign is 0 stands for the density at that point. Outcome 0
    of the list is the present cell of any numeric column.
    """

    column: Ints
    constant: Floats
    edge_starts: Ints
    edges: Floats
    signs: Floats
    outcome_starts: Ints
    outcomes: Ints
    weights: Floats


class Items(NamedTuple):
    """Box b has the clauses numbered clauses[starts[b] : starts[b + 1]]."""

    starts: Ints
    clauses: Ints


class Loss(NamedTuple):
    """A loss of each function's value v, whose slope is scale * sign(r) * min(size, ceiling).

    r = v - target, and size = max(|r| - epsilon, 0) / (knee + growth * v).
    """

    targets: Floats
    scale: Floats
    knee: Floats
    growth: Floats
    ceiling: Floats
    epsilon: float


class Space(NamedTuple):
    """One thread's working arrays, with a line for each lane.

    Node n's states start at column `first[n]`, and its message to its parent's at `sent[n]`.
    """

    first: Ints
    sent: Ints
    inside: Floats
    outside: Floats
    joint: Floats
    messages: Floats
    work: Floats
    totals: Floats
    tiles: Floats


@inlined
def slope_of(loss: Loss, function: int, value: Any) -> Any:
    residual = value - loss.targets[function]
    width = loss.knee[function] + loss.growth[function] * max(value, 0.0)
    size = min(max(abs(residual) - loss.epsilon, 0.0) / width, loss.ceiling[function])
    return F(loss.scale[function] * (size if residual > 0 else -size))


@compiled
def slopes(loss: Loss, functions: Ints, values: Floats) -> Floats:
    out = np.empty(len(values), F)
    for place in range(len(values)):
        out[place] = slope_of(loss, functions[place], values[place])
    return out


@inlined
def _add_outcomes(
    leaves: Leaves,
    clauses: Clauses,
    column: int,
    first: int,
    last: int,
    natural: Floats,
    out: Floats,
) -> None:
    count, overall = len(out), F(0)
    for o in range(first, last):
        outcome, weight = clauses.outcomes[o], clauses.weights[o]
        line = natural[leaves.lines[column] + outcome * count :]
        overall += weight * natural[leaves.background[column] + outcome]
        for k in range(count):
            out[k] += weight * line[k]
    fallback = natural[leaves.fallback[column] :]
    for k in range(count):
        out[k] += overall * fallback[k]


@inlined
def _push_outcomes(
    leaves: Leaves,
    clauses: Clauses,
    column: int,
    first: int,
    last: int,
    natural: Floats,
    slope: Floats,
    gradient: Floats,
) -> None:
    count, overall, fallen = len(slope), F(0), F(0)
    fallback = natural[leaves.fallback[column] :]
    for k in range(count):
        fallen += slope[k] * fallback[k]
    for o in range(first, last):
        outcome, weight = clauses.outcomes[o], clauses.weights[o]
        line = gradient[leaves.lines[column] + outcome * count :]
        overall += weight * natural[leaves.background[column] + outcome]
        gradient[leaves.background[column] + outcome] += weight * fallen
        for k in range(count):
            line[k] += weight * slope[k]
    line = gradient[leaves.fallback[column] :]
    for k in range(count):
        line[k] += overall * slope[k]


@inlined
def _lines(work: Floats, count: int) -> Any:
    return (
        work[:count],
        work[count : 2 * count],
        work[2 * count : 3 * count],
        work[3 * count : 4 * count],
        work[4 * count : 5 * count],
    )


@inlined
def _factor(leaves: Leaves, clauses: Clauses, clause: int, natural: Floats, work: Floats) -> None:
    """Fill `work` with the factor, its Gaussian part, that part's two slopes, and P(present)."""
    column = clauses.column[clause]
    count, at = leaves.states[column], leaves.centres[column]
    factor, part, by_centre, by_width, present = _lines(work, count)
    first, last = clauses.edge_starts[clause], clauses.edge_starts[clause + 1]
    constant = clauses.constant[clause]
    if at < 0:
        for k in range(count):
            factor[k] = 0
    elif last == first + 1 and clauses.signs[first] == 0:
        centre, sharp, edge = natural[at:], natural[at + leaves.gaussians :], clauses.edges[first]
        for k in range(count):
            z = (edge - centre[k]) * sharp[k]
            height = bell(z) * sharp[k]
            factor[k] = part[k] = height
            by_centre[k] = height * z
            by_width[k] = height * (z * z - F(1))
    else:
        centre, sharp = natural[at:], natural[at + leaves.gaussians :]
        # Whole units gather in `factor` and tails in `part`, so that no far tail is rounded away.
        for k in range(count):
            factor[k] = constant
            part[k] = by_centre[k] = by_width[k] = 0
        for e in range(first, last):
            edge, sign = clauses.edges[e], clauses.signs[e]
            if sign == 0:
                for k in range(count):
                    z = (edge - centre[k]) * sharp[k]
                    height = bell(z) * sharp[k]
                    part[k] += height
                    by_centre[k] += height * z
                    by_width[k] += height * (z * z - F(1))
            else:
                for k in range(count):
                    z = (edge - centre[k]) * sharp[k]
                    height = sign * bell(z)
                    tail = height * mills(z)
                    factor[k] += sign if z > 0 else F(0)
                    part[k] += -tail if z > 0 else tail
                    by_centre[k] -= height
                    by_width[k] -= height * z
        for k in range(count):
            part[k] = factor[k] = max(factor[k] + part[k], _TINY)
    if at >= 0 and leaves.lines[column] >= 0:
        for k in range(count):
            present[k] = 0
        _add_outcomes(leaves, clauses, column, 0, 1, natural, present)
        for k in range(count):
            factor[k] *= present[k]
    first, last = clauses.outcome_starts[clause], clauses.outcome_starts[clause + 1]
    if first < last:
        _add_outcomes(leaves, clauses, column, first, last, natural, factor)


@inlined
def _push(
    leaves: Leaves, clauses: Clauses, clause: int, natural: Floats, work: Floats, gradient: Floats
) -> None:
    """Add one clause's gradient, where the slope by its factor has replaced that in `work`."""
    column = clauses.column[clause]
    count, at = leaves.states[column], leaves.centres[column]
    slope, part, by_centre, by_width, present = _lines(work, count)
    first, last = clauses.outcome_starts[clause], clauses.outcome_starts[clause + 1]
    if first < last:
        _push_outcomes(leaves, clauses, column, first, last, natural, slope, gradient)
    if at < 0:
        return
    if leaves.lines[column] >= 0:
        for k in range(count):
            slope[k], present[k] = slope[k] * present[k], slope[k] * part[k]
        _push_outcomes(leaves, clauses, column, 0, 1, natural, present, gradient)
    line = gradient[at:]
    for k in range(count):
        line[k] += slope[k] * by_centre[k]
    line = gradient[at + leaves.gaussians :]
    for k in range(count):
        line[k] += slope[k] * by_width[k]
    line = gradient[at + 2 * leaves.gaussians :]
    for k in range(count):
        line[k] += slope[k] * part[k]


@compiled_in_place
def clause_lines(
    leaves: Leaves, clauses: Clauses, numbers: Ints, natural: Floats, work: Floats
) -> None:
    """Each clause's own line of `work`, which starts with its factor."""
    for place in range(len(numbers)):
        _factor(leaves, clauses, numbers[place], natural, work[place])


@compiled_in_place
def push_lines(
    leaves: Leaves, clauses: Clauses, numbers: Ints, natural: Floats, work: Floats, gradient: Floats
) -> None:
    """The adjoint of `clause_lines`, once each factor has been replaced by the slope by it."""
    for place in range(len(numbers)):
        _push(leaves, clauses, numbers[place], natural, work[place], gradient)


@inlined
def _multiply(inside: Floats, factor: Floats, before: Any) -> Any:
    """Scale a node's product to a sum of 1, and take in a factor. `before` is 0 if it has none."""
    total = F(1e-30)
    if before == 0:
        for k in range(len(inside)):
            inside[k] = factor[k]
            total += factor[k]
    else:
        inverse = F(1) / before
        for k in range(len(inside)):
            share = inside[k] * inverse
            share = share * factor[k] if share > _NEGLIGIBLE else F(0)
            inside[k] = share
            total += share
    return total


@inlined
def _normalise(inside: Floats, total: Any) -> None:
    inverse = F(1) / total
    for k in range(len(inside)):
        share = inside[k] * inverse
        inside[k] = share if share > _NEGLIGIBLE else F(0)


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
    first, totals, root = space.first, space.totals, 3 * leaves.gaussians
    totals[:] = 0
    for w in range(len(boxes)):
        at, log, mass = 0, 0.0, 1.0
        for c in range(items.starts[boxes[w]], items.starts[boxes[w] + 1]):
            clause = items.clauses[c]
            node, count = leaves.node[clauses.column[clause]], leaves.states[clauses.column[clause]]
            work = space.work[w, at:]
            _factor(leaves, clauses, clause, natural, work)
            inside = space.inside[w, first[node] : first[node] + count]
            totals[w, node] = _multiply(inside, work, totals[w, node])
            at, mass = at + WORK_LINES * count, mass * totals[w, node]
            if not 1e-200 < mass < 1e200:
                log, mass = log + math.log(mass), 1.0
        logs[w] = log + math.log(mass)
    for node in range(len(links.parent) - 1, 0, -1):
        parent, asked = links.parent[node], False
        for w in range(len(boxes)):
            if totals[w, node]:
                asked = True
                _normalise(
                    space.inside[w, first[node] : first[node] + links.states[node]], totals[w, node]
                )
        if asked:
            sent, end = space.sent[node], first[parent] + links.states[parent]
            link.up(
                links, node, natural, space.inside, first[node], space.messages, sent, space.tiles
            )
            for w in range(len(boxes)):
                if totals[w, node]:
                    inside, message = space.inside[w, first[parent] : end], space.messages[w, sent:]
                    totals[w, parent] = _multiply(inside, message, totals[w, parent])
                    logs[w] += math.log(totals[w, parent])
    weights = natural[root:]
    for w in range(len(boxes)):
        if totals[w, 0]:
            inside, total = space.inside[w, : links.states[0]], F(1e-30)
            _normalise(inside, totals[w, 0])
            for k in range(len(inside)):
                total += inside[k] * weights[k]
            totals[w, 0] = total
            logs[w] += math.log(total)


@inlined
def _join(joint: Floats, inside: Floats, outside: Floats, least: Any) -> None:
    for k in range(len(joint)):
        share = inside[k] * outside[k]
        joint[k] = share if abs(share) > least else F(0)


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
    """Add the gradient of the weighted sum of the log masses. `joint` holds weighted posteriors."""
    first, totals, root = space.first, space.totals, 3 * leaves.gaussians
    shares, by_share, count = natural[root:], gradient[root:], links.states[0]
    for w in range(len(boxes)):
        if totals[w, 0]:
            inside, outside, scale = space.inside[w], space.outside[w], weights[w] / totals[w, 0]
            for k in range(count):
                by_share[k] += scale * inside[k]
            for k in range(count):
                outside[k] = scale * shares[k]
            _join(space.joint[w, :count], inside, outside, abs(weights[w]) * F(1e-10))
    for node in range(1, len(links.parent)):
        parent, sent, at, asked = links.parent[node], space.sent[node], first[node], False
        for w in range(len(totals)):
            ratio = space.messages[w, sent : sent + links.states[parent]]
            if totals[w, node]:
                asked, joint = True, space.joint[w, first[parent] :]
                for k in range(len(ratio)):
                    ratio[k] = joint[k] / max(ratio[k], F(1e-30))
            else:
                for k in range(len(ratio)):
                    ratio[k] = 0
        if asked:
            inside, outside = space.inside, space.outside
            link.down(
                links,
                node,
                natural,
                inside,
                at,
                space.messages,
                sent,
                outside,
                gradient,
                space.tiles,
            )
            for w in range(len(boxes)):
                if totals[w, node]:
                    joint = space.joint[w, at : at + links.states[node]]
                    _join(joint, inside[w, at:], outside[w, at:], abs(weights[w]) * F(1e-10))
    for w in range(len(boxes)):
        at = 0
        for c in range(items.starts[boxes[w]], items.starts[boxes[w] + 1]):
            clause = items.clauses[c]
            node, count = leaves.node[clauses.column[clause]], leaves.states[clauses.column[clause]]
            work, joint = space.work[w, at:], space.joint[w, first[node] :]
            for k in range(count):
                work[k] = joint[k] / max(work[k], F(1e-30))
            _push(leaves, clauses, clause, natural, work, gradient)
            at += WORK_LINES * count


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
