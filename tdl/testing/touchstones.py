"""What every touchstone class must do."""

import pickle
from dataclasses import replace
from typing import cast

import numpy as np

from tdl.arrays import Floats
from tdl.events.functions import Functions
from tdl.model import qmc
from tdl.model.components import Components
from tdl.plugin.contracts import DrawnTouchstone, Touchstone
from tdl.table.table import Table
from tdl.testing.cases import Cases, expect, fitted, seeded

COUNT = 30
POINTS = 2**13


def evaluates(touchstone: Touchstone, cases: Cases) -> None:
    """Values are finite, each row's are its own, and the rows are left as they were."""
    for table, functions in _drawn(touchstone, cases):
        rows = _probes(table)
        given = rows.copy()
        values = functions.checked(given)
        expect(np.array_equal(given, rows, equal_nan=True), "evaluate changed the rows")
        few = functions.checked(rows[:3])
        expect(np.allclose(few, values[:3]), "a row's values depend on the other rows")
        weights = seeded().random(len(rows))
        totals = functions.totals(rows, weights)
        expect(np.allclose(totals, weights @ values), "totals disagrees with evaluate")
        counted = np.isin(values[:, functions.counts()], (0, 1)).all()
        expect(counted, "a function that is declared an indicator is neither 0 nor 1")


def spare(touchstone: Touchstone, cases: Cases) -> None:
    """The spare functions are a batch too, whose totals are those of its values."""
    for table, _ in _drawn(touchstone, cases) if isinstance(touchstone, DrawnTouchstone) else ():
        functions = cast(DrawnTouchstone, touchstone).spare(table, COUNT, seeded())
        expect(isinstance(functions, Functions), "spare must return tdl.api.Functions")
        totals = functions.totals(table.values, table.shares)
        same = np.allclose(totals, table.shares @ functions.checked(table.values))
        expect(same, "the spare functions' totals disagree with evaluate")


def bounded(touchstone: Touchstone, cases: Cases) -> None:
    """No value leaves the declared `bounds`, on which the report's bound rests."""
    for table, functions in _drawn(touchstone, cases):
        values = functions.checked(_probes(table)).astype(float)
        low, high = functions.bounds
        expect(
            low - 1e-9 <= values.min() and values.max() <= high + 1e-9,
            f"values run from {values.min():g} to {values.max():g}, but bounds is {(low, high)}",
        )


def reads_what_it_needs(touchstone: Touchstone, cases: Cases) -> None:
    """Only the columns that `needs` names are read, since samples leave the others missing."""
    for table, functions in _drawn(touchstone, cases):
        needed = list(functions.needs(table.columns))
        rows = np.full_like(table.values, np.nan)
        rows[:, needed] = table.values[:, needed]
        same = np.allclose(functions.evaluate(rows), functions.evaluate(table.values))
        expect(same, "evaluate reads a column that `needs` leaves out")


def repeatable(touchstone: Touchstone, cases: Cases) -> None:
    """The same seed gives the same functions, also after the pickling that a cluster needs."""
    for table, functions in _drawn(touchstone, cases):
        values = functions.evaluate(table.values)
        again = _draw(touchstone, table).evaluate(table.values)
        expect(_same(again, values), "two draws from one seed differ: use only `rng`")
        copied = pickle.loads(pickle.dumps(functions)).evaluate(table.values)
        expect(_same(copied, values), "the functions change when they are pickled")


def closed_form(touchstone: Touchstone, cases: Cases) -> None:
    """Expectations agree with the means of rows sampled from each component."""
    for table, functions in _drawn(touchstone, cases):
        components = _components(table).take(slice(4))
        for index, claimed in enumerate(functions.expectations(components).T):
            values = functions.checked(_sampled(components, np.full(POINTS, index))).astype(float)
            # A rare event may miss the sample, which then shows no spread at all.
            allowed = (5 * values.std(axis=0) + 0.1) / np.sqrt(POINTS)
            errors = np.abs(claimed - values.mean(axis=0))
            worst = int(np.argmax(errors / allowed))
            expect(
                errors[worst] <= allowed[worst],
                f"the expectation of {functions.describe(worst, table.columns)} is given as "
                f"{claimed[worst]:.4g}, but sampling finds {values[:, worst].mean():.4g}",
            )


def solves(touchstone: Touchstone, cases: Cases) -> None:
    """A spec that matches the class reaches a verified optimum."""
    if isinstance(touchstone, DrawnTouchstone):
        touchstone = replace(touchstone, count=COUNT)
    text = "touchstone t = boxes\nmodel sv_mixture(bandwidth=0.5)\nminimize abs(t) + 0.01 * norm"
    for table, _ in _drawn(touchstone, cases):
        status = fitted(text, table, touchstones={"t": touchstone}).solution.status
        expect(status == "optimal", f"the solve was {status}")


RULES = (evaluates, spare, bounded, reads_what_it_needs, repeatable, closed_form, solves)


def _drawn(touchstone: Touchstone, cases: Cases) -> list[tuple[Table, Functions]]:
    return cases.accepted(lambda table: _draw(touchstone, table))


def _draw(touchstone: Touchstone, table: Table) -> Functions:
    if isinstance(touchstone, DrawnTouchstone):
        functions, count = touchstone.draw(table, COUNT, seeded()), COUNT
    else:
        functions, count = touchstone.every(table), None
    expect(isinstance(functions, Functions), "it must return tdl.api.Functions")
    expect(count in (None, len(functions)), f"it drew {len(functions)} functions, not {count}")
    return functions


def _components(table: Table, bandwidth: float = 0.5) -> Components:
    return fitted(f"model kde(bandwidth={bandwidth})", table).basis.components


def _sampled(components: Components, named: np.ndarray) -> Floats:
    positions = range(len(components.columns))
    return components.rows(named, qmc.uniforms(len(named), 0), positions)


def _probes(table: Table) -> Floats:
    """The rows, and others far from them, as a wide component would give."""
    wide = _components(table, 10)
    return np.vstack([table.values, _sampled(wide, np.arange(1024) % len(wide))])


def _same(first: Floats, second: Floats) -> bool:
    return np.array_equal(first, second, equal_nan=True)
