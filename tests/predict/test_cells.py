"""Filled and explained cells, beside the listed rows of hand-built trees."""

import numpy as np
import pytest

import trees
from tdl.events import formulas
from tdl.events.expansion import as_boxes, expand
from tdl.model.scoring import log_density
from tdl.predict.filling import fill
from tdl.predict.oddness import Examiner
from tdl.query.view import View


def holed(mixture, count, share):
    rows = trees.drawn(mixture, count)
    return np.where(np.random.default_rng(0).random(rows.shape) < share, np.nan, rows)


def assert_summarises(found, column, cells, masses, sampled):
    """`found` is a value and its two ends. Where it was `sampled`, its levels are near enough."""
    value, low, high = found
    masses, slack = masses / masses.sum(), 0.02 if sampled else 1e-3
    if not column.numeric:
        shares = np.bincount(cells.astype(int), masses)
        assert (shares[int(value)], low) == pytest.approx((shares.max(), shares.max()))
        return
    mean = masses @ cells
    noise = 0.1 * np.sqrt(masses @ (cells - mean) ** 2) * sampled
    assert abs(value - mean) <= 0.52 * column.step + noise + 1e-9
    for end, level in ((low, 0.025), (high, 0.975)):
        near = 1e-9 * (1 + abs(end))
        assert masses[cells < end - near].sum() - slack <= level
        assert level <= masses[cells <= end + near].sum() + slack


def condition(mixture, rows, positions):
    """One box: a number is at least its lower third, and a label is not the first."""
    tests = [
        formulas.InRange(p, low=np.nanquantile(rows[:, p], 0.3, method="lower") - column.step / 2)
        if (column := mixture.columns[p]).numeric
        else formulas.InSet(p, frozenset(range(1, len(column.levels))))
        for p in positions
    ]
    union = expand(event := formulas.every(*tests), mixture.columns)
    return event, as_boxes([union], mixture.columns).clauses


@pytest.mark.parametrize(("seed", "given"), [(0, ()), (3, ()), (3, (0, 2))])
@pytest.mark.parametrize("name", trees.GRIDS)
def test_a_filled_cell_summarises_the_rows_that_agree_with_its_own(name, seed, given):
    mixture = trees.tree(name, seed)
    (every, masses), rows = trees.listed(mixture), holed(mixture, 25, 0.3)
    event, within = condition(mixture, trees.drawn(mixture, 200), given)
    if given:
        every, masses = (own[formulas.holds(event, every)] for own in (every, masses))
        whole = trees.drawn(mixture, 200)
        rows = np.where(np.isnan(rows), np.nan, whole[formulas.holds(event, whole)][:25])
    found, checked = np.array(fill(mixture, rows, np.isnan(rows), within)), 0
    for row, position in zip(*np.nonzero(np.isnan(rows)), strict=True):
        agree = (np.isclose(every, rows[row]) | np.isnan(rows[row])).all(axis=1)
        agree &= ~np.isnan(every[:, position])
        rule = mixture.components.rule(position)
        sampled = bool(rule) and type(rule).__name__ != "Lookup"
        if not agree.any():
            assert np.isnan(found[0, row, position])
        elif not (sampled and seed == 0 and np.isnan(rows[row, list(rule.positions)]).sum() > 1):
            own = every[agree, position], masses[agree].sum(axis=1)
            assert_summarises(found[:, row, position], mixture.columns[position], *own, sampled)
            checked += 1
    assert checked > 5


@pytest.mark.parametrize("name", trees.REALS)
def test_intervals_hold_the_models_own_cells(name):
    mixture = trees.tree(name, 1)
    truth, rows = trees.drawn(mixture, 1500), holed(mixture, 1500, 0.25)
    hidden = np.isnan(rows) & ~np.isnan(truth) & [c.numeric for c in mixture.columns]
    values, low, high = (own[hidden] for own in fill(mixture, rows, hidden, {}))
    near = 1e-13 * (1 + np.abs(values))
    assert 0.93 < np.mean((low - near <= truth[hidden]) & (truth[hidden] <= high + near)) < 0.995
    errors = values - truth[hidden]
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors))


@pytest.mark.parametrize("name", ["no rule", "lookup", "chain with gaps", "real pair", "reals"])
def test_the_evidence_against_a_cell_is_a_ratio_of_scores(name):
    mixture = trees.tree(name, 1)
    examiner, rows = (
        Examiner(View(mixture, tuple(range(len(mixture.columns)))), {}),
        holed(mixture, 40, 0.1),
    )
    each, _ = examiner._evidence(rows)
    for position, column in enumerate(mixture.columns):
        own, rest = ~np.isnan(rows[:, position]), rows.copy()
        rest[:, position] = np.nan
        given = log_density(mixture, rows) - log_density(mixture, rest)
        given += np.log(column.step or 1) * bool(mixture.components.rule(position))
        wanted = examiner._if_wrong(rows, position) - given
        np.testing.assert_allclose(each[own, position], wanted[own], atol=1e-6)
