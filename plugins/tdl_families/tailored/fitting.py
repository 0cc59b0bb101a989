"""The whole of the fit: rules, warps, a structure, growth by EM, and the descent."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tdl.api import (
    Basis,
    CrossTabs,
    Floats,
    Halfspaces,
    Order,
    Rule,
    Table,
    Task,
    log,
    sample_rows,
    serial_blas,
    step,
)
from tdl_families.tailored import growth, search
from tdl_families.tailored.budget import Budget, without_states
from tdl_families.tailored.descent import descend, objective_value
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.likelihood import Rows
from tdl_families.tailored.objective import Objective
from tdl_families.tailored.room import room_for
from tdl_families.tailored.rounding import Grids, mixture_of
from tdl_families.tailored.rules import enumerated, find_rules
from tdl_families.tailored.settings import USUAL_SIZE, Settings
from tdl_families.tailored.sorting import Sorting
from tdl_families.tailored.spares import with_spares
from tdl_families.tailored.structure import dependence
from tdl_families.tailored.tree import Tree
from tdl_families.tailored.warps import WarpFitter

# Fewer rows than this cannot spare any to hold out.
_LEAST_HELD = 1000
_MANY_ROWS = 5000
# A little room is left in the descent, so that nothing need be dropped once it has settled.
_SPARE = 0.006


@dataclass(frozen=True, eq=False)
class TailoredBasis(Basis):
    """The weights see the likelihood of at most `rows` rows."""

    rows: int = 0

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return super().likelihood(table.take(sample_rows(table, self.rows, rng)), rng)


def settings_for(task: Task, size: int | None, min_rows: int) -> Settings:
    """A model that is to generalise pays a price for its bytes. One with a `size` spends them."""
    settings = Settings(min_rows=min_rows)
    if not task.goals:
        # Held-out rows stop the growth where there are enough, and Akaike's price where not.
        many = len(task.table.values) >= _LEAST_HELD
        settings = replace(settings, least_price=0.15 if many else 0.6, width_rows=1 if many else 3)
        # With no descent to follow, EM runs longer, and smooths the tables more.
        settings = replace(settings, split_steps=20, last_steps=10, last_rows=20_000)
        settings = replace(settings, fallback_rows=0.5, table_fallback_rows=math.inf)
        return replace(settings, correction=4.0, tie=0.0, parting=0.7, narrowest=0.005)
    if min_rows == 1:
        settings = replace(settings, narrowest=0.005, width_rows=0.1)
    return settings if size else replace(settings, tie=0.001, least_price=settings.usual_price)


def fit(
    task: Task,
    settings: Settings,
    components: int | None,
    size: int | None,
    ignored: Collection[str] | None,
) -> Basis:
    """With `ignored` None, no rule is sought."""
    if components:
        settings = replace(settings, split_steps=settings.flat_steps)
    budget, rng = Budget(task, settings, size or USUAL_SIZE, size is not None), task.rng
    with serial_blas():
        frame, notes = frame_of(budget, rules_of(budget, ignored)), list[str]()
        tree, rows, objective = _started(frame, budget, components)
        if costly := _costly_orders(tree, rows):
            with step("growing again without the inequalities that distort their columns"):
                frame = frame_of(budget, [rule for rule in frame.rules if rule not in costly])
                tree, rows, objective = _started(frame, budget, components)
            texts = ", ".join(text for rule in costly for text in rule.texts())
            notes.append(f"the model is too small to keep {texts} and those columns' means")
        resize = partial(budget.resized, rows=rows, least=components or 1, spare=_SPARE)
        if objective.goals:
            with step("tailoring"):
                tree = tree if components else with_spares(tree, task.table, settings)
                roomy = budget.used(tree) < settings.roomy * budget.size
                gradients = list(objective.gradients(tree, rng))
                tree, grids = descend(
                    tree,
                    gradients,
                    rows,
                    objective.nll,
                    _steps(tree, settings, bool(size or components)),
                    resize,
                    roomy,
                )
        else:
            tree, grids = resize(tree)
        tree, grids = budget.trimmed(tree, rows, components or 1, budget.size, grids)
    return _basis(task, tree, grids, settings, size, notes)


def rules_of(budget: Budget, ignored: Collection[str] | None) -> tuple[Rule, ...]:
    """The rules that every row keeps, and a lookup for each number of very few values."""
    table, room = budget.task.table, budget.settings.lookup_share * budget.size
    with step("finding rules"):
        rules = () if ignored is None or table.domain else find_rules(table, ignored, room)
    return (*rules, *enumerated(table, rules))


def frame_of(budget: Budget, rules: Sequence[Rule]) -> Frame:
    """These rules, and the warps."""
    table, settings = budget.task.table, budget.settings

    kinds = [part for goal in budget.task.goals for part, _ in goal.functions.leaves()]

    def tolerance(warp: WarpFitter) -> float:
        # On a small table, knots that followed the noise would mark single rows.
        if settings.min_rows > 1 and table.observations < _MANY_ROWS:
            return warp.noise
        if kinds and all(isinstance(kind, Halfspaces) for kind in kinds):
            return settings.sum_tolerance * len(table.columns)
        close = settings.range_tolerance * len(table.columns) / min(table.observations, 100_000)
        return close if budget.task.goals and budget.firm else warp.noise

    with step("fitting warps"):
        return budget.frame(rules, tolerance)


def _started(frame: Frame, budget: Budget, components: int | None) -> tuple[Tree, Rows, Objective]:
    """A tree that EM has grown, and what its descent needs."""
    task, settings = budget.task, budget.settings
    rows, objective = Rows(frame, task.table, settings, task.rng), Objective.of(task, settings)
    with step("growing the tree"):
        if components:
            return search.finished(search.flat(frame, rows, components), rows), rows, objective
        return _grown(frame, rows, budget, objective), rows, objective


def _costly_orders(tree: Tree, rows: Rows) -> list[Order]:
    if not (sorting := Sorting.of(tree)):
        return []
    most = max(rows.settings.sorting_shift, rows.settings.sorting_errors / math.sqrt(rows.count))
    return [rule for rule in sorting.orders if sorting.shift(rule) > most]


def _grown(frame: Frame, rows: Rows, budget: Budget, objective: Objective) -> Tree:
    """The structure that is best at a part of the size, grown on to all of it."""
    table, settings, rng = budget.task.table, rows.settings, rows.rng
    room = room_for(frame, rows, budget)
    seen, merit = rows, None
    if not objective.goals and len(rows) >= _LEAST_HELD:
        seen, others = rows.parted(settings.held_share)
        merit = partial(others.log_likelihood, batch=others.batch(20_000))
    elif settings.least_price:
        merit = partial(_penalised, rows=rows)
    # The losses can use more states than the likelihood pays for: a rare group needs its own.
    # Constraints need more still, since the weights alone must close what the descent leaves.
    each = settings.min_rows if budget.task.constrained else settings.rows_per_state
    least = max(rows.count / each, min(rows.count / (3 * settings.min_rows), settings.few_states))
    least = min(least, settings.free_states) if objective.goals else 0
    grouped = any(isinstance(goal.functions, CrossTabs) for goal in budget.task.goals)
    information = dependence(frame, table, rng)
    growers = [
        search.Grower(
            search.started(Tree.single(frame, shape), seen),
            seen,
            budget,
            settings.most_states,
            merit,
            least,
        )
        for shape in search.structures(frame, information, not objective.goals, grouped)
    ]

    def loss(grower: search.Grower) -> float:
        with step(f"racing a structure of {len(grower.tree.states)} nodes"):
            grower.grow(min(room, np.clip(settings.race_share * room, *settings.race_bytes)), 2)
            value = _trial(grower.best, rows, objective) if objective.goals else -grower.score
            log(f"its objective is {value:.5g}")
        return value

    winner = min(growers, key=loss) if len(growers) > 1 else growers[0]
    winner.grow(room, settings.full_rounds)
    light = (settings.min_rows - 0.5) / rows.count
    return search.finished(without_states(winner.best, light, 1), rows)


def _penalised(tree: Tree, rows: Rows) -> float:
    """The mean log likelihood less the price of the bytes.

    This is Akaike's criterion, with a correction for few rows as in Hurvich & Tsai (1989).
    """
    per_row, settings = growth.estimated_bytes(tree) / rows.count, rows.settings
    price = settings.least_price * per_row * (1 + settings.correction * min(per_row, 1))
    return rows.log_likelihood(tree, rows.probe) - price


def _trial(tree: Tree, rows: Rows, objective: Objective) -> float:
    """The objective after a short descent, by the gradients that are exact."""
    gradients = list(objective.exact().gradients(tree, rows.rng))
    if gradients:
        tree = descend(tree, gradients, rows, objective.nll, rows.settings.race_steps)[0]
    return objective_value(tree, gradients) - objective.nll * rows.log_likelihood(tree, rows.probe)


def _steps(tree: Tree, settings: Settings, thorough: bool) -> int:
    """Few states settle soon, and a step on many costs much."""
    if len(tree.states) > 1:
        return settings.least_steps
    work = sum(tree.states[node] for key, node in tree.owners.items() if key >= 0)
    most = np.clip(settings.step_work / work, settings.least_steps, settings.most_steps)
    return int(most if thorough else min(most, settings.least_steps + 4 * sum(tree.states)))


def _basis(
    task: Task, tree: Tree, grids: Grids, settings: Settings, size: int | None, notes: list[str]
) -> Basis:
    mixture, rows = mixture_of(tree, grids), 2000 if task.goals else 20_000
    start = np.maximum(mixture.weights, 1e-12)
    start /= start.sum()
    notes.append("the weights are optimal for these components, whose places are a local optimum")
    floor, cap = 0.0 if task.constrained else settings.least_weight, None
    if floor:
        cap = start * (settings.most_weight - floor) / (1 - floor)
        notes.append(
            f"each weight stays within {floor} to {settings.most_weight} times the fit's own"
        )
    if "nll" in task.terms and task.table.rows > rows:
        notes.append(f"the weights' nll is over {rows:,} of the {task.table.rows:,} rows")
    return TailoredBasis(
        mixture.components,
        start,
        cap=cap,
        floor=floor,
        quantizer=grids.quantizer,
        size=size,
        warm=True,
        holds_rows=settings.min_rows == 1,
        notes=tuple(notes),
        rows=rows,
    )
