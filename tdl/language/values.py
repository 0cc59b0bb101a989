"""Reads a written value by its option's declared type."""

import re
from os.path import expanduser
from pathlib import Path
from typing import Any

from tdl.errors import SpecError, suggest
from tdl.language.diagnostics import brief
from tdl.language.limits import LARGEST_WHOLE_NUMBER, MOST_RANGE_VALUES
from tdl.language.quoting import BOOLEANS
from tdl.language.syntax import Form, Interval, Items, Number, Size, Text, Written
from tdl.options import (
    BYTE_UNITS,
    ByteSize,
    ColumnName,
    Option,
    alternatives,
    item_types,
    literal_words,
    type_in_words,
)

# Two letters or more, so that a Windows drive is no scheme.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


class _Mismatch(Exception):
    """A value, or this part of it, has none of the declared types."""

    def __init__(self, part: Written, hint: str | None = None) -> None:
        self.part = part
        self.hint = hint


def read_value(written: Written, option: Option, folder: Path) -> Any:
    """The value in the option's type and within its limits. A path is joined to `folder`."""
    try:
        return _read(written, option.annotation, option, folder)
    except _Mismatch as mismatch:
        part = mismatch.part
        if isinstance(part, Form) and part.name.text == "tune":
            raise SpecError(
                "tune(...) cannot stand here",
                part.span,
                "it stands for a whole option of the model or a term, a coefficient or an epsilon",
            ) from None
        raise SpecError(
            f"{option.name} must be {type_in_words(option.annotation)}, not {_shown(part)}",
            part.span,
            mismatch.hint,
        ) from None


def _read(written: Written, annotation: Any, option: Option, folder: Path) -> Any:
    if isinstance(written, Items):
        return _list(written, annotation, option, folder)
    if (value := _single(written, annotation, option, folder)) is not None:
        return value
    if item_types(annotation):
        return _list(Items((written,), written.span), annotation, option, folder)
    words = [*literal_words(annotation), *(BOOLEANS if bool in alternatives(annotation) else ())]
    hint = suggest(written.text, words) if isinstance(written, Text) else None
    raise _Mismatch(written, hint if hint and hint.endswith("?") else None)


def _list(written: Items, annotation: Any, option: Option, folder: Path) -> tuple[Any, ...]:
    flat = len(written.items) > 1 and not any(isinstance(item, Items) for item in written.items)
    mismatch = _Mismatch(written)
    for item_type in item_types(annotation):
        if flat and len(item_types(item_type)) == len(alternatives(item_type)):
            mismatch = _Mismatch(written, "write [[a, b]] for one group, or [[a], [b]] for two")
            continue
        try:
            return tuple(_read(item, item_type, option, folder) for item in written.items)
        except _Mismatch as error:
            mismatch = error
    raise mismatch


def _single(written: Written, annotation: Any, option: Option, folder: Path) -> Any:
    """The value under the alternative that fits it best, or None. Text is the last resort."""
    types = alternatives(annotation)
    textual = str in types or ColumnName in types
    match written:
        case Number(value=value):
            whole = value == int(value)
            if int in types and whole and (isinstance(value, int) or float not in types):
                return _whole(written, option)
            if float in types:
                _check_limits(value, written, option)
                return float(value)
            if ByteSize in types and whole:
                return _whole(written, option)
            if range in types and whole:
                return _range(Interval(written, written, written.span), option)
        case Interval() if range in types:
            return _range(written, option)
        case Size() if ByteSize in types:
            return _size(written, option)
        case Text(text=text) if bool in types and text in BOOLEANS:
            if written.bare or not textual:
                return BOOLEANS[text]
    if isinstance(written, Number | Text):
        if written.text in literal_words(annotation):
            return written.text
        if Path in types:
            return _path(written, folder)
        if textual:
            return written.text
    return None


def _check_limits(value: float, written: Written, option: Option) -> None:
    if not option.allows(value):
        raise SpecError(
            f"{option.name} must be {option.limits_in_words()}, not {_shown(written)}", written.span
        )


def _whole(written: Number, option: Option) -> int:
    _check_limits(written.value, written, option)
    if abs(written.value) > LARGEST_WHOLE_NUMBER:
        raise SpecError(f"{_shown(written)} is too large for {option.name}", written.span)
    return int(written.value)


def _range(written: Interval, option: Option) -> range:
    if any(end.value != int(end.value) for end in (written.first, written.last)):
        raise SpecError("the ends of a range must be whole numbers", written.span)
    first, last = _whole(written.first, option), _whole(written.last, option)
    if first > last:
        raise SpecError("this range is empty", written.span, f"did you mean {last}..{first}?")
    if last - first >= MOST_RANGE_VALUES:
        raise SpecError(f"a range may hold at most {MOST_RANGE_VALUES:,} numbers", written.span)
    return range(first, last + 1)


def _size(written: Size, option: Option) -> int:
    unit = BYTE_UNITS.get(written.unit.text.upper().replace("IB", "B"))
    if unit is None:
        raise SpecError(
            f"unknown unit {brief(written.unit.text)}",
            written.unit.span,
            "choose from " + ", ".join(reversed(BYTE_UNITS)),
        )
    return _whole(Number(written.number.value * unit, _shown(written), written.span), option)


def _path(written: Number | Text, folder: Path) -> Path:
    if _URL.match(written.text):
        raise SpecError(
            "a spec reads local files, not URLs", written.span, "download it, and give its path"
        )
    if not written.text or re.search(r"[\0\ud800-\udfff]", written.text):
        raise SpecError(f"{brief(written.text)} is not a path", written.span)
    return folder / expanduser(written.text)


def _shown(written: Written) -> str:
    match written:
        case Number():
            return written.text
        case Text():
            return brief(written.text)
        case Size():
            return f"{written.number.text} {written.unit.text[:60]}"
        case Interval():
            return f"{written.first.text}..{written.last.text}"
        case Items():
            return "this list"
        case Form():
            return brief(written.name.text if written.bare else f"{written.name.text}(...)")
