import dataclasses
import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import norm

import bmdp_gym
import decoders
from bmdp_gym.agents import plan
from decoders import Episodes, decode, misclassification
from decoders.data import batches
from decoders.report import write_report
from tests.locations import FIXTURES

FLIPPING = {"emission": "hadamard", "distractors": 10, "distractor_kind": "flipping"}
LOUD = {"emission": "hadamard", "distractors": 27, "distractor_kind": "loud"}


def make(name="Random", **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", **keywords)


def unpaid(env, episodes=100, **keywords):
    return dataclasses.replace(bmdp_gym.simulate(env, episodes, **keywords).episodes, rewards=None)


def error_on_new_data(abstraction, env, view=lambda observations: observations):
    fresh = bmdp_gym.simulate(env, 30, seed=99)
    return misclassification(fresh.latent_states, abstraction.predict(view(fresh.observations)))


def seen_as(episodes, view):
    return dataclasses.replace(episodes, observations=view(episodes.observations))


@pytest.fixture(scope="module")
def env():
    return make(emission="gaussian")


@pytest.fixture(scope="module")
def episodes(env):
    return bmdp_gym.simulate(env, 60).episodes


@pytest.fixture(scope="module")
def abstraction(episodes):
    return decode(episodes)


@pytest.mark.parametrize("keywords", [FLIPPING, LOUD], ids=["flipping", "loud"])
def test_distractors_are_ignored(keywords):
    env = make(instance_seed=1, **keywords)
    found = decode(unpaid(env))
    assert (found.n_states, found.method, found.verdict.outcome) == (5, "rich", "helps")
    assert error_on_new_data(found, env) < 0.005
    assert max(found.state_evidence, key=found.state_evidence.get) == 5
    assert found.state_evidence[1] == 0


def test_the_latent_model_is_the_true_one(env, abstraction):
    model, order = env.unwrapped.model, abstraction.predict(np.eye(5))
    assert np.abs(abstraction.transition[order][:, :, order] - model.transition).max() < 0.1
    assert np.abs(abstraction.reward[order] - model.reward).max() < 0.1
    assert not abstraction.terminal.any()


def test_the_verdict_measures_the_mutual_information():
    env = make("TwoState", emission="gaussian", epsilon=0.4)
    verdicts = [decode(unpaid(env, 100, seed=seed)).verdict for seed in range(5)]
    information = 2 / 3 * (np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1))
    gains = [verdict.abstraction - verdict.one_state for verdict in verdicts]
    assert np.mean(gains) == pytest.approx(information, abs=0.025)
    assert verdicts[0].table is None


def test_probabilities_are_calibrated_where_states_overlap():
    env = make("TwoState", emission="gaussian", noise=0.6, epsilon=0.4)
    found = decode(unpaid(env, 80))
    assert found.n_states == 2
    assert found.expected_error == pytest.approx(norm.cdf(-np.sqrt(0.5) / 0.6), abs=0.015)
    truth = 1 / (1 + np.exp(-0.5 / 0.6**2))
    assert found.predict_proba([[0.75, 0.25]]).max() == pytest.approx(truth, abs=0.04)


def test_a_policy_that_depends_on_the_state_lets_no_distractor_in():
    env = make(emission="gaussian", distractors=8, distractor_kind="flipping")
    rng = np.random.default_rng(0)

    def policy(observation):
        return observation[:5].argmax() % 3 if rng.random() < 0.6 else rng.integers(3)

    found = decode(unpaid(env, 80, policy=policy))
    assert found.n_states == 5
    assert error_on_new_data(found, env) < 0.005


@pytest.mark.parametrize("has_actions", [False, True])
def test_a_chain_without_actions_or_with_idle_ones(has_actions):
    env = make(n_actions=1, **LOUD)
    idle = np.random.default_rng(0).integers(3, size=10_000) if has_actions else None
    found = decode(dataclasses.replace(unpaid(env), actions=idle, action_values=None))
    assert (found.n_states, found.n_actions) == (5, 3 if has_actions else 1)
    assert error_on_new_data(found, env) < 0.005


def test_states_that_only_pay_differently_stay_apart():
    env = make("TwoState", emission="gaussian", epsilon=0, dimension=10)
    found = decode(bmdp_gym.simulate(env, 30).episodes)
    assert error_on_new_data(found, env) == 0
    assert found.verdict.helps and found.verdict.by_outcomes


def test_images_with_a_terminal_state():
    env = make("GridWorld", size=3, emission="image", image_size=12, horizon=20)
    found = decode(bmdp_gym.simulate(env, 400).episodes)
    fresh = bmdp_gym.simulate(env, 50, seed=1)
    states = found.predict(fresh.observations)
    assert misclassification(fresh.latent_states, states) == 0
    assert (found.terminal[states] == env.unwrapped.model.terminal[fresh.latent_states]).all()
    assert found.start[states[0]] == pytest.approx(1, abs=1e-3)


def on_a_line(x):
    return x.argmax(axis=1) + x.sum(axis=1, dtype=float) / 3


def as_rings(x):
    angle = 1e4 * x.sum(axis=1, dtype=float)
    return (1 + on_a_line(x))[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


VIEWS = {
    "scalars": on_a_line,
    "rings": as_rings,
    "constant and collinear": lambda x: np.column_stack([x, x, x.sum(1), np.full(len(x), 0.1)]),
    "units": lambda x: x * [1e-8, 1, 1e9, 1, 1e3] + [0, 0, 0, 1.7e9, 0],
    "dict": lambda x: {"id": (x[:, 0] > 0.5) * 7, "rest": x[:, 1:].reshape(-1, 2, 2)},
    "tuple": lambda x: (x[:, 2:], np.where(x[:, 0] > 0.5, "a", "b").astype(object), x[:, 1]),
}


@pytest.mark.parametrize("form", VIEWS)
def test_every_form_is_decoded_saved_and_loaded(env, episodes, form, tmp_path):
    view = VIEWS[form]
    found = decode(seen_as(episodes, view))
    assert found.n_states == 5
    assert error_on_new_data(found, env, view) < 0.01
    found.save(tmp_path / "saved")
    some = view(episodes.observations[:20])
    loaded = decoders.load(tmp_path / "saved")
    assert (loaded.predict_proba(some) == found.predict_proba(some)).all()
    assert (loaded.predict(batches.rows(some)) == found.predict(some)).all()


def test_a_lone_column_of_decimals_in_a_file_is_a_measurement(env, tmp_path):
    values = on_a_line(bmdp_gym.simulate(make(emission="gaussian", horizon=1_900), 1).observations)
    np.savetxt(tmp_path / "log.csv", values, header="observation", comments="")
    found = decode(tmp_path / "log.csv", 5)
    assert error_on_new_data(found, env, on_a_line) < 0.01
    assert (found.predict(["0.3", "4.4"]) == found.predict([0.3, 4.4])).all()


def test_wide_vectors_are_sketched():
    env = make(emission="gaussian", n_states=3)
    spread = np.random.default_rng(0).normal(size=(3, 2_100)).astype(np.float32)
    found = decode(seen_as(unpaid(env, 8), lambda x: x @ spread))
    assert error_on_new_data(found, env, lambda x: x @ spread) < 0.01


@pytest.mark.parametrize(
    ("draw", "n_states"), [("standard_normal", 3), ("standard_cauchy", None), ("random", None)]
)
def test_noise_has_no_structure(draw, n_states):
    rng = np.random.default_rng(0)
    noise = Episodes.from_arrays(getattr(rng, draw)((50, 101, 8)), rng.integers(3, size=(50, 100)))
    found = decode(noise, n_states)
    assert (found.n_states, found.verdict.outcome) == (n_states or 1, "no structure")


@pytest.mark.parametrize("steps", [1, 2, 7, 40])
def test_little_data_is_said_to_be_too_little(steps):
    vectors = np.random.default_rng(0).normal(size=(1, steps + 1, 6))
    assert decode(Episodes.from_arrays(vectors)).verdict.outcome == "too little data"


@pytest.mark.parametrize("n_states", [1, 2, 5, 7])
def test_the_number_of_states_can_be_given(env, episodes, n_states):
    found = decode(episodes, n_states)
    assert found.n_states == n_states
    assert (error_on_new_data(found, env) == 0) == (n_states == 5)


def test_repeating_vectors_are_counted_and_new_ones_classified(tmp_path):
    env = make(emission="bernoulli", dimension=11)
    rollouts = bmdp_gym.simulate(env, 200)
    seen = rollouts.observations.copy()
    seen[seen[:, 5:].all(axis=1), 5] = 0
    found = decode(dataclasses.replace(rollouts.episodes, observations=seen))
    assert (found.method, len(found.contexts)) == ("auto", 5 * 63)
    found.save(tmp_path / "saved")
    new, known = (np.hstack([np.eye(5), np.full((5, 6), bit)]) for bit in (1, 0))
    for abstraction in found, decoders.load(tmp_path / "saved"):
        assert not abstraction.unseen(new).any() and abstraction.unseen(2 * new).all()
        assert (abstraction.predict(new) == abstraction.predict(known)).all()


def test_vectors_whose_looks_mean_nothing_get_the_prior_when_new():
    looks = np.random.default_rng(0).normal(size=(300, 4))
    env = make(n_contexts=300)
    found = decode(seen_as(bmdp_gym.simulate(env, 50).episodes, lambda ids: looks[ids]))
    assert found.method == "auto"
    assert found.predict_proba(looks[:2] + 1) == pytest.approx(np.full((2, 5), 0.2), abs=0.05)


def test_vectors_that_seldom_repeat_get_a_classifier():
    env = make(emission="bernoulli", dimension=15)
    found = decode(unpaid(env))
    assert (found.method, error_on_new_data(found, env)) == ("rich", 0)


def test_either_route_can_be_forced(episodes):
    env = make(emission="bernoulli", dimension=6)
    assert decode(unpaid(env, 30), method="rich").method == "rich"
    assert len(decode(episodes.select(np.arange(60) < 1), 1, method="counts").contexts) == 101


def test_an_encoder_is_applied_in_batches_and_needed_again_to_load(tmp_path):
    env, sizes = make(), []
    decoding = env.unwrapped.model.decoding

    def encoder(ids):
        sizes.append(len(ids))
        return np.eye(5)[decoding[ids]] + np.sin(np.outer(ids, np.arange(5))) / 10

    found = decode(unpaid(env, 40), encoder=encoder)
    assert error_on_new_data(found, env) == 0
    assert 1 < max(sizes) <= 256
    found.save(path := tmp_path / "saved")
    assert error_on_new_data(decoders.load(path, encoder=encoder), env) == 0
    with pytest.raises(ValueError, match="learned with an encoder"):
        decoders.load(path)
    with pytest.raises(ValueError, match="returned 2 features"):
        decoders.load(path, encoder=lambda ids: np.ones((len(ids), 2))).predict([3])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_states": 2, "method": "two-phase"}, "these do not repeat"),
        ({"encoder": "resnet"}, "must be a function"),
        ({"encoder": np.sin, "method": "counts"}, "takes no encoder"),
        ({"encoder": lambda x: x[:1]}, "one row of numbers for each"),
        ({"encoder": lambda x: x * np.nan}, "encoder returned NaN"),
        ({"encoder": lambda x: x[:, :1] * 0, "n_states": 2}, "all the same"),
        ({"encoder": lambda x: x[:, 0] > 0.5, "n_states": 3}, "more states"),
    ],
)
def test_bad_settings_are_refused(episodes, keywords, message):
    with pytest.raises(ValueError, match=message):
        decode(episodes, **keywords)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_values_that_are_not_finite_are_refused(episodes, abstraction, value):
    spoiled = episodes.observations.copy()
    spoiled[-1, 2] = value
    with pytest.raises(ValueError, match="NaN or infinite"):
        decode(dataclasses.replace(episodes, observations=spoiled))
    with pytest.raises(ValueError, match="NaN or infinite"):
        abstraction.predict(spoiled)


@pytest.mark.parametrize("shape", [(5,), (3, 4), (3, 5, 1)])
def test_another_shape_is_refused(abstraction, shape):
    with pytest.raises(ValueError, match=r"observations of shape \(5,\)"):
        abstraction.predict(np.zeros(shape))


def test_too_wide_observations_are_refused():
    wide = np.random.default_rng(0).random((1, 3, 100_001))
    with pytest.raises(ValueError, match="100,001 numbers"):
        decode(Episodes.from_arrays(wide))


def test_far_and_empty_batches_give_probabilities(abstraction):
    assert abstraction.predict_proba(np.full((1, 5), 1e29)).sum() == pytest.approx(1)
    assert abstraction.predict_proba([]).shape == (0, 5)


def test_the_wrapper_the_planner_and_the_report_take_it(env, episodes, abstraction, tmp_path):
    state, info = bmdp_gym.DecodeObservation(env, abstraction).reset(seed=0)
    assert state == abstraction.predict(np.eye(5))[info["latent_state"]]
    policy, model = plan(episodes, abstraction, horizon=10), env.unwrapped.model
    table = np.array([[policy(vector, step) for vector in np.eye(5)] for step in range(10)])
    assert model.policy_value(table, 10) > 0.98 * model.optimal_value(10)
    write_report(abstraction, episodes, tmp_path / "report.html")
    assert "The abstraction helps" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["vectors", "curved", "table-and-vectors"])
def test_files_of_format_1_still_open(name):
    loaded = decoders.load(FIXTURES / f"abstraction-format-1-{name}.npz")
    probes = {
        "vectors": np.eye(3),
        "curved": np.array([[1.3, 0], [0, 2.3], [-3.3, 0]]),
        "table-and-vectors": np.hstack([np.eye(3), np.full((3, 6), 0.5)]),
    }
    assert sorted(loaded.predict(probes[name])) == [0, 1, 2]
    assert list(loaded.unseen(9 * probes[name])) == [name == "table-and-vectors"] * 3


def test_a_damaged_classifier_is_refused(abstraction, tmp_path):
    classifier = abstraction.encoder
    broken = dataclasses.replace(classifier, basis=classifier.basis[1:])
    dataclasses.replace(abstraction, encoder=broken).save(tmp_path / "saved")
    with pytest.raises(ValueError, match="is damaged"):
        decoders.load(tmp_path / "saved")


def test_threads_do_not_change_the_result(abstraction, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    code = (
        "import gymnasium as gym, bmdp_gym, decoders\n"
        "env = gym.make('bmdp_gym/Random-v0', emission='gaussian')\n"
        "print(decoders.decode(bmdp_gym.simulate(env, 60).episodes).transition.tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(printed) == abstraction.transition.tolist()


def test_sticky_states_that_overlap_are_all_found():
    rng = np.random.default_rng(0)
    states = np.cumsum((rng.random(2_200) < 0.04) * rng.integers(1, 6, 2_200)) % 6
    readings = rng.normal(1.4 * np.eye(6)[states] * np.linspace(1, 2, 6))
    found = decode([readings], verdict=False)
    assert found.n_states == 6 == max(found.state_evidence, key=found.state_evidence.get)
    assert misclassification(states, found.smooth([readings]).argmax(axis=1)) < 0.05


def test_wells_that_are_seldom_left_are_all_found():
    rng = np.random.default_rng(0)
    sides = np.cumsum(rng.random((6_000, 2)) < 0.005, axis=0) % 2
    readings = rng.normal(sides, 0.12)
    found = decode([readings], verdict=False)
    assert found.n_states == 4 and misclassification(sides @ [1, 2], found.predict(readings)) < 0.01
