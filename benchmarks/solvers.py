"""tdl's convex solve against general solvers on the papers' problems written out literally.

tdl's time includes building its matrices. A peer's are built outside its time, and it gets the same
relative gap of 1e-6.
"""

import warnings
from dataclasses import replace

import numpy as np
import tables
from measuring import Measured, call, compared
from scipy import sparse
from scipy.stats import norm

import tdl
from tdl.api import standard_form
from tdl.convex.algebra import flushed
from tdl.convex.master import assemble
from tdl.convex.simplex import repair
from tdl.convex.solve import solve
from tdl.fitting.compiling import compile_problem
from tdl.parsing import parse_backend

GAP = 1e-6
LIMIT = 60.0
ROWS, FUNCTIONS = 2000, 400
# Columns (or a real table), class, bandwidth and loss.
EQUATION_12 = [
    (2, "halfspaces", "auto", "3 * abs(t)"),
    (2, "orthants", 1, "100 * abs(t)"),
    (2, "orthants", "auto", "30 * squared(t)"),
    (2, "orthants", 0.5, "10 * eps_insensitive(t)"),
    (2, "halfspaces", "auto", "100 * eps_insensitive(t, power=2)"),
    (10, "halfspaces", "auto", "3 * abs(t)"),
    (10, "orthants", 1, "1 * abs(t)"),
    (10, "halfspaces", "auto", "30 * squared(t)"),
    (10, "halfspaces", 1, "10 * eps_insensitive(t)"),
    (10, "halfspaces", "auto", "100 * eps_insensitive(t, power=2)"),
    *((name, "halfspaces", "auto", "3 * abs(t)") for name in [*tables.TUNING, *tables.UNSEEN]),
]
GENERAL = [EQUATION_12[0], EQUATION_12[5]]


def _ours(text, data=None, backend="native", repeats=3):
    """The fit, and the time to build its problem and solve it."""
    fit, solver = tdl.solve(tdl.parse(text), data=data).fit, parse_backend(backend)

    def work():
        return solve(compile_problem(fit.plan, fit.drawn, fit.basis)[0], solver)

    return fit, call(work, repeats)


def _case(columns, functions, bandwidth, loss):
    """A name, the spec and its table."""
    text = (
        f"touchstone t = {functions}(count={FUNCTIONS})\n"
        f"model sv_mixture(bandwidth={bandwidth})\nminimize norm + {loss}\n"
    )
    detail = f"{functions}, {bandwidth}, `{loss}`"
    if isinstance(columns, str):
        frame = tables.load(columns)
        frame = frame.sample(ROWS, random_state=0) if len(frame) > ROWS else frame
        return f"{columns}, {len(frame):,} by {frame.shape[1]}", text, frame
    means = [[0] * columns, [1, 2] * (columns // 2)]
    text += f"data gaussians(means={means}, sd=1, rows={ROWS})"
    return f"{columns}, {detail}", text, None


def _literal(fit):
    """The fit's problem with every weight as a variable and the whole kernel matrix."""
    problem, _ = compile_problem(fit.plan, fit.drawn, fit.basis)
    kernel = flushed(problem.quadratic.block(None, np.arange(len(problem.start))))
    terms = assemble(problem).terms
    return replace(terms, quadratic=kernel, matrix=flushed(terms.matrix))


def _timed(work):
    return call(work, repeats=1)


def _conic(form):
    """A and b for b - Ax in the zero cone and then the non-negative one, and those cones' sizes."""
    identity = sparse.eye_array(len(form.cost), format="csr")
    floors, ceilings = np.isfinite(form.lower), np.isfinite(form.upper)
    matrix = sparse.csc_matrix(sparse.vstack([form.matrix, -identity[floors], identity[ceilings]]))
    sides = np.concatenate([form.target, -form.lower[floors], form.upper[ceilings]])
    return matrix, sides, len(form.target), len(sides) - len(form.target)


def _clarabel(form):
    import clarabel

    matrix, sides, zeros, others = _conic(form)
    cones = [clarabel.ZeroConeT(zeros), clarabel.NonnegativeConeT(others)]
    settings, hessian = clarabel.DefaultSettings(), sparse.triu(form.hessian, format="csc")
    settings.verbose, settings.time_limit, settings.direct_solve_method = False, LIMIT, "faer"
    settings.tol_gap_rel, settings.tol_feas, settings.max_threads = GAP, GAP, 1
    return _timed(
        lambda: clarabel.DefaultSolver(hessian, form.cost, matrix, sides, cones, settings).solve().x
    )


def _piqp(form):
    import piqp

    hessian, matrix = form.hessian.toarray(order="F"), form.matrix.toarray(order="F")
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = GAP
    solver.settings.max_iter = 60

    def work():
        solver.setup(hessian, form.cost, matrix, form.target, x_l=form.lower, x_u=form.upper)
        solver.solve()
        return solver.result.x

    return _timed(work)


def _scs(form):
    import scs

    matrix, sides, zeros, others = _conic(form)
    data = {"P": sparse.triu(form.hessian, format="csc"), "A": matrix, "b": sides, "c": form.cost}
    settings = {"eps_abs": GAP, "eps_rel": GAP, "time_limit_secs": LIMIT, "verbose": False}
    return _timed(lambda: scs.solve(data, {"z": zeros, "l": others}, **settings)["x"])


def _cvxpy(form):
    import cvxpy as cp

    point = cp.Variable(len(form.cost), bounds=[form.lower, form.upper])
    objective = cp.quad_form(point, cp.psd_wrap(form.hessian)) / 2 + form.cost @ point
    programme = cp.Problem(cp.Minimize(objective), [form.matrix @ point == form.target])
    settings = {"tol_gap_rel": GAP, "tol_feas": GAP, "direct_solve_method": "faer"}
    run = _timed(lambda: programme.solve("CLARABEL", time_limit=LIMIT, max_threads=1, **settings))
    return Measured(run.seconds, point.value)


def _ipopt(form):
    """Ipopt's own time and Pyomo's in writing the problem for it, but not in building the model."""
    from pyomo.contrib.solver.common.factory import SolverFactory

    from tdl_backends.ipopt_program import find_ipopt
    from tdl_backends.pyomo import IPOPT_OPTIONS, _model

    model = _model(form, form.start / form.size)
    options = {**IPOPT_OPTIONS, "tol": GAP, "max_wall_time": LIMIT, "hessian_constant": "yes"}
    run = _timed(
        lambda: SolverFactory("ipopt").solve(
            model,
            executable=find_ipopt(),
            solver_options={**options, "jac_c_constant": "yes", "sb": "yes"},
            load_solutions=False,
            raise_exception_on_nonoptimal_result=False,
        )
    )
    values = run.value.solution_loader.get_vars()
    return Measured(run.seconds, [values[model.x[index]] for index in range(form.size)])


def _row(job, ours, runs):
    """Against the fastest of the `runs`, whose values are their objectives."""
    row = compared(job, ours, runs)
    theirs, objective = runs[row["peer"]], ours.value.objective
    assert ours.value.status == "optimal"
    return row | {"its objective": f"{(theirs.value - objective) / abs(objective):+.0e}"}


def _race(job, fit, ours, peers):
    """The peers' weights are judged as ours are."""
    literal = _literal(fit)
    form = standard_form(literal)
    runs = {name: peer(form) for name, peer in peers.items()}
    for run in runs.values():
        weights = repair(np.asarray(run.value)[: form.size] / form.size, literal.cap)
        run.value = literal.objective(weights)
    return _row(job, ours, runs)


def equation_12():
    """The native backend against the faster of Clarabel and PIQP, for each loss."""
    for case in EQUATION_12:
        name, text, data = _case(*case)
        yield _race(name, *_ours(text, data), {"Clarabel": _clarabel, "PIQP": _piqp})


def general_backends():
    """Each general backend inside tdl's loop against the same solver on the literal problem."""
    for backend, peer in (("scs", _scs), ("cvxpy", _cvxpy), ("ipopt", _ipopt)):
        for case in GENERAL:
            _, text, data = _case(*case)
            job = f"`--backend {backend}`, {case[0]} columns"
            yield _race(job, *_ours(text, data, backend, repeats=2), {backend: peer})


def hyperkernel_48(rows=48, sigma=0.3, sigma_h=0.05, penalty=0.003):
    """The reduced problem against the faster of Clarabel and SCS with a variable for every pair."""
    import cvxpy as cp

    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows) + 2 * (rng.random(rows) < 0.5)
    _, ours = _ours(
        f"model hyperkernel(sigma={sigma}, sigma_h={sigma_h}, standardize=false)\n"
        f"minimize nll + {penalty / (2 * rows)} * norm",
        x[:, None],
    )
    i, j = (index.ravel() for index in np.indices((rows, rows)))
    own, middles, s = (
        norm.pdf(x[i], x[j], sigma * 2**0.5),
        (x[i] + x[j]) / 2,
        np.hypot(sigma, sigma_h),
    )
    # Variables are each pair's mass, since beta itself spans too many orders for any solver.
    mass = norm.pdf(x[:, None], middles, np.sqrt(s**2 + sigma**2 / 2)).mean(axis=0)
    between = norm.pdf(middles[:, None], middles, s) / mass
    sums = flushed((between * (own * (i != j))[:, None]).reshape(rows, rows, -1).sum(axis=1))
    kernel = flushed(between / mass[:, None])
    share = cp.Variable(rows**2, nonneg=True)
    total = -cp.sum(cp.log(sums @ share)) + penalty / 2 * cp.quad_form(share, cp.psd_wrap(kernel))
    runs = {}
    for solver, settings in {
        "Clarabel": {
            "tol_gap_rel": GAP,
            "tol_feas": GAP,
            "time_limit": LIMIT,
            "direct_solve_method": "faer",
            "max_threads": 1,
        },
        "SCS": {"eps_abs": GAP, "eps_rel": GAP, "time_limit_secs": LIMIT},
    }.items():
        programme = cp.Problem(cp.Minimize(total), [cp.sum(share) == 1])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            run = _timed(lambda: programme.solve(solver.upper(), **settings))  # noqa: B023
        # cvxpy gives the time of its compilation by the clock, which favours the peer.
        objective = programme.value / rows + np.log(rows - 1)
        runs[solver] = Measured(run.seconds - programme.compilation_time, objective)
    yield _row(f"`hyperkernel`, {rows} rows", ours, runs)
