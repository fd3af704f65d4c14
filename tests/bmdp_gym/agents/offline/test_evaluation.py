"""`evaluate`, against exact values."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
import decoders
from benchmarks import _tabular_problems as tabular_problems
from benchmarks import quirks
from bmdp_gym.agents import evaluate, plan
from decoders import Counts, Episodes
from tests.bmdp_gym.agents.offline.logs import ONE_STATE, RAW, Divided, bandit, corridor, logged

pytestmark = pytest.mark.filterwarnings("error")


class Largest:
    def predict(self, observations):
        return observations.reshape(len(observations), -1).argmax(axis=1)


def assert_close(estimate, exact, width):
    """Twice the interval, so that a seeded test does not hang on its last 5%."""
    assert estimate.high - estimate.low < width
    assert abs(estimate.value - exact) <= estimate.high - estimate.low + 1e-6


@pytest.mark.parametrize("method", ["model-based", "doubly robust", "importance sampling"])
def test_a_policy_that_goes_by_the_context_and_the_step(method):
    model, data, states = logged("Random", 3000, horizon=3, n_contexts=30)
    table = np.random.default_rng(0).integers(3, size=(3, 30))
    estimate = evaluate(data, lambda x, step: table[step, x], states, horizon=3, method=method)
    assert_close(estimate, model.policy_value(table, 3), 0.4)
    assert estimate.method == method and not estimate.cross_validated
    assert estimate.logged == pytest.approx(data.rewards.sum() / 3000)


def test_importance_sampling_normalises_the_products_of_ratios():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.3, 0.7, (500, 3))
    actions, rewards = 1 * (rng.random((500, 3)) < chances), rng.random((500, 3))
    propensities = np.where(actions, chances, 1 - chances)
    data = Episodes.from_arrays(np.zeros((500, 4), int), actions, rewards, None, propensities)
    weights = np.cumprod(np.where(actions, 0.8, 0.2) / propensities, axis=1)
    exact = np.average(rewards, axis=0, weights=weights) @ 0.9 ** np.arange(3)
    keywords = {"horizon": 3, "discount": 0.9, "method": "importance sampling"}
    assert evaluate(data, lambda x: [0.2, 0.8], RAW, **keywords).value == pytest.approx(exact)


def test_every_form_of_a_random_policy():
    model, data, states = logged("Random", 1000, horizon=5, n_contexts=30)
    rng, chances = np.random.default_rng(0), [0.8, 0.0, 0.2]
    exact = model.policy_value(np.tile(chances, (30, 1)), 5)
    for policy in lambda x: chances, lambda x: {0: 0.8, 2: 0.2}, lambda x: 2 * (rng.random() < 0.2):
        assert_close(evaluate(data, policy, states, horizon=5), exact, 0.3)
    assert_close(evaluate(data, None, states, horizon=5), model.policy_value(None, 5), 0.2)


@pytest.mark.parametrize("policy", [lambda x: 1, lambda x, step: 1])
def test_a_discount_gives_the_closed_form(policy):
    data = bandit([0] * 40, [0, 1] * 20, [0.0, 2.0] * 20)
    estimate = evaluate(data, policy, ONE_STATE, discount=0.5)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx((4, 4, 4), abs=1e-4)


def test_a_plan_is_not_credited_with_the_luck_of_its_own_log():
    rng, estimates = np.random.default_rng(0), []
    for run in range(8):  # all 20 actions are worth 0
        data = bandit([0] * 400, np.arange(400) % 20, rng.normal(size=400))
        policy = pickle.loads(pickle.dumps(plan(data, Largest(), horizon=1, pessimism=0)))
        wrapped = lambda x, policy=policy: policy(x, 0)  # noqa: E731
        estimates.append(evaluate(data, wrapped if run % 2 else policy, ONE_STATE, horizon=1))
    assert all(estimate.cross_validated for estimate in estimates)
    assert abs(np.mean([estimate.value for estimate in estimates])) < 0.25  # the luck is 0.42
    assert sum(estimate.low <= 0 <= estimate.high for estimate in estimates) >= 7
    fresh = bandit([0] * 400, np.arange(400) % 20, rng.normal(size=400))
    assert not evaluate(fresh, policy, ONE_STATE, horizon=1).cross_validated


def test_states_that_were_fitted_to_a_bandits_rewards_share_its_luck():
    rng, means = np.random.default_rng(0), np.array([[0.8, 0.3], [0.1, 0.6]])
    seen, taken = rng.integers(800, size=4000), rng.integers(2, size=4000)
    paid = 1.0 * (rng.random(4000) < means[seen % 2, taken])
    data = Episodes(seen, np.ones(4000, int), taken, paid, unlogged=np.arange(8000) % 2 > 0)
    states = decoders.decode(data, 2)
    policy = plan(data, states, horizon=1)
    exact = means[np.arange(800) % 2, policy.act(np.arange(800), 0)].mean()
    assert paid[taken == policy.act(seen, 0)].mean() > exact + 0.05
    assert evaluate(data, policy, states, horizon=1).value == pytest.approx(exact, abs=0.03)


def test_unsure_states_widen_the_interval():
    model, data, states = logged("Random", 2000, horizon=5, n_contexts=30, n_states=3)
    best, widths = model.optimal_q(5)[0].argmax(axis=1), []
    for doubt in 0, 0.3:
        beliefs = (1 - doubt) * np.eye(3)[model.decoding] + doubt / 3
        states.predict_proba = beliefs.__getitem__
        found = evaluate(data, lambda x: best[model.decoding[x]], states, horizon=5)
        widths.append(found.high - found.low)
    assert widths[1] > 1.5 * widths[0]


def test_contexts_that_matter_beyond_their_states():
    problem = tabular_problems.deviating(0.8, seed=0, n_contexts=50)
    data, best = problem.log(problem.logger(1), 600, 0), problem.logger(0).argmax(axis=1)
    states = Divided(lambda x: x % 5)
    estimate = evaluate(data, lambda x: best[x], states, horizon=10)
    assert_close(estimate, problem.value(np.tile(best, (10, 1))), 0.8)


def test_vectors_and_a_map_without_a_verdict():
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
def test_what_a_logger_remembers_reaches_the_interval(length, slips):
    data = dataclasses.replace(t_maze(length, slips=slips), propensities=None)
    with pytest.warns(UserWarning, match="does not rely on the model|few or no logged"):
        found = evaluate(data, lambda x: 0, Divided(lambda x: np.maximum(x - 1, 0)), horizon=20)
    assert found.low < 0.5 < found.high


def test_propensities_undo_a_hidden_state():
    actions = np.random.default_rng(0).integers(2, size=(4000, 4))
    seen, chances = np.tile(np.arange(5), (4000, 1)), np.full((4000, 4), 0.5)
    data = Episodes.from_arrays(seen, actions, 1.0 * actions.cumprod(axis=1), None, chances)
    with pytest.warns(UserWarning, match="previous .* predicts the reward"):
        found = evaluate(data, lambda x: 1, RAW, horizon=4)
    assert found.method == "doubly robust" and found.value == pytest.approx(4) == found.high
    with pytest.warns(UserWarning, match="may be wrong by more than its interval"):
        assert evaluate(data, lambda x: 1, RAW, horizon=4, method="model-based").high < 2


def test_a_sticky_logger_and_a_uniform_one_raise_no_doubt():
    problem = dataclasses.replace(tabular_problems.toy_text("FrozenLake"), horizon=20)
    data = problem.log(problem.logger(1), 1500, 0)
    exact = problem.value(problem.logger(1))
    assert_close(evaluate(data, None, RAW, horizon=20), exact, 0.03)
    rng = np.random.default_rng(0)
    actions = (rng.random((300, 10)) < 0.1).cumsum(axis=1) % 2
    seen = np.c_[np.zeros(300, int), actions ^ (rng.random((300, 10)) < 0.2)]
    data = Episodes.from_arrays(seen, actions, 1.0 * seen[:, :-1])
    assert_close(evaluate(data, lambda x: 1, RAW, horizon=10), 9 * 0.8, 0.7)


def test_an_action_that_was_never_logged_may_lead_to_anything():
    data = bandit([0] * 40, [0, 2] * 20, [0.0, 1.0] * 20)
    with pytest.warns(UserWarning, match="leaves what the log covers: in 100%"):
        estimate = evaluate(data, lambda x: 1, ONE_STATE, horizon=3)
    assert (estimate.low, estimate.high, len(estimate.warnings)) == (0, 3, 1)
    for policy in None, lambda x: [0.5, 0.5], lambda x: [0.5, 0, 0.5]:
        estimate = evaluate(data, policy, ONE_STATE, horizon=3)
        assert (estimate.low, estimate.high) == pytest.approx((1.5, 1.5))


def test_a_few_equal_rewards_are_no_certainty_and_a_wide_interval_warns():
    data = bandit([0] * 40, [0] * 38 + [1] * 2, [0.0, 1.0] * 19 + [1.0] * 2)
    with pytest.warns(UserWarning, match="holds most possible returns"):
        estimate = evaluate(data, lambda x: 1, ONE_STATE, horizon=1, method="model-based")
    assert estimate.low < 0.5 and estimate.high == 1


def test_an_ending_at_a_fixed_step_is_a_horizon():
    actions = np.random.default_rng(0).integers(2, size=(40, 20))
    data = Episodes.from_arrays(np.zeros((40, 21), int), actions, 1.0 * actions, np.ones(40))
    values = [evaluate(data, lambda x: 1, RAW, horizon=n).value for n in (10, 20, 30)]
    assert values == pytest.approx([10, 20, 20])


def test_a_reward_that_fades_is_known_before_any_episode_has_earned_it():
    data = corridor(lambda step: 1 - step / 45, horizon=16)
    data = data.select(data.lengths > 10)
    assert evaluate(data, lambda x: 1, RAW, horizon=8).value == pytest.approx(1 - 5 / 45)


def test_copies_count_in_the_mean_and_do_not_narrow_the_interval():
    _, data, states = logged("Random", 200, horizon=10, n_contexts=30)
    once, again = (evaluate([data] * n, None, states, horizon=10) for n in (1, 4))
    assert (again.value, again.low, again.high) == pytest.approx((once.value, once.low, once.high))
    lucky = data.select(data.rewards.reshape(200, 10).sum(axis=1) > once.value)
    assert evaluate([data, lucky], None, states, horizon=10).logged > once.logged + 0.2


def test_a_distrusted_minority_counts_unless_left_out_in_any_order():
    rng, odd = np.random.default_rng(0), np.arange(300)[:, None] % 10 == 0
    actions = rng.integers(2, size=(300, 20))
    usual = np.c_[np.zeros(300, int), actions + 1].cumsum(axis=1) % 4
    seen = 5 * np.where(odd, rng.integers(4, size=(300, 21)), usual) + rng.integers(
        5, size=(300, 21)
    )
    columns = seen, actions, (actions == 0) * np.where(odd, -20.0, 1)
    states = decoders.decode(Episodes.from_arrays(*columns), 4)
    data = Episodes.from_arrays(*(column[::-1] for column in columns))
    with pytest.warns(UserWarning, match="with all episodes, and 20 "):
        found = evaluate(data, lambda x: 0, states, horizon=20, robust=True)
    assert found.value == pytest.approx(20) and found.other_value == pytest.approx(-22, abs=4)
    assert [plan(data, states, horizon=1, robust=flag)(6, 0) for flag in (False, True)] == [1, 0]


def test_shuffled_transitions_need_their_starts():
    rng = np.random.default_rng(0)
    state = np.minimum(np.c_[np.zeros(2000, int), rng.random((2000, 3)) < 0.3].cumsum(axis=1), 2)
    order = rng.permutation(6000)
    seen = np.c_[state[:, :-1].ravel(), state[:, 1:].ravel()][order]
    data = Episodes.from_arrays(seen, np.zeros((6000, 1), int), 1.0 * (seen[:, :1] == 2))
    data = dataclasses.replace(data, first_steps=np.full(6000, -1))
    with pytest.raises(ValueError, match="start="):
        evaluate(data, None, RAW, horizon=3)
    assert_close(found := evaluate(data, None, RAW, horizon=3, start=0), 0.09, 0.04)
    assert found.logged is None
    assert_close(evaluate(data, None, RAW, horizon=3, start=[0, 2]), 1.545, 0.04)


def test_a_policy_is_asked_no_more_often_than_the_log_is_long(monkeypatch):
    monkeypatch.setattr("bmdp_gym.agents.offline.chances.MOST_CALLS", 100)
    env = gym.make("bmdp_gym/Random-v0", emission="gaussian", noise=0.1, horizon=50, n_states=2)
    data, calls = bmdp_gym.simulate(env, 60).episodes, []
    found = evaluate(data, lambda x, step: calls.append(step) or 0, Largest(), horizon=50)
    assert len(calls) < 2.2 * data.n_steps
    assert_close(found, env.unwrapped.model.policy_value(np.zeros(2, int), 50), 8)


@pytest.mark.filterwarnings("ignore")
def test_intervals_cover_on_logs_with_quirks():
    labels, results = zip(
        *(quirks.one_run(seed, rival=False) for seed in range(56, 60)), strict=True
    )
    covers, widths, errors = np.array(results)[:, 0].T
    assert set(quirks.QUIRKS) <= set().union(*labels)
    assert covers.all() and np.median(widths) < 0.3 and np.abs(errors).max() < 0.08


@pytest.mark.parametrize("paid", [0.0, -1.0])
def test_a_log_that_reaches_no_reward_brings_a_warning(paid):
    data = Episodes.from_arrays(np.zeros((20, 9), int), [[0, 1] * 4] * 20, np.full((20, 8), paid))
    states = ONE_STATE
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
    estimate = evaluate(data, None, states, horizon=8, reward=model.reward)
    assert estimate.logged is None
    assert_close(estimate, exact, 0.2)


@pytest.mark.parametrize(
    ("policy", "keywords", "message"),
    [
        (lambda x: 7, {}, "the action 7"),
        (lambda x: [0.5, 0.6], {}, "sum to 1"),
        (lambda x: [1.0], {}, "shape"),
        ("left", {}, "must be a function"),
        (None, {"horizon": 10**9}, "more than the limit"),
        (None, {"start": []}, "at least one observation"),
        (None, {"start": 0, "method": "doubly robust"}, "omit start="),
        (None, {"method": "guess"}, "method must be one of"),
        (None, {"horizon": None}, "a horizon, or a discount"),
        (None, {"source": bandit([0], [0], [1.0])}, "at least 10 steps"),
        (None, {"source": Counts.from_episodes(bandit([0], [0], [1.0]))}, "counts are not enough"),
    ],
)
def test_bad_input(policy, keywords, message):
    data = bandit([0] * 20, [0, 1] * 10, [0.0, 1.0] * 10)
    given = {"source": data, "abstraction": ONE_STATE, "horizon": 2} | keywords
    with pytest.raises(ValueError, match=message):
        evaluate(policy=policy, **given)
