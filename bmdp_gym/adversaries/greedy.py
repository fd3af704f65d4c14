"""Wear down the smallest margins of a likelihood decoder, refitting it along the way."""

import math
from dataclasses import dataclass

import numpy as np

from bmdp_gym.adversaries.likelihood import CONVINCING, UNDECIDED, Likelihood, margins
from bmdp_gym.adversaries.scene import Scene

ROUNDS = 40
# Rewrites get less effective as victims weaken, so plan on this share of the present yield.
CAUTION = 0.6
# A round tries this many rewrites for each that it makes, within these bounds.
TRIES_A_REWRITE, FEWEST_TRIES, MOST_TRIES = 100, 10_000, 500_000


def greedy(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Make the rewrites that take the most from the margins of the weakest contexts.

    One rewrite can hurt four: the context that loses the visit, the one that gets it, and the
    two neighbours. The decoder puts each context in its likeliest state, and starts at the truth.
    """
    contexts, labels = scene.contexts.copy(), scene.states
    usable = np.flatnonzero(scene.usable)
    nats_a_rewrite = CONVINCING
    for _ in range(2 * ROUNDS):
        free = np.flatnonzero(scene.writable & (contexts == scene.contexts))
        left = allowance - int(np.count_nonzero(contexts != scene.contexts))
        if not left or not len(free):
            break
        likelihood = Likelihood.fit(scene, labels[contexts])
        scores = likelihood.of_contexts(contexts, len(labels))
        rivals, margin = margins(scene, scores)

        weakest = usable[np.argsort(margin[usable], kind="stable")][: scene.most_victims]
        needs = needs_of(weakest, margin, left * nats_a_rewrite * CAUTION)
        # A victim's label is about to change, so harm that rests on it would not last.
        labels = np.where(scene.usable & (margin < 0), rivals, scene.states)
        labels[needs > 0] = UNDECIDED
        quota = min(left, math.ceil(allowance / ROUNDS))
        tries = np.clip(TRIES_A_REWRITE * quota, FEWEST_TRIES, MOST_TRIES)
        rows, new = rng.choice(free, tries), rng.choice(np.flatnonzero(needs), tries)
        hurt, losses = Decoder(likelihood, contexts, scene.states, rivals).losses(rows, new)
        chosen, nats = best_rewrites(rows, hurt, losses, needs, quota)
        contexts[rows[chosen]] = new[chosen]
        nats_a_rewrite = nats / len(chosen) if chosen else nats_a_rewrite * 2
    return contexts


def needs_of(weakest: np.ndarray, margin: np.ndarray, affordable: float) -> np.ndarray:
    """The nats to take from each context: from as many of the weakest as can be finished off."""
    gaps = margin[weakest] + CONVINCING
    if gaps.max() <= 0:  # all have fallen, so push them further
        gaps += CONVINCING - gaps.min()
    gaps = np.maximum(gaps, 0)
    needs = np.zeros(len(margin))
    needs[weakest] = np.where(np.cumsum(gaps) - gaps < affordable, gaps, 0)
    return needs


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
