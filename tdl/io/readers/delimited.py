"""CSV and TSV files. Every cell is read as text, so that no type is guessed from the first rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tdl.arrays import Ints
from tdl.errors import DataError
from tdl.io.arrow import from_numpy, from_texts, matches, to_mask
from tdl.io.batches import Batch, Rows, stamp
from tdl.io.cells import read_cells
from tdl.io.frames import open_columns
from tdl.io.readers.dialect import MOST_ROW_BYTES, find_separator, records, semicolon_decimal
from tdl.io.readers.layout import HEAD_ROWS, RULE, find_layout, is_blank
from tdl.io.readers.quotations import (
    malformed_quotation,
    malformed_rows,
    rows_of_several_lines,
    swallows_rows,
)
from tdl.io.readers.text import codec, decoding, open_bytes, wrong_encoding
from tdl.io.table_file import TableFile
from tdl.schema.names import find_name
from tdl.schema.notation import Notation

BLOCK_BYTES = MOST_ROW_BYTES

_FOOTNOTE = re.compile(r'"?(#|\*+ ?\w|(source|note)s?\b)', re.IGNORECASE)


@dataclass
class _Uneven:
    """Sorts out the rows whose number of cells is not the header's, which Arrow leaves to it.

    `skipped` holds all their numbers that `merged` has not yet passed, and `short` the cells of
    those that are to be read.
    """

    file: "DelimitedFile"
    skipped: deque[int] = field(default_factory=deque)
    short: dict[int, list[str]] = field(default_factory=dict)
    refused: pyarrow.csv.InvalidRow | None = None
    done: int = 0

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        file, number = self.file, row.number - self.file.lines
        cells = row.text.strip("\x1a").split(file.separator)
        if file.quotes and '"' in row.text:
            cells = records([row.text], file.separator, True)[0][0]
        if not is_blank(cells) and not (len(cells) == 1 and _FOOTNOTE.match(row.text)):
            # A quotation that runs on would be hidden by filling out its row.
            if row.actual_columns > row.expected_columns or file.has_open_quotation(row.text):
                self.refused = row
                return "error"
            self.short[number] = cells
        self.skipped.append(number)
        return "skip"

    def merged(self, columns: list[pa.Array], last: bool) -> tuple[list[pa.Array], Ints, int, int]:
        """The next block with its short rows, the rows' numbers, and the short and blank counts."""
        first, among = self.done + 1, []
        self.done += len(columns[0])
        while self.skipped and (last or self.skipped[0] <= self.done + 1):
            among.append(self.skipped.popleft())
            self.done += 1
        rows = np.delete(np.arange(first, self.done + 1), np.array(among, int) - first)
        if short := {number: self.short.pop(number) for number in among if number in self.short}:
            order = np.argsort(rows := np.r_[rows, list(short)])
            rows = rows[order]
            for n, column in enumerate(columns):
                more = from_texts(cells[n] if n < len(cells) else "" for cells in short.values())
                columns[n] = pa.concat_arrays([column, more]).take(from_numpy(order))
        return columns, rows, len(short), len(among) - len(short)


@dataclass(frozen=True)
class DelimitedFile:
    """The rows of a text file that follow its first `lines` lines, which make up `start` rows."""

    source: str
    path: Path
    names: tuple[str, ...]
    separator: str
    quotes: bool
    encoding: str
    notation: Notation
    lines: int
    start: int
    keep_blank: bool
    length: None = None

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        positions = {name: find_name(name, self.names, self.source) for name in names}
        uneven, last, extra_lines = _Uneven(self), None, self.lines
        for block in chain(self._blocks(uneven), [None]):
            columns = block.columns if block else [from_texts([])] * len(self.names)
            columns, rows, short, blank = uneven.merged(columns, last=block is None)
            if len(rows):
                last = columns[-1][-1].as_py(), rows[-1] + self.start
                extra_lines += self._check_quotations(columns, rows + extra_lines)
            if not self.keep_blank and len(dropped := self._without_data(columns)):
                kept = np.delete(np.arange(len(rows)), dropped)
                columns = [column.take(from_numpy(kept)) for column in columns]
                rows, blank = rows[kept], blank + len(dropped)
            if len(rows) or blank:
                cells = {n: read_cells(columns[p], self.notation) for n, p in positions.items()}
                yield Batch(self.source, rows + self.start, cells, blank=blank, short=short)
        # Arrow lets an open quotation run on to the end, taking every later row into one cell.
        if last and re.search(r"[\r\n]", last[0] or "") and not self._ends_with_quote():
            raise _stray(f"{self.source}, row {last[1]}: a quotation mark is never closed")

    def has_open_quotation(self, row: str) -> bool:
        """Whether the text of a row that is too short may be so because of a stray quote."""
        if not self.quotes or '"' not in row:
            return False
        several = re.search(r"[\r\n]", row)
        ditto = several and swallows_rows(
            records([row], self.separator, True)[0][0], self.separator
        )
        return bool(ditto) or any(malformed_rows([row], self.separator))

    def _blocks(self, uneven: _Uneven) -> Iterator[Any]:
        keys = [str(position) for position in range(len(self.names))]
        try:
            with decoding(self.source, self.encoding), open_bytes(self.path) as stream:
                yield from pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,  # Only then does Arrow number a ragged row.
                        block_size=BLOCK_BYTES,
                        skip_rows=self.lines,
                        column_names=keys,
                        encoding="utf8" if self.encoding == "utf-8-sig" else self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        quote_char=self.quotes and '"',
                        newlines_in_values=True,
                        # Arrow does not tell an empty line from a row of empty cells.
                        ignore_empty_lines=self.keep_blank and len(keys) > 1,
                        invalid_row_handler=uneven,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(keys, pa.large_string()),
                        null_values=[""],
                        strings_can_be_null=True,
                        quoted_strings_can_be_null=False,
                    ),
                )
        except pa.ArrowInvalid as error:
            raise self._explained(error, uneven) from None

    def _without_data(self, columns: list[pa.Array]) -> Ints:
        """The rows that are blank, or that repeat the header, as where files have been joined."""
        repeats = np.arange(len(columns[0]) if len(columns) > 1 else 0)
        for column, name in zip(columns, self.names, strict=True):
            cells = column if len(repeats) == len(column) else column.take(from_numpy(repeats))
            repeats = repeats[to_mask(pc.equal(cells, from_texts([name])[0]))]
            if not len(repeats):
                break
        return np.union1d(blank_rows(columns), repeats)

    def _check_quotations(self, columns: list[pa.Array], lines: Ints) -> int:
        """Refuse a stray quotation mark. Gives the number of line ends within the cells."""
        extra, rows = 0, rows_of_several_lines(columns)
        chosen = (column.take(from_numpy(rows)).to_pylist() for column in columns)
        for row, found in zip(rows, zip(*chosen, strict=True), strict=True):
            cells = [cell or "" for cell in found]
            ends = len(re.findall(r"\r\n?|\n", ",".join(cells)))
            span: tuple[int, int] | None = (lines[row] + extra, lines[row] + extra + ends)
            if (stray := swallows_rows(cells, self.separator)) is None:
                file = self.path, stamp(self.path), self.encoding, self.separator, self.lines
                span = malformed_quotation(*file)
            if span and stray is not False:
                where = f"{self.source}, line {span[0]}"
                raise _stray(f"{where}: a quotation mark joins the rows up to line {span[1]}")
            extra += ends
        return extra

    def _ends_with_quote(self) -> bool:
        with open_bytes(self.path) as stream:
            lines = filter(None, map(str.strip, io.TextIOWrapper(stream, self.encoding)))
            return deque(lines, maxlen=1)[0].endswith('"')

    def _explained(self, error: Exception, uneven: _Uneven) -> DataError:
        if row := uneven.refused:
            where = f"{self.source}, row {row.number - self.lines + self.start}"
            found = f"{row.actual_columns} cells, but the header has {row.expected_columns}"
            if re.search(r"[\r\n]", row.text) or row.actual_columns < row.expected_columns:
                return _stray(f"{where}: a quotation runs on, and leaves {found}")
            return DataError(
                f"{where}: {row.text[:60]!r} has {found}",
                hint=f"a cell that holds {self.separator!r} needs quotation marks; if the header "
                "is further down, set skip=",
            )
        if "UTF8" in str(error):
            return wrong_encoding(self.source, self.encoding, str(error))
        if "straddl" in str(error):
            where = f"{self.source}, after row {uneven.done + self.start}"
            return _stray(
                f"{where}: a row is over {MOST_ROW_BYTES >> 20} MB, or a quotation is open"
            )
        return DataError(f"{self.source} cannot be read as a table: {error}")


def open_delimited(
    source: str,
    path: Path,
    file: TableFile,
    notation: Notation,
    wanted: Sequence[str],
    keep_blank: bool,
) -> Rows:
    """A text file, with its separator, header and decimal mark found from its first rows."""
    encoding = codec(file.encoding)
    lines, comments, whole = _head(source, path, encoding, file.skip)
    if lines and "\0" in lines[0]:
        raise wrong_encoding(source, file.encoding, "its first line holds a zero byte")
    stated = re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]) if lines else None
    hidden = max(file.skip or 0, comments, 1 if stated else 0)
    lines[:hidden] = ["\n"] * min(hidden, len(lines))
    try:
        separator = file.delimiter or (stated[1] if stated else None)
        separator = separator or find_separator(
            lines[hidden:], notation.decimal, file.quotes, whole
        )
        found = records(lines, separator, file.quotes)
    except csv.Error as error:
        raise DataError(f"{source} cannot be read as a table: {error}") from None
    head = [row for row, _ in found]
    layout = find_layout(source, head, file, wanted)
    if len(head) == layout.start and whole:
        return open_columns(source, layout.names, [np.empty(0)] * len(layout.names), notation)
    if separator == ";" and notation.decimal is None:
        notation = replace(notation, decimal=semicolon_decimal(source, head, layout.start))
    above = found[layout.start - 1][1] if layout.start else 0
    part = DelimitedFile(
        source,
        path.absolute(),
        layout.names,
        separator,
        file.quotes,
        encoding,
        notation,
        above,
        layout.start,
        keep_blank,
    )
    return Rows(source, [part], layout.notes)


def _head(source: str, path: Path, encoding: str, skip: int | None) -> tuple[list[str], int, bool]:
    """The first lines, how many are surely comments, and whether they are the whole file.

    The last line of a comment may be the header, so it is not counted.
    """
    with decoding(source, encoding), open_bytes(path) as stream:
        text, lines, comments = io.TextIOWrapper(stream, encoding, newline=""), [], 0
        for line in islice(text, 100_000) if skip is None else ():
            lines.append(line)
            if line.strip() and not line.lstrip('"').startswith("#"):
                comments = max((n for n, x in enumerate(lines[:-1]) if x.strip()), default=0)
                break
        more = list(islice(text, (skip or 0) + HEAD_ROWS))
    return lines + more, comments, len(more) < (skip or 0) + HEAD_ROWS


def blank_rows(columns: Sequence[pa.Array]) -> Ints:
    """The rows with nothing in any cell, or only dashes. A lone `""` or dash is a gap."""
    rows = np.arange(len(columns[0]))
    for column in columns:
        if not len(rows):
            break
        cells = column if len(rows) == len(column) else column.take(from_numpy(rows))
        rule = matches(cells, RULE if len(columns) > 1 else r"\s+")
        rows = rows[to_mask(cells.is_null()) | rule]
    return rows


def _stray(message: str) -> DataError:
    hint = 'double it ("") within quotes, or set quotes=false in table(...) to read all as text'
    return DataError(message, hint=hint)
