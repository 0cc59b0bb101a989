"""Every compiled gradient, against finite differences of the exact model's own answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tdl.api import (
    Boxes,
    Conditional,
    CrossTabs,
    Functions,
    Goal,
    Groups,
    Ranges,
    location_and_scale,
)
from tdl.table.loading import load_table
from tdl_families.tailored.cross_tabs import CrossTabGradient
from tdl_families.tailored.descent import objective_gradient
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.gradients import BoxGradient, MeanGradient, ScoreGradient
from tdl_families.tailored.halfspaces import HalfspaceGradient
from tdl_families.tailored.likelihood import Rows
from tdl_families.tailored.means import Means
from tdl_families.tailored.parameters import Parameters
from tdl_families.tailored.rounding import mixture_of
from tdl_families.tailored.rules import find_rules
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Structure, Tree
from tdl_families.tailored.warps import WarpFitter
from tdl_touchstones.boxes import BoxClass
from tdl_touchstones.halfspaces import HalfspaceClass

SHAPES = {
    "flat": (Structure(((0, 1, 2, 3, 4, 6, 7),), (-1,)), [5]),
    "tree": (Structure(((0,), (1, 2), (3, 4), (6,), (7,)), (-1, 0, 1, 0, 0)), [3, 18, 4, 2, 3]),
}


@pytest.fixture(scope="module")
def table():
    rng, count = np.random.default_rng(0), 300
    key, start = rng.integers(9, size=count), rng.normal(size=count)
    frame = pd.DataFrame(
        {
            "real": np.where(rng.random(count) < 0.3, np.nan, rng.normal(size=count)),
            "amount": rng.exponential(size=count),
            "label": rng.choice(np.array(["a", "b", "c", None]), count),
            "whole": rng.poisson(3, count),
            "key": [f"k{n}" for n in key],
            "fixed": np.where(key == 0, np.nan, key % 4),
            "start": start,
            "end": start + rng.exponential(size=count),
        }
    )
    return load_table(None, frame=frame)


def random_tree(table, shape, ignored=()):
    rng, (structure, states) = np.random.default_rng(1), SHAPES[shape]
    bare = Frame(table.columns, find_rules(table, ignored, 1e9), {})
    assert len(bare.rules) == 2 - len(ignored)
    numbers = [p for p, column in bare.latent.items() if column.numeric]
    frame = replace(bare, warps={p: WarpFitter(table, p).fit(1e-4) for p in numbers})
    single, tables = Tree.single(frame, structure), {}
    for key, old in single.tables.items():
        size = states[single.owners[key]], states[-key] if key < 0 else len(old.background)
        state, outcome = np.nonzero(rng.random(size) < 0.7)
        tables[key] = Conditional.normalised(
            state, outcome, *(0.2 + rng.random(n) for n in (len(state), *size))
        )
    gaussians = {
        p: rng.uniform([[0.1], [0.4]], [[1], [1]], (2, states[single.owners[p]])) for p in numbers
    }
    return Tree(frame, structure, rng.dirichlet(np.full(states[0], 5)), tables, gaussians)


def assert_gradient(tree, found, objective, tolerance):
    """Along a random direction in each block of parameters, so that none can hide in the sum."""
    parameters, rng = Parameters(tree), np.random.default_rng(2)
    count, (by_gaussian, by_mass) = len(parameters.centres), found
    by_mass = by_mass - parameters.masses * np.bincount(parameters.group, by_mass)[parameters.group]
    gradient = np.r_[by_gaussian[:2].ravel(), by_mass]
    blocks = [(at, span) for at in (0, count) for span in parameters.spans.values()]
    spans = [slice(len(tree.weights)), *(s for own in parameters.parts.values() for s in own)]
    slopes = []
    for at, span in [*blocks, *((2 * count, span) for span in spans)]:
        way, ends = np.zeros(len(gradient)), []
        way[at:][span] = rng.standard_normal(len(way[at:][span]))
        for move in (0.01 * way, -0.01 * way):
            moved = Parameters(tree)
            moved.centres += move[:count] * moved.widths
            moved.widths *= np.exp(move[count : 2 * count])
            moved.masses = moved.normalised(moved.masses * np.exp(move[2 * count :]))
            ends.append(objective(mixture_of(moved.tree())))
        slopes.append((gradient @ way, (ends[0] - ends[1]) / 0.02))
    ours, exact = np.array(slopes).T
    np.testing.assert_allclose(ours, exact, rtol=tolerance, atol=tolerance * np.abs(exact).mean())


def gradient_of(tree, gradient):
    parameters = Parameters(tree)
    parameters.settle()
    return objective_gradient(parameters, [gradient], [gradient.next_batch()])


def loss(goal, values):
    losses = np.maximum(np.abs(values - goal.targets) - goal.epsilon, 0) ** goal.power
    if goal.poisson is not None:
        p, t = np.abs([values, goal.targets]) + goal.smoothing
        losses = np.where(goal.poisson, 2 * (p - t - t * np.log(p / t)), losses)
    return goal.scale @ losses


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["squared", "deviance"])
def test_boxes(table, shape, kind):
    tree, rng = random_tree(table, shape), np.random.default_rng(0)
    boxes = BoxClass().draw(table, 200, rng)
    goal = Goal(boxes, table.means([boxes])[0], np.ones(200), power=2)
    goal = goal if kind == "squared" else Goal.deviance(boxes, goal.targets, table, 1.0)
    found = gradient_of(tree, BoxGradient(tree.frame, goal, boxes, 200, rng))
    assert_gradient(tree, found, lambda mixture: loss(goal, boxes.integrate(mixture)[0]), 2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_means_in_boxes_move_and_the_boxes_masses_are_left_alone(table, shape):
    tree, rng = random_tree(table, shape), np.random.default_rng(0)
    boxes = BoxClass(on=("label", "whole", "key", "start", "amount")).draw(table, 60, rng)
    scales = {0: location_and_scale(table, 0)}
    [(means, _)] = Groups.of(
        boxes, np.zeros(60, int), scales, table.values, table.shares, 300
    ).parts()
    goal = Goal(means, table.means([means])[0], np.ones(60), power=2)
    found = gradient_of(tree, MeanGradient(tree.frame, goal, means, 60, rng))
    masses = means.boxes.integrate(mixture_of(tree))[0]

    def objective(mixture):
        now = np.maximum(means.boxes.integrate(mixture)[0], 1e-300)
        return loss(goal, means.integrate(mixture)[0] * masses / now)

    assert_gradient(tree, found, objective, 0.02)


@pytest.mark.parametrize("shape", SHAPES)
def test_likelihood(table, shape):
    tree = random_tree(table, shape, ["start <= end"])
    rows, parameters = (
        Rows(tree.frame, table, Settings(), np.random.default_rng(0)),
        Parameters(tree),
    )
    parameters.settle()

    def likelihood(mixture):
        logs = mixture.components.log_densities(table.values, score_gaps=True)
        return np.log(np.exp(logs) @ mixture.weights).sum()

    assert_gradient(tree, parameters.gathered(rows.jobs(rows.batch(1e9))), likelihood, 5e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_halfspaces(table, shape):
    tree, rng = random_tree(table, shape), np.random.default_rng(0)
    halfspaces = HalfspaceClass(on=("real", "amount", "fixed", "start")).draw(table, 100, rng)
    halfspaces = replace(halfspaces, floors=halfspaces.thresholds - 1)
    goal = Goal(halfspaces, table.means([halfspaces])[0], np.ones(100), power=2)
    found = gradient_of(tree, HalfspaceGradient(tree.frame, goal, halfspaces, {}, 100, rng))

    def objective(mixture):
        return loss(goal, halfspaces.gaussian_expectations(mixture.components) @ mixture.weights)

    # The approximation's moments are interpolated from a table.
    assert_gradient(tree, found, objective, 0.15)


def cross_tab_moments(tabs, mixture):
    """The means of the products of lines, from the model's own cross-tabs and partial means."""
    from tdl.events.moments import partial_means

    count, components = tabs.value_lines, mixture.components
    moments = np.zeros((count, len(tabs.owners)))
    lines = {p: np.flatnonzero(tabs.owners[:count] == p) for p in tabs.cells}
    groups = [
        ([0], Boxes(1, {})),
        *((lines[p], Boxes(len(c.box), {p: c})) for p, c in tabs.cells.items()),
    ]
    for own, boxes in groups:
        moments[0, own] = boxes.integrate(mixture)[0]
        for first, clauses in boxes.clauses.items():
            for second in set(tabs.cells) - {first}:
                both = mixture.cross_tab(first, clauses, second, tabs.cells[second])
                moments[np.ix_(own, lines[second])] = both
        for place, (position, (origin, scale)) in enumerate(tabs.numbers.items()):
            everything = Ranges(
                np.zeros(1, int), *np.array([[-np.inf], [np.inf]]), np.zeros(1, bool)
            )
            present = boxes.within(Boxes(1, {position: everything}), 0).integrate(mixture)[0]
            sums = partial_means(components, boxes, position)[0] @ mixture.weights
            moments[own, count + 2 * place] = (sums - origin * present) / scale
            moments[own, count + 2 * place + 1] = present
    return moments


@pytest.mark.parametrize("shape", SHAPES)
def test_cross_tabs(table, shape):
    tree = random_tree(table, shape, ["start <= end"])
    scales = {
        p: location_and_scale(table, p) if table.columns[p].numeric else None
        for p in (0, 2, 3, 5, 6)
    }
    tabs = CrossTabs.of(table.columns, table.values, table.shares, 300, scales)
    goal = Goal.deviance(tabs, table.means([tabs])[0], table, 1.0)
    settings = Settings(
        mean_emphasis=1, margin_emphasis=1, margin_share=0, bin_emphasis=1, label_emphasis=(1, 1)
    )
    found = gradient_of(
        tree, CrossTabGradient(tree, goal, tabs, settings, np.random.default_rng(0))
    )
    counts, reach = tabs.counts(), 3 * np.sqrt(goal.variances / 300)
    gapless = [(~c.missing).sum() * table.columns[p].numeric for p, c in tabs.cells.items()]
    starts = [np.flatnonzero(tabs.owners == p)[0] for p in tabs.cells]
    bins = np.concatenate([start + np.arange(n) for start, n in zip(starts, gapless, strict=True)])

    def objective(mixture):
        moments = cross_tab_moments(tabs, mixture)
        values = tabs.combined(moments)
        masses = moments[tabs.first, np.minimum(tabs.second + 1, len(tabs.owners) - 1)]
        errors = np.abs((values * tabs.sizes)[~counts] / masses[~counts] - goal.targets[~counts])
        errors /= reach[~counts]
        far = np.where(np.isin(tabs.first[~counts], bins), np.log(errors), errors - 1)
        squares = np.where((errors < 1) | (tabs.first[~counts] == 0), errors**2, 1 + 2 * far)
        means = (goal.scale * reach**2)[~counts] @ squares
        return means + loss(replace(goal, scale=goal.scale * counts), values)

    assert_gradient(tree, found, objective, 0.02)


@pytest.mark.parametrize("kind", ["counts", "amounts", "zeros", "far"])
def test_the_mean_under_each_state(kind):
    from tdl.events.moments import partial_means

    rng = np.random.default_rng(0)
    cells = {
        "counts": np.floor(rng.pareto(1.5, 5000) / 3),
        "amounts": rng.exponential(size=5000),
        "zeros": rng.lognormal(size=5000) * (rng.random(5000) < 0.2),
        "far": np.r_[rng.normal(size=4980), rng.normal(300, 1, 20)],
    }[kind]
    own = load_table(None, frame=pd.DataFrame({"x": cells}))
    frame = Frame(own.columns, (), {0: WarpFitter(own, 0).fit(1e-6)})
    gaussians = rng.uniform([[0.0], [0.05]], [[2.8], [0.6]], (2, 20))
    tree = Tree(frame, Structure(((0,),), (-1,)), np.full(20, 0.05), {}, {0: gaussians})
    exact = partial_means(mixture_of(tree).components, Boxes(1, {}), 0)[0][0]
    found = Means(frame, 0, 0.0, 1.0).at(*gaussians)[0]
    np.testing.assert_allclose(found, exact, rtol=0.01, atol=0.002 * cells.std())


def test_functions_that_have_only_values(table):
    tree, rng = random_tree(table, "tree", ["start <= end"]), np.random.default_rng(0)
    boxes = BoxClass().draw(table, 30, rng)

    class Opaque(Functions):
        evaluate = staticmethod(boxes.evaluate)

        def __len__(self):
            return 30

    goal = Goal(Opaque(), table.means([boxes])[0], np.ones(30), power=2)
    gradient = ScoreGradient(goal, 2**16, 10, rng)
    gradient_of(tree, gradient)
    found = gradient_of(tree, gradient)
    assert_gradient(tree, found, lambda mixture: loss(goal, boxes.integrate(mixture)[0]), 0.1)
