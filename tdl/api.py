"""Everything that a plugin imports from tdl. docs/plugins.md describes each name."""

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.algebra import dense, gram
from tdl.convex.backend import ALL_TERMS, QP_TERMS, Backend, ProblemTerm
from tdl.convex.problem import Quadratic
from tdl.convex.simplex import repair, tilt
from tdl.convex.standard_form import StandardForm, standard_form
from tdl.convex.subproblem import PrimalDual, Subproblem, reduced_costs
from tdl.errors import SolverError, SpecError
from tdl.events.binding import Binder
from tdl.events.boxes import Boxes
from tdl.events.cross_tabs import CrossTabs, cell_numbers, column_cells
from tdl.events.events import Events
from tdl.events.functions import Functions
from tdl.events.groups import GroupMeans, Groups
from tdl.events.halfspaces import Halfspaces
from tdl.jit import compiled, compiled_in_place, inlined
from tdl.language.diagnostics import check_each
from tdl.language.files import read_lines
from tdl.language.parser import parse_event
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.components import Components, Factor, no_factor
from tdl.model.conditional import Codes, Conditional
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric, score_intervals
from tdl.model.pieces import Pieces
from tdl.model.qmc import qmc_sample
from tdl.model.quantizer import Quantizer
from tdl.model.rules import Lookup, Order, Rule, Sum
from tdl.model.tree import Node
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
from tdl.sql.logs import Cells, read_log
from tdl.table.scales import location_and_scale
from tdl.table.spikes import spiking_steps
from tdl.table.table import Table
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
    "Cells",
    "Choices",
    "Clauses",
    "Codes",
    "Column",
    "ColumnName",
    "Components",
    "Conditional",
    "CrossTabs",
    "DrawnTouchstone",
    "Events",
    "Factor",
    "Family",
    "Floats",
    "Functions",
    "Goal",
    "GroupMeans",
    "Groups",
    "Halfspaces",
    "Ints",
    "Lookup",
    "Mixture",
    "Node",
    "Numeric",
    "Order",
    "Pieces",
    "PrimalDual",
    "ProblemTerm",
    "Quadratic",
    "Quantizer",
    "Ranges",
    "Restricted",
    "Rule",
    "SolverError",
    "SpecError",
    "StandardForm",
    "Subproblem",
    "Sum",
    "Table",
    "Task",
    "Touchstone",
    "Warp",
    "announce",
    "bernstein_margin",
    "blocks",
    "cell_numbers",
    "check_each",
    "column_cells",
    "compiled",
    "compiled_in_place",
    "dense",
    "gram",
    "hookimpl",
    "in_parallel",
    "inlined",
    "locate",
    "location_and_scale",
    "log",
    "no_factor",
    "option",
    "parse_event",
    "qmc_sample",
    "read_lines",
    "read_log",
    "reduced_costs",
    "repair",
    "sample_rows",
    "score_intervals",
    "serial_blas",
    "spiking_steps",
    "standard_form",
    "step",
    "tilt",
]
