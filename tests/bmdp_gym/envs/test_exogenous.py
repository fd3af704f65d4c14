"""The maze, the cart and the T-maze against their definitions."""

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym


def make(name, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", **keywords)


def test_the_maze_has_four_rooms_and_four_doors():
    model = make("MultiMaze").unwrapped.model
    cell, following = model.layout, model.transition.argmax(axis=2)
    assert model.n_states == 68 and model.transition.max(axis=2).min() == 1
    assert (
        np.flatnonzero(cell[5] >= 0).tolist() == np.flatnonzero(cell[:, 5] >= 0).tolist() == [2, 8]
    )
    assert following[cell[5, 2]].tolist() == [cell[4, 2], cell[5, 2], cell[6, 2], cell[5, 2]]


def test_the_cart_jumps_only_at_every_fifth_cell():
    model = make("PeriodicCart").unwrapped.model
    following = model.transition.argmax(axis=2)
    assert following[:, 0].tolist() == [*range(1, 40), 0]
    assert following[::5, 1].tolist() == [31, 26, 1, 6, 31, 16, 21, 16]
    assert np.count_nonzero(following[:, 0] != following[:, 1]) == 8
    places = np.array([np.argwhere(model.layout == state)[0] for state in range(40)])
    assert (abs(places - np.roll(places, 1, axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize("name", ["MultiMaze", "PeriodicCart"])
def test_one_board_shows_the_state_and_the_others_follow_the_same_rules(name):
    env = make(name, distractors=3, horizon=40)
    model, log = env.unwrapped.model, bmdp_gym.simulate(env, 5)
    boards = np.stack(np.split(log.observations, 4, axis=2))
    assert ((boards == 1).sum(axis=(2, 3)) == 1).all()
    walkers = model.layout.ravel()[boards.reshape(4, -1, 121).argmax(axis=2)]
    assert sorted((walkers == log.latent_states).mean(axis=1) > 0.5) == [False, False, False, True]
    before, after = log.episodes.before_and_after(walkers.T)
    assert model.transition.sum(axis=1)[before, after].all()


def test_shuffling_only_moves_pixels_and_noise_has_its_deviation():
    plain, shuffled, noisy = (
        bmdp_gym.simulate(make("MultiMaze", horizon=20, **keywords), 5).observations.reshape(
            105, -1
        )
        for keywords in ({}, {"shuffle": True}, {"noise": 0.05})
    )
    assert (plain != shuffled).any()
    assert sorted(map(tuple, plain.T)) == sorted(map(tuple, shuffled.T))
    assert (noisy - np.round(2 * noisy) / 2).std() == pytest.approx(0.05, rel=0.02)


def test_the_t_maze_shows_its_cue_only_at_the_start():
    env = make("TMaze", length=1, emission="states")
    log = bmdp_gym.simulate(env, 40)
    cues = log.latent_states[::4]
    assert log.observations.reshape(40, 4).tolist() == [[cue, 2, 3, 4] for cue in cues]
    assert (log.returns == (log.actions[2::3] == cues)).all() and log.terminated.all()
    assert env.unwrapped.model.optimal_value(3) == 1 and not env.unwrapped.model.has_contexts


def test_an_aliased_room_shows_only_the_colour_of_a_cell():
    env = make("AliasedRoom", rows=2, columns=5, colours=3, goal=True, horizon=50)
    log, model = bmdp_gym.simulate(env, 20), env.unwrapped.model
    colours = model.emission.looks
    assert np.bincount(colours).tolist() == [3, 3, 3, 1] and colours[-1] == 3
    assert np.array_equal(log.observations, colours[log.latent_states])
    assert model.transition[3].argmax(axis=1).tolist() == [3, 4, 8, 2]
    assert np.array_equal(log.returns, log.terminated)
    with pytest.raises(ValueError, match="colours"):
        make("AliasedRoom", rows=1, columns=2)


def test_sticky_states_stay():
    free, sticky = (make("Random", stay=stay).unwrapped.model.transition for stay in (0, 0.75))
    np.testing.assert_allclose(sticky, free / 4 + 0.75 * np.eye(5)[:, None])
