"""The report on a fit, as plain data. docs/report.md lists its keys."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tdl.density import Density
from tdl.fitting.drawing import Counted, stream
from tdl.fitting.fit import Fit
from tdl.fitting.plan import Plan
from tdl.fitting.tuning import Tuning
from tdl.language.spec import Call
from tdl.plugin.contracts import DrawnTouchstone, broad_classes
from tdl.plugin.loading import registry
from tdl.printing import plain
from tdl.report.accuracy import describe_accuracy
from tdl.report.baselines import cheap_baselines, fair_sample
from tdl.report.facts import describe_facts, describe_weights, effective_sample_size, unmet_notes
from tdl.report.model import describe_columns, describe_model
from tdl.report.touchstones import Examiner


def unasked_classes(plan: Plan) -> dict[str, DrawnTouchstone]:
    """The broad classes that the spec does not have, where the table is the right yardstick."""
    if not _trusts_rows(plan):
        return {}
    asked = [
        replace(touchstone, count=None)
        for touchstone in plan.touchstones.values()
        if isinstance(touchstone, DrawnTouchstone)
    ]
    broad = {
        name: registry().create("touchstone", Call(name)) for name in broad_classes(plan.table)
    }
    return {name: touchstone for name, touchstone in broad.items() if touchstone not in asked}


def describe_plan(plan: Plan) -> dict[str, Any]:
    """What is known of a fit before it is solved."""
    table = plan.as_read
    return {
        "spec": plan.spec.source,
        "family": plan.model_name,
        "minimize": plan.objective,
        "subject_to": dict(plan.constraints),
        "rows": 0 if table.domain else table.rows,
        "rows_held": 0 if table.domain else len(table.values),
        "weighted": table.weights is not None,
        "columns": describe_columns(table.columns),
        "left_out": dict(table.left_out),
        "notes": _notes(plan),
    }


def summarise(
    fit: Fit, unasked: Mapping[str, Counted], tuning: Tuning | None, backend: str
) -> dict[str, Any]:
    """Every error is that of the mixture as it is saved. The result is strict JSON."""
    plan, solution = fit.plan, fit.solution
    model = describe_model(Density(fit.mixture, fit.about))
    baselines, accuracy = [], None
    if _trusts_rows(plan):
        sample = fair_sample(plan.table, model["bytes"], stream(plan.spec.seed, "baseline"))
        baselines = cheap_baselines(plan.table, model["bytes"], sample)
        accuracy = fit.comparison and describe_accuracy(fit, fit.comparison, sample)
    examiner = Examiner(fit, baselines, len(tuning.scores) if tuning else 1)
    facts = describe_facts(fit)
    report = {
        "status": solution.status,
        "backend": backend,
        "objective": solution.objective,
        "gap": solution.gap,
        "seconds": {"solve": fit.seconds},
        **describe_plan(plan),
        **model,
        "accuracy": accuracy,
        "settings": dict(fit.basis.settings),
        "notes": [*_notes(plan), *unmet_notes(facts), *fit.basis.notes],
        "tuning": tuning and _tuning(tuning),
        "touchstones": {name: examiner.touchstone(name) for name in plan.touchstones},
        "unasked": {name: examiner.unasked(counted) for name, counted in unasked.items()},
        "baselines": {baseline.name: baseline.detail for baseline in baselines},
        "known": facts,
        "effective_sample_size": effective_sample_size(fit) if plan.known else None,
        "weights": describe_weights(fit),
    }
    return dict(plain(report))


def _notes(plan: Plan) -> list[str]:
    classes = (note for own in plan.touchstones.values() for note in own.notes(plan.table))
    return [*classes, *plan.table.notes, *plan.notes]


def _trusts_rows(plan: Plan) -> bool:
    """Against rows that the facts have not corrected, a model that did better would be worse."""
    return not plan.table.domain and bool(plan.correction or not plan.known)


def _tuning(tuning: Tuning) -> dict[str, Any]:
    return {
        "measure": tuning.measure,
        "folds": tuning.folds,
        "chosen": tuning.chosen,
        "scores": [{"values": values, "score": score} for values, score in tuning.scores],
    }
