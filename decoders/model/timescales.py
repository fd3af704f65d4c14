"""The slow processes of a latent chain, and the long-lived groups of states between them."""

import numpy as np

from decoders.model.latent_model import LatentModel


def timescales(model: LatentModel) -> np.ndarray:
    """How many steps each process lasts under the logged policy, slowest first.

    That is −1 / ln |λ| for each eigenvalue λ but the first. Episodes that terminate are left out,
    and a process that never decays lasts for ever.
    """
    moves = model.moves[np.ix_(*[_are_lasting(model)] * 2)]
    chain = moves / np.maximum(moves.sum(axis=1, keepdims=True), 1e-300)
    sizes = np.sort(np.abs(np.linalg.eigvals(chain)))[-2::-1]
    with np.errstate(divide="ignore"):
        return 1 / np.abs(np.log(np.where(sizes > 1 - 1e-12, 1, sizes)))


def slow_processes(model: LatentModel) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of the chain, largest first, and as columns their functions of the states.

    Moves are counted in both directions, so that a cycle does not pass for a slow process.
    """
    both_ways = model.moves + model.moves.T + 1e-9 * np.eye(model.n_states)
    scale = both_ways.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(scale[:, None] * both_ways * scale)
    return values[::-1], (scale[:, None] * vectors)[:, ::-1]


def long_lived_groups(model: LatentModel, n_groups: int | None) -> tuple[np.ndarray, float, float]:
    """Each state's (S, K) shares in the groups, and the timescales above and below the cut.

    This is the inner simplex step of Deuflhard and Weber, "Robust Perron Cluster Analysis in
    Conformation Dynamics". Without `n_groups` it cuts at the largest gap in the timescales.
    """
    values, vectors = slow_processes(model)
    # A process that is over within a step is as good as none, and none is seen to outlast the log.
    rates = -np.log(values.clip(1e-9))
    times = np.append(1 / rates[1:].clip(1 / (model.moves.sum() + 1), 1), 1)
    if n_groups is None:
        gaps = times[:-1] / times[1:]
        n_groups = int(gaps.argmax()) + 2 if gaps.max(initial=1) > 1 else 1
    points = vectors[:, :n_groups]
    corners, rest = [], points - model.occupancy @ points
    for count in range(n_groups):
        corners.append(int(np.linalg.norm(rest, axis=1).argmax()))
        far = rest[corners[-1]]
        rest = rest - np.outer(rest @ far, far) / (far @ far) if count else rest - far
    shares = np.linalg.solve(points[corners].T, points.T).T.clip(0)
    slow, fast = times[max(n_groups - 2, 0)], times[n_groups - 1]
    return shares / shares.sum(axis=1, keepdims=True), float(slow), float(fast)


def _are_lasting(model: LatentModel) -> np.ndarray:
    return ~model.terminal & (model.pair_counts.sum(axis=1) > 0)
