"""From a source and the declared columns to a table that is ready to fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError, Span
from tdl.io.batches import Rows
from tdl.io.conventions import settling
from tdl.io.files import is_piped, notation_of, open_files
from tdl.io.frames import SOURCE, aligned, open_columns, open_lazy, split_frame
from tdl.io.table_file import TableFile
from tdl.schema.declared import Category, Date, Datetime, Declared
from tdl.schema.labels import spell
from tdl.schema.names import find_name, matching_names
from tdl.schema.notation import Notation
from tdl.schema.pooling import MOST_LEVELS
from tdl.table.coding import code_batch
from tdl.table.domain import domain_table
from tdl.table.frequencies import are_frequencies
from tdl.table.passes import Scan, each_part, reread
from tdl.table.profiling import Interest
from tdl.table.settling import Request, settle_columns
from tdl.table.sources import Gaussians, MarronWand, Source
from tdl.table.survey import Survey, Surveyor
from tdl.table.table import Table, Truth
from tdl.table.totals import by_source, doubtful_total_notes, find_totals, totals_note

HELD_ROWS = 400_000
HELD_CELLS = 10_000_000
MOST_COLUMNS = 1000

_GIVEN_WEIGHTS = "(weights)"


def load_table(
    source: Source | None,
    *,
    frame: Any = None,
    declared: Mapping[str, Declared | None] = MappingProxyType({}),
    only: bool = False,
    seed: int = 0,
    spans: Mapping[str, Span] = MappingProxyType({}),
    plain: bool = False,
    client: Any = None,
    weights: Any = None,
    keep_empty: bool = False,
) -> Table:
    """Read, type and encode a table.

    `frame` replaces the source's rows, and `weights` gives one for each row of it. `declared`
    maps names to types, or to None for a type that is to be inferred; with `only`, just these
    columns are modelled, in this order. They are called as `declared` spells them, and `spans`
    places them in the spec. `plain` infers no step, atom or bound. With `client`, the workers
    of that Dask cluster read the files. With `keep_empty`, a declared column may have no values.
    """
    _check_limits(declared, spans)
    if weights is not None and frame is None:
        raise DataError("weights need rows in memory", hint='use table("...", weights=COLUMN)')
    weight: str | None = source.weights if isinstance(source, TableFile) else None
    truth, every = None, None
    if frame is not None:
        typed = notation_of(source, typed=True) if isinstance(source, TableFile) else Notation()
        if weights is not None or not (rows := open_lazy(frame, typed)):
            names, columns = split_frame(frame, list(declared))
            if weights is not None:
                ignored = matching_names(weight, names) if weight else []
                kept = [position for position in range(len(names)) if position not in ignored]
                names = (*(names[position] for position in kept), _GIVEN_WEIGHTS)
                columns = [*(columns[position] for position in kept), aligned(weights, frame)]
                weight = _GIVEN_WEIGHTS
            rows = open_columns(SOURCE, names, columns, typed)
        client = None
    elif isinstance(source, TableFile):
        rows = open_files(source, list(declared))
        every = partial(open_files, source, list(declared), keep_blank=True)
        client = None if is_piped(Path(source.path)) else client
    elif source is None:
        return domain_table(declared, seed, spans)
    else:
        rows = open_columns(source.name, *split_frame(_draw(source, seed)), Notation())
        truth, plain, client = source.truth, True, None
    if weight is not None:
        weight = rows.names[find_name(weight, rows.names, rows.source)]
    chosen = _chosen(rows, declared, only, weight, spans)
    keep_totals = source.keep_totals if isinstance(source, TableFile) else truth is not None
    request = Request(chosen, declared, spans, weight, plain, keep_totals, keep_empty)
    read = [*chosen, *filter(None, [weight])]
    table = settling(
        rows, read, partial(_read, request=request, seed=seed, client=client, every=every)
    )
    if truth is None:
        return table
    kept = [find_name(column.name, rows.names) for column in table.columns]
    return replace(table, truth=Truth(truth.weights, truth.centres[:, kept], truth.widths[:, kept]))


def _check_limits(declared: Mapping[str, Declared | None], spans: Mapping[str, Span]) -> None:
    for name, kind in declared.items():
        if isinstance(kind, Category) and len(kind.levels or ()) > MOST_LEVELS:
            raise DataError(f"{name!r} has more than {MOST_LEVELS:,} levels", spans.get(name))
    _check_width("the spec", len(declared))


def _check_width(source: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        message = f"{source} has {columns:,} columns, and a model takes at most {MOST_COLUMNS:,}"
        raise DataError(message, hint="name those that matter: column a, b, c")


def _draw(source: Gaussians | MarronWand, seed: int) -> Floats:
    truth, random = source.truth, np.random.default_rng(seed % 2**64)
    component = random.choice(len(truth.weights), source.rows, p=truth.weights)
    return random.normal(truth.centres[component], truth.widths[component])


def _chosen(
    rows: Rows,
    declared: Mapping[str, Declared | None],
    only: bool,
    weight: str | None,
    spans: Mapping[str, Span],
) -> Sequence[str]:
    """The names of the columns to read, in the model's order."""
    named: dict[int, str] = {}
    for name in declared:
        position = find_name(name, rows.names, rows.source, spans.get(name))
        if named.setdefault(position, name) != name:
            raise DataError(f"{name!r} and {named[position]!r} are one column", spans.get(name))
    if only:
        return list(declared)
    names = [named.get(n, name) for n, name in enumerate(rows.names) if name != weight]
    _check_width(rows.source, len(names))
    return names


def _read(
    rows: Rows, request: Request, seed: int, client: Any, every: Callable[[], Rows] | None
) -> Table:
    """`every` opens the input with all of its rows, if `rows` may lack some."""
    if not request.names:
        raise DataError(f"{rows.source} has no column to model")
    survey = _survey(rows, request, seed, client)
    if not survey.rows:
        weighted = " with a weight above zero" if request.weight else ""
        raise DataError(f"{rows.source} has no rows{weighted}")
    sample = survey.reservoir.sample()
    if not request.keep_totals and (
        totals := find_totals(survey.suspects, survey.sums, sample, survey.held == survey.rows)
    ):
        every = every or partial(replace, rows)
        rows = replace(
            rows.amended(dropped=by_source(totals)), notes=(*rows.notes, totals_note(totals))
        )
        del survey, sample
        table = _read(rows, request, seed, client, every)
        return replace(table, reread=table.reread or partial(reread, rows, every, request.weight))
    survey.check_types_agree()
    weights = repeats = None
    if request.weight:
        own = np.concatenate([batch.weights for batch in sample])
        if survey.whole and are_frequencies(sample, request.names, own):
            repeats = own
        weights = survey.reservoir.adjusted(own)
    columns, left_out, notes = settle_columns(rows, request, survey, sample, repeats, client)
    scan = Scan(rows, survey.rows, columns, request.weight, client)
    if not request.keep_totals:
        notes += doubtful_total_notes(survey.suspects.labelled)
    whole = survey.held == survey.rows and not (request.weight or survey.blank)
    return Table(
        columns,
        np.concatenate([code_batch(batch, columns) for batch in sample]),
        weights,
        survey.rows,
        survey.total,
        scan if survey.held < survey.rows else None,
        left_out,
        (*rows.notes_after(survey.blank, survey.short), *notes),
        frequencies=repeats is not None,
        squares=survey.squares,
        reread=None if whole else partial(reread, rows, every, request.weight),
    )


def _survey(rows: Rows, request: Request, seed: int, client: Any) -> Survey:
    interests = dict.fromkeys(request.names, Interest())
    for name, kind in request.declared.items():
        if isinstance(kind, Category):
            interests[name] = Interest(True, levels=frozenset(map(spell, kind.levels or ())))
        elif kind is not None:
            dated = isinstance(kind, Date | Datetime)
            interests[name] = Interest(dated=dated, numeric=not dated)
    size = min(HELD_ROWS, HELD_CELLS // len(interests))
    # Knowing how many rows of equal weight to expect, each part need keep only its share.
    expected = 0 if request.weight else sum(part.length or 0 for part in rows.parts)
    cutoff = (size + 10 * math.sqrt(size)) / expected if expected else math.inf
    surveyor = Surveyor(interests, request.weight, seed, size, cutoff)
    survey = surveyor.start()
    for found in each_part("reading rows", surveyor, rows, client):
        survey.absorb(found)
    survey.reservoir.trim()
    return survey
