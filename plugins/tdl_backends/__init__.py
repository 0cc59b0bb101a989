"""The built-in backends."""

from tdl.api import Backend, hookimpl
from tdl_backends.cvxpy import Cvxpy
from tdl_backends.native import Native
from tdl_backends.pyomo import Ipopt, Pyomo
from tdl_backends.scs import Scs


@hookimpl
def tdl_backends() -> list[type[Backend]]:
    """The classes that this package adds."""
    return [Native, Scs, Cvxpy, Pyomo, Ipopt]
