"""A spec with every default filled in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from tdl.errors import Span, SpecError, placed
from tdl.fitting.terms import TERMS, Abs, Term
from tdl.known.entropy import Projection
from tdl.known.facts import Known, read_known
from tdl.known.reading.files import listed_levels
from tdl.language.catalog import Catalog
from tdl.language.spec import Call, Spec
from tdl.model.mixture import Mixture
from tdl.plugin.contracts import Family, Touchstone
from tdl.plugin.loading import registry
from tdl.progress import step
from tdl.schema.declared import TYPES, Category
from tdl.schema.labels import meaning
from tdl.schema.names import matching_names
from tdl.table.loading import load_table
from tdl.table.scales import check_magnitudes
from tdl.table.sources import SOURCES
from tdl.table.table import Table

_ON_POINTS = (
    "this model is fitted to points of the domain, so it only approaches the flattest density; "
    "a spec with no model, minimize or subject to line gives that exactly"
)


@dataclass(frozen=True, eq=False)
class Correction:
    """The table as it was read, and its weights that meet the facts; or the `flattest` density."""

    table: Table
    projection: Projection
    flattest: Mixture | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """`losses` pair a coefficient with a loss; `terms` are the objective's other coefficients.

    After a `correction`, the rows of `table` meet the facts. Of a budget, `reserved` bytes are
    kept for what meeting them adds to the model.
    """

    spec: Spec
    table: Table
    family: Family
    touchstones: Mapping[str, Touchstone]
    losses: tuple[tuple[float, Abs], ...]
    terms: Mapping[str, float]
    constraints: Mapping[str, float]
    known: tuple[Known, ...]
    notes: tuple[str, ...] = ()
    correction: Correction | None = None
    reserved: int = 0

    @property
    def as_read(self) -> Table:
        """The table before any correction."""
        return self.correction.table if self.correction else self.table

    @property
    def population(self) -> float:
        return self.spec.population or self.as_read.total

    @property
    def flattest(self) -> bool:
        """Whether the model is the flattest density that meets the facts, with no family."""
        return _flattest(self.spec, self.table)

    @property
    def model_name(self) -> str:
        return "max_entropy" if self.flattest else self.family.name

    @property
    def banded(self) -> tuple[Known, ...]:
        """The facts that are bands of the convex problem. Any others are met after it is solved."""
        return self.known if self.constraints or not self.family.moves else ()

    @property
    def fitted(self) -> set[str]:
        """The touchstones that the fit uses; the rest are only reported."""
        return {loss.touchstone for _, loss in self.losses} | set(self.constraints)

    @property
    def objective(self) -> str:
        """As a `minimize` line would write it."""
        written = [(coefficient, _written(loss)) for coefficient, loss in self.losses]
        written += [(coefficient, name) for name, coefficient in self.terms.items()]
        return (
            " + ".join(text if c == 1 else f"{c:.4g} * {text}" for c, text in written) or "nothing"
        )

    @property
    def model_span(self) -> Span | None:
        return self.spec.model.span if self.spec.model else None

    def span(self, touchstone: str) -> Span | None:
        call = self.spec.touchstones.get(touchstone)
        return call.span if call else None


def family_of(spec: Spec) -> Family:
    """Beside known totals, `norm` and `divergence` ask for a kernel on each row."""
    on_rows = any(line.call.name in ("norm", "divergence") for line in spec.objective)
    default = "sv_mixture" if on_rows and (spec.facts or spec.fact_files) else "tailored_mixture"
    return cast(Family, registry().create("family", spec.model or Call(default)))


def table_of(spec: Spec, frame: Any = None, weights: Any = None, client: Any = None) -> Table:
    """The spec's table, or `frame` in its place."""
    declared: dict[str, Any] = {}
    for line in spec.columns:
        for name in line.names:
            declared[name.text] = (
                _create(TYPES, line.type) if line.type else declared.get(name.text)
            )
    if spec.data is None and frame is None:
        declared = _with_listed_levels(declared, spec)
    if spec.data is None and frame is None and not declared:
        hint = 'add a line such as: data "table.csv"'
        raise SpecError(f"{spec.source} has no `data` line and declares no columns", hint=hint)
    span = spec.data.span if spec.data and frame is None else None
    with step("reading the table"), placed(span):
        table = load_table(
            _create(SOURCES, spec.data) if spec.data else None,
            frame=frame,
            weights=weights,
            declared=declared,
            only=any(line.type is None for line in spec.columns),
            seed=spec.seed,
            spans={name.text: name.span for line in spec.columns for name in line.names},
            plain=family_of(spec.candidates()[0][1]).plain,
            client=client,
        )
        check_magnitudes(table)
    return table


def _with_listed_levels(declared: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """With no rows, a cross-tab's column that has no type is a category of the labels it lists."""
    declared = dict(declared)
    for name, levels in listed_levels(spec.fact_files).items():
        name = next((list(declared)[n] for n in matching_names(name, list(declared))), name)
        own = declared.get(name) or Category()
        if isinstance(own, Category) and not own.levels:
            declared[name] = replace(own, levels=tuple(map(meaning, levels)))
    return declared


def make_plan(spec: Spec, table: Table) -> Plan:
    """For a spec without `tune`."""
    family = family_of(spec)
    table = family.prepare(table)
    known, population = read_known(spec, table)
    spec, flattest = replace(spec, population=population), _flattest(spec, table)
    faithful = bool(known or table.domain) and not spec.objective and (flattest or not family.moves)
    calls, chosen = dict(spec.touchstones), dict[str, tuple[str, float]]()
    if not calls and not spec.objective and not flattest and not (faithful and family.normed):
        chosen = dict(family.default_touchstones(table))
        calls = {name: Call(name) for name in chosen}
    touchstones = {name: registry().create("touchstone", call) for name, call in calls.items()}
    constraints: dict[str, float] = {}
    for within in spec.constraints:
        epsilon = cast(float, within.epsilon)
        constraints[within.touchstone] = min(epsilon, constraints.get(within.touchstone, epsilon))
    losses: list[tuple[float, Abs]] = []
    terms: dict[str, float] = {}
    for line in spec.objective:
        term: Term = _create(TERMS, line.call)
        coefficient = cast(float, line.coefficient)
        if term.name == "norm" and not family.normed:
            hint = "remove the term, or choose `model sv_mixture`"
            raise SpecError(f"{family.name} has no kernel, and so no `norm`", line.call.span, hint)
        if isinstance(term, Abs):
            if coefficient > 0:
                losses.append((coefficient, term))
        elif coefficient > 0:
            terms[term.name] = terms.get(term.name, 0.0) + coefficient
    if faithful:
        terms = {"divergence": 1.0}
    elif not spec.objective:
        for name in (name for name in touchstones if name not in constraints):
            kind, multiple = chosen.get(name, (touchstones[name].loss, 1.0))
            loss = _create(TERMS, Call(kind, {"touchstone": name}))
            losses.append((multiple * loss.usual_coefficient(table), loss))
        terms = dict(family.default_terms(table, bool(losses)))
    notes = (_ON_POINTS,) if table.domain and not flattest else ()
    return Plan(spec, table, family, touchstones, tuple(losses), terms, constraints, known, notes)


def _flattest(spec: Spec, table: Table) -> bool:
    return table.domain and not (spec.model or spec.objective or spec.constraints)


def _create(classes: tuple[type, ...], call: Call) -> Any:
    return Catalog("name", classes).create(call)


def _written(loss: Abs) -> str:
    options = [f"{key}={value:g}" for key, value in asdict(loss).items() if key != "touchstone"]
    return f"{loss.name}({', '.join([loss.touchstone, *options])})"
