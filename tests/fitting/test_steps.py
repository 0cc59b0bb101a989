"""The steps and retries of a fit, as its log tells them."""

import logging
import re
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import tdl
from tdl.api import Basis, Components, Family, step
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import fit
from tdl.fitting.plan import make_plan, table_of
from tdl_backends.native import Native

DATA = "data gaussians(means=[[0]], rows=60)\n"
CONSTRAINED = DATA + "touchstone t = orthants(count=20)\nsubject to t within 0.3"
CLOSEST = "retrying with components moved for the constraints alone"


@pytest.fixture
def started(caplog):
    """The names of the steps that have begun."""
    caplog.set_level(logging.INFO, "tdl")
    return lambda: [line for line in caplog.messages if ": " not in line]


@dataclass(frozen=True)
class Distant(Family):
    """One Gaussian far from the rows, unless it is asked for a squared loss."""

    name: ClassVar[str] = "distant"

    def build(self, task):
        with step("my own step"):
            centre = 0.0 if any(goal.power == 2 for goal in task.goals) else 50.0
        components = Components.gaussians(task.table.columns, np.array([[centre]]), np.ones(1))
        return Basis(components, np.ones(1))


class Moving(Distant):
    moves: ClassVar[bool] = True


def fitted(family):
    spec = tdl.parse(CONSTRAINED)
    plan = replace(make_plan(spec, table_of(spec)), family=family)
    return fit(plan, draw_all(plan, {})[0], Native())


def test_each_step_is_logged_with_its_seconds(started, caplog):
    tdl.solve(tdl.parse(DATA + "model kde(bandwidth=0.5)"))
    assert started()[0] == "reading the table"
    last = ["placing components", "compiling the problem", "solving", "checking the answers"]
    assert started()[-4:] == last
    for name in started():
        assert any(re.fullmatch(rf"{name}: done in \d+\.\d\d s", m) for m in caplog.messages)


def test_a_conflict_is_not_explained_when_a_retry_mends_it(started):
    assert fitted(Moving()).solution.status == "optimal"
    assert CLOSEST in started() and "    my own step" in started()
    assert "explaining the conflict" not in started()


def test_a_family_that_does_not_move_is_not_retried(started):
    with pytest.raises(tdl.InfeasibleError, match="subject to t"):
        fitted(Distant())
    outermost = [name for name in started() if not name.startswith(" ")]
    assert CLOSEST not in started() and outermost[-1] == "explaining the conflict"


def test_tuning_uses_the_touchstones_and_the_chosen_backend(started):
    calls = []

    class Counting(Native):
        def solve(self, problem):
            calls.append(problem)
            return super().solve(problem)

    text = "touchstone t = orthants(count=20)\nmodel sv_mixture(bandwidth=tune(0.3, 5))\n"
    result = tdl.solve(tdl.parse(DATA + text + "minimize abs(t) + 0.01 * nll"), backend=Counting())
    assert result.tuning.measure == "mean absolute error"
    assert list(result.tuning.chosen.values()) == [0.3]
    assert len(calls) >= 2 * result.tuning.folds + 1
    assert [name.strip() for name in started()].count("solving") == 1
