"""The accuracy of a model that was fitted to other models' rows, and so has their errors too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tdl.accuracy.cases import Cases, GroupCases
from tdl.accuracy.comparison import Comparison
from tdl.accuracy.scales import (
    ALONE,
    FEATURES,
    GIVEN,
    JOINT,
    LARGE,
    LEVEL,
    MEAN,
    MISFIT,
    OBLIQUE,
    SLOPE,
    Accuracy,
    kinds_of,
)
from tdl.arrays import Floats

# A sample's half-width, in standard errors, at the level to which the checks are calibrated.
_SAMPLE_WIDTH = 2.1


def of_sample(like: Accuracy, rows: float) -> Accuracy:
    """The accuracy of a plain sample of so many rows, which stand for those of another's table.

    A share's error is then the same at any size. A mean's is its group's spread over the root of
    its rows, whose features are scaled by 1.2 and 0.6.
    """
    blank = Accuracy.blank(like.observations, like.misfits.shape[1])
    places = [FEATURES[MEAN].index(name) for name in ("rows", "spread")]
    blank.kind_slopes(MEAN)[places] = -0.5 / 0.6, 1 / 1.2
    offset = np.log(_SAMPLE_WIDTH * np.sqrt(like.observations / rows))
    return replace(blank, offsets=np.full_like(blank.offsets, offset))


def inherited(
    own: Accuracy, checks: Comparison, parents: Sequence[tuple[float, Accuracy]]
) -> Accuracy:
    """`own` is against the rows that were fitted, of which each parent's had a share.

    The parents' errors add up, as models of like tables err alike. The fit's own error is taken
    to be independent of those. The result has the usual form, so that it can be inherited again.
    """
    total = sum(share for share, _ in parents)
    # A query may lie wholly within the parents' rows, however few of all the rows those are.
    parents = [(share / np.sqrt(total), accuracy) for share, accuracy in parents]
    found = replace(
        own, offsets=own.offsets.copy(), slopes=own.slopes.copy(), misfits=own.misfits.copy()
    )
    for kind, cases in _batches(checks).items():
        _compose(found, kind, cases, [(1.0, own), *parents])
    typical = np.hypot(np.exp(own.typical), sum(share * np.exp(x.typical) for share, x in parents))
    return replace(
        found,
        typical=np.where(own.typical > LEVEL.least, LEVEL.rounded(np.log(typical)), own.typical),
    )


def widened(parent: Accuracy, share: float, own: Accuracy, checks: Comparison) -> Accuracy:
    """The parent's, once a `share` of its rows are replaced by a fit with its `own` errors."""
    offsets = parent.offsets.copy()
    for kind, cases in _batches(checks).items():
        ratios = _widths(own, kind, cases) / _widths(parent, kind, cases, share)
        offsets[kind] += np.log1p(np.mean(ratios**2)) / 2
    return replace(parent, offsets=LEVEL.rounded(offsets + LEVEL.step / 2))


def _batches(checks: Comparison) -> dict[int, Cases | GroupCases]:
    """The checks of each kind that has any."""
    kinds = kinds_of(checks.shares)
    batches: dict[int, Cases | GroupCases] = {
        kind: checks.shares.take(np.flatnonzero(kinds == kind)) for kind in (ALONE, JOINT, GIVEN)
    }
    batches |= {OBLIQUE: checks.oblique, MEAN: checks.means}
    return {kind: cases for kind, cases in batches.items() if len(cases.rows(1))}


def _compose(
    found: Accuracy, kind: int, cases: Cases | GroupCases, sources: Sequence[tuple[float, Accuracy]]
) -> None:
    """Slopes and misfits are averaged by who adds most, and the offsets then match the widths."""
    widths = np.array([share * _widths(accuracy, kind, cases) for share, accuracy in sources])
    target = np.hypot(widths[0], widths[1:].sum(axis=0))
    blame = (
        widths * np.vstack([widths[0], *[widths[1:].sum(axis=0)] * len(widths[1:])]) / target**2
    ).mean(axis=1)
    found.kind_slopes(kind)[:] = SLOPE.rounded(blame @ [x.kind_slopes(kind) for _, x in sources])
    if kind in (ALONE, JOINT, MEAN):
        found.kind_misfits(kind)[:] = MISFIT.rounded(
            blame @ [x.kind_misfits(kind) for _, x in sources]
        )
    short, large = (
        np.log(target / _widths(found, kind, cases)),
        cases.rows(found.observations) >= LARGE,
    )
    shifts = [short[own].mean() if own.any() else short.max() for own in (~large, large)]
    found.offsets[kind] = LEVEL.rounded(found.offsets[kind] + shifts)


def _widths(accuracy: Accuracy, kind: int, cases: Cases | GroupCases, base: float = 1) -> Floats:
    """Half-widths, as angles or in deviations, within a condition whose mass is `base`."""
    if isinstance(cases, Cases):
        return accuracy.angles(replace(cases, base=base * cases.base), oblique=kind == OBLIQUE)
    groups = replace(cases.groups, share=base * cases.groups.share)
    return accuracy.deviations(replace(cases, groups=groups))
