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


def test_a_table_keeps_its_classifier_and_its_distrust():
    found = decoders.load(FIXTURES / "abstraction-format-3-table-and-vectors.npz")
    assert decoders.accuracy([0, 1], found.predict([[0.111, 0.7], [4.111, 0.7]])) == 1
    assert found.distrusted_episodes.tolist() == [0] and len(found.distrusted_fingerprints) == 1


QUIET, LOUD = [0.1, -0.2, 0.1, 0.1, 0.2, -0.1], [5.0, -4, 5, 6, -3, 4]
STRIPE = np.outer([0.0, 1, 0, 0], np.ones(4))


@pytest.mark.parametrize(
    ("kind", "observations", "code"),
    [
        ("noise", [[np.nan, *QUIET[1:]], [np.nan, *LOUD[1:]]], {}),
        ("damped", [QUIET, LOUD], {}),
        ("pictures", [STRIPE, STRIPE.T], {}),
        ("encoder", [np.zeros((2, 2)), np.full((2, 2), 4.0)], {"encoder": lambda x: x.mean(2)}),
    ],
)
def test_classifiers_keep_their_repairs_networks_and_encoders(kind, observations, code):
    found = decoders.load(FIXTURES / f"abstraction-format-3-{kind}.npz", **code)
    np.testing.assert_allclose(found.predict_proba(observations), np.eye(2), atol=0.06)
