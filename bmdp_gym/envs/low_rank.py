"""Low-rank MDPs: a step beyond blocks, where no two contexts need behave alike."""

from typing import Any

import numpy as np

from bmdp_gym.envs.observing import instance_rng, observed
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks

OVERLAP = 0.05  # how readily a factor leads outside its own group of contexts


class LowRankMDP(BlockMDP):
    """p(x′ | x, a) = ⟨φ(x, a), μ(x′)⟩ and r(x, a) = ⟨φ(x, a), w⟩. Each context is a state.

    phi: `(n, A, d)`, on the simplex. mu: `(d, n)`, a distribution in each row. weights: w, `(d,)`.
    A step pays `prize` or nothing.
    """

    def __init__(self, phi: np.ndarray, mu: np.ndarray, weights: np.ndarray, prize: float) -> None:
        reward = phi @ weights
        super().__init__(phi @ mu, reward, reward_chance=np.minimum(reward / prize, 1))
        self.phi, self.mu, self.weights = map(checks.read_only, (phi, mu, weights))

    def features(self, observation: int, action: int) -> np.ndarray:
        """The true φ, in the form that `LSVIUCB` takes."""
        return self.phi[self.decoding[observation], action]


def low_rank(
    *,
    horizon: int,
    n_contexts: int = 100,
    n_actions: int = 4,
    rank: int = 5,
    concentration: float = 0.3,
    one_hot: bool = False,
    instance_seed: int = 0,
    **observation: Any,
) -> BlockMDP:
    """Transitions and rewards that are linear in features of a few dimensions.

    p(x′ | x, a) = ⟨φ(x, a), μ(x′)⟩ with φ on the simplex, and each context is a latent state.
    Each of `rank` factors leads mostly to its own group of contexts. With four actions, the table
    has room for about 3,500 contexts.
    Actions: φ(x, a) is the mean of two Dirichlet(concentration) draws, one of them shared by the
    group of x. With `one_hot` the group and action fix one factor, which makes a block MDP.
    Rewards: 1 / horizon or nothing, with a mean that is linear in φ. Returns lie in [0, 1].
    """
    n_contexts = checks.whole_number("n_contexts", n_contexts)
    n_actions = checks.whole_number("n_actions", n_actions)
    rank = checks.whole_number("rank", rank, most=n_contexts)
    require_small_table(n_contexts, n_actions)
    alpha = np.full(rank, checks.number("concentration", concentration, least=1e-3))
    rng = instance_rng(instance_seed)
    group = rng.permutation(n_contexts) % rank
    is_own = group == np.arange(rank)[:, None]
    mu = rng.gamma(4, size=is_own.shape) * np.where(is_own, 1, 0 if one_hot else OVERLAP)
    shared = rng.dirichlet(alpha, (rank, n_actions))[group]
    if one_hot:
        phi = np.eye(rank)[shared.argmax(axis=2)]
    else:
        phi = (shared + rng.dirichlet(alpha, (n_contexts, n_actions))) / 2
    chance = rng.permutation(np.linspace(1, 0.05, rank))
    model = LowRankMDP(phi, mu / mu.sum(axis=1, keepdims=True), chance / horizon, 1 / horizon)
    return observed(model, instance_seed, observation, emission="states")
