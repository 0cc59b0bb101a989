"""From a spec to a density and its report."""

import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tdl.density import Density
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import Fit, fit
from tdl.fitting.plan import make_plan, table_of
from tdl.fitting.tuning import tune
from tdl.language.spec import Call, Spec
from tdl.parsing import parse_backend, read_spec
from tdl.problem.backend import Backend
from tdl.report.summary import summarise, unasked_classes

DEFAULT_BACKEND = "native"


@dataclass(frozen=True, eq=False)
class Result:
    """A density, and the `report` on it that `tdl solve --json` prints."""

    density: Density
    report: dict[str, Any]
    fit: Fit = field(repr=False)


def solve(
    spec: Spec | str | PathLike[str],
    *,
    backend: str | Backend = DEFAULT_BACKEND,
    data: Any = None,
    weights: Any = None,
    scheduler: str | None = None,
) -> Result:
    """Fit the density that a spec, or the file that holds one, describes.

    `data` is a table or a file to use in place of the spec's, and `weights` are its rows'.
    `scheduler` is the address of a Dask cluster, which then reads the files and tunes.
    """
    began = time.perf_counter()
    spec = spec if isinstance(spec, Spec) else read_spec(spec)
    solver: Backend = parse_backend(backend) if isinstance(backend, str) else backend
    if isinstance(data, str | PathLike):
        spec, data = reading(spec, data), None
    with _cluster(scheduler) as client:
        table, tuning = table_of(spec, data, weights, client), None
        if spec.tunes:
            spec, tuning = tune(spec, table, parse_backend(DEFAULT_BACKEND), client)
        plan = make_plan(spec, table)
        drawn, unasked = draw_all(plan, unasked_classes(plan))
    fitted = fit(plan, drawn, solver)
    density = Density(fitted.mixture, fitted.about)
    report = summarise(fitted, unasked, tuning, solver.name)
    report["seconds"]["total"] = time.perf_counter() - began
    return Result(density, report, fitted)


def reading(spec: Spec, path: str | PathLike[str]) -> Spec:
    """The spec with another file as its data, read with the same options."""
    options = dict(spec.data.options) if spec.data and spec.data.name == "table" else {}
    return replace(spec, data=Call("table", {**options, "path": Path(path).absolute()}))


def input_files(spec: Spec) -> list[Path]:
    """Every path or glob that the spec reads."""
    calls = filter(None, [spec.data, spec.model, *spec.touchstones.values()])
    options = (value for call in calls for value in call.options.values())
    return [*(x for x in options if isinstance(x, Path)), *(file.path for file in spec.fact_files)]


def _cluster(scheduler: str | None) -> Any:
    if scheduler is None:
        return nullcontext()
    from tdl.data.cluster import connect

    return connect(scheduler)
