from dataclasses import replace
from html import unescape
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decoders
from decoders import Episodes, decode, misclassification
from tests.decoders.worlds import roll_out, two_state
from tests.locations import FIXTURES

FIXTURE = FIXTURES / "abstraction-format-1.npz"


@pytest.fixture(scope="module")
def world():
    return roll_out(two_state(0.3), 10, 100, 100, zipf=1.0)


@pytest.mark.parametrize("method", ["auto", "two-phase"])
def test_the_estimates_approach_the_model(world, method):
    abstraction = decode(world.episodes(world.states[:, :-1] * 2.0), 2, method=method)
    named = abstraction.predict([np.flatnonzero(world.decoding == s)[0] for s in (0, 1)])
    np.testing.assert_allclose(abstraction.transition[named][..., named], two_state(0.3), atol=0.04)
    np.testing.assert_allclose(abstraction.reward[named], [[0] * 3, [2] * 3], atol=1e-3)
    zipf = 1 / np.arange(1, 11)
    emission = abstraction.emission[named[0], world.decoding == 0]
    np.testing.assert_allclose(emission, zipf / zipf.sum(), atol=0.02)
    assert abstraction.start[named[1]] == pytest.approx(world.states[:, 0].mean(), abs=1e-3)


def test_a_notebook_shows_a_summary_in_which_text_stays_text(world):
    found = decode(world.episodes(), 2)
    finding = decoders.Finding("history", 1, 0, "<b>matters", "Try memory.")
    found = replace(found, method="<i>", verdict=replace(found.verdict, findings=(finding,)))
    html = found._repr_html_()
    assert "<b>" not in html and "<i>" not in html
    parts = repr(found), str(found.verdict), str(finding), f"steps: {found.timescales[0]:.1f}."
    assert all(part in unescape(html) for part in parts)
    assert "no verdict" in decode(world.episodes(), 1, verdict=False)._repr_html_()


def test_an_unseen_context_gets_the_prior():
    world = roll_out(two_state(0.4), [5, 15], 20, 100)
    abstraction = decode(world.episodes(), 2)
    assert abstraction.unseen([0, 99, -1]).tolist() == [False, True, True]
    assert sorted(abstraction.predict_proba([99])[0]) == pytest.approx([0.25, 0.75])
    assert abstraction.predict([]).shape == (0,)


@pytest.mark.parametrize(
    "form",
    [int, "id {}".format, lambda x: 10**15 * x, lambda x: {"b": (x % 3, str(x)), "a": x > 4}],
)
def test_any_ids_give_the_same_states_before_and_after_saving(world, form, tmp_path):
    observations = [[form(x) for x in episode] for episode in world.observations[:20].tolist()]
    abstraction = decode(Episodes.from_arrays(observations, world.actions[:20]), 2)
    abstraction.save(tmp_path / "saved")
    loaded, contexts = decoders.load(tmp_path / "saved"), [form(x) for x in range(20)]
    assert misclassification(world.decoding, loaded.predict(contexts)) == 0
    assert np.array_equal(loaded.predict_proba(contexts), abstraction.predict_proba(contexts))
    assert (repr(loaded), loaded.verdict) == (repr(abstraction), abstraction.verdict)
    assert loaded.state_evidence == abstraction.state_evidence


def test_format_1_still_opens():
    abstraction = decoders.load(FIXTURE)
    morning, dawn, night, dusk = abstraction.predict(["morning", "dawn", "night", "dusk"])
    assert morning == dawn != night == dusk
    assert abstraction.actions.tolist() == ["stay", "switch"]
    assert abstraction.transition[dawn, :, dusk] == pytest.approx([0, 1], abs=1e-6)
    assert abstraction.reward[dawn] == pytest.approx([1, 1])
    assert abstraction.verdict.helps
    assert len(abstraction.episode_reliability) == 10


def test_damage_to_a_saved_file_is_named(tmp_path):
    whole = FIXTURE.read_bytes()
    flipped = whole.replace(b"morning", b"mourner")
    for content in whole[: len(whole) // 2], flipped, b"", b"observation\n1\n":
        (tmp_path / "damaged").write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not a saved abstraction"):
            decoders.load(tmp_path / "damaged")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=20))
def test_misclassification_is_the_best_of_all_renamings(pairs):
    true, predicted = np.array(pairs).T
    best = min(np.mean(np.array(names)[predicted] != true) for names in permutations(range(4)))
    assert misclassification(true, predicted) == pytest.approx(best)


@pytest.mark.parametrize(
    ("observations", "arguments", "cause"),
    [
        ([[0, 1, 0]], {"n_states": 3}, "more states"),
        ([[0, 1, 0]], {"n_states": 0}, "whole number"),
        ([[0, 1, 0]], {"n_states": 1.5}, "whole number"),
        ([[0, 1, 0]], {"n_states": 10**9}, "limit"),
        ([[0, 1, 0]], {"method": "two-phase"}, "needs the number of states"),
        ([[0, 1, 0]], {"method": "best"}, "unknown method"),
        ([[0, 1, 0]], {"seed": -1}, "seed"),
        ([[0], [1]], {}, "no transitions"),
    ],
)
def test_bad_requests_are_refused_by_cause(observations, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        decode(Episodes.from_arrays(observations), **arguments)


def test_too_many_actions_are_refused():
    with pytest.raises(ValueError, match="distinct actions are more than the limit"):
        decode(Episodes.from_arrays([np.zeros(3_001, int)], [np.arange(3_000)]))
