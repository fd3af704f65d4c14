"""`plan`, against exact values."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmdp_gym
import decoders
from benchmarks import _tabular_problems as tabular_problems
from bmdp_gym.agents import evaluate, plan
from decoders import Counts, Episodes
from tests.bmdp_gym.agents.offline.logs import ONE_STATE, RAW, Divided, bandit, corridor, logged


@settings(max_examples=4)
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
    policy = plan(form(data), ONE_STATE, horizon=5)  # which merges the end with the rest
    assert model.policy_value(policy, 5) == pytest.approx(4 * 0.6 + 1)


def test_staying_alive_is_planned_for_when_every_step_pays_the_same():
    # The last step is worth 1 whatever is done, so V looks settled after one backup.
    actions = np.random.default_rng(0).random((300, 40)) < 0.3
    lengths = actions.argmax(axis=1) + 1
    data = Episodes.from_arrays(
        [np.zeros(n + 1, int) for n in lengths],
        [1 - row[:n] for row, n in zip(actions, lengths, strict=True)],
        [np.ones(n) for n in lengths],
        terminated=np.ones(300, bool),
    )
    policy = plan(data, RAW, horizon=200)
    assert [policy(0, step) for step in (0, 100, 198)] == [1, 1, 1]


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
        for source in free, Counts.from_episodes(free):
            value = model.policy_value(plan(source, abstraction, horizon=4, reward=reward), 4)
            assert value == pytest.approx(model.optimal_value(4), abs=0.02)


def test_logged_rewards_go_by_context_only_where_contexts_differ():
    rng = np.random.default_rng(0)
    contexts, actions = rng.integers(50, size=4000), rng.integers(2, size=4000)
    for best in np.arange(50) % 2, np.ones(50, int):
        gap = 1.0 if best.min() == 0 else 0.2
        data = bandit(contexts, actions, gap * (actions == best[contexts]) + rng.normal(size=4000))
        policy = plan(data, ONE_STATE, horizon=1)
        assert [policy(x, 0) for x in range(50)] == best.tolist()


def test_pessimism_distrusts_one_lucky_step():
    data = bandit([0] * 101, [0] * 100 + [1], [1.0] * 70 + [0.0] * 30 + [1.0])
    assert plan(data, ONE_STATE, horizon=1, pessimism=0)(0, 0) == 1
    assert plan(data, ONE_STATE, horizon=1)(0, 0) == 0
    assert plan(data, ONE_STATE, horizon=1, pessimism=0.5)(0, 0) == 0


def test_an_untried_action_does_not_look_free_when_rewards_are_costs():
    data = bandit([0, 0], [2, 2], [-1.0, -1.0])
    assert plan(data, ONE_STATE, horizon=3)(0, 0) == 2


def test_a_table_of_words_gives_actions_as_words(tmp_path):
    rows = ["1,home,walk,0", "1,park,rest,1", "1,park,walk,0", "1,home,rest,0.1", "1,home,,"]
    (log := tmp_path / "log.csv").write_text("\n".join(["episode,place,action,reward", *rows]))
    data = decoders.read(log, observation="place")
    decoders.decode(data, 2).save(tmp_path / "states.npz")
    policy = pickle.loads(
        pickle.dumps(plan(log, tmp_path / "states.npz", horizon=2, observation="place"))
    )
    assert [policy("home", 0), policy("home", 1), policy("park", 1)] == ["walk", "rest", "rest"]
    assert policy("never seen", 1) == "rest"


def test_dict_observations_and_vector_actions():
    observations = [[{"at": k, "view": np.full(2, k)}] * 2 for k in (0, 0, 1, 1)]
    actions = np.array([[[0, 1]], [[1, 0]]] * 2)
    data = Episodes.from_arrays(observations, actions, [[1.0], [0.0], [0.0], [1.0]])
    policy = plan(data, Divided(lambda batch: batch["at"]), horizon=1)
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
        ({}, {"reward": lambda x: 0}, r"takes \(observation, action\)"),
        ({}, {"reward": lambda x, a: np.nan}, "must be finite"),
        ({}, {"reward": [1, 2, 3]}, "must have shape"),
        ({}, {"pessimism": -1}, "pessimism"),
        ({}, {"horizon": None}, "a horizon, or a discount"),
        ({}, {"discount": 1.5}, "discount"),
        ({}, {"horizon": None, "discount": 1 - 1e-12}, "more than the limit"),
        ({}, {"horizon": 0}, "horizon"),
        ({}, {"horizon": 10**9}, "more than the limit"),
    ],
)
def test_bad_input(change, keywords, message):
    data = bandit([0, 0], [0, 1], [0.0, 1.0])
    with pytest.raises(ValueError, match=message):
        plan(dataclasses.replace(data, **change), ONE_STATE, **{"horizon": 2} | keywords)


@pytest.mark.parametrize("step", [-1, 2])
def test_steps_outside_the_plan_are_refused(step):
    data = bandit([0, 0], [0, 1], [0.0, 1.0])
    with pytest.raises(ValueError, match="steps 0 to 1"):
        plan(data, ONE_STATE, horizon=2)(0, step)


def test_an_abstraction_of_other_observations_is_refused():
    abstraction = decoders.decode(bandit([0, 1], [0, 1], [0.0, 1.0]), 1)
    with pytest.raises(ValueError, match="knows none"):
        plan(bandit([9, 9], [0, 1], [0.0, 1.0]), abstraction, horizon=1)


def exact_value(problem, policy):
    return problem.value(policy.choices(np.arange(len(problem.start))).T)


@pytest.mark.parametrize(
    "pay", [lambda _: 1.0, lambda step: 1 - step / 45, lambda _: 1e-200, lambda _: 1e160]
)
@pytest.mark.parametrize("state_of", [lambda x: x, lambda x: x // 3])
@pytest.mark.parametrize("span", [{"horizon": 40}, {"discount": 0.9}])
def test_the_plan_does_not_dawdle(pay, state_of, span):
    policy = plan(corridor(pay), Divided(state_of), **span)
    assert [policy(place, place) for place in range(5)] == [1] * 5


def test_a_discount_gives_the_closed_form():
    # Leaving pays 1 and ends the episode; staying pays 0.2 a step, or 0.2 / (1 - discount) in all.
    tables = {"transition": [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], "reward": [[1, 0.2], [0, 0]]}
    _, data, abstraction = logged("Custom", 100, terminal=[0, 1], horizon=5, **tables)
    start = int(data.observations[0])
    assert plan(data, abstraction, discount=0.75)(start) == 0
    patient = plan(data, abstraction, discount=0.9)
    assert patient(start) == patient(start, 10**6) == 1
    np.testing.assert_allclose(patient.q[0, 0], [1, 2], rtol=1e-3)


def test_an_exact_block_mdp_gets_the_plan_on_states():
    problem = tabular_problems.deviating(0, seed=0, n_contexts=50)
    for randomness in 1, 0.2:
        policy = plan(
            problem.log(problem.logger(randomness), 500, 0), Divided(lambda x: x % 5), horizon=10
        )
        assert policy.by_context is None


@pytest.mark.parametrize("randomness", [1, 0.2])
def test_contexts_that_deviate_beat_both_the_states_and_the_table(randomness):
    problem = tabular_problems.deviating(0.45, seed=1, n_contexts=100)
    data, states = problem.log(problem.logger(randomness), 300, 0), Divided(lambda x: x % 5)
    rivals = (
        plan(data, one, horizon=10, pessimism=0, by_observation=False) for one in (states, RAW)
    )
    best = max(exact_value(problem, rival) for rival in rivals)
    assert exact_value(problem, plan(data, states, horizon=10)) > best + 0.03


@pytest.mark.parametrize("form", [lambda data: data, Counts.from_episodes])
def test_useless_states_cost_nothing_where_the_table_is_known(form):
    problem = dataclasses.replace(tabular_problems.toy_text("Taxi"), horizon=30)
    data = form(problem.log(problem.logger(0.3), 600, 0))
    table = plan(data, RAW, horizon=30, pessimism=0)
    policy = plan(data, Divided(lambda x: x % 7), horizon=30)
    assert exact_value(problem, policy) > exact_value(problem, table) - 0.2 > 0


def test_a_level_that_a_context_has_for_all_actions_is_not_credited_to_one():
    # Frail contexts do worse whatever is done, and mostly get action 1, which in truth helps.
    rng = np.random.default_rng(0)
    contexts = rng.integers(400, size=4000)
    frail = contexts % 2
    actions = (rng.random(4000) < 0.3 + 0.4 * frail).astype(int)
    data = bandit(contexts, actions, 0.3 * actions - 2.0 * frail + rng.normal(size=4000))
    policy = plan(data, ONE_STATE, horizon=1)
    assert policy.act(np.arange(400), 0).mean() > 0.6
    assert plan(data, ONE_STATE, horizon=1, by_observation=False)(0, 0) == 0


def test_a_fitted_model_with_only_predict_and_unusual_vectors():
    from sklearn.cluster import KMeans

    env = gym.make("bmdp_gym/Random-v0", emission="gaussian", noise=0.1, horizon=10)
    data = bmdp_gym.simulate(env, 500).episodes
    clusters = KMeans(5, init=np.eye(5), n_init=1).fit(data.observations)
    policy = plan(data, clusters, horizon=10)
    codes = np.eye(5, dtype=data.observations.dtype)
    table = np.array([policy.act(codes, step) for step in range(10)])
    model = env.unwrapped.model
    assert policy.abstraction is clusters
    assert model.policy_value(table, 10) == pytest.approx(model.optimal_value(10), rel=0.01)

    flagging = Divided(clusters.predict)
    flagging.unseen = lambda batch: batch.max(axis=1) > 1.2
    np.testing.assert_array_equal(plan(data, flagging, horizon=10).q, policy.q)


def test_no_function_of_the_user_sees_an_end_that_was_not_logged():
    data = dataclasses.replace(bandit([0, 0], [0, 1], [0.0, 1.0]), terminated=np.ones(2, bool))
    data = dataclasses.replace(data, observations=np.zeros(2, int), unlogged=np.arange(4) % 2 > 0)
    states = Divided(np.zeros(1, int).__getitem__)
    assert plan(data, states, horizon=2)(0, 0) == 1
    assert plan(data, states, horizon=2, reward=lambda x, a: [[1, 0]][x][a])(0, 0) == 0
    with pytest.raises(ValueError, match="cannot depend on the next observation"):
        plan(data, states, horizon=2, reward=lambda x, a, y: y)


def test_a_plan_with_a_history_remembers_the_cue():
    env = gym.make("bmdp_gym/TMaze-v0")
    data = bmdp_gym.simulate(env, 2000).episodes
    abstraction = decoders.decode(data, history=4)
    policy = plan(data, abstraction, horizon=4)
    assert bmdp_gym.simulate(env, 20, policy=policy, horizon=4).returns.mean() == 1
    assert evaluate(data, policy, abstraction, horizon=4).value == pytest.approx(1, abs=0.01)
    with pytest.raises(ValueError, match="in order"):
        policy(data.observations[0], 2)


def test_continuous_actions_come_back_as_the_centres_of_bins():
    push = np.linspace(-2, 2, 200, dtype=np.float32)
    data = Episodes.from_arrays(
        np.zeros((200, 2), int), push.reshape(-1, 1, 1), np.c_[-abs(push - 1.4)]
    )
    policy = plan(data, RAW, horizon=1, action_bins=4)
    np.testing.assert_array_equal(policy(0, 0), np.float32([1.5]), strict=True)


def test_a_reward_that_falls_with_time_is_not_waited_for():
    # Action 0 ends the episode. Action 1 waits, and now and then leads to a second exit, which by
    # chance was only ever taken early.
    direct = [([0] * n + [9], [1] * (n - 1) + [0]) for n in range(1, 30)]
    lucky = [([0] * n + [1, 9], [1] * n + [0]) for n in (1, 2, 3, 4)]
    places, actions = zip(*direct, *lucky, strict=True)
    rewards = [[0] * (len(taken) - 1) + [1 - len(taken) / 33] for taken in actions]
    data = Episodes.from_arrays(places, actions, rewards, np.ones(33))
    policy = plan(data, RAW, horizon=200, pessimism=0)
    assert [policy(0, step) for step in range(20)] == [0] * 20
    assert plan(Counts.from_episodes(data), RAW, horizon=200, pessimism=0)(0, 0) == 1


@pytest.mark.parametrize("states", [ONE_STATE, RAW])
def test_rewards_that_change_with_the_step_in_opposite_ways(states):
    rng = np.random.default_rng(0)
    actions, seen = rng.integers(2, size=(300, 8)), rng.integers(2, size=(300, 9))
    best = (np.arange(8) >= 4) ^ seen[:, :-1]
    data = Episodes.from_arrays(seen, actions, (actions == best) + rng.normal(size=(300, 8)) / 2)
    choices = plan(data, states, horizon=8).choices(np.arange(2))
    assert choices.tolist() == [[0] * 4 + [1] * 4, [1] * 4 + [0] * 4]
    with pytest.warns(UserWarning, match="only a plan with a horizon"):
        plan(data, states, discount=0.9)


def test_a_door_that_opens_late_and_a_danger_that_passes():
    # Action 0 pays 0.3. Action 1 pays nothing: it ends the episode before step 3, and after that
    # leads to a room that pays 1 a step.
    rng, episodes = np.random.default_rng(0), []
    for actions in 1 * (rng.random((400, 8)) < 0.3):
        first = np.append(actions, 1).argmax()
        places = 1 * (np.arange(9) > first)
        rewards, end = np.where(places[:-1], 1, 0.3 * (1 - actions)), first + 1 if first < 3 else 8
        episodes.append((places[: end + 1], actions[:end], rewards[:end], first < 3))
    data = Episodes.from_arrays(*zip(*episodes, strict=True))
    policy = plan(data, RAW, horizon=8)
    assert [policy(0, step) for step in range(4)] == [0, 0, 0, 1]
    assert evaluate(data, policy, RAW, horizon=8).value == pytest.approx(0.9 + 4)


def test_an_action_that_was_never_logged_is_not_planned():
    data = bandit([0] * 4, [1, 2] * 2, [0.0, 1.0] * 2)
    assert plan(data, ONE_STATE, horizon=1, reward=lambda x, a: -a)(0, 0) == 1


def test_a_long_horizon_is_solved_only_until_the_values_converge():
    model, data, states = logged("Random", 1, horizon=5000, n_contexts=30)
    policy = plan(data, states, horizon=10**6)
    assert len(policy.q) < 100
    best = model.optimal_q(50)[0][model.decoding]
    assert np.mean(best.max(axis=1) - best[np.arange(30), policy.act(np.arange(30), 0)]) < 0.02


def test_a_tracked_plan_sees_through_noisy_observations():
    class Likelihood:
        def predict(self, seen):
            return 1 * (seen[:, 0] > 0)

        def predict_proba(self, seen):
            return 1 / (1 + np.exp(seen * [1.5, -1.5]))

    rng = np.random.default_rng(0)
    state = (rng.random((100, 41)) < np.r_[0.5, [0.02] * 40]).cumsum(axis=1) % 2
    seen = (1.5 * state - 0.75 + rng.normal(size=state.shape))[..., None]
    actions = rng.integers(2, size=(100, 40))
    data = Episodes.from_arrays(seen, actions, 1.0 * (actions == state[:, :-1]))
    hits = []
    for track in False, True:
        policy = plan(data, Likelihood(), horizon=40, track=track)
        hits.append(np.mean([policy.act(seen[:, t], t) == state[:, t] for t in range(40)]))
    assert hits[0] < 0.8 and hits[1] > 0.88


def test_a_step_that_only_stands_for_the_context_does_not_spoil_a_plan():
    taxi = tabular_problems.toy_text("Taxi")
    log = taxi.log(taxi.logger(0.2), 500, 100)
    policy = plan(log, decoders.decode(log, 10, seed=100, robust=False), horizon=taxi.horizon)
    assert taxi.value(policy.choices(np.arange(len(taxi.start))).T.astype(int)) > -10
