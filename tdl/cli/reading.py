"""The options that say how to read a table, which are those of a spec's `table(...)`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tdl.io.table_file import TableFile

Command = TypeVar("Command", bound=Callable[..., Any])

# Reading an input says why it cannot be read, so click checks nothing.
PATH = click.Path(path_type=Path, readable=False)

_OPTIONS = (
    click.option("--decimal", type=click.Choice([".", ","]), help="The table's decimal mark."),
    click.option("--thousands", metavar="MARK", help="The mark between groups of three digits."),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, such as cp1252."),
    click.option("--skip", type=click.IntRange(0), metavar="N", help="Lines above the header."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number from 1."),
    click.option("--missing", metavar="MARK", multiple=True, help="A mark of a missing cell."),
    click.option("--separator", metavar="MARK", help="The mark between cells, or tab."),
    click.option("--header", type=click.IntRange(0, 10), metavar="N", help="Rows of the header."),
    click.option("--dates", metavar="FORMAT", help="The format of dates, such as %d/%m/%Y."),
    click.option("--name", metavar="NAME", help="A database's table or view."),
    click.option("--quotes/--no-quotes", default=None, help="Whether quotes enclose cells."),
    click.option("--keep-totals", is_flag=True, default=None, help="Keep rows that add up others."),
)


def table_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the user gave, as a spec would hold them."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if given.get("sheet", "").isdecimal():
        given["sheet"] = int(given["sheet"])
    return given


def table_file(path: Path, options: Mapping[str, Any]) -> "TableFile":
    from tdl.io.table_file import TableFile
    from tdl.language.catalog import instantiate
    from tdl.language.spec import Call

    file: TableFile = instantiate(
        TableFile, Call("table", {"path": path, **given_options(options)})
    )
    return file
