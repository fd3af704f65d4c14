"""Files of format 3 still open. They are never made again."""

import numpy as np
import pytest

import decoders
from tests.locations import FIXTURES

CUES = {"memory": ["left", "right", "hall"], "window": [[0.0, -1], [0.0, 1], [4.0, 0]]}


@pytest.mark.parametrize("kind", CUES)
def test_states_with_memory_remember_the_cue(kind):
    found = decoders.load(FIXTURES / f"abstraction-format-3-{kind}.npz")
    tracker, (*cues, hall), rewards = found.tracker(), CUES[kind], []
    for cue in cues:
        tracker.reset(cue)
        rewards.append(tracker.step("west", hall) @ found.reward)
    assert found.has_memory and found.history == (2 if kind == "window" else 1)
    np.testing.assert_allclose(rewards, np.eye(2), atol=0.03)


def test_coarse_states_keep_their_groups():
    found = decoders.load(FIXTURES / "abstraction-format-3-coarse.npz")
    assert decoders.accuracy([0, 0, 1, 1], found.predict([[0.0], [4], [10], [14]])) == 1
    assert found.verdict.lag > 1
