"""The file that `known "file"` names: a table of queries and their values."""

import math
import re

from tdl.errors import DataError, suggest
from tdl.io.batches import Batch, Rows
from tdl.io.conventions import settling
from tdl.io.files import open_files
from tdl.io.table_file import TableFile
from tdl.schema.columns import Column
from tdl.schema.names import matching_names
from tdl.table.coding import code_column

Row = tuple[int, str, float | str, float | None]

_COLUMNS = ("query", "value", "within")
# These are for people, and say nothing about the facts.
_REMARKS = re.compile(r"(?i:notes?|comments?|source)")


def read_facts(file: TableFile) -> list[Row]:
    """Each fact's line number, query, value (a number, or a date as text) and any tolerance."""
    try:
        rows = open_files(file)
        names = [name for name in _COLUMNS if name != "within" or matching_names(name, rows.names)]
        facts = settling(rows, names, lambda rows: _facts(rows, names))
        _check_names(rows)
    except DataError as error:
        hint = error.hint and error.hint.partition("; for labels")[0]
        hint = hint and hint.replace(" table(", " known table(")
        raise DataError(error.message, error.span, hint) from None
    if not facts:
        raise DataError(f"{file.path} has no facts below its header")
    return facts


def _check_names(rows: Rows) -> None:
    for name in rows.names:
        if matching_names(name, _COLUMNS) or _REMARKS.fullmatch(name):
            continue
        batches = (batch for part in rows.parts for batch in part.batches([name]))
        if not name.startswith("unnamed_") or any(not b.cells[name].gaps.all() for b in batches):
            near = suggest(name, _COLUMNS) or ""
            hint = "its columns are query, value, within (the tolerance), and any note or source"
            message = f"{rows.source} has a column {name!r}, which a file of facts cannot have"
            raise DataError(message, hint=near if near.endswith("?") else hint)


def _facts(rows: Rows, names: list[str]) -> list[Row]:
    batches = (batch for part in rows.parts for batch in part.batches(names))
    return [fact for batch in batches for fact in _batch_facts(batch)]


def _batch_facts(batch: Batch) -> list[Row]:
    (codes, queries), (value_codes, texts) = (batch.cells[n].labels() for n in ("query", "value"))
    values, within = batch.numbers("value").tolist(), [math.nan] * len(batch)
    if "within" in batch.cells:
        within = code_column(batch, Column("within")).tolist()
    facts: list[Row] = []
    for row, line in enumerate(batch.rows.tolist()):
        query, text = str(queries[codes[row]]), str(texts[value_codes[row]])
        dated = re.match(r"\d{4}-\d\d-\d\d", text)
        if not query:
            raise DataError(f"{batch.cell('query', row)} is not a query")
        if not dated and not math.isfinite(values[row]):
            raise DataError(f"{batch.cell('value', row)} is not a finite number")
        if within[row] < 0 or math.isinf(within[row]):
            raise DataError(f"{batch.cell('within', row)} must be finite and not negative")
        # A share may be written in percent, and so may its tolerance.
        value = values[row] / 100 if query.startswith("P") and "%" in text else values[row]
        tolerance = None if math.isnan(within[row]) else within[row]
        if tolerance and "%" in batch.cells["within"].show(row):
            if not query.startswith("P"):
                raise DataError(f"{batch.cell('within', row)} must be in the value's own units")
            tolerance /= 100
        facts.append((line, query, text if dated else value, tolerance))
    return facts
