"""Choosing the number of components, and the warps, by the likelihood of held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from tdl.arrays import Floats, Ints
from tdl.model.scoring import log_density
from tdl.progress import announce
from tdl.table.table import Table
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.state import Frame, State

FOLDS = 5
_WIDENING = 1.3
# Widenings of the single Gaussian, and the rows' worth of weight that each keeps.
_TAILS, _TAIL_ROWS = (2.0, 6.0), np.array([1.0, 0.1])
GUARDS = len(_TAILS)
_LEAST_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class Candidate:
    """One fit for each fold, and the log density of each held-out row under its fold's fit."""

    states: Sequence[State]
    logs: Floats


class Validation:
    """Fits by EM on the rows outside each of some folds, which hold `held` rows or all of them."""

    def __init__(self, table: Table, held: int, steps: int, rng: np.random.Generator) -> None:
        rows = len(table.values)
        folds: list[Ints] = np.array_split(rng.permutation(rows), min(FOLDS, rows))
        folds = folds[: max(1, held // len(folds[0]))]
        self._tests = [table.take(fold) for fold in folds]
        # A lone row has to stand for both sides.
        self._trains = [
            table.take(np.setdiff1d(np.arange(rows), f)) if rows > 1 else table for f in folds
        ]
        self._shares = table.shares[np.concatenate(folds)]
        self._shares /= self._shares.sum()
        self._steps, self._rng = steps, rng

    def ladder(self, frame: Frame, most: int, patience: int) -> Iterator[Candidate]:
        """Fits of 1, 2, 4... components, until `patience` of them in a row are no better."""
        fits = [Likelihood(frame, train, self._rng) for train in self._trains]
        states, best, falls = [fit.single() for fit in fits], -np.inf, 0
        while True:
            announce(f"validating {len(states[0])} components")
            yield (candidate := self._scored(states))
            score = self.score(candidate)
            best, falls = (score, 0) if score > best else (best, falls + 1)
            if falls == patience or len(states[0]) >= most:
                return
            count, pairs = min(2 * len(states[0]), most), zip(fits, states, strict=True)
            states = [fit.grown(state, count, self._steps) for fit, state in pairs]

    def score(self, candidate: Candidate) -> float:
        return float(candidate.logs @ self._shares)

    def stacked(self, ladder: Sequence[Candidate]) -> Candidate:
        """One mixture of every fold's fits, plain and widened, in the shares that validate best.

        Averaging fits smooths away much of their noise. The first `GUARDS` components are wide,
        and keep a little weight for values beyond any that were seen.
        """
        members = [*(self._widened(ladder[0], by) for by in _TAILS), *ladder]
        members += [self._widened(member, _WIDENING) for member in ladder[-4:]]
        logs = np.column_stack([member.logs for member in members])
        densities, shares = softmax(logs, axis=1), np.ones(len(members))
        for step in range(200):
            shares *= self._shares / (densities @ shares + 1e-300) @ densities
            if step == 150:
                shares[GUARDS:] *= shares[GUARDS:] >= min(_LEAST_SHARE, shares[GUARDS:].max())
        shares[:GUARDS] = np.maximum(shares[:GUARDS], _TAIL_ROWS / (len(logs) + 1))
        tables = []
        for place, (member, share) in enumerate(zip(members, shares, strict=True)):
            states = member.states[:1] if place < GUARDS else member.states
            for state in states if share else ():
                tables.append(state.table.copy())
                tables[-1][0] = np.log(state.natural()[0] * share / len(states))
        state = State(ladder[0].states[0].frame, np.hstack(tables))
        return Candidate([state], logsumexp(logs, axis=1, b=shares / shares.sum()))

    def _widened(self, candidate: Candidate, by: float) -> Candidate:
        return self._scored([state.widened(by) for state in candidate.states])

    def _scored(self, states: Sequence[State]) -> Candidate:
        pairs = zip(states, self._tests, strict=True)
        logs = np.concatenate([log_density(state.mixture(), test.values) for state, test in pairs])
        return Candidate(states, np.maximum(logs, -1e6))
