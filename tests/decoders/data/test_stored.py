import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders import Episodes
from decoders.data import sampling
from decoders.data.hashing import hashes
from decoders.data.log import Log
from decoders.data.pile import Pile
from decoders.data.raw_rows import RawRows
from decoders.data.stored import Stored
from decoders.data.vocabulary import Vocabulary
from decoders.support.files import Unchanged


def piled(parts):
    pile = Pile(room=40)
    for part in parts:
        pile.add(part)
    return pile.joined()


@given(st.lists(st.integers(0, 9), min_size=1, max_size=5), st.integers(0, 99))
def test_a_pile_reads_as_the_array_that_it_stands_for(little_memory, sizes, seed):
    little_memory(4, chunk_bytes=100)
    rng = np.random.default_rng(seed)
    parts = [rng.integers(2, size=(n, 2, 2)).astype(rng.choice(["u1", "f4"])) for n in [41, *sizes]]
    stored, array = piled(parts), np.concatenate([part for part in parts if len(part)])
    assert isinstance(stored, Stored) and (stored.shape, stored.dtype) == (array.shape, array.dtype)
    rows, flags = rng.integers(-41, 41, 30), rng.random(len(array)) < 0.5
    for index in rows, flags, slice(None, None, -3), slice(0), 7, rows.reshape(5, 6), (..., 0):
        assert np.array_equal(stored[index], array[index])
    assert np.array_equal(stored[array > 0], array[array > 0])
    assert copy.deepcopy(stored) is stored
    assert np.array_equal(pickle.loads(pickle.dumps(stored)), array)
    assert np.array_equal(stored.view(rows).view(slice(3, 9))[:], array[rows][3:9])
    assert np.array_equal(list(stored), array) and (stored / 2).max() == array.max() / 2
    assert np.array_equal(hashes(stored.view(rows)), hashes(array[rows]))
    (vocabulary, codes), (expected, numbers) = map(Vocabulary.encode, (stored, array))
    assert np.array_equal(vocabulary.values, expected.values) and np.array_equal(codes, numbers)
    assert np.array_equal(vocabulary.lookup(stored), numbers)


def test_a_fetch_from_a_file_travels_without_its_rows_and_notices_a_cut(tmp_path):
    array = np.arange(40_000.0).reshape(100, -1)
    array.tofile(path := tmp_path / "rows")
    stored = Stored.of([RawRows(Unchanged(path), 0, array.shape, array.dtype)])
    fetch = pickle.dumps(stored.fetch([99, 3, 4]))
    assert len(fetch) < array[0].nbytes
    assert np.array_equal(pickle.loads(fetch)(), array[[99, 3, 4]])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short"):
        pickle.loads(fetch)()
    with pytest.raises(ValueError, match="has changed since it was opened"):
        stored[0]


@given(st.lists(st.integers(0, 3_000), min_size=1, max_size=6))
def test_a_sample_is_bounded_and_reaches_every_part_of_a_log(little_memory, lengths):
    little_memory(1_000)
    lengths = np.array([*lengths, 4_000])
    place = np.arange(lengths.sum() + len(lengths))
    log = Log(Episodes(np.column_stack([place, place]) + 0.5, lengths))
    sample = log.held
    assert 800 < sample.episodes.n_positions <= 1_000
    assert np.histogram(sample.observations[:, 0], 20, (0, len(place)))[0].min() > 0
    before, after = sample.episodes.before_and_after(sample.observations[:, 0])
    assert np.all(after - before == 1)
    assert not np.isin(before - 0.5, log.episodes.last_rows).any()


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.integers(1, 12))
def test_parts_of_cut_runs_hold_every_step_start_and_ending_once(lengths, size):
    lengths = np.array(lengths)
    rows = np.arange(lengths.sum() + len(lengths))
    whole = Episodes(rows, lengths, terminated=lengths % 2 == 1)
    parts = list(whole.cut(size).in_parts(size))
    assert max(part.n_positions for part in parts) <= 2 * size
    joined = Episodes.concatenate(parts)
    assert np.array_equal(*(e.before_and_after(e.observations) for e in (joined, whole)))
    assert np.array_equal(joined.step_ends_episode, whole.step_ends_episode)
    assert joined.is_start.sum() == len(lengths)


def test_a_common_kind_of_step_leaves_room_for_a_rare_one():
    episodes = Episodes(np.zeros(10_001), np.array([10_000]))
    steps = np.append(np.arange(0, 9_000, 20), 9_998)
    chosen = sampling.around(episodes, steps[sampling.in_turns(steps == 9_998)], n_rows=24)
    assert chosen[9_993:].all() and chosen.sum() == 7 + 11
