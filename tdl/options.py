"""Options, declared once as the fields of a frozen dataclass."""

from dataclasses import MISSING, field
from typing import Any, NewType

ByteSize = NewType("ByteSize", int)
ColumnName = NewType("ColumnName", str)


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
