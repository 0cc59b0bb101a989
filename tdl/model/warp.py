"""The rising map from a latent Gaussian score to a column's values.

One map gives a column its whole shape. A bend is skew or a heavy tail, a flat stretch is an
atom, and a mirror at an end folds the scores back so that no mass passes a bound.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tdl.arrays import Floats
from tdl.model.searching import along

PIECES = 16
# Half the range of the scores that hold nearly all of a column.
_USUAL = 4.5


@dataclass(frozen=True, eq=False)
class Warp:
    """Through the knots (`scores`, `values`), and straight beyond an end that is not mirrored.

    Scores rise strictly and values weakly. A `smooth` warp follows the monotone cubic through
    the knots, in `PIECES` straight pieces between each pair.

    Example:
        >>> amounts = Warp(np.array([-1.0, 0, 1]), np.array([0.0, 0, 10]))
        >>> amounts.to_values(np.array([-3, 0.5])).tolist(), amounts.atoms.tolist()
        ([0.0, 5.0], [0.0])
    """

    scores: Floats
    values: Floats
    mirrored: tuple[bool, bool] = (False, False)
    smooth: bool = False

    @staticmethod
    def linear(centre: float, scale: float) -> "Warp":
        """value = centre + scale * score."""
        return Warp(np.array([0.0, 1.0]), np.array([centre, centre + scale]))

    @property
    def straight(self) -> bool:
        """Whether it is one rising line, which keeps a Gaussian Gaussian."""
        return len(self.scores) == 2 and not any(self.mirrored) and self.values[1] > self.values[0]

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The range of the scores once folded."""
        low = float(self.scores[0]) if self.mirrored[0] else -math.inf
        return low, float(self.scores[-1]) if self.mirrored[1] else math.inf

    @property
    def usual(self) -> tuple[float, float]:
        """The folded scores that hold nearly all of a column: about zero, or on from a mirror."""
        low, high = self.limits
        end = min(max(low, -_USUAL) + 2 * _USUAL, high)
        return max(end - 2 * _USUAL, low), end

    @cached_property
    def corners(self) -> tuple[Floats, Floats]:
        """The scores and values at the ends of every straight piece."""
        if not self.smooth or len(self.scores) == 2:
            return self.scores, self.values
        run, rise = np.diff(self.scores), np.diff(self.values)
        secant = rise / run
        before, after = np.r_[secant[0], secant[:-1]], np.r_[secant[1:], secant[-1]]
        # End slopes over the secant: a harmonic mean with the neighbour, unless that is an atom.
        with np.errstate(invalid="ignore"):
            first = np.where(before > 0, 2 * before / (before + secant), 1.0)[:, None]
            last = np.where(after > 0, 2 * after / (after + secant), 1.0)[:, None]
        t = np.arange(PIECES) / PIECES
        cubic = t * t * (3 - 2 * t) + t * (1 - t) * (first * (1 - t) - last * t)
        scores = self.scores[:-1, None] + run[:, None] * t
        values = self.values[:-1, None] + rise[:, None] * cubic
        return np.r_[scores.ravel(), self.scores[-1]], np.r_[values.ravel(), self.values[-1]]

    def to_values(self, scores: Floats) -> Floats:
        """The value of each score, folded first where the warp is mirrored."""
        return np.asarray(along(*self.corners, self.folded(scores))[0])

    def folded(self, scores: Floats) -> Floats:
        """Each score reflected in the mirrors until it lies past none."""
        low, high = self.limits
        # Only scores past a mirror are touched, so that a remote one costs no precision.
        if self.mirrored[0]:
            scores = np.maximum(scores, 2 * low - scores)
        if self.mirrored[1]:
            scores = np.minimum(scores, 2 * high - scores)
        if all(self.mirrored) and (past := scores < low).any():
            turned = high - np.abs((scores - low) % (2 * (high - low)) - (high - low))
            scores = np.where(past, turned, scores)
        return scores

    def to_scores(self, values: Floats, side: Literal["left", "right"]) -> Floats:
        """The first (left) or last (right) folded score of each value; they differ at an atom."""
        z, x = self.corners
        piece = self._piece(values, side)
        start, rise = x[piece], x[piece + 1] - x[piece]
        past = values >= start if side == "right" else values > start
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            scores = z[piece] + (values - start) / rise * (z[piece + 1] - z[piece])
        scores = np.where(rise > 0, scores, np.where(past, np.inf, -np.inf))
        return np.asarray(np.minimum(np.maximum(scores, self.limits[0]), self.limits[1]))

    def slopes(self, values: Floats) -> Floats:
        """Score per unit of value, at values that are not atoms."""
        z, x = self.corners
        return np.asarray(along(x, z, values, sloped=True)[1])

    @cached_property
    def atoms(self) -> Floats:
        """The values of the flat stretches."""
        return np.asarray(self.values[1:][np.diff(self.values) == 0])

    def images(self, start: float, end: float) -> list[tuple[float, float]]:
        """Each (sign, shift) that carries folded scores to unfolded ones within start..end."""
        low, high = self.limits
        if all(self.mirrored):
            length = high - low
            turns = range(math.floor((start - low) / length), math.ceil((end - low) / length))
            return [(-1, 2 * low + (n + 1) * length) if n % 2 else (1, n * length) for n in turns]
        images = [(1.0, 0.0)]
        if start < low:
            images.append((-1.0, 2 * low))
        if end > high:
            images.append((-1.0, 2 * high))
        return images

    def _piece(self, values: Floats, side: Literal["left", "right"]) -> np.ndarray:
        x = self.corners[1]
        return np.asarray(np.searchsorted(x[1:-1], values, side))


def unfold(low: Floats, high: Floats, sign: float, shift: float) -> tuple[Floats, Floats]:
    """The image of intervals of folded scores."""
    return (low + shift, high + shift) if sign > 0 else (shift - high, shift - low)
