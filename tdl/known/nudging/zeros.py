"""Facts that rule out a range of a number. A Gaussian's tail could meet one only by moving far.

At an end of the column the range becomes a bound, and a short grid becomes a list of its values.
Else the warp leaps over a range that is ruled out by itself. Anywhere else a little mass is left.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tdl.events.expansion import Cell, expand
from tdl.known.facts import Known
from tdl.known.nudging.parameters import entries
from tdl.model.categorical import Categorical
from tdl.model.clauses import Ranges
from tdl.model.mixture import Mixture
from tdl.model.numeric import score_intervals
from tdl.model.rules import Lookup
from tdl.schema.columns import Column

_MOST_LISTED = 1000
# The mass that is left, in rows.
ROWS_LEFT = 0.2
# The part of its scores that a range keeps once the warp leaps over it.
_LEAP = 1e-8


def bounded(columns: Sequence[Column], known: Sequence[Known]) -> tuple[Column, ...]:
    """The columns, without the ends that the facts rule out."""
    found = list(columns)
    for fact in filter(_rules_out, known):
        boxes = expand(fact.share[0], columns) if len(fact.positions) == 1 else ()
        for position, cell in (entry for box in boxes or () for entry in box.items()):
            column = found[position]
            low, high = column.low, column.high
            if cell.low <= low <= cell.high:
                low = np.nextafter(cell.high, np.inf)
            if cell.low <= high <= cell.high:
                high = np.nextafter(cell.low, -np.inf)
            if column.numeric and low < high:
                atoms = tuple(atom for atom in column.atoms if low <= atom <= high)
                found[position] = replace(column.with_bounds(low, high), atoms=atoms)
    return tuple(found)


def eased(mixture: Mixture, known: Sequence[Known], rows: float) -> tuple[Mixture, list[Known]]:
    """The mixture with short grids listed, and the facts with room for what cannot be emptied."""
    facts = []
    for fact in known:
        cut = _cut(fact, mixture) if _rules_out(fact) else []
        mixture = listed(mixture, cut)
        if len(fact.positions) == len(cut) == 1:
            for box in expand(fact.share[0], mixture.columns) or ():
                mixture = _leaping(mixture, cut[0], box[cut[0]])
        if not all(isinstance(mixture.components.rule(p), Lookup) for p in cut):
            fact = replace(fact, fact=replace(fact.fact, epsilon=ROWS_LEFT / rows * fact.unit))
        facts.append(fact)
    return mixture, facts


def _rules_out(fact: Known) -> bool:
    return fact.fact.query.kind in ("P", "count") and not (fact.share[1] or fact.tolerance())


def _cut(fact: Known, mixture: Mixture) -> list[int]:
    """The numeric columns of which the fact rules out only a part."""
    columns, boxes = mixture.columns, expand(fact.share[0], mixture.columns)

    def is_cut(position: int) -> bool:
        low, high = columns[position].low, columns[position].high
        cells = (box[position] for box in boxes or () if position in box)
        return boxes is None or any(low < c.low <= high or low <= c.high < high for c in cells)

    return [
        position for position in fact.positions if columns[position].numeric and is_cut(position)
    ]


def _leaping(mixture: Mixture, position: int, cell: Cell) -> Mixture:
    """With the mass of a range moved to just outside it, if it lies between a warp's knots."""
    if (components := mixture.components).rule(position):
        return mixture
    factor, factors = components.numeric(position), list(components.factors)
    warp = factor.warp
    ends = np.ravel(score_intervals(factor.column, warp, *np.array([[cell.low], [cell.high]])))
    values = warp.to_values(np.clip(ends, warp.scores[0], warp.scores[-1]))
    atoms = (values[0] <= warp.atoms) & (warp.atoms <= values[1])
    if not warp.scores[0] < ends[0] < ends[1] < warp.scores[-1] or atoms.any():
        return mixture
    under, over = warp.scores < ends[0], warp.scores > ends[1]
    leap = ends.mean() + _LEAP * np.ptp(ends) * np.array([-1, 1])
    scores = np.r_[warp.scores[under], leap, warp.scores[over]]
    warp = replace(warp, scores=scores, values=np.r_[warp.values[under], values, warp.values[over]])
    factors[position] = replace(factor, warp=warp)
    return replace(mixture, components=replace(components, factors=tuple(factors)))


def listed(mixture: Mixture, positions: Iterable[int]) -> Mixture:
    """The same distribution with these columns as lookups, where they have few enough values."""
    return reduce(_listed, positions, mixture)


def _listed(mixture: Mixture, position: int) -> Mixture:
    components, column = mixture.components, mixture.columns[position]
    if components.rule(position) or not column.step:
        return mixture
    factor = components.numeric(position)
    first, last = np.rint(column.steps(factor.values(np.array(factor.span))))
    if last - first >= _MOST_LISTED:
        return mixture
    values = column.grid(np.arange(first, last + 1))
    masses = factor.probabilities(Ranges.covering(column, np.arange(len(values)), values, values))
    if factor.missing is not None:
        values, masses = np.r_[values, np.nan], np.vstack([masses, factor.missing])
    rule, factors = Lookup((position,), (column,), values[:, None]), list(components.factors)
    factors[position] = Categorical.of(rule.key, entries(masses * (masses > 1e-7)))
    components = replace(components, factors=tuple(factors), rules=(*components.rules, rule))
    return replace(mixture, components=components)
