"""Everything that a plugin imports from tdl."""

from tdl.arrays import Bools, Floats, Ints
from tdl.asking.binding import Binder
from tdl.data.columns import Column
from tdl.data.scales import location_and_scale
from tdl.data.spikes import spiking_steps
from tdl.data.table import Table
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
from tdl.language.diagnostics import check_each
from tdl.language.files import read_lines
from tdl.language.parser import parse_event
from tdl.mixture.boxes import Boxes
from tdl.mixture.categorical import Categorical
from tdl.mixture.clauses import Choices, Clauses, Ranges
from tdl.mixture.components import Components, Factor, Mixture
from tdl.mixture.events import Events
from tdl.mixture.functions import Functions
from tdl.mixture.halfspaces import Halfspaces
from tdl.mixture.numeric import Numeric
from tdl.mixture.warp import Warp
from tdl.options import ByteSize, ColumnName, option
from tdl.problem.algebra import dense, gram, serial_blas
from tdl.problem.backend import ALL_TERMS, QP_TERMS, Backend, ProblemTerm
from tdl.problem.problem import Quadratic
from tdl.problem.restricted import Answer, Restricted, reduced_costs
from tdl.problem.simplex import repair, tilt
from tdl.problem.standard_form import StandardForm, standard_form
from tdl.progress import announce
from tdl.registry.contracts import (
    LIKELIHOOD_ENTRIES,
    MOST_FUNCTIONS,
    Basis,
    DrawnTouchstone,
    Family,
    Task,
    Touchstone,
    locate,
    sample_rows,
)
from tdl.registry.hooks import hookimpl
from tdl.tailoring import check_budget, tailor
from tdl.threads import blocks, in_parallel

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
    "Halfspaces",
    "InfeasibleError",
    "InputError",
    "Ints",
    "Mixture",
    "ModelFileError",
    "Numeric",
    "PluginError",
    "ProblemTerm",
    "Quadratic",
    "QueryError",
    "Ranges",
    "Restricted",
    "SolverError",
    "SpecError",
    "StandardForm",
    "Table",
    "Task",
    "TdlError",
    "TdlWarning",
    "Touchstone",
    "Warp",
    "announce",
    "blocks",
    "check_budget",
    "check_each",
    "dense",
    "gram",
    "hookimpl",
    "in_parallel",
    "locate",
    "location_and_scale",
    "option",
    "parse_event",
    "read_lines",
    "reduced_costs",
    "repair",
    "sample_rows",
    "serial_blas",
    "spiking_steps",
    "standard_form",
    "tailor",
    "tilt",
]
