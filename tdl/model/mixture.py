"""A whole distribution: components and their weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from tdl.arrays import Floats
from tdl.model import cell_logs, tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Clauses
from tdl.model.components import Components, Factor, no_factor
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer
from tdl.model.rules import Lookup, Rule, Sum
from tdl.model.tree import Node
from tdl.model.warp import Warp
from tdl.schema.columns import Column
from tdl.threads import in_parallel


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with weights that add to 1. With a `quantizer`, its parameters lie on its grids.

    Example:
        >>> pair = Components.gaussians([Column("x")], np.array([[0.0], [9.0]]), np.ones(1))
        >>> len(Mixture(pair, np.array([1.0, 0.0])).compact().weights)
        1
    """

    components: Components
    weights: Floats
    quantizer: Quantizer | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns of a row."""
        return self.components.columns

    def shares(self) -> list[Floats]:
        """The mass of each state of each node."""
        return list(self._shares)

    @cached_property
    def _shares(self) -> list[Floats]:
        shares = [self.weights]
        for node in self.components.nodes[1:]:
            shares.append(node.table.forward(shares[node.parent]))
        return shares

    def cross_tab(self, first: int, across: Clauses, second: int, down: Clauses) -> Floats:
        """The joint masses of two columns' clauses, each numbered from 0: shape (across, down)."""
        components, shape = self.components, (len(across.box), len(down.box))
        if components.rule(first) or components.rule(second):

            def line(number: int) -> Floats:
                one = across.take(np.full(shape[1], number), down.box)
                return components.masses(shape[1], {first: one, second: down}) @ self.weights

            return np.array(in_parallel(line, range(shape[0])))
        terms, home = components.terms({first: across}), components.homes[second]
        joint = tree.outside(components.nodes, terms, self.weights, shape[0], home)
        return joint @ components.factors[second].probabilities(down).T

    def compact(self) -> "Mixture":
        """The same distribution as it is saved: quantized, and with no idle components."""
        quantizer = self.quantizer
        weights = self.weights if quantizer is None else quantizer.round_weights(self.weights)
        kept = np.flatnonzero(weights > 0)
        # Rising weights are short to save, but a link is shorter in the order that it has.
        if quantizer is not None and len(self.components.nodes) == 1:
            kept = kept[np.argsort(weights[kept], kind="stable")]
        weights = weights[kept] / weights[kept].sum()
        return replace(self, components=self.components.take(kept), weights=weights)

    def companions(self, positions: Sequence[int]) -> list[int]:
        """The other columns whose factors these ones need, because a rule joins them."""
        needed = set[int]()
        for rule in self.components.rules:
            own = set(rule.positions).intersection(positions)
            if not isinstance(rule, Lookup) and own.intersection(rule.derived or rule.positions):
                needed.update(rule.positions)
        return sorted(needed.difference(positions))

    def marginal(self, positions: Sequence[int]) -> "Mixture":
        """The distribution of these columns, in this order. They have no other `companions`."""
        old, quantizer = self.components, self.quantizer
        places = {position: place for place, position in enumerate(positions)}
        factors = [old.factors[position] for position in positions]
        homes = {places[p]: node for p, node in old.homes.items() if p in places}
        rules: list[Rule] = []
        for rule in old.rules:
            kept = [j for j, position in enumerate(rule.positions) if position in places]
            own = tuple(places[rule.positions[j]] for j in kept)
            if isinstance(rule, Lookup) and kept:
                columns = tuple(rule.columns[j] for j in kept)
                lookup = Lookup(own, columns, rule.combinations[:, kept])
                key = replace(cast(Categorical, old.factors[rule.positions[0]]), column=lookup.key)
                if kept[0]:
                    (lookup, key), quantizer = _with_fewest_keys(lookup, key), None
                rules.append(lookup)
                factors[own[0]] = key
                homes[own[0]] = old.homes[rule.positions[0]]
                for place in own[1:]:
                    factors[place] = no_factor(old.columns[positions[place]])
            elif len(kept) == len(rule.positions):
                rules.append(replace(rule, positions=own))
        used = sorted({0, *(n for node in homes.values() for n in tree.path(old.nodes, node))})
        nodes = tuple(
            replace(
                old.nodes[number],
                positions=tuple(sorted(p for p, node in homes.items() if node == number)),
                parent=used.index(old.nodes[number].parent) if number else -1,
            )
            for number in used
        )
        return Mixture(Components(tuple(factors), nodes, tuple(rules)), self.weights, quantizer)

    def at_value(self, position: int, value: float) -> tuple["Mixture", float]:
        """The mixture given one cell, which may be a gap, and that cell's log density.

        The column is in no rule, or is a real addend.
        """
        old = self.components
        with np.errstate(divide="ignore"):
            logs = cell_logs.of_cells(old.factors[position], np.array([value]), True, True)[0]
        if (top := float(logs.max())) == -np.inf:
            return self, top
        factors, nodes, likelihood = list(old.factors), list[Node](old.nodes), np.exp(logs - top)
        factors[position] = _fixed(old.factors[position], value)
        rules = list(old.rules)
        if isinstance(rule := old.rule(position), Sum):
            warp = cast(Numeric, factors[rule.positions[0]]).warp
            new = rules[rules.index(rule)] = rule.given(position, factors[position].column, warp)
            factors[rule.positions[2]] = no_factor(new.columns[2])
        for number in reversed(tree.path(nodes, old.homes[position])):
            link = nodes[number].table
            nodes[number] = replace(nodes[number], link=link.given(likelihood))
            likelihood = link.expect(likelihood[None])[0]
        heights = self.weights * likelihood
        components = Components(tuple(factors), tuple(nodes), tuple(rules))
        if not (total := float(heights.sum())) > 0:
            return self, -np.inf
        return Mixture(components, heights / total), top + math.log(total)


def _with_fewest_keys(rule: Lookup, key: Categorical) -> tuple[Lookup, Categorical]:
    """One key for each distinct combination, since the others would tell of a dropped column."""
    cells = np.nan_to_num(rule.combinations, nan=np.inf)
    _, first, which = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    rule, masses = replace(rule, combinations=rule.combinations[first]), 0 * key.masses[first]
    np.add.at(masses, which.ravel(), key.masses)
    return rule, Categorical(rule.key, masses, key.index)


def _fixed(factor: Factor, value: float) -> Factor:
    """The factor with this one cell under every state."""
    column, states = factor.column, len(factor)
    if isinstance(factor, Categorical):
        masses = 1.0 * (np.arange(column.state_count)[:, None] == column.states(np.array([value])))
        return Categorical(column, masses, np.zeros(states, int))
    if math.isnan(value):
        return replace(factor, missing=np.ones(states), table=None)
    if not column.step:
        return Numeric.constant(column, value, states)
    flat = Warp(np.array([0.0, 1.0]), np.rint(column.steps(np.full(2, value))))
    zeros = np.zeros(states)
    return Numeric(column, flat, zeros, np.ones(states), zeros if column.gaps else None)
