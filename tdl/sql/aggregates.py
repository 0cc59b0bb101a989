"""Each aggregate in every group at once, as the counts, means and quantiles of `Subsets`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdl.arrays import Floats
from tdl.events.polynomials import Form
from tdl.query.subsets import Subsets
from tdl.sql import operations as ops
from tdl.sql.expressions import Expression
from tdl.sql.lowering import Lowering
from tdl.sql.statements import Refusal

if TYPE_CHECKING:
    from tdl.query.intervals import Judge

MOST_SAMPLED = 10_000
Parts = list[tuple[Subsets, Form]]


@dataclass(frozen=True, eq=False)
class Aggregator:
    """Each result has shape (3, groups): the values, and with a `judge` their intervals' ends.

    The groups' mixture stands for `population`, of which `row` is one row's share.
    """

    groups: Subsets
    lowering: Lowering
    population: float
    row: float
    judge: "Judge | None"

    def __call__(self, aggregate: Expression) -> Floats:
        """Anything but a count is NULL where it has under half a row."""
        (name, level), (subject,) = aggregate.value, aggregate.args
        if name == "count":
            subsets = self._checked(self.groups.within(*self.lowering.condition(subject)), subject)
            ends = self.judge.counts(subsets) if self.judge else None
            return self._with(self.population * subsets.masses[0], ends)
        if not (parts := self._parts(subject, whole=name not in ("sum", "avg"))):
            return np.full((3, len(self.groups)), np.nan)
        rows = sum(subsets.masses[0] for subsets, _ in parts) / self.row
        if name in ("sum", "avg"):
            found = self._sum(parts) if name == "sum" else self._average(parts, subject)
        elif level is None:
            found = self._deviation(*parts[0])
            if name == "stddev":
                found *= np.where(rows < 1.5, np.nan, np.sqrt(rows / (rows - 1)))
        else:
            found = self._quantile(
                *parts[0], level, np.rint(rows) if name == "quantile_cont" else None
            )
        return np.where(rows < 0.5, np.nan, found)

    def _parts(self, subject: Expression, whole: bool) -> Parts:
        """Disjoint parts of the groups, each with the subject's form there; one if `whole`."""
        branches = self.lowering.branches(subject)
        if branches is not None and not (whole and branches[1:]):
            parts: Parts = [(self.groups.within(event), form) for event, form in branches]
        else:
            parts = [(self._present(subject), self.lowering.computed(subject))]
        for subsets, form in parts:
            self._checked(subsets, subject, form.monomials is None)
        return parts

    def _present(self, subject: Expression) -> Subsets:
        return self.groups.within(*self.lowering.condition(ops.negation(ops.absent(subject))))

    def _checked(self, subsets: Subsets, subject: Expression, sampled: bool = False) -> Subsets:
        if len(subsets) > MOST_SAMPLED and (sampled or subsets.tests):
            message = f"this needs sampling, which is limited to {MOST_SAMPLED:,} groups"
            raise Refusal(message, subject.node)
        return subsets

    def _with(self, values: Floats, ends: Floats | None) -> Floats:
        return np.array(
            [values, *(np.full((2, len(values)), np.nan) if ends is None else ends[:2])]
        )

    def _statistic(
        self, kind: str, subsets: Subsets, form: Form, found: Floats, level: float = 0.5
    ) -> Floats:
        levels = np.full(len(subsets), level)
        ends = self.judge.statistics(kind, subsets, form, found, levels) if self.judge else None
        return self._with(found[0], ends)

    def _sum(self, parts: Parts) -> Floats:
        each = (
            self._statistic("sum", s, form, self.population * s.totals(form)) for s, form in parts
        )
        return np.asarray(sum(each))

    def _average(self, parts: Parts, subject: Expression) -> Floats:
        """Of several parts, the errors of each one's mean and of its share add up."""
        means = np.array([self._statistic("mean", s, form, s.means(form)) for s, form in parts])
        if len(parts) == 1:
            return np.asarray(means[0])
        masses = np.array([subsets.masses[0] for subsets, _ in parts])
        means = np.where(masses[:, None] > 0, means, 0)
        found = (means * (masses / masses.sum(axis=0))[:, None]).sum(axis=0)
        if self.judge:
            wholes = self._present(subject)
            for (subsets, form), mass, own in zip(parts, masses, means[:, 0], strict=True):
                # A part without mass still has a value, if that is a constant.
                own = own if form.positions or not form.monomials else form.monomials[()]
                shares = self.judge.shares(subsets, wholes)[:2] - mass / masses.sum(axis=0)
                found[1:] += np.sort(shares * (own - found[0]), axis=0)
        return np.asarray(found)

    def _deviation(self, subsets: Subsets, form: Form) -> Floats:
        found = subsets.deviations(form)
        return self._with(
            found[0], self.judge.deviations(subsets, form, found) if self.judge else None
        )

    def _quantile(self, subsets: Subsets, form: Form, level: float, rows: Floats | None) -> Floats:
        """With a number of `rows`, between two of them: the k-th is the quantile (k - 1/2) / n."""
        if rows is None:
            found = subsets.quantiles(form, np.full(len(subsets), level))
        else:
            rows = np.maximum(rows, 1)
            rank, part = np.divmod((rows - 1) * level, 1)
            found = subsets.quantiles(form, (rank + 0.5) / rows)
            if part.any():
                found += part * (
                    subsets.quantiles(form, (rank + np.ceil(part) + 0.5) / rows) - found
                )
        return self._statistic("quantile", subsets, form, found, level)
