"""Minari's Arrow and Parquet files: a folder an episode, with a padded last row."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from warnings import warn

import numpy as np
import pyarrow as pa
from pyarrow import types

from decoders.sources.minari.spaces import EpisodeReader, Leaf
from decoders.sources.tables import cells

# Minari writes a longer episode in blocks of this many rows. Before 0.6, not always in order.
BLOCK_ROWS = 32_768


def count_episodes(folder: Path) -> int:
    return sum(path.name.isdigit() for path in folder.iterdir())


def read_episodes(
    folder: Path, indices: Sequence[int], leaves: Sequence[Leaf]
) -> Iterator[EpisodeReader]:
    columns = sorted({str(leaf.path[0]) for leaf in leaves})
    version = json.loads((folder / "metadata.json").read_bytes()).get("minari_version")
    is_ordered = [int(number) for number in re.findall(r"\d+", str(version))] >= [0, 6]
    for index in indices:
        yield partial(_array, read_table(folder / str(index), columns, is_ordered))


def read_table(folder: Path, columns: list[str] | None, is_ordered: bool) -> pa.Table:
    files = list(folder.glob("part-*"))
    if len(files) != 1 or not (folder / "metadata.json").is_file():
        raise ValueError("its folder must hold one part file and metadata.json")
    if files[0].suffix == ".parquet":
        from pyarrow.parquet import ParquetFile

        with ParquetFile(files[0]) as file:
            table = file.read(columns, use_threads=False)
            blocks = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
    else:
        with pa.OSFile(str(files[0])) as file:
            table = pa.ipc.open_file(file).read_all()
        blocks = [len(block) for block in table.to_batches()]
    table.validate(full=True)

    steps = json.loads((folder / "metadata.json").read_bytes()).get("total_steps", len(table) - 1)
    if steps != len(table) - 1:
        raise ValueError(f"it has {len(table) - 1:,} steps, but its metadata says {steps}")
    if blocks and blocks[-1] == BLOCK_ROWS and min(blocks) < BLOCK_ROWS:
        if len(blocks) > 2:
            raise ValueError("Minari wrote its rows out of order; record it again as HDF5")
        table = pa.concat_tables([table[blocks[0] :], table[: blocks[0]]])  # the short one is last
    if blocks.count(BLOCK_ROWS) > 1 and not is_ordered:
        warn("Minari before 0.6 may write very long Arrow episodes out of order", stacklevel=2)
    return table


def _array(table: pa.Table, leaf: Leaf, rows: slice) -> tuple[np.ndarray, int]:
    n_rows = max(len(table) - 1 + leaf.extra_rows, 0)
    try:
        column = table[leaf.path[0]][:n_rows][rows].combine_chunks()
        for key in leaf.path[1:]:
            column = column.field(str(key))
    except (KeyError, AttributeError):
        raise ValueError(f"{leaf.name} is missing") from None
    if leaf.may_be_jpeg and types.is_binary(column.type):
        return leaf.from_jpeg(column.to_pylist()), n_rows
    try:
        values = cells.to_batch(column) if len(column) else np.empty((0, *leaf.shape), leaf.dtype)
    except cells.BadCell as error:
        raise ValueError(f"{leaf.name} {error.args[1]}") from None
    if column.null_count or not isinstance(values, np.ndarray):
        raise ValueError(f"{leaf.name} has missing values, or the wrong type {column.type}")
    return values, n_rows
