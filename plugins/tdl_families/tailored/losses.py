"""The slope of a goal's loss, in a form that compiled loops can use."""

from typing import Any, NamedTuple

import numpy as np

from tdl.api import Floats, Goal, Ints, compiled, inlined
from tdl_families.tailored.gaussian import F

# An absolute loss is quadratic within this of its target.
KNEE = 3e-4
# The deviance of a mean grows only in proportion past this many standard errors, at no more than
# `_MANY` rows, so that one group whose values hardly differ cannot rule the descent.
_ROBUST, _MANY = 3.0, 10_000


class Loss(NamedTuple):
    """A loss of each function's value v, whose slope is scale * sign(r) * min(size, ceiling).

    r = v - target, and size = max(|r| - epsilon, 0) / (knee + growth * v).
    """

    targets: Floats
    scale: Floats
    knee: Floats
    growth: Floats
    ceiling: Floats
    epsilon: float


def loss_of(goal: Goal, presence: Floats | float, knee: float = KNEE) -> Loss:
    """The goal's loss, for functions with this `presence` in a batch."""
    knees, growth = np.full(len(goal.targets), 0.5), np.zeros(len(goal.targets))
    if goal.power == 1:
        # Where a function weighs more than most, its error is expected to be smaller.
        knees = knee * np.minimum(1, np.sqrt(goal.scale.min() / goal.scale))
    ceiling = np.full(len(knees), 1.0 if goal.power == 1 else np.inf)
    if goal.poisson is not None:
        assert goal.variances is not None
        errors = np.sqrt(goal.variances * max(2 * goal.smoothing, 1 / _MANY))
        ceiling = np.where(goal.poisson, ceiling, 2 * _ROBUST * errors)
        knees[goal.poisson], growth[goal.poisson] = goal.smoothing / 2, 0.5
    targets, scale = goal.targets.astype(float), goal.scale / presence
    return Loss(targets, scale, knees, growth, ceiling, float(goal.epsilon))


@inlined
def slope_of(loss: Loss, function: int, value: Any) -> Any:
    residual = value - loss.targets[function]
    width = loss.knee[function] + loss.growth[function] * max(value, 0.0)
    size = min(max(abs(residual) - loss.epsilon, 0.0) / width, loss.ceiling[function])
    return F(loss.scale[function] * (size if residual > 0 else -size))


@compiled
def slopes(loss: Loss, functions: Ints, values: Floats) -> Floats:
    out = np.empty(len(values), F)
    for place in range(len(values)):
        out[place] = slope_of(loss, functions[place], values[place])
    return out
