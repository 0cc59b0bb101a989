"""Section 6 of Shawe-Taylor & Dolia: a few labels, and a boundary in a slab of little mass."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from paper_output import print_titled, spread
from paper_specs import written
from sklearn.svm import SVC

import tdl

# The second Gaussian's centre, and whether the label is the Gaussian or else the sign of x3.
CASES = {
    "the paper's Gaussians": ((1, 2), True),
    "twice as far apart": ((2, 4), True),
    "as far, with labels that ignore them": ((2, 4), False),
}
COLUMNS, UNLABELLED, LABELLED, TESTED = 10, 500, 10, 5000
HALF_WIDTH, LABEL_WEIGHT = 1.0, 0.1
PENALTIES = np.geomspace(1e-3, 1e3, 13)

Masses = Callable[[np.ndarray, np.ndarray], np.ndarray]


def classifier(masses: Masses, centre: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The unit normal of a plane through `centre`, for labels y of -1 and 1, by random search.

    It minimises the mass within HALF_WIDTH of the plane, plus the labelled rows' hinge loss.
    """
    rng, best = np.random.default_rng(0), y @ (x - centre)
    for reach in np.geomspace(0.3, 0.03, 15):
        tries = best / np.linalg.norm(best) + reach * rng.standard_normal((40, len(centre)))
        tries = np.vstack([best, tries])
        tries /= np.linalg.norm(tries, axis=1, keepdims=True)
        hinge = np.maximum(0, HALF_WIDTH - y * (tries @ (x - centre).T)).mean(axis=1)
        best = tries[np.argmin(masses(tries, tries @ centre) + LABEL_WEIGHT * hinge)]
    return best


def density_masses(density: tdl.Density, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    names = [column.name for column in density.columns]
    sums = [" ".join(f"{c:+f} * {n}" for c, n in zip(w, names, strict=True)) for w in normals]
    upper, lower = (
        density.ask([f"P({text} <= {b + side:f})" for text, b in zip(sums, offsets, strict=True)])
        for side in (HALF_WIDTH, -HALF_WIDTH)
    )
    return np.subtract(upper, lower)


def row_masses(rows: np.ndarray, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.mean(np.abs(rows @ normals.T - offsets) < HALF_WIDTH, axis=0)


def labelled_rows(case: str, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Equally many rows of each label."""
    second, clustered = CASES[case]
    x, y = rng.standard_normal((count, COLUMNS)), np.resize([-1, 1], count)
    x[:, :2] += np.outer(y > 0 if clustered else rng.random(count) < 0.5, second)
    if not clustered:
        x[:, 2] = y * np.abs(x[:, 2])
    return x, y


def errors(case: str, seed: int) -> dict[str, float]:
    """Each classifier's share of wrong labels on fresh rows."""
    rng = np.random.default_rng(seed)
    (x, y), (rows, _), (test, truth) = (
        labelled_rows(case, count, rng) for count in (LABELLED, UNLABELLED, TESTED)
    )
    density = tdl.solve(replace(written("shawe-taylor-slabs"), seed=seed), data=rows).density
    means = np.array(density.ask([f"mean({column.name})" for column in density.columns]))
    svms = [SVC(kernel="linear", C=penalty).fit(x, y) for penalty in PENALTIES]

    def wrong(normal: np.ndarray, centre: np.ndarray) -> float:
        return float(np.mean(np.sign((test - centre) @ normal) != truth))

    centre = rows.mean(axis=0)
    return {
        "SVM": min(1 - svm.score(test, truth) for svm in svms),
        "SVM, centred": min(wrong(svm.coef_[0], centre) for svm in svms),
        "slab, density": wrong(classifier(partial(density_masses, density), means, x, y), means),
        "slab, rows": wrong(classifier(partial(row_masses, rows), centre, x, y), centre),
    }


def print_errors(seeds: int) -> None:
    lines = []
    for case in CASES:
        found = [errors(case, seed) for seed in range(seeds)]
        shares = {name: np.array([each[name] for each in found]) for name in found[0]}
        won = np.mean(shares["slab, density"] < shares["SVM"])
        lines.append([case, *(spread(100 * own, ".1f") for own in shares.values()), f"{won:.0%}"])
    print_titled(
        f"Test error in percent: median (quartiles) of {seeds} seeds",
        ["data", *shares, "density beats SVM"],
        lines,
    )
