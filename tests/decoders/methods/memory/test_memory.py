"""`decode(memory=True)`, against worlds whose hidden states are known."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
import decoders
from bmdp_gym.agents import evaluate, plan
from decoders.data.log import Log
from decoders.encoders.table import ContextTable
from decoders.methods.memory import search
from decoders.methods.memory.beliefs import with_doubts
from decoders.methods.memory.chain import Sequences
from decoders.methods.memory.decoder import fit_of
from decoders.methods.memory.symbols import relabelled
from decoders.report import write_report


def simulated(name, episodes, seed=0, **keywords):
    env = gym.make(f"bmdp_gym/{name}-v0", **keywords)
    return env, bmdp_gym.simulate(env, episodes, seed=seed)


def room(episodes=3, seed=0, **keywords):
    keywords = {"rows": 4, "columns": 5, "colours": 3, "horizon": 1_000} | keywords
    return simulated("AliasedRoom", episodes, seed, **keywords)


def accuracy(found, log):
    return decoders.accuracy(log.latent_states, found.filter(log.episodes).argmax(axis=1))


def words(typos=""):
    letters = np.array(list("".join(np.random.default_rng(0).choice(["abc", "dbe"], 600))))
    letters[np.arange(len(typos)) * 500 + 7] = list(typos)
    return decoders.Episodes.from_arrays([letters])


def cards():
    """Each step pays for naming the episode's first card."""
    rng = np.random.default_rng(0)
    seen, named = rng.integers(2, size=(100, 13)), rng.integers(2, size=(100, 12))
    return decoders.Episodes.from_arrays(seen, named, named == seen[:, :1], [True] * 100)


@pytest.fixture(scope="module")
def mapped():
    return decoders.decode(room()[1].episodes, memory=True)


def test_a_room_is_mapped(mapped, tmp_path):
    mapped.save(tmp_path / "room.npz")
    found, (env, fresh) = decoders.load(tmp_path / "room.npz"), room(seed=1)
    assert (found.n_states, found.has_memory, found.verdict.outcome) == (20, True, "helps")
    assert accuracy(found, fresh) > 0.98
    states = found.smooth(fresh.episodes).argmax(axis=1)
    assert decoders.misclassification(fresh.latent_states, states) < 0.002
    names = np.zeros(20, int)
    names[fresh.latent_states[-900:]] = states[-900:]
    truth = env.unwrapped.model.transition
    np.testing.assert_allclose(found.transition[names][..., names], truth, atol=0.05)
    # Without a past, a colour is any of its cells.
    colours = env.unwrapped.model.emission.looks
    assert np.array_equal(found.predict_proba(range(3))[:, names] > 0, np.eye(3)[:, colours])
    assert decoders.assess(fresh.episodes, found).verdict.helps


def test_the_wrapper_and_the_report_filter(mapped, tmp_path):
    env, log = room(1, horizon=60)
    shown = bmdp_gym.DecodeObservation(env, mapped, belief=True)
    beliefs, seen = [shown.reset(seed=0)[0]], [env.unwrapped._state]
    for action in log.actions:
        beliefs.append(shown.step(action)[0])
        seen.append(env.unwrapped._state)
    colours = env.unwrapped.model.emission.looks[seen]
    walk = decoders.Episodes.from_arrays([colours], [log.actions])
    np.testing.assert_allclose(beliefs, mapped.filter(walk), atol=1e-5)
    write_report(mapped, room()[1].episodes, tmp_path / "room.html")
    assert ">0.0%<" not in (tmp_path / "room.html").read_text("utf-8")  # no state is left empty


def test_a_window_gives_the_filter_of_its_own_steps():
    found, log = decoders.decode(room()[1].episodes, history=4), room(1, seed=1)[1]
    windows = found.predict_proba(found.prepare(log.episodes).observations)
    clones = decoders.Abstraction(found.encoder.base, found.actions, found.latent_model, "")
    expected = clones.filter(log.episodes.stretches(np.array([0, 100]), np.array([2, 103])))[
        [2, -1]
    ]
    np.testing.assert_allclose(windows[[2, 103]], expected, atol=0.02)


def test_misread_vectors_need_no_states_of_their_own():
    keywords = {"emission": "gaussian", "dimension": 3, "noise": 0.3, "rows": 3, "columns": 3}
    found = decoders.decode(room(2, **keywords)[1].episodes, 3, method="kmeans", memory=True)
    assert found.n_states == 9 and accuracy(found, room(seed=1, **keywords)[1]) > 0.97


def test_ids_that_were_misplaced_are_moved():
    env, log = room(3, rows=3, columns=3, n_contexts=45)
    colours = env.unwrapped.model.emission.emission.decoding
    wrong = np.where(np.arange(45) % 15, colours, (colours + 1) % 3)
    steps = Log(log.episodes)
    data = Sequences.of(steps, wrong[log.observations], 3)
    found = data.scored(data.counted(log.latent_states, np.zeros(9, int)))
    mended = relabelled(ContextTable.of_labels(steps.counts, wrong, 3), steps, found)
    assert np.array_equal(mended.predict(range(45)), colours)


def test_a_distant_cue_is_noticed_and_planned_on():
    env, log = simulated("TMaze", 200, length=20, n_contexts=48)
    [finding] = decoders.decode(log.episodes).verdict.findings
    assert finding.check == "history" and "memory=True" in finding.remedy
    found = decoders.decode(log.episodes, memory=True)
    policy = plan(log.episodes, found, horizon=22)
    assert found.n_states == 45
    assert bmdp_gym.simulate(env, 20, policy=policy, horizon=22).returns.mean() == 1
    assert evaluate(log.episodes, policy, found, horizon=22).value == pytest.approx(1, abs=0.02)


def test_a_cue_in_mid_episode_is_noticed():
    rng = np.random.default_rng(0)
    seen, cue = np.tile(np.arange(2, 32), (200, 1)), rng.integers(2, size=200)
    seen[:, 5], turns = cue, rng.integers(2, size=(200, 29))
    paid = (turns == cue[:, None]) & (np.arange(29) == 28)
    [finding] = decoders.decode(decoders.Episodes.from_arrays(seen, turns, paid)).verdict.findings
    assert finding.text.startswith("The last observation in state")
    assert 0.6 < finding.size / (np.log(2) / 29) <= 1


def test_the_first_card_is_remembered_without_rewards():
    verdict = decoders.decode(cards()).verdict
    assert [finding.check for finding in verdict.findings] == ["history", "structure"]
    assert all("memory=True" in finding.remedy for finding in verdict.findings)
    policy = plan(cards(), decoders.decode(cards(), memory=True), horizon=12)
    for hand in product(range(2), repeat=3):
        assert [policy(card, step) for step, card in enumerate(hand)] == [hand[0]] * 3


@pytest.mark.parametrize(("typos", "keywords"), [("", {"history": 3}), ("xyz", {"memory": True})])
def test_ids_that_only_the_past_tells_apart(typos, keywords):
    [finding] = decoders.decode(words(typos)).verdict.findings
    assert finding.check == "history" and 0.15 < finding.size <= np.log(2) / 3 + 0.01
    found = decoders.decode(words(typos), **keywords)
    assert found.n_states == 6 and found.verdict.helps


@pytest.mark.parametrize("keywords", [{"n_contexts": 9}, {"emission": "gaussian", "noise": 0.4}])
def test_no_state_is_added_to_a_block_mdp(keywords):
    episodes = simulated("Random", 30, n_states=3, **keywords)[1].episodes
    found = decoders.decode(episodes, 3, memory=True, verdict=False)
    assert found.n_states == 3 and not found.has_memory


def test_a_plan_goes_to_look_at_a_cue_that_the_chain_only_guesses():
    """At a fork, action 2 shows which of the others pays. Any turn leads to the same end."""
    rng, looks = np.random.default_rng(0), np.arange(200) % 2 == 0
    cue, turn = rng.integers(2, size=(2, 200))
    seen = [[0, 1 + c, 0, 3] if look else [0, 3] for c, look in zip(cue, looks, strict=True)]
    taken = [[2, 2, t][0 if look else 2 :] for t, look in zip(turn, looks, strict=True)]
    paid = [[0] * (len(a) - 1) + [int(a[-1] == c)] for a, c in zip(taken, cue, strict=True)]
    log = Log(decoders.Episodes.from_arrays(seen, taken, paid, [True] * 200))
    data, symbol = Sequences.of(log, log.observations, 4), log.observations
    hidden = np.where(symbol, symbol + 1, np.repeat(cue, log.episodes.lengths + 1))
    guessing = data.scored(data.counted(hidden, np.array([0, 0, 1, 2, 3])))
    ids = ContextTable.of_labels(log.counts, np.arange(4), 4)
    found = fit_of(ids, log, with_doubts(data, guessing)).abstraction(log, "")
    policy = plan(log.episodes, found, horizon=3)
    assert found.n_states == 6
    for side in 0, 1:
        assert [policy(x, step) for step, x in enumerate([0, 1 + side, 0])] == [2, 2, side]


def test_the_search_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(search, "MOST_STATES", 5)
    verdict = decoders.decode(room()[1].episodes, memory=True).verdict
    assert "limit of 5 states" in verdict.findings[-1].text and not verdict.helps


def test_bad_requests_are_refused(mapped):
    for source, keywords, cause in (
        (words(), {"memory": 3}, "history= takes a length"),
        (words(), {"memory": True, "history": 2}, "not both"),
        (decoders.Counts.from_episodes(words()), {"memory": True}, "need episodes"),
    ):
        with pytest.raises(ValueError, match=cause):
            decoders.decode(source, **keywords)
    with pytest.raises(ValueError, match="without memory"):
        decoders.coarsen(room()[1].episodes, mapped)
    with pytest.raises(ValueError, match="move by actions"):
        decoders.assess(decoders.Episodes.from_arrays([[0, 1, 2]]), mapped)
