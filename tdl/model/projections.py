"""The mean and variance of a linear form of the columns, under each component."""

from collections.abc import Callable, Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.model.categorical import Categorical
from tdl.model.components import Components
from tdl.model.rules import Lookup, Sum


def projections(
    components: Components, positions: Sequence[int], directions: Floats
) -> tuple[Floats, Floats, Floats]:
    """The Gaussians that approximate `directions @ x[positions]` where all are present.

    Returns (directions, components) means and variances, and each component's chance that
    all are present. An `Order` is left out.
    """
    slopes = dict(zip(positions, directions.T, strict=True))
    for rule in components.rules:
        if isinstance(rule, Sum) and rule.positions[2] in slopes:
            shared = slopes.pop(rule.positions[2])
            slopes |= {p: slopes.get(p, 0.0) + shared for p in rule.positions[:2]}
    means, variances = ([np.zeros((len(directions), k)) for k in components.states] for _ in "mv")
    present = [np.ones(count) for count in components.states]

    def add(node: int, mean: Floats, variance: Floats, chance: Floats) -> None:
        means[node] += mean
        variances[node] += variance
        present[node] *= chance

    for rule in components.rules:
        if isinstance(rule, Lookup) and (own := [p for p in rule.positions if p in slopes]):
            cells = rule.combinations[:, [rule.positions.index(p) for p in own]]
            sums = np.array([slopes.pop(p) for p in own]).T @ np.nan_to_num(cells).T
            key, whole = components.factors[rule.positions[0]], ~np.isnan(cells).any(axis=1)
            assert isinstance(key, Categorical)
            add(
                components.homes[rule.positions[0]],
                *_mixed(key.expect, sums, 0 * sums, np.asarray(whole, float)),
            )
    for number in range(len(components.nodes) - 1, -1, -1):
        node = components.nodes[number]
        if own := [p for p in node.positions if p in slopes]:
            factors, lines = (
                [components.numeric(p) for p in own],
                np.array([slopes[p] for p in own]),
            )
            mean, variance = np.array([f.gaussian_moments for f in factors]).swapaxes(0, 1)
            chance = np.prod([1 - f.missing for f in factors if f.missing is not None], axis=0)
            add(number, lines.T @ mean, lines.T**2 @ variance, np.asarray(chance))
        if number:
            moments = means[number], variances[number], present[number]
            add(node.parent, *_mixed(node.table.expect, *moments))
    return means[0], variances[0], present[0]


def _mixed(
    expect: Callable[[Floats], Floats], means: Floats, variances: Floats, present: Floats
) -> tuple[Floats, Floats, Floats]:
    """A parent's moments from its outcomes', by the law of total variance."""
    chance, centre = expect(present[None])[0], means.mean(axis=1, keepdims=True)
    scale, offsets = 1 / np.maximum(chance, 1e-300), means - centre
    mean = expect(offsets * present) * scale
    square = expect((variances + offsets**2) * present) * scale
    return centre + mean, np.maximum(square - mean**2, 0), chance
