"""From the best partition to a classifier whose states are all distinct, and all in use."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from decoders.encoders.scorer import Scorer, features_of
from decoders.methods.fit import NEGLIGIBLE_ERROR
from decoders.methods.vectors.cells import Cells
from decoders.methods.vectors.chains import Sample
from decoders.methods.vectors.discriminants import (
    MOST_CENTRES,
    Family,
    LinearDiscriminant,
    RadialRegression,
)
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.markov import Markov
from decoders.methods.vectors.merging import MergePath
from decoders.methods.vectors.objective import LOOK_AHEAD, Score, is_clear
from decoders.methods.vectors.profiles import Profiles
from decoders.methods.vectors.refining import Refined, expected_error, refine
from decoders.methods.vectors.search import Guess

# Straight borders that are this sure, and agree with the cells, leave nothing for curved ones.
CLEAN = 0.003
FEWEST_TESTED = 500
# Adding or removing one state takes a whole fit, and matters little among more states than this.
MOST_SPLIT, MOST_PRUNED = 40, 64
SPLIT_SLOPE = 0.01  # the score by which two halves of a state differ, for each deviation


class States(NamedTuple):
    """A classifier of some features, and the log-evidence for each number of states."""

    features: Features
    refined: Refined
    evidence: dict[int, float]

    @property
    def is_sure(self) -> bool:
        return expected_error(self.refined.proba) < NEGLIGIBLE_ERROR

    def score(self) -> Score:
        features = self.features
        labels = self.refined.scorer(features.white).argmax(axis=1)
        return Score.of(labels, features.training, features.held_out, features.behaviour)

    @classmethod
    def one(cls, features: Features, evidence: dict[int, float] | None = None) -> "States":
        scorer = Scorer(np.zeros((features.white.shape[1], 1), np.float32), np.zeros(1, np.float32))
        return cls(features, Refined.of(scorer, features.samples[0]), evidence or {1: 0.0})

    @classmethod
    def of_cells(cls, features: Features, scorer: Scorer) -> "States":
        """Cells of a continuous state, whose number no evidence chose."""
        chains, white = features.samples[0]
        proba = scorer(white)
        dynamics = Markov.of_labels(proba.argmax(axis=1), proba.shape[1], chains)
        return cls(features, Refined(scorer, proba, dynamics), {})

    @classmethod
    def of(cls, guess: Guess, is_fixed: bool, rng: np.random.Generator) -> "States":
        return cls._of(guess.view.features, guess.beliefs, guess.path.evidence, is_fixed, rng)

    def merged(self, group: np.ndarray, rng: np.random.Generator) -> "States":
        """The states anew, from one for each `group` of these."""
        beliefs = self.refined.proba @ (group[:, None] == np.unique(group)).astype(np.float32)
        return self._of(self.features, beliefs, {beliefs.shape[1]: 0.0}, False, rng)

    @classmethod
    def _of(
        cls,
        features: Features,
        beliefs: np.ndarray,
        evidence: dict[int, float],
        is_fixed: bool,
        rng: np.random.Generator,
    ) -> "States":
        family, refined = _best_borders(features, beliefs, rng)
        while True:
            count = refined.proba.shape[1]
            # Sharper borders can show that two states were one all along.
            labels = refined.proba.argmax(axis=1)
            states = Cells(labels, np.eye(count), np.zeros((count, count), bool))
            path = MergePath.of(states, Profiles.of(features.training, labels, count, labels, True))
            shift = path.evidence[count] - evidence[count]
            evidence = {n: nats + shift for n, nats in evidence.items()} | path.evidence
            if is_fixed:
                return cls(features, _all_in_use(refined, features), evidence)
            if path.best == 1:
                return cls.one(features, _peaking_at(1, evidence))
            if path.best < count:
                beliefs = refined.proba @ path.membership(path.best).astype(np.float32)
                refined = refine(family, beliefs, features.training, features.samples[1])
                continue
            found = cls(features, refined, _peaking_at(count, evidence))
            if (fewer := found._one_fewer(family, path)) is None:
                return found._split_further() if features.training.n_actions == 1 else found
            refined = fewer

    def _split_further(self) -> "States":
        """Split states for as long as that gains likelihood, in a log without actions.

        Single labels miss states that overlap, or that are seldom left. Sure states are split only
        into halves that whole runs tell apart, or any slow drift within one would cut it up.
        """
        (features, refined, evidence), (training, held_out) = self, self.features.samples
        family = LinearDiscriminant(training.white)
        while refined.proba.shape[1] < MOST_SPLIT:
            more = refine(family, _split(refined, training), training.chains, held_out)
            smoothed = more.dynamics.infer(more.proba, training.chains).beliefs
            if self.is_sure and expected_error(smoothed) > NEGLIGIBLE_ERROR:
                break
            if not is_clear(gains := _worth_of_a_state(more, refined, features)):
                break
            count, refined = refined.proba.shape[1], more
            evidence = {n: nats for n, nats in evidence.items() if n <= count}
            evidence[count + 1] = evidence[count] + float(gains.sum())
        return States(features, refined, evidence)

    def _one_fewer(self, family: Family, path: MergePath) -> Refined | None:
        """The classifier less its least sure state, or with two merged, if either will do."""
        features, proba = self.features, self.refined.proba
        is_trusted = self.is_sure and not features.is_trained  # a network is sure of accidents too
        can_test = 3 <= proba.shape[1] <= MOST_PRUNED and len(features.held_out) >= FEWEST_TESTED
        if is_trusted or not can_test:
            return None
        sureness = (proba**2).sum(axis=0) / (proba.sum(axis=0) + 1e-9)
        dropped = np.delete(proba, sureness.argmin(), axis=1) + 1e-30
        merged = proba @ path.membership(proba.shape[1] - 1).astype(np.float32)
        tries = (
            refine(family, beliefs, features.training, features.samples[1])
            for beliefs in (dropped / dropped.sum(axis=1, keepdims=True), merged)
        )
        return next(filter(self._is_no_better_than, tries), None)

    def _is_no_better_than(self, fewer: Refined) -> bool:
        """Whether the state that this classifier has beyond another is not needed.

        The border between overlapping states can pass for one, and adds no likelihood. So can
        observations that a distractor marks, or makes hard to read for a while. Those add some,
        since they predict themselves, but nothing to what actions and rewards bear on.
        """
        own, other = self.score(), self._replace(refined=fewer).score()
        if own.shows_control:
            if is_clear(own.control - other.control, errors=2):
                return False
            if is_clear(other.control - own.control, errors=1) or not other.misses(own):
                return True
        return not is_clear(_worth_of_a_state(self.refined, fewer, self.features))


def _peaking_at(count: int, evidence: dict[int, float]) -> dict[int, float]:
    """Without the larger numbers that only rougher borders, since refuted, spoke for."""
    return {n: nats for n, nats in evidence.items() if n <= count or nats < evidence[count]}


def _best_borders(
    features: Features, beliefs: np.ndarray, rng: np.random.Generator
) -> tuple[Family, Refined]:
    """Straight borders between the states, unless curved ones explain held-out runs better."""
    (chains, white), held_out = features.samples
    straight = refine(linear := LinearDiscriminant(white), beliefs, chains, held_out)
    disputed = np.mean(straight.proba.argmax(axis=1) != beliefs.argmax(axis=1))
    is_clean = expected_error(straight.proba) < CLEAN and disputed < 10 * CLEAN
    if is_clean or not len(held_out.white) or 4 * beliefs.shape[1] > MOST_CENTRES:
        return linear, straight
    family = RadialRegression(white, features.whitening.spread, beliefs, rng)
    curved = refine(family, beliefs, chains, held_out)
    # Likelihood alone would also pay for borders that follow a distractor.
    plain, bent = (States(features, each, {}).score() for each in (straight, curved))
    gains_control = not plain.shows_control or bent.control.sum() > plain.control.sum()
    if gains_control and is_clear(_gains(curved, straight, held_out), errors=1):
        return family, curved
    return linear, straight


def _gains(one: Refined, other: Refined, sample: Sample) -> np.ndarray:
    """How much likelier one hidden Markov model makes each observation."""
    first, second = (
        each.dynamics.infer(each.scorer(sample.white), sample.chains).log_likelihoods
        for each in (one, other)
    )
    return first - second


def _worth_of_a_state(more: Refined, fewer: Refined, features: Features) -> np.ndarray:
    """The `_gains` on held-out runs, or on all runs at Akaike's price for the parameters."""
    gains = _gains(more, fewer, features.samples[1])
    if not (more.scorer.radial or features.is_trained):  # whose parameters cannot be counted
        gains = np.append(_gains(more, fewer, features.samples[0]), gains)
        added = features.white.shape[1] + more.dynamics.flows.size - fewer.dynamics.flows.size
        gains -= added / len(gains)
    return gains


def _split(refined: Refined, training: Sample) -> np.ndarray:
    """Beliefs in which the state is cut in two whose deviations from its mean last longest."""
    (chains, white), steps = training, training.chains.steps
    beliefs = refined.dynamics.infer(refined.proba, chains).beliefs
    deviations = white - beliefs @ (beliefs.T @ white / (beliefs.sum(axis=0)[:, None] + 1e-9))
    best = -np.inf, 0, white[0]
    for state, stays in enumerate((beliefs[steps] * beliefs[steps + 1]).T):
        lagged = deviations[steps].T * stays @ deviations[steps + 1] / np.sqrt(stays.sum() + 1)
        values, axes = np.linalg.eigh(lagged + lagged.T)
        best = max(best, (values[-1], state, axes[:, -1]), key=lambda each: each[0])
    _, state, axis = best
    side = uniform_filter1d(deviations @ axis * beliefs[:, state], LOOK_AHEAD) > 0
    beliefs = np.column_stack([beliefs, beliefs[:, state] * side]).astype(np.float32)
    beliefs[side, state] = 0
    return beliefs


def _all_in_use(refined: Refined, features: Features) -> Refined:
    """Give each state that EM has starved one half of the state that is most spread out."""
    training, (scorer, proba, _) = features.samples[0], refined
    labels, count = proba.argmax(axis=1), proba.shape[1]
    if np.bincount(labels, minlength=count).all():
        return refined
    weights, bias = scorer.weights.astype(float), scorer.bias.astype(float)
    inputs, width = features_of(training.white, scorer.radial), training.white.shape[1]
    for attempt in range(4 * count):
        sizes = np.bincount(labels, minlength=count)
        if sizes.all():
            break
        variances = [training.white[labels == k].var(axis=0) for k in np.flatnonzero(sizes)]
        scatter = np.array(variances) * sizes[sizes > 0, None]
        rank, axis = divmod(int(scatter.argmax()), width)
        empty, donor = sizes.argmin(), np.flatnonzero(sizes)[rank]
        slope = SPLIT_SLOPE / (1 + attempt) / (np.sqrt(variances[rank][axis]) or 1)
        weights[:, empty] = weights[:, donor]
        weights[axis, empty] += slope
        bias[empty] = bias[donor] - slope * training.white[labels == donor, axis].mean()
        labels = (inputs @ weights + bias).argmax(axis=1)
    return Refined.of(scorer._replace(weights=weights, bias=bias), training)
