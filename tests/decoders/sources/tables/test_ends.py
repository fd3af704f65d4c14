"""Steps that end an episode in an observation that is not logged."""

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pytest

import decoders
from bmdp_gym.agents import plan
from decoders.data.placeholders import END
from tests.decoders.plain import content, everything, read_text, walks

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "text",
    [
        "observation,action,reward,done" + " a,0,0,0 b,1,1,1" * 2,
        "episode,obs,action,reward,done 0,a,0,0,0 1,a,0,0,0 0,b,1,1,1 1,b,1,1,1",
        "obs,action,reward,next_obs,done" + " a,0,0,b,0 b,1,1,,1" * 2,
    ],
)
def test_a_terminating_step_is_kept(tmp_path, text):
    assert content(read_text(tmp_path, text)) == {
        "walks": [["a", "b", END.text]] * 2,
        "actions": [0, 1] * 2,
        "rewards": [0, 1] * 2,
        "terminated": [True, True],
    }


def test_a_chain_keeps_its_last_reward(tmp_path):
    episodes = read_text(tmp_path, "obs,reward,done 1.0,0,0 2.0,5,1 1.0,0,0 3.0,,1")
    assert walks(episodes) == [[1, 2, END.number], [1, 3]]
    assert (episodes.rewards.tolist(), episodes.terminated.tolist()) == ([0, 5, 0], [True, True])


def test_rewards_of_steps_that_were_cut_off_are_counted_in_a_warning(tmp_path):
    text = "obs,action,reward,truncated a,0,0,0 b,1,1,1 a,0,0,0 b,1,0,1 a,0,0,0 b,1,2,0"
    with pytest.warns(UserWarning, match=r"row 3: the reward is not used.*\(2 such rows"):
        assert walks(read_text(tmp_path, text)) == [["a", "b"]] * 3


@pytest.mark.parametrize(
    ("observations", "end"),
    [
        (pa.array([3, 200], pa.uint8()), END.number),
        (pa.array([3, 2**63], pa.uint64()), END.text),
        ([0.5, 1.5], 2.5),
        (["0.5", "1.5"], "2.5"),
        ([[0.5, 1.0], [1.5, 5.0]], [2.5, 3.0]),
        (pa.array([[0, 255], [255, 0]], pa.list_(pa.uint8())), [255, 127]),
        (pa.array([[0], [255]], pa.list_(pa.uint8())), [510]),
        ([{"at": 1, "room": "a"}, {"at": 2, "room": "b"}], {"at": 3, "room": END.text}),
    ],
)
def test_the_end_has_the_form_of_the_observations_and_is_none_of_them(observations, end):
    table = pa.table({"observation": observations, "action": [0, 1], "done": [False, True]})
    shards = [table[1:], table]
    episodes = decoders.read(shards)
    assert [walk[-1] for walk in walks(episodes)] == [end, end]
    assert episodes.is_unlogged.tolist() == [False, True, False, False, True]
    counts = decoders.count(shards)
    assert counts.contexts.lookup(episodes.observations).min() >= 0
    assert (counts.n_contexts, counts.endings.steps.tolist()) == (3, [2])


def test_ids_and_text_share_one_end():
    tables = [pa.table({"obs": [name], "action": [0], "done": [True]}) for name in (7, "x")]
    episodes = decoders.read(tables)
    assert walks(episodes) == [["7", END.text], ["x", END.text]]
    assert everything(decoders.count(tables)) == everything(decoders.count(episodes))


@pytest.mark.parametrize("function", [decoders.read, decoders.count])
def test_a_real_observation_is_never_taken_for_the_end(function):
    with pytest.raises(ValueError, match="reserved"):
        function(pa.table({"obs": [END.text, "a"], "action": [0, 0], "done": [False, True]}))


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
    abstraction = decoders.decode(log, 12)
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
