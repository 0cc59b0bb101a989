"""The distribution nearest to a start, by Kullback and Leibler's divergence, within some bands.

It is the start tilted by exp(-multipliers @ matrix), and the multipliers minimise a smooth dual.
That needs only a way to tilt, so it serves both rows and a domain too large to list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.convex.problem import Band

# A band may be broken by this much.
MET = 1e-7
# Each round starts L-BFGS again, with the multipliers scaled for the weights that it has reached.
_ROUNDS = (10, 60, 150, 300, 600, 1200, 2400)
_TOLERANCE = 1e-9
_NEWTON_STEPS = 20

# From each variable's price, to the tilted variables and the log of their normalising constant.
Tilt = Callable[[Floats], tuple[Floats, float]]


class Projection(NamedTuple):
    """The variables, their divergence from the start, its duality gap, and the worst breach."""

    weights: Floats
    divergence: float
    gap: float
    violation: float


@dataclass(frozen=True, eq=False)
class Stacked:
    """Several bands as one, with a sparse matrix."""

    matrix: Any
    low: Floats
    high: Floats

    @staticmethod
    def of(bands: Sequence[Band]) -> "Stacked":
        from scipy import sparse

        matrix = sparse.vstack([sparse.csr_array(band.matrix) for band in bands], format="csr")
        return Stacked(matrix, *np.hstack([(band.low, band.high) for band in bands]))

    def excess(self, values: Floats) -> Floats:
        """How far each value lies over its band, or under it."""
        return np.asarray(values - np.clip(values, self.low, self.high))

    def excluded(self) -> Bools:
        """The variables that a total of zero rules out, which no finite multiplier would."""
        part = self.matrix[np.flatnonzero(self.high == 0)]
        part = part[np.flatnonzero((part < 0).sum(axis=1) == 0)]
        return np.asarray(part.sum(axis=0) > 0)


def project(
    bands: Stacked, tilt: Tilt, curvature: Callable[[Floats], Floats] | None = None
) -> Projection:
    """The best point found. If the bands conflict, its `violation` is over `MET`.

    If each variable is tilted by its own price alone, `curvature` gives how fast they fall with
    those. Newton's steps then follow the second round, for bands that are nearly dependent.
    """
    dual = _Dual(bands, tilt)
    best = dual.projection()
    for number, steps in enumerate(_ROUNDS):
        if dual.settled():
            break
        dual.descend(steps)
        if curvature and number == 1:
            dual.newton(curvature)
        found = dual.projection()
        stalled = number > 2 and not found.violation < best.violation / 2
        best = found if found.violation <= max(best.violation, MET / 10) else best
        if stalled or dual.unbounded or (number and best.violation < _TOLERANCE > best.gap):
            break
    return best


class _Dual:
    """An equality has one free multiplier. Any other band has one with a sign at each end."""

    def __init__(self, bands: Stacked, tilt: Tilt) -> None:
        from scipy import sparse

        # By columns and with narrow indexes, both products read memory in order, and less of it.
        own = bands.matrix.tocsc()
        indexes = sparse.safely_cast_index_arrays(own, np.int32)
        self._matrix = sparse.csc_array((own.data, *indexes), own.shape)
        self._bands, self._tilt, self._across = bands, tilt, self._matrix.T
        upper = np.flatnonzero(np.isfinite(bands.high))
        lower = np.flatnonzero(np.isfinite(bands.low) & (bands.low < bands.high))
        self._rows, self._ends = np.r_[upper, lower], np.r_[bands.high[upper], bands.low[lower]]
        self._least = np.where(bands.low == bands.high, -np.inf, 0.0)[self._rows]
        self._most = np.full(len(self._rows), np.inf)
        self._least[len(upper) :], self._most[len(upper) :] = -np.inf, 0.0
        self._squares = self._matrix.power(2)
        self._evaluate(np.zeros(len(self._rows)))

    @property
    def unbounded(self) -> bool:
        """No weights that a float can hold are this far from the start."""
        return not self._cost > -1e4

    def settled(self) -> bool:
        """Whether each multiplier's slope is nil, or holds it at its bound."""
        return bool((np.abs(self._slopes) <= _TOLERANCE * self._spreads())[self._free()].all())

    def descend(self, steps: int) -> None:
        from scipy.optimize import Bounds, minimize

        spreads = self._spreads()

        def scaled(point: Floats) -> tuple[float, Floats]:
            self._evaluate(point / spreads)
            return self._cost, self._slopes / spreads

        def watch(_: Floats) -> None:
            if self.unbounded:
                raise StopIteration

        # SciPy's stubs know no function that returns its own gradient.
        found = cast(Any, minimize)(
            scaled,
            self._multipliers * spreads,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(self._least, self._most),
            callback=watch,
            options={"maxiter": steps, "maxcor": 30, "ftol": 0, "gtol": _TOLERANCE},
        )
        if not np.array_equal(found.x / spreads, self._multipliers):
            self._evaluate(found.x / spreads)

    def newton(self, curvature: Callable[[Floats], Floats]) -> None:
        """Projected, damped steps, for as long as they lower the cost."""
        from scipy.linalg import cho_factor, cho_solve

        for _ in range(_NEWTON_STEPS):
            if self.settled() or self.unbounded:
                return
            at, cost, spreads, free = self._multipliers, self._cost, self._spreads(), self._free()
            own, slopes = self._bands.matrix[self._rows[free]], (self._slopes / spreads)[free]
            hessian = (own * curvature(self._weights) @ own.T).toarray()
            hessian /= np.outer(spreads[free], spreads[free])
            hessian[np.diag_indices_from(hessian)] += 1e-10 + 0.01 * np.linalg.norm(slopes)
            step = np.zeros(len(at))
            step[free] = cho_solve(cho_factor(hessian), slopes) / spreads[free]
            for length in (1, 0.3, 0.1, 0.01, 0):
                self._evaluate(np.clip(at - length * step, self._least, self._most))
                if self._cost <= cost + 1e-14:
                    break
            if not length:
                return

    def projection(self) -> Projection:
        gap = float(self._multipliers @ self._slopes)
        violation = float(np.nan_to_num(np.abs(self._bands.excess(self._values)).max(), nan=np.inf))
        return Projection(self._weights, max(gap - self._cost, 0.0), abs(gap), violation)

    def _free(self) -> Bools:
        at = self._multipliers
        return np.where(self._slopes > 0, at > self._least, at < self._most)

    def _spreads(self) -> Floats:
        """The root of the dual's curvature in each multiplier, near enough."""
        squares = (self._squares @ self._weights)[self._rows]
        return np.asarray(np.sqrt(np.maximum(squares, np.abs(self._slopes) / 2) + 1e-12))

    def _evaluate(self, multipliers: Floats) -> None:
        prices = self._across @ np.bincount(self._rows, multipliers, len(self._bands.low))
        self._multipliers, (self._weights, cost) = multipliers, self._tilt(prices)
        self._values = self._matrix @ self._weights
        self._cost = cost + float(multipliers @ self._ends)
        self._slopes = self._ends - self._values[self._rows]
