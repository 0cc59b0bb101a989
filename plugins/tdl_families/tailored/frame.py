"""The latent columns that a tree models: what is fixed before its parameters move."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdl.api import Column, Floats, Lookup, Rule, Sum, Warp

# Centres lie within this many scores of zero, and widths within these limits.
FARTHEST = 8.0
NARROWEST, WIDEST = 0.005, 2.0


@dataclass(frozen=True, eq=False)
class Frame:
    """`columns` are the table's, and `warps` belong to the latent columns that are numbers.

    A `Lookup` leaves one latent column, its key. A `Sum` keeps its total in the tree while that is
    fitted, so that it can stand in for the true sum.
    """

    columns: Sequence[Column]
    rules: tuple[Rule, ...]
    warps: Mapping[int, Warp]

    @cached_property
    def latent(self) -> dict[int, Column]:
        """The latent columns, by position."""
        latent = dict(enumerate(self.columns))
        for rule in self.rules:
            latent |= zip(rule.positions, rule.columns, strict=True)
            if isinstance(rule, Lookup):
                latent = {p: column for p, column in latent.items() if p not in rule.derived}
                latent[rule.positions[0]] = rule.key
        return latent

    @cached_property
    def exact_rules(self) -> tuple[Rule, ...]:
        """The rules that the fit follows exactly."""
        return tuple(rule for rule in self.rules if not isinstance(rule, Sum))

    def outcomes(self, position: int) -> int:
        """The outcomes of a latent column's table: its levels or a present cell, and a gap."""
        column = self.latent[position]
        return 2 * column.gaps if column.numeric else len(column.levels) + column.gaps

    def encoded(self, values: Floats) -> Floats:
        """Rows, with each lookup's key in place of its first cell."""
        lookups = [rule for rule in self.rules if isinstance(rule, Lookup)]
        values = values.copy() if lookups else values
        for rule in lookups:
            # The first column fixes the rest, and its values rise, with any gap last.
            sources = rule.combinations[:, 0]
            keys = np.searchsorted(sources, values[:, rule.positions[0]])
            values[:, rule.positions[0]] = np.minimum(keys, len(sources) - 1)
        return values
