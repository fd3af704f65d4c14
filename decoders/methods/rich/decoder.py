"""The decoder of rich observations from end to end: episodes in, an abstraction out."""

from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.estimation import latent_model
from decoders.abstraction.result import Abstraction
from decoders.abstraction.scorer import Scorer
from decoders.abstraction.vector_classifier import VectorClassifier
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.vectors import Encoder, Layout, encode
from decoders.methods.rich import judging
from decoders.methods.rich.cells import Cells
from decoders.methods.rich.chains import Chains, Sample
from decoders.methods.rich.discriminants import Curved, Gaussian
from decoders.methods.rich.markov import Dynamics, Inference
from decoders.methods.rich.merging import MergePath
from decoders.methods.rich.profiles import Profiles
from decoders.methods.rich.refining import Fit, doubt, refine, settle
from decoders.methods.rich.search import Guess, first_guess
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE, require_at_most
from decoders.support.whitening import WIDEST_EXACT, Reader, Whitening

# The classifier is learned from a sample within these bounds. The latent model uses every step.
MOST_STEPS, MOST_NUMBERS = 200_000, 50_000_000
MOST_MOMENTS = 20_000_000  # actions × components²
ROWS_PER_COMPONENT = 8
# Straight borders that are this sure, and agree with the cells, leave nothing for curved ones.
CLEAN = 0.003
# With this many steps a component, finding nothing is a result and not a lack of data.
AMPLE = 50
SHOWN_ABOVE = 3  # numbers of states above the chosen one whose evidence is reported


def decode_rich(
    episodes: Episodes, n_states: int | None, rng: np.random.Generator, encoder: Encoder | None
) -> Abstraction:
    actions, action = episodes.encode_actions()
    chains = Chains.of(episodes, action, len(actions))
    require_at_most((n_states or 1) ** 2 * len(actions), MAX_MODEL_SIZE, "transition probabilities")
    require_at_most(
        len(chains) * (n_states or 1), MAX_BELIEFS, "pairs of an observation and a state"
    )
    observations = episodes.observations
    if encoder is not None:
        observations = encode(encoder, observations)
    layout = Layout.of(observations)

    whitening, training, held_out = _samples(layout, observations, chains, rng)
    fit, evidence = _learn(training, held_out, whitening.spread, n_states, rng)
    ample = len(training.chains.steps) >= max(AMPLE * len(whitening.spread), 1_000)
    verdict = judging.judge(fit.scorer(held_out.white), fit.dynamics, held_out.chains, ample)
    if n_states is None and verdict.outcome == "no structure":  # it was a fluke of the sample
        fit, evidence = _one_state(training), {1: 0.0}
        verdict = replace(verdict, abstraction=verdict.one_state)
    del training

    classifier = VectorClassifier.of(layout, whitening, fit.scorer)
    proba = classifier.predict_proba(observations).astype(np.float32)
    model = _latent_model(settle(fit.dynamics, proba, chains, rounds=2)[1], chains)
    if encoder is not None:
        form = batches.apply(lambda part: np.empty((0, *part.shape[1:])), episodes.observations)
        classifier = replace(classifier, source_form=form, encoder=encoder)
    most = classifier.n_states + SHOWN_ABOVE
    return Abstraction(
        classifier,
        actions.values,
        **model,
        method="rich",
        expected_error=doubt(proba),
        verdict=verdict,
        state_evidence={count: nats for count, nats in sorted(evidence.items()) if count <= most},
    )


def _samples(
    layout: Layout, observations: Batch, chains: Chains, rng: np.random.Generator
) -> tuple[Whitening, Sample, Sample]:
    """Split the runs, and whiten both parts by the training runs alone."""

    def reader(part: Chains) -> Reader:
        return lambda rows: layout.vectors(batches.take(observations, part.rows[rows]))

    most_steps = min(MOST_STEPS, MOST_NUMBERS // min(layout.width, WIDEST_EXACT))
    training, held_out = chains.split(most_steps, rng)
    most = min(len(training) // ROWS_PER_COMPONENT, (MOST_MOMENTS / chains.n_actions) ** 0.5)
    whitening = Whitening.fit(reader(training), len(training), max(int(most), 2))
    first, second = (Sample(c, whitening.apply(reader(c), len(c))) for c in (training, held_out))
    return whitening, first, second


def _learn(
    training: Sample,
    held_out: Sample,
    spread: np.ndarray,
    n_states: int | None,
    rng: np.random.Generator,
) -> tuple[Fit, dict[int, float]]:
    """The best classifier, and the evidence for each number of states."""
    chains, white = training
    if not len(spread) and (n_states or 1) > 1:
        raise ValueError(
            f"the observations are all the same, so they cannot show {n_states} states"
        )
    guess = Guess(np.ones((len(white), 1), np.float32), {1: 0.0})
    if len(spread) and n_states != 1:
        guess = first_guess(white, spread, chains, n_states, rng)
    beliefs, evidence = guess

    while (count := beliefs.shape[1]) > 1:
        fit = _best_fit(training, held_out, spread, beliefs, rng)
        # Sharper borders can show that two states were one all along.
        labels = fit.proba.argmax(axis=1)
        states = Cells(labels, np.eye(count), np.zeros((count, count), bool))
        path = MergePath.of(states, Profiles.of(chains, labels, count, labels))
        shift = path.evidence[count] - evidence[count]
        evidence = {n: nats + shift for n, nats in evidence.items()} | path.evidence
        if n_states is not None or path.best == count:
            return fit, evidence
        beliefs = fit.proba @ path.membership(path.best).astype(np.float32)
    return _one_state(training), evidence


def _one_state(training: Sample) -> Fit:
    scorer = Scorer(np.zeros((training.white.shape[1], 1), np.float32), np.zeros(1, np.float32))
    proba = scorer(training.white)
    return Fit(scorer, proba, Dynamics.of_beliefs(proba, training.chains))


def _best_fit(
    training: Sample,
    held_out: Sample,
    spread: np.ndarray,
    beliefs: np.ndarray,
    rng: np.random.Generator,
) -> Fit:
    """Straight borders between the states, unless curved ones explain held-out runs better."""
    chains, white = training
    straight = refine(Gaussian(white), beliefs, chains, held_out)
    disputed = np.mean(straight.proba.argmax(axis=1) != beliefs.argmax(axis=1))
    if (doubt(straight.proba) < CLEAN and disputed < 10 * CLEAN) or not len(held_out.white):
        return straight
    curved = refine(Curved(white, spread, beliefs, rng), beliefs, chains, held_out)
    first, second = (
        fit.dynamics.infer(fit.scorer(held_out.white), held_out.chains).scores
        for fit in (straight, curved)
    )
    gains = second - first
    return curved if gains.mean() > gains.std() / np.sqrt(len(gains)) else straight


def _latent_model(inference: Inference, chains: Chains) -> dict[str, Any]:
    beliefs, tallies, _ = inference
    steps, action = chains.steps, chains.action[chains.steps]

    def by_pair(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(action, state[steps] * values, chains.n_actions) for state in beliefs.T]
        return np.array(sums)

    reward_sums, ended = by_pair(chains.reward[steps]), by_pair(chains.final[steps + 1])
    # A few observations of other states are always mistaken for a terminal one.
    terminal = tallies.finals > 20 * tallies.flows.sum(axis=(1, 2)) + 0.5
    return latent_model(tallies.flows, tallies.starts, reward_sums, ended, terminal)
