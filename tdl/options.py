"""Options, declared once as the fields of a frozen dataclass."""

from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NewType, Union, get_args, get_origin, get_type_hints

ByteSize = NewType("ByteSize", int)
ColumnName = NewType("ColumnName", str)

BYTE_UNITS = {"GB": 1024**3, "MB": 1024**2, "KB": 1024, "B": 1}

_NOUNS: dict[Any, tuple[str, str]] = {
    bool: ("true or false", "true or false"),
    int: ("a whole number", "whole numbers"),
    float: ("a number", "numbers"),
    str: ("text", "texts"),
    range: ("a range such as 1..4", "ranges"),
    ByteSize: ("a size such as 8 KB", "sizes"),
    ColumnName: ("a column name", "column names"),
    Path: ("a path", "paths"),
}


def option(
    default: Any = MISSING,
    *,
    doc: str,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> Any:
    """A dataclass field that is an option, with its one-line description and numeric limits."""
    return field(
        default=default, metadata={"doc": doc, "least": least, "above": above, "most": most}
    )


@dataclass(frozen=True)
class Option:
    """One option of a class. Its limits hold for every number in its value."""

    name: str
    annotation: Any
    default: Any = field(default_factory=lambda: MISSING)
    doc: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def allows(self, number: float) -> bool:
        return (
            (self.least is None or number >= self.least)
            and (self.above is None or number > self.above)
            and (self.most is None or number <= self.most)
        )

    def limits_in_words(self) -> str:
        """Such as "above 0 and at most 1"; empty when there is no limit."""
        limits = {"at least": self.least, "above": self.above, "at most": self.most}
        return " and ".join(
            f"{words} {write_value(limit, self.annotation)}"
            for words, limit in limits.items()
            if limit is not None
        )


@dataclass(frozen=True)
class OptionDescription:
    """An option as the reference shows it. `default` is empty when a spec cannot write it."""

    name: str
    type: str
    default: str
    doc: str
    required: bool


def options_of(cls: type) -> tuple[Option, ...]:
    """The options of a class, in the order that positional values fill them.

    Raises TypeError if the class is no frozen dataclass, or a spec could not write an option.
    """
    if not (is_dataclass(cls) and getattr(cls, "__dataclass_params__").frozen):  # noqa: B009
        raise TypeError("it is not a frozen dataclass")
    annotations = get_type_hints(cls)
    options = tuple(
        Option(
            each.name,
            annotations[each.name],
            each.default if each.default_factory is MISSING else each.default_factory(),
            each.metadata.get("doc", ""),
            *(each.metadata.get(limit) for limit in ("least", "above", "most")),
        )
        for each in sorted(fields(cls), key=lambda each: each.kw_only is True)
        if each.init
    )
    for each in options:
        try:
            type_in_words(each.annotation)
        except TypeError as error:
            raise TypeError(f"option {each.name!r}: {error}") from None
    return options


def describe_options(cls: type) -> list[OptionDescription]:
    """Each option's name, type in words, default as a spec would write it, and description."""
    return [
        OptionDescription(
            each.name,
            "; ".join(filter(None, [type_in_words(each.annotation), each.limits_in_words()])),
            ""
            if each.required or each.default is None
            else write_value(each.default, each.annotation),
            each.doc,
            each.required,
        )
        for each in options_of(cls)
    ]


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The types that a written value may have. None is had only by leaving the option out."""
    if get_origin(annotation) in (Union, UnionType):
        return tuple(member for member in get_args(annotation) if member is not NoneType)
    return (annotation,)


def item_types(annotation: Any) -> list[Any]:
    """The type of the items, for each alternative that is a list."""
    return [get_args(each)[0] for each in alternatives(annotation) if get_origin(each) is tuple]


def literal_words(annotation: Any) -> list[str]:
    """The fixed words among the alternatives."""
    literals = (each for each in alternatives(annotation) if get_origin(each) is Literal)
    return [word for literal in literals for word in get_args(literal)]


def type_in_words(annotation: Any, plural: bool = False) -> str:
    """What a user may write. Raises TypeError for a type that the language cannot read."""
    phrases: list[str] = []
    for member in alternatives(annotation):
        origin, arguments = get_origin(member), get_args(member)
        if origin is Literal and all(isinstance(word, str) for word in arguments):
            phrases.extend(map(write_value, arguments))
        elif origin is tuple and arguments[1:] == (...,):
            items = type_in_words(arguments[0], plural=True)
            phrases.append(f"{'lists' if plural else 'a list'} of {items}")
        elif member in _NOUNS:
            phrases.append(_NOUNS[member][plural])
        else:
            raise TypeError(f"a spec cannot write a value of type {member!r}")
    return " or ".join(phrases)


def write_value(value: Any, annotation: Any = None) -> str:
    """A value as a spec would write it. The annotation tells a size from a plain number."""
    match value:
        case bool():
            return str(value).lower()
        case int() if value and ByteSize in alternatives(annotation):
            unit = next(unit for unit, size in BYTE_UNITS.items() if value % size == 0)
            return f"{value // BYTE_UNITS[unit]} {unit}"
        case int():
            return str(value)
        case float():
            return repr(float(value)).removesuffix(".0")
        case range():
            return str(value.start) if len(value) == 1 else f"{value.start}..{value.stop - 1}"
        case tuple():
            item = next(iter(item_types(annotation)), None)
            return f"[{', '.join(write_value(each, item) for each in value)}]"
        case _:
            return '"' + str(value).replace('"', '""') + '"'
