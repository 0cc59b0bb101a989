"""Row weights, beside raking."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tdl
from tdl.cli import main
from tdl.table import loading

TOTALS = {"sex": {"F": 0.5, "M": 0.5}, "region": {"east": 0.2, "north": 0.3, "west": 0.5}}
SPEC = "population 5000\n" + "".join(
    f"known P({name} = {level}) = {share}\n"
    for name, shares in TOTALS.items()
    for level, share in shares.items()
)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 400, p=[0.7, 0.3])
    region = np.where(rng.random(400) < 0.2 + 0.2 * (sex == "F"), "east", "west")
    region = np.where(rng.random(400) < 0.4, "north", region)
    return pd.DataFrame({"sex": sex, "region": region, "w": rng.uniform(0.5, 2, 400).round(2)})


def raked(rows, start, least=0, most=np.inf):
    """Each margin in turn scales its rows' factors, which are then held within the caps."""
    factors, start = np.ones(len(rows)), np.asarray(start / start.sum())
    for name in list(TOTALS) * 300:
        found = pd.Series(start * factors.clip(least, most)).groupby(rows[name].to_numpy())
        factors *= rows[name].map(TOTALS[name]).to_numpy() / found.transform("sum").to_numpy()
    return 5000 * start * factors.clip(least, most)


def weights_of(text, rows, **options):
    return tdl.row_weights(tdl.parse(text), data=rows, **options)


@pytest.mark.parametrize("more", ["", "known mean(w) = 1 within 5"], ids=["raked", "by the dual"])
def test_they_are_rakings(rows, more):
    np.testing.assert_allclose(weights_of(SPEC + more, rows), raked(rows, np.ones(400)), rtol=1e-6)
    found = weights_of(SPEC, rows.drop(columns="w"), weights=rows["w"])
    np.testing.assert_allclose(found, raked(rows, rows["w"]), rtol=1e-6)


@pytest.mark.parametrize(("least", "most"), [(0.59, 9), (0, 1.69)])
def test_caps_give_truncated_raking(rows, least, most):
    found = weights_of(f"{SPEC}weights between {least} and {most}", rows)
    np.testing.assert_allclose(found, raked(rows, np.ones(400), least, most), rtol=1e-5)
    assert np.isclose(found[:, None] / 12.5, [least, most]).any()


@pytest.mark.parametrize(
    "cap", ["weights between 0 and 1.2", "weights between 0.9 and 9", "model sv_mixture(nu=0.9)"]
)
def test_a_conflict_with_a_cap_names_it(rows, cap):
    with pytest.raises(tdl.InfeasibleError) as raised:
        tdl.solve(tdl.parse(f"{cap}\nknown P(sex = M) = 0.5"), data=rows)
    assert [span.line for span in raised.value.lines] == [1, 2]


def test_a_cap_that_plays_no_part_is_not_named(rows):
    with pytest.raises(tdl.InfeasibleError) as raised:
        weights_of("weights between 0 and 9\nknown P(sex = M) = 0.5\nknown P(sex = F) = 0.6", rows)
    assert [span.line for span in raised.value.lines] == [2, 3]


def test_rows_that_counts_leave_no_room_for_get_none(rows):
    rows.loc[:9, "sex"] = None
    found = weights_of("population 9\nknown count(sex = F) = 4\nknown count(sex = M) = 5", rows)
    assert not found[:10].any() and found[10:].all()


def test_every_row_of_a_table_too_large_to_hold_gets_one(rows, monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", 150)
    np.testing.assert_allclose(weights_of(SPEC, rows), raked(rows, np.ones(400)), rtol=1e-6)


def test_the_command_writes_a_line_for_each_row_and_reports_their_spread(rows, tmp_path):
    rows.loc[[3, 50], "w"] = 0
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (spec := tmp_path / "s.tdl").write_text(f'data table("rows.csv", weights=w)\n{SPEC}')
    paths = ["-o", str(tmp_path / "m.tdlm"), "--weights", str(tmp_path / "w.csv")]
    run = CliRunner().invoke(main, ["solve", str(spec), *paths])
    found = pd.read_csv(tmp_path / "w.csv")["weight"]
    np.testing.assert_allclose(found, raked(rows, rows["w"]), rtol=1e-6)
    assert f"design effect {398 * (found**2).sum() / 5000**2:.3g};" in run.output
    known, other = tdl.load(tmp_path / "m.tdlm").answers(
        ["P(sex = F)", "P(sex = F | region = west)"]
    )
    assert known.se < 1e-6 < other.se


def test_there_are_none_without_rows():
    with pytest.raises(tdl.InputError, match="no rows"):
        weights_of("column x: real(min=0, max=1)", None)


def test_two_way_tables_that_lack_their_smallest_cells_are_met():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(3000, 1))
    rows = pd.DataFrame(np.rint(2 * (common + rng.normal(size=(3000, 3)))), columns=list("abc"))
    rows["w"], cells = rng.lognormal(0, 0.5, 3000), []
    for pair in (["a", "b"], ["a", "c"], ["b", "c"]):
        cells += [(pair, key, own) for key, own in rows.groupby(pair) if len(own) > 1]
    shares = [own.w.sum() / rows.w.sum() for *_, own in cells]
    lines = [
        f"known P({x} = {key[0]} and {y} = {key[1]}) = {share:.17f}"
        for ((x, y), key, _), share in zip(cells, shares, strict=True)
    ]
    found = weights_of("\n".join(lines), rows) / 3000
    np.testing.assert_allclose([found[own.index].sum() for *_, own in cells], shares, atol=1e-7)
