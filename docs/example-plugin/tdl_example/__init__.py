"""A touchstone class, a family and a backend for tdl."""

from tdl.api import hookimpl
from tdl_example.kmeans import KMeans
from tdl_example.moments import Moments
from tdl_example.piqp import Piqp


@hookimpl
def tdl_touchstones() -> list[type]:
    return [Moments]


@hookimpl
def tdl_families() -> list[type]:
    return [KMeans]


@hookimpl
def tdl_backends() -> list[type]:
    return [Piqp]
