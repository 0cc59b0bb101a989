"""The hyperkernel's problem in one variable a midpoint, in place of one a pair of rows.

With s^2 = sigma^2 + sigma_h^2, the problem depends on beta only through g_c, the sum of
beta_pq G(x_p, x_q; sigma sqrt 2) over the pairs with midpoint c. Midpoint c has mass
n_c = mean over j of G(x_j, c; sqrt(s^2 + sigma^2 / 2)), so the weights g_c n_c lie on the simplex.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.api import (
    Basis,
    Components,
    Floats,
    Ints,
    Mixture,
    Numeric,
    Quadratic,
    SpecError,
    Table,
    blocks,
    in_parallel,
    serial_blas,
)
from tdl_families.gaussian_kernel import flushed_exp, log_kernel
from tdl_families.row_labels import labels

# Past this many Gaussians, those of one row that nearly coincide are saved as one.
MOST_EXACT = 50_000


@dataclass(frozen=True, eq=False)
class Midpoints:
    """`centres` and both widths are in the units of `points`: the varying columns, rescaled."""

    table: Table
    varying: Ints
    origin: Floats
    scales: Floats
    centres: Floats
    sigma: float
    sigma_h: float
    exact: bool

    @cached_property
    def points(self) -> Floats:
        return np.asarray((self.table.values[:, self.varying] - self.origin) / self.scales)

    @property
    def s(self) -> float:
        return math.hypot(self.sigma, self.sigma_h)

    def log_gaussian(self, first: Floats, second: Floats, width: float) -> Floats:
        height = -len(self.varying) * math.log(math.sqrt(2 * math.pi) * width)
        return log_kernel(first / width, second / width) + height

    def spread(self, chosen: Ints | slice) -> tuple[Floats, Floats]:
        """How each chosen midpoint's weight is shared among the rows, and its log mass."""
        width = math.sqrt(self.s**2 + self.sigma**2 / 2)
        logs = self.log_gaussian(self.points, self.centres[chosen], width)
        peak = logs.max(axis=0)
        shares = flushed_exp(logs - peak) * self.table.shares[:, None]
        return shares / shares.sum(axis=0), peak + np.log(shares.sum(axis=0))

    def gaussians(self, rows: Ints, pulls: Floats, scatter: Floats | float = 0.0) -> Components:
        """The Gaussians of `rows`, drawn toward the midpoints `pulls` that vary by `scatter`."""
        variance = 1 / (1 / (2 * self.sigma**2) + 1 / (4 * self.s**2))
        pull = variance / (2 * self.s**2)
        centres = self.table.values[rows]
        widths = np.ones_like(centres)
        centres[:, self.varying] += pull * (pulls - self.points[rows]) * self.scales
        widths[:, self.varying] = np.sqrt(variance + pull**2 * scatter) * self.scales
        plain = Components.gaussians(self.table.columns, centres, widths).factors
        factors = [replace(f, column=c) for f, c in zip(plain, self.table.columns, strict=True)]
        for position in set(range(len(factors))) - set(self.varying):
            column, value = self.table.columns[position], self.table.values[0, position]
            factors[position] = Numeric.constant(column, float(value), len(rows))
        return Components(tuple(factors))

    def leave_one_out(self, log_masses: Floats) -> Floats:
        """Shape (rows, midpoints): the log of E * (W @ E), over each midpoint's mass."""
        shares, ties = self.table.shares, labels(self.points)
        reach = 1 / math.sqrt(1 / (2 * self.sigma**2) - 1 / (4 * self.s**2))
        log_e = log_kernel(
            self.points / (math.sqrt(2) * self.s), self.centres / (math.sqrt(2) * self.s)
        )
        top = log_e.max(axis=0)
        e = flushed_exp(log_e - top, -300) * shares[:, None]
        height = -len(self.varying) * math.log(2 * math.sqrt(2) * math.pi * self.sigma * self.s)
        height -= float(np.log(self.scales).sum())
        others = np.log1p(-np.bincount(ties, shares)[ties])
        logs = np.empty_like(log_e)

        def fill(rows: slice) -> None:
            log_w = log_kernel(self.points[rows] / reach, self.points / reach)
            log_w[ties[rows, None] == ties] = -np.inf
            nearest = log_w.argmax(axis=1)
            peak = log_w.max(axis=1, keepdims=True)
            with np.errstate(divide="ignore"):
                sums = np.log(flushed_exp(log_w - peak, -300) @ e) + top
            # The nearest row's term alone stands in where the sum underflows.
            np.maximum(sums, log_e[nearest] + np.log(shares[nearest, None]), out=sums)
            logs[rows] = sums + log_e[rows] + (peak + height - others[rows, None]) - log_masses

        with serial_blas():
            in_parallel(fill, blocks(len(logs), 256))
        return logs


@dataclass(frozen=True, eq=False, kw_only=True)
class MidpointBasis(Basis):
    """`components` are the rows' own Gaussians; a midpoint's are made only when they are needed."""

    model: Midpoints
    log_masses: Floats

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return self.model.leave_one_out(self.log_masses), self.model.table.shares

    def per_variable(self, measure: Callable[[Components], Floats]) -> Floats:
        model, rows = self.model, len(self.model.points)
        parts = []
        for part in blocks(len(self.start), 8192 // rows):
            shares = model.spread(part)[0].T
            midpoint, row = np.indices(shares.shape).reshape(2, -1)
            matrix = measure(model.gaussians(row, model.centres[part][midpoint]))
            parts.append(
                np.einsum("fcj,cj->fc", matrix.reshape(len(matrix), *shares.shape), shares)
            )
        return np.hstack(parts)

    def mixture(self, weights: Floats) -> Mixture:
        model, active = self.model, np.flatnonzero(weights)
        masses = model.spread(active)[0] * weights[active]
        centres = model.centres[active]
        row, midpoint = np.nonzero(masses > 1e-10 / masses.size)
        if model.exact or len(row) <= MOST_EXACT:
            return Mixture(model.gaussians(row, centres[midpoint]), masses[row, midpoint])
        # Midpoints in one cell pull a row's Gaussians to well within a width of each other.
        cell = (
            np.zeros(len(active), int)
            if model.sigma_h > 2 * model.sigma
            else labels(np.floor(centres / (0.7 * model.s)))
        )
        merged = []
        for own in (cell == label for label in np.unique(cell)):
            total = masses[:, own].sum(axis=1)
            rows = np.flatnonzero(total > 1e-10 / masses.size)
            shares = masses[np.ix_(rows, own)] / total[rows, None]
            offsets = centres[own] - centres[own][0]
            mean = shares @ offsets
            merged.append(
                (
                    rows,
                    mean + centres[own][0],
                    np.maximum(shares @ offsets**2 - mean**2, 0),
                    total[rows],
                )
            )
        rows, pulls, scatter, total = map(np.concatenate, zip(*merged, strict=True))
        return Mixture(model.gaussians(rows, pulls, scatter), total)


def midpoint_basis(model: Midpoints, notes: tuple[str, ...]) -> Basis:
    log_masses = model.spread(slice(None))[1]
    # The norm leaves a midpoint this far from every row no weight that float64 could hold.
    near = log_masses > log_masses.max() - 20
    model, log_masses = replace(model, centres=model.centres[near]), log_masses[near]

    def block(rows: Ints | None, columns: Ints) -> Floats:
        part = slice(None) if rows is None else rows
        logs = model.log_gaussian(model.centres[part], model.centres[columns], model.s)
        logs -= log_masses[part, None] + log_masses[columns]
        if logs.max(initial=0) > 600:
            hint = "use fewer columns or a smaller sigma_h, or `minimize nll` alone"
            raise SpecError("the hyperkernel's norm overflows on this table", hint=hint)
        return flushed_exp(logs, -300)

    masses = np.exp(log_masses - log_masses.max())
    rows = np.arange(len(model.points))
    return MidpointBasis(
        model.gaussians(rows, model.points),
        masses / masses.sum(),
        norm=Quadratic(block),
        holds_rows=True,
        settings={"sigma": model.sigma, "sigma_h": model.sigma_h},
        notes=notes,
        model=model,
        log_masses=log_masses,
    )
