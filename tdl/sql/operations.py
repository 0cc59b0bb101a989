"""Building expressions with SQL's types: each function checks and converts its arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tdl.errors import QueryError
from tdl.schema import dates
from tdl.schema.labels import meaning, spell
from tdl.sql import calendar
from tdl.sql.expressions import FALSE, NULL, TRUE, Expression, Kind, constant, make

LONE_INTERVAL = "an interval can only be added to a date, or taken from one"
_NAMES = {"null": "NULL", "text": "text", "datetime": "a time", "interval": "an interval"}


def described(expression: Expression) -> str:
    return _NAMES.get(expression.kind, f"a {expression.kind}")


def number(own: Expression) -> Expression:
    """A boolean counts as 0 or 1."""
    if own.op == "constant" and own.kind == "text":
        own = _converted(own, constant(0))
    if own.kind == "boolean":
        return case(own, constant(1), negation(own), constant(0), NULL)
    if own.kind not in ("number", "null"):
        raise QueryError(f"a number is needed here, not {described(own)}")
    return own


def truth(own: Expression) -> Expression:
    """A number is true unless it is 0."""
    if own.kind == "number":
        return negation(equal(own, constant(0)))
    if own.kind not in ("boolean", "null"):
        raise QueryError(f"a condition is needed here, not {described(own)}")
    return own


def text(own: Expression) -> Expression:
    if own.dated:
        return formatted(own, "%Y-%m-%d" if own.kind == "date" else "%Y-%m-%d %H:%M:%S")
    if own.kind == "interval":
        raise QueryError(LONE_INTERVAL)
    return own if own.kind == "text" else make("spell", "text", own, value=own.kind)


def moment(own: Expression) -> Expression:
    """A date or a time, which may be written as text."""
    if own.op == "constant" and own.kind == "text" and not own.null:
        zone = "UTC" if re.search(r"[T ].*(?:Z|[-+]\d\d(?::?\d\d)?)\s*$", own.value) else ""
        try:
            days = dates.from_iso(own.value, zone)
        except ValueError as error:
            raise QueryError(str(error).replace('"', "'")) from None
        return constant(days, "datetime" if zone or days % 1 else "date", zone)
    if not own.dated and not own.null:
        hint = "write a date as DATE '2024-12-31'" if own.kind == "number" else None
        raise QueryError(f"a date is needed here, not {described(own)}", hint=hint)
    return own


def alike(*parts: Expression) -> list[Expression]:
    """The parts, converted to one kind and one time zone. Constants give way to columns."""
    model = max(
        parts,
        key=lambda x: (not x.null, x.dated, x.op != "constant", bool(x.zone), x.kind != "text"),
    )
    return [_converted(own, model) for own in parts]


def _converted(own: Expression, model: Expression) -> Expression:
    if "interval" in (own.kind, model.kind):
        raise QueryError(LONE_INTERVAL)
    if own.null:
        return constant(None, model.kind, model.zone)
    if model.dated:
        own = moment(own)
        if model.zone and not own.zone and (own.op == "constant" or own.kind == "date"):
            return make("from wall", "datetime", own, value=model.zone, zone=model.zone)
        if bool(own.zone) != bool(model.zone):
            raise QueryError("only one of these times has a time zone")
        return own
    if own.kind == model.kind or {own.kind, model.kind} == {"number", "boolean"}:
        return own
    if own.op == "constant" and model.kind == "text":
        return constant(spell(bool(own.value) if own.kind == "boolean" else own.value), "text")
    if (
        own.op == "constant"
        and own.kind == "text"
        and not isinstance(value := meaning(own.value), str)
    ):
        return constant(value + 0, model.kind)
    raise QueryError(f"{described(own)} cannot be set against {described(model)}")


def calculated(op: str, *args: Expression) -> Expression:
    """An operation on numbers."""
    return make(op, "number", *map(number, args))


def added(left: Expression, right: Expression, op: str) -> Expression:
    """A sum or a difference. Numbers that are added to dates, and their differences, are days."""
    if op == "+" and (right.dated or left.kind == "interval"):
        left, right = right, left
    if right.kind == "interval":
        left, (count, unit) = moment(left), right.value
        if unit != "month":
            days = constant(count * dates.UNITS[unit] / dates.DAY_SECONDS)
            return make(op, left.kind if unit == "day" else "datetime", left, days, zone=left.zone)
        months = constant(count if op == "+" else -count)
        return _zoned(make("add months", left.kind, _wall(left), months), left.zone)
    if op == "-" and (right.dated or (left.dated and right.kind == "text")):
        return make(op, "number", *alike(left, right))
    if left.dated:
        return make(op, left.kind, left, number(right), zone=left.zone)
    return calculated(op, left, right)


def rounded(op: str, own: Expression, places: Expression | None) -> Expression:
    if places is None:
        return calculated(op, own)
    scale = calculated("power", constant(10), calculated("trunc", absolute(places)))
    there, back = "/*" if places.op == "constant" and (places.value or 0) < 0 else "*/"
    return calculated(back, calculated(op, calculated(there, own, scale)), scale)


def absolute(own: Expression) -> Expression:
    own = number(own)
    return case(less(own, constant(0)), calculated("-", constant(0), own), own)


def negation(own: Expression) -> Expression:
    return own.args[0] if own.op == "not" else make("not", "boolean", truth(own))


def joined(op: str, *parts: Expression) -> Expression:
    """An `and` or an `or`, flattened."""
    flat = [x for own in map(truth, parts) for x in (own.args if own.op == op else [own])]
    return make(op, "boolean", *flat) if flat[1:] else flat[0]


def absent(own: Expression) -> Expression:
    return make("null", "boolean", *alike(own))


def less(left: Expression, right: Expression) -> Expression:
    return make("<", "boolean", *alike(left, right))


def equal(left: Expression, right: Expression) -> Expression:
    return among(right, [left]) if left.op == "constant" else among(left, [right])


def among(own: Expression, choices: Sequence[Expression]) -> Expression:
    own, *choices = alike(own, *choices)
    listed = tuple(x.value for x in choices if x.op == "constant" and not x.null)
    tests = [make("=", "boolean", own, x) for x in choices if x.op != "constant" or x.null]
    tests += [make("in", "boolean", own, value=listed)] if listed else []
    return joined("or", *tests) if tests else FALSE


def same(left: Expression, right: Expression) -> Expression:
    """IS NOT DISTINCT FROM, which is never NULL."""
    if right.null:
        return absent(left)
    return case(equal(left, right), TRUE, joined("and", absent(left), absent(right)))


def case(*parts: Expression) -> Expression:
    """From conditions and results in turn, and last the result if no condition holds."""
    *results, last = alike(*parts[1::2], parts[-1])
    if all(own.null for own in (*results, last)):
        return last
    kinds = {own.kind for own in (*results, last)}
    widest: list[Kind] = [kind for kind in ("datetime", "number") if kind in kinds]
    args = [x for pair in zip(map(truth, parts[:-1:2]), results, strict=True) for x in pair]
    return make("case", (*widest, last.kind)[0], *args, last, zone=last.zone)


def coalesced(*parts: Expression) -> Expression:
    return case(*(x for own in parts[:-1] for x in (negation(absent(own)), own)), parts[-1])


def like(
    own: Expression, pattern: str, escape: str, any_case: bool, pool: str | None
) -> Expression:
    """The pool of a column's rare labels matches no pattern."""
    parts = [r"\A"]
    for escaped, sign in re.findall(f"(?s)({re.escape(escape)})?(.)", pattern):
        if sign == "%" and not escaped:
            parts.append("")
        else:
            parts[-1] += "." if sign == "_" and not escaped else re.escape(sign)
    parts[-1] += r"\Z"
    compiled = tuple(re.compile(part, re.S | (re.I if any_case else 0)) for part in parts)
    return make("like", "boolean", text(own), value=(compiled, pool))


def counted(own: Expression, unit: str) -> Expression:
    """The whole units since 1970, by the clocks of its zone."""
    if (own := moment(own)).kind == "date" and unit == "day" and own.op == "column":
        return make("+", "number", own, constant(0))
    return make("index", "number", _wall(own), value=unit)


def bucket(own: Expression, count: float, unit: str) -> Expression:
    """The start of the run of so many units that a moment is in."""
    own, index = moment(own), counted(own, unit)
    if count != 1:
        first, size = constant(calendar.first_bucket(unit)), constant(count)
        runs = calculated("floor", calculated("/", calculated("-", index, first), size))
        index = calculated("+", calculated("*", runs, size), first)
    kind: Kind = "date" if unit in ("day", "month") else "datetime"
    return _zoned(make("start", kind, index, value=unit), own.zone)


def day_of(own: Expression) -> Expression:
    if (own := moment(own)).kind == "date":
        return own
    return make("start", "date", counted(own, "day"), value="day")


def time_of(own: Expression) -> Expression:
    own = moment(own)
    return (
        replace(own, kind="datetime")
        if own.op == "constant"
        else make("+", "datetime", own, constant(0), zone=own.zone)
    )


def part(own: Expression, name: str) -> Expression:
    return make("part", "number", counted(own, calendar.PARTS[name][0]), value=name)


def formatted(own: Expression, form: str) -> Expression:
    """By strftime's codes, of the coarsest unit that they need."""
    codes = set(re.findall("%-?(.)", form))
    needs = {"month": "YymbB%", "day": "dejaAuwUWVG", "hour": "HIp", "minute": "M", "second": "S"}
    if unknown := codes.difference(*needs.values()):
        raise QueryError(f"%{min(unknown)} is not supported in a date's format")
    unit = ["month", *(unit for unit, own in needs.items() if codes & set(own))][-1]
    return make("format", "text", counted(own, unit), value=(unit, form))


def _wall(own: Expression) -> Expression:
    if own.op == "from wall":
        return own.args[0]
    return make("to wall", "datetime", own, value=own.zone) if own.zone else own


def _zoned(own: Expression, zone: str) -> Expression:
    return make("from wall", "datetime", own, value=zone, zone=zone) if zone else own
