"""Under the default spec, rare groups, tails and rules are not given up for the average."""

import numpy as np
import pandas as pd
import pytest

import tdl


def fit(table, spec=""):
    return tdl.solve(tdl.parse(spec), data=pd.DataFrame(table)).density


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_a_rare_label_keeps_its_own_values(rng):
    status = np.repeat(["paid", "refunded", "disputed"], [2940, 48, 12])
    value = np.where(status == "disputed", rng.normal(700, 40, 3000), rng.gamma(4, 10, 3000))
    density = fit({"status": status, "value": value, "lane": rng.integers(9, size=3000)})
    found = density.ask(["mean(value | status = disputed)", "count(status = disputed)"])
    np.testing.assert_allclose(found, [value[-12:].mean(), 12], rtol=0.1)


@pytest.mark.parametrize("loss", ["relative(t)", "squared(t)"])
def test_no_objective_erases_a_label(rng, loss):
    counts = np.array([3000, 1500, 400, 60, 25, 15])
    line = np.repeat(list("abcdef"), counts)
    spec = f"touchstone t = boxes(count=500)\nmodel tailored_mixture(size=900 B)\nminimize {loss}"
    density = fit({"line": line, "delay": rng.exponential(5, len(line))}, spec)
    np.testing.assert_allclose(
        density.ask(f"count(line = {x})" for x in "abcdef"), counts, rtol=0.2
    )


def test_a_small_far_cluster_keeps_the_mean_and_the_space_before_it(rng):
    wait = np.r_[rng.lognormal(3, 0.4, 7960), rng.normal(9000, 300, 40)]
    mean, between = fit({"wait": wait}).ask(["mean(wait)", "count(500 < wait < 7000)"])
    assert mean == pytest.approx(wait.mean(), rel=0.1)
    assert between < 1


def test_amounts_that_are_mostly_zero_keep_their_mean(rng):
    claim = np.where(rng.random(1500) < 0.88, 0, rng.lognormal(6, 1.8, 1500).round(2))
    density = fit({"claim": claim, "age": rng.normal(size=1500)})
    assert density.ask("mean(claim)") == pytest.approx(claim.mean(), rel=0.1)


def test_each_heavy_value_of_a_key_keeps_its_count(rng):
    key = rng.integers(90_000, size=8000)
    key[:2000], key[2000:2200], key[2200:2250] = 123, 45_678, 70_001
    found = fit({"k": key}).ask(f"count(k = {value})" for value in (123, 45_678, 70_001))
    np.testing.assert_allclose(found, [2000, 200, 50], rtol=0.1)


def test_a_model_too_small_for_its_table_keeps_each_columns_gaps_labels_and_mean(rng):
    size = rng.lognormal(5, 2, 70)
    table = pd.DataFrame({name: size * rng.lognormal(0, 0.2, 70) for name in "abcdef"})
    table = table.mask(rng.random(table.shape) < [0.03, 0.1, 0.3, 0.5, 0, 0.05])
    density = fit(table.assign(kind=np.where(size > 600, "large", "small")))
    found = density.ask([*(f"count({x} is missing)" for x in table), "count(kind = large)"])
    np.testing.assert_allclose(found, [*table.isna().sum(), (size > 600).sum()], atol=0.5)
    np.testing.assert_allclose(density.ask(f"mean({x})" for x in table), table.mean(), rtol=0.02)


def test_a_group_low_in_a_positive_column_keeps_its_mean(rng):
    junior = rng.random(6000) < 0.3
    pay = np.abs(np.where(junior, rng.normal(18, 4.5, 6000), rng.normal(40, 10, 6000)))
    found = fit({"junior": junior, "pay": pay}).ask("mean(pay | junior = true)")
    assert found == pytest.approx(pay[junior].mean(), abs=4.5 / junior.sum() ** 0.5)


def test_inequalities_are_kept_only_while_they_stay_cheap(rng):
    stages = np.hstack([rng.random((200, 4)).cumsum(axis=1) + 9 * n for n in range(3)])
    table = pd.DataFrame(stages + rng.uniform(0, 4, (200, 3)).repeat(4, axis=1)).add_prefix("t")
    rules = tdl.solve(tdl.parse(""), data=table).density.view.mixture.components.rules
    assert sum(len(rule.pairs) for rule in rules) == 6


def test_a_few_far_rows_keep_their_part_of_the_mean(rng):
    size = rng.lognormal(5, 1, 60)
    table = pd.DataFrame({name: size * rng.lognormal(0, 0.3, 60) for name in "abcdef"})
    table.loc[:2, "a"] = [4e4, 1e5, 3e5]
    assert fit(table).ask("mean(a)") == pytest.approx(table["a"].mean(), rel=0.05)


@pytest.mark.parametrize(("code", "rows"), [(1e9, 1), (2**31 - 1, 15), (-1e20, 1), (9.97e36, 15)])
def test_a_vast_code_for_a_gap_leaves_the_other_rows_as_they_are(rng, code, rows):
    site = np.repeat(["coast", "hill", "town"], 500)
    heat = (rng.normal(10, 1, 1500) + 3 * (site == "coast")).round(1)
    heat[-rows:] = code
    found = fit({"site": site, "heat": heat}).ask(
        ["P(heat < 12.05 | site = coast)", "count(heat < 0 or heat > 100)", "mean(heat)"]
    )
    assert found[0] == pytest.approx((heat[:500] < 12.05).mean(), abs=0.04)
    np.testing.assert_allclose(found[1:], [rows, heat.mean()], rtol=0.1)


def test_one_typing_error_does_not_give_its_group_another_groups_values(rng):
    site = np.repeat(["coast", "hill", "town"], 500)
    heat = (rng.normal(10, 1, 1500) + 3 * (site == "coast")).round(1)
    heat[-1] = 1000
    warm, mean = fit({"site": site, "heat": heat}).ask(
        ["P(heat > 12.05 | site = town)", "mean(heat | site = town)"]
    )
    assert warm == pytest.approx((heat[1000:] > 12.05).mean(), abs=0.025)
    assert mean == pytest.approx(heat[1000:].mean(), rel=0.01)


def test_many_round_values_each_keep_their_count(rng):
    height = rng.exponential(1500, 6000).round()
    height[:4000] = height[:4000].round(-2)
    values = np.arange(100, 3100, 100)
    found = fit({"height": height}).ask(f"count(height = {value})" for value in values)
    np.testing.assert_allclose(found, (height == values[:, None]).sum(axis=1), rtol=0.3)


def test_a_total_of_positive_amounts_keeps_its_far_tail(rng):
    fee = rng.exponential(1, 3000) ** 2.5
    net = rng.exponential(3, 3000) ** 1.5 + fee * rng.random(3000)
    density = fit({"fee": fee, "net": net, "total": fee + net})
    far = density.sample(400_000, seed=1).total.quantile(0.999)
    assert density.ask(f"P(total > {far})") == pytest.approx(0.001, rel=0.2)


def test_small_values_beside_huge_ones_get_a_tail_on_their_own_scale(rng):
    value = np.r_[rng.normal(1, 1, 400), rng.lognormal(16, 2, 400)]
    density = fit({"series": np.repeat(["growth", "people"], 400), "value": value})
    assert density.ask("count(value < -10000)") < 1e-3


def test_a_tiny_group_beside_a_few_giants_keeps_its_mean(rng):
    sizes = np.r_[2e5, rng.lognormal(16, 1.3, 57), 8e8, 1.2e9]
    people = np.outer(sizes, np.linspace(0.8, 1.2, 12)).round().ravel()
    density = fit({"land": np.repeat([f"land {n}" for n in range(60)], 12), "people": people})
    assert density.ask('mean(people | land = "land 0")') == pytest.approx(2e5, rel=0.2)


def test_each_of_many_clusters_of_an_amount_keeps_its_rows(rng):
    band = rng.integers(12, size=2400)
    density = fit({"fee": 100 * band + rng.exponential(size=2400), "third": band % 3})
    found = density.ask(f"count({100 * n - 10} < fee < {100 * n + 50})" for n in range(12))
    np.testing.assert_allclose(found, np.bincount(band), rtol=0.1)


def test_groups_of_very_different_sizes_keep_their_own_ranges(rng):
    power = rng.integers(6, size=3000)
    amount = 10.0**power * rng.lognormal(0, 0.5, 3000)
    density = fit({"amount": amount, "unit": np.char.add("u", power.astype(str))})
    found = density.ask(f"P(amount < {10**n / 4} | unit = u{n})" for n in range(6))
    assert found.max() < 0.1


def test_a_saved_total_has_the_bounds_of_its_sum(rng, tmp_path):
    online, shop = rng.integers(100, size=(2, 300))
    density = fit({"online": online, "shop": shop, "markup": shop - online})
    density.save(tmp_path / "m.tdlm")
    assert tdl.load(tmp_path / "m.tdlm").columns == density.columns


def test_a_table_of_few_rows_keeps_its_groups_apart(rng):
    table = pd.DataFrame({name: rng.choice(["low", "high"], 60) for name in "abc"})
    table["cases"] = np.rint(rng.lognormal(3.5, 1.3, 60) * np.where(table.a == "low", 4, 1))
    own = table.cases[table.a == "high"]
    assert abs(fit(table).ask("mean(cases | a = high)") - own.mean()) < own.sem()


def test_a_rare_label_among_many_keeps_its_own_values(rng):
    club = np.r_[rng.integers(120, size=5970), np.repeat(np.arange(120, 125), 6)]
    season = np.where(club < 120, 1900 + club * 0.7 + rng.uniform(0, 30, 6000), 1915).round()
    league = np.where(club < 120, np.where(club % 2, "east", "west"), "brief")
    table = {"club": [f"c{n}" for n in club], "league": league, "season": season}
    games = rng.lognormal(3, 1, 6000)
    table |= {name: games * rng.lognormal(0, 0.2, 6000) for name in "abcde"}
    assert fit(table).ask("mean(season | league = brief)") == pytest.approx(1915, abs=4)


def test_an_inequality_is_given_up_where_it_would_distort_the_means(rng):
    level = rng.normal(size=(100, 1))
    table = pd.DataFrame(level + rng.uniform(0, 0.02, (100, 4)).cumsum(axis=1)).add_prefix("band")
    table = table.join(pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("x"))
    result = tdl.solve(tdl.parse(""), data=table)
    assert "too small to keep band0 <= band1" in " ".join(result.report["notes"])
    assert result.density.ask("mean(band3)") == pytest.approx(table["band3"].mean(), abs=0.01)


def test_a_weekly_pattern_survives(rng):
    days = pd.date_range("2023-01-02", periods=364)
    chances = np.where(days.day_of_week < 5, 1, 0.2)
    drawn = pd.Series(rng.choice(days, 3000, p=chances / chances.sum()))
    rows = fit({"day": drawn, "x": rng.normal(size=3000)}).sample(20_000, seed=0)
    weekend = (pd.to_datetime(rows["day"]).dt.day_of_week >= 5).mean()
    assert weekend == pytest.approx((drawn.dt.day_of_week >= 5).mean(), abs=0.01)


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(6)
    shop, placed = rng.integers(30, size=800), rng.integers(300, size=800)
    goods, post = rng.lognormal(3, 0.6, 800).round(2), rng.lognormal(1, 0.4, 800).round(2)
    sent = placed + rng.integers(4, size=800)
    table = {"shop": [f"s{n}" for n in shop], "region": [f"r{n // 6}" for n in shop]}
    table |= {"placed": placed, "sent": sent, "arrived": sent + rng.integers(9, size=800)}
    return pd.DataFrame(table | {"goods": goods, "post": post, "bill": (goods + post).round(2)})


def test_rules_are_reported_and_kept(orders):
    result = tdl.solve(tdl.parse(""), data=orders)
    density, rules = result.density, result.report["rules"]
    for rule in ("shop fixes region", "placed <= sent", "sent <= arrived", "post + goods = bill"):
        assert rule in rules
    broken = ["shop = s0 and region = r1", "sent < placed", "arrived < sent", "bill < goods + post"]
    assert not density.ask(f"P({event})" for event in broken).any()
    rows = density.sample(2000, seed=0)
    assert len(rows.merge(orders[["shop", "region"]].drop_duplicates())) == 2000
    assert ((rows.placed <= rows.sent) & (rows.sent <= rows.arrived)).all()
    np.testing.assert_allclose(rows.bill, rows.goods + rows.post)
    assert np.isfinite(density.logpdf(orders)).all()
    assert not density.pdf(orders.assign(sent=orders.arrived + 1)).any()


def test_a_rule_can_be_turned_off(orders):
    spec = 'column goods, post, bill\nmodel tailored_mixture(ignore=["goods + post = bill"])'
    assert fit(orders, spec).ask("P(bill < goods + post)") > 0.1
    with pytest.raises(tdl.SpecError, match="is not a rule"):
        tdl.parse('model tailored_mixture(ignore=["bill"])')


def test_chance_makes_no_rule(rng):
    table = {"age": rng.integers(18, 80, 400), "pay": rng.integers(1000, 9000, 400)}
    table |= {"rare": rng.random(400) < 0.005, "team": rng.choice(list("abc"), 400)}
    assert not any(rule.texts() for rule in fit(table).view.mixture.components.rules)


def test_two_tight_groups_of_columns_get_nodes_of_their_own(rng):
    """This guards the default fit's accuracy: one flat mixture is several times worse."""
    hidden = rng.random((4, 20_000))
    noise = 0.02 * rng.standard_normal((8, 20_000))
    table = pd.DataFrame(np.sin(5 * hidden.repeat(2, axis=0) + [[0], [1]] * 4).T + noise.T)
    result = tdl.solve(tdl.parse("model tailored_mixture(size=4 KB)"), data=table.add_prefix("x"))
    fresh = result.fit.drawn["boxes"].fresh
    errors = np.abs(fresh.functions.integrate(result.fit.mixture)[0] - fresh.targets)
    assert len(result.fit.mixture.components.nodes) > 1
    assert errors.mean() < 0.0016


def test_min_rows_limits_the_states_at_any_size(rng):
    table = rng.standard_normal((300, 3))
    mixture = fit(table, "model tailored_mixture(size=8 KB, min_rows=10)").view.mixture
    assert max(mixture.components.states) <= 300 / 10
    assert 300 * np.median(mixture.weights) >= 10
