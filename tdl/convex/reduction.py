"""From the master problem to a small one near a point, and from its answer back.

Columns outside the working set stay at zero or at their caps. Where there are many more rows than
columns, only the rows near a kink stay as they are. The others are folded into their Taylor series,
which for an absolute loss whose sign is settled is exact (Portnoy & Koenker, 1997).
"""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.algebra import dense, flushed, gram, submatrix
from tdl.convex.master import Master
from tdl.convex.problem import Likelihood, Matrix
from tdl.convex.simplex import repair
from tdl.convex.subproblem import PrimalDual, Subproblem
from tdl.convex.working_set import MOST_COLUMNS

# Folding starts above this many rows, and keeps this many for each column.
FEW_ROWS = 600
ROWS_PER_COLUMN = 3
FEW_LIKELIHOOD_ROWS = 200


@dataclass(frozen=True)
class Folding:
    """How many rows stay, as a multiple of the usual number, and how many of the others are
    expected to cross a kink, which lends the model curvature. `rows` is that usual number,
    where it is known."""

    caution: int
    unsettled: int
    rows: int = 0


@dataclass(frozen=True, eq=False)
class Reduction:
    """A subproblem, and the way back from its answer to the master's weights and multipliers.

    `problem` is the master on `columns` (k,) and `rows`, with its objective divided by `unit`. Its
    weights share out the `mass` that the `fixed` (n,) weights leave. It is `approximate` when some
    folded term holds only near the point.
    """

    problem: Subproblem
    columns: Ints
    rows: Ints
    fixed: Floats
    mass: float
    unit: float
    approximate: bool

    def tightened(self, tolerance: float) -> "Reduction":
        """The same problem, to be solved to another tolerance."""
        return replace(self, problem=replace(self.problem, tolerance=tolerance))

    def weights(self, answer: PrimalDual, cap: Floats) -> Floats:
        """Every weight of the master problem, whose caps are `cap`."""
        weights = self.fixed.copy()
        full = answer.weights >= self.problem.cap
        weights[self.columns] = np.where(full, cap[self.columns], self.mass * answer.weights)
        return weights

    def multipliers(self, answer: PrimalDual, slopes: Floats) -> Floats:
        """Every multiplier of the master problem, given the slope of each row's cost."""
        multipliers = slopes.copy()
        multipliers[self.rows] = answer.multipliers * self.unit / self.mass
        return multipliers


def reduce(
    master: Master,
    point: PrimalDual,
    columns: Ints,
    folding: Folding,
    unit: float,
    tolerance: float,
) -> Reduction:
    """The problem in `columns` around `point`, to be solved to `tolerance` times `unit`."""
    terms, weights = master.terms, point.weights
    fixed = weights.copy()
    fixed[columns] = 0.0
    mass = float(weights[columns].sum())
    guess = weights[columns] / mass
    cap = terms.cap[columns] / mass
    cap[cap >= 1.0] = np.inf
    model = _Model(guess)
    model.linear += mass * terms.linear[columns]
    if master.quadratic:
        square = master.quadratic.square(columns)
        model.add(mass**2 * square)
        if fixed.any():
            model.linear += (
                2 * mass * (master.product(weights)[columns] - square @ weights[columns])
            )
    if terms.divergence:
        model.linear += terms.divergence * mass * np.log(mass)

    matrix = submatrix(terms.matrix, None, columns)
    rows: Ints = np.arange(len(terms.intervals))
    approximate = False
    if not terms.divergence or isinstance(matrix, np.ndarray):
        matrix = dense(matrix)
        if len(columns) < min(2 * len(rows), MOST_COLUMNS) or master.quadratic:
            rows, approximate = _fold_rows(master, weights, matrix, mass, folding, model)
        matrix = flushed(matrix[rows]) if len(rows) < len(matrix) else _light(matrix)
    kept = terms.intervals[rows]
    offset = (terms.matrix @ fixed)[rows] if fixed.any() else 0.0
    intervals = replace(
        kept,
        low=(kept.low - offset) / mass,
        high=(kept.high - offset) / mass,
        scale=kept.scale * np.where(kept.squared, mass**2, mass) / unit,
    )

    likelihood = None
    if terms.likelihood:
        scale = terms.likelihood.scale
        entries = flushed(dense(submatrix(terms.likelihood.matrix, None, columns)))
        if fixed.any():
            entries = mass * entries + (terms.likelihood.matrix @ fixed)[:, None]
        if len(scale) > max(FEW_LIKELIHOOD_ROWS, len(columns)):
            densities = entries @ guess
            model.fold(entries, -scale / densities, scale / densities**2)
            approximate = True
        else:
            likelihood = Likelihood(entries, scale / unit)

    problem = Subproblem(
        quadratic=None if model.quadratic is None else model.quadratic / unit,
        linear=(model.linear - model.linear @ guess) / unit,
        matrix=matrix,
        intervals=intervals,
        likelihood=likelihood,
        divergence=terms.divergence * mass / unit,
        start=terms.start[columns],
        cap=cap,
        guess=PrimalDual(repair(guess, cap), point.multipliers[rows] * mass / unit),
        tolerance=tolerance,
    )
    return Reduction(problem, columns, rows, fixed, mass, unit, approximate)


class _Model:
    """w'Qw + linear @ w, built up from terms that are expanded around `centre`."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre
        self.quadratic: Floats | None = None
        self.linear = np.zeros(len(centre))

    def add(self, quadratic: Floats) -> None:
        self.quadratic = quadratic if self.quadratic is None else self.quadratic + quadratic

    def fold(self, matrix: Floats, slopes: Floats, curvatures: Floats) -> None:
        """Add slope * (a @ w) + curvature * (a @ (w - centre))^2 / 2 for each row a."""
        self.linear += slopes @ matrix
        curved = np.flatnonzero(curvatures)
        if len(curved):
            # On the simplex, (a - a @ centre) @ w is the row's change, free of cancellation.
            changes = matrix[curved]
            changes -= (changes @ self.centre)[:, None]
            self.add(gram(changes, curvatures[curved] / 2))


def _fold_rows(
    master: Master, weights: Floats, matrix: Floats, mass: float, folding: Folding, model: _Model
) -> tuple[Ints, bool]:
    """Fold rows into `model`. Return those that stay, and whether the folding is approximate."""
    intervals = master.terms.intervals
    parabolas = intervals.squared & (intervals.low == intervals.high)
    candidates = np.flatnonzero(~parabolas)
    budget = folding.caution * (folding.rows or max(FEW_ROWS, ROWS_PER_COLUMN * matrix.shape[1]))
    approximate = len(candidates) > (budget if folding.rows else 2 * budget)
    if not approximate and not parabolas.any():
        return candidates, False
    values = master.terms.matrix @ weights
    slopes, curvatures = intervals.slopes(values), intervals.curvatures(values)
    if approximate:
        reach = _reach(matrix, intervals.scale, model.centre)
        margins = np.minimum((intervals.margin(values) + 1e-14) / reach, 1e6)
        pressing = master.banded & (slopes != 0)
        first = master.banded if master.banded.sum() <= 2 * budget else pressing
        order = candidates[np.argsort(np.where(first, -1.0, margins)[candidates], kind="stable")]
        count = budget + min(int(first.sum()), 2 * budget)
        candidates, doubtful = (
            np.sort(order[:count]),
            order[count:][: min(folding.unsettled, len(order) // 3)],
        )
        doubtful = doubtful[~intervals.squared[doubtful] & ~master.banded[doubtful]]
        if len(doubtful):
            # Kinks spread evenly over a width act together like a parabola.
            widths = max(margins[doubtful[-1]], 1e-12) * reach[doubtful]
            curvatures[doubtful] = intervals.scale[doubtful] / widths
    slopes[candidates] = curvatures[candidates] = 0.0
    model.fold(matrix, mass * slopes, mass**2 * curvatures)
    return candidates, approximate


def _reach(matrix: Floats, scale: Floats, centre: Floats) -> Floats:
    """How far a typical step moves each row, up to a common factor: the root of its leverage.

    Steps are long in the directions that few rows resist. Those are found from a sample of the
    rows, and a row that the sample does not explain gets a long reach, which keeps it unfolded.
    """
    count, size = matrix.shape
    sample = slice(None, None, max(1, count // max(FEW_ROWS, 4 * size)))
    changes = matrix[sample] - (matrix[sample] @ centre)[:, None]
    resistance = gram(changes, scale[sample])
    resistance += (1e-7 * resistance.diagonal().mean() + 1e-100) * np.eye(size)
    probes = np.random.default_rng(0).standard_normal((size, 16))
    probes = np.linalg.solve(np.linalg.cholesky(resistance).T, probes)
    reach = np.linalg.norm(matrix @ (probes - np.outer(centre, probes.sum(axis=0))), axis=1)
    return np.asarray(np.maximum(reach / (reach.max() or 1.0), 1e-12))


def _light(matrix: Floats) -> Matrix:
    """`matrix` flushed, unless it is so large that a copy would cost more than it saves."""
    return flushed(matrix) if matrix.size < 5_000_000 else matrix
