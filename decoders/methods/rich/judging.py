"""The verdict on rich observations."""

from dataclasses import replace

import numpy as np

from decoders.abstraction.verdict import Verdict
from decoders.methods.rich.chains import Chains
from decoders.methods.rich.markov import LEAST_PROBABILITY, Dynamics


def judge(proba: np.ndarray, dynamics: Dynamics, chains: Chains, ample: bool) -> Verdict:
    """Score each held-out step from the observation before it alone, as the table's verdict does.

    The density of the observations is never estimated. It cancels in the ratio to one state, so
    scores are given relative to that, and one state scores 0.
    """
    steps, action = chains.steps, chains.action[chains.steps]
    zeros, once = np.zeros(len(steps)), np.ones(len(steps))
    if proba.shape[1] == 1 or not len(steps):
        return Verdict.judge(zeros, zeros, None, once, ample=ample)
    before, after = proba[steps] + LEAST_PROBABILITY, proba[steps + 1] + LEAST_PROBABILITY
    following = np.empty(before.shape)
    for taken in np.unique(action):
        following[action == taken] = before[action == taken] @ dynamics.transition[taken]
    lift = (following * after / after.mean(axis=0, dtype=float)).sum(axis=1)
    verdict = Verdict.judge(np.log(lift), zeros, None, once, ample=ample)
    if verdict.helps:
        return verdict

    paid = dynamics.level[action, chains.level[steps]]
    ended = np.where(chains.final[steps + 1, None], dynamics.final, 1 - dynamics.final)

    def outcomes(here: np.ndarray, there: np.ndarray) -> np.ndarray:
        return np.log((here * paid).sum(axis=1) * (there * ended).sum(axis=1))

    blind = outcomes(before.mean(axis=0), after.mean(axis=0))
    if Verdict.judge(outcomes(before, after), blind, None, once, ample=ample).helps:
        return replace(verdict, outcome="helps", by_outcomes=True)
    return verdict
