"""Growing a tree's states: split them, run EM, and keep what is worth its bytes.

This is the split and merge of Petrov, Barrett, Thibaux & Klein (2006), with the pruning of
entries by their flow of rows of Dang, Liu & Van den Broeck (2022). One price, in nats a byte,
decides both which splits stay and which entries do.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from tdl.api import Conditional, Floats, Ints
from tdl_families.tailored.likelihood import Rows, improved
from tdl_families.tailored.parameters import STRANDS, Parameters
from tdl_families.tailored.revival import revived
from tdl_families.tailored.splitting import split
from tdl_families.tailored.tree import Regrouping, Tree, matrix, merging

# About what each thing costs in the file.
ENTRY_BYTES, GAUSSIAN_BYTES, STATE_BYTES = 1.0, 1.6, 0.5


def estimated_bytes(tree: Tree) -> float:
    """What the tree's parameters would take."""
    tables = sum(ENTRY_BYTES * len(t.mass) + STATE_BYTES * len(t) for t in tree.tables.values())
    gaussians = GAUSSIAN_BYTES * sum(own.shape[1] for own in tree.gaussians.values())
    return tables + gaussians + STATE_BYTES * sum(tree.states)


def _targets(count: int, firsts: Ints) -> Ints:
    """Each state's number once each of the `firsts` has taken in the state after it."""
    new = np.ones(count, int)
    new[firsts + 1] = 0
    return np.asarray(np.cumsum(new) - 1)


def merged(tree: Tree, firsts: Sequence[Ints]) -> Tree:
    """With these splits undone."""
    return tree.regrouped(list(map(merging, map(_targets, tree.states, firsts), tree.shares)))


def split_gains(tree: Tree, firsts: Sequence[Ints], rows: Rows, size: float) -> list[Floats]:
    """The nats that all the rows would lose if each split alone were undone.

    The merged states are added to the tree with no mass, so that one sweep scores them all.
    """
    changes = []
    for shares, first in zip(tree.shares, firsts, strict=True):
        count, pairs = len(shares), np.column_stack([first, first + 1]).ravel()
        blend = matrix(np.arange(len(pairs)) // 2, pairs, shares[pairs], (len(first), count))
        same = sparse.eye_array(count, format="csr")
        share = sparse.eye_array(count, count + len(first), format="csr")
        changes.append(Regrouping(sparse.vstack([same, blend], format="csr"), share))
    parameters = Parameters(tree.regrouped(changes))
    parameters.settle(rows.settings.narrowest)
    starts = parameters.strands[0].space.first
    triples = np.concatenate(
        [
            start + np.column_stack([first, first + 1, count + np.arange(len(first))])
            for start, first, count in zip(starts, firsts, tree.states, strict=False)
        ]
    )
    batch, gains = rows.batch(size), np.zeros((STRANDS, len(triples)))
    jobs = zip(rows.jobs(batch, triples=triples), gains, strict=True)
    parameters.gathered([partial(job, gains=own) for job, own in jobs])  # type: ignore[call-arg]
    nats = gains.sum(axis=0) * rows.count / len(batch.rows)
    return np.split(nats, np.cumsum([len(first) for first in firsts])[:-1])


def entry_worth(tree: Tree, key: int, rows: Rows) -> Floats:
    """About the nats that all the rows would lose without each entry of a table."""
    table, shares, settings = tree.tables[key], tree.shares[tree.owners[key]], rows.settings
    overall = table.forward(shares)
    flow = rows.count * shares[table.state] * table.mass
    # The entry's rows would fall back on the background, whose share would grow to hold them.
    fallback = table.fallback[table.state] + table.mass
    lift = np.log(table.mass / (fallback * overall[table.outcome]) + 1)
    worth = flow * np.minimum(lift, settings.most_lift) * settings.entry_discount[key < 0]
    # An entry that holds much of a rare outcome's rows is all that ties that outcome to the rest.
    return np.asarray(
        worth
        * (
            1
            + settings.rare_bonus * flow / (rows.count * overall[table.outcome] + settings.min_rows)
        )
    )


def pruned(tree: Tree, rows: Rows, price: float) -> Tree:
    """Without the entries that are worth less than the price. A state keeps its largest."""

    def edit(key: int, table: Conditional) -> Conditional:
        kept = entry_worth(tree, key, rows) >= price * ENTRY_BYTES
        if key < 0:
            for owner in (table.state, table.outcome):
                flow = tree.shares[tree.owners[key]][table.state] * table.mass
                top = np.zeros(max(len(table), len(table.background)))
                np.maximum.at(top, owner, flow)
                kept |= flow == top[owner]
        lost = np.where(kept, 0, table.mass)
        shares = tree.shares[tree.owners[key]]
        fallen = np.bincount(table.outcome, shares[table.state] * lost, len(table.background))
        return Conditional.normalised(
            table.state[kept],
            table.outcome[kept],
            table.mass[kept],
            table.fallback + np.bincount(table.state, lost, len(table)),
            shares @ table.fallback * table.background + fallen + 1e-300,
        )

    return tree.edited(edit)


def _state_bytes(tree: Tree, price: float, worths: dict[int, Floats]) -> list[Floats]:
    """The bytes that each state takes, with half of each link that it is in."""
    sizes = [np.full(count, STATE_BYTES) for count in tree.states]
    for position in tree.gaussians:
        sizes[tree.owners[position]] += GAUSSIAN_BYTES
    for key, table in tree.tables.items():
        cost = ENTRY_BYTES * (worths[key] >= price * ENTRY_BYTES) / (2 if key < 0 else 1)
        sizes[tree.owners[key]] += STATE_BYTES + np.bincount(table.state, cost, len(table))
        if key < 0:
            sizes[-key] += np.bincount(table.outcome, cost, len(table.background))
    return sizes


def shrunk(
    tree: Tree,
    firsts: Sequence[Ints],
    gains: Sequence[Floats],
    rows: Rows,
    size: float,
    least: float,
) -> tuple[Tree, float]:
    """Merged and pruned at the least price that leaves about `size` bytes, and that price."""
    settings = rows.settings
    # Where the likelihood cannot tell splits apart, those of heavy states serve ranges best.
    ties = (
        settings.tie * rows.count * (s[f] + s[f + 1])
        for s, f in zip(tree.shares, firsts, strict=True)
    )
    gains = [np.maximum(gain, 0) + tie for gain, tie in zip(gains, ties, strict=True)]
    worths = {key: entry_worth(tree, key, rows) for key in tree.tables}
    trees: dict[tuple[bytes, ...], Tree] = {}

    def undone(price: float) -> list[Ints]:
        chosen = []
        sizes = _state_bytes(tree, max(price, least), worths)
        for first, gain, size, shares in zip(firsts, gains, sizes, tree.shares, strict=True):
            light = (
                np.minimum(shares[first], shares[first + 1]) * rows.count < settings.min_rows - 0.5
            )
            cost = (size[first] + size[first + 1]) / 2
            chosen.append(first[light | (gain < price * cost) & (price > 0)])
        return chosen

    def at(price: float) -> Tree:
        chosen = undone(price)
        if (key := tuple(own.tobytes() for own in chosen)) not in trees:
            trees[key] = merged(tree, chosen)
        return pruned(trees[key], rows, max(price, least))

    low = high = settings.least_price if max(tree.states) > settings.free_states else 0.0
    best = at(low)
    while estimated_bytes(best) > size and high < 1e9:
        low, high = high, max(4 * high, 0.05)
        best = at(high)
    for _ in range(5 * (high > low)):
        middle = np.sqrt(max(low, high / 16) * high)
        if estimated_bytes(own := at(middle)) > size:
            low = middle
        else:
            best, high = own, middle
    return best, high


def _batch_size(tree: Tree, rows: Rows) -> float:
    settings, entries = rows.settings, max((len(t.mass) for t in tree.tables.values()), default=0)
    wanted = max(settings.batch_per_state * max(tree.states), settings.batch_per_entry * entries)
    wanted = min(wanted, settings.most_per_state * sum(tree.states))
    most = min(settings.most_batch, settings.batch_work / estimated_bytes(tree))
    return max(min(wanted, most), settings.least_batch)


def refined(tree: Tree, rows: Rows) -> Tree:
    """After the steps of EM that follow a split, on ever larger batches."""
    settings, steps = rows.settings, rows.settings.split_steps
    sizes = _batch_size(tree, rows) * np.geomspace(settings.first_batch, 1.5, steps)
    patience = settings.patience * np.geomspace(1, 8, steps)
    return improved(tree, rows, sizes, patience)


def grown_once(tree: Tree, rows: Rows, size: float, most: int, room: float) -> tuple[Tree, float]:
    """After one round on the way to `room` bytes, and that round's price.

    It then has about `size` bytes at most, and `most` states a node.
    """
    # Splitting every state would be wasted where few of the splits can stay.
    share = np.clip(
        rows.settings.least_split + 2 * (size / estimated_bytes(tree) - 1),
        rows.settings.least_split,
        1,
    )
    fuller = revived(tree, rows, 2 * _batch_size(tree, rows))
    halved, firsts = split(fuller, rows, most, rows.settings.min_rows, share)
    if not any(map(len, firsts)):
        return fuller if estimated_bytes(fuller) <= size else tree, 0.0
    tree, batch, settings = refined(halved, rows), _batch_size(halved, rows), rows.settings
    gains = split_gains(tree, firsts, rows, 2 * batch)
    # If each doubling of the bytes gains about as much as this, it foretells the last price.
    foretold = np.maximum(np.concatenate(gains), 0).sum() / room
    least = max(settings.least_entry, settings.entry_price * foretold)
    tree, price = shrunk(tree, firsts, gains, rows, size, least)
    sizes, patience = np.full((2, settings.merge_steps), [[2 * batch], [4 * settings.patience]])
    return improved(tree, rows, sizes, patience), price
