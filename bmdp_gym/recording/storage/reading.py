"""Read a Minari dataset along with whatever truth it holds. Decoders use `decoders.read`."""

from typing import Any

import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

from bmdp_gym.emissions import Contexts, Emission
from bmdp_gym.envs import BlockEnv
from bmdp_gym.envs.registry import ENTRY_POINT
from bmdp_gym.recording.storage.writing import FORMAT
from bmdp_gym.simulation import Rollouts, Touched
from bmdp_gym.wrappers import BlockObservation, wrapper_emission
from decoders.data.batches import apply, leaves
from decoders.data.streaming import held
from decoders.sources.minari.folder import DAMAGE as BROKEN
from decoders.sources.minari.folder import MinariFiles, spaces_of
from decoders.sources.minari.frames import Frames, too_large
from decoders.sources.minari.spaces import REWARDS, TERMINATIONS, Leaf, parse_space
from decoders.support.progress import track

Episode = dict[Leaf, np.ndarray]

DAMAGE = (ValueError, AssertionError, *BROKEN)  # Minari checks with `assert`
TRUNCATIONS = Leaf(("truncations",), (), np.dtype(bool))
STATES, *MARKS = (
    Leaf(("infos", name), (), np.dtype(np.int64), is_optional=True)
    for name in ("latent_state", "corrupted_observation", "corrupted_action", "corrupted_reward")
)
BLOCK_WRAPPER = f"{BlockObservation.__module__}:{BlockObservation.__name__}"


def open_dataset(source: minari.MinariDataset | str) -> minari.MinariDataset:
    """Load a dataset by id, unless Minari would run its environment's code to do so."""
    if isinstance(source, minari.MinariDataset):
        return source
    if not isinstance(source, str):
        raise ValueError(f"expected a Minari dataset or its id, not {type(source).__name__}")
    folder = get_dataset_path(source) / "data"
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no Minari dataset {source} in {get_dataset_path()}")
    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        if "observation_space" in metadata and "action_space" in metadata:
            return minari.MinariDataset(folder)
    except DAMAGE as error:
        raise damaged(source, error) from None
    raise ValueError(
        f"the metadata of {source} lacks a space, and finding it would run code that the dataset "
        "names; if you trust it, pass the result of minari.load_dataset"
    )


def damaged(dataset_id: str, cause: object) -> ValueError:
    return ValueError(f"the dataset {dataset_id} is damaged: {cause}")


def provenance_of(dataset: minari.MinariDataset) -> dict[str, Any]:
    """How this package made a dataset. Any other dataset has an empty list of corruptions."""
    provenance = dataset.storage.metadata.get("bmdp_gym", {})
    if not isinstance(provenance, dict) or not isinstance(provenance.get("corruptions", []), list):
        raise damaged(dataset.id, "its metadata under bmdp_gym has the wrong form")
    if provenance.get("format", FORMAT) != FORMAT:
        raise ValueError(
            f"{dataset.id} has format {provenance['format']!r}, and this release reads {FORMAT}"
        )
    return {"corruptions": []} | provenance


def read_rollouts(source: minari.MinariDataset | str) -> Rollouts:
    """The episodes of a dataset, with the true states and marks of corruption if it has them.

    The frames of a large one stay on disk.
    """
    dataset = open_dataset(source)
    if not len(dataset):
        raise ValueError(f"no transitions: the dataset {dataset.id} has no episodes")
    try:
        files = MinariFiles(dataset.storage.data_path, spaces_of(dataset))
        seen = parse_space(files.observation_space, "observations")
        taken = parse_space(files.action_space, "actions")
        unread = too_large(files, seen)
        values = [leaf for leaf in leaves((seen, taken)) if leaf not in unread]
        indices = np.asarray(dataset.episode_indices).tolist()
        stored = files.episodes(indices, [*values, TERMINATIONS, TRUNCATIONS, STATES, *MARKS])
        episodes = list(track(stored, "Reading", len(indices)))
    except DAMAGE as error:
        raise damaged(dataset.id, error) from None
    lengths = np.array([len(episode[REWARDS]) for episode in episodes])
    if indices == list(range(files.total_episodes)) and lengths.sum() != files.total_steps:
        raise damaged(dataset.id, "the lengths of its arrays do not agree with its metadata")
    arrays: dict[Leaf, Any]
    arrays = {leaf: np.concatenate([e[leaf] for e in episodes]) for leaf in (REWARDS, *values)}
    frames = Frames(files, dataset.id, np.array(indices), lengths)
    arrays |= {leaf: frames.of(leaf) for leaf in unread}
    observations, touched = held(apply(arrays.get, seen)), marks_of(episodes, lengths)
    states, emission = truth_of(dataset, observations, stored_states(episodes), touched)
    return Rollouts(
        observations=observations,
        lengths=lengths,
        actions=apply(arrays.get, taken),
        rewards=arrays[REWARDS],
        terminated=np.array([episode[TERMINATIONS][-1:].any() for episode in episodes]),
        truncated=np.array([episode[TRUNCATIONS][-1:].any() for episode in episodes]),
        observation_space=dataset.observation_space,
        action_space=dataset.action_space,
        latent_states=states,
        emission=emission,
        touched=touched,
    )


def stored_states(episodes: list[Episode]) -> np.ndarray | None:
    if not all(STATES in episode and episode[STATES].dtype.kind in "iub" for episode in episodes):
        return None
    return np.concatenate([episode[STATES] for episode in episodes]).astype(np.int64, copy=False)


def marks_of(episodes: list[Episode], lengths: np.ndarray) -> Touched | None:
    # A combined dataset may hold clean episodes, which have no marks, among corrupted ones.
    clean = [np.zeros(length + 1, bool) for length in lengths]
    observations, actions, rewards = (
        np.concatenate([e.get(mark, none) for e, none in zip(episodes, clean, strict=True)]) > 0
        for mark in MARKS
    )
    firsts = np.cumsum(lengths + 1) - (lengths + 1)
    changed = np.logical_or.reduceat(observations | actions | rewards, firsts)
    of_steps = (np.delete(flags, firsts) for flags in (actions, rewards))
    return Touched(changed, observations, *of_steps) if changed.any() else None


def truth_of(
    dataset: minari.MinariDataset,
    observations: Any,
    states: np.ndarray | None,
    touched: Touched | None,
) -> tuple[np.ndarray | None, Emission | None]:
    """The true states and the emission, each kept only if it fits the data."""
    emission = emission_of_spec(dataset.env_spec)
    if emission is None or emission.space() != dataset.observation_space:
        return states, None
    if isinstance(emission, Contexts):
        if observations.min() < 0 or observations.max() >= len(emission.decoding):
            raise damaged(dataset.id, "it has observations outside its space")
        decoded = emission.decoding[observations]
        states = decoded if states is None else states
        if not np.all((decoded == states) | (touched is not None and touched.observations)):
            return states, None
    if states is None or states.min() < 0 or states.max() >= emission.n_states:
        return states, None
    return states, emission


def emission_of_spec(spec: EnvSpec | None) -> Emission | None:
    """Rebuild an emission of this package from its keywords. Nothing that a spec names is run."""
    if spec is None:
        return None
    try:
        if spec.additional_wrappers:
            outermost = spec.additional_wrappers[-1]
            if outermost.entry_point == BLOCK_WRAPPER:
                return wrapper_emission(**(outermost.kwargs or {}))
        elif spec.entry_point == ENTRY_POINT:
            return BlockEnv(**spec.kwargs).model.emission
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot rebuild the dataset's environment {spec.id}: {error}") from None
    return None
