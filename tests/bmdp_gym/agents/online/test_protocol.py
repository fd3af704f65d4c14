import gymnasium as gym

from bmdp_gym.agents import UCBVI
from bmdp_gym.agents.online.protocol import Sealed


def test_a_sealed_environment_shows_only_observations_rewards_and_ends():
    sealed = Sealed(gym.make("bmdp_gym/TwoState-v0"), horizon=2)
    assert sealed.reset(seed=0)[1] == {}
    first, second = sealed.step(0), sealed.step(0)
    assert (first[3:], second[3:]) == ((False, {}), (True, {}))
    assert sealed.returns == [first[1] + second[1]]
    assert sealed.unwrapped is sealed and sealed.spec is None and not hasattr(sealed, "model")


def test_the_agents_of_these_tests_get_no_other(monkeypatch):
    monkeypatch.setattr(Sealed, "reset", lambda self, seed: (self.returns.append(0) or 7, {}))
    monkeypatch.setattr(Sealed, "step", lambda self, action: (7, 0, True, False, {}))
    policy = UCBVI().learn(gym.make("bmdp_gym/TwoState-v0"), episodes=3).policy
    assert list(policy.contexts) == [7]
