import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmdp_gym
import decoders
from bmdp_gym.experiments import Problem, held_out_gain
from bmdp_gym.experiments.comparison import instances, running
from bmdp_gym.experiments.comparison.catalogue import named
from bmdp_gym.experiments.comparison.instances import Instance


class Walk(gym.Env):
    """Only the action [0, 4] leads to the right, and every step away from the end costs 1."""

    observation_space = gym.spaces.Dict(place=gym.spaces.Discrete(4), word=gym.spaces.Text(5))
    action_space = gym.spaces.MultiDiscrete([2, 2], start=[-1, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return {"place": 0, "word": "start"}, {}

    def step(self, action):
        self.place = min(self.place + 1, 3) if list(action) == [0, 4] else max(self.place - 1, 0)
        seen = {"place": self.place, "word": "ab"[self.np_random.integers(2)]}
        return seen, -float(self.place < 3), False, False, {"latent_state": [self.place]}


class Map:
    def __init__(self, predict):
        self.predict = predict


def abstraction(log, predict):
    return decoders.decode(log, method=lambda *_: Map(predict), verdict=False)


def test_a_factory_with_a_users_policy_is_scored_by_return(monkeypatch):
    monkeypatch.setattr(instances, "FRESH_STEPS", 1)
    asked = []

    def policy(observation, step):
        asked.append((step, observation["word"] == "start"))
        return np.array([0, 4])

    problem = Problem("walk", Walk, policy=policy, epsilon=0.5, steps=400, horizon=10)
    log = problem.log()
    assert asked == [(step, not step) for step in range(10)] * 40
    assert np.mean(log.actions == 3) == pytest.approx(0.625, abs=0.07)
    instance = Instance.of(problem.with_score(), 0)
    assert instance.problem.score == "return"
    assert instance.worst["return"] == -10
    assert instance.scores(abstraction(instance.log, lambda seen: seen["place"]))["return"] == -2


def test_any_id_names_a_problem():
    pytest.importorskip("minigrid")
    found = [
        named(name).with_score()
        for name in ("RiverSwim", "Pendulum-v1", "LQR", "minigrid:MiniGrid-Empty-5x5-v0")
    ]
    assert [one.score for one in found] == ["accuracy", "return", "return", "return"]
    assert [one.horizon for one in found[:2] + found[3:]] == [20, 200, 100]
    assert [one.make_env().action_space.n for one in found] == [2, 5, 25, 7]
    assert found[3].log(0, 120).observations["image"].shape[1:] == (7, 7, 3)


def test_a_continuous_action_of_a_policy_is_rounded():
    problem = Problem("", "Pendulum-v1", policy=lambda seen: [0.9 * np.sign(seen[2])])
    log = problem.log(0, 50)
    speed, _ = log.episodes.before_and_after(log.observations[:, 2])
    np.testing.assert_array_equal(log.actions, 2 + np.sign(speed))


def test_a_dataset_is_split_by_the_seed_and_known_by_its_contents():
    def recorded(seed):
        env = gym.make("bmdp_gym/TwoState-v0", horizon=10)
        bmdp_gym.record(env, "my/log-v0", episodes=60, seed=seed, overwrite=True)
        return env.unwrapped.model.decoding, running._packed(named("my/log-v0").with_score()).key

    other, again, found = map(recorded, [1, 0, 0])
    assert other[1] != again[1] == found[1]
    problem = named("my/log-v0").with_score()
    first, second = Instance.of(problem, 0), Instance.of(dataclasses.replace(problem, steps=200), 1)
    assert (problem.score, first.n_states) == ("likelihood", 2)
    assert [one.n_steps for one in (first.log, first.fresh, second.log)] == [450, 150, 200]
    log, fresh, other = (
        {tuple(row) for row in one.observations.reshape(-1, 11)}
        for one in (first.log, first.fresh, second.fresh)
    )
    assert not log & fresh and fresh != other
    scores = first.scores(abstraction(first.log, found[0].__getitem__))
    assert scores["accuracy"] == 1 and scores["likelihood"] > 0.05


@pytest.mark.filterwarnings("ignore:the log is too large")
def test_frames_that_stay_on_disk_score_the_same(little_memory):
    env = gym.make("bmdp_gym/TwoState-v0", horizon=20, emission="gaussian", dimension=4)
    problem = Problem("", dataset=bmdp_gym.record(env, "my/log-v0", episodes=50)).with_score()

    def scores():
        instance = Instance.of(problem, 0)
        found = abstraction(instance.log, lambda seen: seen[:, 0] > 0)
        return (
            type(instance.fresh.observations),
            instance.scores(found),
            running._packed(problem).key,
        )

    held = scores()
    little_memory(200)
    stored = scores()
    assert stored[0] is not held[0] and stored[1:] == held[1:]


def test_a_table_is_named_without_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "log.csv").touch()
    assert named(str(path)) == Problem("~/log.csv", dataset=str(path)) == named("~/log.csv")


def test_logged_continuous_actions_are_numbered():
    rng = np.random.default_rng(0)
    log = decoders.Episodes.from_arrays(rng.random((9, 21, 2)), rng.random((9, 20, 24)))
    assert set(Problem("", dataset=log).read()[0].actions) == set(range(32))


def two_rooms(seed, stay):
    """The thousands are a room, which is kept with the chance `stay`, and the rest is noise."""
    rng = np.random.default_rng(seed)
    rooms = (rng.random((80, 51)) > stay).cumsum(axis=1) % 2
    ids = 1_000 * (rooms ^ rng.integers(2, size=(80, 1))) + rng.integers(500, size=rooms.shape)
    return map(decoders.Episodes.from_arrays, np.split(ids, 2))


@settings(max_examples=3)
@given(st.integers(0, 99), st.floats(0.8, 0.95))
def test_only_the_true_states_gain_what_a_step_tells(seed, stay):
    log, held_out = two_rooms(seed, stay)
    information = np.log(2) + stay * np.log(stay) + (1 - stay) * np.log(1 - stay)
    true, one, many, by_order = (
        held_out_gain(abstraction(log, predict), log, held_out)
        for predict in (
            lambda ids: ids // 1_000,
            lambda ids: 0 * ids,
            lambda ids: ids // 5,
            lambda ids: np.arange(len(ids)) % 3,
        )
    )
    assert true == pytest.approx(information, abs=0.05)
    assert one == pytest.approx(0, abs=1e-12) and many < true / 2 and by_order < 0.005


def test_a_memory_gains_nothing_by_echoing_the_past():
    ids = np.random.default_rng(0).integers(2, size=(2, 40, 51))
    log, held_out = map(decoders.Episodes.from_arrays, ids)
    method = "decoders.methods.baselines.remembering:stacked"
    found = decoders.decode(log, 8, method=method, verdict=False)
    assert found.n_states > 2 and held_out_gain(found, log, held_out) < 0.005


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either an env or a dataset"),
        ({"dataset": "my/log-v0", "policy": "greedy"}, "need an env"),
        ({"env": Walk()}, "an id or a function"),
        ({"env": lambda size: Walk()}, "cannot be called with no arguments"),
        ({"env": "a:b:c"}, "module:id"),
        ({"env": lambda: {}}, "not dict"),
        ({"env": lambda env=Walk(): env}, "a new environment"),  # noqa: B008
        ({"env": Walk, "policy": lambda seen: np.array([1, 4])}, "the policy chose"),
        ({"env": "CartPole-v1", "policy": lambda seen: 2}, "from 0 to 1"),
        ({"env": Walk, "score": "accuracy"}, "no true states"),
    ],
)
def test_bad_problems_are_refused(settings, message, monkeypatch):
    monkeypatch.setattr(instances, "FRESH_STEPS", 1)
    with pytest.raises(ValueError, match=message):
        Instance.of(Problem("", **settings, steps=2, horizon=1), 0)
