"""A clause's factor under a tile of states, and its gradient, compiled in float32.

`natural` and `gradient` are flat and laid out alike. For Gaussian g of G, `natural` has the centre
at g and 1 / width at G + g; `gradient` has the slopes by centre / width and by log width there,
and the mass of the rows that it has seen at 2G + g.

A node's last tile runs past its states, into other parameters. Its factors there mean nothing, and
its slopes there must be 0.
"""

from typing import Any, NamedTuple

from tdl.api import Floats, Ints, compiled_in_place, inlined
from tdl_families.tailored.gaussian import F, bell, mills
from tdl_families.tailored.lanes import TILE, if_over, store, summed, tile_at, tile_of

_TINY = F(1e-18)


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


class Factor(NamedTuple):
    """What is the same in all the tiles of one clause, read once.

    `overall` and `present` are the background's masses of its outcomes, and of a present cell.
    """

    centres: int
    gaussians: int
    states: int
    lines: int
    fallback: int
    background: int
    constant: Any
    edges: Floats
    signs: Floats
    outcomes: Ints
    weights: Floats
    overall: Any
    present: Any


@inlined
def factor_of(leaves: Leaves, clauses: Clauses, clause: int, natural: Floats) -> Factor:
    column, overall = clauses.column[clause], F(0)
    first, last = clauses.edge_starts[clause], clauses.edge_starts[clause + 1]
    start, stop = clauses.outcome_starts[clause], clauses.outcome_starts[clause + 1]
    for o in range(start, stop):
        overall += clauses.weights[o] * natural[leaves.background[column] + clauses.outcomes[o]]
    return Factor(
        leaves.centres[column],
        leaves.gaussians,
        leaves.states[column],
        leaves.lines[column],
        leaves.fallback[column],
        leaves.background[column],
        clauses.constant[clause],
        clauses.edges[first:last],
        clauses.signs[first:last],
        clauses.outcomes[start:stop],
        clauses.weights[start:stop],
        overall,
        natural[leaves.background[column]],
    )


@inlined
def add(array: Floats, at: int, tile: Any) -> None:
    store(array, at, tile_at(array, at) + tile)


@inlined
def _gaussian(own: Factor, natural: Floats, k: int) -> Any:
    """A factor's Gaussian part, and that part's slopes by centre / width and by log width."""
    centre = tile_at(natural, own.centres + k)
    sharp = tile_at(natural, own.centres + own.gaussians + k)
    # Whole units and tails gather apart, so that no far tail is rounded away.
    units = tile_of(own.constant)
    part = by_centre = by_width = tile_of(0)
    for e in range(len(own.edges)):
        z, sign = (own.edges[e] - centre) * sharp, own.signs[e]
        if sign == 0:
            height = bell(z) * sharp
            part += height
            by_centre += height * z
            by_width += height * (z * z - F(1))
        else:
            height = sign * bell(z)
            tail = height * mills(z)
            units += if_over(z, F(0), sign, F(0))
            part += if_over(z, F(0), F(0) - tail, tail)
            by_centre -= height
            by_width -= height * z
    part += units
    return if_over(part, _TINY, part, _TINY), by_centre, by_width


@inlined
def factor_parts(own: Factor, natural: Floats, k: int) -> Any:
    """For the tile from state k: the factor, P(present), and the three of `_gaussian`."""
    part = by_centre = by_width = factor = tile_of(0)
    present = tile_of(1)
    if own.lines >= 0:
        fallback = tile_at(natural, own.fallback + k)
        factor = own.overall * fallback
        for o in range(len(own.outcomes)):
            factor += own.weights[o] * tile_at(
                natural, own.lines + own.outcomes[o] * own.states + k
            )
        if own.centres >= 0:
            present = tile_at(natural, own.lines + k) + own.present * fallback
    if own.centres >= 0:
        part, by_centre, by_width = _gaussian(own, natural, k)
        factor += part * present
    return factor, present, part, by_centre, by_width


@inlined
def push(
    own: Factor, natural: Floats, tiles: Ints, slopes: Floats, by_log: bool, gradient: Floats
) -> None:
    """Add a factor's gradient, given the `slopes` by it, or by its log, in these tiles."""
    fallen = fallen_present = tile_of(0)
    for t in range(len(tiles)):
        k = tiles[t]
        factor, present, part, by_centre, by_width = factor_parts(own, natural, k)
        slope = tile_at(slopes, k)
        if by_log:
            slope /= if_over(factor, F(1e-30), factor, F(1e-30))
        if own.centres >= 0:
            add(gradient, own.centres + k, slope * present * by_centre)
            add(gradient, own.centres + k + own.gaussians, slope * present * by_width)
            add(gradient, own.centres + k + 2 * own.gaussians, slope * present * part)
        if own.lines >= 0:
            fallback, by_present = tile_at(natural, own.fallback + k), slope * part
            for o in range(len(own.outcomes)):
                add(gradient, own.lines + own.outcomes[o] * own.states + k, own.weights[o] * slope)
            if own.centres >= 0:
                add(gradient, own.lines + k, by_present)
            add(gradient, own.fallback + k, own.overall * slope + own.present * by_present)
            fallen += slope * fallback
            fallen_present += by_present * fallback
    if own.lines >= 0:
        total = summed(fallen)
        gradient[own.background] += summed(fallen_present)
        for o in range(len(own.outcomes)):
            gradient[own.background + own.outcomes[o]] += own.weights[o] * total


@compiled_in_place
def clause_lines(
    leaves: Leaves, clauses: Clauses, numbers: Ints, natural: Floats, lines: Floats
) -> None:
    """Fill each of these clauses' lines, which are whole tiles, with its factor."""
    for place in range(len(numbers)):
        own, line = factor_of(leaves, clauses, numbers[place], natural), lines[place]
        for k in range(0, len(line), TILE):
            store(line, k, factor_parts(own, natural, k)[0])


@compiled_in_place
def push_lines(
    leaves: Leaves,
    clauses: Clauses,
    numbers: Ints,
    natural: Floats,
    tiles: Ints,
    slopes: Floats,
    gradient: Floats,
) -> None:
    """The adjoint of `clause_lines`."""
    for place in range(len(numbers)):
        own = factor_of(leaves, clauses, numbers[place], natural)
        push(own, natural, tiles, slopes[place], False, gradient)
