"""Cut continuous actions into bins, each of which is known by the real action at its centre."""

from dataclasses import replace

import numpy as np

from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.support.checks import whole_number
from decoders.support.limits import MAX_ACTIONS, require_at_most


def bin_centres(low: np.ndarray, high: np.ndarray, n_bins: int) -> np.ndarray:
    """One action for each cell of an even grid, with `n_bins` along each coordinate."""
    n_bins = whole_number("action_bins", n_bins, least=2)
    if not np.isfinite([low, high]).all():
        raise ValueError("actions without bounds cannot be cut into bins")
    sizes = np.where(high > low, n_bins, 1).ravel().tolist()
    require_at_most(n_bins ** int(np.sum(high > low)), MAX_ACTIONS, "bins of actions")
    cells = np.array(np.unravel_index(np.arange(np.prod(sizes)), sizes)).T.reshape(
        -1, *np.shape(low)
    )
    centres = low + (high - low) * (cells + 0.5) / n_bins
    return centres.astype(np.result_type(low, np.float32))


def centres_of(episodes: Episodes, n_bins: int) -> np.ndarray:
    """The bins that span the logged actions."""
    actions = _numbers(episodes.actions)
    return bin_centres(actions.min(axis=0), actions.max(axis=0), n_bins)


def binned(episodes: Episodes, centres: np.ndarray) -> Episodes:
    """The episodes with each action replaced by the nearest centre.

    Propensities are dropped, since that of one action is not that of its bin.
    """
    nearest = centres[nearest_bin(episodes.actions, centres)]
    return replace(episodes, actions=nearest, action_values=centres, propensities=None)


def nearest_bin(actions: Batch, centres: np.ndarray) -> np.ndarray:
    """The index of each action's bin. Actions beyond the grid go to its edge."""
    from scipy.spatial import KDTree

    actions, grid = _numbers(actions), centres.reshape(len(centres), -1)
    if actions[:1].size != grid.shape[1]:
        raise ValueError(f"expected actions of shape {centres.shape[1:]}, got {actions.shape[1:]}")
    return KDTree(grid).query(actions.reshape(len(actions), -1))[1]


def _numbers(actions: Batch) -> np.ndarray:
    try:
        numbers = actions.astype(float if actions.dtype.kind != "f" else actions.dtype)
    except (AttributeError, ValueError):
        raise ValueError("action_bins needs actions that are numbers or vectors") from None
    return numbers
