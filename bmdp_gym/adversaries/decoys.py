"""Plant false structure that is louder than the true one."""

import numpy as np

from bmdp_gym.adversaries.scene import Scene, positions_of

BLOCK_SHARE = 0.04
SHORTEST_RUN = 20
HUBS_A_STATE = 1


def decoy_block(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Stretches of many episodes wander among a few contexts, which are drawn from all states."""
    n_groups = len(scene.members)
    size = max(round(BLOCK_SHARE * scene.usable.sum()), n_groups)
    block = rng.permutation(across_states(scene, rng))[:size]
    sizes = scene.lengths + 1
    # One stretch an episode, so that setting a few episodes aside does not remove the block.
    runs = np.minimum(np.maximum(np.ceil(sizes * allowance / sizes.sum()), SHORTEST_RUN), sizes)
    runs = runs.astype(int)
    firsts = scene.first_rows + rng.integers(sizes - runs + 1)
    order = rng.permutation(len(runs))
    rows = ranges(firsts[order], runs[order])
    return overwritten(scene, rows, rng.choice(block, len(rows)), allowance)


def hubs(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """A few contexts turn up all over the data, each only beside its own followers. The
    followers of a hub come from all states, so they are alike in nothing else."""
    lineup = across_states(scene, rng)
    n_hubs = min(HUBS_A_STATE * len(scene.members), len(lineup))
    hub_of = np.zeros(len(scene.states), int)
    hub_of[lineup] = rng.choice(lineup, n_hubs, replace=False)[np.arange(len(lineup)) % n_hubs]
    # Every other row at most, or hubs would overwrite each other's followers.
    rows = rng.permutation(scene.steps[scene.steps % 2 == 0] + 1)
    rows = rows[scene.writable[rows - 1]]
    before = hub_of[scene.contexts[rows - 1]]
    after = hub_of[scene.contexts[(rows + 1) % len(scene.contexts)]]
    order = np.argsort(before != after, kind="stable")
    return overwritten(scene, rows[order], before[order], allowance)


def decoy_episodes(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Whole episodes come from another block MDP on the same contexts and actions. Its states cut
    across the true ones, and its moves are certain, so an episode of it outweighs a true one."""
    lineup = across_states(scene, rng)
    size = len(scene.members)
    moves = rng.permuted(np.tile(np.arange(size), (scene.n_actions, 1)), axis=1)
    moves[0] = np.roll(np.arange(size), 1)  # so that every state is reached

    costs = np.add.reduceat(scene.writable, scene.first_rows, dtype=int)
    chosen = []
    for episode in rng.permutation(len(costs)):
        if costs[episode] <= allowance:
            chosen.append(episode)
            allowance -= costs[episode]
    path = np.full(len(scene.contexts), -1)
    rows = scene.first_rows[chosen]
    path[rows] = rng.integers(size, size=len(rows))
    while len(rows := rows[scene.actions[rows] >= 0]):
        path[rows + 1] = moves[scene.actions[rows], path[rows]]
        rows = rows + 1

    contexts, visits = scene.contexts.copy(), np.bincount(scene.contexts)
    for state, rows in enumerate(positions_of((path + 1) * scene.writable)[1:]):
        members = lineup[state::size]
        contexts[rows] = rng.choice(members, len(rows), p=visits[members] / visits[members].sum())
    return contexts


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
