"""The plugin API: it is documented, and its hooks give a third party what the built-ins have."""

import doctest
import pkgutil
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import tdl
import trees
from tdl import api
from tdl.api import Boxes, DrawnTouchstone, Events, Functions, Ranges
from tdl.plugin.loading import registry
from tdl.table.loading import load_table
from tdl.testing.cases import fitted
from tdl_touchstones.boxes import BoxClass

ROOT = Path(__file__).parents[2]
MODULES = [
    f"{package}.{module.name}"
    for package in ("tdl.model", "tdl.events", "tdl.format", "tdl.plugin")
    for module in pkgutil.iter_modules(import_module(package).__path__)
]


def test_the_manual_lists_every_name_and_no_other():
    section = (ROOT / "docs" / "plugins.md").read_text().split("\n## Every name\n")[1]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)", " ".join(cells))) == sorted(api.__all__)


def test_every_name_is_used_by_a_plugin():
    folders = [ROOT / "plugins", ROOT / "docs" / "example-plugin"]
    text = " ".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    second_names = {"Answer", "Restricted"}
    assert set(api.__all__) - second_names <= set(re.findall(r"\w+", text))


def test_the_examples_in_docstrings_run():
    results = [doctest.testmod(import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 50
    assert not any(result.failed for result in results)


def test_the_core_tests_for_no_built_in():
    names = "|".join(entry.name for entry in registry().entries if entry.origin == "tdl-density")
    by_name = rf"""(==|!=|\bin \(|\bcase) *["']({names})["']"""
    by_class = r"isinstance\(.*\b(Boxes|Halfspaces|CrossTabs|Groups|GroupMeans|Events)\b"
    for path in (ROOT / "tdl").rglob("*.py"):
        assert not re.search(f"{by_name}|{by_class}", path.read_text()), path


@dataclass(frozen=True, eq=False)
class Wrapped(Functions):
    inner: Functions

    def __len__(self):
        return len(self.inner)

    def parts(self):
        return [(self.inner, np.arange(len(self)))]


@dataclass(frozen=True)
class OwnBoxes(DrawnTouchstone):
    name: ClassVar[str] = "own_boxes"

    def draw(self, table, count, rng):
        return Wrapped(BoxClass().draw(table, count, rng))


def test_a_batch_takes_what_it_leaves_unsaid_from_its_parts():
    model = trees.tree("pair", 0)
    rows, columns = trees.drawn(model, 50), model.columns
    under = Ranges.covering(columns[1], np.arange(2), np.full(2, -np.inf), np.array([0.2, 0.5]))
    boxes = Boxes(2, {1: under}, anchors=1)
    batch = Wrapped(Wrapped(boxes))
    for name in ("bounds", "anchors", "standardised", "indicators", "cost"):
        assert getattr(batch, name) == getattr(boxes, name)
    assert (batch.needs(columns), batch.describe(1, columns)) == ([1], "x1 <= 0.5")
    assert batch.counts().all() and [leaf for leaf, _ in batch.leaves()] == [boxes]
    np.testing.assert_array_equal(batch.evaluate(rows), rows[:, [1]] <= [0.2, 0.5])
    np.testing.assert_array_equal(batch.integrate(model), boxes.integrate(model))
    assert Wrapped(Boxes(0, {})).anchors is None and Events([], columns).bounds == (0, 1)


def test_a_batch_with_neither_values_nor_parts_is_refused():
    class Empty(Functions):
        def __len__(self):
            return 1

    with pytest.raises(tdl.PluginError, match="needs `evaluate` or `parts`"):
        Empty().totals(np.zeros((1, 1)), None)


@pytest.mark.parametrize("seed", range(4))
def test_a_closed_form_serves_any_node_of_a_tree(seed):
    class Under(Functions):
        def __len__(self):
            return 1

        def needs(self, columns):
            return [2]

        def evaluate(self, values):
            return values[:, [2]] <= 2

        def closed_form(self, components):
            assert {len(factor) for factor in components.factors} == {len(components)}
            return components.numeric(2).masses(np.array([-np.inf]), np.array([2.0]))

    model = trees.tree("no rule", seed)
    rows, masses = trees.listed(model)
    expected = [[masses.sum(axis=1) @ (rows[:, 2] <= 2)], [0]]
    np.testing.assert_allclose(Under().integrate(model), expected, rtol=1e-12)


@dataclass(frozen=True, eq=False)
class Opaque(Functions):
    inner: Functions

    def __len__(self):
        return len(self.inner)

    def evaluate(self, values):
        return self.inner.evaluate(values)


@dataclass(frozen=True)
class OpaqueBoxes(DrawnTouchstone):
    name: ClassVar[str] = "opaque_boxes"

    def draw(self, table, count, rng):
        return Opaque(BoxClass().draw(table, count, rng))


def test_a_third_party_s_boxes_fit_as_well_as_the_built_in_ones():
    rng = np.random.default_rng(0)
    x, y, noise = rng.normal(size=(3, 3000))
    table = load_table(None, frame={"x": x, "y": x**2 + 0.3 * y, "z": np.sin(2 * x) + 0.2 * noise})
    fresh = BoxClass().draw(table, 4000, rng)
    text = "touchstone t = boxes\nmodel tailored_mixture(components=12)\nminimize abs(t)"
    classes = BoxClass(), OwnBoxes(), OpaqueBoxes()
    built_in, own, opaque = (
        np.abs(fresh.integrate(fit.mixture)[0] - table.means([fresh])[0]).mean()
        for fit in (fitted(text, table, touchstones={"t": t}) for t in classes)
    )
    assert own <= 1.1 * built_in
    assert opaque <= 2.5 * built_in
