import itertools

import numpy as np
import pytest

from bmdp_gym.support.dynamic_programming import backward_induction


@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_that_of_the_best_of_all_policies(seed):
    rng, horizon = np.random.default_rng(seed), 3
    transition, reward = rng.dirichlet(np.ones(2), (2, 2)), rng.normal(size=(horizon, 2, 2))

    def backup(step, value):
        return reward[step] + transition @ value

    values = []
    for choices in itertools.product(range(2), repeat=2 * horizon):
        policy, states, earned = np.reshape(choices, (horizon, 2)), np.eye(2), 0
        for step, actions in enumerate(policy):
            earned += states @ reward[step, [0, 1], actions]
            states = states @ transition[[0, 1], actions]
        followed = backward_induction(
            backup, horizon, np.zeros(2), lambda step, q, policy=policy: q[[0, 1], policy[step]]
        )
        assert followed.value == pytest.approx(earned)
        values.append(earned)

    best = backward_induction(backup, horizon, np.zeros(2))
    assert best.value == pytest.approx(np.max(values, axis=0))
    assert best.q[-1] == pytest.approx(reward[-1])
