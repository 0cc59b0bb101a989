"""Solvers that Pyomo drives, Ipopt above all."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tdl.api import (
    ALL_TERMS,
    QP_TERMS,
    Floats,
    Ints,
    PrimalDual,
    ProblemTerm,
    SolverError,
    SpecError,
    StandardForm,
    Subproblem,
    option,
    standard_form,
)
from tdl_backends.extras import lacking
from tdl_backends.ipopt_program import find_ipopt, why_no_ipopt

# Ipopt's defaults relax the bounds, which gives negative weights, and stop at "acceptable" points.
IPOPT_OPTIONS = {"bound_relax_factor": 0, "mu_strategy": "adaptive", "acceptable_iter": 0}
NONLINEAR_SOLVERS = ("ipopt", "knitro_direct")


@dataclass(frozen=True)
class Pyomo:
    """Pyomo, with any solver of its `pyomo.contrib.solver` interface."""

    name: ClassVar[str] = "pyomo"

    solver: str = option("ipopt", doc="Pyomo's name for the solver, such as highs.")

    @property
    def terms(self) -> frozenset[ProblemTerm]:
        """Logarithms need a nonlinear solver."""
        return ALL_TERMS if self.solver.lower() in NONLINEAR_SOLVERS else QP_TERMS

    @staticmethod
    def unavailable() -> str | None:
        return lacking("pyomo", "ipopt")

    def solve(self, problem: Subproblem) -> PrimalDual:
        if self.solver.lower() == "ipopt":
            return Ipopt().solve(problem)
        return _solve(problem, self.solver.lower())


@dataclass(frozen=True)
class Ipopt:
    """The Ipopt program, through Pyomo; it is installed from conda-forge if it is not on PATH."""

    name: ClassVar[str] = "ipopt"
    terms: ClassVar[frozenset[ProblemTerm]] = ALL_TERMS

    iterations: int = option(300, doc="The most iterations in each round.", least=1)

    @staticmethod
    def unavailable() -> str | None:
        return Pyomo.unavailable() or why_no_ipopt()

    def solve(self, problem: Subproblem) -> PrimalDual:
        accuracy = float(np.clip(problem.tolerance, 1e-10, 1e-7))
        options = {**IPOPT_OPTIONS, "tol": accuracy, "max_iter": self.iterations, "sb": "yes"}
        # Pyomo's presolve would remove short rows, and their multipliers with them.
        writer = {"linear_presolve": False}
        return _solve(
            problem, "ipopt", executable=find_ipopt(), solver_options=options, writer_config=writer
        )


def _solve(problem: Subproblem, name: str, **settings: Any) -> PrimalDual:
    import pyomo.environ  # noqa: F401  (it registers the solvers)
    from pyomo.contrib.solver.common.factory import SolverFactory

    if name not in SolverFactory:
        raise SpecError(
            f"Pyomo has no solver {name!r}", hint="it knows " + ", ".join(sorted(SolverFactory))
        )
    solver = SolverFactory(name)
    if "executable" not in settings and not solver.available():
        raise SolverError(f"Pyomo's solver {name} is not installed")
    form = standard_form(problem)
    model = _model(form, problem.guess.weights)
    results = solver.solve(
        model, load_solutions=False, raise_exception_on_nonoptimal_result=False, **settings
    )
    values, duals = results.solution_loader.get_vars(), results.solution_loader.get_duals()
    point = np.array([values[model.x[index]] for index in range(form.size)])
    # Pyomo's duals are the objective's slopes in the targets, which is the opposite sign.
    return form.answer(point, -np.array([duals[row] for row in model.equations.values()]))


def _model(form: StandardForm, guess: Floats) -> Any:
    import pyomo.environ as pyo
    from pyomo.core.expr import LinearExpression

    model = pyo.ConcreteModel()
    bounds = list(zip(form.lower.tolist(), form.upper.tolist(), strict=True))
    model.x = pyo.Var(range(len(bounds)), bounds=lambda _, index: bounds[index])
    variables = list(model.x.values())
    first = form.size * guess
    for variable, value in zip(variables, first.tolist(), strict=False):
        variable.set_value(value, skip_validation=True)

    def linear(coefficients: Floats, columns: Ints | None = None) -> Any:
        present = np.flatnonzero(coefficients)
        chosen = present if columns is None else columns[present]
        return LinearExpression(
            linear_coefs=coefficients[present].tolist(),
            linear_vars=[variables[index] for index in chosen.tolist()],
        )

    def rows(matrix: Any) -> list[Any]:
        matrix = matrix.tocsr()
        return [
            linear(matrix.data[begin:end], matrix.indices[begin:end]) if end > begin else None
            for begin, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)
        ]

    model.equations = pyo.ConstraintList()
    for row, target in zip(rows(form.matrix), form.target.tolist(), strict=True):
        model.equations.add(row == target)
    terms = [linear(form.cost)]
    halves = zip(variables, rows(form.hessian / 2), strict=True)
    terms += [variable * row for variable, row in halves if row is not None]
    if form.likelihood:
        pairs = zip(form.likelihood.scale.tolist(), form.likelihood.matrix, strict=True)
        terms += [-scale * pyo.log(linear(row)) for scale, row in pairs]
    if form.entropy:
        starts = zip(variables, form.start.tolist(), strict=False)
        terms += [form.entropy * weight * pyo.log(weight / start) for weight, start in starts]
    model.objective = pyo.Objective(expr=pyo.quicksum(terms))
    return model
