"""The events that a cross-tab's labels stand for: a level, a value, or a band such as 18-24."""

import re
from collections.abc import Iterable

from tdl.language.quoting import quote_name, quote_value
from tdl.schema.columns import Column

_TOTAL = re.compile(r"(?i:(?:grand |sub-? ?)?totals?\b.*|.* total|all(?: [a-z]+)?|both sexes|sum)")
_NUMBER = r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?: years?)?"
# Each pattern, with the comparison that each of its numbers makes.
_BANDS = {
    "#": ("=",),
    r"# ?(?:-|\u2013|\u2014|to) ?#": (">=", "<="),
    "# to (?:under|less than) #": (">=", "<"),
    r"\[#, ?#\)": (">=", "<"),
    r"\(#, ?#\]": (">", "<="),
    r"\[#, ?#\]": (">=", "<="),
    r"# ?(?:\+|plus|(?:and|or) (?:over|more|above|older))": (">=",),
    "(?:>=|\u2265) ?#": (">=",),
    "(?:>|over|above|more than) ?#": (">",),
    "# (?:and|or) (?:under|less|below|fewer|younger)": ("<=",),
    "(?:<=|\u2264|up to) ?#": ("<=",),
    "(?:<|under|below|less than) ?#": ("<",),
}


def is_total(label: str, column: Column | None = None) -> bool:
    """Whether the label sums the others, and is no level of the column."""
    return bool(_TOTAL.fullmatch(label)) and (column is None or column.code(label) is None)


def is_label(label: str, column: Column) -> bool:
    """Whether the column has such a level, or is of numbers and this is a band of them."""
    return bool(_band(label)) if column.numeric else column.code(label) is not None


def events(column: Column, labels: Iterable[str]) -> dict[str, str]:
    """Each label's event, as a query would write it. An empty label is a missing cell."""
    name = quote_name(column.name)
    bands = {label: _band(label) if column.numeric else {} for label in labels}
    starts = [float(band[">="]) for band in bands.values() if ">=" in band]
    texts = {}
    for label, band in bands.items():
        if band.keys() == {">=", "<="}:
            band = _up_to_the_next(band, starts, column)
        tests = " and ".join(f"{name} {operator} {number}" for operator, number in band.items())
        texts[label] = tests or (
            f"{name} = {quote_value(label)}" if label else f"{name} is missing"
        )
    return texts


def _band(label: str) -> dict[str, str]:
    for pattern, operators in _BANDS.items():
        if found := re.fullmatch(pattern.replace("#", _NUMBER) + "(?: years?)?", label.lower()):
            return {o: n.replace(",", "") for o, n in zip(operators, found.groups(), strict=True)}
    return {}


def _up_to_the_next(band: dict[str, str], starts: list[float], column: Column) -> dict[str, str]:
    """Beside 20-30, both 10-20 and 10-19 end just under 20, so that no value is in two or none."""
    low, high = float(band[">="]), float(band["<="])
    digit = 10.0 ** -len(band["<="].partition(".")[2])
    reach = high + 1.001 * digit * (column.step < digit)
    following = [start for start in starts if low < start and high <= start <= reach]
    return {">=": band[">="], "<": f"{min(following):.15g}"} if following else band
