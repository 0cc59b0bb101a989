"""The flattest density from cross-tabs alone, beside proportional fitting and `mbi`.

python benchmarks/cross_tabs.py

`mbi` is left out unless it is installed.
"""

import itertools
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from printing import print_table

import tdl

SHAPE = (10, 11, 10, 4, 5)
TABLES = {
    "one-way margins": [(p,) for p in range(5)],
    "a loop of five two-way tables": [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)],
    "all ten two-way tables": list(itertools.combinations(range(5), 2)),
    "a loop of three-way tables": [(0, 1, 3), (1, 2, 4), (0, 2, 3)],
}


def solved(margins):
    """The density that has these margins, and the CPU seconds from its files."""
    with tempfile.TemporaryDirectory() as folder:
        for number, (scope, margin) in enumerate(margins.items()):
            cells = [(*at, share) for at, share in np.ndenumerate(margin)]
            frame = pd.DataFrame(cells, columns=[*(f"c{p}" for p in scope), "share"])
            frame.to_csv(Path(folder, f"{number}.csv"), index=False)
        text = "\n".join(f'known "{number}.csv"' for number in range(len(margins)))
        began = time.process_time()
        return tdl.solve(tdl.parse(text, folder=folder)).density, time.process_time() - began


def against_proportional_fitting():
    truth = np.random.default_rng(0).gamma(0.02, size=SHAPE)
    truth /= truth.sum()
    cells = pd.DataFrame(np.ndindex(SHAPE)).add_prefix("c")
    for name, scopes in TABLES.items():
        others = {scope: tuple(set(range(5)) - set(scope)) for scope in scopes}
        density, seconds = solved({scope: truth.sum(others[scope]) for scope in scopes})
        table = np.full(SHAPE, 1 / truth.size)
        for axes in list(others.values()) * 500:
            table *= truth.sum(axes, keepdims=True) / table.sum(axes, keepdims=True)
        distance = np.abs(density.pdf(cells) - table.ravel()).sum() / 2
        yield {"tables": name, "total variation": float(distance), "CPU s": seconds}


def chain(columns=20, levels=10):
    """The error is the total variation on the first and third columns, which no table joins."""
    rng, margins = np.random.default_rng(0), {}
    share, links = (
        rng.dirichlet(np.full(levels, 5)),
        rng.dirichlet(np.ones(levels), (columns, levels)),
    )
    for position in range(columns - 1):
        margins[position, position + 1] = share[:, None] * links[position]
        share = share @ links[position]
    truth = margins[0, 1] @ links[1]
    density, seconds = solved(margins)
    found = density.ask(f"P(c0 = {a} and c2 = {b})" for a, b in np.ndindex(truth.shape))
    runs = [
        ("tdl", found, seconds),
        *(by_mbi(margins, columns, levels) if find_spec("mbi") else ()),
    ]
    for name, found, seconds in runs:
        error = float(np.abs(np.ravel(found) - truth.ravel()).sum() / 2)
        yield {"method": name, "total variation": error, "CPU s": seconds}


def by_mbi(margins, columns, levels):
    """In double precision. Each is run twice, since the first run also compiles."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import mbi

    domain = mbi.Domain([f"c{p}" for p in range(columns)], [levels] * columns)
    measured = [
        mbi.LinearMeasurement(margin.ravel(), [f"c{p}" for p in scope])
        for scope, margin in margins.items()
    ]
    for method in (mbi.estimation.MirrorDescent(), mbi.estimation.LBFGS()):
        for run, steps in (("first run", 1000), ("compiled", 1000), ("compiled", 10_000)):
            began = time.process_time()
            model = method.estimate(domain, measured, known_total=1.0, iters=steps)
            found = np.asarray(model.project(("c0", "c2")).datavector())
            name = f"mbi, {type(method).__name__}, {steps:,} steps, {run}"
            yield name, found, time.process_time() - began


if __name__ == "__main__":
    solved({(0,): np.array([0.25, 0.75])})
    print_table(against_proportional_fitting())
    print_table(chain())
