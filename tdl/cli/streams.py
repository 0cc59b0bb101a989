"""Results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from io import StringIO
from typing import TYPE_CHECKING, Any

import click

from tdl.printing import plain, printable_lines

if TYPE_CHECKING:
    from tdl.arrays import Floats
    from tdl.schema.columns import Column

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(printable_lines(text).encode(encoding, "backslashreplace").decode(encoding))


def say_json(value: Any) -> None:
    click.echo(json.dumps(plain(value), indent=2, allow_nan=False))


def say_csv(values: "Floats", columns: "Sequence[Column]", header: bool) -> None:
    """Labels are written exactly to a file or a pipe, and made harmless on a terminal."""
    from tdl.io.writing import write_csv

    if sys.stdout.isatty():
        write_csv(text := StringIO(), values, columns, header)
        if text.getvalue():
            say(text.getvalue().removesuffix("\n"))
    else:
        write_csv(sys.stdout.buffer, values, columns, header)


def tell(text: str) -> None:
    """A message that cannot be delivered must not undo the work that it is about."""
    with suppress(OSError):
        click.echo(printable_lines(text), err=True)


@contextmanager
def stray_output_diverted() -> Iterator[None]:
    """Send what plugins and native solvers print to standard error, apart from the results."""
    with ExitStack() as stack:
        if sys.stdout is sys.__stdout__:
            original = os.dup(1)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, 1)
            with suppress(OSError):
                os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield
