"""A shop's orders, day by day, and one model of the first 60 days."""

import numpy as np
import pandas as pd
import pytest

import tdl


def make_orders(rows, first=0, days=60, seed=0, shops="abc"):
    rng = np.random.default_rng(seed)
    shop, items = rng.choice(list(shops), rows), 1 + rng.poisson(2, rows)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(first + rng.integers(days, size=rows), "D"),
            "shop": shop,
            "items": items,
            "price": (items * rng.lognormal(2 + (shop == "c"), 0.3)).round(2),
        }
    )


@pytest.fixture(scope="session")
def orders():
    return make_orders


@pytest.fixture(scope="session")
def model():
    spec = tdl.parse("model tailored_mixture(size=1 KB)")
    return tdl.solve(spec, data=make_orders(2000)).density
