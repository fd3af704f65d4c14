"""`plan`, against exact values."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
import decoders
from bmdp_gym.agents import plan
from decoders import Counts, Episodes
from decoders.abstraction.estimation import abstraction_of_counts


def abstraction_with(episodes, state_of, n_states):
    """An abstraction with given labels, so that only planning is tested."""
    counts = Counts.from_episodes(episodes)
    posterior = np.eye(n_states)[state_of(counts.contexts.values)]
    return abstraction_of_counts(counts, posterior, method="given")


def logged(name, episodes, **keywords):
    env = gym.make(f"bmdp_gym/{name}-v0", **keywords)
    model, data = env.unwrapped.model, bmdp_gym.simulate(env, episodes).episodes
    return model, data, abstraction_with(data, model.decoding.__getitem__, model.n_states)


def one_state(episodes):
    return abstraction_with(episodes, lambda contexts: np.zeros(len(contexts), int), 1)


def bandit(contexts, actions, rewards):
    contexts = np.column_stack([contexts, contexts])
    return Episodes.from_arrays(contexts, np.c_[actions], np.c_[rewards])


@given(st.integers(0, 10**6))
def test_the_plan_is_nearly_optimal_on_random_models(instance):
    model, data, abstraction = logged("Random", 2000, horizon=10, instance_seed=instance)
    best, uniform = model.optimal_value(10), model.policy_value(None, 10)
    value = model.policy_value(plan(data, abstraction, horizon=10), 10)
    assert best - value < 0.05 * (best - uniform)


@pytest.mark.parametrize("form", [lambda data: data, Counts.from_episodes])
def test_nothing_is_earned_after_the_end(form):
    # Leaving pays 1 and ends the episode; staying pays 0.6 a step.
    tables = {"transition": [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], "reward": [[1, 0.6], [0, 0]]}
    model, data, _ = logged("Custom", 100, terminal=[0, 1], horizon=5, **tables)
    policy = plan(form(data), one_state(data), horizon=5)  # which merges the end with the rest
    assert model.policy_value(policy, 5) == pytest.approx(4 * 0.6 + 1)


def test_a_reward_given_afterwards_may_depend_on_the_context():
    model, data, abstraction = logged("Random", 3000, horizon=6, n_contexts=15, concentration=0.2)
    reward = np.random.default_rng(0).random((15, 3)) ** 4
    flat = bmdp_gym.BlockMDP(
        model.transition[model.decoding][..., model.decoding] * model.emission_probability,
        reward,
        model.start[model.decoding] * model.emission_probability,
    )
    free = dataclasses.replace(data, rewards=None)
    policy = plan(free, abstraction, horizon=6, reward=lambda x, a: reward[x, a])
    assert flat.policy_value(policy, 6) == pytest.approx(flat.optimal_value(6), rel=0.003)
    assert flat.policy_value(reward.argmax(axis=1), 6) < 0.98 * flat.optimal_value(6)


def test_a_reward_may_be_a_table_or_depend_on_the_next_observation():
    model, data, abstraction = logged("GridWorld", 300, size=3, horizon=20)
    free = dataclasses.replace(data, rewards=None)
    for reward in model.reward, lambda x, a, y: model.terminal[model.decoding[y]]:
        value = model.policy_value(plan(free, abstraction, horizon=4, reward=reward), 4)
        assert value == pytest.approx(model.optimal_value(4), abs=0.02)


def test_logged_rewards_go_by_context_only_where_contexts_differ():
    rng = np.random.default_rng(0)
    contexts, actions = rng.integers(50, size=4000), rng.integers(2, size=4000)
    for best in np.arange(50) % 2, np.ones(50, int):
        gap = 1.0 if best.min() == 0 else 0.2
        data = bandit(contexts, actions, gap * (actions == best[contexts]) + rng.normal(size=4000))
        policy = plan(data, one_state(data), horizon=1)
        assert [policy(x, 0) for x in range(50)] == best.tolist()


def test_pessimism_distrusts_one_lucky_step():
    data = bandit([0] * 101, [0] * 100 + [1], [1.0] * 70 + [0.0] * 30 + [1.0])
    assert plan(data, one_state(data), horizon=1)(0, 0) == 1
    assert plan(data, one_state(data), horizon=1, pessimism=0.5)(0, 0) == 0


def test_an_untried_action_does_not_look_free_when_rewards_are_costs():
    data = bandit([0, 0], [2, 2], [-1.0, -1.0])
    assert plan(data, one_state(data), horizon=3)(0, 0) == 2


def test_a_table_of_words_gives_actions_as_words(tmp_path):
    rows = ["1,home,walk,0", "1,park,rest,1", "1,park,walk,0", "1,home,rest,0.1", "1,home,,"]
    (log := tmp_path / "log.csv").write_text("\n".join(["episode,place,action,reward", *rows]))
    data = decoders.read(log, observation="place")
    abstraction_with(data, lambda places: (places == "park") * 1, 2).save(tmp_path / "states.npz")
    policy = pickle.loads(
        pickle.dumps(plan(log, tmp_path / "states.npz", horizon=2, observation="place"))
    )
    assert [policy("home", 0), policy("home", 1), policy("park", 1)] == ["walk", "rest", "rest"]
    assert policy("never seen", 1) == "rest"


def test_dict_observations_and_vector_actions():
    observations = [[{"at": k, "view": np.full(2, k)}] * 2 for k in (0, 0, 1, 1)]
    actions = np.array([[[0, 1]], [[1, 0]]] * 2)
    data = Episodes.from_arrays(observations, actions, [[1.0], [0.0], [0.0], [1.0]])
    policy = plan(data, abstraction_with(data, lambda batch: batch["at"], 2), horizon=1)
    np.testing.assert_array_equal(policy(observations[0][0], 0), np.array([0, 1]), strict=True)
    np.testing.assert_array_equal(policy(observations[2][0], 0), np.array([1, 0]), strict=True)


def test_observations_that_never_repeat():
    class Largest:
        n_states = 5

        def predict(self, observations):
            return np.asarray(observations).argmax(axis=1)

        def predict_proba(self, observations):
            return np.eye(5)[self.predict(observations)]

    env = gym.make("bmdp_gym/Random-v0", emission="gaussian", noise=0.1, horizon=10)
    policy = plan(bmdp_gym.simulate(env, 2000).episodes, Largest(), horizon=10)
    table = np.array([[policy(code, step) for code in np.eye(5)] for step in range(10)])
    model = env.unwrapped.model
    assert model.policy_value(table, 10) == pytest.approx(model.optimal_value(10), rel=0.01)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"rewards": None}, {}, "no rewards"),
        ({"actions": None}, {}, "no actions"),
        ({"observations": np.full(4, 9)}, {}, "knows none"),
        ({}, {"reward": lambda x: 0}, r"takes \(observation, action\)"),
        ({}, {"reward": lambda x, a: np.nan}, "must be finite"),
        ({}, {"reward": [1, 2, 3]}, "must have shape"),
        ({}, {"pessimism": -1}, "pessimism"),
        ({}, {"horizon": 0}, "horizon"),
        ({}, {"horizon": 10**9}, "more than the limit"),
    ],
)
def test_bad_input(change, keywords, message):
    data = bandit([0, 0], [0, 1], [0.0, 1.0])
    with pytest.raises(ValueError, match=message):
        plan(dataclasses.replace(data, **change), one_state(data), **{"horizon": 2} | keywords)


@pytest.mark.parametrize("step", [-1, 2])
def test_steps_outside_the_plan_are_refused(step):
    data = bandit([0, 0], [0, 1], [0.0, 1.0])
    with pytest.raises(ValueError, match="steps 0 to 1"):
        plan(data, one_state(data), horizon=2)(0, step)


def test_distrusted_episodes_are_left_out_of_the_log_that_was_decoded():
    actions, rewards = [0, 1] * 10, [1, 0] * 9 + [0, 100]
    log = bandit([0, 1] * 10, actions, rewards)
    abstraction = dataclasses.replace(one_state(log), episode_reliability=np.r_[np.ones(19), 0])
    assert plan(log, abstraction, horizon=1)(0, 0) == 0
    assert plan(log, abstraction, horizon=1, robust=False)(1, 0) == 1
    another = bandit([0] * 5 + [1] * 15, actions, rewards)
    assert plan(another, abstraction, horizon=1)(1, 0) == 1
