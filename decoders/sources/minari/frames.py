"""The vectors or images of a large Minari dataset, which are read where they lie."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from decoders.data import streaming
from decoders.data.batches import leaves
from decoders.data.stored import Fetch, Stored, spans
from decoders.sources.logs import blaming
from decoders.sources.minari.folder import DAMAGE, FORMATS, MinariFiles, require_rows
from decoders.sources.minari.spaces import Leaf, Space
from decoders.support.files import Unchanged

# An episode's index in the dataset, its number of steps, and the ranges of rows to read from it.
Request = tuple[int, int, list[slice]]


def too_large(files: MinariFiles, space: Space) -> list[Leaf]:
    """The parts of the observations that stay unread: the wide ones, if they are too many."""
    wide = [leaf for leaf in leaves(space) if leaf.shape]
    size = sum(np.prod(leaf.shape, dtype=float) * leaf.dtype.itemsize for leaf in wide)
    return wide if size * (files.total_steps + files.total_episodes) > streaming.HELD_BYTES else []


@dataclass(frozen=True, eq=False)
class Frames:
    """The episodes at some `indices` of a dataset, which have so many steps each."""

    files: MinariFiles
    name: str
    indices: np.ndarray
    lengths: np.ndarray

    def of(self, leaf: Leaf) -> Stored:
        """One part of their observations."""
        return Stored.of([_Part(self, leaf, Unchanged(self.files.folder / "metadata.json"))])


@dataclass(frozen=True, eq=False)
class _Part:
    frames: Frames
    leaf: Leaf
    metadata: Unchanged
    is_shared = True

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.frames.lengths + 1))

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self.starts[-1]), *self.leaf.shape

    @cached_property
    def dtype(self) -> np.dtype:
        """That of the values as they are stored, which need not be that of their space."""
        return self.fetch(np.arange(1))().dtype

    def fetch(self, rows: np.ndarray) -> Fetch:
        self.metadata.check()
        frames, wanted = self.frames, dict[int, list[slice]]()
        for start, stop in spans(rows, self.starts):
            first = int(self.starts[episode := int(self.starts.searchsorted(start, "right")) - 1])
            wanted.setdefault(episode, []).append(slice(start - first, stop - first))
        requests = [(int(frames.indices[k]), int(frames.lengths[k]), wanted[k]) for k in wanted]
        return partial(_read, frames.files, frames.name, self.leaf, requests)


def _read(files: MinariFiles, name: str, leaf: Leaf, requests: list[Request]) -> np.ndarray:
    indices, parts = [index for index, *_ in requests], []
    with closing(FORMATS[files.format].read_episodes(files.folder, indices, [leaf])) as readers:
        for index, n_steps, ranges in requests:
            with blaming(f"{name}, episode {index}", *DAMAGE):
                read = next(readers)
                for rows in ranges:
                    values, n_rows = read(leaf, rows)
                    require_rows(leaf, n_rows, n_steps)
                    parts.append(leaf.checked(leaf.shaped(values)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
