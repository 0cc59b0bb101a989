"""What a `data` line can name: a file of rows, or a generator that knows its own distribution."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.errors import suggest
from tdl.io.table_file import TableFile
from tdl.options import option
from tdl.table.marron_wand import DENSITIES, SHORT_NAMES
from tdl.table.table import Truth

MOST_GENERATED_ROWS = 10_000_000
MOST_GENERATED_CELLS = 50_000_000


@dataclass(frozen=True)
class Gaussians:
    """Rows drawn from a mixture of spherical Gaussians."""

    name: ClassVar[str] = "gaussians"
    means: tuple[tuple[float, ...] | float, ...] = option(
        doc="Each component's centre: a list of numbers, or a number if there is one column."
    )
    sd: tuple[float, ...] | float = option(
        1.0, doc="The standard deviation, for all components or for each."
    )
    rows: int = option(200, doc="How many rows to draw.", least=1, most=MOST_GENERATED_ROWS)
    weights: tuple[float, ...] | None = option(None, doc="Each component's share. Default: equal.")

    def __post_init__(self) -> None:
        lengths = {np.size(mean) for mean in self.means}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError("means must list one or more centres of the same length")
        if self.rows * max(lengths) > MOST_GENERATED_CELLS:
            raise ValueError(f"a generator draws at most {MOST_GENERATED_CELLS:,} cells")
        if np.size(self.sd) not in (1, len(self.means)) or np.min(self.sd) <= 0:
            raise ValueError("sd must be one positive number, or one for each centre")
        if self.weights is not None and (
            len(self.weights) != len(self.means) or min(self.weights) < 0 or not sum(self.weights)
        ):
            raise ValueError("weights must hold one share for each centre, none of them negative")

    @property
    def truth(self) -> Truth:
        centres = np.array([np.atleast_1d(mean) for mean in self.means], dtype=float)
        weights = np.array(self.weights or [1] * len(centres), dtype=float)
        widths = np.reshape(self.sd, (-1, 1)) * np.ones_like(centres)
        return Truth(weights / weights.sum(), centres, widths)


@dataclass(frozen=True)
class MarronWand:
    """Rows drawn from one of the 15 test densities of Marron and Wand."""

    name: ClassVar[str] = "marron_wand"
    density: int | str = option(doc='The density\'s name, such as "claw", or its number, 1 to 15.')
    rows: int = option(200, doc="How many rows to draw.", least=1, most=MOST_GENERATED_ROWS)

    def __post_init__(self) -> None:
        if self._key not in DENSITIES:
            raise ValueError(
                f"{self.density!r} is not the name or the number (1 to 15) of a Marron-Wand "
                f"density; {suggest(self._key, DENSITIES)}"
            )

    @property
    def _key(self) -> str:
        key = re.sub(r"[\s-]+", "_", str(self.density).strip().lower())
        numbered = {str(number): name for number, name in enumerate(DENSITIES, start=1)}
        return (numbered | SHORT_NAMES).get(key, key)

    @property
    def truth(self) -> Truth:
        weights, centres, widths = np.array(DENSITIES[self._key], dtype=float).T
        return Truth(weights, centres[:, None], widths[:, None])


Source = TableFile | Gaussians | MarronWand
SOURCES: tuple[type[Source], ...] = (TableFile, Gaussians, MarronWand)
