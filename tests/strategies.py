"""Hand-built mixtures with every kind of factor, events on them, and slow, obvious oracles."""

import math
import operator
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from tdl.density import Density, from_bytes
from tdl.format import storage
from tdl.format.about import About
from tdl.model import normal
from tdl.model.categorical import Categorical
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer
from tdl.model.warp import Warp
from tdl.schema.columns import Column

POPULATION = 1000.0
QUANTIZER = Quantizer(centre=16, width=3, mass=2, weight=1024)
_SCORES = [-2.0, -0.75, 0.0, 0.5, 2.0]


def _kind(values, mirrored=(False, False), smooth=True, **column):
    scores = _SCORES if len(values) > 2 else [0.0, 1.0]
    return Column("", **column), Warp(np.array(scores), np.array(values, float), mirrored, smooth)


NUMERIC = {
    "plain": _kind([1, 3], smooth=False),
    "offset": _kind([1.7e9, 1.7e9 + 100], smooth=False),
    "bent": _kind([-3, 0, 0.5, 2, 9], smooth=False),
    "smooth": _kind([-3, 0, 0.5, 2, 9]),
    "floor": _kind([0, 0.4, 1, 2, 9], (True, False), low=0.0),
    "ceiling": _kind([-9, 0, 1, 2, 3], (False, True), high=3.0),
    "walls": _kind([0, 0.1, 0.5, 0.7, 1], (True, True), low=0.0, high=1.0),
    "narrow walls": _kind([0, 1], (True, True), low=0.0, high=1.0),
    "inner atom": _kind([-3, 0.3, 0.3, 2, 9], atoms=(0.3,)),
    "end atoms": _kind([0, 0, 1, 4, 4], low=0.0, high=4.0, atoms=(0.0, 4.0)),
    "mirrored atom": _kind([0, 0, 1, 2, 4], (True, False), False, low=0.0, atoms=(0.0,)),
    "constant": _kind([7, 7], low=7.0, high=7.0, atoms=(7.0,)),
    "integer": _kind([-6, -1, 0.5, 2, 12], kind="integer", step=1.0),
    "tenths": _kind([0, 2, 3, 5, 10], step=0.1, low=0.0, high=1.0),
    "offset tenths": _kind([17e9, 17e9 + 3], step=0.1),
    "shifted steps": _kind([0, 3], step=0.5, origin=0.25, low=0.25),
    "mirrored steps": _kind([-0.5, 1, 2, 3, 5.5], (True, True), step=1.0, low=0.0, high=5.0),
    "constant step": _kind([7, 7], kind="integer", step=1.0, low=7.0, high=7.0),
}
OTHERS = {
    "wide integer": _kind([-300, -40, 10, 90, 500], kind="integer", step=1.0),
    "days": _kind([0, 1, 2, 4, 5], kind="date", step=1.0, origin=19e3, low=19e3, high=19005.0),
    # The firsts of January to June 2024.
    "months": _kind(
        [0, 1, 2, 4, 5], kind="date", step=30.436875, months=1, origin=19723, low=19723, high=19875
    ),
}
KINDS = [*NUMERIC, "category", "palette"]


def factor(kind, name, count, gaps, rng):
    if kind in NUMERIC | OTHERS:
        column, warp = (NUMERIC | OTHERS)[kind]
        widths = QUANTIZER.widths(rng.integers(-6, 1, count))
        centres = QUANTIZER.centres(QUANTIZER.centre_codes(rng.normal(size=count), widths), widths)
        missing = QUANTIZER.masses(np.array([[0] * count, rng.integers(0, 8, count)]))[1]
        column = replace(column, name=name, gaps=gaps)
        return Numeric(column, warp, centres, widths, missing if gaps else None)
    column = Column(name, "category", levels=("red", "dark blue", 100, True), gaps=gaps)
    size = count if kind == "category" else 2
    codes = rng.integers(0, 8, (4 + gaps, size))
    index = None if kind == "category" else rng.integers(size, size=count)
    return Categorical(column, QUANTIZER.masses(codes - codes.min(axis=0)), index)


def mixture(*kinds, count=3, gaps=(), seed=0, quantizer=None):
    """Columns x0, x1, ... of the named kinds; those whose positions are in `gaps` have gaps."""
    rng = np.random.default_rng(seed)
    factors = tuple(factor(kind, f"x{p}", count, p in gaps, rng) for p, kind in enumerate(kinds))
    weights = 0.2 + rng.random(count)
    return Mixture(Components(factors), weights / weights.sum(), quantizer).compact()


def density(mixture):
    return Density(mixture, About("by hand", 10, POPULATION))


def whole_file(own):
    """A file that keeps any dropped columns, which `to_bytes` would fit away."""
    return storage.to_bytes(own.view.mixture, own.about)


def reloaded(own):
    return from_bytes(whole_file(own))


def mixtures(kinds=KINDS, least=1, most=3):
    return st.builds(
        lambda kinds, **options: mixture(*kinds, **options),
        st.lists(st.sampled_from(list(kinds)), min_size=least, max_size=most),
        count=st.integers(1, 5),
        gaps=st.sets(st.integers(0, most)),
        seed=st.integers(0, 99),
        quantizer=st.sampled_from([None, QUANTIZER]),
    )


@contextmanager
def compiled(wanted):
    """Forces every job onto the compiled path, or onto NumPy's."""
    with mock.patch.object(normal, "worth_compiling", lambda entries: wanted):
        yield


def values_at(factor, scores):
    """The definition of a numeric factor: reflect, follow the warp, round, and keep in bounds."""
    column, (z, x) = factor.column, factor.warp.corners
    low, high = np.where(factor.warp.mirrored, z[[0, -1]], [-math.inf, math.inf])
    while ((scores < low) | (scores > high)).any():
        scores = np.where(scores < low, 2 * low - scores, scores)
        scores = np.where(scores > high, 2 * high - scores, scores)
    piece = np.clip(np.digitize(scores, z) - 1, 0, len(z) - 2)
    values = x[piece] + (scores - z[piece]) * np.diff(x)[piece] / np.diff(z)[piece]
    if column.months:
        values = column.grid(np.rint(values))
    elif column.step:
        values = np.round(column.origin + np.rint(values) * column.step, 2)
    return np.clip(values, column.low, column.high)


def draw_rows(mixture, count=20_000, seed=0):
    """Encoded rows, drawn from the definition of the mixture."""
    rng = np.random.default_rng(seed)
    named = rng.choice(len(mixture.weights), count, p=mixture.weights)
    lines = []
    for own in mixture.components.factors:
        if isinstance(own, Numeric):
            cells = values_at(own, rng.normal(own.centres[named], own.widths[named]))
            gaps = own.missing is not None and rng.random(count) < own.missing[named]
        else:
            masses = own.masses[:, named if own.index is None else own.index[named]]
            cells = (rng.random(count) > np.cumsum(masses, axis=0)).sum(axis=0)
            gaps = cells >= len(own.column.levels)
        lines.append(np.where(gaps, np.nan, cells))
    return np.array(lines).T


def agree(share, hits, error=0.0):
    """Whether a probability is within five standard errors of a sample's share."""
    noise = math.sqrt(max(share * (1 - share), 0) / len(hits))
    return abs(share - hits.mean()) <= 5 * noise + 4 / len(hits) + error


@dataclass(frozen=True)
class Event:
    """An event's text, and its truth on encoded rows."""

    text: str
    holds: Callable

    def __repr__(self):
        return repr(self.text)


_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": lambda x, y: (x < y) | (x > y),
}
_LABELS = [['"red"', "red", "'red'"], ['"dark blue"'], ["100", "1e2", '"100"'], ["true"]]


@st.composite
def _clause(draw, mixture, points):
    position = draw(st.integers(0, len(mixture.columns) - 1))
    own, space = mixture.components.factors[position], draw(st.sampled_from([" ", "", "  "]))
    name = draw(st.sampled_from([f"x{position}", f"`x{position}`", f"X{position}"]))

    def event(text, holds):
        return Event(text, lambda rows: holds(rows[:, position]))

    form = draw(st.sampled_from(["compare"] * 4 + ["between", "chain", "in", "not in", "missing"]))
    if form == "missing":
        negated = draw(st.booleans())
        return event(f"{name} is {'not ' * negated}missing", lambda x: np.isnan(x) != negated)
    if isinstance(own, Numeric):
        cells = values_at(own, np.linspace(-2.5, 2.5, 11))
        numbers = st.sampled_from([*cells.tolist(), *(cells[::3] + 0.03).tolist()])
        (a, b), signs = sorted([draw(numbers), draw(numbers)]), list(_COMPARISONS)
        texts = [repr(a), repr(b)]
        if not points and not own.column.step:
            signs.remove("=")
            form, b = "compare" if form in ("in", "not in") else form, b + 0.1
            texts[1] = repr(b)
    else:
        a, b, signs = draw(st.integers(0, 3)), draw(st.integers(0, 3)), ["=", "!="]
        texts = [draw(st.sampled_from(_LABELS[code])) for code in (a, b)]
        form = form if form in ("in", "not in") else "compare"
    if form == "between":
        return event(f"{name} between {texts[0]} and {texts[1]}", lambda x: (a <= x) & (x <= b))
    if form == "chain":
        return event(f"{texts[0]} <{space}{name} <= {texts[1]}", lambda x: (a < x) & (x <= b))
    if form == "compare":
        sign = draw(st.sampled_from(signs))
        return event(f"{name}{space}{sign}{space}{texts[0]}", lambda x: _COMPARISONS[sign](x, a))
    return event(
        f"{name} {form} ({texts[0]},{space}{texts[1]})",
        lambda x: (np.isin(x, [a, b]) == (form == "in")) & ~np.isnan(x),
    )


@st.composite
def _halfspace(draw, mixture):
    positions = [p for p, column in enumerate(mixture.columns) if column.numeric][:2]
    slope, sign = draw(st.sampled_from([1, 0.5, -2])), draw(st.sampled_from(["<", "<=", ">", ">="]))
    first, second = (mixture.components.factors[position] for position in positions)
    limit = round(
        float((values_at(first, np.zeros(1)) - slope * values_at(second, np.ones(1)))[0]), 2
    )
    return Event(
        f"x{positions[0]} - {slope} * x{positions[1]} {sign} {limit!r}",
        # Rounding puts sums of steps and atoms on the decimal that they stand for.
        lambda rows: _COMPARISONS[sign](np.round(rows[:, positions] @ [1, -slope] - limit, 5), 0),
    )


def _joined(word, join):
    return lambda a, b: Event(
        f"({a.text} {word} {b.text})", lambda rows: join(a.holds(rows), b.holds(rows))
    )


def _negated(event):
    return Event(f"not {event.text}", lambda rows: ~event.holds(rows))


def events(mixture, halfspaces=False, points=True):
    """Without `points`, no term would condition on an exact value of a real column."""
    leaves = _clause(mixture, points)
    if halfspaces and sum(column.numeric for column in mixture.columns) > 1:
        leaves |= _halfspace(mixture)
    return st.recursive(
        leaves,
        lambda inner: (
            st.builds(_joined("and", operator.and_), inner, inner)
            | st.builds(_joined("or", operator.or_), inner, inner)
            | st.builds(_negated, inner)
        ),
        max_leaves=4,
    )
