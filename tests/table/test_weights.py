import numpy as np
import pytest

import tdl
from tdl.io import frames
from tdl.table import loading
from tdl.table.loading import load_table
from tdl.table.spikes import spiking_steps

RANDOM = np.random.default_rng(0)


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def test_observations():
    x, large = RANDOM.normal(size=300), RANDOM.integers(100, 900, 300)
    assert load_table(None, frame=x).observations == 300
    assert load_table(None, frame=x, weights=np.full(300, 3)).observations == 900
    for survey in (large, large / 7):
        assert load_table(None, frame=x, weights=survey).observations == pytest.approx(kish(survey))


def test_large_counts_of_grouped_rows_are_frequencies():
    counts = RANDOM.integers(100, 900, 300)
    grouped = {"age": np.arange(300) // 3, "region": ["n", "s", "w"] * 100}
    assert load_table(None, frame=grouped, weights=counts).observations == counts.sum()
    asked = {"age": RANDOM.integers(100, size=300), "region": grouped["region"]}
    assert load_table(None, frame=asked, weights=counts).observations == pytest.approx(kish(counts))


def test_a_frequency_makes_a_spike():
    counts = np.where(np.arange(40) == 17, 200, 10)
    table = load_table(None, frame={"v": np.arange(40) + 5}, weights=counts)
    assert table.columns[0].grid(spiking_steps(table, 0)).tolist() == [22]


def test_heavy_rows_stay_in_a_sample(monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", 2000)
    monkeypatch.setattr(frames, "PART_ROWS", 9000)
    x, weights = RANDOM.normal(50, 10, 30_000), RANDOM.uniform(0.5, 1.5, 30_000)
    x[100:103], weights[100:103] = [500, 600, 700], 10_000
    table = load_table(None, frame=x, weights=weights)
    assert len(table.values) == 2000
    assert table.shares @ (table.values[:, 0] > 400) == pytest.approx(0.5, abs=0.02)
    assert table.observations == pytest.approx(kish(weights))


@pytest.mark.parametrize("family", ["kde", "sv_mixture"])
def test_kernels_on_frequencies_fit_as_on_repeated_rows(family):
    values, counts = np.array([0, 1, 2, 3, 4, 10]), np.array([300, 500, 150, 30, 15, 5])
    density = tdl.solve(tdl.parse(f"model {family}"), data={"x": values}, weights=counts).density
    assert density.ask(["P(x = 1)", "P(x <= 1)"]) == pytest.approx([0.5, 0.8], abs=0.02)


@pytest.mark.parametrize("family", ["kde", "sv_mixture"])
def test_positive_amounts_get_no_negative_mass(family):
    data = {"x": RANDOM.pareto(1.2, 200) + 1, "y": RANDOM.normal(size=200)}
    assert tdl.solve(tdl.parse(f"model {family}"), data=data).density.ask("P(x < 0)") == 0
