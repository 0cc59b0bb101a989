"""Folding conditions into a mixture, so that the columns which they read can be dropped.

Evidence on a node's columns is a likelihood over that node's states. By Bayes's rule it reweights
the link into the node, and then passes to the parent as its expectation, up to the root's weights.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tdl.accuracy.cases import reach
from tdl.accuracy.scales import Accuracy
from tdl.arrays import Floats
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.binding import Binder
from tdl.events.events import Events
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula
from tdl.language.queries import Linear
from tdl.model import tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.rules import Lookup

# Components that together have less of the mass than this are dropped.
_IDLE = 1e-10


@dataclass(frozen=True, eq=False)
class Folded:
    """A `mixture` given the conditions that could be folded, which have this `mass`.

    `event` is those conditions, `left` has the places of the others, and `needed` the columns
    that must stay.
    """

    mixture: Mixture
    mass: float
    event: Formula
    left: list[int]
    needed: list[int]

    def accuracy(
        self, accuracy: Accuracy, whole: Mixture, shown: Sequence[int], hidden: Sequence[int]
    ) -> Accuracy:
        """That of the marginal of these columns, from that of the `whole` mixture."""
        from tdl.language.parser import parse_query

        folded = reaches(whole, self.event)
        binder, known = Binder(whole.columns, shown), []
        for text in () if folded else accuracy.known:
            # A known total of a dropped column would name it.
            with suppress(QueryError):
                query = parse_query(text)
                for part in filter(None, (query.subject, query.condition)):
                    _ = binder.form(part) if isinstance(part, Linear) else binder.event(part)
                known.append(text)
        return replace(accuracy.marginal([*shown, *hidden], folded), known=tuple(known))


def reaches(mixture: Mixture, event: Formula) -> dict[int, float]:
    """The probability of an event's clause on each column that it reads, as a file keeps it."""
    boxes = as_boxes([expand(event, mixture.columns) or []], mixture.columns)
    found = reach(mixture, boxes, np.zeros(boxes.count, int), 1)[0]
    return {p: min(float(f"{found[p]:.2g}"), 0.999) for p in boxes.clauses}


def fold(mixture: Mixture, conditions: Sequence[Formula], shown: Sequence[int]) -> Folded:
    """Fold every condition that reads no `shown` column, where the result is again a tree."""
    needed, left, mass = {*shown, *mixture.companions(shown)}, [], 1.0
    for read, places in _groups(mixture.components, conditions, needed):
        event = formulas.every(*(conditions[place] for place in places))
        if read.isdisjoint(needed) and (given := _given(mixture, event, needed)):
            mixture, mass = given[0], mass * given[1]
        else:
            left += places
    rest = formulas.every(*(conditions[place] for place in left))
    needed.update(formulas.positions(rest))
    needed.update(mixture.companions(sorted(needed)))
    if conditions:
        mixture, kept = _without_idle(mixture, rest)
        mass *= kept
    event = formulas.every(*(own for place, own in enumerate(conditions) if place not in left))
    return Folded(mixture, mass, event, sorted(left), sorted(needed))


def _groups(
    components: Components, conditions: Sequence[Formula], needed: Collection[int]
) -> list[tuple[set[int], list[int]]]:
    """Conditions that share a dropped column or its rule: the columns read, and their places."""
    groups: list[tuple[set[int], set[int], list[int]]] = []
    for place, condition in enumerate(conditions):
        read, places = set(formulas.positions(condition)), [place]
        ties = read.difference(needed)
        ties.update(*(rule.positions for p in list(ties) if (rule := components.rule(p))))
        for other in [group for group in groups if group[0] & ties]:
            groups.remove(other)
            ties, read, places = ties | other[0], read | other[1], other[2] + places
        groups.append((ties, read, places))
    return [(read, places) for _, read, places in groups]


def _given(
    mixture: Mixture, event: Formula, needed: Collection[int]
) -> tuple[Mixture, float] | None:
    """The mixture of the `needed` columns given an event on others, and the event's mass."""
    components = mixture.components
    if (union := expand(event, components.columns)) is None:
        return None
    boxes = as_boxes([union], components.columns)
    owner, clauses = components.pieces(boxes.count, boxes.clauses)
    terms, factors = components.terms(clauses), list(components.factors)
    homes = {components.homes[position] for position in clauses}
    if len(homes) > 1 and len(owner) > 1:
        return None
    for position, clause in clauses.items():
        rule, key = components.rule(position), factors[position]
        if rule is None or not set(rule.positions).intersection(needed):
            continue
        if not isinstance(rule, Lookup) or len(clauses) > 1:
            return None
        # The key also gives columns that stay, so it is itself conditioned.
        assert isinstance(key, Categorical) and isinstance(clause, Choices)
        allowed = clause.chosen.sum(axis=0)[:, None] > 0
        masses = key.masses * allowed
        masses[:, ~masses.any(axis=0)] = allowed
        factors[position] = Categorical(key.column, masses / masses.sum(axis=0), key.index)
    likelihoods = {
        home: tree.product(
            [term for position, term in terms.items() if components.homes[position] == home],
            np.arange(len(owner)),
            components.states[home],
        ).sum(axis=0)
        for home in homes
    }
    components = replace(components, factors=tuple(factors))
    return _reweighted(replace(mixture, components=components), likelihoods)


def _reweighted(mixture: Mixture, evidence: Mapping[int, Floats]) -> tuple[Mixture, float]:
    """The mixture given a likelihood for the states of some nodes, and the evidence's mass."""
    nodes, pending = list(mixture.components.nodes), dict(evidence)
    for number in range(len(nodes) - 1, 0, -1):
        if (likelihood := pending.get(number)) is not None:
            node = nodes[number]
            nodes[number] = replace(node, link=node.table.given(likelihood))
            passed = node.table.expect(likelihood[None])[0]
            pending[node.parent] = passed * pending.get(node.parent, 1.0)
    weights = mixture.weights * pending.get(0, 1.0)
    components = replace(mixture.components, nodes=tuple(nodes))
    return Mixture(components, weights / weights.sum()), float(weights.sum())


def _without_idle(mixture: Mixture, condition: Formula) -> tuple[Mixture, float]:
    """Only the components that have mass within the condition, and the weight that they had."""
    masses = mixture.weights
    if condition != formulas.ALWAYS and formulas.is_boxed(condition):
        masses = masses * Events([condition], mixture.columns).expectations(mixture.components)[0]
    order = np.argsort(masses, kind="stable")
    kept = np.sort(order[np.cumsum(masses[order]) > _IDLE * masses.sum()])
    if len(kept) == len(masses):
        return mixture, 1.0
    weight = float(mixture.weights[kept].sum())
    return Mixture(mixture.components.take(kept), mixture.weights[kept] / weight), weight
