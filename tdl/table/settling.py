"""Settling a table's columns from its survey, and holding every row to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError, Span, placed
from tdl.io.batches import Batch, Rows
from tdl.schema.columns import Column
from tdl.schema.declared import Declared
from tdl.schema.kinds import (
    EMPTY,
    IDENTIFIER,
    RARE_LABELS,
    Evidence,
    category_notes,
    decide,
    totals_note,
)
from tdl.schema.labels import Level, spell
from tdl.schema.pooling import MOST_LEVELS, Labels, unseen_labels
from tdl.schema.profile import Profile
from tdl.schema.support import Tally
from tdl.table.passes import Checker, add_strays, each_part
from tdl.table.sampling import Reservoir
from tdl.table.survey import Survey, count_labels
from tdl.threads import in_parallel


@dataclass(frozen=True)
class Request:
    """The columns to read, and what the spec says about them."""

    names: Sequence[str]
    declared: Mapping[str, Declared | None]
    spans: Mapping[str, Span]
    weight: str | None
    plain: bool


def settle_columns(
    rows: Rows,
    request: Request,
    survey: Survey,
    sample: list[Batch],
    repeats: Floats | None,
    client: Any,
) -> tuple[tuple[Column, ...], dict[str, str], list[str]]:
    """The modelled columns, the reason for each that is left out, and notes.

    `repeats` are the sample's weights, if they are frequencies.
    """
    found = in_parallel(lambda name: _evidence(name, survey, sample, repeats), request.names)
    evidence = dict(zip(request.names, found, strict=True))

    def settled(name: str, keep: bool = False) -> Column | str:
        named = name in request.declared
        with placed(request.spans.get(name)):
            verdict = decide(
                evidence[name], request.declared.get(name), named or keep, request.plain
            )
            if named and isinstance(verdict, str):
                hint = f"leave it out, or for dates write: column {name}: category"
                raise DataError(
                    f"column {name!r} cannot be modelled: {verdict}",
                    hint=hint if "dates" in verdict else None,
                )
        return verdict

    verdicts = {name: settled(name) for name in request.names}
    if all(isinstance(verdict, str) for verdict in verdicts.values()):
        # Alone, 0, 1, 2, ... is data: the values of a table of frequencies, say.
        for name, verdict in verdicts.items():
            numbered = verdict == IDENTIFIER and not survey.profiles[name].unreadable
            if numbered or (verdict == RARE_LABELS and request.weight):
                verdicts[name] = settled(name, keep=True)

    unchecked = list(verdicts)
    while doubtful := [
        column
        for name in unchecked
        if isinstance(column := verdicts[name], Column)
        and _may_not_hold(column, survey.profiles[name], request.declared.get(name) is not None)
    ]:
        strays = _strays(rows, request, doubtful, sample, survey.held < survey.rows, client)
        for name, values in strays.items():
            evidence[name] = replace(evidence[name], tally=evidence[name].tally.including(values))
            verdicts[name] = settled(name, keep=True)
        unchecked = list(strays)

    columns = tuple(verdict for verdict in verdicts.values() if isinstance(verdict, Column))
    left_out = {
        name: verdict
        for name, verdict in verdicts.items()
        # A separator at the end of every line makes a column that nobody meant.
        if isinstance(verdict, str) and not (verdict == EMPTY and name.startswith("unnamed_"))
    }
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:5])
        hint = "to model labels all the same, write: column NAME: category"
        raise DataError(f"{rows.source} has no column to model ({reasons or EMPTY})", hint=hint)
    inferred = [c for c in columns if not c.numeric and request.declared.get(c.name) is None]
    notes = [note for c in inferred for note in category_notes(c, survey.profiles[c.name])]
    notes += [note for name in request.names for note in totals_note(name, survey.profiles[name])]
    return columns, left_out, notes


def _evidence(name: str, survey: Survey, sample: list[Batch], repeats: Floats | None) -> Evidence:
    profile = survey.profiles[name]
    values = np.full(survey.held, np.nan)
    if profile.numbers:
        values = np.concatenate([batch.cells[name].numbers for batch in sample])
    tally = Tally.of(values, repeats)
    distinct = len(tally.values)
    if profile.numbers:
        tally = tally.including(np.array([profile.low, profile.high]))
    repeated = survey.rows if repeats is None else survey.total
    labels = partial(_labels, name, survey, sample)
    return Evidence(name, profile, tally, distinct, survey.held, survey.rows, repeated, labels)


def _labels(name: str, survey: Survey, sample: list[Batch]) -> Labels:
    """A column's labels: those of every row if the survey counted them, or else the sample's."""
    counts, unseen = survey.profiles[name].labels, 0
    if counts is None:
        counts = _counted(name, sample, None)
        if survey.held < survey.rows:
            unseen = unseen_labels(counts, survey.held / survey.rows)
    if len(counts) > MOST_LEVELS and sample[0].weights is not None:
        weighed = _counted(name, sample, survey.reservoir)
        counts = Counter({label: weighed[label] for label in counts})
    return Labels(counts, unseen)


def _counted(name: str, sample: list[Batch], weighing: Reservoir[Batch] | None) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    for batch in sample:
        weights = None
        if weighing and batch.weights is not None:
            weights = weighing.adjusted(batch.weights)
        counts.update(count_labels(batch.cells[name], weights=weights))
    return counts


def _may_not_hold(column: Column, profile: Profile, declared: bool) -> bool:
    """Whether some cell could lie outside the column, for all that the survey shows."""
    if not column.numeric:
        if column.pooled:
            return False
        known = set(map(spell, column.levels))
        return declared and (profile.labels is None or not known >= set(map(spell, profile.labels)))
    if declared and (profile.low < column.low or profile.high > column.high):
        return True
    whole = profile.whole and column.step == 1 and column.origin.is_integer()
    return bool(column.step) and not whole


def _strays(
    rows: Rows,
    request: Request,
    columns: list[Column],
    sample: list[Batch],
    sampled: bool,
    client: Any,
) -> dict[str, Floats]:
    """Values off the inferred steps, from any row. A cell that breaks a declaration is an error."""
    declared = {name for name, kind in request.declared.items() if kind is not None}
    if sampled:
        checker = Checker(tuple(columns), declared, request.weight)
        found = each_part("checking rows", checker, rows.parts, client)
    else:
        # Inference has seen every row already.
        checker = Checker(tuple(c for c in columns if c.name in declared), declared, request.weight)
        found = (checker.check(batch) for batch in sample)
    strays: dict[str, Floats] = {}
    for more in found:
        add_strays(strays, more)
    return strays
