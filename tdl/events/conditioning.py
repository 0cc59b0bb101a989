"""Rows of a mixture given an event, and the mixture given a column's exact value."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.expansion import Box, as_boxes, expand
from tdl.events.formulas import Formula
from tdl.model import qmc, scoring
from tdl.model.clauses import Clauses
from tdl.model.components import Uniforms
from tdl.model.mixture import Mixture
from tdl.model.rules import Lookup
from tdl.threads import blocks, in_parallel

LEAST_MASS = 1e-9
LEAST_POINTS = 50
# Pairs of a box and a component whose masses may be held at once.
_MOST_PAIRS = 20_000_000
# A condition with more mass than this filters the mixture's own sample, and draws none.
_COMMON = 0.25
_SAMPLE_ROWS = 2**15
# Half the range that stands for one value, in a state's spreads.
_NARROW = 1e-3


def empty_condition(mass: float) -> QueryError:
    return QueryError(
        f"the condition has almost no mass under this model (about {mass:.2g})",
        hint="widen the condition, for example to a range",
    )


def at_value(mixture: Mixture, position: int, value: float) -> tuple[Mixture, Formula]:
    """A mixture and an event, which together say that a real column equals `value`.

    The value becomes the column's only one. A rule's column keeps a narrow range around it.
    """
    components, exactly = mixture.components, formulas.InRange(position, value, value)
    if isinstance(rule := components.rule(position), Lookup):
        return mixture, exactly
    if rule is not None:
        reach = _NARROW * min(_spread(mixture, p) for p in rule.positions if p in components.homes)
        return mixture, formulas.InRange(position, value - reach, value + reach)
    given, height = mixture.at_value(position, value)
    # The density times the column's spread is the mass of a neighbourhood, in any units.
    if not (mass := height * _spread(mixture, position)) > LEAST_MASS:
        raise empty_condition(mass)
    return given, exactly


def _spread(mixture: Mixture, position: int) -> float:
    """A column's typical spread within one state."""
    factor = mixture.components.numeric(position)
    z = factor.centres[:, None] + factor.widths[:, None] * np.array([-2.0, -1, 0, 1, 2])
    shares = mixture.shares()[mixture.components.homes[position]]
    return float(shares @ factor.values(z).std(axis=1))


def log_density_within(mixture: Mixture, union: list[Box], absent: Ints, values: Floats) -> Floats:
    """The log density of the rows' other cells, jointly with the `absent` ones being in a box."""
    logs = np.full(len(values), -np.inf)
    for box in union:
        seen, unseen = (
            as_boxes([[{p: box[p] for p in box if (p in absent) == side}]], mixture.columns)
            for side in (False, True)
        )
        if (inside := seen.evaluate(values)[:, 0] > 0).any():
            own = scoring.log_density_by_logs(mixture, values[inside], within=unseen.clauses)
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
        (self.mass,), (self.error,) = (x.tolist() for x in self.boxes.integrate(mixture))
        if not self.mass > LEAST_MASS:
            raise empty_condition(self.mass)

    @cached_property
    def _latent(self) -> tuple[Mapping[int, Clauses], Floats]:
        """The latent boxes, and the share of the mass up to each pair of one and a component."""
        components = self.mixture.components
        owner, clauses = components.pieces(self.boxes.count, self.boxes.clauses)
        each = components.products(np.arange(len(owner)), len(owner), components.terms(clauses))
        running = np.cumsum((each * self.mixture.weights).ravel())
        return clauses, running / running[-1]

    def rows(self, picks: Floats, uniforms: Uniforms, needed: Sequence[int]) -> Floats:
        """The rows that pass the filter. Rising `picks` choose a box and a component for each."""
        components, (clauses, running) = self.mixture.components, self._latent
        box, named = np.divmod(np.searchsorted(running, picks, "right"), len(components))
        return _passing(self.rest, components.rows(named, uniforms, needed, clauses, box))

    def replicates(self, needed: Sequence[int]) -> list[Floats]:
        """Independent quasi-random samples of the columns `needed`."""
        return self._samples(needed)[0]

    def share(self) -> tuple[float, float]:
        """The whole event's probability, filter included, and its error."""
        kept, each = self._samples(())
        mass, error = qmc.pooled([np.array(each * len(rows)) for rows in kept])
        return float(mass), max(float(error), each)

    def _samples(self, needed: Sequence[int]) -> tuple[list[Floats], float]:
        """The samples, and the probability that one of their rows stands for."""
        if self.mass > _COMMON:
            read = {*needed, *formulas.positions(self._event)}
            whole = qmc.replicates(self.mixture, sorted(read))
            kept = in_parallel(lambda rows: _passing(self._event, rows), whole)
            each = 1 / len(whole[0])
        else:
            needed = sorted({*needed, *formulas.positions(self.rest)})
            size = qmc.replicate_size(qmc.POINTS // 4, len(self.mixture.columns))
            kept = in_parallel(
                lambda seed: self.rows(qmc.picks(size, seed), qmc.uniforms(size, seed), needed),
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
            rows = self.rows(np.sort(own.random(size)), lambda _: own.random(size), every)
            if self.mixture.components.coarser(self.boxes.clauses):
                # A staircase overhangs the event a little.
                rows = _passing(self._event, rows)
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
