"""Answers against rows that are drawn from the mixture's definition."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import tdl
from strategies import NUMERIC, POPULATION, agree, density, draw_rows, events, mixture, mixtures
from tdl.model import qmc
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.schema.columns import Column


@pytest.fixture(autouse=True, scope="module")
def small_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(qmc, "_MOST_CELLS", 2**17)
        yield


@settings(max_examples=60)
@given(mixtures(), st.data())
def test_probabilities_and_counts(model, data):
    event, rows = data.draw(events(model, halfspaces=True)), draw_rows(model)
    share, count, rest = density(model).answers(
        [f"P({event.text})", f"count({event.text})", f"P(not {event.text})"]
    )
    assert agree(share.value, event.holds(rows), share.error)
    assert count.value == pytest.approx(POPULATION * share.value)
    assert share.value + rest.value == pytest.approx(1, abs=1e-12 + share.error + rest.error)


@settings(max_examples=60)
@given(mixtures(), st.data(), st.booleans())
def test_conditions_in_queries_in_given_and_in_samples(model, data, halfspaces):
    event = data.draw(events(model, halfspaces))
    condition = data.draw(events(model, halfspaces, points=False))
    rows = draw_rows(model)
    assume(len(rows := rows[condition.holds(rows)]) > 300)
    (answer,) = density(model).answers(f"P({event.text} | {condition.text})")
    assert agree(answer.value, event.holds(rows), answer.error)
    narrowed = density(model).given(condition.text)
    assert narrowed.ask(f"P({event.text})") == pytest.approx(answer.value, abs=1e-12)
    (sampled,) = narrowed.sample_encoded(2000, seed=0)
    assert condition.holds(sampled).all()
    assert agree(answer.value, event.holds(sampled), answer.error)
    whole = sampled[~np.isnan(sampled).any(axis=1)][:20]
    (mass,) = density(model).answers(f"P({condition.text})")
    ratios = np.exp(density(model).logpdf_encoded(whole) - narrowed.logpdf_encoded(whole))
    np.testing.assert_allclose(ratios, mass.value, rtol=1e-7, atol=3 * mass.error)


@settings(max_examples=50)
@given(mixtures(NUMERIC, least=2), st.data(), st.sampled_from([0, 0.5]), st.booleans())
def test_means_and_quantiles(model, data, slope, halfspaces):
    condition, rows = data.draw(events(model, halfspaces, points=False)), draw_rows(model)
    form = f"1 - x0 + {slope} * x1" if slope else "1 - x0"
    values = (1 - rows[:, 0] + (slope * rows[:, 1] if slope else 0))[condition.holds(rows)]
    assume(len(values := values[~np.isnan(values)]) > 1000)
    mean, quantile = density(model).answers(
        [f"mean({form} | {condition.text})", f"quantile({form}, 0.3 | {condition.text})"]
    )
    noise = 5 * (values.std() + 0.05) / np.sqrt(len(values))
    assert abs(mean.value - values.mean()) <= noise + mean.error
    slack = quantile.error + 1e-6
    assert (values < quantile.value - slack).mean() < 0.3 + 2.5 / np.sqrt(len(values))
    assert (values <= quantile.value + slack).mean() > 0.3 - 2.5 / np.sqrt(len(values))


@pytest.mark.parametrize("kind", ["plain", "smooth", "floor", "walls", "inner atom"])
def test_an_exact_value_is_the_limit_of_narrow_ranges(kind):
    model = density(mixture(kind, "integer", "category", gaps=[0, 1]))
    for query in ("P(x1 > 0 | {})", "mean(x1 | x2 = red and {})", "quantile(x1, 0.4 | {})"):
        point, narrow = model.ask(map(query.format, ["x0 = 0.62", "0.619999 < x0 < 0.620001"]))
        assert point == pytest.approx(narrow, rel=1e-5)
    fixed = model.given("x0 = 0.62")
    assert set(fixed.sample(20, seed=0)["x0"]) == {0.62}
    ratio = model.logpdf_encoded(np.array([[0.62, 1, 0], [0.62, np.nan, np.nan]])) @ [1, -1]
    assert fixed.logpdf_encoded(np.array([[0.62, 1, 0]])) == pytest.approx(ratio)


@pytest.mark.parametrize("condition", ["x1 > 0 or x2 = red", "x0 < 1 and x1 is missing"])
def test_marginals_and_cdfs_of_a_conditional_density(condition):
    whole = density(mixture("tenths", "integer", "category", gaps=[1]))
    model, steps = whole.given(condition).marginal("x0"), np.arange(11) / 10
    masses = whole.ask([f"P(x0 = {x} | {condition})" for x in steps])
    np.testing.assert_allclose(model.pdf(steps) * 0.1, masses, atol=1e-12)
    np.testing.assert_allclose(model.cdf(steps), np.cumsum(masses), atol=1e-12)
    with pytest.raises(tdl.QueryError, match="no column 'x1'"):
        model.ask("P(x1 > 0)")


def test_a_missing_cell_is_integrated_out_and_a_present_one_pays_for_being_present():
    model = density(mixture("tenths", "smooth", gaps=[0]))
    assert model.logpdf([np.nan, 1.0]) == pytest.approx(model.marginal("x1").logpdf([1.0]))
    assert 0.1 * model.pdf([0.3, np.nan]) == pytest.approx(model.ask("P(x0 = 0.3)"))


@pytest.mark.parametrize(("kind", "base"), [("tenths", 0), ("offset tenths", 1_700_000_000)])
def test_comparisons_on_steps_are_exact(kind, base):
    model = density(mixture(kind, kind))
    steps = [f"{base + n / 10:.1f}" for n in range(-40, 41)]
    first, second = (
        np.array([[own.masses(np.array([x]), np.array([x]))[0]] for x in map(float, steps)])[:, 0]
        for own in model.view.mixture.components.factors
    )
    joint = first * model.weights @ second.T
    single = joint.sum(axis=1)
    texts = [f"P(x0 {c} {base} + 0.1 + 0.2)" for c in ("<", "=", "<=", "!=")]
    texts += [f"P(x0 = {base}.31)", f"P(x0 < {base}.30001)", f"P(10 * x0 >= {base}3)"]
    under, at = single[:43].sum(), single[43]
    expected = [under, at, under + at, 1 - at, 0, under + at, 1 - under]
    np.testing.assert_allclose(model.ask(texts), expected, atol=1e-9)
    for sign, truth in [("=", np.trace(joint, -1)), ("<", np.triu(joint).sum())]:
        (answer,) = model.answers(f"P(x0 - x1 {sign} 0.1)")
        assert abs(answer.value - truth) <= answer.error < 0.01


def test_no_mass_falls_between_a_range_and_its_complement():
    under, over, point = density(mixture("offset")).ask(
        f"P(x0 {sign} 1700000010.5)" for sign in ("<", ">=", "=")
    )
    assert (under + over, point) == (pytest.approx(1, abs=1e-14), 0)


def test_numerical_answers_lie_within_their_errors():
    columns = [Column(name) for name in "abc"]
    model = density(Mixture(Components.gaussians(columns, np.zeros((1, 3)), 1.0), np.ones(1)))
    limits = np.linspace(-2, 2, 20)
    truths = {f"P(a + b < {t} and a > b)": norm.cdf(t / 2**0.5) / 2 for t in limits}
    truths |= {f"P(a + b < {t} | c > 3)": norm.cdf(t / 2**0.5) for t in limits}
    truths |= {"mean(a | a > b)": np.pi**-0.5, "P(a > 0 | a > b)": 0.75}
    truths["quantile(a + b, 0.9 | a > b)"] = norm.ppf(0.9) * 2**0.5
    answers = model.answers(truths)
    assert {answer.method for answer in answers} == {"numerical"}
    assert sum(abs(a.value - truths[a.query]) > a.error for a in answers) <= 1
    assert max(answer.error for answer in answers) < 0.05
    exact = model.answers(["P(a - 2 * b > 1)", "quantile(a + b, 0.9)"])
    assert {answer.method for answer in exact} == {"exact"}
    expected = [norm.sf(5**-0.5), norm.ppf(0.9) * 2**0.5]
    assert [answer.value for answer in exact] == pytest.approx(expected, rel=1e-10)


def test_an_answer_does_not_depend_on_its_batch():
    queries = ["P(x0 + x1 > 1)", "P(x1 > x2)", "P(x0 > x2 | x1 > 0)", "P(x0 != 1 | x1 > 0)"]
    model = mixture("smooth", "floor", "integer")
    alone = [density(mixture("smooth", "floor", "integer")).answers(query)[0] for query in queries]
    assert density(model).answers(queries) == alone


@pytest.mark.parametrize(
    "condition",
    ["x0 > 1e6", "x0 = 1e6", "x0 = 1 or x0 = 2", "x1 = 0.5", "x0 + x1 > 1e3", "x0 is missing"],
)
def test_a_condition_with_almost_no_mass_is_an_error(condition):
    model = density(mixture("smooth", "integer"))
    for query in ("P(x0 > 0 | {})", "mean(x1 | {})", "quantile(x0, 0.5 | {})"):
        with pytest.raises(tdl.QueryError, match=r"<query>:2:1: .* almost no mass"):
            model.ask(["P(x0 > 1)", query.format(condition)])
    with pytest.raises(tdl.QueryError, match="almost no mass"):
        model.sample(1, given=condition)


def test_samples_are_shuffled_and_follow_their_seed():
    model = density(mixture("plain", "category", count=5))
    first = model.sample(3000, seed=1)
    assert first.equals(model.sample(3000, seed=1)) and not first.equals(model.sample(3000, seed=2))
    assert abs(first["x0"].autocorr()) < 0.07
    assert list(model.sample(0).columns) == ["x0", "x1"]
    for count in (-1, 2.5):
        with pytest.raises(tdl.InputError):
            model.sample(count)
