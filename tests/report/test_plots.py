import numpy as np
import pandas as pd
import pytest

from tdl import QueryError
from tdl.plotting import rendered, thinned
from tdl.plotting.cells import cells_of, joint_masses

KDE = "model kde(bandwidth=0.3)"


@pytest.fixture(scope="module")
def density(solved, people):
    return solved(KDE, data=people).density


def test_the_curve_is_the_pdf_over_the_stored_histogram(density):
    (axes,) = density.plot("weight").axes
    x, y = axes.lines[0].get_data()
    assert y == pytest.approx(density.marginal("weight").pdf(x), abs=1e-4)
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(density.ask("P(weight > 0)"), abs=0.02)
    assert "missing" in axes.get_title("right")


def test_a_conditional_plot_uses_only_the_rows_in_its_condition(density, people):
    picture = density.given('group = "a"').plot("group", data=people)
    rows, model = picture.axes[0].containers
    assert [bar.get_width() for bar in rows] == [1, 0, 0]
    assert [bar.get_width() for bar in model] == pytest.approx([1, 0, 0])
    assert picture.get_suptitle() == 'given group = "a"'


def test_an_atom_is_a_stem_and_not_a_spike(density):
    curve, stems = density.plot("claim").axes
    assert stems.lines[0].get_xydata()[0] == pytest.approx([0, density.ask("P(claim = 0)")])
    assert curve.lines[0].get_ydata().max() < 0.01


def test_an_outlier_stays_off_the_axis_and_is_mentioned(solved):
    frame = pd.DataFrame({"u": np.r_[np.random.default_rng(0).random(100), 1e6]})
    (axes,) = solved(KDE, data=frame).density.plot().axes
    assert axes.get_xlim()[1] < 2 and "outside" in axes.get_title("right")
    assert axes.patches[0].get_data().edges[-1] < 2


@pytest.mark.parametrize("given", [None, "height > 175"])
def test_a_pairs_masses_are_the_models(density, given):
    density = density.given(given) if given else density
    masses = joint_masses(density.view, *cells_of(density.view, [3, 4]))
    assert masses[0, 1] == pytest.approx(density.ask('P(group = "a" and smokes = true)'), abs=2e-3)


@pytest.mark.parametrize(
    ("columns", "panels"),
    [((), 6), (("height", "weight"), 1), (("group", "height", "smokes"), 6)],
)
def test_each_layout_draws_and_shows_in_a_notebook(density, people, columns, panels):
    picture = density.plot(*columns, data=people)
    assert len(picture.axes) == panels and picture._repr_png_().startswith(b"\x89PNG")
    assert picture.canvas.manager is None


def test_a_wide_table_is_capped(solved):
    picture = solved(KDE, data=np.random.default_rng(0).normal(size=(10, 30))).density.plot()
    assert len(picture.axes) == 24 and "24 of 30" in picture.get_suptitle()


def test_odd_columns_and_names_that_look_like_mathematics(solved):
    frame = pd.DataFrame(
        {
            r"$\bad{$": [7.5] * 60,
            "level": [f"$x^^{n % 30}$" for n in range(60)],
            "far": 1.7e9 + np.arange(60) ** 1.5,
        }
    )
    density = solved("column level: category", KDE, data=frame).density
    assert r"\bad{" in rendered(density.plot(data=frame), "svg").decode()
    with pytest.raises(QueryError, match="only once"):
        density.plot("far", "far")


def test_thinning_is_uniform_over_the_batches(monkeypatch):
    monkeypatch.setattr("tdl.plotting.MOST_ROWS", 1000)
    rows = thinned(np.array_split(np.arange(10_000.0)[:, None], 7))
    assert len(np.unique(rows)) == 1000 and rows.mean() == pytest.approx(5000, abs=300)


def test_the_commonest_levels_are_in_the_order_of_their_shares(solved):
    labels = np.repeat([f"n{number}" for number in range(30)], 40 + np.arange(30))
    (axes,) = solved("minimize nll", data={"label": labels}).density.plot().axes
    widths = [bar.get_width() for bar in axes.containers[-1]]
    assert len(widths) == 20 and widths == sorted(widths, reverse=True)
