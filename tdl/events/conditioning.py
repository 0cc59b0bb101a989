"""Rows of a mixture given an event, and the mixture given a column's exact value."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.expansion import Box, as_boxes, expand
from tdl.events.formulas import Formula
from tdl.model import qmc, scoring
from tdl.model.components import Components, Mixture
from tdl.model.numeric import Numeric
from tdl.threads import blocks, in_parallel

LEAST_MASS = 1e-9
LEAST_POINTS = 50
# Pairs of a box and a component whose masses may be held at once.
_MOST_PAIRS = 20_000_000
# A condition with more mass than this filters the mixture's own cloud, and draws none.
_COMMON = 0.25
_SAMPLE_ROWS = 2**15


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
    z = factor.centres[:, None] + factor.widths[:, None] * np.array([-2.0, -1, 0, 1, 2])
    spread = mixture.weights @ factor.values(z).std(axis=1)
    if not (mass := float(heights.sum() * spread)) > LEAST_MASS:
        raise empty_condition(mass)
    factors = list(mixture.components.factors)
    factors[position] = Numeric.constant(factor.column.name, value, len(factor))
    return replace(
        mixture,
        components=Components(tuple(factors)),
        weights=heights / heights.sum(),
        quantizer=None,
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


class Conditioned:
    """A mixture given an event. Its boxes are drawn from exactly, and the `rest` is a filter."""

    def __init__(self, mixture: Mixture, event: Formula) -> None:
        self.mixture, self._event = mixture, event
        terms = formulas.terms(event)
        self.rest = formulas.every(*(term for term in terms if not formulas.is_boxed(term)))
        union = expand(formulas.every(*filter(formulas.is_boxed, terms)), mixture.columns)
        if union is None or len(union) * len(mixture.weights) > max(
            _MOST_PAIRS, len(mixture.weights)
        ):
            self.rest, union = event, [{}]
        self.boxes = as_boxes([union], mixture.columns)
        self.mass = float(self.boxes.integrate(mixture)[0][0])
        if not self.mass > LEAST_MASS:
            raise empty_condition(self.mass)

    @cached_property
    def _running(self) -> Floats:
        """The share of the mass up to each pair of a box and a component."""
        each = replace(self.boxes, starts=None).closed_form(self.mixture.components)
        running = np.cumsum((each * self.mixture.weights).ravel())
        return np.asarray(running / running[-1])

    def rows(self, picks: Floats, uniforms: Floats, needed: Sequence[int]) -> Floats:
        """The rows that pass the filter. Rising `picks` choose a box and a component for each."""
        components = self.mixture.components
        box, named = np.divmod(np.searchsorted(self._running, picks, "right"), len(components))
        values = np.full((len(components.factors), len(picks)), np.nan)
        for position, shares in zip(needed, uniforms, strict=True):
            factor, cells = components.factors[position], values[position]
            if (clauses := self.boxes.clauses.get(position)) is None:
                cells[:] = factor.cells(named, shares)
                continue
            which = np.searchsorted(clauses.box[:-1], box)
            bound = clauses.box[which] == box
            cells[bound] = factor.cells_within(named[bound], shares[bound], clauses, which[bound])
            cells[~bound] = factor.cells(named[~bound], shares[~bound])
        return _passing(self.rest, values.T)

    def replicates(self, needed: Sequence[int]) -> list[Floats]:
        """Independent quasi-random clouds of the columns `needed`."""
        return self._clouds(needed)[0]

    def share(self) -> tuple[float, float]:
        """The whole event's probability, filter included, and its error."""
        kept, each = self._clouds(())
        mass, error = qmc.pooled([np.array(each * len(rows)) for rows in kept])
        return float(mass), max(float(error), each)

    def _clouds(self, needed: Sequence[int]) -> tuple[list[Floats], float]:
        """The clouds, and the probability that one of their rows stands for."""
        if self.mass > _COMMON:
            read = {*needed, *formulas.positions(self._event)}
            whole = qmc.replicates(self.mixture, sorted(read))
            kept = in_parallel(lambda rows: _passing(self._event, rows), whole)
            each = 1 / len(whole[0])
        else:
            needed = sorted({*needed, *formulas.positions(self.rest)})
            size = min(qmc.POINTS // 4, 2**25 // len(self.mixture.columns)) // qmc.REPLICATES
            kept = in_parallel(
                lambda seed: self.rows(
                    qmc.picks(size, seed), qmc.uniforms(len(needed), size, seed), needed
                ),
                range(qmc.REPLICATES),
            )
            each = self.mass / size
        if (points := sum(map(len, kept))) < LEAST_POINTS or not all(map(len, kept)):
            raise empty_condition(each * points / len(kept))
        return kept, each

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent rows, in random order."""
        every = range(len(self.mixture.columns))

        def draw(job: tuple[slice, np.random.Generator]) -> Floats:
            size, own = job[0].stop - job[0].start, job[1]
            rows = self.rows(np.sort(own.random(size)), own.random((len(every), size)), every)
            return rows.T.take(own.permutation(len(rows)), axis=1)

        batches: list[Floats] = [np.empty((len(every), 0))]
        found = tried = 0
        while found < count:
            size = min((count - found) * (tried + 1) // (found + 1), 2**22 // len(every) + 1)
            parts = blocks(size, _SAMPLE_ROWS)
            batches += in_parallel(draw, zip(parts, rng.spawn(len(parts)), strict=True))
            found, tried = sum(batch.shape[1] for batch in batches), tried + size
            if tried > qmc.POINTS and found * qmc.POINTS < LEAST_POINTS * tried:
                raise empty_condition(self.mass * found / tried)
        return np.concatenate(batches, axis=1).T[:count]


def _passing(event: Formula, rows: Floats) -> Floats:
    if event == formulas.ALWAYS:
        return rows
    return rows.T.take(np.flatnonzero(formulas.holds(event, rows)), axis=1).T
