"""Damage small sources at random, and read each in a process with capped memory and time.

    python -m tests.decoders.sources.fuzzing CASES [FIRST_SEED]

prints every case that ends in anything but a result or a one-line error.
"""

import gzip
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import decoders
import decoders.sources.reading

MEMORY_BYTES, SECONDS = 4 << 30, 10
SNIPPETS = [
    *(b'" , ; \n \r \t \x00 \xff [ ] { } - . 0 e999 null true NaN "" [] {} [[1]] [null]').split(
        b" "
    ),
    *(b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x00" * 8, b"9" * 30, b"[" * 100_000, b"\xef\xbb\xbf"),
]


def write_samples(folder):
    """Tables, arrays, and Minari datasets in each format."""
    import h5py
    import numpy as np
    from gymnasium import spaces

    from tests.decoders.sources.conftest import create_dataset

    rows = np.arange(12)
    ids = {"episode": rows // 4, "time": rows, "observation": list("abc") * 4, "action": rows % 2}
    ids |= {"reward": rows / 4, "terminated": rows % 4 == 2}
    nested = [{"at": [n % 2, 0.5], "room": "ab"[n % 2]} for n in range(12)]
    tables = {
        "ids": ids,
        "nested": {"observation": nested, "next_observation": nested[::-1], "action": rows % 2},
        "vectors": {"episode": rows // 4, "obs_0": rows / 2, "obs_1": rows},
    }
    for name, columns in tables.items():
        table = pa.table(columns)
        pq.write_table(table, folder / f"{name}.parquet", compression="none", row_group_size=8)
        table.to_pandas().to_json(folder / f"{name}.jsonl", orient="records", lines=True)
        if name != "nested":
            table.to_pandas().to_csv(folder / f"{name}.csv", index=False)
    (folder / "ids.csv.gz").write_bytes(gzip.compress((folder / "ids.csv").read_bytes(), mtime=0))
    flat = {"observations": np.ones((12, 2)), "actions": rows % 2, "terminals": rows % 4 == 2}
    np.savez_compressed(folder / "flat.npz", **flat)
    np.save(folder / "trajectory.npy", rows)
    with h5py.File(folder / "flat.h5", "w") as file:
        file.update(flat | {"episode": [b"a"] * 12})

    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    image = spaces.Box(0, 255, (32, 32), np.uint8)
    rich = spaces.Dict(text=spaces.Text(3), pair=spaces.Tuple([spaces.MultiBinary(2), image]))
    for data_format in ("hdf5", "arrow", "parquet"):
        for name, space in {"ids": None, "rich": rich}.items():
            create_dataset(
                space, None, (2, 2), name=f"{name}-{data_format}-v0", data_format=data_format
            )


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Most bytes of an HDF5 file are unused zeros.
        spots = (rng.randrange(len(data)) for _ in range(20) if data)
        at = next((spot for spot in spots if any(data[max(spot - 4, 0) : spot + 1])), 0)
        snippet, kind = rng.choice(SNIPPETS), rng.random()
        if kind < 0.45:
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 0.8:
            data[at : at + len(snippet[:8])] = snippet[:8]
        elif kind < 0.95:
            data[at : at + rng.randrange(6)] = snippet
        else:
            del data[at:]
    return data


def damaged_copy(samples, seed, folder):
    rng = random.Random(seed)
    sample = rng.choice(samples)
    source = folder / sample.name
    (shutil.copytree if sample.is_dir() else shutil.copy)(sample, source)
    files = sorted(path for path in source.rglob("*") if path.is_file()) or [source]
    (file,) = rng.choices(files, [1 if path.suffix == ".json" else 4 for path in files])
    file.write_bytes(damage(file.read_bytes(), rng))
    return source


def outcome_of(source):
    try:
        with warnings.catch_warnings(action="ignore"):
            decoders.read(source)
            decoders.count(source)
    except (ValueError, OSError) as error:
        if source.name in str(error) and "\n" not in str(error):
            return "refused"
        return f"unclear: {error!r}"
    except Exception as error:
        return f"{error!r} at {traceback.extract_tb(error.__traceback__)[-1]}"
    return "read"


def in_capped_process(function, *arguments):
    """The text that a function returns, or how its process died."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
            signal.alarm(30 * SECONDS)  # only for a deadlock, which uses no processor time
            os.write(writer, str(function(*arguments))[:400].encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        text = pipe.read()
    status = os.waitpid(child, 0)[1]
    return signal.strsignal(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else text


def main(n_cases, first_seed=0):
    import pandas  # noqa: F401  (so that no case spends its time on imports)
    import scipy.sparse  # noqa: F401

    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        in_capped_process(write_samples, Path(folder))  # threads would not survive later forks
        samples = sorted(Path(folder).iterdir())
        for seed in range(first_seed, first_seed + n_cases):
            with tempfile.TemporaryDirectory() as scratch:
                source = damaged_copy(samples, seed, Path(scratch))
                outcome = in_capped_process(outcome_of, source)
            if outcome not in ("read", "refused"):
                print(seed, source.name, outcome, flush=True)
            outcomes[outcome if outcome in ("read", "refused") else "failed"] += 1
    print(len(samples), "samples:", dict(outcomes))
    return outcomes["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
