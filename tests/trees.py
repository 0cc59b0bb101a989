"""Hand-built trees with every kind of rule, and slow, obvious oracles for them.

The oracles list every choice of hidden states as one flat mixture of latent cells, and then apply
the rules to each row: to all of a small grid's rows, or to a plain sample.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from strategies import QUANTIZER, Event, draw_rows, factor
from tdl.model.categorical import Categorical
from tdl.model.components import Components, no_factor
from tdl.model.conditional import Codes, Conditional
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.rules import Lookup, Order, Sum
from tdl.model.tree import Node
from tdl.schema.columns import Column

CHAIN = (0, 1), (0, 2), (1, 2)
DIAMOND = (0, 1), (0, 2), (0, 3), (1, 3), (2, 3)


@dataclass(frozen=True)
class Case:
    """Columns x0, x1, ... of these kinds. A rule is (its class, its positions[, its pairs])."""

    kinds: tuple
    rules: tuple = ()
    gaps: tuple = ()


def _order(kind, pairs=((0, 1),), gaps=()):
    count = 1 + max(high for _, high in pairs)
    return Case((*[kind] * count, "category"), ((Order, tuple(range(count)), pairs),), gaps)


def _sum(first, second, gaps=()):
    return Case((second, "derived", first, "category"), ((Sum, (2, 0, 1)),), gaps)


# Each of these has few enough rows to list.
GRIDS = {
    "no rule": Case(("tenths", "category", "mirrored steps", "palette"), gaps=(0, 1)),
    "lookup": Case(("derived", "tenths", "derived", "derived"), ((Lookup, (2, 0, 3)),), (1,)),
    "pair": _order("tenths"),
    "pair with gaps": _order("mirrored steps", gaps=(0, 1, 2)),
    "chain with gaps": _order("mirrored steps", CHAIN, gaps=(0, 1)),
    "diamond": _order("mirrored steps", DIAMOND, gaps=(1,)),
    "days": _order("days", gaps=(1,)),
    "months": _order("months"),
    "sum": _sum("tenths", "tenths"),
    "sum with gaps": _sum("mirrored steps", "mirrored steps", gaps=(0, 2)),
    "three rules": Case(
        (*["mirrored steps"] * 4, *["derived"] * 4),
        ((Order, (2, 0), ((0, 1),)), (Sum, (1, 3, 4)), (Lookup, (5, 6, 7))),
    ),
}
REALS = {
    "reals": Case(("smooth", "floor", "inner atom", "integer", "category"), gaps=(0, 3)),
    "real pair": _order("smooth"),
    "real chain with gaps": _order("floor", CHAIN, gaps=(1,)),
    "pair with atoms": _order("end atoms", gaps=(0,)),
    "wide pair": _order("offset tenths"),
    "real sum": _sum("smooth", "floor"),
    "sum with atoms": _sum("mirrored atom", "end atoms", gaps=(0,)),
    "steps plus reals": _sum("mirrored steps", "smooth"),
    "wide sum": _sum("wide integer", "wide integer"),
}
CASES = GRIDS | REALS


def conditional(states, outcomes, rng):
    """A coded table with about half of its entries, some of whose codes are 0."""
    state, outcome = np.nonzero(rng.random((states, outcomes)) < 0.6)
    codes = (rng.integers(0, top, n) for top, n in ((9, len(state)), (5, states), (6, outcomes)))
    return Conditional.decoded(state, outcome, Codes(*codes))


@cache
def tree(name, seed=0):
    """A case on a random tree of one to four nodes. Odd seeds give quantized, sparse factors."""
    case, rng = CASES[name], np.random.default_rng(seed)
    parents = [-1, *(int(rng.integers(n)) for n in range(1, 4 - seed % 4))]
    states = [int(rng.integers(2, 4)) for _ in parents]
    homes = {p: int(rng.integers(len(parents))) for p in range(len(case.kinds))}
    factors = [
        None if kind == "derived" else factor(kind, f"x{p}", states[homes[p]], p in case.gaps, rng)
        for p, kind in enumerate(case.kinds)
    ]
    rules = [_rule(*rule, factors=factors, states=states[homes[rule[1][0]]]) for rule in case.rules]
    for position in (position for rule in rules for position in rule.derived):
        del homes[position]
    for position in homes if seed % 2 else ():
        factors[position] = _sparse(factors[position], rng)
    nodes = [
        Node(
            tuple(p for p in reversed(homes) if homes[p] == number),
            parent,
            conditional(states[parent], states[number], rng) if number else None,
        )
        for number, parent in enumerate(parents)
    ]
    components = Components(tuple(factors), tuple(nodes), tuple(rules))
    weights = 0.2 + rng.random(states[0])
    return Mixture(components, weights / weights.sum(), QUANTIZER if seed % 2 else None).compact()


def _sparse(own, rng):
    if isinstance(own, Categorical):
        return Categorical.of(own.column, conditional(len(own), len(own.masses), rng))
    if own.missing is None:
        return own
    table = Conditional.decoded(
        np.arange(len(own)),
        np.zeros(len(own), int),
        Codes(rng.integers(4, 7, len(own)), np.full(len(own), 4), np.ones(2, int)),
    )
    return replace(own, missing=table.dense[1], table=table)


def _rule(kind, positions, pairs=None, *, factors, states):
    """The rule, with its derived columns put among the `factors`."""
    names = [f"x{position}" for position in positions]
    if kind is Order:
        return Order(positions, tuple(factors[p].column for p in positions), pairs)
    if kind is Sum:
        a, b = (factors[position].column for position in positions[:2])
        total = Column(
            names[2],
            low=a.low + b.low,
            high=a.high + b.high,
            step=b.step,
            atoms=tuple(np.unique(np.add.outer(a.atoms, b.atoms)).tolist()),
            gaps=a.gaps or b.gaps,
        )
        factors[positions[2]] = no_factor(total)
        return Sum.of(positions, (a, b, total), factors[positions[0]].warp)
    columns = (
        Column(names[0], step=0.5, low=0.0, high=3.0, gaps=True),
        Column(names[1], "category", levels=("red", "dark blue")),
        Column(names[2], gaps=True),
    )
    rows = [[0, 1, 2.25], [0.5, 0, np.nan], [2, 1, -1.5], [3, 0, 2.25], [np.nan, 0, 7]]
    rule = Lookup(positions, columns, np.array(rows))
    for position, column in zip(positions, columns, strict=True):
        factors[position] = no_factor(column)
    codes = np.random.default_rng(states).integers(0, 5, (len(rows), states))
    factors[positions[0]] = Categorical(rule.key, QUANTIZER.masses(codes - codes.min(axis=0)))
    return rule


def flattened(mixture):
    """A flat mixture of the latent columns, their positions, and each component's root state."""
    components = mixture.components
    choices = np.array(list(itertools.product(*map(range, components.states)))).T
    weights = mixture.weights[choices[0]]
    for number, node in list(enumerate(components.nodes))[1:]:
        table = node.link
        chances = np.outer(table.fallback, table.background)
        chances[table.state, table.outcome] += table.mass
        weights = weights * chances[choices[node.parent], choices[number]]
    homes = sorted((p, n) for n, node in enumerate(components.nodes) for p in node.positions)
    factors = (replace(components.factors[p], table=None).take(choices[n]) for p, n in homes)
    return Mixture(Components(tuple(factors)), weights), [p for p, _ in homes], choices[0]


def ruled(mixture, latent, positions):
    """The rows that these latent cells make, by each rule's definition."""
    rows = np.full((len(latent), len(mixture.columns)), np.nan)
    rows[:, positions] = latent
    for rule in mixture.components.rules:
        own = list(rule.positions)
        if isinstance(rule, Lookup):
            rows[:, own] = rule.combinations[rows[:, own[0]].astype(int)]
        elif isinstance(rule, Sum):
            total = rows[:, own[0]] + rows[:, own[1]]
            rows[:, own[2]] = np.round(total, 2) if rule.columns[2].step else total
        else:
            for low, high in rule.pairs:
                pair = rows[:, [own[low], own[high]]]
                whole = ~np.isnan(pair).any(axis=1, keepdims=True)
                rows[:, [own[low], own[high]]] = np.where(whole, np.sort(pair), pair)
    return rows


@cache
def drawn(mixture, count=100_000):
    """Rows, drawn from the definition."""
    flat, positions, _ = flattened(mixture)
    return ruled(mixture, draw_rows(flat, count), positions)


@cache
def listed(mixture):
    """The row that each latent row of a grid makes, and its (rows, root states) joint masses."""
    flat, positions, roots = flattened(mixture)
    cells, masses = [], flat.weights[None]
    for own in flat.components.factors:
        column = own.column
        if isinstance(own, Numeric):
            first, last = np.rint(column.steps(np.array([column.low, column.high])))
            values = column.grid(np.arange(first, last + 1))
        else:
            values = np.arange(len(column.levels), dtype=float)
        table = own.densities(values) * (column.step or 1)
        if column.gaps:
            values, table = np.r_[values, np.nan], np.vstack([table, own.missing])
        cells.append(values)
        masses = (masses[:, None] * table).reshape(-1, len(roots))
    rows = ruled(mixture, np.array(list(itertools.product(*cells))), positions)
    return rows, masses @ (roots[:, None] == np.arange(len(mixture.weights)))


def event(columns, rows, rng, size=3):
    """A random formula of up to `size` tests, whose values are those of the `rows`."""
    if size > 1 and rng.random() < 0.7:
        a, b = event(columns, rows, rng, size - 1), event(columns, rows, rng, 1)
        if rng.random() < 0.6:
            return Event(f"({a.text} and {b.text})", lambda x: a.holds(x) & b.holds(x))
        return Event(f"({a.text} or not {b.text})", lambda x: a.holds(x) | ~b.holds(x))
    position = int(rng.integers(len(columns)))
    column, value = columns[position], float(rows[rng.integers(len(rows)), position])
    if np.isnan(value):
        return Event(f"{column.name} is missing", lambda x: np.isnan(x[:, position]))
    tests = {"=": np.equal, "<": np.less, "<=": np.less_equal, ">": np.greater}
    if column.numeric:
        has_mass = bool(column.step) or value in column.atoms
        sign = rng.choice(list(tests)[not has_mass :])
        text = column.literal(value) if column.dated else repr(value)
    else:
        sign, text = "=", f'"{str(column.levels[int(value)]).lower()}"'
    return Event(f"{column.name} {sign} {text}", lambda x: tests[sign](x[:, position], value))
