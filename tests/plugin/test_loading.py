"""Plugins are loaded from real distributions, written into a folder on the import path."""

import sys
from importlib.metadata import distributions
from textwrap import dedent

import pytest

from tdl.errors import PluginError, SolverError, SpecError
from tdl.language.spec import Call
from tdl.plugin.loading import load

HEAD = """
from dataclasses import dataclass
from typing import ClassVar
from tdl.api import hookimpl

@dataclass(frozen=True)
class Moments:
    name: ClassVar[str] = "moments"
    aliases: ClassVar[tuple[str, ...]] = ("powers",)
    order: int = 2

    def __post_init__(self):
        if self.order > 9:
            raise ValueError("the order is too high")
        1 / self.order
"""


def offering(classes, hook="tdl_touchstones"):
    return f"\n@hookimpl\ndef {hook}():\n    return {classes}\n"


GOOD = offering("[Moments]")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution for each keyword, with that text as its module, and loads them."""
    modules = []

    def run(**plugins):
        for name, text in plugins.items():
            modules.append(f"plugin_{name}")
            (tmp_path / f"plugin_{name}.py").write_text(HEAD + dedent(text))
            info = tmp_path / f"{name}-1.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
            (info / "entry_points.txt").write_text(f"[tdl]\nmain = plugin_{name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        found = distributions(path=[str(tmp_path)])
        return load(point for distribution in found for point in distribution.entry_points)

    yield run
    for module in modules:
        sys.modules.pop(module, None)


def test_a_class_is_listed_found_and_created(install):
    registry = install(good=GOOD)
    (entry,) = registry.entries
    assert (entry.kind, entry.name, entry.origin) == ("touchstone", "moments", "good")
    assert (entry.reason, registry.broken) == (None, ())
    assert registry.find("touchstone", "powers") is entry.cls
    assert registry.create("touchstone", Call("moments", {"order": 3})) == entry.cls(3)
    with pytest.raises(SpecError, match="unknown model family 'moments'"):
        registry.find("family", "moments")


def test_a_class_that_refuses_or_fails_on_its_options(install):
    registry = install(good=GOOD)
    with pytest.raises(SpecError, match="moments: the order is too high"):
        registry.create("touchstone", Call("moments", {"order": 10}))
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        registry.create("touchstone", Call("moments", {"order": 0}))


def odd(body, frozen=True):
    return f"@dataclass(frozen={frozen})\nclass Odd:\n    {body}" + offering("[Odd]")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("import a_module_that_is_absent", "loading plugin_bad: ModuleNotFoundError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("def (", "SyntaxError"),
        ("", "no function marked with tdl.api.hookimpl"),
        (offering("[]", "tdl_touchstone"), "unknown hook 'tdl_touchstone'"),
        (offering("1 / 0"), "tdl_touchstones: ZeroDivisionError"),
        (offering("Moments"), "must return a list of classes"),
        (offering("[Moments()]"), "must return a list of classes"),
        (offering("[int]"), "int: it is not a frozen dataclass"),
        (odd("name = 'odd'", frozen=False), "Odd: it is not a frozen dataclass"),
        (odd("pass"), "it needs `name: ClassVar[str]`"),
        (odd("name: str = 'odd'"), "it needs `name: ClassVar[str]`"),
        (odd("name = 'two words'"), "cannot write the name 'two words'"),
        (odd("name = 'odd'; aliases = 'even'"), "`aliases` must be a tuple"),
        (odd("name = 'odd'; x: dict"), "option 'x': a spec cannot write"),
        (odd("name = 'odd'; x: 'Absent'"), "NameError"),
    ],
)
def test_a_broken_plugin_is_listed_and_harms_no_other(install, text, reason):
    registry = install(bad=text, good=GOOD)
    assert [entry.origin for entry in registry.entries] == ["good"]
    (broken,) = registry.broken
    assert broken.origin == "bad"
    assert reason in broken.reason
    with pytest.raises(SpecError, match="the plugin 'main' of bad is broken"):
        registry.find("touchstone", "odd")


def test_a_broken_class_or_hook_spares_the_rest_of_its_plugin(install):
    registry = install(mixed=offering("[int, Moments]") + offering("1 / 0", "tdl_families"))
    assert [entry.name for entry in registry.entries] == ["moments"]
    assert len(registry.broken) == 2


def test_a_clash_is_an_error_only_when_the_name_is_used(install):
    registry = install(one=GOOD, two="Moments.aliases = ('other',)" + GOOD)
    assert registry.broken == ()
    assert registry.create("touchstone", Call("other")).order == 2
    with pytest.raises(SpecError, match=r"plugin_one\.Moments and plugin_two\.Moments"):
        registry.find("touchstone", "moments")


@pytest.mark.parametrize(("answer", "reason"), [("'no licence'", "no licence"), ("1/0", "by zero")])
def test_a_backend_that_cannot_run_says_why(install, answer, reason):
    text = f"Moments.unavailable = classmethod(lambda cls: {answer})"
    registry = install(solver=text + offering("[Moments]", "tdl_backends"))
    assert reason in registry.entries[0].reason
    with pytest.raises(SolverError, match=reason):
        registry.create("backend", Call("moments"))
