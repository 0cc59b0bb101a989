"""How numbers, gaps and labels are written as text."""

import re
from dataclasses import dataclass

from tdl.schema.labels import meaning, tidy

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"
# A number with marks that need an option, or that must be removed: 1,5  $1,200  (3)  12%  <0.1
DRESSED_NUMBER = r"[-+($€£¥<>~ ]*\d[\d.,' \xa0]*(?:e[+-]?\d+)?[ )%$€£¥*-]*"
MEASUREMENT = r"[+-]?(?:(?:\d[\d.,]*)?\d |\d*[.,]\d+)[a-zµ°/²³]{1,5}"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})|(?:19|20)\d\d[-/ ]?q[1-4]"
    rf"|(?:19|20)\d\d[-/]\d\d|(?:\d\d?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?(?:\d\d|\d{{4}})"
    rf"|(?:\d\d?|\d{{4}})[- ]{_MONTH}|\d{{4}}[- ]?w\d\d"
)
DATE = rf"(?:{_DAY})(?:[t ]{_CLOCK}.*)?|{_CLOCK}"

USUAL_GAPS = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "n.a.", "N.A."}
)
# Among numbers these can only be gaps, while among labels "None" or "-" may be an answer.
NUMBER_GAPS = (
    r"|na|n/a|n\.a\.|#n/a|<na>|\\n|-?nan|null|nil|none|missing|[-\x{2013}\x{2014}]+|\.+|\?"
)

_FORMULA = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class Notation:
    """A source's conventions. `missing` holds the user's own marks for a gap.

    A source is `typed` if it tells text from numbers itself, as a frame does and CSV does not.
    """

    decimal: str = "."
    thousands: str | None = None
    missing: tuple[str, ...] | None = None
    typed: bool = True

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
