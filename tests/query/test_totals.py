"""Counts and sums are of the rows in every condition."""

import pytest

import tdl
from strategies import POPULATION, density, mixture
from tdl.density import from_bytes


@pytest.fixture(scope="module")
def model():
    return density(mixture("smooth", "category", "integer", gaps=[0]))


@pytest.mark.parametrize("event", ["x0 > 0.3", "x0 > 0.3 or x2 != 1", "x0 > x2"])
def test_a_count_is_of_the_rows_in_both(model, event):
    both = POPULATION * model.ask(f"P(({event}) and x1 = red)")
    saved = from_bytes(model.given("x1 = red").to_bytes())
    assert model.ask(f"count({event} | x1 = red)") == pytest.approx(both)
    assert saved.ask(f"count({event})") == pytest.approx(both, rel=2e-3)


def test_a_sum_is_the_mean_times_the_cells_that_are_present(model):
    mean, count = model.ask(["mean(2 * x0 + 1 | x2 > 0)", "count(x0 is not missing and x2 > 0)"])
    assert model.ask("sum(2 * x0 + 1 | x2 > 0)") == pytest.approx(mean * count)
    assert model.given("x2 > 0").ask("sum(2 * x0 + 1)") == pytest.approx(mean * count)


def test_no_rows_have_a_count_and_a_sum_of_zero(model):
    assert not model.ask(["count(x0 > 0 | x2 = 0.5)", "sum(x0 | x2 = 0.5)"]).any()
    assert model.given("x0 = 0.7").ask("count(x2 > 0)") == 0


def test_sql_spellings_mean_the_same(model):
    sql = "P(NOT x0 IS NULL AND x1 <> red OR x2 NOT BETWEEN 0 AND 1 OR x0 is null)"
    own = "P(not x0 is missing and x1 != red or x2 not between 0 and 1 or x0 is missing)"
    assert model.ask(sql) == pytest.approx(model.ask(own))


def test_a_known_sum_needs_a_population():
    with pytest.raises(tdl.SpecError, match="a known sum needs the size of the population"):
        tdl.parse("known sum(x) = 3")
