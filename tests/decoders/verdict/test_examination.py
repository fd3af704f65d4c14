import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decoders
from tests.decoders.worlds import dirichlet, roll_out


class Table:
    def __init__(self, labels):
        self.labels = np.unique(labels, return_inverse=True)[1]

    def predict(self, ids):
        return self.labels[ids]


class Largest:
    """For vectors that begin with a one-hot code."""

    def __init__(self, labels):
        self.labels = np.array(labels)

    def predict(self, vectors):
        return self.labels[vectors[:, : len(self.labels)].argmax(axis=1)]


def failed(data, state_map):
    verdict = decoders.assess(data, state_map).verdict
    assert verdict.helps == (not verdict.findings and verdict.outcome != "table is better")
    return {finding.check: finding for finding in verdict.findings}


def ring(size, slip=0.0):
    steps = np.stack([np.roll(np.eye(size), shift, axis=1) for shift in (1, -1)], axis=1)
    return (1 - slip) * steps + slip * steps[:, ::-1]


def beside(transition, size, stay):
    """The product with a chain that no action moves. State s·size + e."""
    chain = stay * np.eye(size) + (1 - stay) / size
    return np.stack([np.kron(table, chain) for table in transition.swapaxes(0, 1)], axis=1)


def as_vectors(world, n_loud=10):
    rng, codes = np.random.default_rng(1), np.eye(world.decoding.max() + 1)[world.states]
    loud = rng.normal(0, 30, (*world.states.shape, n_loud))
    vectors = np.dstack([codes + rng.normal(0, 0.05, codes.shape), loud])
    return decoders.Episodes.from_arrays(vectors, world.actions)


@pytest.fixture(scope="module")
def world():
    return roll_out(dirichlet(5), 30, 200, 40)


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(3, 12), st.sampled_from([0.1, 1.0]), st.booleans())
def test_the_true_states_pass(seed, n_states, concentration, is_greedy):
    policy = np.eye(3)[np.arange(n_states) % 3] * 0.85 + 0.05 if is_greedy else None
    transition = dirichlet(n_states, concentration=concentration, seed=seed)
    world = roll_out(transition, 10, 100, 60, seed=seed, zipf=0.5, policy=policy)
    rewards = np.random.default_rng(seed).normal(world.states[:, :-1] * world.actions)
    assert failed(world.episodes(rewards), Table(world.decoding)) == {}
    assert failed(as_vectors(world), Largest(range(n_states))) == {}


@pytest.mark.parametrize("form", ["episodes", "counts", "vectors"])
def test_a_merge_is_named(world, form):
    labels = np.array([0, 1, 2, 2, 3])
    data = as_vectors(world) if form == "vectors" else world.episodes()
    data = decoders.Counts.from_episodes(data) if form == "counts" else data
    state_map = Largest(labels) if form == "vectors" else Table(labels[world.decoding])
    finding = failed(data, state_map)["missing states"]
    assert finding.states == (2,)
    assert ("neural" in finding.remedy) == (form == "vectors")


@pytest.mark.parametrize("as_counts", [False, True])
def test_a_reward_that_the_states_miss(world, as_counts):
    data = world.episodes((world.observations[:, :-1] % 2) * (world.states[:, :-1] == 3))
    found = failed(
        decoders.Counts.from_episodes(data) if as_counts else data, Table(world.decoding)
    )
    assert "the reward" in found["missing states"].text
    assert found["missing states"].states == (3,)


def test_a_certain_but_tiny_effect_passes():
    transition = beside(dirichlet(3), 2, 0)
    transition[0] = 0.85 * transition[0] + 0.15 * transition[2]
    world = roll_out(transition, 1, 1_000, 100)
    verdict = decoders.assess(world.episodes(), Table(world.decoding // 2)).verdict
    assert verdict.helps
    assert verdict.passed[0].check == "missing states" and verdict.passed[0].size > 0


def test_states_that_look_alike_need_frames_and_merged_ones_need_states():
    walls = ring(6)
    walls[0, 1], walls[5, 0] = np.eye(6)[0], np.eye(6)[5]
    world = roll_out(walls, 1, 100, 40)
    looks = np.array([0, 1, 2, 1, 3, 4])
    aliased = decoders.Episodes.from_arrays(looks[world.states], world.actions)
    assert "memory=True" in failed(aliased, Table(range(5)))["history"].remedy
    assert "n_states" in failed(world.episodes(), Table(looks[world.decoding]))["history"].remedy


def test_noisy_labels_are_counted_and_excused_as_far_as_they_are_claimed():
    world, rng = roll_out(ring(21), 1, 100, 40), np.random.default_rng(0)
    stray = rng.random(world.states.shape) < 0.2
    seen = np.where(stray, rng.integers(21, size=stray.shape), world.states)
    episodes = decoders.Episodes.from_arrays(seen, world.actions)
    assert failed(episodes, Table(range(21)))["stray labels"].size == pytest.approx(0.2, abs=0.05)
    honest = Table(range(21))
    honest.predict_proba = lambda ids: (0.79 * np.eye(21) + 0.01)[ids]
    assert set(failed(episodes, honest)) == {"hidden states"}


@pytest.mark.parametrize("stay", [0.0, 0.9])
def test_a_distinction_that_no_action_moves_is_extra_unless_it_pays(stay):
    world = roll_out(beside(dirichlet(4, concentration=0.5), 2, stay), 3, 200, 50)
    extra = failed(world.episodes(), Table(world.decoding))["extra states"]
    assert "4 of the 8" in extra.text and extra.size == pytest.approx(0.5, abs=0.05)
    assert failed(world.episodes(world.states[:, :-1] % 2), Table(world.decoding)) == {}
    assert failed(decoders.Episodes.from_arrays(world.observations), Table(world.decoding)) == {}


def test_a_part_that_actions_move_is_missed_even_if_the_rest_is_markov():
    moves = [np.kron(ring(3)[:, a], np.eye(4)) for a in (0, 1)]
    moves += [np.kron(np.eye(3), ring(4)[:, a]) for a in (0, 1)]
    episodes = as_vectors(roll_out(np.stack(moves, axis=1), 1, 40, 50), n_loud=1)
    finding = failed(episodes, Largest(np.arange(12) // 4))["hidden moves"]
    assert finding.size == pytest.approx(0.25, abs=0.05)  # half stay, and half of those by chance
    assert failed(episodes, Largest(range(12))) == {}


def test_held_actions_and_a_drift_are_no_hidden_moves():
    rng = np.random.default_rng(0)
    actions = (rng.random((40, 100)) < 0.15).cumsum(axis=1) % 3
    states = np.pad(actions == 0, ((0, 0), (1, 0))).cumsum(axis=1) % 3
    drift = rng.normal(size=(40, 101, 20)).cumsum(axis=1).cumsum(axis=1)
    episodes = decoders.Episodes.from_arrays(np.dstack([np.eye(3)[states], drift]), actions)
    assert "hidden moves" not in failed(episodes, Largest(range(3)))


def test_a_map_with_far_more_states_than_the_data_can_show_is_not_vouched_for():
    world = roll_out(dirichlet(50), 10, 20, 100)
    assert set(failed(world.episodes(), Table(world.decoding))) == {"untested states"}
    world = roll_out(dirichlet(50), 10, 160, 100)
    assert failed(world.episodes(), Table(world.decoding)) == {}


def test_a_tail_of_rare_contexts_hides_no_states():
    world = roll_out(dirichlet(30), 2, 100, 100)
    ids = world.observations.copy()
    is_rare = np.random.default_rng(0).random(ids.shape) < 0.3
    ids[is_rare] = 60 + np.arange(is_rare.sum())
    episodes = decoders.Episodes.from_arrays(ids, world.actions)
    labels = np.append(world.decoding, world.states[is_rare])
    assert decoders.assess(episodes, Table(labels)).verdict.visible_states > 30


def test_slow_states_that_seldom_meet_are_extra_if_no_action_moves_any():
    drift = 0.98 * np.eye(12) + 0.02 * ring(12).mean(axis=1)
    world = roll_out(np.stack([drift] * 2, axis=1), 1, 40, 100)
    assert "1 of the 12" in failed(world.episodes(), Table(world.decoding))["extra states"].text


@pytest.mark.parametrize(("n_steps", "mixes"), [(1_000, False), (20_000, True)])
def test_one_short_walk_through_slow_states_may_have_missed_some(n_steps, mixes):
    world = roll_out(ring(60), 1, 1, n_steps)
    assert ("mixing" not in failed(world.episodes(), Table(world.decoding))) == mixes


def test_a_cycle_mixes_by_going_round():
    cycle = np.arange(400)[None] % 40
    assert failed(decoders.Episodes.from_arrays(cycle), Table(range(40))) == {}


def test_a_predictable_rest_is_irrelevant_only_if_no_action_moves_it():
    world = roll_out(beside(ring(5, 0.2), 4, 0.9), 1, 200, 50)
    verdict = decoders.assess(world.episodes(), Table(world.decoding // 4)).verdict
    assert verdict.helps and verdict.table > verdict.abstraction
    assert "irrelevant to control" in str(verdict)

    both = np.stack([np.kron(ring(5, 0.2)[:, a], ring(4, 0.1)[:, a]) for a in (0, 1)], axis=1)
    world = roll_out(both, 1, 200, 50)
    verdict = decoders.assess(world.episodes(), Table(world.decoding // 4)).verdict
    assert verdict.outcome == "table is better"


def test_a_logger_that_remembers_a_cue_is_caught():
    cue = np.random.default_rng(0).integers(2, size=300)
    observations = np.column_stack([cue, *(np.full(300, k) for k in range(2, 8))])
    actions = np.column_stack([np.random.default_rng(1).integers(2, size=(300, 5)), cue])
    episodes = decoders.Episodes.from_arrays(observations, actions, np.eye(6)[[5] * 300], [1] * 300)
    finding = failed(episodes, Table([0, 0, 1, 2, 3, 4, 5, 6]))["logging policy"]
    assert finding.states == (5,) and "first observation" in finding.text


def test_repeating_the_last_action_is_harmless():
    actions = (np.random.default_rng(0).random((100, 50)) < 0.1).cumsum(axis=1) % 2
    states = np.pad(1 - 2 * actions, ((0, 0), (1, 0))).cumsum(axis=1) % 7
    assert failed(decoders.Episodes.from_arrays(states, actions), Table(range(7))) == {}


def test_thin_logs():
    greedy = roll_out(dirichlet(4), 5, 100, 40, policy=np.eye(3)[[0, 1, 2, 0]])
    assert failed(greedy.episodes(), Table(greedy.decoding))["coverage"].size == pytest.approx(
        2 / 3
    )
    wide = roll_out(dirichlet(4, concentration=0.2), 1_000, 100, 40)
    novel = failed(wide.episodes(), Table(wide.decoding))["new observations"].size
    fresh = np.random.default_rng(0).choice(wide.states.ravel(), 5_000)
    unseen = np.bincount(wide.decoding, ~np.isin(range(4_000), wide.observations)) / 1_000
    assert novel == pytest.approx(unseen[fresh].mean(), abs=0.04)


def test_repeated_transitions_betray_states_too_faint_to_find():
    faint = np.einsum(
        "sat,uav->suatv", dirichlet(3, concentration=0.3), dirichlet(20, concentration=0.5)
    )
    world = roll_out(faint.reshape(60, 3, 60), 10, 80, 100)
    verdict = decoders.assess(world.episodes(), Table(world.decoding // 20)).verdict
    assert verdict.outcome == "doubtful"
    assert "the next observation" in verdict.findings[0].text
    assert verdict.visible_states < 60


def test_a_large_log_is_sampled_by_context(monkeypatch):
    monkeypatch.setattr("decoders.verdict.steps.MOST_STEPS", 4_000)
    monkeypatch.setattr("decoders.verdict.steps.FEWEST_CONTEXTS", 50)
    world = roll_out(dirichlet(4, concentration=0.3), 500, 1_000, 60)
    for data in world.episodes(), decoders.Counts.from_episodes(world.episodes()):
        assert failed(data, Table(world.decoding)) == {}
        assert "missing states" in failed(data, Table(np.maximum(world.decoding, 1)))


def test_findings_are_saved(world, tmp_path):
    found = decoders.decode(world.episodes(), 3)
    found.save(tmp_path / "states.npz")
    assert found.verdict.findings and not found.verdict.helps
    assert decoders.load(tmp_path / "states.npz").verdict == found.verdict


def test_one_state_claims_no_certainty(world):
    assert decoders.decode(world.episodes(), 1).expected_error == 0.5
