"""The standard problems of `bmdp compare`.

Accuracy on fresh episodes, or return, as the mean of 3 seeds ± its standard error. `auto` and
`neural` are not told the number of states, and the baselines are. The rival is the best baseline of
each row. Networks ran on `tangled` and `video` only, and `two-phase` on ids only.
`bmdp compare --seeds 3` prints every method and score.
"""

import os

from benchmarks.harness import Row
from bmdp_gym.experiments import compare
from bmdp_gym.experiments.comparison.catalogue import PROBLEM_GROUPS

SEEDS = 3
OURS = ("auto", "neural")
# Networks take most of the time, so they run only where linear methods fail.
FOR_NETWORKS = ["tangled", "video"]
OF_IDS = ["two-state", "zipf", "sticky", "corrupted", "t-maze"]


def run():
    # Set COMPARE_FOLDER to keep the runs, and to resume them.
    settings = {"seeds": SEEDS, "out": os.environ.get("COMPARE_FOLDER")}
    lines = compare(FOR_NETWORKS, ["neural", "inverse-model"], **settings).summary()
    lines += compare(OF_IDS, "two-phase", **settings).summary()
    lines = compare("standard", "quick", **settings).summary() + lines
    ran = [line for line in lines if line["not_run"] < SEEDS]
    for problem in PROBLEM_GROUPS["standard"]:
        if here := [line for line in ran if line["problem"] == problem]:
            score = here[0]["score"]
            ours = "; ".join(shown(line) for line in here if line["method"] in OURS)
            rival = max((line for line in here if line["told"]), key=lambda line: line[score])
            yield Row(f"`{problem}`" + ", return" * (score == "return"), ours, shown(rival))
    ours, rivals = (truthful([one for one in ran if one["told"] == told]) for told in (False, True))
    yield Row("Truthful verdicts", ours, f"{rivals} for the baselines")


def shown(line):
    score = line["score"]
    digits = 2 if score == "accuracy" else 0
    mean, spread = line[score], line[f"{score}_standard_error"]
    text = f"`{line['method']}` {mean:.{digits}f} ± {spread:.{digits}f}"
    faults = SEEDS - answered(line)
    return text + f" ({faults} gave no answer)" * bool(faults)


def answered(line):
    return SEEDS - line["failed"] - line["timed_out"] - line["not_run"]


def truthful(lines):
    judged = [line for line in lines if line["truthful"] is not None]
    fair = sum(line["truthful"] * answered(line) for line in judged)
    return f"{fair:.0f} of {sum(map(answered, judged))}"
