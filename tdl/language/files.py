"""Reads the text files that users write: specs, and lists of events or queries."""

from os import PathLike

from tdl.errors import InputError, QueryError
from tdl.language.limits import MOST_LINES_FILE_CHARACTERS


def read_text(path: str | PathLike[str], most: int, error: type[InputError]) -> str:
    """A UTF-8 file of at most `most` characters, with plain line ends and no byte-order mark."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except UnicodeDecodeError:
        raise error(f"{path} is not UTF-8 text", hint="save it with the encoding UTF-8") from None
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None
    if len(text) > most:
        raise error(f"{path} is longer than the limit of {most:,} characters")
    return text


def read_lines(path: str | PathLike[str]) -> list[tuple[int, str]]:
    """The `numbered_lines` of a file."""
    return numbered_lines(read_text(path, MOST_LINES_FILE_CHARACTERS, QueryError))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The number and text of each line that is neither blank nor only a comment."""
    lines = text.split("\n")
    return [
        (number, line)
        for number, line in enumerate(lines, start=1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
