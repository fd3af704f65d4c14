"""The problems that are drawn at random."""

import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import bmdp_gym


def log_of(episodes=2, **keywords):
    return bmdp_gym.simulate(gym.make("bmdp_gym/Drawn-v0", **keywords), episodes)


def test_the_instance_seed_fixes_the_problem():
    first, again, other = (log_of(instance_seed=seed).observations for seed in (1, 1, 2))
    assert np.array_equal(first, again, equal_nan=True)
    assert not np.array_equal(first, other, equal_nan=True)


@pytest.mark.parametrize("looks", ["clouds", "modes", "lattice", "network", "skewed", "pictures"])
def test_a_supervised_classifier_can_tell_the_states(looks):
    log = log_of(30, looks=looks, dynamics="dense", nuisance="none", dirt="none")
    states = log.latent_states
    rows = log.observations.reshape(len(states), -1)
    trees = ExtraTreesClassifier(20, random_state=0).fit(rows[::2], states[::2])
    assert trees.score(rows[1::2], states[1::2]) > 0.97


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="looks"):
        log_of(looks="plaid")
