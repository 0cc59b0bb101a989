"""How good a model is at the questions that people ask, beside a row sample of its size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tdl.accuracy.cases import clause_masses
from tdl.accuracy.checks import FILTERS
from tdl.accuracy.comparison import Comparison
from tdl.accuracy.scales import LARGE
from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.fitting.fit import Fit
from tdl.language.quoting import quote_name
from tdl.model.clauses import Ranges
from tdl.report.edges import briefly
from tdl.report.pairs import worst_pairs
from tdl.table.table import Table

# The least rows of each size of count, of a group whose mean is judged, and of a tail.
SIZES, LEAST_GROUP, LEAST_TAIL = (1, 10, LARGE, 1000), 30, 5
_TAILS = np.array([0.001, 0.01])
# A worst query names few columns and is short, so that a person can see what is wrong.
_WORST, _MOST_NAMED, _LONGEST = 3, 3, 160

# A query with {} for a box, some boxes and a place among them, and the two answers.
_Miss = tuple[str, Boxes, int, Any, Any]


def describe_accuracy(fit: Fit, comparison: Comparison, sample: Table) -> dict[str, Any]:
    """The report's `accuracy`. Counts are in rows of the population."""
    table, checks, rows = fit.plan.table, comparison.table.checks, fit.plan.table.observations
    theirs = checks.answers(*sample.means([checks.sums]))
    true, own = comparison.count_errors(comparison.shares.share, rows)
    other = comparison.count_errors(theirs.share[comparison.events], rows)[1]
    sizes = np.digitize(true + 1e-6, SIZES) - 1
    # A sample that has no row of a group answers with the whole column's mean.
    means, large = theirs.mean[comparison.groups], _group_rows(fit, comparison) >= LEAST_GROUP
    present = sample.shares @ ~np.isnan(sample.values)
    overall = sample.shares @ np.nan_to_num(sample.values) / np.maximum(present, 1e-300)
    means = np.where(np.isnan(means), overall[comparison.means.positions], means)
    mean_errors = (comparison.mean_errors(x)[large] for x in (comparison.values, means))
    return {
        "sample_rows": sample.rows,
        "large_counts": _errors(own[true + 1e-6 >= LARGE], other[true + 1e-6 >= LARGE]),
        "counts": [
            {"least_rows": least, **errors}
            for size, least in enumerate(SIZES)
            if (errors := _errors(own[sizes == size], other[sizes == size]))
        ],
        "tails": _errors(*_tail_errors(fit, sample, np.unique(checks.averaged).tolist())),
        "means": _errors(*mean_errors),
        "pairs": worst_pairs(fit, sample),
        "worst_counts": _first(_worst_counts(fit, comparison), table),
        "worst_means": _first(_worst_means(fit, comparison), table),
    }


def _errors(model: Floats, sample: Floats) -> dict[str, Any] | None:
    if not len(model):
        return None
    return {
        "queries": len(model),
        **{
            name: {"median": np.median(own), "p95": np.quantile(own, 0.95)}
            for name, own in (("model", model), ("sample", sample))
        },
    }


def _group_rows(fit: Fit, comparison: Comparison) -> Floats:
    return np.asarray(fit.plan.table.observations * comparison.table.size[comparison.groups])


def _tail_errors(fit: Fit, sample: Table, positions: list[int]) -> Floats:
    """Shape (2, tails): the model's and the sample's relative errors, against the rows held."""
    table, found, shares = fit.plan.table, [np.empty((2, 0))], fit.mixture.shares()
    for position in positions:
        cells, endless = table.values[:, position], np.full(len(_TAILS), np.inf)
        under, over = np.nanquantile(cells, [_TAILS, 1 - _TAILS], method="nearest")
        ends = np.r_[-endless, over], np.r_[under, endless]
        tails = Ranges.covering(table.columns[position], np.arange(2 * len(_TAILS)), *ends)
        true = tails.holds(cells) @ table.shares
        theirs = tails.holds(sample.values[:, position]) @ sample.shares
        errors = np.abs([clause_masses(fit.mixture, shares, position, tails), theirs] / true - 1)
        judged = (true * len(cells) >= LEAST_TAIL) & (true < 5 * _TAILS.max())
        found.append(errors[:, judged])
    return np.hstack(found)


def _worst_counts(fit: Fit, comparison: Comparison) -> Iterator[_Miss]:
    """By the ratio of the two counts, with 10 rows added to both."""
    shares, events, population = comparison.shares, comparison.events, fit.plan.population
    true, added = comparison.table.share[events], 10 / fit.plan.table.observations
    order = np.argsort(-np.abs(np.log((shares.share + added) / (true + added))))
    for case in order[((events < FILTERS) & (shares.named <= _MOST_NAMED))[order]]:
        counts = population * shares.share[case], population * true[case]
        yield "count({})", comparison.table.checks.events, int(events[case]), *counts


def _worst_means(fit: Fit, comparison: Comparison) -> Iterator[_Miss]:
    order = np.argsort(-comparison.mean_errors(comparison.values))
    named, large = comparison.means.groups.named, _group_rows(fit, comparison) >= LEAST_GROUP
    for case in order[(large & (named > 0) & (named <= _MOST_NAMED))[order]]:
        column, group = (
            fit.mixture.columns[comparison.means.positions[case]],
            comparison.groups[case],
        )
        means = comparison.values[case], comparison.table.mean[group]
        name = quote_name(column.name).replace("{", "{{").replace("}", "}}")
        model, true = (column.format(x) if column.dated else x + column.offset for x in means)
        yield f"mean({name} | {{}})", comparison.table.checks.groups, int(group), model, true


def _first(misses: Iterator[_Miss], table: Table) -> list[dict[str, Any]]:
    """The first few that are short and not alike, as queries."""
    found: dict[Any, dict[str, Any]] = {}
    for _, (form, boxes, place, model, true) in zip(range(10 * _WORST), misses, strict=False):
        if len(query := form.format(briefly(boxes.take(np.array([place])), 0, table))) <= _LONGEST:
            found.setdefault(true, {"query": query, "model": model, "table": true})
        if len(found) == _WORST:
            break
    return list(found.values())
