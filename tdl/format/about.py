"""What a model file says about a mixture, beside the mixture itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdl.accuracy.scales import Accuracy
from tdl.format.packing import require
from tdl.schema.columns import Column
from tdl.table.table import Table

MOST_GIVEN = 100
_BINS = 30


@dataclass(frozen=True)
class About:
    """`given` holds the events that the density is conditional on, and `hidden` the columns
    that only those events, or a rule, still read. `share` is the part of the population that the
    mixture stands for: under 1 once conditions are folded into it, and 0 at an exact value.

    `size` is the budget of bytes that it was fitted to, if it had one, which an update keeps.

    A histogram is [low, high, rows in each bin per thousand...], for plots; a category has no
    low and high.
    """

    family: str = ""
    rows: int = 0
    population: float = 1.0
    holds_rows: bool = False
    given: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    histograms: Mapping[str, list[float]] = field(default_factory=dict)
    share: float = 1.0
    accuracy: Accuracy | None = None
    size: int = 0

    def to_json(self) -> dict[str, Any]:
        own = vars(self) | {"population": float(self.population)}
        del own["accuracy"]
        accuracy = self.accuracy.to_json(self.rows) if self.accuracy else {}
        share = {} if own.pop("share") == 1 else {"share": self.share}
        return {key: value for key, value in own.items() if value} | share | accuracy

    @staticmethod
    def from_json(saved: Mapping[str, Any], columns: Sequence[Column]) -> "About":
        rows = int(saved.get("rows", 0))
        about = About(
            family=str(saved.get("family", "")),
            rows=rows,
            population=float(saved["population"]),
            holds_rows=bool(saved.get("holds_rows")),
            given=tuple(map(str, saved.get("given", ()))),
            hidden=tuple(map(str, saved.get("hidden", ()))),
            histograms=dict(saved.get("histograms", {})),
            size=int(saved.get("size", 0)),
            share=float(saved.get("share", 1)),
            accuracy=Accuracy.from_json(saved, rows, len(columns)) if "accuracy" in saved else None,
        )
        require(about.size >= 0, "its size is negative")
        require(0 <= about.share <= 1, "its share of the population is wrong")
        require(0 < about.population < math.inf, "its population is not a positive number")
        require(len(about.given) <= MOST_GIVEN, "it has too many conditions")
        named = {column.name: column for column in columns}
        require(set(about.hidden) < set(named), "its hidden columns are wrong")
        for name, bars in about.histograms.items():
            column = named[name]
            sized = len(bars) > 2 if column.numeric else len(bars) == len(column.levels)
            require(sized and all(map(math.isfinite, bars)), "a histogram is wrong")
        return about


def histograms(table: Table) -> dict[str, list[float]]:
    """Coarse shares of each column, without the far tails. Bins hold whole numbers of steps."""
    found = {}
    for column, cells in zip(table.columns, table.values.T, strict=True):
        present = ~np.isnan(cells)
        cells, shares = cells[present], table.shares[present]
        if not column.numeric:
            ends, counts = [], np.bincount(cells.astype(int), shares, len(column.levels))
        elif len(cells) and column.low < column.high:
            low, high = np.quantile(
                cells[:: 1 + len(cells) // 20_000], [0.002, 0.998], method="nearest"
            )
            first, last = np.quantile(cells[:: 1 + len(cells) // 20_000], [0.05, 0.95])
            near = cells[np.abs(cells - first) <= 10 * (last - first or np.inf)]
            low, high = max(low, near.min(initial=high)), min(high, near.max(initial=low))
            bins = min(_BINS, 2 + round(2 * len(cells) ** (1 / 3)))
            if column.step:
                steps = round((high - low) / column.step) + 1
                each = -(-steps // bins)
                bins, low = -(-steps // each), low - column.step / 2
                high = low + bins * each * column.step
            if not high - low > 1e-12 * abs(high):
                continue
            ends = [float(f"{end:.14g}") for end in (low, high)]
            counts = np.histogram(cells, bins, (low, high), weights=shares)[0]
        else:
            continue
        found[column.name] = [*ends, *np.rint(1000 * counts).astype(int).tolist()]
    return found
