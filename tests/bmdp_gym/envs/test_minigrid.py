"""The enumerated MiniGrid tasks, against MiniGrid itself."""

import sys

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
from bmdp_gym.envs import MiniGridPixels
from bmdp_gym.envs.naming import make_env
from bmdp_gym.simulation import step_limit

pytest.importorskip("minigrid")


def make(**keywords):
    return gym.make("bmdp_gym/MiniGrid-v0", **{"tile_size": 2} | keywords)


@pytest.mark.parametrize("task", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-LavaGapS5-v0"])
def test_the_model_plays_like_the_task(task):
    ours, theirs = make(task=task), MiniGridPixels(gym.make(task), tile_size=2)
    model, rng = ours.unwrapped.model, np.random.default_rng(0)
    distance = (model.optimal_q(30) == 0).sum(axis=0)
    states, paid, ended = set(), 0, True
    for _ in range(150):
        if ended:
            (_, info), _ = ours.reset(), theirs.reset()
        action = rng.integers(7) if rng.random() < 0.6 else distance[info["latent_state"]].argmin()
        frame, reward, ended, _, info = ours.step(action)
        expected = theirs.step(action)
        np.testing.assert_array_equal(frame, expected[0])
        assert (reward, ended) == (expected[1] > 0, expected[2])
        states.add((info["latent_state"], expected[4]["latent_state"]))
        paid += reward
    assert paid and len(states) == len(dict(states)) == len({theirs for _, theirs in states})
    assert len(np.unique(model.emission.frames, axis=0)) == model.n_states


@pytest.mark.parametrize("task", ["BabyAI-OneRoomS8-v0", "BabyAI-GoToObjS4-v0"])
def test_babyai_judges_the_model_as_it_judges_the_task(task):
    ours, theirs = make(task=task), MiniGridPixels(gym.make(task), tile_size=2)
    policy = ours.unwrapped.model.optimal_q(30)[::-1].sum(axis=0).argmax(axis=1)
    rng, n_ends, ended = np.random.default_rng(0), 0, True
    for _ in range(150):
        if ended:
            (_, info), _ = ours.reset(), theirs.reset()
        action = rng.integers(7) if rng.random() < 0.3 else policy[info["latent_state"]]
        *_, ended, _, info = ours.step(action)
        assert ended == theirs.step(action)[2]
        n_ends += ended
    assert n_ends


def test_a_mission_in_parts_has_no_exact_model():
    with pytest.raises(ValueError, match=r"several parts.*MiniGridPixels"):
        make(task="BabyAI-OpenTwoDoors-v0")


def test_max_steps_is_a_time_limit():
    assert step_limit(gym.make("MiniGrid-Empty-5x5-v0"), 500) == 100
    assert step_limit(gym.make("BabyAI-GoToObjS4-v0")) is None
    assert step_limit(MiniGridPixels(gym.make("BabyAI-GoToObjS4-v0"))) == 16


def test_each_distractor_does_as_it_says():
    def change(distractor):
        env = make(distractor=distractor, strength=0.05, horizon=60)
        log = bmdp_gym.simulate(env, 10)
        clean = env.unwrapped.model.emission.frames[log.latent_states]
        return log.observations - clean.astype(float)

    assert not change("none").any()
    noise, tint = change("noise")[:, 0], change("tint")[:, 0]  # a row of wall, which is not clipped
    assert noise.std() == pytest.approx(12.75, rel=0.05) and noise.std(axis=1).min() > 0
    assert not tint.std(axis=1).any()
    assert np.corrcoef(tint[1:, 0, 0], tint[:-1, 0, 0])[0, 1] > 0.85
    covered = change("patch").any(axis=3)
    assert covered.mean() == pytest.approx(1 / 16, abs=0.03) and covered.any(axis=0).mean() > 0.5


def test_tasks_without_a_model_are_sent_to_the_wrapper():
    task = "MiniGrid-Dynamic-Obstacles-5x5-v0"
    with pytest.raises(ValueError, match=r"moves at random.*MiniGridPixels"):
        make(task=task)
    env = MiniGridPixels(gym.make(task), distractor="tint", tile_size=2)
    one, again = (bmdp_gym.simulate(env, 6, policy=lambda _: 0, horizon=3) for _ in range(2))
    assert (one.observations == again.observations).all()
    assert len(set(one.latent_states[::4])) == 1 < len(set(one.latent_states[3::4]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"task": "CartPole-v1"}, "must be a MiniGrid id"),
        ({"task": "this:Zen-v0"}, "must be a MiniGrid id"),
        ({"distractor": "fog"}, "one of none"),
        ({"tile_size": 1}, "tile_size"),
        ({"emission": "image"}, "no keyword 'emission'"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[minigrid\]"):
        make_env("MiniGrid-Empty-5x5-v0", {})
