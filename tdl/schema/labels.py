"""How a category's labels are spelled, and which level a spelling stands for."""

import re
import unicodedata
from collections.abc import Sequence

Level = str | int | float | bool

_PLAIN_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d{0,99})(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d\d?)?")


def spell(level: Level) -> str:
    """A category as text: booleans in lower case, whole numbers without a point."""
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level)


def tidy(text: str) -> str:
    """Text without surrounding spaces, and with its accents in one form."""
    return unicodedata.normalize("NFC", text).strip().strip("\0")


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


def spellings(levels: Sequence[Level]) -> dict[str, int]:
    """The index of each level under every spelling of it. Its own spelling comes first."""
    texts = list(map(spell, levels))
    known = {spell(meaning(tidy(text))): index for index, text in enumerate(texts)}
    for truth, number in (("false", "0"), ("true", "1")):
        # An array of numbers can only hold a boolean as 0 or 1.
        if truth in known:
            known.setdefault(number, known[truth])
    known |= {tidy(text): index for index, text in enumerate(texts)}
    return known | {text: index for index, text in enumerate(texts)}
