"""Write rollouts as a Minari dataset in HDF5.

Minari makes the folder and its metadata. The episodes go through h5py's low-level calls, because
the cost of a dataset lies in its many small arrays, and these calls are several times quicker.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from h5py import h5a, h5d, h5g, h5p, h5s, h5t
from minari.dataset.minari_storage import MinariStorage

from bmdp_gym.recording.storage.describing import stored_space
from bmdp_gym.recording.storage.extras import Extras, write_extras
from bmdp_gym.recording.storage.store import staged
from bmdp_gym.simulation import Rollouts
from bmdp_gym.support.specs import plain
from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.stored import Stored
from decoders.support.inputs import MINARI_HDF5
from decoders.support.progress import track

FORMAT = 1

# Writes the part of a batch that belongs to one episode into an HDF5 group.
Writer = Callable[[h5g.GroupID, int], None]


def write_rollouts(
    rollouts: Rollouts | Iterable[Rollouts],
    dataset_id: str,
    *,
    n_episodes: int | None = None,
    env_spec: EnvSpec | None = None,
    provenance: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    extras: Iterable[Extras] = (),
    overwrite: bool = False,
) -> minari.MinariDataset:
    """Write rollouts, or parts that hold `n_episodes` together, each as soon as it comes.

    `metadata` holds Minari's own fields, and `provenance` goes under the key `bmdp_gym`.
    """
    if isinstance(rollouts, Rollouts):
        n_episodes, rollouts = len(rollouts.lengths), [rollouts]
    fields = {
        **{key: value for key, value in (metadata or {}).items() if value is not None},
        "dataset_id": dataset_id,
        "minari_version": minari.__version__,
        "total_episodes": 0,
        "total_steps": 0,
        "bmdp_gym": plain({**(provenance or {}), "format": FORMAT}),
    }
    if env_spec is not None and "bmdp_gym" in env_spec.to_json():
        fields.setdefault("requirements", ["bmdp-gym"])
    spaces: list[gym.Space] = []
    texts: list[Batch] = []

    def episodes_of(part: Rollouts) -> Iterator[Writer]:
        spaces[:] = part.observation_space, part.action_space
        texts.append(batches.apply(distinct_texts, (part.observations, part.actions)))
        fields["total_episodes"] += len(part.lengths)
        fields["total_steps"] += int(part.lengths.sum())
        return writers_of(part)

    with staged(dataset_id, overwrite) as folder:
        writers = chain.from_iterable(map(episodes_of, rollouts))
        write_episodes(track(writers, "Writing", n_episodes), folder / MINARI_HDF5, extras)
        seen, taken = map(stored_space, spaces, batches.concatenate(texts))
        # JPEG, Minari's default for images, would merge frames that differ.
        storage = MinariStorage.new(folder / "data", seen, taken, env_spec, jpeg_encoding=False)
        (folder / MINARI_HDF5).replace(folder / "data" / MINARI_HDF5)
        storage.update_metadata(fields | {"dataset_size": storage.get_size()})
    return minari.load_dataset(dataset_id)


def distinct_texts(values: np.ndarray) -> np.ndarray:
    """All that `stored_space` needs of an array."""
    return np.array(list(set(values)) if values.dtype == object else [], dtype=object)


def infos_of(rollouts: Rollouts) -> dict[str, np.ndarray]:
    """Arrays with a row for each observation. A step's flag goes with the observation after it."""
    infos = {} if rollouts.latent_states is None else {"latent_state": rollouts.latent_states}
    if rollouts.touched is not None:
        first_steps = np.cumsum(rollouts.lengths) - rollouts.lengths
        infos["corrupted_observation"] = rollouts.touched.observations
        infos["corrupted_action"] = np.insert(rollouts.touched.actions, first_steps, False)
        if rollouts.touched.rewards.any():
            infos["corrupted_reward"] = np.insert(rollouts.touched.rewards, first_steps, False)
    return infos


def write_episodes(writers: Iterable[Writer], path: Path, extras: Iterable[Extras]) -> None:
    # The layout of HDF5 1.8 keeps small groups compact, and every current reader knows it.
    with h5py.File(path, "w", libver=("v108", "v108")) as file:
        for episode, write in enumerate(writers):
            write(h5g.create(file.id, b"episode_%d" % episode), episode)
        for episode, own in enumerate(extras):
            write_extras(file[f"episode_{episode}"], own)


def writers_of(rollouts: Rollouts) -> Iterator[Writer]:
    """For each episode, what writes it under the number that it has in the dataset."""
    lengths = rollouts.lengths
    steps = np.concatenate([[0], np.cumsum(lengths)]).tolist()
    rows = np.concatenate([[0], np.cumsum(lengths + 1)]).tolist()

    def at_last_steps(flags: np.ndarray) -> np.ndarray:
        spread = np.zeros(steps[-1], dtype=bool)
        spread[np.cumsum(lengths)[flags & (lengths > 0)] - 1] = True
        return spread

    writers = [
        writer_of("observations", rollouts.observations, rows),
        writer_of("actions", rollouts.actions, steps),
        writer_of("rewards", rollouts.rewards, steps),
        writer_of("terminations", at_last_steps(rollouts.terminated), steps),
        writer_of("truncations", at_last_steps(rollouts.truncated), steps),
        writer_of("infos", infos_of(rollouts), rows),
    ]
    scalar = h5s.create(h5s.SCALAR)

    def write(episode: int, group: h5g.GroupID, number: int) -> None:
        for name, value in ((b"id", number), (b"total_steps", lengths[episode])):
            attribute = h5a.create(group, name, h5t.NATIVE_INT64, scalar)
            attribute.write(np.array(value, dtype=np.int64), h5t.NATIVE_INT64)
        for write_part in writers:
            write_part(group, episode)

    return (partial(write, episode) for episode in range(len(lengths)))


def writer_of(name: str, batch: Batch, bounds: list[int]) -> Writer:
    """Episode i owns the rows from `bounds[i]` up to `bounds[i + 1]`."""
    if isinstance(batch, tuple):
        batch = {f"_index_{index}": part for index, part in enumerate(batch)}
    if isinstance(batch, Stored):
        return partial(write_stored, name, batch, bounds)
    if not isinstance(batch, dict):
        return array_writer(name.encode(), np.ascontiguousarray(batch), bounds)
    writers = [writer_of(key, part, bounds) for key, part in batch.items()]

    def write(parent: h5g.GroupID, episode: int) -> None:
        group = h5g.create(parent, name.encode())
        for write_part in writers:
            write_part(group, episode)

    return write


def write_stored(
    name: str, array: Stored, bounds: list[int], group: h5g.GroupID, episode: int
) -> None:
    own, copy = array.view(slice(bounds[episode], bounds[episode + 1])), None
    for rows in streaming.slices(own):
        values = own[rows]
        if copy is None:
            copy = h5py.Group(group).create_dataset(name, own.shape, values.dtype)
        copy[rows] = values


def array_writer(name: bytes, array: np.ndarray, bounds: list[int]) -> Writer:
    dtype = h5py.string_dtype() if array.dtype == object else array.dtype
    in_file, in_memory = h5t.py_create(dtype, logical=True), h5t.py_create(dtype)
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    shapes: dict[int, h5s.SpaceID] = {}

    def write(group: h5g.GroupID, episode: int) -> None:
        part = array[bounds[episode] : bounds[episode + 1]]
        if len(part) not in shapes:
            shapes[len(part)] = h5s.create_simple(part.shape)
        dataset = h5d.create(group, name, in_file, shapes[len(part)], properties)
        dataset.write(h5s.ALL, h5s.ALL, part, in_memory)

    return write
