import numpy as np
import pytest

from bmdp_gym.agents.online.experience import Steps, changing_with_step

HORIZON = 8


def random_steps(rng, size):
    step, context, action = rng.integers([HORIZON, 4, 3], size=(size, 3)).T
    return Steps(step, context, action, rng.binomial(3, (1 + context + action) / 8), np.zeros(size))


@pytest.mark.parametrize("size", [1, 30, 300, 10_000])
def test_rare_or_noisy_rewards_raise_no_false_alarm(size):
    for seed in range(10):
        steps = random_steps(rng := np.random.default_rng(seed), size)
        for reward in rng.random(size) < 0.003, rng.standard_cauchy(size), np.full(size, 0.1):
            assert not changing_with_step(steps._replace(reward=1.0 * reward), HORIZON).size


def test_only_the_contexts_that_change_are_named():
    steps = random_steps(rng := np.random.default_rng(0), 3000)
    late = steps.step > 3
    reward = 100 + rng.normal(size=3000) + 3 * (late & (steps.context == 1) & (steps.action == 0))
    following = np.where(late & (steps.context == 3), 0, steps.following)
    following[steps.step == HORIZON - 1] = -1  # a time limit that is reported as a termination
    changed = steps._replace(reward=reward, following=following)
    assert changing_with_step(changed, HORIZON).tolist() == [1, 3]
