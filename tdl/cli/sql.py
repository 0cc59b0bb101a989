"""`tdl sql`."""

import sys
from pathlib import Path

import click

import tdl
from tdl.cli.reading import PATH
from tdl.cli.streams import say
from tdl.errors import QueryError


@click.command()
@click.argument("model", type=PATH)
@click.argument("query", required=False)
@click.option("--file", metavar="FILE", help="More statements; - is standard input.")
@click.option("--interval", is_flag=True, help="Add NAME_low and NAME_high for each aggregate.")
def sql(model: Path, query: str | None, file: str | None, interval: bool) -> None:
    """Answer SQL aggregates, as CSV. Any table's name stands for the model.

    \b
      tdl sql m.tdlm "SELECT cut, count(*), avg(price) FROM t WHERE carat > 1 GROUP BY cut"
    """
    from tdl.sql.statements import split

    statements = split(query or "", "<sql>")
    if file is not None:
        statements += split(_text(file), "<stdin>" if file == "-" else file, by_lines=True)
    if not statements:
        hint = "give one, such as 'SELECT count(*) FROM t', or use --file"
        raise QueryError("there is no SQL statement", hint=hint)
    density = tdl.load(model)
    text = "\n".join(density.select(statement, interval).csv() for statement in statements)
    if sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def _text(file: str) -> str:
    from tdl.language.files import read_text
    from tdl.language.limits import MOST_LINES_FILE_CHARACTERS

    if file != "-":
        return read_text(file, MOST_LINES_FILE_CHARACTERS, QueryError)
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise QueryError("standard input is not UTF-8 text") from None
