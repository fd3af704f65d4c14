"""Every wrapper, writer and reader keeps the values of spaces of any form."""

import warnings
import zlib

import gymnasium as gym
import minari
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import example, given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

import bmdp_gym
import decoders
from bmdp_gym.support.spaces import every_value, parts_of, stack
from decoders.data import batches

SHAPES = st.sampled_from([(1,), (2,), (3,), (2, 2)])
STARTS = st.integers(-2, 2)
FINITE = st.one_of(
    st.builds(spaces.Discrete, st.integers(2, 4), start=STARTS),
    st.builds(spaces.MultiBinary, SHAPES),
    st.builds(
        lambda shape, start, dtype: spaces.MultiDiscrete(
            np.full(shape, 2), dtype, start=np.full(shape, start)
        ),
        SHAPES,
        STARTS,
        st.sampled_from([np.int8, np.int64]),
    ),
)
TEXT = st.builds(spaces.Text, st.integers(1, 3), min_length=st.just(0), charset=st.just("a7é ,"))
BOX = st.builds(
    spaces.Box,
    st.just(0),
    st.just(255),
    SHAPES | st.just(()),
    st.sampled_from([np.uint8, np.int32, np.float32, np.float64]),
)


def nested(leaves, most=4):
    def holding(parts):
        keyed = st.dictionaries(st.sampled_from(["z", "a", "é b"]), parts, min_size=1)
        return st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple) | keyed.map(
            lambda parts: spaces.Dict(list(parts.items()))  # in which the keys stay unsorted
        )

    return st.recursive(leaves, holding, max_leaves=most)


SPACES = nested(FINITE | TEXT | BOX)
TWO_TEXTS = spaces.Tuple([spaces.Text(3), spaces.Text(3)])
TUPLES = spaces.Tuple([spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)])] * 2)


def written(value):
    """One value in plain Python, by no code of the packages."""
    if isinstance(value, dict):
        return {key: written(value[key]) for key in sorted(value)}
    return tuple(map(written, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def unstacked(batch):
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in unstacked(tuple(batch.values()))]
    return list(zip(*map(unstacked, batch), strict=True) if isinstance(batch, tuple) else batch)


def values_of(*parts):
    return [written(value) for batch in parts for value in unstacked(batch)]


def state_of(value):
    return zlib.crc32(repr(written(value)).encode()) % 7


class Hashing:
    """Any change to an observation is likely to change its state."""

    n_states = 7

    def predict(self, batch):
        return list(map(state_of, unstacked(batch)))


class Remembering(gym.Env):
    """Shows random values for two steps, and remembers them and the actions."""

    def __init__(self, space, actions=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.shown, self.taken = [], []
        space.seed(0)

    def show(self):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1]

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        self.taken.append(action)
        self.steps += 1
        return self.show(), 1.0, self.steps == 2, False, {}


def as_minari_buffers(values, space):
    return batches.apply(lambda a: list(a) if a.dtype == object else a, stack(values, space))


def stored_by_minari(env, data_format):
    bmdp_gym.simulate(env, 3)
    buffers = [
        EpisodeBuffer(
            observations=as_minari_buffers(env.shown[3 * at : 3 * at + 3], env.observation_space),
            actions=as_minari_buffers(env.taken[2 * at : 2 * at + 2], env.action_space),
            rewards=[1.0, 1.0],
            terminations=[False, True],
            truncations=[False, False],
        )
        for at in range(3)
    ]
    both = {"observation_space": env.observation_space, "action_space": env.action_space}
    with warnings.catch_warnings(action="ignore"):  # about the missing author and so on
        return minari.create_dataset_from_buffers(
            "any-v0", buffers, data_format=data_format, **both
        )


@pytest.mark.filterwarnings("ignore:the true states are unknown", "ignore:nothing was corrupted")
@pytest.mark.parametrize("writer", ["record", "hdf5", "arrow", "parquet"])
@settings(max_examples=4)
@given(space=SPACES, actions=nested(FINITE, 2))
@example(space=TUPLES, actions=TUPLES)
@example(space=TWO_TEXTS, actions=TWO_TEXTS)
def test_datasets_are_read_corrupted_and_exported(
    tmp_path_factory, monkeypatch, writer, space, actions
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path_factory.mktemp("store")))
    env = Remembering(space, actions)
    if writer == "record":
        source = bmdp_gym.record(env, "any-v0", episodes=3)
        assert source.observation_space == space and source.action_space == actions
    else:
        source = stored_by_minari(env, writer)
    shown, taken = list(map(written, env.shown)), list(map(written, env.taken))
    episodes = decoders.read("any-v0")
    assert (values_of(episodes.observations), values_of(episodes.actions)) == (shown, taken)
    assert decoders.count(source).n_contexts == len(set(map(repr, shown)))

    rate = 0.5 if len(set(map(repr, shown))) > 1 else 0
    noisy = list(bmdp_gym.corrupt(source, "noisy-v0", contexts=rate))
    stored = values_of(*(episode.observations for episode in noisy))
    marks = np.concatenate([episode.infos["corrupted_observation"] for episode in noisy])
    assert [old != new for old, new in zip(shown, stored, strict=True)] == marks.tolist()
    assert marks.sum() == 6 * rate and all(value in shown for value in stored)

    decoded = list(bmdp_gym.export_decoded(source, Hashing(), "decoded-v0"))
    assert values_of(*(e.observations for e in decoded)) == list(map(state_of, shown))
    assert values_of(*(e.actions for e in decoded)) == taken


def as_cell(value):
    if isinstance(value, tuple):
        value = {f"part {at}": part for at, part in enumerate(value)}
    return {k: as_cell(v) for k, v in value.items()} if isinstance(value, dict) else value


@given(SPACES)
@example(TUPLES)
@example(TWO_TEXTS)
def test_arrays_and_tables_tell_the_same_observations_apart(space):
    env = Remembering(space)
    rollouts = bmdp_gym.simulate(env, 4)
    shown = list(map(written, env.shown))
    for walk in (env.shown, rollouts.observations):
        assert values_of(decoders.Episodes.from_arrays([walk]).observations) == shown
    table = pa.table({"observation": [{"value": as_cell(value)} for value in shown]})
    visits = np.unique(list(map(repr, shown)), return_counts=True)[1]
    assert sorted(decoders.count(table).visits) == sorted(visits)


@given(SPACES, st.integers(1, 3), st.sampled_from(["NEXT_STEP", "SAME_STEP"]))
@example(TWO_TEXTS, 2, "SAME_STEP")
@example(spaces.Dict(pair=TWO_TEXTS), 2, "NEXT_STEP")
@example(TUPLES, 2, "SAME_STEP")
def test_wrappers_decode_what_was_shown(space, copies, mode):
    env = Remembering(space)
    rollouts = bmdp_gym.simulate(bmdp_gym.DecodeObservation(env, Hashing()), 2)
    assert rollouts.observations.tolist() == list(map(state_of, env.shown))

    inner = SyncVectorEnv([lambda: Remembering(space)] * copies, autoreset_mode=AutoresetMode[mode])
    envs = bmdp_gym.DecodeObservation(inner, Hashing())
    for step in range(4):
        states, *_, info = envs.step(np.zeros(copies, int)) if step else envs.reset()
        assert states.tolist() == [state_of(copy.shown[-1]) for copy in inner.envs]
        if mode == "SAME_STEP" and step == 2:
            assert info["final_obs"].tolist() == [state_of(copy.shown[-2]) for copy in inner.envs]


@given(nested(FINITE | TEXT))
@example(TUPLES)
@example(TWO_TEXTS)
@settings(max_examples=10)
def test_a_saved_abstraction_knows_its_observations_in_either_form(tmp_path, space):
    space.seed(0)
    shown = [space.sample() for _ in range(5)] * 12
    episodes = decoders.Episodes.from_arrays([shown])
    n_states = min(2, len(set(map(repr, shown))))
    decoders.decode(episodes, n_states, method="spectral", verdict=False).save(tmp_path / "saved")
    abstraction = decoders.load(tmp_path / "saved")
    singly = [abstraction.predict([value])[0] for value in shown[:5]]
    for form in (shown[:5], stack(shown[:5], space)):
        assert abstraction.predict(form).tolist() == singly and not abstraction.unseen(form).any()


@given(nested(FINITE, 2))
def test_a_finite_space_is_listed_whole(space):
    parts = batches.leaves(parts_of(space))
    size = np.prod([part.n if part.shape == () else 2 ** np.prod(part.shape) for part in parts])
    values = unstacked(every_value(space))
    assert len({repr(written(value)) for value in values}) == len(values) == size
    assert all(value in space for value in values)


@given(st.integers(1, 5), STARTS, st.sampled_from(["contexts", "gaussian", "hadamard", "image"]))
@settings(max_examples=10)
def test_any_discrete_space_can_be_hidden(size, start, emission):
    inner = Remembering(spaces.Discrete(size, start=start))
    env = bmdp_gym.BlockObservation(inner, emission=emission)
    rollouts = bmdp_gym.simulate(env, 3)
    assert (rollouts.latent_states + start).tolist() == inner.shown
    assert all(value in env.observation_space for value in rollouts.observations)
