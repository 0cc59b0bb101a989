"""Opening the file or files that a `table` source names."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdl.errors import DataError, suggest
from tdl.io.batches import Batch, Rows
from tdl.io.delimited import open_delimited
from tdl.io.frames import open_columns, split_frame
from tdl.io.table_file import TableFile
from tdl.schema.columns import spell
from tdl.schema.notation import Notation


def open_files(file: TableFile, wanted: Sequence[str] = ()) -> Rows:
    """The rows of every file, in order of name. Columns without names take those `wanted`."""
    try:
        opened = [_open_file(path, file, wanted) for path in expand(Path(file.path))]
    except OSError as error:
        raise DataError(f"{file.path} cannot be read: {error.strerror or error}") from None
    parts = [part for rows in opened for part in rows.parts]
    return Rows(str(file.path), parts, tuple(note for rows in opened for note in rows.notes)[:10])


def expand(path: Path) -> list[Path]:
    """The file of exactly this name if there is one, and otherwise the files that it matches."""
    if path.is_file():
        return [path]
    if path.is_dir():
        raise DataError(f"{path} is a folder", hint=f"name a file, or a glob: {path / '*.csv'}")
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = path.relative_to(folder)
    found = [folder / name for name in glob.glob(str(pattern), root_dir=folder, recursive=True)]
    if files := sorted(match for match in found if match.is_file()):
        return files
    if any(mark in str(pattern) for mark in "*?"):
        raise DataError(f"no file matches {path}")
    near = suggest(pattern.parts[0], sorted(entry.name for entry in folder.iterdir()))
    raise DataError(f"there is no file {path}", hint=near if near and near.endswith("?") else None)


def notation_of(file: TableFile, *, typed: bool) -> Notation:
    marks = file.missing if isinstance(file.missing, tuple | list | None) else (file.missing,)
    missing = None if marks is None else tuple(map(spell, marks))
    decimal = file.decimal or ("," if file.thousands == "." else ".")
    return Notation(decimal, file.thousands, missing, typed)


def _open_file(path: Path, file: TableFile, wanted: Sequence[str]) -> Rows:
    match path.suffix.lower():
        case ".parquet" | ".pq":
            from tdl.io.parquet import open_parquet

            return open_parquet(path, notation_of(file, typed=True))
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            from tdl.io.workbooks import open_workbook

            return open_workbook(path, file, notation_of(file, typed=False), wanted)
        case ".npy":
            names, columns = split_frame(_mapped(path), wanted)
            length = len(columns[0]) if columns else 0
            notation = notation_of(file, typed=True)
            return Rows(str(path), [ArrayFile(str(path), path.absolute(), names, notation, length)])
        case ".json" | ".jsonl" | ".npz" | ".pkl" | ".zip" | ".feather" | ".tdl" | ".tdlm":
            message = f"{path} is not a kind of file that tdl reads as a table"
            raise DataError(message, hint="save it as CSV, TSV, Parquet, xlsx or npy")
    return open_delimited(path, file, notation_of(file, typed=False), wanted)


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
