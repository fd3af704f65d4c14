import pickle
from functools import partial

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import bmdp_gym
import decoders
from bmdp_gym import BlockObservation, DecodeObservation


@pytest.fixture(scope="module")
def abstraction():
    episodes = bmdp_gym.simulate(gym.make("bmdp_gym/TwoState-v0", n_contexts=20), 50).episodes
    return decoders.decode(episodes, 2, method="spectral")


class Signs:
    """The state of a vector is whether its second number is the larger."""

    n_states = 2

    def predict(self, observations):
        return np.argmax(observations, axis=1)


def test_the_inner_episodes_are_unchanged_and_hidden():
    env = BlockObservation(gym.make("FrozenLake-v1"), 64)
    hidden, bare = bmdp_gym.simulate(env, 30), bmdp_gym.simulate(gym.make("FrozenLake-v1"), 30)
    assert env.observation_space == gym.spaces.Discrete(64)
    assert (hidden.latent_states == bare.observations).all()
    assert (env.decoding[hidden.observations] == bare.observations).all()
    assert len(set(hidden.observations[hidden.latent_states == 0])) == 4


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(
    "keywords",
    [
        {"n_contexts": np.int64(50), "zipf": 1, "instance_seed": 3},
        {"emission": "hadamard", "distractors": 4, "distractor_kind": "flipping"},
        {"emission": "image"},
    ],
)
def test_the_block_wrapper_survives_a_spec_and_a_pickle(keywords):
    env = BlockObservation(gym.make("FrozenLake-v1"), **keywords)
    check_env(env, skip_render_check=True)
    expected = bmdp_gym.simulate(env, 3).observations
    for twin in (gym.make(EnvSpec.from_json(env.spec.to_json())), pickle.loads(pickle.dumps(env))):
        assert np.array_equal(bmdp_gym.simulate(twin, 3).observations, expected)


def test_states_that_start_from_five_are_counted_from_zero():
    space = gym.spaces.Discrete(16, start=5)
    shifted = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), lambda x: x + 5, space)
    assert BlockObservation(shifted).reset(seed=0)[1]["latent_state"] == 0


def test_the_block_wrapper_refuses_what_it_cannot_hide():
    with pytest.raises(ValueError, match="needs Discrete"):
        BlockObservation(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="more states"):
        BlockObservation(gym.make("FrozenLake-v1"), 15)


@pytest.mark.filterwarnings("ignore:.*is set to None")
def test_stock_data_collector_records_the_block_wrapper():
    pytest.importorskip("jax")
    env = BlockObservation(gym.make("FrozenLake-v1"), 64)
    collector = minari.DataCollector(env, record_infos=True)
    bmdp_gym.simulate(collector, 5)
    dataset = collector.create_dataset("stock-v0")
    decoding = dataset.recover_environment().decoding
    assert len(dataset) == 5
    for episode in dataset:
        assert (decoding[episode.observations] == episode.infos["latent_state"]).all()


def test_a_single_environment_shows_decoded_states(abstraction):
    env = DecodeObservation(gym.make("bmdp_gym/TwoState-v0", n_contexts=20), abstraction)
    rollouts = bmdp_gym.simulate(pickle.loads(pickle.dumps(env)), 2)
    assert env.observation_space == gym.spaces.Discrete(2)
    assert decoders.misclassification(rollouts.latent_states, rollouts.observations) == 0


def test_a_saved_abstraction_survives_in_the_spec(abstraction, tmp_path):
    abstraction.save(tmp_path / "states.npz")
    env = DecodeObservation(
        gym.make("bmdp_gym/TwoState-v0", n_contexts=20), tmp_path / "states.npz"
    )
    recovered = bmdp_gym.record(env, "decoded-v0", episodes=1).recover_environment()
    assert (
        recovered.abstraction.predict(range(20)).tolist() == abstraction.predict(range(20)).tolist()
    )


def test_recording_warns_that_an_unsaved_abstraction_cannot_be_recovered(abstraction):
    env = DecodeObservation(gym.make("bmdp_gym/TwoState-v0", n_contexts=20), abstraction)
    with pytest.warns(UserWarning, match="recover_environment"):
        assert bmdp_gym.record(env, "decoded-v0", episodes=1).env_spec is None


def test_vectors_are_decoded_to_one_hot():
    env = DecodeObservation(
        gym.make("bmdp_gym/TwoState-v0", emission="gaussian"), Signs(), one_hot=True
    )
    rollouts = bmdp_gym.simulate(env, 1)
    assert rollouts.observations[0] in env.observation_space
    assert (rollouts.observations == np.eye(2)[rollouts.latent_states]).all()


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_vector_environments_are_decoded(mode, one_hot):
    inner = gym.make_vec("bmdp_gym/TwoState-v0", 8, vectorization_mode=mode, emission="gaussian")
    envs = DecodeObservation(inner, Signs(), one_hot=one_hot)
    assert isinstance(envs, gym.vector.VectorEnv)
    for observations, *_, info in (envs.reset(seed=0), envs.step(np.zeros(8, int))):
        states = info["latent_state"]
        assert observations in envs.observation_space
        assert (observations == (np.eye(2)[states] if one_hot else states)).all()


def test_final_observations_are_decoded_too():
    same_step = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    inner = gym.make_vec(
        "bmdp_gym/TwoState-v0", 8, "sync", same_step, horizon=1, emission="gaussian"
    )
    envs = DecodeObservation(inner, Signs())
    envs.reset(seed=0)
    info = envs.step(np.zeros(8, int))[-1]
    assert info["final_obs"].tolist() == info["final_info"]["latent_state"].tolist()


def test_something_that_is_no_abstraction_is_refused():
    with pytest.raises(ValueError, match="expected a state map"):
        DecodeObservation(gym.make("bmdp_gym/TwoState-v0"), [0, 1])


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize(("n_contexts", "n_warnings"), [(20, 0), (500, 1)])
def test_an_abstraction_of_another_environment_draws_one_warning(
    abstraction, recwarn, make, n_contexts, n_warnings
):
    env = make("bmdp_gym/TwoState-v0", n_contexts=n_contexts, horizon=300)
    env = DecodeObservation(env, abstraction)
    env.reset(seed=0)
    for _ in range(250):
        env.step(env.action_space.sample())
    assert sum("another environment" in str(warning.message) for warning in recwarn) == n_warnings


class Halves:
    """It does not say how many states it has."""

    def predict(self, observations):
        return np.asarray(observations).reshape(len(observations), -1)[:, 0] // 2


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_the_number_of_states_is_found_or_given(make, abstraction):
    def size(env, state_map, **keywords):
        env = DecodeObservation(env, state_map, **keywords)
        return getattr(env, "single_observation_space", env.observation_space).n

    ids, vectors = make("FrozenLake-v1"), make("CartPole-v1")
    assert size(ids, Halves()) == 8
    assert size(ids, Halves(), n_states=9) == size(vectors, Halves(), n_states=9) == 9
    with pytest.raises(ValueError, match="give n_states="):
        size(vectors, Halves())
    with pytest.raises(ValueError, match="n_states is 3, but the abstraction has 2"):
        size(ids, abstraction, n_states=3)
    with pytest.raises(ValueError, match="n_states must be a whole number"):
        size(ids, Halves(), n_states=0)


def test_a_scikit_learn_model_decodes_an_environment_and_a_dataset():
    from sklearn.cluster import KMeans

    env = gym.make("bmdp_gym/TwoState-v0", emission="gaussian", horizon=20)
    rollouts, dataset = bmdp_gym.simulate(env, 2), bmdp_gym.record(env, "raw-v0", episodes=2)
    model = KMeans(2, random_state=0).fit(rollouts.observations)
    wrapped = bmdp_gym.simulate(DecodeObservation(env, model), 2)
    exported = decoders.read(bmdp_gym.export_decoded(dataset, model, "decoded-v0"))
    assert wrapped.observations.tolist() == exported.observations.tolist() == model.labels_.tolist()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_tracked_states_are_those_of_the_filter_in_one_environment_and_in_many(mode):
    keywords = {"n_states": 3, "stay": 0.9, "emission": "gaussian", "noise": 0.5, "horizon": 6}
    env = gym.make("bmdp_gym/Random-v0", **keywords)
    found = decoders.decode(bmdp_gym.simulate(env, 300, seed=0).episodes, 3, verdict=False)
    seen, paid = [env.reset(seed=1)[0]], []
    for _ in range(6):
        observation, reward, *_ = env.step(0)
        seen, paid = [*seen, observation], [*paid, reward]
    expected = found.filter(decoders.Episodes.from_arrays([seen], [[0] * 6], [paid]))

    tracked = bmdp_gym.DecodeObservation(env, found, track=True)
    states = [tracked.reset(seed=1)[0], *(tracked.step(0)[0] for _ in range(6))]
    assert states == expected.argmax(axis=1).tolist()
    make = partial(gym.make, "bmdp_gym/Random-v0", **keywords)
    envs = gym.vector.SyncVectorEnv([make] * 2, autoreset_mode=mode)
    envs = bmdp_gym.DecodeObservation(envs, found, belief=True)
    beliefs = [envs.reset(seed=0)[0][1]]
    for _ in range(6):
        shown, *_, info = envs.step([1, 0])
        assert envs.observation_space.contains(shown)
        beliefs.append(info.get("final_obs", shown)[1])
    assert np.array(beliefs) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="tracking needs a model"):
        bmdp_gym.DecodeObservation(env, found.encoder, track=True)
