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
from tdl.registry.hooks import hookimpl

__all__ = [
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
    "QueryError",
    "SolverError",
    "SpecError",
    "TdlError",
    "TdlWarning",
    "hookimpl",
    "option",
]
