"""Problems drawn at random.

Instance seeds 200 to 207 of each `drawn` problem, none of which was used to develop the decoder:
20,000 steps, scored on fresh episodes. `auto` is told nothing. The rival is told the number of
states, and is the baseline with the best mean accuracy. Seconds are on one core.
"""

import os

import numpy as np

from benchmarks.harness import Row
from bmdp_gym.experiments import compare

FIRST_SEED, SEEDS = 200, 8
METHODS = ["auto", "kmeans", "cca-kmeans"]
SOLVED, WRONG = 0.95, 0.8


def run():
    # Set COMPARE_FOLDER to keep the runs, and to resume them.
    out = os.environ.get("COMPARE_FOLDER")
    rows = compare("drawn", METHODS, seeds=SEEDS, first_seed=FIRST_SEED, out=out).rows
    ours, *rivals = ([row for row in rows if row["method"] == method] for method in METHODS)
    rival = max(rivals, key=lambda runs: np.mean([row["accuracy"] for row in runs]))
    name = f"`{rival[0]['method']}`"
    yield Row(f"Accuracy reaches {SOLVED}", solved(ours), f"{name} {solved(rival)}")
    hardest = min(
        {row["problem"] for row in rows},
        key=lambda problem: np.mean([r["accuracy"] for r in ours if r["problem"] == problem]),
    )
    first, second = ([r for r in runs if r["problem"] == hardest] for runs in (ours, rival))
    yield Row(f"The hardest kind, `{hardest}`", solved(first), f"{name} {solved(second)}")
    yield Row(f'Under {WRONG}, and says "helps"', misled(ours), f"{name} {misled(rival)}")
    yield Row("Seconds: median (most)", seconds(ours), f"{name} {seconds(rival)}")


def solved(runs):
    scores = np.array([row["accuracy"] for row in runs])
    return f"{np.sum(scores >= SOLVED)} of {len(scores)}, mean {scores.mean():.2f}"


def misled(runs):
    wrong = [row for row in runs if row["accuracy"] < WRONG]
    return f"{sum(row.get('verdict') == 'helps' for row in wrong)} of {len(wrong)}"


def seconds(runs):
    times = [row["seconds"] for row in runs]
    return f"{np.median(times):.1f} ({max(times):.0f})"
