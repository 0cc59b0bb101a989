"""Theorem 15's bound and Theorem 11's sample sizes, from Shawe-Taylor & Dolia.

They need a density in a kernel's feature space, and functions with finite integrals. The kernel
here is the family's own on numbers, times the identity on categories. Volumes count categories,
and measure numbers in the table's units.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.events.functions import Functions
from tdl.fitting.fit import Fit
from tdl.model import qmc
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses
from tdl.model.components import Mixture
from tdl.model.numeric import Numeric
from tdl.report.bound import RISK, why_no_bound
from tdl.report.measuring import Measured
from tdl.schema.columns import Column

# The norm of a mixture with more components is estimated from this many.
_NORM_COMPONENTS = 1000


def paper_bounds(fit: Fit, train: Measured | None, epsilon: float) -> dict[str, Any]:
    """The two theorems' figures for the drawn functions, or the reason that there are none."""
    reason = _obstacle(fit, train.functions) if train else "no functions were drawn"
    if reason or train is None:
        return {"theorem_15": None, "theorem_11": None, "reason": reason}
    count = len(train.functions)
    with np.errstate(over="ignore", invalid="ignore"):
        volumes = _volumes(train.functions, fit.mixture.columns)
        capacity = _squared_norm(fit.mixture) * _kernel_peak(fit.mixture)
        parts = {
            "rows": math.sqrt(2 / fit.plan.table.rows * math.log(4 * count / RISK)),
            "measured": train.mean,
            "complexity": 2 * np.sqrt(capacity * (volumes @ volumes)) / count,
            "functions": math.sqrt(9 / (2 * count) * math.log(4 / RISK)),
        }
        # Equations 4 and 5, with Q of Corollary 14.
        needed = (
            max(float(64 * capacity * volumes.max() ** 2), 72 * math.log(4 / RISK)) / epsilon**2
        )
    if not np.isfinite([needed, parts["complexity"]]).all():
        return {"theorem_15": None, "theorem_11": None, "reason": "the volumes are too large"}
    rows = 8 / epsilon**2 * (math.log(4 / RISK) + math.log(needed))
    return {
        "theorem_15": {"bound": sum(parts.values()), **parts},
        "theorem_11": {"epsilon": epsilon, "functions": np.ceil(needed), "rows": np.ceil(rows)},
        "reason": None,
    }


def _obstacle(fit: Fit, functions: Functions) -> str | None:
    if reason := why_no_bound(fit.plan, functions):
        return reason
    if functions.bounds[0] < 0 or functions.bounds[1] > 1:
        return "the functions do not lie between 0 and 1"
    numeric = [f for f in fit.mixture.components.factors if isinstance(f, Numeric)]
    for column in (factor.column for factor in numeric):
        if not math.isfinite(column.high - column.low):
            return f"{column.name!r} is unbounded, so the functions' L1 norms are infinite"
    basis = fit.basis
    if basis.norm is None or basis.spread is not None or not basis.holds_rows:
        return f"{fit.plan.family.name} is not a sum of one kernel over the rows"
    for factor in numeric:
        if factor.column.atoms or factor.column.gaps or np.ptp(factor.widths) > 0:
            return f"{factor.column.name!r} has atoms or missing cells, which no one kernel covers"
    return None


def _volumes(functions: Functions, columns: tuple[Column, ...]) -> Floats:
    """Each function's L1 norm. That of any but a box is bounded by the whole domain's volume."""
    sizes = np.array(
        [c.high - c.low + c.step if c.numeric else len(c.levels) + c.gaps for c in columns], float
    )
    if not isinstance(functions, Boxes):
        return np.full(len(functions), sizes.prod())
    volumes = np.full(functions.count, sizes.prod())
    for position, clauses in functions.clauses.items():
        volumes[clauses.box] *= _lengths(clauses, columns[position]) / sizes[position]
    return functions.united(volumes)


def _lengths(clauses: Clauses, column: Column) -> Floats:
    if isinstance(clauses, Choices):
        return np.asarray(clauses.states.sum(axis=1), float)
    ends = column.low - column.step / 2, column.high + column.step / 2
    return np.maximum(np.clip(clauses.high, *ends) - np.clip(clauses.low, *ends), 0)


def _squared_norm(mixture: Mixture) -> float:
    """B squared: the weighted sum of the kernel over every pair of components."""
    components, weights = mixture.components, mixture.weights
    if len(weights) > _NORM_COMPONENTS:
        picked = np.searchsorted(np.cumsum(weights)[:-1], qmc.picks(_NORM_COMPONENTS, 0))
        components, weights = components.take(picked), np.full(len(picked), 1 / len(picked))
    kernel = np.ones((len(weights), len(weights)))
    for factor in components.factors:
        if isinstance(factor, Categorical):
            masses = factor.masses if factor.index is None else factor.masses[:, factor.index]
            kernel *= masses.T @ masses
        else:
            kernel *= factor.densities(factor.values(factor.centres))
    return float(weights @ kernel @ weights)


def _kernel_peak(mixture: Mixture) -> float:
    """C squared. A mirrored kernel is highest where it sits on a bound."""
    peak = 1.0
    for factor in mixture.components.factors:
        if isinstance(factor, Numeric):
            edge = replace(factor.take(slice(1)), centres=np.array(factor.warp.limits[:1]))
            peak *= float(edge.densities(np.array([factor.column.low]))[0, 0])
    return peak
