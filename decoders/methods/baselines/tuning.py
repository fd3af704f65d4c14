"""What a careful user of k-means would do: restart it, and choose its input without labels."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from decoders.data.episodes import Episodes

SAMPLE, SAMPLE_A_CLUSTER = 4_000, 20
MOST_STARTS, FINAL_ROUNDS = 10, 3
WORK = 2 * 10**7  # points × dimensions × clusters, which the starts share
OVERHEAD = 16  # the fixed cost of a distance, in dimensions


def fitted_k_means(points: np.ndarray, weights: np.ndarray, n_clusters: int, seed: int) -> KMeans:
    """The best of as many starts as is reasonable on a sample, then a few rounds on all points."""
    rng = np.random.default_rng(seed)
    n_clusters = min(n_clusters, len(points))
    sample = rng.permutation(len(points))[: max(SAMPLE, SAMPLE_A_CLUSTER * n_clusters)]
    work = len(sample) * (points.shape[1] + OVERHEAD) * n_clusters
    starts = int(np.clip(WORK // work, 1, MOST_STARTS))
    # Sums that are split over threads round differently.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than clusters
        model = KMeans(n_clusters, n_init=starts, random_state=rng.integers(2**31))
        model.fit(points[sample], sample_weight=weights[sample])
        model.set_params(init=model.cluster_centers_, n_init=1, max_iter=FINAL_ROUNDS)
        return model.fit(points, sample_weight=weights)


def predictive_gain(episodes: Episodes, states: np.ndarray, *, of_actions: bool) -> float:
    """How much the state and action tell of the next state, in nats a held-out step.

    With `of_actions` it is what the action adds to the state, which no distractor can raise.
    """
    actions, action = episodes.encode_actions()
    state, following = episodes.before_and_after(states.astype(np.int64))
    training = np.arange(len(state)) % 2 == 0
    if training.all():
        return 0.0
    size = int(states.max()) + 1

    def chance(given: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
        """Of each held-out next state, by a table that is shrunk towards `prior`."""
        cells = np.unique(given * size + following, return_inverse=True)[1]
        hits, tries = (np.bincount(keys, training)[keys[~training]] for keys in (cells, given))
        return (hits + np.sqrt(size) * prior) / (tries + np.sqrt(size))

    by_nothing = chance(0 * state, 1 / size)
    by_state = chance(state, by_nothing)
    by_both = chance(state * len(actions) + action, by_state)
    rival = by_state if of_actions and len(actions) > 1 else by_nothing
    return float(np.log(by_both / rival).mean())
