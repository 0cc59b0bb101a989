import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdl.errors import DataError, Span
from tdl.io.table_file import TableFile
from tdl.schema.declared import Category, Integer, Real
from tdl.table.coding import faults
from tdl.table.loading import load_table

INF = math.inf
random = np.random.default_rng(0)
NORMAL = random.normal(size=500)
AMOUNTS = np.where(random.random(500) < 0.8, 0, random.lognormal(3, 1, 500))
FIVE = [0.137, 1.618, math.e, math.pi, 7.389]

# values, then kind, step, low, high and atoms
CASES = {
    "continuous": (NORMAL, "real", 0, -INF, INF, ()),
    "no repeats": ([1, 2, 3, 4, 5], "integer", 1, -INF, INF, ()),
    "sparse": ([1, 20, 33, 470, 500], "real", 0, -INF, INF, ()),
    "whole": (np.rint(50 + 5 * NORMAL), "integer", 1, -INF, INF, ()),
    "tenths": (np.round(9 + NORMAL, 1), "real", 0.1, -INF, INF, ()),
    "quarters": (np.rint(20 * NORMAL) / 4, "real", 0.25, -INF, INF, ()),
    "fives": (5 * np.rint(5 * NORMAL) + 2, "integer", 5, -INF, INF, ()),
    "twelfths": (np.rint(9 * NORMAL) / 12, "real", 1 / 12, -INF, INF, ()),
    "too few for fives": ([11, 16, 16, 26], "integer", 1, -INF, INF, ()),
    "nearly thousands": ([0, 1000, 1000, 2001], "integer", 1, 0, INF, ()),
    "binary": ([0] * 99 + [1], "integer", 1, 0, 1, ()),
    "likert": (np.repeat([1, 2, 3, 4, 5], [12, 40, 90, 50, 15]), "integer", 1, 1, 5, ()),
    "counts": (np.repeat([0, 1, 2, 3, 4, 6], [30, 37, 20, 8, 3, 1]), "integer", 1, 0, INF, ()),
    "zero-inflated": (AMOUNTS, "real", 0, 0, INF, (0,)),
    "zero-inflated cents": (AMOUNTS.round(2), "real", 0, 0, INF, (0,)),
    "censored": (np.minimum(NORMAL, 1), "real", 0, -INF, 1, (1,)),
    "five values": (FIVE * 6, "real", 0, FIVE[0], FIVE[-1], tuple(FIVE)),
    "every row thrice": (np.tile(NORMAL[:80], 3), "real", 0, -INF, INF, ()),
}


def column_of(values, kind=None, **options):
    declared = {} if kind is None else {"v": kind}
    return load_table(None, frame={"v": values}, declared=declared, **options).columns[0]


@pytest.mark.parametrize("case", CASES)
def test_support(case):
    values, *expected = CASES[case]
    column = column_of(values)
    assert [column.kind, column.step, column.low, column.high, column.atoms] == expected


@pytest.mark.parametrize(("scale", "shift"), [(0.001, 0), (1000, 0), (1, 1.7e9)])
@pytest.mark.parametrize("case", CASES)
def test_support_follows_a_change_of_units(case, scale, shift):
    values, _, step, low, high, atoms = CASES[case]
    column = column_of(np.asarray(values) * scale + shift)
    if shift and case == "nearly thousands":
        low = -INF  # One row at zero is a bound only because it is zero.
    assert column.step == pytest.approx(step * scale, rel=1e-6)
    moved = np.array([low, high, *atoms]) * scale + shift
    assert [column.low, column.high, *column.atoms] == pytest.approx(moved, rel=1e-12)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.round(4000 + NORMAL, 1), np.float32),
        (np.minimum(NORMAL, 0.1).round(6), np.float32),
        (np.rint(128 + 40 * NORMAL).clip(0, 255), np.uint8),
    ],
)
def test_precision_does_not_matter(values, dtype):
    narrow, wide = (load_table(None, frame=v) for v in (values.astype(dtype), values))
    assert narrow.columns == wide.columns
    assert np.array_equal(narrow.values, wide.values)


@given(
    st.lists(st.floats(allow_infinity=False), min_size=1, max_size=8)
    | st.lists(st.integers(-5000, 5000), min_size=1, max_size=8),
    st.sampled_from([1, 0.1, 1 / 3, 0.001]),
    st.integers(1, 7),
)
def test_every_row_lies_in_the_inferred_support(values, scale, repeats):
    values = np.repeat([*values, 1.0], repeats) * scale
    table = load_table(TableFile("unread", keep_totals=True), frame=values)
    assert not faults(table.values[:, 0], table.columns[0])
    slack = 1.1e-3 * table.columns[0].step
    assert table.values[:, 0] == pytest.approx(values, abs=slack, nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_the_largest_numbers_do_not_overflow():
    assert column_of(np.linspace(1e308, 1.7e308, 40)).low == -INF


def test_zero_bounds_values_that_crowd_it():
    assert column_of(np.exp(NORMAL)).low == 0
    assert column_of(1 + np.random.default_rng(1).pareto(1.2, 2000)).low == 0
    assert column_of(10 + NORMAL).low == -INF


def test_constants():
    assert column_of([7] * 5).describe() == "integer(min=7, max=7)"
    assert column_of([2.5]).atoms == (2.5,)


def test_plain_infers_nothing():
    column = column_of([0, 0, 0, 1, 1, 1], plain=True)
    assert (column.describe(), column.atoms) == ("real", ())


def test_declarations_are_kept():
    assert column_of([0, 0, 0, 1, 2], Real()).atoms == (0,)
    assert column_of([0, 0, 0, 1, 2], Real()).describe() == "real"
    assert column_of([3, 9], Integer(min=0)).describe() == "integer(min=0)"
    assert column_of([0.5, 2.5], Real(min=0, step=1)).low == 0.5
    assert column_of([200, 0, 100], Category()).levels == (0, 100, 200)
    assert column_of(["a", "b"], Category(("c", "b", "a"))).levels == ("c", "b", "a")


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ([1, 1.6], Integer(), "row 2, column 'v': 1.6 is not whole"),
        ([1, -2], Real(min=0), "row 2, column 'v': -2 is below its minimum of 0"),
        ([1, 2, 9], Integer(max=5), "row 3, column 'v': 9 is above"),
        ([0.5, 1, 1.2], Real(step=0.5), "row 3, column 'v': 1.2 is off its step"),
        (["a", "z"], Category(("a",)), "row 2, column 'v': 'z' is not among"),
        (["a", "z"], Real(), "row 1, column 'v': 'a' is not a number"),
        ([1.5, 2.5, "oops", 3.5], None, "row 3, column 'v': 'oops' is not a number"),
        ([1, INF], None, "row 2, column 'v': inf is infinite"),
        ([], None, "no rows"),
        ([None, None], None, "no column to model .'v': it has no values"),
    ],
)
def test_bad_cells_are_named(values, kind, message):
    with pytest.raises(DataError, match=message):
        column_of(values, kind)


def test_unusable_columns_are_left_out_with_a_reason():
    rows = np.arange(500)
    frame = {
        "number": rows + 1,
        "customer_id": rows * 7 + 3,
        "clock": [f"{n % 24}:{n // 24:02}" for n in rows],
        "day": [f"Mar-{n % 28 + 1:02}" for n in rows],
        "remark": [f"remark {n}" if n < 40 else None for n in rows],
        "town": [f"t{n // 2}" for n in rows],
        "nothing": [np.nan] * 500,
        "lists": [[n] for n in rows],
        "even": np.linspace(0, 1, 500),
        "year": rows + 1500,
    }
    frame = pd.DataFrame(frame)
    table = load_table(None, frame=frame)
    assert [column.name for column in table.columns] == ["town", "even", "year"]
    words = ["identifies", "identifies", "times of day", "dates=", "hardly", "no values", "single"]
    assert all(word in why for word, why in zip(words, table.left_out.values(), strict=True))
    declared = {"town": None, "number": None, "day": Category()}
    named = load_table(None, frame=frame, declared=declared, only=True)
    assert [len(column.levels) for column in named.columns] == [250, 0, 28]
    with pytest.raises(DataError, match="'day' cannot be modelled: its dates need their format"):
        load_table(None, frame=frame, declared={"day": None}, only=True)


def test_codes_are_categories_with_a_note():
    table = load_table(None, frame={"children": ["0", "1", "2", "3+"] * 5})
    assert table.columns[0].levels == ("0", "1", "2", "3+")
    assert "'3+'" in table.notes[0]


@pytest.mark.parametrize("labels", [("<38", ">38"), ("0", "1", ">=2"), ("<=50", ">50")])
def test_repeated_ranges_are_labels(labels):
    table = load_table(None, frame={"band": list(labels) * 5})
    assert set(table.columns[0].levels) == set(labels)


MIXED = {"n": [3, None, 3, 5], "flag": [True, False, None, True], "s": ["b", "a", None, "NA"]}


@pytest.mark.parametrize(
    "convert",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda d: pd.DataFrame(d).convert_dtypes()],
)
def test_every_kind_of_frame_gives_the_same_table(convert):
    table = load_table(None, frame=convert(MIXED))
    assert [column.levels for column in table.columns] == [(), (False, True), ("NA", "a", "b")]
    assert table.columns[1].levels[0] is False
    assert all(column.gaps for column in table.columns)
    expected = [[3, 1, 2], [np.nan, 0, 1], [3, np.nan, np.nan], [5, 1, 0]]
    assert np.array_equal(table.values, expected, equal_nan=True)


def test_a_categorical_of_numbers_is_a_category():
    frame = pd.DataFrame({"c": pd.Categorical([10, 9, 10], categories=[10, 9, 8])})
    assert load_table(None, frame=frame).columns[0].levels == (9, 10)


def test_names():
    array = NORMAL.reshape(-1, 2)

    def names(frame, *declared, only=True):
        table = load_table(None, frame=frame, declared=dict.fromkeys(declared), only=only)
        return [column.name for column in table.columns]

    assert names(array, only=False) == ["x1", "x2"]
    assert names(array, "b", "a") == ["b", "a"]
    swapped = load_table(None, frame=array, declared={"x2": None, "x1": None}, only=True)
    assert np.array_equal(swapped.values, array[:, ::-1])
    assert names({" Price ": NORMAL, "b": NORMAL}, "price", only=False) == ["price", "b"]
    with pytest.raises(DataError, match="more than one column named 'AB'"):
        names({"Ab": NORMAL, "ab": NORMAL}, "AB")
    span = Span("s.tdl", 2, 8, 4, "column prce")
    with pytest.raises(DataError, match="did you mean 'price'") as caught:
        load_table(None, frame={"price": NORMAL}, declared={"prce": None}, spans={"prce": span})
    assert caught.value.span == span


def test_whole_weights_infer_as_repeated_rows_and_zeros_drop_out():
    values, weights = np.array([0.0, 1, 2, 3, 9.5]), np.array([30, 20, 6, 1, 0])
    table = load_table(TableFile("unread", weights="W"), frame={"v": values, "w": weights})
    assert table.columns == (column_of(np.repeat(values, weights)),)
    assert (table.rows, table.total, table.weights.tolist()) == (4, 57, [30, 20, 6, 1])
    assert load_table(None, frame={"v": values}, weights=weights).columns == table.columns
    assert (values[-1], weights[-1]) == (9.5, 0)


def test_survey_weights_make_no_atoms():
    column = column_of(NORMAL, weights=np.rint(300 * np.exp(NORMAL)))
    assert (column.describe(), column.atoms) == ("real", ())


@pytest.mark.parametrize("bad", [-1, np.nan, INF])
def test_a_bad_weight_is_refused_by_row(bad):
    with pytest.raises(DataError, match=r"row 2, .* is not a weight"):
        column_of([1, 2, 3], weights=[1, bad, 1])


def test_reweighted():
    table = load_table(None, frame=[1.0, 2.0, 4.0]).reweighted(np.array([3.0, 0, 1]))
    assert (table.values.tolist(), table.shares.tolist()) == ([[1], [4]], [0.75, 0.25])
    assert (table.rows, table.total) == (2, 4)


def test_too_many_columns():
    with pytest.raises(DataError, match="1,001 columns"):
        load_table(None, frame=np.ones((2, 1001)))
