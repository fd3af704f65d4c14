import dataclasses

import gymnasium as gym
import numpy as np

from bmdp_gym import experiments
from bmdp_gym.experiments import Sweep, binary_tree, regret


def test_the_class_of_the_tree_holds_its_optimal_function():
    q = gym.make("bmdp_gym/BinaryTree-v0", horizon=3, leaf=6).unwrapped.model.optimal_q(3)
    for step in range(3):
        nodes = list(range(2**step - 1, 2 ** (step + 1) - 1))
        values = binary_tree.leaf_values(3, np.array([6]), nodes, step)
        np.testing.assert_array_equal(values[0], q[step, nodes])


def test_no_agent_tries_a_leaf_twice(tmp_path):
    small = dataclasses.replace(binary_tree.EXPERIMENT, sweeps=[Sweep.over("depth", [2, 4])])
    results = experiments.run(small, tmp_path, repeats=8, jobs=1)
    for method in "UCB-VI", "BiLinUCB":
        episodes = results.where(method=method, depth=4).column("episodes")
        assert episodes.max() <= 17 and episodes.mean() > 4
    assert (tmp_path / "plot.png").exists()


def test_the_episodes_spent_on_decoding_count_as_regret(tmp_path):
    sweep = Sweep("contexts", [{"most_contexts": 100, "episodes": 120}])
    small = dataclasses.replace(regret.EXPERIMENT, sweeps=[sweep], methods=regret.METHODS[:3])
    results = experiments.run(small, tmp_path, repeats=1, jobs=1)
    raw, first, true = (results.where(method=m).rows[-1] for m in small.methods)
    assert not any(results.column("failure"))
    assert true["regret"] < raw["regret"] / 2
    uniform_play = first["uniform_regret"] * first["decoding_episodes"] / 120
    assert first["regret"] > 0.9 * uniform_play > true["regret"]
    each, spent = regret.regrets(regret.ONLINE, regret.make_env(100, 0), 4, 0)
    assert (len(each), spent) == (4, 0)
