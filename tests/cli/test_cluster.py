"""`tdl solve --scheduler` on a cluster of two worker processes."""

import json
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster


@pytest.fixture(scope="module")
def address():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("bandwidth", ["0.4", "tune(0.01, 0.4, 30)"])
def test_a_cluster_gives_the_local_model(run, address, bandwidth):
    frame = pd.read_csv("shop.csv")
    frame[:25].to_parquet("part1.parquet")
    frame[25:].to_parquet("part2.parquet")
    Path("s.tdl").write_text(f'data "part*.parquet"\nmodel kde(bandwidth={bandwidth})')
    run("solve", "s.tdl", "-o", "here.tdlm")
    report = json.loads(run("solve", "s.tdl", "--scheduler", address, "--json").stdout)
    assert report["settings"]["bandwidth"] == 0.4
    assert Path("s.tdlm").read_bytes() == Path("here.tdlm").read_bytes()
