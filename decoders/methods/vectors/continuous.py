"""Cut a continuous state into the cells on which a plan does best.

No partition of it is a block MDP, so merging what behaves alike would leave too little to plan on.
Cells of several sizes are proposed, some of them finer where values or the best action change.
Each set gets the plan that the log gives it, and a smooth model of the log plays that plan.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from decoders.encoders.scorer import Scorer
from decoders.methods.vectors.cells import Cells
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.smooth_model import SmoothModel, regress
from decoders.model.shrinkage import Moments, by_state
from decoders.support.kmeans import k_means, nearest

MOST_DIMENSIONS, MOST_ACTIONS, FEWEST_STEPS, MOST_ROWS = 16, 32, 1_000, 50_000
STEPS_PER_PAIR, MOST_CELLS, N_SIZES = 20, 400, 3  # each size has a third of the cells of the last
# How much values and advantages count in a metric, against the observations as a whole.
VALUE_WEIGHTS = 0.5, 1.5
DISCOUNT, HORIZON, EPISODES = 0.995, 300, 24
ANCHORS, NEIGHBOURS = 6_000, 6
HARD = 1e4  # the sharpness of a border that is a matter of definition


class _Cells(NamedTuple):
    """The cell of a point is the highest of its inputs times `weights`. Each has an `action`."""

    metric: np.ndarray
    weights: np.ndarray
    action: np.ndarray


def cells_of(features: Features, n_states: int | None, rng: np.random.Generator) -> Scorer | None:
    """The classifier of the cells, or None unless the observations move smoothly."""
    chains = features.training.joined(features.held_out).head(MOST_ROWS)
    is_small = features.white.shape[1] <= MOST_DIMENSIONS and 2 <= chains.n_actions <= MOST_ACTIONS
    if not is_small or len(chains.steps) < FEWEST_STEPS:
        return None
    if (model := SmoothModel.of(features.white[: len(chains)], chains, rng)) is None:
        return None
    pieces = Cells.of(model.points, min(len(chains) // STEPS_PER_PAIR, 2 * MOST_CELLS), rng)
    if np.bincount(pieces.clouds(), pieces.sizes).max() < len(chains) / 4:
        return None  # the points lie in many separate clouds, as the values of dials do
    inputs, width = model.inputs(model.points), model.points.shape[1]
    # Whitening would inflate the slight differences between coordinates that move together.
    looks = np.linalg.pinv(features.whitening.basis)
    standard = looks / np.maximum(np.linalg.norm(looks, axis=0), 1e-300)
    plain, raw = (_metric(model.directions.T @ x, inputs.shape[1]) for x in (standard, looks))
    finest = int(np.clip(len(chains.steps) // (STEPS_PER_PAIR * chains.n_actions), 32, MOST_CELLS))
    if chains.reward.any():
        valued = _value_axes(model, inputs, rng)
        metrics = [plain, raw, *(np.hstack([plain, weight * valued]) for weight in VALUE_WEIGHTS)]
        counts = [n_states or finest // 3**k for k in range(N_SIZES)]
    else:
        metrics, counts = [plain], [n_states or finest // 2]

    def best(sizes: list[tuple[np.ndarray, int]], rivals: list[_Cells]) -> _Cells | None:
        cuts = (_cut(model, inputs, metric, count, rng) for metric, count in sizes)
        rivals = rivals + [cells for cells in cuts if len(cells.action) >= (n_states or 2)]
        return rivals[_returns(model, rivals, rng).argmax()] if rivals else None

    if (chosen := best([(metric, n) for metric in metrics for n in counts], [])) is None:
        return None
    if len(metrics) > 1:  # plans on cells much alike differ by luck, so the best metric tries again
        counts = [n_states or round(finest * 0.8**k) for k in range(2, 12)]
        chosen = best([(chosen.metric, n) for n in counts], [chosen]) or chosen
    weights = chosen.weights.astype(float)
    radial = model.radial._replace(projection=model.directions @ model.radial.projection)
    linear = np.vstack([model.directions @ weights[:width], weights[width:-1]])
    return Scorer(linear, weights[-1], (radial,), HARD, continuous=True)


def _metric(looks: np.ndarray, n_inputs: int) -> np.ndarray:
    """Weights on the inputs under which points lie as `points @ looks` do, with a spread of 1."""
    axes, sizes, _ = np.linalg.svd(looks, full_matrices=False)
    return np.eye(n_inputs, len(axes), dtype=np.float32) @ (
        axes * sizes / np.linalg.norm(sizes)
    ).astype(np.float32)


def _cut(
    model: SmoothModel, inputs: np.ndarray, metric: np.ndarray, count: int, rng: np.random.Generator
) -> _Cells:
    cloud, chains = inputs @ metric, model.chains
    centres = k_means(cloud, count, rng)
    used, labels = np.unique(nearest(cloud, centres), return_inverse=True)
    weights = metric @ centres[used].T
    weights[-1] -= 0.5 * (centres[used] ** 2).sum(axis=1)

    return _Cells(metric, weights, _plan(labels, chains))


def _plan(labels: np.ndarray, chains: Chains) -> np.ndarray:
    """The best first action in each cell, with shrunk estimates, as an offline plan has them."""
    steps, size, n_actions = chains.steps, labels.max() + 1, chains.n_actions
    pair = labels[steps] * n_actions + chains.taken
    following = np.where(chains.final[steps + 1], size, labels[steps + 1])
    moves, move, count = np.unique(pair * (size + 1) + following, False, True, True)
    (pair, following), value = np.divmod(moves, size + 1), np.zeros(size + 1)
    reward = np.bincount(move, chains.reward[steps]) / count
    for _ in range(HORIZON):
        total = reward + value[following]
        returns = Moments(count, count * total, count * total**2).pooled(pair, size * n_actions)
        is_tried = returns.steps.reshape(size, -1) > 0
        q = np.where(is_tried, by_state(returns, n_actions).mean, total.min())
        value[:size] = q.max(axis=1)
    return q.argmax(axis=1)


def _returns(model: SmoothModel, proposals: list[_Cells], rng: np.random.Generator) -> np.ndarray:
    """The discounted return of each proposal's plan in the model, from the same starts."""
    starts = rng.choice(
        np.flatnonzero(model.chains.first | (not model.chains.first.any())), EPISODES
    )
    points = np.tile(model.points[starts], (len(proposals), 1))
    returns, running, each = (
        np.zeros(len(points)),
        np.ones(len(points), bool),
        np.arange(len(points)),
    )
    for step in range(HORIZON if len(proposals) > 1 else 0):
        inputs = model.inputs(points)
        parts = zip(proposals, np.split(inputs, len(proposals)), strict=True)
        taken = np.concatenate([c.action[(rows @ c.weights).argmax(axis=1)] for c, rows in parts])
        following, reward = model.step(points)
        points = following[taken, each]
        returns += DISCOUNT**step * running * reward[taken, each]
        running[running] = ~model.ends(points[running])
    return returns.reshape(len(proposals), -1).mean(axis=1)


def _value_axes(model: SmoothModel, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weights on the inputs that give the value and the advantages, each of about unit size.

    Value iteration runs on a sample of the points, between which next states are interpolated.
    """
    rows = rng.permutation(np.flatnonzero(~model.chains.final))[:ANCHORS]
    following, reward = model.step(model.points[rows])
    following = following.reshape(-1, following.shape[2])
    distances, nearby = KDTree(model.points[rows]).query(following, NEIGHBOURS, eps=0.5)
    shares = 1 / (distances + 1e-9) ** 2
    shares *= ~model.ends(following)[:, None] / shares.sum(axis=1, keepdims=True)
    starts = np.arange(0, shares.size + 1, NEIGHBOURS)
    moves = csr_array((shares.ravel(), nearby.ravel(), starts), (len(shares), len(rows)))
    q = _action_values(moves, reward.ravel())
    value, advantages = q.max(axis=0), (q - q.mean(axis=0)).T
    # Which action is best matters as much where it wins by little.
    sizes = np.linalg.norm(advantages, axis=1, keepdims=True)
    advantages /= sizes + sizes.mean() + 1e-12
    value = (value - value.mean()) / (value.std() + 1e-3 * np.abs(value).max() + 1e-12)
    return regress(inputs[rows], np.column_stack([value, advantages]))


def _action_values(moves: csr_array, reward: np.ndarray) -> np.ndarray:
    """Q as (A, S), by value iteration with sparse `moves` of shape (A·S, S)."""
    value = np.zeros(moves.shape[1])
    for _ in range(HORIZON):
        q = (reward + DISCOUNT * (moves @ value)).reshape(-1, len(value))
        value = q.max(axis=0)
    return q
