"""One verdict, whatever the route, and on the logs that are easy to misjudge."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from decoders import Episodes, assess, count, decode
from decoders.report import write_report
from tests.decoders.worlds import dirichlet, roll_out, without_last


@settings(max_examples=12)
@given(
    st.integers(0, 99), st.integers(2, 5), st.sampled_from([1, 2, 20]), st.booleans(), st.booleans()
)
def test_decode_a_users_method_and_assess_agree_on_one_partition(
    seed, size, horizon, is_short, is_told
):
    world = roll_out(
        dirichlet(size, concentration=0.3, seed=seed), 4, 3_000 // horizon, horizon, seed=seed
    )
    log = world.episodes(world.states[:, :-1] % 2)
    log = without_last(log) if is_short else log
    found = decode(log, 2 if is_told else None)
    bare = SimpleNamespace(predict=found.predict, n_states=found.n_states)
    for state_map, tolerance in (found, 1e-6), (bare, 0.02):
        for other in assess(log, state_map), decode(log, method=lambda *_, it=state_map: it):
            assert other.verdict.outcome == found.verdict.outcome
            assert other.verdict.abstraction == pytest.approx(
                found.verdict.abstraction, abs=tolerance
            )
            assert [f.check for f in other.verdict.findings] == [
                f.check for f in found.verdict.findings
            ]


def test_a_right_map_of_short_episodes_helps():
    log = Episodes.from_arrays(np.tile([4, 5, 6, 7], (100, 1)))
    verdict = assess(log, SimpleNamespace(predict=lambda ids: ids - 4)).verdict
    assert verdict.helps
    assert verdict.abstraction - verdict.one_state == pytest.approx(np.log(3), abs=0.01)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("form", ["ids", "counts", "vectors"])
def test_a_bandits_states_are_found_by_reward_and_its_noise_is_not(form, tmp_path):
    rng = np.random.default_rng(0)
    context, action, coin = (
        rng.integers(30, size=3_000),
        rng.integers(2, size=3_000),
        rng.random(3_000),
    )
    seen = list(rng.normal(np.eye(3)[context % 3], 0.1)) if form == "vectors" else context
    table = pd.DataFrame({"episode": range(3_000), "obs": seen, "action": action, "done": 1})
    real, noise = (
        table.assign(reward=1 * (coin < odds))
        for odds in (0.2 + 0.6 * ((context % 3 == 0) == action), 0.5)
    )
    real, noise = (count(log) if form == "counts" else log for log in (real, noise))
    found = decode(real)
    assert found.verdict.helps and found.verdict.by_outcomes
    assert np.sort(found.reward.ravel()) == pytest.approx([0.2, 0.2, 0.8, 0.8], abs=0.05)
    assert [decode(noise, size).verdict.outcome for size in (None, 3)] == ["no structure"] * 2
    write_report(found, real, tmp_path / "report.html")


@pytest.mark.filterwarnings("ignore:.*exact copies")
def test_copies_stay_in_the_model_and_add_no_evidence():
    log = roll_out(dirichlet(3), 10, 50, 20).episodes()
    once, thrice = decode(log), decode(Episodes.concatenate([log] * 3))
    assert thrice.pair_counts == pytest.approx(3 * once.pair_counts)
    assert np.array_equal(thrice.visits, 3 * once.visits)
    assert thrice.verdict.held_out == once.verdict.held_out


@pytest.mark.parametrize("n_states", [None, 4])
def test_overlapping_steps_are_no_evidence(n_states):
    rng = np.random.default_rng(1)
    walk = np.repeat(rng.integers(20, size=1_000), rng.geometric(0.2, 1_000))
    found = decode(Episodes.from_arrays([walk]), n_states, lag=40)
    assert found.n_states == (n_states or 1) and not found.verdict.helps


def test_rare_states_do_not_make_episodes_suspect_and_suspects_are_known_by_content():
    world = roll_out(dirichlet(30, 4, 0.05), 1, 60, 50)
    rewards = (world.states[:, 1:] == 0) * np.linspace(1, 0.5, 50)
    assert not len(decode(world.episodes(rewards)).distrusted_episodes)
    world = roll_out(dirichlet(3, concentration=0.2), 10, 40, 100)
    world.observations[:3] = np.random.default_rng(0).integers(30, size=(3, 101))
    found = decode(world.episodes())
    assert str(found.verdict).startswith("Without 3 distrusted episodes")
    backwards = Episodes.from_arrays(world.observations[::-1], world.actions[::-1])
    assert np.flatnonzero(found.distrusts(backwards)).tolist() == [37, 38, 39]


def test_one_of_several_equal_answers_is_doubtful():
    drifts = lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=(1, 3_000, 6)), axis=1)
    verdict = decode(Episodes.from_arrays(drifts), 2).verdict
    assert verdict.outcome == "doubtful"
    assert any("another seed" in finding.text for finding in verdict.findings)


def test_a_few_typos_do_not_excuse_a_failed_check():
    letters = np.array(list("abbcbb" * 1_000))
    letters[[100, 2_000, 4_000]] = list("xyz")
    assert "history" in [f.check for f in decode(Episodes.from_arrays([letters])).verdict.findings]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([None, 2]))
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_any_pattern_of_missing_observations_keeps_its_steps(seed, as_vectors, n_states):
    rng = np.random.default_rng(seed)
    world = roll_out(dirichlet(3), 2, 12, rng.integers(1, 9), seed=seed)
    log = world.episodes(rng.integers(2, size=world.actions.shape))
    unlogged = rng.random(log.n_positions) < rng.choice([0.1, 0.4])
    seen = rng.normal(np.eye(6)[log.observations], 0.1) if as_vectors else log.observations
    log = replace(
        log, observations=seen[~unlogged], unlogged=unlogged, terminated=rng.random(12) < 0.5
    )
    found = decode(log, n_states)
    placed = np.delete(~unlogged, log.last_rows)
    if not as_vectors:
        assert (found.reward * found.pair_counts).sum() == pytest.approx(
            log.rewards[placed].sum(), abs=1e-3
        )
    assert found.smooth(log).sum(axis=1) == pytest.approx(np.ones(np.sum(~unlogged)), abs=1e-3)
