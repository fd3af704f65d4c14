"""The data folder of a Minari dataset: its metadata, and its episodes in any format."""

import json
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from decoders.sources.minari import arrow, hdf5
from decoders.sources.minari.spaces import EVERY_ROW, REWARDS, Leaf

FORMATS: dict[str, Any] = {"hdf5": hdf5, "arrow": arrow, "parquet": arrow}
# What the libraries raise for a broken file.
DAMAGE = (
    *(OSError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError),
    *(UnicodeError, SyntaxError, json.JSONDecodeError, pa.ArrowException),
)
Spaces = dict[str, Callable[[], Any]]


def spaces_of(dataset: Any) -> Spaces:
    """Ways to get the JSON of a `MinariDataset`'s spaces, should its metadata lack them."""
    from minari.serialization import serialize_space

    return {
        "observation_space": lambda: serialize_space(dataset.observation_space),
        "action_space": lambda: serialize_space(dataset.action_space),
    }


class MinariFiles:
    """Errors do not name the dataset or the episode, which is left to the caller."""

    def __init__(self, folder: Path, spaces: Spaces | None = None) -> None:
        metadata = _read_metadata(folder, spaces or {})
        self.folder, self.format = folder.absolute(), metadata["data_format"]
        self.observation_space: str = metadata["observation_space"]
        self.action_space: str = metadata["action_space"]
        self.total_episodes: int = metadata["total_episodes"]
        self.total_steps: int = metadata["total_steps"]
        if (stored := FORMATS[self.format].count_episodes(folder)) != self.total_episodes:
            raise ValueError(
                f"it holds {stored:,} episodes, but its metadata says {self.total_episodes:,}; "
                "its recording may have been interrupted"
            )

    def episodes(
        self, indices: Sequence[int], leaves: Sequence[Leaf]
    ) -> Generator[dict[Leaf, Any], None, None]:
        """Each episode's arrays: of `REWARDS`, and of each leaf but optional ones it lacks."""
        wanted = [REWARDS, *leaves]
        with closing(FORMATS[self.format].read_episodes(self.folder, indices, wanted)) as stored:
            for read in stored:
                episode: dict[Leaf, Any] = {}
                for leaf in wanted:
                    try:
                        array = leaf.shaped(read(leaf, EVERY_ROW)[0])
                        require_rows(leaf, len(array), len(episode.get(REWARDS, array)))
                        episode[leaf] = array
                    except ValueError:
                        if not leaf.is_optional:
                            raise
                yield episode


def require_rows(leaf: Leaf, n_rows: int, n_steps: int) -> None:
    if n_rows != n_steps + leaf.extra_rows:
        raise ValueError(f"it has {n_steps:,} rewards but {n_rows:,} {leaf.name}")


def _read_metadata(folder: Path, spaces: Spaces) -> dict[str, Any]:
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
    if str(metadata.setdefault("data_format", "hdf5")) not in FORMATS:
        raise ValueError(f"its data format {metadata['data_format']!r} is unsupported")
    return metadata
