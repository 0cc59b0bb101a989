import numpy as np
import pandas as pd
import pytest

import tdl


@pytest.fixture(scope="session")
def people():
    rng = np.random.default_rng(1)
    group = rng.choice(["a", "b", "c"], 300)
    height = rng.normal(170, 8, 300) + 10 * (group == "a")
    return pd.DataFrame(
        {
            "height": height,
            "weight": np.where(rng.random(300) < 0.1, np.nan, height / 2 + rng.normal(0, 5, 300)),
            "claim": np.where(rng.random(300) < 0.7, 0, rng.lognormal(5, 0.5, 300)),
            "group": group,
            "smokes": rng.random(300) < 0.3,
        }
    )


@pytest.fixture(scope="session")
def solved():
    """Solve the spec that has these lines."""
    return lambda *lines, **given: tdl.solve(tdl.parse("\n".join(lines)), **given)
