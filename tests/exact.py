"""Small tables with nulls, and models that hold them exactly: one narrow component a row."""

import duckdb
import numpy as np
import pandas as pd

from tdl.density import Density
from tdl.format.about import About
from tdl.io.writing import decode
from tdl.model.categorical import Categorical
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import Warp
from tdl.schema.columns import Column

# Each column, with the number of its steps or levels. `w` and `ts` have too many steps to list.
COLUMNS = [
    (Column("n", "integer", step=1.0, origin=-4.0, gaps=True), 12),
    (Column("k", "integer", step=1.0, origin=1.0), 4),
    (Column("x", step=0.25, origin=-2.0, gaps=True), 24),
    (Column("w", "integer", step=1.0), 9000),
    (Column("g", "category", levels=("a", "ab", "B_c", "it's", "50%"), gaps=True), 5),
    (Column("h", "category", levels=("a", "z")), 2),
    (Column("b", "category", levels=(False, True), gaps=True), 2),
    (Column("c", "category", levels=(1, 2, 10)), 3),
    (Column("d", "date", step=1.0, origin=19_700.0, gaps=True), 120),
    (Column("e", "date", step=1.0, origin=19_700.0), 120),
    (Column("ts", "datetime", step=1 / 1440, origin=19_720.0, gaps=True), 9000),
]


def exact_model(rows, seed, columns=COLUMNS):
    """A density, and the frame of the rows that it holds."""
    rng, factors, cells = np.random.default_rng(seed), [], []
    for column, count in columns:
        codes, gaps = rng.integers(count, size=rows), (rng.random(rows) < 0.2) & column.gaps
        if column.numeric:
            missing = 1.0 * gaps if column.gaps else None
            widths = np.full(rows, 0.01)
            factors.append(Numeric(column, Warp.linear(0.0, 1.0), 1.0 * codes, widths, missing))
        else:
            states = np.where(gaps, count, codes)
            factors.append(Categorical(column, np.eye(column.state_count)[:, states]))
        cells.append(np.where(gaps, np.nan, column.grid(1.0 * codes) if column.numeric else codes))
    mixture = Mixture(Components(tuple(factors)), np.full(rows, 1 / rows))
    return Density(mixture, About("by hand", rows, rows)), decode(
        np.array(cells).T, mixture.columns
    )


def database(frame):
    """The frame as the table `t`."""
    connection = duckdb.connect(config={"threads": 1})
    dates = ", ".join(f"{name}::DATE AS {name}" for name in "de" if name in frame)
    connection.register("frame", frame)
    connection.execute(
        f"CREATE TABLE t AS SELECT * {f'REPLACE ({dates})' * bool(dates)} FROM frame"
    )
    return connection


def assert_same(found, expected, tolerance=1e-8):
    """Cell by cell, in order. Times are compared in days."""
    assert found.shape == expected.shape
    for (_, own), (_, other) in zip(found.items(), expected.items(), strict=True):
        assert own.isna().tolist() == other.isna().tolist()
        own, other = own.dropna(), other.dropna()
        if own.dtype.kind == "M":
            apart = (pd.DatetimeIndex(own) - pd.DatetimeIndex(other)).total_seconds()
            assert np.all(np.abs(apart) <= 1 + tolerance * 100 * 86_400)
        elif own.dtype.kind in "fi":
            own, other = own.to_numpy(float), other.to_numpy(float)
            scale = max(1, np.abs(other).max(initial=0))
            np.testing.assert_allclose(own, other, atol=tolerance * scale, rtol=0)
        else:
            assert own.tolist() == other.tolist()
