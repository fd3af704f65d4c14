"""A Minari dataset, read straight from its files.

Minari's own loader is never called: it is slow, it splits long Arrow episodes, and it runs the
entry point that a dataset names when a space is missing.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.sources.logs import Log, Mapper, NamedEpisodes, TooLong, blaming, merge_counts
from decoders.sources.minari import arrow as minari_arrow
from decoders.sources.minari import hdf5 as minari_hdf5
from decoders.sources.minari.spaces import (
    REWARDS,
    TERMINATIONS,
    Leaf,
    assemble,
    every_action,
    leaves,
    parse_space,
)
from decoders.sources.options import Options
from decoders.support.checks import require_room

STORAGES = {"hdf5": minari_hdf5, "arrow": minari_arrow, "parquet": minari_arrow}
DAMAGE = (
    *(OSError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError),
    *(UnicodeError, json.JSONDecodeError, pa.ArrowException),
)
PART_EPISODES = 20_000
CHUNK_BYTES = 1 << 26


def data_folder(path: Path) -> Path | None:
    """Where a dataset's files are, if the path is a dataset, its data folder or its HDF5 file."""
    if path.name == minari_hdf5.FILE_NAME:
        return path.parent
    for folder in (path / "data", path):
        has_episodes = (folder / minari_hdf5.FILE_NAME).is_file() or (folder / "0").is_dir()
        if (folder / "metadata.json").is_file() and (has_episodes or folder.name == "data"):
            return folder
    return None


class MinariLog(Log):
    has_actions = has_rewards = True

    def __init__(
        self,
        folder: Path,
        name: str,
        options: Options,
        indices: Sequence[int] | None = None,
        spaces: dict[str, Any] | None = None,
    ) -> None:
        self.folder, self.name = folder.absolute(), name
        with blaming(name, *DAMAGE):
            metadata = _read_metadata(folder, spaces or {})
            self.format = metadata["data_format"]
            self.observations = parse_space(
                metadata["observation_space"], "observations", options.choose_keys
            )
            self.actions = parse_space(metadata["action_space"], "actions")
            if any(leaf.dtype.kind == "f" for leaf in leaves(self.actions)):
                raise ValueError("its actions are continuous (a Box space); they must be discrete")
            n_episodes, stored = metadata["total_episodes"], self._storage.count_episodes(folder)
            if stored != n_episodes:
                raise ValueError(
                    f"it holds {stored:,} episodes, but its metadata says {n_episodes:,}; "
                    "its recording may have been interrupted"
                )
        self.indices = range(n_episodes) if indices is None else indices
        if not len(self.indices):
            raise ValueError(f"no transitions in {name}: it has no episodes")
        is_whole = indices is None or np.array_equal(indices, np.arange(n_episodes))
        self.total_steps = metadata["total_steps"] if is_whole else None
        self.known_rows = self.total_steps or 0
        self.n_parts = -(-len(self.indices) // PART_EPISODES)
        self.has_measurements = any(
            leaf.shape or leaf.dtype.kind == "f" for leaf in leaves(self.observations)
        )

    @classmethod
    def of_dataset(cls, dataset: Any, options: Options) -> "MinariLog":
        """A `MinariDataset`, which may be a filtered or split view of its files."""
        from minari.serialization import serialize_space

        spaces = {
            "observation_space": lambda: serialize_space(dataset.observation_space),
            "action_space": lambda: serialize_space(dataset.action_space),
        }
        indices = np.asarray(dataset.episode_indices).tolist()
        return cls(Path(dataset.storage.data_path), dataset.id, options, indices, spaces)

    def first_observations(self) -> Batch:
        return next(self._chunks(self.indices)).observations

    def read(self, most_rows: int) -> Episodes:
        parts = []
        for part in self._chunks(self.indices):
            parts.append(part)
            most_rows -= part.n_steps
            if most_rows < 0:
                raise TooLong
            with blaming(self.name):
                require_room((len(parts) - 1) * CHUNK_BYTES)
        episodes = parts[0] if len(parts) == 1 else Episodes.concatenate(parts)
        self._check_total(episodes.n_steps)
        return NamedEpisodes.of(episodes, np.array(self.indices))

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        starts = range(0, len(self.indices), PART_EPISODES)
        parts = [self.indices[start : start + PART_EPISODES] for start in starts]
        counts = merge_counts(mapper(self._count_part, parts))
        self._check_total(counts.n_transitions)
        return counts, []

    @property
    def _storage(self) -> Any:
        return STORAGES[self.format]

    def _count_part(self, indices: Sequence[int]) -> Counts:
        return merge_counts(map(Counts.from_episodes, self._chunks(indices)))

    def _check_total(self, n_steps: int) -> None:
        if self.total_steps not in (None, n_steps):
            raise ValueError(
                f"{self.name}: it holds {n_steps:,} steps, "
                f"but its metadata says {self.total_steps:,}"
            )

    def _chunks(self, indices: Sequence[int]) -> Iterator[Episodes]:
        wanted = [REWARDS, TERMINATIONS, *leaves(self.observations), *leaves(self.actions)]
        stored = self._storage.read_episodes(self.folder, indices, wanted)
        held: list[list[np.ndarray]] = []
        n_bytes = 0
        with closing(stored), blaming(self.name):
            for index in indices:
                try:
                    held.append(_checked_episode(wanted, next(stored)))
                except (ValueError, *DAMAGE):  # a `with` for each episode would slow reading
                    with blaming(f"{self.name}, episode {index}", *DAMAGE):
                        raise
                n_bytes += sum(array.nbytes for array in held[-1])
                if n_bytes >= CHUNK_BYTES:
                    yield self._join(wanted, held)
                    held, n_bytes = [], 0
            if held:
                yield self._join(wanted, held)

    def _join(self, wanted: list[Leaf], held: list[list[np.ndarray]]) -> Episodes:
        columns = zip(wanted, zip(*held, strict=True), strict=True)
        arrays = {leaf: leaf.checked(np.concatenate(parts)) for leaf, parts in columns}
        lengths = np.array([len(episode[0]) for episode in held])
        terminated = np.zeros(len(lengths), bool)
        terminated[lengths > 0] = arrays[TERMINATIONS][np.cumsum(lengths)[lengths > 0] - 1]
        return Episodes(
            assemble(self.observations, arrays),
            lengths,
            assemble(self.actions, arrays),
            arrays[REWARDS],
            terminated,
            every_action(self.actions),
        )


def _checked_episode(wanted: list[Leaf], arrays: list[np.ndarray]) -> list[np.ndarray]:
    n_steps = len(arrays[0])
    for leaf, array in zip(wanted, arrays, strict=True):
        if len(array) != n_steps + leaf.extra_rows:
            raise ValueError(f"it has {n_steps:,} rewards but {len(array):,} {leaf.name}")
    return arrays


def _read_metadata(folder: Path, spaces: dict[str, Any]) -> dict[str, Any]:
    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its metadata.json is damaged ({error})") from error
    if not isinstance(metadata, dict):
        raise ValueError("its metadata.json is damaged (it is not an object)")
    for name in ("observation_space", "action_space"):
        if name not in metadata and name not in spaces:
            raise ValueError(
                f"its metadata has no {name}, and finding it would run code that the dataset "
                "names; if you trust it, pass the result of minari.load_dataset"
            )
        metadata[name] = metadata.get(name) or spaces[name]()
    for name in ("total_episodes", "total_steps"):
        if type(metadata.get(name)) is not int or metadata[name] < 0:
            raise ValueError(f"its metadata gives {name} as {metadata.get(name)!r}")
    if str(metadata.setdefault("data_format", "hdf5")) not in STORAGES:
        raise ValueError(f"its data format {metadata['data_format']!r} is unsupported")
    return metadata
