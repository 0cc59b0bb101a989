"""The mean of a numeric column under each state, with its slopes, for gradients."""

import numpy as np

from tdl.api import Floats, Ints
from tdl_families.tailored.frame import FARTHEST, Frame
from tdl_families.tailored.gaussian import F, smoothed

# Values are sampled at this spacing of scores. A piece spans at most `_LONGEST` samples, and
# pieces also end at the `_BREAKS` sharpest turns.
_SPACING, _LONGEST, _BREAKS = 0.002, 100, 48
_SCORES = np.arange(-FARTHEST, FARTHEST, _SPACING) + _SPACING / 2


class Means:
    """(x - origin) / scale as a function of the score, by least-squares lines on its pieces."""

    def __init__(self, frame: Frame, position: int, origin: float, scale: float) -> None:
        column, values = frame.latent[position], frame.warps[position].to_values(_SCORES)
        values = column.grid(np.rint(values)) if column.step else values
        values = (np.clip(values, column.low, column.high) - origin) / scale
        turns = np.abs(np.diff(values, 3)) * np.exp(-(_SCORES[2:-1] ** 2) / 4)
        # A jump turns at both its sides too, by half as much.
        turns[np.maximum(np.r_[0, turns[:-1]], np.r_[turns[1:], 0]) > 1.5 * turns] = 0
        regular = np.flatnonzero(np.abs(_SCORES) < 6)[::_LONGEST]
        starts = np.union1d(np.argsort(-turns)[:_BREAKS] + 2, regular)
        piece = np.searchsorted(starts, np.arange(len(values)), "right")
        sizes = np.bincount(piece)
        self._middles, self._heights = (np.bincount(piece, x) / sizes for x in (_SCORES, values))
        offsets = _SCORES - self._middles[piece]
        spreads = np.bincount(piece, offsets**2) + 1e-20
        self._slopes = np.bincount(piece, offsets * (values - self._heights[piece])) / spreads
        edges, after = _SCORES[starts] - _SPACING / 2, np.arange(1, len(sizes))
        jumps = self._line(edges, after) - self._line(edges, after - 1)
        kinks = np.array([edges, jumps, np.diff(self._slopes)], F)
        self._edges, self._kinks = kinks[0], kinks[:, np.abs(kinks[1:]).max(axis=0) > 1e-7].copy()

    def _line(self, scores: Floats, piece: Ints) -> Floats:
        return self._heights[piece] + self._slopes[piece] * (scores - self._middles[piece])

    def at(self, centres: Floats, widths: Floats) -> Floats:
        """Shape (3, states): the mean, and its slopes by centre / width and by log width."""
        out, gaussians = np.zeros((3, len(centres)), F), np.array([centres, widths], F)
        piece = np.searchsorted(self._edges, gaussians[0], "right")
        out[0], out[1] = self._line(centres, piece), self._slopes[piece] * widths
        smoothed(*self._kinks, gaussians, out)  # type: ignore[call-arg]
        return out
