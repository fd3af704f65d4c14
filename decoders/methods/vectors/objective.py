"""The one objective that compares partitions: what they tell of control, on held-out runs.

A partition's tables give the chance of the state some steps later, for each action that could
have been taken. It scores the log-ratio of that chance under the action taken to its mean under
the behaviour policy: a multi-step inverse model (Lamb et al., 2022) that runs on a forward model,
as periodic dynamics need (Levine, Stone and Zhang, 2024). It also scores for later rewards and
endings. Whatever no action moves and no reward follows adds nothing, however predictable it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import entr

from decoders.methods.vectors.behaviour import Behaviour
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.markov import Markov
from decoders.model.dependence import split_evidence
from decoders.model.evidence import DECISIVE, shrunk
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import tally
from decoders.model.timescales import slow_processes
from decoders.verdict.score import SIGNIFICANCE

LOOK_AHEAD = 5
# The row of a state and action is shrunk towards the state's, by the best of these many steps.
SHRINKAGES = 0.5, 4, 32, 256
BLOCK = 2 * LOOK_AHEAD  # scores of steps this close share their futures
# An exogenous factor at least doubles the states. Smaller differences are left to significance.
FEWER, IDLE = 0.67, 0.1


class Score(NamedTuple):
    """A partition's nats for each held-out step: of control, and of predicting the next state.

    `labels` are those of all the `runs`. `breadth` is the effective number of states, to which
    rare ones add little.
    """

    labels: np.ndarray
    runs: Chains
    breadth: float
    control: np.ndarray
    prediction: np.ndarray

    @property
    def shows_control(self) -> bool:
        return self.runs.n_actions > 1 and is_clear(self.control)

    @property
    def is_mostly_idle(self) -> bool:
        """Whether actions have next to no part in what the states predict, as with a distractor."""
        return self.runs.n_actions > 1 and self.control.sum() < IDLE * self.prediction.sum()

    def misses(self, other: "Score") -> bool:
        """Whether the other partition tells apart, within a state, steps with different results.

        It must also do so once each of its own states is given the commonest label among its
        steps. Otherwise it only corrects some stray labels.
        """
        shape = other.labels.max() + 1, self.labels.max() + 1
        commonest = tally(shape, other.labels, self.labels).argmax(axis=1)[other.labels]
        return all(_splits(each, other.labels, self.runs) for each in (self.labels, commonest))

    def gains(self, by_control: bool) -> np.ndarray:
        return self.control if by_control else self.prediction

    @classmethod
    def of(
        cls, labels: np.ndarray, training: Chains, held_out: Chains, behaviour: Behaviour
    ) -> "Score":
        """`labels` are those of the training rows, and then of the held-out ones."""
        labels = np.unique(labels, return_inverse=True)[1]
        size, tested = labels.max() + 1, labels[len(training) :]
        dynamics = Markov.of_labels(labels[: len(training)], size, training)
        flows = dynamics.flows
        steps, taken = held_out.steps, held_out.taken
        usual = shrunk(flows.sum(axis=0), dynamics.prior, SHRINKAGES[0])
        moves = taken, tested[steps], tested[steps + 1]
        tables = (shrunk(flows, usual, weight) for weight in SHRINKAGES)
        table = max(tables, key=lambda table: np.log(table[moves]).sum())

        def outcomes(states: np.ndarray, at: np.ndarray) -> np.ndarray:
            """How much better than blind these beliefs predict the pay and ending of steps."""
            ends = ending[held_out.action[at]]
            ends = np.where(held_out.final[at + 1, None], ends, 1 - ends)
            chances = dynamics.levels[held_out.action[at], held_out.level[at]] * ends
            return np.log((states * chances).sum(axis=1) / (chances @ dynamics.prior))

        ending = table @ dynamics.final
        control = outcomes(tested[steps, None] == np.arange(size), steps)
        prediction = control + np.log(table[moves] / dynamics.prior[moves[2]])
        policy = np.broadcast_to(behaviour.held_out, (len(steps), training.n_actions))
        alive = np.arange(len(steps))
        for lag in range(1, LOOK_AHEAD + 1):
            now = steps[alive]
            chances = table[:, tested[now], tested[now + lag]].T
            mean = (chances * policy[alive]).sum(axis=1)
            control[alive] += np.log(chances[np.arange(len(alive)), taken[alive]] / mean)
            alive = alive[held_out.action[now + lag] >= 0]
            control[alive] += outcomes(table[taken[alive], moves[1][alive]], steps[alive] + lag)
            table = table @ usual
        breadth = float(np.exp(entr(dynamics.prior).sum()))
        return cls(labels, training.joined(held_out), breadth, control, prediction)


def _splits(labels: np.ndarray, finer: np.ndarray, runs: Chains) -> bool:
    """Whether the next label, pay or ending of some state depends on its finer label."""
    steps = runs.steps
    pair = labels[steps] * runs.n_actions + runs.taken
    results = labels[steps + 1], 2 * runs.level[steps] + runs.final[steps + 1]
    by_pair = np.max([split_evidence(pair, each, finer[steps]) for each in results], axis=1).sum(
        axis=0
    )
    return bool(np.bincount(np.arange(len(by_pair)) // runs.n_actions, by_pair).max() > DECISIVE)


def best_of(scores: Sequence[Score]) -> int:
    """The earliest candidate, unless a later one beats it.

    Control decides, and prediction only where no candidate shows any.
    """
    best, by_control = 0, any(score.shows_control for score in scores)
    for index, score in enumerate(scores[1:], 1):
        best = index if _beats(score, scores[best], by_control) else best
    return best


def _beats(score: Score, rival: Score, by_control: bool) -> bool:
    """By a clear lead. In a tie, by states that the rival misses, or else by far fewer states."""
    lead = score.gains(by_control) - rival.gains(by_control)
    if is_clear(lead):
        return True
    if is_clear(-lead, errors=2) or not is_clear(score.gains(by_control)) or score.misses(rival):
        return False
    return score.breadth <= FEWER * rival.breadth or rival.misses(score)


def is_clear(gains: np.ndarray, errors: float = SIGNIFICANCE) -> bool:
    """Whether the sum of the steps' gains is more than so many standard errors above zero."""
    if len(gains) < 2 * BLOCK:
        return False
    blocks = np.add.reduceat(gains - gains.mean(), np.arange(0, len(gains), BLOCK))
    return bool(gains.sum() > max(errors * np.linalg.norm(blocks), 1e-3 * len(gains)))


def has_idle_process(model: LatentModel) -> bool:
    """Whether a slow function of the states moves alike under every action, as distractors do."""
    values, vectors = slow_processes(model)
    slow, tries = vectors[:, 1:][:, values[1:] > 0.5], model.pair_counts[..., None]
    if not slow.size or tries.shape[1] == 1:
        return False
    if values[1] < 0.999 < np.average(model.transition.max(axis=2), weights=model.pair_counts):
        return False  # what never surprises, and never rests, is a clock
    ahead = model.transition @ slow
    usual = (tries * ahead).sum(axis=1, keepdims=True) / (tries.sum(axis=1, keepdims=True) + 1e-9)
    effects = (np.sqrt(tries) * (ahead - usual)).reshape(-1, slow.shape[1])
    expected = (np.sqrt(tries) * ahead).reshape(effects.shape)
    noise = (
        slow.T * model.moves.sum(axis=0) @ slow
        - expected.T @ expected
        + 1e-6 * np.eye(slow.shape[1])
    )
    # In the quietest mixture of them, actions explain no more than chance and a hundredth.
    by_chance = (np.count_nonzero(tries > 0.5) - model.n_states) / tries.sum()
    return bool(eigvalsh(effects.T @ effects, noise)[0] < 2 * by_chance + 0.01)
