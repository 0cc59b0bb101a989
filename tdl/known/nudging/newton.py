"""Damped Gauss-Newton steps on the facts' bands, each the shortest that would meet them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.events import formulas
from tdl.events.binding import LinearForm, range_ends
from tdl.events.boxes import Boxes
from tdl.events.events import Events
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula, InRange
from tdl.known.bands import FactBands
from tdl.known.entropy import MET, Stacked
from tdl.known.facts import Known
from tdl.known.measures import AsAsked, Product
from tdl.known.nudging.parameters import Parameters
from tdl.model import normal, qmc, scoring
from tdl.model.mixture import Mixture
from tdl.progress import announce, log
from tdl.schema.columns import Column

_MOST_STEPS = 80
# The search ends if this many steps do not halve the misses.
_PATIENCE = 8
_CLOSE = 3e-9
_ROWS = 2**11
# Facts times parameters. The matrices of a step then take about 3 GB.
_MOST_SLOPES = 60_000_000
# A comparison of columns is integrated to about this, so it is met no more closely.
ESTIMATED = 2e-5
# A mean's slopes are those of a staircase, with a stair between each pair of these scores.
_STAIRS, _POINTS = np.linspace(-4, 4, 41), 2**15


def parameters_of(mixture: Mixture, known: Sequence[Known]) -> Parameters:
    """Those that the facts depend on."""
    return Parameters(mixture, {position for fact in known for position in fact.positions})


def as_if_nudged(mixture: Mixture, known: Sequence[Known]) -> Mixture:
    """A mixture that takes about as many bytes as this one will once it meets the facts."""
    own = parameters_of(mixture, known)
    step = np.random.default_rng(0).normal(0, 0.1, len(own)) / np.concatenate(own.scales)
    return parameters_of(own.moved(step), known).saved()


def nudged(mixture: Mixture, known: Sequence[Known]) -> tuple[Mixture, list[Known]]:
    """The mixture as saved where the steps end, and any facts that it misses, the worst first."""
    point = _Point.at(mixture, known)
    if not point.missed or len(point.values) * len(point.parameters) > _MOST_SLOPES:
        return point.parameters.saved(), point.missed
    # Once a step has been refused, the damping falls more slowly.
    damping, history, refused = 1e-3, [point.miss], False
    for _ in range(_MOST_STEPS):
        announce("meeting the facts")
        trial = _Point.at(point.parameters.moved(point.step(damping)), known)
        if trial.miss < point.miss:
            point, damping = trial, max(damping / (3 if refused else 10), 1e-10)
        else:
            damping, refused = max(10 * damping, 1e-4), True
        history.append(point.miss)
        stalled = len(history) > _PATIENCE and point.miss > history[-1 - _PATIENCE] / 2
        if point.beyond.max() <= _CLOSE or stalled:
            break
    log(f"after {len(history) - 1} steps the misses are {point.miss:.2g}")
    return point.parameters.saved(), point.missed


def distance(moved: Mixture, old: Mixture) -> float:
    """About the squared Hellinger distance, from a sample of the moved mixture."""
    rows = qmc.qmc_sample(moved, range(len(moved.columns)), _ROWS)
    with np.errstate(invalid="ignore"):
        logs = np.nan_to_num(scoring.log_density(old, rows) - scoring.log_density(moved, rows))
    return float(np.mean((1 - np.exp(np.minimum(logs, 2) / 2)) ** 2) / 2)


@dataclass(frozen=True, eq=False)
class _Point:
    """A mixture, with each band's value and the fact that it comes from."""

    parameters: Parameters
    known: Sequence[Known]
    bands: Stacked
    values: Floats
    owners: list[Known]

    @staticmethod
    def at(mixture: Mixture, known: Sequence[Known]) -> "_Point":
        bands, owners = FactBands(known, AsAsked(mixture)).at(0.0)
        stacked, facts = Stacked.of(bands), [known[i] for own in owners for i in own]
        values = stacked.matrix.toarray()[:, 0]
        return _Point(parameters_of(mixture, known), known, stacked, values, facts)

    @cached_property
    def beyond(self) -> Floats:
        """How far each band is broken, past the error of any integration."""
        slack = ESTIMATED * np.array([fact.compares for fact in self.owners])
        return np.asarray(np.maximum(np.abs(self.bands.excess(self.values)) - slack, 0))

    @property
    def miss(self) -> float:
        return float(np.linalg.norm(self.beyond / self._spreads))

    @property
    def missed(self) -> list[Known]:
        order = np.argsort(-self.beyond / self._spreads)
        return [self.owners[band] for band in order if not self.beyond[band] <= 2 * MET]

    def step(self, damping: float) -> Floats:
        """A band that the step would break is held at its end too, and the step is found again."""
        from scipy.linalg import cho_factor, cho_solve

        bands, values, slopes = self.bands, self.values, self._slopes
        held = (bands.excess(values) != 0) | (bands.low == bands.high)
        targets, step = np.clip(values, bands.low, bands.high), np.zeros(slopes.shape[1])
        for _ in range(5):
            own = slopes[held] / self._spreads[held, None]
            gram = own @ own.T
            gram[np.diag_indices_from(gram)] += damping
            step = cho_solve(cho_factor(gram), ((targets - values) / self._spreads)[held]) @ own
            reached = values + slopes @ step
            if not (broken := (bands.excess(reached) != 0) & ~held).any():
                break
            targets[broken], held = np.clip(reached, bands.low, bands.high)[broken], held | broken
        return step

    @cached_property
    def _spreads(self) -> Floats:
        """About each band's standard deviation: a share's root, and otherwise 1."""
        ends = np.abs(np.clip(0, self.bands.low, self.bands.high))
        return np.asarray(np.sqrt(np.where(ends > 0, np.clip(ends, 1e-6, 1), 1.0)))

    @cached_property
    def _slopes(self) -> Floats:
        bands = FactBands(self.known, _Linearised(self.parameters)).at(0.0)[0]
        return np.asarray(Stacked.of(bands).matrix.toarray()[:, 1:])


@dataclass(frozen=True, eq=False)
class _Linearised:
    """A `Measure` whose variables are a 1 and then a step in the parameters.

    What compares columns has slopes only in the root's weights.
    """

    parameters: Parameters

    @property
    def columns(self) -> Sequence[Column]:
        return self.parameters.mixture.columns

    @property
    def start(self) -> Floats:
        return np.eye(1, 1 + len(self.parameters)).ravel()

    def probabilities(self, events: Sequence[Formula]) -> Any:
        from scipy import sparse

        values = AsAsked(self.parameters.mixture).probabilities(events).toarray()
        return sparse.csr_array(np.hstack([values, self._slopes(events)]))

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        mixture = self.parameters.mixture
        if not formulas.is_boxed(event):
            each = Product(form, event).expectations(mixture.components)
            return np.insert(self.parameters.by_weights(each)[0], 0, 0)
        slopes = form.constant * self._slopes([event])[0]
        for position, coefficient in zip(form.positions, form.coefficients, strict=True):
            stairs, heights = _staircase(mixture, position)
            within = [formulas.every(event, stair) for stair in stairs]
            slopes += coefficient * heights @ self._slopes(within)
        return np.insert(slopes, 0, 0)

    def _slopes(self, events: Sequence[Formula]) -> Floats:
        parameters, slopes = self.parameters, np.zeros((len(events), len(self.parameters)))
        if (boxes := _boxes(tuple(events), parameters.mixture.columns)).count:
            slopes[:] = boxes.united(parameters.slopes(boxes))
        if others := np.flatnonzero(np.bincount(boxes.owner, minlength=len(events)) == 0).tolist():
            functions = Events([events[place] for place in others], self.columns)
            each = functions.expectations(parameters.mixture.components)
            slopes[others] = parameters.by_weights(each)
        return slopes


@lru_cache(4)
def _boxes(events: tuple[Formula, ...], columns: tuple[Column, ...]) -> Boxes:
    """An event that is no union of boxes has none."""
    return as_boxes([expand(event, columns) or [] for event in events], columns)


def _staircase(mixture: Mixture, position: int) -> tuple[list[InRange], Floats]:
    """Ranges that part a column's values, and its mean in each."""
    cells = qmc.qmc_sample(mixture, [position], _POINTS)[:, position]
    cells = cells[~np.isnan(cells)]
    tops = np.unique(np.quantile(cells, normal.cdf(_STAIRS), method="lower"))
    tops = tops[tops < cells.max()]
    stair = np.searchsorted(tops, cells)
    ends = np.r_[-np.inf, range_ends(mixture.columns[position], "<=", tops)[1], np.inf]
    stairs = map(InRange, [position] * len(ends), np.nextafter(ends[:-1], np.inf), ends[1:])
    return list(stairs), np.bincount(stair, cells) / np.bincount(stair)
