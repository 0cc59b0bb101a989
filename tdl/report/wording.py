"""The sentences and tables that the terminal and the page both show."""

from collections.abc import Mapping
from typing import Any

from tdl.printing import counted, number
from tdl.schema.columns import spell

Report = Mapping[str, Any]

_LISTED = 6


def percent(share: float) -> str:
    """To two digits, or to the whole percent."""
    return f"{share:,.0%}" if share >= 0.0995 else f"{100 * round(share, 6):.2g}%"


def typical(large: float | None, small: float | None, means: float | None) -> str:
    """The median errors of large counts, of small ones and of means, as a sentence."""
    parts = [
        f"{percent(error)} {text}"
        for error, text in (
            (large, "on counts of 100 rows or more"),
            (small, "on counts of 10 to 99 rows"),
            (means, "of a standard deviation on the mean of a group"),
        )
        if error is not None
    ]
    if not parts:
        return "The table has too few rows to say how far off the model typically is."
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"Against its table, the model is typically off by {listed}."


def headline(report: Report) -> str:
    """How good the model is, or why that is not said."""
    if not (accuracy := report["accuracy"]):
        cause = "was made to meet known facts" if report["rows"] else "has no table"
        return f"The model {cause}, so it is not judged by how well it matches rows."
    small = next((each for each in accuracy["counts"] if each["least_rows"] == 10), None)
    entries = accuracy["large_counts"], small, accuracy["means"]
    sentence = typical(*(entry and entry["model"]["median"] for entry in entries))
    return sentence.replace("its table", "its reweighted rows") if report["weights"] else sentence


def accuracy_table(accuracy: Report) -> list[list[str]]:
    """A heading, and the model's and the sample's errors for each kind of question."""
    entries = []
    for entry in accuracy["counts"]:
        least = entry["least_rows"]
        rows = (
            f"{least:,} to {10 * least - 1:,} rows" if least < 1000 else f"{least:,} rows or more"
        )
        entries.append((f"counts of {rows}", entry))
    entries += [("counts in the outer 1% tails", accuracy["tails"])]
    entries += [("group means, in std. deviations", accuracy["means"])]
    sample = f"{counted(accuracy['sample_rows'], 'row')} in the same bytes: typical"
    return [
        ["error on new questions", "typical", "1 in 20", sample, "1 in 20"],
        *(
            [label, *(percent(entry[by][at]) for by in ("model", "sample") for at in entry[by])]
            for label, entry in entries
            if entry
        ),
    ]


def pair_sentence(pair: Report) -> str:
    return (
        f"{' and '.join(pair['columns'])}: {percent(pair['distance'])} of the rows are in the "
        f"wrong cell (the sample: {percent(pair['sample_distance'])})"
    )


def worst_table(misses: list[Report]) -> list[list[str]]:
    """Each query comes last and whole, so that it can be pasted."""

    def shown(*values: float | str) -> list[str]:
        """In four digits, or as many more as tell the two apart."""
        for digits in range(4, 10):
            texts = [x if isinstance(x, str) else number(round(x, 9), digits) for x in values]
            if len(set(texts)) > 1:
                break
        return texts

    rows = ([*shown(miss["model"], miss["table"]), miss["query"]] for miss in misses)
    return [["model", "table", "worst answers"], *rows]


def solver_line(report: Report) -> str:
    """The status speaks of the solver, and not of how good the model is."""
    state = "converged" if report["status"] == "optimal" else "nearly converged"
    return (
        f"the solver {report['backend']} {state} ({report['status']}); as saved, the objective is "
        f"{number(report['objective'], 6)} and the gap {number(report['gap'], 2)}"
    )


def tree_lines(nodes: list[Report], number: int = 0, depth: int = 0) -> list[str]:
    """Each node under its parent."""
    columns = ", ".join(nodes[number]["columns"]) or "no column"
    lines = [f"{'  ' * min(depth, 20)}{counted(nodes[number]['states'], 'state')}: {columns}"]
    for child in (n for n, node in enumerate(nodes) if node["parent"] == number):
        lines += tree_lines(nodes, child, depth + 1)
    return lines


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
    heading = ["mean abs. error", "as drawn", "new draws", "95% bound", "table's own", "vs. truth"]
    heading.append("share missing by")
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
    reasons = {name: entry["reasons"].get("bound") for name, entry in report["touchstones"].items()}
    lines = []
    for reason in filter(None, dict.fromkeys(reasons.values())):
        names = [name for name, own in reasons.items() if own == reason]
        which = "" if len(names) == len(reasons) else f" for {', '.join(names)}"
        lines.append(f"no bound{which}: {reason}")
    return lines


def fact_table(facts: list[Report]) -> list[list[str]]:
    keys = ("target", "before", "after")
    rows = (
        [f["query"], *(f[k] if isinstance(f[k], str) else number(f[k], 6) for k in keys)]
        for f in facts
    )
    return [["known", *keys], *rows]


def weights_sentence(weights: Report) -> str:
    shown = {key: number(value, 3) for key, value in weights.items()}
    return (
        "design effect {design_effect}; weights from {least} to {most}, "
        "or {least_ratio} to {most_ratio} times the starting ones"
    ).format(**shown)


def column_details(column: Report) -> str:
    """Such as "2 levels: female, male; has missing cells"."""
    details = []
    for noun, values in (("level", column["levels"]), ("atom", column["atoms"])):
        if values:
            listed = ", ".join(map(spell, values[:_LISTED])) + ", ..." * (len(values) > _LISTED)
            details.append(f"{counted(len(values), noun)}: {listed}")
    if column["pooled"]:
        details.append(f"the last level pools {counted(column['pooled'], 'rare label')}")
    return "; ".join([*details, *["has missing cells"] * column["missing"]])


def rows_used(report: Report) -> str:
    if not report["rows"]:
        return "no rows"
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
        return "holds real rows, or near copies: share it as you would the table"
    return "holds no rows as centres"
