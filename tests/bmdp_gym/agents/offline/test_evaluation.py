"""`evaluate`, against exact values."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmdp_gym
from benchmarks import _tabular_problems as tabular_problems
from bmdp_gym.agents import evaluate, plan
from bmdp_gym.agents.offline.log_decoding import decoded
from bmdp_gym.agents.offline.reservations import about_memory
from decoders import Counts, Episodes, Verdict
from decoders.abstraction.estimation import abstraction_of_counts
from tests.bmdp_gym.agents.offline.logs import abstraction_with, bandit, logged, one_state

pytestmark = pytest.mark.filterwarnings("error")


def trusted(abstraction):
    return dataclasses.replace(abstraction, verdict=Verdict("helps", 0, -1, None, 100))


def assert_close(estimate, exact, width):
    """Twice the interval, so that a seeded test does not hang on its last 5%."""
    assert estimate.high - estimate.low < width
    assert abs(estimate.value - exact) <= estimate.high - estimate.low + 1e-6


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from(["model-based", "doubly robust"]))
def test_a_policy_that_goes_by_the_context_and_the_step(instance, method):
    model, data, states = logged("Random", 1000, horizon=5, n_contexts=30, instance_seed=instance)
    table = np.random.default_rng(instance).integers(3, size=(5, 30))
    estimate = evaluate(
        data, lambda x, step: table[step, x], trusted(states), horizon=5, method=method
    )
    assert_close(estimate, model.policy_value(table, 5), 0.6)
    assert estimate.method == method and not estimate.cross_validated
    assert estimate.logged == pytest.approx(data.rewards.sum() / 1000)


def test_every_form_of_a_random_policy():
    model, data, states = logged("Random", 1000, horizon=5, n_contexts=30)
    rng, chances = np.random.default_rng(0), [0.8, 0.0, 0.2]
    exact = model.policy_value(np.tile(chances, (30, 1)), 5)
    for policy in lambda x: chances, lambda x: {0: 0.8, 2: 0.2}, lambda x: 2 * (rng.random() < 0.2):
        assert_close(evaluate(data, policy, trusted(states), horizon=5), exact, 0.3)
    assert_close(evaluate(data, None, trusted(states), horizon=5), model.policy_value(None, 5), 0.2)


@pytest.mark.parametrize("policy", [lambda x: 1, lambda x, step: 1])
def test_a_discount_gives_the_closed_form(policy):
    data = bandit([0] * 40, [0, 1] * 20, [0.0, 2.0] * 20)
    estimate = evaluate(data, policy, trusted(one_state(data)), discount=0.5)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx((4, 4, 4), abs=1e-4)


def test_a_plan_is_not_credited_with_the_luck_of_its_own_log():
    rng, own, wrapped = np.random.default_rng(0), [], []
    for _ in range(10):  # all 20 actions are worth 0
        data = bandit([0] * 400, np.arange(400) % 20, rng.normal(size=400))
        states = trusted(one_state(data))
        policy = pickle.loads(pickle.dumps(plan(data, states, horizon=1, pessimism=0)))
        own.append(evaluate(data, policy, states, horizon=1))
        wrapped.append(evaluate(data, lambda x, policy=policy: policy(x, 0), states, horizon=1))
    assert all(estimate.cross_validated for estimate in own)
    assert np.mean([estimate.value for estimate in wrapped]) > 0.3
    assert abs(np.mean([estimate.value for estimate in own])) < 0.25
    assert sum(estimate.low <= 0 <= estimate.high for estimate in own) >= 8


def test_unsure_states_widen_the_interval():
    model, data, _ = logged("Random", 2000, horizon=5, n_contexts=30, n_states=3)
    counts, best = Counts.from_episodes(data), model.optimal_q(5)[0].argmax(axis=1)
    widths = []
    for doubt in 0, 0.3:
        beliefs = (1 - doubt) * np.eye(3)[model.decoding] + doubt / 3
        states = trusted(abstraction_of_counts(counts, beliefs, method="given"))
        found = evaluate(data, lambda x: best[model.decoding[x]], states, horizon=5)
        widths.append(found.high - found.low)
    assert widths[1] > 1.5 * widths[0]


def test_contexts_that_matter_beyond_their_states():
    problem = tabular_problems.deviating(0.8, seed=0, n_contexts=50)
    data, best = problem.log(problem.logger(1), 600, 0), problem.logger(0).argmax(axis=1)
    states = trusted(abstraction_with(data, lambda x: x % 5, 5))
    estimate = evaluate(data, lambda x: best[x], states, horizon=10)
    assert estimate.method == "doubly robust"
    assert_close(estimate, problem.value(np.tile(best, (10, 1))), 0.8)


def test_vectors_and_a_map_without_a_verdict():
    class Largest:
        def predict(self, observations):
            return observations.argmax(axis=1)

    env = gym.make("bmdp_gym/Random-v0", emission="gaussian", noise=0.1, horizon=5)
    data, model = bmdp_gym.simulate(env, 600).episodes, env.unwrapped.model
    estimate = evaluate(data, lambda x: x.argmax() % 3, Largest(), horizon=5)
    assert_close(estimate, model.policy_value(np.arange(5) % 3, 5), 0.6)


def t_maze(length=3, n_episodes=1000, slips=0.04):
    """The logger turns by the cue, 0 or 1, which the corridor does not show."""
    rng = np.random.default_rng(0)
    cue, right = rng.integers(2, size=n_episodes), rng.random(n_episodes) > slips
    observations = np.c_[cue, np.tile(np.arange(2, length + 4), (n_episodes, 1))]
    actions = np.c_[rng.integers(2, size=(n_episodes, length + 1)), np.where(right, cue, 1 - cue)]
    rewards = np.c_[np.zeros((n_episodes, length + 1)), right]
    chances = np.c_[np.full((n_episodes, length + 1), 0.5), np.where(right, 1 - slips, slips)]
    return Episodes.from_arrays(observations, actions, rewards, np.ones(n_episodes), chances)


@pytest.mark.parametrize(("length", "slips"), [(3, 0.04), (12, 0.0001)])
def test_a_logger_that_remembers_brings_a_warning(length, slips):
    data = dataclasses.replace(t_maze(length, slips=slips), propensities=None)
    states = trusted(abstraction_with(data, lambda x: np.maximum(x - 1, 0), length + 3))
    with pytest.warns(UserWarning, match="earlier observations"):
        assert evaluate(data, lambda x: 0, states, horizon=20).value > 0.9


def test_propensities_undo_what_the_logger_remembered():
    data = t_maze()
    states = abstraction_with(data, lambda x: x, 7)
    with pytest.warns(UserWarning, match="verdict on the states.*first state predicts"):
        assert_close(evaluate(data, lambda x: 0, states, horizon=5), 0.5, 0.5)


def test_an_action_that_was_never_logged_may_lead_to_anything():
    data = bandit([0] * 40, [0, 2] * 20, [0.0, 1.0] * 20)
    with pytest.warns(UserWarning, match="leaves what the log covers: in 100%"):
        estimate = evaluate(data, lambda x: 1, trusted(one_state(data)), horizon=3)
    assert (estimate.low, estimate.high, len(estimate.warnings)) == (0, 3, 1)


def test_rewards_that_go_by_the_step_bring_a_warning():
    data = Episodes.from_arrays(np.zeros((20, 9), int), np.zeros((20, 8), int), [range(8)] * 20)
    with pytest.warns(UserWarning, match="depend on the step"):
        evaluate(data, None, trusted(one_state(data)), horizon=2)


def test_a_few_actions_that_agree_by_chance_are_not_taken_for_memory():
    data = Episodes.from_arrays(
        [[1, 0, 0], [1, 0, 0], [2, 0, 0], [2, 0, 0]] + [[3, 3, 3]] * 20,
        [[0, 0], [0, 0], [0, 1], [0, 1]] + [[0, 0]] * 20,
        [[1, 1]] * 24,
    )
    states = trusted(abstraction_with(data, lambda x: x, 4))
    assert about_memory(decoded(data, states, False, None)) == []


@pytest.mark.parametrize("paid", [0.0, -1.0])
def test_a_log_that_reaches_no_reward_brings_a_warning(paid):
    data = Episodes.from_arrays(np.zeros((20, 9), int), [[0, 1] * 4] * 20, np.full((20, 8), paid))
    states = trusted(one_state(data))
    with pytest.warns(UserWarning, match=f"every reward in the log is {paid:g}"):
        policy = plan(data, states, horizon=2)
    with pytest.warns(UserWarning, match="every reward in the log"):
        evaluate(data, policy, states, horizon=2)


def test_one_long_episode_and_another_reward():
    model, data, states = logged("Random", 1, horizon=5000, n_contexts=30)
    first = model.decoding[data.observations[0]]
    exact = bmdp_gym.BlockMDP(model.transition, model.reward, np.eye(5)[first]).policy_value(
        None, 8
    )
    estimate = evaluate(data, None, trusted(states), horizon=8, reward=model.reward)
    assert estimate.logged is None
    assert_close(estimate, exact, 0.2)


@pytest.mark.parametrize(
    ("policy", "keywords", "message"),
    [
        (lambda x: 7, {}, "the action 7"),
        (lambda x: [0.5, 0.6], {}, "sum to 1"),
        (lambda x: [1.0], {}, "shape"),
        ("left", {}, "must be a function"),
        (None, {"method": "guess"}, "method must be one of"),
        (None, {"horizon": None}, "a horizon, or a discount"),
        (None, {"source": bandit([0], [0], [1.0])}, "at least 10 steps"),
        (None, {"source": Counts.from_episodes(bandit([0], [0], [1.0]))}, "counts are not enough"),
    ],
)
def test_bad_input(policy, keywords, message):
    data = bandit([0] * 20, [0, 1] * 10, [0.0, 1.0] * 10)
    given = {"source": data, "abstraction": one_state(data), "horizon": 2} | keywords
    with pytest.raises(ValueError, match=message):
        evaluate(policy=policy, **given)
