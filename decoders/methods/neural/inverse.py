"""A baseline: a multi-step inverse model with a bottleneck, on the networks of `neural`.

Its codebook has more entries than there are states, so k-means groups the codes into states.
"""

from functools import partial
from typing import Any

import numpy as np

from decoders.data.episodes import Episodes
from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.encoders.classifier import VectorClassifier
from decoders.encoders.scorer import Scorer
from decoders.methods.neural.availability import require_torch
from decoders.methods.neural.decoder import N_CODES
from decoders.methods.vectors.decoder import sampled_features
from decoders.support.checks import Unsuitable
from decoders.support.kmeans import cluster

STARTS = 10
ENTRIES_PER_STATE = 4  # with no entries to spare, training tends to merge states
HARD = 1e3  # the sharpness of a baseline that has no probabilities to give


def inverse_model(
    episodes: Episodes,
    n_states: int,
    seed: int,
    *,
    network: Any = None,
    device: str | None = None,
    effort: float = 1.0,
) -> VectorClassifier:
    require_torch("inverse-model")
    from decoders.methods.neural.bottleneck import BottleneckedInverseModel
    from decoders.methods.neural.training import train

    actions = (log := Log(episodes)).actions
    if len(actions) < 2:
        raise Unsuitable("the inverse model predicts actions, so it needs at least two of them")
    rng, layout = np.random.default_rng(seed), Layout.of(episodes.observations)
    features = sampled_features(layout, episodes.observations, log, rng, evens=False)
    objective = partial(
        BottleneckedInverseModel,
        n_codes=N_CODES,
        n_actions=len(actions),
        n_entries=ENTRIES_PER_STATE * n_states,
    )
    trained = train(features, layout, objective, rng, network, device, effort)

    mean, codes = trained.outputs.mean(axis=0, dtype=float), trained.codes - trained.codes.mean(0)
    basis = np.linalg.lstsq(trained.outputs - mean, codes)[0]  # the codes are linear in the outputs
    labels = cluster(codes, np.ones(len(codes)), n_states, rng, STARTS)
    centres = np.array([codes[labels == label].mean(axis=0) for label in np.unique(labels)])
    scorer = Scorer(centres.T, -0.5 * (centres**2).sum(axis=1), sharpness=HARD)
    return VectorClassifier(
        layout, mean, basis, scorer, network=trained.network, repair=features.repair
    )
