"""What a dataset's episodes hold besides their steps, which a copy keeps: seeds and infos."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import h5py
import minari
import numpy as np
import pyarrow as pa

from decoders.sources.minari.arrow import read_table
from decoders.sources.minari.hdf5 import require_sound
from decoders.support.inputs import MINARI_HDF5


class Extras(NamedTuple):
    """The seed and options of an episode's reset, and its infos, each by its HDF5 path."""

    reset: dict[str, Any]
    infos: dict[str, Any]


def read_extras(dataset: minari.MinariDataset) -> Iterator[Extras]:
    indices, path = dataset.episode_indices, dataset.storage.data_path / MINARI_HDF5
    if not path.exists():
        for index, notes in zip(
            indices, dataset.storage.get_episode_metadata(indices), strict=True
        ):
            table = read_table(path.parent / str(index), None, is_ordered=True)
            infos = table.select(["infos"] if "infos" in table.column_names else [])
            yield Extras(_of_reset(_flat(notes)), _arrow_infos(infos))
        return
    with h5py.File(path, "r") as file:
        for index in indices:
            group = file[f"episode_{index}"]
            yield Extras(_of_reset(group.attrs), _stored_infos(group))


def write_extras(group: h5py.Group, extras: Extras) -> None:
    """Add them to an episode. The infos that it already has stay."""
    group.attrs.update({name: _storable(value) for name, value in extras.reset.items()})
    group.update({name: _storable(v) for name, v in extras.infos.items() if name not in group})


def _of_reset(notes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: notes[name] for name in notes if name.split("/")[0] in ("seed", "options")}


def _stored_infos(episode: h5py.Group) -> dict[str, Any]:
    """Minari's reader would follow links into other files, and copy what it found there."""
    infos = {}

    def keep(name: str, node: Any) -> None:
        with suppress(ValueError):
            if isinstance(node, h5py.Dataset):
                require_sound(node.id, name, node.nbytes)
                infos[f"infos/{name}"] = node[()]

    is_own = isinstance(episode.get("infos", getlink=True), h5py.HardLink)
    if is_own and isinstance(episode["infos"], h5py.Group):
        episode["infos"].visititems(keep)
    return infos


def _arrow_infos(table: pa.Table) -> dict[str, np.ndarray]:
    """Minari's reader fails on infos that were given as one array of numbers."""
    infos: dict[str, Any] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_struct(field.type):
            infos[field.name] = _arrow_infos(pa.Table.from_struct_array(column.combine_chunks()))
        else:
            with suppress(ValueError):  # values of different shapes have no place in HDF5
                values = np.stack(list(column.to_numpy()))
                if (shape := (field.metadata or {}).get(b"shape")) is not None:
                    values = values.reshape(len(values), *map(int, filter(None, shape.split(b","))))
                infos[field.name] = values
    return _flat(infos)


def _flat(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}/{name}": part for name, part in _flat(value).items()}
        elif value is not None:
            flat[key] = value
    return flat


def _storable(value: Any) -> np.ndarray:
    array = np.asarray(value)
    is_text = array.dtype.kind in "OU" and not array.dtype.metadata
    return array.astype(object).astype(h5py.string_dtype()) if is_text else array
