"""Give states a memory: split them by whatever in the last few steps still predicts the next.

This is the idea of McCallum's U-Tree, in "Reinforcement Learning with Selective Perception and
Hidden State". Decoding stacked observations as they are would make a state of every history.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.log import Log, are_measurements
from decoders.data.vectors import Layout
from decoders.data.windows import latest, windowed
from decoders.encoders.base import Encoder
from decoders.encoders.history_tree import HistoryTree, Projection, Question
from decoders.model.evidence import reward_levels
from decoders.support.limits import MAX_STATES
from decoders.support.whitening import Whitening
from decoders.verdict.gains import chance, gain, joint

MOST_QUESTIONS, MOST_COMPONENTS = 200, 64
FEWEST_STEPS, MOST_STEPS = 40, 10_000  # of a state, from which a question is learned
LEAST_GAIN = 0.02  # nats for each step of the state


def grow(base: Encoder, log: Log, length: int, rng: np.random.Generator) -> HistoryTree:
    """Split states in rounds, since a new state can make its predecessors worth splitting."""
    assert log.episodes is not None
    episodes = log.episodes.unbroken()
    windows = windowed(log.episodes, log.action, length).observations
    tree = HistoryTree(base, len(windows["observations"]), (), _projection(latest(windows)))
    feature, states = tree.features(windows), base.predict(latest(windows))
    rows = np.delete(np.arange(len(states)), episodes.last_rows)
    action = episodes.encode_actions()[1]
    rewards = np.zeros(len(rows)) if episodes.rewards is None else episodes.rewards * 1.0
    outcome = 2 * reward_levels(rewards) + episodes.step_ends_episode

    most = min(base.n_states + MOST_QUESTIONS, MAX_STATES)
    settled: dict[int, int] = {}  # for states with no good question, how many effects they had
    while True:
        before = tree.n_states
        for state in range(before):
            own = rng.permutation(np.flatnonzero(states[rows] == state))[:MOST_STEPS]
            if len(own) < FEWEST_STEPS or tree.n_states == most:
                continue
            effect = np.unique(
                joint(action[own], states[rows[own] + 1], outcome[own]), return_inverse=True
            )[1]
            if settled.get(state) == effect.max():
                continue
            subjects = tree.subjects()
            sizes = [
                _held_out_gain(s, feature(s, lag)[rows[own]], action[own], effect)
                for s, lag in subjects
            ]
            if max(sizes) < LEAST_GAIN:
                settled[state] = effect.max()
                continue
            subject, lag = subjects[int(np.argmax(sizes))]
            question = _ask(subject, feature(subject, lag)[rows[own]], action[own], effect)
            question = question._replace(state=state, lag=lag)
            members = np.flatnonzero(states == state)
            if 0 < (moved := question.answers(feature(subject, lag)[members])).sum() < len(members):
                states[members[moved]] = tree.n_states
                tree = replace(tree, questions=(*tree.questions, question))
        if tree.n_states == before:
            return tree


def _held_out_gain(
    subject: str, feature: np.ndarray, action: np.ndarray, effect: np.ndarray
) -> float:
    """What a question that is learned from half of the steps tells of the others' effects."""
    answer = _ask(subject, feature[::2], action[::2], effect[::2]).answers(feature[1::2])
    action, effect = action[1::2], effect[1::2]
    return gain(effect, chance(effect, action), (action, answer), np.zeros_like(effect)).size


def _ask(subject: str, feature: np.ndarray, action: np.ndarray, effect: np.ndarray) -> Question:
    """Cut the feature in two, along its first canonical direction with the effects of actions."""
    if subject == "vector":
        centred = feature - feature.mean(axis=0, dtype=float)
        variance, basis = np.linalg.eigh(centred.T @ centred)
        basis = basis / np.sqrt(np.abs(variance) + 1e-3 * variance.mean() + 1e-9)
        weights = basis @ _first_direction(centred @ basis, action, effect)
        return Question(0, subject, 0, weights, _gap(feature @ weights))
    values, code, sizes = np.unique(feature, return_inverse=True, return_counts=True)
    one_hot = csr_array((sizes[code] ** -0.5, (np.arange(len(code)), code)))
    scores = _first_direction(one_hot, action, effect) / np.sqrt(sizes)
    return Question(0, subject, 0, values[scores > _gap(scores[code])])


def _first_direction(
    white: np.ndarray | csr_array, action: np.ndarray, effect: np.ndarray
) -> np.ndarray:
    """The direction in which steps of one action differ most by their effect."""

    def sums(group: np.ndarray) -> np.ndarray:
        total = csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ white
        return total if isinstance(total, np.ndarray) else total.toarray()

    sizes, action_of = np.bincount(effect), np.zeros(effect.max() + 1, int)
    action_of[effect] = action
    share = sizes / np.maximum(np.bincount(action)[action_of], 1)
    excess = (sums(effect) - share[:, None] * sums(action)[action_of]) / np.sqrt(sizes + 1)[:, None]
    return np.linalg.svd(excess, full_matrices=False)[2][0]


def _gap(scores: np.ndarray) -> float:
    """The cut that leaves the least variance on its two sides."""
    ordered = np.sort(scores)
    below = np.arange(1, len(ordered))
    between = (ordered - ordered.mean()).cumsum()[:-1] ** 2 / (below * below[::-1])
    at = int(between.argmax())
    return float(ordered[at : at + 2].mean())


def _projection(observations: Batch) -> Projection | None:
    """None for ids, and for observations that only a user's encoder or map can read."""
    if are_measurements(observations):
        with suppress(ValueError):
            layout = Layout.of(observations)
            whitening = Whitening.fit(
                lambda rows: layout.vectors(batches.take(observations, rows)),
                batches.length(observations),
                MOST_COMPONENTS,
            )
            return (
                Projection(layout, whitening.mean, whitening.basis)
                if len(whitening.spread)
                else None
            )
    return None
