"""A first spec for a table, for its user to edit."""

import os
from pathlib import Path

from tdl.errors import InputError
from tdl.io.table_file import TableFile
from tdl.language.quoting import quote_name
from tdl.options import options_of, write_value
from tdl.printing import counted, printable, shortened
from tdl.report.model import describe_columns
from tdl.report.wording import column_details
from tdl.table.loading import load_table

_CHOICES = """
# As it stands, this fits a general model. To tailor it to your questions, uncomment and edit:
# touchstone ranges = boxes(columns=1..4)
# model tailored_mixture(size=8 KB)
# minimize abs(ranges) + 0.002 * nll
"""


def starter_spec(file: TableFile, folder: Path) -> str:
    """The text of a spec that will be saved in `folder`. It solves as it is written."""
    table = load_table(file)
    names = [quote_name(column.name) for column in table.columns]
    # A line can name a column only with the name's own characters. With none, all are modelled.
    mark = "" if all(printable(name) == name for name in names) else "# "
    width = min(max(map(len, names)), 30)
    lines = [
        f"# {counted(table.rows, 'row')}. Fit with `tdl solve`, or look first with `tdl check`.",
        f"data {_source(file, folder)}",
        "",
        "# The columns to model, with their inferred types. To set one, write such as",
        "# `column NAME: real(min=0)`, `integer`, `date` or `category`.",
    ]
    for name, column in zip(names, describe_columns(table.columns), strict=True):
        details = "; ".join(filter(None, [column["type"], column_details(column)]))
        lines.append(f"{mark}column {name:<{width}}  # {shortened(details, 100)}")
    lines += [f"# left out: {quote_name(name)} ({why})" for name, why in table.left_out.items()]
    lines += [f"# note: {note}" for note in table.notes]
    return "\n".join(map(printable, lines)) + "\n" + _CHOICES


def _source(file: TableFile, folder: Path) -> str:
    path = file.path
    if not path.is_absolute() and str(path) != "-":
        path = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    written = [write_value(path.as_posix())] + [
        f"{option.name}={write_value(value)}"
        for option in options_of(TableFile)
        if not option.required and (value := getattr(file, option.name)) != option.default
    ]
    for text in written:
        if printable(text) != text:
            raise InputError(f"a spec cannot hold the control characters of {printable(text)}")
    return f"table({', '.join(written)})" if written[1:] else written[0]
