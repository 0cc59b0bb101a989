import os
import socket
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from tdl.errors import DataError, TdlError
from tdl.io import batches, frames
from tdl.io.readers import delimited, parquet
from tdl.io.table_file import TableFile
from tdl.schema.declared import Category, Integer
from tdl.table import loading
from tdl.table.cluster import connect
from tdl.table.loading import load_table

ROWS, HELD = 40_000, 2000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", HELD)
    monkeypatch.setattr(batches, "BATCH_ROWS", 1500)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(parquet, "PART_ROWS", 5000)
    monkeypatch.setattr(frames, "PART_ROWS", 5000)


@pytest.fixture(scope="module")
def frame():
    """Sorted by x. Each other column has one late cell that a sample would hardly see."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": np.sort(random.normal(size=ROWS)),
            "count": random.poisson(5, ROWS).astype(float),
            "rating": random.integers(1, 6, ROWS).astype(float),
            "kind": random.choice(["a", "b"], ROWS),
            "holed": random.normal(size=ROWS),
            "w": random.integers(0, 3, ROWS) / 2,
        }
    )
    frame.iloc[-7, 1:] = [1.6, 9, "rare", np.nan, 1]
    return frame


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    frame.to_csv(folder / "t.csv", index=False)
    frame[:25_000].to_parquet(folder / "a.parquet", row_group_size=2500)
    frame[25_000:].to_parquet(folder / "b.parquet", row_group_size=2500)
    return folder


def sums(marker=None):
    """A counter of column sums. With `marker`, it ends the first worker that gets half way.

    The class is local so that it reaches the workers by value.
    """

    class Sums:
        def totals(self, values, weights):
            if marker and values[0, 0] > 0 and not marker.exists():
                marker.touch()
                os._exit(1)
            return np.nansum(values * weights[:, None], axis=0)

    return Sums()


@pytest.mark.parametrize("name", ["t.csv", "*.parquet", None])
def test_a_sampled_table_is_right_for_every_row(frame, folder, name):
    source = TableFile(folder / (name or "unread"), weights="w")
    table = load_table(source, frame=None if name else frame)
    _, count, rating, kind, holed = table.columns
    assert (count.kind, count.step) == ("real", 0.2)
    assert (rating.low, rating.high) == (1, np.inf)
    assert (kind.levels, kind.gaps, holed.gaps) == (("a", "b", "rare"), False, True)
    assert (len(table.values), table.rows) == (HELD, np.count_nonzero(frame.w))
    assert table.values[:, 0].mean() == pytest.approx(0, abs=0.1)
    coded = frame.assign(kind=frame.kind.map({"a": 0, "b": 1, "rare": 2})).fillna(0)
    expected = np.average(coded.drop(columns="w"), axis=0, weights=frame.w)
    assert table.means([sums()])[0] == pytest.approx(expected, abs=1e-12)


def test_the_sample_follows_the_seed(folder):
    first, again, other = (load_table(TableFile(folder / "*.parquet"), seed=s) for s in (1, 1, 2))
    assert np.array_equal(first.values, again.values, equal_nan=True)
    assert not np.array_equal(first.values, other.values, equal_nan=True)


def test_the_sample_is_unrelated_to_data_simulated_with_the_same_seed():
    table = load_table(None, frame={"u": np.random.default_rng(0).random(ROWS)}, seed=0)
    assert table.scan is not None
    assert table.values.mean() == pytest.approx(0.5, abs=0.05)


def test_few_rows_with_weight_are_held_whole(frame):
    table = load_table(None, frame=frame[["x"]], weights=np.arange(ROWS) % 100 == 0)
    assert table.scan is None
    assert np.array_equal(table.values[:, 0], frame.x[::100])


@pytest.mark.parametrize(
    ("name", "declared", "message"),
    [
        ("t.csv", {"count": Integer()}, "t.csv, row 39995, column 'count': '1.6' is not whole"),
        ("*.parquet", {"rating": Integer(max=5)}, "b.parquet, row 14994, column 'rating': 9"),
        ("*.parquet", {"kind": Category(("a", "b"))}, "row 14994, column 'kind': 'rare'"),
    ],
)
def test_a_late_bad_cell_is_named(folder, name, declared, message):
    with pytest.raises(DataError, match=message):
        load_table(TableFile(folder / name), declared=declared)


def test_a_cluster_counts_as_one_machine_does_even_if_a_worker_dies(folder, tmp_path, monkeypatch):
    source = TableFile(folder / "*.parquet", weights="w")
    # The workers keep the real batch size, and sums only agree to the last bit in equal batches.
    monkeypatch.setattr(batches, "BATCH_ROWS", ROWS)
    local = load_table(source, seed=3)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        remote = load_table(source, seed=3, client=client)
        assert remote.columns == local.columns
        assert np.array_equal(remote.values, local.values, equal_nan=True)
        assert np.array_equal(remote.means([sums()]), local.means([sums()]))
        with pytest.raises(DataError, match="row 14994, column 'count'"):
            load_table(source, declared={"count": Integer()}, client=client)
        (tmp_path / "d.csv").write_text("day\n01/02/2024\n13/02/2024\n")
        assert load_table(TableFile(tmp_path / "d.csv"), client=client).values[0, 0] == 19754
        monkeypatch.setitem(sys.modules, "only_here", plugin := ModuleType("only_here"))
        plugin.Counter = type("Counter", (), {"__module__": "only_here"})
        with pytest.raises(TdlError, match=r"a worker cannot run the pass.*only_here"):
            remote.means([plugin.Counter()])
        marker = tmp_path / "died"
        assert np.array_equal(remote.means([sums(marker)]), local.means([sums()]))
        assert marker.exists()


def test_an_unreachable_scheduler():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(TdlError, match="no Dask scheduler answers"), connect(address, 0.3):
            pass


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TdlError, match=r"tdl-density\[dask\]"), connect("unused"):
        pass
