"""Problems whose tables are known, so that a plan's value is exact. Most are no block MDPs."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array

from bmdp_gym.support.dynamic_programming import backward_induction
from decoders import Episodes


@dataclass(frozen=True, eq=False)
class Problem:
    """One entry for each outcome of each pair, x·A + a, sorted by pair."""

    pair: np.ndarray
    chance: np.ndarray
    following: np.ndarray
    reward: np.ndarray
    ends: np.ndarray
    start: np.ndarray
    horizon: int

    @property
    def shape(self):
        return len(self.start), (self.pair[-1] + 1) // len(self.start)

    @cached_property
    def backup(self):
        paid = np.bincount(self.pair, self.chance * self.reward)
        entries = self.chance * ~self.ends, (self.pair, self.following)
        moves = csr_array(entries, shape=(len(paid), len(self.start)))
        return lambda _, value: (paid + moves @ value).reshape(self.shape)

    def value(self, actions):
        """The return of a table of actions, (horizon, n), or of their chances, (n, A)."""

        def value_of(step, q):
            if actions.dtype.kind == "f":
                return (actions * q).sum(axis=1)
            return q[np.arange(len(q)), actions[step]]

        final = np.zeros(len(self.start))
        return self.start @ backward_induction(self.backup, self.horizon, final, value_of).value

    def logger(self, randomness):
        """An expert that acts at random with this chance."""
        final = np.zeros(len(self.start))
        q = backward_induction(lambda *a: self.backup(0, 0.99 * a[1]), self.horizon, final).q[0]
        n_actions = self.shape[1]
        return (1 - randomness) * np.eye(n_actions)[q.argmax(axis=1)] + randomness / n_actions

    def log(self, logger, n_episodes, seed):
        rng, n_actions = np.random.default_rng(seed), self.shape[1]
        edges, limits = np.cumsum(self.chance), np.cumsum(logger, axis=1)[:, :-1]
        first = context = rng.choice(len(self.start), n_episodes, p=self.start)
        episode, steps = np.arange(n_episodes), []
        for _ in range(self.horizon):
            action = (rng.random((len(context), 1)) > limits[context]).sum(axis=1)
            drawn = np.searchsorted(edges, context * n_actions + action + rng.random(len(action)))
            steps.append((episode, drawn))
            episode, context = (
                part[~self.ends[drawn]] for part in (episode, self.following[drawn])
            )
        episode, drawn = map(np.concatenate, zip(*steps, strict=True))
        drawn, lengths = drawn[np.argsort(episode, kind="stable")], np.bincount(episode)
        observations = np.insert(self.following[drawn], np.cumsum(lengths) - lengths, first)
        taken, ended = self.pair[drawn] % n_actions, self.ends[drawn[np.cumsum(lengths) - 1]]
        return Episodes(
            observations, lengths, taken, self.reward[drawn], ended, np.arange(n_actions)
        )


def from_outcomes(outcomes, start, horizon):
    """From `outcomes[x][a]`, a list of (chance, next, reward, ends), as Gymnasium has it."""
    rows = [
        (x * len(outcomes[x]) + a, *outcome)
        for x in range(len(start))
        for a in range(len(outcomes[x]))
        for outcome in outcomes[x][a]
    ]
    return Problem(*map(np.array, zip(*rows, strict=True)), np.asarray(start), horizon)


@cache
def toy_text(name):
    env = gym.make(max(known for known in gym.registry if known.startswith(f"{name}-v")))
    tables = env.unwrapped
    return from_outcomes(tables.P, tables.initial_state_distrib, env.spec.max_episode_steps)


@cache
def blackjack():
    """Gymnasium's rules with `sab=False`. A context is a total, the dealer's card and an ace."""
    cards = [(min(card, 10), 1 / 13) for card in range(1, 14)]

    def draw(total, soft, card):
        hard = total - 10 * soft + card
        soft = (soft or card == 1) and hard <= 11
        return hard + 10 * soft, soft

    @cache
    def dealer(total, soft):
        if total >= 17:
            return {total if total <= 21 else 0: 1.0}
        final = defaultdict(float)
        for card, chance in cards:
            for score, rest in dealer(*draw(total, soft, card)).items():
                final[score] += chance * rest
        return final

    hands = [(total, False) for total in range(4, 32)] + [(total, True) for total in range(12, 22)]
    contexts = [(*hand, shown) for hand in hands for shown in range(1, 11)]
    number, outcomes = {context: x for x, context in enumerate(contexts)}, []
    for x, (total, soft, shown) in enumerate(contexts):
        scores = dealer(*draw(0, False, shown)).items()
        stick = [(chance, x, np.sign(total - score), True) for score, chance in scores]
        drawn = [(draw(min(total, 21), soft, card), chance) for card, chance in cards]
        hit = [(p, number[*hand, shown], -float(hand[0] > 21), hand[0] > 21) for hand, p in drawn]
        outcomes.append([stick, hit])
    start = np.zeros(len(contexts))
    for first, _ in cards:
        for second, _ in cards:
            for shown, _ in cards:
                start[number[*draw(*draw(0, False, first), second), shown]] += 13.0**-3
    return from_outcomes(outcomes, start, 12)


def deviating(deviation, seed, n_contexts=200, n_states=5, n_actions=3, horizon=10):
    """A block MDP in which this share of each context's moves and rewards is its own."""
    rng, state = np.random.default_rng(seed), np.arange(n_contexts) % n_states

    def mixed(draw):
        return (1 - deviation) * draw(n_states)[state] + deviation * draw(n_contexts)

    moves = mixed(lambda rows: rng.dirichlet(np.full(n_states, 0.5), (rows, n_actions)))
    pays = mixed(lambda rows: rng.random((rows, n_actions)))
    chance = moves[:, :, state, None] * np.stack([1 - pays, pays], axis=2)[:, :, None]
    pair, following, reward = np.indices((n_contexts * n_actions, n_contexts, 2)).reshape(3, -1)
    start, chance = np.full(n_contexts, 1 / n_contexts), chance.ravel() * n_states / n_contexts
    return Problem(pair, chance, following, reward * 1.0, pair < 0, start, horizon)


@cache
def sepsis():
    """ICU-Sepsis and its clinicians' policy, from the tables of the `icu-sepsis` package."""
    tables = np.load(Path(find_spec("icu_sepsis").origin).parent / "envs/assets/dynamics.npz")
    moves, pays = (tables[name].reshape(-1, len(tables["d_0"])) for name in ("tx_mat", "r_mat"))
    at = pair, following = moves.nonzero()
    outcomes = moves[at] / moves.sum(axis=1)[pair], following, pays[at], following >= 713
    return Problem(pair, *outcomes, tables["d_0"], 100), tables["expert_policy"]
