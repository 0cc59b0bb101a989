"""How numbers, gaps and labels are written as text."""

import re
import unicodedata
from dataclasses import dataclass

from tdl.schema.columns import Level, spell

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
_PLAIN_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d{0,99})(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d\d?)?")


@dataclass(frozen=True)
class Notation:
    """A source's conventions. `missing` holds the user's own marks for a gap.

    A source is `typed` if it tells text from numbers itself, as a frame does and CSV does not.
    """

    decimal: str = "."
    thousands: str | None = None
    missing: tuple[str, ...] | None = None
    typed: bool = True

    def is_gap(self, label: Level) -> bool:
        """Whether a cell of a category column is missing."""
        if label == "" or spell(label) in (self.missing or ()):
            return True
        return not self.typed and self.missing not in ((), ("",)) and label in USUAL_GAPS

    def label(self, text: str) -> str:
        """The category that a cell's text stands for."""
        text = tidy(text)
        return text[1:] if not self.typed and text[:1] == "'" and _FORMULA.match(text) else text


def tidy(text: str) -> str:
    """Text without surrounding spaces, and with its accents in one form."""
    return unicodedata.normalize("NFC", text).strip().strip("\0")


def guard(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. `Notation.label` undoes this."""
    return f"'{text}" if _FORMULA.match(text.lstrip()) and isinstance(meaning(text), str) else text


def meaning(label: Level) -> Level:
    """The boolean or number that a label spells, or else the label. `007` is not a number."""
    if not isinstance(label, str):
        return label
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    if not _PLAIN_NUMBER.fullmatch(label):
        return label
    if label.lstrip("+-").isdigit():
        return int(label)
    return int(float(label)) if float(label).is_integer() else float(label)
