"""MiniGrid tasks of fixed layout, as exact models that are seen in pixels."""

from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.frames import Frames, Overlay
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import MAX_TABLE
from bmdp_gym.support import checks

MAX_TILE = 32


def minigrid_task(
    *,
    task: str = "MiniGrid-DoorKey-5x5-v0",
    distractor: str = "none",
    strength: float = 0.1,
    tile_size: int = 8,
    instance_seed: int = 0,
) -> BlockMDP:
    """A MiniGrid task from pixels, with the layout and start that `instance_seed` gives it.

    `distractor` is "none", "noise", "patch" or "tint". It needs the `minigrid` extra.
    Actions: MiniGrid's seven.
    Rewards: 1 for success, without MiniGrid's discount for time.
    """
    overlay = Overlay(distractor, strength)
    if not isinstance(task, str):
        raise ValueError(f"task must be a MiniGrid id, not {task!r}")
    model, frames = tabulate(
        task,
        checked_tile_size(tile_size),
        checks.whole_number("instance_seed", instance_seed, least=0),
    )
    return model.observed_through(Frames(frames, overlay))


def checked_tile_size(tile_size: int) -> int:
    """A single pixel could not show which way the agent faces."""
    return checks.whole_number("tile_size", tile_size, least=2, most=MAX_TILE)


def import_minigrid() -> Any:
    """Importing it registers its tasks."""
    try:
        import minigrid
    except ModuleNotFoundError:
        message = 'MiniGrid needs an extra: run pip install ".[minigrid]" in your clone of bmdp-gym'
        raise ModuleNotFoundError(message, name="minigrid") from None
    return minigrid


def open_task(task: str) -> Any:
    minigrid = import_minigrid()
    # A bare id never names a module, which Gymnasium would import.
    world = gym.make(task).unwrapped if task in gym.registry else None
    if not isinstance(world, minigrid.minigrid_env.MiniGridEnv):
        raise ValueError(f"task must be a MiniGrid id, such as MiniGrid-Empty-5x5-v0, not {task!r}")
    return world


def progress(instruction: Any) -> list[bool]:
    """Which parts of a BabyAI mission are done. A mission of one part, or none, has no entry."""
    if not hasattr(instruction, "instr_a"):
        return []
    own = [done == "success" for done in (instruction.a_done, instruction.b_done)]
    return own + progress(instruction.instr_a) + progress(instruction.instr_b)


class Situation(NamedTuple):
    """All that changes in a MiniGrid world. It holds the world's own objects, which tasks name."""

    cells: tuple[Any, ...]
    doors: tuple[tuple[bool, bool], ...]
    place: tuple[int, ...]
    direction: int
    carrying: Any
    ended: bool

    @classmethod
    def of(cls, world: Any, doors: list[Any], ended: bool) -> "Situation":
        locks = tuple((door.is_open, door.is_locked) for door in doors)
        place = tuple(map(int, world.agent_pos))
        return cls(tuple(world.grid.grid), locks, place, world.agent_dir, world.carrying, ended)

    def restore(self, world: Any, doors: list[Any]) -> None:
        world.grid.grid = list(self.cells)
        for door, lock in zip(doors, self.doors, strict=True):
            door.is_open, door.is_locked = lock
        world.agent_pos, world.agent_dir = self.place, self.direction
        world.carrying, world.step_count = self.carrying, 0
        if self.carrying:
            self.carrying.cur_pos = np.array([-1, -1])
        if hasattr(world, "instrs"):  # BabyAI's judge remembers what was carried a step ago
            world.instrs.preCarrying = self.carrying


@lru_cache(maxsize=2)
def tabulate(task: str, tile_size: int, seed: int) -> tuple[BlockMDP, np.ndarray]:
    """The model and the frame of every situation that can be reached, breadth first."""
    world = open_task(task)
    view, _ = world.reset(seed=seed)
    if progress(getattr(world, "instrs", None)):
        raise ValueError(
            f"{task} has a mission in several parts, whose progress the grid does not show, so it "
            "has no exact model here: wrap it in bmdp_gym.envs.MiniGridPixels instead"
        )
    world.gen_obs = lambda: view  # the agent's own view takes most of a step, and is not needed
    doors = [cell for cell in world.grid.grid if cell and cell.type == "door"]
    n_actions, noise = int(world.action_space.n), world.np_random.bit_generator.state
    situations = [Situation.of(world, doors, ended=False)]
    numbers = {situations[0]: 0}
    following, paid = [], []
    for situation in situations:
        if len(situations) ** 2 * n_actions > MAX_TABLE:
            raise ValueError(
                f"{task} has over {len(situations) - n_actions:,} states, too many for an exact "
                "model: wrap it in bmdp_gym.envs.MiniGridPixels instead"
            )
        for action in range(n_actions):
            reached, reward = situation, 0
            if not situation.ended:
                situation.restore(world, doors)
                _, reward, ended, _, _ = world.step(action)
                reached = Situation.of(world, doors, bool(ended))
            following.append(numbers.setdefault(reached, len(situations)))
            paid.append(np.sign(reward))
            if len(numbers) > len(situations):
                situations.append(reached)
        if world.np_random.bit_generator.state != noise:
            raise ValueError(
                f"{task} moves at random, so it has no exact model here: "
                "wrap it in bmdp_gym.envs.MiniGridPixels instead"
            )
    scenes: dict[Any, np.ndarray] = {}
    frames = [_frame(world, doors, one, tile_size, scenes) for one in situations]
    states = np.arange(len(situations))
    model = BlockMDP(
        np.reshape(following, (-1, n_actions, 1)) == states,
        np.reshape(paid, (-1, n_actions)),
        start=states == 0,
        terminal=[situation.ended for situation in situations],
    )
    return model, checks.read_only(np.stack(frames))


def _frame(
    world: Any, doors: list[Any], situation: Situation, tile: int, scenes: dict[Any, np.ndarray]
) -> np.ndarray:
    """Drawing is slow, so each scene is drawn once, and then only the agent's tile."""
    situation.restore(world, doors)
    if (scene := (situation.cells, situation.doors)) not in scenes:
        scenes[scene] = world.grid.render(tile, (-1, -1))
    frame, (x, y) = scenes[scene].copy(), situation.place
    agent = world.grid.render_tile(world.grid.get(x, y), situation.direction, tile_size=tile)
    frame[y * tile : (y + 1) * tile, x * tile : (x + 1) * tile] = agent
    return frame
