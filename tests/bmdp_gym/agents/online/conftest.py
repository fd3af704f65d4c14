"""Every agent in these tests learns in a sealed environment, and must account for its episodes."""

import functools

import numpy as np
import pytest

from bmdp_gym import agents
from bmdp_gym.agents.online.interaction import horizon_of
from bmdp_gym.agents.online.protocol import Sealed


def sealing(learn):
    @functools.wraps(learn)
    def learn_sealed(agent, env, *, episodes, horizon=None, seed=0):
        horizon = horizon_of(env, horizon)
        sealed = Sealed(env, horizon)
        learned = learn(agent, sealed, episodes=episodes, horizon=horizon, seed=seed)
        assert len(learned.returns) == len(sealed.returns) <= episodes
        np.testing.assert_allclose(learned.returns, sealed.returns, atol=1e-9)
        return learned

    return learn_sealed


@pytest.fixture(autouse=True)
def sealed_environments(monkeypatch):
    for name in set(agents.__all__) - {"Agent"}:
        if isinstance(found := getattr(agents, name), agents.Agent):
            monkeypatch.setattr(found, "learn", sealing(found.learn))
