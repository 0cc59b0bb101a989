"""The commands that write, check and solve a spec."""

import io
from pathlib import Path
from typing import Any

import click

from tdl.cli.outputs import check_outputs
from tdl.cli.progress import showing_progress, verbose_flag
from tdl.cli.reading import PATH, table_file, table_options
from tdl.cli.streams import json_flag, say, say_json, stray_output_diverted, tell
from tdl.errors import InfeasibleError, InputError
from tdl.output import write_atomically

_data_option = click.option(
    "--data", type=PATH, metavar="FILE", help="A table to use in place of the spec's."
)


@click.command()
@click.argument("table", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="SPEC", help="A new file to write it to.")
@table_options
def init(table: Path, output: Path | None, **options: Any) -> None:
    """Write a commented spec for a table, with its inferred columns."""
    from tdl.cli.starter import starter_spec

    if output:
        if output.exists() or output.is_symlink():
            raise InputError(f"{output} already exists", hint="remove it, or choose another name")
        check_outputs([output], [])
    with showing_progress():
        text = starter_spec(table_file(table, options), output.parent if output else Path())
    if output:
        write_atomically(output, text.encode())
        tell(f"wrote {output}")
    else:
        click.echo(text.encode(), nl=False)


@click.command()
@click.argument("spec", type=PATH)
@_data_option
@json_flag
@verbose_flag
def check(spec: Path, data: Path | None, as_json: bool) -> None:
    """Report every error in a spec, or else the size of its problem, without solving."""
    from tdl.checking import check_file
    from tdl.report.terminal import outline_text

    with stray_output_diverted(), showing_progress():
        outline = check_file(spec, data)
    if as_json:
        say_json(outline)
    else:
        say(outline_text(outline))


@click.command()
@click.argument("spec", type=PATH)
@click.option("--backend", metavar="B", help='Such as scs, or "cvxpy(solver=OSQP)".')
@_data_option
@click.option("-o", "--output", type=PATH, metavar="MODEL", help="Default: <spec name>.tdlm.")
@json_flag
@verbose_flag
@click.option("--report", type=PATH, metavar="FILE.html", help="Also write the report as a page.")
@click.option("--weights", type=PATH, metavar="FILE", help="Also write each row's weight, as CSV.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to count and tune on.")
def solve(
    spec: Path,
    backend: str | None,
    data: Path | None,
    output: Path | None,
    as_json: bool,
    report: Path | None,
    weights: Path | None,
    scheduler: str | None,
) -> None:
    """Fit the density that a spec describes, save it, and report how wrong it is."""
    from tdl import solving
    from tdl.parsing import read_spec

    output = output or Path(f"{spec.stem}.tdlm")
    try:
        with stray_output_diverted(), showing_progress():
            parsed = read_spec(spec)
            inputs = [spec, *solving.input_files(parsed), *filter(None, [data])]
            check_outputs([output, *filter(None, [report, weights])], inputs)
            chosen = solving.DEFAULT_BACKEND if backend is None else backend
            result = solving.solve(parsed, backend=chosen, data=data, scheduler=scheduler)
            summary = result.report
            if report:
                result.save_page(report)
            if weights:
                write_atomically(weights, _weights_csv(result.row_weights))
    except InfeasibleError as error:
        if as_json:
            say_json(_infeasible(error))
        raise
    # Last, so that no other failure can cost the model that was there.
    result.density.save(output)
    if as_json:
        say_json(summary)
    else:
        say(str(result))
    tell(f"wrote {' and '.join(map(str, filter(None, [output, report, weights])))}")


def _weights_csv(weights: Any) -> bytes:
    from tdl.io.writing import write_csv
    from tdl.schema.columns import Column

    write_csv(text := io.BytesIO(), weights[:, None], [Column("weight")])
    return text.getvalue()


def _infeasible(error: InfeasibleError) -> dict[str, Any]:
    from tdl.fitting.conflicts import ConflictError

    conflict = error if isinstance(error, ConflictError) else ConflictError(error.message)
    return {
        "status": "infeasible",
        "message": error.message,
        "hint": error.hint,
        "widening": conflict.widening,
        "lines": [
            {"source": span.source, "line": span.line, "text": span.text.strip()}
            for span in conflict.lines
        ],
    }
