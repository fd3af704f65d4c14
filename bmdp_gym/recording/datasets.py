"""Make Minari datasets: by running an environment, or by corrupting another dataset."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.corruption.damage import check_settings, replacement_source
from bmdp_gym.simulation import Rollouts, played, require_single_env
from decoders.data.pile import Pile

# Minari and h5py load only when a dataset is touched, which keeps `import bmdp_gym` quick.
if TYPE_CHECKING:
    from minari import MinariDataset

# Minari's fields that stay true of a corrupted copy.
INHERITED = (
    "algorithm_name",
    "author",
    "author_email",
    "code_permalink",
    "eval_env_spec",
    "num_episodes_average_score",
    "ref_max_score",
    "ref_min_score",
    "requirements",
)


def record(
    env: gym.Env,
    dataset_id: str,
    *,
    episodes: int,
    policy: Callable[..., Any] | None = None,
    seed: int = 0,
    horizon: int | None = None,
    description: str | None = None,
    overwrite: bool = False,
) -> "MinariDataset":
    """Run episodes as `simulate` does, and add them to the local Minari store.

    `env`, `episodes`, `policy`, `seed` and `horizon` are those of `simulate`. `dataset_id` is a
    name such as "mine/random-v0", and `description` is stored with it. A dataset of that name is
    replaced only with `overwrite`.

    Episodes are written as they are played, and the dataset appears whole or not at all. Of each
    `info`, only `latent_state` is kept.
    """
    return record_corrupted(
        env,
        dataset_id,
        None,
        episodes=episodes,
        policy=policy,
        seed=seed,
        horizon=horizon,
        description=description,
        overwrite=overwrite,
    )


def record_corrupted(
    env: gym.Env,
    dataset_id: str,
    corruption: dict[str, Any] | None,
    *,
    episodes: int,
    policy: Callable[..., Any] | None = None,
    seed: int = 0,
    horizon: int | None = None,
    description: str | None = None,
    overwrite: bool = False,
) -> "MinariDataset":
    """`record` and then `corrupt`, without storing the clean episodes."""
    from minari.storage import get_dataset_path

    from bmdp_gym.recording import storage

    require_single_env(env)
    storage.check_new_id(dataset_id, overwrite)
    storage.check_spaces(env.observation_space, env.action_space)
    parts: Any = played(env, episodes, policy, seed, horizon, get_dataset_path())
    provenance: dict[str, Any] = {"seed": seed}
    if corruption is not None:  # which is spread over all the episodes, so they wait on disk
        whole = Rollouts.joined(parts, Pile(folder=get_dataset_path()))
        parts, note = corrupted(whole, corruption)
        provenance["corruptions"] = [note]
    algorithm = "uniform" if policy is None else getattr(policy, "__name__", type(policy).__name__)
    return storage.write_rollouts(
        parts,
        dataset_id,
        n_episodes=episodes,
        env_spec=storage.recorded_spec(env, horizon),
        provenance=provenance,
        metadata={"algorithm_name": algorithm, "description": description},
        overwrite=overwrite,
    )


def corrupt(
    dataset: "MinariDataset | str",
    dataset_id: str,
    *,
    episodes: float = 1.0,
    contexts: float = 0.0,
    actions: float = 0.0,
    rewards: float = 0.0,
    attack: str | None = None,
    budget: float | None = None,
    seed: int = 0,
    description: str | None = None,
    overwrite: bool = False,
) -> "MinariDataset":
    """Store a corrupted copy of a dataset, which is itself never changed.

    The `seed` fixes the damage. `dataset_id`, `description` and `overwrite` are as in `record`.

    At random: of T episodes, ⌊episodes·T⌋ are chosen. In one of H steps, ⌊contexts·H⌋
    observations are replaced by ones from another latent state, ⌊actions·H⌋ actions by other
    actions, and ⌊rewards·H⌋ rewards by other rewards of the data.

    By an adversary: `attack` is "rewire", "decoy-block", "hubs", "decoy-episodes" or "greedy". It
    sees all the data, and rewrites at most ⌊budget·N⌋ of the N observations.

    The infos `corrupted_observation`, `corrupted_action` and `corrupted_reward` mark the changes.
    The other infos, and each episode's seed and options, are copied as they are.
    """
    from bmdp_gym.recording import storage

    settings: dict[str, Any] = {"episodes": episodes, "contexts": contexts, "actions": actions}
    settings |= {"rewards": rewards, "attack": attack, "budget": budget, "seed": seed}
    check_settings(**settings)
    source = storage.open_dataset(dataset)
    path = storage.check_new_id(dataset_id, overwrite)
    if path.exists() and path.samefile(source.storage.data_path.parent):
        raise ValueError(f"{dataset_id} is the source, which is never changed: choose another id")
    provenance = storage.provenance_of(source)
    rollouts, note = corrupted(storage.read_rollouts(source), settings)
    note["source"] = source.id
    if not np.array_equal(source.episode_indices, np.arange(source.storage.total_episodes)):
        note["source_episodes"] = source.episode_indices
    inherited = source.storage.metadata
    return storage.write_rollouts(
        rollouts,
        dataset_id,
        env_spec=source.env_spec,
        provenance=provenance | {"corruptions": [*provenance["corruptions"], note]},
        metadata={name: inherited.get(name) for name in INHERITED}
        | {"description": description or f"A corrupted copy of {source.id}."},
        extras=storage.read_extras(source),
        overwrite=overwrite,
    )


def corrupted(rollouts: Rollouts, settings: dict[str, Any]) -> tuple[Rollouts, dict[str, Any]]:
    """Corrupt rollouts, and say how for the dataset's metadata."""
    rollouts = corrupt_rollouts(rollouts, **settings)
    touched = rollouts.touched
    assert touched is not None
    if not (touched.observations.any() or touched.actions.any() or touched.rewards.any()):
        lever = "budget" if settings["attack"] else "rate of contexts, actions or rewards"
        warnings.warn(f"nothing was corrupted: give a higher {lever}", stacklevel=3)
    if settings["attack"] is None:
        keys = ["episodes", "contexts", "actions", *["rewards"] * bool(settings["rewards"]), "seed"]
        note = {key: settings[key] for key in keys} | {"replacements": replacement_source(rollouts)}
    else:
        note = {key: settings[key] for key in ("attack", "budget", "seed")}
    note["touched_episodes"] = np.flatnonzero(touched.episodes)
    note["touched_observations"] = touched.observations.sum()
    note["touched_actions"] = touched.actions.sum()
    if touched.rewards.any():
        note["touched_rewards"] = touched.rewards.sum()
    return rollouts, note
