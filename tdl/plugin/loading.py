"""Finds the installed plugins, and loads each by itself so that a broken one harms no other."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

import pluggy

from tdl.errors import PluginError, SolverError, Span
from tdl.language.catalog import Catalog, names_of
from tdl.language.quoting import RESERVED, WORD
from tdl.language.spec import Call
from tdl.options import options_of
from tdl.plugin import hooks

Kind = Literal["touchstone", "family", "backend"]

_HOOKS: dict[Kind, str] = {
    "touchstone": "tdl_touchstones",
    "family": "tdl_families",
    "backend": "tdl_backends",
}
_NOUNS: dict[Kind, str] = {
    "touchstone": "touchstone class",
    "family": "model family",
    "backend": "backend",
}


@dataclass(frozen=True)
class Entry:
    """A class that a plugin offers. `origin` is the distribution that it came with."""

    kind: Kind
    name: str
    cls: type[Any]
    origin: str

    @property
    def reason(self) -> str | None:
        """Why it cannot run here, if it says so. Asked late, since it may look for a solver."""
        try:
            reason = self.cls.unavailable() if hasattr(self.cls, "unavailable") else None
        except Exception as error:
            return f"unavailable() raised {type(error).__name__}: {error}"
        return str(reason) if reason else None


@dataclass(frozen=True)
class Broken:
    """An entry point, or one hook or class of it, that could not be loaded."""

    name: str
    origin: str
    reason: str


@dataclass(frozen=True)
class Registry:
    entries: tuple[Entry, ...]
    broken: tuple[Broken, ...] = ()

    def catalog(self, kind: Kind) -> Catalog:
        """The classes of one kind. An unknown name may be a broken plugin's, so it names those."""
        remark = " ".join(
            f"(the plugin {each.name!r} of {each.origin} is broken: {each.reason})"
            for each in self.broken
        )
        classes = [entry.cls for entry in self.entries if entry.kind == kind]
        return Catalog(_NOUNS[kind], classes, remark)

    def find(self, kind: Kind, name: str, span: Span | None = None) -> type[Any]:
        """The one class with this name or alias."""
        return self.catalog(kind).find(name, span)

    def create(self, kind: Kind, call: Call) -> Any:
        """The instance that a checked call without tunes describes, if it can run here."""
        cls = self.find(kind, call.name, call.span)
        if reason := next(entry for entry in self.entries if entry.cls is cls).reason:
            error = SolverError if kind == "backend" else PluginError
            raise error(f"the {_NOUNS[kind]} {call.name!r} cannot run: {reason}")
        return self.catalog(kind).create(call)


@cache
def registry() -> Registry:
    """What the installed distributions offer under the entry-point group `tdl`."""
    return load(entry_points(group=hooks.PROJECT))


def load(points: Iterable[EntryPoint]) -> Registry:
    """What these entry points offer. A class that is offered twice counts once."""
    entries: dict[tuple[Kind, type], Entry] = {}
    broken: list[Broken] = []
    for point in points:
        for entry in _offers(point, broken):
            entries.setdefault((entry.kind, entry.cls), entry)
    order = list(_HOOKS)
    listed = sorted(entries.values(), key=lambda e: (order.index(e.kind), e.name, e.origin))
    return Registry(tuple(listed), tuple(broken))


def _offers(point: EntryPoint, broken: list[Broken]) -> list[Entry]:
    """The sound classes of one entry point. Whatever fails is added to `broken`."""
    origin = point.dist.name if point.dist else point.value

    @contextmanager
    def guarded(subject: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
            broken.append(Broken(point.name, origin, f"{subject}: {cause}"))

    entries = []
    with guarded(f"loading {point.value}"):
        manager = _manager(point)
        for kind, hook in _HOOKS.items():
            with guarded(hook):
                for cls in _classes(getattr(manager.hook, hook)()):
                    with guarded(cls.__qualname__):
                        check_class(cls)
                        entries.append(Entry(kind, cls.name, cls, origin))
    return entries


def _manager(point: EntryPoint) -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    plugin = point.load()
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise PluginError("it has no function marked with tdl.api.hookimpl")
    return manager


def _classes(results: list[Any]) -> list[type[Any]]:
    for result in results:
        if not isinstance(result, list | tuple) or not all(isinstance(c, type) for c in result):
            raise PluginError(f"it must return a list of classes, not {result!r:.80}")
    return [cls for result in results for cls in result]


def check_class(cls: type[Any]) -> None:
    try:
        options = options_of(cls)
    except TypeError as error:
        raise PluginError(str(error)) from None
    if not hasattr(cls, "name") or any(option.name == "name" for option in options):
        raise PluginError("it needs `name: ClassVar[str]`")
    if not isinstance(getattr(cls, "aliases", ()), tuple):
        raise PluginError("`aliases` must be a tuple of names")
    for name in (*names_of(cls), *(option.name for option in options)):
        if not isinstance(name, str) or not re.fullmatch(WORD, name) or name in RESERVED:
            raise PluginError(f"a spec cannot write the name {name!r}")
