"""Tail plots, log axes, and labels that do not meet."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tdl


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"paid": rng.lognormal(12, 0.6, 200), "change": rng.normal(size=200)})
    rows.loc[:20, "paid"] = np.nan
    return rows, tdl.solve(tdl.parse("model kde"), data=rows).density


@pytest.mark.parametrize(("side", "sign"), [("upper", ">="), ("lower", "<=")])
def test_a_tail_plot_draws_the_models_chances_over_the_rows(claims, side, sign):
    rows, density = claims
    curve, dots = density.plot("2 * paid", data=rows, tail=side).axes[0].lines
    queries = [f"P(2 * paid {sign} {x} | paid is not missing)" for x in curve.get_xdata()]
    np.testing.assert_allclose(curve.get_ydata(), density.ask(queries), rtol=1e-6)
    shares = [rows.dropna().eval(f"2 * paid {sign} {x}").mean() for x in dots.get_xdata()]
    np.testing.assert_allclose(dots.get_ydata(), shares)


def test_a_density_on_a_log_axis_keeps_its_area(claims):
    axes = claims[1].plot("paid", log=True).axes[0]
    x, y = axes.lines[0].get_data()
    assert axes.get_xscale() == "log"
    assert np.trapezoid(y, np.log10(x)) == pytest.approx(179 / 200, abs=0.01)
    pair = claims[1].plot("paid", "change", log=True).axes[0]
    assert (pair.get_xscale(), pair.get_yscale()) == ("log", "linear")


@pytest.mark.parametrize("log", [False, True])
def test_ticks_legend_and_remarks_do_not_meet(claims, log):
    picture = claims[1].plot("paid", data=claims[0], log=log)
    picture.set_size_inches(3.4, 2.7)
    picture.draw_without_rendering()
    (axes,), (low, high) = picture.axes, picture.axes[0].get_xlim()
    ticks = [own for own in axes.get_xticklabels() if low <= own.get_position()[0] <= high]
    boxes = [own.get_window_extent() for own in (*ticks, axes.get_legend(), axes._right_title)]
    assert len(ticks) > 1 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["change"], {"log": True}, "log axis"),
        (["change"], {"log": True, "tail": "lower"}, "log axis"),
        ([], {"tail": "upper"}, "from 1 to 6"),
        (["paid"], {"tail": "left"}, '"upper" or "lower"'),
        (["pad"], {"tail": "upper"}, "did you mean 'paid'"),
    ],
)
def test_what_cannot_be_drawn_is_refused(claims, columns, options, message):
    with pytest.raises(tdl.QueryError, match=message):
        claims[1].plot(*columns, **options)
