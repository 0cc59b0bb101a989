"""How often the report's 95% bound holds, over simulated fits whose true distribution is known.

python benchmarks/bound.py [--fits 300]
"""

import argparse
import itertools
import statistics
from collections import defaultdict

import tdl

SOURCES = [
    "gaussians(means=[[0, 0], [1, 2]], sd=1, rows={rows})",
    'marron_wand("claw", rows={rows})',
    "gaussians(means=[[0, 0, 0], [3, 1, 0], [0, 4, 2]], sd=[1, 0.3, 2], rows={rows})",
]
CLASSES = ["boxes", "orthants", "halfspaces", "slabs", "marginals"]
# The first has almost no error against the table, so it leans on the term for the rows alone.
# The third is a poor fit, which leans on the term for the functions.
MODELS = {
    "narrow kde": "model kde(bandwidth=0.001)",
    "kde": "model kde",
    "wide kde": "model kde(bandwidth=2)",
    "sv_mixture": "model sv_mixture(bandwidth=0.3)",
    "hyperkernel": "model hyperkernel\nminimize nll",
}
ROWS = [12, 50, 200, 600]


def coverage(fits: int) -> None:
    ratios = defaultdict(list)
    cases = itertools.cycle(itertools.product(ROWS, SOURCES, CLASSES, MODELS))
    for seed, (rows, source, name, model) in zip(range(fits), cases, strict=False):
        lines = [f"data {source.format(rows=rows)}", f"touchstone t = {name}(count=40)"]
        spec = tdl.parse("\n".join([*lines, MODELS[model], f"seed {seed}"]))
        entry = tdl.solve(spec).report["touchstones"]["t"]
        for group in (name, model, "all"):
            ratios[group].append(entry["truth"]["model"] / entry["bound"])
    print("| fits | count | covered | true error / bound: median | largest |")
    print("|---|---|---|---|---|")
    for group in (*CLASSES, *MODELS, "all"):
        if own := ratios[group]:
            covered = sum(ratio <= 1 for ratio in own) / len(own)
            middle = statistics.median(own)
            print(f"| {group} | {len(own)} | {covered:.1%} | {middle:.2f} | {max(own):.2f} |")


def tightness() -> None:
    lines = [f"data {SOURCES[0].format(rows=10_000)}", "model tailored_mixture(components=16)"]
    lines += [f"touchstone {name} = {name}(count=2000)" for name in CLASSES]
    print("\n| 10,000 rows | fresh error | true error | bound |\n|---|---|---|---|")
    for name, entry in tdl.solve(tdl.parse("\n".join(lines))).report["touchstones"].items():
        figures = entry["fresh"], entry["truth"]["model"], entry["bound"]
        print(f"| {name} | " + " | ".join(f"{figure:.4f}" for figure in figures) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=300)
    coverage(parser.parse_args().fits)
    tightness()
