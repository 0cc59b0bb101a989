"""The classes that a spec may name in one place, and how a checked call becomes an instance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tdl.errors import InputError, PluginError, Span, SpecError, suggest
from tdl.language.diagnostics import brief
from tdl.language.spec import Call


def names_of(cls: Any) -> tuple[str, ...]:
    """A class's name, then its aliases."""
    return (cls.name, *getattr(cls, "aliases", ()))


@dataclass(frozen=True)
class Catalog:
    """Classes of one kind, called `noun` in errors. `remark` is added when a name is unknown."""

    noun: str
    classes: Sequence[type]
    remark: str = ""

    def find(self, name: str, span: Span | None = None) -> type[Any]:
        found = [cls for cls in self.classes if name in names_of(cls)]
        if len(found) > 1:
            rivals = " and ".join(f"{cls.__module__}.{cls.__qualname__}" for cls in found)
            raise SpecError(
                f"the {self.noun} {name!r} is offered by {rivals}", span, "uninstall all but one"
            )
        if not found:
            hint = suggest(name, sorted({each for cls in self.classes for each in names_of(cls)}))
            raise SpecError(
                f"unknown {self.noun} {brief(name)}",
                span,
                " ".join(filter(None, [hint, self.remark])) or None,
            )
        return found[0]

    def create(self, call: Call) -> Any:
        """The instance that a checked call without tunes describes."""
        return instantiate(self.find(call.name, call.span), call)


def instantiate(cls: type, call: Call) -> Any:
    """`cls` with the call's options. Its refusal of them is an error at the call."""
    try:
        return cls(**call.options)
    except InputError as error:
        raise SpecError(f"{call.name}: {error.message}", call.span, error.hint) from None
    except ValueError as error:
        raise SpecError(f"{call.name}: {error}", call.span) from None
    except Exception as error:
        raise PluginError(f"{call.name} failed on its options: {error!r}", call.span) from error
