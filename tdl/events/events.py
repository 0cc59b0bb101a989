"""A batch of arbitrary events, sorted into the kinds that have fast or exact forms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import formulas
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Below, Complement, Formula
from tdl.events.functions import Functions
from tdl.events.halfspaces import Halfspaces
from tdl.schema.columns import Column


@dataclass(frozen=True, eq=False)
class Compounds(Functions):
    """Events that are neither boxes nor one halfspace, so are integrated numerically."""

    events: tuple[Formula, ...]
    bounds = (0.0, 1.0)
    indicators = True

    def __len__(self) -> int:
        return len(self.events)

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return formulas.positions(formulas.Every(self.events))

    def evaluate(self, values: Floats) -> Floats:
        holds: np.ndarray = np.array([formulas.holds(event, values) for event in self.events])
        return holds.T


class Events(Functions):
    """The indicators of `events`, optionally with the `texts` in which they were written.

    Example:
        >>> columns = [Column("x", gaps=True)]
        >>> events = Events([formulas.InRange(0, low=2.0), formulas.Gap(0)], columns)
        >>> events.totals(np.array([[1.0], [3.0], [4.0], [np.nan]]), None).tolist()
        [2.0, 1.0]
    """

    bounds = (0.0, 1.0)
    anchors = 0
    indicators = True

    def __init__(
        self, events: Sequence[Formula], columns: Sequence[Column], texts: Sequence[str] = ()
    ) -> None:
        self._count, self._texts = len(events), texts
        unions, compounds = {}, {}
        halfspaces: defaultdict[tuple[int, ...], dict[int, Below]] = defaultdict(dict)
        for place, event in enumerate(events):
            if below := halfspace(event, columns):
                halfspaces[below.positions][place] = below
            elif (union := expand(event, columns)) is not None:
                unions[place] = union
            else:
                compounds[place] = event
        parts: list[tuple[Functions, Sequence[int]]] = [
            (as_boxes(list(unions.values()), columns), list(unions)),
            (Compounds(tuple(compounds.values())), list(compounds)),
        ]
        for positions, group in halfspaces.items():
            directions = np.array([below.coefficients for below in group.values()])
            thresholds = np.array([below.threshold for below in group.values()])
            origin = np.zeros(len(positions))
            parts.append((Halfspaces(positions, origin, directions, thresholds), list(group)))
        self._parts = [(functions, np.array(places)) for functions, places in parts if places]

    def __len__(self) -> int:
        return self._count

    def parts(self) -> Sequence[tuple[Functions, Ints]]:
        return self._parts

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        return self._texts[index] if self._texts else super().describe(index, columns)


def halfspace(event: Formula, columns: Sequence[Column]) -> Below | None:
    """The event as one inequality, if it is one."""
    if isinstance(event, Complement) and isinstance(inner := event.formula, Below):
        if any(columns[position].gaps for position in inner.positions):
            return None
        opposite = tuple(-coefficient for coefficient in inner.coefficients)
        return Below(inner.positions, opposite, np.nextafter(-inner.threshold, -np.inf))
    return event if isinstance(event, Below) else None
