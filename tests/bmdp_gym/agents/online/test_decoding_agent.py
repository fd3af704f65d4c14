import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
import decoders
from bmdp_gym.agents import UCBVI, DecodingAgent
from bmdp_gym.agents.online.decoding.beliefs import Beliefs
from bmdp_gym.agents.online.decoding.contexts import Ids, farthest_first
from bmdp_gym.agents.online.decoding.values import PooledTable
from bmdp_gym.agents.online.experience import END, Steps


def run(agent, name, episodes, **keywords):
    env = bmdp_gym.RecordRegret(gym.make(f"bmdp_gym/{name}-v0", **keywords))
    policy = agent.learn(env, episodes=episodes).policy
    return sum(env.regrets), policy, env.unwrapped.model


def test_it_swims_up_a_river_of_ids_with_less_regret_than_the_raw_table():
    regret, policy, model = run(DecodingAgent(), "RiverSwim", 80)
    assert model.policy_value(pickle.loads(pickle.dumps(policy)), 20) > 0.99 * model.optimal_value(
        20
    )
    assert regret < 0.7 * run(UCBVI(), "RiverSwim", 80)[0]


def test_it_swims_up_a_river_of_vectors():
    _, policy, model = run(DecodingAgent(), "RiverSwim", 40, emission="gaussian")
    table = np.array([[policy(x, step) for x in np.eye(6)] for step in range(20)])
    assert model.policy_value(table, 20) > 0.95 * model.optimal_value(20)


def test_images_that_repeat_are_ids_and_the_sooner_of_equal_returns_is_taken():
    grid = gym.make("bmdp_gym/GridWorld-v0", size=3, slip=0, horizon=12, emission="states")
    images = np.random.default_rng(0).integers(256, size=(9, 20, 20), dtype=np.uint8)
    space = gym.spaces.Box(0, 255, (20, 20), np.uint8)
    env = gym.wrappers.TransformObservation(grid, images.__getitem__, space)
    policy = DecodingAgent().learn(env, episodes=30).policy
    played = bmdp_gym.simulate(env, 1, policy=policy)
    assert played.rewards.tolist() == [0, 0, 0, 1]
    assert policy(0 * images[0], 0) in env.action_space


def test_states_that_mean_nothing_cost_little_more_than_the_raw_table(monkeypatch):
    monkeypatch.setattr(Ids, "decode", lambda *_: None)  # which leaves all ids in one state
    keywords = {"n_states": 16, "emission": "states", "horizon": 5}
    ours, raw = (
        sum(run(agent, "Random", 200, instance_seed=k, **keywords)[0] for k in range(4))
        for agent in (DecodingAgent(), UCBVI())
    )
    assert ours < 1.2 * raw


def test_ids_whose_keys_change_with_the_step():
    lock = gym.make("bmdp_gym/DiabolicalLock-v0", emission="states", horizon=4, n_actions=4)
    env = gym.wrappers.TransformObservation(lock, lambda state: state % 3, gym.spaces.Discrete(3))
    policy = DecodingAgent().learn(env, episodes=350).policy
    assert bmdp_gym.simulate(env, 20, policy=policy).returns.mean() == 1


@pytest.mark.parametrize("emission", ["contexts", "image"])
def test_one_episode_gives_a_policy_and_a_seed_fixes_a_run(emission):
    env = gym.make("bmdp_gym/Random-v0", horizon=10, emission=emission)
    policy = DecodingAgent().learn(env, episodes=1).policy
    assert policy(env.reset(seed=5)[0], 2) in env.action_space
    first, again = (DecodingAgent().learn(env, episodes=6, seed=1).returns for _ in range(2))
    assert first.tolist() == again.tolist()


@pytest.mark.parametrize("misfit", [0, 0.3, 1])
def test_the_share_of_the_variance_between_contexts_is_recovered(misfit):
    rng = np.random.default_rng(0)
    context, zeros = rng.integers(2000, size=10_000), np.zeros(10_000, int)
    own = np.sqrt(misfit) * rng.normal(size=2000)
    reward = 5 * (context % 2) + own[context] + np.sqrt(1 - misfit) * rng.normal(size=10_000)
    steps = Steps(zeros, context, zeros, zeros + END, reward)
    found = PooledTable(steps, np.eye(2)[np.arange(2000) % 2], 1).estimate(np.zeros(2000))
    np.testing.assert_allclose(found.misfit, misfit, atol=0.04)
    errors = found.mean[:, 0] - 5 * (np.arange(2000) % 2) - own
    assert np.mean(errors**2) == pytest.approx(np.mean(found.error**2), abs=0.02)


def test_steps_after_a_decoding_place_the_contexts_that_it_never_saw():
    env = gym.make("bmdp_gym/TwoState-v0", n_contexts=40, horizon=2)
    truth, played = env.unwrapped.model.decoding, bmdp_gym.simulate(env, 2000, seed=0).episodes
    before, after = played.before_and_after(played.observations)
    steps = Steps(np.arange(4000) % 2, before, played.actions, after, played.rewards)
    is_old = played.observations.reshape(-1, 3).max(axis=1) < 30
    abstraction = decoders.decode(played.select(is_old), 2, method="counts", verdict=False)
    old = steps.select(is_old.repeat(2))
    both = Steps(*map(np.append, old, steps.select(~is_old.repeat(2))))
    beliefs = Beliefs(abstraction, 30, old).given(both, 40)
    assert decoders.misclassification(truth, beliefs.argmax(axis=1)) == 0


@given(st.integers(1, 30), st.integers(0, 10**6))
def test_cells_cover_every_point_and_an_outlier_gets_its_own(count, seed):
    points = np.random.default_rng(seed).normal(size=(200, 3))
    points[-1] += 50
    centres, radius = farthest_first(points, count + 1)
    distances = np.linalg.norm(points[:, None] - centres, axis=2).min(axis=1)
    assert distances.max() == pytest.approx(radius) and distances[-1] == 0
