"""What to tell a user about a column's cells: errors for those that cannot be read, and notes."""

import re
import unicodedata

from tdl.errors import DataError
from tdl.schema.columns import Column
from tdl.schema.declared import Date, Datetime
from tdl.schema.labels import Level, spell
from tdl.schema.profile import Profile

_DATE_NAME = re.compile(r"date|datum|time|(\b|_)(day|at|on)$", re.IGNORECASE)


def not_a_number(cell: str, name: str) -> DataError:
    """The error for a cell, given as `Batch.cell` writes it, that should be a number."""
    if re.fullmatch(r"[+-]?[\d.,' ]*[.,][\d.,' ]*", _text(cell)):
        advice = "mend the cell, or set decimal= and thousands= in table(...)"
    else:
        advice = _mend_or_mark(cell)
    return DataError(f"{cell} is not a number", hint=f"{advice}; {for_labels(name)}")


def not_a_date(cell: str, name: str) -> DataError:
    """The error for a cell that should be a date."""
    advice = _mend_or_mark(cell)
    if re.search("[1-9]", _text(cell)):
        form = "excel" if re.fullmatch(r"\d{5}(\.\d+)?", _text(cell)) else "%d/%m/%Y"
        advice = f'mend the cell, or give its format, as in table("...", dates="{form}")'
    return DataError(f"{cell} is not a date", hint=f"{advice}; {for_labels(name)}")


def unexpected_zone(cell: str, name: str) -> DataError:
    """The error for a time with a zone, among times without."""
    hint = f'say which zone those are in: column {_written(name)}: datetime(zone="Europe/Paris")'
    return DataError(f"{cell} has a time zone, but other times of the column have none", hint=hint)


def check_numbers(name: str, profile: Profile) -> None:
    """Refuse a column of numbers with a cell that is none, or with several units."""
    if cell := profile.first.get("unreadable"):
        raise not_a_number(cell, name)
    if cell := profile.first.get("infinite"):
        hint = 'mend the cell, or make it a gap with table("...", missing="inf")'
        raise DataError(f"{cell} is infinite", hint=hint)
    if len(profile.units) > 1:
        (unit, _), (other, cell), *_ = profile.units.items()
        hint = f"convert them to one unit or currency; {for_labels(name)}"
        raise DataError(f"{cell} is in {other}, but other cells are in {unit}", hint=hint)


def check_dates(name: str, profile: Profile, declared: Date | Datetime | None) -> None:
    """Refuse a column of dates with a cell that is none, or with times that cannot be compared."""
    if cell := profile.first.get("undated"):
        raise not_a_date(cell, name)
    placed = isinstance(declared, Date) or (declared and declared.zone)
    if "zoned" in profile.first and "naive" in profile.first and not placed:
        raise unexpected_zone(profile.first["zoned"], name)


def column_notes(column: Column, profile: Profile, inferred: bool) -> list[str]:
    """What a user might not expect of the way in which a column was read."""
    name, notes = column.name, []
    if not column.numeric:
        return _category_notes(column, profile) if inferred else []
    if cell := profile.first.get("marked"):
        notes.append(f"{cell}, and any such mark there, is read as a gap")
    if cell := profile.units.get("%"):
        notes.append(f"{name!r} is in percent, as written: {_text(cell)} is not divided by 100")
    if inferred and 30_000 < profile.low <= profile.high < 55_000 and _DATE_NAME.search(name):
        advice = f'write column {_written(name)}: date, and set dates="excel"'
        notes.append(f"{name!r} is read as numbers; if they are a spreadsheet's dates, {advice}")
    if profile.form == "duration":
        notes.append(f"{name!r} holds durations, which are read as days")
    if inferred and profile.counts["strings"] and not profile.units and not column.dated:
        notes.append(f"{name!r} is typed as text, but is read as numbers; {for_labels(name)}")
    return notes


def _category_notes(column: Column, profile: Profile) -> list[str]:
    name, notes = column.name, []
    if profile.mostly("numbers", "measured") and profile.form != "category":
        cell = profile.first.get("padded") or profile.first.get("unreadable")
        held = "its digits are too many for a float" if not profile.counts["strings"] else ""
        held = "each is written as a class, like 50- or (1)" if profile.counts["classes"] else held
        cause = f"of {cell}" if cell else held or "it is held as text"
        notes.append(
            f"{name!r} mostly spells numbers, but is a category because {cause}"
            + ("" if profile.unreadable else f"; for numbers, write column {_written(name)}: real")
        )
    seen: dict[str, Level] = {}
    for level in column.levels:
        key = unicodedata.normalize("NFKC", spell(level)).casefold().rstrip(".")
        if len(key) > 1 and seen.setdefault(key, level) != level:
            return [*notes, f"{name!r} has both {seen[key]!r} and {level!r} as categories"]
    return notes


def _text(cell: str) -> str:
    return cell.rpartition(": ")[2].strip("'\"").replace("\\xa0", " ").replace("\\u202f", " ")


def _mend_or_mark(cell: str) -> str:
    """Only a cell without a value of its own may be called a gap."""
    if re.search(r"\d", text := _text(cell)) and not text.startswith(("0000-00-00", "#DIV/0")):
        return "mend the cell"
    return f'mend the cell or, if it marks a gap, set missing="{text}" in table(...)'


def for_labels(name: str) -> str:
    """The end of a hint, for a column that may have been meant as a category."""
    return f"for labels, write column {_written(name)}: category"


def _written(name: str) -> str:
    return name if name.isidentifier() else f"`{name.replace('`', '``')}`"
