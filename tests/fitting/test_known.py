"""Fitting to facts from outside the data."""

import re

import numpy as np
import pandas as pd
import pytest

import tdl


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 300)
    return pd.DataFrame(
        {
            "sex": rng.choice(["Female", "Male"], 300, p=[0.65, 0.35]),
            "region": rng.choice(["east", "north", "west"], 300),
            "age": age,
            "income": np.where(rng.random(300) < 0.1, np.nan, rng.lognormal(10 + age / 100, 0.5)),
        }
    )


def solve(text, data=None, **options):
    return tdl.solve(tdl.parse(text), data=data, **options)


def conflict(text, data=None):
    with pytest.raises(tdl.InfeasibleError) as raised:
        solve(text, data)
    assert raised.value.exit_status == 3
    return raised.value


FACTS = {
    'P(sex = "Female")': 0.51,
    'P(age >= 65 | region = "north")': 0.2,
    'count(region = "east" and sex = "Male")': 9000,
    'mean(income | sex = "Male")': 41000,
    "mean(age)": 48,
    "quantile(income, 0.9)": 70000,
    "quantile(age, 0.25)": 33,
}


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        *(("", backend) for backend in ("native", "scs", "cvxpy", "ipopt")),
        ("model tailored_mixture(components=60)", "native"),
        ("model sv_mixture\ntouchstone t = boxes\nminimize norm + abs(t)", "native"),
    ],
)
def test_every_kind_of_fact_holds_in_the_saved_model(survey, model, backend, tmp_path):
    lines = [f"known {query} = {value}" for query, value in FACTS.items()]
    result = solve("\n".join([model, "population 52000", *lines]), survey, backend=backend)
    result.density.save(tmp_path / "model.tdlm")
    np.testing.assert_allclose(
        tdl.load(tmp_path / "model.tdlm").ask(FACTS), list(FACTS.values()), rtol=1e-5
    )


def test_totals_on_categories_give_the_raked_table(survey):
    spec = """
        known P(sex = "Female") = 0.5
        known P(region = "east") = 0.2
        known P(region = "west") = 0.5
    """
    density = solve(spec, survey).density
    table = pd.crosstab(survey["sex"], survey["region"]).astype(float)
    for _ in range(100):
        table = table.mul(0.5 / table.sum(axis=1), axis=0)
        table *= [0.2, 0.3, 0.5] / table.sum()
    cells = table.stack()
    asked = density.ask(f'P(sex = "{sex}" and region = "{region}")' for sex, region in cells.index)
    np.testing.assert_allclose(asked, cells, atol=1e-6)


def test_a_tolerance_is_used_and_touchstones_do_not_pull_back(survey):
    spec = 'touchstone t = marginals(order=1..2)\nknown P(sex = "Female") = 0.4 within 0.05'
    result = solve(spec, survey)
    assert result.density.ask('P(sex = "Female")') == pytest.approx(0.45, abs=1e-6)
    assert result.fit.plan.objective == "divergence"


def test_a_fact_is_conditional_on_its_columns_being_present(survey):
    density = solve("known P(income > 40000) = 0.6", survey).density
    assert density.ask("P(income > 40000 | income is not missing)") == pytest.approx(0.6)
    density = solve("known P(income is missing) = 0.3", survey).density
    assert density.ask("P(income is missing)") == pytest.approx(0.3)


def test_a_total_of_zero_leaves_the_neighbouring_rows_alone(survey):
    density = solve("known P(age < 21) = 0", survey).density
    adults = survey["age"][survey["age"] >= 21]
    np.testing.assert_allclose(
        density.ask(["P(age < 21)", "P(age < 25)"]), [0, (adults < 25).mean()], atol=1e-6
    )


def test_a_condition_is_not_emptied(survey):
    error = conflict('known P(age > 200 | region = "north") = 0.5', survey)
    assert error.widening == pytest.approx(0.5, rel=1e-3)


def test_facts_come_from_a_file_too(survey, tmp_path):
    (tmp_path / "totals.csv").write_text("query,value,within\nP(age < 40),0.5,\nmean(age),40,2\n")
    spec = tdl.parse('known "totals.csv"', folder=tmp_path)
    answers = tdl.solve(spec, data=survey).density.ask(["P(age < 40)", "mean(age)"])
    np.testing.assert_allclose(answers, [0.5, 42], rtol=1e-6)


def test_a_category_that_the_sample_lacks_is_refused_by_name(survey):
    with pytest.raises(tdl.InputError, match="south"):
        solve('known P(region = "south") = 0.1', survey)
    declared = """
        column region: category(levels=[east, north, south, west])
        known P(region = "south") = 0.1
    """
    assert "south" in str(conflict(declared, survey))


def test_totals_that_add_up_differently_are_named_with_the_least_widening(survey):
    lines = [
        "population 100",
        'known count(sex = "Female") = 50',
        'known count(sex = "Male") = 50',
        "known mean(age) = 50",
        'known count(region = "east") = 40',
        'known count(region = "north") = 40',
        'known count(region = "west") = 30',
    ]
    error = conflict("\n".join(lines), survey)
    assert [span.line for span in error.lines] == [5, 6, 7]
    assert error.widening == pytest.approx(0.1 / 3, rel=1e-3)
    advised = re.search(r"([\d.]+) on a count", str(error))[1]
    solve("\n".join(line + f" within {advised}" * ("count" in line) for line in lines), survey)


def test_means_and_quantiles_widen_in_standard_deviations(survey):
    spread = survey["age"].std(ddof=0)
    assert conflict("known mean(age) = 40\nknown mean(age) = 50", survey).widening == pytest.approx(
        5 / spread, rel=1e-3
    )
    error = conflict(
        "known quantile(income, 0.3) = 50000\nknown quantile(income, 0.6) = 30000", survey
    )
    assert error.widening == pytest.approx(10000 / survey["income"].std(ddof=0), rel=0.02)


def test_without_rows_the_density_is_as_flat_as_the_facts_allow():
    spec = """
        column x: real(min=0, max=10)
        column c: category(levels=[a, b, c])
        known quantile(x, 0.5) = 2
        known P(c = "a") = 0.6
    """
    density = solve(spec).density
    np.testing.assert_allclose(
        density.marginal("x").pdf([0.1, 1, 4, 9.9]), [0.25, 0.25, 0.0625, 0.0625], rtol=0.03
    )
    np.testing.assert_allclose(
        density.ask(['P(c = "b")', 'P(c = "a" | x > 5)']), [0.2, 0.6], atol=0.005
    )


def test_a_known_mean_alone_gives_an_exponential():
    density = solve("column x: real(min=0, max=20)\nknown mean(x) = 2").density
    assert density.ask("P(x > 4)") == pytest.approx(np.exp(-2), abs=0.005)


@pytest.mark.parametrize("backend", ["native", "scs"])
def test_the_smallest_epsilon_that_works_is_given(backend):
    spec = """
        data gaussians(means=[[0, 0], [1, 2]], sd=1, rows=60)
        touchstone cdf = orthants(count=30)
        model sv_mixture(bandwidth=0.8, standardize=false)
        minimize norm
        subject to cdf within
    """.rstrip()
    with pytest.raises(tdl.InfeasibleError) as raised:
        solve(f"{spec} 0.001", backend=backend)
    least = float(re.search(r"works is ([\d.]+)", str(raised.value))[1])
    fit = solve(f"{spec} {least}", backend=backend).fit
    drawn = fit.drawn["cdf"].train
    assert np.abs(drawn.functions.integrate(fit.mixture)[0] - drawn.targets).max() <= least + 1e-7
    conflict(f"{spec} {least * 0.995}")


def test_validation_leaves_enough_components_for_the_facts(survey):
    spec = "model tailored_mixture\ncolumn region, age\ntouchstone t = boxes(count=200)\n"
    facts = {"P(region = east)": 0.7, "P(age < 40 | region = west)": 0.6}
    density = solve(spec + "".join(f"known {q} = {v}\n" for q, v in facts.items()), survey).density
    np.testing.assert_allclose(density.ask(list(facts)), list(facts.values()), atol=1e-5)


def test_a_few_components_move_to_where_the_facts_are():
    density = solve(
        "model tailored_mixture(components=6)\ntouchstone t = boxes(count=200)\n"
        "column a: real(min=0, max=10)\ncolumn c: category(levels=[u, v])\n"
        "known quantile(a, 0.9) = 3\nknown P(c = u) = 0.1"
    ).density
    np.testing.assert_allclose(density.ask(["P(a < 3)", "P(c = u)"]), [0.9, 0.1], atol=1e-5)


@pytest.mark.parametrize("value", ["500", "1e5", "1e300"])
def test_a_mean_far_beyond_the_rows_is_infeasible(survey, value):
    assert "mean(age)" in str(conflict(f"known mean(age) = {value}", survey))
