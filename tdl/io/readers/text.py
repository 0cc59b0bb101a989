"""Opening a text file, which may be compressed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from tdl.errors import DataError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))


def codec(encoding: str) -> str:
    """The encoding's name, such that a UTF-8 file's byte-order mark is dropped."""
    return "utf-8-sig" if re.sub(r"[-_]", "", encoding.lower()) in ("utf8", "utf8sig") else encoding


@contextmanager
def decoding(source: str, encoding: str) -> Iterator[None]:
    """Explains a failure to read or to decode."""
    try:
        yield
    except UnicodeError as error:
        raise wrong_encoding(source, encoding, str(error)) from None
    except OSError as error:
        raise DataError(f"{source} cannot be read: {error}") from None


def wrong_encoding(source: str, encoding: str, detail: str) -> DataError:
    return DataError(
        f"{source} is not {encoding.removesuffix('-sig')} text ({detail})",
        hint='name its encoding, as in table("...", encoding="cp1252") or encoding="utf-16"',
    )
