"""Synthetic problems of each shape that the families produce, and the literal cvxpy oracle."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from tdl.convex.problem import Band, Likelihood, Loss, Problem, Quadratic


def uniform(size):
    return np.full(size, 1 / size)


def gaussian(left, right, width):
    return np.exp(cdist(left, right, "sqeuclidean") / (-2 * width**2))


def two_clusters(rows, columns, rng):
    return rng.standard_normal((rows, columns)) + 2.0 * rng.integers(2, size=(rows, 1))


def halfspaces(points, centres, width, count, rng):
    """Each kernel's mass in halfspaces through the points, and the share of the points there."""
    directions = rng.standard_normal((count, points.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    offsets = np.sum(directions * points[rng.integers(len(points), size=count)], axis=1)[:, None]
    matrix = ndtr((offsets - directions @ centres.T) / width)
    return matrix, (directions @ points.T <= offsets).mean(axis=1)


def support_vectors(
    rows=60, columns=2, functions=30, width=0.5, seed=0, *, epsilon=0.0, power=1, coefficient=3.0
):
    """Equation 12: the norm and one loss, on kernels at the rows."""
    rng = np.random.default_rng(seed)
    points = two_clusters(rows, columns, rng)
    matrix, target = halfspaces(points, points, width, functions, rng)

    def block(some, others):
        return gaussian(points if some is None else points[some], points[others], width)

    loss = Loss(matrix, target, np.full(functions, coefficient / functions), epsilon, power)
    return Problem(uniform(rows), Quadratic(block), (loss,))


def banded(problem, within):
    """Equation 13: the first loss of `problem` as a band."""
    loss = problem.losses[0]
    band = Band(loss.matrix, loss.target - within, loss.target + within)
    return replace(problem, losses=problem.losses[1:], bands=(band,))


def capped(problem, nu):
    return replace(problem, cap=uniform(len(problem.start)) / nu)


def likelihood_of(points, centres, width, total=1.0):
    logs = cdist(points, centres, "sqeuclidean") / (-2 * width**2)
    return Likelihood(np.exp(logs - logs.max(axis=1, keepdims=True)), total * uniform(len(points)))


def hyperkernel(rows=16, candidates=136, columns=1, width=0.2, seed=0):
    """A likelihood and a small norm, on kernels at midpoints."""
    rng = np.random.default_rng(seed)
    points = two_clusters(rows, columns, rng)
    centres = points[rng.integers(rows, size=(2, candidates))].mean(axis=0)

    def block(some, others):
        return 0.01 * gaussian(centres if some is None else centres[some], centres[others], width)

    likelihood = likelihood_of(points, centres, width)
    return Problem(uniform(candidates), Quadratic(block), likelihood=likelihood)


def tailored(functions=2000, components=20, rows=300, seed=0, relative=False):
    """Many absolute residuals that start near 5e-4, and a little likelihood."""
    rng = np.random.default_rng(seed)
    centres = two_clusters(components, 6, rng)
    start = rng.dirichlet(np.full(components, 3.0))
    points = centres[rng.choice(components, rows, p=start)] + 0.4 * rng.standard_normal((rows, 6))
    matrix, _ = halfspaces(points[:200], centres, 0.4, functions, rng)
    matrix *= matrix[rng.permutation(functions)]
    target = matrix @ (start * np.exp(0.03 * rng.standard_normal(components)))
    target *= np.sum(matrix @ start) / target.sum()
    target += 1e-3 * np.sqrt(target) * rng.laplace(size=functions)
    scale = uniform(functions) / (np.maximum(target, 1e-3) if relative else 1.0)
    likelihood = likelihood_of(points, centres, 0.4, 0.002)
    return Problem(start, losses=(Loss(matrix, target, scale),), likelihood=likelihood, warm=True)


def categorical(functions=5000, cells=12, components=20, seed=0):
    """Random sets of a few cells, which repeat, and most of which can be fitted exactly."""
    rng = np.random.default_rng(seed)
    masses = rng.dirichlet(np.full(cells, 0.1), components).T
    start = rng.dirichlet(np.full(components, 3.0))
    shares = masses @ rng.dirichlet(500 * start)
    sets = rng.random((functions, cells)) < 0.3 * rng.random((functions, 1))
    loss = Loss(sets @ masses, sets @ shares, uniform(functions))
    counts = 0.002 * rng.dirichlet(np.ones(cells))
    likelihood = Likelihood(masses / masses.max(axis=1, keepdims=True), counts)
    return Problem(start, losses=(loss,), likelihood=likelihood, warm=True)


def totals(rows=400, variables=4, levels=5, within=0.0, seed=0):
    """Raking: every level's share of each variable, so the rows are redundant."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((rows, 1))
    cells = (levels * ndtr(0.5 * hidden + 0.8 * rng.standard_normal((rows, variables)))).astype(int)
    cells += levels * np.arange(variables)
    matrix = sparse.csr_array(
        (np.ones(cells.size), (cells.ravel(), np.repeat(np.arange(rows), variables))),
        shape=(variables * levels, rows),
    )
    truth = np.exp(0.6 * hidden[:, 0] + 0.3 * rng.standard_normal(rows))
    target = matrix @ (truth / truth.sum())
    band = Band(matrix, target - within, target + within)
    return Problem(uniform(rows), divergence=1.0, bands=(band,))


def literal(problem):
    """The optimal weights and objective of the problem as it is written, by Clarabel."""
    import cvxpy as cp

    size = len(problem.start)
    weights = cp.Variable(size, nonneg=True)
    objective = problem.constant + 0 * cp.sum(weights)
    constraints = [cp.sum(weights) == 1]
    if problem.quadratic:
        whole = problem.quadratic.block(None, np.arange(size))
        objective += cp.quad_form(weights, cp.psd_wrap(whole))
    for loss in problem.losses:
        excess = cp.pos(cp.abs(loss.matrix @ weights - loss.target) - loss.epsilon)
        objective += loss.scale @ (excess if loss.power == 1 else cp.square(excess))
    if problem.likelihood:
        objective -= problem.likelihood.scale @ cp.log(problem.likelihood.matrix @ weights)
    if problem.divergence:
        objective += problem.divergence * cp.sum(cp.rel_entr(weights, problem.start))
    if problem.cap is not None:
        constraints.append(weights <= problem.cap)
    for band in problem.bands:
        values = band.matrix @ weights
        constraints += [values >= np.maximum(band.low, -9), values <= np.minimum(band.high, 9)]
    programme = cp.Problem(cp.Minimize(objective), constraints)
    with warnings.catch_warnings():
        # Clarabel warns when it falls just short of tolerances as tight as these.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        programme.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return weights.value, programme.value
