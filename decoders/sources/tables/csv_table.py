"""CSV and TSV files as people save them, compressed or not. PyArrow parses them."""

import codecs
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from warnings import warn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from decoders.sources.options import Options, positions, spelled
from decoders.sources.tables.files import CHUNK_BYTES, TableFile, open_bytes, suffixes
from decoders.support.limits import require_at_most

SEPARATORS = ",\t;|"
HEADER_LINES = 30  # how far down a header may be
LONGEST_ROW = 1 << 20
MAX_COLUMNS = 20_000


class CsvTable(TableFile):
    """Every cell is read as text, so that NA, null and 007 stay as they were typed."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.name, self.encoding = path.absolute(), str(path), options.encoding
        lines = self._first_lines()
        separators = "\t" + SEPARATORS if suffixes(path.name)[0] == ".tsv" else SEPARATORS
        candidates = [
            (number, separator, _split(line, separator))
            for number, line in enumerate(lines, 1)
            for separator in separators
            if line.strip()
        ]
        if not candidates:
            raise ValueError("the file is empty")
        # The header is the first line, under any title, that names the most roles.
        number, self.separator, self.names = max(
            candidates, key=lambda found: (options.roles_among(found[2]), -found[0], len(found[2]))
        )
        self.first_row = number + 1
        self.is_padded = f"{self.separator} " in lines[number - 1]
        self.layout = options.layout(self.names)

    def _first_lines(self) -> list[str]:
        with open_bytes(self.path) as file:
            head = file.read(LONGEST_ROW)
        try:
            "a".encode(self.encoding)  # refuses codecs that are not for text
            text = codecs.getincrementaldecoder(self.encoding)().decode(head)
        except LookupError:
            raise ValueError(f"there is no text encoding {self.encoding!r}") from None
        except UnicodeError as error:
            raise self._wrong_encoding(
                head[: getattr(error, "start", 0)].count(b"\n") + 1
            ) from None
        return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=HEADER_LINES)[
            :HEADER_LINES
        ]

    def _wrong_encoding(self, row: int | str) -> ValueError:
        advice = f"save it as UTF-8, or name its encoding with {spelled('encoding')}"
        return ValueError(f"row {row} is not {self.encoding} text; {advice}")

    def read(self, part: Any, n_rows: int) -> Iterator[dict[int, pa.ChunkedArray]]:
        held: list[pa.RecordBatch] = []
        waiting = n_bytes = 0
        for batch in self._batches():
            held.append(batch)
            waiting, n_bytes = waiting + len(batch), n_bytes + batch.get_total_buffer_size()
            if waiting >= n_rows or n_bytes >= CHUNK_BYTES:
                yield self._columns(held)
                held, waiting, n_bytes = [], 0, 0
        if waiting:
            yield self._columns(held)

    def _columns(self, held: list[pa.RecordBatch]) -> dict[int, pa.ChunkedArray]:
        columns = pa.Table.from_batches(held).columns
        if self.is_padded:
            columns = [pc.utf8_trim(column, " ") for column in columns]
        return dict(zip(positions(self.layout), columns, strict=True))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        numbers = [str(at) for at in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or errors would not know their row
            block_size=LONGEST_ROW,
            skip_rows=self.first_row - 1,
            column_names=numbers,
            encoding=self.encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()))
        row, last_cell = self.first_row, None
        try:
            with open_bytes(self.path) as file:
                for batch in pyarrow.csv.open_csv(file, reading, parsing, converting):
                    self._check_quotes(batch, row)
                    self._check_for_header(batch, row)
                    row += len(batch)
                    last_cell = batch.columns[-1][-1].as_py() if len(batch) else last_cell
                    yield batch.select(positions(self.layout))
            if last_cell is not None and self._ends_in_quote(last_cell):
                raise ValueError(f"row {row - 1:,} opens a quote that never closes")
        except UnicodeError:
            raise self._wrong_encoding(f"{row:,} or a later one") from None
        except pa.ArrowInvalid as error:
            if not re.search("Empty CSV file|Could not skip initial", str(error)):
                raise self._explained(str(error), row) from None

    def _ends_in_quote(self, last_cell: str) -> bool:
        """PyArrow takes the end of a file that was cut short for a closing quote."""
        opened = ('"' + last_cell.replace('"', '""')).encode()
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - len(opened) - 1, 0))
            return file.read() in (self.separator.encode() + opened, b"\n" + opened)

    def _explained(self, error: str, row: int) -> ValueError:
        if found := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.{0,60})", error):
            row_text, expected, got, text = found.groups()
            return ValueError(
                f"row {row_text} has {got} cells, but the header {expected}: {text!r}"
            )
        if found := re.search(r"Row #(\d+).*invalid UTF8", error):
            return self._wrong_encoding(found[1])
        if "straddl" in error:
            return ValueError(
                f"row {row:,} is longer than 1 MB, or opens a quote that never closes"
            )
        return ValueError(error)

    def _check_quotes(self, batch: pa.RecordBatch, row: int) -> None:
        """A stray quote swallows the rows after it, up to the next quote, into one cell."""
        for column in batch.columns:
            text = column.buffers()[2].to_pybytes()
            if b"\n" not in text and b"\r" not in text:
                continue
            for at, cell in enumerate(column.to_pylist()):
                lines = cell.splitlines()
                if len(lines) < 2 or (self.separator not in cell and len(self.names) > 1):
                    continue
                widths = {line.count(self.separator) + 1 for line in lines[1:-1]}
                if len(lines) > 3 and widths == {len(self.names)} != {1}:
                    raise ValueError(
                        f"row {row + at:,} opens a quote that swallows {len(lines) - 1:,} rows; "
                        'write a quote that is part of a value as "" within quotes'
                    )
                message = "a quoted cell spans several lines; if a quote is stray, rows are lost"
                warn(f"{self.name}: {message}", stacklevel=2)
                break

    def _check_for_header(self, batch: pa.RecordBatch, row: int) -> None:
        """Files pasted together may reuse episode ids, which would join unrelated episodes."""
        first = positions(self.layout)[0]
        if len(self.names) == 1 or pc.index(batch[first], self.names[first]).as_py() < 0:
            return
        same = pc.ends_with(batch[0], self.names[0])  # a byte-order mark may precede it
        for column, name in zip(batch.columns[1:], self.names[1:], strict=True):
            same = pc.and_(same, pc.equal(column, name))
        if (at := pc.index(same, True).as_py()) >= 0:
            raise ValueError(f"row {row + at:,} repeats the header; give the files separately")


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    require_at_most(len(cells), MAX_COLUMNS, "columns")
    return cells
