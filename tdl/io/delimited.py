"""CSV and TSV files. Every cell is read as text, so that no type is guessed from the first rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tdl.arrays import Ints
from tdl.errors import DataError
from tdl.io.arrow import from_numpy, matches, to_mask
from tdl.io.batches import Batch, Rows
from tdl.io.cells import read_cells
from tdl.io.frames import open_columns
from tdl.io.layout import HEAD_ROWS, find_layout, usual_width
from tdl.io.table_file import TableFile
from tdl.schema.names import find_name
from tdl.schema.notation import Notation

# In order of preference, since commas also turn up inside the cells of the other kinds of file.
SEPARATORS = "\t;,|"
BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class DelimitedFile:
    """The rows of a text file that follow its first `lines` lines, which make up `start` rows."""

    source: str
    path: Path
    names: tuple[str, ...]
    separator: str
    encoding: str
    notation: Notation
    lines: int
    start: int
    length: None = None

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        positions = {name: find_name(name, self.names, self.source) for name in names}
        for block, rows in self._blocks():
            kept = np.delete(np.arange(len(rows)), blank_rows(block.columns))
            if blank := len(rows) - len(kept):
                block = block.take(from_numpy(kept))
            cells = {n: read_cells(block.column(p), self.notation) for n, p in positions.items()}
            yield Batch(self.source, rows[kept], cells, blank=blank)

    def _blocks(self) -> Iterator[tuple[pa.RecordBatch, Ints]]:
        """Blocks of rows as text, with the rows' numbers."""
        empty: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def sort_out(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip().strip("\x1a"):
                ragged.append(row)
                return "error"
            empty.append(row.number - self.lines)
            return "skip"

        keys = [str(position) for position in range(len(self.names))]
        done, last = 0, None
        try:
            with _decoding(self.source, self.encoding), _open(self.path) as stream:
                for block in pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,  # Only then does Arrow number a ragged row.
                        block_size=BLOCK_BYTES,
                        skip_rows=self.lines,
                        column_names=keys,
                        encoding="utf8" if _is_utf8(self.encoding) else self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=sort_out,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(keys, pa.large_string()),
                        null_values=[""],
                        strings_can_be_null=True,
                        quoted_strings_can_be_null=False,
                    ),
                ):
                    rows = np.arange(done + 1, done + 1 + len(block))
                    done += len(block)
                    rows += np.searchsorted(np.array(empty) - np.arange(len(empty)), rows, "right")
                    if len(block):
                        last = block.columns[-1][-1].as_py(), rows[-1] + self.start
                        yield block, rows + self.start
        except pa.ArrowInvalid as error:
            raise self._explained(error, ragged) from None
        # Arrow lets an open quotation run on to the end, taking every later row into one cell.
        if last and re.search(r"[\r\n]", last[0] or "") and not self._ends_with_quote():
            raise DataError(f"{self.source}, row {last[1]}: a quotation mark is never closed")

    def _ends_with_quote(self) -> bool:
        with _open(self.path) as stream:
            lines = filter(None, map(str.strip, io.TextIOWrapper(stream, self.encoding)))
            return deque(lines, maxlen=1)[0].endswith('"')

    def _explained(self, error: Exception, ragged: list[pyarrow.csv.InvalidRow]) -> DataError:
        if ragged:
            row = ragged[0]
            return DataError(
                f"{self.source}, row {row.number - self.lines + self.start}: {row.text[:60]!r} has "
                f"{row.actual_columns} cells, but the header has {row.expected_columns}",
                hint=f"a cell that holds {self.separator!r} needs quotation marks; if the header "
                "is further down, set skip=",
            )
        if "UTF8" in str(error):
            return _wrong_encoding(self.source, self.encoding, str(error))
        return DataError(f"{self.source} cannot be read as a table: {error}")


def open_delimited(path: Path, file: TableFile, notation: Notation, wanted: Sequence[str]) -> Rows:
    """A text file, with its separator, header and decimal mark found from its first rows."""
    source, skip = str(path), file.skip or 0
    encoding = "utf-8-sig" if _is_utf8(file.encoding) else file.encoding
    with _decoding(source, file.encoding), _open(path) as stream:
        lines = list(islice(io.TextIOWrapper(stream, encoding, newline=""), skip + HEAD_ROWS))
    if lines and "\0" in lines[0]:
        raise _wrong_encoding(source, file.encoding, "its first line holds a zero byte")
    stated = re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]) if lines else None
    hidden = max(skip, 1 if stated else 0)
    lines[:hidden] = ["\n"] * min(hidden, len(lines))
    try:
        separator = stated[1] if stated else _separator(lines, notation)
        reader = csv.reader(lines, delimiter=separator)
        records = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise DataError(f"{source} cannot be read as a table: {error}") from None
    head = [row for row, _ in records]
    layout = find_layout(source, head, file.skip, wanted)
    if len(head) == layout.start and len(lines) < skip + HEAD_ROWS:
        return open_columns(source, layout.names, [np.empty(0)] * len(layout.names), notation)
    if separator == ";" and file.decimal is None and file.thousands is None:
        notation = replace(notation, decimal=_decimal_mark(source, head, layout.start))
    above = records[layout.start - 1][1] if layout.start else 0
    part = DelimitedFile(
        source, path.absolute(), layout.names, separator, encoding, notation, above, layout.start
    )
    return Rows(source, [part], layout.notes)


def blank_rows(columns: Sequence[pa.Array]) -> Ints:
    """The rows with nothing in any cell. A lone `""` is a row, with a gap."""
    rows = np.arange(len(columns[0]))
    for column in columns:
        cells = column if len(rows) == len(column) else column.take(from_numpy(rows))
        spaces = matches(cells, r"\s*" if len(columns) > 1 else r"\s+")
        rows = rows[to_mask(cells.is_null()) | spaces]
        if not len(rows):
            break
    return rows


def _separator(lines: list[str], notation: Notation) -> str:
    below = lines[len(lines) // 2 :]
    if notation.decimal == "," and all(re.fullmatch(r"(NA|[-+\d.]+(,\d+)?)?\s*", x) for x in below):
        return ";"  # One column, whose commas are all decimal marks.
    return max(SEPARATORS, key=lambda separator: _regularity(lines, separator))


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that a separator splits into the same number of cells, if several."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if "".join(row).strip()]
    width = usual_width(rows[len(rows) // 2 :]) if rows else 1
    if width == 1:
        return 0.01 if separator == "," else 0.0
    return sum(len(row) == width for row in rows) / len(rows)


def _decimal_mark(source: str, head: list[list[str]], start: int) -> str:
    """The decimal mark of a semicolon file: a comma, unless only points are in use."""
    cells = [(n, x.strip()) for n, row in enumerate(head[start:], start + 1) for x in row]
    pointed = [(n, x) for n, x in cells if re.fullmatch(r"[+-]?\d*\.\d+([eE].+)?", x)]
    commas = any(re.fullmatch(r"[+-]?[\d.]*,\d+([eE].+)?", cell) for _, cell in cells)
    if not pointed:
        return ","
    if not all(re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", cell) for _, cell in pointed):
        return "."
    if commas:
        return ","
    row, cell = pointed[0]
    raise DataError(
        f"{source}, row {row}: {cell!r} could have a decimal point or a thousands mark",
        hint='set decimal="." or thousands="." in table(...)',
    )


def _is_utf8(encoding: str) -> bool:
    return re.sub(r"[-_]", "", encoding.lower()) in ("utf8", "utf8sig")


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


@contextmanager
def _decoding(source: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise _wrong_encoding(source, encoding, str(error)) from None
    except OSError as error:
        raise DataError(f"{source} cannot be read: {error}") from None


def _wrong_encoding(source: str, encoding: str, detail: str) -> DataError:
    return DataError(
        f"{source} is not {encoding.removesuffix('-sig')} text ({detail})",
        hint='name its encoding, as in table("...", encoding="cp1252") or encoding="utf-16"',
    )
