"""Rows of a mixture given an event, and the mixture given a column's exact value."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.mixture import clouds, formulas, scoring
from tdl.mixture.components import Components, Mixture
from tdl.mixture.expansion import Box, as_boxes, expand
from tdl.mixture.formulas import Formula
from tdl.mixture.numeric import Numeric
from tdl.threads import in_parallel

LEAST_MASS = 1e-9
LEAST_POINTS = 50


def empty_condition(mass: float) -> QueryError:
    return QueryError(
        f"the condition has almost no mass under this model (about {mass:.2g})",
        hint="widen the condition, for example to a range",
    )


def at_value(mixture: Mixture, position: int, value: float) -> Mixture:
    """The mixture given that a real column equals `value`, which becomes its only value."""
    factor = mixture.components.numeric(position)
    heights = mixture.weights * factor.densities(np.array([value]))[0]
    # The density times the column's spread is the mass of a neighbourhood, in any units.
    spread = mixture.weights @ np.sqrt(factor.twin[1])
    if not (mass := float(heights.sum() * spread)) > LEAST_MASS:
        raise empty_condition(mass)
    factors = list(mixture.components.factors)
    factors[position] = Numeric.constant(factor.column.name, value, len(factor))
    return replace(
        mixture, components=Components(tuple(factors)), weights=heights / heights.sum(), grain=None
    )


def log_density_within(mixture: Mixture, union: list[Box], absent: Ints, values: Floats) -> Floats:
    """The log density of the rows' other cells, jointly with the `absent` ones being in a box."""
    logs = np.full(len(values), -np.inf)
    for box in union:
        unseen = as_boxes([[{p: cell for p, cell in box.items() if p in absent}]], mixture.columns)
        seen = as_boxes(
            [[{p: cell for p, cell in box.items() if p not in absent}]], mixture.columns
        )
        weights = mixture.weights * unseen.masses(mixture.components)[0]
        if weights.any() and (inside := seen.evaluate(values)[:, 0] > 0).any():
            own = scoring.log_density(replace(mixture, weights=weights), values[inside])
            logs[inside] = np.logaddexp(logs[inside], own)
    return logs


class Restriction:
    """A mixture given an event. Its boxes are drawn from exactly, and the `rest` is a filter."""

    def __init__(self, mixture: Mixture, event: Formula) -> None:
        self.mixture = mixture
        terms = formulas.terms(event)
        self.boxed = formulas.every(*filter(formulas.is_boxed, terms))
        self.rest = formulas.every(*(term for term in terms if not formulas.is_boxed(term)))
        union = expand(self.boxed, mixture.columns)
        if union is None:
            self.boxed, self.rest, union = formulas.ALWAYS, event, [{}]
        self.boxes = as_boxes([union], mixture.columns)
        self.masses = self.boxes.masses(mixture.components) * mixture.weights
        self.mass = float(self.masses.sum())
        if not self.mass > LEAST_MASS:
            raise empty_condition(self.mass)

    def rows(self, picks: Floats, uniforms: Floats, needed: Sequence[int]) -> Floats:
        """The rows that pass the filter. `picks` choose a box and a component for each."""
        components = self.mixture.components
        running = np.cumsum(self.masses.ravel()) / self.mass
        chosen = np.searchsorted(running, np.minimum(picks, running[-1] * (1 - 1e-15)), "right")
        box, named = np.divmod(chosen, len(components))
        values = components.rows(named, uniforms, needed)
        for number in np.unique(box) if self.boxes.clauses else ():
            own = np.flatnonzero(box == number)
            for position, clause in self.boxes.between(slice(number, number + 1)).clauses.items():
                if position in needed:
                    shares = uniforms[list(needed).index(position), own]
                    values[own, position] = components.factors[position].cells(
                        named[own], shares, clause
                    )
        return values if self.rest == formulas.ALWAYS else values[formulas.holds(self.rest, values)]

    def replicates(self, needed: Sequence[int]) -> list[Floats]:
        """Independent quasi-random clouds of the columns `needed`."""
        needed = sorted({*needed, *formulas.positions(self.rest)})
        if self.boxed == formulas.ALWAYS:
            whole = clouds.replicates(self.mixture, needed)
            kept, size = [rows[formulas.holds(self.rest, rows)] for rows in whole], len(whole[0])
        else:
            size = clouds.POINTS // (4 * clouds.REPLICATES)
            kept = in_parallel(
                lambda seed: self.rows(
                    clouds.picks(size, seed), clouds.uniforms(len(needed), size, seed), needed
                ),
                range(clouds.REPLICATES),
            )
        if (points := sum(map(len, kept))) < LEAST_POINTS or not all(map(len, kept)):
            raise empty_condition(self.mass * points / (size * len(kept)))
        return kept

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent rows, in random order."""
        every = range(len(self.mixture.columns))
        batches, found, tried = [np.empty((0, len(every)))], 0, 0
        while found < count:
            size = min(
                int((count - found) * (tried + 1) / (found + 1)) + 1, 2**22 // len(every) + 1
            )
            batches.append(self.rows(rng.random(size), rng.random((len(every), size)), every))
            found, tried = found + len(batches[-1]), tried + size
            if tried > clouds.POINTS and found * clouds.POINTS < LEAST_POINTS * tried:
                raise empty_condition(self.mass * found / tried)
        return np.concatenate(batches)[:count]
