"""Other summaries of a table, each given a number of bytes as float32."""

import warnings

import numpy as np
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from workloads import BoxQueries

warnings.simplefilter("ignore", ConvergenceWarning)
SIMULATED = 400_000


def detied(values, rng):
    """Each repeated value spread evenly, halfway to its neighbours (at most a typical gap)."""
    values = np.array(values, float)
    for column in values.T:
        distinct, index, counts = np.unique(column, return_inverse=True, return_counts=True)
        gaps = np.diff(distinct)
        gaps = np.minimum(np.r_[gaps[0], gaps, gaps[-1]], np.median(gaps)) / 2
        column += rng.uniform(-gaps[index], gaps[index + 1]) * (counts[index] > 1)
    return values


def affordable(kind, size, columns):
    """How many components of a Gaussian mixture fit in `size` bytes."""
    spread = columns if kind == "diag" else columns * (columns + 1) // 2
    return size // 4 // (1 + columns + spread)


class RowSample:
    def __init__(self, values, size, rng):
        count = min(len(values), size // 4 // values.shape[1])
        self.rows = values[rng.choice(len(values), count, replace=False)]

    def answer(self, queries):
        return queries.counted(self.rows)


class Histograms:
    """Independent columns, each with bins of equal mass."""

    def __init__(self, values, size, rng):
        levels = np.linspace(0, 1, size // 4 // values.shape[1])
        edges = np.quantile(detied(values, rng), levels, axis=0).T
        self.rows = np.column_stack(
            [np.interp(rng.random(SIMULATED), levels, own) for own in edges]
        )
        self.cdf = lambda x: np.column_stack(
            [np.interp(x[:, j], own, levels) for j, own in enumerate(edges)]
        )

    def answer(self, queries):
        if isinstance(queries, BoxQueries):
            return (self.cdf(queries.high) - self.cdf(queries.low)).prod(axis=1)
        return queries.counted(self.rows)


class Gaussians:
    """scikit-learn's mixture, on standardised, de-tied rows."""

    def __init__(self, kind, values, size, rng, most_rows=100_000):
        self.kind, self.mean, self.scale = kind, values.mean(axis=0), values.std(axis=0)
        rows = (rng.permutation(detied(values, rng))[:most_rows] - self.mean) / self.scale
        count = min(affordable(kind, size, values.shape[1]), len(rows))
        self.model = GaussianMixture(count, covariance_type=kind, random_state=0).fit(rows)

    def answer(self, queries):
        model = self.model
        if not isinstance(queries, BoxQueries):
            directions = queries.directions * self.scale
            limits = queries.thresholds - queries.directions @ self.mean
            pattern = "qi,ki,qi->qk" if self.kind == "diag" else "qi,kij,qj->qk"
            spread = np.sqrt(np.einsum(pattern, directions, model.covariances_, directions))
            return ndtr((limits[:, None] - directions @ model.means_.T) / spread) @ model.weights_
        if self.kind == "full":
            return queries.counted(model.sample(4 * SIMULATED)[0] * self.scale + self.mean)
        low, high = (
            ndtr(
                (((edge - self.mean) / self.scale)[:, None] - model.means_)
                / np.sqrt(model.covariances_)
            )
            for edge in (queries.low, queries.high)
        )
        return (high - low).prod(axis=2) @ model.weights_


def all_peers(values, size):
    rng = np.random.default_rng(0)
    return {
        "row sample": RowSample(values, size, rng),
        "histograms": Histograms(values, size, rng),
        "diagonal mixture": Gaussians("diag", values, size, rng),
        "full mixture": Gaussians("full", values, size, rng),
    }
