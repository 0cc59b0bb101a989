"""Everything that a plugin imports from tdl."""

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.algebra import dense, gram
from tdl.convex.backend import ALL_TERMS, QP_TERMS, Backend, ProblemTerm
from tdl.convex.problem import Quadratic
from tdl.convex.simplex import repair, tilt
from tdl.convex.standard_form import StandardForm, standard_form
from tdl.convex.subproblem import PrimalDual, Subproblem, reduced_costs
from tdl.errors import (
    DataError,
    InfeasibleError,
    InputError,
    ModelFileError,
    PluginError,
    QueryError,
    SolverError,
    SpecError,
    TdlError,
    TdlWarning,
)
from tdl.events.binding import Binder
from tdl.events.boxes import Boxes
from tdl.events.events import Events
from tdl.events.functions import Functions
from tdl.events.halfspaces import Halfspaces
from tdl.jit import compiled, inlined
from tdl.language.diagnostics import check_each
from tdl.language.files import read_lines
from tdl.language.parser import parse_event
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.components import Components, Factor, Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import Warp
from tdl.options import ByteSize, ColumnName, option
from tdl.plugin.contracts import (
    LIKELIHOOD_ENTRIES,
    MOST_FUNCTIONS,
    Basis,
    DrawnTouchstone,
    Family,
    Goal,
    Task,
    Touchstone,
    locate,
    sample_rows,
)
from tdl.plugin.deviations import bernstein_margin
from tdl.plugin.hooks import hookimpl
from tdl.progress import announce, log, step
from tdl.schema.columns import Column
from tdl.table.scales import location_and_scale
from tdl.table.spikes import spiking_steps
from tdl.table.table import Table
from tdl.tailoring import check_budget, tailor
from tdl.threads import blocks, in_parallel, serial_blas

# The names that 0.1.0 gave these two.
Answer = PrimalDual
Restricted = Subproblem

__all__ = [
    "ALL_TERMS",
    "LIKELIHOOD_ENTRIES",
    "MOST_FUNCTIONS",
    "QP_TERMS",
    "Answer",
    "Backend",
    "Basis",
    "Binder",
    "Bools",
    "Boxes",
    "ByteSize",
    "Categorical",
    "Choices",
    "Clauses",
    "Column",
    "ColumnName",
    "Components",
    "DataError",
    "DrawnTouchstone",
    "Events",
    "Factor",
    "Family",
    "Floats",
    "Functions",
    "Goal",
    "Halfspaces",
    "InfeasibleError",
    "InputError",
    "Ints",
    "Mixture",
    "ModelFileError",
    "Numeric",
    "PluginError",
    "PrimalDual",
    "ProblemTerm",
    "Quadratic",
    "QueryError",
    "Ranges",
    "Restricted",
    "SolverError",
    "SpecError",
    "StandardForm",
    "Subproblem",
    "Table",
    "Task",
    "TdlError",
    "TdlWarning",
    "Touchstone",
    "Warp",
    "announce",
    "bernstein_margin",
    "blocks",
    "check_budget",
    "check_each",
    "compiled",
    "dense",
    "gram",
    "hookimpl",
    "in_parallel",
    "inlined",
    "locate",
    "location_and_scale",
    "log",
    "option",
    "parse_event",
    "read_lines",
    "reduced_costs",
    "repair",
    "sample_rows",
    "serial_blas",
    "spiking_steps",
    "standard_form",
    "step",
    "tailor",
    "tilt",
]
