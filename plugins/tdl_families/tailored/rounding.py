"""A tree as the mixture that it stands for, with its parameters rounded to codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tdl.api import (
    Categorical,
    Codes,
    Components,
    Conditional,
    Factor,
    Floats,
    Ints,
    Mixture,
    Node,
    Numeric,
    Quantizer,
    no_factor,
)
from tdl_families.tailored.tree import Tree

_COARSEST = Quantizer(centre=8, width=1.5, mass=1, weight=2**10)
# The least code of a state's largest mass, and the least that any entry is given.
_LEAST_TOP, _LEAST_CODE = 8, 3


@dataclass(frozen=True, eq=False)
class Grids:
    """How finely a tree is saved: each node's Gaussians, and the top codes of each table."""

    quantizer: Quantizer
    fineness: list[int]
    tops: Mapping[int, tuple[float, float]]

    @staticmethod
    def of(tree: Tree, rows: float, exact_weights: bool) -> "Grids":
        """Grids whose rounding errors are about the sampling noise of that many `rows`."""
        fineness = [max(round(np.sqrt(rows / states) / 3), 1) for states in tree.states]
        tops = {}
        for key, table in tree.tables.items():
            shares = tree.shares[tree.owners[key]]
            masses = (
                np.mean(shares * _largest(table)),
                shares @ table.fallback * table.background.max(),
            )
            entries, background = np.rint(np.maximum(np.sqrt(rows * np.array(masses)), _LEAST_TOP))
            tops[key] = entries, background
        weight = 2**30 if exact_weights else round(np.sqrt(100 * rows * tree.weights.max()) + 30)
        lightest = np.sqrt(tree.weights.max() / max(tree.weights.min(), 1e-7))
        return Grids(replace(_COARSEST, weight=max(weight, round(8 * lightest))), fineness, tops)

    def table(self, key: int, table: Conditional) -> Conditional:
        """Each state's largest mass gets the top code, doubled while any entry is too coarse."""
        top, background = self.tops[key]
        largest = _largest(table)
        roots = np.cbrt(table.mass / largest[table.state])
        least = np.ones(len(table))
        np.minimum.at(least, table.state, np.maximum(roots, 0.02))
        tops = _doubled(top, least)
        overall = np.cbrt(table.background / table.background.max())
        codes = Codes(
            _whole(roots * tops[table.state]),
            _whole(np.cbrt(table.fallback / largest) * tops),
            _whole(overall * _doubled(background, np.maximum(overall.min(), 0.1))),
        )
        kept = codes.mass > 0
        return Conditional.decoded(
            table.state[kept], table.outcome[kept], codes._replace(mass=codes.mass[kept])
        )

    def rounded(self, tree: Tree) -> Tree:
        """All but the root's weights, which the solver sets."""
        gaussians = {}
        for position, (centres, widths) in tree.gaussians.items():
            grid = self.quantizer.finer(self.fineness[tree.owners[position]])
            widths = grid.widths(grid.width_codes(widths))
            centres = grid.centres(grid.centre_codes(centres, widths), widths)
            gaussians[position] = np.array([centres, widths])
        return replace(tree.edited(self.table), gaussians=gaussians)


def _largest(table: Conditional) -> Floats:
    largest = table.fallback.copy()
    np.maximum.at(largest, table.state, table.mass)
    return largest


def _doubled(top: float, least: Floats) -> Floats:
    return np.asarray(
        top * 2 ** np.maximum(np.ceil(np.log2((_LEAST_CODE - 0.5) / (top * least))), 0)
    )


def _whole(values: Floats) -> Ints:
    return np.rint(values).astype(np.int64)


def mixture_of(tree: Tree, grids: Grids | None = None, stand_ins: bool = False) -> Mixture:
    """The density, rounded to any `grids`. With `stand_ins`, a sum's total keeps its own factor."""
    frame, tree = tree.frame, grids.rounded(tree) if grids else tree
    rules = frame.exact_rules if stand_ins else frame.rules
    derived = {position for rule in rules for position in rule.derived}
    factors: list[Factor] = [no_factor(column) for column in frame.columns]
    for position, column in frame.latent.items():
        table = tree.tables.get(position)
        if position in derived:
            continue
        if column.numeric:
            missing = table.dense[1] if table else None
            centres, widths = tree.gaussians[position]
            factors[position] = Numeric(
                column, frame.warps[position], centres, widths, missing, table
            )
        else:
            factors[position] = Categorical.of(column, tree.tables[position])
    nodes = tuple(
        Node(
            tuple(position for position in positions if position not in derived),
            parent,
            tree.tables[-number] if number else None,
            grids.fineness[number] if grids else 1,
        )
        for number, (positions, parent) in enumerate(zip(*tree.structure, strict=True))
    )
    quantizer = grids.quantizer if grids else None
    return Mixture(Components(tuple(factors), nodes, rules), tree.weights, quantizer)
