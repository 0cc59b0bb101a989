"""Table 1 and Figure 1 of Ganti, Vasiloglou & Gray, and the table on all 15 test densities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from paper_output import BLUE, GREY, RED, band, print_titled, spread
from paper_specs import varied
from scipy.stats import norm

import tdl
from tdl.fitting.drawing import stream
from tdl.table.sources import MarronWand

# The paper's Table 1, as printed: (hyperkernel, KDE).
PUBLISHED = {
    "strongly_skewed": {"nll": (6.88, 7.22), "rmse": (0.3057, 0.4357)},
    "claw": {"nll": (7.92, 8.97), "rmse": (0.1843, 0.1942)},
    "trimodal": {"nll": (10.44, 10.97), "rmse": (0.2144, 0.2144)},
}
PAPER_ROWS = 16
# From nats a row to the unit that fits the paper's table: base-10 logs, summed over its test set.
PAPER_UNIT = PAPER_ROWS / np.log(10)
TEST_ROWS = 1000
GRID = np.linspace(-3.6, 3.6, 361)
RIVALS = {"default": BLUE, "tuned": RED}


@dataclass(frozen=True)
class Scores:
    """One spec over seeds: nats a held-out row, RMSE at those rows, and any curves on `GRID`."""

    nll: np.ndarray
    rmse: np.ndarray
    curves: np.ndarray


def true_pdf(density: str, x: np.ndarray) -> np.ndarray:
    truth = MarronWand(density).truth
    return norm.pdf(x[:, None], truth.centres[:, 0], truth.widths[:, 0]) @ truth.weights


def held_out(density: str, count: int, seed: int) -> np.ndarray:
    truth, rng = MarronWand(density).truth, stream(seed, "held out")
    component = rng.choice(len(truth.weights), count, p=truth.weights)
    return rng.normal(truth.centres[component, 0], truth.widths[component, 0])


def scores(
    name: str, density: str, rows: int, seeds: int, tested: int, drawn: bool = False
) -> Scores:
    """A seed gives every spec the same training rows and the same `tested` held-out rows."""
    nll, rmse, curves = [], [], []
    for seed in range(seeds):
        model = tdl.solve(varied(name, seed, density=density, rows=rows)).density
        x = held_out(density, tested, seed)
        logs = model.logpdf(x)
        nll.append(-logs.mean())
        rmse.append(np.sqrt(np.mean((np.exp(logs) - true_pdf(density, x)) ** 2)))
        if drawn:
            curves.append(model.pdf(GRID))
    return Scores(np.array(nll), np.array(rmse), np.array(curves))


def run_table(seeds: int) -> dict[str, tuple[Scores, Scores]]:
    """The hyperkernel and KDE at the paper's parameters, by density."""
    found = {}
    for density in PUBLISHED:
        name = f"ganti-{density.replace('_', '-')}"
        found[density] = tuple(
            scores(spec, density, PAPER_ROWS, seeds, PAPER_ROWS, drawn=True)
            for spec in (name, f"{name}-kde")
        )
    return found


def run_survey(
    densities: Sequence[str], rows: int, seeds: Mapping[str, int]
) -> dict[str, dict[str, Scores]]:
    """By density: `kde`, and each of `RIVALS` on its number of `seeds`."""
    seeds = {"kde": max(seeds.values()), **seeds}
    return {
        density: {
            model: scores(f"ganti-{model}", density, rows, count, TEST_ROWS)
            for model, count in seeds.items()
        }
        for density in densities
    }


def against_kde(own: Mapping[str, Scores], rival: str) -> tuple[np.ndarray, np.ndarray]:
    """On each shared draw: the rival's NLL less KDE's, and its RMSE over KDE's."""
    theirs, kde = own[rival], own["kde"]
    shared = len(theirs.nll)
    return theirs.nll - kde.nll[:shared], theirs.rmse / kde.rmse[:shared]


def print_paper_table(found: Mapping[str, tuple[Scores, Scores]]) -> None:
    rows = []
    for measure, unit, form in (("nll", PAPER_UNIT, ".2f"), ("rmse", 1, ".3f")):
        for density, pair in found.items():
            ours, kde = (unit * getattr(own, measure) for own in pair)
            paper = PUBLISHED[density][measure]
            rows.append(
                [
                    f"{_title(density)}, {measure.upper()}",
                    " / ".join(map(str, paper)),
                    spread(ours, form),
                    spread(kde, form),
                    f"{np.mean(ours < kde):.0%}",
                    f"{np.mean(kde - ours >= paper[1] - paper[0]):.0%}",
                ]
            )
    header = ["", "paper: hyperkernel / KDE", "hyperkernel", "KDE", "won", "by the paper's margin"]
    entropies = ", ".join(f"{_title(d)} {PAPER_UNIT * _entropy(d):.2f}" for d in found)
    print_titled(f"Table 1: median (quartiles) of {len(ours)} draws", header, rows)
    print(f"The true densities' own expected NLL, in that unit: {entropies}\n")


def print_survey(rows: int, found: Mapping[str, Mapping[str, Scores]]) -> None:
    def line(title: str, group: Sequence[Mapping[str, Scores]]) -> list[str]:
        nll = [f"{np.median([own['kde'].nll for own in group]):.3f}"]
        rmse = [f"{np.median([own['kde'].rmse for own in group]):.3f}"]
        for rival in RIVALS:
            excess, ratio = np.hstack([against_kde(own, rival) for own in group])
            nll.append(f"{np.median(excess):+.3f} ({np.mean(excess < 0):.0%})")
            rmse.append(f"{np.median(ratio):.2f} ({np.mean(ratio < 1):.0%})")
        return [title, *nll, *rmse]

    first = next(iter(found.values()))
    draws = ", ".join(f"{len(first[rival].nll)} {rival}" for rival in RIVALS)
    print_titled(
        f"{rows} rows: medians (share of draws won against KDE). Draws of each density: {draws}",
        [f"{rows} rows", "KDE's NLL", *RIVALS, "KDE's RMSE", *(f"{r} / KDE" for r in RIVALS)],
        [*(line(_title(d), [own]) for d, own in found.items()), line("all", [*found.values()])],
    )


def paper_picture(found: Mapping[str, tuple[Scores, Scores]]) -> Figure:
    figure = Figure((9.5, 5.4), layout="constrained")
    panels = figure.subplots(2, len(found), sharex=True, sharey="col")
    for (one, many), (density, pair) in zip(panels.T, found.items(), strict=True):
        for axes in (one, many):
            axes.plot(GRID, true_pdf(density, GRID), c=GREY, lw=1, label="true density")
        for own, label, color, dash in zip(
            pair, ("hyperkernel", "KDE"), (BLUE, RED), ("-", "--"), strict=True
        ):
            one.plot(GRID, own.curves[0], c=color, ls=dash, label=label)
            band(many, GRID, own.curves, color, ls=dash)
        one.set_title(_title(density))
        many.set(xlabel="x", ylim=(0, None))
    panels[0, 0].set_ylabel("density: seed 0")
    panels[1, 0].set_ylabel(f"density: {len(own.curves)} draws")
    return figure


def survey_picture(surveys: Mapping[int, Mapping[str, Mapping[str, Scores]]]) -> Figure:
    figure = Figure((9.5, 5.2), layout="constrained")
    panels = figure.subplots(1, 2 * len(surveys), sharey=True).reshape(-1, 2)
    for pair, (rows, found) in zip(panels, surveys.items(), strict=True):
        places = np.arange(len(found))
        for shift, (rival, color) in zip((-0.17, 0.17), RIVALS.items(), strict=True):
            compared = np.array([against_kde(own, rival) for own in found.values()])
            for axes, values in zip(pair, compared.swapaxes(0, 1), strict=True):
                low, middle, high = np.percentile(values, [25, 50, 75], axis=1)
                label = f"{rival} hyperkernel: median and quartiles"
                errors = [middle - low, high - middle]
                axes.errorbar(middle, places + shift, xerr=errors, fmt=".", c=color, label=label)
        for axes, level, label in zip(
            pair, (0, 1), ("NLL less KDE's", "RMSE over KDE's"), strict=True
        ):
            axes.axvline(level, c=GREY, lw=0.8)
            axes.grid(axis="y", c="#eeeeee")
            axes.set(title=f"{rows} rows", xlabel=f"{label}\n(left is better)")
    panels[0, 0].set_yticks(places, map(_title, found))
    panels[0, 0].invert_yaxis()
    return figure


def _entropy(density: str) -> float:
    return float(-np.log(true_pdf(density, held_out(density, 200_000, 0))).mean())


def _title(density: str) -> str:
    return density.replace("_", " ")
