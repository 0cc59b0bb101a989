"""Learning the scale of a model's errors, and calibrating it by split conformal prediction.

One part of the checks fits a quantile regression of the log error (Koenker & Bassett, 1978). The
rest set its offsets: the ceil((n + 1) * level)-th least of their n residuals, so that a new check
has at least that chance of a smaller one (Lei et al., 2018).
"""

import math
from dataclasses import replace

import numpy as np

from tdl.accuracy.cases import Cases, GroupCases, angle
from tdl.accuracy.comparison import Comparison
from tdl.accuracy.scales import (
    ALONE,
    GIVEN,
    JOINT,
    LARGE,
    LEVEL,
    MEAN,
    MISFIT,
    OBLIQUE,
    SLOPE,
    Accuracy,
    blended,
    kinds_of,
)
from tdl.arrays import Floats

# Over the 95% that is promised, since users' queries are not drawn as the checks are.
COVERAGE = 0.96
_QUANTILE, _STEPS, _RIDGE = 0.92, 120, 0.5
# Errors below these tell nothing more: of a share, in its sampling errors, and of a mean.
_LEAST_SHARE, _LEAST_MEAN = 0.01, 2e-5


def calibrate(comparison: Comparison, observations: float) -> Accuracy:
    """The accuracy that these checks show, with every number as it will be saved."""
    shares, true = comparison.shares, comparison.table.share[comparison.events]
    accuracy = Accuracy.blank(observations, shares.reach.shape[1])

    def learn_shares(kind: int, cases: Cases, true: Floats) -> None:
        errors = np.abs(angle(cases.share) - angle(true)) * np.sqrt(observations * cases.base)
        _learn(accuracy, kind, cases, errors + _LEAST_SHARE)

    for kind in (ALONE, JOINT, GIVEN):
        own = np.flatnonzero(kinds_of(shares) == kind)
        learn_shares(kind, shares.take(own), true[own])
    learn_shares(OBLIQUE, comparison.oblique, comparison.oblique_shares)
    errors = comparison.mean_errors(comparison.values)
    _learn(accuracy, MEAN, comparison.means, errors + _LEAST_MEAN)

    rows, relative = comparison.count_errors(shares.share, observations)
    sizes = observations * comparison.table.size[comparison.groups]
    judged = relative[rows >= LARGE], relative[(rows >= 10) & (rows < LARGE)], errors[sizes >= 30]
    typical = [math.log(np.median(own) + 1e-7) if len(own) else LEVEL.least for own in judged]
    offsets = LEVEL.rounded(accuracy.offsets + LEVEL.step / 2)
    return replace(accuracy, typical=LEVEL.rounded(np.array(typical)), offsets=offsets)


def _learn(accuracy: Accuracy, kind: int, cases: Cases | GroupCases, errors: Floats) -> None:
    """Fill in one kind's numbers. With too few checks they stay blank."""
    logs, fitted = np.log(errors), np.arange(len(errors)) % 2 == 0
    if (~fitted).sum() * (1 - COVERAGE) < 1:
        return
    features, blame = accuracy.design(kind, cases)
    if kind == GIVEN:
        # Conditional shares take their misfits from joint events.
        logs, blame = logs - blended(blame, accuracy.kind_misfits(kind)), 0 * blame
    slopes, misfits = _regression(features[fitted], blame[fitted], logs[fitted])
    accuracy.kind_slopes(kind)[:] = slopes
    if blame.any():
        accuracy.kind_misfits(kind)[:] = misfits
    residuals = logs - features @ slopes - blended(blame, misfits)
    large, pooled = cases.rows(accuracy.observations) >= LARGE, _conformal(residuals[~fitted])
    for size, own in enumerate((~large, large)):
        offset = _conformal(residuals[own & ~fitted])
        # A size with too few checks must be wider than all that it has, and than the other size.
        wide = max(pooled + math.log(1.5), residuals[own].max(initial=-math.inf))
        accuracy.offsets[kind, size] = offset if math.isfinite(offset) else wide


def _conformal(residuals: Floats) -> float:
    rank = math.ceil((len(residuals) + 1) * COVERAGE)
    return float(np.sort(residuals)[rank - 1]) if rank <= len(residuals) else math.inf


def _regression(features: Floats, blame: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Slopes and misfits, on their grids, that lower the pinball loss plus a ridge.

    The descent is Adam's (Kingma & Ba, 2015). Near the end the slopes are rounded and held, so
    that the misfits make up for the rounding.
    """
    count, spreads = features.shape[1], np.maximum(features.std(axis=0), 0.3)
    design = np.column_stack([(features - features.mean(axis=0)) / spreads, np.ones(len(logs))])
    point = np.r_[np.zeros(count), np.quantile(logs, _QUANTILE), np.zeros(blame.shape[1])]
    linear, misfits = point[: count + 1], point[count + 1 :]
    first, second = np.zeros((2, len(point)))
    for step in range(1, _STEPS + 1):
        blend = blended(blame, misfits)
        # The loss's corner is rounded off, which steadies the descent.
        slope = 0.5 - _QUANTILE + 0.5 * np.tanh(3 * (design @ linear + blend - logs))
        by_misfit = (slope * np.exp(-blend)) @ blame * np.exp(misfits) + _RIDGE * misfits
        gradient = np.r_[slope @ design, by_misfit]
        gradient[:count] += _RIDGE * 4 * linear[:count] / spreads**2
        first, second = 0.7 * first + 0.3 * gradient, 0.95 * second + 0.05 * gradient**2
        move = first / np.sqrt(second / (1 - 0.95**step) + 1e-12) * 0.2 * (1.02 - step / _STEPS)
        move[:count] *= step <= 0.7 * _STEPS
        point -= move
        if step >= 0.7 * _STEPS:
            linear[:count] = SLOPE.rounded(linear[:count] / spreads) * spreads
    # A column that no check named is taken to be as bad as the worst that was.
    misfits[~blame.any(axis=0)] = misfits.max()
    return SLOPE.rounded(linear[:count] / spreads), MISFIT.rounded(misfits)
