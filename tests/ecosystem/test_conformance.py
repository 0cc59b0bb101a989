"""Every built-in passes the conformance checks, and each kind of wrong plugin fails them."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import trees
from strategies import density
from tdl.api import (
    ALL_TERMS,
    Answer,
    Basis,
    Categorical,
    Components,
    DrawnTouchstone,
    Family,
    Functions,
    Quadratic,
    SpecError,
)
from tdl.errors import TdlError
from tdl.plugin.loading import registry
from tdl.testing import checks
from tdl_backends.native import Native
from tdl_families.kde import Kde

OPTIONS = {
    "events": {"path": Path(__file__).with_name("events.txt")},
    "workload": {"path": Path(__file__).with_name("queries.sql")},
}
BUILT_INS = [
    entry.cls(**OPTIONS.get(entry.name, {}))
    for entry in registry().entries
    if entry.origin == "tdl-density"
]


@pytest.mark.parametrize("check", checks(*BUILT_INS), ids=str)
def test_built_ins_conform(check):
    check()


@dataclass(frozen=True, eq=False)
class Steps(Functions):
    cuts: np.ndarray
    fault: str
    bounds = (0.0, 1.0)

    def __len__(self):
        return len(self.cuts)

    def counts(self):
        return np.full(len(self), self.fault != "nan")

    def needs(self, columns):
        return [1] if self.fault == "needs" else [0]

    def evaluate(self, values):
        cells = values[:, :1]
        if self.fault == "nan":
            return np.clip(cells - self.cuts, 0, 1)
        if self.fault == "batch":
            cells = cells - np.nanmean(cells)
        return (cells <= self.cuts) * (2.0 if self.fault == "bounds" else 1.0)

    def closed_form(self, components):
        cuts = self.cuts + 0.1 * (self.fault == "formula")
        return components.numeric(0).masses(np.full(len(self), -np.inf), cuts)


@dataclass(frozen=True)
class Cuts(DrawnTouchstone):
    name: ClassVar[str] = "cuts"
    fault: str = ""

    def draw(self, table, count, rng):
        if self.fault == "refuses":
            raise SpecError("not this table")
        rng = np.random.default_rng() if self.fault == "unseeded" else rng
        return Steps(rng.normal(1, 2, count + (self.fault == "count")), self.fault)


@dataclass(frozen=True)
class Kernels(Family):
    name: ClassVar[str] = "kernels"
    normed: ClassVar[bool] = True
    fault: str = ""

    def build(self, task):
        rng = np.random.default_rng() if self.fault == "unseeded" else task.rng
        basis = Kde(bandwidth=rng.uniform(0.4, 0.6)).build(task)
        factors = tuple(map(self._spoiled, basis.components.factors))
        start = basis.start * (2 if self.fault == "start" else 1)
        norm = Quadratic(lambda *part: -basis.norm.block(*part))
        spread = 0.5 * np.eye(len(start)) if self.fault == "spread" else None
        return Basis(
            Components(factors), start, None, norm if self.fault == "norm" else basis.norm, spread
        )

    def _spoiled(self, factor):
        if not isinstance(factor, Categorical):
            return replace(factor, widths=factor.widths * (-1 if self.fault == "width" else 1))
        masses = {
            "unnormalised": 0.9 * factor.masses,
            "negative": 2 * factor.masses - 1 / len(factor.masses),
        }
        return replace(factor, masses=masses.get(self.fault, factor.masses))


@dataclass(frozen=True)
class Solver:
    name: ClassVar[str] = "solver"
    terms: ClassVar = ALL_TERMS
    fault: str = ""

    @staticmethod
    def unavailable():
        return None

    def solve(self, problem):
        if self.fault == "terms":
            problem = replace(problem, likelihood=None, linear=problem.linear + 1)
        right = Native().solve(problem)
        return {
            "guess": problem.guess,
            "sign": Answer(right.weights, -right.multipliers),
            "scale": Answer(2 * right.weights, right.multipliers),
            "nan": Answer(np.nan * right.weights, right.multipliers),
        }.get(self.fault, right)


@pytest.mark.parametrize("check", checks(Cuts(), Kernels(), Solver()), ids=str)
def test_the_faulty_plugins_conform_without_their_faults(check):
    check()


@pytest.mark.parametrize(
    ("plugin", "rule", "message"),
    [
        (Cuts("nan"), "evaluates", "NaN"),
        (Cuts("batch"), "evaluates", "depend on the other rows"),
        (Cuts("count"), "evaluates", "drew 31 functions"),
        (Cuts("refuses"), "evaluates", "refused every table"),
        (Cuts("bounds"), "bounded", "from 0 to 2"),
        (Cuts("bounds"), "evaluates", "neither 0 nor 1"),
        (Cuts("needs"), "reads_what_it_needs", "leaves out"),
        (Cuts("unseeded"), "repeatable", "one seed"),
        (Cuts("formula"), "closed_form", "sampling finds"),
        (Kernels("unnormalised"), "normalised", "do not add to 1"),
        (Kernels("negative"), "normalised", "negative mass"),
        (Kernels("width"), "normalised", "not positive"),
        (Kernels("start"), "weights", "add to 1"),
        (Kernels("spread"), "weights", "column of spread"),
        (Kernels("norm"), "norm", "negative eigenvalue"),
        (Kernels("unseeded"), "repeatable", "one seed"),
        (Solver("guess"), "absolute_loss", "duality gap"),
        (Solver("sign"), "bands_and_caps", "duality gap"),
        (Solver("scale"), "divergence", "feasible"),
        (Solver("nan"), "norm_and_squared_loss", "NaN"),
        (Solver("terms"), "likelihood", "duality gap"),
    ],
    ids=lambda value: getattr(value, "fault", None),
)
def test_a_wrong_plugin_fails(plugin, rule, message):
    [check] = [each for each in checks(plugin) if str(each) == f"{plugin.name}-{rule}"]
    with pytest.raises((AssertionError, TdlError), match=message):
        check()


@dataclass(frozen=True)
class Planted(Family):
    """A hand-built tree, whatever the table."""

    name: ClassVar[str] = "planted"
    fault: str = ""

    def build(self, task):
        model = trees.tree("three rules", 0)
        (root, child, *nodes), (order, *rules) = model.components.nodes, model.components.rules
        if self.fault == "link":
            child = replace(child, link=replace(child.link, mass=child.link.mass / 2))
        if self.fault == "homes":
            root = replace(root, positions=(*root.positions, 4))
        if self.fault == "rule":
            order = replace(order, pairs=((1, 0),))
        components = Components(model.components.factors, (root, child, *nodes), (order, *rules))
        return Basis(components, model.weights)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("", ""), ("link", "add to 1"), ("homes", "one node"), ("rule", "rising")],
)
def test_a_tree_is_checked(fault, message):
    rows = density(trees.tree("three rules", 0)).sample(200, seed=0)
    rows["x6"] = pd.Categorical(rows["x6"], ["red", "dark blue"], ordered=True)
    [check] = [c for c in checks(Planted(fault), data=rows) if str(c) == "planted-normalised"]
    with pytest.raises(AssertionError, match=message) if fault else nullcontext():
        check()


def test_a_class_that_tdl_would_not_load_fails():
    class Reserved(Solver):
        name = "between"

    with pytest.raises(AssertionError, match="cannot write the name"):
        checks(Reserved())[0]()


def test_the_callers_table_replaces_the_built_in_ones():
    plugin = registry().find("touchstone", "orthants")(on=("height",))
    for check in checks(plugin, data={"height": np.sqrt(np.arange(2.0, 30))}):
        check()
    with pytest.raises(AssertionError, match="height"):
        checks(plugin)[1]()


@pytest.mark.parametrize(("plugin", "message"), [(Cuts, "an instance"), ("boxes", "no Touchstone")])
def test_only_plugin_instances_are_taken(plugin, message):
    with pytest.raises(TypeError, match=message):
        checks(plugin)
