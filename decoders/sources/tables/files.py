"""What every table offers, in a file or in memory: its columns, as a stream of Arrow arrays."""

import lzma
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from decoders.data.stored import Piece
from decoders.sources.options import Options, spelled
from decoders.sources.tables import columns
from decoders.sources.tables.roles import Layout, layout_of, name_of, positions
from decoders.support.inputs import suffixes

CHUNK_NUMBERS = 1 << 23  # of observations, which bound the rows of a chunk of images

Columns = dict[int, Any]  # Arrow arrays, chunked or not, by position
Warn = Callable[[str], None]  # readers may run on other machines, where a warning would stay


class TableFile(ABC):
    """A table, whose columns `with_roles` matches to their roles.

    Attributes:
        names: The names of all its columns.
        partition: The columns that its path gives and not its rows, and their one value.
        words: The names of the columns among several of one role that hold words, not numbers.
        first_row: The number by which a user knows its first row of data.
        damage: What libraries raise if it is broken.
    """

    name: str
    options: Options
    names: list[str]
    layout: Layout
    partition: dict[int, str]
    words: frozenset[str] = frozenset()
    first_row = 1
    known_rows = 0
    damage: tuple[type[Exception], ...] = (OSError, EOFError, UnicodeError, pa.ArrowException)

    def with_roles(self, options: Options, partition: dict[str, str]) -> Self:
        partition = {name: value for name, value in partition.items() if name not in self.names}
        self.partition = dict(enumerate(partition.values(), len(self.names)))
        self.names = [*self.names, *partition]
        self.options, self.layout = options, layout_of(self.names, options)
        if not self.layout.keys() & {"time", "next_observation"} and options.sequences is None:
            for role, at in self.layout.items():
                if role != "episode" and self.partition.keys() & positions({role: at}):
                    raise ValueError(
                        f"folders that are split by {role} lose the order of the rows; name a "
                        f"column with {spelled('time')} or {spelled('next_observation')}"
                    )
        self.inspect()
        several = positions({role: at for role, at in self.layout.items() if isinstance(at, list)})
        if several and options.sequences is None:
            first = next(self.read(self.parts(1000)[0][1], 1000, lambda _: None), {})
            heads = {
                self.names[at]: columns.plain(first[at][:1000]) for at in first.keys() & several
            }
            self.words = frozenset(n for n in heads if columns.are_words(heads[n], options.missing))
        return self

    def name_of(self, role: str) -> str:
        return name_of(role, self.layout, self.names)

    def inspect(self) -> None:  # noqa: B027
        """Do what has to wait until the roles are known."""

    @property
    def stored(self) -> list[int]:
        """The columns to read. There is at least one, to tell the number of rows."""
        return [at for at in positions(self.layout) if at not in self.partition] or [0]

    def parts(self, n_rows: int) -> list[tuple[int, Any]]:
        """Parts that can be read separately: how many rows precede each, and what to read."""
        return [(0, None)]

    @abstractmethod
    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        """The `stored` columns, about `n_rows` rows at a time."""

    def in_place(self, at: int) -> Piece | np.ndarray | None:
        """Where the rows of a column seem to lie as a plain array, if anywhere."""
        return None

    def _by_position(self, table: pa.Table) -> Columns:
        return {at: table[self.names[at]] for at in self.stored}


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    compression = suffixes(path.name)[1]
    try:
        with lzma.open(path) if compression == "xz" else pa.input_stream(path, compression) as file:
            yield file
    except lzma.LZMAError as error:
        raise OSError(error) from error


def wrong_encoding(encoding: str) -> ValueError:
    advice = f"save it as UTF-8, or name its encoding with {spelled('encoding')}"
    return ValueError(f"it is not {encoding} text; {advice}")
