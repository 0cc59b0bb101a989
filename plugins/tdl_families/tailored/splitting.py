"""Splitting states in two, so that EM can part the halves.

A random nudge leaves EM near a saddle for many steps, and never finds a rare group. So the first
half of each state leans towards a *seed*: one of the state's own rows, more likely a rare one.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import erf

from tdl.api import Conditional, Floats, Ints
from tdl_families.tailored.likelihood import Rows
from tdl_families.tailored.parameters import Parameters
from tdl_families.tailored.tree import Tree, splitting, table_of

# The most cells of one column's table, which the sweeps hold dense.
_MOST_CELLS = 2**22
# A label that has less than this share of a seed gets no entry of its own.
_SLIGHT = 0.05


class _Seeds(NamedTuple):
    """The seeds' (states, outcomes) masses in each table, and their offsets in widths."""

    masses: dict[int, Any]
    offsets: dict[int, Floats]


def _seeds(tree: Tree, rows: Rows) -> _Seeds:
    """One step of EM, on weights so uneven that one row outweighs the others of its state."""
    parameters = Parameters(tree)
    parameters.settle(rows.settings.narrowest)
    strand, batch = parameters.strands[0], rows.batch(max(500, 3 * max(tree.states)), whole=False)
    keys = rows.rng.standard_exponential(len(batch.rows)) * batch.weights
    strand.sweep(rows.layout, batch.rows, weights=(keys.min() / keys) ** 3)
    masses = {}
    for key, table in tree.tables.items():
        if key < 0:
            joint = strand.gradient[parameters.slots[parameters.parts[key][0]]] * table.mass
            masses[key] = replace(table, mass=joint + 1e-40).sparse
        else:
            joint = strand.by_lines(key, len(table.background)).T * table.dense.T
            masses[key] = sparse.csr_array(joint * (joint > _SLIGHT * joint.sum(1, keepdims=True)))
    first, _, seen = strand.by_gaussians
    offsets = first / np.maximum(seen, 1e-35)
    return _Seeds(masses, {position: offsets[span] for position, span in parameters.spans.items()})


def _off_mirrors(tree: Tree) -> Tree:
    """With each Gaussian given the mean and variance that it has once folded.

    One that is centred on a mirror is at a saddle, and its two halves would fold into one.
    """
    gaussians = {}
    for position, (centres, widths) in tree.gaussians.items():
        for way, mirror in zip((1, -1), tree.frame.warps[position].limits, strict=True):
            if math.isfinite(mirror):
                away = way * (centres - mirror) / widths
                mean = math.sqrt(2 / math.pi) * np.exp(-(away**2) / 2) + away * erf(away / 2**0.5)
                centres = mirror + way * mean * widths
                widths = widths * np.sqrt(1 + (away - mean) * (away + mean))
        gaussians[position] = np.array([centres, widths])
    return replace(tree, gaussians=gaussians)


def _shares(matrix: Any, axis: int) -> Any:
    """Scaled to add to 1 along an axis."""
    scale = sparse.diags_array(1 / np.maximum(matrix.sum(axis=axis), 1e-300))
    return sparse.csr_array(scale @ matrix if axis else matrix @ scale)


def split(
    tree: Tree, rows: Rows, most: int, least: int, share: float = 1.0
) -> tuple[Tree, list[Ints]]:
    """With a `share` of the states halved, mostly heavy ones, and each node's first halves.

    A node gets at most `most` states, and no half has under `least` rows.
    """
    tree, settings, sources = _off_mirrors(tree), rows.settings, []
    for positions, shares in zip(tree.structure.positions, tree.shares, strict=True):
        widest = max(map(tree.frame.outcomes, positions), default=0)
        room = min(most, _MOST_CELLS // max(widest, 1)) - len(shares)
        heavy = np.argsort(-shares * rows.rng.uniform(0.3, 1, len(shares)))
        heavy = heavy[: max(min(room, math.ceil(share * len(shares))), 0)]
        heavy = heavy[shares[heavy] * rows.count >= 2 * least - 1e-6]
        sources.append(np.sort(np.r_[np.arange(len(shares)), heavy]))
    firsts: list[Ints] = [np.flatnonzero(np.diff(source) == 0) for source in sources]
    sides = [np.zeros(len(source)) for source in sources]
    for side, first in zip(sides, firsts, strict=True):
        side[first], side[first + 1] = 1, -1
    seeds, halved = _seeds(tree, rows), tree.regrouped(list(map(splitting, sources, tree.states)))

    def leaning(key: int, table: Conditional) -> Conditional:
        """A first half's outcomes lean towards its seed's, and so do the states that pick it."""
        owner, entries = tree.owners[key], table.sparse
        lean, seed = (
            settings.lean * (sides[owner] > 0),
            _shares(seeds.masses[key], 1)[sources[owner]],
        )
        if key < 0:
            seed = seed @ splitting(sources[-key], tree.states[-key]).share
        entries = sparse.diags_array(1 - lean) @ entries + sparse.diags_array(lean) @ seed
        own = table_of(entries, table.fallback * (1 - lean), table.background)
        mass = own.mass * np.exp(
            settings.nudge
            * rows.rng.standard_normal(len(own.mass))
            * (sides[owner][own.state] != 0)
        )
        if key < 0 and len(mass):
            places = sources[owner][own.state], sources[-key][own.outcome]
            usual = _shares(sparse.diags_array(tree.shares[owner]) @ tree.tables[key].sparse, 0)
            p, q = usual[places], _shares(seeds.masses[key], 0)[places]
            mass *= 1 + settings.lean * sides[-key][own.outcome] * (q - p) / (q + p + 1e-300)
        return Conditional.normalised(own.state, own.outcome, mass, own.fallback, own.background)

    gaussians = dict(halved.gaussians)
    for positions, source, side in zip(tree.structure.positions, sources, sides, strict=True):
        if numeric := [position for position in positions if position in gaussians]:
            centres, widths = np.array([gaussians[position] for position in numeric]).swapaxes(0, 1)
            way = np.array([seeds.offsets[position] for position in numeric], float)
            way = (way + 1e-3 * rows.rng.standard_normal(way.shape))[:, source] * widths
            way *= settings.parting * side / np.linalg.norm(way, axis=0)
            moved = np.array([centres + way * widths, widths * np.sqrt(1 - way**2)])
            gaussians |= zip(numeric, moved.swapaxes(0, 1), strict=True)
    return replace(halved.edited(leaning), gaussians=gaussians), firsts
