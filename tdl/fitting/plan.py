"""A spec with every default filled in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, cast

from tdl.errors import Span, SpecError, placed
from tdl.fitting.known import Known, read_known
from tdl.fitting.terms import TERMS, Abs, Term
from tdl.language.catalog import Catalog
from tdl.language.spec import Call, Spec
from tdl.plugin.contracts import Family, Touchstone
from tdl.plugin.loading import registry
from tdl.progress import step
from tdl.schema.declared import TYPES
from tdl.table.loading import load_table
from tdl.table.scales import check_magnitudes
from tdl.table.sources import SOURCES
from tdl.table.table import Table


@dataclass(frozen=True, eq=False)
class Plan:
    """`losses` pair a coefficient with a loss; `terms` are the objective's other coefficients."""

    spec: Spec
    table: Table
    family: Family
    touchstones: Mapping[str, Touchstone]
    losses: tuple[tuple[float, Abs], ...]
    terms: Mapping[str, float]
    constraints: Mapping[str, float]
    known: tuple[Known, ...]

    @property
    def population(self) -> float:
        return self.spec.population or self.table.total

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
    """Known totals reweight the rows by default, which needs components that sit on them."""
    default = "sv_mixture" if spec.facts or spec.fact_files else "tailored_mixture"
    return cast(Family, registry().create("family", spec.model or Call(default)))


def table_of(spec: Spec, frame: Any = None, weights: Any = None, client: Any = None) -> Table:
    """The spec's table, or `frame` in its place."""
    declared: dict[str, Any] = {}
    for line in spec.columns:
        for name in line.names:
            declared[name.text] = (
                _create(TYPES, line.type) if line.type else declared.get(name.text)
            )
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


def make_plan(spec: Spec, table: Table) -> Plan:
    """For a spec without `tune`."""
    family = family_of(spec)
    table = family.prepare(table)
    known = read_known(spec, table)
    faithful = bool(known or table.domain) and not spec.objective
    calls = dict(spec.touchstones)
    if not calls and not spec.objective and not (faithful and family.normed):
        calls = {name: Call(name) for name in family.default_touchstones(table)}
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
        free = {name: own for name, own in touchstones.items() if name not in constraints}
        defaults = [_create(TERMS, Call(own.loss, {"touchstone": n})) for n, own in free.items()]
        losses = [(loss.usual_coefficient(table), loss) for loss in defaults]
        terms = dict(family.default_terms(table, bool(losses)))
    return Plan(spec, table, family, touchstones, tuple(losses), terms, constraints, known)


def _create(classes: tuple[type, ...], call: Call) -> Any:
    return Catalog("name", classes).create(call)


def _written(loss: Abs) -> str:
    options = [f"{key}={value:g}" for key, value in asdict(loss).items() if key != "touchstone"]
    return f"{loss.name}({', '.join([loss.touchstone, *options])})"
