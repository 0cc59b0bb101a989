"""A batch of functions of a row: what a touchstone draws, and what a query becomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.errors import PluginError
from tdl.model import qmc, tree
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

# Function values that one matrix of numerical expectations may cost.
BUDGET = 3e8
# Rows are counted in this many strands, whatever the machine, so that sums round alike.
_STRANDS = 8
# Function values that an estimate of their variances may cost.
_SPREAD_ENTRIES = 20_000_000

Value = TypeVar("Value")


def summed(count: Callable[[slice], Floats], rows: int, size: int) -> Floats:
    """The sum of `count` over blocks of rows, in parallel and in bounded memory."""
    parts = blocks(rows, size) or [slice(0, 0)]
    strands = [parts[first::_STRANDS] for first in range(min(_STRANDS, len(parts)))]
    return np.asarray(sum(in_parallel(lambda strand: sum(map(count, strand)), strands)))


class _OfParts(Generic[Value]):
    """An attribute that a subclass may set. One that does not has the `join` of its parts'."""

    def __init__(self, default: Value, join: Callable[[list[Any]], Value]) -> None:
        self._default, self._join = default, join

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, batch: "Functions | None", owner: type) -> Value:
        if batch is None or not batch.composite or not (parts := batch.parts()):
            return self._default
        return self._join([getattr(part, self._name) for part, _ in parts])


def _of_parts(default: Value, join: Callable[[list[Any]], Value]) -> Value:
    return cast(Value, _OfParts(default, join))


class Functions(ABC):
    """A batch of functions of a row. A subclass needs `__len__`, and `evaluate` or `parts`.

    The rest has general, numerical defaults, or follows from the parts.

    Attributes:
        bounds: The range of every function.
        anchors: How many rows shaped any one function, or None if that is not declared.
        standardised: How many columns' spreads in the rows shaped the functions.
        indicators: Whether every value is 0 or 1.
        cost: The time to total one function over one row, where NumPy's usual time is 1.

    Example:
        >>> class Powers(Functions):
        ...     def __len__(self):
        ...         return 2
        ...
        ...     def evaluate(self, values):
        ...         return values[:, :1] ** [1, 2]
        >>> normal = Components.gaussians([Column("x")], np.array([[3.0]]), np.ones(1))
        >>> Powers().expectations(normal).round(2).tolist()
        [[3.0], [10.0]]
    """

    bounds: tuple[float, float] = _of_parts(
        (-np.inf, np.inf), lambda own: (min(low for low, _ in own), max(high for _, high in own))
    )
    anchors: int | None = _of_parts(None, lambda own: None if None in own else max(own))
    standardised: int = _of_parts(0, max)
    indicators: bool = _of_parts(False, all)
    cost: float = _of_parts(1.0, max)

    @abstractmethod
    def __len__(self) -> int: ...

    def evaluate(self, values: Floats) -> Floats:
        """Shape (rows, functions), at (rows, columns) values.

        A category is its level's index, and a missing cell is NaN.
        """
        if not self.composite:
            raise PluginError(f"{type(self).__name__} needs `evaluate` or `parts`")
        return self._joined([part.evaluate(values).T for part, _ in self.parts()], len(values)).T

    def parts(self) -> Sequence[tuple["Functions", Ints]]:
        """Batches of one kind each, with the places of their functions in this one.

        A batch whose functions are boxes or halfspaces returns those here, and is then counted,
        integrated and fitted as they are. It is called often, so it should build nothing.
        """
        return [(self, np.arange(len(self)))]

    @property
    def composite(self) -> bool:
        """Whether the batch's `parts` are other batches."""
        return not any(part is self for part, _ in self.parts())

    def leaves(self) -> list[tuple["Functions", Ints]]:
        """The `parts`, with any that has parts of its own replaced by those."""
        if not self.composite:
            return list(self.parts())
        return [(leaf, places[own]) for part, places in self.parts() for leaf, own in part.leaves()]

    def closed_form(self, components: Components) -> Floats | None:
        """The exact expectations, shape (functions, components), or None if there is no formula.

        It is only asked about `flat` components, which are products of their factors. In them, a
        column that `needs` leaves out may be a constant.
        """
        return None

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        """One function, in words for the report."""
        if not self.composite:
            return f"function {index + 1}"
        part, place = self._part_of(index)
        return part.describe(place, columns)

    def rounded(
        self, index: int, rows: Floats, scales: Floats, columns: Sequence[Column]
    ) -> tuple["Functions", int]:
        """A batch and a place in it: this function in fewer digits, and the same on `rows`.

        `scales` holds each column's spread. A batch with words of its own stays as it is.
        """
        if not self.composite or type(self).describe is not Functions.describe:
            return self, index
        part, place = self._part_of(index)
        return part.rounded(place, rows, scales, columns)

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        """The positions of the columns that the functions read."""
        if not self.composite:
            return range(len(columns))
        return sorted({position for part, _ in self.parts() for position in part.needs(columns)})

    def counts(self) -> Bools:
        """Shape (functions,): which are indicators, so that their totals count rows."""
        if self.indicators or not self.composite:
            return np.full(len(self), self.indicators)
        return self._joined([1.0 * part.counts() for part, _ in self.parts()]) > 0

    def variances(self, values: Floats, shares: Floats, means: Floats) -> Floats:
        """Shape (functions,): each one's variance over the rows, whose `shares` add to 1."""
        if self.indicators:
            return np.maximum(means * (1 - means), 0)
        if self.composite:
            return self._joined([p.variances(values, shares, means[at]) for p, at in self.parts()])
        some = slice(None, None, 1 + len(values) * len(self) // _SPREAD_ENTRIES)
        squares = (self.checked(values[some]) - means) ** 2
        return np.asarray(np.average(squares, axis=0, weights=shares[some]))

    def checked(self, values: Floats) -> Floats:
        """`evaluate`, refused if its result breaks the contract."""
        result = np.asarray(self.evaluate(values))
        name = f"{type(self).__name__}.evaluate"
        if result.shape != (len(values), len(self)):
            raise PluginError(f"{name} gave shape {result.shape}, not {(len(values), len(self))}")
        if result.dtype != bool and not np.isfinite(result).all():
            hint = "a missing cell arrives as NaN, and every result must be finite"
            raise PluginError(f"{name} gave NaN or infinity", hint=hint)
        return result

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        """Shape (functions,): each one's sum over the rows, with (rows,) `weights` if any."""
        if self.composite:
            return self._joined([part.totals(values, weights) for part, _ in self.parts()])
        total = np.zeros(len(self))
        for rows in blocks(len(values), 1_000_000 // max(1, len(self))):
            result = self.checked(values[rows])
            total += result.sum(axis=0) if weights is None else weights[rows] @ result
        return total

    def expectations(self, components: Components) -> Floats:
        """Shape (functions, components): the closed form, or else a quasi-random estimate."""
        if self.composite:
            matrices = [part.expectations(components) for part, _ in self.parts()]
            return self._joined(matrices, len(components))
        if (exact := self._exact(components)) is not None:
            return exact
        needed = self.needs(components.columns)
        points = int(
            np.clip(BUDGET / (len(components) * (len(self) + 20 * len(needed))), 32, 2**16)
        )

        def estimate(part: slice) -> list[Floats]:
            named = np.repeat(np.arange(part.start, part.stop), points)
            rows = components.rows(named, qmc.uniforms(len(named), part.start), needed)
            return [self.totals(rows[run], None) / points for run in blocks(len(rows), points)]

        estimates = in_parallel(estimate, blocks(len(components), 2**16 // points))
        return np.column_stack([column for part in estimates for column in part])

    def expectations_near(self, mixture: Mixture) -> Floats:
        """`expectations` of its components, which need only be accurate near its own weights."""
        if self.composite:
            matrices = [part.expectations_near(mixture) for part, _ in self.parts()]
            return self._joined(matrices, len(mixture.weights))
        return self.expectations(mixture.components)

    def integrate(self, mixture: Mixture, points: int = qmc.POINTS) -> tuple[Floats, Floats]:
        """The mixture's expectation of each function, and its error, which is 0 where exact."""
        if self.composite:
            pairs = [np.column_stack(part.integrate(mixture, points)) for part, _ in self.parts()]
            values, errors = self._joined(pairs, 2).T
            return values, errors
        if self._exact(mixture.components.take(slice(1))) is not None:
            values = np.zeros(len(self))
            for part in blocks(len(mixture.weights), 20_000_000 // max(1, len(self))):
                values += self.expectations(mixture.components.take(part)) @ mixture.weights[part]
            return values, np.zeros(len(self))
        return self.averages(qmc.replicates(mixture, self.needs(mixture.columns), points))

    def averages(self, replicates: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Each function's mean over independent samples of rows, and its error."""
        means = in_parallel(lambda rows: self.totals(rows, None) / len(rows), replicates)
        values, errors = qmc.pooled(means)
        # No estimate is finer than a few points, even if every replicate agrees.
        return values, np.maximum(errors, 5 / sum(map(len, replicates)))

    def _exact(self, components: Components) -> Floats | None:
        """The closed form on the states of one node, averaged up the links to the root's."""
        if (local := components.local(self.needs(components.columns))) is None:
            return None
        flat, node = local
        if (exact := self.closed_form(flat)) is None:
            return None
        if np.shape(exact) != (len(self), len(flat)) or not np.isfinite(exact).all():
            name = f"{type(self).__name__}.closed_form"
            raise PluginError(f"{name} must give a finite (functions, components) matrix")
        for number in reversed(tree.path(components.nodes, node)):
            exact = components.nodes[number].table.expect(exact)
        return exact

    def _part_of(self, index: int) -> tuple["Functions", int]:
        found = ((part, np.flatnonzero(places == index)) for part, places in self.parts())
        return next((part, int(place[0])) for part, place in found if len(place))

    def _joined(self, results: Sequence[Floats], *shape: int) -> Floats:
        """The parts' results, each in its functions' places."""
        joined = np.empty((len(self), *shape))
        for (_, places), result in zip(self.parts(), results, strict=True):
            joined[places] = result
        return joined
