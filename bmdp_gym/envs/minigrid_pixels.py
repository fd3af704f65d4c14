"""Any MiniGrid task from pixels, however many states it has."""

import hashlib
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.frames import Overlay
from bmdp_gym.envs.minigrid_tasks import checked_tile_size, progress
from bmdp_gym.support import checks


class MiniGridPixels(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Show the whole grid under a distractor, in the layout that `instance_seed` gives the task.

    It is slower than `bmdp_gym/MiniGrid-v0` and has no exact model, but takes any task, and keeps
    its rewards. `info["latent_state"]` is a 63-bit hash of the grid, the agent, what it carries,
    and the progress of a BabyAI mission.
    """

    def __init__(
        self,
        env: gym.Env,
        *,
        distractor: str = "none",
        strength: float = 0.1,
        tile_size: int = 8,
        instance_seed: int = 0,
    ) -> None:
        world: Any = env.unwrapped
        if not hasattr(world, "agent_dir"):
            raise ValueError(f"MiniGridPixels needs a MiniGrid task, not {type(world).__name__}")
        self._overlay = Overlay(distractor, strength)
        self._tile_size = checked_tile_size(tile_size)
        self._instance_seed = checks.whole_number("instance_seed", instance_seed, least=0)
        gym.utils.RecordConstructorArgs.__init__(
            self,
            distractor=distractor,
            strength=float(strength),
            tile_size=self._tile_size,
            instance_seed=self._instance_seed,
        )
        gym.Wrapper.__init__(self, env)
        shape = (world.height * self._tile_size, world.width * self._tile_size, 3)
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self._rng = np.random.default_rng()
        if hasattr(world, "fixed_max_steps"):  # BabyAI's limit comes with the mission, now fixed
            env.reset(seed=self._instance_seed)
            world.fixed_max_steps = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        _, info = self.env.reset(seed=self._instance_seed, options=options)
        # The layout is fixed, but obstacles must not move alike in every episode.
        self.unwrapped.np_random = self._rng
        self._memory = self._overlay.new_memory(1, self._rng)
        return self._observe(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.env.step(action)
        frame, info = self._observe(info)
        return frame, reward, terminated, truncated, info

    def _observe(self, info: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        world: Any = self.unwrapped
        carried = world.carrying.encode() if world.carrying else ()
        done = progress(getattr(world, "instrs", None))
        agent = [*world.agent_pos, world.agent_dir, *carried, *done]
        facts = np.concatenate([world.grid.encode().ravel(), agent])
        digest = hashlib.blake2b(facts.astype("<i8").tobytes(), digest_size=8).digest()
        frames = world.grid.render(self._tile_size, tuple(world.agent_pos), world.agent_dir)[None]
        frame = self._overlay.apply(frames, self._rng, self._memory)[0]
        return frame, info | {"latent_state": int.from_bytes(digest, "big") >> 1}
