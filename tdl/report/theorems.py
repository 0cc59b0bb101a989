"""Theorem 15's bound and Theorem 11's sample sizes, from Shawe-Taylor & Dolia.

They need a density in a kernel's feature space, and functions with finite integrals that are drawn
independently of the rows. The kernel here is the family's own on numbers, times the identity on
categories. Volumes count labels and steps, and measure other numbers in the table's units.
"""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.events.functions import Functions
from tdl.fitting.fit import Fit
from tdl.fitting.plan import Plan
from tdl.model.categorical import Categorical
from tdl.model.components import Components
from tdl.model.numeric import Numeric
from tdl.plugin.contracts import DrawnTouchstone
from tdl.report.bound import RISK, why_no_bound
from tdl.report.measuring import Measured
from tdl.schema.columns import Column

# `DrawnTouchstone.draw` promises independent functions up to this count.
_INDEPENDENT = 4096
# With more components, the kernel's peak stands in for the squared norm, which it bounds.
_NORM_COMPONENTS = 2000
_VOLUME_POINTS = 2**13


def paper_bounds(
    fit: Fit, train: Measured | None, epsilon: float, candidates: int = 1
) -> dict[str, Any]:
    """The two theorems' figures for the drawn functions, or the reason that there are none.

    `candidates` is the number of specs that tuning chose among.
    """
    if train is None:
        return _nothing("no functions were drawn")
    functions, count = train.functions, len(train.functions)
    name = next(name for name, own in fit.drawn.items() if own.train.functions is functions)
    reason = why_no_bound(fit.plan, functions) or _unfit_draw(fit.plan, name, functions)
    if reason := reason or _unfit_domain(fit.plan) or _unfit_model(fit):
        return _nothing(reason)
    with np.errstate(over="ignore", invalid="ignore"):
        peak = _kernel_peak(fit.basis.components)
        squared_norm, risk = _squared_norm(fit, peak), RISK / candidates
        if name in fit.plan.fitted:
            # The theorem fixes B before the functions are drawn. So take the union over
            # B^2 = peak / 2^j, where the j-th has a share 1 / ((j + 1) (j + 2)) of the risk.
            halvings = max(0, math.floor(math.log2(peak / squared_norm)))
            squared_norm, risk = peak / 2**halvings, risk / ((halvings + 1) * (halvings + 2))
        volumes = _volumes(functions, fit.plan.table.columns)
        # Lemma 13: each function's squared norm in the feature space.
        norms = np.minimum(peak * volumes**2, volumes * functions.bounds[1])
        parts = {
            "rows": math.sqrt(2 / fit.plan.table.rows * math.log(4 * count / RISK)),
            "measured": train.mean + float(train.errors.mean()),
            "complexity": 2 * np.sqrt(squared_norm * norms.sum()) / count,
            "functions": math.sqrt(9 / (2 * count) * math.log(4 / risk)),
        }
        # Equations 4 and 5, with Q(4 / epsilon) as in Corollary 14.
        needed = max(float(64 * squared_norm * norms.max()), 72 * math.log(4 / RISK)) / epsilon**2
    if not np.isfinite([needed, parts["complexity"]]).all():
        return _nothing("the volumes are too large")
    rows = 8 / epsilon**2 * (math.log(4 / RISK) + math.log(needed))
    return {
        "theorem_15": {"bound": sum(parts.values()), **parts},
        "theorem_11": {"epsilon": epsilon, "functions": np.ceil(needed), "rows": np.ceil(rows)},
        "reason": None,
    }


def _nothing(reason: str) -> dict[str, Any]:
    return {"theorem_15": None, "theorem_11": None, "reason": reason}


def _unfit_draw(plan: Plan, name: str, functions: Functions) -> str | None:
    touchstone = plan.touchstones[name]
    if not isinstance(touchstone, DrawnTouchstone) or touchstone.count == "all":
        return "the functions are not a random sample"
    if functions.anchors or functions.standardised:
        return "the rows shape the functions, so the two samples are not independent"
    if len(functions) > _INDEPENDENT:
        return f"more than {_INDEPENDENT:,} functions need not be drawn independently"
    if functions.bounds[0] < 0 or functions.bounds[1] > 1:
        return "the functions do not lie between 0 and 1"
    return None


def _unfit_domain(plan: Plan) -> str | None:
    """Bounds or levels that were read off the rows may leave out some of the true mass."""
    declared = {
        name.text: line.type.options
        for line in plan.spec.columns
        for name in line.names
        if line.type
    }
    for column in plan.table.columns:
        options = declared.get(column.name, {})
        if column.numeric and None in (options.get("min"), options.get("max")):
            return f"{column.name!r} is unbounded in the spec, so the L1 norms may be infinite"
        if not column.numeric and (column.pooled or not options.get("levels")):
            return f"the spec does not list the levels of {column.name!r}, so there may be others"
    return None


def _unfit_model(fit: Fit) -> str | None:
    basis = fit.basis
    plain = basis.components.flat and basis.spread is None and not basis.floor
    if basis.norm is None or not plain or not basis.holds_rows:
        return f"{fit.plan.family.name} is not a sum of one kernel over the rows"
    for factor in basis.components.factors:
        column = factor.column
        if isinstance(factor, Numeric) and (column.atoms or column.gaps or np.ptp(factor.widths)):
            return f"{column.name!r} has atoms or missing cells, which no one kernel covers"
    return None


def _volumes(functions: Functions, columns: tuple[Column, ...]) -> Floats:
    """Each function's L1 norm: exact on a small grid, and else an upper confidence limit."""
    sizes = [_size(column) for column in columns]
    volume = math.prod(sizes)
    if volume <= _VOLUME_POINTS and all(c.step or not c.numeric for c in columns):
        places = np.array(list(itertools.product(*(range(int(size)) for size in sizes))), float)
        return functions.totals(_rows(places, columns), None)
    places = np.random.default_rng(0).random((_VOLUME_POINTS, len(columns))) * sizes
    shares = functions.totals(_rows(places, columns), None) / _VOLUME_POINTS
    margins = (3 * np.sqrt(np.abs(shares * (1 - shares)) * _VOLUME_POINTS) + 9) / _VOLUME_POINTS
    return np.asarray(volume * np.minimum(shares + margins, 1.0))


def _size(column: Column) -> float:
    if not column.numeric:
        return float(len(column.levels) + column.gaps)
    if not column.step:
        return column.high - column.low
    first, last = column.steps(np.array([column.low, column.high]))
    return float(np.floor(last + 1e-9) - np.ceil(first - 1e-9) + 1)


def _rows(places: Floats, columns: tuple[Column, ...]) -> Floats:
    """The rows at these places, each from 0 up to its column's `_size`."""
    rows = np.floor(places)
    for cells, own, column in zip(rows.T, places.T, columns, strict=True):
        if not column.numeric:
            cells[cells >= len(column.levels)] = np.nan
        elif column.step:
            first = np.ceil(column.steps(np.array([column.low])) - 1e-9)
            cells[:] = column.origin + (first + cells) * column.step
        else:
            cells[:] = column.low + own
    return rows


def _squared_norm(fit: Fit, peak: float) -> float:
    """B squared: the weighted sum of the kernel over every pair of components."""
    active = np.flatnonzero(fit.solution.weights)
    if len(active) > _NORM_COMPONENTS:
        return peak
    weights, kernel = fit.solution.weights[active], np.ones((len(active), len(active)))
    for factor in fit.basis.components.take(active).factors:
        if isinstance(factor, Categorical):
            masses = factor.masses if factor.index is None else factor.masses[:, factor.index]
            kernel *= masses.T @ masses
        else:
            kernel *= factor.densities(factor.values(factor.centres))
    return float(weights @ kernel @ weights)


def _kernel_peak(components: Components) -> float:
    """C squared. A mirrored kernel is highest where it sits on a bound."""
    peak = 1.0
    for factor in components.factors:
        if isinstance(factor, Numeric):
            edge = replace(factor.take(slice(1)), centres=np.array(factor.warp.limits[:1]))
            peak *= float(edge.densities(np.array([factor.column.low]))[0, 0])
    return peak
