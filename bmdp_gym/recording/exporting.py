"""Store a decoded copy of any source as a Minari dataset, for offline-RL libraries."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

import decoders
from bmdp_gym.recording.datasets import INHERITED
from bmdp_gym.simulation import Rollouts
from bmdp_gym.support.state_tracking import WATCHED, UnseenWatch, complete_map
from bmdp_gym.wrappers import DecodeObservation, as_one_hot, state_space
from decoders import CompleteMap, StateMap
from decoders.data import batches, streaming
from decoders.data.action_bins import binned
from decoders.data.batches import Batch
from decoders.data.log import Log
from decoders.model.endings import has_unlabelled_ends, with_endings
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import Tallies
from decoders.support.files import PathLike, from_home
from decoders.support.limits import BELIEFS_AT_ONCE

if TYPE_CHECKING:
    from minari import MinariDataset

WIDTH = 200  # numbers that a user's map may hold for each observation that it is asked about


def export_decoded(
    source: Any,
    abstraction: StateMap | PathLike,
    dataset_id: str,
    *,
    one_hot: bool = False,
    n_states: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> "MinariDataset":
    """Store the episodes of a source with each observation replaced by its state.

    A Minari dataset keeps its actions and, if `abstraction` is a path, recovers its environment
    inside `DecodeObservation`. The actions of other sources, and bins, are numbered and listed in
    the metadata under `bmdp_gym`, along with how many unlogged states had to be guessed. Ends
    without flags are stored as `plan` reads them.

    Args:
        source, options: As for `decoders.stream`.
        abstraction: Any state map, or the path of a saved one.
        dataset_id, overwrite: The new dataset, and whether it may replace one of that id.
        one_hot: Store each state as a vector.
        n_states: For a map that does not say how many states it has. By default, as many as it
            gives to the source.
    """
    from minari import MinariDataset
    from minari.storage import get_dataset_path

    from bmdp_gym.recording import storage

    path = storage.check_new_id(dataset_id, overwrite)
    for part in source if isinstance(source, list | tuple) else [source]:
        place = part.storage.data_path if isinstance(part, MinariDataset) else part
        if isinstance(place, str | os.PathLike):
            folders = Path(place), get_dataset_path(os.fspath(place))
            if any(folder.resolve().is_relative_to(path.resolve()) for folder in folders):
                raise ValueError(f"{dataset_id} is the source, which is never changed")
    is_id = isinstance(source, str) and (get_dataset_path(source) / "data").is_dir()
    note: dict[str, Any] = {}
    metadata, provenance, spec = {}, {}, None
    given = (
        decoders.load(abstraction) if isinstance(abstraction, str | os.PathLike) else abstraction
    )
    ours = given if isinstance(given, decoders.Abstraction) else None
    if (
        (is_id or isinstance(source, MinariDataset))
        and not options
        and not (ours and ours.action_bins)
    ):
        dataset = storage.open_dataset(source)
        rollouts, note["source"] = storage.read_rollouts(dataset), dataset.id
        inherited = dataset.storage.metadata
        metadata = {name: inherited.get(name) for name in INHERITED if name != "eval_env_spec"}
        provenance = inherited.get("bmdp_gym", {})
        spec = decoding_spec(dataset.env_spec, abstraction, one_hot)
        episodes = rollouts.episodes
    else:
        episodes = decoders.stream(source, **options)
        episodes = episodes.select(episodes.lengths > 0)
        if ours is not None and ours.action_bins is not None:
            episodes = binned(episodes, ours.actions)
        rollouts, note["actions"] = numbered(episodes)

    decoder = complete_map(given, n_states, episodes.observations)
    if ours is not None and ours.has_memory:
        runs = episodes.in_parts(BELIEFS_AT_ONCE // ours.n_states)
        states = np.concatenate([ours.filter(part).argmax(axis=1) for part in runs])
    else:
        states = states_of(episodes.observations, decoder)
    if has_unlabelled_ends(episodes):  # flags are believed, so they must be those that plans infer
        terminated = with_endings(Log(episodes), states)[0].has_terminated
        rollouts = dataclasses.replace(rollouts, terminated=terminated, truncated=~terminated)
    if episodes.unlogged is not None:
        states, note["guessed_states"] = completed(episodes, states), int(episodes.unlogged.sum())
    decoded = dataclasses.replace(
        rollouts,
        observations=as_one_hot(states, decoder.n_states) if one_hot else states,
        observation_space=state_space(decoder.n_states, one_hot),
    )
    return storage.write_rollouts(
        decoded,
        dataset_id,
        env_spec=spec,
        provenance=provenance | {"decoded": {"n_states": decoder.n_states, **note}},
        metadata=metadata | {"description": f"Episodes decoded into {decoder.n_states} states."},
        overwrite=overwrite,
    )


def states_of(observations: Batch, decoder: CompleteMap) -> np.ndarray:
    UnseenWatch(decoder).see(batches.take(observations, slice(10 * WATCHED)))
    parts = streaming.walk(decoder.predict, observations, WIDTH)
    return np.concatenate([states for _, states in parts]).astype(np.int64)


def completed(episodes: decoders.Episodes, states: np.ndarray) -> np.ndarray:
    """A state for each position, as Minari needs. An unlogged one gets the likeliest successor."""
    actions, action = episodes.encode_actions()
    model = LatentModel.of(
        Tallies.of_states(episodes, states, action, (states.max() + 1, len(actions)))
    )
    whole, is_after = episodes.by_position(states), ~episodes.is_logged
    whole[is_after] = model.occupancy.argmax()
    is_after[episodes.first_rows] = False
    after = np.flatnonzero(is_after)
    steps = after - 1 - np.searchsorted(episodes.last_rows, after)
    whole[after] = model.transition.argmax(axis=2)[whole[after - 1], action[steps]]
    return whole


def decoding_spec(
    spec: EnvSpec | None, abstraction: StateMap | PathLike, one_hot: bool
) -> EnvSpec | None:
    if spec is None or not isinstance(abstraction, str | os.PathLike):
        return None
    name = DecodeObservation.__name__
    keywords = {"abstraction": from_home(Path(abstraction).resolve()), "one_hot": one_hot}
    wrapper = WrapperSpec(name, f"{DecodeObservation.__module__}:{name}", keywords)
    return dataclasses.replace(spec, additional_wrappers=(*spec.additional_wrappers, wrapper))


def numbered(episodes: decoders.Episodes) -> tuple[Rollouts, list[Any]]:
    """The episodes with their actions counted from 0, and the action behind each number."""
    if episodes.actions is None:
        raise ValueError("the source has no actions, which a Minari dataset needs")
    if episodes.rewards is None:
        warnings.warn("the source has no rewards, so every step is stored with 0", stacklevel=3)
    if not episodes.n_episodes:
        raise ValueError("the source has no transitions to export")
    actions, numbers = episodes.encode_actions()
    rollouts = Rollouts(
        observations=episodes.observations,
        lengths=episodes.lengths,
        actions=numbers.astype(np.int64),
        rewards=np.zeros(episodes.n_steps) if episodes.rewards is None else episodes.rewards * 1.0,
        terminated=episodes.has_terminated,
        truncated=~episodes.has_terminated,
        observation_space=gym.Space(),
        action_space=gym.spaces.Discrete(len(actions)),
    )
    return rollouts, batches.rows(actions.values)
