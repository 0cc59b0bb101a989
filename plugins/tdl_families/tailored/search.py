"""Choosing a structure by a race, and growing the winner for as long as that helps."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from tdl.api import Floats, announce, log
from tdl_families.tailored import growth
from tdl_families.tailored.budget import Budget
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.likelihood import Rows, improved
from tdl_families.tailored.splitting import split
from tdl_families.tailored.structure import clustered, structure_of
from tdl_families.tailored.tree import Structure, Tree

_MOST_ROUNDS, _MANY_LABELS = 24, 2000
_FEW, _FEW_NUMBERS, _WIDE = 5, 8, 24
# A round that adds less than this share to the bytes has found little.
_STALLED = 0.04


def structures(
    frame: Frame, information: Floats, by_likelihood: bool, by_groups: bool
) -> Iterator[Structure]:
    """One node for all the columns, a few nodes, and a node for each column.

    A column of very many labels always has its own, since each state of a node pays for them.
    """
    large = np.array([frame.outcomes(position) > _MANY_LABELS for position in frame.latent])
    columns, others = int(np.count_nonzero(~large)), np.ix_(~large, ~large)
    few = round(1.2 * math.sqrt(columns))
    # On a few numbers, ranges and sums gain far more from a full descent on one node than a race's
    # short one shows.
    ranged = not (by_likelihood or by_groups) and len(frame.warps) == len(frame.latent)
    counts = [1, few] if columns > (_FEW_NUMBERS if ranged else _FEW) else [1]
    # A node for each column leads early and is overtaken, unless the table is wide.
    if columns > (3 if by_likelihood else _WIDE):
        counts.append(columns)
    for nodes in counts:
        groups = -1 - np.arange(len(large))
        groups[~large] = clustered(information[others], nodes)
        yield structure_of(list(frame.latent), information, groups)


@dataclass
class Grower:
    """One tree's growth, which can be taken up again with more room.

    With `merit`, which estimates a tree's likelihood on new rows, `best` is the tree that scored
    highest of those with at least `least` states in some node. Otherwise it is the last.
    """

    tree: Tree
    rows: Rows
    budget: Budget
    most: int
    merit: Callable[[Tree], float] | None = None
    least: float = 0
    best: Tree = field(init=False)
    score: float = -math.inf
    _ratio: float = 1.0
    _idle: int = 0
    _cramped: bool = False

    def __post_init__(self) -> None:
        self.best = self.tree
        self.score = self.merit(self.tree) if self.merit else self.score

    def grow(self, room: float, full_rounds: int) -> None:
        """Until the parameters have filled `room` bytes for some rounds, or more do not help."""
        settings, fixed = self.rows.settings, self.budget.fixed(self.tree.frame)
        self._idle = min(self._idle, 1) if self._cramped else self._idle
        for _ in range(_MOST_ROUNDS):
            before = growth.estimated_bytes(self.tree) * self._ratio
            if full_rounds <= 0 or self._idle >= settings.held_rounds:
                break
            step = max(settings.closing * (room - before), 0.3 * room)
            size = min(room, max(settings.growth * before, before + 400), before + step)
            announce("growing", min(before / room, 1))
            states = sum(self.tree.states)
            self.tree, price = growth.grown_once(
                self.tree, self.rows, size / self._ratio, self.most, room
            )
            estimate, used = growth.estimated_bytes(self.tree), self.budget.used(self.tree)
            self._ratio = (max(used - fixed, 0) + 100) / (estimate + 100)
            self._cramped = price > settings.least_price
            grew = sum(self.tree.states) > (1 + _STALLED) * states
            if size == room and self._cramped:
                full_rounds = full_rounds - 1 if grew else 0
            self._judge(self._cramped or grew)
            log(f"{sum(self.tree.states):,} states in {used:,} bytes, at {price:.2g} nats a byte")

    def _judge(self, grew: bool) -> None:
        if self.merit is None:
            self.best, self._idle = self.tree, 0 if grew else self._idle + 1
        elif (score := self.merit(self.tree)) > self.score or max(self.best.states) < self.least:
            self.best, self.score, self._idle = self.tree, score, 0 if grew else self._idle + 1
        elif not grew or max(self.tree.states) > self.rows.settings.free_states:
            self._idle += 1


def started(tree: Tree, rows: Rows) -> Tree:
    """A tree of single states, fitted to the rows."""
    return improved(tree, rows, np.full(3, 2e4), np.full(3, 1e-3))


def finished(tree: Tree, rows: Rows) -> Tree:
    """After a last few steps of EM on large batches."""
    settings = rows.settings
    sizes, patience = np.full((2, settings.last_steps), [[settings.last_rows], [1.0]])
    return improved(tree, rows, sizes, patience)


def flat(frame: Frame, rows: Rows, count: int) -> Tree:
    """One node of `count` states, by splits that are all kept."""
    tree = started(Tree.single(frame, Structure((tuple(frame.latent),), (-1,))), rows)
    while len(tree.weights) < count:
        tree = growth.refined(split(tree, rows, count, 0)[0], rows)
    return tree
