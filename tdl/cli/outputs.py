"""Refusing, before any long work, an output that cannot be written or would destroy an input."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tdl.errors import InputError


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """`inputs` may be globs, and links are followed."""
    read = [file for path in inputs for file in _files(path)]
    for place, output in enumerate(outputs):
        for file in read:
            if _same(output, file):
                message = f"writing {output} would overwrite the input {file}"
                raise InputError(message, hint="choose another name for the output")
        if any(_same(output, other) for other in outputs[:place]):
            raise InputError(f"two outputs would both be written to {output}")
        if reason := _obstacle(output):
            raise InputError(f"cannot write {output}: {reason}")


def _files(path: Path) -> list[Path]:
    from tdl.io.files import expand

    # Whoever reads a missing input says so, with its place in the spec.
    with suppress(InputError, OSError):
        return expand(path)
    return [path]


def _same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _obstacle(output: Path) -> str | None:
    folder = Path(os.path.realpath(output)).parent
    if output.is_dir():
        return "it is a folder"
    if output.exists() and not os.access(output, os.W_OK):
        return "it is read-only"
    if output.exists() and not output.is_file():
        return None
    if not folder.is_dir():
        return f"there is no folder {folder}"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"the folder {folder} is read-only"
