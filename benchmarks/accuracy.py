"""The accuracy of `tailored_mixture` beside its peers.

python benchmarks/accuracy.py [PART ...] [--tables NAME ...] [--nltcs FILE]
"""

import argparse
import itertools

import numpy as np
import pandas as pd
import peers
import tables
from printing import geometric_mean, print_row, print_table
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from workloads import BoxQueries, HalfspaceQueries, asked

import tdl

SIZE = 8192
# A table of fewer rows cannot fill the size unless states may describe single rows.
SMALL = 8000


def fit(spec, frame):
    return tdl.solve(tdl.parse(spec), data=frame).density


def workload(frame, boxes=4000, halfspaces=1000):
    queries = [BoxQueries.draw(frame, boxes), HalfspaceQueries.draw(frame, halfspaces)]
    return [(own, own.counted(frame.to_numpy())) for own in queries]


def budget(names, options):
    """Mean absolute error at 8 KB, in thousandths."""
    errors = []
    for name in names:
        frame = tables.load(name)
        rivals, row = peers.all_peers(frame.to_numpy(), SIZE), {"table": name, "rows": len(frame)}
        model = f"model tailored_mixture(size=8 KB, min_rows={1 if len(frame) < SMALL else 5})"
        for kind, (queries, truth) in zip(("boxes", "halfspaces"), workload(frame), strict=True):
            density = fit(f"touchstone t = {kind}\n{model}", frame)
            assert len(density.to_bytes()) <= SIZE
            answers = {peer: rival.answer(queries) for peer, rival in rivals.items()}
            answers["tdl"] = asked(density, queries)
            own = {key: 1000 * np.abs(found - truth).mean() for key, found in answers.items()}
            row |= {f"{kind}: {key}": error for key, error in own.items()}
            row[f"{kind}: expert's ratio"] = own["expert"] / own["tdl"]
        errors.append(row)
        print_row(row.values())
    means = {key: geometric_mean(row[key] for row in errors) for key in errors[0] if "ratio" in key}
    print_table([*errors, {"table": "geometric mean", **means}])


def likelihood(names, options):
    """Held-out log likelihood of `minimize nll`, less each peer's, in nats a row."""
    results = []
    for name, rows in itertools.product([*names, 2, 5], (500, 4000)):
        frame = tables.clusters(8000, name) if isinstance(name, int) else tables.load(name)
        if len(frame) < 1.25 * rows:
            continue
        rng = np.random.default_rng(0)
        values = rng.permutation(peers.detied(frame.to_numpy(), rng))
        values = (values - values[:rows].mean(axis=0)) / values[:rows].std(axis=0)
        train, test = values[:rows], values[rows : rows + 2000]
        folds = np.array_split(np.arange(rows), 5)[: 5 if rows < 1000 else 1]

        def validated(width, train=train, folds=folds):
            fits = ((KernelDensity(bandwidth=width).fit(np.delete(train, f, 0)), f) for f in folds)
            return sum(kde.score(train[fold]) for kde, fold in fits)

        kde = KernelDensity(bandwidth=max(np.geomspace(0.04, 1, 12), key=validated)).fit(train)
        sizes = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
        mixtures = (
            GaussianMixture(k, covariance_type="diag", random_state=0).fit(train) for k in sizes
        )
        mixture = min(mixtures, key=lambda model, train=train: model.bic(train))
        ours = fit("minimize nll", train).logpdf(test).mean()
        results.append(
            {
                "table": f"clusters in {name} columns" if isinstance(name, int) else name,
                "rows": rows,
                "over KDE": ours - kde.score(test) / len(test),
                "over BIC mixture": ours - mixture.score(test),
            }
        )
    print_table(results)


def samples(names, options):
    """The default spec on 500 rows: its error against the whole table, over that of counting."""
    results = []
    for name in [*names, 2, 5]:
        frame = tables.clusters(200_000, name) if isinstance(name, int) else tables.load(name)
        if len(frame) < 5000:
            continue
        asks, errors = workload(frame, 1000, 200), np.zeros((2, 2))
        for seed in range(4):
            sample = frame.sample(500, random_state=seed)
            density = fit("", sample)
            for kind, (queries, truth) in enumerate(asks):
                answers = asked(density, queries), queries.counted(sample.to_numpy())
                errors[kind] += np.abs(answers - truth).mean(axis=1)
        label = f"clusters in {name} columns" if isinstance(name, int) else name
        results.append(
            dict(
                zip(
                    ("table", "boxes", "halfspaces"),
                    (label, *errors[:, 0] / errors[:, 1]),
                    strict=True,
                )
            )
        )
    print_table(results)


def bernoulli_mixture(values, count, seed):
    """EM to convergence. Returns the likelihood, the weights and each component's chances."""
    rows, repeats = np.unique(values, axis=0, return_counts=True)
    shares = np.random.default_rng(seed).dirichlet(np.ones(count), len(rows))
    for _ in range(600):
        mass = shares * repeats[:, None]
        weights = mass.sum(axis=0) / len(values)
        chances = (mass.T @ rows + 0.01) / (mass.sum(axis=0)[:, None] + 0.02)
        logs = rows @ np.log(chances).T + (1 - rows) @ np.log1p(-chances).T + np.log(weights)
        total = logsumexp(logs, axis=1)
        shares = np.exp(logs - total[:, None])
    return total @ repeats, weights, chances


def marginals(names, options):
    """A table of 0s and 1s: the error on every cell of order 1 to 4, in thousandths."""
    if options.nltcs is None:
        return print("skipped: name the table with --nltcs")
    frame = pd.read_csv(options.nltcs)
    values, columns = frame.to_numpy(), np.array(frame.columns)
    _, weights, chances = max(
        (bernoulli_mixture(values, 30, s) for s in range(3)), key=lambda f: f[0]
    )
    density = fit(
        "touchstone t = marginals(order=1..4)\nmodel tailored_mixture(components=30)", frame
    )
    results = []
    for order in range(1, 5):
        cells, texts, truth, theirs = (
            np.array(list(itertools.product((0, 1), repeat=order))),
            [],
            [],
            [],
        )
        for chosen in map(list, itertools.combinations(range(len(columns)), order)):
            truth.append(
                np.bincount(values[:, chosen] @ 2 ** np.arange(order)[::-1], minlength=len(cells))
            )
            theirs.append(np.abs(1 - cells[:, None] - chances[:, chosen]).prod(axis=2) @ weights)
            texts += [
                " and ".join(map("`{}` = {}".format, columns[chosen], cell)) for cell in cells
            ]
        answers = np.array([np.concatenate(theirs), density.ask(f"P({text})" for text in texts)])
        em, ours = 1000 * np.abs(answers - np.concatenate(truth) / len(values)).mean(axis=1)
        results.append(
            {"order": order, "cells": len(texts), "EM": em, "tdl": ours, "ratio": em / ours}
        )
    table = pd.DataFrame(results)
    for label, weight in (("orders alike", None), ("cells alike", table["cells"])):
        em, ours = np.average(table[["EM", "tdl"]], axis=0, weights=weight)
        results.append({"order": label, "EM": em, "tdl": ours, "ratio": em / ours})
    return print_table(results)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (budget, likelihood, samples, marginals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--tables", nargs="+", default=[*tables.TUNING, *tables.UNSEEN])
    parser.add_argument("--nltcs", help="a CSV file of the NLTCS training rows")
    options = parser.parse_args()
    for part in options.parts:
        print(f"\n{parts[part].__doc__}\n")
        parts[part](options.tables, options)
