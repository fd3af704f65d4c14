"""What the optimistic agents all promise."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from bmdp_gym.agents import LSVIUCB, UCBVI, BiLinUCB, DecodingAgent, StateFeatures


class Corridor(gym.Env):
    """Three steps right reach a prize, and a step left ends the episode with a tenth of it.

    Its spaces do not start at 0, and it has neither a model nor an `info`.
    """

    observation_space = gym.spaces.Discrete(4, start=10)
    action_space = gym.spaces.Discrete(2, start=-1)

    def __init__(self, prize=1.0, cost=0.0):
        self.prize, self.cost, self.resets = prize, cost, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.resets = 10, self.resets + 1
        return self.place, None

    def step(self, action):
        assert action in self.action_space
        self.place += action == 0
        reward = 0.1 if action == -1 else float(self.place == 13)
        ended = action == -1 or self.place == 13
        return self.place, self.prize * reward - self.cost, ended, False, None


def ucbvi(env, **keywords):
    return UCBVI(**keywords)


def lsvi_ucb(env, **keywords):
    return LSVIUCB(StateFeatures(Corridor.observation_space, Corridor.action_space), **keywords)


def bilin_ucb(env, **keywords):
    prize, cost = getattr(env, "prize", 1), getattr(env, "cost", 0)

    def true(place, step):
        return [0.1 * prize - cost, prize - (13 - place) * cost]

    return BiLinUCB([lambda place, step: [2 * prize, 0], true], **keywords)


each_agent = pytest.mark.parametrize("make", [ucbvi, lsvi_ucb, bilin_ucb])


@pytest.mark.parametrize("make", [ucbvi, lsvi_ucb, bilin_ucb, lambda env: DecodingAgent()])
@pytest.mark.parametrize(("prize", "cost"), [(1, 0), (1000, 0), (10, 4), (0.01, 0)])
def test_any_environment_and_scale_of_rewards(make, prize, cost):
    env = Corridor(prize, cost)
    learned = make(env).learn(env, episodes=150, horizon=3)
    policy = pickle.loads(pickle.dumps(learned.policy)) if make is not bilin_ucb else learned.policy
    assert [policy(10 + step, step) for step in range(3)] == [0, 0, 0]
    assert len(learned.returns) == env.resets == 150
    assert learned.returns.max() == pytest.approx(prize - 3 * cost)
    with pytest.raises(ValueError, match="steps 0 to 2"):
        policy(10, 3)


@each_agent
def test_the_constants_of_the_theory_explore_for_longer(make):
    env = Corridor()
    practical, cautious = (
        make(env, theory=theory).learn(env, episodes=100, horizon=3) for theory in (False, True)
    )
    assert cautious.returns.sum() < practical.returns.sum()


@each_agent
def test_one_episode_is_enough_to_give_a_policy(make):
    learned = make(env := Corridor()).learn(env, episodes=1, horizon=3)
    assert env.resets == 1
    assert all(learned.policy(place, 2) in env.action_space for place in range(10, 14))


@each_agent
@pytest.mark.parametrize("keywords", [{"return_range": (0, 1)}, {"theory": True}])
def test_returns_outside_the_stated_range(make, keywords):
    env = Corridor(prize=50)
    with pytest.raises(ValueError, match="outside the range from 0 to 1"):
        make(env, **keywords).learn(env, episodes=10, horizon=3)


@each_agent
def test_bad_input(make):
    agent = make(Corridor())
    for env, keywords, message in [
        (gym.make("bmdp_gym/LQR-v0"), {}, "need Discrete actions"),
        (gym.make_vec("bmdp_gym/TwoState-v0", 2), {}, "one environment"),
        (Corridor(), {"horizon": None}, "give a horizon"),
        (Corridor(), {"episodes": 0}, "episodes"),
        (Corridor(cost=np.nan), {}, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.learn.__wrapped__(agent, env, **{"episodes": 5, "horizon": 3} | keywords)
    with pytest.raises(ValueError, match="lowest, highest"):
        make(Corridor(), return_range=(1, 0))


@pytest.mark.parametrize("linear", [False, True])
def test_the_seed_alone_fixes_a_run(linear):
    env = gym.make("bmdp_gym/LowRank-v0")
    agent = LSVIUCB(env.unwrapped.model.features) if linear else UCBVI()
    first, again, other = (agent.learn(env, episodes=20, seed=seed).returns for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize("linear", [False, True])
def test_the_diabolical_lock_opens(linear):
    env = gym.make("bmdp_gym/DiabolicalLock-v0", emission="states", instance_seed=3)
    agent = LSVIUCB(StateFeatures(env.observation_space, env.action_space)) if linear else UCBVI()
    learned = agent.learn(env, episodes=700, horizon=10)
    assert env.unwrapped.model.policy_value(learned.policy, 10) == pytest.approx(1)
    assert learned.returns[-100:].mean() > 0.9
