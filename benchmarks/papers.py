"""Both papers' experiments, from specs/ and over many seeds. Prints the tables of docs/papers.md.

python benchmarks/papers.py [--quick] [--figures FOLDER]
"""

import argparse
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import paper_constraints as constraints
import paper_hyperkernel as hyperkernel
import paper_slabs as slabs
from paper_output import save
from paper_specs import ROOT
from threadpoolctl import threadpool_limits

from tdl.table.marron_wand import DENSITIES


@dataclass(frozen=True)
class Effort:
    """`survey_seeds` gives, for each number of rows, each hyperkernel's draws of each density."""

    counts: Sequence[int]
    curve_seeds: int
    table_seeds: int
    densities: Sequence[str]
    survey_seeds: Mapping[int, Mapping[str, int]]
    folder: Path


FULL = Effort(
    counts=(0, 2, 5, 10, 20, 50, 100, 200),
    curve_seeds=20,
    table_seeds=200,
    densities=tuple(DENSITIES),
    survey_seeds={16: {"default": 50, "tuned": 16}, 500: {"default": 20, "tuned": 6}},
    folder=ROOT / "docs" / "figures",
)
QUICK = Effort(
    counts=(0, 10),
    curve_seeds=1,
    table_seeds=3,
    densities=("claw",),
    survey_seeds={16: {"default": 2, "tuned": 1}, 100: {"default": 2, "tuned": 1}},
    folder=ROOT / "build" / "figures",
)


def reproduce(effort: Effort, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _note("Shawe-Taylor & Dolia, Figures 1 to 4")
    curves = constraints.run(effort.counts, effort.curve_seeds)
    constraints.print_tables(curves)
    save(constraints.picture(curves), folder / "paper-constraints.png")

    _note("Shawe-Taylor & Dolia, section 6")
    slabs.print_errors(effort.curve_seeds)

    _note("Ganti, Vasiloglou & Gray, Table 1 and Figure 1")
    found = hyperkernel.run_table(effort.table_seeds)
    hyperkernel.print_paper_table(found)
    save(hyperkernel.paper_picture(found), folder / "paper-hyperkernel.png")

    surveys = {}
    for rows, seeds in effort.survey_seeds.items():
        _note(f"Marron-Wand densities at {rows} rows")
        surveys[rows] = hyperkernel.run_survey(effort.densities, rows, seeds)
        hyperkernel.print_survey(rows, surveys[rows])
    save(hyperkernel.survey_picture(surveys), folder / "paper-marron-wand.png")
    _note(f"the pictures are in {folder}")


def _note(text: str) -> None:
    print(f"[{time.process_time():.0f} s of CPU] {text}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few fits, to check that it runs")
    parser.add_argument(
        "--figures", type=Path, help="default: docs/figures, or build/figures with --quick"
    )
    arguments = parser.parse_args()
    effort = QUICK if arguments.quick else FULL
    with threadpool_limits(1):
        reproduce(effort, arguments.figures or effort.folder)
