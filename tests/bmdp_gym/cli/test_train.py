import json

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
import decoders
from bmdp_gym import cli


def train(capsys, line, *more):
    assert cli.main(["train", *line.split(), *map(str, more), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("agent", ["UCB-VI", "lsvi_ucb", "bilin-ucb --candidates 20"])
def test_each_agent_solves_a_small_tree(capsys, tmp_path, agent):
    line = f"binary-tree --horizon 3 --episodes 300 --agent {agent} --out"
    result = train(capsys, line, tmp_path / "run.csv")
    assert (result["policy_value"], result["uniform_value"]) == (1, 1 / 8)
    _, returns, regrets = np.loadtxt(tmp_path / "run.csv", delimiter=",", skiprows=1, unpack=True)
    np.testing.assert_allclose(returns + regrets, np.ones(300))
    assert regrets.sum() == result["regret"]


def test_an_abstraction_lowers_the_regret(capsys, tmp_path):
    data = bmdp_gym.simulate(gym.make("bmdp_gym/TwoState-v0"), 100).episodes
    decoders.decode(data, 2, method="spectral").save(path := tmp_path / "states.npz")
    raw = train(capsys, "TwoState --horizon 10 --episodes 100")
    decoded = train(capsys, "TwoState --horizon 10 --episodes 100 --abstraction", path)
    assert decoded["regret"] < raw["regret"] / 3
    assert decoded["policy_value"] > 0.97 * decoded["optimal_value"]


def test_an_environment_without_a_model_gets_an_estimate(capsys):
    assert cli.main(["train", "FrozenLake-v1", "--set", "is_slippery=false", "--horizon", "6"]) == 0
    assert "Value of the policy: 1\n" in capsys.readouterr().out


class Stubborn:
    """Plays one action, tries to see the truth, and claims returns that it never earned."""

    def __init__(self, action, extra=0):
        self.action, self.extra = action, extra

    def learn(self, env, *, episodes, horizon=None, seed=0):
        for _ in range(episodes + self.extra):
            assert env.reset(seed=seed)[1] == {} and not hasattr(env.unwrapped, "model")
            while not env.step(self.action)[3]:
                pass
        return bmdp_gym.agents.Learned(lambda observation, step: self.action, np.ones(episodes))


STUBBORN = "RiverSwim --episodes 3 --agent tests.bmdp_gym.cli.test_train:Stubborn"


def test_a_users_agent_is_sealed_in_and_its_environment_closed(capsys, monkeypatch):
    closed = []
    monkeypatch.setattr(bmdp_gym.envs.BlockEnv, "close", lambda env: closed.append(env))
    result = train(capsys, f"{STUBBORN} --option action=0")
    assert [result["mean_return"], result["policy_value"]] == pytest.approx([20 * 0.005] * 2)
    assert len(closed) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("TwoState --agent dqn", "must be one of ucbvi"),
        ("TwoState --agent nowhere:Agent", "cannot import the agent"),
        ("TwoState --agent json:dumps", "is not an agent"),
        (STUBBORN, "missing a required argument: 'action'"),
        (f"{STUBBORN} --option action=0 --option extra=1", "played 4 episodes"),
        ("TwoState --max-states 3", "is for --agent explorer"),
        ("TwoState --option rate=1", "it takes bonus"),
        ("TwoState --option theory=true", "outside the range"),
        ("TwoState --option theory=maybe", "true or false"),
        ("TwoState --q-tables q.npy", "is for --agent bilin-ucb"),
        ("TwoState --out missing/run.csv", "no folder"),
        ("Digits --agent lsvi-ucb", "give an abstraction"),
        ("FrozenLake-v1 --agent bilin-ucb", "--q-tables"),
        ("CliffWalking-v1", "give a horizon"),
        ("LQR", "Discrete actions"),
    ],
)
def test_bad_input_gets_one_line(capsys, line, message):
    assert cli.main(["train", *line.split()]) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
