"""Every compiled loop against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from strategies import compiled, density, draw_rows, events, mixture, mixtures
from tdl.events.binding import Binder
from tdl.events.events import Events
from tdl.events.halfspaces import Halfspaces
from tdl.events.sums import Sums
from tdl.language.parser import parse_event
from tdl.model import normal, scoring
from tdl.model.clauses import Ranges
from tdl.model.searching import ranks


def both(job):
    with compiled(False):
        plain = job()
    with compiled(True):
        return plain, job()


def test_gaussian_quantiles_and_their_inverse():
    rng = np.random.default_rng(0)
    tails = 2.0 ** -rng.uniform(1, 53, 3000)
    shares, named = np.r_[tails, 1 - tails, 0.5], rng.integers(2, size=6001)
    centres, widths = np.array([0.0, 3.0]), np.array([1.0, 0.5])
    plain, fast = both(lambda: normal.scores(shares, named, centres, widths))
    np.testing.assert_array_equal(plain, fast)
    np.testing.assert_allclose(fast, centres[named] + widths[named] * ndtri(shares), 0, 1e-10)
    plain, fast = both(lambda: normal.cdf(ndtri(shares)))
    np.testing.assert_array_equal(plain, fast)
    np.testing.assert_allclose(fast, ndtr(ndtri(shares)), 1e-9)


@given(st.lists(st.floats(allow_nan=False) | st.integers(0, 3), max_size=40), st.booleans())
def test_ranks_among_edges_of_any_spacing(edges, many):
    edges = np.sort(np.array(edges, float))
    near = np.r_[edges, np.nextafter(edges / 2, 0), -np.inf, np.inf]
    points = np.r_[near, np.linspace(-1, 4, 900 * many)]
    for found in both(lambda: ranks(edges, points)):
        np.testing.assert_array_equal(found, (edges <= points[:, None]).sum(axis=1))


@settings(max_examples=120)
@given(mixtures(most=5), st.sampled_from([1, 300]))
def test_log_densities(model, count):
    rows = draw_rows(model, count)
    rng = np.random.default_rng(0)
    numeric = np.array([column.numeric for column in model.columns])
    rows += rng.choice([0, np.nan, 0.03, -20], rows.shape, p=[0.94, 0.02, 0.02, 0.02]) * numeric
    plain, fast = both(lambda: scoring.log_density(model, rows))
    np.testing.assert_allclose(fast, plain, rtol=1e-7, atol=1e-9)


def test_a_table_that_is_too_large_is_made_in_parts(monkeypatch):
    model = mixture("walls", "integer", "inner atom")
    rows = draw_rows(model, 200)
    monkeypatch.setattr(scoring, "_TABLE_ENTRIES", 30)
    np.testing.assert_allclose(*both(lambda: scoring.log_density(model, rows)), atol=1e-9)


@settings(max_examples=40)
@given(mixtures(), st.data(), st.sampled_from([0, 1, 1024, 5000]))
def test_counts_and_masses_of_events(model, data, count):
    drawn = data.draw(st.lists(events(model, halfspaces=True), min_size=1, max_size=4))
    binder = Binder(model.columns)
    batch = Events([binder.event(parse_event(event.text)) for event in drawn], model.columns)
    rows, weights = draw_rows(model, count), np.random.default_rng(0).integers(9, size=count) / 4
    truth = np.array([event.holds(rows) for event in drawn], float)
    np.testing.assert_array_equal(batch.evaluate(rows).T, truth)
    for totals in both(lambda: batch.totals(rows, None)):
        np.testing.assert_array_equal(totals, truth.sum(axis=1))
    for totals in both(lambda: batch.totals(rows, weights)):
        np.testing.assert_array_equal(totals, truth @ weights)
    np.testing.assert_array_equal(*both(lambda: batch.integrate(model, 4096)[0]))


@pytest.mark.parametrize("weighted", [False, True])
def test_sums_of_several_columns_within_boxes(weighted):
    rng, count = np.random.default_rng(0), 2500
    rows = np.where(rng.random((1100, 4)) < 0.05, np.nan, rng.integers(20, size=(1100, 4)))
    weights = rng.integers(9, size=1100) / 4 if weighted else np.ones(1100)
    ends, box = np.sort(rng.integers(20, size=(2, 2, count)), axis=1) * 1.0, np.arange(count)
    clauses = {p: Ranges(box, *ends[p], box < 0) for p in (0, 1)}
    positions, origins = rng.choice([-1, 1, 3], count, p=[0.45, 0.1, 0.45]), {1: 2.0, 3: 5.0}
    inside = clauses[0].holds(rows[:, 0]) & clauses[1].holds(rows[:, 1])
    terms = np.nan_to_num(rows - [0, 2, 0, 5]).T[positions] * (positions >= 0)[:, None]
    sums = Sums(clauses, positions, origins)
    for totals in both(lambda: sums.totals(rows, weights if weighted else None)):
        np.testing.assert_array_equal(totals, np.r_[inside @ weights, inside * terms @ weights])


@pytest.mark.parametrize("per", [1, 3, 10, 97])
@pytest.mark.parametrize("spread", [0, 1, 3])
def test_halfspace_counts_with_ties_gaps_and_outliers(per, spread):
    rng = np.random.default_rng(per)
    rows = np.rint(rng.standard_t(2, (9000, 3)) * 3)
    rows[rng.random(rows.shape) < 0.02] = np.nan
    directions = rng.integers(-3, 4, (6, 2)).astype(float)
    thresholds = np.rint(spread * rng.standard_cauchy(6 * per - per // 2) ** spread)
    batch = Halfspaces((0, 2), np.array([1.0, -2.0]), directions, thresholds, per)
    projected = (rows[:, [0, 2]] - [1, -2]) @ directions[np.arange(len(batch)) // per].T
    weights = rng.integers(5, size=len(rows)).astype(float)
    for totals in both(lambda: batch.totals(rows, weights)):
        np.testing.assert_array_equal(totals, weights @ (projected <= thresholds))


@settings(max_examples=30)
@given(mixtures())
def test_a_seed_gives_the_same_rows_on_either_path(model):
    np.testing.assert_array_equal(*both(lambda: next(density(model).sample_encoded(300, seed=3))))
