import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

import decoders
from bmdp_gym import record, simulate, theory
from bmdp_gym.envs import BlockEnv


def posterior_by_relabelling(model, episodes, context):
    """Move the context to each state in turn, and take the chance of the whole latent path."""
    before, after = episodes.before_and_after(episodes.observations)
    first = episodes.observations[episodes.first_rows]
    arrivals = len(first) * model.start
    arrivals += model.transition[model.decoding[before], episodes.actions].sum(axis=0)
    visits = np.count_nonzero(episodes.observations == context)
    odds = []
    for state in range(model.n_states):
        f = model.decoding.copy()
        f[context] = state
        path = model.start[f[first]].prod()
        path *= model.transition[f[before], episodes.actions, f[after]].prod()
        rates = model.emission_probability[model.decoding == state] * arrivals[state]
        odds.append(path * poisson.pmf(visits, rates).sum() / arrivals[state] ** visits)
    return np.array(odds) / sum(odds)


@given(st.integers(2, 4), st.integers(1, 3), st.sampled_from([0, 1]), st.integers(0, 99))
def test_the_oracle_equals_brute_force(n_states, n_actions, zipf, seed):
    sizes = {"n_states": n_states, "n_actions": n_actions, "n_contexts": 10}
    env = BlockEnv("Random", 6, **sizes, sizes="uneven", zipf=zipf, instance_seed=seed)
    episodes = simulate(env, 3, seed=seed).episodes
    expected = [posterior_by_relabelling(env.model, episodes, context) for context in range(10)]
    np.testing.assert_allclose(theory.oracle(env.model, episodes), expected, atol=1e-9)


@pytest.mark.parametrize("use_visits", [True, False])
@pytest.mark.parametrize("zipf", [0, 0.7])
def test_the_oracle_is_calibrated_and_visits_only_help(zipf, use_visits):
    env = BlockEnv("Random", 20, n_states=4, n_contexts=20_000, sizes="uneven", zipf=zipf)
    counts = decoders.Counts.from_episodes(simulate(env, 3_000).episodes)
    error = theory.oracle_error(env.model, counts, use_visits=use_visits)
    if use_visits:
        assert error == pytest.approx(1 - theory.oracle(env.model, counts).max(1).mean(), abs=0.01)
    else:
        assert theory.oracle_error(env.model, counts) < error < 0.5


def test_the_oracle_learns_nothing_where_there_is_nothing_to_learn():
    env = BlockEnv("TwoState", 50, epsilon=0)
    np.testing.assert_allclose(theory.oracle(env.model, simulate(env, 30).episodes), 0.5)


def test_terminations_are_evidence():
    transition = np.full((3, 1, 3), 1 / 3)
    env = BlockEnv("Custom", 2, transition=transition, terminal=[0, 0, 1], n_contexts=300)
    episodes = simulate(env, 100).episodes
    seen = np.unique(episodes.observations)
    terminal = theory.oracle(env.model, episodes)[seen, 2]
    np.testing.assert_allclose(terminal, env.model.decoding[seen] == 2, atol=1e-9)


def test_data_of_another_model_is_refused():
    env = BlockEnv("TwoState", 10)
    episodes = simulate(env, 2).episodes
    shifted = dataclasses.replace(episodes, observations=episodes.observations + 100)
    with pytest.raises(ValueError, match="observations are 0 to 99"):
        theory.oracle(env.model, shifted)


def test_the_oracle_takes_any_source():
    env = BlockEnv("TwoState", 20)
    dataset, rollouts = record(env, "lab/run-v0", episodes=10), simulate(env, 10)
    expected = theory.oracle(env.model, rollouts.episodes)
    assert theory.oracle(env.model, dataset) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"type Rollouts: give its \.episodes"):
        theory.oracle(env.model, rollouts)
