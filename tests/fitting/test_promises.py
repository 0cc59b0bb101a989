"""What a fit says of its model holds for the model as it is saved."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import tdl
from tdl.accuracy.copies import copies_rows
from tdl.density import from_bytes
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import fit
from tdl.fitting.plan import make_plan, table_of
from tdl.model.quantizer import Quantizer
from tdl.parsing import parse_backend
from tdl_families.sv_mixture import SvMixture


def test_a_constraint_on_halfspaces_holds_for_the_saved_model(tmp_path):
    rng = np.random.default_rng(1)
    a, b = np.exp(np.array([[1, 0], [0.6, 0.8]]) @ rng.normal(size=(2, 1600)))
    slopes = rng.uniform(0.1, 2, 400)
    edges = a[:400] - slopes * b[:400] + 1e-9
    events = [f"a - {s} * b <= {edge}" for s, edge in zip(slopes, edges, strict=True)]
    (tmp_path / "h.txt").write_text("\n".join(events))
    lines = ["column a, b: real(min=0)", 'touchstone h = events("h.txt")']
    lines += ["model sv_mixture(bandwidth=0.15)", "subject to h within 0.03"]
    result = tdl.solve(tdl.parse("\n".join(lines), folder=tmp_path), data={"a": a, "b": b})
    shares = from_bytes(result.density.to_bytes()).ask(f"P({event})" for event in events)
    assert np.abs(shares - (a - slopes[:, None] * b <= edges[:, None]).mean(axis=1)).max() <= 0.03


@dataclass(frozen=True)
class CoarseWeights(SvMixture):
    def build(self, task):
        return replace(super().build(task), quantizer=Quantizer(16, 3, 2, 4))


def coarsely(*lines):
    lines = "touchstone t = boxes(count=40)", "model sv_mixture(bandwidth=0.2)", *lines
    spec = tdl.parse("\n".join(lines))
    plan = make_plan(spec, table_of(spec, {"x": np.random.default_rng(0).normal(size=80)}))
    plan = replace(plan, family=CoarseWeights(**vars(plan.family)))
    fitted = fit(plan, draw_all(plan, {})[0], parse_backend("native"))
    counted = fitted.drawn["t"].train
    return fitted, np.abs(counted.functions.integrate(fitted.mixture)[0] - counted.targets)


def test_the_objective_and_the_gap_are_those_of_the_rounded_weights():
    fitted, misses = coarsely("minimize abs(t)")
    assert fitted.solution.objective == pytest.approx(misses.mean()) and fitted.solution.gap > 1e-3


def test_rounding_does_not_break_a_constraint():
    assert coarsely("minimize norm", "subject to t within 0.05")[1].max() <= 0.05 + 1e-6


@pytest.mark.parametrize(("bandwidth", "copies"), [(0.02, True), (1.0, False)])
def test_copies_of_rows_are_found_from_the_mixture_alone(bandwidth, copies):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4))).add_prefix("x")
    fitted = tdl.solve(tdl.parse(f"model kde(bandwidth={bandwidth})"), data=frame).fit
    assert copies_rows(fitted.mixture, fitted.plan.table, np.random.default_rng(0)) == copies


def test_rows_that_many_people_share_are_no_copies():
    frame = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (200, 3))).add_prefix("x")
    fitted = tdl.solve(tdl.parse("model kde"), data=frame).fit
    assert not copies_rows(fitted.mixture, fitted.plan.table, np.random.default_rng(0))
