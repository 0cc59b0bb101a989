"""Spreadsheet workbooks. A sheet is turned into text and read as a CSV file would be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported

from tdl.arrays import Ints
from tdl.errors import DataError, suggest
from tdl.io.arrow import from_texts
from tdl.io.batches import Batch, Rows
from tdl.io.cells import Cells, read_cells
from tdl.io.readers.layout import HEAD_ROWS, Layout, find_layout, is_blank
from tdl.io.table_file import TableFile
from tdl.schema.columns import spell
from tdl.schema.names import find_name, matching_names
from tdl.schema.notation import Notation


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells of a sheet's rows, without the `blank` empty ones, and their row numbers."""

    source: str
    names: tuple[str, ...]
    columns: list[Cells]
    rows: Ints
    blank: int

    @property
    def length(self) -> int:
        return len(self.rows)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        chosen = {name: self.columns[find_name(name, self.names, self.source)] for name in names}
        yield Batch(self.source, self.rows, chosen, blank=self.blank)


def open_workbook(
    source: str,
    path: Path,
    file: TableFile,
    notation: Notation,
    wanted: Sequence[str],
    keep_blank: bool,
) -> Rows:
    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheets = workbook.sheet_names
            name = _sheet_name(source, workbook, file.sheet)
            try:
                stored = workbook.get_sheet_by_name(name, load_merged_cells=True)
            except MergedCellsNotSupported:
                stored = workbook.get_sheet_by_name(name, load_merged_cells=False)
            cells: list[list[Any]] = stored.to_python(skip_empty_area=False, preserve_errors=True)
            merged = stored.merged_cell_ranges or []
    except CalamineError as error:
        raise DataError(f"{source} cannot be read as a workbook: {error}") from None
    head = [
        [_text(cell, notation) for cell in row] for row in cells[: (file.skip or 0) + HEAD_ROWS]
    ]
    layout = find_layout(source, head, file, wanted)
    for (top, left), (bottom, right) in merged:
        # A cell across the whole table is a heading or a footnote, and no value.
        across = left == 0 < right and right + 1 >= len(layout.names)
        if layout.start <= top < len(cells) and not across:
            for row in cells[top : bottom + 1]:
                row[left : right + 1] = cells[top][left : left + 1] * len(row[left : right + 1])
    grid = {n: [_text(x, notation) for x in cells[n]] for n in range(layout.start, len(cells))}
    kept = [index for index, row in grid.items() if keep_blank or not is_blank(row)]
    columns = [
        _column([cells[row][n] for row in kept], [grid[row][n] for row in kept], notation)
        for n in range(len(layout.names))
    ]
    sheet = Sheet(source, layout.names, columns, np.array(kept, int) + 1, len(grid) - len(kept))
    notes = layout.notes + _error_notes(source, layout, cells)
    if file.sheet is None and len(sheets) > 1:
        notes += (f"{source}: read {name!r}, one of {len(sheets)} sheets; sheet= chooses",)
    return Rows(source, [sheet], notes)


def _column(cells: Sequence[object], texts: Sequence[str], notation: Notation) -> Cells:
    """A column of text cells alone is typed as text. Number cells fix the decimal mark."""
    if any(isinstance(cell, float) and cell % 1 for cell in cells):
        notation = replace(notation, decimal=notation.decimal or ".")
    typed_as_text = all(isinstance(cell, str | CellError) for cell in cells)
    return read_cells(from_texts(texts), notation, "string" if typed_as_text else "text")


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


def _sheet_name(source: str, workbook: CalamineWorkbook, choice: int | str | None) -> str:
    """The chosen sheet, or else the first that is more than a cover with a few lines of text."""
    sheets = workbook.sheet_names
    if choice is None:
        tables = (name for name in sheets if len(sheets) == 1 or not _is_cover(workbook, name))
        return next(tables, sheets[0])
    numbered = {str(number): name for number, name in enumerate(sheets, start=1)}
    if len(found := matching_names(str(choice), sheets)) == 1:
        return sheets[found[0]]
    if str(choice) not in numbered:
        raise DataError(f"{source} has no sheet {choice!r}", hint=suggest(str(choice), sheets))
    return numbered[str(choice)]


def _is_cover(workbook: CalamineWorkbook, name: str) -> bool:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.width > 1 or sheet.height > 20:
        return False
    lines = [cell for row in sheet.to_python() for cell in row if cell != ""]
    return all(isinstance(line, str) for line in lines) and len(set(lines)) == len(lines)


def _text(cell: object, notation: Notation) -> str:
    if isinstance(cell, int | float):
        return spell(cell).replace(".", notation.decimal or ".")
    return "" if isinstance(cell, CellError) else str(cell).strip()
