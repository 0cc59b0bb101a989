"""Messages along a tree of hidden states.

A node's message is, for each box and each of the node's states, the expectation of all that the
box asks of the columns at and under that node. It is the product of its own factors' terms and
of its children's messages, each averaged over the child's link (Pearl, 1988).
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import normal
from tdl.model.conditional import Conditional


@dataclass(frozen=True, eq=False)
class Node:
    """A hidden state, given which the columns at `positions` are independent.

    Node 0 is the root. Any other comes after its `parent`, whose state picks this one's through
    `link`. The node's Gaussians are saved `fineness` times as finely as the model's quantizer says.

    Example:
        >>> both = np.arange(2)
        >>> link = Conditional.normalised(both, both, np.full(2, 8.0), np.full(2, 2.0), np.ones(2))
        >>> Node(positions=(1, 2), parent=0, link=link).table.dense.tolist()
        [[0.9, 0.1], [0.1, 0.9]]
    """

    positions: tuple[int, ...]
    parent: int = -1
    link: Conditional | None = None
    fineness: int = 1

    @property
    def table(self) -> Conditional:
        """The link of a node that is not the root."""
        assert self.link is not None
        return self.link


class Term(NamedTuple):
    """`values` has a column for each state, and a line for each of the rising numbers in `box`.

    If all those lines are alike, it may have just one.
    """

    box: Ints
    values: Floats


def product(terms: Sequence[Term], box: Ints, states: int) -> Floats:
    """Shape (box, states). A term counts as 1 at a box that it lacks."""
    matrix = np.ones((len(box), states))
    for term in terms:
        if len(term.box) == len(box):
            matrix *= term.values
            continue
        lines = np.searchsorted(box, term.box)
        if len(term.values) > 1 and normal.worth_compiling(term.values.size):
            from tdl.model import loops

            loops.scale_lines(matrix, lines, np.ascontiguousarray(term.values))
        else:
            matrix[lines] *= term.values
    return matrix


def upward(nodes: Sequence[Node], leaves: Mapping[int, Term]) -> list[dict[int, Term]]:
    """Each node's terms: a column's under its position, and child n's under -n."""
    terms = [{p: leaves[p] for p in node.positions if p in leaves} for node in nodes]
    for number in range(len(nodes) - 1, 0, -1):
        if own := list(terms[number].values()):
            box, values = message(own)
            terms[nodes[number].parent][-number] = Term(box, nodes[number].table.expect(values))
    return terms


def message(terms: Sequence[Term]) -> Term:
    """The product of one node's terms, at the boxes that have any."""
    if len(terms) == 1:
        return terms[0]
    box = terms[0].box
    if all(np.array_equal(term.box, box) for term in terms[1:]):
        return Term(box, reduce(np.multiply, (term.values for term in terms)))
    box = reduce(np.union1d, (term.box for term in terms))
    return Term(box, product(terms, box, terms[0].values.shape[1]))


def path(nodes: Sequence[Node], number: int) -> list[int]:
    """The nodes from a child of the root down to this one."""
    return [*path(nodes, nodes[number].parent), number] if number else []


def outside(
    nodes: Sequence[Node], leaves: Mapping[int, Term], weights: Floats, count: int, number: int
) -> Floats:
    """Shape (boxes, the node's states): the joint mass of each box and each state."""
    terms, box = upward(nodes, leaves), np.arange(count)
    joint, above = np.tile(weights, (count, 1)), 0
    for below in path(nodes, number):
        others = [term for key, term in terms[above].items() if key != -below]
        joint *= product(others, box, joint.shape[1])
        joint, above = nodes[below].table.forward_each(joint), below
    return joint * product(list(terms[above].values()), box, joint.shape[1])


def upward_logs(nodes: Sequence[Node], logs_of: Callable[[int], Floats]) -> Floats:
    """The root's message in logs, where `logs_of` gives the sum of a node's own (rows, states)."""
    pending: dict[int, Floats] = {}
    for number in range(len(nodes) - 1, 0, -1):
        node = nodes[number]
        logs = logs_of(number) + pending.pop(number, 0.0)
        top = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
        with np.errstate(divide="ignore"):
            logs = top + np.log(node.table.expect(np.exp(logs - top)))
        pending[node.parent] = logs + pending.get(node.parent, 0.0)
    return logs_of(0) + pending.get(0, 0.0)


def draw_states(
    nodes: Sequence[Node],
    roots: Ints,
    needed: Collection[int],
    uniforms: Callable[[int], Floats],
    terms: Sequence[Mapping[int, Term]] = (),
    boxes: Ints | None = None,
) -> dict[int, Ints]:
    """A state for each row at the `needed` nodes and above; with `terms`, given the row's box."""
    states = {0: roots}
    for number in sorted({above for node in needed for above in path(nodes, node)}):
        link, parents, shares = nodes[number].table, states[nodes[number].parent], uniforms(number)
        states[number] = link.draw(parents, shares)
        if boxes is not None and any(len(term.box) for term in terms[number].values()):
            box, likelihoods = message(list(terms[number].values()))
            for own, likelihood in zip(np.split(box, len(likelihoods)), likelihoods, strict=True):
                if len(rows := np.flatnonzero(np.isin(boxes, own))):
                    states[number][rows] = link.given(likelihood).draw(parents[rows], shares[rows])
    return states
