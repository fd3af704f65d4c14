"""The problems of `bmdp compare`.

Accuracy on fresh episodes, or return: the median of 5 seeds, the worst seed in brackets, and the
seconds on one core. `auto` and `neural` are not told the number of states. The rival is the best
baseline, which is told it, or the best of 64, 200 and 600 cells. Networks ran on `tangled` and
`video` only.
"""

import os

from benchmarks.harness import Row
from bmdp_gym.experiments import PROBLEMS, Comparison, compare

SEEDS = 5
OURS = ("auto", "neural")
NAMES = [
    name for name in PROBLEMS if not name.startswith(("door-key-", "t-maze-", "room", "drawn-"))
]
# Networks take most of the time, so they run only where linear methods fail.
FOR_NETWORKS = ["tangled", "video"]
OF_IDS = ["two-state", "zipf", "sticky", "corrupted", "t-maze", "many-states"]
OF_CONTROL = [name for name in NAMES if PROBLEMS[name].score == "return"]


def run():
    # Set COMPARE_FOLDER to keep the runs, and to resume them.
    settings = {"seeds": SEEDS, "out": os.environ.get("COMPARE_FOLDER")}
    rows = compare(NAMES, "quick", **settings).rows
    rows += compare(OF_IDS, "two-phase", **settings).rows
    rows += compare(FOR_NETWORKS, ["neural", "inverse-model"], **settings).rows
    for cells in 64, 600:
        sized = {f"kmeans, {cells} cells": "kmeans"}
        rows += compare(OF_CONTROL, sized, n_states=cells, **settings).rows

    ran = [line for line in Comparison(rows).summary() if line["not_run"] < SEEDS]
    for problem in NAMES:
        if here := [line for line in ran if line["problem"] == problem]:
            median = f"{here[0]['score']}_median"
            ours = "; ".join(shown(line, rows) for line in here if line["method"] in OURS)
            rival = max((line for line in here if line["told"]), key=lambda line: line[median])
            yield Row(f"`{problem}`", ours, shown(rival, rows))
    ours, rivals = (
        truthful([row for row in rows if row["told"] == told]) for told in (False, True)
    )
    yield Row("Truthful verdicts", ours, f"{rivals} on the baselines' answers")


def shown(line, rows):
    score, method = line["score"], line["method"]
    runs = [row for row in rows if (row["problem"], row["method"]) == (line["problem"], method)]
    median, worst = line[f"{score}_median"], min(row[score] for row in runs)
    digits = 2 if score == "accuracy" else 0
    text = f"{median:.{digits}f} ({worst:.{digits}f}), {line['seconds_median']:.2g} s"
    return text if method == "auto" else f"`{method}` {text}"


def truthful(rows):
    judged = [row["truthful"] for row in rows if row["truthful"] is not None]
    return f"{sum(judged)} of {len(judged)}"
