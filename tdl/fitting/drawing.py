"""Drawing every touchstone's functions, and counting them all in one pass over the table."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdl.accuracy.checks import Answered, Checks
from tdl.arrays import Floats
from tdl.errors import PluginError, SpecError, placed
from tdl.events.boxes import Boxes
from tdl.events.functions import Functions
from tdl.fitting.plan import Plan
from tdl.language.diagnostics import check_each
from tdl.plugin.contracts import MOST_FUNCTIONS, DrawnTouchstone, Family, Touchstone
from tdl.progress import step
from tdl.table.table import Counter, Table

FRESH_COUNT = 2000
UNASKED_COUNT = 500
# The default count of a class that has no compiled loops.
GENERAL_COUNT, GENERAL_SPARE = 400, 2000
_COMPILED_COST = 1 / 20


@dataclass(frozen=True, eq=False)
class Counted:
    """Functions, with their means over the whole table."""

    functions: Functions
    targets: Floats


@dataclass(frozen=True, eq=False)
class Drawn:
    """`train` is fitted. `spare` is for moving components, and `fresh` only for the report."""

    train: Counted
    spare: Counted | None = None
    fresh: Counted | None = None


def stream(seed: int, *labels: str) -> np.random.Generator:
    """Random numbers that depend on names, so that the order of a spec's lines changes nothing."""
    return np.random.default_rng([abs(seed), *(zlib.crc32(label.encode()) for label in labels)])


def draw_all(
    plan: Plan, unasked: Mapping[str, DrawnTouchstone], checked: bool = False
) -> tuple[dict[str, Drawn], dict[str, Counted], Answered | None]:
    """The plan's touchstones, and fresh functions of the `unasked` classes.

    If `checked`, the same pass gives the table's answers to fresh checks, unless it has no rows.
    """
    table, seed = plan.table, plan.spec.seed
    wanted = {
        (name, role): functions
        for name, roles in draw_functions(plan).items()
        for role, functions in roles.items()
    }
    for name, touchstone in unasked.items():
        rng = stream(seed, name, "unasked")
        wanted[name, "unasked"] = touchstone.draw(table, UNASKED_COUNT, rng)
    checks = Checks.draw(table, stream(seed, "checks")) if checked and not table.domain else None
    with step("counting"):
        means = _means(table, [*wanted.values(), *([checks.sums] if checks else [])])
    answered = checks.answers(means.pop()) if checks else None
    counted = {key: Counted(wanted[key], mean) for key, mean in zip(wanted, means, strict=True)}
    drawn = {
        name: Drawn(
            counted[name, "train"], counted.get((name, "spare")), counted.get((name, "fresh"))
        )
        for name in plan.touchstones
    }
    return drawn, {name: counted[name, "unasked"] for name in unasked}, answered


def _means(table: Table, counters: Sequence[Counter]) -> list[Floats]:
    """`Table.means`. Sorting the rows costs more than counting them, so the boxes share a sort."""
    boxes = {place: own for place, own in enumerate(counters) if type(own) is Boxes}
    if len(boxes) < 2:
        return table.means(counters)
    others = {place: own for place, own in enumerate(counters) if place not in boxes}
    joined, *means = table.means([Boxes.joined(list(boxes.values())), *others.values()])
    parts = np.split(joined, np.cumsum([len(own) for own in boxes.values()]))
    found = dict(zip([*others, *boxes], [*means, *parts], strict=False))
    return [found[place] for place in range(len(counters))]


def draw_functions(plan: Plan) -> dict[str, dict[str, Functions]]:
    """Each touchstone's functions by their role in `Drawn`. Every refusal is reported."""

    def roles(name: str) -> dict[str, Functions]:
        with placed(plan.span(name)):
            found = draw(plan.touchstones[name], name, plan.table, plan.family, plan.spec.seed)
        if name in plan.constraints:
            found.pop("spare", None)
        return found

    with step("drawing functions"):
        return dict(zip(plan.touchstones, check_each(roles, plan.touchstones), strict=True))


def draw(
    touchstone: Touchstone, name: str, table: Table, family: Family, seed: int
) -> dict[str, Functions]:
    """One touchstone's functions by their role in `Drawn`."""
    if not isinstance(touchstone, DrawnTouchstone):
        return {"train": _checked(touchstone, touchstone.every(table))}

    def some(count: int, role: str) -> Functions:
        if count == 0:
            return Boxes(0, {})
        return _checked(touchstone, touchstone.draw(table, count, stream(seed, name, role)))

    fresh = _checked(touchstone, touchstone.fresh(table, FRESH_COUNT, stream(seed, name, "fresh")))
    if touchstone.count == "all":
        return {"train": _checked(touchstone, touchstone.every(table)), "fresh": fresh}
    count, spare = family.counts(table) if touchstone.count is None else (touchstone.count, 0)
    if touchstone.count is None and _cost(fresh) > _COMPILED_COST:
        count, spare = min(count, GENERAL_COUNT), min(spare, GENERAL_SPARE)
    roles = {"train": some(count, "train"), "fresh": fresh}
    if spare:
        roles["spare"] = touchstone.spare(table, spare, stream(seed, name, "spare"))
    return roles


def _cost(functions: Functions) -> float:
    """The batch's own, or that of its costliest part if that is less."""
    return min(functions.cost, max((part.cost for part, _ in functions.parts()), default=0))


def _checked(touchstone: Touchstone, functions: Functions) -> Functions:
    if not isinstance(functions, Functions):
        raise PluginError(f"the touchstone {touchstone.name} must return tdl.api.Functions")
    if len(functions) > MOST_FUNCTIONS:
        message = (
            f"{touchstone.name} has {len(functions):,} functions; the limit is {MOST_FUNCTIONS:,}"
        )
        raise SpecError(message, hint="give `count` a number")
    return functions
