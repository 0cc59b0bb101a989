import itertools
import json
import zlib

import numpy as np
import pandas as pd
import pytest

from tdl.density import Density, from_bytes
from tdl.format.about import About
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, intersected
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.schema import kinds
from tdl.schema.columns import Column
from tdl.table import loading, profiling, survey
from tdl.table.encoding import encode
from tdl.table.loading import load_table
from tdl_touchstones.boxes import BoxClass


class LevelCounts:
    def __init__(self, column):
        self.levels = len(column.levels)

    def totals(self, values, weights):
        return np.bincount(values[:, 0].astype(int), weights, self.levels).astype(float)


def test_the_commonest_labels_keep_their_names(monkeypatch):
    monkeypatch.setattr(kinds, "MOST_LEVELS", 3)
    labels = ["(other)"] * 9 + ["z"] * 8 + ["b"] * 7 + ["c", "d", "e", "f"] * 2 + [None]
    table = load_table(None, frame={"g": labels})
    (column,) = table.columns
    assert (column.levels, column.pooled) == (("(other)", "b", "z", "((other))"), 4)
    assert np.bincount(column.states(table.values[:, 0])).tolist() == [9, 7, 8, 8, 1]
    values, notes = encode({"g": ["z", "d", "never seen"]}, table.columns)
    assert (values.ravel().tolist(), notes) == ([2, 3, 3], ())


def test_the_labels_that_a_sample_misses_are_estimated(monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", 4000)
    for module in (profiling, survey):
        monkeypatch.setattr(module, "MOST_COUNTED", 100)
    codes = np.random.default_rng(0).permutation(40_000)
    frame = {"g": [f"g{n % 5000}" for n in codes], "key": [f"k{n}" for n in codes]}
    table = load_table(None, frame=frame)
    (column,) = table.columns
    assert list(table.left_out) == ["key"] and not column.gaps
    assert len(column.named_levels) + column.pooled == pytest.approx(5000, rel=0.1)
    counts = table.means([LevelCounts(column)])[0] * table.total
    assert counts[-1] == pytest.approx(8 * (5000 - len(column.named_levels)))


def test_sentences_are_left_out_even_if_they_repeat():
    texts = [f"{n} " + "some words of a remark " * 5 for n in range(300)] * 3
    assert list(load_table(None, frame={"remark": texts, "x": [0, 1, 2] * 300}).left_out) == [
        "remark"
    ]


@pytest.mark.parametrize("held", [400_000, 3000])
def test_a_table_pools_down_to_a_size(monkeypatch, held):
    monkeypatch.setattr(loading, "HELD_ROWS", held)
    random = np.random.default_rng(0)
    names = np.array([f"{n:x}." for n in random.integers(2**40, size=800)])
    frame = pd.DataFrame({"g": names[random.zipf(1.3, 9000) % 800], "s": ["a"] * 8999 + ["b"]})
    table = load_table(None, frame=frame)
    assert table.pooled(10**6) is table
    smaller = table.pooled(500)
    large, small = smaller.columns
    assert small == table.columns[1]
    assert 450 < len(zlib.compress(json.dumps([large.levels, small.levels]).encode())) < 550
    assert len(large.named_levels) + large.pooled == frame.g.nunique()
    truth = frame.g.value_counts()
    assert set(truth.index[:10]) <= set(large.levels)
    named = truth[list(large.named_levels)].tolist()
    counts = smaller.means([LevelCounts(large)])[0] * 9000
    assert counts == pytest.approx([*named, 9000 - sum(named)])
    assert len(table.pooled(most=20).columns[0].levels) == 21


@pytest.fixture(scope="module")
def pooled_density():
    """Four labels share the last level, whose mass is 0.2 where s = u and 0.6 where s = v."""
    g = Column("g", "category", levels=("a", "b", "(other)"), pooled=4, gaps=True)
    factors = (
        Categorical(g, np.array([[0.4, 0.1], [0.3, 0.1], [0.2, 0.6], [0.1, 0.2]])),
        Categorical(Column("s", "category", levels=("u", "v")), np.eye(2)),
    )
    density = Density(Mixture(Components(factors), np.array([0.5, 0.5])), About("kde", 10, 10))
    return from_bytes(density.to_bytes())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("P(g = x)", 0.1),
        ("P(g != x)", 0.75),
        ("P(not g = x)", 0.9),
        ("P(g in (x, y, a))", 0.45),
        ("P(g not in (x, y, a))", 0.4),
        ("P(g = x and g = y)", 0),
        ("P(g = x or g = x and s = u)", 0.1),
        ("P(g = x and s = u or g = y and s = v)", 0.025 + 0.075),
        ('P(g = "(other)")', 0.4),
        ('P(g = "(other)" and g != x)', 0.3),
        ("P(g in (p, q, r, t, w))", 0.4),
        ("P(s = v | g = x)", 0.75),
        ("P(g = x | g != a)", 0.1 / 0.6),
        ("P(g = y | g != x)", 0.1 / 0.75),
    ],
)
def test_a_label_without_a_name_has_its_share_of_the_pool(pooled_density, query, expected):
    assert pooled_density.ask(query) == pytest.approx(expected, abs=1e-6)


def test_a_condition_on_a_pooled_label_holds_in_a_batch(pooled_density):
    given = pooled_density.given("g in (x, b)")
    assert given.ask(["P(g = b)", "P(g != b)"]) == pytest.approx([2 / 3, 1 / 3], abs=1e-6)


@pytest.mark.parametrize("levels", [1, 5, 90])
def test_sets_of_levels_agree_with_their_matrix(levels):
    random = np.random.default_rng(levels)
    chosen, missing = random.random((40, levels)) < random.random((40, 1)), random.random(40) < 0.3
    states, box = np.column_stack([chosen, missing]), np.arange(40)
    column = Column("g", "category", levels=tuple(range(levels)))
    cells, masses = np.r_[np.arange(levels), np.nan], random.random((levels + 1, 3))
    for choices in (
        Choices(box, chosen, missing),
        Choices.listing(column, box, *np.nonzero(chosen), missing),
    ):
        assert np.array_equal(choices.holds(cells), states)
        assert np.array_equal(choices.entries(), np.nonzero(states))
        assert np.array_equal(choices.complements()[0].states, ~states)
        assert choices.masses(masses) == pytest.approx(states @ masses)
        clause, edge = choices.edges()
        for row, state in itertools.product(range(40), range(levels + 1)):
            cell = np.inf if state == levels else state
            assert np.count_nonzero(cell <= edge[clause == row]) % 2 == states[row, state]
        both = intersected(choices.take(box[:20], box[:20]), choices.take(box[20:], box[:20]))
        assert np.array_equal(both.states, states[:20] & states[20:])


def test_boxes_count_the_rows_whose_labels_they_list():
    table = load_table(
        None, frame={"g": [f"g{n % 300}" for n in range(900)], "x": np.arange(900) % 7}
    )
    boxes = BoxClass().draw(table, 500, np.random.default_rng(0))
    assert boxes.anchors == boxes.clauses[0].sets.sizes().max() + 2 == 18
