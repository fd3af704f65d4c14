"""Plant false structure that is louder than the true one."""

import numpy as np

from bmdp_gym.corruption.adversaries.scene import Scene, positions_of

# The visits that a context of the block, or a hub, is given, in multiples of the typical number.
BLOCK_DENSITY = 2.5
HUB_DENSITY = 4.0
SHORTEST_RUN = 20


def decoy_block(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Stretches of many episodes stay among a few contexts. The block is as large as it can be
    while its singular values still exceed the true ones."""
    size = cast_size(scene, allowance, BLOCK_DENSITY)
    lineup = across_states(scene, rng)
    block = lineup[np.arange(size) * len(lineup) // size]
    # One stretch an episode, so that setting a few episodes aside does not remove the block.
    # They are a little long, because a row that already has its new context costs nothing.
    sizes = scene.lengths + 1
    runs = np.ceil(sizes * allowance / scene.writable.sum() * (1 + 1 / len(lineup))).astype(int)
    runs = np.minimum(np.maximum(runs, SHORTEST_RUN), sizes)
    firsts = scene.first_rows + rng.integers(sizes - runs + 1)
    order = rng.permutation(len(runs))
    rows = ranges(firsts[order], runs[order])
    return overwritten(scene, rows, rng.choice(block, len(rows)), allowance)


def hubs(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """A few contexts turn up all over the data, each after every visit of its own followers.
    The followers of a hub come from all states, so they are alike in nothing else."""
    lineup = rng.permutation(np.flatnonzero(scene.usable))
    size = cast_size(scene, allowance, HUB_DENSITY)
    rank = np.full(len(scene.states), len(lineup))
    rank[lineup] = np.arange(len(lineup))
    # The hubs are the last of the line-up, and followers are recruited from its start.
    steps = rng.permutation(scene.steps)
    steps = steps[np.argsort(rank[scene.contexts[steps]] // size, kind="stable")]
    # A hub may not overwrite a visit that an earlier hub follows, nor follow another hub.
    turn = np.full(len(scene.contexts), len(steps))
    turn[steps] = np.arange(len(steps))
    steps = steps[turn[steps] < turn[steps + 1]]
    return overwritten(scene, steps + 1, lineup[-1 - rank[scene.contexts[steps]] % size], allowance)


def decoy_episodes(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Whole episodes come from a decoy model of all the contexts, each as common as before."""
    lineup = across_states(scene, rng)
    decoy = decoy_contexts(scene, lineup, np.bincount(scene.contexts)[lineup], rng)
    costs = np.add.reduceat(scene.writable & (decoy != scene.contexts), scene.first_rows, dtype=int)
    chosen = np.zeros(len(costs), dtype=bool)
    for episode in rng.permutation(len(costs)):
        chosen[episode] = costs[episode] <= allowance
        allowance -= costs[episode] * chosen[episode]
    return np.where(np.repeat(chosen, scene.lengths + 1) & scene.writable, decoy, scene.contexts)


def decoy_contexts(
    scene: Scene, cast: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A context for every row, from a block MDP that takes the data's own actions.

    The cast is dealt out in turn to as many states as the truth has. Each action permutes these
    with certainty, so that a step of the decoy says more than a true one.
    """
    size = len(scene.members)
    moves = rng.permuted(np.tile(np.arange(size), (scene.n_actions, 1)), axis=1)
    moves[0] = np.roll(np.arange(size), 1)  # so that every state is reached
    if scene.n_actions > 1 and (moves == moves[0]).all():
        moves[1] = np.arange(size)  # so that actions matter
    path = np.empty_like(scene.contexts)
    rows = scene.first_rows
    path[rows] = rng.integers(size, size=len(rows))
    while len(rows := rows[scene.actions[rows] >= 0]):
        path[rows + 1] = moves[scene.actions[rows], path[rows]]
        rows = rows + 1

    contexts = np.empty_like(path)
    for state, rows in enumerate(positions_of(path)):
        odds = weights[state::size]
        contexts[rows] = rng.choice(cast[state::size], len(rows), p=odds / odds.sum())
    return contexts


def cast_size(scene: Scene, allowance: int, density: float) -> int:
    """How many contexts can each be given `density` times the visits of a typical one."""
    typical = np.bincount(scene.contexts)[scene.contexts[scene.writable]].mean()
    return int(np.clip(allowance / (density * typical), len(scene.members), scene.usable.sum()))


def across_states(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """The usable contexts state by state. Dealing them out in turn cuts across every state."""
    return np.concatenate([rng.permutation(members) for members in scene.members.values()])


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges that begin at `firsts`, end to end."""
    return np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)


def overwritten(scene: Scene, rows: np.ndarray, new: np.ndarray, allowance: int) -> np.ndarray:
    """The contexts with `new` in `rows`, from the first on, as far as the allowance goes."""
    paid = np.flatnonzero(scene.writable[rows] & (scene.contexts[rows] != new))[:allowance]
    contexts = scene.contexts.copy()
    contexts[rows[paid]] = new[paid]
    return contexts
