"""The columns that SQL may name, and where their values lie."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from tdl.arrays import Floats
from tdl.events.binding import Binder
from tdl.events.polynomials import Polynomial
from tdl.model.rules import Lookup
from tdl.query.subsets import Subsets
from tdl.query.view import View
from tdl.schema.columns import spell
from tdl.sql.expressions import Expression, decoded, of_column
from tdl.sql.tabulation import Extent, Tabulation, tabulate

# The tabulations that a scope remembers, as a dashboard asks for the same groups again and again.
_REMEMBERED = 64


class Scope:
    """`extent` gives that of the numeric column at a position."""

    def __init__(self, binder: Binder, extent: Callable[[int], Extent]) -> None:
        self.binder, self.columns, self._extent = binder, binder.columns, cache(extent)
        self._leaves = {p: of_column(self.columns[p], p) for p in binder.positions.values()}
        self.tabulated = lru_cache(_REMEMBERED)(self._tabulated)

    @staticmethod
    def of(view: View, least: float) -> "Scope":
        """Of a model, whose columns' extents leave out a share `least` at each end."""
        mixture = view.mixture

        def extent(position: int) -> Extent:
            if isinstance(rule := mixture.components.rule(position), Lookup):
                return Extent.listing(rule.combinations[:, rule.positions.index(position)])
            own = Polynomial.column(position)
            subsets = Subsets(mixture).within(own.present(mixture.columns))
            ends = (subsets.quantiles(own, np.array([x]))[0, 0] for x in (least, 1 - least))
            return Extent(*np.nan_to_num(list(ends)).tolist())

        return Scope(view.binder, extent)

    def column(self, name: str) -> Expression:
        return self._leaves[self.binder.position(name)]

    def ranked(self, own: Expression) -> tuple[str, ...]:
        """The labels in their order, if the expression is an ordered category."""
        if own.op == "column" and own.kind == "text" and self.columns[own.value].ordered:
            return tuple(map(spell, self.columns[own.value].levels))
        return ()

    def known(self, own: Expression, rows: Floats) -> dict[Expression, np.ndarray]:
        """The values of an expression's columns in (rows, columns) held cells."""
        leaves = (self._leaves[position] for position in own.positions)
        return {x: decoded(self.columns[x.value], x.kind, rows[:, x.value]) for x in leaves}

    def _tabulated(self, own: Expression) -> Tabulation | None:
        """None unless it reads one column, and has a limited number of values."""
        if len(own.positions) != 1:
            return None
        leaf, column = self._leaves[own.positions[0]], self.columns[own.positions[0]]
        return tabulate(own, leaf, column, self._extent(leaf.value) if column.numeric else None)
