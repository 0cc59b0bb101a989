"""Expected shortfall, beside the mean of a sorted sample's end."""

import numpy as np
import pytest

import tdl
import trees
from tdl.format.about import About


@pytest.mark.parametrize("level", [0.05, 0.5, 0.9])
@pytest.mark.parametrize(
    ("case", "text", "slopes"),
    [
        ("reals", "x0", [1]),
        ("reals", "3 - 2 * x1", [0, -2]),
        ("reals", "x3", [0, 0, 0, 1]),
        ("reals", "x0 + x2", [1, 0, 1]),
        ("pair", "x1", [0, 1]),
    ],
)
def test_it_is_the_mean_of_the_outer_share(case, text, slopes, level):
    mixture = trees.tree(case, 1)
    rows, used = trees.drawn(mixture), np.flatnonzero(slopes)
    values = np.sort(rows[:, used] @ np.array(slopes)[used] + 3 * text.startswith("3"))
    values = values[~np.isnan(values)]
    count = round(min(level, 1 - level) * len(values))
    tail = values[-count:] if level >= 0.5 else values[:count]
    noise = np.hypot(tail.std(), np.abs(tail.mean() - np.quantile(values, level))) / np.sqrt(count)
    found = tdl.Density(mixture, About()).ask(f"tail_mean({text}, {level})")
    assert found == pytest.approx(tail.mean(), abs=4 * noise + 1e-9)


def test_it_takes_a_condition_and_has_an_interval():
    rng = np.random.default_rng(0)
    rows = {"kind": rng.choice(["a", "b"], 2000), "x": rng.normal(size=2000)}
    density = tdl.solve(tdl.parse("model kde(bandwidth=0.05)"), data=rows).density
    (answer,) = density.answers("tail_mean(x, 0.05 | kind = a)")
    own = np.sort(rows["x"][rows["kind"] == "a"])
    assert answer.low < own[: len(own) // 20].mean() < answer.high < -1.5
    assert answer.se == pytest.approx(0.078, rel=0.25)
    with pytest.raises(tdl.SpecError, match="cannot be known"):
        tdl.parse("known tail_mean(x, 0.9) = 2")
