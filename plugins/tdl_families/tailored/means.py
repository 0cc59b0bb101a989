"""The mean of a numeric column under each state, with its slopes, for gradients."""

import numpy as np

from tdl.api import Floats
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.gaussian import F, smoothed

# Values are followed at these scores. A column with no more steps than that has them all.
_SCORES = np.r_[-12.0, -8, -6, np.linspace(-5, 5, 101), 6, 8, 12]


class Means:
    """(x - origin) / scale as a broken line of the score, which may jump."""

    def __init__(self, frame: Frame, position: int, origin: float, scale: float) -> None:
        column, warp = frame.latent[position], frame.warps[position]
        steps = np.rint(warp.to_values(np.array([-5.0, 5.0])))
        if column.step:
            steps = np.clip(steps, *column.steps(np.array([column.low, column.high])))
        self._stepped = bool(column.step) and steps[1] - steps[0] < len(_SCORES)
        if self._stepped:
            steps = np.arange(steps[0], steps[1] + 1)
            edges, values = warp.to_scores(steps[1:] - 0.5, "left"), column.grid(steps)
        else:
            ends = [warp.to_scores(np.array(column.atoms), side) for side in ("left", "right")]
            # Where the warp leaps over an empty stretch, the line must leap with it.
            leaps = np.argsort(-np.abs(np.diff(warp.values)))[:24]
            edges = np.r_[_SCORES, warp.limits, *ends, warp.scores[leaps], warp.scores[leaps + 1]]
            edges = np.unique(np.clip(edges, _SCORES[0], _SCORES[-1]).round(5))
            values = warp.to_values(edges)
            values = column.origin + values * column.step if column.step else values
            values = np.clip(values, column.low, column.high)
        self._edges, self._values = np.clip(edges, -30, 30), (values - origin) / scale
        rises = np.diff(self._values)
        self._slopes = np.r_[0, 0 * edges if self._stepped else np.r_[rises / np.diff(edges), 0]]
        jumps = rises if self._stepped else 0 * edges
        self._kinks = np.array([self._edges, jumps, np.diff(self._slopes)], F)

    def at(self, centres: Floats, widths: Floats) -> Floats:
        """Shape (3, states): the mean, and its slopes by centre / width and by log width."""
        out, gaussians = np.zeros((3, len(centres)), F), np.array([centres, widths], F)
        piece = np.searchsorted(self._kinks[0], gaussians[0], "right")
        out[0] = (
            self._values[piece] if self._stepped else np.interp(centres, self._edges, self._values)
        )
        out[1] = self._slopes[piece] * widths
        smoothed(*self._kinks, gaussians, out)  # type: ignore[call-arg]
        return out
