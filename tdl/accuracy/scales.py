"""A model of a density's own errors, small enough to keep in any model file.

An error's scale is exp(slopes . features + offset) times the blame-weighted mean of the misfits of
the columns that the query names. docs/intervals.md gives the reasons for this form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np

from tdl.accuracy.cases import Cases, GroupCases
from tdl.arrays import Floats, Ints

# An answer that rests on fewer rows is a small one, and has an offset of its own.
LARGE = 100
# Events on one column, on several, within a condition, and on sums of columns; and means.
ALONE, JOINT, GIVEN, OBLIQUE, MEAN = range(5)
_SIZE, _GROUP = ("rows", "few rows"), ("rows", "columns", "interaction", "no column")
FEATURES = (
    _SIZE,
    (*_SIZE, "columns", "third column", "interaction", "dependence"),
    ("few rows", "columns", "third column", "interaction", "condition", "variance"),
    _SIZE,
    (*_GROUP, "misfit alone", "joint misfit", "spread", "shift", "own column"),
)
SLOPES = tuple(map(len, FEATURES))


class Grid(NamedTuple):
    """Numbers that are saved as so many `letters`: whole multiples of `step` from `least`."""

    least: float
    step: float
    letters: int = 1

    def codes(self, values: Floats) -> np.ndarray:
        return np.clip(np.rint((values - self.least) / self.step), 0, 26**self.letters - 1)

    def rounded(self, values: Floats) -> Floats:
        return np.asarray(self.least + self.step * self.codes(values))

    def write(self, values: Floats) -> str:
        digits = self.codes(values).astype(int).reshape(-1, 1) // self._units % 26
        return "".join(ascii_lowercase[digit] for digit in digits.ravel())

    def read(self, text: str) -> Floats:
        digits = np.array([ascii_lowercase.index(letter) for letter in text], int)
        return np.asarray(self.least + self.step * (digits.reshape(-1, self.letters) @ self._units))

    @property
    def _units(self) -> np.ndarray:
        return np.asarray(26 ** np.arange(self.letters)[::-1])


SLOPE, MISFIT, LEVEL = Grid(-1.2, 0.1), Grid(-3.0, 0.25), Grid(-17.0, 0.05, 2)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """What a model file knows of its answers' errors.

    Attributes:
        observations: The number of independent rows that the table is worth.
        typical: Shape (3,). The log median errors of large and of small counts, relative to the
            count, and of means, in standard deviations. `LEVEL.least` is for none measured.
        offsets: Shape (kinds, 2), for small and for large answers.
        slopes: Each kind's `SLOPES`, end to end.
        misfits: Shape (3, columns). Each column's log misfit alone, jointly, and in a mean.
        folded: The reach of conditions on dropped columns, whose misfits come last.
        known: The queries of the exact `known` lines, which take some of the sampling error.
    """

    observations: float
    typical: Floats
    offsets: Floats
    slopes: Floats
    misfits: Floats
    folded: tuple[float, ...] = ()
    known: tuple[str, ...] = ()

    @staticmethod
    def blank(observations: float, columns: int) -> "Accuracy":
        """With scales so large that every interval holds every answer."""
        offsets = np.full((len(SLOPES), 2), -LEVEL.least)
        typical, misfits = np.full(3, LEVEL.least), np.zeros((3, columns))
        return Accuracy(observations, typical, offsets, np.zeros(sum(SLOPES)), misfits)

    def kind_slopes(self, kind: int) -> Floats:
        """A view of one kind's slopes."""
        return self.slopes[sum(SLOPES[:kind]) : sum(SLOPES[: kind + 1])]

    def design(self, kind: int, cases: Cases | GroupCases) -> tuple[Floats, Floats]:
        """The (cases, slopes) features, and the (cases, columns) weights of the misfits."""
        rows = cases.rows(self.observations)
        if isinstance(cases, Cases):
            found, blame = cases.features(self.observations, rows), cases.blame * (kind != OBLIQUE)
        else:
            groups, among = cases.groups, cases.groups.blame
            blame = 1.0 * (np.arange(self.misfits.shape[1]) == cases.positions[:, None])
            found = groups.features(self.observations, rows) | {
                "misfit alone": blended(among, self.misfits[0]),
                "joint misfit": blended(among, self.misfits[1]),
                "spread": 1.2 * np.log(cases.spread + 0.01),
                "shift": 0.6 * np.log(cases.shift + 0.05),
                "own column": (blame * (groups.reach < 0.99)).sum(axis=1),
            }
        return np.column_stack([found[name] for name in FEATURES[kind]]), blame

    def kind_misfits(self, kind: int) -> Floats:
        """A view of the misfits that one kind uses."""
        return np.asarray(self.misfits[{ALONE: 0, MEAN: 2}.get(kind, 1)])

    def log_scales(self, kind: int, cases: Cases | GroupCases) -> Floats:
        """The log of the error that few such answers exceed."""
        features, blame = self.design(kind, cases)
        offsets = self.offsets[kind, (cases.rows(self.observations) >= LARGE).astype(int)]
        misfit = blended(blame, self.kind_misfits(kind))
        return np.asarray(features @ self.kind_slopes(kind) + misfit + offsets)

    def angles(self, cases: Cases, oblique: bool = False) -> Floats:
        """The half-width of each share's interval, as an `angle`."""
        cases = self._completed(cases)
        logs, kinds = np.full(len(cases.share), -np.inf), kinds_of(cases)
        for kind in set(kinds.tolist()):
            own = (kinds == kind) & (cases.named > 0)
            logs[own] = self.log_scales(kind, cases if own.all() else cases.take(own.nonzero()[0]))
        if oblique:
            logs = np.maximum(logs, self.log_scales(OBLIQUE, cases))
        return np.asarray(np.exp(logs) / np.sqrt(self.observations * cases.base / cases.parts))

    def deviations(self, cases: GroupCases) -> Floats:
        """The half-width of each mean's interval, in its column's standard deviations."""
        whole = replace(cases, groups=self._completed(cases.groups))
        return np.exp(self.log_scales(MEAN, whole))

    def marginal(self, positions: Sequence[int], folded: Mapping[int, float]) -> "Accuracy":
        """For these columns, once conditions of this reach on others have been folded in."""
        earlier = range(self.misfits.shape[1] - len(self.folded), self.misfits.shape[1])
        misfits = self.misfits[:, [*positions, *folded, *earlier]]
        return replace(self, misfits=misfits, folded=(*folded.values(), *self.folded))

    @cached_property
    def summary(self) -> dict[str, float | None]:
        """`typical`, by name."""
        pairs = zip(("large_counts", "small_counts", "means"), self.typical, strict=True)
        return {name: float(np.exp(log)) if log > LEVEL.least else None for name, log in pairs}

    def to_json(self, rows: int) -> dict[str, Any]:
        """Keys of the header of a model of this many rows. Letters compress well there."""
        levels = np.r_[self.typical, self.offsets.ravel()]
        own = {
            "accuracy": LEVEL.write(levels) + SLOPE.write(self.slopes) + MISFIT.write(self.misfits),
            "observations": self.observations != rows and self.observations,
            "folded": self.folded,
            "known": self.known,
        }
        return {key: value for key, value in own.items() if value}

    @staticmethod
    def from_json(saved: Mapping[str, Any], rows: int, columns: int) -> "Accuracy":
        """The inverse of `to_json`. Raises ValueError for what that could not have written."""
        text, folded = str(saved["accuracy"]), tuple(map(float, saved.get("folded", ())))
        observations, first = float(saved.get("observations", rows)), 2 * (3 + 2 * len(SLOPES))
        last = first + sum(SLOPES)
        sized = len(text) == last + 3 * (columns + len(folded))
        if not (sized and 0 < observations < np.inf and all(0 <= x < 1 for x in folded)):
            raise ValueError("its accuracy is wrong")
        levels, slopes = LEVEL.read(text[:first]), SLOPE.read(text[first:last])
        misfits, known = MISFIT.read(text[last:]).reshape(3, -1), saved.get("known", ())
        offsets = levels[3:].reshape(-1, 2)
        return Accuracy(
            observations, levels[:3], offsets, slopes, misfits, folded, tuple(map(str, known))
        )

    def _completed(self, cases: Cases) -> Cases:
        folded = np.broadcast_to(self.folded, (len(cases.reach), len(self.folded)))
        return replace(cases, reach=np.hstack([cases.reach, folded])) if self.folded else cases


def kinds_of(cases: Cases) -> Ints:
    """The kind of each event that is made of boxes."""
    return np.where(cases.base < 1, GIVEN, np.where(cases.named > 1, JOINT, ALONE))


def blended(blame: Floats, misfits: Floats) -> Floats:
    """The log of the weighted mean of exp(misfits), or 0 where no column has any weight."""
    total = blame @ np.exp(misfits)
    return np.log(np.where(total > 0, total, 1))
