"""The file that `known "file"` names: queries with their values, or a cross-tab."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tdl.errors import DataError, suggest
from tdl.io.batches import Batch, Rows
from tdl.io.conventions import settling
from tdl.io.files import open_files
from tdl.io.table_file import TableFile
from tdl.known.reading import cross_tabs
from tdl.known.reading.lines import REMARKS, Line, Listing, figures, tolerance_column
from tdl.language.catalog import instantiate
from tdl.language.spec import Call, FactFile
from tdl.schema.columns import Column
from tdl.schema.names import matching_names
from tdl.table.coding import code_column
from tdl.table.table import Table

_COLUMNS = ("query", "value", "within")


def read_listing(file: FactFile, table: Table, population: float | None) -> Listing:
    """The facts of a file that has a column `query`, or else of a cross-tab."""
    with _opened(file) as rows:
        if matching_names("query", rows.names) or not cross_tabs.is_one(rows, table.columns):
            listing = Listing(_queries(rows, file.path.name))
        else:
            listing = cross_tabs.read(rows, file.path.name, table, population)
    if not listing.lines:
        raise DataError(f"{file.path} has no facts below its header")
    return listing


def listed_levels(files: Sequence[FactFile]) -> dict[str, list[str]]:
    """The columns of the cross-tabs that have a line for each cell, with their labels in order."""
    levels: dict[str, list[str]] = {}
    for file in sorted(files, key=lambda file: file.path):
        with _opened(file) as rows:
            for name, labels in cross_tabs.levels(rows).items():
                name = next((list(levels)[n] for n in matching_names(name, list(levels))), name)
                levels[name] = list(dict.fromkeys([*levels.get(name, ()), *labels]))
    return levels


@contextmanager
def _opened(file: FactFile) -> Iterator[Rows]:
    """The file's rows, with hints that suit a `known` line."""
    try:
        call = Call("table", {"path": file.path, **file.options}, file.span)
        yield open_files(instantiate(TableFile, call))
    except DataError as error:
        hint = error.hint and error.hint.partition("; for labels")[0]
        hint = hint and hint.replace(" table(", " known table(")
        raise DataError(error.message, error.span, hint) from None


def _queries(rows: Rows, source: str) -> list[Line]:
    within = tolerance_column(rows.names)
    names = ["query", "value", *filter(None, [within])]
    if not matching_names("query", rows.names):
        hint = "a file of facts has the columns query and value; a cross-tab has the table's own"
        raise DataError(f"{rows.source} has no column 'query', and none of the table's", hint=hint)

    def read(rows: Rows) -> list[Line]:
        batches = (batch for part in rows.parts for batch in part.batches(names))
        return [line for batch in batches for line in _lines(batch, source, within)]

    lines = settling(rows, names, read)
    _check_names(rows, names)
    return lines


def _check_names(rows: Rows, read: Sequence[str]) -> None:
    for name in rows.names:
        if matching_names(name, read) or REMARKS.fullmatch(name):
            continue
        batches = (batch for part in rows.parts for batch in part.batches([name]))
        if not name.startswith("unnamed_") or any(not b.cells[name].gaps.all() for b in batches):
            near = suggest(name, _COLUMNS) or ""
            hint = "its columns are query, value, within (the tolerance), and any note or source"
            message = f"{rows.source} has a column {name!r}, which a file of facts cannot have"
            raise DataError(message, hint=near if near.endswith("?") else hint)


def _lines(batch: Batch, source: str, column: str | None) -> list[Line]:
    (codes, queries), (value_codes, texts) = (batch.cells[n].labels() for n in ("query", "value"))
    counts = np.array([str(query).lstrip().startswith("count") for query in queries])[codes]
    values, within = figures(batch, "value", counts).numbers.tolist(), [math.nan] * len(batch)
    if column:
        within = code_column(batch, Column(column)).tolist()
    facts = []
    for row, line in enumerate(batch.rows.tolist()):
        query, text = str(queries[codes[row]]), str(texts[value_codes[row]])
        dated = re.match(r"\d{4}-\d\d-\d\d", text)
        if not query:
            raise DataError(f"{batch.cell('query', row)} is not a query")
        if not dated and not math.isfinite(values[row]):
            raise DataError(f"{batch.cell('value', row)} is not a finite number")
        if column and (within[row] < 0 or math.isinf(within[row])):
            raise DataError(f"{batch.cell(column, row)} must be finite and not negative")
        # A share may be written in percent, and so may its tolerance.
        value = values[row] / 100 if query.startswith("P") and "%" in text else values[row]
        tolerance = None if math.isnan(within[row]) else within[row]
        if column and tolerance and "%" in batch.cells[column].show(row):
            if not query.startswith("P"):
                raise DataError(f"{batch.cell(column, row)} must be in the value's own units")
            tolerance /= 100
        facts.append(Line(source, line, query, text if dated else value, tolerance))
    return facts
