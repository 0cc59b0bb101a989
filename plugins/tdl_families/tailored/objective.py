"""A spec's goals, and the floor under them, as gradients on one tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tdl.api import (
    Boxes,
    CrossTabs,
    Floats,
    Functions,
    Goal,
    GroupMeans,
    Halfspaces,
    Table,
    Task,
    location_and_scale,
)
from tdl_families.tailored.cross_tabs import CrossTabGradient
from tdl_families.tailored.gradients import BoxGradient, Gradient, MeanGradient, ScoreGradient
from tdl_families.tailored.halfspaces import HalfspaceGradient
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Tree

# An error of this many of a function's deviations sets the objective's scale.
_TYPICAL = 0.002
_DETAILED = 500
# Along a tree, halfspaces are visited every so many steps, and no more than so many are followed:
# their Gaussian approximation is rough there, and correcting it takes long.
_PERIOD, _ALONG_TREES = 3, 15_000
# The function values that a step of `ScoreGradient` may cost, and the steps that it remembers.
_SCORED, _REMEMBERED = 1_000_000, 40


@dataclass(frozen=True, eq=False)
class Objective:
    """The `goals` each hold one kind of function, with a scale that sums over them."""

    goals: Sequence[Goal]
    nll: float
    settings: Settings
    # Boxes are laid out once, since that depends on the columns and not on the tree.
    _boxes: dict[tuple[int, float], BoxGradient] = field(default_factory=dict)

    @staticmethod
    def of(task: Task, settings: Settings) -> "Objective":
        """Whatever the spec asks, no label, gap or rare group may be given up for nothing."""
        table, goals = task.table, list(task.goals)
        if not goals:
            return Objective((), task.terms.get("nll", 1.0), settings)
        losses = [goal for goal in goals if not goal.epsilon] or goals
        scale = sum(_magnitude(goal, task) for goal in losses)
        kinds = [part for goal in goals for part, _ in goal.functions.leaves()]
        if all(_opaque_events(part, table) for part in kinds):
            scale *= settings.steadying
        if not any(isinstance(goal.functions, CrossTabs) for goal in goals):
            scales = {
                position: location_and_scale(table, position) if column.numeric else None
                for position, column in enumerate(table.columns)
            }
            given = table.columns, table.values, table.shares, table.observations, scales
            tabs = CrossTabs.of(*given)
            targets = tabs.totals(table.values, table.shares)
            goals.append(Goal.deviance(tabs, targets, table, settings.floor_deviance * scale))
        parts = [
            replace(part := goal.take(functions, places), scale=part.scale / len(goal.targets))
            for goal in goals
            for functions, places in goal.functions.leaves()
        ]
        deviance = sum(g.scale[0] for g in goals if isinstance(g.functions, CrossTabs))
        nll = max(task.terms.get("nll", 0), settings.floor_nll * deviance)
        return Objective(parts, nll, settings)

    def exact(self) -> "Objective":
        """Only the goals whose values and gradients are exact."""
        kept = [goal for goal in self.goals if isinstance(goal.functions, Boxes | CrossTabs)]
        return replace(self, goals=kept)

    def gradients(self, tree: Tree, rng: np.random.Generator) -> Iterator[Gradient]:
        """Boxes, and halfspaces, share a batch among themselves by their numbers."""
        tables: dict[int, Floats] = {}
        # Many components in one node can follow so much detail that the batches' noise limits them.
        whole = self.settings.batch * (
            2 if tree.states[0] > _DETAILED and not tree.states[1:] else 1
        )
        for goal in self.goals:
            functions = goal.functions
            alike = sum(len(g.targets) for g in self.goals if type(g.functions) is type(functions))
            batch = max(whole * len(functions) / alike, 16)
            if isinstance(functions, Boxes):
                if (key := (id(goal), batch)) not in self._boxes:
                    self._boxes[key] = BoxGradient(tree.frame, goal, functions, batch, rng)
                yield self._boxes[key]
            elif isinstance(functions, Halfspaces):
                period = 1 if len(tree.states) == 1 else _PERIOD
                kept = min(len(functions), _ALONG_TREES) if period > 1 else len(functions)
                goal = replace(goal, scale=goal.scale * period * len(functions) / kept)
                functions = functions.first(kept)
                goal = goal.take(functions, np.arange(kept))
                gradient = HalfspaceGradient(
                    tree.frame, goal, functions, tables, batch * period, rng
                )
                gradient.period = period
                yield gradient
            elif isinstance(functions, GroupMeans):
                # The floor alone holds the means of a column that is in a rule.
                if not any(functions.position in rule.positions for rule in tree.frame.rules):
                    yield MeanGradient(tree.frame, goal, functions, batch / 2, rng)
            elif isinstance(functions, CrossTabs):
                yield CrossTabGradient(tree, goal, functions, self.settings, rng)
            else:
                rows = int(np.clip(_SCORED / len(functions), 256, 4096))
                yield ScoreGradient(goal, rows, _REMEMBERED, rng)


def _opaque_events(functions: Functions, table: Table) -> bool:
    """Whether these are 0 or 1 with no exact gradient. Samples follow smooth ones well enough."""
    if isinstance(functions, Boxes | Halfspaces | CrossTabs):
        return False
    return bool(np.isin(functions.checked(table.values[:64]), (0, 1)).all())


def _magnitude(goal: Goal, task: Task) -> float:
    """About the goal's value when each function is off by a typical error."""
    variances = goal.functions.variances(task.table.values, task.table.shares, goal.targets)
    errors = _TYPICAL * np.sqrt(variances) + 1e-9
    return float(np.mean(replace(goal, epsilon=0.0).losses(goal.targets + errors)))
