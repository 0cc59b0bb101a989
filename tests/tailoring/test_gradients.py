"""Each compiled gradient, against differences of the objective that the exact forms give."""

import numpy as np
import pandas as pd
import pytest

from tdl.api import Binder, Events, parse_event
from tdl.plugin.contracts import Goal
from tdl.schema.declared import Real
from tdl.table.loading import load_table
from tdl.tailoring.descent import gradient_of
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.pulls import RowPull, ScorePull, goal_pulls
from tdl.tailoring.state import Frame, State
from tdl.tailoring.warps import WarpFitter
from tdl_touchstones.boxes import BoxClass
from tdl_touchstones.halfspaces import HalfspaceClass


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(300)
    frame = pd.DataFrame(
        {
            "skewed": np.exp(z / 2),
            "share": rng.beta(1, 2, 300),
            "amount": np.maximum(z + rng.standard_normal(300), 0),
            "visits": np.where(rng.random(300) < 0.2, np.nan, rng.poisson(3, 300)),
            "kind": np.where(z > 0.5, "a", rng.choice(["b", "c", None], 300)),
        }
    )
    return load_table(None, frame=frame, declared={"share": Real(min=0, max=1)})


@pytest.fixture(scope="module")
def state(table):
    warps = {p: WarpFitter(table, p).fit(1e-3) for p, c in enumerate(table.columns) if c.numeric}
    fit = Likelihood(Frame(table.columns, warps), table, np.random.default_rng(0))
    return fit.grown(fit.single(), 3, 1)


def differences(state, objective, step=2e-2):
    slopes = np.empty(state.table.shape)
    for place in np.ndindex(slopes.shape):
        nudge = np.zeros(slopes.shape)
        nudge[place] = step
        up, down = (
            objective(State(state.frame, state.table + s * nudge).mixture()) for s in (1, -1)
        )
        slopes[place] = (up - down) / (2 * step)
    slopes[state.frame.centres] *= state.natural()[state.frame.widths]
    return slopes


def squared_goal(functions):
    targets = np.random.default_rng(1).random(len(functions))
    return Goal(functions, targets, np.ones(len(targets)), power=2)


def assert_close(found, expected, share):
    np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())


def unions(table):
    texts = ["skewed > 1 or visits = 2", 'not (amount = 0 and kind = "a")', "visits is missing"]
    return Events([Binder(table.columns).event(parse_event(t)) for t in texts], table.columns)


@pytest.mark.parametrize(
    "make", [unions, lambda table: BoxClass().draw(table, 40, np.random.default_rng(2))]
)
def test_boxes(table, state, make):
    goal = squared_goal(make(table))
    pulls = list(goal_pulls(state.frame, [goal], 1000, np.random.default_rng(0)))
    expected = differences(
        state, lambda m: np.mean((goal.functions.integrate(m)[0] - goal.targets) ** 2)
    )
    assert_close(gradient_of(state, state.natural(), pulls), expected, 0.005)


def test_halfspaces_follow_their_twins(table, state):
    goal = squared_goal(HalfspaceClass().draw(table, 40, np.random.default_rng(2)))
    pulls = list(goal_pulls(state.frame, [goal], 1000, np.random.default_rng(0)))

    def objective(mixture):
        values = goal.functions.gaussian_expectations(mixture.components) @ mixture.weights
        return np.mean((values - goal.targets) ** 2)

    expected = differences(state, objective, step=0.1)
    assert_close(gradient_of(state, state.natural(), pulls), expected, 0.1)


def test_likelihood(table, state):
    def objective(mixture):
        logs = mixture.components.log_densities(table.values, score_gaps=True)
        return -np.log(np.exp(logs) @ mixture.weights).mean()

    pull = RowPull(state.frame, table, 1.0, 300, np.random.default_rng(0))
    expected = differences(state, objective)
    assert_close(gradient_of(state, state.natural(), [pull]), expected, 0.02)


def test_the_score_function_gradient_is_right_on_average(table, state):
    goal, rng = (
        squared_goal(BoxClass().draw(table, 10, np.random.default_rng(2))),
        np.random.default_rng(0),
    )
    exact = gradient_of(state, state.natural(), list(goal_pulls(state.frame, [goal], 10, rng)))
    pull = ScorePull(goal, rng)
    found = np.mean([gradient_of(state, state.natural(), [pull]) for _ in range(1500)], axis=0)
    assert_close(found / 10, exact, 0.05)
