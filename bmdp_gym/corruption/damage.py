"""Corruption of episodes in memory: at random, or by an adversary."""

import dataclasses
import warnings
from fractions import Fraction
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.corruption.adversaries.scene import Scene
from bmdp_gym.simulation import Rollouts, Touched
from bmdp_gym.support import checks
from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.hashing import numbered
from decoders.data.pile import Pile
from decoders.data.stored import Stored
from decoders.data.vocabulary import Vocabulary
from decoders.support.progress import track


def corrupt_rollouts(
    rollouts: Rollouts,
    *,
    episodes: float = 1.0,
    contexts: float = 0.0,
    actions: float = 0.0,
    rewards: float = 0.0,
    attack: str | None = None,
    budget: float | None = None,
    seed: int = 0,
) -> Rollouts:
    """A corrupted copy, whose `touched` says what was replaced. See `bmdp_gym.corrupt`."""
    check_settings(episodes, contexts, actions, rewards, attack, budget, seed)
    rng = np.random.default_rng([seed, 3])
    if attack is not None and budget is not None:
        return attacked(rollouts, attack, budget, rng)
    lengths = rollouts.lengths
    count = np.array([len(lengths)])
    chosen = choose_within(count, share_of(count, episodes), rng)
    observation_flags = choose_within(lengths + 1, chosen * share_of(lengths, contexts), rng)
    action_flags = choose_within(lengths, chosen * share_of(lengths, actions), rng)

    changes = {}
    if observation_flags.any():
        others = other_observations(rollouts, observation_flags, rng)
        changes["observations"] = with_rows(rollouts.observations, observation_flags, others)
    if action_flags.any():
        others = other_actions(rollouts, action_flags, rng)
        changes["actions"] = with_rows(rollouts.actions, action_flags, others)
    # Drawn last, so that a rate of rewards leaves the rest of a seed's corruption as it is.
    reward_flags = choose_within(lengths, chosen * share_of(lengths, rewards), rng)
    if reward_flags.any():
        others = rollouts.rewards[rows_unlike(rollouts.rewards, reward_flags, "reward", rng)]
        changes["rewards"] = with_rows(rollouts.rewards, reward_flags, others)
    touched = Touched(chosen, observation_flags, action_flags, reward_flags)
    return dataclasses.replace(rollouts, touched=joined(rollouts.touched, touched), **changes)


def attacked(rollouts: Rollouts, attack: str, budget: float, rng: np.random.Generator) -> Rollouts:
    """Let an adversary rewrite at most ⌊budget·N⌋ of the N observations."""
    scene = Scene.of(rollouts)
    allowance = int(share_of(np.array(len(scene.contexts)), budget))
    contexts = ADVERSARIES[attack](scene, allowance, rng)
    flags = contexts != scene.contexts
    examples = np.unique(scene.contexts, return_index=True)[1]
    written = streaming.view(rollouts.observations, examples[contexts[flags]])
    no_steps = np.zeros(len(rollouts.rewards), dtype=bool)
    touched = Touched(np.logical_or.reduceat(flags, scene.first_rows), flags, no_steps, no_steps)
    return dataclasses.replace(
        rollouts,
        observations=with_rows(rollouts.observations, flags, written),
        touched=joined(rollouts.touched, touched),
    )


def check_settings(
    episodes: float,
    contexts: float,
    actions: float,
    rewards: float,
    attack: str | None,
    budget: float | None,
    seed: int,
) -> None:
    rates = {"episodes": episodes, "contexts": contexts, "actions": actions, "rewards": rewards}
    for name, rate in rates.items():
        checks.number(f"the rate of corrupted {name}", rate, most=1)
    checks.whole_number("seed", seed, least=0)
    if attack is None:
        if budget is not None:
            raise ValueError(f"a budget needs an attack: one of {', '.join(ADVERSARIES)}")
        return
    checks.one_of("attack", attack, ADVERSARIES)
    if budget is None:
        raise ValueError("an attack needs a budget: the share of observations that it may rewrite")
    checks.number("budget", budget, most=1)
    if episodes != 1 or contexts or actions or rewards:
        raise ValueError(
            "an attack takes a budget and no rates; to add random corruption, corrupt its result"
        )


def share_of(totals: np.ndarray, rate: float) -> np.ndarray:
    """⌊rate · total⌋ for the fraction that the user meant, so that 0.29 of 100 is 29."""
    fraction = Fraction(str(rate)).limit_denominator(10**9)
    return totals * fraction.numerator // fraction.denominator


def choose_within(sizes: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flags for groups laid end to end, with `counts[i]` of group i set at random."""
    flags = np.zeros(sizes.sum(), dtype=bool)
    firsts = np.cumsum(sizes) - sizes
    for group in np.flatnonzero(counts):
        flags[firsts[group] + rng.choice(sizes[group], counts[group], replace=False)] = True
    return flags


def joined(earlier: Touched | None, touched: Touched) -> Touched:
    return touched if earlier is None else Touched(*map(np.logical_or, earlier, touched))


def with_rows(batch: Batch, flags: np.ndarray, rows: Batch) -> Batch:
    def replaced(old: Any, new: Any) -> Any:
        if isinstance(old, Stored):
            source = np.where(flags, len(old) + np.cumsum(flags) - 1, np.arange(len(old)))
            return Stored.of([old, new]).view(source)
        old = old.copy()
        old[flags] = new
        return old

    return batches.apply(replaced, batch, rows)


def replacement_source(rollouts: Rollouts) -> str:
    """Where new observations come from: the best that is known."""
    if rollouts.latent_states is None:
        return "other observations"
    return (
        "observations of other states" if rollouts.emission is None else "emission of other states"
    )


def other_observations(rollouts: Rollouts, flags: np.ndarray, rng: np.random.Generator) -> Batch:
    states, emission, seen = rollouts.latent_states, rollouts.emission, rollouts.observations
    is_large = streaming.is_large(seen)
    if states is None:
        warnings.warn(
            "the true states are unknown, so replacements are drawn from the data's other "
            "observations, and some may belong to the same state",
            stacklevel=3,
        )
        values = numbered(seen) if is_large else Vocabulary.encode(seen)[1]
        return streaming.view(seen, rows_unlike(values, flags, "observation", rng))
    if emission is None:
        clean = None if rollouts.touched is None else ~rollouts.touched.observations
        return streaming.view(seen, rows_unlike(states, flags, "state", rng, clean))
    others = other_than(states[flags], emission.n_states, "state", rng)
    pile, size = Pile(), streaming.slices(seen)[0].stop if is_large else len(others)
    for part in track(np.split(others, range(size, len(others), size)), "Corrupting"):
        pile.add(emission.emit(part, rng, emission.new_memory(len(part), rng)))
    return pile.joined()


def other_actions(rollouts: Rollouts, flags: np.ndarray, rng: np.random.Generator) -> Batch:
    space = rollouts.action_space
    if isinstance(space, gym.spaces.Discrete):
        indices = rollouts.actions[flags] - space.start
        return space.start + other_than(indices, int(space.n), "action", rng)
    if any(part.dtype.kind == "f" for part in batches.leaves(rollouts.actions)):
        raise ValueError("the actions are continuous; only discrete actions can be corrupted")
    values = Vocabulary.encode(rollouts.actions)[1]
    return batches.take(rollouts.actions, rows_unlike(values, flags, "action", rng))


def other_than(indices: np.ndarray, size: int, what: str, rng: np.random.Generator) -> np.ndarray:
    if size < 2:
        raise ValueError(f"there is only one {what}, so no other can take its place")
    return (indices + rng.integers(1, size, len(indices))) % size


def rows_unlike(
    labels: np.ndarray,
    flags: np.ndarray,
    what: str,
    rng: np.random.Generator,
    usable: np.ndarray | None = None,
) -> np.ndarray:
    """For each flagged row, one drawn evenly from the usable rows that have another label."""
    pool = np.arange(len(labels)) if usable is None else np.flatnonzero(usable)
    pool = pool[np.argsort(labels[pool], kind="stable")]
    first, last = (np.searchsorted(labels[pool], labels[flags], side) for side in ("left", "right"))
    n_others = len(pool) - (last - first)
    if not n_others.all():
        raise ValueError(f"the data shows only one {what}, so no other can take its place")
    drawn = rng.integers(n_others)
    return pool[np.where(drawn < first, drawn, drawn + last - first)]
