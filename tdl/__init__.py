"""Turn a table into a small probability density, tailored to the questions asked of it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from tdl.version import __version__ as __version__

if TYPE_CHECKING:
    from tdl.density import Density, load, merge
    from tdl.language.spec import Spec
    from tdl.parsing import parse
    from tdl.solving import Result, row_weights, solve

__all__ = [
    "DataError",
    "Density",
    "InfeasibleError",
    "InputError",
    "ModelFileError",
    "PluginError",
    "QueryError",
    "Result",
    "SolverError",
    "Spec",
    "SpecError",
    "TdlError",
    "TdlWarning",
    "load",
    "merge",
    "parse",
    "row_weights",
    "solve",
]

# Imported on first use, so that asking a saved model does not load what fitting needs.
_HOMES = {
    "Density": "tdl.density",
    "load": "tdl.density",
    "merge": "tdl.density",
    "Spec": "tdl.language.spec",
    "parse": "tdl.parsing",
    "Result": "tdl.solving",
    "row_weights": "tdl.solving",
    "solve": "tdl.solving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tdl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
