"""A marginal of a conditional density answers as before, and keeps nothing that it dropped."""

import copy
import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tdl
from strategies import density, factor
from tdl.density import from_bytes
from tdl.format.packing import Unpacker
from tdl.model.components import Components, no_factor
from tdl.model.conditional import Conditional
from tdl.model.mixture import Mixture
from tdl.model.rules import Lookup
from tdl.model.tree import Node
from tdl.schema.columns import Column


@pytest.fixture(scope="module")
def tree():
    """x0 is at the root, x1 and x2 are under it, x3 is under them, and x3 fixes x4."""
    rng = np.random.default_rng(0)
    kinds = ["smooth", "category", "integer", "category"]
    factors = [factor(kind, f"x{p}", 3, False, rng) for p, kind in enumerate(kinds)]
    columns = factors[3].column, Column("x4", "integer", step=1.0)
    rule = Lookup((3, 4), columns, np.array([[0.0, 5], [1, 5], [2, 7], [3, 9]]))
    factors[3:] = replace(factors[3], column=rule.key), no_factor(columns[1])
    every = np.arange(3)
    link = Conditional.normalised(every, every, np.ones(3), np.full(3, 0.2), np.ones(3))
    nodes = Node((0,)), Node((1, 2), 0, link), Node((3,), 1, link)
    return density(Mixture(Components(tuple(factors), nodes, (rule,)), np.array([0.2, 0.3, 0.5])))


@pytest.mark.parametrize(
    "condition",
    [
        "x1 = red",
        "x1 = red or x2 != 1",
        "x3 != red and x2 between 0 and 3 and (x0 > -1 AND x0 < 4)",
    ],
)
def test_a_folded_marginal_answers_alike_from_its_own_columns(tree, condition):
    given = tree.given(condition)
    saved = from_bytes(given.marginal(["x4", "x0"]).to_bytes())
    queries = ["P(x0 > 0.4)", "count(x4 = 5 and x0 < 1)", "sum(x4)", "quantile(x0, 0.3 | x4 > 5)"]
    assert saved.ask(queries) == pytest.approx(given.ask(queries))
    assert [column.name for column in saved.view.mixture.columns] == ["x4", "x0"]
    assert not any(name in "".join(saved.about.given) for name in ("x1", "x2", "x3"))


def test_a_lookup_keeps_no_key_of_a_dropped_column(tree):
    saved = from_bytes(tree.marginal("x4").to_bytes())
    assert saved.view.mixture.components.rules[0].combinations.tolist() == [[5], [7], [9]]
    assert saved.ask("P(x4 = 5)") == pytest.approx(tree.ask("P(x4 = 5)"))


def test_a_condition_that_cannot_be_folded_is_saved_as_a_fit_to_its_rows(tree):
    marginal = tree.given("x0 > x2 and x0 < 2").marginal("x0")
    assert copy.deepcopy(marginal).ask("mean(x0)") == marginal.ask("mean(x0)")
    saved = pickle.loads(pickle.dumps(marginal))
    assert saved.to_bytes() == marginal.to_bytes()
    assert (len(saved.view.mixture.columns), saved.about.given) == (1, ("x0 < 2",))
    for own in (marginal, saved):
        assert own.ask("mean(x0)") == pytest.approx(tree.ask("mean(x0 | x2 < x0 < 2)"), abs=0.03)
        assert own.ask("count(x0 < 9)") == pytest.approx(tree.ask("count(x2 < x0 < 2)"), rel=0.01)


@pytest.fixture(scope="module")
def ruled():
    rng = np.random.default_rng(0)
    net, tax, start = rng.integers(1, [[90], [20], [50]], (3, 600))
    frame = pd.DataFrame({"net": net, "tax": tax, "gross": net + tax, "start": start})
    frame = frame.assign(end=start + rng.poisson(6, 600), shop=rng.choice(["a", "b"], 600))
    whole = tdl.solve(tdl.parse("minimize nll"), data=frame).density
    assert len(whole.view.mixture.components.rules) == 2
    accuracy = replace(whole.about.accuracy, known=("mean(tax)",))
    return tdl.Density(whole.view.mixture, replace(whole.about, accuracy=accuracy)), frame


@pytest.mark.parametrize("event", ["", "shop = 'a' and end > 10"])
def test_the_other_columns_of_a_rule_are_not_saved(ruled, event):
    whole, frame = ruled
    marginal = (whole.given(event) if event else whole).marginal(["gross", "end"])
    content, rows = marginal.to_bytes(), frame.query(event.replace("=", "==") or "net > 0")
    assert not re.search(r"\b(net|tax|start|shop)\b", json.dumps(Unpacker(content[10:]).header))
    saved = from_bytes(content)
    assert len(saved.view.mixture.columns) == 2 and not saved.view.mixture.components.rules
    texts = ["count(end > 0)", "count(end > 30)", "mean(gross)"]
    truths = len(rows), (rows.end > 30).sum(), rows.gross.mean()
    for ours, exact, true in zip(
        saved.answers(texts), marginal.answers(texts), truths, strict=True
    ):
        assert ours.value == pytest.approx(exact.value, rel=0.03)
        assert ours.low <= true <= ours.high
        assert ours.high - ours.low >= 0.95 * (exact.high - exact.low) - 1e-9


@pytest.mark.parametrize("kept", ["age", "pay"])
def test_rows_outside_the_condition_are_dropped(kept):
    frame = pd.DataFrame({"age": np.linspace(20, 60, 40), "pay": np.r_[1:11, 1001:1031] + 0.5})
    whole = tdl.solve(tdl.parse("model kde(bandwidth=0.01)"), data=frame).density
    saved = from_bytes(whole.given("pay < 500").marginal(kept).to_bytes())
    assert len(saved.weights) == 10 and len(saved.view.mixture.columns) == 1
    assert saved.ask(f"count({kept} > -1000)") == pytest.approx(10)
