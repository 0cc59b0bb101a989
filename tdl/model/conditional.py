"""A sparse table of conditional probabilities: how a state picks a child's state, or a label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model.searching import ranks
from tdl.optional import available

# A mass is in proportion to its code cubed, which is between the square root that suits large
# counts and the logarithm that suits small ones. Code 0 stands for this, so that no mass is 0.
POWER, LEAST_CODE = 3, 0.25
# Tables up to this size, or with an entry in every so many cells, are multiplied as dense matrices.
_DENSE, _CELLS_PER_ENTRY = 2**14, 40
# Products up to this size do not repay the time that SciPy takes to load.
_SMALL = 2_000_000


class Codes(NamedTuple):
    """The whole numbers that a `Conditional`'s three arrays of masses are saved as."""

    mass: Ints
    fallback: Ints
    background: Ints


@dataclass(frozen=True, eq=False)
class Conditional:
    """P(outcome j | state k) = the entry for (k, j), if any, + fallback[k] * background[j].

    Attributes:
        state, outcome, mass: Shape (entries,), in order of state and then of outcome.
        fallback: Shape (states,). With a state's entries it adds to 1.
        background: Shape (outcomes,), adding to 1.
        codes: What the masses were decoded from, if they were.

    Example:
        >>> one = np.array([0])
        >>> table = Conditional(one, one, np.array([0.5]), np.array([0.5]), np.array([0.5, 0.5]))
        >>> table.dense.tolist()
        [[0.75], [0.25]]
    """

    state: Ints
    outcome: Ints
    mass: Floats
    fallback: Floats
    background: Floats
    codes: Codes | None = None

    @staticmethod
    def normalised(
        state: Ints, outcome: Ints, mass: Floats, fallback: Floats, background: Floats
    ) -> "Conditional":
        """From masses on any scale. A state that has none falls back on the background."""
        totals = np.bincount(state, mass, len(fallback)) + fallback
        fallback, totals = np.where(totals > 0, (fallback, totals), 1.0)
        shares = background / background.sum()
        return Conditional(state, outcome, mass / totals[state], fallback / totals, shares)

    @staticmethod
    def decoded(state: Ints, outcome: Ints, codes: Codes) -> "Conditional":
        """From whole-number codes. An entry whose code is 0 is left out."""
        kept = codes.mass > 0
        state, outcome, codes = state[kept], outcome[kept], codes._replace(mass=codes.mass[kept])
        own = Conditional.normalised(
            state, outcome, *(np.maximum(part, LEAST_CODE) ** POWER for part in codes)
        )
        return Conditional(state, outcome, own.mass, own.fallback, own.background, codes)

    def __len__(self) -> int:
        return len(self.fallback)

    @cached_property
    def starts(self) -> Ints:
        """Shape (states + 1,): where each state's entries begin."""
        return np.searchsorted(self.state, np.arange(len(self) + 1))

    @cached_property
    def dense(self) -> Floats:
        """Shape (outcomes, states)."""
        matrix = np.outer(self.background, self.fallback)
        matrix[self.outcome, self.state] += self.mass
        return matrix

    @cached_property
    def sparse(self) -> Any:
        """The entries as a SciPy array of shape (states, outcomes)."""
        from scipy.sparse import csr_array

        shape = len(self), len(self.background)
        return csr_array((self.mass, self.outcome, self.starts), shape)

    def take(self, states: Ints | slice) -> "Conditional":
        """The table of just these states."""
        states = np.arange(len(self))[states]
        sizes = np.diff(self.starts)[states]
        state = np.repeat(np.arange(len(states)), sizes)
        own = np.arange(len(state)) + (self.starts[states] - np.cumsum(sizes) + sizes)[state]
        codes = self.codes and self.codes._replace(
            mass=self.codes.mass[own], fallback=self.codes.fallback[states]
        )
        return Conditional(
            state, self.outcome[own], self.mass[own], self.fallback[states], self.background, codes
        )

    def expect(self, values: Floats) -> Floats:
        """Each state's expectation of (functions, outcomes) values: shape (functions, states)."""
        if self._is_dense(len(values)):
            return values @ self.dense
        result = np.outer(values @ self.background, self.fallback)
        if len(values) * len(self.mass) > _SMALL and available("scipy.sparse"):
            result += (self.sparse @ values.T).T
        elif len(used := np.flatnonzero(np.diff(self.starts))):
            terms = values.take(self.outcome, axis=1) * self.mass
            result[:, used] += np.add.reduceat(terms, self.starts[used], axis=1)
        return result

    def forward(self, weights: Floats) -> Floats:
        """The outcomes' masses, given the states' `weights`."""
        entries = np.bincount(self.outcome, weights[self.state] * self.mass, len(self.background))
        return np.asarray(entries + weights @ self.fallback * self.background)

    def forward_each(self, weights: Floats) -> Floats:
        """`forward` of each line of (lines, states) weights."""
        if self._is_dense(len(weights)):
            return weights @ self.dense.T
        return np.array([self.forward(line) for line in weights]).reshape(-1, len(self.background))

    def _is_dense(self, lines: int) -> bool:
        cells = len(self) * len(self.background)
        return cells <= max(_DENSE, min(_CELLS_PER_ENTRY, 8 * lines) * len(self.mass))

    def given(self, likelihood: Floats) -> "Conditional":
        """The table given some evidence, which has this `likelihood` at each outcome."""
        background = self.background * likelihood
        return Conditional.normalised(
            self.state,
            self.outcome,
            self.mass * likelihood[self.outcome],
            self.fallback * background.sum(),
            background if background.any() else self.background,
        )

    def draw(self, states: Ints, uniforms: Floats) -> Ints:
        """One outcome from each named state, by inverting its distribution function."""
        uniforms, fallback = np.minimum(uniforms, 1 - 1e-12), self.fallback[states]
        outcomes, falls = np.empty(len(states), np.intp), uniforms < fallback
        outcomes[falls] = ranks(np.cumsum(self.background)[:-1], uniforms[falls] / fallback[falls])
        running, own = np.r_[0, np.cumsum(self.mass)], states[~falls]
        targets = running[self.starts[own]] + (uniforms - fallback)[~falls]
        entry = ranks(running[1:], targets)
        outcomes[~falls] = self.outcome[np.minimum(entry, self.starts[own + 1] - 1)]
        return outcomes
