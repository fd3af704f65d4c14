"""Run a latent model over episodes: filter, smooth, and fit it by EM."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.stored import Stored
from decoders.model.evidence import reward_cuts, shrunk
from decoders.model.filtering import NONE, Dynamics, Inference, Runs, forward, forward_backward
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import Tallies, tally
from decoders.support.chunking import chunks
from decoders.support.limits import BELIEFS_AT_ONCE

# Each row of a model is given so many steps of the usual kind, so that nothing is impossible.
IMAGINED_STEPS = 0.5
# EM stops at this gain, in nats a step, or after this much work, in positions × states².
CONVERGED, MOST_ROUNDS, MOST_WORK = 1e-4, 30, 2e9
SURE = 1e-3  # labels with less doubt than this are counted as they are


def dynamics_of(model: LatentModel) -> Dynamics:
    """The model as the filter takes it, with no step ruled out."""
    flows, prior = model.pair_counts[..., None] * model.transition, model.occupancy
    chances = (
        np.ones((*model.reward.shape, 1)) if model.reward_chances is None else model.reward_chances
    )
    start = (1 - 1e-3) * model.start + 1e-3 * prior
    transition = np.ascontiguousarray(shrunk(flows, prior, IMAGINED_STEPS).swapaxes(0, 1))
    return Dynamics(transition, np.ascontiguousarray(chances.transpose(1, 2, 0)), start, prior)


def levels_of(model: LatentModel, rewards: np.ndarray | None, n_steps: int) -> np.ndarray:
    """The level of each reward, or NONE if the rewards or their model are missing."""
    if rewards is None or model.reward_cuts is None:
        return np.full(n_steps, NONE)
    return np.searchsorted(model.reward_cuts, rewards)


def runs_of(episodes: Episodes, action: np.ndarray, level: np.ndarray, row: np.ndarray) -> Runs:
    """Episodes as the filter takes them.

    Args:
        action, level: One entry a step. The filter starts anew after an UNKNOWN action.
        row: Each observation's row of the evidence. Unlogged positions get the row after the last.
    """
    is_step, is_start = np.ones(episodes.n_positions, bool), np.zeros(episodes.n_positions, bool)
    is_step[episodes.last_rows], is_start[episodes.first_rows] = False, episodes.is_start
    columns = np.full((2, len(is_step)), NONE, np.int32)
    columns[0, is_step], columns[1, is_step] = action, level
    rows = episodes.by_position(row)
    return Runs(
        columns[0], columns[1], np.where(rows == UNKNOWN, row.max(initial=0) + 1, rows), is_start
    )


def infer(
    model: LatentModel,
    evidence: np.ndarray,
    episodes: Episodes,
    action: np.ndarray,
    *,
    smooth: bool,
) -> Inference:
    """Filter or smooth episodes. The beliefs are those of positions, the unlogged ones too.

    Args:
        evidence: (observations, S), p(observation | state) up to a factor in each row.
        action: The index of each step's action.
    """
    rows = np.arange(len(evidence), dtype=np.int32)
    if episodes.unlogged is not None:
        evidence = np.vstack([evidence, np.ones_like(evidence[:1])])
    level = levels_of(model, episodes.rewards, episodes.n_steps)
    runs = runs_of(episodes, action, level, rows)
    return (forward_backward if smooth else forward)(evidence, runs, dynamics_of(model))


def fitted(
    proba: Any, labels: np.ndarray, episodes: Episodes, action: np.ndarray, n_actions: int
) -> LatentModel:
    """The model of states that single observations show with the probabilities `proba`.

    Wrong `labels` would blur it, so where they are in doubt it is fitted by EM. The probabilities
    may be `Stored`.
    """
    shape = proba.shape[1], n_actions
    model = LatentModel.of(Tallies.of_states(episodes, labels, action, shape))
    model = with_reward_chances(model, episodes, labels, action)
    parts = (proba[rows] for rows in chunks(*proba.shape))
    sums = sum(np.append(p.sum(axis=0, dtype=float), p.max(axis=1).sum(dtype=float)) for p in parts)
    *shares, sureness = np.divide(sums, len(proba))
    if 1 - sureness < SURE:
        return model
    # By Bayes' rule, p(observation | state) goes as the posterior over the state's share.
    prior = (np.array(shares) + 1e-12).astype(np.float32)
    evidence = proba.through(lambda p: p / prior) if isinstance(proba, Stored) else proba / prior
    rounds = int(np.clip(MOST_WORK / (proba.size * shape[0]), 2, MOST_ROUNDS))
    return refitted(model, evidence, episodes, action, rounds)


def refitted(
    model: LatentModel, evidence: Any, episodes: Episodes, action: np.ndarray, rounds: int
) -> LatentModel:
    """The model after at most so many rounds of EM. The other arguments are those of `infer`."""
    runs = replace(episodes, observations=np.arange(len(evidence)), actions=action)
    size = BELIEFS_AT_ONCE // model.n_states
    parts, before = list(runs.cut(size).in_parts(size)), -np.inf

    def totals(part: Episodes) -> tuple[np.ndarray, ...]:
        taken: Any = part.actions
        found = infer(model, evidence[part.observations], part, taken, smooth=True)
        tallies = Tallies.of_beliefs(part, found.beliefs, taken, found.flows.swapaxes(0, 1))
        return *tallies, found.levels, found.log_likelihoods.sum()

    for _ in range(rounds):
        sums = reduce(lambda a, b: tuple(map(np.add, a, b)), map(totals, parts))
        cuts, model = model.reward_cuts, LatentModel.of(Tallies(*sums[:-2]))
        if cuts is not None:
            chances = _chances(sums[-2].transpose(2, 0, 1))
            model = replace(model, reward_cuts=cuts, reward_chances=chances)
        if (likelihood := float(sums[-1]) / episodes.n_positions) < before + CONVERGED:
            break
        before = likelihood
    return model


def with_reward_chances(
    model: LatentModel, episodes: Episodes, states: np.ndarray, action: np.ndarray
) -> LatentModel:
    """The model, with the distribution of rewards under the states of the observations."""
    if episodes.rewards is None or not len(cuts := reward_cuts(episodes.rewards)):
        return model
    state, level = episodes.before_and_after(states)[0], np.searchsorted(cuts, episodes.rewards)
    counts = tally((*model.reward.shape, len(cuts) + 1), state, action, level)
    return replace(model, reward_cuts=cuts, reward_chances=_chances(counts))


def _chances(counts: np.ndarray) -> np.ndarray:
    usual = shrunk(counts.sum(axis=0), np.array(1 / counts.shape[2]), IMAGINED_STEPS)
    return shrunk(counts, usual, IMAGINED_STEPS)
