"""Opening the file or files that a `table` source names."""

import atexit
import glob
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from tdl.errors import DataError, suggest
from tdl.io.batches import Batch, Rows, stamp
from tdl.io.frames import open_columns, split_frame
from tdl.io.partitions import hive_values, united
from tdl.io.readers.delimited import open_delimited
from tdl.io.readers.text import COMPRESSIONS, codec
from tdl.io.table_file import TableFile
from tdl.schema.labels import spell
from tdl.schema.notation import Notation

_SUFFIXES = {
    "text": (".csv", ".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "npy": (".npy",),
    "json lines": (".jsonl", ".ndjson", ".json"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "sqlite": (".sqlite", ".sqlite3"),
    "duckdb": (".duckdb", ".ddb"),
    "foreign": (
        *(".npz", ".pkl", ".pickle", ".zip", ".xz", ".7z", ".tar", ".tdl", ".tdlm", ".pdf"),
        *(".orc", ".avro", ".h5", ".hdf5", ".dta", ".sav", ".sas7bdat", ".rds", ".rdata", ".mdb"),
    ),
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
# For files such as x.db, and for standard input: the offset and the bytes that start each format.
_SIGNATURES = {
    "sqlite": [(0, b"SQLite format 3\0")],
    "duckdb": [(8, b"DUCK")],
    "parquet": [(0, b"PAR1")],
    "arrow": [(0, b"ARROW1"), (0, b"\xff\xff\xff\xff")],
    "workbook": [(0, b"PK\3\4")],
    "json lines": [(0, b'{"')],
}


def open_files(file: TableFile, wanted: Sequence[str] = (), keep_blank: bool = False) -> Rows:
    """The rows of every file, in order of name. Columns without names take those `wanted`.

    With `keep_blank`, a row of empty cells is a row of gaps, and is not passed over.
    """
    path = Path(file.path)
    try:
        if is_piped(path):
            source = "standard input" if path.name == "-" else str(path)
            return _open_file(
                source,
                _spooled(path, sys.stdin.buffer if path.name == "-" else None),
                file,
                wanted,
                keep_blank,
            )
        paths = expand(path)
        stamps = {own.absolute(): stamp(own) for own in paths}
        opened = [_open_file(str(own), own, file, wanted, keep_blank) for own in paths]
    except OSError as error:
        raise DataError(f"{file.path} cannot be read: {error.strerror or error}") from None
    root = path if path.is_dir() else _fixed_folder(path)
    constants = [hive_values(own.parent.relative_to(root)) for own in paths]
    rows = united(str(path), opened, constants, notation_of(file, typed=False))
    return replace(rows, stamps=stamps)


def is_piped(path: Path) -> bool:
    """Whether the path is `-`, for standard input, or is a pipe."""
    return (path.name == "-" and not path.exists()) or path.is_fifo()


def expand(path: Path) -> list[Path]:
    """The file of exactly this name, the tables in the folder, or the files that it matches."""
    if path.is_file() or is_piped(path):
        return [path]
    if path.is_dir():
        return _tables_in(path)
    folder = _fixed_folder(path)
    pattern = path.relative_to(folder)
    found = [folder / name for name in glob.glob(str(pattern), root_dir=folder, recursive=True)]
    if files := sorted(match for match in found if match.is_file() and not _is_marker(match)):
        return files
    if any(mark in str(pattern) for mark in "*?"):
        raise DataError(f"no file matches {path}")
    near = suggest(pattern.parts[0], sorted(entry.name for entry in folder.iterdir()))
    raise DataError(f"there is no file {path}", hint=near if near and near.endswith("?") else None)


def notation_of(file: TableFile, *, typed: bool) -> Notation:
    marks = file.missing if isinstance(file.missing, tuple | list | None) else (file.missing,)
    missing = None if marks is None else tuple(map(spell, marks))
    decimal = file.decimal or {".": ",", ",": "."}.get(file.thousands or "")
    return Notation(decimal, file.thousands, missing, typed, file.dates, file.day_first)


def _fixed_folder(path: Path) -> Path:
    """The folder above any pattern. Brackets in the name of one that exists are not a pattern."""
    return next((parent for parent in path.parents if parent.is_dir()), Path())


def _is_marker(path: Path) -> bool:
    """Whether it is such as _SUCCESS, which a job leaves beside its output."""
    return path.name.startswith("_") and not path.suffix


def _tables_in(folder: Path) -> list[Path]:
    """The files of one format, in the folder and in any partitions of it."""
    formats: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        *above, name = path.relative_to(folder).parts
        partitioned = all("=" in own for own in above) and name[0] not in "._"
        if partitioned and path.is_file() and (found := _format(path)) not in (None, "foreign"):
            formats.setdefault(str(found), []).append(path)
    if len(formats) != 1:
        kinds = " and ".join(paths[0].name for paths in formats.values())
        problem = f"tables of several formats, such as {kinds}" if formats else "no table"
        hint = f"name a file, or a glob: {folder / '**' / '*.csv'}"
        raise DataError(f"the folder {folder} holds {problem}", hint=hint)
    return formats.popitem()[1]


@cache
def _spooled(path: Path, stream: IO[bytes] | None) -> Path:
    """A copy of what can be read only once, which lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="tdl-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with (
        (folder / "input").open("wb") as copy,
        nullcontext(stream) if stream else path.open("rb") as pipe,
    ):
        shutil.copyfileobj(pipe, copy)
    return folder / "input"


def _format(path: Path) -> str | None:
    """The format that a file's name shows, or else its first bytes."""
    compressed = path.suffix.lower() in COMPRESSIONS
    if named := _FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower()):
        return named
    with path.open("rb") as stream:
        start = stream.read(16)
    for name, signatures in _SIGNATURES.items():
        if any(start.startswith(signature, offset) for offset, signature in signatures):
            return name
    return None


def _open_file(
    source: str, path: Path, file: TableFile, wanted: Sequence[str], keep_blank: bool
) -> Rows:
    found = _format(path)
    if file.name is not None and found not in ("sqlite", "duckdb"):
        hint = "sheet= chooses a workbook's sheet" if found == "workbook" else None
        raise DataError(f"name= chooses a table of a database, and {source} is none", hint=hint)
    typed, untyped = notation_of(file, typed=True), notation_of(file, typed=False)
    match found:
        case "parquet":
            from tdl.io.readers.parquet import open_parquet

            return open_parquet(source, path, typed)
        case "workbook":
            from tdl.io.readers.workbooks import open_workbook

            return open_workbook(source, path, file, untyped, wanted, keep_blank)
        case "json lines":
            from tdl.io.readers.json_lines import open_json_lines

            return open_json_lines(source, path, codec(file.encoding), typed)
        case "arrow":
            from tdl.io.readers.arrow_files import open_arrow

            return open_arrow(source, path, typed)
        case "sqlite" | "duckdb":
            from tdl.io.readers.databases import open_duckdb, open_sqlite

            return (open_sqlite if found == "sqlite" else open_duckdb)(
                source, path, file.name, typed
            )
        case "npy":
            names, columns = split_frame(_mapped(path), wanted)
            length = len(columns[0]) if columns else 0
            return Rows(source, [ArrayFile(source, path.absolute(), names, typed, length)])
        case "foreign":
            message = f"{source} is a {path.suffix} file, which tdl does not read as a table"
            raise DataError(message, hint="save it as CSV, Parquet, Arrow, JSON Lines or xlsx")
    return open_delimited(source, path, file, untyped, wanted, keep_blank)


@dataclass(frozen=True)
class ArrayFile:
    """A NumPy file, which is mapped into memory only while it is read."""

    source: str
    path: Path
    names: tuple[str, ...]
    notation: Notation
    length: int

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        _, columns = split_frame(_mapped(self.path))
        for part in open_columns(self.source, self.names, columns, self.notation).parts:
            yield from part.batches(names)


def _mapped(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise DataError(f"{path} cannot be read as an array of numbers or text: {error}") from None
