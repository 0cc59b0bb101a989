"""What an `Order` does to a tree's answers, by sorting the cells that it draws out of order.

Sorting spreads two columns' means apart. That is slight if the states are narrow beside the gap
between the columns, and no fit can undo it if they are not.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.api import Floats, Order, qmc_sample
from tdl_families.tailored.rounding import mixture_of
from tdl_families.tailored.tree import Tree

_MOST_ROWS, _MOST_CELLS, _ROWS_PER_STATE = 2**18, 2**22, 1024


class Sorting(NamedTuple):
    """Rows of a tree, `before` and `after` these `orders` have sorted them."""

    orders: list[Order]
    before: Floats
    after: Floats

    @staticmethod
    def of(tree: Tree) -> "Sorting | None":
        """None if the tree has no order."""
        if not (orders := [rule for rule in tree.frame.rules if isinstance(rule, Order)]):
            return None
        mixture = mixture_of(tree, stand_ins=True)
        others = tuple(rule for rule in mixture.components.rules if rule not in orders)
        unsorted = replace(mixture, components=replace(mixture.components, rules=others))
        columns = len(mixture.columns)
        count = min(_MOST_ROWS, _MOST_CELLS // columns, _ROWS_PER_STATE * max(*tree.states, 16))
        before = qmc_sample(unsorted, range(columns), count)
        after = before.copy()
        for rule in orders:
            rule.apply(after)
        return Sorting(orders, before, after)

    def gaps(self) -> Floats:
        """Shape (2, pairs): the mean gap between each pair's cells, before and after."""
        pairs = [[rule.positions[p] for p in pair] for rule in self.orders for pair in rule.pairs]
        low, high = np.array(pairs).T
        return np.array([np.nan_to_num(x[:, high] - x[:, low]).mean(axis=0) for x in self[1:]])

    def shift(self, rule: Order) -> float:
        """The most that the rule moves a column's mean, in that column's standard deviations."""
        before, after = (np.ma.masked_invalid(x[:, rule.positions]) for x in self[1:])
        return float(np.ma.filled(abs((after - before).mean(axis=0)) / before.std(axis=0), 0).max())
