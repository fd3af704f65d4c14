"""Whatever is wrong with a recipe, it is refused in one line or makes a dataset.

For a longer search, with each recipe in a process of capped memory and time:

    python -m tests.bmdp_gym.test_recipes_fuzz CASES
"""

import os
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import pytest

import bmdp_gym.recording.storage  # noqa: F401  (so that no case spends its time on imports)
from bmdp_gym.recording.recipes import read_recipe, record_recipe
from tests.decoders.sources.fuzzing import damage, in_capped_process

START = 'format = 1; dataset_id = "b-v0"; description = "A"; episodes = 5; horizon = 9; seed = 0'
SAMPLES = [
    f"{START}; {rest}".replace("; ", "\n")
    for rest in (
        'env = "TwoState"; [keywords]; n_contexts = 6; epsilon = 0.3; instance_seed = 1; '
        '[corrupt]; attack = "hubs"; budget = 0.1; seed = 0',
        'env = "Random"; [keywords]; n_states = 3; n_actions = 2; zipf = 1; sizes = "uneven"; '
        "[corrupt]; episodes = 0.5; contexts = 0.5; actions = 0.5; rewards = 0.5",
        'env = "Random"; [keywords]; emission = "gaussian"; noise = 0.1; max_episode_steps = 4',
        'env = "FrozenLake-v1"; [keywords]; is_slippery = true; map_name = "4x4"; '
        "[block]; n_contexts = 32",
    )
]
WRONG_VALUES = [
    *("0", "-1", "1", "0.5", "1e-320", "1e308", "nan", "-inf", "true", str(2**63 - 1), "9" * 400),
    *('""', '"x"', r'"a\nb"', r'"\u0000"', '"../x-v0"', f'"{"x" * 5000}-v0"', '"CartPole-v1"'),
    *("[]", "[1, 2]", '[["a"]]', "{}", "{a = 1}", "2020-01-01", "07:30:00", "[" * 400 + "]" * 400),
]


def with_wrong_value(data, rng):
    lines = data.decode().splitlines()
    index = rng.choice([index for index, line in enumerate(lines) if "=" in line])
    lines[index] = f"{lines[index].partition('=')[0]}= {rng.choice(WRONG_VALUES)}"
    return "\n".join(lines).encode()


def with_moved_line(data, rng):
    lines = data.splitlines()
    lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
    return b"\n".join(lines)


def truncated(data, rng):
    return data[: rng.randrange(len(data))]


SPOILERS = [damage, truncated, with_moved_line, with_wrong_value]


def outcome_of(data, path):
    path.write_bytes(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            record_recipe(read_recipe(path), overwrite=True)
    except (ValueError, OSError) as error:
        return "refused" if "\n" not in str(error) else f"unclear: {error!r}"
    except Exception as error:
        return f"{error!r} at {traceback.extract_tb(error.__traceback__)[-1]}"
    return "made"


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_spoilt_recipe_is_refused_or_makes_a_dataset(spoil, tmp_path):
    for sample in map(str.encode, SAMPLES):
        assert outcome_of(sample, tmp_path / "r.toml") == "made"
        for seed in range(8):
            spoilt = spoil(sample, random.Random(seed))
            assert outcome_of(spoilt, tmp_path / "r.toml") in ("made", "refused"), spoilt


def main(n_cases):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder
        for seed in range(n_cases):
            rng = random.Random(seed)
            sample = rng.choice(SAMPLES).encode()
            spoilt = rng.choices(SPOILERS, [2, 1, 1, 8])[0](sample, rng)
            outcomes[outcome := in_capped_process(outcome_of, spoilt, Path(folder, "r.toml"))] += 1
            if outcome not in ("made", "refused"):
                changed = [
                    line[:60] for line in spoilt.splitlines() if line not in sample.splitlines()
                ]
                print(seed, changed, outcome, flush=True)
    print({outcome: outcomes[outcome] for outcome in ("made", "refused")})
    return outcomes["made"] + outcomes["refused"] < n_cases


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
