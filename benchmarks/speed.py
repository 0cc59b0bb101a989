"""Time and memory, beside the fastest peer in the same run. Prints the tables of docs/speed.md.

OMP_NUM_THREADS=1 python benchmarks/speed.py [PART ...]
python benchmarks/speed.py large [--rows 100000000]
"""

import argparse
import json
import tempfile
import warnings
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import solvers
import tables
from measuring import call, compared, process
from printing import print_table
from scipy.stats import gaussian_kde
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import tdl

SUMMARY = "touchstone t = boxes\nmodel tailored_mixture(size=8 KB)"
PENGUINS = Path(__file__).parents[1] / "specs" / "penguins.csv"
SKLEARN_FIT = """
import sys, pandas, sklearn.mixture
rows = pandas.read_csv(sys.argv[1]).select_dtypes("number").dropna()
model = sklearn.mixture.GaussianMixture(int(sys.argv[2]), covariance_type="diag", random_state=0)
model.fit((rows - rows.mean()) / rows.std())
"""
PANDAS_READ = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def solve(spec, data=None):
    return tdl.solve(tdl.parse(spec), data=data)


def solve_file(folder, spec, repeats=1):
    """`tdl solve`, whose value is the report."""
    (folder / "job.tdl").write_text(spec)
    arguments = ("solve", folder / "job.tdl", "--json", "-o", folder / "job.tdlm")
    run = process("-m", "tdl", *arguments, repeats=repeats)
    return replace(run, value=json.loads(run.value))


def fresh(run):
    return next(iter(run.value["touchstones"].values()))["fresh"]


@cache
def flights():
    frame = tables.load("flights").sample(300_000, random_state=0)
    return frame, solve(SUMMARY, frame).density


@cache
def models():
    """Each model's name, 100,000 of its rows, it, and scikit-learn's of as many components."""
    smooth, found = tables.clusters(100_000, 6), []
    for count in (10, 100):
        density = solve(f"model tailored_mixture(components={count})", smooth[:20_000]).density
        found.append(("clusters", smooth.to_numpy(), density))
    found.append(("flights at 8 KB", flights()[0][:100_000].to_numpy(), flights()[1]))

    def with_rival(name, values, density):
        count = sum(density.view.mixture.components.states)
        rival = GaussianMixture(count, covariance_type="diag", max_iter=1, random_state=0)
        return f"{name}, {count} states", values, density, rival.fit(values[:5000])

    return [with_rival(*model) for model in found]


def convex(folder, options):
    """The papers' problems, against general solvers on their literal forms."""
    yield from solvers.equation_12()
    yield from solvers.hyperkernel_48()


def backends(folder, options):
    """The other backends, against their own solvers on the literal problem."""
    yield from solvers.general_backends()


def kernels(folder, options):
    """`tdl solve` with the papers' families on many rows."""

    def row(job, run, accuracy):
        return {"job": job, "seconds": run.seconds, "MB": run.megabytes, "accuracy": accuracy}

    spec = "touchstone t = halfspaces(count=400)\nmodel sv_mixture\nminimize norm + 3 * abs(t)"
    for columns in (2, 10):
        for rows in (10_000, 100_000):
            tables.clusters(rows, columns).to_parquet(folder / "rows.parquet")
            run = solve_file(folder, f'data "rows.parquet"\n{spec}')
            yield row(f"`sv_mixture`, {rows:,} by {columns}", run, f"{fresh(run):.2g}")
    for columns in (1, 2, 5):
        train, test = tables.clusters(5000, columns), tables.clusters(5000, columns, seed=1)
        train.to_parquet(folder / "rows.parquet")
        run = solve_file(folder, 'data "rows.parquet"\nmodel hyperkernel')
        ours, kde = tdl.load(folder / "job.tdlm"), solve("model kde", train).density
        lead = np.mean(ours.logpdf(test) - kde.logpdf(test))
        yield row(f"`hyperkernel`, 5,000 by {columns}", run, f"{lead:+.3f}")


def scoring(folder, options):
    """`logpdf` and `sample`, against the fastest exact peer."""
    for name, values, density, rival in models():
        theirs = {"scikit-learn": call(partial(rival.score_samples, values), 5)}
        yield compared(f"`logpdf`, {name}", call(partial(density.logpdf, values), 5), theirs)
    for name, _, density, rival in models():
        theirs = {"scikit-learn": call(partial(rival.sample, 10**6), 5)}
        yield compared(f"`sample`, {name}", call(partial(density.sample, 10**6), 5), theirs)
    for family, columns in (("kde", 1), ("kde", 2), ("kde", 5), ("sv_mixture", 2)):
        train, test = (tables.clusters(5000, columns, seed).to_numpy() for seed in (0, 1))
        result = solve(f"model {family}(bandwidth=0.3, standardize=false)", train)
        weights = result.fit.solution.weights
        rows, weights = train[weights > 0], weights[weights > 0]
        exact = KernelDensity(bandwidth=0.3).fit(rows, sample_weight=weights)
        rivals = {
            "SciPy": call(partial(gaussian_kde(rows.T, weights=weights).pdf, test.T), 1),
            "scikit-learn": call(partial(exact.score_samples, test), 1),
            "statsmodels": call(
                partial(KDEMultivariate(rows, "c" * columns, [0.3] * columns).pdf, test), 1
            ),
        }
        ours = call(partial(result.density.logpdf, test))
        assert np.median(np.abs(ours.value - rivals["scikit-learn"].value)) < 1e-6
        yield compared(f"`logpdf`, `{family}` of {len(rows):,} by {columns}", ours, rivals)


def fitting(folder, options):
    """`tdl solve` with no options, against scikit-learn's mixture of as many components."""
    ours = solve_file(folder, f'data "{PENGUINS}"', repeats=5)
    theirs = process("-c", SKLEARN_FIT, PENGUINS, str(ours.value["components"]), repeats=5)
    yield compared("penguins", ours, {"scikit-learn": theirs})


def report(folder, options):
    """The report on a default fit to 1,000 rows of many columns."""
    for columns in (100, 500):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(1000, 1)) + rng.normal(size=(1000, columns)))
        fit = call(partial(solve, "", frame.add_prefix("c")), 1)
        own = call(partial(getattr, fit.value, "report"), 1).seconds
        share = f"{own / fit.seconds:.0%}"
        yield {"columns": columns, "fit": fit.seconds, "report": own, "report / fit": share}


def commands(folder, options):
    """The other commands, on penguins and on 300,000 flights."""
    flights()[0].to_csv(folder / "flights.csv", index=False)
    jobs = {}
    for table, density in ((PENGUINS, None), (folder / "flights.csv", flights()[1])):
        (spec := folder / f"{table.stem}.tdl").write_text(f'data "{table}"')
        density, model = density or tdl.solve(spec).density, spec.with_suffix(".tdlm")
        density.save(model)
        pair, picture = [column.name for column in density.columns[2:4]], folder / "plot.png"
        runs = {
            "`init`": ("init", table),
            "`check`": ("check", spec),
            "`show`": ("show", model),
            "`score`": ("score", model, table),
            "`sample -n 10`": ("sample", model, "-n", "10"),
            "`sample -n 1000000`": ("sample", model, "-n", "1000000"),
            "`plot`, two columns": ("plot", model, *pair, "--data", table, "-o", picture),
            "`plot`, all": ("plot", model, "-o", picture),
        }
        runs = {job: ("-m", "tdl", *arguments) for job, arguments in runs.items()}
        runs["Reading the table with pandas"] = ("-c", PANDAS_READ, table)
        for job, arguments in runs.items():
            run = process(*arguments, repeats=2)
            own = {table.stem: run.seconds, f"{table.stem}, MB": run.megabytes}
            jobs.setdefault(job, {"command": job}).update(own)
    yield from jobs.values()


def large(folder, options):
    """`tdl solve` for 8 KB of boxes, on Parquet files of 4 columns."""
    path, spec = folder / "large.parquet", f'data "large.parquet"\n{SUMMARY}'
    schema = pa.Table.from_pandas(tables.clusters(10, 4).astype(np.float32)).schema
    for millions in (m for m in (1, 10, 100) if m * 10**6 <= options.rows):
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for seed in range(millions):
                rows = tables.clusters(10**6, 4, seed).astype(np.float32)
                writer.write_table(pa.Table.from_pandas(rows))
        run = solve_file(folder, spec)
        yield {
            "rows": millions * 10**6,
            "wall seconds": run.wall,
            "CPU seconds": run.seconds,
            "MB": run.megabytes,
            "fresh error": f"{fresh(run):.2g}",
        }


if __name__ == "__main__":
    usual = (convex, backends, kernels, scoring, fitting, report, commands)
    parts = {part.__name__: part for part in (*usual, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1], help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=10**8, help="the most rows of `large`")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|statsmodels|pandas")
    # Compiles the loops, which later runs load from numba's cache.
    solve("model tailored_mixture(size=1 KB)", tables.clusters(20_000, 3)).report  # noqa: B018
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            print(f"{parts[part].__doc__}\n")
            print_table(parts[part](Path(scratch), options))
