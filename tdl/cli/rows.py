"""The commands that say something of each row of a table."""

from pathlib import Path
from typing import Any

import click

import tdl
from tdl.cli.reading import PATH, table_file, table_options
from tdl.cli.streams import say_csv, tell


@click.command()
@click.argument("model", type=PATH)
@click.argument("table", type=PATH)
@click.option("--explain", is_flag=True, help="Add each row's percentile and least likely cell.")
@table_options
def score(model: Path, table: Path, explain: bool, **options: Any) -> None:
    """Print the log density of each row of a table, as CSV."""
    import numpy as np

    from tdl.predict.tables import Predictor, expected_cells
    from tdl.schema.columns import Column
    from tdl.table.encoding import encode_file

    density = tdl.load(model)
    predictor = Predictor(density.view) if explain else None
    batches = encode_file(table_file(table, options), density.columns)
    for batch, (values, notes) in enumerate(batches):
        if predictor:
            cells, columns, expected = predictor.explain(values)
            texts = tuple(expected_cells(expected, density.columns, text=True))
            cells = np.column_stack([cells, np.arange(len(cells))])
            say_csv(cells, [*columns, Column("expected", "category", levels=texts)], not batch)
        else:
            logs = density.logpdf_encoded(values) if len(values) else values[:, 0]
            say_csv(logs[:, None], [Column("logpdf")], header=not batch)
        for note in notes:
            tell(f"note: {note}")


@click.command()
@click.argument("model", type=PATH)
@click.argument("table", type=PATH)
@click.option("--column", multiple=True, metavar="NAME", help="A column to predict for every row.")
@click.option("--interval", is_flag=True, help="Add 95% intervals, and labels' probabilities.")
@table_options
def fill(model: Path, table: Path, column: tuple[str, ...], interval: bool, **options: Any) -> None:
    """Print a table as CSV, with each gap filled from the rest of its row."""
    import numpy as np

    from tdl.predict.tables import Predictor, filled_text, intervals
    from tdl.table.encoding import encode_whole_file

    predictor = Predictor(tdl.load(model).view)
    predicted = predictor.predicted(column)
    batches = encode_whole_file(table_file(table, options), predictor.read(predicted))
    for number, (values, batch, notes) in enumerate(batches):
        if batch is None and not number:
            say_csv(np.empty((0, len(predictor.columns))), predictor.columns, header=True)
        if batch is not None:
            filled = predictor.fill(values, predicted)
            cells, columns = filled_text(batch, list(batch.cells), filled.values, predictor.columns)
            if interval:
                ends, named = intervals(filled, predictor.columns)
                cells, columns = np.hstack([cells, ends]), columns + named
            say_csv(cells, columns, header=not number)
        for note in notes:
            tell(f"note: {note}")
