"""What a touchstone class and a model family must provide. Backends are in `tdl.convex`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.problem import Matrix, Quadratic
from tdl.errors import SpecError, suggest
from tdl.events.functions import Functions
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.quantizer import Quantizer
from tdl.options import ColumnName, option
from tdl.schema.names import find_name
from tdl.table.table import Table

MOST_FUNCTIONS = 200_000
# Rows times components in the matrix of the `nll` term.
LIKELIHOOD_ENTRIES = 40_000_000


@dataclass(frozen=True, kw_only=True)
class Touchstone(ABC):
    """A finite class of functions, all of which are used. Subclass it as a frozen dataclass.

    Example:
        >>> from tdl.api import Boxes, Ranges
        >>> @dataclass(frozen=True)
        ... class Gaps(Touchstone):
        ...     name: ClassVar[str] = "gaps"
        ...
        ...     def every(self, table):
        ...         gap = Ranges(np.arange(1), np.ones(1), np.zeros(1), np.array([True]))
        ...         return Boxes(1, {self.positions(table, numeric=True)[0]: gap}, anchors=0)
        >>> from tdl.table.loading import load_table
        >>> table = load_table(None, frame={"x": [0.3, 1.7, None, 2.2]})
        >>> Gaps().every(table).totals(table.values, table.shares).tolist()
        [0.25]
    """

    name: ClassVar[str]
    # The term of a spec with no `minimize` line.
    loss: ClassVar[str] = "abs"
    on: tuple[ColumnName, ...] | None = option(None, doc="The columns to use; by default all.")

    @abstractmethod
    def every(self, table: Table) -> Functions:
        """Every function of the class."""

    def deviation(
        self, table: Table, functions: Functions, targets: Floats, risk: float
    ) -> float | None:
        """A bound on the class's mean of |a function's mean over the rows - its true mean|.

        It may fail with a chance of `risk`. `functions` are fresh draws, or the whole of a class
        that is not drawn, and `targets` their means over the rows. None leaves it to the general
        bound, which holds for functions that are each shaped by their `anchors` alone.
        """
        return None

    def notes(self, table: Table) -> Sequence[str]:
        """What the report and `tdl check` should say of the class on this table."""
        return ()

    def figures(
        self, table: Table, functions: Functions, values: Floats, targets: Floats
    ) -> Mapping[str, float]:
        """Relative errors of its own for the report, from the model's and the table's means."""
        return {}

    def positions(self, table: Table, *, numeric: bool = False) -> list[int]:
        """The columns chosen by `on`; less constant ones, and with `numeric` less categories."""
        chosen = range(len(table.columns)) if self.on is None else locate(table, self.on)
        positions = [p for p in sorted(set(chosen)) if table.columns[p].numeric or not numeric]
        if not positions:
            raise SpecError(f"{self.name} needs a {'numeric ' * numeric}column, and has none")
        columns = table.columns
        return [
            p for p in positions if columns[p].low < columns[p].high or columns[p].gaps
        ] or positions


@dataclass(frozen=True, kw_only=True)
class DrawnTouchstone(Touchstone):
    """A class of functions with a distribution to draw them from."""

    count: int | Literal["all"] | None = option(
        None, doc="How many functions; by default the family decides.", least=0, most=MOST_FUNCTIONS
    )

    @abstractmethod
    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        """`count` functions, with all randomness from `rng`; independent, up to 4,096 of them."""

    def spare(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        """About `count` other functions, to which a family that `moves` fits its components."""
        return self.draw(table, count, rng)

    def fresh(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        """About `count` functions that no fit sees, for the report."""
        return self.draw(table, count, rng)

    def every(self, table: Table) -> Functions:
        """Every function, for `count=all`. By default there are too many."""
        raise SpecError(f"{self.name} has endless functions, so `count` must be a number")


def locate(table: Table, names: tuple[ColumnName, ...]) -> list[int]:
    """The position of each named column."""
    own = [column.name for column in table.columns]
    for name in names:
        if name in table.left_out:
            message = f"no modelled column is called {name!r}: it was left out as "
            raise SpecError(message + table.left_out[name], hint=suggest(name, own))
    return [find_name(name, own, "the model", error=SpecError) for name in names]


@dataclass(frozen=True, eq=False)
class Goal:
    """The mean over functions of scale * max(|expectation - target| - epsilon, 0) ** power.

    Where `poisson` is set, the loss is instead scale * 2 (p - t - t log(p / t)), with `smoothing`
    added to both the expectation p and the target t. `variances` are the functions' own, where
    the loss is a deviance.

    Example:
        >>> from tdl.api import Boxes
        >>> goal = Goal(Boxes(2, {}), np.array([0.5, 0.25]), np.full(2, 2.0), epsilon=0.125)
        >>> goal.losses(np.array([0.5, 0.5])).tolist()
        [0.0, 0.25]
    """

    functions: Functions
    targets: Floats
    scale: Floats
    epsilon: float = 0.0
    power: Literal[1, 2] = 1
    poisson: Bools | None = None
    smoothing: float = 0.0
    variances: Floats | None = None

    def losses(self, values: Floats) -> Floats:
        """Each function's scaled loss, where these are its expectations."""
        losses = np.maximum(np.abs(values - self.targets) - self.epsilon, 0) ** self.power
        if self.poisson is not None:
            p, t = np.maximum([values, self.targets], 0) + self.smoothing
            losses = np.where(self.poisson, 2 * (p - t - t * np.log(p / t)), losses)
        return np.asarray(self.scale * losses)

    def take(self, functions: Functions, places: Ints) -> "Goal":
        """The same losses on one of the batch's `parts`."""
        poisson = None if self.poisson is None else self.poisson[places]
        targets, scale = self.targets[places], self.scale[places]
        return replace(
            self,
            functions=functions,
            targets=targets,
            scale=scale,
            poisson=poisson,
            variances=None if self.variances is None else self.variances[places],
        )

    @staticmethod
    def deviance(functions: Functions, targets: Floats, table: Table, scale: float) -> "Goal":
        """Each residual over its sampling noise: Poisson's deviance for counts, else Gauss's."""
        counts, smoothing = functions.counts(), 0.5 / table.observations
        variances = functions.variances(table.values, table.shares, targets)
        scales = scale / np.where(counts, 1.0, np.where(variances > 0, variances, 1.0))
        return Goal(
            functions,
            targets,
            scales,
            power=2,
            poisson=counts,
            smoothing=smoothing,
            variances=variances,
        )


@dataclass(frozen=True, eq=False)
class Task:
    """What a family is told about the fit that its components will serve.

    `goals` are the losses, and each `subject to` as a steep loss; `spare` says that they hold
    more functions than the weights' problem will. `terms` maps `nll`, `norm` and `divergence` to
    their coefficients. `facts` says that there are `known` lines, `sharp` that those need
    components with almost no width, and `constrained` that there are facts or `subject to`
    lines. `measure` is a model's size on disk.
    """

    table: Table
    rng: np.random.Generator
    goals: tuple[Goal, ...] = ()
    terms: Mapping[str, float] = field(default_factory=dict)
    facts: bool = False
    sharp: bool = False
    constrained: bool = False
    spare: bool = False
    measure: Callable[[Mixture], int] = lambda mixture: 0


@dataclass(frozen=True, eq=False)
class Basis:
    """A family's components, and how the solver's weights become theirs.

    `start` holds the starting weights, one for each of the solver's variables, and `cap` their
    upper limits. `spread`, if given, is the (components, variables) map whose columns add to 1;
    otherwise each variable is one component. `warm` says that `start` is nearly optimal, and
    `size` is a limit on the saved file. `sharper` gives a basis to try if this one cannot meet
    the constraints, and `smaller` one to try if it has too many active weights.
    `settings` and `notes` are for the report. A share `floor` of the mass stays as `start` has it.

    Example:
        >>> from tdl.api import Column
        >>> pair = Components.gaussians([Column("x")], np.array([[0.0], [9.0]]), np.ones(1))
        >>> Basis(pair, np.full(2, 0.5), floor=0.5).mixture(np.array([1.0, 0.0])).weights.tolist()
        [0.75, 0.25]
    """

    components: Components
    start: Floats
    cap: Floats | None = None
    norm: Quadratic | None = None
    spread: "Matrix | None" = None
    quantizer: Quantizer | None = None
    size: int | None = None
    warm: bool = False
    holds_rows: bool = False
    sharper: Callable[[], "Basis"] | None = None
    smaller: Callable[[], "Basis"] | None = None
    settings: Mapping[str, float | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    floor: float = 0.0

    def mixture(self, weights: Floats) -> Mixture:
        """The density at the solver's weights."""
        weights = self.floor * self.start + (1 - self.floor) * weights
        own = weights if self.spread is None else self.spread @ weights
        return Mixture(self.components, own, self.quantizer)

    def without(self, component: int) -> "Basis":
        """With one component fewer, for a basis that has a `size` and no `spread` or `norm`."""
        kept = np.delete(np.arange(len(self.start)), component)
        left = self.start[kept].sum()
        cap = None if self.cap is None else self.cap[kept] / left
        components = self.components.take(kept)
        return replace(self, components=components, start=self.start[kept] / left, cap=cap)

    def distinct(self, positions: Sequence[int]) -> tuple["Basis", Ints | None]:
        """One variable for each set that is alike on these columns, and each variable's set."""
        return self, None

    def per_variable(self, measure: Callable[[Components], Floats]) -> Floats:
        """A (rows, components) measure as (rows, variables)."""
        matrix = measure(self.components)
        matrix = matrix if self.spread is None else np.asarray(matrix @ self.spread)
        if self.floor:
            matrix = (1 - self.floor) * matrix + self.floor * (matrix @ self.start)[:, None]
        return matrix

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The (rows, variables) log densities of the `nll` term, and the rows' shares."""
        table = table.take(sample_rows(table, LIKELIHOOD_ENTRIES // len(self.components), rng))
        logs = self.components.log_densities(table.values, score_gaps=True)
        if self.spread is not None or self.floor:
            peak = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
            with np.errstate(divide="ignore"):
                logs = peak + np.log(self.per_variable(lambda _: np.exp(logs - peak)))
        return logs, table.shares


def sample_rows(table: Table, most: int, rng: np.random.Generator) -> Ints:
    """The positions of all the held rows, or of `most` of them at random."""
    held = len(table.values)
    return (
        np.arange(held) if held <= most else np.sort(rng.choice(held, max(most, 1), replace=False))
    )


def broad_classes(table: Table) -> list[str]:
    """The classes that stand for queries in general. On one number, halfspaces are boxes."""
    numbers = sum(column.numeric and column.low < column.high for column in table.columns)
    return ["boxes", "halfspaces"] if numbers > 1 else ["boxes"]


@dataclass(frozen=True)
class Family(ABC):
    """A way to make components for a table. Subclass it as a frozen dataclass of options.

    Example:
        >>> @dataclass(frozen=True)
        ... class OnRows(Family):
        ...     name: ClassVar[str] = "on_rows"
        ...     plain: ClassVar[bool] = True
        ...
        ...     def build(self, task):
        ...         own = Components.gaussians(task.table.columns, task.table.values, 0.5)
        ...         return Basis(own, task.table.shares)
        >>> from tdl.table.loading import load_table
        >>> table = load_table(None, frame={"x": [0.3, 1.7, 2.2]})
        >>> len(OnRows().build(Task(table, np.random.default_rng(0))).components)
        3
    """

    name: ClassVar[str]
    # Whether the columns are read as unbounded reals, with no steps or atoms.
    plain: ClassVar[bool] = False
    # Whether a spec with no `touchstone` line gets boxes and halfspaces.
    broad: ClassVar[bool] = False
    # Whether `build` gives a `norm`.
    normed: ClassVar[bool] = False
    # Whether `build` moves the components to suit `task.goals`. If they then cannot meet the
    # constraints, it is called again with other goals; and `tdl check` calls `check` in its place.
    moves: ClassVar[bool] = False
    # The most levels of a category; rarer labels are pooled.
    most_levels: ClassVar[int] = 10_000

    @abstractmethod
    def build(self, task: Task) -> Basis:
        """The components and their starting weights, with all randomness from `task.rng`."""

    def check(self, task: Task) -> None:  # noqa: B027
        """Refuse what `build` surely would. `tdl check` calls this if the family `moves`."""

    def prepare(self, table: Table) -> Table:
        """The table as this family will model it: with no more labels than it can hold."""
        return table.pooled(most=self.most_levels)

    def default_touchstones(self, table: Table) -> Mapping[str, tuple[str, float]]:
        """The classes of a spec that has no `touchstone` or `minimize` line.

        Each has a loss, and a multiple of that loss's usual coefficient.
        """
        return dict.fromkeys(broad_classes(table) if self.broad else [], ("abs", 1.0))

    def counts(self, table: Table) -> tuple[int, int]:
        """A touchstone's default count, and how many other functions `build` is then shown."""
        return 400, 0

    def default_terms(self, table: Table, losses: bool) -> Mapping[str, float]:
        """The terms of a spec with no `minimize` line, beside any touchstones' `abs`."""
        return {"nll": 0.01 if losses else 1.0}
