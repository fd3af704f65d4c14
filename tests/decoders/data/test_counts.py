import tracemalloc
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders import Counts, Episodes
from tests.decoders.plain import edges, everything

IDS = [st.integers(0, 5), st.sampled_from([-(2**62), -1, 9, 10, 2**40]), st.sampled_from("abé")]


@st.composite
def logs(draw):
    """Episodes as (observations, actions, rewards, terminated)."""
    ids = draw(st.sampled_from(IDS))
    found = []
    for length in draw(st.lists(st.integers(1, 6), min_size=2, max_size=6)):
        columns = (ids, length + 1), (st.integers(0, 3), length), (st.integers(-2, 2), length)
        lists = [draw(st.lists(values, min_size=n, max_size=n)) for values, n in columns]
        found.append((*lists, draw(st.booleans())))
    return found


def count(log, rewards=True):
    observations, actions, paid, terminated = map(list, zip(*log, strict=True))
    episodes = Episodes.from_arrays(observations, actions, paid if rewards else None, terminated)
    return Counts.from_episodes(episodes)


@given(logs())
def test_counts_equal_a_plain_tally(log):
    counts = count(log)
    contexts = counts.contexts.values.tolist()
    assert edges(counts) == Counter(s for x, a, *_ in log for s in zip(x, a, x[1:], strict=False))
    assert counts.starts.tolist() == [sum(e[0][0] == x for e in log) for x in contexts]
    assert counts.visits.tolist() == [sum(e[0].count(x) for e in log) for x in contexts]
    listed = list(zip(counts.source, counts.action, counts.target, strict=True))
    assert listed == sorted(set(listed))


@given(logs())
def test_outcomes_equal_a_plain_tally(log):
    expected, finals = defaultdict(lambda: np.zeros(4)), Counter()
    for observations, actions, rewards, terminated in log:
        for step, (action, reward) in enumerate(zip(actions, rewards, strict=True)):
            ended = terminated and step == len(actions) - 1
            expected[observations[step], action] += 1, ended, reward, reward**2
        finals[observations[-1]] += terminated
    counts = count(log)
    tally, names = counts.outcomes, counts.contexts.values
    rows = np.column_stack([tally.steps, tally.ended, tally.reward_sum, tally.reward_squares])
    found = dict(
        zip(zip(names[tally.context], tally.action, strict=True), rows.tolist(), strict=True)
    )
    assert found == {pair: sums.tolist() for pair, sums in expected.items()}
    assert tally.reward_range == (min(min(e[2]) for e in log), max(max(e[2]) for e in log))
    ends = counts.endings
    assert +finals == (dict(zip(names[ends.context], ends.ended, strict=True)) if ends else {})


@given(logs(), st.booleans())
def test_merging_equals_counting_together(log, rewards):
    merged = Counts.merge([count([episode], rewards) for episode in reversed(log)])
    assert everything(merged) == everything(count(log, rewards))


@pytest.mark.parametrize("n_contexts", [1, 3, 2**15, 2**15 + 1])  # the last needs 64-bit keys
def test_runs_of_equal_steps_are_counted(n_contexts):
    walk = [*range(n_contexts), *[n_contexts - 1] * 200, 0]
    actions = [1] * (len(walk) - 1)
    counts = Counts.from_episodes(Episodes.from_arrays([walk], [actions]))
    assert edges(counts) == Counter(zip(walk, actions, walk[1:], strict=False))


def test_merging_numbers_with_text_matches_equal_ids():
    parts = [
        Counts.from_episodes(Episodes.from_arrays([w])) for w in ([9, 10, 9], ["9", "10", "x"])
    ]
    assert edges(Counts.merge(parts)) == {("9", 0, "10"): 2, ("10", 0, "9"): 1, ("10", 0, "x"): 1}


def test_merged_counts_do_not_overflow():
    counts = Counts.from_episodes(Episodes.from_arrays([[0, 1]]))
    for _ in range(33):
        counts = Counts.merge([counts, counts])
    assert edges(counts) == {(0, 0, 1): 2**33}


@pytest.mark.parametrize("terminated", [False, True])
def test_counts_with_and_without_rewards_do_not_merge(terminated):
    log = [([0, 1], [0], [1], terminated)]
    with pytest.raises(ValueError, match="rewards"):
        Counts.merge([count(log), count(log, rewards=False)])


@given(logs())
def test_matrices_and_state_sums_follow_the_edges(log):
    counts = count(log)
    dense = np.zeros((counts.n_contexts, counts.n_actions, counts.n_contexts))
    dense[counts.source, counts.action, counts.target] = counts.count
    assert np.array_equal(counts.matrix().toarray(), dense.sum(axis=1))
    assert np.array_equal(counts.matrix(0).toarray(), dense[:, 0])
    labels = np.arange(counts.n_contexts) % 2
    members = np.eye(2)[labels]
    expected = np.einsum("xs,xay,yt->sat", members, dense, members)
    assert np.array_equal(counts.between_states(labels, 2), expected)


def test_counting_allocates_a_few_words_a_step():
    rng = np.random.default_rng(0)
    shape = 20_000, 100
    observations = rng.integers(20_000, size=(shape[0], shape[1] + 1))
    episodes = Episodes.from_arrays(observations, rng.integers(4, size=shape))
    Counts.from_episodes(episodes)  # which imports and compiles what it needs
    tracemalloc.start()
    Counts.from_episodes(episodes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 * episodes.n_steps
