"""The decoder of rich observations from end to end: episodes in, an abstraction out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.estimation import latent_model
from decoders.abstraction.result import Abstraction
from decoders.abstraction.vector_classifier import VectorClassifier
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.vectors import Encoder, Layout, encode
from decoders.methods.rich import judging
from decoders.methods.rich.chains import Chains
from decoders.methods.rich.continuous import cells_of
from decoders.methods.rich.coverage import regions_of
from decoders.methods.rich.features import Features
from decoders.methods.rich.markov import Tallies
from decoders.methods.rich.proposals import View, controlled_views
from decoders.methods.rich.refining import expected_error, settle
from decoders.methods.rich.search import best_guess
from decoders.methods.rich.states import States
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE, require_at_most
from decoders.support.whitening import WIDEST_EXACT

# The classifier is learned from a sample within these bounds. The latent model uses every step.
MOST_STEPS, MOST_NUMBERS = 200_000, 50_000_000
# With this many steps a component, finding nothing is a result and not a lack of data.
AMPLE = 50
SHOWN_ABOVE = 3  # numbers of states above the chosen one whose evidence is reported

Proposer = Callable[[Features, Layout, np.random.Generator], Iterable[View]]


def decode_rich(
    episodes: Episodes,
    n_states: int | None,
    rng: np.random.Generator,
    encoder: Encoder | None,
    propose: Proposer = lambda features, _, rng: controlled_views(features, rng),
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

    features = sampled_features(layout, observations, chains, rng)
    ample = len(features.training.steps) >= max(AMPLE * features.white.shape[1], 1_000)
    states = _learn(features, propose(features, layout, rng), n_states, rng)
    features, held_out = states.features, states.features.samples[1]
    tested = states.refined.scorer(held_out.white)
    verdict = judging.judge(tested, states.refined.dynamics, held_out.chains, ample)
    if n_states is None and verdict.outcome == "no structure":  # it was a fluke of the sample
        states, verdict = States.one(features), replace(verdict, abstraction=verdict.one_state)

    scorer, training_proba, dynamics = states.refined
    labels = training_proba.argmax(axis=1)
    classifier = replace(
        VectorClassifier.of(layout, features.whitening, scorer),
        network=features.network,
        regions=regions_of(features.read, features.whitening, features.white, labels, rng),
    )
    proba = np.empty((len(chains), classifier.n_states), np.float32)
    rest = np.ones(len(chains), bool)
    proba[features.rows], rest[features.rows] = scorer(features.white), False
    for rows in np.array_split(np.flatnonzero(rest), rest.sum() // 10_000 + 1):
        proba[rows] = classifier.predict_proba(batches.take(observations, rows))
    if scorer.continuous:
        beliefs, tallies = proba, Tallies.of_labels(proba.argmax(axis=1), proba.shape[1], chains)
    else:
        beliefs, tallies, _ = settle(dynamics, proba, chains, rounds=2)[1]
    model = _latent_model(beliefs, tallies, chains)
    if encoder is not None:
        form = batches.apply(lambda part: np.empty((0, *part.shape[1:])), episodes.observations)
        classifier = replace(classifier, source_form=form, encoder=encoder)
    most = classifier.n_states + SHOWN_ABOVE
    return Abstraction(
        classifier,
        actions.values,
        **model,
        method="rich",
        expected_error=None if scorer.continuous else expected_error(proba),
        verdict=verdict,
        state_evidence={n: nats for n, nats in sorted(states.evidence.items()) if n <= most},
    )


def sampled_features(
    layout: Layout, observations: Batch, chains: Chains, rng: np.random.Generator
) -> Features:
    most_steps = min(MOST_STEPS, MOST_NUMBERS // min(layout.width, WIDEST_EXACT))
    runs = chains.split(most_steps, rng)
    rows = np.concatenate([part.rows for part in runs])
    return Features.of(lambda at: layout.vectors(batches.take(observations, rows[at])), *runs)


def _learn(
    features: Features, views: Iterable[View], n_states: int | None, rng: np.random.Generator
) -> States:
    if not features.white.shape[1] and (n_states or 1) > 1:
        raise ValueError(
            f"the observations are all the same, so they cannot show {n_states} states"
        )
    if not features.white.shape[1] or n_states == 1:
        return States.one(features)
    if (cells := cells_of(features, n_states, rng)) is not None:
        return States.of_cells(features, cells)
    if (guess := best_guess(features, views, n_states, rng)) is None:
        return States.one(features)
    return States.of(guess, is_fixed=n_states is not None, rng=rng)


def _latent_model(beliefs: np.ndarray, tallies: Tallies, chains: Chains) -> dict[str, Any]:
    steps, action = chains.steps, chains.taken

    def by_pair(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(action, state[steps] * values, chains.n_actions) for state in beliefs.T]
        return np.array(sums)

    reward_sums, ended = by_pair(chains.reward[steps]), by_pair(chains.final[steps + 1])
    # A few observations of other states are always mistaken for a terminal one.
    terminal = tallies.finals > 20 * tallies.flows.sum(axis=(1, 2)) + 0.5
    return latent_model(tallies.flows, tallies.starts, reward_sums, ended, terminal)
