from dataclasses import dataclass
from importlib.util import find_spec
from typing import ClassVar

from tdl.api import QP_TERMS, PrimalDual, ProblemTerm, Subproblem, option, standard_form


@dataclass(frozen=True)
class Piqp:
    """PIQP, a proximal interior-point solver."""

    name: ClassVar[str] = "piqp"
    terms: ClassVar[frozenset[ProblemTerm]] = QP_TERMS
    iterations: int = option(250, doc="The most iterations in each round.", least=1)

    @staticmethod
    def unavailable() -> str | None:
        return None if find_spec("piqp") else "piqp is not installed"

    def solve(self, problem: Subproblem) -> PrimalDual:
        import piqp

        form = standard_form(problem)
        solver = piqp.SparseSolver()
        solver.settings.max_iter = self.iterations
        solver.setup(
            form.hessian, form.cost, form.matrix, form.target, x_l=form.lower, x_u=form.upper
        )
        solver.solve()
        return form.answer(solver.result.x, solver.result.y)
