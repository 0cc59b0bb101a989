"""The report on a fit, as plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdl.fitting.drawing import Counted
from tdl.fitting.fit import Fit
from tdl.fitting.plan import Plan
from tdl.fitting.tuning import Tuning
from tdl.mixture import storage
from tdl.registry.contracts import DrawnTouchstone


def unasked_classes(plan: Plan) -> dict[str, DrawnTouchstone]:
    return {}


def summarise(
    fit: Fit, unasked: Mapping[str, Counted], tuning: Tuning | None, backend: str
) -> dict[str, Any]:
    def error(counted: Counted | None) -> float | None:
        if counted is None or not len(counted.targets):
            return None
        return float(np.abs(counted.functions.integrate(fit.mixture)[0] - counted.targets).mean())

    return {
        "status": fit.solution.status,
        "backend": backend,
        "objective": fit.solution.objective,
        "gap": fit.solution.gap,
        "components": len(fit.mixture.weights),
        "bytes": len(storage.to_bytes(fit.mixture, fit.about)),
        "seconds": {"solve": fit.seconds},
        "touchstones": {
            name: {"train": error(d.train), "fresh": error(d.fresh)}
            for name, d in fit.drawn.items()
        },
    }
