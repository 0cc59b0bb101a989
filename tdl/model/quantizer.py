"""The grids on which a compact model's parameters lie, and their whole-number codes."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats, Ints

# No state's mass is rounded to less than this, in powers of 2 under the largest.
DEEPEST = 20


@dataclass(frozen=True)
class Quantizer:
    """Codes per unit for each kind of parameter.

    A width is 2^(code / width), and a state's mass is in proportion to 2^(-code / mass). A centre
    is code * sqrt(its width) / centre, which spreads the rounding error evenly over wide and
    narrow components. A weight is in proportion to code^2, where the largest code is `weight`.

    Example:
        >>> grids = Quantizer(centre=16, width=2, mass=2, weight=1024)
        >>> grids.widths(grids.width_codes(np.array([0.26, 1.1]))).tolist()
        [0.25, 1.0]
    """

    centre: float
    width: float
    mass: float
    weight: int

    def finer(self, times: int) -> "Quantizer":
        """With this many `times` as many codes to each unit."""
        return Quantizer(
            self.centre * times, self.width * times, self.mass * times, self.weight * times
        )

    def width_codes(self, widths: Floats) -> Ints:
        """The nearest code to each width."""
        return np.rint(np.log2(widths) * self.width).astype(np.int64)

    def widths(self, codes: Ints) -> Floats:
        """The width that each code stands for."""
        return np.asarray(np.exp2(codes / self.width))

    def centre_codes(self, centres: Floats, widths: Floats) -> Ints:
        """The nearest code to each centre, whose `widths` are already rounded."""
        return np.asarray(np.rint(centres * self.centre / np.sqrt(widths)), np.int64)

    def centres(self, codes: Ints, widths: Floats) -> Floats:
        """The centre that each code stands for."""
        return np.asarray(codes * np.sqrt(widths) / self.centre)

    def mass_codes(self, masses: Floats) -> Ints:
        """From (states, components) masses."""
        depth = -np.log2(np.maximum(masses / masses.max(axis=0), 2.0**-DEEPEST))
        return np.asarray(np.rint(depth * self.mass), np.int64)

    def masses(self, codes: Ints) -> Floats:
        """From (states, components) codes. Each column adds to 1."""
        masses = np.exp2(-codes / self.mass)
        return np.asarray(masses / masses.sum(axis=0))

    def weight_codes(self, weights: Floats) -> Ints:
        """The nearest code to each weight."""
        return np.asarray(np.rint(np.sqrt(weights / weights.max()) * self.weight), np.int64)

    def round_weights(self, weights: Floats) -> Floats:
        """Not normalised."""
        return np.asarray(self.weight_codes(weights).astype(float) ** 2)
