"""Parquet files, in parts made of whole row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tdl.errors import DataError
from tdl.io.batches import PART_ROWS, Batch, Rows, batch_rows
from tdl.io.cells import is_text, read_cells
from tdl.schema.names import find_name, header_names
from tdl.schema.notation import Notation

BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one file, which hold `length` rows after the first `start`."""

    source: str
    path: Path
    names: tuple[str, ...]
    notation: Notation
    groups: range
    start: int
    length: int

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        with _opened(self.source, self.path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        fields = {name: schema.field(find_name(name, self.names, self.source)) for name in names}
        texts = [field.name for field in fields.values() if is_text(field.type)]
        done = self.start
        coded = list(_compact_columns(metadata, self.groups).intersection(texts))
        with _opened(self.source, self.path, metadata=metadata, read_dictionary=coded) as file:
            stored = [field.name for field in fields.values()]
            for block in file.iter_batches(batch_rows(len(names)), self.groups, stored):
                cells = {
                    name: read_cells(
                        block.column(field.name),
                        self.notation,
                        "string" if field.name in texts else None,
                    )
                    for name, field in fields.items()
                }
                yield Batch(self.source, np.arange(done + 1, done + 1 + len(block)), cells)
                done += len(block)


def open_parquet(source: str, path: Path, notation: Notation) -> Rows:
    with _opened(source, path) as opened:
        names = header_names(opened.schema_arrow.names)
        sizes = [opened.metadata.row_group(n).num_rows for n in range(opened.num_row_groups)]
    parts: list[RowGroups] = []
    first = start = length = 0
    for stop in range(len(sizes) + 1):
        length += sizes[stop - 1] if stop else 0
        if length >= PART_ROWS or stop == len(sizes):
            groups = range(first, stop)
            parts.append(RowGroups(source, path.absolute(), names, notation, groups, start, length))
            first, start, length = stop, start + length, 0
    return Rows(source, parts)


def _compact_columns(metadata: pq.FileMetaData, groups: range) -> set[str]:
    """The columns stored in so few bytes a row that they can only have a few distinct values.

    Reading text as a dictionary is fastest for these. For the others, it would grow with the file.
    """
    chunks = [
        metadata.row_group(group).column(column)
        for group in groups[:1]
        for column in range(metadata.num_columns)
    ]
    return {c.path_in_schema for c in chunks if c.total_uncompressed_size < 3 * c.num_values}


@contextmanager
def _opened(source: str, path: Path, **options: Any) -> Iterator[pq.ParquetFile]:
    # Given a name, Arrow would take s3:// and the like for addresses. The small buffer keeps a
    # huge row group from being read at once.
    try:
        with pa.OSFile(str(path)) as stream:
            yield pq.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False, **options)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{source} cannot be read as Parquet: {error}") from None
