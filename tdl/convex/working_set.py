"""Which columns the first subproblem has, and which each later one has."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.master import Master
from tdl.convex.simplex import cheapest, project
from tdl.convex.subproblem import Subproblem, reduced_costs
from tdl.errors import SolverError

MOST_COLUMNS = 6000
WIDE_ENTRIES = 25_000_000
FEW_COLUMNS = 150
FIRST_COLUMNS = 60
# The first working set gives every likelihood row an entry of at least this size.
COVER = 0.05
# A kernel this similar to a free one is a near copy of it.
ALIKE = 0.5


def first_point(terms: Subproblem, warm: bool) -> tuple[Floats, Ints]:
    """Feasible weights with a finite objective, and the first working set."""
    cap, start = terms.cap, terms.start
    allowed = np.flatnonzero(cap > 0)
    weights = np.zeros(len(cap))
    if terms.divergence or len(allowed) <= (MOST_COLUMNS // 3 if warm else FEW_COLUMNS):
        weights[allowed] = _capped(start[allowed], cap[allowed])
        return weights, allowed
    order = np.random.default_rng(0).permutation(allowed)
    columns: Ints = order[:FIRST_COLUMNS]
    if terms.likelihood:
        columns = _covering(terms.likelihood.matrix, columns, cap)
    if cap[columns].sum() < 2.0:
        # The caps force a large support: fill other columns, and leave these half full.
        others = order[~np.isin(order, columns)]
        before = np.cumsum(np.minimum(cap[others], 1.0))
        filled = others[before <= 1.0 - cap[columns].sum() / 2]
        weights[filled] = cap[filled]
        columns = np.union1d(columns, others[len(filled) : len(filled) + 1])
    columns = np.sort(columns)
    mass = 1.0 - weights.sum()
    shares = start[columns] / start[columns].sum()
    if terms.likelihood:
        entries = terms.likelihood.matrix[:, columns]
        for _ in range(10):  # EM steps, which bring every row's density to its rough size
            shares = shares * ((terms.likelihood.scale / (entries @ shares + 1e-100)) @ entries)
            shares = shares / shares.sum() + 1e-12
    weights[columns] = mass * _capped(shares, cap[columns] / mass)
    return weights, columns


def next_columns(
    master: Master, weights: Floats, gradient: Floats, kept: Ints, survival: float | None = None
) -> Ints:
    """The free weights and `kept`, with a batch of the weights that most want to leave a bound.

    `survival` is the share of the last working set that stayed free: where it is high, the set is
    far too small, and grows faster.
    """
    cap = master.terms.cap
    allowed = np.flatnonzero(cap > 0)
    if len(allowed) <= FEW_COLUMNS:
        return allowed
    costs = reduced_costs(gradient, weights, cap)
    free = np.flatnonzero((weights > 0) & (weights < cap))
    # The set doubles while it is small; a large one costs its size cubed, and grows more slowly.
    batch = max(FIRST_COLUMNS, min(len(free), 150 + len(free) // 4))
    if survival is not None:
        batch = _newton_batch(
            batch, len(free), int(np.sum((costs < 0) & (weights == 0) & (cap > 0))), survival
        )
    chosen = [free, kept]
    full = (weights >= cap) & (cap > 0)
    if full.any():
        batch = max(batch, min(400, int(np.sum(full & (cheapest(gradient, cap) == 0)))))
    for side, urge in (((weights <= 0) & (cap > 0), -costs), (full, costs)):
        candidates = np.flatnonzero(side)
        order = candidates[np.argsort(-urge[candidates])]
        eager = int(np.sum(urge[candidates] > 0))
        if eager <= (batch if survival is None else FIRST_COLUMNS):
            chosen.append(order[: eager + (batch // 4 if survival is None else 10)])
            continue
        # The most eager columns are near copies of each other. Take the best one beside each free
        # column, where Q says what is beside what, and fill the batch from down the ranks.
        others: Ints = order[:eager]
        picked: Ints = order[:0]
        if master.quadratic and len(free):
            others = _spread(others, 10 * batch)
            places, likeness = master.quadratic.nearest(others, free)
            firsts = np.sort(np.unique(places, return_index=True)[1])[:batch]
            # The presolve's steps are cheap, and copies of a free column only make them harder.
            fresh = (likeness < ALIKE) | (survival is None) | (len(firsts) < FIRST_COLUMNS // 2)
            fresh[firsts] = False
            picked, others = others[firsts], others[fresh]
        chosen += [picked, _spread(others, batch - len(picked))]
    columns = np.unique(np.concatenate(chosen))
    return (
        allowed if survival is None and len(allowed) - len(columns) < FEW_COLUMNS // 2 else columns
    )


def _newton_batch(usual: int, free: int, eager: int, survival: float) -> int:
    """How many of the `eager` columns join the `free` ones. A hopeless problem is refused early."""
    room = MOST_COLUMNS - free - FIRST_COLUMNS - 10
    all_wanted = survival > 0.98 and free > 1000 and eager > 2 * MOST_COLUMNS
    outgrown = survival > 0.9 and free > MOST_COLUMNS // 2 and eager > 5 * MOST_COLUMNS
    if all_wanted or outgrown or (room < MOST_COLUMNS // 20 and eager > room):
        check_size(free + eager)
    growth = 2 if survival > 0.9 else 1 if survival > 0.75 else 0
    return max(min(max(usual, growth * free), room), FIRST_COLUMNS)


def _spread(ranked: Ints, count: int) -> Ints:
    """`count` of `ranked`: all of the very first, and ever fewer of the later ones."""
    if len(ranked) <= count:
        return ranked
    skips = np.linspace(0, 1, count, endpoint=False) ** 2 * (len(ranked) - count)
    return np.asarray(ranked[skips.astype(int) + np.arange(count)])


def is_wide(master: Master) -> bool:
    """Whether it has so few rows, and nothing else, that a round can hold every weight."""
    rows, columns = master.terms.matrix.shape
    alone = not master.quadratic and not master.terms.likelihood
    return alone and rows > 0 and 3 * rows < columns and rows * columns <= WIDE_ENTRIES


class TooManyWeightsError(SolverError):
    """More weights are active than one round can hold."""


def check_size(columns: int) -> None:
    """Refuse a dense subproblem that would take minutes and gigabytes."""
    if columns > MOST_COLUMNS:
        raise TooManyWeightsError(
            f"this problem needs up to {columns:,} weights at once, "
            f"and the limit is {MOST_COLUMNS:,}",
            hint="use fewer rows or components, wider kernels or looser constraints; "
            "divergence has no limit unless it stands beside norm or nll",
        )


def _capped(shares: Floats, cap: Floats) -> Floats:
    shares = shares / shares.sum()
    return shares if (shares <= cap).all() else project(shares, cap)


def _covering(matrix: Floats, columns: Ints, cap: Floats) -> Ints:
    """`columns`, and the best column of each row that is not yet covered."""
    covered = matrix[:, columns].max(axis=1) >= COVER
    added = []
    for row in np.flatnonzero(~covered):
        if not covered[row]:
            added.append(int(np.argmax(matrix[row] * (cap > 0))))
            covered |= matrix[:, added[-1]] >= COVER
    return np.union1d(columns, np.array(added, dtype=int))
