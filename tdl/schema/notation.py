"""How numbers, gaps and labels are written as text."""

import re
from dataclasses import dataclass

from tdl.schema.labels import meaning, tidy

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"
# What was surely meant as a number, whether or not it can be read: 1,5,0  $1,200  <0.1  12*
DRESSED_NUMBER = r"[-+($€£¥<>~ ]*\d[\d.,' \xa0]*(?:e[+-]?\d+)?[ )%$€£¥*-]*"
MEASUREMENT = r"[+-]?(?:(?:\d[\d.,]*)?\d |\d*[.,]\d+)[a-zµ°/²³]{1,5}"

USUAL_GAPS = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "n.a.", "N.A."}
)
# Among numbers and dates these can only be gaps, while among labels "None" or "-" may be an answer.
NUMBER_GAPS = (
    r"|na|n/a|n\.a\.|#n/a|<na>|\\n|-?nan|nat|null|nil|none|missing|\.|\?"
    "|[-\N{EN DASH}\N{EM DASH}]+"
)
# Publishers' marks for a figure that is withheld or unknown.
GAP_MARKS = r"\*+|\.\.+|…|:"

_FORMULA = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class Notation:
    """A source's conventions. `missing` holds the user's own marks for a gap.

    A source is `typed` if it tells text from numbers itself, as a frame does and CSV does not.
    `dates` is a format for strptime. `decimal` and `day_first` are None until an option or the
    cells settle them; till then a point is the decimal mark, and cells that need more are doubtful.
    """

    decimal: str | None = None
    thousands: str | None = None
    missing: tuple[str, ...] | None = None
    typed: bool = True
    dates: str | None = None
    day_first: bool | None = None

    @property
    def gap_labels(self) -> frozenset[str]:
        """The cells of a category column that are missing."""
        usual = not self.typed and self.missing not in ((), ("",))
        return frozenset(["", *(self.missing or ()), *(USUAL_GAPS if usual else ())])

    def label(self, text: str) -> str:
        """The category that a cell's text stands for."""
        text = tidy(text)
        return text[1:] if not self.typed and text[:1] == "'" and _FORMULA.match(text) else text


def guard(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. `Notation.label` undoes this."""
    return f"'{text}" if _FORMULA.match(text.lstrip()) and isinstance(meaning(text), str) else text
