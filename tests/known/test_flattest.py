"""The density of most entropy, where there are no rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tdl


def cross_tabs(truth, scopes, folder):
    """The spec that knows these margins of an array."""
    lines = []
    for number, scope in enumerate(scopes):
        margin = truth.sum(axis=tuple(set(range(truth.ndim)) - set(scope)))
        cells = [(*(f"v{i}" for i in at), share) for at, share in np.ndenumerate(margin)]
        frame = pd.DataFrame(cells, columns=[*(f"c{p}" for p in scope), "share"])
        frame.to_csv(folder / f"{number}.csv", index=False)
        lines.append(f'known "{number}.csv"')
    return tdl.parse("\n".join(lines), folder=folder)


def proportionally_fitted(truth, scopes):
    table = np.full(truth.shape, 1 / truth.size)
    for scope in scopes * 300:
        others = tuple(set(range(truth.ndim)) - set(scope))
        wanted, found = (x.sum(axis=others, keepdims=True) for x in (truth, table))
        table *= wanted / np.where(found > 0, found, 1)
    return table


def every_cell(density, shape):
    rows = pd.DataFrame(np.ndindex(shape)).map("v{}".format).add_prefix("c")
    return density.pdf(rows).reshape(shape)


@pytest.mark.parametrize(
    "scopes",
    [
        [(0,), (1,), (2,), (3,), (4,)],
        [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)],
        [(0, 1, 2), (1, 3), (2, 3), (4,)],
        list(itertools.combinations(range(5), 2)),
    ],
)
def test_it_is_what_iterative_proportional_fitting_gives(scopes, tmp_path):
    truth = np.random.default_rng(0).gamma(0.3, size=(5, 3, 4, 2, 6))
    truth[0, 1] = 0
    truth /= truth.sum()
    result = tdl.solve(cross_tabs(truth, scopes, tmp_path))
    result.density.save(tmp_path / "model.tdlm")
    found = every_cell(tdl.load(tmp_path / "model.tdlm"), truth.shape)
    assert np.abs(found - proportionally_fitted(truth, scopes)).sum() < 2e-7
    assert result.report["family"] == "max_entropy"


def test_a_chain_over_a_vast_domain_is_a_markov_chain():
    names = [f"c{n}" for n in range(40)]
    lines = [f"column {', '.join(names)}: category(levels=[u, v])", "known P(c0 = u) = 0.5"]
    for a, b in itertools.pairwise(names):
        lines += [f"known P({b} = {x} | {a} = {x}) = 0.95" for x in "uv"]
    density = tdl.solve(tdl.parse("\n".join(lines))).density
    assert density.ask("P(c39 = u | c0 = u)") == pytest.approx((1 + 0.9**39) / 2, abs=1e-7)


def test_numbers_are_flat_within_the_ranges_that_facts_name():
    spec = """
        column age: integer(min=0, max=99)
        column id: integer(min=1, max=1000000)
        column x, free: real(min=0, max=10)
        known P(age < 20 and x > 4) = 0.3
        known P(age < 20) = 0.4
        known P(id <= 10) = 0.5
    """
    answers = {
        "P(age = 7)": (0.02, 1e-8),
        "P(x > 4 | age >= 20)": (0.6, 1e-8),
        "mean(x | age < 20)": (0.75 * 7 + 0.25 * 2, 1e-7),
        "P(id = 3)": (0.05, 1e-4),
        "P(free < 1.3)": (0.13, 1e-4),
    }
    found = tdl.density.from_bytes(tdl.solve(tdl.parse(spec)).density.to_bytes()).ask(answers)
    for value, (wanted, tolerance) in zip(found, answers.values(), strict=True):
        assert value == pytest.approx(wanted, abs=tolerance)


def test_a_mean_far_from_the_middle_gives_an_exponential_and_a_note():
    spec = "column x: real(min=0, max=1e6)\ncolumn y: real(min=0, max=1)\nknown mean(x) = 300"
    result = tdl.solve(tdl.parse(spec))
    saved = tdl.density.from_bytes(result.density.to_bytes())
    found = saved.ask(["mean(x)", "P(x > 600)", "P(y < 0.5 | x > 600)"])
    np.testing.assert_allclose(found[0], 300, rtol=1e-6)
    np.testing.assert_allclose(found[1:], [np.exp(-2), 0.5], atol=0.002)
    assert "flat within" in result.report["notes"][0]


def test_a_mean_of_dates_loses_no_digits():
    spec = 'column t: date(min="2024-01-01", max="2024-12-31")\nknown mean(t) = "2024-03-01"'
    assert str(tdl.solve(tdl.parse(spec)).density.ask("mean(t)")) == "2024-03-01"


@pytest.mark.parametrize(("kind", "tolerance"), [("integer", 1e-4), ("real", 5e-4)])
def test_a_fact_may_compare_columns(kind, tolerance):
    spec = f"column x, y: {kind}(min=0, max=9)\nknown P(x > y) = 0.8"
    density = tdl.density.from_bytes(tdl.solve(tdl.parse(spec)).density.to_bytes())
    assert density.ask("P(x > y)") == pytest.approx(0.8, abs=tolerance)


def test_a_tangle_of_tables_is_refused_with_its_size():
    names = [f"c{n}" for n in range(25)]
    lines = [f"column {', '.join(names)}: category(levels=[u, v])"]
    lines += [f"known P({a} = u and {b} = u) = 0.3" for a, b in itertools.combinations(names, 2)]
    with pytest.raises(tdl.SpecError, match=r"tie c0, c1, .* 67,108,862 cells"):
        tdl.solve(tdl.parse("\n".join(lines)))


def test_tables_that_no_joint_distribution_has_are_named():
    spec = """column a, b, c, d: category(levels=[u, v])
        known P(a = b) = 0.9
        known P(d = u) = 0.3
        known P(b = c) = 0.9
        known P(a = c) = 0.5
    """
    with pytest.raises(tdl.InfeasibleError) as raised:
        tdl.solve(tdl.parse(spec))
    assert [span.line for span in raised.value.lines] == [2, 4, 5]
    assert raised.value.widening == pytest.approx(0.1, rel=1e-3)
