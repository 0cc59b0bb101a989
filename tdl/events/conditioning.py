"""Rows of a mixture given an event, and the mixture given a column's exact value."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.expansion import MOST_BOXES, Box, as_boxes, boxed_part, expand
from tdl.events.formulas import Formula
from tdl.model import qmc, scoring
from tdl.model.components import Components, Uniforms
from tdl.model.mixture import Mixture
from tdl.model.pieces import Pieces
from tdl.model.rules import Lookup, Order, Sum
from tdl.model.searching import ranks
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

LEAST_MASS = 1e-9
LEAST_POINTS = 50
# A mass under the first is lost to a float. Exact cells are taken out long before it, if there are
# more than a few. A log density under the last is that of a value thousands of widths out.
_UNDERFLOW, _FAINT, _FEW, _REMOTE = 1e-290, 1e-100, 10, -1e7
# Pairs of a box and a component whose masses may be held at once.
_MOST_PAIRS = 20_000_000
# A condition with more mass than this filters the mixture's own sample, and draws none.
_COMMON = 0.25
_SAMPLE_ROWS = 2**15
# Half the range that stands for one value, in a state's spreads.
_NARROW = 1e-3


def empty_condition(mass: float) -> QueryError:
    """The error for a condition that has only this mass."""
    return QueryError(
        f"the condition has almost no mass under this model (about {mass:.2g})",
        hint="widen the condition, for example to a range",
    )


def require_mass(mass: float, mixture: Mixture, event: Formula) -> None:
    """Refuse an event of almost no mass, unless that is only because it names many exact cells."""
    if not mass > LEAST_MASS:
        cells = [term for term in formulas.terms(event) if _cell(term, mixture.columns) is not None]
        if not mass > max(LEAST_MASS * _mass(mixture, cells), _UNDERFLOW):
            raise empty_condition(mass)


def at_cells(mixture: Mixture, terms: Sequence[Formula]) -> Mixture:
    """The mixture given the exact cells among the terms, where their mass might underflow.

    The terms are still to be asked of it, since the cells of a rule are left to them.
    """
    cells = {term: _cell(term, mixture.columns) for term in terms} if len(terms) > _FEW else {}
    exact = {term: cell for term, cell in cells.items() if cell is not None}
    if exact and not _mass(mixture, list(exact)) > _FAINT:
        for position, value in exact.values():
            column = mixture.columns[position]
            pooled = not column.numeric and value >= len(column.named_levels)
            if not (mixture.components.rule(position) or pooled):
                mixture, logs = mixture.at_value(position, value)
                if logs == -np.inf:
                    raise empty_condition(0.0)
    return mixture


def _cell(term: Formula, columns: Sequence[Column]) -> tuple[int, float] | None:
    """The position and the value, if the term holds just one value or a gap."""
    if isinstance(term, formulas.Gap) and columns[term.position].gaps:
        return term.position, np.nan
    if isinstance(term, formulas.InSet) and len(term.codes) == 1 and not term.negated:
        return term.position, float(min(term.codes))
    if isinstance(term, formulas.Near):
        return term.position, term.value
    if isinstance(term, formulas.InRange):
        first, last = columns[term.position].values_within(np.array(term.low), np.array(term.high))
        return (term.position, float(first)) if first == last else None
    return None


def _mass(mixture: Mixture, terms: Sequence[Formula]) -> float:
    union = expand(formulas.every(*terms), mixture.columns)
    return float(as_boxes([union or []], mixture.columns).integrate(mixture)[0][0])


def at_value(mixture: Mixture, position: int, value: float) -> tuple[Mixture, Formula]:
    """A mixture and an event, which together say that a real column equals `value`.

    The value becomes the column's only one. A sorted column or a total has no factor of its own to
    fix, so it keeps a narrow range around the value.
    """
    components, exactly = mixture.components, formulas.InRange(position, value, value)
    if isinstance(rule := components.rule(position), Lookup):
        return mixture, exactly
    if rule is not None and (isinstance(rule, Order) or position in rule.derived):
        spreads = [_spread(mixture, p) for p in rule.positions if p in components.homes]
        reach = _NARROW * min(filter(None, spreads), default=0.0)
        return mixture, formulas.Near(position, value - reach, value + reach, value)
    given, logs = mixture.at_value(position, value)
    if not logs > _REMOTE:
        raise empty_condition(0.0)
    return given, exactly


def pins(condition: Formula) -> dict[int, formulas.Near]:
    """The condition's ranges that stand for one value, by their columns' positions."""
    terms = formulas.terms(condition)
    return {term.position: term for term in terms if isinstance(term, formulas.Near)}


def settled(events: Sequence[Formula], condition: Formula) -> Sequence[Formula]:
    """The events, with each test of a column that the condition pins made true or false."""
    pinned = pins(condition)

    def settle(event: Formula) -> Formula:
        match event:
            case formulas.Complement(inner):
                return formulas.complement(settle(inner))
            case formulas.Every(parts):
                return formulas.every(*map(settle, parts))
            case formulas.Some(parts):
                return formulas.some(*map(settle, parts))
            case formulas.InRange(position) | formulas.InRanges(position) if position in pinned:
                holds = formulas.passes(event, np.array([pinned[position].value]))[0]
                return formulas.ALWAYS if holds else formulas.NEVER
        return event

    return list(map(settle, events)) if pinned else events


def log_widths(condition: Formula, values: Floats) -> Floats:
    """What turns each row's log density within the condition's pins into that at their values."""
    logs = np.zeros(len(values))
    for position, pin in pins(condition).items():
        cells = values[:, position]
        width = np.where(cells == pin.value, np.log(pin.high - pin.low), -np.inf)
        logs += np.where(np.isnan(cells), 0, width)
    return logs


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
        most = min(max(_MOST_PAIRS // len(mixture.weights), 1), MOST_BOXES)
        self.boxes, self.rest = boxed_part(event, mixture.columns, most)
        (self.mass,), (self.error,) = (x.tolist() for x in self.boxes.integrate(mixture))
        require_mass(self.mass, mixture, event)

    @cached_property
    def _latent(self) -> tuple[Pieces, Floats, float]:
        """Latent boxes that cover the event's, and their mass.

        In between is the share of that mass up to each pair of a box and a component.
        """
        components = self.mixture.components
        pieces = components.pieces(self.boxes.count, self.boxes.clauses, cover=True)
        count, terms = len(pieces.owner), components.terms(pieces.clauses)
        each = components.products(np.arange(count), count, terms)
        running = np.cumsum((each * self.mixture.weights).ravel())
        return pieces, running / running[-1], float(running[-1])

    def rows(self, picks: Floats, uniforms: Uniforms, needed: Sequence[int]) -> Floats:
        """The rows that pass the filter. The `picks` choose a box and a component for each."""
        components, (pieces, running, _) = self.mixture.components, self._latent
        pairs = ranks(running, picks).astype(np.intp)
        piece = pairs // len(components)
        named = pairs - piece * len(components)
        totals = [p for p in self.boxes.clauses if components.coarser([p])]
        rows = components.rows(named, uniforms, [*needed, *totals], pieces.clauses, piece)
        box = pieces.owner[piece]
        for position in totals:
            # A staircase that covers a box overhangs it, and may overlap another box's.
            spans = Pieces(np.arange(self.boxes.count), self.boxes.clauses).ranges(position).at(box)
            cells = rows[:, position]
            inside = np.isnan(cells) | ((spans.low <= cells) & (cells <= spans.high))
            rows, box = rows[inside], box[inside]
        return _passing(self.rest, rows)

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
            each = self._latent[2] / size
        if (points := sum(map(len, kept))) < LEAST_POINTS or not all(map(len, kept)):
            raise empty_condition(each * points / len(kept))
        return kept, each

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent rows, in random order."""
        every = range(len(self.mixture.columns))

        def draw(job: tuple[slice, int]) -> Floats:
            size, own = job[0].stop - job[0].start, np.random.Generator(np.random.SFC64(job[1]))
            rows = self.rows(own.random(size), lambda _: own.random(size), every)
            for pin in pins(self._event).values():
                rows = _pinned(self.mixture.components, rows, pin)
            return rows.T

        batches: list[Floats] = [np.empty((len(every), 0))]
        found = tried = 0
        while found < count:
            size = min((count - found) * (tried + 1) // (found + 1), 2**22 // len(every) + 1)
            parts = blocks(size, _SAMPLE_ROWS)
            seeds = rng.integers(2**63, size=len(parts)).tolist()
            batches += in_parallel(draw, zip(parts, seeds, strict=True))
            found, tried = sum(batch.shape[1] for batch in batches), tried + size
            if tried > qmc.POINTS and found * qmc.POINTS < LEAST_POINTS * tried:
                raise empty_condition(self.mass * found / tried)
        return np.concatenate(batches, axis=1).T[:count]


def _pinned(components: Components, rows: Floats, pin: formulas.Near) -> Floats:
    """Rows from within the pin, moved onto its value; less the few that then break its rule."""
    rule, shift = components.rule(pin.position), pin.value - rows[:, pin.position]
    assert rule is not None
    rows[:, pin.position] = pin.value
    if isinstance(rule, Sum):
        (a, b, _), (_, second, _) = rule.positions, rule.columns
        fixed = np.isin(rows[:, b], second.atoms) | bool(second.step)
        rows[:, a] += shift * fixed
        rows[:, b] += shift * ~fixed
    low, high = np.array([(column.low, column.high) for column in rule.columns]).T
    cells = rows[:, rule.positions]
    broken = ((cells < low) | (cells > high)).any(axis=1)
    for first, last in rule.pairs if isinstance(rule, Order) else ():
        broken |= cells[:, first] > cells[:, last]
    return np.asarray(rows[~broken])


def _passing(event: Formula, rows: Floats) -> Floats:
    if event == formulas.ALWAYS:
        return rows
    return rows.T.take(np.flatnonzero(formulas.holds(event, rows)), axis=1).T
