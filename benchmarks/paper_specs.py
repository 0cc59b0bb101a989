"""The papers' specs, and the few things about them that an experiment varies."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from tdl.language.spec import Call, Spec
from tdl.parsing import read_spec

ROOT = Path(__file__).resolve().parents[1]


@cache
def written(name: str) -> Spec:
    return read_spec(ROOT / "specs" / f"{name}.tdl")


def varied(name: str, seed: int, count: int | str | None = None, **data: int | str) -> Spec:
    """A spec with another seed, and perhaps another `count`, `rows` or `density`."""
    spec = written(name)
    counts = {} if count is None else {"count": count}
    touchstones = {label: _with(call, counts) for label, call in spec.touchstones.items()}
    return replace(spec, seed=seed, data=_with(spec.data, data), touchstones=touchstones)


def _with(call: Call, options: dict) -> Call:
    return replace(call, options={**call.options, **options})
