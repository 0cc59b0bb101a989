"""The commands that keep a model current."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tdl
from tdl.cli.outputs import check_outputs
from tdl.cli.progress import showing_progress, verbose_flag
from tdl.cli.reading import PATH, table_file, table_options
from tdl.cli.streams import json_flag, say, say_json, stray_output_diverted, tell

if TYPE_CHECKING:
    from tdl.density import Density
    from tdl.language.spec import Spec

_output = click.option(
    "-o", "--output", type=PATH, required=True, metavar="MODEL", help="It may be an input."
)
_size = click.option(
    "--size", metavar="SIZE", help='Such as "32 KB". Default: the largest of the models\'.'
)
_spec = click.option(
    "--spec", type=PATH, metavar="SPEC", help="Fit by this spec's model and objective."
)
_weights = click.option("--weights", metavar="COLUMN", help="The table's column of weights.")


@click.command()
@click.argument("models", nargs=-1, required=True, type=PATH, metavar="MODEL...")
@_output
@_size
@_spec
@verbose_flag
def merge(models: tuple[Path, ...], output: Path, size: str | None, spec: Path | None) -> None:
    """Make one model of all the rows of several, which have the same columns."""
    check_outputs([output], filter(None, [spec]))
    densities, names = list(map(tdl.load, models)), list(map(str, models))
    with stray_output_diverted(), showing_progress():
        merged = tdl.merge(densities, size, spec=_read(spec), names=names)
    _save(merged, output)


@click.command()
@click.argument("model", type=PATH)
@click.argument("table", type=PATH)
@_output
@_size
@_spec
@_weights
@verbose_flag
@table_options
def update(
    model: Path, table: Path, output: Path, size: str | None, spec: Path | None, **options: Any
) -> None:
    """Add a table's rows to a model, without the rows that it has."""
    check_outputs([output], filter(None, [table, spec]))
    density = tdl.load(model)
    with stray_output_diverted(), showing_progress():
        updated = density.update(table_file(table, options), size=size, spec=_read(spec))
    _save(updated, output)


@click.command()
@click.argument("model", type=PATH)
@click.argument("other", type=PATH, metavar="TABLE_OR_MODEL")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A column that is meant to change.")
@json_flag
@_weights
@table_options
def compare(
    model: Path, other: Path, ignore: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Say whether rows, or another model, differ by more than chance and the model's error."""
    density = tdl.load(model)
    drift = density.compare(
        tdl.load(other) if _is_model(other) else table_file(other, options), ignore
    )
    if as_json:
        say_json(asdict(drift))
    else:
        say(str(drift))


def _is_model(path: Path) -> bool:
    from tdl.format.storage import SIGNATURE

    if path.suffix == ".tdlm" or not path.is_file():
        return path.suffix == ".tdlm"
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _read(spec: Path | None) -> "Spec | None":
    from tdl.parsing import read_spec

    return read_spec(spec) if spec else None


def _save(density: "Density", output: Path) -> None:
    density.save(output)
    tell(f"wrote {output}: {density.about.rows:,} rows in {len(density.to_bytes()):,} bytes")
