"""Files of format 2 still open. They are never made again."""

import numpy as np
import pytest

import decoders
from tests.locations import FIXTURES


def load(kind=""):
    return decoders.load(FIXTURES / f"abstraction-format-2{kind}.npz")


def test_a_table_keeps_its_findings():
    found = load()
    [finding] = found.verdict.findings
    assert (found.verdict.outcome, finding.check) == ("doubtful", "history")
    assert finding.size == pytest.approx(0.263, abs=0.001)
    assert finding.states == tuple(found.predict(["hall"]))


def test_a_history_remembers_the_cue():
    found = load("-history")
    paths = decoders.Episodes.from_arrays([["left", "hall"], ["right", "hall"]], [["west"]] * 2)
    _, after_left, _, after_right = found.predict(found.prepare(paths).observations)
    assert found.actions.tolist() == ["east", "west"]
    assert found.reward[[after_left, after_right]].tolist() == [[0, 1], [1, 0]]


def test_cells_keep_their_bins_and_regions():
    found = load("-continuous")
    assert found.verdict.approximate and found.action_bins == 2
    np.testing.assert_allclose(found.actions, [[-0.5], [0.5]], atol=0.01)
    assert found.predict([[-1.5], [-0.2], [0.2], [1.5]]).tolist() == [2, 0, 3, 1]
    assert found.unseen([[0.0], [50.0]]).tolist() == [False, True]


def test_a_network_predicts():
    assert load("-network").predict([[0.0, 1], [0, -1], [1, 1], [1, -1]]).tolist() == [1, 1, 0, 0]
