"""What a table says of steps, starts, gaps and ends, and what it leaves unknown."""

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pytest

import decoders
from bmdp_gym.agents import plan
from decoders.data.episodes import UNKNOWN
from tests.decoders.plain import content, everything, read_text, walks

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = "episode,obs,action,reward"


@pytest.mark.parametrize(
    ("text", "runs", "rewards"),
    [
        (f"{COLUMNS} 0,a,0,1 0,b,1,10", [["a", "b", None]], [1, 10]),
        (f"{COLUMNS} 0,a,0,1 0,b,,10", [["a", "b"]], [11]),
        (f"{COLUMNS} 0,a,0,1 0,b,1,", [["a", "b"]], [1]),
        (f"{COLUMNS} 0,a,0,1 1,b,1,2", [["a", None], ["b", None]], [1, 2]),
        (f"{COLUMNS} 0,a,0,1 1,b,,2", [["a", None], ["b"], [None, None]], [1, 2]),
        ("obs,reward a,1 b,2", [["a", "b", None]], [1, 2]),
        ("obs,action,reward,next_obs a,0,1,b b,1,2,", [["a", "b", None]], [1, 2]),
    ],
)
def test_no_last_reward_is_lost(tmp_path, text, runs, rewards):
    episodes = read_text(tmp_path, text)
    assert (walks(episodes), episodes.rewards.tolist()) == (runs, rewards)
    assert not episodes.has_terminated.any()


@pytest.mark.parametrize(
    ("text", "runs", "first_steps"),
    [
        ("episode,obs 0,a 0,b 0, 0,c 0,d", ["ab", "cd"], [0, 3]),
        ("episode,obs,action 0,a,0 0,b, 0,c,1 0,d,", ["ab", "cd"], [0, 2]),
        (f"{COLUMNS} 0,a,0,1 0,,1,2 0,c,0,3", ["a_", "_c_"], [0, 1]),
        (f"{COLUMNS} 0,a,0,1 0,b,,2 0,c,0,3", ["ab", "__", "c_"], [0, 1, 2]),
        ("step,obs,action 1,a,0 2,b,0 5,c,0 6,d,", ["ab_", "cd"], [0, 4]),
        ("episode,obs,next_obs 0,a,b 0,b,c 0,d,e", ["abc", "de"], [0, UNKNOWN]),
    ],
)
def test_a_gap_is_neither_bridged_nor_a_start(tmp_path, text, runs, first_steps):
    with pytest.warns(UserWarning, match="resumes here after a gap"):
        episodes = read_text(tmp_path, text)
    assert ["".join(x or "_" for x in walk) for walk in walks(episodes)] == runs
    assert (episodes.first_steps.tolist(), episodes.episode_of_run.max()) == (first_steps, 0)
    assert episodes.interrupted.tolist() == [True] * (len(runs) - 1) + [False]
    assert decoders.count(episodes).starts.sum() == 1


@pytest.mark.parametrize(
    ("steps", "first_steps"),
    [([0, 1, 0, 1, 4, 5], [0, 0, 4]), ([0, 1, 2, 3, 4, 5], None), ([0, 10, 0, 10, 0, 10], None)],
)
def test_only_steps_that_are_counted_anew_show_a_late_start(steps, first_steps):
    episodes = decoders.read({"episode": [0, 0, 1, 1, 2, 2], "step": steps, "obs": [0, 1] * 3})
    assert episodes.lengths.tolist() == [1, 1, 1]
    np.testing.assert_equal(episodes.first_steps, first_steps)


@pytest.mark.parametrize("columns", [[], ["episode", "step"], ["step"]])
def test_transitions_have_starts_unless_they_are_shuffled(columns):
    rng = np.random.default_rng(0)
    x = np.minimum(np.c_[np.zeros(300, int), rng.random((300, 3)) < 0.3].cumsum(1), 2)
    rows = {"episode": np.arange(900) // 3, "step": np.arange(900) % 3}
    log = pa.table(rows | {"obs": x[:, :-1].ravel(), "next_obs": x[:, 1:].ravel()})
    log = log.append_column("timeout", pa.array(rows["step"] == 2))
    log = log.drop_columns(columns)
    assert decoders.count(log).starts.tolist() == [300, 0, 0]
    shuffled = log.take(rng.permutation(900))
    assert decoders.count(shuffled).starts.tolist() == [0 if columns else 300, 0, 0]
    assert everything(decoders.count(decoders.read(shuffled))) == everything(
        decoders.count(shuffled)
    )


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ("done,terminated", "0,1"),
        ("is_last,is_terminal", "0,1"),
        ("terminated,terminals", "1,0"),
        ("dones,timeouts", "0,1"),
    ],
)
def test_flags_that_contradict_each_other_are_named(tmp_path, flags, values):
    both = "'{}' and '{}' contradict".format(*flags.split(","))
    with pytest.raises(ValueError, match=f"row 3: {both}"):
        read_text(tmp_path, f"obs,action,{flags} a,0,1,1 b,0,{values}")


def test_options_say_what_a_flag_means(tmp_path):
    text = "obs,action,done,terminal a,0,1,1 b,0,1,0"
    assert content(read_text(tmp_path, text))["terminated"] == [False, True]
    assert content(read_text(tmp_path, text, terminated="terminal"))["terminated"] == [True, False]
    assert read_text(tmp_path, text, terminated=False, episode=False).n_episodes == 1


def test_a_frozen_lake_log_leads_to_the_goal():
    env, rng, rows = gym.make("FrozenLake-v1", is_slippery=False), np.random.default_rng(0), []
    for _ in range(1500):
        cell, done = env.reset(seed=0)[0], False
        while not done:
            action = int(rng.integers(4))
            after, reward, done, *_ = env.step(action)
            rows.append({"observation": cell, "action": action, "reward": reward, "done": done})
            cell = after
    log = pa.Table.from_pylist(rows)
    abstraction = decoders.decode(log, 11)
    assert abstraction.reward[abstraction.predict([14])[0], 2] == pytest.approx(1, abs=0.01)
    policy, cell = plan(log, abstraction, horizon=6), env.reset()[0]
    for step in range(6):
        cell, reward, *_ = env.step(policy(cell, step))
    assert reward == 1


def test_propensities_go_with_their_steps(tmp_path):
    text = "obs,action,propensity,done a,0,0.25,0 b,1,0.5,1 a,0,1,0 b,,,"
    episodes = read_text(tmp_path, text)
    assert episodes.propensities.tolist() == [0.25, 0.5, 1]
    assert episodes.select(np.array([False, True])).propensities.tolist() == [1]
    with pytest.warns(UserWarning, match="row 3: the propensity is not above 0"):
        assert read_text(tmp_path, text.replace("0.5", "0")).propensities is None
    with pytest.raises(ValueError, match="each propensity"):
        decoders.Episodes.from_arrays([[1, 2]], [[0]], None, None, [[1.5]])


def test_a_last_reward_that_is_no_number_is_not_taken_for_none(tmp_path):
    with pytest.raises(ValueError, match="row 3: the reward 'ten'"):
        read_text(tmp_path, "obs,action,reward,done a,0,0,0 b,1,ten,1")


def test_a_sample_of_numbered_transitions_has_few_starts():
    rows = np.random.default_rng(0).permutation(2000)[:300]
    log = {"episode": rows // 10, "step": rows % 10, "obs": rows % 10, "next_obs": rows % 10 + 1}
    with pytest.warns(UserWarning, match="after a gap"):
        episodes = decoders.read(log)
    assert (
        episodes.step_numbers.tolist()
        == episodes.before_and_after(episodes.observations)[0].tolist()
    )
