"""Estimate the latent model once the states are known."""

from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.encoders.table import ContextTable


def latent_model(
    flows: np.ndarray,
    starts: np.ndarray,
    reward_sums: np.ndarray,
    ended: np.ndarray,
    terminal: np.ndarray,
) -> dict[str, Any]:
    """The model fields of an `Abstraction`, from totals by state.

    Shapes: flows (S, A, S); reward_sums and ended (S, A); starts and terminal (S,).
    """
    pair_counts = flows.sum(axis=2)
    tried = pair_counts > 1e-6
    divisor = np.where(tried, pair_counts, 1)
    arrivals = flows.sum(axis=(0, 1)) / flows.sum()
    transition = np.where(tried[..., None], flows / divisor[..., None], arrivals)
    transition[terminal] = np.eye(len(terminal))[terminal, None]
    return {
        "transition": transition,
        "reward": np.where(tried, reward_sums / divisor, 0),
        "termination": np.where(terminal[:, None], 1, np.clip(ended / divisor, 0, 1)),
        "start": starts / starts.sum() if starts.any() else arrivals,
        "terminal": terminal,
        "pair_counts": pair_counts,
    }


def abstraction_of_counts(
    counts: Counts, posterior: np.ndarray, flows: np.ndarray | None = None, **findings: Any
) -> Abstraction:
    """Wrap the (n, S) posterior of the contexts, with the model that it implies.

    `flows` are the expected counts between states, if the method has better ones than those of
    the most probable labels. `findings` are the remaining fields of the abstraction.
    """
    n_states, n_actions = posterior.shape[1], counts.n_actions
    labels = posterior.argmax(axis=1)
    if flows is None:
        flows = counts.between_states(labels, n_states)

    totals = np.zeros((3, n_states, n_actions))
    if (outcomes := counts.outcomes) is not None:
        for state in range(n_states):
            share = posterior[outcomes.context, state]
            for row, column in enumerate((outcomes.steps, outcomes.reward_sum, outcomes.ended)):
                totals[row, state] = np.bincount(outcomes.action, share * column, n_actions)
    reward_sums, ended = totals[1:] / np.maximum(totals[0], 1e-12) * flows.sum(axis=2)

    terminal = np.zeros(n_states, bool)
    if counts.endings is not None:
        terminal[labels[counts.endings.context]] = True
        terminal[labels[np.diff(counts.offsets) > 0]] = False

    model = latent_model(flows, counts.starts @ posterior, reward_sums, ended, terminal)
    return Abstraction(
        ContextTable.of(counts, posterior), counts.actions.values, **model, **findings
    )
