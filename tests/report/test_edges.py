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
