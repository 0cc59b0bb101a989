"""Trees and rules, against a list of every row of a small grid, or against a plain sample."""

import itertools
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import trees
from strategies import agree, compiled, density, mixture, reloaded, whole_file
from tdl.density import from_bytes
from tdl.events.binding import LinearForm
from tdl.events.conditioning import Conditioned
from tdl.events.cross_tabs import column_cells
from tdl.events.formulas import InSet
from tdl.model import conditional, numeric, qmc, scoring
from tdl.model.categorical import Categorical
from tdl.model.components import Components
from tdl.model.conditional import Conditional
from tdl.model.mixture import Mixture
from tdl.model.projections import projections
from tdl.model.rules import Lookup, Order, Sum
from tdl.model.warp import Warp
from tdl.plugin.contracts import Basis
from tdl.schema.columns import Column


def each(cases, seeds=(0, 3)):
    """Seed 0 gives four nodes and floats, 1 and 5 three nodes and codes, and 3 one node."""
    pairs = [(name, seed + 4 * n) for n, name in enumerate(cases) for seed in seeds]
    return pytest.mark.parametrize(("name", "seed"), pairs)


@pytest.fixture(autouse=True, scope="module")
def small_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(qmc, "_MOST_CELLS", 2**17)
        yield


def grid(name, seed):
    model = trees.tree(name, seed)
    rows, masses = trees.listed(model)
    return density(model), rows, masses.sum(axis=1), np.random.default_rng(seed)


def conditions(model, rows, masses, rng, count):
    """Events that are not rare, each with the rows that it holds."""
    while count:
        event = trees.event(model.columns, rows, rng)
        if masses @ (inside := event.holds(rows)) > 0.03:
            count -= 1
            yield event, inside


def held(model, query, position):
    """An answer about a column, as the number that holds it."""
    value, column = model.ask(query), model.columns[position]
    return column.parse(value.isoformat()) if column.dated else value


def masses_at(points, rows, masses):
    """The mass of the rows that agree with each point wherever it has a value."""
    return np.array([masses @ ((rows == x) | np.isnan(x)).all(axis=1) for x in points])


def volumes(columns, points):
    return np.where(np.isnan(points), 1, [column.step or 1 for column in columns]).prod(axis=1)


@each(trees.GRIDS, (0, 1))
def test_probabilities_on_a_grid(name, seed):
    model, rows, masses, rng = grid(name, seed)
    events = [trees.event(model.columns, rows, rng) for _ in range(25)]
    answers = model.answers([f"P({event.text})" for event in events])
    expected = [masses @ event.holds(rows) for event in events]
    np.testing.assert_allclose([answer.value for answer in answers], expected, atol=1e-12)
    assert {answer.method for answer in answers} == {"exact"}
    for condition, inside in conditions(model, rows, masses, rng, 2):
        found = model.ask([f"P({event.text} | {condition.text})" for event in events[:6]])
        expected = [masses @ (event.holds(rows) & inside) for event in events[:6]]
        np.testing.assert_allclose(found * (masses @ inside), expected, atol=1e-12)


@each(trees.GRIDS, (1, 2))
def test_means_and_quantiles_on_a_grid(name, seed):
    model, rows, masses, rng = grid(name, seed)
    for position, column in enumerate(model.columns):
        present = masses * ~np.isnan(cells := rows[:, position])
        for condition, inside in conditions(model, rows, present, rng, int(column.numeric)):
            shares, order = present * inside / (present @ inside), np.argsort(cells)
            view = model.given(condition.text).view
            form = LinearForm((position,), (1.0,), 0.0)
            mean, error = view.statistic(form, None)
            assert mean == pytest.approx(shares @ np.nan_to_num(cells), rel=1e-12, abs=1e-10)
            assert error < 1e-9
            level = rng.uniform(0.05, 0.95)
            expected = cells[order][np.searchsorted(np.cumsum(shares[order]), level)]
            query = f"quantile({column.name}, {level} | {condition.text})"
            assert held(model, query, position) == expected
            if not column.dated:
                query = f"quantile(-{column.name}, {1 - level} | {condition.text})"
                assert model.ask(query) == -expected


@each(trees.GRIDS, (1, 3))
def test_densities_on_a_grid(name, seed):
    model, rows, masses, rng = grid(name, seed)
    points = rows[rng.integers(len(rows), size=90)]
    # A third have cells from other rows, which may break a rule, and a third lack some cells.
    points[:30] = np.where(rng.random((30, rows.shape[1])) < 0.3, points[30:60], points[:30])
    points[30:60][rng.random((30, rows.shape[1])) < 0.4] = np.nan
    expected, sizes = masses_at(points, rows, masses), volumes(model.columns, points)
    for fast in (False, True):
        with compiled(fast):
            found = np.exp(model.logpdf_encoded(points))
        np.testing.assert_allclose(found * sizes, expected, rtol=1e-9)
    for condition, inside in conditions(model, rows, masses, rng, 2):
        found = np.exp(model.given(condition.text).logpdf_encoded(points)) * sizes
        expected = masses_at(points, rows, masses * inside / (masses @ inside))
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-15)
    free = np.isnan(points[:, None]) | [not column.numeric for column in model.columns]
    expected = ((rows <= points[:20, None]) | free[:20]).all(axis=2) @ masses
    np.testing.assert_allclose(model.view.cdf(points[:20]), expected, atol=1e-12)


@each(trees.GRIDS, (1,))
def test_the_density_with_scored_gaps_adds_to_one(name, seed):
    model = trees.tree(name, seed)
    rows = np.unique(np.nan_to_num(trees.listed(model)[0], nan=1e9), axis=0)
    rows[rows == 1e9] = np.nan
    heights = np.exp(model.components.log_densities(rows, score_gaps=True))
    np.testing.assert_allclose(volumes(model.columns, rows) @ heights, 1, rtol=1e-10)


@each(trees.GRIDS, (0,))
def test_marginals_and_cross_tabs_on_a_grid(name, seed):
    model, rows, masses, rng = grid(name, seed)
    for condition, inside in conditions(model, rows, masses, rng, 3):
        kept = rng.permutation(len(model.columns))[:2].tolist()
        part = model.given(condition.text).marginal([f"x{position}" for position in kept])
        points = rows[rng.integers(len(rows), size=12)][:, kept]
        found = np.exp(part.logpdf_encoded(points)) * volumes(part.columns, points)
        expected = masses_at(points, rows[:, kept], masses * inside / (masses @ inside))
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)
    for _ in range(3):
        kept = rng.permutation(len(model.columns))[:2].tolist()
        part = model.marginal([model.columns[position].name for position in kept])
        points = rows[rng.integers(len(rows), size=12)][:, kept]
        for own in (part, reloaded(part)):
            found = np.exp(own.logpdf_encoded(points)) * volumes(own.columns, points)
            np.testing.assert_allclose(found, masses_at(points, rows[:, kept], masses), rtol=1e-9)
        across, down = (column_cells(model.columns[p], rows[:, p], masses) for p in kept)
        expected = across.holds(rows[:, kept[0]]) * masses @ down.holds(rows[:, kept[1]]).T
        found = model.view.mixture.cross_tab(kept[0], across, kept[1], down)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@each([name for name, case in trees.GRIDS.items() if Order not in (r[0] for r in case.rules)])
def test_projections_have_the_true_means_and_variances(name, seed, monkeypatch):
    # A factor's own moments come from some of its quantiles, which by default miss its far tails.
    monkeypatch.setattr(numeric, "_NODES", 20_000)
    model = from_bytes(density(trees.tree(name, seed)).to_bytes()).view.mixture
    (rows, masses), rng = trees.listed(model), np.random.default_rng(seed)
    positions = [p for p, column in enumerate(model.columns) if column.numeric]
    directions = rng.normal(size=(3, len(positions)))
    means, variances, present = projections(model.components, positions, directions)
    sums = directions @ rows[:, positions].T
    whole = masses * ~np.isnan(sums[0, :, None])
    np.testing.assert_allclose(present, whole.sum(axis=0) / model.weights, rtol=1e-10)
    first, second = (np.nan_to_num(sums**n) @ whole / whole.sum(axis=0) for n in (1, 2))
    assert (np.abs(means - first) < 0.002 * np.sqrt(variances)).all()
    np.testing.assert_allclose(variances, second - first**2, rtol=0.002)


def keeps_the_rules(model, rows):
    for rule in model.components.rules:
        cells = rows[:, rule.positions]
        if isinstance(rule, Lookup):
            known = set(map(str, rule.combinations))
            assert set(map(str, np.unique(cells[:500], axis=0))) <= known
        elif isinstance(rule, Sum):
            np.testing.assert_allclose(cells[:, :2].sum(axis=1), cells[:, 2], atol=1e-12)
        else:
            assert not any((cells[:, low] > cells[:, high]).any() for low, high in rule.pairs)


@each(trees.CASES, (1,))
def test_samples_keep_the_rules_and_follow_the_answers(name, seed):
    model, rng = density(own := trees.tree(name, seed)), np.random.default_rng(seed)
    rows = trees.drawn(own, 20_000)
    events = [trees.event(model.columns, rows, rng) for _ in range(8)]
    shares = np.full(len(rows), 1 / len(rows))
    given = [event for event, _ in conditions(model, rows, shares, rng, 2)]
    for condition in (None, *given):
        narrowed = model.given(condition.text) if condition else model
        (sample,) = narrowed.sample_encoded(6000, seed=0)
        keeps_the_rules(own, sample)
        assert condition is None or condition.holds(sample).all()
        assert np.isfinite(narrowed.logpdf_encoded(sample[:100])).all()
        answers = narrowed.answers([f"P({event.text})" for event in events])
        for event, answer in zip(events, answers, strict=True):
            assert agree(answer.value, event.holds(sample), answer.error), (event, condition)


@each(trees.REALS, (0,))
def test_answers_agree_with_a_plain_sample(name, seed):
    model, rng = density(own := trees.tree(name, seed)), np.random.default_rng(seed)
    rows = trees.drawn(own)
    for event in (trees.event(model.columns, rows, rng) for _ in range(12)):
        (answer,) = model.answers(f"P({event.text})")
        assert agree(answer.value, event.holds(rows), answer.error) and answer.error < 0.02, event
    for position, column in enumerate(model.columns[:-1]):
        present = ~np.isnan(rows[:, position])
        for condition, inside in conditions(model, rows, present / len(rows), rng, 1):
            cells, subject = rows[inside & present, position], column.name
            mean, quantile = model.answers(
                [
                    f"mean({subject} | {condition.text})",
                    f"quantile({subject}, 0.3 | {condition.text})",
                ]
            )
            noise = 5 * cells.std() / np.sqrt(len(cells)) + 1e-12 * (1 + abs(mean.value))
            assert abs(mean.value - cells.mean()) <= noise + mean.error, mean
            assert mean.error <= 0.1 * np.nanstd(rows[:, position]), mean
            slack, margin = quantile.error + 1e-9, 2.5 / np.sqrt(len(cells))
            assert (cells < quantile.value - slack).mean() < 0.3 + margin, quantile
            assert (cells <= quantile.value + slack).mean() > 0.3 - margin, quantile


@each(trees.REALS, (0, 1))
def test_real_densities_are_the_same_compiled_and_sum_over_latent_rows(name, seed):
    model, rng = trees.tree(name, seed), np.random.default_rng(seed)
    rows = trees.drawn(model, 200).copy()
    rows[:50][rng.random((50, rows.shape[1])) < 0.3] = np.nan
    rows[50:60, 0] += 40
    with compiled(False):
        plain = scoring.log_density(model, rows)
    with compiled(True):
        np.testing.assert_allclose(scoring.log_density(model, rows), plain, rtol=1e-9, atol=1e-9)
    flat, positions, _ = trees.flattened(model)
    whole = np.flatnonzero(~np.isnan(rows).any(axis=1))[-25:]
    for row, found in zip(rows[whole], plain[whole], strict=True):
        latent, size = row[None, positions], 1.0
        for rule in model.components.rules:
            if isinstance(rule, Order):
                orders = set(itertools.permutations(row[:-1]))
                latent = np.array([[*cells, row[-1]] for cells in orders])
            else:
                size = rule.columns[2].step or 1.0
        assert np.exp(found) * size == pytest.approx(
            np.exp(scoring.log_density(flat, latent)).sum()
        )


@each([name for name in trees.REALS if "wide" not in name], (0,))
def test_a_real_column_s_density_and_atoms_add_up_to_its_masses(name, seed):
    whole = density(own := trees.tree(name, seed))
    for position, column in enumerate(whole.columns[:3]):
        if column.step or not column.numeric:
            continue
        model, cells = whole.marginal(column.name), trees.drawn(own)[:, position]
        edges = np.linspace(*np.add(np.nanquantile(cells, [0.02, 0.9]), [-1e-6, 1e-6]), 1201)
        heights = np.exp(model.logpdf_encoded((edges[1:, None] + edges[:-1, None]) / 2))
        atoms = np.array([x for x in column.atoms if edges[0] < x < edges[-1]])
        masses = np.exp(model.logpdf_encoded(atoms[:, None]))
        for atom, mass in zip(atoms, masses, strict=True):
            assert agree(mass, cells == atom)
        inside = (edges[0] < cells) & (cells < edges[-1])
        assert agree(heights @ np.diff(edges) + masses.sum(), inside)


@pytest.mark.parametrize(
    ("name", "position"),
    [("reals", 0), ("real pair", 0), ("real pair", 1), *(("real sum", p) for p in range(3))],
)
def test_an_exact_value_is_the_limit_of_narrow_ranges(name, position):
    model = density(own := trees.tree(name, 0))
    rows = trees.drawn(own)
    value, other = round(float(np.nanmedian(rows[:, position])), 2), int(position == 0)
    exact, near = f"x{position} = {value}", f"{value - 1e-4} < x{position} < {value + 1e-4}"
    fixed = from_bytes(model.given(exact).to_bytes())
    limit = float(np.median(rows[np.abs(rows[:, position] - value) < 0.05, other]))
    for query in (f"P(x{other} < {limit}", f"mean(x{other}"):
        (point,), (narrow,) = fixed.answers(f"{query})"), model.answers(f"{query} | {near})")
        assert abs(point.value - narrow.value) <= 1e-4 + point.error + narrow.error
    texts = [f"P(x{position} {sign} {value})" for sign in ("<", "=", "<=")]
    np.testing.assert_allclose(fixed.ask(texts), [0, 1, 1], atol=1e-12)
    assert fixed.ask(f"mean(x{position})") == pytest.approx(value, abs=0.02)
    (sample,) = fixed.sample_encoded(1500, seed=0)
    keeps_the_rules(own, sample)
    assert (sample[:, position] == value).all()
    (share,) = fixed.answers(f"P(x{other} < {limit})")
    assert agree(share.value, sample[:, other] < limit, share.error)
    alone = np.where(np.arange(rows.shape[1]) == position, value, np.nan)
    expected = model.logpdf_encoded(sample[:20]) - model.logpdf_encoded(alone[None])
    (mass,) = model.answers(f"P({near})")
    allowed = 1e-4 + mass.error / mass.value
    np.testing.assert_allclose(fixed.logpdf_encoded(sample[:20]), expected, atol=allowed)


def test_rounded_samples_keep_a_sum():
    model = trees.tree("real sum", 3)
    (rule,) = model.components.rules
    rule = replace(rule, columns=tuple(replace(c, decimals=2) for c in rule.columns))
    model = density(replace(model, components=replace(model.components, rules=(rule,))))
    (sample,) = model.sample_encoded(300, seed=0)
    np.testing.assert_array_equal(sample, sample.round(2))
    keeps_the_rules(model.view.mixture, sample)
    assert np.isfinite(model.logpdf_encoded(sample)).all()


def test_a_sample_given_a_total_reaches_every_value_of_a_wide_addend():
    model = density(own := trees.tree("wide sum", 3))
    total = np.median(trees.drawn(own)[:, 1])
    (sample,) = model.given(f"x1 = {total}").sample_encoded(4000, seed=0)
    values = np.arange(-3000.0, 3000)
    points = np.column_stack([total - values, 0 * values + total, values, np.nan * values])
    shares = np.exp(model.logpdf_encoded(points))
    for value in np.argsort(shares)[-40:]:
        assert agree(shares[value] / shares.sum(), sample[:, 2] == values[value])


def test_a_hidden_point_of_a_condition_has_no_mass():
    model = density(mixture("smooth", "tenths"))
    either, wide = (model.given(text).marginal("x1") for text in ("x0 = 1 or x0 > 2", "x0 > 2"))
    np.testing.assert_allclose(either.logpdf([0.3, 0.5]), wide.logpdf([0.3, 0.5]))


@each(trees.CASES, (0, 1))
def test_a_saved_tree_is_the_same_also_after_given_and_marginal(name, seed):
    model, rng = density(own := trees.tree(name, seed)), np.random.default_rng(seed)
    rows = trees.drawn(own, 200)
    ((condition, _),) = conditions(model, rows, np.full(200, 1 / 200), rng, 1)
    names = [column.name for column in model.columns]
    for first in (model, model.given(condition.text).marginal(names[::-2])):
        second = reloaded(first)
        assert (whole_file(second), second.columns) == (whole_file(first), first.columns)
        samples = [next(each.sample_encoded(40, seed=0)) for each in (first, second)]
        np.testing.assert_array_equal(*samples)
        logs = [each.logpdf_encoded(samples[0]) for each in (first, second)]
        np.testing.assert_allclose(*logs, rtol=1e-13)


def test_a_sorted_mean_follows_a_tail_far_past_the_usual_scores():
    warp = Warp(np.array([-2.0, 0, 2]), np.array([-400.0, 0, 40]))
    centres, widths = np.array([0.0, -4.5]), np.array([0.5, 1.8])
    columns = tuple(Column(name, "integer", step=1.0) for name in ("start", "end"))
    early = numeric.Numeric(columns[0], warp, centres / 2, widths / 2, None)
    late = numeric.Numeric(columns[1], warp, centres, widths, None)
    components = Components((early, late), rules=(Order((0, 1), columns, ((0, 1),)),))
    model, values = density(Mixture(components, np.array([0.9, 0.1]))), np.arange(-4500, 300)
    masses = model.ask([f"P(start = {value})" for value in values])
    (answer,) = model.answers("mean(start)")
    assert abs(answer.value - masses @ values) < answer.error < 2


def test_a_table_of_labels_without_codes_is_saved():
    one, column = np.array([0]), Column("kind", "category", levels=("a", "b"))
    table = Conditional.normalised(one, one, np.ones(1), np.array([0.3]), np.array([1.0, 2.0]))
    model = density(Mixture(Components((Categorical.of(column, table),)), np.ones(1)))
    assert from_bytes(model.to_bytes()).ask("P(kind = a)") == model.ask("P(kind = a)")


@each(["no rule", "three rules"], (0, 1))
def test_a_basis_without_a_root_state_keeps_the_others(name, seed):
    model = trees.tree(name, seed)
    rows, masses = trees.listed(model)
    smaller = Basis(model.components, model.weights).without(0)
    left = density(smaller.mixture(smaller.start))
    expected = masses_at(rows[::97], rows, masses[:, 1:].sum(axis=1) / model.weights[1:].sum())
    found = np.exp(left.logpdf_encoded(rows[::97])) * volumes(left.columns, rows[::97])
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(("dense", "small"), [(10**9, 0), (0, 0), (0, 10**9)])
def test_each_way_to_multiply_a_table_agrees(monkeypatch, dense, small):
    monkeypatch.setattr(conditional, "_DENSE", dense)
    monkeypatch.setattr(conditional, "_SMALL", small)
    rng = np.random.default_rng(0)
    table, values = trees.conditional(40, 3, rng), rng.random((5, 3))
    assert np.diff(table.starts).min() == 0
    np.testing.assert_allclose(table.expect(values), values @ table.dense)
    np.testing.assert_allclose(table.forward(np.ones(40)), table.dense.sum(axis=1))
    posterior = table.dense * values[0, :, None]
    np.testing.assert_allclose(table.given(values[0]).dense, posterior / posterior.sum(axis=0))


def test_sampling_given_one_of_many_labels_takes_little_memory():
    column = Column("kind", "category", levels=tuple(range(10_000)))
    kinds = Categorical(column, np.full((10_000, 500), 1e-4))
    within = Conditioned(
        Mixture(Components((kinds,)), np.full(500, 1 / 500)), InSet(0, frozenset([3, 77]))
    )
    within.sample(1, np.random.default_rng(0))
    tracemalloc.start()
    cells = within.sample(5000, np.random.default_rng(0))[:, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(cells) == {3, 77} and agree(0.5, cells == 3) and peak < 5e6


def test_a_tree_is_plotted():
    model = density(trees.tree("three rules", 0))
    for names in (["x4"], ["x0", "x2"], ["x1", "x4"], ["x5", "x6"]):
        assert model.plot(*names).axes
    assert model.given("x4 > 3").plot("x0", "x4").axes


def test_a_plain_query_of_a_tree_loads_neither_scipy_nor_numba(tmp_path):
    density(trees.tree("three rules", 1)).save(path := tmp_path / "tree.tdlm")
    code = """import sys, tdl
tdl.load(sys.argv[1]).ask(["P(x0 > 1 and x4 < 5 | x6 = red)", "mean(x0)", "quantile(x4, 0.5)"])
assert not {"scipy", "numba"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code, path], check=True)
