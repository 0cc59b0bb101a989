"""Choosing the cells and the junction tree for some facts, or refusing them as too large."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tdl.errors import SpecError
from tdl.events import formulas
from tdl.events.binding import Binder, LinearForm
from tdl.events.formulas import Below, Formula
from tdl.known.facts import Known
from tdl.known.flattest.cells import Cells
from tdl.known.flattest.junction import Junction, eliminate
from tdl.known.measures import Scope
from tdl.schema.columns import Column

MOST_CELLS = 2_000_000
# A column under a mean or a comparison is cut into the most of these that keep the tables small.
_PIECES, _SMALL = (256, 128, 64, 32, 16), 100_000


def junction_for(known: Sequence[Known], columns: Sequence[Column]) -> tuple[Junction, list[str]]:
    """The junction tree, and a note if its cells can only approach the flattest density."""
    binder, tests = Binder(columns), defaultdict[int, list[formulas.Test]](list)
    scopes: dict[Scope, Known] = {}
    # The columns whose density slopes, and whether only means make it so.
    sloping: dict[int, bool] = {}
    for fact in known:
        for event, averaged in _terms(fact, binder):
            scopes.setdefault(tuple(sorted({*formulas.positions(event), *averaged})), fact)
            sloping = dict.fromkeys(averaged, True) | sloping
            for test in formulas.tests(event):
                if isinstance(test, Below):
                    sloping |= dict.fromkeys(test.positions, False)
                else:
                    tests[test.position].append(test)
    coarse = [Cells.cut(column, tests[position]) for position, column in enumerate(columns)]
    for pieces in _PIECES if sloping else _PIECES[:1]:
        cells = [c.finer(pieces, sloping[p]) if p in sloping else c for p, c in enumerate(coarse)]
        buckets = eliminate(scopes, list(map(len, cells)))
        sizes = [math.prod(len(cells[position]) for position in bucket) for bucket in buckets]
        if sum(sizes) <= _SMALL:
            break
    if sum(sizes) > MOST_CELLS:
        raise _too_large(buckets[sizes.index(max(sizes))], sum(sizes), scopes, columns)
    stepped = [f"{columns[p].name} ({len(cells[p])})" for p in sloping if not cells[p].single]
    notes = [f"the density is flat within each of the pieces of {', '.join(stepped)}"]
    return Junction(cells, buckets), notes if stepped else []


def _terms(fact: Known, binder: Binder) -> Iterator[tuple[Formula, Scope]]:
    """Each event that the fact's bands read, with any column that is averaged over it."""
    condition, form = formulas.every(fact.condition, fact.summed), fact.subject
    yield condition, ()
    if not isinstance(form, LinearForm):
        yield formulas.Every((form, condition)), ()
    elif fact.fact.query.level is None:
        yield from ((condition, (position,)) for position in form.positions)
    else:
        top = binder.compare(form, "<=", fact.fact.value + fact.tolerance())
        bottom = binder.compare(form, "<", fact.fact.value - fact.tolerance())
        yield formulas.Every((top, bottom, condition)), ()


def _too_large(
    bucket: Scope, cells: int, scopes: dict[Scope, Known], columns: Sequence[Column]
) -> SpecError:
    names = ", ".join(columns[position].name for position in sorted(bucket)[:12])
    names += f" and {len(bucket) - 12} more" * (len(bucket) > 12)
    widest = max(scopes, key=lambda scope: len(set(scope) & set(bucket)))
    return SpecError(
        f"the facts tie {names} together, so the flattest density needs tables of "
        f"{cells:,} cells; the limit is {MOST_CELLS:,}",
        scopes[widest].fact.span,
        "leave out a table that closes a loop, merge some levels, or add a `data` line",
    )
