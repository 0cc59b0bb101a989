"""Other summaries of a table, each given a number of bytes and packed as tightly as tdl packs."""

import io

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.cluster import MiniBatchKMeans
from workloads import BoxQueries

SIMULATED = 1_000_000
# A column's quantile function takes 256 bytes, at two for each knot.
COLUMN_BYTES, KNOTS = 256, 128


def detied(values, rng):
    """Each repeated value spread evenly, halfway to its neighbours (at most a typical gap)."""
    values = np.array(values, float)
    for column in values.T:
        distinct, index, counts = np.unique(column, return_inverse=True, return_counts=True)
        gaps = np.diff(distinct)
        gaps = np.minimum(np.r_[gaps[0], gaps, gaps[-1]], np.median(gaps)) / 2
        column += rng.uniform(-gaps[index], gaps[index + 1]) * (counts[index] > 1)
    return values


def _bytes(rows):
    """As zstd Parquet, or as packed indexes into each column's values, whichever is less."""
    file = io.BytesIO()
    rows.to_parquet(
        file, compression="zstd", compression_level=19, index=False, write_statistics=False
    )
    distinct = rows.nunique().to_numpy()
    return min(file.tell(), np.log2(distinct).sum() * len(rows) / 8 + 2 * distinct.sum())


class RowSample:
    """As many random rows as fit."""

    def __init__(self, values, size, rng):
        rows = pd.DataFrame(rng.permutation(values)[: 8 * size]).rename(columns=str)
        fewest, most = 1, len(rows)
        while fewest < most:
            middle = (fewest + most + 1) // 2
            fewest, most = (middle, most) if _bytes(rows[:middle]) <= size else (fewest, middle - 1)
        self.rows = rows[:fewest].to_numpy()

    def answer(self, queries):
        return queries.counted(self.rows)


class ExpertSummary:
    """A diagonal Gaussian mixture on each column's normal scores, charged a byte a parameter."""

    def __init__(self, values, size, rng, steps=40):
        columns, values = values.shape[1], rng.permutation(detied(values, rng))
        self.scores = np.linspace(1, -1, KNOTS) * ndtri(0.5 / len(values))
        self.knots = np.quantile(values, ndtr(self.scores), axis=0).T
        rows = self._scored(values).astype(np.float32)
        count = min((size - COLUMN_BYTES * columns) // (2 * columns + 1), len(rows) // 2)
        start = MiniBatchKMeans(count, batch_size=4096, n_init=1, random_state=0).fit(rows[:50_000])
        self.centres, self.weights = start.cluster_centers_, np.full(count, 1 / count)
        self.variances = np.full((count, columns), start.inertia_ / rows[:50_000].size + 1e-4)
        terms = np.hstack([np.ones((len(rows), 1), np.float32), rows, rows**2])
        for _ in range(steps):
            self._step(terms)
        own = rng.choice(count, SIMULATED, p=self.weights / self.weights.sum())
        drawn = rng.normal(self.centres[own], np.sqrt(self.variances[own])).T
        self.rows = np.array(list(map(np.interp, drawn, [self.scores] * columns, self.knots))).T

    def _scored(self, values):
        pairs = zip(values.T, self.knots, strict=True)
        return np.array([np.interp(x, knots, self.scores, -9, 9) for x, knots in pairs]).T

    def _step(self, terms):
        """One step of EM on every row."""
        centres, variances = self.centres, self.variances
        constant = np.log(self.weights) - (centres**2 / variances + np.log(variances)).sum(1) / 2
        slopes = np.column_stack([constant, centres / variances, -0.5 / variances]).T
        sums = np.full(slopes.T.shape, 1e-12)
        for part in np.array_split(terms, 1 + len(terms) // 256):
            shares = part @ slopes.astype(np.float32)
            shares -= shares.max(axis=1, keepdims=True)
            np.exp(np.maximum(shares, -40, out=shares), out=shares)
            sums += shares.T @ (part / shares.sum(axis=1, keepdims=True))
        self.weights = sums[:, 0] / len(terms)
        self.centres, squares = np.split(sums[:, 1:] / sums[:, :1], 2, axis=1)
        self.variances = np.maximum(squares - self.centres**2, 1e-4)

    def answer(self, queries):
        if not isinstance(queries, BoxQueries):
            return queries.counted(self.rows)
        low, high = (
            ndtr((self._scored(edge)[:, None] - self.centres) / np.sqrt(self.variances))
            for edge in (queries.low, queries.high)
        )
        return (high - low).prod(axis=2) @ self.weights


def all_peers(values, size):
    rng = np.random.default_rng(0)
    return {"sample": RowSample(values, size, rng), "expert": ExpertSummary(values, size, rng)}
