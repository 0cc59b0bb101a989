"""The commands that use a saved model."""

from pathlib import Path
from typing import Any

import click

import tdl
from tdl.cli.outputs import check_outputs
from tdl.cli.reading import PATH, table_file, table_options
from tdl.cli.streams import json_flag, say, say_csv, say_json, tell
from tdl.errors import InputError

_model_argument = click.argument("model", type=PATH)


@click.command()
@_model_argument
@click.option("-n", "--rows", type=click.IntRange(0), required=True, metavar="N", help="How many.")
@click.option("--seed", type=click.IntRange(0), metavar="S", help="Makes the draw repeatable.")
@click.option("--given", metavar="EVENT", help="Draw only rows in this event.")
def sample(model: Path, rows: int, seed: int | None, given: str | None) -> None:
    """Print random rows, as CSV."""
    import numpy as np

    density = tdl.load(model)
    density = density if given is None else density.given(given)
    batches = density.sample_encoded(rows, seed)
    say_csv(next(batches, np.empty((0, len(density.columns)))), density.columns, header=True)
    for values in batches:
        say_csv(values, density.columns, header=False)


@click.command()
@_model_argument
@click.argument("columns", nargs=-1, metavar="[COLUMN [COLUMN]]")
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="FILE", help="A .png, .svg or .pdf file."
)
@click.option("--data", type=PATH, metavar="FILE", help="A table whose rows to draw as well.")
@click.option("--given", metavar="EVENT", help="Plot the density conditional on this event.")
@click.option("--tail", type=click.Choice(["upper", "lower"]), help="Plot chances of extremes.")
@click.option("--log", is_flag=True, help="Put positive numbers on log axes.")
@table_options
def plot(
    model: Path,
    columns: tuple[str, ...],
    output: Path,
    data: Path | None,
    given: str | None,
    tail: str | None,
    log: bool,
    **options: Any,
) -> None:
    """Draw one column, two columns, or a grid of all."""
    from tdl.output import write_atomically
    from tdl.plotting import FORMATS, figure, rendered, thinned
    from tdl.table.encoding import encode_file

    check_outputs([output], [model, *filter(None, [data])])
    if (kind := output.suffix[1:].lower() or "png") not in FORMATS:
        hint = f"end its name in one of {', '.join(FORMATS)}"
        raise InputError(f"{output} is not a kind of picture that tdl writes", hint=hint)
    density = tdl.load(model)
    density = density if given is None else density.given(given)
    values = None
    if data:
        batches = encode_file(table_file(data, options), density.columns)
        values = thinned(batch for batch, _ in batches)
    picture = figure(density.view, density.about, columns, values, tail, log)
    write_atomically(output, rendered(picture, kind))
    tell(f"wrote {output}")


@click.command()
@_model_argument
@json_flag
def show(model: Path, as_json: bool) -> None:
    """Describe a saved model: its accuracy, its tree and rules, and whether it holds rows."""
    from tdl.report.model import describe_model
    from tdl.report.terminal import model_text

    description = describe_model(tdl.load(model))
    if as_json:
        say_json(description)
    else:
        say(model_text(description))
