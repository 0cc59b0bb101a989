"""The part of the report that is about one class of functions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tdl.fitting.drawing import Counted
from tdl.fitting.fit import Fit
from tdl.fitting.plan import Plan
from tdl.fitting.terms import EpsInsensitive
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.report.baselines import Baseline
from tdl.report.bound import error_bound, why_no_bound
from tdl.report.edges import briefly
from tdl.report.measuring import Measured, measure, sampling_noise
from tdl.report.theorems import paper_bounds

DEFAULT_EPSILON = 0.01
WORST_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Examiner:
    """Measures one fit, beside its baselines. Tuning chose among `candidates` specs."""

    fit: Fit
    baselines: Sequence[Baseline]
    candidates: int = 1

    def touchstone(self, name: str) -> dict[str, Any]:
        """Every figure that is null has its reason under `reasons`."""
        plan, drawn = self.fit.plan, self.fit.drawn[name]
        touchstone, epsilon = plan.touchstones[name], _epsilon(plan, name)
        train = measure(self.fit.mixture, drawn.train) if len(drawn.train.targets) else None
        fresh = measure(self.fit.mixture, drawn.fresh) if drawn.fresh else None
        entry: dict[str, Any] = {
            "class": touchstone.name,
            "fitted": name in plan.fitted,
            "functions": len(drawn.train.targets),
            "train": train and train.mean,
            "fresh": fresh and fresh.mean,
            "fresh_rms": fresh and fresh.rms,
            "bound": None,
            "bound_parts": None,
        }
        reasons = {}
        if train is None:
            reasons["train"] = "no functions were drawn"
        if fresh is None:
            reasons["fresh"] = reasons["fresh_rms"] = "every function of this class is used"
        if (judged := fresh or train) is None:
            return {**entry, "reasons": {**reasons, "bound": reasons["train"]}}
        if reason := why_no_bound(plan, judged.functions):
            reasons["bound"] = reason
        else:
            bound = error_bound(plan, touchstone, judged, self.candidates)
            entry |= {"bound": bound.value, "bound_parts": asdict(bound)}
        return {
            **entry,
            **self._details(judged, epsilon),
            "figures": touchstone.figures(
                plan.table, judged.functions, judged.values, judged.targets
            ),
            "paper": paper_bounds(self.fit, train, epsilon, self.candidates),
            "reasons": reasons,
        }

    def unasked(self, counted: Counted) -> dict[str, Any]:
        fresh = measure(self.fit.mixture, counted)
        return {
            "fresh": fresh.mean,
            "fresh_rms": fresh.rms,
            **self._details(fresh, DEFAULT_EPSILON),
        }

    def _details(self, measured: Measured, epsilon: float) -> dict[str, Any]:
        table, misses = self.fit.plan.table, measured.misses
        counted = Counted(measured.functions, measured.targets)
        rivals = {baseline.name: baseline.error(counted) for baseline in self.baselines}
        return {
            "epsilon": epsilon,
            # A constraint that is met exactly is at its epsilon, to solver accuracy.
            "share_off": np.mean(misses > epsilon + 1e-7),
            "integration_error": measured.errors.mean(),
            "noise": None if table.domain else sampling_noise(table, counted),
            "truth": self._against_truth(measured),
            "baselines": rivals,
            "beaten_by": beaten_by(measured.mean, rivals),
            "worst": self._worst(measured),
        }

    def _worst(self, measured: Measured) -> list[dict[str, Any]]:
        """A small class draws the same function many times; each is listed once."""
        order = np.argsort(-measured.misses, kind="stable")
        pairs = np.column_stack([measured.values, measured.targets])[order].round(12)
        distinct = order[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]
        functions, table = measured.functions, self.fit.plan.table
        briefs = {int(n): briefly(functions, int(n), table) for n in distinct[:WORST_SHOWN]}
        return [
            {
                "query": functions.describe(index, table.columns),
                "brief": brief,
                "ask": f"P({brief})" if functions.counts()[index] else None,
                "model": measured.values[index],
                "table": measured.targets[index],
            }
            for index, brief in briefs.items()
        ]

    def _against_truth(self, measured: Measured) -> dict[str, float] | None:
        """The model's and the table's errors against a generator's own distribution."""
        table = self.fit.plan.table
        if table.truth is None or any(c.step or not c.numeric for c in table.columns):
            return None
        components = Components.gaussians(table.columns, table.truth.centres, table.truth.widths)
        truth = Mixture(components, table.truth.weights)
        model = measure(truth, Counted(measured.functions, measured.values))
        rows = float(np.abs(model.values - measured.targets).mean())
        return {"model": model.mean, "model_rms": model.rms, "table": rows}


def beaten_by(error: float, rivals: dict[str, float]) -> list[str]:
    """The baselines whose error is less by more than rounding, the best first."""
    return sorted((name for name in rivals if rivals[name] < error - 1e-9), key=rivals.__getitem__)


def _epsilon(plan: Plan, name: str) -> float:
    """The tolerance that the spec gives this touchstone, if it gives one."""
    stated = [plan.constraints.get(name, 0.0)] + [
        loss.epsilon
        for _, loss in plan.losses
        if isinstance(loss, EpsInsensitive) and loss.touchstone == name
    ]
    return next((epsilon for epsilon in stated if epsilon > 1e-9), DEFAULT_EPSILON)
