"""The hidden Markov model that EM refines, whose evidence is a classifier's probabilities.

By Bayes' rule p(x | s) ∝ p(s | x) / p(s). Likelihoods here are therefore ratios to drawing every
observation independently, which makes them comparable between classifiers.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from decoders.methods.vectors.chains import Chains
from decoders.model.evidence import shrunk
from decoders.model.filtering import Dynamics, Inference, Runs, forward_backward
from decoders.model.inference import IMAGINED_STEPS
from decoders.model.tallies import tally

# No classifier is trusted so far that the neighbours and rewards could never overrule it.
LEAST_PROBABILITY = 1e-7


class Markov(NamedTuple):
    """`Dynamics`, the chance that an arrival in each state ends the episode, and the flows."""

    transition: np.ndarray
    levels: np.ndarray
    start: np.ndarray
    prior: np.ndarray
    final: np.ndarray
    flows: np.ndarray

    @classmethod
    def of(cls, flows: np.ndarray, beliefs: np.ndarray, chains: Chains) -> "Markov":
        """From the expected flows, and the (N, S) beliefs."""
        acts, shape = np.flatnonzero(chains.acted >= 0), (chains.n_actions, chains.n_levels)
        kinds = chains.acted[acts] * chains.n_levels + chains.level[acts]
        paid = (
            (
                csr_array((np.ones(len(acts)), (kinds, acts)), (np.prod(shape), len(chains)))
                @ beliefs
            )
            .reshape(*shape, -1)
            .swapaxes(1, 2)
        )
        visits, starts, finals = (
            np.array([chains.rows >= 0, chains.first, chains.final], np.float32) @ beliefs
        )
        prior, arrivals = (
            shrunk(visits.astype(float), np.array(1 / len(visits)), IMAGINED_STEPS * len(visits)),
            flows.sum(axis=(0, 1)),
        )
        usual_levels = shrunk(paid.sum(axis=1, keepdims=True), np.array(1 / chains.n_levels), 1e-3)
        usual_final = (finals.sum() + 1e-3) / (arrivals.sum() + 2e-3)
        return cls(
            shrunk(flows, prior, IMAGINED_STEPS),
            shrunk(paid, usual_levels, IMAGINED_STEPS).swapaxes(1, 2),
            shrunk(starts, prior, IMAGINED_STEPS),
            prior,
            ((finals + IMAGINED_STEPS * usual_final) / (arrivals + IMAGINED_STEPS)).clip(
                max=1 - 1e-9
            ),
            flows,
        )

    @classmethod
    def of_labels(cls, labels: np.ndarray, size: int, chains: Chains) -> "Markov":
        steps, shape = chains.steps, (chains.n_actions, size, size)
        flows = tally(shape, chains.taken, labels[steps], labels[steps + 1])
        return cls.of(flows, np.eye(size, dtype=np.float32)[labels], chains)

    @classmethod
    def of_beliefs(cls, beliefs: np.ndarray, chains: Chains) -> "Markov":
        """A first estimate, which takes neighbouring beliefs to be independent."""
        steps = (chains.steps[chains.taken == action] for action in range(chains.n_actions))
        flows = np.array([beliefs[some].T @ beliefs[some + 1] for some in steps], float)
        return cls.of(flows, beliefs, chains)

    def infer(self, proba: np.ndarray, chains: Chains) -> Inference:
        """Smooth the runs, given the classifier's probabilities for each position."""
        share = proba.mean(axis=0, dtype=float) + LEAST_PROBABILITY
        evidence = np.add(proba, LEAST_PROBABILITY, dtype=np.float32, order="C")
        evidence /= share.astype(np.float32)
        evidence[chains.steps + 1] *= np.array([1 - self.final, self.final], "f")[
            chains.final[chains.steps + 1] * 1
        ]
        last = np.flatnonzero(chains.acted != chains.action)
        evidence[last] *= self.levels[chains.acted[last], chains.level[last]]
        runs = Runs(chains.action, chains.level, np.arange(len(chains)), chains.first)
        return forward_backward(evidence, runs, Dynamics(*self[:4]))

    def step(self, proba: np.ndarray, chains: Chains) -> tuple["Markov", Inference]:
        """One round of EM: the next model, and the inference under this one."""
        found = self.infer(proba, chains)
        return Markov.of(found.flows, found.beliefs, chains), found
