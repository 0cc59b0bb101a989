"""More states for a mixture that has too few to tell the facts' events apart.

Each is a copy of states that a row in one event might have come from, narrowed to that event.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tdl.arrays import Ints
from tdl.events.expansion import as_boxes
from tdl.known.facts import Known, boxes_of
from tdl.known.nudging.parameters import coded
from tdl.model import tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.components import Components, Factor
from tdl.model.conditional import Conditional
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric, score_intervals

# A copy is narrowed until its range is this many widths across.
_ACROSS = 4.0


def with_copies(
    mixture: Mixture, known: Sequence[Known], share: float, count: int, rng: np.random.Generator
) -> Mixture:
    """About `count` copies, and one at least for each box, which take this `share` of the mass.

    A small share is cut down to about the mass that the boxes have.
    """
    old, found = mixture.components, boxes_of(known, mixture.columns)
    if not found:
        return mixture
    boxes = as_boxes(found * max(count // len(found), 1), old.columns)
    owner, clauses = old.pieces(boxes.count, boxes.clauses)
    terms = old.terms(clauses)
    joint = old.products(np.arange(len(owner)), len(owner), terms) * mixture.weights + 1e-300
    # Of the pieces that a rule cuts a box into, the heaviest stands for it.
    order = np.lexsort((-joint.sum(axis=1), owner))
    pieces = order[np.unique(owner[order], return_index=True)[1]]
    masses, running = joint[pieces].sum(axis=1), np.cumsum(joint[pieces], axis=1)
    roots = (running < (rng.random(len(pieces)) * running[:, -1])[:, None]).sum(axis=1)
    homes, messages = {old.homes[p] for p in clauses}, tree.upward(old.nodes, terms)
    sources = tree.draw_states(
        old.nodes, roots, homes, lambda _: rng.random(len(pieces)), messages, pieces
    )
    own = {p: _of(clause, pieces) for p, clause in clauses.items()}
    masses = np.maximum(masses, 0.05 * masses.mean())
    share = share if share > 0.5 else min(share, float(masses.sum()) + 1e-4)
    weights = np.r_[(1 - share) * mixture.weights, share * masses / masses.sum()]
    return replace(mixture, components=_copied(old, sources, own), weights=weights)


def _of(clauses: Clauses, pieces: Ints) -> Clauses:
    """The clauses of these pieces, numbered as they are listed."""
    kept = np.flatnonzero(np.isin(clauses.box, pieces))
    return clauses.take(kept, np.searchsorted(pieces, clauses.box[kept]))


def _copied(old: Components, sources: dict[int, Ints], clauses: dict[int, Clauses]) -> Components:
    """With each node's `sources` as new states, of which copy i leads to its child's copy i."""
    taken = {n: np.r_[np.arange(old.states[n]), own] for n, own in sources.items()}
    factors, nodes = list(old.factors), list(old.nodes)
    for position, home in old.homes.items():
        if home in taken:
            factors[position] = factors[position].take(taken[home])
        if own := clauses.get(position):
            factors[position] = _narrowed(factors[position], own, old.states[home] + own.box)
    for number, node in enumerate(nodes):
        if node.parent in taken:
            link = node.table.take(taken[node.parent])
            if number in taken:
                link = _in_step(link, len(sources[number]))
            nodes[number] = replace(node, link=link)
    return replace(old, factors=tuple(factors), nodes=tuple(nodes))


def _in_step(link: Conditional, copies: int) -> Conditional:
    """The link with new outcomes, to which its last states lead one each."""
    states, new = len(link) - copies, np.arange(copies)
    kept = link.state < states
    return coded(
        Conditional.normalised(
            np.r_[link.state[kept], states + new],
            np.r_[link.outcome[kept], len(link.background) + new],
            np.r_[link.mass[kept], np.ones(copies)],
            np.r_[link.fallback[:states], np.zeros(copies)],
            np.r_[link.background, np.zeros(copies)],
        )
    )


def _narrowed(factor: Factor, clauses: Clauses, states: Ints) -> Factor:
    """With each of these states kept within its clause."""
    if isinstance(factor, Numeric):
        assert isinstance(clauses, Ranges)
        return _narrowed_numbers(factor, clauses, states)
    assert isinstance(clauses, Choices)
    table = factor.table
    assert table is not None
    masses = (table.dense[:, states].T + 1e-12) * clauses.states[:, : len(table.background)]
    (copy, outcome), kept = np.nonzero(masses), ~np.isin(table.state, states)
    state, fallback = np.r_[table.state[kept], states[copy]], table.fallback.copy()
    order, fallback[states] = np.argsort(state, kind="stable"), 0
    outcome, mass = np.r_[table.outcome[kept], outcome], np.r_[table.mass[kept], masses[masses > 0]]
    entries = state[order], outcome[order], mass[order]
    return Categorical.of(
        factor.column, Conditional.normalised(*entries, fallback, table.background)
    )


def _narrowed_numbers(factor: Numeric, clauses: Ranges, states: Ints) -> Numeric:
    start, end = score_intervals(factor.column, factor.warp, clauses.low, clauses.high)
    centres, widths, some = factor.centres.copy(), factor.widths.copy(), start < end
    own, start, end = states[some], start[some], end[some]
    widths[own] = np.minimum(widths[own], (end - start) / _ACROSS)
    margin = _ACROSS / 2 * widths[own]
    centres[own] = np.clip(factor.warp.folded(centres[own]), start + margin, end - margin)
    if (gaps := factor.missing) is not None:
        gaps = gaps.copy()
        gaps[states] = np.where(clauses.missing, np.where(some, gaps[states], 1 - 1e-6), 1e-6)
    return replace(factor, centres=centres, widths=widths, missing=gaps, table=None)
