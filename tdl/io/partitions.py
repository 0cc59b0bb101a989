"""Several files as one table, whose columns are all that any file or its folders have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from tdl.errors import DataError
from tdl.io.arrow import from_texts
from tdl.io.batches import Batch, Part, Rows
from tdl.io.cells import Words
from tdl.schema.names import find_name, matching_names
from tdl.schema.notation import Notation

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class Widened:
    """A part with more `names` than its own: each is one of the `constants`, or is all gaps."""

    part: Part
    names: tuple[str, ...]
    constants: Mapping[str, str]
    notation: Notation

    @property
    def length(self) -> int | None:
        return self.part.length

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        own = [name for name in names if matching_names(name, self.part.names)]
        texts = {
            name: self.constants.get(self.names[find_name(name, self.names)], "")
            for name in names
            if name not in own
        }
        for batch in self.part.batches(own or self.part.names[:1]):
            codes = np.zeros(len(batch), np.int32)
            added = {n: Words(codes, from_texts([x, ""]), self.notation) for n, x in texts.items()}
            yield replace(batch, cells={name: batch.cells[name] for name in own} | added)


def hive_values(folders: Path) -> dict[str, str]:
    """The columns that folders such as year=2024/region=north stand for."""
    pairs = (name.partition("=") for name in folders.parts)
    return {
        unquote(key): "" if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def united(
    source: str, files: Sequence[Rows], constants: Sequence[Mapping[str, str]], notation: Notation
) -> Rows:
    """The rows of every file, each with the values of its folders."""
    names = list(files[0].names)
    for rows in files[1:]:
        if not any(matching_names(name, names) for name in rows.names):
            raise DataError(f"{rows.source} has none of the columns of {files[0].source}")
        names += [name for name in rows.names if not matching_names(name, names)]
    notes = [note for rows in files for note in rows.notes]
    for name in names:
        if lacking := [rows.source for rows in files if not matching_names(name, rows.names)]:
            more = f" and {len(lacking) - 1:,} more" if lacking[1:] else ""
            notes.append(f"{name!r} is read as gaps in {lacking[0]}{more}, for lack of that column")
    keys = dict.fromkeys(key for own in constants for key in own)
    names += [key for key in keys if not matching_names(key, names)]
    parts = [
        part if part.names == tuple(names) else Widened(part, tuple(names), own, notation)
        for rows, own in zip(files, constants, strict=True)
        for part in rows.parts
    ]
    return Rows(source, parts, tuple(notes[:10]))
