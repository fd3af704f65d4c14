"""Ids, against graph-tool.

Its degree-corrected block model, with a layer for each action, minimises description length once.
Both get the same steps without rewards. Shown are accuracy on fresh episodes, states and processor
seconds, on one instance. `decode` is not told S; graph-tool runs without it and then with it. It
runs where graph-tool is installed: set `GRAPH_TOOL_PYTHON` to the Python of its conda environment.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import decoders
from benchmarks.harness import Row
from bmdp_gym.experiments import PROBLEMS, Problem

SEED = 100
PYTHON = os.environ.get("GRAPH_TOOL_PYTHON", sys.executable)
SCRIPT = Path(__file__).with_name("_graph_tool_fit.py")
CASES = {
    "`two-state`": PROBLEMS["two-state"],
    "1,000 ids, 5 states": Problem("", "Random", {"n_states": 5, "n_contexts": 1_000}),
    "1,000 ids, 20 states": Problem("", "Random", {"n_states": 20, "n_contexts": 1_000}),
    "`sticky`, 20 states": PROBLEMS["sticky"],
    "`zipf`": PROBLEMS["zipf"],
}


def graph_tool(log, n_ids, n_states):
    """The block of each id, and the seconds."""
    steps = np.column_stack([*log.before_and_after(log.observations), log.actions])
    request = json.dumps([steps.tolist(), n_ids, n_states, SEED])
    blocks, seconds = json.loads(
        subprocess.check_output([PYTHON, "-I", SCRIPT], input=request, text=True)
    )
    return np.unique(blocks, return_inverse=True)[1], seconds


def shown(fresh, states, seconds):
    accuracy = decoders.accuracy(fresh.latent_states, states[fresh.observations])
    return f"{accuracy:.3f}, {len(set(states))}, {seconds:.2g} s"


def run():
    if subprocess.run([PYTHON, "-I", "-c", "import graph_tool"], capture_output=True).returncode:
        return
    decoders.decode(PROBLEMS["zipf"].log(0).episodes)  # which loads the kernels
    for case, problem in CASES.items():
        log, fresh = replace(problem.log(SEED).episodes, rewards=None), problem.fresh(SEED)
        model = problem.make_env(SEED).unwrapped.model
        start = time.process_time()
        states = decoders.decode(log, seed=SEED).predict(np.arange(model.n_contexts))
        ours = shown(fresh, states, time.process_time() - start)
        rivals = (
            shown(fresh, *graph_tool(log, model.n_contexts, told))
            for told in (None, model.n_states)
        )
        yield Row(f"{case}, {problem.steps:,} steps", ours, "; told S: ".join(rivals))
