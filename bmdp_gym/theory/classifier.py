"""The oracle: the best guess at each context, given the model and every other context's state."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

from bmdp_gym.model import BlockMDP
from bmdp_gym.theory.contexts import members, require_contexts
from decoders import Counts, Episodes, gather, misclassification
from decoders.data.batches import Batch

# Stands in for 0, so that corrupted data, which the model forbids, still gets an answer.
IMPOSSIBLE = 1e-100
# Emission probabilities closer than this ratio count as one, which keeps Zipf emissions quick.
LEVEL_RATIO = 1.005


def oracle(model: BlockMDP, data: Any, *, use_visits: bool = True) -> np.ndarray:
    """The probability of each state for every context of the model, seen or not, `(n, S)`.

    The data is any source that `decoders.decode` takes.

    The evidence is transitions, starts and terminations, but not rewards or the choice of actions.
    The oracle knows which emission probabilities each state has, but not who has which, so how
    often a context was seen is evidence too. `use_visits=False` leaves that out.
    """
    require_contexts(model)
    data = gather(data)
    counts = Counts.from_episodes(data) if isinstance(data, Episodes) else data
    ids = _ids(counts.contexts.values, model.n_contexts, "observations")
    action = _ids(counts.actions.values, model.n_actions, "actions")[counts.action]
    source, target = ids[counts.source], ids[counts.target]
    starts, visits = np.zeros((2, model.n_contexts))
    starts[ids], visits[ids] = counts.starts, counts.visits

    scores = _transition_scores(model, source, action, target, counts.count)
    scores += starts[:, None] * _log(model.start)

    pairs = model.decoding[source] * model.n_actions + action
    taken = np.bincount(pairs, counts.count, model.n_states * model.n_actions)
    arrivals = starts.sum() * model.start + taken @ model.transition.reshape(len(taken), -1)
    if use_visits:
        scores += _visit_scores(model, visits, arrivals)
    else:
        scores += np.log(np.bincount(model.decoding)) - visits[:, None] * _log(arrivals)
        scores[np.ix_(visits > 0, arrivals == 0)] = -np.inf

    if counts.endings is not None:
        ended = np.zeros(model.n_contexts, bool)
        ended[ids[counts.endings.context]] = True
        scores += _log(ended[:, None] == model.terminal) * visits[:, None]
    return softmax(scores, axis=1)


def oracle_error(model: BlockMDP, data: Any, *, use_visits: bool = True) -> float:
    """The fraction of all n contexts that the oracle gets wrong."""
    labels = oracle(model, data, use_visits=use_visits).argmax(axis=1)
    return misclassification(model.decoding, labels)


def _ids(values: Batch, size: int, what: str) -> np.ndarray:
    is_ids = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "i"
    if is_ids and values.min() >= 0 and values.max() < size:
        return values
    raise ValueError(f"the data is not from this model, whose {what} are 0 to {size - 1}")


def _log(probability: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probability, IMPOSSIBLE))


def _transition_scores(
    model: BlockMDP, source: np.ndarray, action: np.ndarray, target: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Σ ln p over the transitions of each context, were it in each state, `(n, S)`."""
    log_p = _log(model.transition * ~model.terminal[:, None, None])
    n_states, n_actions, state = model.n_states, model.n_actions, model.decoding

    def total(
        chosen: np.ndarray, row: np.ndarray, column: np.ndarray, table: np.ndarray
    ) -> np.ndarray:
        entries = count[chosen].astype(float), (row[chosen], column[chosen])
        return csr_array(entries, shape=(model.n_contexts, len(table))) @ table

    loop = source == target  # both of its ends move with the context
    scores = total(loop, source, action, np.einsum("sas->as", log_p))
    scores += total(~loop, source, action * n_states + state[target], log_p.reshape(n_states, -1).T)
    scores += total(~loop, target, state[source] * n_actions + action, log_p.reshape(-1, n_states))
    return scores


def _visit_scores(model: BlockMDP, visits: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """ln Σ q^visits · exp(−q · arrivals) over the emission probabilities q of each state."""
    distinct, position = np.unique(visits, return_inverse=True)
    scores = np.empty((len(distinct), model.n_states))
    for state, group in enumerate(members(model)):
        emission = model.emission_probability[group]
        _, level = np.unique(np.round(_log(emission) / np.log(LEVEL_RATIO)), return_inverse=True)
        sizes = np.bincount(level)
        q = np.bincount(level, emission) / sizes
        terms = distinct[:, None] * _log(q) - q * arrivals[state]
        scores[:, state] = logsumexp(terms + np.log(sizes), axis=1)
    return scores[position]
