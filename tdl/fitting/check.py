"""The first steps of a fit, which find what is wrong with a spec without counting or solving.

A step that refuses a part of the spec runs again without that part, so that the later steps can
report their errors too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tdl.errors import InputError, placed
from tdl.fitting.compiling import check_size
from tdl.fitting.drawing import draw_functions
from tdl.fitting.fit import build, make_task
from tdl.fitting.plan import Plan, make_plan, table_of
from tdl.known.bands import FactBands
from tdl.known.calibration import OnRows
from tdl.known.facts import read_known
from tdl.known.flattest.domain import junction_for
from tdl.known.measures import OnComponents
from tdl.language.diagnostics import ErrorList
from tdl.language.spec import Spec
from tdl.table.table import Table


@dataclass(frozen=True, eq=False)
class Outline:
    """The size of a spec's problem, for the first of its `candidates`.

    `functions` counts each touchstone's. `weights` is None if the family's components move, since
    placing them is most of the fit.
    """

    plan: Plan
    functions: Mapping[str, int]
    weights: int | None
    candidates: int


def check(spec: Spec, errors: ErrorList) -> Outline:
    """Raises the `errors` that were found before, with every one that these steps find."""
    with errors.caught():
        candidates = spec.candidates()
        spec, table = _read(candidates[0][1], errors)
        plan = make_plan(_with_sound_facts(spec, table, errors), table)
        functions: dict[str, int] = {}
        with errors.caught():
            functions = {name: len(own["train"]) for name, own in draw_functions(plan).items()}
        weights = _count_weights(plan, sum(functions.get(name, 0) for name in plan.fitted))
    errors.raise_any()
    return Outline(plan, functions, weights, len(candidates))


def _read(spec: Spec, errors: ErrorList) -> tuple[Spec, Table]:
    """The table, and the spec without the columns that were refused."""
    while True:
        try:
            return spec, table_of(spec)
        except InputError as error:
            lines = (
                replace(line, names=tuple(name for name in line.names if name.span != error.span))
                for line in spec.columns
            )
            kept = tuple(line for line in lines if line.names)
            if kept == spec.columns or not (kept or spec.data):
                raise
            errors.add(error)
            spec = replace(spec, columns=kept)


def _with_sound_facts(spec: Spec, table: Table, errors: ErrorList) -> Spec:
    facts, files, population = [], [], spec.population
    for file in spec.fact_files:
        with errors.caught(file.span):
            _, total = read_known(replace(spec, facts=(), fact_files=(file,)), table)
            files.append(file)
            population = population or total
    for fact in spec.facts:
        with errors.caught(fact.span):
            read_known(replace(spec, facts=(fact,), fact_files=(), population=population), table)
            facts.append(fact)
    return replace(spec, facts=tuple(facts), fact_files=tuple(files))


def _count_weights(plan: Plan, functions: int) -> int | None:
    task = make_task(plan, constrained=bool(plan.fitted))
    if plan.family.moves:
        if plan.table.domain:
            junction = junction_for(plan.known, plan.table.columns)[0]
            if plan.flattest:
                return int(junction.parts[-1].stop)
        else:
            FactBands(plan.known, OnRows(plan.table.columns, plan.table.values, plan.table.shares))
        with placed(plan.model_span):
            plan.family.check(task)
        return None
    basis = build(plan, task)
    check_size(plan, functions, basis)
    if plan.known:
        # Building the bands refuses a fact whose condition the rows never meet.
        FactBands(plan.known, OnComponents(basis))
    return len(basis.start)
