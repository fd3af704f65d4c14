"""Beyond blocks: features φ(x, a) such that P(y | x, a) = ⟨φ(x, a), μ(y)⟩, learned from counts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from decoders.data.counts import Counts
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.sources import gather
from decoders.support.checks import whole_number
from decoders.support.kmeans import cluster
from decoders.support.limits import MAX_BELIEFS, MAX_STATES, require_at_most

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ROUNDS = 200
CONVERGED = 1e-5  # nats a transition, gained in one round
PRIOR_STEPS = 1.0  # each pair is given this many steps of the average pair
EDGES_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class LowRankFeatures:
    """Call it with an observation and an action. A pair that was never seen gets the average.

    Attributes:
        phi: `(n, A, rank)`, on the simplex, in the order of `contexts.values` and `actions.values`.
        mu: `(rank, n)`, a distribution over next contexts in each row.
    """

    contexts: Vocabulary
    actions: Vocabulary
    phi: np.ndarray
    mu: np.ndarray
    average: np.ndarray

    def __call__(self, observation: Any, action: Any) -> np.ndarray:
        (x,), (a,) = self.contexts.lookup([observation]), self.actions.lookup([action])
        return (self.average if UNSEEN in (x, a) else self.phi[x, a]).copy()

    def __repr__(self) -> str:
        return "LowRankFeatures({:,} contexts, {} actions, rank {})".format(*self.phi.shape)


def learn_features(source: Any, rank: int, *, seed: int = 0, **options: Any) -> LowRankFeatures:
    """Fit a non-negative factorisation of the transitions by maximum likelihood.

    The source and the options are those of `decoders.read`. Its observations must repeat.
    """
    from scipy.sparse import csr_array

    rank = whole_number("the rank", rank)
    data = gather(source, **options)
    counts = data if isinstance(data, Counts) else Counts.from_episodes(data)
    n_contexts, n_actions = counts.n_contexts, counts.n_actions
    if not counts.n_moves or counts.visits.max() < 2:
        raise ValueError("no observation of the source repeats, so there is nothing to count")
    if rank > (reached := len(np.unique(counts.target))):
        raise ValueError(f"the rank {rank} is more than the {reached:,} observations arrived at")
    require_at_most(rank, MAX_STATES, "features")
    require_at_most(n_contexts * n_actions * rank, MAX_BELIEFS, "feature values")

    pair = counts.source.astype(np.int64) * n_actions + counts.action
    shape = n_contexts * n_actions, n_contexts
    table = csr_array((counts.count.astype(float), (pair, counts.target)), shape=shape)
    phi, mu, average = factorise(table, first_factors(table, rank, seed), payments(counts))
    phi = phi.reshape(n_contexts, n_actions, rank)
    return LowRankFeatures(counts.contexts, counts.actions, phi, mu, average)


def first_factors(table: "csr_array", rank: int, seed: int) -> np.ndarray:
    """μ to start from: one factor for each cluster of contexts that the same pairs lead to."""
    from sklearn.utils.extmath import randomized_svd

    departures, arrivals = table.sum(axis=1), table.sum(axis=0)
    # Adding the mean degree keeps rare rows and columns from taking over the singular vectors.
    rows, columns = ((total + total.mean()) ** -0.5 for total in (departures, arrivals))
    scaled = (table * rows[:, None] * columns).tocsr()
    _, strengths, vectors = randomized_svd(scaled, rank, n_iter=20, random_state=seed)
    points = vectors.T * strengths
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    groups = cluster(points, arrivals, rank, np.random.default_rng(seed), starts=5)
    return normalised(arrivals * np.where(groups == np.arange(rank)[:, None], 1, 0.1 / rank))


def payments(counts: Counts) -> np.ndarray:
    """Each pair's steps, split between the least and the greatest reward to match its mean."""
    split = np.zeros((counts.n_contexts, counts.n_actions, 2))
    if (outcomes := counts.outcomes) is not None and outcomes.reward_range is not None:
        least, most = outcomes.reward_range
        high = (outcomes.reward_sum - least * outcomes.steps) / ((most - least) or 1)
        split[outcomes.context, outcomes.action] = np.column_stack([outcomes.steps - high, high])
    return np.maximum(split, 0).reshape(-1, 2)


def factorise(
    table: "csr_array", mu: np.ndarray, paid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """EM in which the factor behind each step is hidden. Gives φ, μ and the mean of φ.

    Rewards are linear in φ too, so they count as a second draw from it, with two outcomes.
    """
    pair, target = table.tocoo().coords
    phi = np.full((table.shape[0], len(mu)), 1 / len(mu))
    pays = np.full((len(mu), 2), 0.5)
    ratios, previous = table.copy(), -np.inf
    for _ in range(MAX_ROUNDS):
        chance, by_target = np.empty(len(pair)), np.ascontiguousarray(mu.T)
        for begin in range(0, len(pair), EDGES_AT_ONCE):
            part = slice(begin, begin + EDGES_AT_ONCE)
            chance[part] = np.einsum("ek,ek->e", phi[pair[part]], by_target[target[part]])
        pay_chance = phi @ pays
        ratios.data, pay_ratios = table.data / chance, paid / pay_chance
        explained = phi * (ratios @ by_target + pay_ratios @ pays.T)
        average = normalised(explained.sum(axis=0))
        mu = normalised(mu * (ratios.T @ phi).T)
        pays = normalised(pays * (phi.T @ pay_ratios) + 1e-6)
        phi = normalised(explained + PRIOR_STEPS * average)
        likelihood = table.data @ np.log(chance) + np.vdot(paid, np.log(pay_chance))
        if abs(likelihood - previous) < CONVERGED * table.data.sum():
            break
        previous = likelihood
    return phi, mu, average


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
