"""A real log: word classes of the English Web Treebank.

254,818 tokens of Universal Dependencies English EWT (Silveira et al., "A Gold Standard Dependency
Corpus for English"), decoded into 17 states with default settings, reading included. Mutual
information is that of consecutive states. Many-to-one accuracy maps each state to its commonest
part-of-speech tag, as annotated in the treebank, and counts tokens. The data is not shipped: set
`EWT_FOLDER` to a folder with `log.csv` (`episode,observation`) and `tags.csv`
(`observation,tag,count`), or this section stays as it is.
"""

import csv
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import rel_entr

import decoders
from benchmarks.harness import Row

N_STATES = 17


def mutual_information(abstraction: decoders.Abstraction, counts: decoders.Counts) -> float:
    labels = abstraction.predict(counts.contexts.values)
    joint = counts.between_states(labels, N_STATES)[:, 0] / counts.n_transitions
    return float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())


def many_to_one(abstraction: decoders.Abstraction, tagged: list[dict[str, str]]) -> float:
    states = abstraction.predict([row["observation"] for row in tagged])
    names, tags = np.unique([row["tag"] for row in tagged], return_inverse=True)
    tokens = np.zeros((N_STATES, len(names)))
    np.add.at(tokens, (states, tags), [int(row["count"]) for row in tagged])
    return float(tokens.max(axis=1).sum() / tokens.sum())


def run() -> Iterator[Row]:
    if "EWT_FOLDER" not in os.environ:
        return
    folder = Path(os.environ["EWT_FOLDER"])
    with (folder / "tags.csv").open(encoding="utf-8", newline="") as file:
        tagged = list(csv.DictReader(file))
    counts, runs = decoders.count(folder / "log.csv"), []
    for seed in range(2):
        start = time.process_time()
        abstraction = decoders.decode(folder / "log.csv", N_STATES, seed=seed)
        seconds = time.process_time() - start
        runs.append(
            (mutual_information(abstraction, counts), many_to_one(abstraction, tagged), seconds)
        )

    low, high = np.min(runs, axis=0), np.max(runs, axis=0)
    spans = [f"{least:.3f} to {most:.3f}" for least, most in zip(low, high, strict=True)]
    rival = decoders.decode(folder / "log.csv", N_STATES, method="svd-kmeans", verdict=False)
    by_rival = mutual_information(rival, counts), many_to_one(rival, tagged)
    cases = "Mutual information in nats, 2 seeds", "Many-to-one accuracy"
    for case, span, other in zip(cases, spans, by_rival, strict=False):
        yield Row(case, span, f"`svd-kmeans` {other:.3f}")
    yield Row("Processor time", f"{low[2]:.0f} to {high[2]:.0f} s")
