"""CSV and TSV files as people save them, compressed or not. PyArrow parses them."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from decoders.sources.options import Options, spelled
from decoders.sources.tables import cells
from decoders.sources.tables.csv_header import find_header, has_row_names, is_numbering
from decoders.sources.tables.files import Columns, TableFile, Warn, open_bytes, wrong_encoding
from decoders.sources.tables.roles import VECTORS, positions
from decoders.support.inputs import suffixes

SEPARATORS = ",\t;|"
HEADER_LINES = 30  # how far down a header may be
LONGEST_ROW = 1 << 20
BLOCK_BYTES_A_COLUMN = 1 << 11  # each block costs time for every column, however few its rows
CHUNK_BYTES = 1 << 27  # long cells make a chunk end before its number of rows


class CsvTable(TableFile):
    """Every cell is read as text, so that NA, null and 007 stay as they were typed."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.name, self.options = path.absolute(), str(path), options
        lines = self._first_lines()
        separators = "\t" + SEPARATORS if suffixes(path.name)[0] == ".tsv" else SEPARATORS
        line, self.separator, self.header, self.has_header = find_header(
            lines[:HEADER_LINES], separators, options
        )
        if self.has_header and has_row_names(lines[line:HEADER_LINES], self.separator, self.header):
            self.header = ["", *self.header]
        self.names, self.first_row = self.header, line + self.has_header
        self.shows_point = self.separator != ";"  # where commas separate, they are seldom decimal
        is_trajectory = not self.has_header and re.match(cells.NUMBER, lines[line - 1].strip())
        self.is_padded = f"{self.separator} " in lines[line - 1] or bool(is_trajectory)
        self.has_rows = len(lines) > HEADER_LINES or any(lines[self.first_row - 1 :])

    def _first_lines(self) -> list[str]:
        with open_bytes(self.path) as file:
            head = file.read(LONGEST_ROW)
        try:
            "a".encode(encoding := self.options.encoding)  # refuses codecs that are not for text
            text = codecs.getincrementaldecoder(encoding)().decode(head)
        except (LookupError, UnicodeError):
            raise wrong_encoding(encoding) from None
        return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=HEADER_LINES)

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        if self.has_header and self.options.header is None and is_numbering(self.header):
            warn("the first line is read as a header; if not, pass header=False (--no-header)")
        held: list[pa.RecordBatch] = []
        waiting = n_bytes = 0
        for batch in self._batches(warn) if self.has_rows else ():
            held.append(batch)
            waiting, n_bytes = waiting + len(batch), n_bytes + batch.get_total_buffer_size()
            if waiting >= n_rows or n_bytes >= CHUNK_BYTES:
                yield self._columns(held)
                held, waiting, n_bytes = [], 0, 0
        if waiting:
            yield self._columns(held)

    def _columns(self, held: list[pa.RecordBatch]) -> Columns:
        columns = dict(zip(self.stored, pa.Table.from_batches(held).columns, strict=True))
        if self.is_padded:
            columns = {at: pc.utf8_trim(column, " ") for at, column in columns.items()}
        decimal, doubtful = self.options.decimal, []
        for role, chosen in self.layout.items() if self.options.sequences is None else ():
            is_number = isinstance(chosen, list) or role in ("reward", "time", "propensity")
            for at in columns.keys() & positions({role: chosen}):
                text = columns[at]
                if decimal and (is_number or role in VECTORS):
                    columns[at] = cells.with_decimal_point(text, decimal)
                elif is_number and not self.shows_point:
                    point, comma = (cells.written_with(mark, text) for mark in ".,")
                    self.shows_point = bool((point & ~comma).any())
                    if not (comma & ~point).any():
                        doubtful += text.filter(comma & cells.matching(text, r"\."))[:1]
        for number in () if self.shows_point else doubtful:
            raise ValueError(
                f"the point in {number} may mark decimals or thousands; say whether '.' or ',' "
                f"marks decimals with {spelled('decimal')}"
            )
        return columns

    def _batches(self, warn: Warn) -> Iterator[pa.RecordBatch]:
        uneven = []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip():
                uneven.append(row)
            return "error" if uneven else "skip"

        numbers = [str(at) for at in range(len(self.header))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or errors would not know their row
            block_size=max(LONGEST_ROW, BLOCK_BYTES_A_COLUMN * len(numbers)),
            skip_rows=self.first_row - 1,
            column_names=numbers,
            encoding=self.options.encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_if_blank,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()))
        row, last_cell = self.first_row, None
        try:
            with open_bytes(self.path) as file:
                for batch in pyarrow.csv.open_csv(file, reading, parsing, converting):
                    self._check_quotes(batch, row, warn)
                    self._check_for_header(batch, row)
                    row += len(batch)
                    last_cell = batch.columns[-1][-1].as_py() if len(batch) else last_cell
                    yield batch.select(self.stored)
            if last_cell is not None and self._ends_in_quote(last_cell):
                raise ValueError(f"row {row - 1:,} opens a quote that never closes")
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise wrong_encoding(self.options.encoding) from None
            cause = f"row {row:,} is longer than 1 MB, or opens a quote that never closes ({error})"
            for bad in uneven:
                cause = f"row {bad.number} has {bad.actual_columns} cells, but the "
                cause += (
                    f"{['first row', 'header'][self.has_header]} {len(numbers)}: {bad.text:.60}"
                )
            raise ValueError(cause) from None

    def _ends_in_quote(self, last_cell: str) -> bool:
        """PyArrow takes the end of a file that was cut short for a closing quote."""
        opened = ('"' + last_cell.replace('"', '""')).encode()
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - len(opened) - 1, 0))
            return file.read() in (self.separator.encode() + opened, b"\n" + opened)

    def _check_quotes(self, batch: pa.RecordBatch, row: int, warn: Warn) -> None:
        """A stray quote swallows the rows after it, up to the next quote, into one cell."""
        for column in batch.columns:
            text = column.buffers()[2].to_pybytes()
            if b"\n" not in text and b"\r" not in text:
                continue
            for at, cell in enumerate(column.to_pylist()):
                lines = cell.splitlines()
                if len(lines) < 2 or (self.separator not in cell and len(self.header) > 1):
                    continue
                widths = {line.count(self.separator) + 1 for line in lines[1:-1]}
                if len(lines) > 3 and widths == {len(self.header)} != {1}:
                    raise ValueError(
                        f"row {row + at:,} opens a quote that swallows {len(lines) - 1:,} rows; "
                        'write a quote that is part of a value as "" within quotes'
                    )
                warn("a quoted cell spans several lines; if a quote is stray, rows are lost")
                break

    def _check_for_header(self, batch: pa.RecordBatch, row: int) -> None:
        """Files pasted together may reuse episode ids, which would join unrelated episodes."""
        first, can_tell = self.stored[0], self.has_header and len(self.header) > 1
        if not can_tell or pc.index(batch[first], self.header[first]).as_py() < 0:
            return
        same = pc.ends_with(batch[0], self.header[0])  # a byte-order mark may precede it
        for column, name in zip(batch.columns[1:], self.header[1:], strict=True):
            same = pc.and_(same, pc.equal(column, name))
        if (at := pc.index(same, True).as_py()) >= 0:
            raise ValueError(f"row {row + at:,} repeats the header; give the files separately")
