"""The three pluggy hooks by which a package offers its classes to tdl."""

from collections.abc import Sequence

import pluggy

PROJECT = "tdl"

hookimpl = pluggy.HookimplMarker(PROJECT)
hookspec = pluggy.HookspecMarker(PROJECT)


@hookspec
def tdl_touchstones() -> Sequence[type]:  # type: ignore[empty-body]
    """The function classes that a `touchstone` line may name."""


@hookspec
def tdl_families() -> Sequence[type]:  # type: ignore[empty-body]
    """The families of densities that a `model` line may name."""


@hookspec
def tdl_backends() -> Sequence[type]:  # type: ignore[empty-body]
    """The solvers that `--backend` may name."""
