"""Wear down the smallest margins of a likelihood decoder, refitting it along the way."""

import math
from dataclasses import dataclass

import numpy as np

from bmdp_gym.corruption.adversaries.likelihood import CONVINCING, UNDECIDED, Likelihood, margins
from bmdp_gym.corruption.adversaries.scene import Scene

ROUNDS = 40
SWEEPS = 2
# Rewrites get less effective as victims weaken, so plan on this share of the present yield.
CAUTION = 0.6
# The largest share of the contexts that is under attack in one round.
AT_ONCE = 0.1
# A round tries this many rewrites for each that it makes, within these bounds.
TRIES_A_REWRITE, FEWEST_TRIES, MOST_TRIES = 100, 10_000, 500_000


def greedy(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Make the rewrites that take the most from the margins of the weakest contexts.

    One rewrite can hurt four: the context that loses the visit, the one that gets it, and the
    two neighbours. The decoder puts each context in its likeliest state, and starts at the truth.
    """
    contexts = scene.contexts.copy()
    nats_a_rewrite = CONVINCING
    for _ in range(2 * ROUNDS):
        free = np.flatnonzero(scene.writable & (contexts == scene.contexts))
        left = allowance - int(np.count_nonzero(contexts != scene.contexts))
        if not left or not len(free):
            break
        labels, rivals, margin = refit(scene, contexts)

        weakest = scene.weakest(margin)
        standing = weakest[margin[weakest] > -CONVINCING][: math.ceil(AT_ONCE * len(labels))]
        if not len(standing):
            break
        gaps = margin[standing] + CONVINCING
        victims = standing[np.cumsum(gaps) - gaps < CAUTION * left * nats_a_rewrite]
        needs = np.zeros(len(labels))
        needs[victims] = gaps[: len(victims)]

        # A victim's label is about to change, so harm that rests on it would not last.
        labels[victims] = UNDECIDED
        likelihood = Likelihood.fit(scene, labels[contexts])

        quota = min(left, math.ceil(allowance / ROUNDS))
        n_tries = min(max(TRIES_A_REWRITE * quota, FEWEST_TRIES), MOST_TRIES)
        rows, new = propose(scene, free, victims, rivals, n_tries, rng)
        hurt, losses = Decoder(likelihood, contexts, scene.states, rivals).losses(rows, new)
        chosen, nats = best_rewrites(rows, hurt, losses, needs, quota)
        contexts[rows[chosen]] = new[chosen]
        nats_a_rewrite = nats / len(chosen) if chosen else nats_a_rewrite * 2
    return contexts


def refit(scene: Scene, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The decoder's labels, rivals and margins. It starts from the truth every time, as errors
    that only hold each other up would not fool a decoder that starts elsewhere."""
    labels = scene.states
    for _ in range(SWEEPS):
        scores = Likelihood.fit(scene, labels[contexts]).of_contexts(contexts, len(labels))
        rivals, margin = margins(scene, scores)
        labels = np.where(scene.usable & (margin < 0), rivals, scene.states)
    return labels, rivals, margin


def propose(
    scene: Scene,
    free: np.ndarray,
    victims: np.ndarray,
    rivals: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to try, and a context to write in each. Half of the rows are the victims' own, and
    half of the contexts are victims that would pass for the row's state."""
    own = free[np.isin(scene.contexts[free], victims)]
    rows = rng.choice(free, count)
    if len(own):
        rows[::2] = rng.choice(own, len(rows[::2]))
    new = np.where(
        rng.random(count) < 0.5, rng.choice(victims, count), scene.contexts[rng.choice(free, count)]
    )
    by_rival = victims[np.argsort(rivals[victims], kind="stable")]
    states = scene.states[scene.contexts[rows]]
    first, last = (np.searchsorted(rivals[by_rival], states, side) for side in ("left", "right"))
    fitting = (first < last) & (rng.random(count) < 0.5)
    new[fitting] = by_rival[rng.integers(first[fitting], last[fitting])]
    return rows, new


@dataclass(frozen=True, eq=False)
class Decoder:
    """A fitted decoder, which weighs the true state of each context against its rival."""

    likelihood: Likelihood
    contexts: np.ndarray
    states: np.ndarray
    rivals: np.ndarray

    def losses(self, rows: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The four contexts that writing `new` in `rows` affects, and the margin each loses."""
        table, events, path = self.likelihood.table, self.likelihood.events, self.likelihood.path
        labels = np.zeros_like(self.states)
        labels[self.contexts] = path
        old, before = self.contexts[rows], self.contexts[rows - 1]
        after = self.contexts[(rows + 1) % len(path)]

        def lead(context: np.ndarray) -> np.ndarray:
            score = self.likelihood.of_rows
            return score(rows, self.states[context]) - score(rows, self.rivals[context])

        def neighbours_leads(label: np.ndarray) -> np.ndarray:
            into, out_of = events[rows - 1], events[rows]
            own, rival = (
                np.stack([table[side[before], into, label], table[label, out_of, side[after]]])
                for side in (self.states, self.rivals)
            )
            return own - rival

        of_neighbours = neighbours_leads(labels[old]) - neighbours_leads(labels[new])
        losses = np.column_stack([lead(old), -lead(new), *of_neighbours])
        return np.column_stack([old, new, before, after]), losses * (old != new)[:, None]


def best_rewrites(
    rows: np.ndarray, hurt: np.ndarray, losses: np.ndarray, needs: np.ndarray, quota: int
) -> tuple[list[int], float]:
    """Up to `quota` of the tries, no two of them adjacent, and the nats of need that they meet."""

    def worth(tries: int | slice) -> np.ndarray:
        need = np.maximum(needs[hurt[tries]], 0)
        return (np.minimum(losses[tries], need) * (need > 0)).sum(axis=-1)

    promised = worth(slice(None))
    chosen: list[int] = []
    blocked, total = set(), 0.0
    for index in np.argsort(-promised, kind="stable")[: 20 * quota].tolist():
        # Earlier choices may have finished its victims off.
        if rows[index] in blocked or (value := worth(index)) <= max(0.7 * promised[index], 0):
            continue
        np.subtract.at(needs, hurt[index], losses[index] * (needs[hurt[index]] > 0))
        blocked |= {rows[index] - 1, rows[index], rows[index] + 1}
        chosen.append(index)
        total += float(value)
        if len(chosen) == quota:
            break
    return chosen, total
