"""JSON Lines: one object a line, whose keys are the columns."""

import io
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from tdl.errors import DataError
from tdl.io.batches import Rows
from tdl.io.readers.text import decoding, open_bytes
from tdl.io.streams import open_stream
from tdl.schema.notation import Notation

BLOCK_CHARACTERS = 8 << 20


def open_json_lines(source: str, path: Path, encoding: str, notation: Notation) -> Rows:
    """A key may first appear on any line, so the file is read once for the names."""
    names = dict.fromkeys(name for _, block in _blocks(source, path, encoding) for name in block)
    if not names:
        raise DataError(f"{source} is empty")
    return open_stream(source, names, partial(_read, source, path.absolute(), encoding), notation)


def _read(source: str, path: Path, encoding: str, names: list[str]) -> Iterator[list[Any]]:
    for rows, block in _blocks(source, path, encoding):
        yield [block[name] if name in block else pa.nulls(rows) for name in names]


def _blocks(source: str, path: Path, encoding: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """The number of rows in each block of lines, and its columns."""
    done = 0
    with decoding(source, encoding), open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding)
        while lines := text.readlines(BLOCK_CHARACTERS):
            try:
                table = _table("".join(lines).encode())
                yield len(table), dict(zip(table.column_names, table.columns, strict=True))
            except pa.ArrowException:
                # Arrow takes no key whose type varies, and does not say which line is at fault.
                rows = [_object(source, done + n, x) for n, x in enumerate(lines, 1) if x.strip()]
                keys = dict.fromkeys(key for row in rows for key in row)
                yield len(rows), {key: [row.get(key) for row in rows] for key in keys}
            done += len(lines)


def _table(content: bytes) -> pa.Table:
    def parsed(options: pyarrow.json.ParseOptions | None) -> pa.Table:
        whole = pyarrow.json.ReadOptions(block_size=len(content) + 1)
        return pyarrow.json.read_json(pa.BufferReader(content), whole, options)

    table = parsed(None)
    # Arrow turns some text into timestamps, and drops their zones.
    if texts := [(f.name, pa.string()) for f in table.schema if pa.types.is_timestamp(f.type)]:
        options = pyarrow.json.ParseOptions(explicit_schema=pa.schema(texts))
        return parsed(options).select(table.column_names)
    return table


def _object(source: str, number: int, line: str) -> dict[str, Any]:
    hint = (
        "each line must be one whole object, as pandas' to_json(orient='records', lines=True) gives"
    )
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise DataError(f"{source}, line {number} is not JSON: {cause}", hint=hint) from None
    if not isinstance(row, dict):
        raise DataError(f"{source}, line {number} is not a JSON object", hint=hint)
    return row
