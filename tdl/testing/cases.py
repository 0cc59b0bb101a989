"""The tables on which plugins are tried, and the means that the checks share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tdl.errors import InputError
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import Fit, fit
from tdl.fitting.plan import make_plan
from tdl.parsing import parse, parse_backend
from tdl.table.loading import load_table
from tdl.table.table import Table

ROWS = 40

Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class Cases:
    """The caller's `data`, or else a table of two reals and a weighted one of mixed types."""

    data: Any = None

    def accepted(
        self, make: Callable[[Table], Made], plain: bool = False
    ) -> list[tuple[Table, Made]]:
        """What a plugin makes of each table. It may refuse some, but not all."""
        made, refusals = [], []
        for frame, weights in [(self.data, None)] if self.data is not None else _frames():
            table = load_table(None, frame=frame, weights=weights, plain=plain)
            try:
                made.append((table, make(table)))
            except InputError as error:
                refusals.append(error.message)
        expect(made, f"it refused every table, so pass one as `data`: {'; '.join(refusals)}")
        return made


def expect(holds: object, message: str) -> None:
    """An assertion that `python -O` keeps."""
    if not holds:
        raise AssertionError(message)


def seeded() -> np.random.Generator:
    return np.random.default_rng(0)


def fitted(text: str, table: Table, **replacements: Any) -> Fit:
    """The fit of a spec, with parts of its plan replaced by plugins that it cannot name."""
    plan = replace(make_plan(parse(text), table), **replacements)
    return fit(plan, draw_all(plan, {})[0], parse_backend("native"))


def _frames() -> list[tuple[Any, Any]]:
    rng = seeded()
    x, noise = rng.standard_normal((2, ROWS))
    mixed = {
        "x": np.where(np.arange(ROWS) % 9 == 0, np.nan, x),
        "y": np.maximum(0, 50 * (x + noise)),
        "visits": rng.poisson(2, ROWS),
        "kind": [("a", "b", "c", "a", None)[row % 5] for row in range(ROWS)],
    }
    return [({"x": 3 + x, "y": 2 * (x + noise)}, None), (mixed, rng.uniform(0.5, 2, ROWS))]
