"""Settling a table's columns from its survey, and holding every row to them."""

import re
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
from tdl.schema.complaints import column_notes, for_labels
from tdl.schema.dates import DAY_SECONDS
from tdl.schema.declared import Category, Declared, Real
from tdl.schema.kinds import Evidence, LeftOut, decide, declared_column
from tdl.schema.labels import spell
from tdl.schema.pooling import MOST_LEVELS, Labels
from tdl.schema.profile import Profile
from tdl.schema.support import Tally
from tdl.table.coding import code_column
from tdl.table.passes import Checker, add_strays, each_part
from tdl.table.profiling import sampled_labels
from tdl.table.survey import Survey
from tdl.threads import in_parallel


@dataclass(frozen=True)
class Request:
    """The columns to read, and what the spec says about them."""

    names: Sequence[str]
    declared: Mapping[str, Declared | None]
    spans: Mapping[str, Span]
    weight: str | None
    plain: bool
    keep_totals: bool = False
    keep_empty: bool = False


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
    notes = _settle_na(request, survey, sample)
    evidence = {name: _evidence(name, survey, sample, repeats) for name in request.names}

    def settled(name: str, keep: bool = False) -> Column | LeftOut:
        named = name in request.declared
        with placed(request.spans.get(name)):
            verdict = decide(
                evidence[name], request.declared.get(name), named or keep, request.plain
            )
            if verdict is LeftOut.EMPTY and request.keep_empty:
                return _empty(name, request.declared.get(name))
            if named and isinstance(verdict, LeftOut):
                raise DataError(
                    f"column {name!r} cannot be modelled: {verdict.value}",
                    hint=for_labels(name) if verdict is LeftOut.UNREAD_DATES else None,
                )
        return verdict

    verdicts = dict(zip(request.names, in_parallel(settled, request.names), strict=True))
    if all(isinstance(verdict, LeftOut) for verdict in verdicts.values()):
        # Alone, 0, 1, 2, ... is data: the values of a table of frequencies, say.
        for name, verdict in verdicts.items():
            numbered = verdict is LeftOut.IDENTIFIER and not survey.profiles[name].unreadable
            if numbered or (verdict is LeftOut.RARE_LABELS and request.weight):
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
            evidence[name] = replace(evidence[name], strays=(*evidence[name].strays, *values))
            verdicts[name] = settled(name, keep=True)
        unchecked = list(strays)

    columns = tuple(verdict for verdict in verdicts.values() if isinstance(verdict, Column))
    left_out = {
        name: verdict.value
        for name, verdict in verdicts.items()
        # A separator at the end of every line makes a column that nobody meant.
        if isinstance(verdict, LeftOut)
        and not (verdict is LeftOut.EMPTY and name.startswith("unnamed_"))
    }
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:5])
        hint = "to model labels all the same, write: column NAME: category"
        message = f"{rows.source} has no column to model ({reasons or LeftOut.EMPTY.value})"
        raise DataError(message, hint=hint)
    for column in columns:
        inferred = request.declared.get(column.name) is None
        notes += column_notes(column, survey.profiles[column.name], inferred)
    return columns, left_out, notes


def _empty(name: str, declared: Declared | None) -> Column:
    if isinstance(declared, Category):
        return Column(name, "category", gaps=True)
    return replace(declared_column(name, declared or Real()), gaps=True)


def _settle_na(request: Request, survey: Survey, sample: list[Batch]) -> list[str]:
    """Among two-letter codes NA becomes a label, unless other columns write their gaps so."""
    holding = {name: own for name, own in survey.profiles.items() if own.counts["na"]}
    coded = [
        name
        for name, own in holding.items()
        if sample[0].cells[name].notation.missing is None
        and not own.typed
        and getattr(request.declared.get(name), "levels", None) is None
        and own.labels
        and all(re.fullmatch("[A-Z]{2}", spell(label)) for label in own.labels)
    ]
    if len(coded) < len(holding):
        return [
            f"NA among the codes of {name!r} is a gap; missing=[] makes it one more"
            for name in coded
        ]
    for name in coded:
        profile = holding[name]
        profile.counts["labelled"] += profile.counts["na"]
        profile.labels = (profile.labels or Counter()) + Counter(NA=profile.counts["na"])
    return [
        f'NA in {name!r} is a code like the others; missing="NA" makes it a gap' for name in coded
    ]


def _evidence(name: str, survey: Survey, sample: list[Batch], repeats: Floats | None) -> Evidence:
    def tally(column: Column) -> Tally:
        return Tally.of(np.concatenate([code_column(batch, column) for batch in sample]), repeats)

    repeated = survey.rows if repeats is None else survey.total
    labels = partial(_labels, name, survey, sample)
    return Evidence(name, survey.profiles[name], survey.held, survey.rows, repeated, tally, labels)


def _labels(name: str, survey: Survey, sample: list[Batch]) -> Labels:
    """A column's labels: those of every row if the survey counted them, or else the sample's."""
    counts, weighted = survey.profiles[name].labels, sample[0].weights is not None
    if counts is not None and not (weighted and len(counts) > MOST_LEVELS):
        return Labels(counts)
    weights = None
    if weighted:
        weights = survey.reservoir.adjusted(np.concatenate([batch.weights for batch in sample]))
    return sampled_labels(
        [batch.cells[name] for batch in sample], weights, survey.held / survey.rows
    )


def _may_not_hold(column: Column, profile: Profile, declared: bool) -> bool:
    """Whether some cell could lie outside the column, for all that the survey shows."""
    if not column.numeric:
        if column.pooled:
            return False
        known = set(map(spell, column.levels))
        return declared and (profile.labels is None or not known >= set(map(spell, profile.labels)))
    if column.dated:
        return declared or (column.step > 0 and round(column.step * DAY_SECONDS) != profile.tick)
    if column.offset:
        return True
    if declared and (profile.low < column.low or profile.high > column.high):
        return True
    whole = profile.whole and column.step == 1 and column.origin.is_integer()
    return bool(column.step) and not whole


def _as_stated(column: Column, declared: Any) -> Column:
    zoned = replace(declared, zone=column.zone) if column.zone else declared
    return declared_column(column.name, zoned)


def _strays(
    rows: Rows,
    request: Request,
    columns: list[Column],
    sample: list[Batch],
    sampled: bool,
    client: Any,
) -> dict[str, Floats]:
    """Values off the inferred steps, from any row. A cell that breaks a declaration is an error."""
    declared = {name: kind for name, kind in request.declared.items() if kind is not None}
    # The step of dates is inferred even if they are declared, and so are bounds moved onto it.
    stated = {
        column.name: column if not column.dated else _as_stated(column, declared[column.name])
        for column in columns
        if column.name in declared
    }
    if sampled:
        checker = Checker(tuple(columns), stated, request.weight)
        found = each_part("checking rows", checker, rows, client)
    else:
        # Inference has seen every row already.
        checker = Checker(tuple(stated.values()), stated, request.weight)
        found = (checker.check(batch) for batch in sample)
    strays: dict[str, Floats] = {}
    for more in found:
        add_strays(strays, more)
    return strays
