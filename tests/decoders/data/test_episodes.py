from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders import Episodes
from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.vectors import filled
from tests.decoders.plain import walks

NAN = np.nan
ragged = st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=6), min_size=1, max_size=6)


@given(ragged)
def test_steps_never_cross_from_one_episode_to_the_next(observations):
    episodes = Episodes.from_arrays(observations)
    before, after = episodes.before_and_after(episodes.observations)
    assert before.tolist() == [x for episode in observations for x in episode[:-1]]
    assert after.tolist() == [x for episode in observations for x in episode[1:]]


@given(ragged, st.randoms())
def test_selecting_equals_building_from_the_selected(observations, random):
    keep = np.array([True] + [random.random() < 0.5 for _ in observations[1:]])
    rewards = [episode[1:] for episode in observations]
    selected = Episodes.from_arrays(observations, rewards, rewards, keep).select(keep)
    kept = [episode for episode, flag in zip(observations, keep, strict=True) if flag]
    assert selected.observations.tolist() == [x for episode in kept for x in episode]
    assert selected.rewards.tolist() == [x for episode in kept for x in episode[1:]]
    assert selected.terminated.all()


def test_only_the_last_step_of_a_terminated_episode_ends_it():
    episodes = Episodes.from_arrays([[1, 2, 3], [4], [5, 6], [7, 8]], terminated=[1, 1, 0, 1])
    assert episodes.step_ends_episode.tolist() == [False, True, False, True]


def test_composite_observations_keep_their_form():
    rows = [{"cell": (1, "a"), "image": [[0, 1]]}, {"cell": (2, "b"), "image": [[1, 1]]}]
    assert batches.rows(Episodes.from_arrays([rows]).observations) == rows


@pytest.mark.parametrize(
    ("actions", "expected"),
    [([0, 2], [0, 1, 2]), ([10**15, 7], [7, 10**15]), (["up", "down"], ["down", "up"])],
)
def test_small_actions_are_their_own_index(actions, expected):
    vocabulary, codes = Episodes.from_arrays([[0, 1, 0]], [actions]).encode_actions()
    assert vocabulary.values.tolist() == expected
    assert [expected[code] for code in codes] == actions


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 1]], [[0, 1]]), "2 observations and 2 actions"),
        (([[0, 1]], [[np.nan]]), "actions hold NaN"),
        (([[0, 1]], [[0]], [[np.nan]]), "NaN"),
        (([[0, 1]], [[0], [0]]), "episodes of actions"),
        (([[0, 1]], None, None, [True, False]), "one flag"),
        (([0, 1, 2],), "one sequence an episode"),
        (([[0, None]],), "none missing"),
        (([[0, "a"]],), "all numbers or all text"),
        (([],), "no transitions"),
        (([[0, 1], []],), "at least one observation"),
    ],
)
def test_bad_arrays_are_refused_by_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Episodes.from_arrays(*arguments)


def test_continuous_actions_are_numbered_only_among_listed_ones():
    episodes = Episodes.from_arrays([[0, 1, 0]], [[0.5, -0.25]])
    with pytest.raises(ValueError, match=r"continuous, such as 0\.5"):
        episodes.encode_actions()
    listed, codes = replace(episodes, action_values=np.array([-0.25, 0.5, 2.5])).encode_actions()
    assert listed.values[codes].tolist() == [0.5, -0.25]


def test_nan_pads_episodes_and_marks_gaps():
    observations = np.array([[0, 1, NAN, 2, NAN], [3, 4, NAN, NAN, NAN]])
    chains = Episodes.from_arrays(observations, terminated=[False, True])
    assert (walks(chains), chains.first_steps.tolist()) == ([[0, 1], [2], [3, 4]], [0, 3, 0])
    assert chains.terminated.tolist() == [False, False, True]

    rewards = np.array([[1, 2, 3, 0], [5, NAN, NAN, NAN]])
    episodes = Episodes.from_arrays(observations, np.zeros((2, 4), int), rewards)
    assert walks(episodes) == [[0, 1, None], [None, 2, None], [3, 4]]
    assert episodes.rewards.tolist() == [1, 2, 3, 0, 5]
    assert episodes.step_numbers.tolist() == [0, 1, 2, 3, 0]
    assert episodes.episode_of_run.tolist() == [0, 0, 1]
    assert walks(episodes.unbroken()) == [[0, 1], [2], [3, 4]]
    counts = Counts.merge([Counts.from_episodes(episodes)] * 2)
    assert (counts.n_transitions, counts.n_moves, counts.unplaced_reward) == (10, 4, 6)
    assert (counts.starts.tolist(), counts.visits.tolist()) == ([2, 0, 0, 2, 0], [2] * 5)


def test_a_missing_cell_is_filled_from_the_others_of_its_row():
    x = np.random.default_rng(0).normal(size=(500, 1)) * [1, -2, NAN]
    holed = x.copy()
    holed[::10, 0] = NAN
    mended = filled(Episodes.from_arrays([holed])).observations
    assert mended[:, :2] == pytest.approx(x[:, :2], abs=0.1) and not mended[:, 2].any()
