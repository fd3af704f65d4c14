"""Speed on observations that never repeat.

The whole of `decode`, on 50,000 steps in 64 dimensions, against scikit-learn's k-means with 10
starts and the true number of states. k-means may use every core. Each time is the best of three,
so neither includes loading or compiling.
"""

from functools import partial

from sklearn.cluster import KMeans

import decoders
from benchmarks.harness import Row, best_seconds
from benchmarks.rich import DISTRACTORS, log_of, make


def run():
    for case, keywords in DISTRACTORS.items():
        log = log_of(make("Random", 0, **keywords), 500, 0)
        ours = best_seconds(partial(decoders.decode, log))
        k_means = best_seconds(partial(KMeans(5, n_init=10, random_state=0).fit, log.observations))
        measured = f"{ours / k_means:.2f} × ({ours:.2f} s against {k_means:.2f} s)"
        yield Row(f"Time over that of k-means, {case}", measured)

    found, singles = decoders.decode(log), log.observations[:1_000]
    seconds = best_seconds(lambda: [found.predict([vector]) for vector in singles])
    yield Row("`predict` on one observation", f"{1e6 * seconds / len(singles):.0f} µs")

    for case, log in {
        "`Digits`, noise 1, 50,000 steps": log_of(make("Digits", 0, noise=1.0), 500, 0),
        "32 × 32 images, 10⁵ steps": log_of(make("GridWorld", 0, emission="image"), 2_300, 0),
    }.items():
        yield Row(case, f"{best_seconds(partial(decoders.decode, log), repeats=1):.1f} s")
