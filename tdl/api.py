"""Everything that a plugin imports from tdl."""

from tdl.arrays import Bools, Floats, Ints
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
from tdl.options import ByteSize, ColumnName, option
from tdl.problem.algebra import dense, gram
from tdl.problem.backend import ALL_TERMS, QP_TERMS, Backend, ProblemTerm
from tdl.problem.restricted import Answer, Restricted, reduced_costs
from tdl.problem.simplex import repair, tilt
from tdl.problem.standard_form import StandardForm, standard_form
from tdl.registry.hooks import hookimpl

__all__ = [
    "ALL_TERMS",
    "QP_TERMS",
    "Answer",
    "Backend",
    "Bools",
    "ByteSize",
    "ColumnName",
    "DataError",
    "Floats",
    "InfeasibleError",
    "InputError",
    "Ints",
    "ModelFileError",
    "PluginError",
    "ProblemTerm",
    "QueryError",
    "Restricted",
    "SolverError",
    "SpecError",
    "StandardForm",
    "TdlError",
    "TdlWarning",
    "dense",
    "gram",
    "hookimpl",
    "option",
    "reduced_costs",
    "repair",
    "standard_form",
    "tilt",
]
