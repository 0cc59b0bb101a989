"""Figures 1 to 4 of Shawe-Taylor & Dolia: the L2 error as constraints are added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from paper_output import BLUE, GREEN, GREY, RED, band, print_titled, spread
from paper_specs import varied, written

import tdl
from tdl.fitting.conflicts import ConflictError
from tdl.language.spec import Spec
from tdl.report.measuring import measure
from tdl.report.touchstones import Examiner

# Each figure's spec, which is equation 13, and the spec of equation 12 for the same class.
FIGURES = {
    "Figure 1": ("shawe-taylor-figure-1", "shawe-taylor-equation-12"),
    "Figure 2": ("shawe-taylor-figure-2", "shawe-taylor-equation-12-halfspaces"),
    "Figure 3": ("shawe-taylor-figure-3", "shawe-taylor-equation-12-halfspaces"),
    "Figure 4": ("shawe-taylor-figure-4", "shawe-taylor-equation-12-halfspaces"),
}
# Figure 2 under other values of what the paper leaves unsaid.
VARIANTS = {
    "width 0.5": "shawe-taylor-figure-2-narrow",
    "scale 0.3": "shawe-taylor-figure-2-central",
}
# Figures 2 to 4 at settings that give the fall which the paper describes.
STEEP, STEEP_SPEC = "equation 13, width 2, scale 0.01", "shawe-taylor-figure-4-steep"
TABULATED = (0, 10, 50, 200)
# At exactly the least epsilon, the feasible set has no interior.
MARGIN = 1.01


class Errors(NamedTuple):
    """L2 errors, and the epsilon that stood in for an infeasible one (else NaN)."""

    drawn: float
    fresh: float
    truth: float
    widened: float


@dataclass(frozen=True)
class Curve:
    """Each array has a row for each seed, and a column for each count."""

    counts: Sequence[int]
    drawn: np.ndarray
    fresh: np.ndarray
    truth: np.ndarray
    widened: np.ndarray

    @property
    def infeasible(self) -> np.ndarray:
        return np.isfinite(self.widened).sum(axis=0)


def errors(spec: Spec) -> Errors:
    """Leaving out infeasible seeds would keep only the easy ones, so they are solved wider."""
    try:
        fit, widened = tdl.solve(spec).fit, np.nan
    except ConflictError as conflict:
        (line,) = spec.constraints
        widened = MARGIN * (line.epsilon + conflict.widening)
        fit = tdl.solve(replace(spec, constraints=(replace(line, epsilon=widened),))).fit
    (name,) = spec.touchstones
    # The report's entry for this touchstone, without the cost of its baselines.
    entry = Examiner(fit, baselines=()).touchstone(name)
    drawn = measure(fit.mixture, fit.drawn[name].train).rms if entry["functions"] else np.nan
    return Errors(drawn, entry["fresh_rms"], entry["truth"]["model_rms"], widened)


def curve(name: str, rows: int, counts: Sequence[int], seeds: int) -> Curve:
    """As many orthants as rows are every row's, which is Mukherjee and Vapnik's method."""
    every = rows if _class_of(name) == "orthants" else None
    found = [
        [errors(varied(name, seed, "all" if n == every else n, rows=rows)) for n in counts]
        for seed in range(seeds)
    ]
    return Curve(counts, *np.moveaxis(np.array(found), -1, 0))


def run(counts: Sequence[int], seeds: int) -> dict[tuple[str, str], Curve]:
    """Curves by figure and variant."""
    curves = {}
    for figure, (hard, slack) in FIGURES.items():
        curves[figure, "equation 13"] = curve(hard, _rows_of(hard), counts, seeds)
        curves[figure, "equation 12"] = curve(slack, _rows_of(hard), counts, seeds)
        if _class_of(hard) == _class_of(STEEP_SPEC):
            curves[figure, STEEP] = curve(STEEP_SPEC, _rows_of(hard), counts, seeds)
    few = [count for count in counts if count in TABULATED]
    for variant, name in VARIANTS.items():
        curves["Figure 2", f"equation 13, {variant}"] = curve(name, _rows_of(name), few, seeds)
    return dict(sorted(curves.items(), key=lambda item: item[0][0]))


def print_tables(curves: dict[tuple[str, str], Curve]) -> None:
    first = next(iter(curves.values()))
    counts, seeds = [n for n in first.counts if n in TABULATED], len(first.fresh)
    falls, gaps = [], []
    for (figure, variant), own in curves.items():
        places = [own.counts.index(count) for count in counts]
        cells = [spread(1000 * own.fresh[:, place], ".1f") for place in places]
        falls.append([f"{figure}, {variant}", *cells, _infeasible(own)])
        if variant == "equation 13":
            medians = 1000 * np.median([own.drawn, own.fresh, own.truth], axis=1)
            gaps.append([figure, *(_slashed(medians[:, place]) for place in places[1:])])
    print_titled(
        f"L2 error on fresh functions, in thousandths: median (quartiles) of {seeds} seeds",
        ["constraints", *map(str, counts), f"infeasible at {first.counts[-1]}"],
        falls,
    )
    print_titled(
        "Equation 13: median L2 error, in thousandths, as drawn / fresh / against the truth",
        ["constraints", *map(str, counts[1:])],
        gaps,
    )


def picture(curves: dict[tuple[str, str], Curve]) -> Figure:
    figure = Figure((9.5, 7), layout="constrained")
    for axes, (title, (name, _)) in zip(figure.subplots(2, 2).flat, FIGURES.items(), strict=True):
        hard, slack = curves[title, "equation 13"], curves[title, "equation 12"]
        counts, seeds = hard.counts, len(hard.fresh)
        band(axes, counts, hard.fresh, BLUE, marker=".", label="eq. 13: fresh functions")
        band(axes, counts, hard.truth, RED, ls="--", label="eq. 13: fresh, against the truth")
        axes.plot(counts, np.median(hard.drawn, 0), ":", c=GREY, label="eq. 13: drawn functions")
        axes.plot(counts, np.median(slack.fresh, 0), c=GREEN, label="eq. 12: fresh functions")
        steep = curves.get((title, STEEP))
        values = np.median(steep.fresh, 0) if steep else np.full(len(counts), np.nan)
        axes.plot(counts, values, "-.", c="black", label="eq. 13 at width 2 and scale 0.01")
        axes.set(xlabel="constraints", ylabel="L2 error", ylim=(0, 1.12 * axes.get_ylim()[1]))
        axes.set_title(f"{title}: {_class_of(name)}, {_rows_of(name)} rows", loc="left")
        failed = [f"{k} at {n}" for n, k in zip(counts, hard.infeasible, strict=True) if k]
        note = f"seeds of {seeds} that needed a wider epsilon:\n{', '.join(failed) or 'none'}"
        axes.text(1, 1, note, transform=axes.transAxes, ha="right", va="top", size=9, c=GREY)
    return figure


def _infeasible(own: Curve) -> str:
    if not (failed := own.infeasible[-1]):
        return "0"
    return f"{failed}, with epsilon up to {np.nanmax(own.widened[:, -1]):.3f}"


def _slashed(values: np.ndarray) -> str:
    return " / ".join(f"{value:.1f}" for value in values)


def _rows_of(name: str) -> int:
    return written(name).data.options["rows"]


def _class_of(name: str) -> str:
    (call,) = written(name).touchstones.values()
    return call.name
