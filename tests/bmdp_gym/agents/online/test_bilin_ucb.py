import gymnasium as gym
import numpy as np
import pytest

from bmdp_gym.agents import BiLinUCB, EmptyConfidenceSet, QClass
from bmdp_gym.agents.online.interaction import Interaction
from bmdp_gym.agents.online.residuals import Evaluator
from bmdp_gym.theory import bellman_residuals


def lock(seed, **keywords):
    keywords = {"horizon": 3, "n_actions": 3, "emission": "contexts"} | keywords
    return gym.make("bmdp_gym/DiabolicalLock-v0", instance_seed=seed, **keywords)


@pytest.mark.parametrize("kind", ["Q", "V"])
def test_estimated_residuals_match_the_exact_ones(kind):
    env = gym.make("bmdp_gym/GridWorld-v0", grid=["S.G"], n_contexts=6, horizon=4, slip=0.5)
    rng = np.random.default_rng(0)
    tables, actions = rng.normal(size=(5, 4, 6, 4)), np.array([1, 1, 1, 1, 1, 2])
    world = Interaction(env, 3000, 4, 0)

    def choose(context, step):
        return int(rng.integers(4) if kind == "V" and step == 2 else actions[context])

    episodes = list(world.play(lambda context, step: context, choose))
    evaluator = Evaluator(QClass.from_tables(tables), 4, repeats=True)
    samples = evaluator.residuals(np.arange(5), episodes, 2, 4, kind)
    exact = bellman_residuals(env.unwrapped.model, [actions], tables, horizon=4, kind=kind)[2, 0]
    assert np.all(abs(samples.mean(axis=1) - exact) < 4 * samples.std(axis=1) / 3000**0.5)


def test_a_thousand_linear_functions():
    env = gym.make("bmdp_gym/LowRank-v0", horizon=3)
    model, rng = env.unwrapped.model, np.random.default_rng(0)
    true = np.linalg.lstsq(model.phi.reshape(-1, 5), model.optimal_q(3).reshape(3, -1).T)[0].T
    weights = true + 0.3 * rng.normal(size=(1000, 3, 5))
    weights[617] = true
    learned = BiLinUCB(QClass.from_features(model.features, weights, 4)).learn(env, episodes=3000)
    assert model.policy_value(learned.policy, 3) > model.optimal_value(3) - 0.05
    assert 617 in learned.confidence_set and len(learned.confidence_set) < 50


@pytest.mark.parametrize("kind", ["Q", "V"])
def test_candidate_decoders(kind):
    env = lock(4)
    model, rng = env.unwrapped.model, np.random.default_rng(0)
    tables = [lock(seed).unwrapped.model.optimal_q(3) for seed in range(6)]
    decoders = [rng.permutation(model.decoding), model.decoding ^ 1, model.decoding.item]
    learned = BiLinUCB(QClass.from_decoders(decoders, tables), kind=kind).learn(env, episodes=4000)
    assert learned.chosen == 2 * 6 + 4
    assert learned.chosen in learned.confidence_set
    assert model.policy_value(learned.policy, 3) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_prize_does_not_rule_out_the_truth(seed):
    tables = {"transition": [[[1], [1]]], "reward": [[0.02, 0]], "reward_chance": 0.02}
    env = gym.make("bmdp_gym/Custom-v0", horizon=1, emission="states", **tables)
    agent = BiLinUCB(QClass.from_models([env.unwrapped.model], 1), return_range=(0, 1))
    assert agent.learn(env, episodes=300, seed=seed).confidence_set.tolist() == [0]


def test_beta_is_the_bound_on_the_sum_of_squared_residuals():
    env = gym.make("bmdp_gym/Custom-v0", transition=[[[1]]], reward=[[0.5]], horizon=1)
    values = [lambda x, step, error=error: [0.5 + error] for error in (0.3, 0.2, 0.1, 0, -0.2)]
    # The first two are played, and so the errors of the rest count two or three times.
    learned = BiLinUCB(values, beta=0.05, iterations=5).learn(env, episodes=11)
    assert learned.confidence_set.tolist() == [2, 3]


@pytest.mark.parametrize("rule", [{"theory": True}, {"beta": 0.3}])
def test_each_iteration_of_one_policy_adds_to_the_sum(rule):
    tables = {"transition": [[[1], [1]]], "reward": [[0.4, 0.8]], "reward_chance": [[0.4, 0.8]]}
    env = gym.make("bmdp_gym/Custom-v0", horizon=1, emission="states", **tables)
    # The wrong function's squared residual of 0.25 is below β, and twice that is above it.
    agent = BiLinUCB([[[[0.9, 0.8]]], [[[0.4, 0.8]]]], iterations=10, **rule)
    learned = agent.learn(env, episodes=4002)  # and the last batch is a single episode
    assert (learned.chosen, learned.confidence_set.tolist()) == (1, [1])
    assert learned.returns.mean() > 0.68


def test_any_state_map_is_a_candidate_decoder():
    class Halves:
        def predict(self, batch):
            return batch // 2

    q_class = QClass.from_decoders([Halves()], np.arange(4.0).reshape(1, 1, 2, 2))
    assert q_class.values(np.array([0]), [3, 0], 0, 2).tolist() == [[[2, 3], [0, 1]]]


def test_an_empty_set_explains_itself():
    env = lock(0, emission="states")
    wrong = QClass.from_models([lock(s, emission="states").unwrapped.model for s in (1, 2)], 3)
    with pytest.raises(EmptyConfidenceSet, match=r"all 2 Q functions .* lacks Q\*") as raised:
        BiLinUCB(wrong).learn(env, episodes=2000)
    assert 0 < len(raised.value.result.returns) < 2000
    assert raised.value.result.policy(0, 0) in env.action_space


@pytest.mark.parametrize(
    ("q_functions", "message"),
    [
        ([], "must have the shape"),
        (np.zeros((2, 120, 3)), "must have the shape"),
        (np.zeros((2, 5, 120, 3)), "for 5 steps, not 3"),
        (np.zeros((2, 3, 1, 3)), "whole numbers from 0 to 0"),
        (np.zeros((2, 3, 120, 2)), "each of the 3 actions"),
        ([lambda x, a, step: 0], r"take \(observation, step\)"),
        ([lambda x, step: 0], "each of the 3 actions"),
        (QClass.from_decoders([lambda x: 7], np.zeros((1, 3, 2, 3))), "a decoder gives"),
        (QClass.from_features(lambda x, a: [1], np.zeros((1, 3, 2)), 3), "features must have"),
    ],
)
def test_bad_classes(q_functions, message):
    with pytest.raises(ValueError, match=message):
        BiLinUCB(q_functions).learn(lock(0), episodes=5)
