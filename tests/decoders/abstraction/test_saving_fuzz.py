"""Whatever is wrong with a saved abstraction, `load` says so in one line or gives one that works.

For a longer search, with each file in a process of capped memory and time:

    python -m tests.decoders.test_saving_fuzz CASES
"""

import copy
import io
import json
import random
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import decoders
from decoders.data import batches
from tests.decoders.sources.fuzzing import damage, in_capped_process

WRONG_VALUES = [
    *(None, True, -1, 0, 2.5, 10**400, float("nan"), "", "two\nlines", [], {}, [[1]]),
    *({"text": ["a", "a"]}, {"text": []}, {"tuple": []}, {"dict": []}, {"dict": [["a", "b"]]}),
    *({"array": name} for name in ("header", "array0", "array3", "missing")),
]
WRONG_ARRAYS = {
    "reversed": lambda array: array[::-1],
    "short": lambda array: array[1:],
    "empty": lambda array: array[:0],
    "doubled": lambda array: np.concatenate([array, array]),
    "deeper": lambda array: array[..., None],
    "scalar": lambda array: np.array(1.0),
    "zeros": np.zeros_like,
    "negative": lambda array: -1.0 - array,
    "large": lambda array: 5.0 + array,
    "nan": lambda array: array * np.nan,
    "flags": lambda array: array > 0,
    "floats": lambda array: array + 0.0,
}


def make_samples():
    """For each kind of classifier, the bytes of a file and observations to try it on."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(8, 60))
    states = np.cumsum(np.pad(actions, ((0, 0), (1, 0))), axis=1) % 2
    ids = 3 * states + rng.integers(3, size=states.shape)
    forms = {
        "ids": ids,
        "text": ids.astype(str),
        "repeating vectors": rng.normal(size=(6, 3))[ids],
        "vectors": states[..., None] + rng.normal(size=(*states.shape, 3)) / 5,
    }
    samples = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, observations in forms.items():
            path = Path(folder, name)
            decoders.decode(decoders.Episodes.from_arrays(observations, actions), 2).save(path)
            samples[name] = path.read_bytes(), observations[0]
    return samples


@pytest.fixture(scope="module")
def samples():
    return make_samples()


def unpacked(data):
    arrays = dict(np.load(io.BytesIO(data)))
    return json.loads(arrays.pop("header").tobytes()), arrays


def packed(header, arrays):
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return file.getvalue()


def places(value, path=()):
    """The path to every part of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def with_part(header, place, value):
    header = part = copy.deepcopy(header)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    return header


def with_wrong_header(data, rng):
    header, arrays = unpacked(data)
    place = rng.choice(list(places(header)))
    return packed(with_part(header, place, rng.choice(WRONG_VALUES)), arrays)


def with_wrong_array(data, rng):
    header, arrays = unpacked(data)
    name = rng.choice(list(arrays))
    arrays[name] = rng.choice(list(WRONG_ARRAYS.values()))(np.atleast_1d(arrays[name]))
    return packed(header, arrays)


def truncated(data, rng):
    return data[: rng.randrange(len(data))]


SPOILERS = [damage, truncated, with_wrong_header, with_wrong_array]


def use(abstraction, observations):
    """Check what the documentation of `Abstraction` promises."""
    repr(abstraction), str(abstraction.verdict), abstraction.distrusted_episodes
    assert isinstance(abstraction.method, str) and abstraction.terminal.dtype == bool
    assert all(type(k) is int and np.isfinite(v) for k, v in abstraction.state_evidence.items())
    assert abstraction.expected_error is None or 0 <= abstraction.expected_error <= 1
    assert abstraction.pair_counts.min() >= 0
    shares = [abstraction.termination, abstraction.episode_reliability]
    assert all(((share >= 0) & (share <= 1)).all() for share in shares if share is not None)
    if hasattr(abstraction.encoder, "contexts"):
        observations = abstraction.contexts
        assert not abstraction.unseen(observations).any() and abstraction.emission.min() >= 0
        assert len(set(map(repr, batches.rows(observations)))) == batches.length(observations)
        assert np.isclose(abstraction.encoder.prior.sum(), 1, atol=1e-3)
    for rows in (
        abstraction.predict_proba(observations),
        abstraction.transition,
        abstraction.start,
    ):
        assert rows.min() >= 0 and np.allclose(rows.sum(axis=-1), 1, atol=1e-3)


def outcome_of(data, observations, path):
    path.write_bytes(data)
    try:
        with warnings.catch_warnings(action="error"):
            abstraction = decoders.load(path)
    except ValueError as error:
        return "refused" if path.name in str(error) and "\n" not in str(error) else repr(error)
    try:
        use(abstraction, observations)
    except Exception as error:
        if not str(error).startswith("expected a batch"):  # it may be sound, but for other data
            return f"loaded, and then {error!r}"
    return "works"


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_spoilt_file_is_refused_or_works(samples, spoil, tmp_path):
    for name, (data, observations) in samples.items():
        assert outcome_of(data, observations, tmp_path / "model.npz") == "works"
        for seed in range(40):
            spoilt = spoil(data, random.Random(seed))
            outcome = outcome_of(spoilt, observations, tmp_path / "model.npz")
            assert outcome in ("refused", "works"), (name, seed)


@pytest.mark.parametrize("change", WRONG_ARRAYS.values(), ids=WRONG_ARRAYS)
def test_every_array_is_checked(samples, change, tmp_path):
    data, observations = samples["ids"]
    header, arrays = unpacked(data)
    for name, array in arrays.items():
        spoilt = packed(header, arrays | {name: change(array)})
        assert outcome_of(spoilt, observations, tmp_path / "model.npz") in ("refused", "works"), (
            name
        )


@pytest.mark.parametrize("value", ["two\nlines", 10**400, [], {"array": "array0"}], ids=range(4))
def test_every_part_of_the_header_is_checked(samples, value, tmp_path):
    data, observations = samples["ids"]
    header, arrays = unpacked(data)
    for place in places(header):
        spoilt = packed(with_part(header, place, value), arrays)
        assert outcome_of(spoilt, observations, tmp_path / "model.npz") in ("refused", "works"), (
            place
        )


def test_an_array_that_claims_more_than_the_file_holds_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "model.npz", "w") as archive,
        archive.open("a.npy", "w") as file,
    ):
        claim = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, claim)
    with pytest.raises(ValueError, match="damaged"):
        decoders.load(tmp_path / "model.npz")


def main(n_cases):
    samples, outcomes = make_samples(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(n_cases):
            rng = random.Random(seed)
            name, spoil = rng.choice(list(samples)), rng.choice(SPOILERS)
            data, observations = samples[name]
            case = spoil(data, rng), observations, Path(folder, "model.npz")
            outcomes[outcome := in_capped_process(outcome_of, *case)] += 1
            if outcome not in ("refused", "works"):
                print(seed, name, spoil.__name__, outcome, flush=True)
    print(dict(outcomes))
    return outcomes["refused"] + outcomes["works"] < n_cases


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
