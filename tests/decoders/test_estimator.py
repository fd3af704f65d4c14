import inspect
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import decoders
from decoders import Decoder, misclassification
from decoders.sources.samples import episodes_of
from tests.decoders.worlds import family, roll_out, two_state

# Its states show only in what the actions do.
WORLD = roll_out(two_state(0.4), 5, 40, 40)
IDS, STATES = WORLD.observations.reshape(-1, 1), WORLD.states.ravel()
ACTIONS = np.column_stack([WORLD.actions, np.full(40, np.nan)]).ravel()
EPISODES, LENGTHS = np.arange(40).repeat(41), [41] * 40
TABLE = pd.DataFrame({"episode": EPISODES, "observation": IDS[:, 0], "action": ACTIONS})
POINTS = np.eye(2)[STATES] + np.random.default_rng(0).normal(0, 0.05, (len(STATES), 2))
GAIN = 2 / 3 * (np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1))
GRID = {"n_states": [1, 2, 4]}


def told(episodes, n_states, seed):
    """The true states of ids, merged or split to any number."""
    labels = (WORLD.decoding + 2 * np.arange(10)) % n_states
    return SimpleNamespace(predict=labels.__getitem__)


def k_means(episodes, n_states, seed):
    return KMeans(n_states, n_init=1, random_state=seed).fit(episodes.observations)


def test_it_has_the_settings_of_decode_and_gives_its_answer():
    settings = inspect.signature(decoders.decode).parameters.values()
    assert Decoder().get_params() == {s.name: s.default for s in settings if s.default != s.empty}
    fitted = clone(Decoder(2, seed=1)).fit(IDS, actions=ACTIONS, rewards=None, lengths=LENGTHS)
    fitted, found = pickle.loads(pickle.dumps(fitted)), decoders.decode(WORLD.episodes(), 2, seed=1)
    assert fitted.abstraction_.verdict == found.verdict
    assert np.array_equal(fitted.transform(IDS), found.predict_proba(IDS[:, 0]))
    assert misclassification(STATES, fitted.predict(IDS[:, 0])) == 0
    assert decoders.as_state_map(fitted).n_states == 2


@settings(max_examples=6)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4).filter(lambda sizes: max(sizes) > 1))
def test_every_way_to_give_the_steps_makes_the_same_episodes(sizes):
    rows, episode = np.arange(sum(sizes)), np.repeat(np.arange(len(sizes))[::-1], sizes)
    is_last = np.diff(episode, append=-1) != 0
    padded = np.where(is_last, np.nan, rows)
    table = {"obs": rows, "action": padded, "reward": -padded, "episode": episode}
    for found in (
        episodes_of(rows, padded, -padded, sizes, None),
        episodes_of(rows, rows[~is_last], -rows[~is_last], None, episode),
        episodes_of(table, None, None, None, None),
        episodes_of(pd.DataFrame(table).set_index("episode"), None, None, None, None),
        episodes_of(pd.DataFrame(table).assign(action=0), padded, None, None, None),
    ):
        before, after = found.before_and_after(found.observations)
        assert before.tolist() == found.actions.tolist() == rows[~is_last].tolist()
        assert after.tolist() == (1 - found.rewards).tolist()


def test_the_score_is_the_gain_on_the_rows_that_it_is_given():
    fitted = Decoder(2, method=told, verdict=False).fit(TABLE)
    assert fitted.score(TABLE) == pytest.approx(GAIN, abs=0.03)
    noise = np.random.default_rng(0).permutation(IDS[:, 0])
    assert fitted.score(TABLE.assign(observation=noise)) == pytest.approx(0, abs=0.005)
    with pytest.raises(ValueError, match="not given the actions"):
        fitted.score(TABLE[["observation"]])


def test_a_search_finds_the_number_of_states_of_a_chain():
    chain = roll_out(family("sticky", 4), 3, 1, 1_200).observations.T
    search = GridSearchCV(Decoder(verdict=False), {"n_states": [3, 4, 5]}, cv=2, refit=False)
    assert search.fit(chain).best_params_ == {"n_states": 4}


def test_a_search_hands_on_actions_and_episodes_by_columns_or_by_routing():
    search = GridSearchCV(Decoder(method=told, verdict=False), GRID, cv=GroupKFold(2), refit=False)
    by_columns = search.fit(TABLE, groups=EPISODES).cv_results_["mean_test_score"]
    with config_context(enable_metadata_routing=True):
        search.fit(IDS, groups=EPISODES, actions=ACTIONS, episodes=EPISODES)
    assert search.cv_results_["mean_test_score"].tolist() == by_columns.tolist()
    assert search.best_params_ == {"n_states": 2}
    assert search.best_score_ == pytest.approx(GAIN, abs=0.03)


def test_a_search_that_keeps_the_actions_from_score_still_chooses_well():
    search = GridSearchCV(Decoder(method=told), {"n_states": [1, 2]}, cv=2, refit=False)
    with pytest.warns(UserWarning, match="not given the actions.*steps that fit held out"):
        assert search.fit(IDS, actions=ACTIONS).best_score_ == pytest.approx(GAIN, abs=0.04)


@pytest.mark.parametrize(
    ("X", "steps", "folds", "message"),
    [
        (IDS, {"lengths": LENGTHS}, KFold(2), "cannot cut lengths.*give episodes="),
        (IDS, {"actions": WORLD.actions.ravel()}, KFold(2), "one entry for each of the 820 rows"),
        (IDS, {"episodes": EPISODES}, ShuffleSplit(2, random_state=0), "Shuffled folds"),
        (TABLE, {}, ShuffleSplit(2, random_state=0), "Shuffled folds"),
        (TABLE["observation"], {}, KFold(10, shuffle=True, random_state=0), "Shuffled folds"),
    ],
)
def test_folds_that_break_the_steps_are_refused(X, steps, folds, message):
    with pytest.raises(ValueError, match=message):
        cross_val_score(Decoder(2), X, cv=folds, params=steps)


def test_shuffled_rows_that_are_numbered_are_scored_rightly_and_others_are_suspected():
    numbered = TABLE.assign(step=np.tile(np.arange(41), 40)).sample(frac=1, random_state=0)
    fitted = Decoder(2, method=told, verdict=False).fit(numbered)
    assert fitted.score(numbered) == pytest.approx(GAIN, abs=0.03)
    assert np.array_equal(fitted.predict(numbered), STATES[numbered.index])
    moves = TABLE.assign(next_obs=np.roll(IDS, -1)).dropna().sample(frac=1, random_state=0)
    assert fitted.score(moves) == pytest.approx(GAIN, abs=0.03)
    with pytest.warns(UserWarning, match="does not help.*not shuffled"):
        Decoder(2, method=told).fit(np.random.default_rng(0).permutation(IDS))
    chain = roll_out(family("sticky", 2), 5, 1, 1_500).observations.T
    with pytest.warns(UserWarning, match="not consecutive, as in shuffled folds"):
        folds = [next(KFold(5, shuffle=True, random_state=0).split(chain))]
        cross_val_score(Decoder(2), chain, cv=folds)


def test_a_pipeline_takes_the_steps_as_fit_parameters():
    pipeline = make_pipeline(StandardScaler(), Decoder(2, method=k_means, verdict=False))
    steps = {"actions": ACTIONS, "rewards": STATES + 0 * ACTIONS, "lengths": LENGTHS}
    frame = pd.DataFrame(POINTS, columns=["x", "y"])
    features = pipeline.set_output(transform="pandas").fit_transform(
        frame, **{f"decoder__{name}": values for name, values in steps.items()}
    )
    assert list(features) == ["decoder0", "decoder1"]
    assert misclassification(STATES, pipeline.predict(frame)) == 0
    assert np.sort(pipeline[-1].abstraction_.reward[:, 0]) == pytest.approx([0, 1])
    with config_context(enable_metadata_routing=True):
        assert pipeline.score(frame, **steps) == pytest.approx(GAIN, abs=0.03)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_with_a_role_are_no_part_of_the_observation(frame):
    points = {"x": POINTS[:, 0], "y": POINTS[:, 1]}
    table = frame({"Episode": EPISODES, **points, "action": np.nan_to_num(ACTIONS)})
    fitted = Decoder(2, method=k_means, verdict=False).fit(table)
    assert (fitted.n_features_in_, fitted.abstraction_.n_actions) == (2, 3)
    assert misclassification(STATES, fitted.predict(table)) == 0
    assert np.array_equal(fitted.predict(frame(points)), fitted.predict(table))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame(dict(reversed(points.items()))))


@pytest.mark.parametrize(
    ("X", "steps", "message"),
    [
        (IDS, {"y": LENGTHS}, "by name"),
        (IDS, {"lengths": [1640.0]}, "whole numbers"),
        (IDS, {"lengths": [1641, -1]}, "whole numbers"),
        (IDS, {"lengths": LENGTHS, "episodes": EPISODES}, "not both"),
        (IDS, {"episodes": LENGTHS}, "one id for each of the 1,640 rows"),
        (IDS * 1j, {}, "real numbers"),
        (TABLE.assign(next_obs=0), {"lengths": LENGTHS}, "must hold its own"),
        (TABLE[["episode", "action"]], {}, "none of the columns"),
    ],
)
def test_faulty_input_is_named(X, steps, message):
    with pytest.raises(ValueError, match=message):
        Decoder(2).fit(X, **steps)


class BySize:
    """A method that learns nothing, since the checks fit very often."""

    def __init__(self, episodes, n_states, seed):
        self.n_states = n_states

    def predict(self, X):
        return np.nansum(np.reshape(X, (len(X), -1)), axis=1) > 1


def test_scikit_learns_own_checks_pass():
    exempt = {
        "check_fit1d": "flat ids are welcome",
        **dict.fromkeys(
            ["check_complex_data", "check_estimators_empty_data_messages", "check_fit2d_predict1d"],
            "they are refused in other words",
        ),
    }
    results = check_estimator(
        Decoder(2, method=BySize, verdict=False), expected_failed_checks=exempt, on_skip=None
    )
    assert sum(result["status"] == "passed" for result in results) > 30
