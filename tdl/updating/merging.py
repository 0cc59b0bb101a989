"""One model from several, or from a model and new rows: a fit to rows that stand for them all."""

import re
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tdl.accuracy.comparison import Comparison
from tdl.accuracy.scales import Accuracy
from tdl.errors import InputError, SpecError, TdlWarning
from tdl.fitting.correcting import corrected_plan
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import Fit, fit
from tdl.fitting.plan import make_plan
from tdl.format import storage
from tdl.format.about import About
from tdl.language.spec import Call, Spec
from tdl.model.mixture import Mixture
from tdl.options import BYTE_UNITS, ByteSize
from tdl.plugin.loading import registry
from tdl.progress import step
from tdl.query.folding import reaches
from tdl.query.view import View
from tdl.schema.names import find_name
from tdl.table.scales import check_magnitudes
from tdl.table.table import Table
from tdl.updating import parts as reading
from tdl.updating.inheritance import inherited, of_sample, widened
from tdl.updating.parts import Model, Part
from tdl.updating.uniting import united

# The rows that are drawn from a model for each that it was fitted to, and the fewest.
_OVERSAMPLING, _LEAST_DRAWN = 32, 2000
_UNCOUNTED_ROWS, _LEAST_ROWS = 5000, 300


def merged(
    models: Sequence[Model],
    size: int | str | None = None,
    spec: Spec | None = None,
    new: Sequence[Part] = (),
) -> tuple[Mixture, About]:
    """The models, with any `new` rows, refitted by any `spec`."""
    widest = max((model.view.columns for model in models), key=len)
    for model in models:
        if not model.whole().about.rows:
            raise InputError(f"{model.name} was fitted to no rows, so it has none to add up")
        for column in widest:
            find_name(column.name, [own.name for own in model.view.columns], model.name)
    spec = _sized(spec or Spec(), _bytes(size), max(model.about.size for model in models))
    with step("drawing the models' rows"):
        names = [*(model.name for model in models), *["the new rows"] * len(new)]
        parts = united([*_drawn(models), *new], names)
    for note in (note for part in new for note in part.notes):
        warnings.warn(note, TdlWarning, stacklevel=3)
    if any(part.modelled and not part.accuracy for part in parts):
        message = "there are no intervals, as a model is from an older release and has none"
        warnings.warn(message, TdlWarning, stacklevel=3)
    return _fitted(parts, spec, partial(_of_all, parts))


def refitted(model: Model, given: tuple[str, ...], measured: bool) -> tuple[Mixture, About]:
    """The same density of just the shown columns, fitted to rows that are drawn from it.

    It is still `given` these of its conditions, and if `measured` it still has its intervals.
    """
    old, view = model.about, model.view
    # A model of no rows, or given an exact value, is fitted as if it had some.
    rows = round(old.rows * model.share) if old.rows and old.share else _UNCOUNTED_ROWS
    rows = max(rows, _LEAST_ROWS)
    part = reading.drawn(model, min(_OVERSAMPLING * rows, reading.most_rows(len(view.shown))))
    part = replace(part, rows=rows, observations=rows, population=1.0)

    def described(fitted: Fit) -> About:
        accuracy = old.accuracy if measured else None
        # The new mixture has only rows in the conditions, so it cannot tell how narrow they are.
        accuracy = accuracy and accuracy.marginal(view.shown, reaches(view.mixture, view.condition))
        if accuracy and fitted.about.accuracy and fitted.comparison:
            own = _with_noise(fitted.about.accuracy, fitted.comparison, [part])
            accuracy = widened(accuracy, model.share, own, fitted.comparison)
        # The fit lets a few rows stray out of the conditions, and the counts must not lose those.
        mass = View.of(fitted.mixture, given).mass()
        share = min(model.share / mass, 1.0)
        population = old.population * (model.share / (share * mass) if share else 1)
        return replace(
            fitted.about,
            rows=old.rows,
            population=population,
            share=share,
            given=given,
            accuracy=accuracy,
        )

    return _fitted(united([part], [model.name]), _sized(Spec(), None, old.size), described)


def _bytes(size: int | str | None) -> int | None:
    if size is None:
        return None
    written = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *([KMG]?)I?B?", str(size).strip().upper())
    if not written or (count := int(float(written[1]) * BYTE_UNITS[f"{written[2]}B"])) < 1:
        raise InputError(f"{size!r} is not a size", hint='write one such as 8192 or "8 KB"')
    return count


def _sized(spec: Spec, size: int | None, inherited: int) -> Spec:
    """A size that is given comes first, then the spec's, and then the largest model's."""
    if not isinstance(spec, Spec):
        raise InputError("a spec must be what tdl.parse gives")
    if spec.tunes:
        raise SpecError("a spec that merges or updates cannot `tune`", hint="write the values in")
    model = spec.model or Call("tailored_mixture")
    sized = hasattr(registry().create("family", model), "size")
    if size is not None and not sized:
        raise SpecError(f"{model.name} has no `size`", model.span)
    if sized and (size := size or model.options.get("size") or inherited):
        model = replace(model, options={**model.options, "size": ByteSize(size)})
    return replace(spec, model=model)


def _drawn(models: Sequence[Model]) -> list[Part]:
    """Each draw has a seed of its own, so that the errors of a chain of updates do not line up."""
    columns, found = models[0].view.columns, []
    each = reading.most_rows(len(columns)) / sum(model.about.population for model in models)
    for model in models:
        count = min(int(each * model.about.population), _OVERSAMPLING * model.about.rows)
        seed = zlib.crc32(model.view.mixture.weights.tobytes())
        found.append(reading.drawn(model, max(count, _LEAST_DRAWN), seed).only(columns, model.name))
    return found


def _table(parts: Sequence[Part]) -> Table:
    """Its weights add up to the observations, so that it is smoothed as the true rows would be.

    New rows are repeated until they are as light as drawn ones. Otherwise the samples that place
    a fit's functions and checks would hardly see them.
    """
    shares, sizes = np.array([(part.population, len(part.values)) for part in parts], float).T
    shares /= shares.sum()
    total = 1 / float(shares**2 @ [1 / part.observations for part in parts])
    light = max((shares / sizes).min(), 1 / reading.most_rows(len(parts[0].columns)))
    weights = np.concatenate([own * x.shares for own, x in zip(shares, parts, strict=True)])
    copies = np.maximum(np.rint(weights / light), 1).astype(int)
    order = np.random.default_rng(0).permutation(np.arange(len(weights)).repeat(copies))
    values, weights = np.concatenate([x.values for x in parts])[order], (weights / copies)[order]
    return Table(parts[0].columns, values, total * weights, len(values), total, frequencies=True)


def _fitted(
    parts: Sequence[Part], spec: Spec, described: Callable[[Fit], About]
) -> tuple[Mixture, About]:
    """It is fitted again if what is `described` of it takes the file over its size."""
    check_magnitudes(table := _table(parts))
    spec = replace(spec, population=spec.population or sum(part.population for part in parts))
    backend = registry().create("backend", Call("native"))
    plan = corrected_plan(make_plan(spec, table), backend)
    drawn, _, checks = draw_all(plan, {}, checked=True)
    while True:
        about = described(fitted := fit(plan, drawn, backend, checks))
        excess = len(storage.to_bytes(fitted.mixture, about)) - (about.size or np.inf)
        if excess <= 0:
            return fitted.mixture, about
        plan = replace(plan, reserved=plan.reserved + int(excess) + 8)


def _of_all(parts: Sequence[Part], fitted: Fit) -> About:
    """A fit to the parts' values, as a model of all the rows that they stand for."""
    rows, population = sum(x.rows for x in parts), sum(x.population for x in parts)
    parents = [(x.population / population, x.accuracy) for x in parts if x.accuracy]
    own, checks = fitted.about.accuracy, fitted.comparison
    if not (own and checks and len(parents) == sum(x.modelled for x in parts)):
        return replace(fitted.about, rows=rows, accuracy=None)
    accuracy = inherited(_with_noise(own, checks, parts), checks, parents)
    if np.isclose(accuracy.observations, rows, rtol=1e-3):
        accuracy = replace(accuracy, observations=rows)
    return replace(fitted.about, rows=rows, accuracy=accuracy)


def _with_noise(own: Accuracy, checks: Comparison, parts: Sequence[Part]) -> Accuracy:
    """A fit's accuracy, with the noise of the parts that hold only some of their rows."""
    population = sum(part.population for part in parts)
    noise = sum((x.population / population) ** 2 / len(x.values) for x in parts if x.sampled)
    return inherited(own, checks, [(1.0, of_sample(own, 1 / noise))])
