import re

import numpy as np
import pandas as pd
import pytest

import tdl


@pytest.mark.parametrize("touchstone", ["boxes", "orthants", "marginals"])
def test_worst_queries_are_short_and_hold_the_same_rows(touchstone):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((80, 2)), columns=["x", "y"])
    result = tdl.solve(tdl.parse(f"model kde\ntouchstone t = {touchstone}"), data=frame)
    for worst in result.report["touchstones"]["t"]["worst"]:
        query = worst["brief"]
        assert not re.search(r"\.\d{8}", query)
        chained = re.sub(r"(\w) between (\S+) and (\S+)", r"\2 <= \1 <= \3", query)
        assert frame.eval(chained).mean() == pytest.approx(worst["table"])
        assert result.density.ask(f"P({query})") == pytest.approx(worst["model"], abs=2e-4)


@pytest.mark.parametrize("shift", [0, 1.7e6])
def test_a_written_halfspace_keeps_the_rows_on_its_edge(shift):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.integers(0, 4, (80, 2)) + np.array([shift, 0]), columns=["x", "y"])
    spec = tdl.parse("model kde(bandwidth=0.5)\ntouchstone t = halfspaces")
    result = tdl.solve(spec, data=frame)
    for worst in result.report["touchstones"]["t"]["worst"]:
        assert len(worst["brief"]) < len(worst["query"])
        for text in (worst["query"], worst["brief"]):
            assert frame.eval(text).mean() == pytest.approx(worst["table"])
            assert result.density.ask(f"P({text})") == pytest.approx(worst["model"], abs=5e-3)
