"""Random dashboards in SQL, and their errors against DuckDB, made without any of tdl's code."""

import io

import duckdb
import numpy as np
import pandas as pd

MOST_GROUPS, LEAST_ROWS = 60, 30
EXPRESSIONS = {
    "stddev": "stddev({x})",
    "sum of a product": "sum({x}::DOUBLE * {y})",
    "average of a product": "avg({x}::DOUBLE * {y})",
    "sum of a CASE": "sum(CASE WHEN {test} THEN {x} ELSE 0 END)",
    "average of a CASE": "avg(CASE WHEN {test} THEN 1 ELSE 0 END)",
    "ratio of sums": "sum({x}) / nullif(sum({y}), 0)",
}


def database(frame, copies=1, threads=1):
    """The frame, repeated, as the table `t`."""
    connection = duckdb.connect(config={"threads": threads})
    connection.register("frame", frame)
    connection.execute(f"CREATE TABLE t AS SELECT frame.* FROM range({copies}), frame")
    return connection


def _literal(value):
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


class Dashboards:
    """Each panel has a key, a number and one or two filters, whose values change with each use."""

    def __init__(self, frame, count, seed=0):
        self.frame, self.rng, sizes = frame, np.random.default_rng(seed), frame.nunique()
        self.few = [name for name in frame if 1 < sizes[name] <= MOST_GROUPS]
        numbers = [name for name in frame if frame[name].dtype.kind in "iuf" and sizes[name] > 12]
        self.numbers, self.cells = numbers, {name: frame[name].dropna() for name in frame}
        self.panels = [self._panel() for _ in range(count)]

    def _panel(self):
        rng, frame = self.rng, self.frame
        # A table of numbers alone is grouped in buckets.
        key = rng.choice(self.few if len(self.few) > 1 else self.numbers)
        number = rng.choice([name for name in self.numbers if name != key])
        others = sorted({*self.few, *self.numbers} - {key})
        text = f'"{key}"'
        if key not in self.few:
            width = float(f"{np.ptp(frame[key].quantile([0.01, 0.99])) / 10:.1g}")
            text = f"floor({text} / {width})"
        return text, number, rng.choice(others, rng.integers(1, 3), replace=False)

    def _filter(self, name):
        cells = self.cells[name]
        low, high = sorted(cells.iloc[self.rng.integers(len(cells), size=2)].tolist())
        if name in self.numbers:
            return f'"{name}" BETWEEN {low} AND {high}'
        return f'"{name}" = {_literal(low if self.rng.random() < 0.5 else high)}'

    def queries(self, count, items="sum({x}) AS total, avg({x}) AS mean"):
        """Each panel in turn. In the `items`, y is another number and `test` another filter."""
        found = []
        for key, x, filters in (self.panels[n % len(self.panels)] for n in range(count)):
            parts = {"x": f'"{x}"'}
            if "{y}" in items or "{test}" in items:
                y, other = self.rng.choice(self.numbers), self.rng.choice(self.few + self.numbers)
                parts |= {"y": f'"{y}"', "test": self._filter(other)}
            found.append(
                f"SELECT {key} AS key, count(*) AS n, {items.format(**parts)} FROM t "
                f"WHERE {' AND '.join(map(self._filter, filters))} GROUP BY 1"
            )
        return found

    def statistics(self, head, count):
        """tdl's own queries of each panel's number under its filters, such as `mean({}`."""
        return [
            f"{head.format(f'`{x}`')} | {' and '.join(map(self._filter, filters[:1]))})".replace(
                '"', "`"
            )
            .replace("BETWEEN", "between")
            .replace(" AND ", " and ")
            for _, x, filters in (self.panels[n % len(self.panels)] for n in range(count))
        ]


def _keyed(result):
    keys = result.pop("key")
    keys = (keys.astype(float) + 0).map("{:.5g}".format) if keys.dtype.kind in "iufb" else keys
    return result.set_index(keys.astype(str).fillna("nan")).astype(float)


def true_answers(connection, queries):
    """Of the groups with enough rows."""
    answers = (_keyed(connection.execute(text).df()) for text in queries)
    return [own[own.n >= LEAST_ROWS] for own in answers]


def relative_errors(answer, queries, truths):
    """A row for each true group. One that `answer` does not list is wrong by all of its size."""
    pairs = zip(queries, truths, strict=True)
    errors = pd.concat(
        (_keyed(answer(text)).reindex(true.index).fillna(0) / true.replace(0, np.nan) - 1).abs()
        for text, true in pairs
    )
    return errors[["n", "total", "mean"]]


def coverage(density, queries, truths, names=("n", "total", "mean")):
    """The share of the true figures in the intervals. A group that is not listed misses."""
    held = []
    for text, true in zip(queries, truths, strict=True):
        found = _keyed(density.sql(text, interval=True)).reindex(true.index)
        for name in names:
            own, slack = true[name].dropna(), 1e-9 * true[name].abs().dropna()
            low, high = (found.loc[own.index, f"{name}_{end}"] for end in ("low", "high"))
            held += own.between(low - slack, high + slack).tolist()
    return np.mean(held)


def parquet_sample(frame, size, seed=0):
    """Answers from the most random rows that fit in this many bytes of zstd Parquet."""
    rows, low, high = frame.sample(frac=1, random_state=seed)[:100_000], 1, min(len(frame), 100_000)

    def fits(count):
        options = {"compression": "zstd", "compression_level": 19, "index": False}
        options |= {"write_statistics": False, "store_schema": False}
        sizes = []
        for dictionary in (False, True):
            rows[:count].to_parquet(file := io.BytesIO(), use_dictionary=dictionary, **options)
            sizes.append(file.tell())
        return min(sizes) <= size

    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    connection = database(rows[:low])

    def answer(text):
        result = connection.execute(text).df()
        return result.assign(n=result.n * len(frame) / low, total=result.total * len(frame) / low)

    return answer
