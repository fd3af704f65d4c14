"""The agents of `bmdp train`, and what each is told."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym import agents
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from decoders.support.importing import import_named


@dataclass(frozen=True)
class Problem:
    """`env` as it was made and as it is `seen`, the model of what is seen, and the flags."""

    env: gym.Env
    seen: gym.Env
    model: BlockMDP | None
    seed: int
    q_tables: Path | None
    candidates: int
    max_states: int | None


@dataclass(frozen=True)
class Entry:
    """An agent's class, the arguments that it gets from a problem, and the flag that it owns."""

    make: Callable[..., Any]
    arguments: Callable[[Problem], list[Any]] = lambda problem: []
    flag: str | None = None

    def check(self, name: str, keywords: dict[str, Any], flags: dict[str, Any]) -> None:
        """Refuse options and flags that are not this agent's."""
        parameters = inspect.signature(self.make).parameters.values()
        known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY or name not in AGENTS]
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        if not takes_any and (unknown := sorted(keywords.keys() - set(known))):
            raise ValueError(
                f"{name} has no option {unknown[0]!r}; it takes {', '.join(known) or 'none'}"
            )
        for owner, entry in AGENTS.items():
            if entry.flag not in (None, self.flag) and flags[entry.flag] is not None:
                raise ValueError(f"{entry.flag} is for --agent {owner}")

    def build(self, problem: Problem, keywords: dict[str, Any]) -> agents.Agent:
        arguments = self.arguments(problem)
        try:
            inspect.signature(self.make).bind(*arguments, **keywords)
        except TypeError as error:
            raise ValueError(f"cannot make the agent: {error}; use --option KEY=VALUE") from None
        return self.make(*arguments, **keywords)


def _features(problem: Problem) -> list[Any]:
    own, seen = getattr(problem.model, "features", None), problem.seen
    return [own or agents.StateFeatures(seen.observation_space, seen.action_space)]


def _q_functions(problem: Problem) -> list[Any]:
    if problem.q_tables is not None:
        return [_read_tables(problem.q_tables)]
    if not (problem.model and problem.model.has_contexts):
        raise ValueError("here bilin-ucb needs a class of Q functions: --q-tables FILE.npy")
    env: Any = problem.env
    first = env.spec.kwargs.get("instance_seed", 0)
    seeds = (first + np.random.default_rng(problem.seed).permutation(problem.candidates)).tolist()
    others: Any = (gym.make(env.spec, instance_seed=seed).unwrapped for seed in seeds)
    return [agents.QClass.from_models((other.model for other in others), env.unwrapped.horizon)]


def _read_tables(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"{path} is not an array saved by numpy.save: {error}") from None


def _max_states(problem: Problem) -> list[Any]:
    if problem.max_states is None:
        raise ValueError("--agent explorer needs --max-states")
    return [problem.max_states]


AGENTS = {
    "ucbvi": Entry(agents.UCBVI),
    "decoding": Entry(agents.DecodingAgent),
    "lsvi-ucb": Entry(agents.LSVIUCB, _features),
    "bilin-ucb": Entry(agents.BiLinUCB, _q_functions, "--q-tables"),
    "explorer": Entry(agents.Explorer, _max_states, "--max-states"),
}


def find_agent(typed: str) -> tuple[str, Entry]:
    """`UCB-VI`, `ucb_vi` and `UCBVI` all mean `ucbvi`. `module:Class` is a user's own."""
    if ":" in typed:
        found = import_named(typed, "agent")
        if not (isinstance(found, type) and issubclass(found, agents.Agent)):
            raise ValueError(f"{typed} is not an agent: a class with a method named learn")
        return typed, Entry(found)
    folded = typed.lower().replace("-", "").replace("_", "")
    name = next((name for name in AGENTS if name.replace("-", "") == folded), typed)
    return name, AGENTS[checks.one_of("the agent", name, AGENTS)]
