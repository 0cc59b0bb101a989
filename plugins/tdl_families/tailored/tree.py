"""A tree of mixtures while it is fitted, and the edits that change its states."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdl.api import Conditional, Floats, Ints
from tdl_families.tailored.frame import Frame


class Structure(NamedTuple):
    """Each node's latent columns, and its parent, which comes before it. The root's is -1."""

    positions: tuple[tuple[int, ...], ...]
    parents: tuple[int, ...]


class Regrouping(NamedTuple):
    """New states for a node, as two sparse matrices whose lines add to 1.

    `blend` (new, old) gives each new state's distributions as an average of old ones', and
    `share` (old, new) says where each old state's mass goes.
    """

    blend: Any
    share: Any


@dataclass(frozen=True, eq=False)
class Tree:
    """`gaussians` holds each numeric column's (2, states) centres and widths.

    `tables` holds the table of labels or gaps of the column at position p under the key p, and
    node n's link under the key -n. `weights` are the root's.
    """

    frame: Frame
    structure: Structure
    weights: Floats
    tables: Mapping[int, Conditional]
    gaussians: Mapping[int, Floats]

    @staticmethod
    def single(frame: Frame, structure: Structure) -> "Tree":
        """With one state in each node, standard Gaussians, and even tables."""

        def even(outcomes: int) -> Conditional:
            every, half = np.arange(outcomes), np.full(1, 0.5)
            return Conditional.normalised(
                0 * every, every, np.full(outcomes, 0.5 / outcomes), half, np.ones(outcomes)
            )

        tables = {-node: even(1) for node in range(1, len(structure.parents))}
        tables |= {p: even(size) for p in frame.latent if (size := frame.outcomes(p))}
        gaussians = {position: np.array([[0.0], [1.0]]) for position in frame.warps}
        return Tree(frame, structure, np.ones(1), tables, gaussians)

    @cached_property
    def owners(self) -> dict[int, int]:
        """The node whose state picks from each column, or each link, by its key."""
        owners = {p: node for node, own in enumerate(self.structure.positions) for p in own}
        return owners | {-node: up for node, up in enumerate(self.structure.parents) if node}

    @cached_property
    def shares(self) -> list[Floats]:
        """The mass of each state of each node."""
        shares = [self.weights]
        for node, parent in list(enumerate(self.structure.parents))[1:]:
            shares.append(self.tables[-node].forward(shares[parent]))
        return shares

    @property
    def states(self) -> list[int]:
        return [len(own) for own in self.shares]

    def regrouped(self, changes: Sequence[Regrouping]) -> "Tree":
        """With new states in every node. Gaussians that are blended keep their two moments."""
        tables, gaussians = {}, {}
        for key, table in self.tables.items():
            blend = changes[self.owners[key]].blend
            entries, background = blend @ table.sparse, table.background
            if key < 0:
                entries, background = (
                    entries @ changes[-key].share,
                    background @ changes[-key].share,
                )
            tables[key] = table_of(entries, blend @ table.fallback, background)
        for position, (centres, widths) in self.gaussians.items():
            blend = changes[self.owners[position]].blend
            present = np.ones(len(centres))
            if position in self.tables:
                present = self.tables[position].dense[0] + 1e-12
            total, first, second = (
                blend @ (present * term) for term in (1, centres, centres**2 + widths**2)
            )
            variances = np.maximum(second / total - (first / total) ** 2, 1e-12)
            gaussians[position] = np.array([first / total, np.sqrt(variances)])
        weights = self.weights @ changes[0].share
        return Tree(self.frame, self.structure, weights, tables, gaussians)

    def edited(self, edit: Callable[[int, Conditional], Conditional]) -> "Tree":
        """With each table replaced by `edit` of its key and itself."""
        return replace(self, tables={key: edit(key, own) for key, own in self.tables.items()})


def table_of(entries: Any, fallback: Floats, background: Floats) -> Conditional:
    """From a sparse (states, outcomes) matrix of entries."""
    entries = sparse.csr_array(entries)
    entries.sort_indices()
    state = np.repeat(np.arange(len(fallback)), np.diff(entries.indptr))
    return Conditional(state, entries.indices.astype(int), entries.data, fallback, background)


def matrix(rows: Ints, columns: Ints, values: Floats, shape: tuple[int, int]) -> Any:
    """A sparse matrix of these entries, with each line scaled to add to 1."""
    values = values + 1e-300
    values = values / np.bincount(rows, values, shape[0])[rows]
    return sparse.csr_array((values, (rows, columns)), shape)


def splitting(source: Ints, count: int) -> Regrouping:
    """New state i is an equal part of the old state `source[i]`."""
    new, ones = np.arange(len(source)), np.ones(len(source))
    return Regrouping(
        matrix(new, source, ones, (len(new), count)), matrix(source, new, ones, (count, len(new)))
    )


def merging(target: Ints, shares: Floats) -> Regrouping:
    """Old state i, whose mass is `shares[i]`, joins the new state `target[i]`."""
    old, count = np.arange(len(target)), int(target.max()) + 1
    return Regrouping(
        matrix(target, old, shares, (count, len(old))),
        matrix(old, target, np.ones(len(old)), (len(old), count)),
    )
