"""Reports as plain text. The report on a fit takes one screen; --json and the page hold all."""

import textwrap

from tdl.printing import aligned, counted, number, printable, shortened
from tdl.report import wording
from tdl.report.wording import Report

WIDTH = 100
_COLUMNS, _CLASSES, _FACTS, _NOTES = 10, 8, 8, 4


def report_text(report: Report) -> str:
    sections = [
        [*_accuracy(report), *_worst(report)],
        _facts(report),
        [*_table(report), *_fit(report)],
        _errors(report),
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
    if model["hidden"]:
        lines.append(f"It also holds {', '.join(model['hidden'])}, which a condition reads.")
    errors = model["typical_errors"]
    accuracy = wording.typical(*errors.values()) if errors else "Its errors were not measured."
    sections = [
        [*map(printable, lines), *_wrapped([accuracy])],
        _column_lines(model),
        [printable(f"every row keeps the rule {rule}") for rule in model["rules"]],
        ["tree of hidden states", *map(printable, wording.tree_lines(model["tree"], 0, 1))]
        * (len(model["tree"]) > 1),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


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
    if len(nodes := model["tree"]) > 1:
        components = f"a tree of {len(nodes)} nodes and {sum(n['states'] for n in nodes):,} states"
    return f"{model['family']}: {components}, {counted(model['bytes'], 'byte')}"


def _accuracy(report: Report) -> list[str]:
    lines = _wrapped([wording.headline(report)])
    if accuracy := report["accuracy"]:
        lines += aligned(wording.accuracy_table(accuracy), numbers=True)
        lines += _wrapped(
            [f"worst pair, {wording.pair_sentence(p)}" for p in accuracy["pairs"][:1]]
        )
    return lines


def _fit(report: Report) -> list[str]:
    settings = wording.assignments(report["settings"])
    lines = [
        f"{_size(report)}, in {report['seconds']['total']:.1f} s"
        + f"; it {wording.privacy(True)}" * report["holds_rows"],
        "; ".join(filter(None, [*wording.problem_lines(report), settings])),
        wording.solver_line(report),
    ]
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
    if rules := report["rules"]:
        lines.append(f"rules that every row keeps: {'; '.join(_first(rules, _COLUMNS))}")
    return _wrapped([*lines, *(f"note: {note}" for note in _first(report["notes"], _NOTES))])


def _errors(report: Report) -> list[str]:
    if not wording.classes(report):
        return []
    table = _first(aligned(wording.error_table(report), numbers=True, width=30), 1 + _CLASSES)
    remarks = [
        f"{name}, typically off by: "
        + ", ".join(
            f"{key.replace('_', ' ')} {100 * x:.2g}%" for key, x in entry["figures"].items()
        )
        for name, entry in report["touchstones"].items()
        if entry.get("figures")
    ]
    remarks += wording.missing_bounds(report)
    if any(entry["bound"] is not None for entry in report["touchstones"].values()):
        remarks.append("the bound is against the true distribution, if the rows are independent")
    return [*table, *_wrapped([*remarks, *wording.verdicts(report)])]


def _worst(report: Report) -> list[str]:
    """The worst count, mean and cell of a pair, and the worst short event of a touchstone."""
    if report["known"]:
        return []
    accuracy = report["accuracy"] or {}
    misses = [
        m for key in ("worst_counts", "worst_means", "pairs") for m in accuracy.get(key, [])[:1]
    ]
    events = [
        miss | {"query": miss["ask"]}
        for entry in report["touchstones"].values()
        for miss in entry.get("worst", ())
        if miss["ask"] and len(miss["ask"]) <= 2 * WIDTH
    ]
    misses += sorted(events, key=lambda miss: -abs(miss["model"] - miss["table"]))[:1]
    return aligned(wording.worst_table(misses)) if misses else []


def _facts(report: Report) -> list[str]:
    if not report["known"]:
        return []
    lines = _first(aligned(wording.fact_table(report["known"]), True, 60), 1 + _FACTS)
    if (size := report["effective_sample_size"]) is not None:
        lines.append(f"effective sample size {number(size)} of {counted(report['rows'], 'row')}")
    if weights := report["weights"]:
        lines += _wrapped([wording.weights_sentence(weights)])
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
