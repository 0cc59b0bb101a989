"""From a spec to a density and its report."""

import html
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from tdl.arrays import Floats
from tdl.convex.backend import Backend
from tdl.density import Density
from tdl.fitting import correcting
from tdl.fitting.drawing import Counted, draw_all
from tdl.fitting.fit import Fit, fit
from tdl.fitting.plan import make_plan, table_of
from tdl.fitting.tuning import Tuning, tune
from tdl.language.spec import Call, Spec
from tdl.output import write_atomically
from tdl.parsing import parse_backend, read_spec
from tdl.progress import step
from tdl.report.summary import summarise, unasked_classes
from tdl.report.terminal import report_text

DEFAULT_BACKEND = "native"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A density, and the report on it. `print` gives the report as one screen of text.

    Example:
        >>> import tdl
        >>> result = tdl.solve(tdl.parse("model kde"), data={"x": [1.2, 3.4, 2.2, 5.1]})
        >>> result.report["rows"], len(result.density.weights)
        (4, 4)
    """

    density: Density
    fit: Fit
    unasked: Mapping[str, Counted]
    tuning: Tuning | None
    backend: str
    seconds: float

    @cached_property
    def report(self) -> dict[str, Any]:
        """What `tdl solve --json` prints. The errors are measured when it is first read."""
        began = time.perf_counter()
        with step("measuring the error"):
            report = summarise(self.fit, self.unasked, self.tuning, self.backend)
        measuring = time.perf_counter() - began
        report["seconds"] |= {"report": measuring, "total": self.seconds + measuring}
        return report

    @cached_property
    def row_weights(self) -> Floats:
        """A weight for each input row, in order, which meet the facts and add to the population."""
        return correcting.row_weights(self.fit.plan, parse_backend(DEFAULT_BACKEND))

    def page(self) -> str:
        """The report as one self-contained HTML page, with plots and costlier baselines."""
        from tdl.report.page import render_page

        return render_page(self.report, self.fit, self.unasked)

    def save_page(self, path: str | PathLike[str]) -> None:
        """Write `page`. If that fails, a file that was there is untouched."""
        write_atomically(path, self.page().encode())

    def __str__(self) -> str:
        return report_text(self.report)

    def __repr__(self) -> str:
        return f"<Result: {self.fit.solution.status}, {self.density!r}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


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
            with step("tuning"):
                spec, tuning = tune(spec, table, solver, client)
        plan = correcting.corrected_plan(make_plan(spec, table), solver)
        drawn, unasked, checks = draw_all(plan, unasked_classes(plan), checked=True)
    fitted = fit(plan, drawn, solver, checks)
    density = Density(fitted.mixture, fitted.about)
    result = Result(density, fitted, unasked, tuning, solver.name, time.perf_counter() - began)
    if plan.correction and not (table.domain or table.scan):
        # Found now, while the input is sure to be there.
        _ = result.row_weights
    return result


def row_weights(
    spec: Spec | str | PathLike[str], *, data: Any = None, weights: Any = None
) -> Floats:
    """`solve(...).row_weights`, without the time that fitting a density takes.

    Example:
        >>> import tdl
        >>> spec = tdl.parse("population 100\\nknown P(sex = F) = 0.5")
        >>> tdl.row_weights(spec, data={"sex": ["F", "M", "M"]}).round(3).tolist()
        [50.0, 25.0, 25.0]
    """
    spec = (spec if isinstance(spec, Spec) else read_spec(spec)).candidates()[0][1]
    if isinstance(data, str | PathLike):
        spec, data = reading(spec, data), None
    plan = make_plan(spec, table_of(spec, data, weights))
    return correcting.row_weights(plan, parse_backend(DEFAULT_BACKEND))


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
    from tdl.table.cluster import connect

    return connect(scheduler)
