"""Logs whose frames are too many to hold, from `record` to `evaluate`."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
import decoders
from bmdp_gym import agents
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.recording.storage import read_rollouts
from decoders.data import stored, streaming
from decoders.data.log import Log
from decoders.report import write_report

HELD = 1_000


def world(**settings):
    settings = {"emission": "gaussian", "noise": 0.05, "distractors": 2, "horizon": 30} | settings
    return gym.make("bmdp_gym/Random-v0", n_states=3, n_actions=2, **settings)


@pytest.fixture
def strict(little_memory, monkeypatch):
    """Nothing may read more than `HELD` frames at once."""
    little_memory(HELD)
    read = stored.Stored.__array__

    def bounded(array, *arguments, **keywords):
        assert len(array) <= streaming.HELD_ROWS or array.shape[1] < 5  # which are no frames
        return read(array, *arguments, **keywords)

    monkeypatch.setattr(stored.Stored, "__array__", bounded)
    for module in "log", "repairs":
        monkeypatch.setattr(f"decoders.data.{module}.SAMPLE_ROWS", HELD)
    monkeypatch.setattr("decoders.report.survey.SAMPLED_STEPS", HELD // 2)
    monkeypatch.setattr("bmdp_gym.simulation.playing.PART_BYTES", 10_000)


def assert_same(first, second):
    for name in "observations", "lengths", "actions", "rewards", "latent_states", "touched":
        ours, theirs = getattr(first, name), getattr(second, name)
        np.testing.assert_equal(np.array(list(ours)) if name == "observations" else ours, theirs)


@pytest.mark.parametrize(("episodes", "horizon"), [(35, 30), (1, 1_100)])
def test_what_is_written_in_parts_equals_what_is_made_in_memory(strict, episodes, horizon):
    dataset = bmdp_gym.record(world(horizon=horizon), "clean-v0", episodes=episodes)
    played = bmdp_gym.simulate(world(horizon=horizon), episodes)
    assert_same(read_rollouts(dataset), played)
    assert (dataset.total_steps, dataset[episodes - 1].id) == (episodes * horizon, episodes - 1)
    noisy = bmdp_gym.corrupt(dataset, "noisy-v0", contexts=0.3, actions=0.1)
    assert_same(read_rollouts(noisy), corrupt_rollouts(played, contexts=0.3, actions=0.1))


def test_everything_works_without_holding_the_frames(strict, tmp_path, monkeypatch):
    source = bmdp_gym.record(world(horizon=100), "log-v0", episodes=16)
    played = bmdp_gym.simulate(world(horizon=100), 16)
    found = decoders.decode(source)
    states = found.predict(played.observations)
    assert decoders.misclassification(played.latent_states, states) == 0
    assert found.verdict.outcome == "helps"
    flows = np.zeros((3, 2, 3))
    before, after = played.episodes.before_and_after(states)
    np.add.at(flows, (before, played.actions, after), 1)
    assert np.allclose(found.transition * found.pair_counts[..., None], flows)

    def reward(observation, action, following):
        return following[0]

    def results(source):
        policy = agents.plan(source, found, horizon=4, reward=reward)
        value = agents.evaluate(source, lambda x: int(x[0] > 0.5), found, horizon=4).value
        found.write_steps(tmp_path / "steps.csv", source)
        found.write_labels(tmp_path / "labels.csv", found.prepare(source).observations)
        copy = bmdp_gym.export_decoded(source, found, "states-v0", overwrite=True)
        tables = [(tmp_path / name).read_text() for name in ("steps.csv", "labels.csv")]
        model = decoders.assess(source, found).transition
        return (policy.q, value, found.filter(source), model, copy[15].observations), tables

    write_report(found, source, tmp_path / "report.html")
    assert decoders.coarsen(source, found, 2).pair_counts.sum() == pytest.approx(1_600)
    with monkeypatch.context() as patched:
        patched.setattr("decoders.abstraction.labels.BELIEFS_AT_ONCE", 2_000)
        streamed, written = results(source)
    monkeypatch.setattr(streaming, "HELD_ROWS", 10**6)
    held, expected = results(source)
    assert written == expected
    for ours, theirs in zip(streamed, held, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_late_state_that_the_sample_misses_is_found(little_memory, monkeypatch):
    little_memory(4_000, chunk_bytes=1 << 18)
    played = bmdp_gym.simulate(world(), 4_000)
    frames = np.column_stack([played.observations, np.zeros(len(played.observations))])
    is_shown = Log(played.episodes).spread(4_000).reshape(-1, 30).any(axis=1)
    rewards, rare = played.rewards.copy(), 31 * np.flatnonzero(~is_shown)[-50:] + 9
    frames[rare], rewards[rare - rare // 31] = [0, 0, 0, 0, 0, 1], 5
    frames += np.random.default_rng(0).normal(0, 0.05, frames.shape)
    log = dataclasses.replace(played.episodes, observations=frames, rewards=rewards)
    truth = played.latent_states.copy()
    truth[rare] = 3
    found = decoders.decode(log)
    assert decoders.misclassification(truth, found.predict(frames)) < 20 / len(truth)
    assert found.n_states == 4 and found.reward[found.predict(frames[rare[:1]])[0]].min() > 4.5
    monkeypatch.setattr("decoders.methods.sampled.MOST_REFITS", 0)
    with pytest.warns(UserWarning, match=r"[45]\d observations are far from all the states"):
        assert decoders.decode(log, verdict=False).n_states == 3


def test_unsure_labels_and_missing_cells_give_one_model_wherever_the_frames_lie(
    little_memory, tmp_path, monkeypatch
):
    played = bmdp_gym.simulate(world(noise=0.4, distractors=0), 100)
    frames = played.observations.copy()
    frames[::17, 1] = np.nan
    columns = {"observations": frames, "episode": np.arange(len(frames)) // 31}
    np.savez(path := tmp_path / "log.npz", **columns)

    class Nearest:
        n_states = 3

        def predict(self, batch):
            return batch.argmax(axis=1)

        def predict_proba(self, batch):
            return (odds := np.exp(batch / 0.16)) / odds.sum(axis=1, keepdims=True)

    expected = decoders.assess(path, Nearest()).transition
    little_memory(HELD, chunk_bytes=1_000)
    monkeypatch.setattr("decoders.model.inference.BELIEFS_AT_ONCE", 2_000)
    with pytest.warns(UserWarning, match=r"shown \d\d\d of its 3,000 steps"):
        found = decoders.decode(path, 3, method=lambda *_: Nearest())
    np.testing.assert_allclose(found.transition, expected, atol=1e-5)


def test_frames_that_repeat_are_all_counted(little_memory, monkeypatch):
    little_memory(HELD)
    source = bmdp_gym.record(world(noise=0, distractors=0, horizon=399), "log-v0", episodes=3)
    found = decoders.decode(source, 3)
    policy = agents.plan(source, found, horizon=3)
    monkeypatch.setattr(streaming, "HELD_ROWS", 10**6)
    expected = decoders.decode(source, 3)
    assert found.visits.sum() == 1_200 and np.array_equal(found.transition, expected.transition)
    assert np.array_equal(policy.q, agents.plan(source, expected, horizon=3).q)
