"""Minari's Arrow and Parquet files: a folder an episode, with a padded last row."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from warnings import warn

import numpy as np
import pyarrow as pa

from decoders.sources.minari.spaces import Leaf
from decoders.sources.tables.cells import BadCell, to_batch

# Minari writes a longer episode in blocks of this many rows, and not always in order.
BLOCK_ROWS = 32_768


def count_episodes(folder: Path) -> int:
    return sum(path.name.isdigit() for path in folder.iterdir())


def read_episodes(
    folder: Path, indices: Sequence[int], leaves: Sequence[Leaf]
) -> Iterator[list[np.ndarray]]:
    """For each episode, the stored array of each leaf."""
    columns = sorted({str(leaf.path[0]) for leaf in leaves})
    for index in indices:
        table = _read_table(folder / str(index), columns)
        yield [leaf.shaped(_array(table, leaf)) for leaf in leaves]


def _read_table(folder: Path, columns: list[str]) -> pa.Table:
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
            table = pa.ipc.open_file(file).read_all().select(columns)
        blocks = [len(block) for block in table.to_batches()]
    table.validate(full=True)

    steps = json.loads((folder / "metadata.json").read_bytes()).get("total_steps", len(table) - 1)
    if steps != len(table) - 1:
        raise ValueError(f"it has {len(table) - 1:,} steps, but its metadata says {steps}")
    if blocks and blocks[-1] == BLOCK_ROWS and min(blocks) < BLOCK_ROWS:
        raise ValueError("Minari wrote its rows out of order; record such long episodes as HDF5")
    if blocks.count(BLOCK_ROWS) > 1:
        warn(
            f"Minari may have written episodes of {2 * BLOCK_ROWS:,} steps or more out of order, "
            "which cannot be checked; record them as HDF5",
            stacklevel=2,
        )
    return table


def _array(table: pa.Table, leaf: Leaf) -> np.ndarray:
    column = table[leaf.path[0]].combine_chunks()
    if not leaf.extra_rows:
        column = column[:-1]
    for key in leaf.path[1:]:
        column = column.field(str(key))
    if leaf.may_be_jpeg and pa.types.is_binary(column.type):
        return leaf.from_jpeg(column.to_pylist())
    try:
        return to_batch(column)
    except BadCell as error:
        raise ValueError(f"{leaf.name} {error.args[1]}") from None
