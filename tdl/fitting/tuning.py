"""Settling `tune(...)` by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tdl.arrays import Ints
from tdl.convex.backend import Backend, is_thread_safe
from tdl.errors import InfeasibleError, SolverError, SpecError, TdlError
from tdl.fitting.correcting import corrected_plan
from tdl.fitting.drawing import draw_all, stream
from tdl.fitting.fit import fit
from tdl.fitting.plan import make_plan
from tdl.language.spec import Spec
from tdl.model.scoring import log_density
from tdl.plugin.contracts import sample_rows
from tdl.progress import announce, log, minor_steps
from tdl.table.table import Table
from tdl.threads import blocks, cores, in_parallel, serial_blas

FOLDS = 5
MOST_ROWS = 50_000
_POINTS = 2**16


@dataclass(frozen=True)
class Tuning:
    """`scores` pairs each candidate's values with its held-out `measure`, or None if it failed."""

    measure: str
    folds: int
    scores: tuple[tuple[dict[str, Any], float | None], ...]
    chosen: dict[str, Any]


def tune(spec: Spec, table: Table, backend: Backend, client: Any = None) -> tuple[Spec, Tuning]:
    """The candidate with the least held-out loss. With `client`, a Dask cluster does the fits.

    The loss is the mean absolute error of the touchstones, or the likelihood if there are none.
    """
    rng, candidates = stream(spec.seed, "tune"), spec.candidates()
    table = table.take(sample_rows(table, MOST_ROWS, rng))
    if len(table.values) < 3:
        raise SpecError("`tune` needs at least 3 rows")
    folds = np.array_split(rng.permutation(len(table.values)), min(FOLDS, len(table.values)))
    by_likelihood = not make_plan(candidates[0][1], table).touchstones
    jobs = [(candidate, fold) for _, candidate in candidates for fold in folds]
    results = _each(
        partial(_held_out, table, backend, by_likelihood), jobs, client, is_thread_safe(backend)
    )
    scores = [
        None if any(isinstance(loss, TdlError) for loss in own) else float(np.sum(own))
        for own in (results[part] for part in blocks(len(results), len(folds)))
    ]
    if all(score is None for score in scores):
        raise next(loss for loss in reversed(results) if isinstance(loss, TdlError))
    best = int(np.nanargmin(np.minimum(np.array(scores, float), 1e300)))
    listed = tuple((choice, score) for (choice, _), score in zip(candidates, scores, strict=True))
    measure = "nll" if by_likelihood else "mean absolute error"
    for choice, score in listed:
        log(f"{choice}: " + ("failed" if score is None else f"{measure} {score:.4g}"))
    return candidates[best][1], Tuning(measure, len(folds), listed, candidates[best][0])


def _each(work: Callable[[Any], Any], jobs: list[Any], client: Any, threads: bool) -> list[Any]:
    if client is not None:
        from tdl.table.cluster import on_workers

        announce("tuning on the cluster")
        return list(on_workers(client, partial(_numbered, work), jobs))
    results: list[Any] = []
    with serial_blas():
        for part in blocks(len(jobs), max(2 * cores(), len(jobs) // 20)):
            announce("tuning", part.start / len(jobs))
            results += in_parallel(work, jobs[part]) if threads else map(work, jobs[part])
    return results


def _numbered(work: Callable[[Any], Any], number: int, job: Any) -> Any:
    return work(job)


def _held_out(
    table: Table, backend: Backend, by_likelihood: bool, job: tuple[Spec, Ints]
) -> float | TdlError:
    """One fold's loss, times its share of the table; or why this candidate cannot be fitted."""
    spec, fold = job
    plan = make_plan(spec, table.take(np.setdiff1d(np.arange(len(table.values)), fold)))
    try:
        with minor_steps():
            plan = corrected_plan(plan, backend)
            drawn = draw_all(plan, {})[0]
            mixture = fit(plan, drawn, backend).mixture
    except (InfeasibleError, SolverError) as error:
        return error
    test, share = table.take(fold), float(table.shares[fold].sum())
    if by_likelihood:
        return -share * float(test.shares @ log_density(mixture, test.values))
    functions = [own.functions for own in (d.fresh or d.train for d in drawn.values())]
    pairs = zip(functions, test.means(functions), strict=True)
    return share * float(
        np.mean([np.abs(f.integrate(mixture, _POINTS)[0] - y).mean() for f, y in pairs])
    )
