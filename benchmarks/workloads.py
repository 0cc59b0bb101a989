"""Fresh queries with their true answers, made without any of tdl's code."""

from dataclasses import dataclass

import numpy as np


@dataclass
class BoxQueries:
    """Ranges on 1 to 4 columns, with edges halfway between distinct values."""

    names: list
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def draw(cls, frame, count, seed=1):
        rng, values = np.random.default_rng(seed), frame.to_numpy()
        low, high = np.full((2, count, values.shape[1]), [[[-np.inf]], [[np.inf]]])
        distinct = [np.unique(column) for column in values.T]
        halves = [np.r_[own[0] - 1, (own[1:] + own[:-1]) / 2, own[-1] + 1] for own in distinct]
        for query in range(count):
            size = rng.integers(1, min(4, values.shape[1]) + 1)
            for j in rng.choice(values.shape[1], size, replace=False):
                ends = np.searchsorted(distinct[j], rng.choice(values[:, j], 2))
                sides = rng.integers(3)
                first, last = np.sort(ends) if sides == 2 else ends
                if sides != 0:
                    low[query, j] = halves[j][first]
                if sides != 1:
                    high[query, j] = halves[j][last + 1]
        return cls(list(frame.columns), low, high)

    def conditions(self):
        def clause(name, low, high):
            if np.isinf(low):
                return f"{name} <= {high!r}"
            return (
                f"{name} >= {low!r}" if np.isinf(high) else f"{name} between {low!r} and {high!r}"
            )

        return [
            " and ".join(
                clause(*each)
                for each in zip(self.names, low, high, strict=True)
                if np.isfinite(each[1:]).any()
            )
            for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True)
        ]

    def counted(self, values):
        columns, shares = np.ascontiguousarray(np.asarray(values).T), []
        for low, high in zip(self.low, self.high, strict=True):
            inside = True
            for j in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
                inside = inside & (columns[j] >= low[j]) & (columns[j] <= high[j])
            shares.append(np.count_nonzero(inside) / columns.shape[1])
        return np.array(shares)


@dataclass
class HalfspaceQueries:
    """Isotropic directions in standard deviations, through a row."""

    names: list
    directions: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def draw(cls, frame, count, seed=2):
        rng, values = np.random.default_rng(seed), frame.to_numpy()
        directions = rng.standard_normal((count, values.shape[1])) / values.std(axis=0)
        thresholds = (directions * values[rng.integers(len(values), size=count)]).sum(axis=1)
        return cls(list(frame.columns), directions, thresholds + 1e-7 * rng.standard_normal(count))

    def conditions(self):
        def written(direction):
            pairs = zip(direction, self.names, strict=True)
            return " + ".join(f"{c!r} * {name}" for c, name in pairs).replace("+ -", "- ")

        pairs = zip(self.directions.tolist(), self.thresholds.tolist(), strict=True)
        return [f"{written(direction)} <= {threshold!r}" for direction, threshold in pairs]

    def counted(self, values):
        columns = np.ascontiguousarray(np.asarray(values).T)
        pairs = zip(self.directions, self.thresholds, strict=True)
        return np.array([np.count_nonzero(d @ columns <= t) for d, t in pairs]) / columns.shape[1]


def asked(density, queries):
    return density.ask([f"P({condition})" for condition in queries.conditions()])
