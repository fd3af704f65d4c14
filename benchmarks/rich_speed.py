"""Speed on observations that never repeat.

The whole of `decode`, S not given, on 50,000 steps of `Random` among loud distractors. The rival is
scikit-learn's whitened PCA and k-means, told S, with 10 starts. Each time is the best of two.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import decoders
from benchmarks.harness import Row, best_seconds
from benchmarks.rich import log_of, make

seconds = partial(best_seconds, repeats=2)


def reading_seconds(n_columns):
    names = ",".join(f"obs_{column}" for column in range(n_columns))
    values = np.random.default_rng(0).random((1_000, n_columns))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "log.csv"), values, "%.4f", ",", header=names, comments="")
        return seconds(partial(decoders.read, path))


def run():
    rival = make_pipeline(PCA(whiten=True), KMeans(5, n_init=10, random_state=0))
    for width in 200, 2_000:
        env = make("Random", 0, emission="gaussian", distractors=width - 5, distractor_kind="loud")
        log = log_of(env, 500, 0)
        ours, theirs = map(
            seconds, (partial(decoders.decode, log), partial(rival.fit, log.observations))
        )
        yield Row(f"{width:,} dimensions", f"{ours:.1f} s", f"{theirs:.1f} s")

    narrow, wide = reading_seconds(1_000), reading_seconds(10_000)
    yield Row("Reading 1,000 CSV rows of 1,000 and 10,000 columns", f"{narrow:.2f} s, {wide:.2f} s")
