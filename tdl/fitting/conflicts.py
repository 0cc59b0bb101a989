"""Saying why a spec is infeasible: a few lines that conflict, and the least widening that works."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.convex.feasibility import Widening
from tdl.convex.problem import Band
from tdl.errors import InfeasibleError, Span
from tdl.fitting.plan import Plan
from tdl.known.bands import FactBands

_SHOWN = 12
_MOST_TRIED = 16

Least = Callable[[Sequence[Band]], Widening]


class ConflictError(InfeasibleError):
    """`lines` conflict, and the spec is feasible once every tolerance grows by `widening`."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        widening: float = math.inf,
        lines: Sequence[Span] = (),
    ) -> None:
        super().__init__(message, hint=hint)
        self.widening, self.lines = widening, tuple(lines)


class Limit(NamedTuple):
    """The line that caps the weights, and the least widening without it."""

    span: Span
    lifted: Least


def explain(
    plan: Plan,
    what: str,
    within: Sequence[Band],
    facts: FactBands | None,
    least: Least,
    first: Widening,
    limit: Limit | None = None,
) -> ConflictError:
    """`within` has the plan's constraints, in order. `what` says whose bands these are."""
    spans = {line.touchstone: line.span for line in plan.spec.constraints}
    lines = [*(spans[name] for name in plan.constraints), *(k.fact.span for k in plan.known)]

    def attempt(
        amount: float, only: Sequence[int] | None = None, least: Least = least
    ) -> tuple[Widening, list[int]]:
        """What is still needed once all are widened by `amount`, and the lines to blame."""
        bands = [replace(band, low=band.low - amount, high=band.high + amount) for band in within]
        owners = [[line] * len(band.low) for line, band in enumerate(within)]
        if facts is not None:
            more, theirs = facts.at(amount)
            bands += more
            owners += [[len(within) + fact for fact in rows] for rows in theirs]
        if only is not None:
            bands = [
                _only(band, np.isin(rows, only)) for band, rows in zip(bands, owners, strict=True)
            ]
        found = least(bands)
        blamed = np.concatenate(owners)[np.concatenate(found.multipliers) != 0]
        return found, sorted(set(blamed.tolist()))

    amount = first.amount
    if facts is not None and math.isfinite(amount):
        amount = _root(lambda amount: attempt(amount)[0].amount, first.amount)
    blamed = attempt(0.0)[1]
    for line in list(blamed) if 1 < len(blamed) <= _MOST_TRIED else ():
        rest = [other for other in blamed if other != line]
        if rest and attempt(0.0, rest)[0].amount > 0:
            blamed = rest
    named = sorted({lines[line] for line in blamed}, key=lambda span: (span.source, span.line))
    if limit and not attempt(0.0, blamed, limit.lifted)[0].amount > 0:
        named.insert(0, limit.span)
    listed = [f"  {span.source}:{span.line}: {span.text.strip()[:200]}" for span in named[:_SHOWN]]
    if len(named) > _SHOWN:
        listed.append(f"  and {len(named) - _SHOWN} more")
    which = "these lines together" if len(named) > 1 else "this line"
    message = "\n".join([f"infeasible: no {what} {which}:", *listed])
    return ConflictError(message, _advice(plan, amount), amount, named)


def _only(band: Band, kept: np.ndarray) -> Band:
    return replace(
        band, low=np.where(kept, band.low, -np.inf), high=np.where(kept, band.high, np.inf)
    )


def _root(needed: Callable[[float], float], guess: float) -> float:
    """The least widening at which no more is needed. Ratios and quantiles make it non-linear."""
    low, high = 0.0, guess * (1 + 1e-4)
    while needed(high) > 0:
        low, high = high, 2 * high
        if high > 1e4:
            return math.inf
    if low == 0 and needed(guess * (1 - 1e-3)) > 0:
        return guess
    while high - low > 2e-4 * high and high > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if needed(middle) > 0 else (low, middle)
    return high


def _rounded_up(value: float) -> str:
    """Four figures, on the side that is feasible."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 3)
    return (
        f"{math.ceil(value / unit * (1 + 1e-7)) * unit:.4g}"
        if value < 1e4
        else f"{math.ceil(value / unit) * unit:.0f}"
    )


def _advice(plan: Plan, amount: float) -> str:
    if not 0 < amount < math.inf:
        return "no widening of the tolerances helps; remove one of these lines"
    if not plan.known:
        least = (
            f"{_rounded_up(epsilon + amount)} for {name}"
            for name, epsilon in plan.constraints.items()
        )
        return f"the smallest epsilon that works is {', '.join(least)}"
    kinds = {known.fact.query.kind for known in plan.known}
    units = [f"{_rounded_up(amount * plan.population)} on a count"] if "count" in kinds else []
    if kinds & {"mean", "quantile"}:
        units.append("in standard deviations on a mean or quantile")
    if "sum" in kinds:
        units.append("in standard deviations times the population on a sum")
    detail = f" ({'; '.join(units)})" if units else ""
    return f"the smallest widening of every tolerance that works is {_rounded_up(amount)}{detail}"
