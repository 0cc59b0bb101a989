"""Conformance checks for plugins, as parameters for pytest.

```python
@pytest.mark.parametrize("check", checks(MyTouchstone(), MyBackend()), ids=str)
def test_conformance(check):
    check()
```
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tdl.convex.backend import Backend
from tdl.errors import PluginError
from tdl.plugin.contracts import Family, Touchstone
from tdl.plugin.loading import check_class
from tdl.testing import backends, families, touchstones
from tdl.testing.cases import Cases, expect

__all__ = ["Check", "checks"]

Rule = Callable[[Any, Cases], None]


@dataclass(frozen=True, eq=False)
class Check:
    """One rule for one plugin. Calling it raises an error that says what is wrong, if anything."""

    plugin: Any
    rule: Rule
    cases: Cases

    def __call__(self) -> None:
        self.rule(self.plugin, self.cases)

    def __str__(self) -> str:
        return f"{getattr(self.plugin, 'name', type(self.plugin).__name__)}-{self.rule.__name__}"


def checks(*plugins: Touchstone | Family | Backend, data: Any = None) -> list[Check]:
    """Every check of these touchstones, families and backends, which need not be installed.

    `data` is a small table to use in place of the built-in ones.
    """
    cases = Cases(data)
    return [Check(each, rule, cases) for each in plugins for rule in (declared, *_rules(each))]


def declared(plugin: Any, cases: Cases) -> None:
    """The class is one that tdl would load."""
    try:
        check_class(type(plugin))
    except PluginError as error:
        expect(False, error.message)


def _rules(plugin: object) -> Sequence[Rule]:
    if isinstance(plugin, type):
        raise TypeError(f"pass an instance, such as {plugin.__name__}(), and not the class")
    if isinstance(plugin, Touchstone):
        return touchstones.RULES
    if isinstance(plugin, Family):
        return families.RULES
    if isinstance(plugin, Backend):
        return backends.rules(plugin)
    raise TypeError(
        f"{plugin!r} is no Touchstone or Family, and lacks one of a backend's members: "
        "name, terms, unavailable and solve"
    )
