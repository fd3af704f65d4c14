import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders.data import batches
from decoders.data.vocabulary import UNSEEN, Vocabulary, number_integers

SMALL = st.integers(-2, 3)
FORMS = [
    SMALL,
    st.integers(-(2**63), 2**63 - 1),
    st.text(max_size=2),
    st.sampled_from([0.5, -1.25, 3.0]),
    st.lists(SMALL, min_size=2, max_size=2),
    st.tuples(SMALL, st.text("ab", max_size=1)),
    st.fixed_dictionaries({"at": st.tuples(SMALL, SMALL), "task": st.sampled_from(["go", "NA"])}),
]
pairs_of_lists = st.sampled_from(FORMS).flatmap(
    lambda form: st.tuples(*[st.lists(form, min_size=1, max_size=12)] * 2)
)


def encode(rows):
    return Vocabulary.encode(batches.as_batch(rows))


@given(pairs_of_lists)
def test_batches_keep_their_rows(lists):
    first, second = lists
    joined = batches.concatenate([batches.as_batch(first), batches.as_batch(second)])
    assert batches.length(joined) == len(first + second)
    assert batches.rows(joined) == first + second
    assert batches.rows(batches.take(joined, slice(len(first), None))) == second


@given(pairs_of_lists)
def test_codes_lead_back_to_the_values_and_others_are_unseen(lists):
    rows, others = lists
    vocabulary, codes = encode(rows)
    values = batches.rows(vocabulary.values)
    assert [values[code] for code in codes] == rows
    assert all(values.count(value) == 1 for value in values)
    asked = rows + others
    expected = [values.index(row) if row in values else UNSEEN for row in asked]
    assert vocabulary.lookup(asked).tolist() == expected


@given(pairs_of_lists)
def test_a_union_is_the_vocabulary_of_everything_in_any_order(lists):
    parts = [encode(rows)[0] for rows in lists]
    whole, maps = Vocabulary.union(parts)
    assert batches.rows(whole.values) == batches.rows(encode(lists[1] + lists[0])[0].values)
    for part, numbers in zip(parts, maps, strict=True):
        assert batches.rows(batches.take(whole.values, numbers)) == batches.rows(part.values)


@given(st.lists(st.integers(0, 20) | st.integers(-(2**62), 2**62), max_size=30))
def test_integers_are_numbered_as_numpy_would(ids):
    ids = np.array(ids, np.int64)
    for found, expected in zip(
        number_integers(ids), np.unique(ids, return_inverse=True), strict=True
    ):
        assert np.array_equal(found, expected)


def test_an_id_is_the_same_as_a_number_and_as_text():
    assert encode([7, 8])[0].lookup(["8", "007", "7"]).tolist() == [1, UNSEEN, 0]
    assert encode(["7", "x"])[0].lookup([7, 8]).tolist() == [0, UNSEEN]


def test_values_do_not_wrap_or_round_into_known_ones():
    vocabulary, _ = Vocabulary.encode(np.array([[2, 0]], np.uint8))
    assert vocabulary.lookup([[258, 0], [2, 0]]).tolist() == [UNSEEN, 0]
    assert vocabulary.lookup([[2.5, 0.0]]).tolist() == [UNSEEN]


def test_unsigned_ids_stay_exact_beside_signed_ones():
    joined = batches.concatenate([np.array([2**63 + 1], np.uint64), np.array([-1])])
    assert joined.tolist() == [str(2**63 + 1), "-1"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([1, None], "none missing"),
        ([1, "a"], "all numbers or all text"),
        ([[1], [1, 2]], "different shapes"),
        ([{"a": 1}, {"b": 1}], "different keys"),
        ([0.5, np.nan], "NaN"),
    ],
)
def test_bad_observations_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        encode(rows)
