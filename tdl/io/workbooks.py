"""Spreadsheet workbooks. A sheet is turned into text and read as a CSV file would be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from tdl.arrays import Ints
from tdl.errors import DataError, suggest
from tdl.io.arrow import from_texts
from tdl.io.batches import Batch, Rows, batch_rows
from tdl.io.cells import read_cells
from tdl.io.layout import HEAD_ROWS, Layout, find_layout
from tdl.io.table_file import TableFile
from tdl.schema.columns import spell
from tdl.schema.names import find_name
from tdl.schema.notation import Notation
from tdl.threads import blocks


@dataclass(frozen=True, eq=False)
class Sheet:
    """The text of a sheet's rows, without the `blank` empty ones, and their row numbers."""

    source: str
    names: tuple[str, ...]
    columns: list[pa.Array]
    rows: Ints
    blank: int
    notation: Notation

    @property
    def length(self) -> int:
        return len(self.rows)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        chosen = {name: self.columns[find_name(name, self.names, self.source)] for name in names}
        for block in blocks(self.length, batch_rows(len(names))):
            cells = {name: read_cells(text[block], self.notation) for name, text in chosen.items()}
            yield Batch(
                self.source, self.rows[block], cells, blank=0 if block.start else self.blank
            )


def open_workbook(path: Path, file: TableFile, notation: Notation, wanted: Sequence[str]) -> Rows:
    source = str(path)
    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = workbook.sheet_names
            name = _sheet_name(source, sheets, file.sheet)
            stored = workbook.get_sheet_by_name(name, load_merged_cells=False)
            cells = stored.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise DataError(f"{source} cannot be read as a workbook: {error}") from None
    grid = [[_text(cell, notation) for cell in row] for row in cells]
    layout = find_layout(source, grid[: (file.skip or 0) + HEAD_ROWS], file.skip, wanted)
    kept = [index for index in range(layout.start, len(grid)) if any(grid[index])]
    columns = [from_texts(grid[row][column] for row in kept) for column in range(len(layout.names))]
    blank = len(grid) - layout.start - len(kept)
    sheet = Sheet(source, layout.names, columns, np.array(kept) + 1, blank, notation)
    notes = layout.notes + _error_notes(source, layout, cells)
    if file.sheet is None and len(sheets) > 1:
        notes += (f"{source}: read {name!r}, the first of {len(sheets)} sheets; sheet= chooses",)
    return Rows(source, [sheet], notes)


def _error_notes(source: str, layout: Layout, cells: Sequence[Sequence[object]]) -> tuple[str, ...]:
    errors = [
        f"row {row + 1}, column {name!r}: {cell.value}"
        for row in range(layout.start, len(cells))
        for name, cell in zip(layout.names, cells[row], strict=False)
        if isinstance(cell, CellError)
    ]
    if not errors:
        return ()
    return (f"{source}: error cells are read as gaps; the first of {len(errors):,} is {errors[0]}",)


def _sheet_name(source: str, sheets: list[str], choice: int | str | None) -> str:
    numbered = {str(number): name for number, name in enumerate(sheets, start=1)}
    known = numbered | {name.casefold(): name for name in sheets}
    key = "1" if choice is None else str(choice).casefold()
    if key not in known:
        raise DataError(f"{source} has no sheet {choice!r}", hint=suggest(key, sheets))
    return sheets[0] if choice is None else known[key]


def _text(cell: object, notation: Notation) -> str:
    if isinstance(cell, int | float):
        return spell(cell).replace(".", notation.decimal)
    return "" if isinstance(cell, CellError) else str(cell).strip()
