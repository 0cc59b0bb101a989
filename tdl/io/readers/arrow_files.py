"""Arrow IPC files and streams, which include Feather files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tdl.errors import DataError
from tdl.io.batches import Rows
from tdl.io.streams import open_stream
from tdl.schema.notation import Notation


def open_arrow(source: str, path: Path, notation: Notation) -> Rows:
    with _opened(source, path) as reader:
        names = reader.schema.names
    return open_stream(source, names, partial(_read, source, path.absolute()), notation)


def _read(source: str, path: Path, names: list[str]) -> Iterator[list[pa.Array]]:
    with _opened(source, path) as reader:
        indexed = isinstance(reader, pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if indexed else reader:
            yield [batch.column(name) for name in names]


@contextmanager
def _opened(source: str, path: Path) -> Iterator[Any]:
    try:
        with pa.OSFile(str(path)) as stream:
            indexed = stream.read(6) == b"ARROW1"
            stream.seek(0)
            yield pa.ipc.open_file(stream) if indexed else pa.ipc.open_stream(stream)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{source} cannot be read as Arrow: {error}") from None
