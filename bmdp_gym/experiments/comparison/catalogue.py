"""The built-in problems: those of the standard table from easy to unsolved, then variants.

Any other name stands for an environment or a dataset.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from bmdp_gym.emissions.drawn import LOOKS
from bmdp_gym.envs.naming import full_id, make_env
from bmdp_gym.experiments.comparison.problem import Problem
from bmdp_gym.simulation.limits import step_limit
from decoders.support.files import from_home
from decoders.support.importing import import_named
from decoders.support.inputs import locate

LONGEST_HORIZON = 1_000
ROTATED = {"emission": "hadamard", "dimension": 64}
SLOW_BITS = {"distractors": 10, "distractor_kind": "flipping", "distractor_scale": 3.0}
DOOR_KEY = {"task": "MiniGrid-DoorKey-5x5-v0", "tile_size": 4, "distractor": "tint"}
FOUR_ROOMS = {"task": "MiniGrid-FourRooms-v0", "tile_size": 2}
CONTROL: dict[str, Any] = {"steps": 25_000, "score": "return", "n_states": 200}
PERSISTENT: dict[str, Any] = CONTROL | {"policy": "persistent", "epsilon": 0.1}

STANDARD = [
    # Its reward would give the state away.
    Problem("two-state", "TwoState", steps=600, horizon=30, shows_rewards=False),
    Problem("zipf", "Random", {"n_contexts": 2_000, "sizes": "uneven", "zipf": 1.0}, steps=40_000),
    Problem("sticky", "Random", {"n_states": 20, "n_contexts": 1_000, "stay": 0.8}),
    Problem(
        "corrupted",
        "Random",
        {"n_states": 8, "n_contexts": 1_000},
        steps=40_000,
        corrupt={"episodes": 0.5, "contexts": 0.5, "actions": 0.2},
    ),
    Problem("loud", "Random", ROTATED | {"distractors": 59, "distractor_kind": "loud"}),
    Problem("flipping", "Random", ROTATED | SLOW_BITS),
    Problem("greedy-log", "Random", ROTATED | SLOW_BITS, policy="greedy", epsilon=0.05),
    Problem("multi-maze", "MultiMaze", steps=5_000, horizon=5_000),
    Problem("periodic-cart", "PeriodicCart", steps=5_000, horizon=200),
    Problem("t-maze", "TMaze", policy="greedy", epsilon=0.08, horizon=20),
    Problem("tangled", "Random", {"n_states": 8, "concentration": 0.3, "emission": "tangled"}),
    Problem(
        "video", "Digits", {"emission": "video", "split": "train"}, fresh_keywords={"split": "test"}
    ),
    Problem("door-key", "MiniGrid", DOOR_KEY, horizon=250),
    Problem("four-rooms", "MiniGrid", FOUR_ROOMS),
    Problem("mountain-car", "MountainCar-v0", horizon=200, worst_return=-200, **PERSISTENT),
    Problem("acrobot", "Acrobot-v1", horizon=500, worst_return=-500, **PERSISTENT),
]
QUICK = ["two-state", "zipf", "corrupted", "loud", "flipping", "multi-maze", "t-maze"]


def _variant(base: str, name: str, **keywords: Any) -> Problem:
    problem = next(one for one in STANDARD if one.name == base)
    return replace(problem, name=f"{base}-{name}", keywords={**problem.keywords, **keywords})


VARIANTS = [
    Problem("sticky-vectors", "Random", {"n_states": 12, "stay": 0.9, "emission": "gaussian"}),
    Problem(
        "distracted-log",
        "Random",
        {"emission": "gaussian", "dimension": 64} | SLOW_BITS,
        policy="distracted",
        epsilon=0.3,
    ),
    Problem("many-states", "Random", {"n_states": 50, "n_contexts": 500}, steps=8_000),
    _variant("multi-maze", "noisy", noise=0.1),
    _variant("multi-maze", "shuffled", shuffle=True),
    _variant("periodic-cart", "noisy", noise=0.1),
    _variant("periodic-cart", "shuffled", shuffle=True),
    Problem("t-maze-uniform", "TMaze", horizon=20),
    _variant("door-key", "noise", distractor="noise"),
    _variant("door-key", "patch", distractor="patch"),
    _variant("door-key", "large", tile_size=8),
    Problem("cart-pole", "CartPole-v1", horizon=500, **CONTROL),
    Problem(
        "pendulum", "Pendulum-v1", horizon=200, action_levels=5, worst_return=-3_255, **PERSISTENT
    ),
]
# Each seed draws the dynamics, the nuisance, the dirt and the logger anew.
DRAWN = [Problem(f"drawn-{looks}", "Drawn", {"looks": looks}, policy="habitual") for looks in LOOKS]


def _room(name: str, steps: int, **keywords: Any) -> Problem:
    unseen = {"split": "test"} if "split" in keywords else {}
    return Problem(name, "AliasedRoom", keywords, steps=steps, horizon=2_000, fresh_keywords=unseen)


MEMORY = [
    _room("room", 10_000),
    _room("room-large", 100_000, rows=12, columns=12, colours=6),
    _room("room-slippery", 50_000, slip=0.1),
    _room("room-vectors", 20_000, emission="gaussian"),
    _room("room-digits", 20_000, emission="digits", split="train"),
    Problem("t-maze-long", "TMaze", {"length": 50}, horizon=52),
]
PROBLEMS = {
    one.name: replace(one, score=one.score or "accuracy", worst_return=one.worst_return or 0.0)
    for one in STANDARD + VARIANTS + MEMORY + DRAWN
}
PROBLEM_GROUPS = {
    "standard": [problem.name for problem in STANDARD],
    "quick": QUICK,
    "memory": [problem.name for problem in MEMORY],
    "drawn": [problem.name for problem in DRAWN],
    "all": list(PROBLEMS),
}


def named(name: str) -> Problem:
    """A built-in problem, a dataset, an environment, or `module:name` of a problem or a factory."""
    if name in PROBLEMS:
        return PROBLEMS[name]
    if full_id(name) not in gym.registry:
        with suppress(FileNotFoundError):
            path = locate(name).absolute()
            return Problem(from_home(path) if Path(name).is_absolute() else name, dataset=str(path))
    module, colon, inside = name.partition(":")
    found = getattr(import_named(module, "module"), inside, None) if colon else None
    if isinstance(found, Problem):
        return found
    try:
        env = (
            Problem(name, found, horizon=LONGEST_HORIZON).make_env()
            if callable(found)
            else make_env(name, {})
        )
    except ValueError as error:
        if colon or full_id(name) in gym.registry:
            raise
        names = ", ".join([*PROBLEMS, *PROBLEM_GROUPS])
        raise ValueError(
            f"the problem {name!r} is no Minari dataset, no Gymnasium id, and not one of {names}"
        ) from error
    with env:
        horizon = step_limit(env, LONGEST_HORIZON) or LONGEST_HORIZON
    return Problem(name, found if callable(found) else name, horizon=horizon)
