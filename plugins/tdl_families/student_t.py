"""A multivariate t, as Gaussians: the model whose columns go to extremes together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import (
    Basis,
    Components,
    Family,
    Floats,
    Numeric,
    Quantizer,
    SpecError,
    Table,
    Task,
    Warp,
    option,
)

# The degrees of freedom lie between these. At the second, the t is all but Gaussian.
_FEWEST, _MOST = 2.05, 1000.0
_MOST_STEPS, _SETTLED = 200, 1e-7
# The scales that the components share, and the chance in each tail beyond them.
_SCALES, _RAREST = 64, 1e-7
_GRIDS = Quantizer(centre=12, width=32, mass=2, weight=2**17)


@dataclass(frozen=True)
class StudentT(Family):
    """A multivariate t by maximum likelihood, for the joint tails of columns such as returns."""

    name: ClassVar[str] = "student_t"
    plain: ClassVar[bool] = True
    components: int = option(
        4096, doc="The Gaussians that stand for the t.", least=2 * _SCALES, most=100_000
    )

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        return {"divergence": 0.01 if losses else 1.0}

    def build(self, task: Task) -> Basis:
        table = task.table
        whole = ~np.isnan(table.values).any(axis=1)
        _check(table, table.values[whole])
        centre, scatter, freedom = fitted_t(table.values[whole], table.shares[whole])
        spreads = np.sqrt(scatter.diagonal())
        correlation = scatter / np.outer(spreads, spreads)
        centres, widths, weights = _gaussians(correlation, freedom, self.components, task.rng)
        widths = _GRIDS.widths(_GRIDS.width_codes(widths))
        centres = _GRIDS.centres(_GRIDS.centre_codes(centres, widths), widths)
        factors = tuple(
            Numeric(column.plain(), Warp.linear(centre[p], spreads[p]), centres[p], widths[p])
            for p, column in enumerate(table.columns)
        )
        notes = () if whole.all() else (f"{(~whole).sum():,} rows with gaps are left out",)
        settings = {"degrees_of_freedom": freedom}
        return Basis(Components(factors), weights, quantizer=_GRIDS, settings=settings, notes=notes)


def _check(table: Table, rows: Floats) -> None:
    if len(rows) <= len(table.columns) + 1:
        raise SpecError(f"student_t needs more than {len(table.columns) + 1} rows without gaps")
    for column, cells in zip(table.columns, rows.T, strict=True):
        if not column.numeric or np.unique(cells, return_counts=True)[1].max() > len(cells) / 2:
            why = "has mostly one value" if column.numeric else "is a category"
            hint = "name the other columns in a `column` line"
            raise SpecError(
                f"student_t takes only numbers that vary: {column.name!r} {why}", hint=hint
            )


def fitted_t(rows: Floats, shares: Floats) -> tuple[Floats, Floats, float]:
    """The centre, the scatter and the degrees of freedom, by ECME (Liu & Rubin, 1995)."""
    from scipy.optimize import minimize_scalar
    from scipy.special import gammaln

    shares, width = shares / shares.sum(), rows.shape[1]
    pulls, last = shares, np.inf

    def cost(log_freedom: float) -> float:
        own = np.exp(log_freedom)
        constant = gammaln(own / 2) - gammaln((own + width) / 2) + width / 2 * log_freedom
        return float(constant + (own + width) / 2 * shares @ np.log1p(distances / own))

    for _ in range(_MOST_STEPS):
        # Dividing by the pulls' sum converges faster, to the same point (Kent et al., 1994).
        centre = pulls @ rows / pulls.sum()
        scatter = (rows - centre).T * pulls @ (rows - centre) / pulls.sum()
        scatter += 1e-8 * np.diag(scatter.diagonal())
        root = np.linalg.cholesky(scatter)
        distances = (np.linalg.solve(root, (rows - centre).T) ** 2).sum(axis=0)
        best = minimize_scalar(cost, bounds=(np.log(_FEWEST), np.log(_MOST)), method="bounded")
        freedom, total = float(np.exp(best.x)), best.fun + np.log(root.diagonal()).sum()
        if abs(last - total) < _SETTLED:
            break
        pulls, last = shares * (freedom + width) / (freedom + distances), total
    return centre, scatter, freedom


def _gaussians(
    correlation: Floats, freedom: float, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """(columns, components) centres and widths, and the weights, of a t with this scatter.

    A t is a random scale times a Gaussian. That Gaussian is split into as much independent noise as
    it has, which gives the widths, and common factors, of which the centres are weighted points.
    """
    own = 1 / np.sqrt(np.linalg.inv(correlation).diagonal())
    sizes, axes = np.linalg.eigh(correlation / np.outer(own, own))
    noise = own * np.sqrt(sizes[0])
    sizes, axes = np.linalg.eigh(correlation - np.diag(noise**2))
    sizes, axes = np.maximum(sizes[::-1], 0), axes[:, ::-1]
    scales, chances = _scales(freedom)
    points, weights = _factors(sizes, count, rng)
    # Each scale takes a run of the points, which is evenly spread by itself.
    level = np.arange(len(points)) * _SCALES // len(points)
    weights *= (chances / np.bincount(level, weights))[level]
    centres = axes * np.sqrt(sizes) @ points.T * scales[level]
    return centres, np.outer(noise, scales[level]), weights


def _scales(freedom: float) -> tuple[Floats, Floats]:
    """Scales and their chances. Large ones make the tails, so they get most of the levels."""
    from scipy.special import chdtri

    # The fewer the degrees of freedom, the more the scale matters.
    bend = 1 + 3 / (1 + freedom / 15)
    edges = np.linspace(1, _RAREST ** (1 / bend), 2 * _SCALES + 1) ** bend
    chances = -np.diff(edges[::2])
    return np.sqrt(freedom / chdtri(freedom, 1 - edges[1::2])), chances / chances.sum()


def _factors(sizes: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Weighted points of a standard Gaussian, spread wider along the factors that matter most."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    stretch = np.sqrt(1 + 2.5 * (sizes / (sizes.sum() or 1.0)) ** 0.75)
    cube = qmc.Sobol(len(sizes), rng=rng).random_base2(int(np.ceil(np.log2(count))))[:count]
    plain = ndtri(np.clip(cube, 1e-9, 1 - 1e-9))
    points = plain * stretch
    weights = np.exp((plain**2 - points**2).sum(axis=1) / 2)
    points -= weights @ points / weights.sum()
    root = np.linalg.cholesky(points.T * weights @ points / weights.sum())
    return np.linalg.solve(root, points.T).T, weights
