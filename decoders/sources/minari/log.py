"""A Minari dataset as a source: its observations, actions, rewards and terminations alone."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from decoders.data.batches import Batch, apply, leaves
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.sources.logs import Log, Mapper, TooLong, blaming, merge_counts
from decoders.sources.minari.folder import DAMAGE, MinariFiles, spaces_of
from decoders.sources.minari.frames import Frames, too_large
from decoders.sources.minari.spaces import REWARDS, TERMINATIONS, Leaf, every_action, parse_space
from decoders.sources.options import Options
from decoders.support.checks import require_room
from decoders.support.progress import track

PART_EPISODES = 20_000
CHUNK_BYTES = 1 << 26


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
        self.name = name
        with blaming(name, *DAMAGE):
            self.files = files = MinariFiles(folder, spaces)
            keys = options.choose_keys
            self.observations = parse_space(files.observation_space, "observations", keys)
            self.actions = parse_space(files.action_space, "actions")
        n_episodes = files.total_episodes
        self.indices = range(n_episodes) if indices is None else indices
        if not len(self.indices):
            raise ValueError(f"no transitions in {name}: it has no episodes")
        is_whole = indices is None or np.array_equal(indices, np.arange(n_episodes))
        self.total_steps = files.total_steps if is_whole else None
        self.known_rows = self.total_steps or 0
        self.n_parts = -(-len(self.indices) // PART_EPISODES)
        self.has_measurements = any(
            x.shape or x.dtype.kind == "f" for x in leaves(self.observations)
        )

    @classmethod
    def of_dataset(cls, dataset: Any, options: Options) -> "MinariLog":
        """A `MinariDataset`, which may be a filtered or split view of its files."""
        folder, indices = Path(dataset.storage.data_path), np.asarray(dataset.episode_indices)
        return cls(folder, dataset.id, options, indices.tolist(), spaces_of(dataset))

    def first_observations(self) -> Batch:
        return next(self._chunks(self.indices)).observations

    def read(self, most_rows: int, lazy: bool) -> Episodes:
        parts, unread = [], too_large(self.files, self.observations) if lazy else []
        for part in self._chunks(self.indices, unread):
            parts.append(part)
            most_rows -= part.n_steps
            if most_rows < 0:
                raise TooLong
            with blaming(self.name):
                require_room((len(parts) - 1) * CHUNK_BYTES)
        episodes = parts[0] if len(parts) == 1 else Episodes.concatenate(parts)
        self._check_total(episodes.n_steps)
        frames = Frames(self.files, self.name, np.array(self.indices), episodes.lengths)
        observations = apply(
            lambda leaf, values: frames.of(leaf) if leaf in unread else values,
            self.observations,
            episodes.observations,
        )
        return replace(episodes, observations=observations, names=np.array(self.indices))

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        starts = range(0, len(self.indices), PART_EPISODES)
        parts = [self.indices[start : start + PART_EPISODES] for start in starts]
        counts = merge_counts(mapper(self._count_part, parts))
        self._check_total(counts.n_transitions)
        return counts, []

    def _count_part(self, indices: Sequence[int]) -> Counts:
        return merge_counts(map(Counts.from_episodes, self._chunks(indices)))

    def _check_total(self, n_steps: int) -> None:
        if self.total_steps not in (None, n_steps):
            stated = f"its metadata says {self.total_steps:,}"
            raise ValueError(f"{self.name}: it holds {n_steps:,} steps, but {stated}")

    def _chunks(self, indices: Sequence[int], unread: Sequence[Leaf] = ()) -> Iterator[Episodes]:
        """The `unread` parts of the observations are blank."""
        wanted = [TERMINATIONS, *leaves(self.observations), *leaves(self.actions)]
        stored = self.files.episodes(indices, [leaf for leaf in wanted if leaf not in unread])
        held: list[dict[Leaf, np.ndarray]] = []
        n_bytes = 0
        with closing(stored), blaming(self.name):
            for index in track(indices, "Reading") if unread else indices:
                try:
                    held.append(next(stored))
                except (ValueError, *DAMAGE):  # a `with` for each episode would slow reading
                    with blaming(f"{self.name}, episode {index}", *DAMAGE):
                        raise
                n_bytes += sum(array.nbytes for array in held[-1].values())
                if n_bytes >= CHUNK_BYTES:
                    yield self._join(held)
                    held, n_bytes = [], 0
            if held:
                yield self._join(held)

    def _join(self, held: list[dict[Leaf, np.ndarray]]) -> Episodes:
        arrays = {leaf: leaf.checked(np.concatenate([e[leaf] for e in held])) for leaf in held[0]}
        lengths = np.array([len(episode[REWARDS]) for episode in held])
        terminated = np.zeros(len(lengths), bool)
        terminated[lengths > 0] = arrays[TERMINATIONS][np.cumsum(lengths)[lengths > 0] - 1]
        blank = np.zeros(lengths.sum() + len(lengths), bool)
        return Episodes(
            apply(lambda leaf: arrays.get(leaf, blank), self.observations),
            lengths,
            apply(arrays.get, self.actions),
            arrays[REWARDS],
            terminated,
            every_action(self.actions),
        )
