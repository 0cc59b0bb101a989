"""Compiled values and gradients, in float32, vectorised over the components.

`natural` and `gradient` have a state's rows. The gradient is with respect to the weights, the
centres in units of their widths, the log widths, and the masses.
"""

from typing import Any, NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.jit import compiled, inlined

F = np.float32
_TINY = F(1e-18)


class Layout(NamedTuple):
    """Boxes in latent scores. Each `*_starts` array says where an item's run in the next begins.

    A clause's factor is gate * (constant + sum of sign * Phi(edge)) + the sum of its states. Its
    `centre` row is 0 if it has no Gaussian, and its `gate` row 0 if the column has no gaps. An
    edge whose sign is 0 stands for the density at that point.
    """

    box_starts: Ints
    clause_starts: Ints
    centre: Ints
    gate: Ints
    constant: Floats
    edge_starts: Ints
    edges: Floats
    signs: Floats
    state_starts: Ints
    states: Ints
    numeric: int
    widest: int


class Shape(NamedTuple):
    """A loss whose slope is scale * sign(r) * min(max(|r| - epsilon, 0) / knee, ceiling)."""

    targets: Floats
    scale: Floats
    knee: Floats
    epsilon: float
    ceiling: float


@inlined
def _slope(shape: Shape, function: int, value: Any) -> Any:
    residual = value - shape.targets[function]
    size = min(max(abs(residual) - shape.epsilon, 0.0) / shape.knee[function], shape.ceiling)
    return F(shape.scale[function] * (size if residual > 0 else -size))


@inlined
def _bell(z: Any) -> Any:
    """The standard Gaussian density to 4e-6 of itself, and never under 2e-17."""
    y = min(z * z, F(75)) * F(-0.72134752)
    whole = np.rint(y)
    r = y - whole
    series = F(0.398942) + r * (
        F(0.27651596) + r * (F(0.09584498) + r * (F(0.02230755) + r * F(0.0038179)))
    )
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@inlined
def _mills(z: Any) -> Any:
    """P(Z > |z|) over the density: Abramowitz & Stegun 26.2.17."""
    t = F(1) / (F(1) + F(0.2316419) * abs(z))
    return t * (
        F(0.31938153)
        + t * (F(-0.356563782) + t * (F(1.781477937) + t * (F(-1.821255978) + t * F(1.330274429))))
    )


@compiled
def slopes(shape: Shape, values: Floats) -> Floats:
    out = np.empty(len(values), F)
    for function in range(len(values)):
        out[function] = _slope(shape, function, values[function])
    return out


@compiled
def _factor(layout: Layout, clause: int, natural: Floats, sharpness: Floats, work: Floats) -> None:
    """Fill `work` with the factor, its Gaussian part, and that part's two derivatives."""
    factor, part, by_centre, by_width = work[0], work[1], work[2], work[3]
    count, row = natural.shape[1], layout.centre[clause]
    constant = layout.constant[clause]
    # Whole units gather in `factor` and tails in `part`, so that a far tail is not rounded away.
    for k in range(count):
        factor[k] = constant
        part[k] = by_centre[k] = by_width[k] = 0
    if row:
        centre, sharp = natural[row], sharpness[row - 1]
        for e in range(layout.edge_starts[clause], layout.edge_starts[clause + 1]):
            edge, sign = layout.edges[e], layout.signs[e]
            if sign == 0:
                for k in range(count):
                    z = (edge - centre[k]) * sharp[k]
                    height = _bell(z) * sharp[k]
                    part[k] += height
                    by_centre[k] += height * z
                    by_width[k] += height * (z * z - F(1))
            else:
                for k in range(count):
                    z = (edge - centre[k]) * sharp[k]
                    height = sign * _bell(z)
                    tail = height * _mills(z)
                    factor[k] += sign if z > 0 else F(0)
                    part[k] += -tail if z > 0 else tail
                    by_centre[k] -= height
                    by_width[k] -= height * z
        for k in range(count):
            part[k] = factor[k] = max(factor[k] + part[k], _TINY)
        if layout.gate[clause]:
            gate = natural[layout.gate[clause]]
            for k in range(count):
                factor[k] *= gate[k]
                by_centre[k] *= gate[k]
                by_width[k] *= gate[k]
    for s in range(layout.state_starts[clause], layout.state_starts[clause + 1]):
        mass = natural[layout.states[s]]
        for k in range(count):
            factor[k] += mass[k]


@compiled
def _push(layout: Layout, clause: int, joint: Floats, work: Floats, gradient: Floats) -> None:
    """Add one clause's gradient, where `joint` is the loss's slope times each whole product."""
    others, part, by_centre, by_width = work[0], work[1], work[2], work[3]
    count, row = len(joint), layout.centre[clause]
    for k in range(count):
        others[k] = joint[k] / max(others[k], F(1e-30))
    if row:
        centre, width = gradient[row], gradient[row + layout.numeric]
        for k in range(count):
            centre[k] += others[k] * by_centre[k]
        for k in range(count):
            width[k] += others[k] * by_width[k]
        if layout.gate[clause]:
            gate = gradient[layout.gate[clause]]
            for k in range(count):
                gate[k] += others[k] * part[k]
    for s in range(layout.state_starts[clause], layout.state_starts[clause + 1]):
        mass = gradient[layout.states[s]]
        for k in range(count):
            mass[k] += others[k]


@compiled
def _product(
    layout: Layout, box: int, natural: Floats, sharpness: Floats, work: Floats, joint: Floats
) -> float:
    """The box's mass. `joint` becomes each component's share of it, and `work` its factors."""
    count, first, mass = len(joint), layout.clause_starts[box], 1.0
    for k in range(count):
        joint[k] = natural[0, k]
    for clause in range(first, layout.clause_starts[box + 1]):
        _factor(layout, clause, natural, sharpness, work[clause - first])
        factor, total = work[clause - first, 0], F(1e-30)
        for k in range(count):
            joint[k] *= factor[k]
            total += joint[k]
        inverse = F(1) / total
        for k in range(count):
            share = joint[k] * inverse
            joint[k] = share if share > F(1e-12) else F(0)
        mass *= float(total)
    return mass


@compiled
def box_gradient(
    layout: Layout, shape: Shape, batch: Ints, natural: Floats, sharpness: Floats, gradient: Floats
) -> None:
    """Add the gradient of a batch of functions' losses; without targets, of minus their logs.

    The row of the weights gets the gradient times the weights.
    """
    work = np.empty((layout.widest, 4, natural.shape[1]), F)
    joint = np.empty(natural.shape[1], F)
    for function in batch:
        first, last = (
            np.int64(layout.box_starts[function]),
            np.int64(layout.box_starts[function + 1]),
        )
        value = mass = 0.0
        for box in range(first, last):
            mass = _product(layout, box, natural, sharpness, work, joint)
            value += mass
        for box in range(last - 1, first - 1, -1):
            if box != last - 1:
                mass = _product(layout, box, natural, sharpness, work, joint)
            slope = (
                F(_slope(shape, function, value) * mass)
                if len(shape.targets)
                else F(-shape.scale[function])
            )
            for k in range(len(joint)):
                joint[k] *= slope
                gradient[0, k] += joint[k]
            start = layout.clause_starts[box]
            for clause in range(start, layout.clause_starts[box + 1]):
                _push(layout, clause, joint, work[clause - start], gradient)


@compiled
def halfspace_gradient(
    shape: Shape,
    thresholds: Floats,
    per: int,
    batch: Ints,
    weights: Floats,
    means: Floats,
    variances: Floats,
    by_weight: Floats,
) -> None:
    """Replace the batch's (directions, components) means and variances by their gradients."""
    count = len(weights)
    sharp, shares, heights = np.empty(count, F), np.empty(count, F), np.empty(count, F)
    by_mean, by_variance = np.empty(count, F), np.empty(count, F)
    for place, direction in enumerate(batch):
        mean, variance = means[place], variances[place]
        for k in range(count):
            sharp[k] = F(1) / np.sqrt(variance[k])
            by_mean[k] = by_variance[k] = 0
        for function in range(direction * per, min((direction + 1) * per, len(thresholds))):
            threshold, value = thresholds[function], F(0)
            for k in range(count):
                z = (threshold - mean[k]) * sharp[k]
                heights[k] = _bell(z) * weights[k]
                tail = heights[k] * _mills(z)
                shares[k] = weights[k] - tail if z > 0 else tail
                value += shares[k]
            slope = _slope(shape, function, value)
            for k in range(count):
                by_weight[k] += slope * shares[k]
                by_mean[k] -= slope * heights[k]
                by_variance[k] -= slope * heights[k] * (threshold - mean[k])
        for k in range(count):
            mean[k] = by_mean[k] * sharp[k]
            variance[k] = by_variance[k] * sharp[k] * sharp[k] * sharp[k] * F(0.5)


@compiled
def interpolate(tables: Floats, across: Floats, down: Floats, out: Floats) -> None:
    """The value and both slopes of each column's two tables: (3, 2, columns, components)."""
    for j in range(across.shape[0]):
        for k in range(across.shape[1]):
            a, d = (
                min(int(across[j, k]), tables.shape[1] - 2),
                min(int(down[j, k]), tables.shape[2] - 2),
            )
            s, t = across[j, k] - a, down[j, k] - d
            for m in range(2):
                near = tables[j, a, d, m] + t * (tables[j, a, d + 1, m] - tables[j, a, d, m])
                far = tables[j, a + 1, d, m] + t * (
                    tables[j, a + 1, d + 1, m] - tables[j, a + 1, d, m]
                )
                left = tables[j, a, d, m] + s * (tables[j, a + 1, d, m] - tables[j, a, d, m])
                right = tables[j, a, d + 1, m] + s * (
                    tables[j, a + 1, d + 1, m] - tables[j, a, d + 1, m]
                )
                out[0, m, j, k] = near + s * (far - near)
                out[1, m, j, k] = far - near
                out[2, m, j, k] = right - left
