"""Reports as plain text. The report on a fit takes one screen; --json and the page hold all."""

import textwrap

from tdl.printing import aligned, counted, number, printable, shortened
from tdl.report import wording
from tdl.report.wording import Report

WIDTH = 100
_COLUMNS, _CLASSES, _WORST, _FACTS, _NOTES = 10, 8, 3, 8, 4


def report_text(report: Report) -> str:
    sections = [
        _fit(report),
        _table(report),
        _errors(report),
        _worst(report),
        _facts(report),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def model_text(model: Report) -> str:
    """For `describe_model`."""
    source = f"fitted to {counted(model['rows'], 'row')}" if model["rows"] else "fitted to no rows"
    lines = [
        f"{_size(model)}; {source}; counts are out of {number(model['population'], 6)}",
        f"It {wording.privacy(model['holds_rows'])}.",
        *["It holds a coarse histogram of each column, for plots."] * model["holds_histograms"],
        *(f"given {event}" for event in model["given"]),
    ]
    return "\n".join([*map(printable, lines), "", *_column_lines(model)])


def outline_text(outline: Report) -> str:
    """For `check_file`."""
    weights = outline["weights"]
    size = [
        "components chosen by the fit" if weights is None else counted(weights, "weight"),
        counted(outline["functions"], "function"),
        *[counted(outline["facts"], "known fact")] * bool(outline["facts"]),
        *[f"{outline['candidates']} candidates to tune"] * (outline["candidates"] > 1),
    ]
    lines = [
        f"{outline['spec']} is ok",
        f"model {outline['family']}: {', '.join(size)}",
        *(
            f"touchstone {name} = {entry['class']}: {counted(entry['functions'], 'function')}"
            + ", only reported" * (not entry["fitted"])
            for name, entry in outline["touchstones"].items()
        ),
        *wording.problem_lines(outline),
        "",
        wording.rows_used(outline),
        *_column_lines(outline),
        *(f"left out {name}: {why}" for name, why in outline["left_out"].items()),
        *(f"note: {note}" for note in outline["notes"]),
    ]
    return "\n".join(map(printable, lines))


def _size(model: Report) -> str:
    components = counted(model["components"], "component")
    return f"{model['family']}: {components}, {counted(model['bytes'], 'byte')}"


def _fit(report: Report) -> list[str]:
    lines = [
        _size(report) + ", holds real rows as centres" * report["holds_rows"],
        "; ".join(wording.problem_lines(report)),
        f"{report['status']} weights: objective "
        f"{number(report['objective'], 6)}, gap {number(report['gap'], 2)}, "
        f"by {report['backend']}; {report['seconds']['total']:.1f} s",
    ]
    if report["settings"]:
        lines.insert(1, wording.assignments(report["settings"]))
    if tuning := report["tuning"]:
        scores = [each["score"] for each in tuning["scores"] if each["score"] is not None]
        lines.append(
            f"tuned {wording.assignments(tuning['chosen'])}: held-out {tuning['measure']} "
            f"{number(min(scores, default=None), 4)}, the best of {len(tuning['scores'])} "
            f"(worst {number(max(scores, default=None), 4)})"
        )
    return _wrapped(lines)


def _table(report: Report) -> list[str]:
    columns = [f"{shortened(c['name'], 30)}: {c['type']}" for c in report["columns"]]
    left_out = [f"{shortened(name, 30)} ({why})" for name, why in report["left_out"].items()]
    lines = [f"{wording.rows_used(report)}; {', '.join(_first(columns, _COLUMNS))}"]
    lines += [f"left out: {', '.join(_first(left_out, _NOTES))}"] * bool(left_out)
    return _wrapped([*lines, *(f"note: {note}" for note in _first(report["notes"], _NOTES))])


def _errors(report: Report) -> list[str]:
    if not wording.classes(report):
        return []
    table = _first(aligned(wording.error_table(report), numbers=True, width=30), 1 + _CLASSES)
    remarks = wording.missing_bounds(report)
    if any(entry["bound"] is not None for entry in report["touchstones"].values()):
        remarks.append("the bound is against the true distribution, if the rows are independent")
    return [*table, *_wrapped([*remarks, *wording.verdicts(report)])]


def _worst(report: Report) -> list[str]:
    """The worst query of each class first, then the second worst, and so on."""
    ranked = sorted(
        (
            (rank, place, query)
            for place, (_, entry) in enumerate(wording.classes(report))
            for rank, query in enumerate(entry.get("worst", ()))
        ),
        key=lambda item: item[:2],
    )
    rows = [
        (wording.error(query["model"]), wording.error(query["table"]), query["brief"])
        for *_, query in ranked[:_WORST]
    ]
    if not rows or report["known"]:
        return []
    lines = aligned([("model", "table", "worst queries"), *rows])
    return [shortened(line, 2 * WIDTH) for line in lines]


def _facts(report: Report) -> list[str]:
    if not report["known"]:
        return []
    lines = _first(aligned(wording.fact_table(report["known"]), True, 60), 1 + _FACTS)
    if (size := report["effective_sample_size"]) is not None:
        lines.append(f"effective sample size {number(size)} of {counted(report['rows'], 'row')}")
    return lines


def _column_lines(report: Report) -> list[str]:
    rows = [(c["name"], c["type"], wording.column_details(c)) for c in report["columns"]]
    return aligned([("column", "type", ""), *rows], width=WIDTH)


def _first(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most + 1 else [*items[:most], f"and {len(items) - most:,} more"]


def _wrapped(lines: list[str]) -> list[str]:
    return [
        part
        for line in lines
        for part in textwrap.wrap(printable(line), WIDTH, subsequent_indent="  ", max_lines=4)
    ]
