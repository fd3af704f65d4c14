"""The small network: its gradients, and the problems that no linear map solves."""

import numpy as np
import pytest

from decoders import Episodes, accuracy, decode
from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.methods.vectors.decoder import sampled_features
from decoders.methods.vectors.network import N_CODES, Questions, first_weights, gradient


@pytest.mark.parametrize("n_actions", [1, 3])
def test_the_gradient_is_the_slope_of_the_loss(n_actions):
    rng = np.random.default_rng(0)
    log = Episodes.from_arrays(
        rng.normal(size=(20, 31, 5)),
        rng.integers(n_actions, size=(20, 30)),
        rng.integers(2, size=(20, 30)),
    )
    features = sampled_features(Layout.of(log.observations), log.observations, Log(log), rng)
    questions = Questions(features.training, features.behaviour.training)
    weights = {
        name: rng.normal(array / 2, 0.05, array.shape)
        for name, array in first_weights(5, questions, rng).items()
    }
    rows, batch = questions.draw(rng)
    given = features.white[rows].astype(float), batch, rng.normal(size=(len(rows), N_CODES)), 0.01
    slopes = gradient(weights, *given)[1]
    for name, array in weights.items():
        step = 1e-7 * rng.normal(size=array.shape)
        up, down = (gradient(weights | {name: array + s}, *given)[0] for s in (step, -step))
        assert np.sum(slopes[name] * step) == pytest.approx((up - down) / 2, rel=1e-3), name


@pytest.mark.trains
def test_a_state_that_only_a_product_shows_is_found():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=6_000)
    states = np.r_[0, np.cumsum(actions) % 2]
    sign = rng.choice([-1, 1], len(states))
    shown = np.column_stack([sign, sign * (2 * states - 1), np.zeros((len(states), 3))])
    shown = rng.normal(shown, 0.2) @ rng.normal(size=(5, 8))
    found = decode(Episodes.from_arrays([shown], [actions]))
    assert found.n_states == 2 and accuracy(states, found.predict(shown)) > 0.98
