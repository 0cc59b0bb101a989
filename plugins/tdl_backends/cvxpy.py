"""Any solver that cvxpy knows."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tdl.api import (
    ALL_TERMS,
    QP_TERMS,
    PrimalDual,
    ProblemTerm,
    SolverError,
    SpecError,
    Subproblem,
    option,
    standard_form,
)
from tdl_backends.extras import lacking
from tdl_backends.interrupts import interruptibly

# Each solver's names for its tolerances, whose defaults are too loose for the core's check.
TOLERANCES = {
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "OSQP": ("eps_abs", "eps_rel"),
    "PIQP": ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
    "SCS": ("eps_abs", "eps_rel"),
}
# A solver that stalls near the optimum still has an answer for the core to polish and judge.
# The problems are dense, which suits Clarabel's supernodal factorisation.
SETTINGS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"accept_unknown": True, "direct_solve_method": "faer", "max_threads": 1},
    "SCS": {"max_iters": 10_000},
}


@dataclass(frozen=True)
class Cvxpy:
    """cvxpy, with any solver that is installed for it."""

    name: ClassVar[str] = "cvxpy"

    solver: str = option("CLARABEL", doc="cvxpy's name for the solver, such as OSQP or HIGHS.")

    @property
    def terms(self) -> frozenset[ProblemTerm]:
        """Logarithms need the exponential cone, which solvers of quadratic programmes lack."""
        import cvxpy as cp
        from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP

        solver, installed = self.solver.upper(), cp.installed_solvers()
        if solver not in installed:
            raise SpecError(
                f"cvxpy has no solver {self.solver!r}", hint="installed are " + ", ".join(installed)
            )
        cones = getattr(SOLVER_MAP_CONIC.get(solver), "SUPPORTED_CONSTRAINTS", [])
        if cp.ExpCone in cones:
            return ALL_TERMS
        return QP_TERMS if solver in SOLVER_MAP_QP or cp.SOC in cones else frozenset({"linear"})

    @staticmethod
    def unavailable() -> str | None:
        return lacking("cvxpy", "cvxpy")

    def solve(self, problem: Subproblem) -> PrimalDual:
        import cvxpy

        cp: Any = cvxpy  # its atoms are exported in a way that type checkers do not follow
        form = standard_form(problem)
        point = cp.Variable(len(form.cost), bounds=[form.lower, form.upper])
        weights = point[: form.size]
        objective = form.cost @ point
        if form.hessian.nnz:
            # cvxpy's own test rejects a kernel matrix that is singular to rounding.
            objective += cp.quad_form(point, cp.psd_wrap(form.hessian)) / 2
        if form.likelihood:
            objective -= form.likelihood.scale @ cp.log(form.likelihood.matrix @ weights)
        if form.entropy:
            objective += form.entropy * cp.sum(cp.rel_entr(weights, form.start))
        equations = form.matrix @ point == form.target
        programme = cp.Problem(cp.Minimize(objective), [equations])

        solver = self.solver.upper()
        accuracy = float(np.clip(problem.tolerance, 1e-11, 1e-7))
        settings = dict.fromkeys(TOLERANCES.get(solver, ()), accuracy) | SETTINGS.get(solver, {})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            interruptibly(lambda: programme.solve(solver=solver, **settings))
        if point.value is None or equations.dual_value is None:
            raise SolverError(f"{solver}, through cvxpy, ended as {programme.status}")
        return form.answer(np.asarray(point.value), np.atleast_1d(equations.dual_value))
