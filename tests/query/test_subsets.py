"""Batches of means, deviations and quantiles, against every row of a grid or a plain integral."""

from unittest import mock

import numpy as np
import pytest
from scipy.special import ndtri

import tdl
import trees
from strategies import NUMERIC, POPULATION, density, mixture, values_at
from tdl.events import formulas
from tdl.events.expansion import as_boxes, expand
from tdl.events.polynomials import Computed, Polynomial
from tdl.language.parser import parse_event, parse_query
from tdl.model import normal, partial_means
from tdl.query.answers import parsed_answers
from tdl.query.shortcut import shortcut_statistics
from tdl.query.subsets import Subsets


@pytest.mark.parametrize("name", [name for name in trees.GRIDS if name != "diamond"])
def test_a_batch_equals_the_sums_over_a_grids_rows(name):
    model, rng = trees.tree(name, 1), np.random.default_rng(0)
    (rows, joint), binder = trees.listed(model), density(model).view.binder
    first, *_, last = 2 * [p for p, column in enumerate(model.columns) if column.numeric]
    x, y = Polynomial.column(first), Polynomial.column(last)
    events = [trees.event(model.columns, rows, rng) for _ in range(8)]
    unions = [expand(binder.event(parse_event(event.text)), model.columns) for event in events]
    weights = np.array([e.holds(rows) for e in events]) * joint.sum(axis=1)
    weights *= ~np.isnan(rows[:, [first, last]]).any(axis=1)
    subsets = Subsets(model, as_boxes(unions, model.columns)).within((x * y).present(model.columns))
    np.testing.assert_allclose(subsets.masses[0], weights.sum(axis=1), atol=1e-12)
    kept = np.flatnonzero(weights.sum(axis=1) > 1e-6)
    subsets, weights = subsets.take(kept), weights[kept] / weights[kept].sum(axis=1)[:, None]

    for form in (x, x * y - x, Computed((first,), lambda rows: np.sin(rows[:, first]))):
        cells = np.nan_to_num(form.evaluate(rows))
        means = weights @ cells
        deviations = np.sqrt((weights * (cells - means[:, None]) ** 2).sum(axis=1))
        for (found, errors), true in [
            (subsets.means(form), means),
            (subsets.deviations(form), deviations),
        ]:
            assert (np.abs(found - true) <= 2 * errors + 1e-6 + 1e-9 * np.abs(true)).all()
            assert (errors <= 0.05 * deviations + 1e-6).all()
    levels, order = rng.uniform(0.05, 0.95, len(kept)), np.argsort(rows[:, last])
    ranks = (weights[:, order].cumsum(axis=1) < levels[:, None]).sum(axis=1)
    np.testing.assert_array_equal(subsets.quantiles(y, levels)[0], rows[order, last][ranks])


@pytest.mark.parametrize("kind", [kind for kind in NUMERIC if "offset" not in kind])
@pytest.mark.parametrize("kept", [2**20, 16])
def test_powers_of_a_column_in_ranges_equal_plain_integrals(kind, kept):
    model = mixture(kind)
    factor, scores = model.components.factors[0], ndtri((np.arange(100_000) + 0.5) / 100_000)
    cells = np.array(
        [
            values_at(factor, c + w * scores)
            for c, w in zip(factor.centres, factor.widths, strict=True)
        ]
    )
    low, high = np.quantile(cells, [0.2, 0.9]) + np.array([-0.013, 0.013])
    weights = ((low <= cells) & (cells <= high)) * model.weights[:, None]
    with mock.patch.object(partial_means, "_KEPT", kept):
        partial_means._KNOWN.clear()
        for power in (1, 2, 3):
            found = density(model).ask(
                f"mean({' * '.join(['x0'] * power)} | x0 between {low} and {high})"
            )
            assert found == pytest.approx(
                np.average(cells**power, weights=weights), rel=1e-3, abs=1e-3
            )


def test_a_remote_columns_deviation_keeps_its_digits():
    near, remote = (Subsets(mixture(kind)) for kind in ("plain", "offset"))
    found = [own.deviations(Polynomial.column(0))[0, 0] for own in (near, remote)]
    assert found[1] == pytest.approx(50 * found[0], rel=1e-6)


def test_products_multiply_out_and_are_refused_where_they_have_no_meaning():
    model = density(mixture("smooth", "integer", "days", gaps=[1]))
    parts = model.given("x1 is not missing").ask(
        ["sum(x0)", "sum(x0 * x1)", "sum(x1)", "count(x0 < 1e9)"]
    )
    assert model.ask("sum((2 * x0 + 3) * (1 - x1))") == pytest.approx(parts @ [2, -2, -3, 3])
    for text, cause in [
        ("mean(x0 * x2)", "holds dates"),
        ("mean(x0 / x1)", "only by a number"),
        (f"mean({' * '.join(['(x0 + x1)'] * 12)})", "more than 1,000 terms"),
    ]:
        with pytest.raises(tdl.QueryError, match=cause):
            model.ask(text)


@pytest.mark.parametrize("given", [None, "x0 < 1 or x2 = red"])
def test_plain_statistics_are_batched_and_equal_the_parsers(given):
    model = density(mixture("smooth", "integer", "category", gaps=[0]))
    view = (model.given(given) if given else model).view
    heads = ["sum(x0", "mean(x0", "mean( `x1` ", "quantile(x0, 0.3", "quantile(x1,0.9 "]
    tails = [")", " | x0 > 0.1)", "|x2 = red and x1 <= 2)", " | x1 < 0 or not x0 < 0.4)"]
    texts = [head + tail for head in heads for tail in tails]
    wrong = [
        "mean(x0, 0.5)",
        "quantile(x0)",
        "quantile(x0, 1)",
        "mean(x2)",
        "mean(x0 | x1 > 0) and (x1 < 9)",
    ]
    batched = [place for own in shortcut_statistics(texts + wrong, view) for place in own.places]
    assert sorted(batched) == list(range(len(texts)))
    parsed = parsed_answers(list(map(parse_query, texts)), view, POPULATION)[0]
    assert (model.given(given) if given else model).ask(texts) == pytest.approx(parsed, rel=1e-9)


def test_a_filter_is_sampled():
    model = density(mixture("plain", "plain"))
    event = formulas.every(model.view.binder.event(parse_event("x0 < x1 and x0 > 1")))
    mass, error = Subsets(model.view.mixture, event=event).masses[:, 0]
    assert 0 < error < 0.01 and mass == pytest.approx(model.ask("P(x0 < x1 and x0 > 1)"), abs=error)


def test_gaussian_quantiles_without_scipy():
    shares = np.r_[10.0 ** -np.arange(1, 300, 7), np.linspace(0.01, 0.99, 99), 1 - 1e-12]
    with mock.patch.object(normal, "available", lambda module: False):
        np.testing.assert_allclose(normal.quantile(shares), ndtri(shares), rtol=1e-9, atol=1e-11)
