"""A problem for decoders: an environment with a behaviour policy, or a dataset; and a score."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import decoders
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.emissions.aliased import Aliased
from bmdp_gym.envs.naming import full_id, is_own, make_env
from bmdp_gym.experiments.comparison.actions import Numbered, numbered
from bmdp_gym.experiments.comparison.behaviour import BEHAVIOURS, play
from bmdp_gym.experiments.definition import as_json
from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.limits import require_single_env
from bmdp_gym.simulation.playing import peel, require_memory
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.support import checks
from bmdp_gym.support.policies import takes, with_step
from bmdp_gym.support.spaces import holds_text, parts_of
from decoders import Episodes
from decoders.data import batches
from decoders.data.vectors import filled
from decoders.support.inputs import data_folder, locate

STEPS, FRESH_STEPS = 20_000, 10_000
SCORES = ("accuracy", "return", "likelihood")
LOG, FRESH, CONTROL = range(3)  # streams of noise


@dataclass(frozen=True)
class Problem:
    """Data for decoders, from an environment or a dataset, and how their answers are scored.

    A seed fixes all the noise, the instance of this package's environments, and which quarter of
    a dataset is held out.

    Attributes:
        env, keywords: A name as for `bmdp record`, such as any Gymnasium id or `module:id`, or a
            function that makes a new environment. It gets the keywords, which are plain JSON, and
            `seed` too if it needs one.
        dataset: In place of `env`, a Minari dataset, its id, or anything else that `decode` reads.
        steps: The budget: by default 20,000, or all of a dataset that is not held out.
        horizon: The longest episode.
        policy: What logs the data: "uniform", "persistent", "greedy", "habitual", "distracted", or
            your `policy(observation)` or `policy(observation, step)`, which is asked in order.
        epsilon: The chance that a step of the policy is uniformly random instead.
        score: By default "accuracy" if `info["latent_state"]` is a whole number, "return" in any
            other environment, and "likelihood", which is `held_out_gain`, for a dataset.
        corrupt: The keywords of `bmdp_gym.corrupt`, for the log alone.
        shows_rewards: Whether decoders see the rewards. The planner always does.
        fresh_keywords: Changes to the environment for scoring, such as unseen images.
        action_levels: How many values stand for each coordinate of a continuous action: by default
            5, and at most 32 for several together. Decoders get their numbers, and a policy's
            action is rounded to the nearest.
        n_states: What a method is told. By default, how many true states the log visits, or
            without those how many `decode` finds.
        worst_return: What a failed run earns. By default 0, or the log's worst reward at every
            step if that is negative.
    """

    name: str
    env: str | Callable[..., gym.Env] | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    dataset: Any = None
    steps: int | None = None
    horizon: int = 100
    policy: str | Callable[..., Any] = "uniform"
    epsilon: float = 0.0
    score: str | None = None
    corrupt: Mapping[str, Any] = field(default_factory=dict)
    shows_rewards: bool = True
    fresh_keywords: Mapping[str, Any] = field(default_factory=dict)
    action_levels: int | None = None
    n_states: int | None = None
    worst_return: float | None = None

    def __post_init__(self) -> None:
        try:
            as_json([dict(part) for part in (self.keywords, self.corrupt, self.fresh_keywords)])
        except (AttributeError, TypeError, ValueError):
            raise ValueError("a problem's keywords must be dicts of plain JSON") from None
        if (self.env is None) == (self.dataset is None):
            raise ValueError("a problem takes either an env or a dataset")
        if self.env is None:
            simulated = self.keywords, self.fresh_keywords, self.corrupt, self.epsilon
            if any(simulated) or self.policy != "uniform" or self.score == "return":
                raise ValueError("keywords, a policy, corruption and returns need an env")
        elif not (isinstance(self.env, str) or callable(self.env)):
            raise ValueError(f"env must be an id or a function that makes one, not {self.env!r}")
        elif self.steps is None:
            object.__setattr__(self, "steps", STEPS)
        for name, least in ("steps", 1), ("n_states", 1), ("action_levels", 2):
            if getattr(self, name) is not None:
                checks.whole_number(name, getattr(self, name), least)
        checks.whole_number("horizon", self.horizon)
        if callable(self.policy):
            with_step(self.policy)
        else:
            checks.one_of("policy", self.policy, BEHAVIOURS)
        checks.number("epsilon", self.epsilon, most=1)
        if self.score is not None:
            checks.one_of("score", self.score, SCORES)
        if self.worst_return is not None:
            checks.number("worst_return", self.worst_return, least=-math.inf)

    def with_score(self) -> "Problem":
        """The problem with its default score filled in."""
        if self.score or self.env is None:
            return replace(self, score=self.score or "likelihood")
        with suppress(ModuleNotFoundError):  # its runs will say so
            if self._play(0, 1, LOG).latent_states is None:
                return replace(self, score="return")
        return replace(self, score="accuracy")

    def make_env(self, seed: int = 0, *, fresh: bool = False) -> gym.Env:
        """The environment that logs the data or, with `fresh`, the one that scores."""
        keywords = self._keywords(seed, fresh)
        if self.env is None:
            raise ValueError(f"the problem {self.name} is a dataset, and has no environment")
        if isinstance(self.env, str):
            env = make_env(self.env, keywords)
        else:
            if not takes(self.env, 0, **keywords):
                keywords["seed"] = seed
                if not takes(self.env, 0, **keywords):
                    given = ", ".join(self.keywords) or "no arguments"
                    raise ValueError(f"the function of {self.name} cannot be called with {given}")
            require_single_env(env := self.env(**keywords))
            env = gym.wrappers.TimeLimit(env, self.horizon)
        for part in batches.leaves(parts_of(env.observation_space)):
            if part.shape is None and not holds_text(part):
                raise ValueError(f"observations of a {type(part).__name__} space cannot be decoded")
        space = env.action_space
        if isinstance(space, gym.spaces.Discrete) and not space.start and not self.action_levels:
            return env
        return Numbered(env, self.action_levels)

    def log(self, seed: int = 0, steps: int | None = None) -> Rollouts:
        """The data, with its true states. Give a decoder `shown(log)` alone."""
        steps = (self.steps or STEPS) if steps is None else checks.whole_number("steps", steps)
        log = self._play(seed, steps, LOG)
        return corrupt_rollouts(log, **{"seed": seed, **self.corrupt}) if self.corrupt else log

    def shown(self, log: Rollouts) -> Episodes:
        """All that a decoder may see of a log."""
        return log.episodes if self.shows_rewards else replace(log.episodes, rewards=None)

    def fresh(self, seed: int = 0, steps: int = FRESH_STEPS) -> Rollouts:
        """Other episodes of the same instance and policy, never corrupted."""
        return self._play(seed, checks.whole_number("steps", steps), FRESH)

    def read(self) -> tuple[Episodes, np.ndarray | None]:
        """All of the dataset as decoders see it, and its true states if it stores them."""
        episodes = numbered(filled(decoders.stream(self.dataset).unbroken()), self.action_levels)
        shown = episodes if self.shows_rewards else replace(episodes, rewards=None)
        return shown, _stored_states(self.dataset, episodes)

    def is_exact(self, log: Rollouts) -> bool:
        """Whether the log is that of a block MDP, by a policy that looks only at the state."""
        is_block = log.emission is not None and not isinstance(log.emission, Aliased)
        return is_block and not self.corrupt and self.policy in ("uniform", "greedy", "habitual")

    def copies(self, count: int, seed: int, *, fresh: bool) -> Any:
        """`count` copies of the environment, as one vector environment."""
        if isinstance(self.env, str) and is_own(self.env) and not callable(self.policy):
            spec = gym.spec(full_id(self.env))
            if spec.vector_entry_point and not self.action_levels:
                return gym.make_vec(spec.id, count, **self._keywords(seed, fresh))
        envs: Any = gym.vector.SyncVectorEnv([partial(self.make_env, seed, fresh=fresh)] * count)
        if len({id(env.unwrapped) for env in envs.envs}) < count:
            raise ValueError("the function of a problem must make a new environment at each call")
        if (model := model_of(envs.envs[0])) is not None:
            envs.model, envs.horizon = model, self.horizon
        return envs

    def _keywords(self, seed: int, fresh: bool) -> dict[str, Any]:
        fixed: dict[str, Any] = {"instance_seed": checks.whole_number("seed", seed, 0)}
        if not isinstance(self.env, str):
            fixed = {}
        elif is_own(self.env):
            fixed["horizon"] = self.horizon
        else:
            fixed = {"max_episode_steps": self.horizon}
        return {**fixed, **self.keywords, **(self.fresh_keywords if fresh else {})}

    def _play(self, seed: int, steps: int, stream: int) -> Rollouts:
        with self.make_env(seed) as env:
            for part in batches.leaves(parts_of(env.observation_space)):
                require_memory(3 * steps, part)
        # A user's policy may have a memory, so it gets one episode after another.
        quotas = np.diff(
            [*range(0, steps, steps if callable(self.policy) else self.horizon), steps]
        )
        with closing(self.copies(len(quotas), seed, fresh=stream == FRESH)) as envs:
            return play(envs, quotas, self.policy, self.epsilon, noise_seed(seed, stream))


def model_of(env: gym.Env) -> BlockMDP | None:
    """An environment's exact model, unless a wrapper may have changed what it shows or pays."""
    model = getattr(peel(env), "model", None)
    return model if isinstance(model, BlockMDP) else None


def noise_seed(seed: int, stream: int) -> int:
    """Far from every other, since Gymnasium seeds its copies with consecutive numbers."""
    return int(np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0] >> 1)


def _stored_states(dataset: Any, episodes: Episodes) -> np.ndarray | None:
    from bmdp_gym.recording.storage.reading import STATES, stored_states  # Minari is slow to import
    from decoders.sources.minari.folder import MinariFiles, spaces_of

    if hasattr(dataset, "episode_indices"):
        files = MinariFiles(dataset.storage.data_path, spaces_of(dataset))
    elif isinstance(dataset, str | os.PathLike) and (folder := data_folder(locate(dataset))):
        files = MinariFiles(folder)
    else:
        return None
    states = stored_states(list(files.episodes(episodes.episode_names.tolist(), [STATES])))
    return states if states is not None and len(states) == episodes.n_positions else None
