"""Sharing a budget of bytes between the warps and the tree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tdl.api import Conditional, Rule, SpecError, Sum, Task
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.growth import ENTRY_BYTES, entry_worth, estimated_bytes, pruned
from tdl_families.tailored.likelihood import Rows
from tdl_families.tailored.rounding import Grids, mixture_of
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Regrouping, Structure, Tree
from tdl_families.tailored.warps import WarpFitter

# Bytes kept free, since the solver's weights will compress a little differently.
_MARGIN = 24
_WEEKLY_SLACK = 30
# A state that the descent has left with this share of `min_rows` is dropped.
_DWINDLED = 0.4


@dataclass(frozen=True, eq=False)
class Budget:
    """The file may take `size` bytes, which is a `firm` limit only if the spec gave it."""

    task: Task
    settings: Settings
    size: int
    firm: bool

    def frame(self, rules: Sequence[Rule], tolerance: Callable[[WarpFitter], float]) -> Frame:
        """Warps at each column's tolerance, or at looser ones if they would be too big."""
        table, bare = self.task.table, Frame(self.task.table.columns, tuple(rules), {})
        table = replace(
            table, columns=tuple(bare.latent.get(p, c) for p, c in enumerate(table.columns))
        )
        numeric = [position for position, column in bare.latent.items() if column.numeric]
        spikes = int(self.size / self.settings.spike_bytes / max(len(numeric), 1))
        spikes = max(spikes, self.settings.least_spikes)
        plain = {position: WarpFitter(table, position, spikes) for position in numeric}
        dates = (position for position in numeric if table.columns[position].period)
        weekly = {position: WarpFitter(table, position, spikes, weekly=True) for position in dates}

        def at(slack: float) -> Frame:
            # A knot for every day is given up before the other columns lose much.
            fitters = plain | weekly if slack < _WEEKLY_SLACK else plain
            warps = {
                p: own.fit(slack * tolerance(own), not self.firm) for p, own in fitters.items()
            }
            cut = (
                Sum.of(r.positions, r.columns, warps[r.positions[0]]) if isinstance(r, Sum) else r
                for r in rules
            )
            return Frame(bare.columns, tuple(cut), warps)

        plainest = at(math.inf)
        least = self.fixed(plainest)
        most = least + self.settings.warp_share * (self.size - least)
        frames = (at(3.0**step) for step in range(20))
        return next((frame for frame in frames if self.fixed(frame) <= most), plainest)

    def fixed(self, frame: Frame) -> int:
        """The bytes of the least model of these columns."""
        tree = Tree.single(frame, Structure((tuple(frame.latent),), (-1,)))
        none = np.empty(0, int)
        tree = tree.edited(
            lambda _, t: Conditional(none, none, 1.0 * none, np.ones(1), t.background)
        )
        return self.used(tree, Grids.of(tree, 100, False))

    def grids(self, tree: Tree, finer: float = 1.0) -> Grids:
        """Rounding that costs about as much accuracy for each bit saved as dropping a state."""
        rows = self.settings.rounding_rows * max(estimated_bytes(tree), 50) * finer
        return Grids.of(tree, rows, self.task.constrained)

    def used(self, tree: Tree, grids: Grids | None = None) -> int:
        return self.task.measure(mixture_of(tree, grids or self.grids(tree)).compact()) + _MARGIN

    def resized(self, tree: Tree, rows: Rows, least: int, spare: float) -> tuple[Tree, Grids]:
        """Trimmed to all but a share `spare` of the size, and rounded as finely as then fits."""
        size, finer = self.size - spare * (self.size - self.fixed(tree.frame)), 1.0
        if least == 1:
            tree = without_states(tree, _DWINDLED * self.settings.min_rows / rows.count, 1)
        tree, grids = self.trimmed(tree, rows, least, size)
        while finer * estimated_bytes(tree) < self.settings.finest * max(rows.count, 1000):
            finer *= 1.6
            if self.used(tree, closer := self.grids(tree, finer)) > size:
                break
            grids = closer
        return tree, grids

    def trimmed(
        self, tree: Tree, rows: Rows, least: int, size: float, grids: Grids | None = None
    ) -> tuple[Tree, Grids]:
        """Without its least useful entries, or else its lightest states, until it fits."""
        grids = grids or self.grids(tree)
        while self.firm and (excess := (used := self.used(tree, grids)) - size) > 0:
            share = min(excess / max(used - self.fixed(tree.frame), 1), 0.5)
            worths = np.concatenate([[], *(entry_worth(tree, key, rows) for key in tree.tables)])
            smaller, cut = tree, share * estimated_bytes(tree) / ENTRY_BYTES
            if len(worths) > max(3 * cut, estimated_bytes(tree) / 4):
                smaller = pruned(tree, rows, np.sort(worths)[int(cut) + 1] / ENTRY_BYTES)
            if estimated_bytes(smaller) == estimated_bytes(tree):
                smaller = _lightened(tree, share, least)
            if estimated_bytes(smaller) == estimated_bytes(tree):
                smaller = pruned(tree, rows, np.inf) if used > self.size else tree
            if estimated_bytes(smaller) == estimated_bytes(tree):
                if used <= self.size:
                    break
                raise too_small(self.size, used, len(tree.weights))
            tree = smaller
        return tree, grids


def too_small(size: int, used: int, components: int) -> SpecError:
    return SpecError(
        f"the model cannot fit in {size:,} bytes: with "
        f"{components:,} component{'s' * (components > 1)} it needs {used:,}",
        hint="raise `size`, or model fewer columns",
    )


def _lightened(tree: Tree, share: float, least: int) -> Tree:
    """Without the lightest `share` of all the states. Each node keeps `least`."""
    lightest = np.sort(np.concatenate([np.sort(own)[:-least] for own in tree.shares]))
    if not len(lightest):
        return tree
    return without_states(
        tree, lightest[min(int(share * sum(tree.states)), len(lightest) - 1)], least
    )


def without_states(tree: Tree, limit: float, least: int) -> Tree:
    """Without the states whose mass is at most `limit`. Each node keeps `least`."""
    changes = []
    for shares in tree.shares:
        kept = np.union1d(np.flatnonzero(shares > limit), np.argsort(shares)[-least:])
        blend = sparse.eye_array(len(shares), format="csr")[kept]
        changes.append(Regrouping(blend, blend.T.tocsr()))
    tree = tree.regrouped(changes)
    tree = tree.edited(
        lambda _, t: Conditional.normalised(t.state, t.outcome, t.mass, t.fallback, t.background)
    )
    return replace(tree, weights=tree.weights / tree.weights.sum())
