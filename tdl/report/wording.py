"""The sentences and tables that the terminal and the page both show."""

from collections.abc import Mapping
from typing import Any

from tdl.printing import counted, number
from tdl.schema.columns import spell

Report = Mapping[str, Any]

_LISTED = 6


def classes(report: Report) -> list[tuple[str, Report]]:
    """Each measured class with its label: the spec's touchstones, then those not asked for."""
    asked = [
        (name + " (not fitted)" * (not entry["fitted"]), entry)
        for name, entry in report["touchstones"].items()
    ]
    unasked = [(f"{name} (not asked)", entry) for name, entry in report["unasked"].items()]
    return [*asked, *unasked]


def judged_error(entry: Report) -> float | None:
    """The error on fresh functions, or on all of a class that is not drawn."""
    error: float | None = entry["train"] if entry["fresh"] is None else entry["fresh"]
    return error


def error_table(report: Report) -> list[list[str]]:
    """A heading, and a row for each class. A column with no figure is left out."""
    heading = ["mean abs. error", "train", "fresh", "95% bound", "noise", "truth", "share off"]
    rows = [
        [
            label,
            *(error(entry.get(key)) for key in ("train", "fresh", "bound", "noise")),
            error((entry.get("truth") or {}).get("model")),
            f"{entry['share_off']:.1%} > {entry['epsilon']:g}" if "epsilon" in entry else "-",
        ]
        for label, entry in classes(report)
    ]
    columns = [column for column in zip(heading, *rows, strict=True) if set(column[1:]) - {"-"}]
    return [list(row) for row in zip(*columns, strict=True)]


def error(value: float | None) -> str:
    """With four decimals, so that a column lines up, unless they would hide it."""
    if value is None:
        return "-"
    return f"{value:.4f}" if value == 0 or 5e-4 <= abs(value) < 100 else f"{value:.1e}"


def verdicts(report: Report) -> list[str]:
    """Which baselines of the model's size do better, and where."""
    sentences = []
    for name, detail in report["baselines"].items():
        wins = [
            f"{label} {error(entry['baselines'][name])}"
            for label, entry in classes(report)
            if name in entry.get("beaten_by", ())
        ]
        if wins:
            sentences.append(
                f"baseline wins against the table: {name} ({detail}), on {', '.join(wins)}"
            )
    if report["baselines"] and not sentences:
        return [f"no baseline of this size wins ({', '.join(report['baselines'])})"]
    return sentences


def missing_bounds(report: Report) -> list[str]:
    reasons = (entry["reasons"].get("bound") for entry in report["touchstones"].values())
    return [f"no bound: {reason}" for reason in dict.fromkeys(reasons) if reason]


def fact_table(facts: list[Report]) -> list[list[str]]:
    keys = ("target", "before", "after")
    rows = (
        [f["query"], *(f[k] if isinstance(f[k], str) else number(f[k], 6) for k in keys)]
        for f in facts
    )
    return [["known", *keys], *rows]


def column_details(column: Report) -> str:
    """Such as "2 levels: female, male; has missing cells"."""
    details = []
    for noun, values in (("level", column["levels"]), ("atom", column["atoms"])):
        if values:
            listed = ", ".join(map(spell, values[:_LISTED])) + ", ..." * (len(values) > _LISTED)
            details.append(f"{counted(len(values), noun)}: {listed}")
    return "; ".join([*details, *["has missing cells"] * column["missing"]])


def rows_used(report: Report) -> str:
    if not report["rows"]:
        return "no rows: a uniform sample of the declared columns"
    text = counted(report["rows"], "weighted row" if report["weighted"] else "row")
    if report["rows_held"] < report["rows"]:
        text += f" (all counted; {report['rows_held']:,} held in memory)"
    return text


def assignments(values: Report) -> str:
    return ", ".join(
        f"{name} = {number(value, 4) if isinstance(value, float) else value}"
        for name, value in values.items()
    )


def problem_lines(report: Report) -> list[str]:
    """The objective and the constraints, as a spec would write them."""
    within = (f"subject to {name} within {eps:g}" for name, eps in report["subject_to"].items())
    return [f"minimize {report['minimize']}", *within]


def privacy(holds_rows: bool) -> str:
    if holds_rows:
        return "holds real rows as centres: share it as you would the table"
    return "holds no rows as centres"
