"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
from os import PathLike
from pathlib import Path

from tdl.errors import TdlError


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    """Through a link, and with the permissions of the file that it replaces."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.urandom(16).hex()}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe must be written to, not replaced.
            Path(path).write_bytes(content)
            return
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TdlError(f"cannot write {path}: {error.strerror or error}") from error
