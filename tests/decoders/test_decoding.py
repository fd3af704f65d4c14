"""Users' own methods and maps, memory, and continuous actions."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import decoders
from decoders.data import batches
from decoders.data.windows import first_windows, next_windows, windowed
from decoders.report import write_report
from tests.decoders.worlds import dirichlet, roll_out, without_last

TRANSITION = dirichlet(3, concentration=0.5)
WORLD = roll_out(TRANSITION, 10, 100, 40)
POINTS = np.eye(3)[WORLD.states] + np.random.default_rng(0).normal(0, 0.05, (100, 41, 3))
VECTORS = decoders.Episodes.from_arrays(POINTS, WORLD.actions, WORLD.states[:, :-1])


def k_means(episodes, n_states, seed):
    return KMeans(n_states, n_init=3, random_state=seed).fit(episodes.observations)


@pytest.mark.parametrize("method", [k_means, f"{__name__}:k_means"])
def test_a_users_method_gets_a_model_and_a_verdict(method, tmp_path):
    found = decoders.decode(VECTORS, 3, method=method)
    order = found.predict(np.eye(3))
    np.testing.assert_allclose(found.transition[order][:, :, order], TRANSITION, atol=0.08)
    np.testing.assert_allclose(found.reward[order, 0], [0, 1, 2])
    assert found.verdict.helps and not found.verdict.may_have_seen
    with pytest.raises(ValueError, match=r"KMeans cannot be saved.*decoders\.assess"):
        found.save(tmp_path / "states.npz")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("n_episodes", [1, 100])
def test_a_method_that_memorises_is_not_believed(n_episodes):
    rng = np.random.default_rng(0)
    noise = decoders.Episodes.from_arrays(rng.normal(size=(n_episodes, 2_000 // n_episodes, 2)))

    def memorise(episodes, n_states, seed):
        known = {tuple(x): row % 2 for row, x in enumerate(episodes.observations)}
        return SimpleNamespace(predict=lambda batch: [known.get(tuple(x), 0) for x in batch])

    assert not decoders.decode(noise, method=memorise).verdict.helps
    flattered = decoders.assess(noise, memorise(noise, 2, 0)).verdict
    assert flattered.helps and "may have seen" in str(flattered)


def test_a_method_may_refit_one_object_and_can_be_spared_the_second_fit():
    model, sizes = KMeans(3, n_init=1, random_state=0), []

    def refit(episodes, n_states, seed):
        sizes.append(episodes.n_episodes)
        return model.fit(episodes.observations)

    assert decoders.decode(VECTORS, method=refit).verdict.helps
    assert decoders.decode(VECTORS, method=refit, verdict=False).verdict is None
    assert sizes == [74, 100, 100]


def test_unstable_labels_are_doubted():
    def half_guessing(episodes, n_states, seed):
        rng = np.random.default_rng(episodes.n_steps)
        labels = np.where(rng.random(30) < 0.3, rng.integers(3, size=30), WORLD.decoding)
        return SimpleNamespace(predict=labels.__getitem__)

    found = decoders.decode(WORLD.episodes(), 3, method=half_guessing)
    assert "hidden states" in [finding.check for finding in found.verdict.findings]
    assert len(found.contexts) == 30


@pytest.mark.parametrize(
    ("model", "n_states"),
    [
        (make_pipeline(StandardScaler(), KMeans(3, n_init=1)), 3),
        (GaussianMixture(3, random_state=0), 3),
        (LogisticRegression(), 5),
    ],
)
def test_scikit_learn_models_are_state_maps(model, n_states):
    points = VECTORS.observations
    state_map = decoders.as_state_map(model.fit(points, 2 * WORLD.states.ravel()))
    assert state_map.predict_proba(points).shape == (len(points), n_states)
    assert np.array_equal(state_map.predict_proba(points).argmax(axis=1), model.predict(points))


class Lookup(BaseEstimator):
    def predict(self, ids):
        known = {str(context): state for context, state in enumerate(WORLD.decoding)}
        return [known.get(str(context), 0) for context in ids]


def test_a_scikit_learn_model_gets_ids_flat_or_as_a_column():
    ids, words = np.arange(30), np.array([f"id{k}" for k in range(30)], object)
    for first, shown, asked in [
        (OneHotEncoder(), ids[:, None], ids),
        (OneHotEncoder(), words[:, None], words),
        (FunctionTransformer(lambda X: np.eye(30)[X[:, 0]]), ids[:, None], ids),
        (FunctionTransformer(lambda X: np.eye(30)[X]), ids, ids),
        (CountVectorizer(), words, words),
    ]:
        model = make_pipeline(first, LogisticRegression(C=100)).fit(shown, WORLD.decoding)
        state_map = decoders.as_state_map(model)
        np.testing.assert_allclose(state_map.predict_proba(asked), model.predict_proba(shown))
        assert state_map.predict(asked[:1]) == WORLD.decoding[0]
    assert np.array_equal(decoders.as_state_map(Lookup(), 3).predict(ids), WORLD.decoding)


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda ids: np.zeros((len(ids), 2)), r"the shape \(\d+, 2\)"),
        (lambda ids: [0], r"the shape \(1,\) for \d"),
        (lambda ids: ids / 2, r"fractions.*\.5"),
        (lambda ids: ids * np.nan, "non-integers.*nan"),
        (lambda ids: ids - 1, "negative states, such as -1"),
        (lambda ids: ids.astype(str), "values such as '"),
        (lambda ids: ids * 10**6, "more than the limit"),
    ],
)
def test_a_faulty_map_is_named(predict, message):
    with pytest.raises(ValueError, match=message):
        decoders.assess(WORLD.episodes(), SimpleNamespace(predict=predict))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": lambda *_: 3}, "expected a state map"),
        ({"method": KMeans()}, "use decoders.assess"),
        ({"method": "nowhere:f"}, "cannot import the method"),
        ({"method": "kmeans"}, "needs the number of states"),
        ({"method": k_means, "device": "cpu"}, "takes no device"),
        ({"history": 0}, "history must be"),
        ({"action_bins": 1}, "action_bins must be"),
    ],
)
def test_faulty_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        decoders.decode(VECTORS, **arguments)


def test_a_users_map_meets_only_what_was_logged():
    episodes = without_last(WORLD.episodes(), terminated=True)
    found = decoders.assess(episodes, SimpleNamespace(predict=WORLD.decoding.__getitem__))
    assert found.n_states == 3
    assert (found.termination * found.pair_counts).sum() == pytest.approx(100)


def test_copied_episodes_count_once():
    twice = decoders.Episodes.concatenate([WORLD.episodes()] * 2)
    with pytest.warns(UserWarning):
        found = decoders.decode(twice)
    assert WORLD.error(found) == 0 and found.method == "auto"
    assert len(found.episode_reliability) == 200
    assert decoders.decode(WORLD.episodes(), method="counts").method == "counts"


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.integers(2, 4))
def test_windows_are_the_same_offline_and_step_by_step(lengths, size):
    rng = np.random.default_rng(0)
    seen, taken = (
        [rng.random((n + 1, 2)) for n in lengths],
        [rng.integers(3, size=n) for n in lengths],
    )
    episodes = decoders.Episodes.from_arrays(seen, taken)
    online, window = [], first_windows(np.zeros((1, 2)), size)
    for observations, actions in zip(seen, taken, strict=True):
        for step, (observation, action) in enumerate(zip(observations, [0, *actions], strict=True)):
            window = next_windows(window, [action], [observation], [step == 0])
            online += batches.rows(window)
    assert online == batches.rows(windowed(episodes, episodes.actions, size).observations)


def t_maze(as_vectors, n_episodes=600):
    """Two cues, one step of corridor, a turn and the end. Also the true states."""
    rng = np.random.default_rng(0)
    cue, actions = rng.integers(2, size=(n_episodes, 1)), rng.integers(2, size=(n_episodes, 3))
    looks = np.hstack([cue, np.tile([2, 3, 4], (n_episodes, 1))])
    seen = 5 * looks + rng.integers(5, size=looks.shape)
    if as_vectors:
        seen = np.eye(7)[looks] + rng.normal(0, [0.05] * 5 + [9, 9], (*looks.shape, 7))
    episodes = decoders.Episodes.from_arrays(
        seen, actions, (actions == cue) * [0, 0, 1], [1] * n_episodes
    )
    return episodes, np.minimum(2 * np.arange(4) + cue, 6).ravel()


@pytest.mark.parametrize("as_vectors", [False, True])
def test_history_finds_the_remembered_cue_and_is_saved(as_vectors, tmp_path):
    episodes, truth = t_maze(as_vectors)
    decoders.decode(episodes, history=3).save(tmp_path / "states.npz")
    found = decoders.load(tmp_path / "states.npz")
    assert (found.history, found.n_states, found.verdict.outcome) == (3, 7, "helps")
    assert (
        decoders.misclassification(truth, found.predict(found.prepare(episodes).observations)) == 0
    )
    assert decoders.assess(episodes, found).verdict.helps
    with pytest.raises(ValueError, match="depend on the last 3 observations"):
        found.predict(episodes.observations)


def test_history_adds_nothing_to_a_block_mdp():
    assert decoders.decode(VECTORS, 3, method=k_means, history=3).n_states == 3


def test_continuous_actions_are_binned_on_request(tmp_path):
    torque = (WORLD.actions + np.random.default_rng(0).uniform(0.001, 0.999, (100, 40)))[..., None]
    episodes = decoders.Episodes.from_arrays(WORLD.observations, torque)
    with pytest.raises(ValueError, match="action_bins"):
        decoders.decode(episodes)
    decoders.decode(episodes, action_bins=3).save(tmp_path / "states.npz")
    found = decoders.load(tmp_path / "states.npz")
    assert WORLD.error(found) == 0 and found.verdict.helps
    np.testing.assert_allclose(
        found.actions[found.action_indices([[-7.0], [1.2], [2.1]])],
        [[0.5], [1.5], [2.5]],
        atol=0.01,
    )


FORMS = {
    "ids": lambda ids: ids,
    "text": lambda ids: ids.astype(str),
    "vectors": lambda ids: ids[:, None] + np.random.default_rng(ids).random((len(ids), 6)) / 2,
    "dicts": lambda ids: {"id": ids, "parts": (ids % 2, np.ones((len(ids), 2)))},
}


@settings(max_examples=12)
@given(
    st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=40), min_size=1, max_size=4),
    st.sampled_from(list(FORMS)),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.sampled_from([1, 2]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_any_small_log_gets_a_verdict_and_a_report(tmp_path, walks, form, has, history):
    episodes = decoders.Episodes.from_arrays(
        [FORMS[form](np.array(walk)) for walk in walks],
        [np.array(walk[1:]) % 3 for walk in walks] if has[0] else None,
        [np.array(walk[1:]) * 1e150 for walk in walks] if has[1] else None,
        [has[2]] * len(walks),
    )

    def first_number(batch):
        first = batches.leaves(batch)[0]
        return first.reshape(len(first), -1)[:, 0].astype(float).astype(int)

    found = decoders.decode(
        episodes,
        method=lambda *_: SimpleNamespace(predict=first_number, n_states=5),
        history=history,
    )
    assert found.pair_counts.sum() <= episodes.n_steps
    assert not (found.verdict.helps and found.verdict.findings)
    write_report(found, episodes, tmp_path / "report.html")
    assert ">nan" not in (tmp_path / "report.html").read_text(encoding="utf-8")
