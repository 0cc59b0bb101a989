"""E[x ** power; x is in a range] under a warped Gaussian, in closed form."""

import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import normal
from tdl.model.level_sets import spans
from tdl.model.numeric import Numeric
from tdl.model.warp import unfold
from tdl.threads import blocks

# Grid points times components that an exact sum over a stepped column may cost.
_MOST_TERMS = 3e7
_MOST_STEPS = 1e6
# The running sums that are kept, and the terms that are worked on at once.
_KEPT, _BLOCK = 2**20, 2**17
# Widths from its centre beyond which a component adds nothing to a sum.
_FAR = 10.0
_KNOWN: WeakKeyDictionary[Numeric, dict[tuple[int, float], "PartialMeans"]] = WeakKeyDictionary()


def partial_means_of(factor: Numeric, power: int = 1, origin: float = 0.0) -> "PartialMeans":
    """The factor's own, whose sums are kept for as long as the factor is."""
    known = _KNOWN.setdefault(factor, {})
    if (power, origin) not in known:
        known[power, origin] = PartialMeans(factor, power, origin)
    return known[power, origin]


class PartialMeans:
    """Of (x - origin) ** power, where x is straight in its folded score between any two `edges`.

    A step or an atom is a level piece. With too many steps, the rounding to them is left out,
    which moves no value of x by more than `error`.
    """

    def __init__(self, factor: Numeric, power: int = 1, origin: float = 0.0) -> None:
        # A copy, as a reference to the factor itself would keep it in the cache for ever.
        self._factor, self._power = factor.take(slice(None)), power
        column, warp, span = factor.column, factor.warp, np.array(factor.span)
        ends = factor.values(span)
        ends = np.rint(column.steps(ends)) if column.step else ends
        steps, self.error = ends[1] - ends[0], 0.0
        if column.step and steps <= min(_MOST_STEPS, _MOST_TERMS / len(factor)):
            points = ends[0] + np.arange(steps + 1)
            inner = warp.to_scores(points[1:] - 0.5, "left")
            self._edges = np.r_[span[0], np.clip(inner, *span), span[1]]
            values, self._slopes = column.grid(points), np.zeros(len(points))
        else:
            kinks = np.r_[span, warp.corners[0], warp.to_scores(ends, "left")]
            self._edges = np.unique(np.clip(kinks, *span))
            values = np.clip(warp.to_values(self._edges), *ends)
            if column.step:
                values, self.error = column.origin + values * column.step, column.step / 2
            values, self._slopes = values[:-1], np.diff(values) / np.diff(self._edges)
        self._values = values - origin
        self._stride = math.ceil(len(values) * len(factor) / _KEPT)
        self._centres = warp.folded(factor.centres)

    def means(self, start: Floats, end: Floats) -> Floats:
        """Shape (ranges, components): the expectation where the score is from start to end."""
        scores, place = np.unique(
            np.clip([start, end], self._edges[0], self._edges[-1]), return_inverse=True
        )
        piece = np.searchsorted(self._edges[1:], scores, "right")
        post = np.where(piece < len(self._values), piece // self._stride, len(self._posts) - 1)
        tails = self._running[0][post]
        for part in blocks(len(scores), _BLOCK // (self._stride * len(self._factor))):
            tails[part] += self._from_posts(post[part], piece[part], scores[part])
        first, last = place.reshape(2, -1)
        past = self._posts[post, None] > self._centres
        means = tails[last] - tails[first] + self._running[1] * (past[last] & ~past[first])
        missing = self._factor.missing
        return np.asarray(means if missing is None else means * (1 - missing))

    @cached_property
    def whole(self) -> Floats:
        """`means` of the one range that holds every score."""
        return self.means(self._edges[:1], self._edges[-1:])

    @cached_property
    def _posts(self) -> Floats:
        """Edges at which running sums are kept, so that any later mean adds up few pieces."""
        return np.append(self._edges[: -1 : self._stride], self._edges[-1])

    @cached_property
    def _running(self) -> tuple[Floats, Floats]:
        """Each component's sum up to each post, and its whole sum.

        Past a component's centre it is minus the sum beyond, so that both tails are precise.
        """
        factor, count, stride = self._factor, len(self._values), self._stride
        sums = np.zeros((len(self._posts) + 1, len(factor)))
        for part in blocks(count, stride * max(1, _BLOCK // (stride * len(factor)))):
            piece, edges = np.arange(part.start, part.stop), self._edges[part.start : part.stop + 1]
            apart = np.maximum(edges[0] - self._centres, self._centres - edges[-1])
            near = np.flatnonzero(apart < _FAR * factor.widths)
            terms = self._integrals(piece, edges[1:], near)
            terms = np.add.reduceat(terms, np.arange(0, len(piece), stride))
            sums[1 + part.start // stride :][: len(terms), near] = terms
        before, after = np.cumsum(sums[:-1], axis=0), np.cumsum(sums[:0:-1], axis=0)[::-1]
        return np.where(self._posts[:, None] > self._centres, -after, before), before[-1].copy()

    def _from_posts(self, post: Ints, piece: Ints, scores: Floats) -> Floats:
        """The sums from these posts up to the scores, which are in these pieces."""
        sums = np.zeros((len(post), len(self._factor)))
        if len(own := np.flatnonzero(scores > self._posts[post])):
            owner, pieces = spans(post[own] * self._stride, piece[own] + 1)
            ends = np.minimum(self._edges[pieces + 1], scores[own][owner])
            heads = np.flatnonzero(np.diff(owner, prepend=-1))
            sums[own] = np.add.reduceat(self._integrals(pieces, ends, slice(None)), heads)
        return sums

    def _integrals(self, piece: Ints, ends: Floats, components: Ints | slice) -> Floats:
        """Shape (pieces, components): the expectation from each piece's start up to its end."""
        centres, widths = self._factor.centres[components], self._factor.widths[components]
        starts, values, slopes = self._edges[piece], self._values[piece], self._slopes[piece]
        total, power = np.zeros((len(piece), len(centres))), self._power
        for sign, shift in self._factor.images:
            moments = [normal.mass(*unfold(starts, ends, sign, shift), centres, widths)]
            if slopes.any():
                # With f the density, M(j) = E[(z - a) ** j; a..b] is, by parts,
                # (mu - a) M(j - 1) + sigma^2 ((j - 1) M(j - 2) - [(z - a) ** (j - 1) f] at a..b).
                offsets = sign * (centres - shift) - starts[:, None]
                low, high = (
                    normal.density(sign * z + shift, centres, widths) for z in (starts, ends)
                )
                for j in range(1, power + 1):
                    inner = (j - 1) * moments[j - 2] if j > 1 else low
                    rise = high * (ends - starts)[:, None] ** (j - 1)
                    moments.append(offsets * moments[-1] + widths**2 * (inner - rise))
            for j, moment in enumerate(moments):
                total += (math.comb(power, j) * values ** (power - j) * slopes**j)[:, None] * moment
        return total
