import numpy as np
import pytest

import decoders
from bmdp_gym.agents import plan
from decoders import Episodes, decode
from decoders.methods.vectors.smooth_model import SmoothModel
from tests.decoders.worlds import chains_of


def pushed(points, action):
    """A cart whose speed is pushed up or down, and whose place follows it."""
    speed = 0.9 * points[:, 1] + 0.04 * (2 * action - 1)
    return np.column_stack([points[:, 0] + speed, speed])


def cart_log(step=pushed):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(100, 20))
    path = [np.column_stack([rng.uniform(-2, 2, 100), np.zeros(100)])]
    for action in actions.T:
        path.append(step(path[-1], action))
    path = np.stack(path, axis=1)
    return Episodes.from_arrays(path, actions, -np.abs(path[:, :-1, 0]))


def test_a_continuous_state_is_cut_into_cells_that_a_plan_can_use(tmp_path):
    decode(log := cart_log()).save(tmp_path / "saved")
    found = decoders.load(tmp_path / "saved")
    assert found.verdict.approximate and found.expected_error is None
    assert "only approximate it" in str(found.verdict)
    assert len(set(found.predict(log.observations))) == found.n_states
    policy, points = plan(log, found, horizon=30), np.array([[-1.5, 0], [1.5, 0], [1, 0]])
    for step in range(20):
        points = pushed(points, np.array([policy(point, step) for point in points]))
    assert np.abs(points[:, 0]).mean() < 0.5


@pytest.mark.parametrize(
    ("step", "is_smooth"),
    [
        (pushed, True),
        (
            lambda x, a: pushed(x, 1) + np.random.default_rng(a.sum()).normal(0, 1e-3, x.shape),
            False,
        ),
        (
            lambda x, a: np.eye(2)[a] + np.random.default_rng(a.sum()).normal(0, 0.05, x.shape),
            False,
        ),
    ],
    ids=["pushed", "idle actions", "two noisy clouds"],
)
def test_only_smooth_motion_that_actions_steer_is_continuous(step, is_smooth):
    log = cart_log(step)
    white = ((log.observations - log.observations.mean(0)) / log.observations.std(0)).astype("f")
    model = SmoothModel.of(white, chains_of(log, 2), np.random.default_rng(0))
    assert (model is not None) == is_smooth
