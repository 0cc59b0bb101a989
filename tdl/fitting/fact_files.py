"""The file that `known "file"` names: a table of queries and their values."""

import math
from os import PathLike
from pathlib import Path

from tdl.errors import DataError
from tdl.io.files import open_files
from tdl.io.table_file import TableFile
from tdl.schema.columns import Column
from tdl.schema.names import matching_names
from tdl.table.coding import code_column


def read_facts(path: str | PathLike[str]) -> list[tuple[int, str, float, float | None]]:
    """Each fact's line number, query, value and tolerance, which is None if it has none."""
    rows = open_files(TableFile(Path(path)))
    names = ["query", "value", *(["within"] if matching_names("within", rows.names) else [])]
    facts = []
    for batch in (batch for part in rows.parts for batch in part.batches(names)):
        codes, queries = batch.cells["query"].labels()
        numbers = {name: code_column(batch, Column(name)).tolist() for name in names[1:]}
        for row, line in enumerate(batch.rows.tolist()):
            query, value = str(queries[codes[row]]), numbers["value"][row]
            within = numbers["within"][row] if "within" in numbers else math.nan
            if not query:
                raise DataError(f"{batch.cell('query', row)} is not a query")
            if not math.isfinite(value):
                raise DataError(f"{batch.cell('value', row)} is not a finite number")
            if within < 0 or math.isinf(within):
                raise DataError(f"{batch.cell('within', row)} must be finite and not negative")
            facts.append((line, query, value, None if math.isnan(within) else within))
    if not facts:
        raise DataError(f"{path} has no facts below its header")
    return facts
