"""The report as one HTML file that needs nothing else."""

import base64
import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from tdl import printing
from tdl.arrays import Floats
from tdl.density import Density
from tdl.fitting.drawing import Counted, stream
from tdl.fitting.fit import Fit
from tdl.plotting import MOST_ROWS, figure, rendered
from tdl.progress import announce
from tdl.report import wording
from tdl.report.baselines import gaussian_baselines
from tdl.report.touchstones import beaten_by
from tdl.table.table import Table
from tdl.version import __version__

MOST_SINGLES, MOST_PAIRS = 12, 3


def render_page(report: Mapping[str, Any], fit: Fit, unasked: Mapping[str, Counted]) -> str:
    environment = Environment(
        loader=PackageLoader("tdl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printing.printable(value) if type(value) is str else value,
    )
    environment.filters.update(
        number=printing.number, error=wording.error, counted=printing.counted
    )
    return environment.get_template("page.html").render(
        report=_with_gaussians(report, fit, unasked),
        pictures=_pictures(fit),
        wording=wording,
        version=__version__,
    )


def _with_gaussians(
    report: Mapping[str, Any], fit: Fit, unasked: Mapping[str, Counted]
) -> dict[str, Any]:
    """A copy of the report with the baselines that are too slow to fit for every solve."""
    fuller = copy.deepcopy(dict(report))
    judged = [(fuller["touchstones"][name], d.fresh or d.train) for name, d in fit.drawn.items()]
    judged += [(fuller["unasked"][name], counted) for name, counted in unasked.items()]
    if not (report["baselines"] and judged):
        return fuller
    announce("fitting baselines")
    rng = stream(fit.plan.spec.seed, "gaussians")
    for baseline in gaussian_baselines(fit.plan.table, report["bytes"], rng):
        fuller["baselines"][baseline.name] = baseline.detail
        for entry, counted in judged:
            if (error := wording.judged_error(entry)) is not None:
                entry["baselines"][baseline.name] = baseline.error(counted)
                entry["beaten_by"] = beaten_by(error, entry["baselines"])
    return fuller


def _pictures(fit: Fit) -> list[dict[str, Any]]:
    """Each column by itself, and then the pairs that depend on each other most."""
    table, view = fit.plan.table, Density(fit.mixture, fit.about).view
    rows = None if table.domain else _representative(table)
    names = [column.name for column in table.columns[:MOST_SINGLES]]
    pairs = [[names[first], names[second]] for first, second in _closest_pairs(table)]
    subjects = [*([name] for name in names), *pairs]
    pictures = []
    for done, columns in enumerate(subjects):
        announce("drawing", done / len(subjects))
        picture = figure(view, fit.about, columns, rows)
        picture.set_size_inches((4.2, 2.9) if len(columns) == 1 else (5, 3.6))
        picture.set_dpi(150)
        png = base64.b64encode(rendered(picture, "png")).decode()
        pictures.append({"columns": columns, "png": png})
    return pictures


def _representative(table: Table) -> Floats:
    if table.weights is None:
        return table.values
    return table.values[
        np.random.default_rng(0).choice(len(table.values), MOST_ROWS, p=table.shares)
    ]


def _closest_pairs(table: Table) -> list[tuple[int, int]]:
    """By the size of their rank correlation, and with no column twice."""
    values = table.values[:: 1 + len(table.values) // 5000, :MOST_SINGLES]
    ranks = np.array([np.searchsorted(np.sort(cells), cells) for cells in values.T], float)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    strengths = np.triu(np.abs(ranks @ ranks.T), 1)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < MOST_PAIRS and strengths.any():
        first, second = divmod(int(strengths.argmax()), len(strengths))
        pairs.append((first, second))
        strengths[[first, second]] = strengths[:, [first, second]] = 0
    return pairs
