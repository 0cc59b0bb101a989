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
    'sum(income | region = "west")': 7e8,
    "quantile(income, 0.9)": 70000,
    "quantile(age, 0.25)": 33,
}


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        ("", "native"),
        *(("model sv_mixture", backend) for backend in ("native", "scs", "cvxpy", "ipopt")),
        ("touchstone t = boxes\nminimize norm + abs(t)", "native"),
    ],
)
def test_every_kind_of_fact_holds_in_the_saved_model(survey, model, backend, tmp_path):
    lines = [f"known {query} = {value}" for query, value in FACTS.items()]
    result = solve("\n".join([model, "population 52000", *lines]), survey, backend=backend)
    result.density.save(tmp_path / "model.tdlm")
    np.testing.assert_allclose(
        tdl.load(tmp_path / "model.tdlm").ask(FACTS), list(FACTS.values()), rtol=1e-5
    )


def test_a_tolerance_is_used(survey):
    spec = tdl.parse('known P(sex = "Female") = 0.4 within 0.05')
    weights = tdl.row_weights(spec, data=survey)
    assert weights[survey["sex"] == "Female"].sum() == pytest.approx(0.45 * 300)


def test_a_fact_is_conditional_on_its_columns_being_present(survey):
    spec = """population 1000
        column income
        known P(income > 40000) = 0.6
        known P(income is missing) = 0.3
        known count(income < 20000) = 50
    """
    queries = ["P(income > 40000 | income is not missing)", "P(income is missing)"]
    found = solve(spec, survey).density.ask([*queries, "count(income < 20000)"])
    assert found == pytest.approx([0.6, 0.3, 50], rel=1e-5)


def test_a_total_of_zero_leaves_the_neighbouring_rows_alone(survey):
    zeros = ["P(age < 21)", "P(age > 80 and sex = Male)", "P(income > 90000)"]
    zeros.append("P(income between 30000 and 33000)")
    result = solve("\n".join(f"known {query} = 0" for query in zeros), survey)
    saved = tdl.density.from_bytes(result.density.to_bytes())
    np.testing.assert_allclose(saved.ask(zeros), 0, atol=1e-6)
    rows = survey[result.row_weights > 0]
    beside = ["age < 25", "age > 70", "income > 70000"]
    np.testing.assert_allclose(
        result.density.ask(f"P({event})" for event in beside),
        [rows.eval(event).mean() for event in beside],
        atol=0.03,
    )


def test_a_zero_that_cuts_a_real_column_jointly_keeps_a_little_and_says_so(survey):
    query = "P(income > 50000 and sex = Male)"
    result = solve(f"column sex, income\nknown {query} = 0", survey)
    left = result.density.ask(query)
    assert left < 0.001
    assert any(query in note for note in result.report["notes"]) == (left > 1e-5)


def test_a_quantile_may_be_a_step_that_no_row_has(survey):
    rows = survey[["income"]].dropna().round().astype(int)
    density = solve("column income: integer\nknown quantile(income, 0.5) = 41234", rows).density
    assert density.ask("quantile(income, 0.5)") == 41234


def test_a_condition_is_not_emptied(survey):
    error = conflict('known P(age > 200 | region = "north") = 0.5', survey)
    assert error.widening == pytest.approx(0.5, rel=1e-3)


def test_facts_come_from_a_file_too(survey, tmp_path):
    (tmp_path / "totals.csv").write_text("query,value,within\nP(age < 40),0.5,\nmean(age),40,2\n")
    spec = tdl.parse('known "totals.csv"', folder=tmp_path)
    rows = survey.assign(young=survey["age"] < 40)[["young", "age"]].astype(float)
    answers = np.average(rows, axis=0, weights=tdl.row_weights(spec, data=survey))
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
    wider = "\n".join(line + f" within {advised}" * ("count" in line) for line in lines)
    assert tdl.row_weights(tdl.parse(wider), data=survey).sum() == pytest.approx(100)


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


def test_a_fact_that_the_rows_meet_changes_nothing(survey):
    queries = ["quantile(income, 0.05)", "mean(age | region = east)", "P(age < 30)"]
    plain = solve("", survey).density
    result = solve(f"known P(sex = Male) = {(survey['sex'] == 'Male').mean()}", survey)
    np.testing.assert_allclose(result.row_weights, 1)
    np.testing.assert_allclose(result.density.ask(queries), plain.ask(queries), rtol=0.01)
    assert not result.report["holds_rows"]


def test_more_facts_than_the_tree_can_tell_apart_are_met_without_rows():
    rng = np.random.default_rng(0)
    rows = {"age": rng.integers(20, 50, 3000), "sex": rng.choice(["F", "M"], 3000)}
    shares = rng.dirichlet(np.full(60, 50))
    queries = [f"P(age = {age} and sex = {sex})" for age in range(20, 50) for sex in "FM"]
    result = solve("\n".join(map("known {} = {}".format, queries, shares)), rows)
    saved = tdl.density.from_bytes(result.density.to_bytes())
    np.testing.assert_allclose(saved.ask(queries), shares, atol=5e-7)
    assert result.report["family"] == "tailored_mixture"


@pytest.mark.parametrize("model", ["model tailored_mixture(size=1500)", "model sv_mixture"])
def test_a_fact_that_compares_columns_holds_as_saved(survey, model):
    query = "P(income > 800 * age | sex = Male and income > 0)"
    facts = f"known {query} = 0.3\nknown P(region = east) = 0.5"
    result = solve(
        f"{model}\ntouchstone t = boxes(count=100)\n{facts}",
        survey,
    )
    (answer,) = tdl.density.from_bytes(result.density.to_bytes()).answers(query)
    assert answer.value == pytest.approx(0.3, abs=max(answer.error, 1e-4))
    assert "size" not in model or len(result.density.to_bytes()) <= 1500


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


def test_facts_on_pairs_of_columns_need_no_more_states():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.lognormal(size=(400, 2)), columns=["x", "y"])
    rows = rows.assign(a=rng.choice(list("pqr"), 400), b=rng.choice(list("uv"), 400))
    shares = {f"P(a = {a} and b = {b})": 0.22 - 0.1 * (b == "u") for a in "pq" for b in "uv"}
    spec = tdl.parse("\n".join(f"known {query} = {share}" for query, share in shares.items()))
    result = tdl.solve(spec, data=rows)
    np.testing.assert_allclose(result.density.ask(shares), list(shares.values()), atol=1e-6)
    assert len(result.density.weights) <= len(result.fit.basis.start)


@pytest.mark.parametrize("model", ["", "model tailored_mixture(size=8 KB)"])
def test_mild_facts_do_not_cost_a_small_table_its_groups(model):
    rng = np.random.default_rng(0)
    shop = rng.choice(list("abcdef"), 400, p=[0.4, 0.3, 0.15, 0.1, 0.04, 0.01])
    start = rng.integers(0, 200, 400)
    price = rng.lognormal(2 + (shop == "c") + np.sin(start / 20) / 2, 0.5)
    rows = {"shop": shop, "price": price, "start": start, "end": start + rng.poisson(4, 400)}
    facts = "known P(shop = a) = 0.42\nknown mean(price | shop = a) = 9"
    density = solve(f"{facts}\n{model}", rows).density
    dear, usual = density.ask(["mean(price | shop = c)", "mean(price | shop = b)"])
    assert dear > 2 * usual
